"""Stores the events of a delivery, with one conditional put for each. If an id is taken, the event is a duplicate.

A duplicate is stored in two cases. Its body differs from the last: see `_keep_duplicate`. Or its id is a hash of its
content, and the resource has changed back to that state: see `events.returning`.
"""

from collections import defaultdict
from collections.abc import Callable, Collection
from datetime import datetime
from hashlib import sha256
from typing import NamedTuple

import jiter

from grant_webhook.aws.connection import AwsError, in_parallel
from grant_webhook.aws.notices import Notice, NoticeKind
from grant_webhook.aws.stack import Stack
from grant_webhook.events import audit
from grant_webhook.events.event import Content, EventMetadata, Hold, LastCopy, Origin, StoredEvent, digest
from grant_webhook.events.lifecycle import State
from grant_webhook.events.order import position
from grant_webhook.events.returning import LastArrival, Run, amendment_id, is_repeat, number_runs, returned_id
from grant_webhook.gate.auth.credentials import age_seconds
from grant_webhook.gate.formats.json import parse_json
from grant_webhook.gate.mapping.fields import without_varying
from grant_webhook.gate.mapping.mapper import Event
from grant_webhook.gate.outcome import Outcome
from grant_webhook.gate.request import Envelope
from grant_webhook.gate.source import Source
from grant_webhook.gate.times import from_iso, iso
from grant_webhook.gate.verdict import Passed

# With the metadata, the keys and the history, these fit an item's 400 KB.
_MAX_INLINE_ENVELOPE_BYTES = 300_000
_MAX_INLINE_PAYLOAD_BYTES = 64_000
_MAX_COPIES = 50  # So that two captured requests, sent in turn, cannot fill the archive.

IN_THE_ARCHIVE = b"null"  # What an item has in place of an envelope that is stored elsewhere.


class Admitted(NamedTuple):
    outcome: Outcome
    event_id: str  # As stored. A state that returned has an id of its own.


