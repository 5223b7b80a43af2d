"""What the console can do. Each action makes the plan of one command, from parameters named like its options.

Its preview, progress and result have one address, so that a reload or Back shows how it stands.
"""

import secrets
import shlex
from collections.abc import Callable, Sequence
from functools import partial
from getopt import GetoptError, gnu_getopt
from typing import NamedTuple

from starlette.responses import Response

from grant_webhook.attention.problems import plan_dismiss
from grant_webhook.console.job import Job, Stage
from grant_webhook.console.visit import Query, Visit
from grant_webhook.events.lifecycle import State
from grant_webhook.gate.times import iso
from grant_webhook.lookup.selection import DeadLetterSelection, Selection
from grant_webhook.operations.deployment import Deployment
from grant_webhook.operations.errors import NotFound, WrongCall
from grant_webhook.operations.plan import Plan, in_turn
from grant_webhook.replay.amend import plan_amend, plan_amend_all
from grant_webhook.replay.dead_letters import plan_discard, plan_letter_replay
from grant_webhook.replay.destinations import plan_skip
from grant_webhook.replay.events import plan_replay
from grant_webhook.replay.release import plan_release

_PREVIEWS_KEPT = 50  # A result is kept for as long as the console runs.
_WAIT_SECONDS = 2
_STEPS_SHOWN = 200


class Command(NamedTuple):
    command: str
    options: str  # The command's options that `plan` reads, in getopt's notation.
    title: str
    button: str
    plan: Callable[[Deployment, Query], Plan]


def _replay(deployment: Deployment, asked: Query) -> Plan:
    letters = asked.letters(deployment)
    return plan_letter_replay(deployment, letters, allow_stale="allow_stale" in asked, late="late" in asked)


def _discard(deployment: Deployment, asked: Query) -> Plan:
    return plan_discard(deployment, asked.letters(deployment))


def _send(deployment: Deployment, asked: Query) -> Plan:
    events = asked.events(deployment.zone)
    return plan_replay(deployment, events, asked.get("to"), asked.get("missed_by"), late="late" in asked)


def _skip(deployment: Deployment, asked: Query) -> Plan:
    return plan_skip(deployment, [asked.required("id")], asked.get("source"), asked.required("to"), asked["reason"])


def _amend(deployment: Deployment, asked: Query) -> Plan:
    if "all" in asked:
        return plan_amend_all(deployment, asked.get("source"))
    return plan_amend(deployment, asked.required("id"), asked.get("source"), asked.get("version"))


def _release(deployment: Deployment, asked: Query) -> Plan:
    mistake = asked.get("mistake") or asked.get("typed", "").strip()
    source, resource = asked.get("source"), asked.required("id")
    return plan_release(deployment, source, resource, mistake, restart="restart" in asked, first=asked.get("first"))


def _dismiss(deployment: Deployment, asked: Query) -> Plan:
    return plan_dismiss(deployment, asked.required("id"), asked["reason"], asked.get("only"))


def _answer(deployment: Deployment, asked: Query) -> Plan:
    """Several commands as one. A dismissal goes last, so that the problem stays open until the rest is done."""
    actions = [as_action(command) for name, command in sorted(asked.items()) if name.startswith("command")]
    if not (actions and all(actions)):
        raise WrongCall("The console has no such action.")
    in_order = sorted(filter(None, actions), key=lambda action: action["do"] == "dismiss")
    return in_turn([ACTIONS[action["do"]].plan(deployment, Query(action)) for action in in_order])


ACTIONS = {
    "replay": Command(
        "dead-letters replay", "source= reason= allow-stale late", "Replay dead letters", "Replay", _replay
    ),
    "discard": Command("dead-letters discard", "source= reason=", "Discard dead letters", "Discard", _discard),
    "send": Command(
        "events replay", "source= resource= state= since= to= missed-by= late", "Send events", "Send", _send
    ),
    "skip": Command("events skip", "source= to= reason=", "Skip an event", "Skip", _skip),
    "amend": Command("events amend", "source= version= all", "Send a new version on", "Send", _amend),
    "release": Command("events release", "source= mistake= restart first=", "Release a resource", "Release", _release),
    "dismiss": Command("problems dismiss", "reason= only=", "Dismiss a problem", "Dismiss", _dismiss),
    "answer": Command("", "", "Give this answer", "Go ahead", _answer),
}


