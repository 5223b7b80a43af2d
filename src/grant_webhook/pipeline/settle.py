"""The steps that take one pending event to its next state. Each can be repeated, and the state is written last."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import partial

from pydantic import ValidationError

from grant_webhook.aws.archive import Gone
from grant_webhook.aws.connection import AwsError, in_parallel
from grant_webhook.aws.dead_letters import DeadLetter
from grant_webhook.aws.notices import Counted, Notice, NoticeKind
from grant_webhook.aws.queues import MAX_MESSAGE_BYTES, for_sqs
from grant_webhook.aws.stack import Stack
from grant_webhook.delivery.owed import offer, sent_so_far
from grant_webhook.delivery.shaping import takes_type
from grant_webhook.events.audit import Action
from grant_webhook.events.event import EventMetadata, Mode, StoredEvent, digest
from grant_webhook.events.lifecycle import Actor, LostRace, State
from grant_webhook.events.message import Message
from grant_webhook.gate.source import QUEUE, Destination, Source
from grant_webhook.gate.times import from_iso
from grant_webhook.pipeline.dead_letters import store
from grant_webhook.pipeline.entries import with_entry
from grant_webhook.pipeline.filters import filters_digest
from grant_webhook.sources.catalog import Catalog

_FAR_AHEAD = timedelta(days=1)  # More than any mistake about a time zone.


def next_state(event: StoredEvent) -> State:
    """What becomes of a pending event, once its `hold` and `late` are set. What an operator sends always goes."""
    metadata, is_live = event.metadata, event.mode is Mode.LIVE
    if metadata.ignored:
        return State.IGNORED
    if is_live and metadata.hold:
        return State.HELD
    if is_live and metadata.is_history:
        return State.LOADED
    # An event with money is never withheld, since a ledger needs every entry.
    may_be_withheld = metadata.withhold_late and not metadata.reading.has_money
    if is_live and event.late and may_be_withheld:
        return State.SUPERSEDED
    return State.QUEUED


def is_never_sent(event: StoredEvent) -> bool:
    return next_state(event) in (State.IGNORED, State.HELD)


def archived(stack: Stack, source: Source | None, events: Sequence[StoredEvent]) -> list[StoredEvent]:
    """Archive some events of one source, and return those that do not fail, with their content and their entries."""
    return list(filter(None, in_parallel(partial(_archived, stack, source), events)))


def _archived(stack: Stack, source: Source | None, event: StoredEvent) -> StoredEvent | None:
    with failing(stack, event):
        whole = with_entry(stack, source, event._replace(content=stack.archive.content(event)))
        if event.content:
            stack.archive.put_record(whole.metadata, event.content)
        return whole
    return None


def settle(stack: Stack, catalog: Catalog, event: StoredEvent) -> bool:
    """Send, withhold or hold an event that has been archived and flagged. Return False if it has failed."""
    state, source = next_state(event), catalog.get(event.metadata.source)
    if source and event.mode is Mode.LIVE and not event.metadata.is_ledger_entry:
        event = event._replace(metadata=event.metadata._replace(filters=filters_digest(catalog, source)))
    with failing(stack, event):
        if (fault := event.metadata.money_fault) and not is_never_sent(event):
            stack.notices.add(Notice.about(NoticeKind.MONEY, event.metadata, fault))
        if state is State.QUEUED:
            metadata = event.metadata._replace(sent_to=send(stack, catalog, event))
            if not metadata.sent_to:
                _note_that_it_went_nowhere(stack, event)
            finish(stack, event._replace(metadata=metadata), state, late=event.late, replay=event.is_replay)
        else:
            if state is State.IGNORED:
                _note_that_it_went_nowhere(stack, event)
            finish(stack, event._replace(late=False), state)
        if event.mode is Mode.LIVE:
            _count(stack, event, state)
        elif event.mode is Mode.RELEASE and event.late:
            stack.notices.count(Counted.LATE, event.metadata, stack.now())
        return True
    return False


def send(stack: Stack, catalog: Catalog, event: StoredEvent) -> list[str]:
    """Send to the queue and to each destination. Return every name that it has been sent to, now or before."""
    metadata = event.metadata
    names = [event.only_to] if event.only_to else recipients(catalog, metadata)
    if QUEUE in names:  # First, since it alone can fail the event for good.
        source = catalog.get(metadata.source)
        has_own_queue = source.own_queue if source else metadata.own_queue
        url = stack.queues.own_queue_url(metadata.source) if has_own_queue else stack.settings.events_queue_url
        stack.queues.send(url, _body(stack, event), metadata.group, digest(*event.sending))
    names = [
        name for name in names if name == QUEUE or offer(stack, catalog.destination(name) or Destination(name), event)
    ]
    if not names and event.mode is Mode.LIVE:
        stack.notices.count(Counted.NOWHERE, metadata, stack.now())
    return sorted({*names, *sent_so_far(event)})


def recipients(catalog: Catalog, metadata: EventMetadata) -> list[str]:
    """The names in its source's `to` that take its type. If the source has been removed, that is its queue."""
    names = source.to if (source := catalog.get(metadata.source)) else [QUEUE]
    return [name for name in names if name == QUEUE or takes_type(catalog.destinations[name], metadata.event_type)]


