"""The records of delivery, in the notices table. They say what is owed; the queue only says when to try."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Any, NamedTuple, Self

import jiter

from grant_webhook.aws.table import Condition, Item, Rows, Table
from grant_webhook.events.event import EventKey, EventMetadata, Mode, StoredEvent, digest
from grant_webhook.events.lifecycle import State
from grant_webhook.gate.times import from_iso, iso

RETRY_PERIOD = timedelta(days=3)

_GRACE = timedelta(hours=2)
_LIFETIME = timedelta(days=15)  # Of progress and refusals. It is longer than SQS keeps a message.
_UNCONFIRMED = "its replay was interrupted"


class Delivery(NamedTuple):
    """It carries the event's metadata and flags, so that a replay or the expiry of its item cannot change the body."""

    destination: str
    event: StoredEvent
    published_at: datetime

    @property
    def id(self) -> str:
        """The `webhook-id`. A retry has the same one. A replay has a new one, so that the receiver does not drop it."""
        return f"msg_{digest(self.destination, *self.event.sending)}"

    @property
    def group(self) -> str:
        """Its FIFO message group. One resource's events wait for each other at one destination, and no further."""
        return f"{self.destination}/{self.event.metadata.group}"

    @property
    def deadline(self) -> datetime:
        return self.published_at + RETRY_PERIOD

    def to_json(self) -> bytes:
        event = self.event
        about = {"format": 1, "destination": self.destination, "published_at": iso(self.published_at)}
        fields = about | {"receipt": event.receipt, "mode": str(event.mode), "late": event.late, "tie": event.tie}
        return b'%b,"event":%b}' % (jiter.to_json(fields)[:-1], event.metadata.to_json())

    @classmethod
    def from_json(cls, text: str) -> Self:
        stored: dict[str, Any] = jiter.from_json(text.encode())
        flags = stored["late"], stored["tie"], Mode(stored["mode"])
        event = StoredEvent(EventMetadata.from_json(stored["event"]), State.QUEUED, stored["receipt"], *flags)
        return cls(stored["destination"], event, from_iso(stored["published_at"]))


class Ending(StrEnum):
    DELIVERED = "delivered"
    GIVEN_UP = "given up"
    DROPPED = "dropped"  # The event was erased, or retracted as a mistake.
    SKIPPED = "skipped"  # By an operator.
    OUTRANKED = "outranked"  # It was not posted, since its record may have a higher version.
    NOT_FOR_IT = "not for it"  # It was given up on, and the destination's `types` or `when` has since left it out.


class Progress(NamedTuple):
    """How far one delivery has come. A replay is a new delivery, with a progress of its own."""

    attempts: int = 0
    ending: Ending | None = None
    failure: str | None = None  # Of the last attempt, or the reason for its ending.
    may_have_reached: bool = False


class Owed(NamedTuple):
    """An event that a destination has not taken, with its latest delivery. Unlike a progress, it never expires."""

    delivery: Delivery
    ending: Ending | None = None  # None while it waits.
    reason: str | None = None
    may_have_reached: bool = True

    def as_of(self, now: datetime) -> Self:
        """`deliver` gives up at the deadline, so one that still waits long after that has lost its message."""
        if self.ending is None and now > self.delivery.deadline + _GRACE:
            return self._replace(ending=Ending.GIVEN_UP, reason="the deliver function never finished with it")
        return self


class Wait(NamedTuple):
    """Why one resource's deliveries to one destination stand still."""

    event_id: str  # Of the first of them.
    ends_at: datetime
    handles: Sequence[str]  # Of their hidden messages. With these, they can be tried sooner.
    failure: str | None = None  # None if the first has not been tried.
    is_asked: bool = False  # Whether the destination asked for it, with `Retry-After`.


class Health(NamedTuple):
    """How a destination has answered lately."""

    delivered_at: datetime | None = None
    failing_since: datetime | None = None
    failure: str | None = None
    wasted_ms: int = 0  # The time that failed attempts have taken since its last rest or success.
    resting_until: datetime | None = None  # It is not called before then.
    strained_since: datetime | None = None  # Since then, each rest has soon been followed by another.


class Refused(NamedTuple):
    failure: str | None  # Of the attempt that got this answer. 0.3.0 and earlier did not store it.
    text: str


