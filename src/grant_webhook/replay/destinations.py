"""An operator's control of one destination: send events to it alone, or let it go without them. No state changes."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import groupby
from typing import NamedTuple

from grant_webhook.attention.dismissals import Dismissals, about_delivery
from grant_webhook.aws.archive import Gone
from grant_webhook.aws.connection import in_chunks
from grant_webhook.aws.deliveries import Delivery, Ending, Owed, Progress
from grant_webhook.aws.stack import Stack
from grant_webhook.delivery.owed import (
    UNRECORDED,
    end_early,
    enqueue,
    is_for,
    record,
    sent_so_far,
    try_now,
    waiting_copy,
)
from grant_webhook.delivery.shaping import Unshapable
from grant_webhook.events.audit import Action
from grant_webhook.events.event import EventMetadata, Mode, StoredEvent
from grant_webhook.events.lifecycle import SENT, State
from grant_webhook.events.order import version_now
from grant_webhook.gate.source import Destination, Source
from grant_webhook.lookup.deliveries import not_taken, undelivered
from grant_webhook.operations.deployment import Deployment
from grant_webhook.operations.errors import Failure
from grant_webhook.operations.plan import Effect, Plan, Step, checked_reason, leaving_out, side_by_side
from grant_webhook.operations.spool import Spool
from grant_webhook.pipeline.entries import with_entry
from grant_webhook.pipeline.resource import Resource
from grant_webhook.pipeline.settle import recipients
from grant_webhook.words import plural

_ABOVE_ALL = "z"  # Sorts after every version.
_CHUNK_EVENTS = 100
_NOT_FOR_IT = "the destination's `types` or `when` leaves it out"

_Act = Callable[[], object] | None  # What carries a step out, if anything does.


class Resend(NamedTuple):
    event: StoredEvent
    owed: Owed | None = None  # Set if a destination has not taken it. The event then has the flags that it had.


def plan_resend(deployment: Deployment, to: str, events: Iterable[StoredEvent], left_out: Counter[str]) -> Plan:
    """Send events that have been sent before. They are flagged as replays, unless the destination never took them."""

    def resend(event: StoredEvent, owed: Owed | None) -> Resend:
        if not owed or owed.delivery.event.metadata.version != event.metadata.version:
            return Resend(event)
        first = owed.delivery.event
        return Resend(
            event._replace(mode=first.mode, late=first.late, tie=first.tie), owed.as_of(deployment.stack.now())
        )

    def resends() -> Iterator[Resend]:
        for chunk in in_chunks(events, _CHUNK_EVENTS):
            # A wide selection must not hand one source's events to a destination that was never given them.
            wanted = [event for event in chunk if to in recipients(deployment.catalog, event.metadata)]
            left_out[f"of a source or type that {to} does not take"] += len(chunk) - len(wanted)
            records = deployment.stack.deliveries.owed_among((to, event.key) for event in wanted)
            yield from (resend(event, records.get((to, event.key))) for event in wanted)

    return _plan(deployment, to, Spool(resends()), left_out)


def plan_catch_up(deployment: Deployment, to: str, missed_by: str | None = None) -> Plan:
    """Send what was given up on, and try now what waits. `missed_by` is the destination that they were meant for."""
    stack, catalog, dismissals = deployment.stack, deployment.catalog, Dismissals(deployment.stack)
    resends, left_out = [], Counter[str]()
    for owed in undelivered(stack, missed_by or to):
        event = owed.delivery.event
        source = event.metadata.source
        if owed.ending and dismissals.cover(about_delivery(owed)):
            left_out["dismissed"] += 1
        elif event.state is State.RETRACTED:
            left_out["retracted"] += 1
        # A removed source has no `to`, so the operator's word is enough.
        elif missed_by and source in catalog.all and to not in recipients(catalog, event.metadata):
            left_out[f"of a source or type that {to} does not take"] += 1
        else:
            resends.append(Resend(event, owed))
    return _plan(deployment, to, sorted(resends, key=lambda resend: resend.event.metadata.group), left_out)


def plan_skip(deployment: Deployment, event_ids: Sequence[str], source: str | None, to: str, reason: str) -> Plan:
    """Its resource's later events can then go. The destination may have left sources.toml."""
    stack, reason, found = deployment.stack, checked_reason(reason), not_taken(deployment, to, event_ids, source)
    counts = Counter(owed.delivery.event.key.event_id for owed in found)
    for event_id in event_ids:
        if not counts[event_id]:
            raise Failure(f"No event {event_id} waits for {to}, or was given up on for it: see `events show`.")
        if counts[event_id] > 1:
            raise Failure(f"Several sources have an event {event_id} for {to}: pass --source.")
    # After a run that was interrupted, one that is skipped already may still hold up its resource.
    waits = stack.deliveries.waits(owed.delivery.group for owed in found).values()
    in_the_way = {wait.event_id for wait in waits if wait.ends_at > stack.now()}
    chosen = [one for one in found if one.ending is not Ending.SKIPPED or one.delivery.event.key.event_id in in_the_way]

    def run() -> Iterator[Step]:
        # The last goes first: it would be posted as soon as those before it were skipped.
        for owed in sorted(chosen, key=lambda owed: owed.delivery.published_at, reverse=True):
            is_in_time = end_early(stack, owed, Ending.SKIPPED, reason)
            yield Step.about(owed.delivery.event.metadata, Effect.SKIPPED if is_in_time else Effect.CHANGED)

    steps = [Step.about(owed.delivery.event.metadata, Effect.SKIPPED) for owed in chosen]
    summary = f"Skip {plural(len(steps), 'event')} for {to}. `events replay ID --to {to}` can send one later."
    if any(not owed.ending and owed.delivery.event.key.event_id not in in_the_way for owed in chosen):
        summary += f" A post may be under way now, and {to} may still take that: `events show` will say."
    return Plan("events skip", summary, steps, run)


