"""`events replay`: sends stored events again. It makes them pending, and `publish` sends them, so that order holds."""

from collections.abc import Iterable, Iterator
from itertools import chain, groupby, starmap

from grant_webhook.aws.connection import in_chunks
from grant_webhook.events.audit import Action
from grant_webhook.events.event import Mode, StoredEvent
from grant_webhook.events.lifecycle import Actor, LostRace, State
from grant_webhook.gate.source import QUEUE
from grant_webhook.ledger.stand_ins import send_stand_in, sending, stand_ins_for
from grant_webhook.lookup.dead_letters import find_letters, remove_letter
from grant_webhook.lookup.deliveries import find_destination, not_taken, skipped
from grant_webhook.lookup.selection import DeadLetterSelection, Selection
from grant_webhook.operations.deployment import Deployment
from grant_webhook.operations.errors import WrongCall
from grant_webhook.operations.plan import Effect, Plan, Step, leaving_out, side_by_side
from grant_webhook.operations.spool import Spool
from grant_webhook.pipeline.settle import recipients
from grant_webhook.replay.choosing import UNSENT, Choice
from grant_webhook.replay.destinations import plan_catch_up, plan_resend, was_skipped
from grant_webhook.replay.readmit import plan_ignored_replay
from grant_webhook.words import plural

_OF_FAILED_EVENTS = DeadLetterSelection(reason=Action.ERR_PUBLISH_FAILED)
_CHUNK_EVENTS = 100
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
    choice, stack = Choice(deployment.stack, selection, missed, can_be_unsent=not to), deployment.stack
    stand_ins = Spool[StoredEvent]()
    for chunk in in_chunks(choice.passed_over, _CHUNK_EVENTS):
        again, new = stand_ins_for(deployment, chunk)
        choice.events.extend(again)
        stand_ins.extend(one for one in new if not to or to in recipients(deployment.catalog, one.metadata))
    if destination:
        plan = plan_resend(deployment, destination, choice.events, choice.left_out)
    else:
        plan = _plan_requeue(deployment, choice, to)

    def run() -> Iterator[Step]:
        yield from chain(choice.warnings, plan.run())
        yield from side_by_side(lambda one: [send_stand_in(stack, one, to)], stand_ins)

    only_entries = f" Send only the ledger's entry of {len(stand_ins):,} of those." if stand_ins else ""
    steps = Spool(chain(choice.warnings, plan.steps, map(sending, stand_ins)))
    return Plan(plan.action, plan.summary + only_entries, steps, run)


def _plan_requeue(deployment: Deployment, choice: Choice, to: str | None) -> Plan:
    def sendings() -> Iterator[tuple[StoredEvent, Mode]]:
        for event in choice.events:
            if not to or QUEUE in recipients(deployment.catalog, event.metadata):
                yield event, Mode.REPLAY if event.was_sent and event.state not in UNSENT else Mode.RELEASE

    has_destinations = deployment.destinations and not to
    skips = {
        (one.source, one.event_id): one.destination for one in (skipped(deployment.stack) if has_destinations else ())
    }

    def step(event: StoredEvent, mode: Mode) -> Step:
        skipped_for = skips.get((event.key.source, event.key.event_id))
        notes = None if event.state is State.FAILED else _FLAGS[mode], skipped_for and was_skipped(skipped_for)
        return Step.about(event.metadata, Effect.SENT, "; ".join(filter(None, notes)) or None)

    steps = Spool(starmap(step, sendings()))
    where = " to the queue alone" if to else ""
    summary = f"Send {plural(len(steps), 'event')}{where}, in order.{leaving_out(choice.left_out)}"

    def run() -> Iterator[Step]:
        # A failed event is listed by its state, so a crash after its dead letter is removed hides nothing.
        failed = {(one.key.source, one.key.event_id) for one in choice.events if one.state is State.FAILED}
        for _, letter in find_letters(deployment.stack, _OF_FAILED_EVENTS) if failed else ():
            if (letter.source, letter.event_id) in failed:
                remove_letter(deployment, letter, Action.LETTER_REPLAYED)
        yield from requeue(deployment, sendings(), to)

    return Plan("events replay", summary, steps, run)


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