class RecordMark(NamedTuple):
    """The highest version that a destination's record may have taken, and digests that say whose that was."""

    version: str
    resource: str
    first_id: str


class Deliveries:
    def __init__(self, table: Table) -> None:
        self._owed, self._progress = Rows(table, "owed"), Rows(table, "attempts")
        self._refusals, self._waits = Rows(table, "refusals"), Rows(table, "wait")
        self._healths = Rows(table, "destination")
        self._record_marks, self._outranked = Rows(table, "record"), Rows(table, "outranked")

    # What is owed. An event has one record for each destination, and a replay takes it over.

    def owe(self, delivery: Delivery) -> None:
        """`publish` may repeat this after a crash. If an operator has ended the delivery meanwhile, that stands."""
        self._put(delivery, Condition("attribute_not_exists(ending) OR webhook_id <> :id", {":id": delivery.id}))

    def owe_unconfirmed(self, delivery: Delivery) -> None:
        """For an operator's command, which nothing retries. Until `confirm`, the delivery counts as given up on."""
        self._put(delivery, None, given_up_because=_UNCONFIRMED)

    def confirm(self, delivery: Delivery) -> None:
        values = {":id": delivery.id, ":reason": _UNCONFIRMED}
        self._put(delivery, Condition("webhook_id = :id AND given_up_because = :reason", values))

    def end(self, delivery: Delivery, progress: Progress) -> bool:
        """One that was taken or outranked is owed no more. Return False if the record is gone, or is a later one's."""
        is_latest = Condition("webhook_id = :id", {":id": delivery.id})
        if progress.ending is Ending.OUTRANKED:  # Not with what is owed, all of which `status` reads.
            version = {"version": delivery.event.metadata.version or ""}
            self._outranked.put(_owed_key(delivery.destination, delivery.event.key), version)
        if progress.ending in (Ending.DELIVERED, Ending.OUTRANKED):
            return self._owed.delete(_owed_key(delivery.destination, delivery.event.key), is_latest)
        ending = {"ending": progress.ending, "may_have_reached": progress.may_have_reached}
        return self._put(delivery, is_latest, given_up_because=progress.failure or "", **ending)

    def owed(self, destination: str | None = None) -> Iterator[Owed]:
        return map(_owed_of, self._owed.all(f"{destination}#" if destination else ""))

    def owed_among(self, wanted: Iterable[tuple[str, EventKey]]) -> dict[tuple[str, EventKey], Owed]:
        """Each is given as a destination and an event."""
        found = map(_owed_of, self._owed.get_many(_owed_key(*one) for one in wanted).values())
        return {(owed.delivery.destination, owed.delivery.event.key): owed for owed in found}

    def outranked_among(self, wanted: Iterable[tuple[str, StoredEvent]]) -> set[tuple[str, EventKey]]:
        """Those of these destinations and events for which a sending of the event's present version was outranked."""
        pairs = {_owed_key(name, event.key): (name, event) for name, event in wanted}
        found = ((*pairs[key], item["version"]) for key, item in self._outranked.get_many(pairs).items())
        return {(name, event.key) for name, event, version in found if event.metadata.version in (version, None)}

    def _put(self, delivery: Delivery, condition: Condition | None, **ending: object) -> bool:
        item = {"webhook_id": delivery.id, "delivery": delivery.to_json().decode(), **ending}
        return self._owed.put(_owed_key(delivery.destination, delivery.event.key), item, condition)

    # Each delivery's progress. It outlasts the delivery, so that a message which SQS repeats is not posted again.

    def progress(self, deliveries: Iterable[Delivery]) -> defaultdict[str, Progress]:
        """By the delivery's id."""
        items = self._progress.get_many(delivery.id for delivery in deliveries)
        return defaultdict(Progress, {key: _progress_of(item) for key, item in items.items()})

    def save_progress(self, delivery: Delivery, progress: Progress, now: datetime) -> None:
        # An operator may have ended it during the attempt.
        is_open = None if progress.ending else Condition("attribute_not_exists(ending)")
        self._progress.put(delivery.id, progress._asdict() | {"expires_at": _expiry(now)}, is_open)

    # The start of each destination's last refusal of an event. An event has one record, so that one write erases all.

    def refusals(self, deliveries: Sequence[Delivery], now: datetime) -> dict[str, Refused]:
        """By the delivery's id."""
        items = self._refusals.get_many(digest(*one.event.key) for one in deliveries)
        # DynamoDB takes days to delete what has expired.
        live = {key: item for key, item in items.items() if item["expires_at"] > now.timestamp()}
        texts = {one.id: live.get(digest(*one.event.key), {}).get(_refused_by(one), "") for one in deliveries}
        parts = {key: text.rpartition("\n") for key, text in texts.items()}
        return {key: Refused(failure or None, text) for key, (failure, _, text) in parts.items()}

    def save_refusal(self, delivery: Delivery, refused: Refused, now: datetime) -> None:
        text = f"{refused.failure}\n{refused.text}"  # An answer is stored as one line.
        changes, values = f"SET {_refused_by(delivery)} = :text, expires_at = :at", {":text": text, ":at": _expiry(now)}
        self._refusals.update(digest(*delivery.event.key), changes, values, Condition("attribute_not_exists(erased)"))

    def erase_refusals(self, event: EventKey, now: datetime) -> None:
        """`erased` keeps out the answer to an attempt that is under way."""
        self._refusals.put(digest(*event), {"erased": True, "expires_at": _expiry(now)})

    # The mark of each record that a destination's `record` has named. It never expires.

    def record_mark(self, key: str) -> RecordMark | None:
        item = self._record_marks.get(key)
        return RecordMark(*item["mark"].split("#")) if item else None

    def replace_record_mark(self, key: str, old: RecordMark | None, new: RecordMark | None) -> bool:
        """Return False if it is no longer `old`."""
        unchanged = (
            Condition("mark = :old", {":old": "#".join(old)}) if old else Condition("attribute_not_exists(mark)")
        )
        marks = self._record_marks
        return marks.put(key, {"mark": "#".join(new)}, unchanged) if new else marks.delete(key, unchanged)

    # What each message group waits for.

    def waits(self, groups: Iterable[str]) -> dict[str, Wait]:
        return dict(map(_wait_of, self._waits.get_many(groups).values()))

    def all_waits(self, destination: str | None = None) -> Iterator[tuple[str, Wait]]:
        """Each after its group. Some have ended."""
        return map(_wait_of, self._waits.all(f"{destination}/" if destination else ""))

    def save_wait(self, group: str, wait: Wait, instead_of: Wait | None = None) -> None:
        """With `instead_of`, a wait that has begun since that one stands."""
        unchanged = instead_of and Condition("ends_at = :before", {":before": instead_of.ends_at})
        self._waits.put(group, wait._asdict() | {"expires_at": int((wait.ends_at + _GRACE).timestamp())}, unchanged)

    # Each destination's health.

    def health(self, destination: str) -> Health:
        return _health_of(self._healths.get(destination) or {})

    def healths(self) -> dict[str, Health]:
        """Of every destination that has been tried."""
        return {item["record_key"]: _health_of(item) for item in self._healths.all()}

    def save_health(self, destination: str, health: Health) -> None:
        self._healths.put(destination, health._asdict())


