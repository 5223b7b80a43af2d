"""Sends a resource's pending events in order, each as soon as nothing can still come before it.

SQS gives a resource's message group to one function at a time, so this has no rival but an operator.
Every step can be repeated, so a retry mends a crash anywhere.
"""

import heapq
from collections.abc import Collection, Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from grant_webhook.aws.connection import in_chunks
from grant_webhook.aws.marks import Mark
from grant_webhook.aws.notices import Notice, NoticeKind
from grant_webhook.aws.stack import Stack
from grant_webhook.events.event import EventKey, Mode, StoredEvent, batch_group
from grant_webhook.events.lifecycle import LostRace, State
from grant_webhook.events.order import NOTHING_SENT, Watermark, backdated, gaps, nothing_can_precede, take_turns
from grant_webhook.gate.source import Source
from grant_webhook.pipeline.large_batch import split_some
from grant_webhook.pipeline.resource import Resource
from grant_webhook.pipeline.settle import archived, failing, finish, is_never_sent, next_state, settle
from grant_webhook.sources.catalog import Catalog

# DynamoDB's indexes are usually a fraction of a second behind.
_INDEX_LAG_SECONDS = 1
# Events are read, archived and flagged this many at a time. Only the sends go one by one.
_CHUNK_EVENTS = 50
_LONGEST_PATIENCE_SECONDS = 120
# During a deploy, `receive` can know a new source before this function does. Only after this is it taken as removed.
_LONGEST_DEPLOY = timedelta(minutes=15)
_DEPLOY_CHECK_SECONDS = 60

_rank = attrgetter("metadata.rank")


class Waiting(NamedTuple):
    """The events that must be looked at again, and how soon."""

    keys: Collection[EventKey] = ()
    seconds: float = 0


def publish(stack: Stack, catalog: Catalog, keys: Collection[EventKey], group: str, deadline: datetime) -> Waiting:
    """Settle some events of one message group, and any others of it that are due. Start nothing after `deadline`."""
    read, mark = stack.marks.with_events(stack.inbox, keys, group)
    events = [event for event in read if event.state is State.PENDING]
    if not events:
        return Waiting()
    source = catalog.get(events[0].metadata.source)
    if source is None and stack.now() - events[0].metadata.arrived_at < _LONGEST_DEPLOY:
        return Waiting([event.key for event in events], _DEPLOY_CHECK_SECONDS)
    if events[0].metadata.batch_size:
        return _split(stack, source, events)
    ordered = sorted(filter(_waits_for_others, events), key=_rank)
    for event in archived(stack, source, [event for event in events if not _waits_for_others(event)]):
        decided = event
        if _needs_a_version(event):  # It has no resource, so there is no watermark to save.
            (decided,), _ = Resource.of(stack, event.metadata).decide([event])
        settle(stack, catalog, decided)
    return _Backlog(stack, catalog, ordered, mark).publish(deadline) if ordered else Waiting()


