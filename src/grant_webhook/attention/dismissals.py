"""What an operator has taken off the list. A replay leaves those events out too, unless they are named."""

from functools import cached_property

from grant_webhook.attention.causes import Cause, Finding
from grant_webhook.aws.deliveries import Owed
from grant_webhook.aws.monitor_records import Dismissal, Dismissed, MonitorRecords
from grant_webhook.aws.notices import Notice, NoticeKind
from grant_webhook.aws.stack import Stack
from grant_webhook.events.event import EventMetadata, StoredEvent, digest
from grant_webhook.events.lifecycle import WAITING, State
from grant_webhook.gate.times import EPOCH

# An event that is late moves between these, and one dismissal covers it under each. 0.2.0 also had `late`.
_OF_LATE_EVENTS = (Cause.WITHHELD, Cause.RESTARTED, "late")


class Dismissals:
    """They are read when they are first needed."""

    def __init__(self, stack: Stack) -> None:
        self.store = MonitorRecords(stack).dismissals

    @cached_property
    def all(self) -> list[Dismissal]:
        return list(self.store.all())

    def cover(self, finding: Finding) -> bool:
        problem_ids = [finding.problem_id]
        if finding.cause in _OF_LATE_EVENTS:
            problem_ids = [f"{finding.source}/{cause}" for cause in _OF_LATE_EVENTS]
        if any((problem_id, finding.key) in self._keys for problem_id in problem_ids):
            return True
        cutoffs = (one.stored_before for one in self.all if one.problem_id == finding.problem_id and one.stored_before)
        return finding.stored_at is not None and finding.stored_at < max(cutoffs, default=EPOCH)

    def cover_event(self, event: StoredEvent) -> bool:
        """For an event that waits for an operator."""
        if event.state is State.SUPERSEDED:
            return self.cover(about_notice(Notice.about(NoticeKind.LATE, event.metadata), Cause.WITHHELD))
        return event.state in WAITING and self.cover(about_event(event, Cause(event.state)))

    @cached_property
    def _keys(self) -> set[tuple[str, str]]:
        return {(one.problem_id, key) for one in self.all for key in one.findings}


def dismissed(stack: Stack, name: str, source: str | None = None) -> list[Dismissed]:
    """What has been dismissed about an event or a resource, oldest first."""
    found = MonitorRecords(stack).dismissed.all(digest(name))
    return sorted((one for one in found if source in (None, one.source)), key=lambda one: one.at)


# The findings whose keys a dismissal holds. A key must never change, or its finding would come back.


def about_notice(notice: Notice, cause: Cause) -> Finding:
    # An event can be found late more than once, each time against another watermark, and is still one finding.
    detail = {NoticeKind.LATE: "", NoticeKind.BACKDATED: "backdated"}.get(notice.kind, notice.detail)
    key = digest(notice.event_id or "", notice.resource_id or "", detail)[:16]
    return Finding(notice.source or None, cause, key, notice.at, _named(notice.event_id), _named(notice.resource_id))


def about_event(event: StoredEvent, cause: Cause) -> Finding:
    """It is a new finding each time that it happens. A replay renews an event's receipt, unless it had failed."""
    occasion = event.history[-1]["at"] if cause is Cause.FAILED else event.receipt
    return _about(event.metadata, cause, digest(event.metadata.event_id, occasion)[:16])


def about_delivery(owed: Owed) -> Finding:
    delivery = owed.delivery
    finding = _about(delivery.event.metadata, Cause.UNDELIVERED if owed.ending else Cause.DELAYED, delivery.id)
    return finding._replace(at=delivery.published_at, destination=delivery.destination)


def _about(event: EventMetadata, cause: Cause, key: str) -> Finding:
    return Finding(event.source, cause, key, event.arrived_at, (event.event_id,), _named(event.resource_id))


def _named(name: str | None) -> tuple[str, ...]:
    return (name,) if name else ()
