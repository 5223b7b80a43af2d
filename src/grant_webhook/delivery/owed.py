"""Begins a delivery, hurries one that waits, and ends one early."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from grant_webhook.aws.deliveries import Delivery, Ending, Owed, Progress, Wait
from grant_webhook.aws.queues import for_sqs
from grant_webhook.aws.stack import Stack
from grant_webhook.delivery.shaping import Unshapable, takes
from grant_webhook.events import audit
from grant_webhook.events.audit import Action
from grant_webhook.events.event import EventMetadata, Mode, StoredEvent
from grant_webhook.events.lifecycle import State
from grant_webhook.events.message import Message
from grant_webhook.gate.source import Destination

# In an event's `sent_to`, this stands for whoever had it from a release that did not record that.
UNRECORDED = "?"
WAS_ERASED = "the event was erased"


def sent_so_far(event: StoredEvent) -> Sequence[str]:
    if event.metadata.sent_to is not None:
        return event.metadata.sent_to
    may_have_gone = event.was_sent or event.state in (State.RETRACTED, State.ERASED)
    return [UNRECORDED] if may_have_gone and event.state is not State.LOADED else []


def is_for(stack: Stack, destination: Destination, event: StoredEvent) -> bool:
    """Raises Unshapable if its `when` cannot tell."""
    return takes(destination, Message.of(event), partial(stack.archive.payload_of, event))


def offer(stack: Stack, destination: Destination, event: StoredEvent) -> bool:
    """Record and queue a delivery, or return False if the event is not for this destination."""
    delivery = Delivery(destination.name, event, stack.now())
    try:
        if not is_for(stack, destination, event):
            return False
    except Unshapable as error:  # No retry would mend it, so it is listed at once, and holds up nothing.
        stack.deliveries.owe(delivery)
        stack.deliveries.end(delivery, Progress(ending=Ending.GIVEN_UP, failure=str(error)))
        record(Action.DELIVERY_GIVEN_UP, delivery, detail=str(error))
        return True
    if event.mode is Mode.REPLAY and (waiting := waiting_copy(stack, delivery)):
        try_now(stack, waiting)
    else:
        stack.deliveries.owe(delivery)
        enqueue(stack, delivery)
    return True


def waiting_copy(stack: Stack, delivery: Delivery) -> Delivery | None:
    """An earlier sending of the same version that still waits. A replay hurries it, and adds no second copy."""
    for owed in stack.deliveries.owed_among([(delivery.destination, delivery.event.key)]).values():
        if (
            says_the_same(owed.delivery.event, delivery.event)
            and owed.delivery.id != delivery.id
            and not owed.as_of(stack.now()).ending
        ):
            return owed.delivery
    return None


def says_the_same(event: StoredEvent, other: StoredEvent) -> bool:
    """Whether two sendings of an event tell the application the same. A mended rule changes the entry alone."""
    return (event.metadata.version, event.metadata.money) == (other.metadata.version, other.metadata.money)


def enqueue(stack: Stack, delivery: Delivery) -> None:
    """Queue a delivery that has been recorded. Doing so twice posts it once."""
    # SQS must not drop a repeat: the first may have been delivered, and only this one can clear the new record.
    stack.queues.send(stack.settings.deliveries_queue_url, for_sqs(delivery.to_json()), delivery.group, stack.new_id())


def try_now(stack: Stack, delivery: Delivery) -> None:
    """Cut short both the wait of a delivery's resource, and its destination's rest."""
    now, health = stack.now(), stack.deliveries.health(delivery.destination)
    if health.resting_until and health.resting_until > now:
        stack.deliveries.save_health(delivery.destination, health._replace(resting_until=now))
    for group, wait in stack.deliveries.waits([delivery.group]).items():
        hurry(stack, group, wait)


def hurry(stack: Stack, group: str, wait: Wait) -> None:
    """The record is changed last, so that a second run finishes the job."""
    if wait.ends_at > (now := stack.now()):  # Once a wait has ended, its messages may be in use under other handles.
        stack.queues.hide(stack.settings.deliveries_queue_url, wait.handles, 0)
        stack.deliveries.save_wait(group, wait._replace(ends_at=now), instead_of=wait)


def end_early(stack: Stack, owed: Owed, ending: Ending, reason: str) -> bool:
    """See that it is not posted again, and let its resource's later events through. Return False if it is too late."""
    delivery, now = owed.delivery, stack.now()
    progress = stack.deliveries.progress([delivery])[delivery.id]
    if owed.ending:
        is_unsure = owed.may_have_reached
    else:  # Unless it is hidden, an attempt may be under way.
        is_unsure = not any(wait.ends_at > now for wait in stack.deliveries.waits([delivery.group]).values())
    is_in_time = False
    if progress.ending is not Ending.DELIVERED:
        progress = Progress(progress.attempts, ending, reason, progress.may_have_reached or is_unsure)
        stack.deliveries.save_progress(delivery, progress, now)
        is_in_time = stack.deliveries.end(delivery, progress)
    if is_in_time:
        action = Action.DELIVERY_SKIPPED if ending is Ending.SKIPPED else Action.DELIVERY_DROPPED
        record(action, delivery, detail=reason)
    try_now(stack, delivery)
    return is_in_time


def drop(stack: Stack, metadata: EventMetadata, destinations: Iterable[str], reason: str) -> None:
    """End an event's deliveries to these destinations, and to any other that it is known to have been sent to."""
    wanted = ((name, metadata.key) for name in (*destinations, *(metadata.sent_to or ())))
    for owed in stack.deliveries.owed_among(wanted).values():
        end_early(stack, owed, Ending.DROPPED, reason)


def record(action: Action, delivery: Delivery, **fields: Any) -> None:
    metadata = delivery.event.metadata
    fields |= {"destination": delivery.destination, "webhook_id": delivery.id}
    audit.record(action, metadata.source, metadata.event_id, **fields)
