"""Turns pending events into work for `publish`, and sweeps up what was left behind."""

import json
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, timedelta

from grant_webhook.aws.connection import in_chunks
from grant_webhook.aws.notices import TWO_SWEEPS, Notice, NoticeKind, Sweep
from grant_webhook.aws.queues import MAX_BATCH
from grant_webhook.aws.stack import Stack
from grant_webhook.build import Build
from grant_webhook.events import audit
from grant_webhook.events.audit import Action
from grant_webhook.events.event import EventKey, StoredEvent
from grant_webhook.events.lifecycle import Actor, LostRace, State
from grant_webhook.gate.mapping.fields import identifier
from grant_webhook.gate.times import iso

OVERDUE = timedelta(minutes=4)  # Longer than a reorder window and one retry of `publish`.


def dispatch(stack: Stack, events: Iterable[StoredEvent]) -> None:
    stack.queues.send_work(event for event in events if event.state is State.PENDING)


def sweep(stack: Stack, build: Build | None = None) -> None:
    _dispatch_overdue(stack)
    _mark_abandoned(stack)
    stack.notices.save_sweep(Sweep(stack.now(), build))


def report_stopped_sweep(stack: Stack, deployed_at: datetime) -> None:
    """For the monitor. An event may have been pending since the last sweep, so that age goes to the sweep's alarm."""
    last = stack.notices.last_sweep()
    if (unswept := stack.now() - max(last.at if last else deployed_at, deployed_at)) > TWO_SWEEPS:
        audit.record(Action.NOT_SWEPT, None, oldest_pending_seconds=int(unswept.total_seconds()))


def _dispatch_overdue(stack: Stack) -> None:
    """Covers a dropped stream record, and an outage that outlasts the stream."""
    now = oldest = stack.now()
    for events in in_chunks(stack.inbox.pending(since_before=now - OVERDUE), MAX_BATCH):
        stack.queues.send_work(events, occasion=iso(now))
        oldest = min(oldest, *(event.pending_since or now for event in events))
    audit.record(Action.SWEPT, None, oldest_pending_seconds=int((now - oldest).total_seconds()))


def _mark_abandoned(stack: Stack) -> None:
    """Move what is on the redrive queue into the inbox, where it can be listed and does not expire in 14 days."""
    url = stack.settings.redrive_queue_url
    for message in stack.queues.each_message(url):
        try:
            sent = json.loads(message.body)
            key = EventKey.of(identifier(sent["source"]), identifier(sent["event_id"]))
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