class Admission:
    """One attempt to store a delivery. An AWS error becomes the outcome ERR_UNAVAILABLE."""

    def __init__(
        self,
        stack: Stack,
        source: Source,
        passed: Passed,
        origin: Origin = Origin.SENDER,
        *,
        batch_id: str | None = None,
        complete: Callable[[EventMetadata], EventMetadata] = lambda metadata: metadata,
        record: Callable[..., None] = audit.record,
    ) -> None:
        """With the `batch_id` of an earlier attempt, what that attempt stored counts as new, and not as duplicates.

        `complete` adds to each event's metadata what only the caller knows.
        """
        self._stack = stack
        self._source = source
        self._passed = passed
        self._envelope = passed.envelope
        self._origin = origin
        self._batch_id = batch_id
        self._complete = complete
        self._record = record
        self._inline = _inline_envelope(passed)
        self._erased: Collection[str] = ()
        self._runs: dict[int, Run] = {}
        self.failure: AwsError | None = None  # After one, the rest of a batch does not wait to fail too.

    def run(self, part: range | None = None, last_put_at: datetime | None = None) -> list[Admitted]:
        """Store all the events, or a part of them. No put of a batch starts after `last_put_at`."""
        part = range(len(self._passed.events)) if part is None else part
        try:
            self._archive_request(part)
            self._number_runs(part)
        except AwsError as error:
            self.failure = error
        return list(in_parallel(lambda index: self._admit(index, last_put_at if len(part) > 1 else None), part))

    def run_or_raise(self, part: range | None = None) -> list[Admitted]:
        admitted = self.run(part)
        if self.failure:
            raise self.failure
        return admitted

    def _archive_request(self, part: range) -> None:
        """Archive a request that does not fit an item, and find which of its events were erased."""
        stack, source, (envelope, events, faults) = self._stack, self._source, self._passed
        if self._inline is IN_THE_ARCHIVE and part.start == 0:
            ids = None if faults else [event.event_id for event in events]
            _, self._erased = stack.archive.put_request(source, envelope, ids)
        else:  # An ignored event has a key of its own. For any other, the put finds that the id is taken.
            ignored = [events[index].event_id for index in part if events[index].ignored]
            self._erased = stack.archive.erased_among(source.name, ignored)

    def _number_runs(self, part: range) -> None:
        """Find the run of each event whose id is a hash of its content."""
        by_resource = defaultdict(list)
        for index, event in enumerate(self._passed.events):
            if event.id_is_content and not event.ignored:
                by_resource[event.resource_id].append(index)
        wanted = [indexes for indexes in by_resource.values() if any(index in part for index in indexes)]
        for runs in in_parallel(self._record_arrival, wanted):
            self._runs.update(runs)

    def _record_arrival(self, indexes: list[int]) -> dict[int, Run]:
        """Store that these events of one resource have arrived, and return their runs.

        This goes before the puts. After a crash between them, a state is then sent twice and not lost.
        """
        marks, name, arrival = self._stack.marks, self._source.name, self._envelope.request.received_at
        ids = [self._passed.events[index].event_id for index in indexes]
        resource_id, signed_at = self._passed.events[indexes[0]].resource_id, self._signed_at()
        while True:  # Each lost race is another delivery's win, so this ends.
            stored = marks.last_arrival(name, resource_id)
            last = stored or LastArrival()
            may_be_new = signed_at is None or signed_at > last.signed_at  # Any other may be a captured request.
            if may_be_new and is_repeat(last, ids) and self._dated_event_came(resource_id, last.at):
                last = last._replace(delivery="", last_id="", last_run=last.last_run + 1)  # That ended the run.
            runs, new = number_runs(last, ids, arrival, signed_at, is_answered=self._origin is Origin.SENDER)
            if new == stored or marks.save_arrival(name, resource_id, stored, new):
                return dict(zip(indexes, runs, strict=True))

    def _dated_event_came(self, resource_id: str | None, since: datetime) -> bool:
        """Whether a dated event arrived between `since` and this delivery, as a restoration does between two deletions.

        The reply to a dated event makes only one call, so it leaves no `LastArrival`.
        """
        return resource_id is not None and any(
            other.is_dated and since < other.arrived_at < self._envelope.request.received_at
            for other in self._stack.inbox.latest_of_resource(self._source.name, resource_id)
            if not (other.is_imported or other.amends or other.ignored)
        )

    def _signed_at(self) -> float | None:
        """When the sender signed the request, in Unix seconds. None if that is unknown, or its clock was wrong."""
        source, request = self._source, self._envelope.request
        age = age_seconds(source.timestamp, request) if source.signs_time else None
        if age is None or abs(age) > _replay_window(self._stack, source):
            return None
        return round(request.received_at.timestamp() - age, 3)

    def _admit(self, index: int, last_put_at: datetime | None) -> Admitted:
        admitted = Admitted(Outcome.ERR_UNAVAILABLE, self._passed.events[index].event_id)
        if last_put_at and self._stack.now() > last_put_at:
            self.failure = self.failure or AwsError("dynamodb", "PutItem", "OutOfTime")
        try:
            if not self.failure:
                admitted = self._store(index)
        except AwsError as error:
            self.failure = error
        detail = str(self.failure) if admitted.outcome is Outcome.ERR_UNAVAILABLE else None
        origin = None if self._origin is Origin.SENDER else str(self._origin)
        self._record(
            admitted.outcome, self._source.name, admitted.event_id, self._envelope, detail=detail, origin=origin
        )
        return admitted

    def _store(self, index: int) -> Admitted:
        stack, event = self._stack, self._passed.events[index]
        repeated = Outcome.IGNORED if event.ignored else Outcome.DUPLICATE
        if event.event_id in self._erased:
            return Admitted(repeated, event.event_id)

        run = self._runs.get(index, Run(1))
        metadata = self._metadata(index, event, run)
        payload = None if event.payload == self._envelope.request.body else event.payload
        if payload and len(payload) > _MAX_INLINE_PAYLOAD_BYTES:
            key = stack.archive.put_payload(metadata.source, event.event_id, payload)
            metadata, payload = metadata._replace(payload_key=key), None

        holder = stack.inbox.add(metadata, self._inline, payload)
        if holder and has_returned(holder, run):
            # It could as well be a captured request or a retry. With no resource, what came between may be unrelated.
            is_doubtful = self._source.signs_no_time or run.may_be_a_retry or event.resource_id is None
            hold = Hold.RETURNED if is_doubtful else None
            metadata = metadata._replace(event_id=returned_id(event.event_id, metadata.run), hold=hold)
            holder = stack.inbox.add(metadata, self._inline, payload)
        if holder is None:
            return Admitted(Outcome.IGNORED if event.ignored else Outcome.ACCEPTED, metadata.event_id)
        first = holder.metadata
        last = holder.last_copy or LastCopy(0, first.body_sha256)
        if metadata.body_sha256 != last.body_sha256 and holder.state is not State.ERASED:
            self._keep_duplicate(metadata._replace(copy=min(last.number + 1, _MAX_COPIES)), payload, first, last)
        return Admitted(repeated, metadata.event_id)

    def _keep_duplicate(self, copy: EventMetadata, payload: bytes | None, first: EventMetadata, last: LastCopy) -> None:
        """Archive a copy whose body differs from the last. With `event.amend`, send a change on. Without, report it."""
        content = Content(jiter.from_json(self._inline), payload.decode() if payload else None)
        key = self._stack.archive.put_duplicate(copy, content)
        newest_hash = last.payload_hash or first.payload_hash
        newest_at, occurred_at = from_iso(last.occurred_at or first.occurred_at), from_iso(copy.occurred_at)
        # A batch's body can differ where this event of it does not.
        is_same_payload = copy.checksum and copy.checksum == (last.checksum if last.number else first.checksum)
        # Imported history never has the hash of its signed delivery, so a retry of it would pass for a change.
        can_compare = (newest_hash or (copy.is_dated and occurred_at > newest_at)) and not first.is_history
        # An amendment outranks its original, so one with a lower sequence would outrank newer events too.
        is_lower = copy.order_by == "sequence" and copy.position < first.position and occurred_at >= newest_at
        if copy.payload_hash and can_compare and last.number != _MAX_COPIES and not is_lower:
            if copy.payload_hash != newest_hash and occurred_at >= newest_at:
                amendment = copy._replace(event_id=amendment_id(copy), amends=first.amends or first.event_id, copy=1)
                self._stack.inbox.add(amendment, self._inline, payload)
                last = last._replace(payload_hash=copy.payload_hash, occurred_at=copy.occurred_at)
        elif not (copy.ignored or is_same_payload):
            self._stack.notices.add(Notice.about(NoticeKind.DIFFERS, copy, key))
        last = last._replace(number=copy.copy, body_sha256=copy.body_sha256, checksum=copy.checksum or "")
        self._stack.inbox.note_copy(copy.key, last)

    def _metadata(self, index: int, event: Event, run: Run) -> EventMetadata:
        arrival = digest(self._batch_id, event.event_id, str(index))[:16] if self._batch_id else self._stack.new_id()
        metadata = metadata_of(self._stack, self._source, self._envelope, event, arrival, index)
        metadata = metadata._replace(origin=self._origin)
        if metadata.is_imported:  # Its signed delivery can come at any time.
            metadata = metadata._replace(ttl_seconds=None, is_history=not self._source.to)
        if self._source.event.amend and not event.ignored:
            steady = without_varying(parse_json(event.payload).value, self._source.event.varies)
            metadata = metadata._replace(payload_hash=sha256(jiter.to_json(steady)).hexdigest()[:16])
        # Sending a delayed event could leave the application on a state that its sender has since left.
        hold = Hold.UNDONE if run.is_undone and event.resource_id is not None else None
        return self._complete(metadata._replace(run=run.number or 0, hold=hold))


