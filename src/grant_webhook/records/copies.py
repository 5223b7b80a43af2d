"""Decides what an erasure concerns: which events, and which part of each stored request."""

import json
from typing import NamedTuple

import jiter

from grant_webhook.aws.archive import IMPORT_METHOD, ArchivedRow, Erased, Gone, RecordKey
from grant_webhook.aws.bucket import StoredObject
from grant_webhook.aws.connection import in_parallel
from grant_webhook.events.audit import trace
from grant_webhook.events.event import EventMetadata, is_made_up
from grant_webhook.events.lifecycle import State
from grant_webhook.events.returning import amendment_id, content_id
from grant_webhook.gate.mapping.claims import ERASED_EVENTS, Claim, claims_in, without_events
from grant_webhook.gate.request import Envelope
from grant_webhook.lookup.events import copies_of, find
from grant_webhook.lookup.search import IN_A_DUPLICATE, Match, Sought
from grant_webhook.lookup.selection import Selection
from grant_webhook.operations.deployment import Deployment
from grant_webhook.operations.errors import Failure

_UNFINISHED = Match("", "an earlier erasure of it did not finish", "")


class Wanted(NamedTuple):
    event_ids: tuple[str, ...] = ()
    source: str | None = None
    text: str | None = None
    person: str | None = None


class Cut(NamedTuple):
    """What an erasure takes out of one stored request."""

    erased: list[Claim]
    remainder: Envelope | None  # None if nothing of the request can stay.
    match: Match | None
    takes_others: bool  # Whether other events may be lost too, because they cannot be separated.


