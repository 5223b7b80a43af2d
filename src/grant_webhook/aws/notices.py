"""What the functions saw in passing: notices, which `attention` judges, the week's counts, and the last sweep."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from enum import StrEnum
from typing import TYPE_CHECKING, NamedTuple, Self

from grant_webhook.aws.connection import AwsError
from grant_webhook.aws.table import Condition, Rows, Table
from grant_webhook.events.event import EventMetadata, digest
from grant_webhook.gate.source import DOCTOR
from grant_webhook.gate.times import from_iso

if TYPE_CHECKING:
    from grant_webhook.build import Build

TWO_SWEEPS = timedelta(minutes=11)  # With none in this time, the sweep has stopped.
_WEEK = timedelta(days=7)


class NoticeKind(StrEnum):
    DIFFERS = "differs"  # A known id came with another body. `detail` is the archive's key of that copy.
    TOO_LARGE = "too_large"  # A correctly signed body was over the limit.
    NOT_KEPT = "not_kept"  # From `at` to the end of that hour, rejected requests were over the budget.
    THROTTLED = "throttled"  # The gateway answered 429 from `at` until `detail`. It has no source.
    GAP = "gap"  # The sequences just before an event were skipped. `detail` is the first and the last, as `4-6`.
    LATE = "late"  # `detail` is the watermark's positions: in its own order, by time and by arrival.
    BACKDATED = "backdated"  # An event had the highest sequence so far, and an earlier date than the last.
    NOWHERE = "nowhere"  # Filters kept an event from everybody. `detail` is their digest, and no event is named.
    # An event came to one of these states. `detail` is its receipt.
    HELD = "held"
    FAILED = "failed"
    ABANDONED = "abandoned"
    MONEY = "money"  # An event records money, and its entry is missing or in doubt. `detail` says why.
    FUTURE_DATE = "future_date"  # Only 0.2.0 wrote these.


class Notice(NamedTuple):
    kind: NoticeKind
    source: str
    at: datetime
    event_id: str | None = None
    resource_id: str | None = None
    detail: str = ""

    @classmethod
    def about(cls, kind: NoticeKind, metadata: EventMetadata, detail: str = "") -> Self:
        return cls(kind, metadata.source, metadata.arrived_at, metadata.event_id, metadata.resource_id, detail)


class Counted(StrEnum):
    """What is worth a count in `status`, and needs nobody to act."""

    SUPERSEDED = "superseded"  # By resource.
    IGNORED = "ignored"  # By type, as are the rest.
    LATE = "late"
    FUTURE_DATE = "future_date"
    NOWHERE = "nowhere"  # No queue or destination takes it.


class Sweep(NamedTuple):
    at: datetime
    build: "Build | None"  # None on the local stack, which runs no build.


class Notices:
    """Nothing is kept about `doctor`'s source."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self._notices, self._tallies, self._sweeps = (Rows(table, kind) for kind in ("notice", "tally", "sweep"))

    def add(self, notice: Notice) -> None:
        """Seeing the same thing again changes nothing, so a notice keeps the time that it was first seen."""
        if notice.source != DOCTOR:
            item = {f"notice_{name}": value for name, value in notice._asdict().items()}
            self._notices.put(_key(notice), item, Condition("attribute_not_exists(record_key)"))

    def all(self) -> Iterator[Notice]:
        for item in self._notices.all():
            if item["notice_source"] != DOCTOR:  # 0.2.0 stored those too.
                notice = Notice._make(item.get(f"notice_{name}") for name in Notice._fields)
                yield notice._replace(kind=NoticeKind(notice.kind), at=from_iso(item["notice_at"]))

    def remove(self, notice: Notice) -> None:
        self._notices.delete(_key(notice))

    def count(self, counted: Counted, metadata: EventMetadata, now: datetime) -> None:
        """A count is only a hint, so an error in storing it is passed over."""
        name = metadata.resource_id or "" if counted is Counted.SUPERSEDED else metadata.event_type
        key = f"{now:%Y-%m-%d}#{digest(metadata.source, counted, name)}"
        values = {":about": [metadata.source, counted, name], ":one": 1, ":at": int((now + 2 * _WEEK).timestamp())}
        with suppress(AwsError):
            self._tallies.update(key, "SET about = :about, expires_at = :at ADD tally :one", values)

    def counts_this_week(self, now: datetime) -> dict[str, Counter[tuple[str, str]]]:
        """For each thing that is counted, the totals by source and name."""
        totals = {str(counted): Counter[tuple[str, str]]() for counted in Counted}
        for item in self._tallies.all(f"{now - _WEEK:%Y-%m-%d}", "9"):
            source, counted, name = item["about"]
            if source != DOCTOR:
                totals[counted][source, name] += item["tally"]
        return totals

    def save_sweep(self, sweep: Sweep) -> None:
        self._sweeps.put("last", {"swept_at": sweep.at, "release": json.dumps(sweep.build)})

    def last_sweep(self) -> Sweep | None:
        item = self._sweeps.get("last")
        return Sweep(from_iso(item["swept_at"]), json.loads(item["release"])) if item else None


def _key(notice: Notice) -> str:
    return f"{notice.source}#{notice.kind}#{digest(notice.event_id or '', notice.resource_id or '', notice.detail)}"
