"""`events replay`: sends stored events again. It makes them pending, and `publish` sends them, so that order holds."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, groupby

from grant_webhook.attention.dismissals import Dismissals
from grant_webhook.aws.deliveries import Owed
from grant_webhook.aws.stack import Stack
from grant_webhook.dead_letters.listing import find_letters, remove_letter
from grant_webhook.delivery.control import plan_catch_up, plan_resend
from grant_webhook.delivery.status import find_destination, not_taken
from grant_webhook.events.audit import Action
from grant_webhook.events.event import Mode, StoredEvent
from grant_webhook.events.lifecycle import SENT, Actor, LostRace, State
from grant_webhook.gate.source import QUEUE
from grant_webhook.ledger.stand_ins import send_stand_in, sending, stand_ins_for
from grant_webhook.operations.deployment import Deployment
from grant_webhook.operations.errors import Failure, WrongCall
from grant_webhook.operations.plan import Effect, Plan, Step, leaving_out, side_by_side
from grant_webhook.pipeline.settle import recipients
from grant_webhook.records.listing import expired, find
from grant_webhook.records.selection import LISTED, DeadLetterSelection, Selection
from grant_webhook.replay.readmit import plan_ignored_replay
from grant_webhook.words import plural

_OF_FAILED_EVENTS = DeadLetterSelection(reason=Action.ERR_PUBLISH_FAILED)
# Each of these is sent only if it is named, by its id or its state.
_UNSENT = (State.SUPERSEDED, State.HELD, State.DUPLICATE, State.FAILED)
_OF_A_PERIOD = (*SENT, State.SUPERSEDED, State.RETRACTED, State.ERASED)
_ONLY_ON_REQUEST = {
    State.LOADED: "imported with --no-send (--state loaded sends those)",
    State.SUPERSEDED: "withheld (--state superseded sends those)",
}
_FLAGS = {Mode.REPLAY: "flagged as a replay", Mode.RELEASE: "flagged late if a later event has gone"}


def plan_replay(
    deployment: Deployment,
    selection: Selection,
    to: str | None = None,
    missed_by: str | None = None,
    *,
    late: bool = False,
) -> Plan:
    """`to` is the one destination, or "queue", that is to get them. With no selection, it gets what it missed."""
    destination, is_everything = None if to == QUEUE else to, selection == Selection()
    if missed_by and not (destination and is_everything):
        raise WrongCall("--missed-by needs --to with the name of a destination, and selects the events itself.")
    if is_everything and not destination:
        raise WrongCall("Name the events: by id, --since, --source, --resource or --state.")
    if selection.states == (State.IGNORED,) and not to:
        return plan_ignored_replay(deployment, selection, late=late)
    if late:
        raise WrongCall("--late goes with --state ignored. A superseded event is always sent as late.")
    if destination:
        _check_is_described(deployment, destination)
        if is_everything:
            return plan_catch_up(deployment, destination, missed_by)
    missed = not_taken(deployment, destination, selection.event_ids, selection.source) if destination else ()
    events, passed_over, left_out = _selected(deployment.stack, selection, missed, can_be_unsent=not to)
    again, new = stand_ins_for(deployment, passed_over)
    events = list({event.key: event for event in (*events, *again)}.values())
    new = [one for one in new if not to or to in recipients(deployment.catalog, one.metadata)]
    if destination:
        return _adding(deployment.stack, plan_resend(deployment, destination, events, left_out), new, to)
    if to:
        events = [event for event in events if QUEUE in recipients(deployment.catalog, event.metadata)]
    sendings = [(one, Mode.REPLAY if one.was_sent and one.state not in _UNSENT else Mode.RELEASE) for one in events]
    steps = [
        Step.about(one.metadata, Effect.SENT, None if one.state is State.FAILED else _FLAGS[mode])
        for one, mode in sendings
    ]
    where = " to the queue alone" if to else ""
    summary = f"Send {plural(len(events), 'event')}{where}, in order.{leaving_out(left_out)}"

    def run() -> Iterator[Step]:
        # A failed event is listed by its state, so a crash after its dead letter is removed hides nothing.
        failed = {(one.metadata.source, one.metadata.event_id) for one in events if one.state is State.FAILED}
        for _, letter in find_letters(deployment.stack, _OF_FAILED_EVENTS) if failed else ():
            if (letter.source, letter.event_id) in failed:
                remove_letter(deployment, letter, Action.LETTER_REPLAYED)
        yield from requeue(deployment, sendings, to)

    return _adding(deployment.stack, Plan("events replay", summary, steps, run), new, to)


def _adding(stack: Stack, plan: Plan, stand_ins: list[StoredEvent], only_to: str | None) -> Plan:
    if not stand_ins:
        return plan
    return Plan(
        plan.action,
        f"{plan.summary} Send only the ledger's entry of {len(stand_ins):,} of those.",
        [*plan.steps, *map(sending, stand_ins)],
        lambda: chain(plan.run(), side_by_side(lambda one: [send_stand_in(stack, one, only_to)], stand_ins)),
    )


def _selected(
    stack: Stack, selection: Selection, missed: Iterable[Owed], *, can_be_unsent: bool
) -> tuple[list[StoredEvent], list[StoredEvent], Counter[str]]:
    """The events to send, in order; those of which only an entry may go; and how many are left out for each reason.

    An event that a destination has `missed` can be sent from that record, once its own item has expired.
    """
    sendable = (*SENT, State.RETRACTED, State.ERASED, *(_UNSENT if can_be_unsent else ()))
    is_by_id, is_by_state = bool(selection.event_ids), selection.states != LISTED
    if is_by_state and not set(selection.states) <= set(sendable):
        taker, more = ("Replay", " It takes ignored ones alone.") if can_be_unsent else ("--to", "")
        raise WrongCall(f"{taker} takes events that are {', '.join(sendable)}.{more}")
    states = selection.states if is_by_state else sendable if is_by_id else _OF_A_PERIOD
    # One that is pending is on its way, perhaps from a run that was interrupted.
    listed = find(stack, selection._replace(states=(*states, State.PENDING)))
    whole = {owed.delivery.event.key: owed.delivery.event for owed in missed if selection.admits(owed.delivery.event)}
    whole |= stack.inbox.get_many(chain((one.key for one in listed), whole))
    dismissals, events, passed_over, left_out = Dismissals(stack), [], [], Counter[str]()
    for event in (one for one in whole.values() if one.state in states and not one.metadata.ignored):
        if why := _why_not_whole(event, selection):
            left_out[why] += 1
            passed_over.append(event)
        elif is_by_state and not is_by_id and dismissals.cover_event(event):
            left_out["dismissed"] += 1
        else:
            events.append(event)
    coming = {event.key.event_id for event in whole.values() if event.state is State.PENDING}
    coming |= {event.key.event_id for event in passed_over if event.metadata.money and event.counts}
    if missing := set(selection.event_ids) - coming - {event.key.event_id for event in events}:
        raise Failure(
            f"No event {min(missing)} can be sent{'' if can_be_unsent else ' again'}: see `events show`."
            " An ignored one needs --state ignored."
        )
    if not (is_by_id or is_by_state):
        left_out["expired"] = sum(1 for _ in expired(stack, selection))
    events.sort(key=lambda one: (one.metadata.source, one.metadata.resource_id or "", one.metadata.rank))
    return events, passed_over, left_out


def _why_not_whole(event: StoredEvent, selection: Selection) -> str | None:
    """Why a replay does not send this event itself."""
    is_named, is_retracted = bool(selection.event_ids), event.state is State.RETRACTED
    if event.state is State.ERASED or event.is_a_mistake:
        return event.state
    if event.metadata.left_behind and not (is_named or (is_retracted and selection.states != LISTED)):
        return f"from before a restart ({'--state retracted sends' if is_retracted else 'their ids send'} those)"
    if is_named or selection.states != LISTED:
        return None
    return _ONLY_ON_REQUEST.get(event.state)


def _check_is_described(deployment: Deployment, destination: str) -> None:
    try:
        find_destination(deployment.catalog, destination)
    except WrongCall as error:
        advice = f"If it was removed, put it back and deploy, or use --missed-by {destination} --to ANOTHER."
        raise WrongCall(f"{error} {advice}") from None


def requeue(
    deployment: Deployment, events: Iterable[tuple[StoredEvent, Mode]], only_to: str | None = None
) -> Iterator[Step]:
    """Each resource's events become pending in the order given."""
    stack = deployment.stack

    def requeue_each(group: list[tuple[StoredEvent, Mode]]) -> Iterator[Step]:
        for event, mode in group:
            pending = event._replace(state=State.PENDING)
            if event.state is State.HELD and event.metadata.amends_a_row:  # Its own version decides between the two.
                pending = pending._replace(metadata=event.metadata._replace(amends=None, hold=None))
            # A new receipt stops SQS dropping it as a repeat. A failed event needs its old one, to keep its version.
            if event.state is not State.FAILED:
                pending = pending._replace(mode=mode, receipt=stack.new_id(), only_to=only_to)
            yield change(deployment, event, pending, Effect.SENT)

    groups = (list(group) for _, group in groupby(events, lambda pair: pair[0].metadata.group))
    return side_by_side(requeue_each, groups)


def change(deployment: Deployment, old: StoredEvent, new: StoredEvent, effect: Effect) -> Step:
    """Make a transition if the event is still as the plan found it, and report what happened."""
    try:
        deployment.stack.inbox.transition(Actor.OPERATOR, old, new, caller=deployment.caller)
    except LostRace:
        return Step.about(old.metadata, Effect.CHANGED)
    return Step.about(old.metadata, effect)
