"""Checks that the inbox and the archive tell the same story of an event, and that neither was changed.

Only an erasure ever replaces an object of the archive, so any other second version or delete marker is a fault.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import StrEnum
from functools import lru_cache
from hashlib import sha256
from itertools import groupby
from typing import NamedTuple

import jiter

from grant_webhook.aws.archive import Erased, Gone, Record, RecordKey, record_key, request_key
from grant_webhook.aws.audit_log import lines_with
from grant_webhook.aws.bucket import ObjectVersion
from grant_webhook.aws.stack import Stack
from grant_webhook.events.audit import Action
from grant_webhook.events.event import Content, EventKey, EventMetadata, StoredEvent
from grant_webhook.events.lifecycle import TRANSITIONS, State
from grant_webhook.gate.mapping.claims import ERASED_EVENTS
from grant_webhook.gate.request import Envelope
from grant_webhook.gate.times import from_iso, iso

CLOCK_SKEW = timedelta(minutes=15)  # S3 refuses a caller whose clock is further off.

# These are set when an event arrives, and never change.
FIXED_FIELDS = (
    *("source", "event_id", "event_type", "resource_id", "sequence", "occurred_at", "received_at"),
    *("body_sha256", "fingerprint", "checksum", "verified_by", "origin", "payload_key", "stands_for"),
)
_BEFORE_ARCHIVING = (Action.FAILED, Action.RETRY_REQUESTED)
_REQUESTS_REMEMBERED = 256


class Result(StrEnum):
    PASSED = "passed"
    FAILED = "FAILED"
    ERASED = "not fully checked: erased"
    ERASING = "not fully checked: its erasure is unfinished"
    UNARCHIVED = "not fully checked: not yet archived"
    EXPIRED = "not fully checked: only the archive still has it"
    NO_REQUEST = "not fully checked: its request was erased"
    NO_HASH = "not fully checked: no hash was stored of its data as kept"


@dataclass
class Checked:
    """An event, as much of it as could be read, and what is wrong with it."""

    metadata: EventMetadata
    event: StoredEvent | None  # None if the inbox lacks it.
    content: Content | None = None
    payload: bytes | None = None  # After an erasure, the fields that were kept.
    duplicates: list[Record] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    doubt: Result | None = None

    @property
    def result(self) -> Result:
        return Result.FAILED if self.faults else self.doubt or Result.PASSED


class _Request(NamedTuple):
    faults: list[str]
    is_there: bool = False
    stored_at: datetime | None = None  # None if an erasure has written it again.


class Checker:
    def __init__(self, stack: Stack) -> None:
        self._stack, self._archive = stack, stack.archive
        self._remembered = lru_cache(_REQUESTS_REMEMBERED)(self._read_request)

    def check(self, metadata: EventMetadata, event: StoredEvent | None) -> Checked:
        """`event` must come from the table, since an index has no history."""
        checked = Checked(metadata, event)
        if metadata.batch_size:
            checked.doubt = Result.UNARCHIVED
            return checked
        versions = list(self._archive.record_versions(metadata.source, metadata.event_id))
        checked.faults += self.version_faults(versions)
        if event is None and self.has_expired(metadata):
            checked.doubt = Result.EXPIRED
        elif event is None:
            checked.faults.append("the archive has it, but its item in the inbox is missing or cannot be read")
        elif not is_state_recorded(event):
            checked.faults.append(f"its state is {event.state}, and its history does not say how it came to be")
        try:
            self._check_record(checked, [one for one in versions if one.key == record_key(metadata)])
            self._check_duplicates(checked, {RecordKey(one.key) for one in versions})
        except Erased as erased:
            self._check_erasure(checked, erased)
        except Gone as error:
            checked.faults.append(str(error))
        return checked

    def record(self, key: str) -> Record:
        """Raises Gone unless every part of it can be read, so that a garbled record is a fault and no crash."""
        record = self._archive.record(key)
        _, metadata, (envelope, payload) = record
        try:
            from_iso(metadata.occurred_at), metadata.arrived_at, record_key(metadata), (payload or "").encode()
            if envelope is not None:
                Envelope.from_json(envelope)
        except (ValueError, KeyError, TypeError, AttributeError):
            raise Gone(f"{key} cannot be read") from None
        return record

    def has_expired(self, metadata: EventMetadata) -> bool:
        age = self._stack.now() - metadata.arrived_at
        return metadata.ttl_seconds is not None and age.total_seconds() >= metadata.ttl_seconds

    def has_request(self, metadata: EventMetadata) -> bool:
        return self._request(metadata).is_there

    def version_faults(self, versions: Iterable[ObjectVersion]) -> Iterator[str]:
        for key, same_key in groupby(versions, lambda one: one.key):
            own = list(same_key)
            if deleted := [one.stored_at for one in own if one.is_delete_marker]:
                yield f"{key} was deleted at {iso(max(deleted))}"
            elif len(own) > 1 and not self.is_logged_erasure(own):
                yield f"{key} was written again at {iso(max(one.stored_at for one in own))}"

    def _check_record(self, checked: Checked, versions: list[ObjectVersion]) -> None:
        metadata, event = checked.metadata, checked.event
        if event and not versions and (excuse := self._why_no_record(event)):
            checked.doubt = excuse
            if event.content:
                checked.content, checked.payload = event.content, self._check_content(checked, metadata, event.content)
            return
        record = self.record(record_key(metadata))
        checked.faults += disagreements(metadata, record.metadata)
        if event and event.state is State.ERASED:
            checked.faults.append("the inbox says that it was erased, but the archive still has it")
            return
        if event and event.content not in (None, record.content):
            checked.faults.append("the inbox and the archive disagree on its content")
        checked.content, checked.payload = record.content, self._check_content(checked, metadata, record.content)
        # A forger who deletes the first version leaves only one, but S3 gives that one a later time.
        steps = [step for step in event.history if step["outcome"] not in _BEFORE_ARCHIVING] if event else []
        if steps:
            request_at = None if record.content.envelope else self._request(metadata).stored_at
            stored_at = max(filter(None, [request_at, *(one.stored_at for one in versions)]), default=None)
            if stored_at and stored_at > from_iso(steps[0]["at"]) + CLOCK_SKEW:
                checked.faults.append(f"the archive's copy dates from {iso(stored_at)}, after it had been dealt with")

    def _why_no_record(self, event: StoredEvent) -> Result | None:
        metadata = event.metadata
        if event.content and event.state in (State.PENDING, State.FAILED):
            return Result.UNARCHIVED
        if event.state is State.ERASED and len(event.history) == 1:  # It was erased before it could become an event.
            return Result.ERASED
        row = self._stack.inbox.get(EventKey.of(metadata.source, metadata.amends)) if metadata.amends else None
        return Result.ERASED if row and row.state is State.ERASED else None  # It matched a row that had been erased.

    def _check_content(self, checked: Checked, metadata: EventMetadata, content: Content) -> bytes:
        """Compare the request and the payload with their hashes, and return the payload."""
        if content.envelope:
            checked.faults += _body_faults(self._archive.envelope(metadata, content), metadata.body_sha256)
        else:
            request = self._request(metadata)
            checked.faults += request.faults
            checked.doubt = checked.doubt or (None if request.is_there else Result.NO_REQUEST)
        if metadata.payload_key:
            checked.faults += self.version_faults(self._archive.bucket.versions(metadata.payload_key))
        payload = self._archive.payload(metadata, content)
        actual = sha256(payload).hexdigest()
        expected = metadata.checksum or (metadata.payload_key or "").rpartition("/")[2].removesuffix(".json")
        if actual != metadata.body_sha256 and not (expected and actual.startswith(expected)):
            # A large request is stored once, perhaps under earlier rules for removing credentials.
            if expected and (metadata.payload_key or content != Content(None, None)):
                checked.faults.append("its data does not match the hash that was stored when it arrived")
            checked.doubt = checked.doubt or Result.NO_HASH
        return payload

    def _check_duplicates(self, checked: Checked, keys: set[RecordKey]) -> None:
        duplicates = sorted(key for key in keys if key.is_duplicate)
        last = checked.event and checked.event.last_copy
        if last and len(duplicates) < last.number:
            checked.faults.append(f"the archive has {len(duplicates)} of its {last.number} changed duplicates")
        for record in map(self.record, duplicates if checked.content else ()):
            if record.metadata.ignored == checked.metadata.ignored:
                self._check_content(checked, record.metadata, record.content)
                checked.duplicates.append(record)

    def _check_erasure(self, checked: Checked, erased: Erased) -> None:
        metadata, event, marked = checked.metadata, checked.event, erased.event
        checked.content, checked.payload, checked.duplicates = None, None, []
        if marked and marked.arrival == metadata.arrival:
            checked.faults += disagreements(metadata, marked)
            is_finished = event and event.state is State.ERASED and marked.ignored == metadata.ignored
            if is_finished and metadata.money != marked.money:
                checked.faults.append("the inbox and the archive disagree on its entry in the ledger")
            if erased.kept and marked.ignored == metadata.ignored:
                checked.payload = jiter.to_json(erased.kept)
        # An ignored event's own item may have expired, but the erasure has left one under its id.
        event = event or self._stack.inbox.get(EventKey.of(metadata.source, metadata.event_id))
        if event and event.state is State.ERASED:
            checked.doubt = Result.ERASED
        elif self.is_logged_erasure(list(self._archive.bucket.versions(erased.key))):
            checked.doubt = Result.ERASING
        else:
            checked.faults.append(f"{erased.key} is marked as erased, but no erasure is on record")

    def _request(self, metadata: EventMetadata) -> _Request:
        """Cached, since the events of a batch share one request."""
        return self._remembered(request_key(metadata), metadata.body_sha256, bool(metadata.checksum))

    def _read_request(self, key: str, body_sha256: str, is_expected: bool) -> _Request:
        """It may rightly be absent: 0.2.0 did not store a batch from which an erased event could not be cut."""
        versions = list(self._archive.bucket.versions(key))
        faults = list(self.version_faults(versions))
        try:
            envelope = self._archive.request(key)
        except Erased:
            return _Request(faults)
        except Gone as error:
            return _Request([*faults, str(error)] if versions or is_expected else faults)
        is_cut = ERASED_EVENTS in envelope.removed
        stored_at = None if is_cut else max((one.stored_at for one in versions), default=None)
        return _Request([*faults, *_body_faults(envelope, body_sha256)], True, stored_at)

    def is_logged_erasure(self, versions: list[ObjectVersion]) -> bool:
        """Whether the audit log says that an erasure wrote the latest of these versions."""
        if not (latest := next((one for one in versions if one.is_latest), None)):
            return False
        lines = lines_with(self._stack, latest.key, latest.stored_at - CLOCK_SKEW, latest.stored_at + CLOCK_SKEW)
        return any(line.get("version") == latest.id for line in lines)


def disagreements(in_inbox: EventMetadata, archived: EventMetadata) -> list[str]:
    names = [name for name in FIXED_FIELDS if getattr(in_inbox, name) != getattr(archived, name)]
    # An earlier release could add or drop the id of an imported row. A chain of amendments is given its first id.
    if bool(in_inbox.amends) != bool(archived.amends) and not (in_inbox.amends_a_row or archived.amends_a_row):
        names.append("amends")
    if archived.is_ledger_entry and not archived.stands_for and in_inbox.money != archived.money:
        names.append("entry in the ledger")
    return [f"the inbox and the archive disagree on its {', '.join(names)}"] if names else []


def is_state_recorded(event: StoredEvent) -> bool:
    """Whether the last step of its history leads to its state."""
    ways_there = {rule.logged_as for (_, new), rule in TRANSITIONS.items() if new is event.state}
    if event.state is State.DUPLICATE:  # Only an earlier release made this step.
        ways_there = {Action.MATCHED}
    outcomes = [step["outcome"] for step in event.history]
    if event.metadata.left_behind:  # 0.3.0 retracted such an event, though it is genuine.
        outcomes = [outcome for outcome in outcomes if outcome != Action.RETRACTED]
    return event.state is State.PENDING or not ways_there.isdisjoint(outcomes[-1:])


def _body_faults(envelope: Envelope, body_sha256: str) -> list[str]:
    """The hash is of the body as it arrived, so it does not fit one from which a credential or an event was cut."""
    is_sound = envelope.is_body_altered or sha256(envelope.request.body).hexdigest() == body_sha256
    return [] if is_sound and envelope.body_sha256 == body_sha256 else ["its request does not match its hash"]
