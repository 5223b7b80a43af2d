"""Options that several commands share, and what is built from them."""

from collections.abc import Callable
from datetime import UTC, tzinfo
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from typer import Argument, Context, Option

from grant_webhook.cli.terminal import say
from grant_webhook.events.lifecycle import State
from grant_webhook.gate.times import duration_seconds
from grant_webhook.lookup.selection import DeadLetterSelection, Selection, typed_time
from grant_webhook.operations.deployment import Deployment, DeploymentOptions

Texts = list[str] | None
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
SourceName = Annotated[str | None, Option("--source", help="Only this source.")]
SourcesFile = Annotated[
    Path | None, Option("--sources", help="The file to read instead of ./sources.toml.", dir_okay=False, exists=True)
]
Since = Annotated[str | None, Option(metavar="WHEN", help="Arrived then or later: 2027-01-03, a time, or 7d ago.")]
Until = Annotated[str | None, Option(metavar="WHEN", help="Arrived before then. A date includes its day.")]
Person = Annotated[
    str | None, Option(metavar="TEXT", help="Only what has this email address, or the words of this name.")
]
Containing = Annotated[str | None, Option(metavar="TEXT", help="Only what has this text, even inside a word.")]
EventIds = Annotated[Texts, Argument(help="Only these events.")]
Late = Annotated[bool, Option("--late", help="Also send events that a later one has overtaken, flagged late.")]


class Consent(NamedTuple):
    dry_run: Annotated[bool, Option("--dry-run", help="Show the preview, and stop.")] = False
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask.")] = False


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


def _deployment(where: DeploymentOptions, context: Context) -> Deployment:
    return where.connect(context.params.get("source"))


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
    """Find and print the time zone of the typed dates. An age, such as 7d, needs none."""
    if not any(typed_time(date) and not duration_seconds(date) for date in dates if date):
        return UTC
    zone = where.connect().zone
    say(f"Dates are in {zone}.", aside=True)
    return zone


_BUILDERS: dict[Any, Callable[..., Any]] = {
    DeploymentOptions: _where,
    Deployment: _deployment,
    Consent: Consent,
    Selection: _selection,
    DeadLetterSelection: _letter_selection,
}


def with_shared_options(command: Callable[..., None]) -> Callable[..., None]:
    """Replace each parameter that has one of the types above by the options that its builder takes."""

    @wraps(command)
    def expanded(**given: Any) -> None:
        _call(command, given)

    options = _options_of(command).values()
    expanded.__signature__ = Signature([one.replace(kind=one.KEYWORD_ONLY) for one in options])  # type: ignore[attr-defined]
    expanded.__annotations__ = {one.name: one.annotation for one in options}
    return expanded


def _options_of(function: Callable[..., Any]) -> dict[str, Parameter]:
    parameters = signature(function).parameters.values()
    options = {one.name: one for one in parameters if one.annotation not in _BUILDERS}
    for one in parameters:
        if one.annotation in _BUILDERS:
            options |= _options_of(_BUILDERS[one.annotation])
    return options


def _call(function: Callable[..., Any], given: dict[str, Any]) -> Any:
    arguments = {
        name: _call(_BUILDERS[one.annotation], given) if one.annotation in _BUILDERS else given[name]
        for name, one in signature(function).parameters.items()
    }
    return function(**arguments)
