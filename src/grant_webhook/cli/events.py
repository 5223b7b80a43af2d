"""The `events` commands, and `audit`."""

import json
import time
from collections.abc import Iterable, Iterator
from datetime import timedelta
from itertools import chain, islice
from pathlib import Path
from typing import Annotated, Any

import jiter
from typer import Argument, Exit, Option

from grant_webhook.aws.connection import in_chunks
from grant_webhook.cli.confirmation import carry_out
from grant_webhook.cli.importing import import_
from grant_webhook.cli.options import (
    AsJson,
    Consent,
    Containing,
    EventIds,
    Late,
    Person,
    Since,
    SourceName,
    Texts,
    zone_of,
)
from grant_webhook.cli.picking import stop_at_a_name
from grant_webhook.cli.request_view import AsEvent, Raw, print_request, write_request
from grant_webhook.cli.terminal import cell, fields, listing, pick, plain, say, say_json, table, with_progress
from grant_webhook.events.event import StoredEvent
from grant_webhook.events.lifecycle import SENT
from grant_webhook.events.message import Money
from grant_webhook.gate.formats.json import on_one_line, with_payload
from grant_webhook.ledger.totals import Total
from grant_webhook.lookup.changes import changes_from_row, versions
from grant_webhook.lookup.dead_letters import letters_of
from grant_webhook.lookup.deliveries import delivery_states, skipped
from grant_webhook.lookup.events import EventSummary, find, find_matches
from grant_webhook.lookup.search import Match
from grant_webhook.lookup.selection import Selection, typed_time
from grant_webhook.operations.deployment import Deployment, DeploymentOptions
from grant_webhook.operations.errors import Failure, WrongCall
from grant_webhook.records.audit_trail import audit_trail
from grant_webhook.records.copies import Wanted
from grant_webhook.records.detail import Arrival, EventDetail, event_detail, get_arrival
from grant_webhook.records.donors_page import DONORS_PAGE
from grant_webhook.records.erase import plan_erasure
from grant_webhook.records.export import export_events
from grant_webhook.records.export_folder import PAGE, Form
from grant_webhook.records.ledger_report import CAVEATS, ENTRIES
from grant_webhook.records.mentions import in_imported_files
from grant_webhook.replay.amend import plan_amend, plan_amend_all
from grant_webhook.replay.destinations import plan_skip
from grant_webhook.replay.events import plan_replay
from grant_webhook.replay.release import plan_release
from grant_webhook.words import plural

_COLUMNS = ("received_at", "source", "event_id", "event_type", "resource_id", "sequence", "state")
_AUDIT_COLUMNS = ("at", "source", "outcome", "body_sha256", "verified_by", "notes")
_ATTEMPT_COLUMNS = ("at", "destination", "outcome", "status", "duration_ms", "detail")
_DIFF_COLUMNS = ("version", "received_at", "source", "field", "before", "after", "sent_as")
_DELIVERY_FIELDS = ("destination", "state", "why", "behind", "next_try_at", "refusal")
_PAGE_EVENTS = 500  # The first page decides which columns a listing has.
_TAIL_LOOKBACK = timedelta(minutes=5)  # An event is listed under its arrival, however late it settles.


def list_(
    selection: Selection,
    deployment: Deployment,
    newest_first: Annotated[bool, Option("--newest-first")] = False,
    limit: Annotated[int | None, Option(min=1, help="Stop after this many.")] = None,
    as_json: AsJson = False,
) -> None:
    """List events in order of arrival. With --resource, it is that resource's timeline."""
    found = find_matches(deployment.stack, selection, newest_first=newest_first, limit=limit)
    rows = _rows(deployment, found, as_json)
    first = list(islice(rows, _PAGE_EVENTS))
    further = [name for name in ("destinations", "match") if any(row.get(name) for row in first)]
    listing(chain(first, rows), (*_COLUMNS, *further), as_json, "No event matches.")
    if selection.sought:
        for letter, match in letters_of(deployment, selection):
            kind = "genuine" if letter.authentic else "unverified"
            say(f"Also in the {kind} dead letter {letter.id} of {letter.source}: {match}", aside=True)
        for source, event_id, in_row in in_imported_files(deployment.stack, selection):
            say(f"Also about {event_id or 'no event'} of {source}, {in_row}", aside=True)


