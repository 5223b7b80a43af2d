"""`audit`, and the `events` commands that read or erase the record."""

import json
import time
from datetime import timedelta
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

import jiter
import typer
from typer import Argument, Option

from grant_webhook.aws.connection import in_chunks
from grant_webhook.cli import request_view
from grant_webhook.cli.confirmation import carry_out
from grant_webhook.cli.importing import import_
from grant_webhook.cli.main import grouped
from grant_webhook.cli.options import (
    AsJson,
    Consent,
    Containing,
    EventIds,
    Person,
    Since,
    SourceName,
    Texts,
    shared_options,
    zone_of,
)
from grant_webhook.cli.replay import amend, diff, release, replay, skip
from grant_webhook.cli.terminal import cell, fields, listing, plain, say, table, with_progress
from grant_webhook.dead_letters.listing import letters_of
from grant_webhook.delivery.status import DeliveryState, delivery_states
from grant_webhook.events.event import StoredEvent
from grant_webhook.gate.formats.json import on_one_line, with_payload
from grant_webhook.operations.deployment import Deployment, DeploymentOptions
from grant_webhook.operations.errors import Failure
from grant_webhook.records.audit_trail import AuditStep, audit_trail
from grant_webhook.records.copies import Wanted
from grant_webhook.records.detail import Arrival, EventDetail, event_detail, get_arrival
from grant_webhook.records.erase import plan_erasure
from grant_webhook.records.export import export_events
from grant_webhook.records.export_folder import PAGE, Form
from grant_webhook.records.listing import EventSummary, find, find_matches
from grant_webhook.records.search import Match
from grant_webhook.records.selection import Selection, typed_time
from grant_webhook.words import plural

COLUMNS = ("received_at", "source", "event_id", "event_type", "resource_id", "sequence", "state")

_AUDIT_COLUMNS = ("at", "source", "outcome", "body_sha256", "verified_by", "notes")
_ATTEMPT_COLUMNS = ("at", "destination", "outcome", "status", "duration_ms", "detail")
_DELIVERY_FIELDS = ("destination", "state", "why", "behind", "next_try_at", "refusal")
_PAGE_EVENTS = 500
_TAIL_LOOKBACK = timedelta(minutes=5)  # An event is listed under its arrival, however late it settles.


@shared_options
def list_(
    selection: Selection,
    where: DeploymentOptions,
    newest_first: Annotated[bool, Option("--newest-first")] = False,
    limit: Annotated[int | None, Option(min=1, help="Stop after so many.")] = None,
    as_json: AsJson = False,
) -> None:
    """List events in order of arrival. With --resource, it is that resource's timeline."""
    deployment = where.connect(selection.source)
    found = find_matches(deployment.stack, selection, newest_first=newest_first, limit=limit)
    pages = (_rows(deployment, page, as_json) for page in in_chunks(found, _PAGE_EVENTS))
    first = next(pages, [])
    further = [name for name in ("destinations", "match") if any(row.get(name) for row in first)]
    listing(chain(first, chain.from_iterable(pages)), (*COLUMNS, *further), as_json, "No event matches.")
    for letter, match in letters_of(deployment, selection) if selection.sought else ():
        kind = "genuine" if letter.authentic else "unverified"
        say(f"Also in the {kind} dead letter {letter.id} of {letter.source}: {match}", aside=True)


def _rows(deployment: Deployment, page: list[tuple[StoredEvent, Match | None]], as_json: bool) -> list[dict[str, Any]]:
    states = delivery_states(deployment, (event for event, _ in page))

    def row(event: StoredEvent, match: Match | None) -> dict[str, Any]:
        if as_json:
            known = EventSummary.of(event)._asdict() | {"destinations": list(map(_delivery, states[event.key]))}
        else:
            sentences = "; ".join(f"{one.destination} {one.sentence}" for one in states[event.key])
            known = _marked(event)._asdict() | {"destinations": sentences or None}
        return known | ({"match": str(match)} if match else {})

    return [row(*found) for found in page]


