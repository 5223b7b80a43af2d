"""Maps a file's rows to events, by their source's rules and the operator's options."""

import json
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, tzinfo
from typing import Any, NamedTuple

from grant_webhook.aws.archive import IMPORT_METHOD
from grant_webhook.gate.auth.keys import Key
from grant_webhook.gate.formats.document import parse
from grant_webhook.gate.formats.json import document_of, parse_json, value_at
from grant_webhook.gate.mapping.expressions import REQUEST_FUNCTIONS, Evaluator, calls, names_read, syntax_tree
from grant_webhook.gate.mapping.mapper import Event, Mapper
from grant_webhook.gate.outcome import Refusal, Violation
from grant_webhook.gate.redaction import redacted
from grant_webhook.gate.request import Envelope, Request
from grant_webhook.gate.source import Body, Source
from grant_webhook.gate.times import from_iso, iso, time_zone
from grant_webhook.importing.columns import HEADER_PREFIX, Columns, Fault, ImportOptions, Values, fields_read, placed
from grant_webhook.importing.matching import CANONICAL, Fields, fields_of, imported_id, match_key, meaning
from grant_webhook.importing.reading import MAX_ROW_CHARACTERS, Row
from grant_webhook.operations.errors import WrongCall
from grant_webhook.sources.validation import expression_mistakes

_NOT_IN_A_FILE = {"hash", "query", "body", "arrival_time"}  # An id that calls one of these cannot be made again.


class MappedRow(NamedTuple):
    number: int
    event: Event
    envelope: Envelope  # It stands for the request that never came. Its body is the row, as JSON.
    match_key: str | None
    earliest: datetime  # If the row has only a date, the start of that day in the file's zone.
    days: Mapping[str, str]  # Empty, unless its time is only a date: then that date, by its field.


class InvalidRow(Exception):
    """Its arguments are all of the row's faults."""


def why_rows_have_no_id(source: Source, options: ImportOptions) -> str | None:
    rules = () if options.match else source.event.id
    given = {field.lower() for field in (*options.columns.values(), *options.computed)}
    causes = [
        f"a header (if the file has it, pass --column 'COLUMN={HEADER_PREFIX}{names.partition('|')[0]}')"
        for names in names_read("header", rules)
        if given.isdisjoint(HEADER_PREFIX + name for name in names.lower().split("|"))
    ]
    if any(call["value"] in _NOT_IN_A_FILE for rule in rules for call in calls(syntax_tree(rule))):
        causes = ["the sender's exact request"]
    if not causes:
        return None
    return (
        f"The ids of {source.name} come from {causes[0]}, so a row could become a second copy of an event that we "
        "hold. Name the fields that tell one event from another: --match FIELD, once for each."
    )


def _source_for_file(source: Source, options: ImportOptions) -> Source:
    """The source as it reads a row. A row is one event, in JSON, whatever the format of the sender's bodies."""
    rules = source.event
    if mistakes := [mistake for text in options.computed.values() for mistake in expression_mistakes(text)]:
        raise WrongCall(f"--compute: {' '.join(mistakes)}")
    if options.match or why_rows_have_no_id(source, options):
        rules = rules._replace(id=("'to be matched'",))
    if options.occurred_at:
        rules = rules._replace(occurred_at=(".".join(map(json.dumps, options.occurred_at.split("."))),))
    if rules.when and any(call["value"] in REQUEST_FUNCTIONS for call in calls(syntax_tree(rules.when))):
        rules = rules._replace(when="")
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
        self._unfiltered = source._replace(event=source.event._replace(when=""))
        self._filtered_by = fields_read(filter(None, [source.event.when]))
        self._match, self._keys, self._now = options.match, keys, now
        self.columns = Columns(source, options, examples, home)
        self.zone = time_zone(source.event.timezone)

    def map(self, row: Row) -> MappedRow:
        """Raises InvalidRow."""
        try:
            request, values = self._request(row)
            envelope = redacted(self._source, request, self._keys, None, None)
            document = parse(self._source.body, envelope.request.body)
        except ValueError as error:
            raise InvalidRow(Fault("", error.detail if isinstance(error, Refusal) else str(error))) from None
        # `event.when` can judge only a row that has what it reads.
        is_judged = any(value_at(document.value, field) is not None for field in self._filtered_by)
        mapper = Mapper(self._source if is_judged else self._unfiltered, envelope.request, document, None)
        lacking = self._lacking(envelope.request, document.value, values)
        try:
            event = mapper.event(document)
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
            raise InvalidRow(*values.faults, *lacking, *map(_unmatched, unmatched))
        earliest, days = event.occurred_at, {}
        for field, day in values.days.items():
            if event.occurred_at in (midnight := from_iso(day, self.zone), start := self.columns.start_of(day)):
                earliest, days, event = midnight, {field: day}, event._replace(occurred_at=start)
        if event.claimed_at or event.occurred_at > self._now:
            raise InvalidRow(Fault("", "it is dated in the future"))
        event = event._replace(event_id=imported_id(key)) if key else event
        return MappedRow(row.number, event, envelope, key, earliest, days)

    def _request(self, row: Row) -> tuple[Request, Values]:
        if row.fault:
            raise ValueError(row.fault)
        if isinstance(row.content, dict):
            written, kept, values = None, {}, self.columns.from_cells(row.content)
        elif isinstance((written := parse_json(row.content.encode())).value, dict):
            values = self.columns.from_json(kept := dict(written.value))
        else:
            raise ValueError("it is not a JSON object")
        payload, headers = placed(kept, values.of)
        body = written.text if written and payload == written.value else document_of(payload).text
        if len(body) > MAX_ROW_CHARACTERS and len(body.decode()) > MAX_ROW_CHARACTERS:
            raise ValueError(f"it is longer than a row may be: {MAX_ROW_CHARACTERS:,} characters")
        return Request(body, headers, self._now, IMPORT_METHOD), values

    def _lacking(self, request: Request, payload: Any, values: Values) -> Iterator[Fault]:
        """All that a row lacks. The gate stops at the first."""
        rules, faulty = self._source.event, {fault.field for fault in values.faults}
        needed = [
            ("event_id", rules.id, "--match and --column"),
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
            if is_absent and faulty.isdisjoint(fields := fields_read(paths)):
                yield Fault(name, f"is missing (looked for {', '.join(dict.fromkeys(fields)) or 'none'}): see {advice}")
        leaves = fields_of(document_of(payload).text)
        absent = (path for path in self._match if not meaning(leaves.get(path)))
        yield from (_unmatched(path) for path in absent if path not in (*CANONICAL, *faulty))


def _unmatched(path: str) -> Fault:
    return Fault(path, "is missing, and --match names it")
