"""Finds the problems that show in the stack's present state, and so need no notice."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from grant_webhook.attention.causes import IMPORT, REPLAY_LETTERS, Cause, Finding, advice, dismissal, remedy
from grant_webhook.attention.dismissals import about_event
from grant_webhook.attention.inspection import Inspection
from grant_webhook.aws.connection import in_parallel
from grant_webhook.events.event import digest
from grant_webhook.events.lifecycle import State
from grant_webhook.pipeline.dispatch import OVERDUE
from grant_webhook.records.selection import LISTED

ADVICE = {
    Cause.OVERDUE: advice(
        "event",
        "{source} has {count} pending for over four minutes. Nothing is lost, and each is tried until it goes.",
        remedy("To see which call fails", "audit --source {source} {event}"),
    ),
    Cause.REDRIVE: advice(
        "queue",
        "Messages that a consumer gave up on are on the redrive queue ({details}). Within five minutes they become"
        " abandoned events, but for any that has expired or is not ours.",
        remedy("Once the consumer is mended", "events replay --state abandoned --to queue"),
        remedy(
            "For those that stay, once you have read them in the SQS console", dismissal("read and entered by hand")
        ),
    ),
    Cause.SECRET: advice(
        "secret", "The secret of {source} is {details}.", remedy("", "secret set {source}", REPLAY_LETTERS)
    ),
    Cause.SILENCE: advice(
        "silence",
        "{source} has sent nothing for over {details}. Is its webhook still switched on?",
        remedy("If it was off, with the sender's export", IMPORT),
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
            for arrival in _verified_arrivals(inspection, name):
                last = max(arrival, last or arrival)
                if last >= long_ago:
                    break
        inspection.remember(f"expecting/{name}", last or inspection.now)
        if last and last < long_ago:
            yield Finding(name, Cause.SILENCE, str(last.timestamp()), last, detail=source.expect_every)


def _verified_arrivals(inspection: Inspection, source: str) -> Iterator[datetime]:
    """The newest is among these. They are read on demand, and the likeliest comes first."""
    stack, settled = inspection.stack, (state for state in LISTED if state is not State.PENDING)
    yield from filter(None, (inspection.newest(source, state) for state in (State.QUEUED, *settled)))
    yield from (event.metadata.arrived_at for event in stack.inbox.pending() if event.metadata.source == source)
    yield from (letter.stored_at for letter in stack.dead_letters.listing(source) if letter.authentic)


def alarms(inspection: Inspection) -> Iterator[Finding]:
    for name, description, since in inspection.alarms:
        key = digest(name, str(since and since.timestamp()))[:16]
        yield Finding(None, Cause.ALARM, key, since, detail=f"The alarm {name} is firing. {description}".strip())


def no_subscriber(inspection: Inspection) -> Iterator[Finding]:
    if inspection.reaches_nobody:
        yield Finding(None, Cause.NO_SUBSCRIBER, "topic", None, detail=inspection.deployment.outputs["AlarmTopicArn"])
