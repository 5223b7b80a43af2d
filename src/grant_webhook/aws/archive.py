"""The archive: every authentic delivery, locked for the retention period. docs/formats.md describes its objects."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from hashlib import sha256
from typing import Any, NamedTuple, Self

import jiter

from grant_webhook.aws.bucket import Bucket, ObjectVersion, StoredObject
from grant_webhook.aws.inbox import Inbox
from grant_webhook.events import audit
from grant_webhook.events.audit import trace
from grant_webhook.events.event import ERASED, Content, EventKey, EventMetadata, StoredEvent
from grant_webhook.events.lifecycle import UNFINISHED, State
from grant_webhook.events.returning import version_id
from grant_webhook.gate.formats.json import on_one_line, with_payload
from grant_webhook.gate.mapping.claims import ERASED_EVENTS, claimed_ids, without_events
from grant_webhook.gate.request import Envelope
from grant_webhook.gate.source import DOCTOR, Source
from grant_webhook.gate.times import from_iso, iso


class Erasure(NamedTuple):
    at: datetime
    caller: str
    reason: str

    def marker(self, metadata: EventMetadata | None = None, kept: Mapping[str, Any] | None = None) -> bytes:
        """What takes the place of an erased object. `kept` is what stays of its payload."""
        note = jiter.to_json(self._asdict() | {"at": iso(self.at)})
        event = metadata.to_json() if metadata else b"null"
        return b'%b%b,"event":%b,"kept":%b}' % (ERASED, note, event, jiter.to_json(kept or {}))


_ERASURE_CHECK = "erasure-check"

IMPORT_METHOD = "IMPORT"  # The method in the envelope of an imported event, which had no request.


class ArchivedRow(NamedTuple):
    """A row that was erased has only its number. So has one that could not be mapped, since it cannot be redacted."""

    number: int
    event_ids: tuple[str, ...] = ()  # The events that it became, or that it matched.
    headers: Mapping[str, str] = {}
    payload: bytes | None = None

    def to_json(self) -> bytes:
        fields = {"format": 1, "row": self.number, "event_ids": self.event_ids, "headers": self.headers}
        return with_payload(fields, self.payload and on_one_line(self.payload))

    @classmethod
    def from_json(cls, line: bytes) -> Self:
        stored = jiter.from_json(line, float_mode="lossless-float")
        payload = None if stored["payload"] is None else jiter.to_json(stored["payload"])
        return cls(stored["row"], tuple(stored["event_ids"]), stored["headers"], payload)


class Gone(Exception):
    """The content was erased, is not in the archive, or cannot be read."""


class Erased(Gone):
    def __init__(self, key: str, marker: bytes) -> None:
        super().__init__(f"{key} was erased")
        self.key = key
        self._marker = marker

    @property
    def event(self) -> EventMetadata | None:
        """The event that the marker stands for. The marker of a request has none."""
        stored = jiter.from_json(self._marker)["event"]
        return EventMetadata.from_json(stored) if stored else None

    @property
    def kept(self) -> dict[str, Any]:
        """What the erasure left of the payload."""
        return dict(jiter.from_json(self._marker, float_mode="lossless-float").get("kept", {}))


class RecordKey(str):
    """The key of a record, which tells a little about it without a read."""

    __slots__ = ()

    @property
    def source(self) -> str:
        return self.split("/")[1]

    @property
    def folder(self) -> str:
        """The trace of its event's id."""
        return self.split("/")[2]

    @property
    def is_duplicate(self) -> bool:
        return "/duplicate-" in self


class Record(NamedTuple):
    """An event as it was archived, or a duplicate of it whose body differed."""

    key: str
    metadata: EventMetadata
    content: Content

    @property
    def is_duplicate(self) -> bool:
        return RecordKey(self.key).is_duplicate


