"""Decides which notices are problems. Each is judged by how things stand now, so that a problem clears by itself."""

from collections.abc import Iterator
from datetime import timedelta
from itertools import chain, takewhile

from grant_webhook.attention.causes import (
    ENTERED_BY_HAND,
    IMPORT,
    RECONCILE,
    Cause,
    Finding,
    advice,
    dismissal,
    remedy,
)
from grant_webhook.attention.conditions import closed_filters
from grant_webhook.attention.dismissals import about_event, about_notice
from grant_webhook.attention.history import unrecorded
from grant_webhook.attention.inspection import Inspection
from grant_webhook.attention.order import backdated, gap, late
from grant_webhook.aws.connection import in_chunks, in_parallel
from grant_webhook.aws.inbox import LONGEST_INDEX_LAG
from grant_webhook.aws.notices import Notice, NoticeKind
from grant_webhook.aws.stack import Stack
from grant_webhook.events.event import EventKey, StoredEvent
from grant_webhook.events.lifecycle import State
from grant_webhook.events.order import Watermark
from grant_webhook.gate.times import from_iso
from grant_webhook.lookup.changes import versions
from grant_webhook.operations.rehearsal import hold_reason
from grant_webhook.pipeline.entries import is_overtaken
from grant_webhook.pipeline.resource import Resource

_CHUNK = 200

ADVICE = {
    Cause.TOO_LARGE: advice(
        "request",
        "{source} sent {count} with a right signature and too large a body. We could not store that.",
        RECONCILE,
    ),
    Cause.NOT_KEPT: advice(
        "hour",
        "In {count} {span}, more requests to {source} were rejected than could be kept. Some may have been genuine.",
        RECONCILE,
    ),
    Cause.THROTTLED: advice(
        "five-minute period",
        "In at least {count} {span}, the gateway seems to have turned requests away, and some may have been deliveries."
        " Its metrics do not say whose, and can leave refusals out.",
        RECONCILE._replace(when="With an export of that time from each sender that does not retry"),
    ),
    Cause.DIFFERS: advice(
        "new version",
        "{source} sent {count} under an id that we already had, so the application has not seen the change."
        " `events diff` shows it. Is it a real change?",
        remedy("If it is", "events amend --source {source} {event}"),
        remedy("If not", dismissal("not a real change", alone=True)),
    )._replace(
        for_all=(
            remedy("If all of them are", "events amend --source {source} --all"),
            remedy("If none is, as when the sender has only changed its format", dismissal("not a real change")),
        )
    ),
    Cause.HELD: advice(
        "event",
        "{source} has {count} on hold, and `events show` says why."
        " Is each a real change, or a repeat of something that the application already has?",
        remedy("If they are changes", "events replay --source {source} --state held"),
        remedy("If the application has them", dismissal("the application has them")),
    ),
    Cause.MONEY: advice(
        "event",
        "{source} sent {count} with money that a total may lack: {details}. The application has each event, and"
        " `events show` gives its fields.",
        remedy(
            "If the source's `money` rules were wrong, once they are mended and deployed",
            "events replay --source {source} --since {since}",
        ),
        remedy("If the sender's events do not give the amount, once you have its statement", f"{IMPORT} --as-of TIME"),
        remedy("If the books have been put right in another way", ENTERED_BY_HAND),
    ),
    Cause.FAILED: advice(
        "event",
        "{source} has {count} that could not be published: {details}.",
        remedy("Once that is mended", "events replay --source {source} --state failed"),
    ),
    Cause.ABANDONED: advice(
        "event",
        "The queue's consumer gave up on {count} of {source}.",
        remedy("Once it is mended", "events replay --source {source} --state abandoned --to queue"),
    ),
}


def from_notices(inspection: Inspection) -> Iterator[Finding]:
    older, seen = unrecorded(inspection), set[tuple[str, str]]()
    for notices in in_chunks(chain(inspection.stack.notices.all(), older), _CHUNK):
        for finding in filter(None, _judge_all(inspection, notices)):
            if (finding.problem_id, finding.key) not in seen:
                yield finding
            if older or finding.cause in (Cause.WITHHELD, Cause.RESTARTED):  # Only these can have two notices.
                seen.add((finding.problem_id, finding.key))


