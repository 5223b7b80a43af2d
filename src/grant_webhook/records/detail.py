"""Reads one event's story: each request that brought it, how a repeat differed, and what superseded it."""

from contextlib import suppress
from enum import StrEnum
from typing import Any, NamedTuple

from grant_webhook.aws.archive import Erased, Gone, record_key
from grant_webhook.aws.parallel import in_parallel
from grant_webhook.aws.stack import Stack
from grant_webhook.delivery.status import DeliveryState, delivery_states
from grant_webhook.events.event import Content, EventMetadata, Origin, StoredEvent
from grant_webhook.events.lifecycle import State
from grant_webhook.gate.request import Envelope
from grant_webhook.operations.deployment import Deployment
from grant_webhook.operations.errors import Failure, NotFound
from grant_webhook.records.changes import Change, Version, changes_from_row, versions
from grant_webhook.records.listing import EventSummary, archived_records, content_of
from grant_webhook.records.timeline import overtaker_of
from grant_webhook.replay.rehearsal import hold_reason

# Each may be megabytes, so only this many of an event's repeats are opened at once: the latest.
_REPEATS_OPENED = 20


class ArrivalKind(StrEnum):
    ACCEPTED = "accepted"
    IMPORTED = "imported"
    IGNORED = "ignored"
    REPEAT = "repeat"  # Its body differs from the first. An identical repeat leaves only an audit line.


class Arrival(NamedTuple):
    kind: ArrivalKind
    metadata: EventMetadata
    payload: bytes | None = None  # None if it was erased.
    envelope: Envelope | None = None  # None too if its batch could not be kept without an erased event.
    differs: bool = False  # Whether it brings content that this id has not had before.
    version: Version | None = None  # For a repeat in which the event itself has changed.

    @property
    def id(self) -> str:
        return self.metadata.arrival


class EventDetail(NamedTuple):
    summary: EventSummary
    own: Arrival  # The one that the event was made from.
    arrivals: list[Arrival]  # Oldest first.
    unopened: int  # How many earlier repeats are left out.
    superseded_by: EventSummary | None
    held_because: str | None
    row_changes: list[Change]  # From the imported row that it matches.
    kept: dict[str, Any]  # What an erasure left of its payload.
    deliveries: list[DeliveryState]


class _Copy(NamedTuple):
    """An arrival whose request has not been read yet."""

    metadata: EventMetadata
    content: Content | None
    is_repeat: bool = False
    event: StoredEvent | None = None  # None for a repeat, and once its item has expired.


def event_detail(deployment: Deployment, event_id: str, source: str | None = None) -> EventDetail:
    stack = deployment.stack
    own, *others = _copies(stack, event_id, source)
    repeats = [copy for copy in others if copy.is_repeat]
    changed = versions(deployment, event_id, own.metadata.source) if repeats else []
    by_arrival = {version.record.metadata.arrival: version for version in changed}

    first = _open(stack, own)

    def compared(copy: _Copy) -> Arrival:
        arrival, version = _open(stack, copy), by_arrival.get(copy.metadata.arrival)
        # A repeat may differ only in fields that its sender changes on a retry, or in the rest of its batch.
        is_comparable = copy.is_repeat and not copy.metadata.ignored
        return arrival._replace(
            differs=bool(version) if is_comparable else arrival.payload != first.payload, version=version
        )

    wanted = [*(copy for copy in others if not copy.is_repeat), *repeats[-_REPEATS_OPENED:]]
    arrivals = [first, *in_parallel(compared, wanted)]
    overtaker = overtaker_of(stack, own.event) if own.event else None
    return EventDetail(
        EventSummary.of(own.event) if own.event else EventSummary.of_archived(own.metadata),
        first,
        sorted(arrivals, key=lambda arrival: arrival.metadata.arrived_at),
        len(repeats[:-_REPEATS_OPENED]),
        overtaker and EventSummary.of(overtaker),
        hold_reason(own.metadata) if own.event and own.event.state is State.HELD else None,
        changes_from_row(deployment, own.event) if own.event else [],
        _kept(stack, own.metadata) if first.payload is None else {},
        delivery_states(deployment, [own.event or StoredEvent(own.metadata, State.QUEUED, "")])[own.metadata.key],
    )


def get_arrival(stack: Stack, event_id: str, source: str | None, arrival_id: str | None = None) -> Arrival:
    """One arrival of an event. With no id, it is the one that the event was made from."""
    for copy in _copies(stack, event_id, source):
        if arrival_id in (None, copy.metadata.arrival):
            return _open(stack, copy)
    raise NotFound("This event has no such arrival. `grant-webhook events show` lists those that it has.")


def _copies(stack: Stack, event_id: str, source: str | None) -> list[_Copy]:
    """Every stored copy with this id: first the event's own, and then the others, oldest first."""
    events = stack.inbox.with_id(event_id, source)
    source = _only_source({event.metadata.source for event in events}) or source
    copies = {
        record.metadata.arrival: _Copy(record.metadata, record.content, record.is_duplicate)
        for record in archived_records(stack, event_id, source)
    }
    copies |= {event.metadata.arrival: _Copy(event.metadata, event.content, event=event) for event in events}
    if not _only_source({copy.metadata.source for copy in copies.values()}):
        raise NotFound("No event has this id. `grant-webhook audit` also looks among rejected deliveries.")
    in_order = sorted(copies.values(), key=lambda copy: copy.metadata.arrived_at)
    own = min(in_order, key=lambda copy: (copy.metadata.ignored, copy.is_repeat, copy.event is None))
    return [own, *(copy for copy in in_order if copy is not own)]


def _only_source(sources: set[str]) -> str | None:
    if len(sources) > 1:
        raise Failure(f"Several sources have used this id: pass --source with one of {', '.join(sorted(sources))}.")
    return next(iter(sources), None)


def _open(stack: Stack, copy: _Copy) -> Arrival:
    metadata = copy.metadata
    arrival = Arrival(_kind(copy), metadata)
    with suppress(Gone):
        if content := content_of(stack, copy.event) if copy.event else copy.content:
            arrival = arrival._replace(payload=stack.archive.payload(metadata, content))
            arrival = arrival._replace(envelope=stack.archive.envelope(metadata, content))
    return arrival


def _kind(copy: _Copy) -> ArrivalKind:
    if copy.is_repeat:
        return ArrivalKind.REPEAT
    if copy.metadata.ignored:
        return ArrivalKind.IGNORED
    return ArrivalKind.IMPORTED if copy.metadata.origin == Origin.IMPORT else ArrivalKind.ACCEPTED


def _kept(stack: Stack, metadata: EventMetadata) -> dict[str, Any]:
    with suppress(Gone):
        try:
            stack.archive.read(record_key(metadata))
        except Erased as erased:
            return erased.kept
    return {}