def _owed_key(destination: str, event: EventKey) -> str:
    return f"{destination}#{digest(*event)}"


def _owed_of(item: Item) -> Owed:
    reason = item.get("given_up_because")
    ending = None if reason is None else Ending(item.get("ending", Ending.GIVEN_UP))
    return Owed(Delivery.from_json(item["delivery"]), ending, reason, item.get("may_have_reached", True))


def _progress_of(item: Item) -> Progress:
    ending = Ending(item["ending"]) if "ending" in item else None
    return Progress(item["attempts"], ending, item.get("failure"), item.get("may_have_reached", True))


def _wait_of(item: Item) -> tuple[str, Wait]:
    ends_at = from_iso(item["ends_at"])
    return item["record_key"], Wait(item["event_id"], ends_at, item["handles"], item.get("failure"), item["is_asked"])


def _health_of(item: Item) -> Health:
    fields: Item = {name: item[name] for name in Health._fields if name in item}
    fields |= {name: from_iso(fields[name]) for name in fields.keys() - {"failure", "wasted_ms"}}
    return Health(**fields)


def _refused_by(delivery: Delivery) -> str:
    """An attribute's name. In an expression, that cannot have the hyphens that a destination's may."""
    return f"by_{digest(delivery.destination)}"


def _expiry(now: datetime) -> int:
    return int((now + _LIFETIME).timestamp())