class Search:
    """Finds the events to erase. A search by text reads every event, since no copy may be missed."""

    def __init__(self, deployment: Deployment, wanted: Wanted) -> None:
        self._deployment, self._stack = deployment, deployment.stack
        self._wanted = wanted
        self.sought = Sought.of(wanted.text, wanted.person)
        self._ids: set[tuple[str, str]] = set()  # Each source, with the id that the event has in its request.
        self._fingerprints: set[tuple[str, str]] = set()
        self._amendments: dict[str, list[EventMetadata]] = {}  # By source. They are listed only if needed.
        self.events: dict[tuple[str, str], tuple[EventMetadata, Match | None]] = {}  # By source and id.
        for event_id in wanted.event_ids:
            self._add_id(event_id, wanted.source)
            if event_id and all(found != event_id for _, found in self.events):
                self._add_unfinished(event_id)
        if self.sought:
            self._add_by_text(self.sought)

    def cut(self, envelope: Envelope) -> Cut | None:
        """None if the request holds nothing that is wanted."""
        if self._wanted.source not in (None, envelope.source):
            return None
        match = self.mention(envelope.request.body)
        # What an earlier erasure left of a batch has the same fingerprint, and belongs to other people.
        is_whole = ERASED_EVENTS not in envelope.removed
        is_copy = is_whole and (envelope.source, envelope.fingerprint) in self._fingerprints
        if envelope.request.method == IMPORT_METHOD:  # It is one large row, whatever the source's bodies are like.
            return Cut([], None, match, takes_others=False) if match or is_copy else None
        source = self._deployment.described.get(envelope.source)
        if source is None:
            if match or self._quotes_an_id(envelope) or any(name == envelope.source for name, _ in self.events):
                raise Failure(
                    f"Nothing was erased. Stored requests of {envelope.source} may also hold other people's events, "
                    "and only its description can tell them apart: pass a sources.toml that has it, with --sources."
                )
            return None

        def is_wanted(claim: Claim) -> bool:
            is_named = claim.event_id in self._wanted.event_ids or (source.name, claim.event_id) in self._ids
            return is_named or bool(self.mention(claim.payload))

        claims = claims_in(source, envelope.request)
        erased = list(filter(is_wanted, claims))
        match = self.sought and self.sought.in_request(envelope, erased)
        if not (erased or match or is_copy or (not claims and self._quotes_an_id(envelope))):
            return None
        remainder = without_events(source, envelope, is_wanted) if erased else None
        if remainder and self.mention(remainder.request.body):  # The text is outside the events too.
            remainder = None
        has_others = bool(source.body.batch) and (len(claims) > max(len(erased), 1) or not claims)
        return Cut(erased, remainder, match, takes_others=has_others and remainder is None)

    def wants_row(self, source: str, row: ArchivedRow) -> bool:
        is_named = any(one in self._wanted.event_ids or (source, one) in self.events for one in row.event_ids)
        return is_named or any(map(self.mention, [row.payload or b"", *map(str.encode, row.headers.values())]))

    def concerns(self, key: str) -> bool:
        """Whether this key of the archive belongs to an event that was found."""
        kind, source, name, *_ = key.removesuffix(".json").split("/")
        if kind == "requests":
            return (source, name) in self._fingerprints
        found = (one for one, _ in self.events.values() if one.source == source)
        if kind == "imports":
            return any(one.is_imported for one in found)
        # An id that was asked for counts too, since its item may have expired after an erasure that broke off.
        asked = self._wanted.event_ids if self._wanted.source in (None, source) else ()
        return name in map(trace, [*asked, *(one.event_id for one in found)])

    def mention(self, body: bytes) -> Match | None:
        return self.sought and self.sought.in_body(body)

    def _add_id(self, event_id: str, source: str | None) -> None:
        for copy in copies_of(self._stack, event_id, source):
            self._add(copy.metadata)

    def _add_unfinished(self, event_id: str) -> None:
        """A finished erasure leaves an item for good. So a marker with no item is of one that broke off."""
        archive = self._stack.archive
        for source in [self._wanted.source] if self._wanted.source else archive.sources():
            for stored in archive.record_objects(source, event_id):
                if (erased := archive.marker(stored.key)) and erased.event:
                    self._add(erased.event, _UNFINISHED)

    def _add(self, metadata: EventMetadata, match: Match | None = None) -> None:
        source, event_id = metadata.source, metadata.event_id
        if (source, event_id) in self.events or metadata.batch_size:
            return
        self.events[source, event_id] = metadata, match
        self._ids.add((source, content_id(metadata)))
        self._add_matched(metadata)
        if metadata.amends:  # Its body is also stored as a duplicate of the event that it amends.
            self._add_id(metadata.amends, source)
        for copy, *_ in copies_of(self._stack, event_id, source):
            self._fingerprints.add((source, copy.fingerprint))
            if not copy.amends:  # A copy that differed may have been sent on, under an id of its own.
                self._add_id(amendment_id(copy), source)

    def _add_matched(self, metadata: EventMetadata) -> None:
        """A row is erased together with the signed deliveries that an earlier release matched to it."""
        source = metadata.source
        if metadata.amends and metadata.amends_a_row:
            self._ids.add((source, content_id(metadata._replace(amends=None))))
        elif is_made_up(metadata.event_id):
            if source not in self._amendments:
                listed = find(self._stack, Selection(source=source))
                self._amendments[source] = [event.metadata for event in listed if event.metadata.amends]
            for signed in self._amendments[source]:
                if signed.amends == metadata.event_id:
                    self._add(signed)

    def _add_by_text(self, sought: Sought) -> None:
        """The archive is searched, since only it has the changed duplicates and the events that have expired."""
        stack, source = self._stack, self._wanted.source

        def search(stored: StoredObject) -> tuple[EventMetadata | None, Match | None]:
            metadata = None
            try:
                _, metadata, content = stack.archive.record(stored.key)
                match = sought.in_record(stack.archive, metadata, content)
            except Erased as erased:
                metadata, match = metadata or erased.event, sought.in_body(jiter.to_json(erased.kept))
                if metadata and not match:  # An interrupted erasure may have removed the text, and not yet the rest.
                    event = stack.inbox.get(metadata.key)
                    return metadata, None if event and event.state is State.ERASED else _UNFINISHED
            except Gone:
                return None, None
            if match and RecordKey(stored.key).is_duplicate:
                match = match._replace(where=IN_A_DUPLICATE)
            return metadata, match

        # These go first, so that an event which is published meanwhile is seen here or in the archive.
        for event in find(stack, Selection(source=source, states=(State.PENDING, State.FAILED))):
            if match := sought.in_event(stack.archive, event):
                self._add(event.metadata, match)
        for metadata, match in in_parallel(search, stack.archive.record_objects(source), lambda one: one.size):
            if metadata and match:
                self._add(metadata, match)

    def _quotes_an_id(self, envelope: Envelope) -> bool:
        """For a body that cannot be parsed, such as one that was cut off."""
        ids = [*self._wanted.event_ids, *(event_id for name, event_id in self._ids if name == envelope.source)]
        return any(Sought(json.dumps(one, ensure_ascii=False)).in_body(envelope.request.body) for one in ids)
