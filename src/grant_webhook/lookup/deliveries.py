"""What became of an event at each destination, and what a destination has yet to take."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Literal, NamedTuple, Self

from grant_webhook.aws.connection import in_chunks, in_parallel
from grant_webhook.aws.deliveries import Ending, Health, Owed, Progress, Refused
from grant_webhook.aws.stack import Stack
from grant_webhook.delivery.owed import UNRECORDED, sent_so_far
from grant_webhook.events.event import EventKey, EventMetadata, StoredEvent
from grant_webhook.events.lifecycle import State
from grant_webhook.gate.source import QUEUE, Destination
from grant_webhook.gate.times import iso
from grant_webhook.operations.deployment import Deployment
from grant_webhook.operations.errors import WrongCall
from grant_webhook.sources.catalog import Catalog
from grant_webhook.words import choose_from

_CHUNK = 500
_OUTRANKED = "its last sending was not posted, since its record may already have a later version"

Standing = Ending | Literal["waiting", "not known"]


class DeliveryState(NamedTuple):
    destination: str
    source: str
    event_id: str
    resource_id: str | None
    state: Standing  # One that was dropped is shown as skipped.
    why: str | None = None
    behind: str | None = None  # The id of the event that it waits for.
    next_try_at: datetime | None = None  # None if it is due.
    refusal: str | None = None  # The application's own words. They can quote a donor: never log or mail them.
    followers: int = 0  # How many wait behind it. It is counted only for `status`.

    @classmethod
    def of(cls, destination: str, metadata: EventMetadata, state: Standing, why: str | None = None) -> Self:
        return cls(destination, metadata.source, metadata.event_id, metadata.resource_id, state, why)

    @property
    def sentence(self) -> str:
        """All but the refusal."""
        text = f"{self.state} behind {self.behind}" if self.behind else str(self.state)
        if self.why:
            text += f": {self.why}"
        if self.followers:
            text += f"; {self.followers:,} more behind it"
        if self.state == "waiting":
            when = f"at {iso(self.next_try_at.replace(microsecond=0))}" if self.next_try_at else "now"
            text += f"; next try {when}"
        return text


def find_destination(catalog: Catalog, name: str) -> Destination:
    if name not in catalog.destinations:
        choices = choose_from(name, catalog.destinations) if catalog.destinations else "It has none."
        raise WrongCall(f"{catalog.path} has no destination {name}. {choices}")
    return catalog.destinations[name]


def delivery_states(deployment: Deployment, events: Iterable[StoredEvent]) -> dict[EventKey, list[DeliveryState]]:
    """Each event's state at each destination. sources.toml says which to list, and never what their states are."""
    stack, events = deployment.stack, list(events)
    healths = stack.deliveries.healths()
    described = deployment.destinations if deployment.described else healths
    known = {*described, *healths}  # A destination that has been removed may still be owed something.
    pairs = [(name, one) for one in events for name in sorted({*known, *sent_so_far(one)} - {QUEUE, UNRECORDED})]
    records = stack.deliveries.owed_among((name, event.key) for name, event in pairs)
    recorded = dict(zip(records, states_of(stack, list(records.values()), healths), strict=True))
    with_records = {name for name, destination in deployment.destinations.items() if destination.record}
    outranked = stack.deliveries.outranked_among(
        pair for pair in pairs if pair[0] in with_records or not deployment.described
    )
    states: dict[EventKey, list[DeliveryState]] = {event.key: [] for event in events}
    for name, event in pairs:
        sent_to, source = sent_so_far(event), deployment.described.get(event.metadata.source)
        if state := recorded.get((name, event.key)):
            states[event.key].append(state)
        elif (name, event.key) in outranked:
            states[event.key].append(DeliveryState.of(name, event.metadata, Ending.OUTRANKED, _OUTRANKED))
        elif name in sent_to:  # Only a delivery that was taken leaves no record.
            states[event.key].append(DeliveryState.of(name, event.metadata, Ending.DELIVERED))
        elif name in (source.to if source else described) and (
            sent_to or event.state in (State.QUEUED, State.ABANDONED)
        ):
            standing: Standing = "not known" if UNRECORDED in sent_to else Ending.NOT_FOR_IT
            states[event.key].append(DeliveryState.of(name, event.metadata, standing))
    return states