def _rows(
    deployment: Deployment, found: Iterable[tuple[StoredEvent, Match | None]], as_json: bool
) -> Iterator[dict[str, Any]]:
    for page in in_chunks(found, _PAGE_EVENTS):
        states = delivery_states(deployment, (event for event, _ in page))
        for event, match in page:
            row = _summary(event, as_json)
            if as_json:
                row["destinations"] = [pick(one, _DELIVERY_FIELDS) for one in states[event.key]]
            else:
                sentences = (f"{one.destination} {one.sentence}" for one in states[event.key])
                row["destinations"] = "; ".join(sentences) or None
            yield row | {"match": str(match)} if match else row


def _summary(event: StoredEvent, as_json: bool) -> dict[str, Any]:
    """A table has no column for `late`, so its state says so."""
    row = EventSummary.of(event)._asdict()
    return row | {"state": f"{event.state}, late"} if event.late and not as_json else row


def tail(selection: Selection, deployment: Deployment, as_json: AsJson = False) -> None:
    """Print each event as it arrives and as it settles, until interrupted. JSON comes a line each."""
    stack = deployment.stack
    since, shown = selection.since or stack.now() - _TAIL_LOOKBACK, set()
    while True:
        found = list(find(stack, selection._replace(since=since)))
        for event in found:
            if (event.key, event.state) not in shown:
                row = _summary(event, as_json)
                say(json.dumps(row) if as_json else "  ".join(cell(row[name]) for name in _COLUMNS))
        since, shown = max(since, stack.now() - _TAIL_LOOKBACK), {(event.key, event.state) for event in found}
        time.sleep(2)


def show(
    event_id: str,
    deployment: Deployment,
    source: SourceName = None,
    arrival: Annotated[str | None, Option(metavar="ID", help="Show the request of this arrival instead.")] = None,
    raw: Raw = False,
    as_event: AsEvent = False,
    as_json: AsJson = False,
) -> None:
    """Show an event: its request, any other body that came under its id, and what became of it."""
    if raw or as_event:
        write_request(deployment, get_arrival(deployment.stack, event_id, source, arrival).envelope, raw=raw)
        return
    detail = event_detail(deployment, event_id, source)
    shown = get_arrival(deployment.stack, event_id, source, arrival) if arrival else detail.own
    trail = audit_trail(deployment, event_id, detail.summary.source)
    story = detail.summary._asdict() | {
        "superseded_by": detail.superseded_by and detail.superseded_by.event_id,
        "held_because": detail.held_because,
        "kept": detail.kept,
        "money": (money := Money.of(detail.money.entry)) and money.exactly(),
        "money_fault": detail.money.fault,
        "destinations": [pick(one, _DELIVERY_FIELDS) for one in detail.deliveries],
        "arrivals": list(map(_arrival_row, detail.arrivals)),
        "attempts": [pick(step, _ATTEMPT_COLUMNS) for step in trail if step.destination],
        "envelope": shown.envelope and shown.envelope.to_json(),
    }
    if as_json:
        say_json(with_payload(story, shown.payload and on_one_line(shown.payload)))
    else:
        _print_story(detail, story)
        print_request(shown.envelope)


def _arrival_row(arrival: Arrival) -> dict[str, object]:
    return {
        "id": arrival.id,
        "received_at": arrival.metadata.received_at,
        "kind": arrival.kind,
        "body_sha256": arrival.metadata.body_sha256,
        "differs": arrival.differs,
        "sent_as": arrival.version and arrival.version.sent_as,
        "changes": arrival.version and plain(arrival.version.changes),
    }


