"""Options that several commands share."""

import inspect
from collections.abc import Callable
from datetime import UTC, tzinfo
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from typer import Argument, Option

from grant_webhook.cli.terminal import say
from grant_webhook.events.lifecycle import State
from grant_webhook.gate.times import duration_seconds
from grant_webhook.operations.deployment import DeploymentOptions
from grant_webhook.records.selection import DeadLetterSelection, Selection, typed_time

Texts = list[str] | None
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
SourceName = Annotated[str | None, Option("--source", help="Only this source.")]
SourcesFile = Annotated[
    Path | None, Option("--sources", help="Instead of ./sources.toml.", dir_okay=False, exists=True)
]
Since = Annotated[str | None, Option(metavar="WHEN", help="Arrived then or later: 2027-01-03, a time, or 7d ago.")]
Until = Annotated[str | None, Option(metavar="WHEN", help="Arrived before then. A date includes its day.")]
Person = Annotated[str | None, Option(metavar="TEXT", help="Only what has this whole name or address.")]
Containing = Annotated[str | None, Option(metavar="TEXT", help="Only what has this text, even inside a word.")]
EventIds = Annotated[Texts, Argument(help="Only these events.")]
Late = Annotated[bool, Option("--late", help="Deliver, flagged late, what would now be superseded.")]


class Consent(NamedTuple):
    dry_run: bool
    yes: bool


def default_sources() -> Path:
    """For what needs no stack: the working folder's file or, outside a checkout, the one that ships."""
    own = Path("sources.toml")
    return own if own.exists() else Path(__file__).parent.with_name("local") / "sources.toml"


def _where(
    stack: Annotated[str | None, Option(help="The stack's name. Defaults come from samconfig.toml.")] = None,
    profile: Annotated[str | None, Option(help="The AWS profile.")] = None,
    region: Annotated[str | None, Option(help="The AWS region.")] = None,
    config_env: Annotated[str, Option(help="The section of samconfig.toml.")] = "default",
    local: Annotated[bool, Option("--local", help="Act on a running `grant-webhook dev`.")] = False,
    sources: SourcesFile = None,
) -> DeploymentOptions:
    return DeploymentOptions(stack, profile, region, config_env, local, sources)


def _consent(
    dry_run: Annotated[bool, Option("--dry-run", help="Show the preview, and stop.")] = False,
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask.")] = False,
) -> Consent:
    return Consent(dry_run, yes)


def _selection(
    where: DeploymentOptions,
    source: SourceName = None,
    resource: Annotated[str | None, Option(help="Only this resource, in its own order.")] = None,
    event_type: Annotated[str | None, Option("--type", help="Only this event type, or a pattern: charge.*")] = None,
    states: Annotated[
        list[State] | None, Option("--state", metavar="NAME", help=f"One of {', '.join(State)}. May be repeated.")
    ] = None,
    since: Since = None,
    until: Until = None,
    occurred_since: Annotated[str | None, Option(metavar="WHEN", help="Occurred then or later.")] = None,
    occurred_until: Annotated[str | None, Option(metavar="WHEN", help="Occurred before then.")] = None,
    person: Person = None,
    containing: Containing = None,
) -> Selection:
    dates = {"since": since, "until": until, "occurred_since": occurred_since, "occurred_until": occurred_until}
    named = {"source": source, "resource": resource, "event_type": event_type, "states": states}
    return Selection.typed(zone_of(where, *dates.values()), **dates, **named, person=person, containing=containing)


def _letter_selection(
    where: DeploymentOptions,
    source: SourceName = None,
    reason: Annotated[str | None, Option(help="Only this reason, such as ERR_BAD_SIGNATURE.")] = None,
    since: Since = None,
    until: Until = None,
) -> DeadLetterSelection:
    return DeadLetterSelection.typed(zone_of(where, since, until), source, reason, since, until)


def zone_of(where: DeploymentOptions, *dates: str | None) -> tzinfo:
    """Say which zone the typed dates are in. An age, such as 7d, needs none."""
    if not any(typed_time(date) and not duration_seconds(date) for date in dates if date):
        return UTC
    zone = where.connect().zone
    say(f"Dates are in {zone}.", aside=True)
    return zone


_BUILDERS: dict[Any, Callable[..., Any]] = {
    DeploymentOptions: _where,
    Consent: _consent,
    Selection: _selection,
    DeadLetterSelection: _letter_selection,
}


def shared_options(command: Callable[..., None]) -> Callable[..., None]:
    """A parameter of one of the types above stands for all the options that build it."""
    declared = inspect.signature(command).parameters.values()
    builders = {one.name: _BUILDERS[one.annotation] for one in declared if one.annotation in _BUILDERS}
    own_options = {name: inspect.signature(builder).parameters for name, builder in builders.items()}
    parameters = [one for one in declared if one.name not in builders]
    parameters += [one for group in own_options.values() for one in group.values() if one.name not in builders]

    @wraps(command)
    def expanded(**given: Any) -> None:
        built: dict[str, Any] = {}
        for name in sorted(builders, key=lambda name: name != "where"):  # A selection needs the stack's zone.
            arguments = {
                option: built[option] if option in built else given.pop(option) for option in own_options[name]
            }
            built[name] = builders[name](**arguments)
        command(**given, **built)

    expanded.__signature__ = inspect.Signature([one.replace(kind=one.KEYWORD_ONLY) for one in parameters])  # type: ignore[attr-defined]
    expanded.__annotations__ = {one.name: one.annotation for one in parameters}
    return expanded
