"""An event as the inbox holds it, from its arrival to its final state."""

import re
from collections.abc import Callable, Sequence
from datetime import datetime
from enum import StrEnum
from hashlib import sha256
from typing import Any, NamedTuple, Self

import jiter

from grant_webhook.events.audit import Action
from grant_webhook.events.entry import Entry, Reading
from grant_webhook.events.lifecycle import SENT, State
from grant_webhook.gate.times import from_iso, sortable

_SECOND_ERA = "00002"  # A version begins with its era.
ERASED = b'{"format":1,"erased":'  # How the marker begins that takes the place of an erased object.
# The steps that leave an event out of a total.
_STATE_AFTER = {Action.MATCHED: State.DUPLICATE, Action.HELD: State.HELD, Action.RETRACTED: State.RETRACTED}


class Mode(StrEnum):
    """How `publish` treats a pending event."""

    LIVE = "live"
    REPLAY = "replay"  # It was sent before: flag it, and keep its version.
    RELEASE = "release"  # It was withheld or held: compare it with the watermark, and send it even if it is late.
    CORRECTION = "correction"  # Flag it as a replay, but give it a new version.


class Hold(StrEnum):
    """Why an event waits for an operator. `returning` describes the first two."""

    RETURNED = "returned"
    UNDONE = "undone"
    IMPORTED = "imported"  # Only 0.3.0 and earlier held an event for matching an imported row.


class Origin(StrEnum):
    """How an event got in."""

    SENDER = "sender"
    DEAD_LETTER = "dead letter"  # An operator replayed it, so its sender never got a 2xx.
    IMPORT = "import"  # From an operator's file. The sender signed nothing.
    STATEMENT = "statement"  # Likewise, but the row is an entry of the ledger.
    LEDGER = "ledger"  # A command made it, to carry an entry of the ledger.


class EventKey(NamedTuple):
    event_id: str
    source_key: str

    @classmethod
    def of(cls, source: str, event_id: str, *, ignored: bool = False) -> Self:
        """An ignored event has a key of its own, so that it never uses up its id."""
        return cls(event_id, f"{source}#ignored" if ignored else source)

    @classmethod
    def all_of(cls, source: str, event_id: str) -> list[Self]:
        """Each key that an id can have: an event's, an ignored event's, and a large batch's."""
        return [cls(event_id, source + suffix) for suffix in ("", "#ignored", "#batch")]

    @property
    def source(self) -> str:
        return self.source_key.partition("#")[0]


