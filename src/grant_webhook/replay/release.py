"""Frees a resource whose watermark is too high: after a mistaken event, or when its sequence has restarted.

Suppose that a sender sends 5, then 999 by mistake, then 6. The 6 is late, and so is every event after it. A release
begins a new era (see `events/order.py`) and sends 6 again. Its new version outranks that of 999, so the application
moves on. If a release is interrupted, a second run sees from the stores which steps are done, and finishes the rest.
"""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from functools import cached_property, partial
from itertools import chain

from grant_webhook.attention.causes import Cause
from grant_webhook.attention.inspection import Inspection
from grant_webhook.attention.notices import from_notices
from grant_webhook.delivery.owed import drop
from grant_webhook.events import audit, order
from grant_webhook.events.event import EventKey, EventMetadata, Mode, Origin, StoredEvent
from grant_webhook.events.lifecycle import SENT, LostRace, State
from grant_webhook.events.order import Era, Restart, Turn, Watermark, position_of
from grant_webhook.gate.times import sortable
from grant_webhook.ledger.mistakes import Entries
from grant_webhook.ledger.stand_ins import send_stand_in, sending
from grant_webhook.lookup.events import find, sources_meant
from grant_webhook.lookup.selection import Selection
from grant_webhook.operations.deployment import Deployment
from grant_webhook.operations.errors import Failure, WrongCall
from grant_webhook.operations.plan import Effect, Plan, Step
from grant_webhook.pipeline.resource import Resource
from grant_webhook.replay.events import change, requeue
from grant_webhook.words import plural

_RESETTING = "the point below which its events count as late"
_OLD_SHOWN = 3  # The preview of a restart shows the end of the old sequence.

_Sendings = list[tuple[StoredEvent, Mode]]
_Retractions = Sequence[tuple[StoredEvent, str | None]]  # Each with what is left to do by hand.


def plan_release(
    deployment: Deployment,
    source: str | None,
    resource_id: str,
    mistake: str | None = None,
    *,
    restart: bool = False,
    first: str | None = None,
) -> Plan:
    """`mistake` is the id or the sequence of the event to retract. `first` is the id that begins a new sequence."""
    if restart == bool(mistake) or (first and not restart):
        raise WrongCall("Say why it is stuck: with either --mistake, or --restart and perhaps --first.")
    releases = [_Release(deployment, name, resource_id) for name in sources_meant(deployment.stack, source)]
    found = [one for one in releases if (one.has_sent(mistake) if mistake else one.may_restart(first))]
    if len(found) > 1:
        raise Failure(f"Several sources have such events of {resource_id}: pass --source.")
    if (mistake or first) and not found:
        advice, name = "see `events list --resource`", "sequence or id" if mistake else "id"
        raise Failure(f"No source has sent an event of {resource_id} with that {name}: {advice}.")
    if not any(one.has_events for one in releases) and not found:
        raise Failure(f"No event is about {resource_id}: see `events list`.")
    if not found:
        advice = "If its sequence has started again, name the new one's first event with --first."
        return Plan("events release", f"No problem names an event of {resource_id}. {advice}")
    return found[0].retract(mistake) if mistake else found[0].restart(first)