def _delivery(state: DeliveryState) -> dict[str, Any]:
    return {name: plain(getattr(state, name)) for name in _DELIVERY_FIELDS}


@shared_options
def tail(selection: Selection, where: DeploymentOptions, as_json: AsJson = False) -> None:
    """Print each event as it arrives and as it settles, until interrupted. JSON comes a line each."""
    stack = where.connect(selection.source).stack
    since, shown = selection.since or stack.now() - _TAIL_LOOKBACK, set()
    while True:
        found = list(find(stack, selection._replace(since=since)))
        for event in found:
            if (event.key, event.state) not in shown:
                columns = "  ".join(cell(getattr(_marked(event), name)) for name in COLUMNS)
                say(json.dumps(EventSummary.of(event)._asdict()) if as_json else columns)
        since, shown = max(since, stack.now() - _TAIL_LOOKBACK), {(event.key, event.state) for event in found}
        time.sleep(2)


def _marked(event: StoredEvent) -> EventSummary:
    return EventSummary.of(event)._replace(state=f"{event.state}, late" if event.late else event.state)


@shared_options
def show(
    event_id: str,
    where: DeploymentOptions,
    source: SourceName = None,
    arrival: Annotated[str | None, Option(metavar="ID", help="Show the request of this arrival instead.")] = None,
    raw: request_view.Raw = False,
    as_event: request_view.AsEvent = False,
    as_json: AsJson = False,
) -> None:
    """Show an event: its request, any other body that came under its id, and what became of it."""
    deployment = where.connect(source)
    chosen = get_arrival(deployment.stack, event_id, source, arrival) if arrival or raw or as_event else None
    if chosen and raw:
        request_view.write_raw(chosen.envelope)
    elif chosen and as_event:
        request_view.write_event(deployment, chosen.envelope)
    else:
        detail = event_detail(deployment, event_id, source)
        attempts = [step for step in audit_trail(deployment, event_id, detail.summary.source) if step.destination]
        (_write_json if as_json else _print)(detail, chosen or detail.own, attempts)


def _print(detail: EventDetail, shown: Arrival, attempts: list[AuditStep]) -> None:
    overtaker = {"superseded_by": detail.superseded_by.event_id} if detail.superseded_by else {}
    hold = {"held_because": detail.held_because} if detail.held_because else {}
    kept = {"kept": jiter.to_json(detail.kept).decode()} if detail.kept else {}
    fields(detail.summary._asdict() | overtaker | hold | kept)
    for one in detail.deliveries:
        say()
        say(f"To {one.destination}: {one.sentence}")
        if one.refusal:
            say(f"  It last answered: {one.refusal}")
    if len(detail.arrivals) > 1:
        typer.echo(f"\nThis id came with {len(detail.arrivals) + detail.unopened} bodies. --arrival ID shows each.")
        table(map(_row, detail.arrivals), ("id", "received_at", "kind", "differs", "sent_as"))
    changes = [
        {"arrival": arrival.id, **change.excerpt()._asdict()}
        for arrival in detail.arrivals
        for change in (arrival.version.changes if arrival.version else ())
    ]
    if changes:
        say()
        table(changes, ("arrival", "field", "before", "after"))
    if attempts:
        say()
        table(attempts, _ATTEMPT_COLUMNS)
    say()
    request_view.print_request(shown.envelope)


def _write_json(detail: EventDetail, shown: Arrival, attempts: list[AuditStep]) -> None:
    story = detail.summary._asdict() | {
        "superseded_by": detail.superseded_by and detail.superseded_by.event_id,
        "held_because": detail.held_because,
        "kept": detail.kept,
        "destinations": list(map(_delivery, detail.deliveries)),
        "arrivals": [_row(one) | {"changes": plain(one.version and one.version.changes)} for one in detail.arrivals],
        "attempts": [{name: getattr(step, name) for name in _ATTEMPT_COLUMNS} for step in attempts],
        "envelope": shown.envelope and shown.envelope.to_json(),
    }
    request_view.write_json(with_payload(story, shown.payload and on_one_line(shown.payload)))