class EventMetadata(NamedTuple):
    """What was decided about an event. This is a stored format: give each new field a default."""

    source: str
    event_id: str
    event_type: str
    occurred_at: str
    sequence: int | None
    resource_id: str | None
    received_at: str
    body_sha256: str
    fingerprint: str
    verified_by: str | None
    arrival: str  # Identifies the put that stored it.
    ignored: bool
    position: str  # See `order.position`.
    batch_index: int  # Its place in its delivery.
    order_by: str
    withhold_late: bool
    own_queue: bool  # Used only once its source has left sources.toml.
    ttl_seconds: int | None  # None keeps the id for good.
    payload_key: str | None  # Set if the payload is too large for the item, and so is in the archive.
    origin: Origin = Origin.SENDER
    stage: int = 0  # Its place in a record's life, which orders events with the same time.
    claimed_at: str | None = None  # The sender's time, if that was in the future.
    run: int = 1  # Counts its resource's changes, where its id is a hash of its content. See `returning`.
    hold: Hold | None = None
    amends: str | None = None  # The first id of the event that this is a new version of.
    payload_hash: str | None = None  # Only with `event.amend`, which sends a changed payload by itself.
    copy: int = 1  # On a duplicate: how often the body under this id had changed when it came.
    checksum: str | None = None  # Of the payload, where `body_sha256` is not that. 0.2.0 and earlier stored none.
    is_history: bool = False  # Imported with --no-send, since the application already has it.
    # Only on the item that stands for a large batch: how many events it has, and how many are stored.
    batch_size: int = 0
    batch_done: int = 0
    # These are added after the arrival. An event that 0.2.0 or earlier published has none of them.
    version: str | None = None  # See `order.version_in`.
    sent_to: Sequence[str] | None = None  # Every queue and destination that it has been sent to.
    filters: str | None = None  # The `filters_digest` under which it went somewhere, or nowhere.
    # It is from before a restart, whatever its date. It is set on an amendment, and 0.3.0 set it on every such event.
    left_behind: bool = False
    # Its entry in the ledger as it was last sent, or as an erasure found it, and what was wrong with that.
    money: Entry | None = None
    money_fault: str | None = None
    erased_under: str | None = None  # A digest of the rules by which an erasure looked for its entry.
    stands_for: str | None = None  # On a `ledger_entry`: the id of the event whose entry it carries.

    @property
    def key(self) -> EventKey:
        if self.batch_size:
            return EventKey(self.event_id, f"{self.source}#batch")
        return EventKey.of(self.source, self.event_id, ignored=self.ignored)

    @property
    def group(self) -> str:
        """Its FIFO message group. SQS gives a group to one function at a time."""
        if self.batch_size:
            return batch_group(self.source)
        if self.resource_id is None:
            return digest(self.source, "event", self.event_id)
        return resource_group(self.source, self.resource_id)

    @property
    def first_id(self) -> str:
        """The id that it shares with its amendments, or with the event that it amends."""
        return self.amends or self.event_id

    @property
    def is_ledger_entry(self) -> bool:
        """Whether it is ours, and so has no place in the order of its sender's events."""
        return self.origin in (Origin.LEDGER, Origin.STATEMENT)

    @property
    def is_imported(self) -> bool:
        return self.origin in (Origin.IMPORT, Origin.STATEMENT)

    @property
    def amends_a_row(self) -> bool:
        """0.3.0 and earlier took the signed delivery of an imported row for a new version of that row."""
        return is_made_up(self.amends or "")

    @property
    def reading(self) -> Reading:
        return Reading(self.money, self.money_fault)

    def with_reading(self, reading: Reading) -> Self:
        """An event with money is kept for good, since a total that lacked it would be wrong."""
        ttl_seconds = None if reading.has_money else self.ttl_seconds
        return self._replace(money=reading.entry, money_fault=reading.fault, ttl_seconds=ttl_seconds)

    @property
    def arrived_at(self) -> datetime:
        return from_iso(self.received_at)

    @property
    def is_dated(self) -> bool:
        """Whether `occurred_at` is the sender's own time, and not the arrival."""
        return self.occurred_at != self.received_at

    @property
    def rank(self) -> str:
        """Sorts the events of one resource: by position, and then as they arrived."""
        return f"{self.position}#{sortable(self.arrived_at)}#{self.batch_index:04d}"

    def to_json(self, omitting: dict[str, Any] | None = None) -> bytes:
        """Fields are left out if they have their default, or the value that `omitting` gives."""
        defaults = self._field_defaults | (omitting or {})
        fields = {name: value for name, value in self._asdict().items() if defaults.get(name, ...) != value}
        if self.money:
            fields["money"] = self.money.to_json()
        return jiter.to_json({"format": 1, **fields})

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        if stored.get("hold") is True:  # 0.2.0 stored no reason.
            stored = stored | {"hold": Hold.RETURNED if stored.get("run", 1) else Hold.UNDONE}
        kinds: dict[str, Callable[[Any], object]] = {"money": Entry.from_json, "origin": Origin, "hold": Hold}
        stored = stored | {name: kind(stored[name]) for name, kind in kinds.items() if stored.get(name)}
        return cls(**{name: stored[name] for name in cls._fields if name in stored})


