"""`status`, and the `problems` commands."""

import json
from collections.abc import Iterable
from itertools import chain
from typing import Annotated

import typer
from typer import Argument, Option

from grant_webhook.attention.causes import Problem
from grant_webhook.attention.monitor import plan_subscribe
from grant_webhook.attention.problems import check_problem_id, findings, open_problems, plan_dismiss
from grant_webhook.attention.status import TypeCount, read_status
from grant_webhook.cli.confirmation import carry_out
from grant_webhook.cli.options import AsJson, Consent
from grant_webhook.cli.terminal import fields, listing, pick, plain, say, table
from grant_webhook.operations.deployment import Deployment, DeploymentOptions
from grant_webhook.operations.errors import Failure
from grant_webhook.words import plural

_FIGURES = ("pending", "on_events_queue", "abandoned", "unknown_source_calls_this_week")
_BY_TYPE = ("ignored_this_week", "sent_nowhere_this_week", "late_this_week", "future_dated_this_week")
_TABLES = {
    "sources": ("source", "state", "url", "secret", "last_delivery", "last_outcome"),
    "destinations": ("name", "state", "waiting", "given_up", "skipped", "delivered_at", "failure"),
    "dead_letters": ("source", "reason", "authentic", "count"),
    "superseded_this_week": ("source", "resource_id", "count"),
    **dict.fromkeys(_BY_TYPE, TypeCount._fields),
}
_COLUMNS = ("at", "until", "event_ids", "resources", "dead_letter", "detail")
_NAMES_SHOWN = 5

ProblemId = Annotated[str, Argument(metavar="ID", help="Such as grant/bad-signature.")]


def status(where: DeploymentOptions, as_json: AsJson = False) -> None:
    """Show what needs attention, what waits, and each source and destination. Exits with 1 if someone needs to act.

    The sources are those of the sources.toml at hand, deployed yet or not.
    """
    report = read_status(where.connect())
    if as_json:
        typer.echo(json.dumps(plain(report), indent=2))
    else:
        say(f"{report.headline}: {report.stack}")
        _print_problems(report.problems, where)
        for destination in (one for one in report.destinations if one.state == "failing" and one.oldest):
            owed = plural(destination.waiting + destination.given_up, "event")
            say(f"{destination.name} has yet to take {owed}:", gap=True)
            for one in destination.oldest:
                said = f". It said: {one.refusal}" if one.refusal else ""
                say(f"  {one.event_id} of {one.source}, {one.sentence}{said}")
        for note in report.notes:
            say(f"Note: {note}", gap=True)
        say()
        fields({name.replace("_", " "): getattr(report, name) for name in _FIGURES})
        for name, columns in _TABLES.items():
            if rows := getattr(report, name):
                say(name.replace("_", " ").capitalize(), gap=True)
                table(rows, columns)
    raise typer.Exit(0 if report.healthy else 1)


def list_(where: DeploymentOptions, as_json: AsJson = False) -> None:
    """List what needs attention. Exits with 1 if anything does."""
    found = open_problems(where.connect())
    if as_json:
        listing(found, (), as_json)
    else:
        say("Needs attention:" if found else "Nothing needs attention.")
        _print_problems(found, where)
    raise typer.Exit(1 if found else 0)


def show(problem_id: ProblemId, deployment: Deployment, as_json: AsJson = False) -> None:
    """List every finding of one problem."""
    check_problem_id(deployment, problem_id)
    found = findings(deployment, problem_id)
    first = next(found, None)
    if first is None:
        raise Failure(f"There is no open problem {problem_id}: see `problems list`.")
    listing((pick(finding, _COLUMNS) for finding in chain([first], found)), _COLUMNS, as_json)


def dismiss(
    problem_id: ProblemId,
    reason: Annotated[str, Option(help="Why it needs no mending. This goes in the audit log.")],
    consent: Consent,
    deployment: Deployment,
    only: Annotated[str | None, Option(metavar="NAME", help="Only what concerns this event or resource.")] = None,
) -> None:
    """Take a problem off the list. Whatever is found later is reported afresh."""
    carry_out(deployment, plan_dismiss(deployment, problem_id, reason, only), consent)


def subscribe(address: str, consent: Consent, deployment: Deployment) -> None:
    """Have alarms and problems mailed to an address, or ask AWS for a new link that confirms it."""
    carry_out(deployment, plan_subscribe(deployment, address), consent)


def _print_problems(found: Iterable[Problem], where: DeploymentOptions) -> None:
    for problem in found:
        say(f"{problem.id}, since {problem.since:%Y-%m-%d %H:%M} UTC" if problem.since else problem.id, gap=True)
        for line in problem.lines(where.aim, _NAMES_SHOWN):
            say(f"  {line}")


problems = {"Commands": (list_, show, dismiss, subscribe)}