def _print_story(detail: EventDetail, story: dict[str, Any]) -> None:
    reasons = {name: story[name] for name in ("superseded_by", "held_because") if story[name]}
    kept = {"kept": jiter.to_json(detail.kept).decode()} if detail.kept else {}
    money = {name: str(one) for name, one in zip(("money", "money_fault"), detail.money, strict=True) if one}
    fields(detail.summary._asdict() | reasons | money | kept)
    for one in detail.deliveries:
        say(f"To {one.destination}: {one.sentence}", gap=True)
        if one.refusal:
            say(f"  It last answered: {one.refusal}")
    if len(detail.arrivals) > 1:
        say(f"This id came with {len(detail.arrivals) + detail.unopened} bodies. --arrival ID shows each.", gap=True)
        table(story["arrivals"], ("id", "received_at", "kind", "differs", "sent_as"))
    changes = [
        {"arrival": arrival.id, **change.excerpt()._asdict()}
        for arrival in detail.arrivals
        for change in (arrival.version.changes if arrival.version else ())
    ]
    for rows, columns in ((changes, ("arrival", "field", "before", "after")), (story["attempts"], _ATTEMPT_COLUMNS)):
        if rows:
            say()
            table(rows, columns)
    say()


def export_(
    folder: Annotated[Path, Argument(file_okay=False, show_default=False)],
    selection: Selection,
    deployment: Deployment,
    event_ids: EventIds = None,
    form: Annotated[Form, Option("--format")] = "csv",
    fields: Annotated[Texts, Option("--field", metavar="PATH", help="A payload field to give a column.")] = None,
) -> None:
    """Write events, their ledger and its totals to a folder for an auditor, and check them on the way.

    For a period, pass --occurred-since and --occurred-until. --field may be repeated. Exits with 1 if any event was
    changed or removed.
    """
    selection = selection._replace(event_ids=tuple(event_ids or ()))
    stop_at_a_name(deployment, selection, "events", "export", str(folder))
    report = export_events(deployment, selection, folder, form, fields or (), progress=with_progress)
    say(f"Wrote {plural(report.results.total(), 'event')} to {folder}. {PAGE} there is for the auditor.")
    if selection.since or selection.until:
        say("--since and --until go by arrival. For a period's totals, pass --occurred-since and --occurred-until.")
    if (folder / DONORS_PAGE).exists():
        say(f"{DONORS_PAGE} is for a donor who asks what you hold. Read it first: it may have another's gift.")
    if report.genuine_letters:
        say(f"It lacks {plural(report.genuine_letters, 'genuine dead letter')} that may belong: see `problems`.")
    for blank in report.blank_fields:
        say(f"{blank} `events show` gives an event's fields.", aside=True)
    if totals := report.ledger.totals:
        say(f"The totals of {ENTRIES}:", gap=True)
        table((total.written() for total in totals), Total._fields)
    if report.ledger.caveats:
        say("What could change the totals:" if totals else f"{ENTRIES} has no entry.", gap=True)
    for line in report.ledger.caveat_lines(CAVEATS):
        say(line)
    say()
    for line in (report.verdict, *map(str, report.discrepancies)):
        say(line)
    raise Exit(1 if report.discrepancies else 0)


def erase(
    consent: Consent,
    deployment: Deployment,
    event_ids: EventIds = None,
    person: Person = None,
    containing: Containing = None,
    source: SourceName = None,
    reason: Annotated[
        str, Option(help="Why. It is kept for good, so leave the person's name out.")
    ] = "erasure request",
    keep: Annotated[
        Texts, Option(metavar="PATH", help="A field that is not erased, such as fund. May be repeated.")
    ] = None,
    even_undelivered: Annotated[
        bool, Option("--even-undelivered", help="Erase an event even if it is undelivered, or part of an open problem.")
    ] = False,
) -> None:
    """Remove every copy of some events' content. Their ids, hashes and a record of this stay."""
    if not (event_ids or containing):
        kept = (word for path in keep or () for word in ("--keep", path))
        stop_at_a_name(
            deployment, Selection(source=source, person=person), "events", "erase", "--reason", reason, *kept
        )
    wanted = Wanted(tuple(event_ids or ()), source, containing and containing.strip(), person)
    plan = plan_erasure(deployment, wanted, reason, keep or (), even_undelivered=even_undelivered)
    results = carry_out(deployment, plan, consent)
    if not (results or consent.dry_run):
        raise Failure("No stored content matches, so nothing was erased. Ids and resource ids are not content.")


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
    raise Exit(0 if steps else 1)