class Archive:
    def __init__(self, bucket: Bucket, inbox: Inbox) -> None:
        self.bucket = bucket
        self._inbox = inbox

    # Writing. Nothing is ever overwritten, and `_put` keeps an erased event from being stored again.

    def put_record(self, metadata: EventMetadata, content: Content) -> None:
        """This alone needs no check, since an erasure has put its marker under the same key."""
        self.bucket.put_once(record_key(metadata), _record(metadata, content))

    def put_duplicate(self, metadata: EventMetadata, content: Content) -> str:
        """Store a copy whose body differs from that of the first, and return its key."""
        key = f"{_folder('events', metadata.source, metadata.event_id)}duplicate-{version_id(metadata, None)}.json"
        body = _record(metadata, content)
        self._put(key, metadata.source, [metadata.event_id], lambda erased: None if erased else body)
        return key

    def put_payload(self, source: str, event_id: str, payload: bytes) -> str:
        key = f"{_folder('payloads', source, event_id)}{sha256(payload).hexdigest()}.json"
        self._put(key, source, [event_id], lambda erased: None if erased else payload)
        return key

    def put_request(
        self, source: Source, envelope: Envelope, ids: Collection[str] | None = None
    ) -> tuple[Envelope | None, Collection[str]]:
        """Return what was kept of it, and the ids of its erased events. `ids` spares reading the body again."""

        def without(erased: Collection[str]) -> Envelope | None:
            return without_events(source, envelope, lambda claim: claim.event_id in erased) if erased else envelope

        ids = claimed_ids(source, envelope.request) if ids is None else ids
        erased = self._put(request_key(envelope), source.name, ids, lambda erased: _request(without(erased)))
        return without(erased), erased

    def put_imported_rows(self, source: str, file_sha256: str, rows: Sequence[ArchivedRow]) -> None:
        """Store one part of an imported file. The same rows give the same key, so a second import adds nothing."""

        def without(erased: Collection[str]) -> bytes:
            return _lines(ArchivedRow(row.number) if set(row.event_ids) & set(erased) else row for row in rows)

        name = f"{file_sha256}/{rows[0].number:09d}-{sha256(_lines(rows)).hexdigest()[:16]}.jsonl"
        self._put(_folder("imports", source) + name, source, (one for row in rows for one in row.event_ids), without)

    def erased_among(self, source: str, event_ids: Iterable[str]) -> dict[str, StoredEvent]:
        keys = (EventKey.of(source, event_id, ignored=ignored) for event_id in event_ids for ignored in (False, True))
        return {key.event_id: event for key, event in self._inbox.get_many(keys).items() if event.state is State.ERASED}

    def _put(
        self, key: str, source: str, event_ids: Iterable[str], without: Callable[[Collection[str]], bytes | None]
    ) -> Collection[str]:
        """Store the body that `without` makes from the ids that were erased, or else a marker. Return those ids."""
        erased = self.erased_among(source, event_ids)
        if (body := without(erased)) is None:
            step = next(iter(erased.values())).history[-1]
            body = Erasure(from_iso(step["at"]), step.get("caller", ""), step.get("detail", "")).marker()
        self.bucket.put_once(key, body)
        return erased

    # Each of these raises Gone if what it needs was erased.

    def record(self, key: str) -> Record:
        with self._parsed(key) as stored:
            return Record(key, EventMetadata.from_json(stored["event"]), Content(stored["envelope"], stored["payload"]))

    def content(self, event: StoredEvent) -> Content:
        if event.state in UNFINISHED and not (event.content or event.history):  # It is from an index.
            event = self._inbox.get(event.key) or event
        return event.content or self.record(record_key(event.metadata)).content

    def payload_of(self, event: StoredEvent) -> bytes:
        return self.payload(event.metadata, self.content(event))

    def envelope(self, metadata: EventMetadata, content: Content) -> Envelope:
        if not content.envelope:
            return self.request(request_key(metadata))
        with _reading(record_key(metadata)):
            return Envelope.from_json(content.envelope)

    def request(self, key: str) -> Envelope:
        with self._parsed(key) as stored:
            return Envelope.from_json(stored)

    def has_request(self, envelope: Envelope) -> bool:
        return any(self.bucket.objects(request_key(envelope)))

    def imported_rows(self, key: str) -> list[ArchivedRow]:
        return list(map(ArchivedRow.from_json, self.read(key).splitlines()))

    def payload(self, metadata: EventMetadata, content: Content) -> bytes:
        if content.payload is not None:
            return content.payload.encode()
        if metadata.payload_key:
            return self.read(metadata.payload_key)
        return self.envelope(metadata, content).request.body

    def read(self, key: str) -> bytes:
        body = self.bucket.get(key)
        if body is None:
            raise Gone(f"{key} is not in the archive")
        if body.startswith(ERASED):
            raise Erased(key, body)
        return body

    def marker(self, key: str) -> Erased | None:
        """What an erasure has left at this key, if anything."""
        body = self.bucket.get(key) or b""
        return Erased(key, body) if body.startswith(ERASED) else None

    @contextmanager
    def _parsed(self, key: str) -> Iterator[Any]:
        with _reading(key):
            yield jiter.from_json(self.read(key))

    # Listings.

    def sources(self) -> Iterator[str]:
        return (name for name in self.bucket.folders("events/") if name != DOCTOR)

    def records(self, source: str, event_id: str, *, only_duplicates: bool = False) -> Iterator[Record]:
        """An event's own record, and those of duplicates that differed. Erased ones are left out."""
        if not event_id:  # Its folder would be the whole source's.
            return
        for stored in self.record_objects(source, event_id):
            with suppress(Gone):
                if RecordKey(stored.key).is_duplicate or not only_duplicates:
                    yield self.record(stored.key)

    def record_versions(self, source: str | None, event_id: str | None = None) -> Iterator[ObjectVersion]:
        versions = self.bucket.versions(_folder("events", source, event_id))
        return (one for one in versions if source or RecordKey(one.key).source != DOCTOR)

    def record_objects(
        self, source: str | None, event_id: str | None = None, after: str = ""
    ) -> Iterator[StoredObject]:
        return self.bucket.objects(_folder("events", source, event_id), after)

    def request_objects(self, source: str | None) -> Iterator[StoredObject]:
        return self.bucket.objects(_folder("requests", source))

    def import_objects(self, source: str | None) -> Iterator[StoredObject]:
        return self.bucket.objects(_folder("imports", source))

    # Erasure. An object is replaced and never just deleted, so that a resend cannot bring its content back.

    def check_may_erase(self) -> None:
        """Use each right that an erasure needs on an empty object, so that nobody starts one who cannot finish it."""
        self.bucket.overwrite(_ERASURE_CHECK, b"")
        for version in self.bucket.versions(_ERASURE_CHECK):
            self.bucket.delete_version(version.key, version.id, bypass_lock=True)

    def erase_request(self, key: str, remainder: Envelope | None, erasure: Erasure) -> None:
        self._replace(key, _request(remainder) or erasure.marker(), erasure)

    def erase_imported_rows(self, key: str, remainder: Iterable[ArchivedRow], erasure: Erasure) -> None:
        self._replace(key, _lines(remainder), erasure)

    def erase_record(self, metadata: EventMetadata, erasure: Erasure, kept: Mapping[str, Any]) -> None:
        """A pending event has no record yet. Its marker then keeps `publish` from storing one."""
        self._replace(record_key(metadata), erasure.marker(metadata, kept), erasure)

    def erase_copies(self, metadata: EventMetadata, erasure: Erasure, but: Collection[str]) -> None:
        """Replace every payload and record under an event's id, `but` those with these keys."""
        for kind in ("payloads", "events"):
            for stored in self.bucket.objects(_folder(kind, metadata.source, metadata.event_id)):
                if stored.key not in but:
                    self._replace(stored.key, erasure.marker(metadata), erasure)

    def hidden_keys(self) -> list[str]:
        """The keys with an earlier version, which no search reads."""
        return list(dict.fromkeys(version.key for version in self.bucket.versions("") if not version.is_latest))

    def delete_earlier_versions(self, key: str) -> None:
        for version in self.bucket.versions(key):
            if not version.is_latest:
                self.bucket.delete_version(key, version.id, bypass_lock=True)

    def _replace(self, key: str, body: bytes, erasure: Erasure) -> None:
        """The new version goes first, so that a crash loses neither the marker nor other people's events."""
        new = self.bucket.overwrite(key, body)
        audit.record(audit.Action.OBJECT_ERASED, key.split("/")[1], key=key, version=new, detail=erasure.reason)
        self.delete_earlier_versions(key)

    def looks_erased(self, key: str) -> bool:
        body = self.bucket.get(key) or b""
        if body.startswith(ERASED):
            return True
        if body and key.startswith("requests/"):
            return ERASED_EVENTS in jiter.from_json(body)["removed"]
        return bool(body) and key.startswith("imports/")


@contextmanager
def _reading(key: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, KeyError, TypeError, AttributeError):
        raise Gone(f"{key} cannot be read") from None


def _folder(kind: str, source: str | None, event_id: str | None = None) -> str:
    return "".join(f"{part}/" for part in (kind, source, event_id and trace(event_id)) if part)


def record_key(metadata: EventMetadata) -> str:
    return f"{_folder('events', metadata.source, metadata.event_id)}{metadata.arrival}.json"


def request_key(of: Envelope | EventMetadata) -> str:
    return f"requests/{of.source}/{of.fingerprint}.json"


def _lines(rows: Iterable[ArchivedRow]) -> bytes:
    return b"".join(row.to_json() + b"\n" for row in rows)


def _record(metadata: EventMetadata, content: Content) -> bytes:
    envelope, payload = map(jiter.to_json, content)
    return b'{"format":1,"event":%b,"envelope":%b,"payload":%b}' % (metadata.to_json(), envelope, payload)


def _request(envelope: Envelope | None) -> bytes | None:
    return jiter.to_json(envelope.to_json()) if envelope else None
