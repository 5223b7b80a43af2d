"""Finds events by the table's key or by one of its indexes. Nothing here scans the table."""

import heapq
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import timedelta
from itertools import chain, groupby, islice
from operator import attrgetter
from typing import Any, NamedTuple, Self

from grant_webhook.aws.archive import Gone, RecordKey
from grant_webhook.aws.connection import in_chunks, in_parallel
from grant_webhook.aws.inbox import SHELVED_AS_RETRACTED
from grant_webhook.aws.stack import Stack
from grant_webhook.events.audit import trace
from grant_webhook.events.event import Content, EventKey, EventMetadata, StoredEvent, digest, resource_group
from grant_webhook.events.lifecycle import State
from grant_webhook.gate.times import END_OF_TIME, EPOCH, from_iso, sortable
from grant_webhook.lookup.search import Match
from grant_webhook.lookup.selection import Selection
from grant_webhook.operations.deployment import known_sources
from grant_webhook.operations.errors import WrongCall
from grant_webhook.pipeline.resource import Resource

_PAGE_ITEMS = 500  # A listing holds one page of each stream that it merges.


class EventSummary(NamedTuple):
    received_at: str
    source: str
    event_id: str
    event_type: str
    resource_id: str | None
    sequence: int | None
    occurred_at: str
    body_sha256: str
    verified_by: str | None
    state: str  # A `State`, or "expired" for an event that is only in the archive.
    late: bool
    origin: str
    amends: str | None
    version: str | None

    @classmethod
    def of(cls, event: StoredEvent) -> Self:
        return cls.of_archived(event.metadata)._replace(state=event.state.value, late=event.late)

    @classmethod
    def of_archived(cls, metadata: EventMetadata) -> Self:
        known = metadata._asdict() | {"state": "expired", "late": False, "origin": str(metadata.origin)}
        return cls._make(known[name] for name in cls._fields)


class Copy(NamedTuple):
    """One arrival under an id."""

    metadata: EventMetadata
    content: Content | None
    event: StoredEvent | None = None  # None for a duplicate, and once the event has expired.
    is_duplicate: bool = False

    @property
    def summary(self) -> EventSummary:
        return EventSummary.of(self.event) if self.event else EventSummary.of_archived(self.metadata)


def find(stack: Stack, selection: Selection, **order: Any) -> Iterator[StoredEvent]:
    return (event for event, _ in find_matches(stack, selection, **order))


def find_matches(
    stack: Stack, selection: Selection, *, newest_first: bool = False, limit: int | None = None, after: str = ""
) -> Iterator[tuple[StoredEvent, Match | None]]:
    """Each event, with its match if a text is sought. They come by arrival, or by version if of one resource."""
    found: Iterable[StoredEvent]
    if selection.event_ids:
        found = (event for event_id in selection.event_ids for event in stack.inbox.with_id(event_id))
    elif selection.resource is not None:
        found = _of_resource(stack, selection.resource, sources_meant(stack, selection.source, selection.more_sources))
        found = reversed(found) if newest_first else found
    else:
        # One more than the limit shows whether the next event arrived at the same time.
        page_items = _PAGE_ITEMS if selection.is_filtered or not limit else min(limit + 1, _PAGE_ITEMS)
        found = _by_arrival(stack, selection, newest_first, page_items)
        if after:  # The `_place` at which the page before this one ended.
            found = (one for one in found if (_place(one) < after if newest_first else _place(one) > after))
    found = filter(selection.admits, found)
    if sought := selection.sought:
        # Listing the archive once costs a call for 1,000 events. Asking after each event's duplicates costs one each.
        is_few = selection.event_ids or selection.resource is not None
        keys = () if is_few else (RecordKey(one.key) for one in stack.archive.record_objects(selection.source))
        duplicated = {key.folder for key in keys if key.is_duplicate}

        def search(event: StoredEvent) -> tuple[StoredEvent, Match | None]:
            may_have = bool(is_few) or trace(event.key.event_id) in duplicated
            return event, sought.in_event(stack.archive, event, may_have_duplicates=may_have)

        searched = in_parallel(search, found)
        return islice(((event, match) for event, match in searched if match), limit)
    return islice(((event, None) for event in found), limit)


def copies_of(stack: Stack, event_id: str, source: str | None) -> list[Copy]:
    """Every arrival that is stored under an id, oldest first. The inbox and the archive can each lack one."""
    events = stack.inbox.with_id(event_id, source)
    records = (record for name in sources_meant(stack, source) for record in stack.archive.records(name, event_id))
    copies = {one.metadata.arrival: Copy(one.metadata, one.content, None, one.is_duplicate) for one in records}
    copies |= {one.metadata.arrival: Copy(one.metadata, one.content, event=one) for one in events}
    return sorted(copies.values(), key=lambda copy: copy.metadata.arrived_at)