class _Release:
    def __init__(self, deployment: Deployment, source: str, resource_id: str) -> None:
        self._deployment = deployment
        self._stack = stack = deployment.stack
        listed = [event.key for event in find(stack, Selection(source=source, resource=resource_id))]
        stored = stack.inbox.get_many(listed).values()
        self._statement_rows = [event for event in stored if event.metadata.origin is Origin.STATEMENT]
        self._events = [event for event in stored if not (event.metadata.ignored or event.metadata.is_ledger_entry)]
        described = deployment.described.get(source)
        self._resource = Resource(stack, source, resource_id, described.order.by if described else "sequence")
        self._watermark = self._resource.watermark
        self._order_by, restart = self._watermark.era.order_by, self._watermark.era.restart
        self._restart_era = next(era.number for era in self._watermark.eras if era.restart == restart)
        self._current = [one for one in self._events if not order.is_left_behind(one.metadata, self._watermark)]

    @property
    def has_events(self) -> bool:
        return bool(self._events)

    def may_restart(self, first: str | None) -> bool:
        return bool(self._first(first) or (not first and self._left_unsent()))

    def has_sent(self, name: str) -> bool:
        """A mistake can expire before its interrupted release is run again. The era that it began keeps its name."""
        is_retracted = any(era.mistake == name for era in self._watermark.eras)
        return bool(is_retracted or self._named(name) or order.positions_named(self._watermark, name))

    def retract(self, name: str) -> Plan:
        """Lower the watermark, and send what the mistake made late and the newest genuine event of each type."""
        self._refuse_while_pending()
        named = self._named(name)
        if any(metadata.is_ledger_entry for metadata in named):
            raise Failure(
                f"{name} is an entry of the ledger, and no event of the sender's. To take a statement's rows back, "
                "import them again with --set money.paid=false and a later --as-of."
            )
        mistaken = [event for event in self._events if event.metadata in named]
        genuine = [one for one in self._current if one not in mistaken and one.state is not State.RETRACTED]
        after = self._lowered(name, genuine)
        *_, era = self._begun_by(name, after.eras)
        genuine = self._without_amended(genuine)
        freed = [one for one in genuine if one.was_late and order.turn_of(one.metadata, after) is not Turn.LATE]
        # A withheld event of the mistake's type is a candidate too, since only the mistake made it look outdated.
        wrong_types = {metadata.event_type for metadata in named}
        candidates = (one for one in genuine if one.was_sent or one in freed or one.metadata.event_type in wrong_types)
        newest = {event.metadata.event_type: event for event in sorted(candidates, key=self._version)}
        # An erased event cannot be sent again, but the older ones of its type must still count as overtaken.
        for metadata in (one.metadata for one in newest.values() if one.state is State.ERASED):
            after = order.with_newest(after, metadata._replace(version=order.version_now(metadata, after)))
        outranked = (one for one in newest.values() if order.era_number(one.metadata.version) < era.number)
        again = sorted((one for one in outranked if one.state in SENT and one not in freed), key=self._version)
        withheld = [one for one in newest.values() if one.state is State.SUPERSEDED and one not in freed]
        sendings = [(one, Mode.CORRECTION) for one in again] + self._releases(withheld + freed)
        source = self._deployment.described.get(self._resource.source)
        mistakes = {one.key for one in mistaken}
        entries = Entries(
            self._stack, source, self._resource, [*mistaken, *self._counted_but(mistakes), *self._statement_rows], era
        )
        stand_ins = entries.stand_ins(mistakes, {one.key for one, _ in sendings})
        change_in_total = entries.change_in_words(mistakes)

        def by_hand(metadata: EventMetadata) -> str | None:
            replacement = newest.get(metadata.event_type)
            if change_in_total:
                return None
            if replacement and replacement.state is not State.ERASED:
                return "remove it from a ledger by hand"
            return "no other event of its type can take its place: remove it from the application by hand"

        retractions = [(one, by_hand(one.metadata)) for one in mistaken if one.state in SENT]
        last = max((one for one in genuine if one.was_sent or one in freed), key=self._version, default=None)
        ending = f"the resource then ends on {last.key.event_id}" if last else "no event of this sequence is left"
        outcome = "; ".join(filter(None, (ending, change_in_total)))
        plan = self._plan(
            "Retract the mistake",
            after,
            sendings=sendings,
            retractions=retractions,
            stand_ins=stand_ins,
            outcome=outcome,
        )

        def run() -> Iterator[Step]:
            for metadata in named:
                drop(self._stack, metadata, source.to if source else (), "the event was retracted")
            yield from plan.run()

        return plan._replace(run=run)

    def _counted_but(self, mistakes: set[EventKey]) -> list[StoredEvent]:
        """The events that still count, once `mistakes` are taken out.

        An erased event cannot be marked as retracted. If it was an earlier mistake, the era that its retraction began
        has its name, and it is left out too.
        """
        earlier = (named for era in self._watermark.eras if era.mistake for named in self._named(era.mistake))
        wrong = mistakes | {metadata.key for metadata in earlier}
        return [
            one
            for one in self._events
            if one.counts and one.key not in (wrong if one.state is State.ERASED else mistakes)
        ]

    def _lowered(self, name: str, genuine: list[StoredEvent]) -> Watermark:
        """The watermark without the mistake. If an interrupted run has already stored that, it is returned as it is."""
        watermark, named = self._watermark, self._named(name)
        mistakes = order.positions_named(watermark, name)
        sent_in = max((order.era_number(metadata.version) for metadata in named), default=0)
        later_eras = (era for era in watermark.eras if era.number > sent_in)
        if not mistakes and any(self._begun_by(name, later_eras)):
            return watermark
        reached = [event.metadata for event in genuine if event.was_sent and not event.late]
        if named and not watermark.trail:  # 0.1.0 stored no earlier positions, so late events must serve.
            reached += (
                one.metadata for one in genuine if one.was_late and one.metadata.arrived_at < named[0].arrived_at
            )
        mistakes |= {position_of(one, self._order_by) for one in named if not order.is_left_behind(one, watermark)}
        sequence = str(named[0].sequence) if named else name
        return order.retracting(watermark, sequence if self._is_same(sequence, name) else name, mistakes, reached)

    def restart(self, named: str | None) -> Plan:
        """Start the order afresh at the event that is `named`, and send it with all that come after it."""
        self._refuse_while_pending()
        first, last = self._first(named), self._watermark.era.restart
        unsent = self._left_unsent()
        if not first or (unsent and not named) or order.age(first) == (last.began_at, last.first_arrival):
            return self._plan("Finish the restart", self._watermark, sendings=self._releases(unsent))
        if self._order_by != "sequence":
            raise Failure("This resource is not ordered by sequence. For an event with a wrong time, use --mistake.")
        in_order = sorted(self._had_their_turns(), key=lambda event: order.age(event.metadata))
        originals = [event.metadata for event in in_order if not event.metadata.amends]
        old, new = originals[: originals.index(first)], originals[originals.index(first) :]
        (began_at, first_arrival), ended_at = order.age(first), order.age(old[-1])[0] if old else ""
        lowest = min(metadata.sequence or 0 for metadata in new)
        restart = Restart(began_at, lowest, ended_at, sortable(self._stack.now()), first_arrival)
        after = order.restarted(self._watermark, restart)
        # An amendment of an old event is among these if it came after the cut. `publish` leaves it behind.
        ids = {metadata.event_id for metadata in new}
        sent = (
            one for one in in_order if one.metadata.first_id in ids or not order.is_left_behind(one.metadata, after)
        )
        kept = [
            Step.about(one, Effect.KEPT, f"of the old sequence, dated {one.occurred_at}") for one in old[-_OLD_SHOWN:]
        ]
        what = f"Start a new sequence at {first.event_id} ({first.occurred_at}), after {plural(len(old), 'old event')}"
        return self._plan(what, after, kept=kept, sendings=self._releases(self._without_amended(list(sent))))

    def _first(self, named: str | None) -> EventMetadata | None:
        """The new sequence's first event. By default it is the earliest one that the problem `restarted` names."""
        candidates = [one.metadata for one in self._had_their_turns() if not one.metadata.amends]
        ids = {named} if named else self._named_by_the_problem if candidates else set()
        return min((one for one in candidates if one.event_id in ids), key=order.age, default=None)

    @cached_property
    def _named_by_the_problem(self) -> set[str | None]:
        about = self._resource.source, Cause.RESTARTED, self._resource.id
        findings = from_notices(Inspection(self._deployment))
        return {one.event_id for one in findings if (one.source, one.cause, one.resource) == about}

    def _had_their_turns(self) -> Iterator[StoredEvent]:
        genuine = (one for one in self._events if one.state is not State.RETRACTED and not one.metadata.left_behind)
        return (one for one in genuine if one.was_sent or one.was_late)

    def _left_unsent(self) -> list[StoredEvent]:
        """The events of the new sequence that an interrupted restart has yet to send."""
        if not self._watermark.era.restart.released_at:
            return []
        genuine = [one for one in self._had_their_turns() if one.state is not State.ERASED]
        began, era_of = self._restart_era, partial(order.era_of, watermark=self._watermark)
        latest = self._without_amended(genuine)
        return [one for one in latest if order.era_number(one.metadata.version) < began <= era_of(one.metadata).number]

    def _releases(self, events: list[StoredEvent]) -> _Sendings:
        return [(one, Mode.RELEASE) for one in sorted(events, key=self._version) if one.state is not State.ERASED]

    def _plan(
        self,
        what: str,
        after: Watermark,
        *,
        sendings: _Sendings,
        kept: Sequence[Step] = (),
        retractions: _Retractions = (),
        stand_ins: Sequence[StoredEvent] = (),
        outcome: str | None = None,
    ) -> Plan:
        resource = self._resource
        detail = f"{_RESETTING}; {outcome}" if outcome else _RESETTING
        resetting = Step(Effect.RESET, resource.source, resource_id=resource.id, detail=detail)
        reset = [] if after == self._watermark else [resetting]

        def retract() -> Iterator[Step]:
            for event, detail in retractions:
                # With `left_behind`, it would be read as 0.3.0's mark of a genuine event.
                metadata = event.metadata._replace(left_behind=False, version=resource.version_of(event.metadata))
                retracted = event._replace(state=State.RETRACTED, metadata=metadata)
                yield change(self._deployment, event, retracted, Effect.RETRACTED)._replace(detail=detail)

        def run() -> Iterator[Step]:
            for step in chain(kept, retract(), (self._reset(after, step) for step in reset)):
                yield step
                if step.is_unfinished:  # The rest of the plan counted on it.
                    return
            # The entries go first: until the late events have gone, a problem says that the release is unfinished.
            yield from (send_stand_in(self._stack, one) for one in stand_ins)
            yield from requeue(self._deployment, sendings)

        steps = [*kept, *(Step.about(one.metadata, Effect.RETRACTED, detail) for one, detail in retractions), *reset]
        steps += map(sending, stand_ins)
        steps += (
            Step.about(one.metadata, Effect.SENT, "flagged as a replay" if mode is Mode.CORRECTION else None)
            for one, mode in sendings
        )
        summary = f"{what}, and send {plural(len(sendings) + len(stand_ins), 'event')}. This cannot be undone."
        return Plan("events release", summary, steps, run)

    def _reset(self, watermark: Watermark, step: Step) -> Step:
        try:
            self._resource.save(watermark)
        except LostRace:
            return step._replace(effect=Effect.CHANGED)
        detail = f"its watermark by {self._order_by} is {watermark.position}"
        audit.record(audit.Action.MARK_RESET, step.source, detail=detail)
        return step

    def _refuse_while_pending(self) -> None:
        """Stop if `publish` may be sending an event. It would get a version of the old era, or go again in the new."""
        is_busy = any(one.state is State.PENDING for one in self._events)
        if is_busy or self._resource.may_lack_its_last(self._events):
            raise Failure("An event that this concerns is being sent just now: try again in a few seconds.")

    def _named(self, name: str) -> list[EventMetadata]:
        """The sent events that have this id or, failing that, this sequence. The archive has those that expired."""
        sent = [event for event in self._events if event.was_sent]
        is_listed = any(event.metadata.event_id == name for event in self._events)
        expired = () if is_listed else self._stack.archive.records(self._resource.source, name)
        by_id = [one.metadata for one in sent if one.metadata.event_id == name]
        by_id += (
            one.metadata for one in expired if one.metadata.resource_id == self._resource.id and not one.is_duplicate
        )
        numbered = [one for one in self._current if one.was_sent and str(one.metadata.sequence) == name]
        return by_id or [one.metadata for one in numbered if not one.late] or [one.metadata for one in numbered]

    def _begun_by(self, name: str, eras: Iterable[Era]) -> Iterator[Era]:
        """The eras that began when this mistake was retracted, whether by its id or by its sequence."""
        return (era for era in eras if era.mistake and self._is_same(era.mistake, name))

    def _is_same(self, name: str, other: str) -> bool:
        return name == other or (bool(self._named(name)) and self._named(name) == self._named(other))

    def _without_amended(self, events: list[StoredEvent]) -> list[StoredEvent]:
        """Only the last version of an event that was amended, so that an earlier one cannot come to outrank it."""

        def rank(event: StoredEvent) -> tuple[bool, str, datetime]:
            own = event.metadata
            return event.was_sent and bool(own.amends), own.version or "", own.arrived_at

        in_order = sorted((event for event in events if event.was_sent or event.was_late), key=rank)
        return list({event.metadata.amends or event.metadata.event_id: event for event in in_order}.values())

    def _version(self, event: StoredEvent) -> str:
        return order.version_in(self._watermark.era, event.metadata)
