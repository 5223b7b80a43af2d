"""Finds the problems that show in the stack's present state, and so need no notice."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from grant_webhook.attention.causes import Cause, Finding
from grant_webhook.attention.dismissals import about_event
from grant_webhook.attention.inspection import Inspection
from grant_webhook.aws.connection import in_parallel
from grant_webhook.events.event import digest
from grant_webhook.events.lifecycle import State
from grant_webhook.pipeline.dispatch import OVERDUE
from grant_webhook.records.selection import LISTED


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
    for name, advice, since in inspection.alarms:
        key = digest(name, str(since and since.timestamp()))[:16]
        yield Finding(None, Cause.ALARM, key, since, detail=f"The alarm {name} is firing. {advice}".strip())


def no_subscriber(inspection: Inspection) -> Iterator[Finding]:
    if inspection.reaches_nobody:
        yield Finding(None, Cause.NO_SUBSCRIBER, "topic", None, detail=inspection.deployment.outputs["AlarmTopicArn"])