def states_of(stack: Stack, records: Sequence[Owed], healths: Mapping[str, Health]) -> list[DeliveryState]:
    now = stack.now()
    waits = stack.deliveries.waits(owed.delivery.group for owed in records if not owed.ending)
    refusals = stack.deliveries.refusals([owed.delivery for owed in records], now)

    def state_of(owed: Owed) -> DeliveryState:
        name, metadata, wait = owed.delivery.destination, owed.delivery.event.metadata, waits.get(owed.delivery.group)
        if owed.ending:
            ending = Ending.SKIPPED if owed.ending is Ending.DROPPED else owed.ending
            return DeliveryState.of(name, metadata, ending, owed.reason)
        state = DeliveryState.of(name, metadata, "waiting")
        is_first = wait and wait.event_id == metadata.event_id
        if not wait or wait.ends_at <= now:
            return state._replace(why=wait.failure if wait and is_first else None)
        last = healths.get(name, Health()).failure
        why = wait.failure or (f"{name} is resting, since {last}" if last else f"{name} is resting between batches")
        return state._replace(why=why, behind=None if is_first else wait.event_id, next_try_at=wait.ends_at)

    def with_refusal(state: DeliveryState, refused: Refused) -> DeliveryState:
        """An answer is shown only beside the failure that it came with, or once the event has been skipped."""
        is_current = refused.failure in (None, state.why) or state.state == Ending.SKIPPED
        return state._replace(refusal=refused.text or None) if is_current else state

    return [with_refusal(state_of(owed.as_of(now)), refusals[owed.delivery.id]) for owed in records]


def skipped(stack: Stack, destination: str | None = None) -> list[DeliveryState]:
    """What an operator has skipped, and not sent since."""
    records = (owed for owed in stack.deliveries.owed(destination) if owed.ending is Ending.SKIPPED)
    return states_of(stack, sorted(records, key=lambda owed: owed.delivery.published_at), {})


def undelivered(stack: Stack, destination: str | None = None) -> Iterator[Owed]:
    """What waits or was given up on, in no order."""
    now = stack.now()
    records = (owed.as_of(now) for owed in stack.deliveries.owed(destination))
    return with_present_events(stack, (owed for owed in records if owed.ending in (None, Ending.GIVEN_UP)))


def not_taken(deployment: Deployment, to: str, event_ids: Sequence[str], source: str | None) -> list[Owed]:
    """Those of these events that wait, or were given up on or skipped. Their items may have expired."""
    sources = [source] if source else deployment.source_names() if event_ids else []
    wanted = ((to, EventKey.of(name, one)) for one in event_ids for name in sources)
    records = deployment.stack.deliveries.owed_among(wanted)
    return [owed for owed in records.values() if owed.ending in (None, Ending.GIVEN_UP, Ending.SKIPPED)]


def with_present_events(stack: Stack, records: Iterable[Owed]) -> Iterator[Owed]:
    """Give each event the state that it now has. Erased ones are left out."""
    for chunk in in_chunks(records, _CHUNK):
        events = stack.inbox.get_many(owed.delivery.event.key for owed in chunk)
        for owed in chunk:
            sent = owed.delivery.event
            if (stored := events.get(sent.key, sent)).state is not State.ERASED:
                yield owed._replace(delivery=owed.delivery._replace(event=sent._replace(state=stored.state)))


def give_up_on_waiting(stack: Stack, reason: str) -> int:
    """For a stack that has lost its deliveries queue. What was waiting is then listed, and can be replayed."""
    waiting = [owed.delivery for owed in stack.deliveries.owed() if not owed.ending]
    progress = Progress(ending=Ending.GIVEN_UP, failure=reason, may_have_reached=True)
    return len(list(in_parallel(lambda delivery: stack.deliveries.end(delivery, progress), waiting)))