def metadata_of(
    stack: Stack, source: Source, envelope: Envelope, event: Event, arrival: str, index: int = 0
) -> EventMetadata:
    # An id must be remembered for as long as its request is fresh, which is twice this window.
    window = _replay_window(stack, source)
    # An id that is made from the content never expires, or a state that returned would get its first id again.
    may_expire = source.replay_is_harmless and not event.id_is_content
    ttl_seconds = max(stack.settings.id_lifetime_seconds, 2 * window) if may_expire else None
    return new_metadata(source, envelope, event, arrival, index, ttl_seconds)


def new_metadata(
    source: Source, envelope: Envelope, event: Event, arrival: str, index: int = 0, ttl_seconds: int | None = None
) -> EventMetadata:
    is_the_body = event.payload == envelope.request.body and not envelope.is_body_altered
    return EventMetadata(
        source=source.name,
        **event.canonical(),
        received_at=iso(envelope.request.received_at),
        body_sha256=envelope.body_sha256,
        fingerprint=envelope.fingerprint,
        verified_by=envelope.verified_by,
        arrival=arrival,
        ignored=event.ignored,
        position=position(source.order.by, event.sequence, event.occurred_at, event.stage),
        batch_index=index,
        order_by=source.order.by,
        withhold_late=source.order.late == "withhold" and source.order.by != "none",
        own_queue=source.own_queue,
        ttl_seconds=ttl_seconds,
        payload_key=None,
        stage=event.stage,
        checksum=None if is_the_body else sha256(event.payload).hexdigest()[:32],
        claimed_at=iso(event.claimed_at) if event.claimed_at else None,
    )


def has_returned(holder: StoredEvent, run: Run) -> bool:
    """Whether a copy of a stored event is a new change back to that state, and not a retry."""
    return run.number is not None and run.number > max(holder.metadata.run, 1) and holder.state is not State.ERASED


def _replay_window(stack: Stack, source: Source) -> int:
    return source.timestamp.window_seconds or stack.settings.replay_window_seconds


def _inline_envelope(passed: Passed) -> bytes:
    """The envelope to store on the event's own item, if the delivery is one small event."""
    envelope, events, faults = passed
    if len(events) > 1 or faults or len(envelope.request.body) > _MAX_INLINE_ENVELOPE_BYTES:
        return IN_THE_ARCHIVE
    document = jiter.to_json(envelope.to_json())
    return document if len(document) <= _MAX_INLINE_ENVELOPE_BYTES else IN_THE_ARCHIVE