class Content(NamedTuple):
    """An event's request and payload, where they are small enough to be stored with it."""

    envelope: dict[str, Any] | None  # None means that it is in the archive, under its fingerprint.
    payload: str | None  # None means that it is at `payload_key` or, without one, is the request's body.


class LastCopy(NamedTuple):
    """The last duplicate whose body differed."""

    number: int
    body_sha256: str
    # Of the newest version that `event.amend` has sent. They are empty until it sends one.
    payload_hash: str = ""
    occurred_at: str = ""
    checksum: str = ""  # Of its payload. A batch can differ where an event of it does not.


class StoredEvent(NamedTuple):
    metadata: EventMetadata
    state: State
    receipt: str  # Its `arrival`, until a replay renews it. It makes the message's deduplication id.
    late: bool = False
    # An index holds none of the following, so an event from a listing has their defaults.
    tie: bool = False
    mode: Mode = Mode.LIVE
    only_to: str | None = None  # The one destination that a replay is for.
    pending_since: datetime | None = None
    content: Content | None = None  # Dropped once it is in the archive.
    history: tuple[dict[str, Any], ...] = ()
    last_copy: LastCopy | None = None

    @property
    def key(self) -> EventKey:
        return self.metadata.key

    @property
    def sending(self) -> tuple[str, ...]:
        """Identifies one sending. A retry after a crash is the same one, unless a release has changed its version."""
        version = self.metadata.version or ""
        # Without a version it is what 0.2.0 made, so that a retry across an upgrade is still dropped as a repeat.
        return (*self.key, self.receipt, version) if version >= _SECOND_ERA else (*self.key, self.receipt)

    @property
    def is_replay(self) -> bool:
        """A released event that is not late is news to the application, so it is not flagged as a replay."""
        if self.metadata.is_ledger_entry:
            return True
        return self.late if self.mode is Mode.RELEASE else self.mode is not Mode.LIVE

    @property
    def takes_a_turn(self) -> bool:
        """Whether it is compared with its resource's watermark, and may raise it."""
        return self.mode in (Mode.LIVE, Mode.RELEASE) and not self.metadata.is_ledger_entry

    @property
    def was_late(self) -> bool:
        """Whether it was withheld, or sent flagged late."""
        return self.state is State.SUPERSEDED or (self.state in SENT and self.late)

    @property
    def was_sent(self) -> bool:
        """Whatever its state is now. The event must come from the table, since an index has no history."""
        return self.state in SENT or any(step["outcome"] == Action.QUEUED for step in self.history)

    @property
    def state_before_erasure(self) -> State:
        """The event must come from the table. One that was erased while it waited its turn is taken as sent."""
        if self.state is not State.ERASED:
            return self.state
        if self.metadata.ignored:
            return (
                State.READMITTED
                if any(step["outcome"] == Action.READMITTED for step in self.history)
                else State.IGNORED
            )
        state = _STATE_AFTER.get(self.history[-2]["outcome"], State.QUEUED) if self.history[1:] else State.QUEUED
        return State.QUEUED if state is State.RETRACTED and self.metadata.left_behind else state

    @property
    def counts(self) -> bool:
        """Whether its entry belongs in a total. An erased one does if it did before."""
        state = self.state_before_erasure
        if state is State.PENDING:  # Unless this is its first turn, an operator is sending it.
            return self.mode is not Mode.LIVE
        return state in (*SENT, State.SUPERSEDED)


def is_made_up(event_id: str) -> bool:
    """Whether it is the id that an import gave to a row which lacked the sender's own."""
    return event_id.startswith("import-") and bool(re.fullmatch(r"import-[0-9a-f]{32}", event_id))


def resource_group(source: str, resource_id: str) -> str:
    return digest(source, "resource", resource_id)


def batch_group(source: str) -> str:
    return digest(source, "batch")


def digest(*parts: str) -> str:
    """Make an id that SQS and DynamoDB accept, whatever text the parts hold."""
    return sha256(jiter.to_json(parts)).hexdigest()[:32]
