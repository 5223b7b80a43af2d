"""Turns pending events into work for `publish`, and sweeps up what was left behind."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime, timedelta

from grant_webhook.aws.notices import TWO_SWEEPS, Notice, NoticeKind, Sweep
from grant_webhook.aws.queues import Work
from grant_webhook.aws.stack import Stack
from grant_webhook.build import Build
from grant_webhook.events import audit
from grant_webhook.events.audit import Action
from grant_webhook.events.event import EventKey, StoredEvent, digest
from grant_webhook.events.lifecycle import Actor, LostRace, State
from grant_webhook.gate.times import iso


def dispatch(stack: Stack, events: Iterable[StoredEvent], occasion: str = "") -> None:
    """SQS drops a second message about the same change of an event, unless it is for a new `occasion`."""
    stack.queues.send_work(
        Work(event.key, event.metadata.group, digest(*event.key, event.receipt, str(event.pending_since), occasion))
        for event in events
        if event.state is State.PENDING
    )


# Longer than a reorder window and one retry of `publish`.
OVERDUE = timedelta(minutes=4)


def sweep(stack: Stack, build: Build | None = None) -> None:
    dispatch_overdue(stack)
    mark_abandoned(stack)
    stack.notices.save_sweep(Sweep(stack.now(), build))


def report_stopped_sweep(stack: Stack, deployed_at: datetime) -> None:
    """The monitor calls this. An event may have been pending ever since the last sweep, which sets off the alarm."""
    last = stack.notices.last_sweep()
    if (unswept := stack.now() - max(last.at if last else deployed_at, deployed_at)) > TWO_SWEEPS:
        audit.record(Action.NOT_SWEPT, None, oldest_pending_seconds=int(unswept.total_seconds()))


def dispatch_overdue(stack: Stack) -> None:
    """Covers a dropped stream record, and an outage that outlasts the stream."""
    now = oldest = stack.now()

    def overdue() -> Iterator[StoredEvent]:
        nonlocal oldest
        for event in stack.inbox.pending(since_before=now - OVERDUE):
            oldest = min(oldest, event.pending_since or now)
            yield event

    dispatch(stack, overdue(), occasion=iso(now))
    audit.record(Action.SWEPT, None, oldest_pending_seconds=int((now - oldest).total_seconds()))


def mark_abandoned(stack: Stack) -> None:
    """Move what is on the redrive queue into the inbox, where it can be listed and does not expire in 14 days."""
    url = stack.settings.redrive_queue_url
    for message in stack.queues.each_message(url):
        try:
            sent = json.loads(message.body)
            key = EventKey.of(sent["source"], sent["event_id"])
        except (ValueError, KeyError, TypeError):
            audit.record(
                Action.ABANDONED, None, detail="the redrive queue holds a foreign message", problem="ABANDONED"
            )
            continue
        event = stack.inbox.get(key)
        if event is None or event.state is State.PENDING:
            # The item has expired or is changing, so the message is the only record, and stays.
            audit.record(Action.ABANDONED, key.source, key.event_id, problem="ABANDONED")
            continue
        with suppress(LostRace):  # The message then stays for the next sweep.
            if event.state is State.QUEUED:
                notice = Notice.about(NoticeKind.ABANDONED, event.metadata, event.receipt)
                stack.notices.add(notice._replace(at=stack.now()))
                stack.inbox.transition(Actor.SWEEP, event, event._replace(state=State.ABANDONED), problem="ABANDONED")
            stack.queues.delete(url, message)
