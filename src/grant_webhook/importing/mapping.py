"""Maps a file's rows to events, by their source's rules and the operator's options."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, tzinfo
from typing import Any

from grant_webhook.aws.archive import IMPORT_METHOD
from grant_webhook.events.money import may_have_money
from grant_webhook.gate.auth.keys import Key
from grant_webhook.gate.formats.document import parse
from grant_webhook.gate.formats.json import document_of, members_of, parse_json, value_at
from grant_webhook.gate.mapping.expressions import REQUEST_FUNCTIONS, Evaluator, functions_called, names_read
from grant_webhook.gate.mapping.mapper import Event, Mapper
from grant_webhook.gate.outcome import Refusal, Violation
from grant_webhook.gate.redaction import redacted
from grant_webhook.gate.request import Envelope, Request
from grant_webhook.gate.source import Body, Source
from grant_webhook.gate.times import from_iso, iso, time_zone
from grant_webhook.importing.columns import Columns, ImportOptions, fields_read
from grant_webhook.importing.reading import MAX_ROW_CHARACTERS, Row
from grant_webhook.importing.values import Fault, ValueReader, Values
from grant_webhook.operations.errors import WrongCall
from grant_webhook.operations.plan import Effect
from grant_webhook.rows.matching import CANONICAL, Fields, fields_of, imported_id, match_key, meaning
from grant_webhook.sources.reader import statement_layout
from grant_webhook.sources.validation import expression_mistakes

_HEADER_PREFIX = "header:"  # A field that starts so stands for a header of the sender's request.
_NOT_IN_A_FILE = {"hash", "query", "body", "arrival_time"}  # An id that calls one of these cannot be made again.
_UNMATCHED = "is missing, and --match names it"


@dataclass(slots=True)
class MappedRow:
    number: int
    event: Event
    envelope: Envelope  # It stands for the request that never came. Its body is the row, as JSON.
    match_key: str | None
    earliest: datetime  # Its time or, if it has only a date, the start of that day in the file's zone.
    days: Mapping[str, str]  # Empty, unless its time is only a date: then that date, by its field.
    known_ids: Sequence[str] = ()  # The stored events that it is, or may be.
    effect: Effect = Effect.SENT  # What will become of it, if it is new.


class InvalidRow(Exception):
    """Its arguments are all of the row's faults."""


def why_rows_have_no_id(source: Source, options: ImportOptions) -> str | None:
    if options.match:
        return None
    advice = (
        "so a row could become a second copy of an event that we hold. "
        "Name the fields that tell one event from another: --match FIELD, once for each."
    )
    if not _NOT_IN_A_FILE.isdisjoint(functions_called(*source.event.id)):
        return f"The ids of {source.name} come from the sender's exact request, {advice}"
    given = {field.lower() for field in (*options.columns.values(), *options.computed)}
    for names in names_read("header", source.event.id):
        if given.isdisjoint(_HEADER_PREFIX + name for name in names.lower().split("|")):
            option = f"--column 'COLUMN={_HEADER_PREFIX}{names.partition('|')[0]}'"
            return f"The ids of {source.name} come from a header (if the file has it, pass {option}), {advice}"
    return None


def why_rows_could_count_twice(source: Source, rows: Iterable[MappedRow]) -> str | None:
    """With --match, a row and its signed delivery both go out. Only a shared resource and entry make them one."""
    events = [row.event for row in rows if not row.event.ignored]
    command = f"grant-webhook events import {source.name} FILE"
    if any(may_have_money(source, event.event_type) for event in events):
        if statement_layout(source.preset).columns:
            return f"These rows are payments. Import the sender's own export as a statement, with no options: {command}"
        if not source.money.id:
            return (
                "These rows are payments, and each would count beside its signed delivery. Import the file as a "
                f"statement, with the ids that the sender gives them: {command} --column 'COLUMN=money.id'"
            )
    if any(event.resource_id is None for event in events):
        return (
            "--match needs each row to have a resource. Without one, nothing would tell your application that a row "
            "and its signed delivery are one event. Give the rows their resource, or the sender's ids."
        )
    return None


def _source_for_file(source: Source, options: ImportOptions) -> Source:
    """The source as it reads a row. A row is one event, in JSON, whatever the format of the sender's bodies."""
    rules = source.event
    if mistakes := [mistake for text in options.computed.values() for mistake in expression_mistakes(text)]:
        raise WrongCall(f"--compute: {' '.join(mistakes)}")
    if options.match or why_rows_have_no_id(source, options):
        rules = rules._replace(id=("'to be matched'",))  # The match key replaces it, or the import is refused.
    if options.occurred_at:
        rules = rules._replace(occurred_at=(".".join(map(json.dumps, options.occurred_at.split("."))),))
    if functions_called(rules.when).intersection(REQUEST_FUNCTIONS):
        rules = rules._replace(when="")  # A row has no request for it to read.
    if options.timezone:
        try:
            time_zone(options.timezone)
        except ValueError:
            raise WrongCall(f"{options.timezone} is not a time zone such as UTC or America/New_York.") from None
        rules = rules._replace(timezone=options.timezone)
    own = source.body
    body = Body(brackets=own.brackets, json_field=own.quoted_field, base64_field=own.base64_field)
    return source._replace(event=rules, body=body)


