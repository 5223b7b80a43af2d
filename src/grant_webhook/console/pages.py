"""A function for each page that only reads. Starlette runs them in threads, so they may block."""

import shutil
from collections import Counter, defaultdict
from datetime import timedelta
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from starlette.background import BackgroundTask
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, Response

from grant_webhook.attention.problems import problem_with_findings
from grant_webhook.attention.status import status_and_activity
from grant_webhook.aws.connection import AwsError, in_parallel
from grant_webhook.aws.dead_letters import REASONS
from grant_webhook.console import chart
from grant_webhook.console.actions import ACTIONS, as_action, as_one_action
from grant_webhook.console.rendering import TEMPLATES
from grant_webhook.console.visit import Visit
from grant_webhook.gate.request import Envelope
from grant_webhook.ledger.totals import read_totals
from grant_webhook.lookup.dead_letters import ClaimedLetter, get_letter, letters_of
from grant_webhook.lookup.deliveries import delivery_states, skipped
from grant_webhook.lookup.events import EventSummary, event_page, find, payload_if_kept
from grant_webhook.lookup.letter_index import letter_page
from grant_webhook.lookup.selection import LISTED, Selection
from grant_webhook.operations.errors import Failure, NotFound, WrongCall, is_timeout
from grant_webhook.records.audit_trail import audit_trail
from grant_webhook.records.detail import event_detail, get_arrival, look_up
from grant_webhook.records.export import export_events
from grant_webhook.records.mentions import in_imported_files
from grant_webhook.records.timeline import timeline as read_timeline
from grant_webhook.rows.matching import fields_of
from grant_webhook.sources.reader import SourcesError

PAGE_ROWS = 50
# How far back each chart goes, and how long one of its bars is.
_SPANS = {
    "day": (timedelta(days=1), timedelta(minutes=30)),
    "week": (timedelta(days=7), timedelta(hours=3)),
    "fortnight": (timedelta(days=14), timedelta(hours=6)),
}
_EVENTS_LISTED, _EVENTS_SAMPLED, _FIELDS_OFFERED = 500, 20, 60
_FINDINGS_SHOWN = 200


def overview(visit: Visit) -> Response:
    span = visit.asked["span"] if visit.asked.get("span") in _SPANS else "day"
    report, activity = status_and_activity(visit.deployment, *_SPANS[span])
    return visit.page("overview", report=report, chart=chart.lay_out(activity), span=span, spans=_SPANS)


def problem(visit: Visit) -> Response:
    found, findings = problem_with_findings(visit.deployment, visit.asked.required("id"), _FINDINGS_SHOWN)
    buttons = {"as_action": as_action, "as_one_action": as_one_action, "actions": ACTIONS}
    return visit.page("problem", problem=found, findings=findings, **buttons)


def events(visit: Visit) -> Response:
    deployment, asked = visit.deployment, visit.asked
    for name in ("id", "resource"):  # These have pages of their own.
        asked.pop(name, None)
    form = {"sources": deployment.source_names(), "states": LISTED}
    try:
        selection = asked.events(deployment.zone)
        page = event_page(deployment.stack, selection, PAGE_ROWS, asked.get("cursor"))
    except WrongCall as mistake:
        return visit.page("events", 400, mistake=str(mistake), **form)
    # To count several pages is to read them all, so that is done only on request.
    totals = None
    if not (page.older or page.newer):
        totals = Counter(event.state for event in page.events)
    elif "count" in asked:
        totals = Counter(event.state for event in find(deployment.stack, selection))
    states = delivery_states(deployment, page.events)
    return visit.page(
        "events",
        page=page,
        events=list(map(EventSummary.of, page.events)),
        deliveries=[states[event.key] for event in page.events],
        matches=[page.matches.get(event.key) for event in page.events],
        letters=list(letters_of(deployment, selection)) if selection.sought and not page.newer else [],
        rows=[] if page.newer else list(in_imported_files(deployment.stack, selection)),
        is_a_name=bool(selection.sought and selection.sought.is_a_name),
        totals=totals,
        **form,
    )


def event(visit: Visit) -> Response:
    event_id, source = visit.asked.required("id"), visit.asked.get("source")
    if source is None:
        sources = {event.metadata.source for event in visit.deployment.stack.inbox.with_id(event_id)}
        if len(sources) != 1:
            return visit.redirect("search", q=event_id)
    detail = event_detail(visit.deployment, event_id, source)
    return visit.page("event", detail=detail, **_audit(visit, event_id, detail.summary.source))


def timeline(visit: Visit) -> Response:
    resource, source = visit.asked.required("resource"), visit.asked.get("source")
    if source is None:
        return visit.redirect("search", q=resource)
    story = read_timeline(visit.deployment, source, resource)
    if story.current is None:
        return visit.page("timeline", timeline=story)
    deliveries = delivery_states(visit.deployment, [story.current])[story.current.key]
    payload = payload_if_kept(visit.deployment.stack, story.current)
    return visit.page("timeline", timeline=story, payload=payload, deliveries=deliveries)


def search(visit: Visit) -> Response:
    if (name := visit.asked.trimmed("q")) is None:
        return visit.redirect("events")
    matches = look_up(visit.deployment, name)
    return visit.page("search", name=name, matches=matches, **_audit(visit, name, None))


def _audit(visit: Visit, event_id: str, source: str | None) -> dict[str, Any]:
    """Searching the log is the slowest call, and a page is still of use without it."""
    try:
        return {"trail": audit_trail(visit.deployment, event_id, source)}
    except AwsError as error:
        visit.connection.recover_from(error)
        return {"trail": [], "trail_trouble": visit.connection.explain(error)}