def _judge_all(inspection: Inspection, notices: list[Notice]) -> Iterator[Finding | None]:
    stack = inspection.stack
    events = _events_of(stack, notices)
    # The notices of one resource share its watermark, which can take its whole history to work out.
    ordered = (notice for notice in notices if notice.kind in (NoticeKind.LATE, NoticeKind.GAP, NoticeKind.BACKDATED))
    orders = {_resource(one): events[one].metadata.order_by if one in events else "sequence" for one in ordered}
    marks = stack.marks.of_resources(orders)
    watermarks = {names: Resource(stack, *names, orders[names], mark).watermark for names, mark in marks.items()}

    def judge(notice: Notice) -> Finding | None:
        event = events.get(notice)
        if event and event.state is State.PENDING:
            return None
        finding = _finding(inspection, notice, event, watermarks)
        if inspection.tidies and _is_spent(inspection, notice, event, finding):
            stack.notices.remove(notice)
        return finding

    return in_parallel(judge, notices)


def _events_of(stack: Stack, notices: list[Notice]) -> dict[Notice, StoredEvent]:
    """The event that each notice is about, unless it has expired."""
    keys = {notice: _keys_of(notice) for notice in notices}
    stored = stack.inbox.get_many(chain(*keys.values()))
    found = {notice: [stored[key] for key in own if key in stored] for notice, own in keys.items()}
    return {notice: max(own, key=lambda one: one.receipt == notice.detail) for notice, own in found.items() if own}


def _keys_of(notice: Notice) -> list[EventKey]:
    if not notice.event_id:
        return []
    if notice.kind is NoticeKind.FAILED:  # An ignored event or a large batch can fail too.
        return EventKey.all_of(notice.source, notice.event_id)
    return [EventKey.of(notice.source, notice.event_id)]


def _finding(
    inspection: Inspection, notice: Notice, event: StoredEvent | None, watermarks: dict[tuple[str, str], Watermark]
) -> Finding | None:
    """None if it is a problem no longer."""
    match notice.kind:
        case NoticeKind.LATE:
            return late(inspection, notice, event, watermarks[_resource(notice)])
        case NoticeKind.BACKDATED if event:
            return backdated(inspection.stack, notice, event, watermarks[_resource(notice)])
        case NoticeKind.NOWHERE:
            return closed_filters(inspection, notice)
        case NoticeKind.GAP:
            return gap(inspection.stack, notice, event, watermarks[_resource(notice)])
        case NoticeKind.HELD | NoticeKind.FAILED | NoticeKind.ABANDONED if event:
            return _waiting(notice, event)
        case NoticeKind.DIFFERS:  # Until this version, or a later one, has been sent on.
            newest_first = reversed(versions(inspection.deployment, notice.event_id or "", notice.source))
            unsent = (version.record.key for version in takewhile(lambda version: not version.sent_as, newest_first))
            return about_notice(notice, Cause.DIFFERS) if notice.detail in unsent else None
        case NoticeKind.MONEY if event:  # Until it is sent again with an entry, or something else has given one.
            is_open = event.metadata.money_fault == notice.detail and event.counts
            if is_open and not is_overtaken(inspection.stack, event.metadata):
                return about_notice(notice, Cause.MONEY)._replace(detail=notice.detail)
        case NoticeKind.TOO_LARGE if event is None:  # Until its event has come some other way.
            return about_notice(notice, Cause.TOO_LARGE)
        case NoticeKind.NOT_KEPT:
            end_of_hour = notice.at.replace(minute=0, second=0, microsecond=0) + timedelta(hours=1)
            return about_notice(notice, Cause.NOT_KEPT)._replace(until=end_of_hour)
        case NoticeKind.THROTTLED:
            return about_notice(notice, Cause.THROTTLED)._replace(until=from_iso(notice.detail))
    return None


def _waiting(notice: Notice, event: StoredEvent) -> Finding | None:
    """A held, failed or abandoned event is a problem until it is replayed, which gives it a new receipt."""
    if event.receipt != notice.detail or not event.history:
        return None
    finding = about_event(event, Cause(notice.kind))
    if event.state.value == notice.kind.value:
        is_held = event.state is State.HELD
        return finding._replace(detail=hold_reason(event.metadata) if is_held else event.history[-1].get("detail", ""))
    return None


def _is_spent(inspection: Inspection, notice: Notice, event: StoredEvent | None, finding: Finding | None) -> bool:
    """Whether a notice can be deleted. A recent one stays, since the index may not yet show its event's state."""
    if finding and not inspection.dismissals.cover(finding):
        return False
    if not finding and event and event.state is State.FAILED:  # Once it is tried again, the notice may hold again.
        return False
    changed_at = from_iso(event.history[-1]["at"]) if event and event.history else notice.at
    return inspection.now - max(notice.at, changed_at) > LONGEST_INDEX_LAG


def _resource(notice: Notice) -> tuple[str, str]:
    return notice.source, notice.resource_id or ""
