"""What `events show` and the console say of one event, and the console's search by an id or a resource."""

from collections import Counter
from collections.abc import Mapping
from itertools import chain
from typing import Any, NamedTuple

from grant_webhook.aws.archive import Erased, Gone, record_key
from grant_webhook.aws.connection import in_parallel
from grant_webhook.aws.stack import Stack
from grant_webhook.events.entry import Reading
from grant_webhook.events.event import EventMetadata, StoredEvent
from grant_webhook.events.lifecycle import State
from grant_webhook.gate.request import Envelope
from grant_webhook.lookup.changes import Change, Version, changes_from_row, versions
from grant_webhook.lookup.dead_letters import DeadLetterSummary
from grant_webhook.lookup.deliveries import DeliveryState, delivery_states
from grant_webhook.lookup.events import Copy, EventSummary, copies_of, find
from grant_webhook.lookup.letter_index import letters_claiming
from grant_webhook.lookup.selection import Selection
from grant_webhook.operations.deployment import Deployment
from grant_webhook.operations.errors import Failure, NotFound
from grant_webhook.operations.rehearsal import hold_reason
from grant_webhook.pipeline.entries import entry_of
from grant_webhook.records.timeline import overtaker_of

# Each may be megabytes, so only this many of an event's repeats are opened at once: the latest.
_REPEATS_OPENED = 20


class Arrival(NamedTuple):
    kind: str  # Accepted, imported, ignored or repeat. A repeat is stored only if its body differs.
    metadata: EventMetadata
    payload: bytes | None = None  # None if it was erased.
    envelope: Envelope | None = None  # None too if its batch could not be kept without an erased event.
    differs: bool = False  # Whether it brings content that this id has not had before.
    version: Version | None = None  # For a repeat in which the event itself has changed.
    kept: Mapping[str, Any] = {}  # What an erasure left of its payload.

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
    kept: Mapping[str, Any]
    deliveries: list[DeliveryState]
    money: Reading


def event_detail(deployment: Deployment, event_id: str, source: str | None = None) -> EventDetail:
    stack = deployment.stack
    own, *others = _copies(stack, event_id, source)
    repeats = [copy for copy in others if copy.is_duplicate]
    changed = versions(deployment, event_id, own.metadata.source) if repeats else []
    by_arrival = {version.record.metadata.arrival: version for version in changed}
    first = _open(stack, own)

    def compared(copy: Copy) -> Arrival:
        arrival = _open(stack, copy)
        if not copy.is_duplicate or copy.metadata.ignored:
            return arrival._replace(differs=arrival.payload != first.payload)
        # A repeat may differ only in fields that its sender changes on a retry, or in the rest of its batch.
        return arrival._replace(differs=arrival.id in by_arrival, version=by_arrival.get(arrival.id))

    wanted = [*(copy for copy in others if not copy.is_duplicate), *repeats[-_REPEATS_OPENED:]]
    arrivals = [first, *in_parallel(compared, wanted)]
    event = own.event or StoredEvent(own.metadata, State.QUEUED, "")
    overtaker = overtaker_of(stack, own.event) if own.event else None
    return EventDetail(
        own.summary,
        first,
        sorted(arrivals, key=lambda arrival: arrival.metadata.arrived_at),
        len(repeats[:-_REPEATS_OPENED]),
        overtaker and EventSummary.of(overtaker),
        hold_reason(own.metadata) if own.event and own.event.state is State.HELD else None,
        changes_from_row(deployment, own.event) if own.event else [],
        first.kept,
        delivery_states(deployment, [event])[own.metadata.key],
        entry_of(stack, deployment.described.get(own.metadata.source), event),
    )


def get_arrival(stack: Stack, event_id: str, source: str | None, arrival_id: str | None = None) -> Arrival:
    """One arrival of an event. With no id, it is the one that the event was made from."""
    for copy in _copies(stack, event_id, source):
        if arrival_id in (None, copy.metadata.arrival):
            return _open(stack, copy)
    raise NotFound("This event has no such arrival. `grant-webhook events show` lists those that it has.")


def _copies(stack: Stack, event_id: str, source: str | None) -> list[Copy]:
    """First the event's own, and then the others, oldest first. A source whose event has expired counts last."""
    copies = copies_of(stack, event_id, source)
    sources = {one.metadata.source for one in copies if one.event} or {one.metadata.source for one in copies}
    if not sources:
        raise NotFound("No event has this id. `grant-webhook audit` also looks among rejected deliveries.")
    if len(sources) > 1:
        raise Failure(f"Several sources have used this id: pass --source with one of {', '.join(sorted(sources))}.")
    copies = [copy for copy in copies if copy.metadata.source in sources]
    own = min(copies, key=lambda copy: (copy.metadata.ignored, copy.is_duplicate, copy.event is None))
    return [own, *(copy for copy in copies if copy is not own)]


def _open(stack: Stack, copy: Copy) -> Arrival:
    metadata = copy.metadata
    kind = "imported" if metadata.is_imported else "accepted"
    kind = "ignored" if metadata.ignored else kind
    arrival = Arrival("repeat" if copy.is_duplicate else kind, metadata)
    try:
        content = copy.content or stack.archive.record(record_key(metadata)).content
        arrival = arrival._replace(payload=stack.archive.payload(metadata, content))
        return arrival._replace(envelope=stack.archive.envelope(metadata, content))
    except Gone as error:
        return arrival._replace(kept=error.kept) if isinstance(error, Erased) else arrival


class SearchResults(NamedTuple):
    events: list[EventSummary]
    resources: list[tuple[str, int, int]]  # A source, with how many events and dead letters the resource has there.
    letters: list[tuple[DeadLetterSummary, str]]  # Each has its `Naming`, or "own" if the name is its id.


def look_up(deployment: Deployment, name: str) -> SearchResults:
    """Every event, resource and dead letter that has this id."""
    stack = deployment.stack
    events = [copy.summary for copy in copies_of(stack, name, None) if not copy.is_duplicate]
    named = stack.dead_letters.read(one for one in stack.dead_letters.listing() if one.id == name)
    found = chain(letters_claiming(deployment, name), ((letter, "own") for _, letter in named))
    letters = [(DeadLetterSummary.of(letter), naming) for letter, naming in found]
    accepted = Counter(event.metadata.source for event in find(stack, Selection(resource=name)))
    rejected = Counter(letter.source for letter, naming in letters if naming == "resource")
    return SearchResults(events, [(one, accepted[one], rejected[one]) for one in sorted(accepted | rejected)], letters)