def _row(arrival: Arrival) -> dict[str, object]:
    return {
        "id": arrival.id,
        "received_at": arrival.metadata.received_at,
        "kind": arrival.kind,
        "body_sha256": arrival.metadata.body_sha256,
        "differs": arrival.differs,
        "sent_as": arrival.version and arrival.version.sent_as,
    }


@shared_options
def export_(
    folder: Annotated[Path, Argument(file_okay=False, show_default=False)],
    selection: Selection,
    where: DeploymentOptions,
    form: Annotated[Form, Option("--format")] = "csv",
    fields: Annotated[Texts, Option("--field", metavar="PATH", help="A payload field to give a column.")] = None,
) -> None:
    """Check events, and write them to a folder for an auditor. Exits with 1 if any was changed or removed.

    --field may be repeated.
    """
    deployment = where.connect(selection.source)
    report = export_events(deployment, selection, folder, form, fields or (), progress=with_progress)
    say(f"Wrote {plural(report.results.total(), 'event')} to {folder}. {PAGE} there is for the auditor.")
    if report.genuine_letters:
        say(f"It lacks {plural(report.genuine_letters, 'genuine dead letter')} that may belong: see `problems`.")
    for blank in report.blank_fields:
        say(f"{blank} `events show` gives an event's fields.", aside=True)
    for line in (report.verdict, *report.discrepancies):
        say(str(line))
    raise typer.Exit(1 if report.discrepancies else 0)


@shared_options
def erase(
    consent: Consent,
    where: DeploymentOptions,
    event_ids: EventIds = None,
    person: Person = None,
    containing: Containing = None,
    source: SourceName = None,
    reason: Annotated[str, Option(help="Kept for good, so leave the person's name out.")] = "erasure request",
    keep: Annotated[Texts, Option(metavar="PATH", help="Leave this field, such as amount. May be repeated.")] = None,
    even_undelivered: Annotated[bool, Option("--even-undelivered", help="Even what the application lacks.")] = False,
) -> None:
    """Remove every copy of some events' content. Their ids, hashes and a record of this stay."""
    deployment = where.connect(source)
    wanted = Wanted(tuple(event_ids or ()), source, containing and containing.strip(), person)
    plan = plan_erasure(deployment, wanted, reason, keep or (), even_undelivered=even_undelivered)
    results = carry_out(deployment, plan, consent)
    if not (results or consent.dry_run):
        raise Failure("No stored content matches, so nothing was erased. Ids and resource ids are not content.")


@shared_options
def audit(
    event_id: str, where: DeploymentOptions, source: SourceName = None, since: Since = None, as_json: AsJson = False
) -> None:
    """Show every arrival of an event and every decision about it, in order.

    The log is searched for 16 days after each known step, and for the last 16. --since searches all of it from then.
    """
    steps = audit_trail(where.connect(source), event_id, source, typed_time(since, zone_of(where, since)))
    rows = (one._asdict() | {"body_sha256": (one.body_sha256 or "-")[:16], "notes": one.notes} for one in steps)
    nothing = "Nothing with this id was found. For a rejection that was dealt with long ago, pass --since."
    listing(steps if as_json else rows, _AUDIT_COLUMNS, as_json, nothing)
    raise typer.Exit(not steps)


_EVERYDAY = {"list": list_, "show": show, "tail": tail, "replay": replay, "skip": skip, "export": export_}
_RARE = {"diff": diff, "amend": amend, "release": release, "import": import_, "erase": erase}

events = typer.Typer(cls=grouped({"Every day": _EVERYDAY, "Rarely": _RARE}))
for name, command in (_EVERYDAY | _RARE).items():
    events.command(name)(command)
