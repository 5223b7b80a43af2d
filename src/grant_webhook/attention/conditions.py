"""Finds the problems that show in the stack's present state, and so need no notice."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import takewhile

from grant_webhook.attention.causes import IMPORT, REPLAY_LETTERS, Cause, Finding, advice, dismissal, remedy
from grant_webhook.attention.dismissals import about_event
from grant_webhook.attention.inspection import Inspection
from grant_webhook.aws.connection import in_parallel
from grant_webhook.aws.notices import Notice
from grant_webhook.events.event import StoredEvent, digest
from grant_webhook.events.lifecycle import State
from grant_webhook.lookup.events import find
from grant_webhook.lookup.selection import Selection
from grant_webhook.pipeline.dispatch import OVERDUE

_FIRST_READ = 5
_REPLAY = "events replay --source {source}"
_MAY_HAVE_GONE = (State.QUEUED, State.ABANDONED, State.RETRACTED, State.ERASED)

ADVICE = {
    Cause.OVERDUE: advice(
        "event",
        "{source} has {count} pending for over four minutes. Nothing is lost, and each is tried until it goes.",
        remedy("To see which call fails", "audit --source {source} {event}"),
    ),
    Cause.REDRIVE: advice(
        "queue",
        "Messages that a consumer gave up on are on the redrive queue ({details}). Within five minutes, each is"
        " listed as an abandoned event. A message stays there only if its event has expired, or we did not send it.",
        remedy("Once the consumer is mended", "events replay --state abandoned --to queue"),
        remedy(
            "For those that stay, once you have read them in the SQS console", dismissal("read and entered by hand")
        ),
    ),
    Cause.SECRET: advice(
        "secret", "The secret of {source} is {details}.", remedy("", "secret set {source}", REPLAY_LETTERS)
    ),
    Cause.FILTERED: advice(
        "filter",
        "The filters of {source} let none of its events through. Is there a mistake in its"
        " `event.accept` or `event.when`, or in a destination's `types` or `when`? `events list` shows what came.",
        remedy(
            "If `event.accept` or `event.when` was wrong, once it is mended and deployed", f"{_REPLAY} --state ignored"
        ),
        remedy("If a destination's filter was wrong, once it is mended and deployed", f"{_REPLAY} --since {{since}}"),
        remedy("If those events are not wanted", dismissal("those events are not wanted")),
    ),
    Cause.SILENCE: advice(
        "silence",
        "No event of {source} has been passed on for over {details}. Is its webhook still switched on?",
        remedy("If it was off, once you have the sender's export", IMPORT),
        remedy("If it has had nothing to send", dismissal("it had nothing to send")),
    ),
    Cause.ALARM: advice("alarm", "{details}", remedy("To test the whole path", "doctor"))._replace(separator=" "),
    Cause.NO_SUBSCRIBER: advice(
        "topic",
        "Alarms and mail reach nobody, because {details} has no confirmed subscriber.",
        remedy("To have AWS mail you a link that confirms your address", "problems subscribe ADDRESS"),
    ),
}


def overdue_events(inspection: Inspection) -> Iterator[Finding]:
    for event in inspection.stack.inbox.pending():
        since = event.pending_since or inspection.now
        inspection.pending += 1
        inspection.pending_since = min(inspection.pending_since, since)
        if since <= inspection.now - OVERDUE:
            yield about_event(event, Cause.OVERDUE)._replace(at=since)


def redrive_queue(inspection: Inspection) -> Iterator[Finding]:
    if depth := inspection.on_redrive_queue:
        yield Finding(None, Cause.REDRIVE, str(depth), None, detail=f"{depth:,}")


def unusable_secrets(inspection: Inspection) -> Iterator[Finding]:
    for secret in in_parallel(inspection.secret, inspection.described):
        if secret.state in ("not set", "unusable"):
            yield Finding(secret.owner, Cause.SECRET, secret.state, None, detail=secret.state)


def silences(inspection: Inspection) -> Iterator[Finding]:
    """A source that has never sent is silent from when the monitor first expected it."""
    for name, source in inspection.described.items():
        if not source.expect_seconds:
            continue
        long_ago = inspection.now - timedelta(seconds=source.expect_seconds)
        last = inspection.remembered(f"expecting/{name}")
        if last is None or last < long_ago:
            last = max(filter(None, (last, _last_to_go(inspection, name, since=last))), default=None)
        inspection.remember(f"expecting/{name}", last or inspection.now)
        if last and last < long_ago:
            yield Finding(name, Cause.SILENCE, str(last.timestamp()), last, detail=source.expect_every)


def _last_to_go(inspection: Inspection, source: str, since: datetime | None) -> datetime | None:
    """The arrival of the source's newest event that went somewhere, or is on its way."""
    selection = Selection(source=source, states=(State.PENDING, *_MAY_HAVE_GONE), since=since)
    events = _a_few_at_first(inspection, selection, newest_first=True)
    gone = (one for one in events if one.metadata.sent_to != [] and not one.metadata.ignored)
    return next((event.metadata.arrived_at for event in gone), None)


def closed_filters(inspection: Inspection, notice: Notice) -> Finding | None:
    """The notice says that some filters kept an event from everybody. Have they let any through, before or since?

    Mending them is not enough to close it. An event that they dropped must have been sent after all.
    """
    states = (*_MAY_HAVE_GONE, State.READMITTED)
    before = Selection(source=notice.source, states=states, until=notice.at)
    for selection, newest_first in ((before, True), (before._replace(since=notice.at, until=None), False)):
        judged = (one for one in _a_few_at_first(inspection, selection, newest_first) if one.metadata.filters)
        # An ignored event that is admitted later keeps its arrival, and has the filters of that later day.
        near = takewhile(
            lambda one: notice.detail == one.metadata.filters or notice.at == one.metadata.arrived_at, judged
        )
        by_these = (one for one in near if one.metadata.filters == notice.detail)
        if any(one.metadata.sent_to or one.state is State.READMITTED for one in by_these):
            return None
    return Finding(notice.source, Cause.FILTERED, notice.detail, notice.at)


def _a_few_at_first(inspection: Inspection, selection: Selection, newest_first: bool) -> Iterator[StoredEvent]:
    """The first few events usually settle the question, so they are read in small pages."""
    first = list(find(inspection.stack, selection, newest_first=newest_first, limit=_FIRST_READ))
    yield from first
    if len(first) == _FIRST_READ:
        yield from find(inspection.stack, selection, newest_first=newest_first)


def alarms(inspection: Inspection) -> Iterator[Finding]:
    for name, description, since in inspection.alarms:
        key = digest(name, str(since and since.timestamp()))[:16]
        yield Finding(None, Cause.ALARM, key, since, detail=f"The alarm {name} is firing. {description}".strip())


def no_subscriber(inspection: Inspection) -> Iterator[Finding]:
    if inspection.reaches_nobody:
        yield Finding(None, Cause.NO_SUBSCRIBER, "topic", None, detail=inspection.deployment.outputs["AlarmTopicArn"])