def replay(
    selection: Selection,
    consent: Consent,
    deployment: Deployment,
    event_ids: EventIds = None,
    late: Late = False,
    to: Annotated[str | None, Option(metavar="NAME", help='Only to this destination, or to "queue".')] = None,
    missed_by: Annotated[
        str | None, Option(metavar="NAME", help="With --to: send the events that this other destination never took.")
    ] = None,
) -> None:
    """Send events again, in order and with the versions that they had.

    --state superseded, held or failed sends those that have not gone yet. --state ignored admits those that
    sources.toml now accepts. --to NAME, with no ids or filters, sends what was given up on for that destination, and
    tries now what waits.
    """
    plan = plan_replay(deployment, selection._replace(event_ids=tuple(event_ids or ())), to, missed_by, late=late)
    carry_out(deployment, plan, consent)


def skip(
    event_ids: Annotated[list[str], Argument(help="Ids of events that wait for the destination, or were given up on.")],
    to: Annotated[str, Option(metavar="NAME", help="The destination that should not get these events.")],
    reason: Annotated[str, Option(help="Why. It is kept for good, so leave people's names out.")],
    consent: Consent,
    deployment: Deployment,
    source: SourceName = None,
) -> None:
    """Stop posting an event to a destination, and let the later events of its resource through."""
    carry_out(deployment, plan_skip(deployment, event_ids, source, to, reason), consent)


def skipped_(
    deployment: Deployment,
    to: Annotated[str | None, Option(metavar="NAME", help="Only for this destination.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the events that were skipped for a destination, and have not been sent to it since."""
    columns = "destination", "source", "event_id", "resource_id", "why"
    listing((pick(one, columns) for one in skipped(deployment.stack, to)), columns, as_json)


def release(
    resource: str,
    consent: Consent,
    deployment: Deployment,
    mistake: Annotated[
        str | None, Option(help="The sequence, or the id, of the event that was sent by mistake.")
    ] = None,
    restart: Annotated[
        bool, Option("--restart", help="The sender has started this resource's sequence again.")
    ] = False,
    first: Annotated[
        str | None,
        Option(metavar="ID", help="The new sequence's first event. By default, the earliest that the problem names."),
    ] = None,
    source: SourceName = None,
) -> None:
    """Retract a mistake, or say where a sequence started again. Then send the events that this frees."""
    carry_out(deployment, plan_release(deployment, source, resource, mistake, restart=restart, first=first), consent)


def diff(event_id: str, deployment: Deployment, source: SourceName = None, as_json: AsJson = False) -> None:
    """Show how a later delivery differs from its event, or from its imported row. Exits with 1 if none does."""
    found = [
        ("signed", event.metadata, changes_from_row(deployment, event), event_id if event.state in SENT else None)
        for event in deployment.stack.inbox.with_id(event_id, source)
    ]
    found += ((one.id, one.record.metadata, one.changes, one.sent_as) for one in versions(deployment, event_id, source))
    rows = [
        {"version": version, "received_at": metadata.received_at, "source": metadata.source}
        | (change if as_json else change.excerpt())._asdict()
        | {"sent_as": sent_as}
        for version, metadata, changes, sent_as in found
        for change in changes
    ]
    listing(rows, _DIFF_COLUMNS, as_json, "No delivery has come with this id and other content.")
    raise Exit(0 if rows else 1)


def amend(
    consent: Consent,
    deployment: Deployment,
    event_id: Annotated[str | None, Argument(show_default=False)] = None,
    is_all: Annotated[bool, Option("--all", help="Every event that the problem `differs` names.")] = False,
    source: SourceName = None,
    version: Annotated[
        str | None, Option(help="The version to send, as `events diff` names it. By default, the newest.")
    ] = None,
) -> None:
    """Send on a new version of an event. It gets an id of its own, and says which event it amends."""
    if is_all == (event_id is not None) or (is_all and version):
        raise WrongCall("Give either an event's id and perhaps --version, or --all.")
    plan = plan_amend(deployment, event_id, source, version) if event_id else plan_amend_all(deployment, source)
    carry_out(deployment, plan, consent)


events = {
    "Every day": (list_, show, tail, replay, skip, export_),
    "Rarely": (skipped_, diff, amend, release, import_, erase),
}