def was_skipped(destination: str) -> str:
    return f"it was skipped for {destination}, and will hold up its resource there again if it is refused"


def _plan(deployment: Deployment, to: str, resends: Sequence[Resend], left_out: Counter[str]) -> Plan:
    """The events of each resource must stand together."""

    def groups() -> Iterator[list[Resend]]:
        return (list(group) for _, group in groupby(resends, lambda resend: resend.event.metadata.group))

    def steps_of(group: list[Resend], *, is_preview: bool = False) -> Iterator[Step]:
        source = deployment.catalog.get(group[0].event.metadata.source)
        return _Resender(deployment.stack, source, deployment.catalog.destinations[to], group).steps(is_preview)

    steps = Spool(side_by_side(partial(steps_of, is_preview=True), groups()))
    count = sum(step.effect in (Effect.SENT, Effect.TRIED) for step in steps)
    summary = f"Send {plural(count, 'event')} to {to} alone, in order.{leaving_out(left_out)}"
    return Plan("events replay", summary, steps, lambda: side_by_side(steps_of, groups()))


class _Resender:
    """Sends one resource's events to one destination, in the order of their versions."""

    def __init__(self, stack: Stack, source: Source | None, destination: Destination, resends: list[Resend]) -> None:
        self._stack = stack
        self._source = source
        self._destination = destination
        self._to = destination.name
        self._resends = resends
        self._resource = Resource.of(stack, resends[0].event.metadata)

    def steps(self, is_preview: bool) -> Iterator[Step]:
        replays = ((self._as_replay(resend.event), resend) for resend in self._resends)
        for event, resend in sorted(replays, key=lambda one: one[0].metadata.version or ""):
            try:
                replay = Delivery(self._to, with_entry(self._stack, self._source, event), self._stack.now())
                effect, detail, act = self._decide(replay, resend)
                if effect is Effect.SENT and resend.owed and resend.owed.ending is Ending.SKIPPED:
                    detail = "; ".join(filter(None, (detail, was_skipped(self._to))))
            except (Unshapable, Gone) as error:
                effect, detail, act = Effect.LEFT_OUT, str(error), None
            if act and not is_preview:
                act()
            yield Step.about(event.metadata, effect, detail)

    def _decide(self, replay: Delivery, resend: Resend) -> tuple[Effect, str | None, _Act]:
        stack, event, owed = self._stack, replay.event, resend.owed
        own = owed if owed and owed.delivery.destination == self._to else None  # With --missed-by, it is another's.
        waiting = own.delivery if own and not own.ending else waiting_copy(stack, replay)
        if waiting and waiting.event.metadata.money == event.metadata.money:
            return (
                Effect.TRIED,
                "it was waiting; `events show` gives the result in a few seconds",
                partial(try_now, stack, waiting),
            )
        if waiting:
            return (
                Effect.SENT,
                "flagged as a replay, with its entry by today's rules",
                partial(self._follow, waiting, replay),
            )
        # A `when` that leaves replays out must still take what was missed, even if that has to be flagged as one.
        if not is_for(stack, self._destination, event._replace(mode=Mode.LIVE) if owed else event):
            if own:
                return Effect.DROPPED, _NOT_FOR_IT, partial(end_early, stack, own, Ending.NOT_FOR_IT, _NOT_FOR_IT)
            return Effect.LEFT_OUT if owed else Effect.IGNORED, _NOT_FOR_IT, None
        if own and not resend.event.is_replay and self._is_highest(event.metadata):
            news = replay._replace(event=event._replace(mode=resend.event.mode))
            return Effect.SENT, "flagged late" if event.late else None, partial(self._send, news, owed)
        return Effect.SENT, "flagged as a replay", partial(self._send, replay, owed)

    def _send(self, delivery: Delivery, owed: Owed | None) -> None:
        stack = self._stack
        if owed and owed.may_have_reached:
            stack.deliveries.save_progress(delivery, Progress(may_have_reached=True), stack.now())
        stack.deliveries.owe_unconfirmed(delivery)
        stored = stack.inbox.get(delivery.event.key)
        if stored and self._to not in sent_so_far(stored):
            metadata = stored.metadata._replace(sent_to=sent_so_far(stored))
            stack.inbox.note_recipient(stored._replace(metadata=metadata), self._to)
        enqueue(stack, delivery)
        stack.deliveries.confirm(delivery)
        record(Action.DELIVERY_REQUESTED, delivery)
        if owed and owed.delivery.destination != self._to:
            end_early(stack, owed, Ending.SKIPPED, f"it was sent to {self._to} instead")

    def _follow(self, waiting: Delivery, replay: Delivery) -> None:
        self._send(replay, None)
        try_now(self._stack, waiting)

    def _as_replay(self, event: StoredEvent) -> StoredEvent:
        return self._resource.with_version(event._replace(mode=Mode.REPLAY, receipt=self._stack.new_id()))

    def _is_highest(self, metadata: EventMetadata) -> bool:
        """Whether it is sure that nothing later has gone to the destination. What has expired cannot be listed."""
        age = (self._stack.now() - metadata.arrived_at).total_seconds()
        return age < self._stack.settings.id_lifetime_seconds and self._highest_reached <= (metadata.version or "")

    @cached_property
    def _highest_reached(self) -> str:
        """The highest version of this resource that waits for the destination, or may have reached it."""
        resource = self._resource
        if resource.id is None:
            return ""
        if resource.may_lack_its_last(resource.history):
            return _ABOVE_ALL
        listed = [event for event in resource.history if event.state in (*SENT, State.RETRACTED, State.ERASED)]
        owed = self._stack.deliveries.owed_among((self._to, event.key) for event in listed)

        def may_have_reached(event: StoredEvent) -> bool:
            if one := owed.get((self._to, event.key)):
                return not one.ending or one.may_have_reached or one.delivery.event.is_replay
            return event.state is State.LOADED or bool({self._to, UNRECORDED} & set(sent_so_far(event)))

        versions = [self._as_replay(event).metadata.version or "" for event in listed if may_have_reached(event)]
        pending = (event.metadata for event in resource.history if event.state is State.PENDING)
        return max([*versions, *(version_now(metadata, resource.watermark) for metadata in pending)], default="")
