"""The `dead-letters` commands."""

from typing import Annotated

import jiter
from typer import Argument, Option

from grant_webhook.cli.confirmation import carry_out
from grant_webhook.cli.options import AsJson, Consent, Late, Texts
from grant_webhook.cli.request_view import AsEvent, Raw, print_request, write_request
from grant_webhook.cli.terminal import fields, listing, say, say_json
from grant_webhook.lookup.dead_letters import DeadLetterSummary, find_letters, get_letter
from grant_webhook.lookup.selection import DeadLetterSelection
from grant_webhook.operations.deployment import Deployment
from grant_webhook.replay.dead_letters import plan_discard, plan_letter_replay

LetterIds = Annotated[Texts, Argument(help="Only these dead letters.")]

_COLUMNS = ("id", "received_at", "source", "reason", "authentic", "detail")


def list_(selection: DeadLetterSelection, deployment: Deployment, as_json: AsJson = False) -> None:
    """List what was not admitted, and why."""
    letters = find_letters(deployment.stack, selection)
    listing((DeadLetterSummary.of(letter) for _, letter in letters), _COLUMNS, as_json, "No dead letter matches.")


def show(
    letter_id: Annotated[str, Argument(metavar="ID")],
    deployment: Deployment,
    raw: Raw = False,
    as_event: AsEvent = False,
    as_json: AsJson = False,
) -> None:
    """Show one dead letter. `verify` reads what --json writes."""
    letter = get_letter(deployment.stack, letter_id)
    if raw or as_event:
        write_request(deployment, letter.envelope, raw=raw)
    elif as_json:
        say_json(jiter.to_json(letter.to_json(), indent=2))
    else:
        fields(DeadLetterSummary.of(letter)._asdict())
        say()
        print_request(letter.envelope)


def replay(
    selection: DeadLetterSelection,
    consent: Consent,
    deployment: Deployment,
    ids: LetterIds = None,
    allow_stale: Annotated[
        bool, Option("--allow-stale", help="Also admit requests with a right signature and a stale time.")
    ] = False,
    late: Late = False,
) -> None:
    """Judge dead letters again by today's secrets and sources.toml, and admit those that pass.

    Exits with 1 if any is still rejected.
    """
    selection = selection._replace(ids=tuple(ids or ()))
    carry_out(deployment, plan_letter_replay(deployment, selection, allow_stale=allow_stale, late=late), consent)


def discard(selection: DeadLetterSelection, consent: Consent, deployment: Deployment, ids: LetterIds = None) -> None:
    """Delete dead letters that need no more attention. Any that verifies now is left, and the exit is then 1."""
    carry_out(deployment, plan_discard(deployment, selection._replace(ids=tuple(ids or ()))), consent)


dead_letters = {"Commands": (list_, show, replay, discard)}