def as_action(command: str) -> dict[str, str] | None:
    """The parameters of the action that does just what a remedy's command does. None if only the command can."""
    words = shlex.split(command)
    for name, action in ACTIONS.items():
        if words[1:3] == action.command.split():
            try:
                options, ids = gnu_getopt(words[3:], "", action.options.split())
            except GetoptError:
                return None
            asked = {option[2:].replace("-", "_"): value or "yes" for option, value in options}
            asked |= {"id": ids[0]} if ids else {}
            # A URL holds one id, and one value for each option.
            if len(asked) != len(options) + len(ids):
                return None
            # The audit trail keeps why an event was skipped, so the operator is asked.
            return {"do": name} | {key: value for key, value in asked.items() if (name, key) != ("skip", "reason")}
    return None


def as_one_action(commands: Sequence[str]) -> dict[str, str] | None:
    """The same for all of a remedy's commands, if it has several and the console can do each."""
    if not (commands[1:] and all(map(as_action, commands))):
        return None
    return {"do": "answer"} | {f"command{number}": command for number, command in enumerate(commands)}


class Offer(NamedTuple):
    action: Command
    page: str  # With `asked`, the address that makes a new preview of the same thing.
    asked: Query
    job: Job


def preview(visit: Visit) -> Response:
    asked = visit.asked
    if (action := ACTIONS.get(asked.required("do"))) is None:
        raise WrongCall("The console has no such action.")
    if asked["do"] in ("skip", "dismiss") and "reason" not in asked:
        return visit.page("reason", action=action, back=visit.came_from)
    # Dead letters that arrive after the preview are left out, or a stream of forgeries would keep changing it.
    is_narrowed = asked["do"] == "discard" and asked.letters(visit.deployment) != DeadLetterSelection()
    pinned = {"until": iso(visit.deployment.stack.now())} if is_narrowed or asked["do"] == "replay" else {}
    return _offer(visit, action, lambda deployment: action.plan(deployment, Query(pinned | asked)))


def preview_withheld(visit: Visit) -> Response:
    """Offer to send, flagged late, what an earlier job withheld."""
    event_ids = tuple(step.event_id for step in _asked_for(visit).job.progress.withheld if step.event_id)
    if not event_ids:
        raise WrongCall("That action withheld no event.")
    selection = Selection(event_ids, states=(State.SUPERSEDED,))
    return _offer(visit, ACTIONS["send"], lambda deployment: plan_replay(deployment, selection))


def job(visit: Visit) -> Response:
    offer = _asked_for(visit)
    offer.job.show(lambda: visit.deployment)
    progress = offer.job.progress
    if progress.error:
        visit.connection.recover_from(progress.error)
    response = visit.page(
        "job",
        offer=offer,
        progress=progress,
        rows=None if "all" in visit.asked else _STEPS_SHOWN,
        trouble=progress.error and visit.connection.explain(progress.error),
    )
    if progress.stage is Stage.RUNNING:
        response.headers["refresh"] = "1"
    return response


def confirm(visit: Visit) -> Response:
    offer, revision = _asked_for(visit), visit.asked.get("revision", "0")
    if revision.isdecimal():
        offer.job.confirm(int(revision), partial(visit.connection.deployment, impatient=False))
    offer.job.wait(_WAIT_SECONDS)
    return visit.redirect("job", id=visit.asked["id"])


def _offer(visit: Visit, action: Command, make_plan: Callable[[Deployment], Plan]) -> Response:
    offers, history = visit.request.app.state.offers, visit.request.app.state.history
    offer_id = secrets.token_hex(8)
    asked = Query({"back": visit.came_from} | visit.asked)  # Cancel leads there, from every later preview too.
    offers[offer_id] = Offer(action, visit.here, asked, Job(visit.deployment, make_plan, history))
    previews = [key for key, offer in list(offers.items()) if offer.job.progress.stage is Stage.PREVIEW]
    for key in previews[:-_PREVIEWS_KEPT]:
        offers.pop(key, None)
    return visit.redirect("job", id=offer_id)


def _asked_for(visit: Visit) -> Offer:
    offer: Offer | None = visit.request.app.state.offers.get(visit.asked.required("id"))
    if offer is None:
        raise NotFound("This preview is too old, and was never carried out. Start again from the page that offered it.")
    return offer
