"""The events that we have of a source, as far as they bear on the rows of one file."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from functools import partial
from typing import NamedTuple

from grant_webhook.aws.archive import Erased, Gone, RecordKey
from grant_webhook.aws.connection import in_parallel
from grant_webhook.aws.stack import Stack
from grant_webhook.events.audit import trace
from grant_webhook.events.event import StoredEvent, is_made_up
from grant_webhook.events.lifecycle import State
from grant_webhook.events.order import Watermark, is_left_behind
from grant_webhook.gate.times import Span, from_iso
from grant_webhook.importing.mapping import MappedRow
from grant_webhook.lookup.events import find, payload_if_kept
from grant_webhook.lookup.selection import Selection
from grant_webhook.operations.plan import ShowProgress
from grant_webhook.pipeline.resource import Resource
from grant_webhook.rows.matching import fields_of, id_key, imported_id, match_key

_SAME_SEQUENCE = "it has the same resource and sequence"
_SAME_TIME = "it has the same resource, type and time"
_RECORDS_ID = "it is about a record with this row's id, so the file may not have event ids: see --match"
_NOT_COMPARABLE = "it is about the same resource, and cannot be compared by this --match"
_SAME_AS_ERASED = "it was erased, and has the same type and time"


class Known(NamedTuple):
    event: StoredEvent
    time: datetime
    is_opaque: bool  # This --match cannot compare it: it was erased, lacks a field, or was imported under another.
    payload: bytes | None  # If it has been read already.

    @property
    def id(self) -> str:
        return self.event.metadata.event_id

    @property
    def is_erased(self) -> bool:
        return self.event.state is State.ERASED


class KnownEvents:
    def __init__(self, stack: Stack, source: str, match: Sequence[str]) -> None:
        self._stack = stack
        self._source = source
        self._match = match
        self._seen: set[tuple[str, bool]] = set()  # The trace of each event's id, and whether it was ignored.
        self._by_key = defaultdict[str, list[Known]](list)
        self._watermarks: dict[str, Watermark] = {}  # By resource.
        self.events: list[Known] = []
        self.matched: set[str] = set()  # The ids of those that a row has matched.
        self.match_fields_found: bool | None = None  # In any signed event. None until one has been read.

    def read(self, keys: set[str], resources: set[str], span: Span, progress: ShowProgress) -> list[Known]:
        """Keep the events that have one of these keys or resources, or are in the span. Return those that are new."""
        found = []
        for event, payload in progress(self._unread(), "stored events read"):
            own, time = event.metadata, from_iso(event.metadata.occurred_at)
            self._seen.add((trace(own.event_id), own.ignored))
            fields = fields_of(payload) if payload else {}
            key = match_key(self._match, own, fields) if payload else None
            if payload and not is_made_up(own.event_id):
                self.match_fields_found = self.match_fields_found or key is not None
            shared = keys & {key, id_key(own.event_id), id_key(own.amends or "")}
            if _takes_its_id(event) and (shared or own.resource_id in resources or span[0] <= time < span[1]):
                own_keys = key, match_key(self._match, own, fields, str.casefold)  # 0.3.0 ignored the case of ids.
                is_matched_otherwise = is_made_up(own.event_id) and all(
                    own.event_id != imported_id(one or "") for one in own_keys
                )
                is_opaque = is_matched_otherwise or (bool(self._match) and key is None)
                known = Known(event, time, is_opaque, payload if shared else None)
                found.append(known)
                for one in shared:
                    self._by_key[one].append(known)
        self.events += found
        return found

    def match(self, keys: Iterable[str]) -> list[Known]:
        """Return the events with any of these keys, and note that the file has them."""
        found = {known.id: known for key in keys for known in self._by_key.get(key, ())}
        self.matched.update(found)
        return list(found.values())

    def lookalikes(self, rows: Iterable[MappedRow]) -> Iterator[tuple[MappedRow, Known, str]]:
        """Each row that may be a stored event although it matched none, with that event and the reason."""
        index: dict[tuple[object, ...], Known] = {}  # Each key is a reason, and the values that a row must share.
        unmatched = (known for known in self.events if known.id not in self.matched)
        for known in sorted(unmatched, key=lambda known: known.is_erased):  # An erased one prevails.
            own = known.event.metadata
            if own.resource_id:
                index[_RECORDS_ID, own.resource_id] = known
                if known.is_opaque:
                    index[_NOT_COMPARABLE, own.resource_id] = known
                if own.sequence is not None and self._holds_its_number(known):
                    index[_SAME_SEQUENCE, own.resource_id, own.sequence] = known
                else:
                    index[_SAME_TIME, own.resource_id, own.sequence, own.event_type, known.time] = known
            elif known.is_opaque and known.is_erased:
                index[_SAME_AS_ERASED, own.sequence, own.event_type, known.time] = known
        for row in rows:
            event = row.event
            keys = (
                (_SAME_SEQUENCE, event.resource_id, event.sequence),
                (_SAME_TIME, event.resource_id, event.sequence, event.event_type, event.occurred_at),
                (_RECORDS_ID, event.event_id),
                (_NOT_COMPARABLE, event.resource_id),  # Of any type: another payload version may have renamed it.
                (_SAME_AS_ERASED, event.sequence, event.event_type, event.occurred_at),
            )
            if key := next((key for key in keys if key in index), None):
                yield row, index[key], key[0]

    def _holds_its_number(self, known: Known) -> bool:
        """A restart frees the old numbers, and a retraction frees the mistake's."""
        own = known.event.metadata
        if own.order_by != "sequence" or known.event.state is State.RETRACTED:
            return known.event.state is not State.RETRACTED
        if own.group not in self._watermarks:
            self._watermarks[own.group] = Resource.of(self._stack, own).stored_watermark
        return not is_left_behind(own, self._watermarks[own.group])

    def _unread(self) -> Iterator[tuple[StoredEvent, bytes | None]]:
        """The inbox's events, and then those that have expired from it. Payloads are read only to match by them."""
        stack, seen = self._stack, self._seen

        def with_payload(event: StoredEvent) -> tuple[StoredEvent, bytes | None]:
            is_needed = self._match and _takes_its_id(event) and event.state is not State.ERASED
            return event, payload_if_kept(stack, event) if is_needed else None

        each = in_parallel if self._match else map
        listed = find(stack, Selection(source=self._source, states=tuple(State)))
        unread = (event for event in listed if (trace(event.key.event_id), event.metadata.ignored) not in seen)
        yield from each(with_payload, unread)
        keys = (RecordKey(stored.key) for stored in stack.archive.record_objects(self._source))
        unseen = (key for key in keys if seen.isdisjoint([(key.folder, False), (key.folder, True)]))
        expired = in_parallel(partial(_from_archive, stack), (key for key in unseen if not key.is_duplicate))
        yield from each(with_payload, filter(None, expired))


def _takes_its_id(event: StoredEvent) -> bool:
    """An ignored event does not use up its id, unless it was erased."""
    is_ours = event.metadata.batch_size or event.metadata.is_ledger_entry
    return not is_ours and (not event.metadata.ignored or event.state is State.ERASED)


def _from_archive(stack: Stack, key: str) -> StoredEvent | None:
    try:
        _, metadata, content = stack.archive.record(key)
    except Erased as erased:
        return erased.event and StoredEvent(erased.event, State.ERASED, "")
    except Gone:
        return None
    return StoredEvent(metadata, State.QUEUED, metadata.arrival, content=content)
