"""The events that we have of a source, as far as they bear on the rows of one file."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from grant_webhook.aws.archive import Erased, Gone, RecordKey
from grant_webhook.aws.connection import in_parallel
from grant_webhook.aws.stack import Stack
from grant_webhook.events.audit import trace
from grant_webhook.events.event import StoredEvent
from grant_webhook.events.lifecycle import State
from grant_webhook.gate.mapping.mapper import Event
from grant_webhook.gate.times import Span, from_iso
from grant_webhook.importing.matching import fields_of, id_key, imported_id, is_imported_id, match_key
from grant_webhook.operations.plan import ShowProgress
from grant_webhook.records.listing import find, payload_if_kept
from grant_webhook.records.selection import Selection


class Known(NamedTuple):
    event: StoredEvent
    time: datetime
    is_opaque: bool  # It was erased, lacks a field of this `--match`, or was imported under another.
    payload: bytes | None  # If it has been read already.

    @property
    def id(self) -> str:
        return self.event.metadata.event_id

    @property
    def is_erased(self) -> bool:
        return self.event.state is State.ERASED


class KnownEvents:
    def __init__(self, stack: Stack, source: str, match: Sequence[str]) -> None:
        self._stack, self._source, self._match = stack, source, match
        self._listed: set[tuple[str, bool]] = set()  # The trace of each event's id, and whether it was ignored.
        self._by_key = defaultdict[str, list[Known]](list)
        self.events: list[Known] = []
        self.last_found: list[Known] = []  # By the latest `read`.
        self.matched: set[str] = set()
        self.have_match_fields: set[bool] = set()  # Of the signed events.

    def read(self, keys: set[str], resources: set[str], span: Span, progress: ShowProgress) -> None:
        """Keep the events that have one of these keys or resources, or are in the span. A second run adds to them."""
        self.last_found = []
        for event, payload in progress(self._unread(), "stored events read"):
            own, time = event.metadata, from_iso(event.metadata.occurred_at)
            self._listed.add((trace(own.event_id), own.ignored))
            key = match_key(self._match, own, fields_of(payload)) if payload else None
            if payload and not is_imported_id(own.event_id):
                self.have_match_fields.add(key is not None)
            shared = [one for one in (key, id_key(own.event_id), id_key(own.amends or "")) if one and one in keys]
            if _counts(event) and (shared or own.resource_id in resources or span[0] <= time < span[1]):
                is_matched_otherwise = is_imported_id(own.event_id) and own.event_id != imported_id(key or "")
                is_opaque = is_matched_otherwise or (bool(self._match) and key is None)
                self.last_found.append(Known(event, time, is_opaque, payload if shared else None))
                for one in shared:
                    self._by_key[one].append(self.last_found[-1])
        self.events += self.last_found

    def match(self, keys: Iterable[str]) -> list[Known]:
        """Return the events with any of these keys, and note that the file has them."""
        found = {known.id: known for key in keys for known in self._by_key.get(key, ())}
        self.matched.update(found)
        return list(found.values())

    def lookalikes(self, rows: Iterable[Event]) -> Iterator[tuple[str, Known] | None]:
        """For each row, an event that no row has matched and that it may be all the same, after the reason."""
        numbered, timed, of_resource, opaque = (dict[object, Known]() for _ in range(4))
        unmatched = (known for known in self.events if known.id not in self.matched)
        for known in sorted(unmatched, key=lambda known: known.is_erased):  # An erased one prevails.
            own = known.event.metadata
            if own.resource_id and own.sequence is not None and known.event.state is not State.RETRACTED:
                numbered[own.resource_id, own.sequence] = known
            elif own.resource_id or (known.is_opaque and known.is_erased):
                timed[own.resource_id, own.sequence, own.event_type, known.time] = known
            if own.resource_id:
                of_resource[own.resource_id] = known
            if own.resource_id and known.is_opaque:
                opaque[own.resource_id] = known
        for event_id, kind, time, sequence, resource, *_ in rows:
            found = {
                "has the same resource and sequence": numbered.get((resource, sequence)),
                "has the same resource, type and time": timed.get((resource or "", sequence, kind, time)),
                "is about a record with this row's id, so the file may not have event ids: see --match": (
                    of_resource.get(event_id)
                ),
                # Types are not compared, because another payload version may have another name for the same one.
                "is about the same resource, and cannot be compared by this --match": opaque.get(resource),
                "was erased, and has the same type and time": timed.get((None, sequence, kind, time)),
            }
            yield next(((reason, one) for reason, one in found.items() if one), None)

    def _unread(self) -> Iterator[tuple[StoredEvent, bytes | None]]:
        """The inbox's events, and then those that have expired from it. Payloads are read only to match by them."""
        stack, listed = self._stack, self._listed

        def with_payload(event: StoredEvent) -> tuple[StoredEvent, bytes | None]:
            is_needed = self._match and _counts(event) and event.state is not State.ERASED
            return event, payload_if_kept(stack, event) if is_needed else None

        def with_payloads(events: Iterable[StoredEvent]) -> Iterator[tuple[StoredEvent, bytes | None]]:
            return in_parallel(with_payload, events) if self._match else map(with_payload, events)

        events = find(stack, Selection(source=self._source, states=tuple(State)))
        yield from with_payloads(one for one in events if (trace(one.key.event_id), one.metadata.ignored) not in listed)
        keys = (RecordKey(stored.key) for stored in stack.archive.record_objects(self._source))
        unlisted = (key for key in keys if listed.isdisjoint([(key.folder, False), (key.folder, True)]))
        expired = (key for key in unlisted if not key.is_duplicate)
        yield from with_payloads(filter(None, in_parallel(lambda key: _from_archive(stack, key), expired)))


def _counts(event: StoredEvent) -> bool:
    """An ignored event does not use up its id, unless it was erased."""
    return not event.metadata.batch_size and (not event.metadata.ignored or event.state is State.ERASED)


def _from_archive(stack: Stack, key: str) -> StoredEvent | None:
    try:
        _, metadata, content = stack.archive.record(key)
    except Erased as erased:
        return erased.event and StoredEvent(erased.event, State.ERASED, "")
    except Gone:
        return None
    return StoredEvent(metadata, State.QUEUED, metadata.arrival, content=content)
