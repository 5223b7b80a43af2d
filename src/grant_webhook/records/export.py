"""Exports a selection for an auditor, and proves on the way that nothing of it was changed or removed.

The inbox gives the rows, and each is checked against the archive. The archive is then read for what the inbox left out.
"""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from copy import copy
from datetime import datetime
from itertools import groupby
from pathlib import Path
from typing import Any

import jiter

from grant_webhook.aws.archive import IMPORT_METHOD, Archive, Erased, Gone, Record, RecordKey, record_key, request_key
from grant_webhook.aws.bucket import ObjectVersion
from grant_webhook.aws.connection import in_chunks, in_parallel
from grant_webhook.aws.inbox import Inbox
from grant_webhook.events.audit import trace
from grant_webhook.events.event import Content, EventKey, EventMetadata, Origin, StoredEvent, digest
from grant_webhook.events.lifecycle import State
from grant_webhook.events.returning import content_id, version_id
from grant_webhook.gate.formats.json import on_one_line, parse_json, value_at, with_payload
from grant_webhook.gate.mapping.claims import claims_in, without_events
from grant_webhook.gate.outcome import Refusal
from grant_webhook.gate.request import Envelope
from grant_webhook.gate.times import from_iso
from grant_webhook.ledger.totals import Ledger, Said
from grant_webhook.lookup.events import EventSummary, find, find_matches
from grant_webhook.lookup.search import IN_A_DUPLICATE, Match
from grant_webhook.lookup.selection import LISTED, Selection
from grant_webhook.operations.deployment import Deployment
from grant_webhook.operations.errors import WrongCall
from grant_webhook.operations.plan import ShowProgress, no_progress
from grant_webhook.records.check import (
    CLOCK_SKEW,
    FIXED_FIELDS,
    Checked,
    Checker,
    disagreements,
    is_state_recorded,
)
from grant_webhook.records.donors_page import DONORS_PAGE, donors_page, section
from grant_webhook.records.export_folder import Discrepancy, ExportFolder, Form, Report, Row, auditors_page, flat
from grant_webhook.records.ledger_report import totals_page, write_ledger

_CUT = "body:events outside the selection"
_CHUNK_EVENTS = 100
_DUPLICATE_FIELDS = ("source", "event_id", "received_at", "body_sha256", "verified_by", "origin")
_UNCOUNTED = (State.DUPLICATE, State.HELD, State.RETRACTED)
_Exported = tuple[Row, Checked, Said | None]
_HAS_A_ROW = "has a row"
# What an export must remember is kept on disk, so that its memory does not grow.
_SCHEMA = """
    CREATE TABLE records (key PRIMARY KEY, note);  -- A digest of what the inbox says of it, or that it has a row.
    CREATE TABLE amendments (source, first_id, version, received_at, event_id);
    CREATE INDEX by_first_id ON amendments (source, first_id);
    CREATE TABLE exported_ids (source, event_id, PRIMARY KEY (source, event_id) ON CONFLICT IGNORE);
    CREATE TABLE requests (key PRIMARY KEY ON CONFLICT IGNORE, is_one_event);
"""


def export_events(
    deployment: Deployment,
    selection: Selection,
    path: Path,
    form: Form = "csv",
    fields: Sequence[str] = (),
    *,
    progress: ShowProgress = no_progress,
) -> Report:
    """`fields` are paths into the payload, and each gets a column. The folder is written whatever is found."""
    if selection.sought and selection.sought.is_a_name:
        raise WrongCall("A name may be several people's. Pick the events, or give an email address.")
    folder = ExportFolder(path, form)
    export = _Export(deployment, selection, folder, list(dict.fromkeys(filter(None, map(str.strip, fields)))))
    with closing(export.notes), export.ledger:
        report = export.run(progress)
    if export.sections:
        now = deployment.stack.now().astimezone(deployment.zone)
        folder.write(
            DONORS_PAGE, donors_page([text for _, text in sorted(export.sections)], now).encode(errors="replace")
        )
    totals = totals_page(report.ledger, deployment.zone)
    folder.finish(auditors_page(deployment, selection, report, folder.table_name, totals))
    return report