class _Backlog:
    """The pending events of one resource."""

    def __init__(self, stack: Stack, catalog: Catalog, own: list[StoredEvent], mark: Mark) -> None:
        self._stack = stack
        self._catalog = catalog
        self._source = catalog.get(own[0].metadata.source)
        self._own = {event.key: event for event in own}  # Those that we were called for, and have not yet settled.
        self._resource = Resource.of(stack, own[0].metadata, mark)
        # Until a large batch is split, its events may precede these, so time is counted only up to its arrival.
        now = stack.now()
        self._batches = self._batches_under_way() if self._source and self._source.body.batch else []
        self._now = min([now, *(batch.metadata.arrived_at for batch in self._batches)])
        # An event that is due takes all those below it along, however recently they came.
        self._highest_due = max((_rank(event) for event in own if self._due_at(event) <= self._now), default="")

    def publish(self, deadline: datetime) -> Waiting:
        try:
            if self._due(list(self._own.values())):
                for chunk in self._pending():
                    due = self._due(chunk)
                    self._settle(due)
                    if len(due) < len(chunk) or self._stack.now() > deadline:
                        break
        except LostRace:  # An operator has reset the watermark.
            return Waiting(self._own.keys(), _INDEX_LAG_SECONDS)
        return Waiting(self._own.keys(), self._seconds_to_wait())

    def _batches_under_way(self) -> list[StoredEvent]:
        """The source's large batches that have events yet to be stored, or to show in the index."""
        listed = self._stack.inbox.pending_of_group(batch_group(self._resource.source))
        batches = self._stack.inbox.get_many(batch.key for batch in listed).values()
        pending = (batch for batch in batches if batch.state is State.PENDING)
        return [batch for batch in pending if _has_more(batch) or _window_left(self._stack, self._source, batch) > 0]

    def _pending(self) -> Iterator[list[StoredEvent]]:
        """The resource's pending events in order. The index may lack ours, and may list some that are settled."""
        own, inbox = dict(self._own), self._stack.inbox
        others = (event for event in self._resource.pending(2 * _CHUNK_EVENTS) if event.key not in own)
        for chunk in in_chunks(heapq.merge(own.values(), others, key=_rank), _CHUNK_EVENTS):
            whole = inbox.get_many(event.key for event in chunk if event.key not in own) | own
            events = (whole[event.key] for event in chunk if event.key in whole)
            yield [event for event in events if event.state is State.PENDING and _waits_for_others(event)]

    def _due(self, events: list[StoredEvent]) -> list[StoredEvent]:
        """The leading events that can go now: each has the next sequence, or has waited its time."""
        watermark = None
        for count, event in enumerate(events):
            if event.metadata.order_by == "sequence" and event.takes_a_turn:
                watermark = watermark or self._resource.stored_watermark
                is_next = event.mode is Mode.LIVE and nothing_can_precede(event.metadata, watermark)
                watermark = take_turns([event], watermark)[1]
                if is_next:
                    continue
            if _rank(event) > self._highest_due and self._due_at(event) > self._now:
                return events[:count]
        return events

    def _settle(self, events: list[StoredEvent]) -> None:
        ready = archived(self._stack, self._source, events)
        for _, same_order in groupby(ready, lambda event: event.metadata.order_by):
            unsent = list(same_order)
            while unsent:
                # After a failure the rest are flagged again, so that the failed event does not count as sent.
                for event in self._take_turns(unsent):
                    del unsent[0]
                    if not settle(self._stack, self._catalog, event):
                        break
        for event in events:
            self._own.pop(event.key, None)

    def _take_turns(self, events: list[StoredEvent]) -> list[StoredEvent]:
        """Flag the events, and raise the watermark before any of them is sent."""
        if all(event.mode is Mode.REPLAY for event in events):
            return list(map(self._resource.with_version, events))
        decided, after = self._resource.decide(events)
        for notice in self._notices(decided, self._resource.watermark, after):
            self._stack.notices.add(notice)
        self._resource.save(after)
        return decided

    def _notices(self, decided: list[StoredEvent], before: Watermark, after: Watermark) -> Iterator[Notice]:
        by_time, by_arrival = (after.positions.get(order_by, NOTHING_SENT) for order_by in ("time", "none"))
        for event in decided:
            # Under another order, a late event that is sent asks nothing of the operator.
            may_matter = event.metadata.order_by == "sequence" or next_state(event) is State.SUPERSEDED
            if event.late and may_matter and event.mode is Mode.LIVE and not event.metadata.is_history:
                yield Notice.about(NoticeKind.LATE, event.metadata, f"{after.position} {by_time} {by_arrival}")
        if self._source and self._source.order.restarts:
            yield from (Notice.about(NoticeKind.BACKDATED, metadata) for metadata in backdated(decided, before))
        if self._source and self._source.order.consecutive:
            for first, next_sent in gaps(decided, before):
                if not next_sent.is_history:  # What history lacks was the earlier receiver's to deliver.
                    yield Notice.about(NoticeKind.GAP, next_sent, f"{first}-{(next_sent.sequence or 0) - 1}")

    def _due_at(self, event: StoredEvent) -> datetime:
        """A sender's event waits for earlier ones. Any other waits only for the index to show those that are here."""
        seconds = min(_INDEX_LAG_SECONDS, self._stack.settings.reorder_window_seconds)
        if event.mode is Mode.LIVE and event.metadata.order_by != "none":
            seconds = _reorder_window(self._stack, self._source)
        return _pending_since(event) + timedelta(seconds=seconds)

    def _seconds_to_wait(self) -> float:
        now = self._stack.now()
        seconds = (min(map(self._due_at, self._own.values()), default=now) - now).total_seconds()
        # The longer a split takes, the less often its events ask, so that they cannot crowd it out of the queue.
        patience = min((now - self._now).total_seconds() / 2, _LONGEST_PATIENCE_SECONDS)
        return max(seconds, _INDEX_LAG_SECONDS + patience if self._batches else 0)


def _split(stack: Stack, source: Source | None, batches: list[StoredEvent]) -> Waiting:
    """Take the oldest batch one step further. It stays pending until the index has had time to show its events."""
    batch, *later = sorted(batches, key=lambda batch: batch.metadata.received_at)
    if _has_more(batch):
        with suppress(LostRace), failing(stack, batch):  # A lost race means that it was erased meanwhile.
            split_some(stack, source, batch)
    elif (seconds := _window_left(stack, source, batch)) > 0:
        return Waiting([one.key for one in batches], seconds)
    else:
        stack.staged_batches.remove(batch.metadata.source, batch.metadata.event_id)
        finish(stack, batch, State.SPLIT)
    return Waiting([one.key for one in later])


def _has_more(batch: StoredEvent) -> bool:
    return batch.metadata.batch_done < batch.metadata.batch_size


def _window_left(stack: Stack, source: Source | None, batch: StoredEvent) -> float:
    """The seconds until the reorder window has passed since the batch's last step."""
    return _reorder_window(stack, source) - (stack.now() - _pending_since(batch)).total_seconds()


def _reorder_window(stack: Stack, source: Source | None) -> int:
    own = source.order.window_seconds if source else None
    return stack.settings.reorder_window_seconds if own is None else own


def _waits_for_others(event: StoredEvent) -> bool:
    return event.metadata.resource_id is not None and _needs_a_version(event)


def _needs_a_version(event: StoredEvent) -> bool:
    return not (is_never_sent(event) or event.metadata.is_ledger_entry)


def _pending_since(event: StoredEvent) -> datetime:
    return event.pending_since or event.metadata.arrived_at
