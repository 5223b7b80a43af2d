"""The `dead-letters` commands."""

from typing import Annotated

import jiter
import typer
from typer import Argument, Option

from grant_webhook.cli import request_view
from grant_webhook.cli.confirmation import carry_out
from grant_webhook.cli.options import AsJson, Consent, Late, Texts, shared_options
from grant_webhook.cli.terminal import fields, listing, say
from grant_webhook.dead_letters.listing import DeadLetterSummary, find_letters, get_letter
from grant_webhook.dead_letters.replay import plan_discard, plan_letter_replay
from grant_webhook.operations.deployment import DeploymentOptions
from grant_webhook.records.selection import DeadLetterSelection

dead_letters = typer.Typer()

LetterIds = Annotated[Texts, Argument(help="Only these dead letters.")]

COLUMNS = ("id", "received_at", "source", "reason", "authentic", "detail")


@dead_letters.command("list")
@shared_options
def list_(selection: DeadLetterSelection, where: DeploymentOptions, as_json: AsJson = False) -> None:
    """List what was not admitted, and why."""
    letters = find_letters(where.connect(selection.source).stack, selection)
    listing((DeadLetterSummary.of(letter) for _, letter in letters), COLUMNS, as_json, "No dead letter matches.")


@dead_letters.command()
@shared_options
def show(
    letter_id: Annotated[str, Argument(metavar="ID")],
    where: DeploymentOptions,
    raw: request_view.Raw = False,
    as_event: request_view.AsEvent = False,
    as_json: AsJson = False,
) -> None:
    """Show one dead letter. `verify` reads what --json writes."""
    deployment = where.connect()
    letter = get_letter(deployment.stack, letter_id)
    if raw:
        request_view.write_raw(letter.envelope)
    elif as_event:
        request_view.write_event(deployment, letter.envelope)
    elif as_json:
        request_view.write_json(jiter.to_json(letter.to_json(), indent=2))
    else:
        fields(DeadLetterSummary.of(letter))
        say()
        request_view.print_request(letter.envelope)


@dead_letters.command()
@shared_options
def replay(
    selection: DeadLetterSelection,
    consent: Consent,
    where: DeploymentOptions,
    ids: LetterIds = None,
    allow_stale: Annotated[bool, Option("--allow-stale", help="Admit what is authentic but was not fresh.")] = False,
    late: Late = False,
) -> None:
    """Judge dead letters again by today's secrets and sources.toml, and admit those that pass.

    Exits with 1 if any is still rejected.
    """
    deployment = where.connect(selection.source)
    selection = selection._replace(ids=tuple(ids or ()))
    carry_out(deployment, plan_letter_replay(deployment, selection, allow_stale=allow_stale, late=late), consent)


@dead_letters.command()
@shared_options
def discard(selection: DeadLetterSelection, consent: Consent, where: DeploymentOptions, ids: LetterIds = None) -> None:
    """Delete dead letters that need no more attention. Any that verifies now is left, and the exit is then 1."""
    selection = selection._replace(ids=tuple(ids or ()))
    deployment = where.connect(selection.source)
    carry_out(deployment, plan_discard(deployment, selection), consent)