def dead_letters(visit: Visit) -> Response:
    deployment, counts = visit.deployment, defaultdict[str, Counter[str]](Counter)
    for listed in deployment.stack.dead_letters.listing():
        counts[listed.source][listed.reason] += 1
    form = {"counts": dict(sorted(counts.items())), "reasons": REASONS}
    try:
        page = letter_page(deployment, visit.asked.letters(deployment), visit.asked.get("cursor"), PAGE_ROWS)
    except WrongCall as mistake:
        return visit.page("dead_letters", 400, mistake=str(mistake), **form)
    letters = [ClaimedLetter.of(deployment, letter) for letter in page.letters]
    return visit.page("dead_letters", page=page, letters=letters, **form)


def dead_letter(visit: Visit) -> Response:
    letter = get_letter(visit.deployment.stack, visit.asked.required("id"))
    return visit.page("dead_letter", letter=ClaimedLetter.of(visit.deployment, letter), envelope=letter.envelope)


def event_body(visit: Visit) -> Response:
    asked = visit.asked
    arrival = get_arrival(visit.deployment.stack, asked.required("id"), asked.get("source"), asked.get("arrival"))
    return _body(arrival.envelope)


def dead_letter_body(visit: Visit) -> Response:
    return _body(get_letter(visit.deployment.stack, visit.asked.required("id")).envelope)


def skipped_events(visit: Visit) -> Response:
    return visit.page("skipped", states=skipped(visit.deployment.stack, visit.asked.get("to")))


def totals(visit: Visit) -> Response:
    """With no dates, they are this year's. An address that leaves the dates empty asks for all time."""
    deployment, asked = visit.deployment, visit.asked
    if "occurred_since" not in visit.request.query_params:
        asked["occurred_since"] = f"{deployment.stack.now().astimezone(deployment.zone):%Y}-01-01"
    filters = {name: asked.trimmed(name) for name in ("source", "occurred_since", "occurred_until")}
    summary = read_totals(deployment, Selection.typed(deployment.zone, **filters))
    return visit.page("totals", summary=summary, filters=filters, sources=deployment.source_names())


def export(visit: Visit) -> Response:
    """Say what an export would hold, and offer as columns the fields of its newest events, of each type."""
    stack, selection = visit.deployment.stack, visit.asked.events(visit.deployment.zone)
    if selection.sought and selection.sought.is_a_name:
        return visit.redirect("events", **visit.asked)
    if "ticked" in visit.asked and not selection.picked:
        raise WrongCall("No row was ticked.")
    listed = list(
        find(stack, selection, newest_first=True, limit=_EVENTS_SAMPLED if selection.sought else _EVENTS_LISTED)
    )
    of_each_type = {(one.metadata.source, one.metadata.event_type): one for one in reversed(listed)}
    newest = islice({one.key: one for one in (*of_each_type.values(), *listed)}.values(), _EVENTS_SAMPLED)
    payloads = filter(None, in_parallel(partial(payload_if_kept, stack), newest))
    fields = dict.fromkeys(path for payload in payloads for path in islice(fields_of(payload), _FIELDS_OFFERED))
    return visit.page("export", fields=sorted(islice(fields, 2 * _FIELDS_OFFERED)), picked=selection.picked)


def export_zip(visit: Visit) -> Response:
    """The folder that `events export` writes. A download has no exit code, so its name says if the check failed."""
    deployment, scratch = visit.connection.deployment(impatient=False), TemporaryDirectory()
    fields = [line for text in visit.request.query_params.getlist("field") for line in text.splitlines()]
    folder = Path(scratch.name) / f"events-{deployment.stack.now().astimezone(deployment.zone):%Y%m%d-%H%M%S}"
    try:
        report = export_events(deployment, visit.asked.events(deployment.zone), folder, "csv", fields)
        archive = shutil.make_archive(str(folder), "zip", scratch.name, folder.name)
    except BaseException:
        scratch.cleanup()
        raise
    name = f"{folder.name}{'-FAILED-CHECK' if report.discrepancies else ''}.zip"
    return FileResponse(archive, filename=name, background=BackgroundTask(scratch.cleanup))


def stylesheet(_visit: Visit) -> Response:
    return FileResponse(TEMPLATES / "style.css")


def _body(envelope: Envelope | None) -> Response:
    """The file's name and type are ours, so that a browser never runs or renders what a sender wrote."""
    if envelope is None:
        raise NotFound("There is no request to download. It was erased, or is kept with its event.")
    disposition = f'attachment; filename="{envelope.source}-{envelope.body_sha256[:12]}.txt"'
    return Response(envelope.request.body, 200, {"content-disposition": disposition}, "application/octet-stream")


def trouble(request: Request, error: Exception) -> Response:
    visit = Visit(request)
    visit.connection.recover_from(error)
    sentence = visit.connection.explain(error)
    match error:
        case HTTPException():
            status, title, sentence = error.status_code, "No such page", "The console has no page at this address."
        case NotFound():
            status, title = 404, "Not found"
        case SourcesError():
            status, title = 500, "sources.toml has a mistake"
        case Failure():
            status, title = 400, "That cannot be done"
        case AwsError():
            status, title = 502, "The stack could not be read"
        case _:
            status, title = 500, "The console has met a fault"
            sentence = f"It was an unexpected {type(error).__name__}. The terminal that runs it has the details."
    retry = status not in (404, 405)
    again = f"{visit.here}?{request.url.query}"  # As it came, since a parameter may be repeated.
    return visit.page(
        "trouble", status, again=again, title=title, sentence=sentence, may_retry=retry, is_timeout=is_timeout(error)
    )