def _note_that_it_went_nowhere(stack: Stack, event: StoredEvent) -> None:
    own = event.metadata
    if own.filters and event.mode is Mode.LIVE:
        stack.notices.add(Notice(NoticeKind.NOWHERE, own.source, own.arrived_at, detail=own.filters))


def _body(stack: Stack, event: StoredEvent) -> bytes:
    metadata, message = event.metadata, Message.of(event)
    payload = stack.archive.payload_of(event)
    body = for_sqs(message.to_json(payload))
    if len(body) <= MAX_MESSAGE_BYTES:
        return body
    key = metadata.payload_key or stack.archive.put_payload(metadata.source, metadata.event_id, payload)
    return for_sqs(message.model_copy(update={"payload_ref": stack.archive.bucket.address(key)}).to_json())


def finish(stack: Stack, event: StoredEvent, state: State, **note: object) -> None:
    """Store the event in its new state. `note` goes in its history and its audit line."""
    if state in (State.HELD, State.FAILED):
        stack.notices.add(Notice.about(NoticeKind(state), event.metadata, event.receipt))
    with suppress(LostRace):  # It was erased meanwhile, and that must stand.
        stack.inbox.transition(Actor.PUBLISH, event, event._replace(state=state), **note)


@contextmanager
def failing(stack: Stack, event: StoredEvent) -> Iterator[None]:
    """An error that no retry can mend ends the block and fails the event, so that it holds up no other."""
    try:
        yield
    except (AwsError, Gone) as error:
        if isinstance(error, AwsError) and not error.is_incurable:
            raise
        _fail(stack, event, str(error))
    except ValidationError:
        _fail(stack, event, "its stored fields make no valid message")


def _fail(stack: Stack, event: StoredEvent, detail: str) -> None:
    metadata = event.metadata
    # Each failure has a dead letter of its own, or closing the last one could remove this one.
    letter_id = digest(*event.key, event.receipt, str(event.pending_since))[:16]
    about = metadata.source, metadata.arrived_at, metadata.event_id
    store(stack, DeadLetter(letter_id, Action.ERR_PUBLISH_FAILED, detail, True, *about, None))
    finish(stack, event, State.FAILED, detail=detail)


def _count(stack: Stack, event: StoredEvent, state: State) -> None:
    metadata = event.metadata
    is_counted = {
        Counted.IGNORED: state is State.IGNORED,
        Counted.SUPERSEDED: state is State.SUPERSEDED,
        Counted.LATE: state is State.QUEUED and event.late,
        Counted.FUTURE_DATE: metadata.claimed_at or from_iso(metadata.occurred_at) - metadata.arrived_at > _FAR_AHEAD,
    }
    for counted in filter(is_counted.get, is_counted):
        stack.notices.count(counted, metadata, stack.now())