class RowMapper:
    def __init__(
        self,
        source: Source,
        options: ImportOptions,
        examples: Sequence[Fields],
        keys: Sequence[Key],
        now: datetime,
        home: tzinfo,
    ) -> None:
        """`keys` are the source's secrets, which are taken out of any row that has one."""
        self._source = source = _source_for_file(source, options)
        self._match = options.match
        self._keys = keys
        self._now = now
        self.columns = Columns(source, options, examples)
        self.values = ValueReader(source.event, options, examples, self.columns, home)

    def map(self, row: Row) -> MappedRow:
        """Raises InvalidRow."""
        request, values = self.request_of(row)
        envelope = self.envelope_of(request)
        try:
            document = parse(self._source.body, envelope.request.body)
        except Refusal as refusal:
            raise InvalidRow(Fault("", refusal.detail)) from None
        source = self._source
        if all(value_at(document.value, field) is None for field in fields_read(source.event.when)):
            source = source._replace(event=source.event._replace(when=""))  # The row lacks all that the filter reads.
        lacking = self._lacking(envelope.request, document.value, values)  # It runs only if the row is invalid.
        try:
            event = Mapper(source, envelope.request, document, None).event(document)
        except Violation as violation:
            other = [] if violation.is_absent or values.faults else [Fault("", violation.cause)]
            raise InvalidRow(*values.faults, *other, *lacking) from None
        if event.ignored and not values.faults:
            return MappedRow(row.number, event, envelope, None, event.occurred_at, {})
        key = match_key(self._match, event, fields_of(event.payload)) if self._match else None
        # A row with the time of its import would pass for the newest event, and fall in the wrong year.
        is_undated = event.occurred_at == self._now and not event.claimed_at
        if values.faults or is_undated or (self._match and not key):
            unmatched = (path for path in self._match if path in CANONICAL and getattr(event, path) is None)
            raise InvalidRow(*values.faults, *lacking, *(Fault(path, _UNMATCHED) for path in unmatched))
        event_id = imported_id(key) if key else event.event_id
        mapped = MappedRow(row.number, event._replace(event_id=event_id), envelope, key, event.occurred_at, {})
        for field, day in values.days.items():
            midnight, start = from_iso(day, self.values.zone), self.values.start_of(day)
            if event.occurred_at in (midnight, start):  # The event has its time from this field.
                mapped.event = mapped.event._replace(occurred_at=start)
                mapped.earliest = midnight
                mapped.days = {field: day}
        if event.claimed_at or mapped.event.occurred_at > self._now:
            raise InvalidRow(Fault("", "it is dated in the future"))
        return mapped

    def request_of(self, row: Row) -> tuple[Request, Values]:
        """What stands for the request that never came. Raises InvalidRow."""
        try:
            return self._request(row)
        except ValueError as error:
            raise InvalidRow(Fault("", error.detail if isinstance(error, Refusal) else str(error))) from None

    def envelope_of(self, request: Request) -> Envelope:
        return redacted(self._source, request, self._keys, None, None)

    def _request(self, row: Row) -> tuple[Request, Values]:
        """A row of JSON keeps its own bytes, unless a value changes."""
        if row.fault:
            raise ValueError(row.fault)
        written = parse_json(row.content.encode() if isinstance(row.content, str) else b"{}")
        if not isinstance(written.value, dict):
            raise ValueError("it is not a JSON object")
        payload, headers = dict(written.value), {}
        values = self.values.from_json(payload) if isinstance(row.content, str) else self.values.from_cells(row.content)
        for field, value in values.by_field.items():
            if field.startswith(_HEADER_PREFIX):
                headers[field.removeprefix(_HEADER_PREFIX).strip().lower()] = "" if value is None else str(value)
            else:
                payload = _with(payload, field.split("."), value, field)
        body = written.text if payload == written.value else document_of(payload).text
        if len(body.decode()) > MAX_ROW_CHARACTERS:
            raise ValueError(f"it is longer than a row may be: {MAX_ROW_CHARACTERS:,} characters")
        return Request(body, headers, self._now, IMPORT_METHOD), values

    def _lacking(self, request: Request, payload: Any, values: Values) -> Iterator[Fault]:
        """Every field that a row lacks, where the gate would name only the first."""
        rules, faulty = self._source.event, {fault.field for fault in values.faults}
        needed = [
            ("event_id", rules.id, "--column" if rules.id == ("money.id",) else "--match and --column"),
            ("event_type", rules.type, "--column and --set"),
            ("occurred_at", rules.occurred_at, "--occurred-at"),
        ]
        if self._source.order.by == "sequence":
            needed += (("sequence", rules.sequence, "--column"), ("resource_id", rules.resource_id, "--column"))
        for name, paths, advice in needed:
            try:
                is_absent = Evaluator(request, payload, rules).first(paths, payload) in (None, "", iso(self._now))
            except Refusal:  # The gate has named this one.
                continue
            fields = dict.fromkeys(fields_read(*paths))
            if is_absent and faulty.isdisjoint(fields):
                yield Fault(name, f"is missing (looked for {', '.join(fields) or 'none'}): see {advice}")
        leaves = fields_of(document_of(payload).text)
        absent = (path for path in self._match if not meaning(leaves.get(path)))
        yield from (Fault(path, _UNMATCHED) for path in absent if path not in (*CANONICAL, *faulty))


def _with(node: Any, path: list[str], value: Any, field: str) -> Any:
    """A copy of the node with the value at this path. The steps 0, 1, 2 and so on make a list."""
    if not path:
        return value
    if not isinstance(node, dict | list | None):
        raise ValueError(f"{field} lies inside another column's field: give one another, with --column")
    members = dict(members_of(node))
    members[path[0]] = _with(members.get(path[0]), path[1:], value, field)
    is_list = "0" in members and field != path[0] and list(members) == list(map(str, range(len(members))))
    return list(members.values()) if is_list else members