class _Export:
    def __init__(self, deployment: Deployment, selection: Selection, folder: ExportFolder, fields: Sequence[str]):
        self._stack, self._sources, self._zone = copy(deployment.stack), deployment.described, deployment.zone
        self._unreadable: set[EventKey] = set()
        self._stack.inbox = Inbox(self._stack.inbox.table, self._stack.now, self._unreadable)
        self._stack.archive = Archive(self._stack.archive.bucket, self._stack.inbox)
        self._is_everything = selection._replace(source=None) == Selection()
        # The archive may have lost a source.
        self._selection = selection._replace(since=selection.earliest_arrival, more_sources=tuple(self._sources))
        tolerant = copy(deployment)
        tolerant.stack = self._stack
        # An entry's fields come from its last event, which may have been corrected to name somebody else.
        self._ledger_fields = [] if selection.person else fields
        self.ledger = Ledger(tolerant, selection, self._ledger_fields)
        self.sections: list[tuple[datetime, str]] = []  # Of the donor's page, each with its date.
        self._columns = {f"payload.{field}": field for field in fields}
        self._folder, self._checker, self._report = folder, Checker(self._stack), Report()
        self.notes = sqlite3.connect("")  # Only the calling thread may use it.
        self.notes.executescript(_SCHEMA)

    def run(self, progress: ShowProgress) -> Report:
        source, since = self._selection.source, self._selection.since
        everything = Selection(source=source, states=tuple(State), since=since, more_sources=tuple(self._sources))
        for event in progress(find(self._stack, everything), "events listed"):
            self._note_listed(event)
        with self._folder.table(list(self._columns)) as write:
            for exported in progress(in_parallel(lambda one: self._row(*one), self._selected()), "events exported"):
                write(self._counted(*exported))
            for other in progress(in_parallel(self._examine, self._other_records()), "other records read"):
                if isinstance(other, Discrepancy):
                    self._report.discrepancies.append(other)
                elif other:
                    write(self._counted(*other))
        requests = self.notes.execute("SELECT key, is_one_event FROM requests")
        for envelope, is_one_event in progress(filter(None, in_parallel(self._read_request, requests)), "requests"):
            kept = envelope if is_one_event else self._without_others(envelope, self._is_exported)
            self._report.cut_requests += kept is not envelope
            self._folder.write(f"envelopes/{kept.source}/{kept.fingerprint}.json", jiter.to_json(kept.to_json()))
        self.ledger.read_entries(progress)
        self.ledger.read_caveats()
        write_ledger(self._folder, self.ledger, [f"payload.{one}" for one in self._ledger_fields], self._zone)
        self._report.ledger = self.ledger.summary()
        named = {(source, event_id) for source, event_id, _ in self._report.discrepancies}
        for name in sorted({(key.source, key.event_id) for key in self._unreadable} - named):
            self._report.discrepancies.append(Discrepancy(*name, "its item in the inbox cannot be read"))
        return self._report

    def _note_listed(self, event: StoredEvent) -> None:
        metadata = event.metadata
        facts = _facts(metadata) if event.state in self._selection.states else ""
        self.notes.execute("INSERT OR REPLACE INTO records VALUES (?, ?)", (record_key(metadata), facts))
        if metadata.amends and self._selection.since:  # An earlier amendment may have been sent again after this one.
            ids = self._stack.marks.amendments(metadata.source, metadata.amends)
            for other in self._stack.inbox.get_many(EventKey.of(metadata.source, one) for one in ids).values():
                self._note_amendment(other)
        self._note_amendment(event)

    def _note_amendment(self, event: StoredEvent) -> None:
        metadata = event.metadata
        if metadata.amends and event.state is State.ERASED:  # Only its history says whether it counted.
            event = self._stack.inbox.get(event.key) or event
        if metadata.amends and not _why_uncounted(event):
            amendment = metadata.source, metadata.amends, metadata.version, metadata.received_at, metadata.event_id
            self.notes.execute("INSERT INTO amendments VALUES (?, ?, ?, ?, ?)", amendment)

    def _selected(self) -> Iterator[tuple[EventMetadata, StoredEvent | None, Match | None]]:
        for chunk in in_chunks(find_matches(self._stack, self._selection), _CHUNK_EVENTS):
            whole = self._stack.inbox.get_many(event.key for event, _ in chunk)
            yield from ((whole.get(one.key, one).metadata, whole.get(one.key), match) for one, match in chunk)

    def _other_records(self) -> Iterator[tuple[list[ObjectVersion], str | None]]:
        """The versions of each record that has no row yet, and what the inbox says of it, if anything."""
        source, since = self._selection.source, self._selection.since
        for key, same_key in groupby(self._stack.archive.record_versions(source), lambda one: RecordKey(one.key)):
            versions = list(same_key)
            is_too_old = since and all(one.stored_at < since - CLOCK_SKEW for one in versions)
            if not (key.is_duplicate or is_too_old):
                note = self._one("SELECT note FROM records WHERE key = ?", key)
                if note != _HAS_A_ROW:
                    yield versions, note

    def _examine(self, listed: tuple[list[ObjectVersion], str | None]) -> _Exported | Discrepancy | None:
        """None if the inbox was right to leave a record out. Otherwise its row or, failing that, what is wrong."""
        (versions, facts), stack, selection = listed, self._stack, self._selection
        key, faults = RecordKey(versions[0].key), list(self._checker.version_faults(versions))
        try:
            metadata: EventMetadata | None = self._checker.record(key).metadata
        except Erased as erased:
            metadata = erased.event
        except Gone as error:
            metadata, faults = None, faults or [str(error)]
        if metadata is None or record_key(metadata) != key:  # Only the inbox could say whose it is.
            return Discrepancy(key.source, None, "; ".join(faults)) if faults and facts is None else None
        was_searched = selection.sought and not faults and facts == _facts(metadata)
        if was_searched or not selection.describes(metadata):
            return None

        event = stack.inbox.get(metadata.key)
        event = event if event and event.metadata.arrival == metadata.arrival else None
        is_sound = event and is_state_recorded(event) and not disagreements(event.metadata, metadata)
        if event and is_sound and not selection.admits(event):
            return None
        if event is None and selection.states != LISTED and self._checker.has_expired(metadata):
            return None
        sought = selection.sought
        match = sought and (
            sought.in_event(stack.archive, event) if event else sought.in_expired(stack.archive, metadata)
        )
        if sought and not match:  # The text may have been there before it was changed.
            return Discrepancy(key.source, metadata.event_id, "; ".join(faults)) if faults else None
        return self._row(event.metadata if event else metadata, event, match)

    def _row(self, metadata: EventMetadata, event: StoredEvent | None, match: Match | None) -> _Exported:
        """Check an event, and write those of its files that no other event shares."""
        checked, summary = self._checker.check(metadata, event), EventSummary.of_archived(metadata)
        said = self.ledger.read(metadata, event, checked.payload if checked.content else None)
        self._leave_out_other_people(checked, match)
        payload, document = checked.payload and on_one_line(checked.payload), None
        try:
            document = parse_json(payload).value if payload else None
        except Refusal:
            payload = None
            checked.faults.append("its data cannot be read")
        if event:
            summary = EventSummary.of(event)
        elif not self._checker.has_expired(metadata):
            summary = summary._replace(state="missing")
        row = summary._asdict() | {column: flat(value_at(document, path)) for column, path in self._columns.items()}
        row |= {
            "payload": payload,
            "envelope": checked.content and self._envelope(metadata, checked.content),
            "duplicates": list(map(self._duplicate, checked.duplicates)),
            "occurred_local": from_iso(metadata.occurred_at).astimezone(self._zone).isoformat(),
            "check": str(checked.result),
            "match": match and str(match),
        }
        return row, checked, said

    def _leave_out_other_people(self, checked: Checked, match: Match | None) -> None:
        """A gift can be corrected from one donor to another. Each is shown only the versions that name them."""
        if (sought := self._selection.sought) and sought.is_person:
            archive = self._stack.archive
            checked.duplicates = [one for one in checked.duplicates if sought.in_record(archive, *one[1:])]
            if match and match.where == IN_A_DUPLICATE:
                checked.content = checked.payload = None

    def _add_to_the_donors_page(self, checked: Checked, said: Said | None) -> None:
        payloads = [checked.payload] if checked.payload else []
        if self._selection.person and not payloads:
            payloads += (self._stack.archive.payload(*one[1:]) for one in checked.duplicates[-1:])
        entry = said.entry if said and checked.payload else None
        with suppress(Refusal):  # The check has named it.
            texts = (section(checked.metadata, parse_json(one).value, entry, self._zone) for one in payloads)
            self.sections += ((from_iso(checked.metadata.occurred_at), text) for text in texts)

    def _envelope(self, metadata: EventMetadata, content: Content) -> str | None:
        """The name of its request's file. One that several events may share is written last, by `run`."""
        name = f"envelopes/{metadata.source}/{metadata.fingerprint}"
        if content.envelope is None:
            return f"{name}.json" if self._checker.has_request(metadata) else None
        name += f"-{trace(metadata.arrival)[:16]}.json"  # Two events can come in the same bytes.
        envelope = Envelope.from_json(content.envelope)
        if metadata.source in self._sources:  # 0.2.0 stored a whole batch with an event that it admitted late.
            envelope = self._without_others(envelope, lambda _, event_id: event_id == content_id(metadata))
        self._folder.write(name, jiter.to_json(envelope.to_json()))
        return name

    def _duplicate(self, record: Record) -> str:
        _, metadata, content = record
        fields = {name: getattr(metadata, name) for name in _DUPLICATE_FIELDS} | {"origin": str(metadata.origin)}
        fields["envelope"] = self._envelope(metadata, content)
        name = f"duplicates/{metadata.source}/{trace(metadata.event_id)}-{version_id(metadata, None)}.json"
        self._folder.write(name, with_payload(fields, on_one_line(self._stack.archive.payload(metadata, content))))
        return name

    def _counted(self, row: Row, checked: Checked, said: Said | None) -> Row:
        """Add an event to the report and the notes, and complete its row."""
        report, metadata, counts = self._report, checked.metadata, self._counts(checked)
        self.ledger.add(said)
        if (self._selection.person or self._selection.event_ids) and metadata.origin is not Origin.LEDGER:
            self._add_to_the_donors_page(checked, said)
        report.results[checked.result] += 1
        report.counts[counts] += 1
        if counts == "yes":
            report.blanks.update(field for column, field in self._columns.items() if row[column] is None)
        if checked.faults:
            faults = "; ".join(dict.fromkeys(checked.faults))
            report.discrepancies.append(Discrepancy(metadata.source, metadata.event_id, faults))
        self.notes.execute("INSERT OR REPLACE INTO records VALUES (?, ?)", (record_key(metadata), _HAS_A_ROW))
        for event_id in (metadata.event_id, content_id(metadata)):
            self.notes.execute("INSERT INTO exported_ids VALUES (?, ?)", (metadata.source, event_id))
        for one, content in [(metadata, checked.content), *(record[1:] for record in checked.duplicates)]:
            if content and content.envelope is None:
                is_one_event = content.payload is None and one.payload_key is None
                self.notes.execute("INSERT INTO requests VALUES (?, ?)", (request_key(one), is_one_event))
        return {**row, "counts": counts}

    def _counts(self, checked: Checked) -> str:
        """Whether the event stands. Of an event and its amendments, only the newest does."""
        metadata, event = checked.metadata, checked.event
        if event is None:
            return "no: ignored" if metadata.ignored else "unknown: the inbox no longer has its state"
        newest = self._one(
            "SELECT event_id FROM amendments WHERE source = ? AND first_id = ? ORDER BY version DESC, received_at DESC",
            metadata.source,
            metadata.first_id,
        )
        if reason := _why_uncounted(event):
            return f"no: {reason}"
        if newest not in (None, metadata.event_id):
            return "no: amended"
        return "no: erased" if event.state is State.ERASED and checked.payload is None else "yes"

    def _read_request(self, noted: tuple[str, bool]) -> tuple[Envelope, bool] | None:
        with suppress(Gone):
            return self._stack.archive.request(noted[0]), noted[1]
        return None

    def _without_others(self, envelope: Envelope, belongs: Callable[[str, str | None], bool]) -> Envelope:
        """Cut from a batch the events that do not belong. Where they cannot be told apart, the whole body goes."""
        source = self._sources.get(envelope.source)
        if self._is_everything or envelope.request.method == IMPORT_METHOD or (source and not source.body.batch):
            return envelope
        kept = None
        if source and claims_in(source, envelope.request):
            kept = without_events(source, envelope, lambda claim: not belongs(source.name, claim.event_id))
        if kept is envelope:
            return envelope
        request = kept.request if kept else envelope.request._replace(body=b"")
        return envelope._replace(request=request, removed=(*envelope.removed, _CUT))

    def _is_exported(self, source: str, event_id: str | None) -> bool:
        return bool(self._one("SELECT 1 FROM exported_ids WHERE source = ? AND event_id = ?", source, event_id))

    def _one(self, query: str, *values: str | None) -> Any:
        return next(self.notes.execute(query, values), [None])[0]


def _why_uncounted(event: StoredEvent) -> str | None:
    metadata, state = event.metadata, event.state_before_erasure
    if metadata.is_ledger_entry:
        return "only an entry of the ledger"
    if metadata.ignored or metadata.batch_size:
        return "ignored" if metadata.ignored else "a batch"
    return str(state) if state in _UNCOUNTED else None


def _facts(metadata: EventMetadata) -> str:
    return digest(*(str(getattr(metadata, name)) for name in FIXED_FIELDS))