def expired(stack: Stack, selection: Selection) -> Iterator[EventMetadata]:
    """The events of a selection that are now only in the archive. They have no state, so any will do."""
    oldest_kept = stack.now() - timedelta(seconds=stack.settings.id_lifetime_seconds)
    # The archive has no index by resource, so it is read for one only if DedupeTtlSeconds makes ids expire early.
    if (selection.since or EPOCH) > oldest_kept or (selection.resource and not stack.settings.dedupe_ttl_seconds):
        return
    stored = (one for source in sources_meant(stack, selection.source) for one in stack.archive.record_objects(source))
    keys = (one.key for one in stored if one.stored_at < oldest_kept and not RecordKey(one.key).is_duplicate)

    def read(key: str) -> EventMetadata | None:
        with suppress(Gone):
            return stack.archive.record(key).metadata
        return None

    old = (one for one in in_parallel(read, keys) if one and selection.describes(one) and not one.ignored)
    for chunk in in_chunks(old, _PAGE_ITEMS):
        kept = stack.inbox.get_many(one.key for one in chunk)
        yield from (one for one in chunk if one.key not in kept)


def payload_if_kept(stack: Stack, event: StoredEvent) -> bytes | None:
    try:
        return stack.archive.payload_of(event)
    except Gone:
        return None


def sources_meant(stack: Stack, source: str | None, more: Iterable[str] = ()) -> list[str]:
    return [source] if source else sorted({*known_sources(stack), *more})


def _of_resource(stack: Stack, resource: str, sources: list[str]) -> list[StoredEvent]:
    """By source, and then by version. An event that has no version stands where it would with one."""
    # A source whose first event is still pending is not yet among the known ones.
    events = {event.key: event for event in stack.inbox.pending() if event.metadata.resource_id == resource}
    for name in sources:
        events |= {event.key: event for event in stack.inbox.of_group(resource_group(name, resource))}
    ordered = []
    for name in sorted({key.source for key in events}):
        own = [event for key, event in events.items() if key.source == name]
        ordered += sorted(own, key=Resource.with_history(stack, own).expected_version)
    return ordered


def _by_arrival(stack: Stack, selection: Selection, newest_first: bool, page_items: int) -> Iterator[StoredEvent]:
    # Pending events are indexed by when they became pending. They are read first, so that none that settles is missed.
    pending = stack.inbox.pending() if State.PENDING in selection.states else ()
    opened: list[Iterable[StoredEvent]] = [sorted(pending, key=_place, reverse=newest_first)]
    settled = [state for state in selection.states if state is not State.PENDING]
    if State.RETRACTED not in settled and not set(settled).isdisjoint(SHELVED_AS_RETRACTED):
        settled.append(State.RETRACTED)
    arrived = selection.since, selection.until
    streams = [
        stream
        for source in (sources_meant(stack, selection.source, selection.more_sources) if settled else ())
        for state in settled
        for stream in stack.inbox.by_arrival(source, state, arrived, newest_first=newest_first, page_items=page_items)
    ]
    # The first page of each stream is fetched here, in parallel.
    opened += in_parallel(lambda one: chain(list(islice(one, 1)), one), streams)
    # The index gives events with the same time in no order, and can list one under two states.
    arrival = attrgetter("metadata.arrived_at")
    for _, together in groupby(heapq.merge(*opened, key=arrival, reverse=newest_first), arrival):
        yield from sorted({event.key: event for event in together}.values(), key=_place, reverse=newest_first)


class EventPage(NamedTuple):
    events: list[StoredEvent]
    # The cursors of the pages on either side, where there are any. They are safe in a URL.
    older: str | None
    newer: str | None
    matches: dict[EventKey, Match]


def event_page(stack: Stack, selection: Selection, size: int, cursor: str | None = None) -> EventPage:
    """Without a cursor, return the newest events. The selection must name no ids and no resource."""
    direction, _, after = (cursor or "older").partition("_")
    is_older, rest = direction == "older", _from_cursor(selection, cursor) if cursor else selection
    found = list(find_matches(stack, rest, newest_first=is_older, limit=size + 1, after=after))
    has_more, matches = len(found) > size, {event.key: match for event, match in found if match}
    if not (is_older or has_more):
        return event_page(stack, selection, size)
    events = sorted((event for event, _ in found[:size]), key=_place, reverse=True)
    older = f"older_{_place(events[-1])}" if has_more else None
    return EventPage(events, older, f"newer_{_place(events[0])}" if after and events else None, matches)


def _from_cursor(selection: Selection, cursor: str) -> Selection:
    """Narrow a selection, so that the index is not read again up to the cursor."""
    with suppress(ValueError):
        direction, time, _, _ = cursor.split("_")
        if direction == "older":
            return selection._replace(until=min(from_iso(time) + timedelta.resolution, selection.until or END_OF_TIME))
        if direction == "newer":
            return selection._replace(since=max(from_iso(time), selection.since or EPOCH))
    raise WrongCall("That is not the address of a page of events: start again from the newest.")


def _place(event: StoredEvent) -> str:
    """An event's place in the listing by arrival. It never changes, and no two events share one."""
    return f"{sortable(event.metadata.arrived_at)}_{event.metadata.batch_index:05d}_{digest(*event.key)}"
