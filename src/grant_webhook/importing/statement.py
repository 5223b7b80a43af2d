"""Reads a statement: a sender's own list of payments, in which each row says how one entry stood when it was made.

A row's money comes from the row alone, in the units that people write. The sender's events play no part in reading it.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import tzinfo
from pathlib import Path
from typing import Any, NamedTuple

import jiter

from grant_webhook.events.entry import Entry
from grant_webhook.events.money import read_money
from grant_webhook.gate.formats.json import parse_json, value_at
from grant_webhook.gate.mapping.expressions import Evaluator
from grant_webhook.gate.outcome import Refusal
from grant_webhook.gate.request import Envelope
from grant_webhook.gate.source import Body, EventRules, MoneyRules, Source
from grant_webhook.importing.columns import ImportOptions, fields_read, in_expression
from grant_webhook.importing.mapping import InvalidRow, RowMapper
from grant_webhook.importing.reading import Row, has_column, rows_of, table_of
from grant_webhook.importing.values import Fault
from grant_webhook.operations.deployment import Deployment
from grant_webhook.operations.errors import Failure, WrongCall
from grant_webhook.operations.plan import ShowProgress
from grant_webhook.sources.reader import Layout, statement_layout
from grant_webhook.words import choose_from

_NEEDED = ("money.id", "money.date", "money.currency", "money.amount")
_CONDITIONS = ("money.when", "money.paid")
_FIELDS = (*_NEEDED, "money.refunded", *_CONDITIONS)
# They read a row once the options have put its cells in those fields.
_RULES = MoneyRules(
    date=("money.date",), currency=("money.currency",), amount=("money.amount",), refunded=("money.refunded", "`0`")
)


class StatedEntry(NamedTuple):
    """One row of a statement."""

    number: int
    entry: Entry
    resource_id: str | None
    sequence: int | None
    envelope: Envelope  # Its body is the row, as JSON.


def is_statement(source: Source, path: Path, options: ImportOptions) -> bool:
    """A file is one if the options name a field of `money`, or if it has the amounts of the preset's own layout."""
    if any(field.startswith("money.") for field in options.fields):
        return True
    layout = statement_layout(source.preset)
    amounts = [column for column, field in layout.columns.items() if field == "money.amount"]
    is_of_events = options.match or not options.fields.isdisjoint(fields_read(*source.event.type))
    return bool(amounts) and not is_of_events and has_column(path, options, amounts[0])


class Statement:
    """Call `read`. It goes on past whatever it can, so that one run names all that is wrong."""

    def __init__(self, deployment: Deployment, source: Source, path: Path, options: ImportOptions) -> None:
        stack = deployment.stack
        self._source, self._path, self._home, self._now = source, path, deployment.zone, stack.now()
        self._layout = statement_layout(source.preset)
        self._options = options = _with_layout(options, self._layout)
        self._stated_zone = options.timezone or self._layout.timezone or source.event.timezone
        self._row_source = _row_source(source, self._layout, self._stated_zone or stack.settings.time_zone)
        keys = stack.secrets.read(source.name).keys
        self._mapper = RowMapper(self._row_source, options, [], keys, self._now, self._home)
        self.columns = self._mapper.columns
        self.rows: list[StatedEntry] = []
        self.skipped: dict[int, str] = {}  # Why each of these rows is no entry.
        self.faults = defaultdict[int, list[Fault]](list)  # By the row's number.
        self.refusals = list(self._wrong_options())  # With any, nothing is compared.

    @property
    def zone(self) -> tzinfo:
        """That of the file's own dates."""
        return self._mapper.values.zone or self._home

    @property
    def has_refunds_on_payments(self) -> bool:
        """Whether a refund stands on its payment's row. Otherwise it has a row of its own, or is not in the file."""
        return "money.refunded" in {*self._options.fields, *self.columns.of_field}

    def read(self, progress: ShowProgress) -> None:
        try:
            rows = [] if self.refusals else rows_of(self._path, self._options, self.columns)
        except Failure as failure:
            self.refusals.append(failure)
            return
        table, values = table_of(rows), self._mapper.values
        self.refusals += map(Failure, (*self.columns.mistakes, *self._unasked(table)))
        if self.refusals:
            return
        if not self._stated_zone and _has_times(rows):
            values.zone = None  # So it is asked for. Only a day with no time can do without: it is that day anywhere.
        values.survey(table)
        for row in progress(rows, "rows read"):
            try:
                if why := row.skipped or self._add(row):
                    self.skipped[row.number] = why
            except InvalidRow as invalid:
                self.faults[row.number] += invalid.args
        if (
            self.rows
            and "money.paid" in self._options.computed
            and not any(row.entry.net or row.entry.amount for row in self.rows)
        ):
            self.refusals.append(Failure("By money.paid, no row was paid. Compare its spelling with the file's."))
        if not rows:
            self.refusals.append(Failure(f"{self._path} has no rows."))

    def _add(self, row: Row) -> str | None:
        """Return why the row is no entry, if it is none. Raises InvalidRow."""
        if row.fault:
            raise InvalidRow(Fault("", row.fault))
        request, _ = self._mapper.request_of(row)
        fields, written = parse_json(request.body).value, _as_written(row)
        if not self._holds("money.when", fields, written):
            return "it is left out by money.when"
        is_paid = self._holds("money.paid", fields, written)
        if not is_paid and value_at(fields, "money.id") is None:
            return "it has no id, and was never paid"
        mapped = self._mapper.map(row)
        event, rules = mapped.event, _RULES._replace(paid="" if is_paid else "`false`")
        source = self._row_source._replace(money=rules)
        entry, fault = read_money(source, event.payload, event.event_id, event.occurred_at, self._now, self._home)
        if entry is None:
            raise InvalidRow(Fault("", fault or ""))
        if self._source.event.resource_id and event.resource_id is None:
            raise InvalidRow(Fault("resource_id", 'is missing: pass --compute "resource_id=COLUMN"'))
        envelope = self._mapper.envelope_of(request._replace(body=jiter.to_json(written)))
        self.rows.append(StatedEntry(row.number, entry, event.resource_id, event.sequence, envelope))
        return None

    def _holds(self, field: str, fields: Any, written: Any) -> bool:
        """By the options or else by the layout. It is true where neither says."""
        value: Any = True
        if field in self._options.fields or field in self.columns.of_field:
            value = value_at(fields, field)
        elif condition := self._layout.conditions.get(field):
            try:
                value = Evaluator().first([condition], written)
            except Refusal:
                value = None
        if str(value).lower() not in ("true", "false"):
            raise InvalidRow(Fault(field, f'is neither true nor false: pass --compute "{field}=EXPRESSION"'))
        return str(value).lower() == "true"

    def _wrong_options(self) -> Iterator[Failure]:
        source, options = self._source, self._options
        if not source.money.types:
            yield WrongCall(f"{source.name} feeds no ledger, so there is nothing to compare: give it `money` rules.")
        if options.match or options.late or options.same_day or options.occurred_at:
            yield WrongCall("--match, --late, --same-day and --occurred-at are for a file of events, not a statement.")
        for field in sorted(one for one in options.fields if one.startswith("money.") and one not in _FIELDS):
            yield WrongCall(f"A statement has no field {field}. {choose_from(field, _FIELDS)}")
        if source.money.unless and "money.when" not in options.fields:
            yield WrongCall(
                f"money.unless leaves some payments of {source.name} out of the ledger. Say which rows belong in it, "
                'with --compute "money.when=EXPRESSION", or --set money.when=true if all do.'
            )

    def _unasked(self, table: list[dict[str, str]]) -> Iterator[str]:
        """What only the operator can say of a table's columns."""
        given = {*self._options.fields, *self.columns.of_field}
        if table and (absent := [field for field in _NEEDED if field not in given]):
            yield f"Nothing gives {' or '.join(absent)}: pass --column 'COLUMN={absent[0]}', or --set or --compute."
        is_said = "money.paid" in given or "money.paid" in self._layout.conditions
        for column in (name for name in (table[0] if table else ()) if name.lower() in ("status", "state")):
            if not is_said:
                yield (
                    f"The column {column} may mark payments that are pending or have failed. Say which rows were paid, "
                    f"as in --compute \"money.paid={column} == 'Paid'\", or --set money.paid=true if all were."
                )


def _with_layout(options: ImportOptions, layout: Layout) -> ImportOptions:
    """The layout gives each field that the options do not."""
    return options._replace(
        columns={**{name: one for name, one in layout.columns.items() if one not in options.fields}, **options.columns},
        numbers=(*options.numbers, "money.amount", "money.refunded"),
    )


def _row_source(source: Source, layout: Layout, zone: str) -> Source:
    """A source whose events are the rows. A resource and a sequence are found where the sender's events have them."""
    own = source.event
    resource_id = ("resource_id", *filter(None, [layout.resource_id]), *own.resource_id)
    rules = EventRules(
        id=("money.id",),
        type=("'row'",),
        occurred_at=("money.date",),
        sequence=("sequence", *own.sequence) if source.order.by == "sequence" else (),
        resource_id=resource_id if own.resource_id else (),
        timezone=zone,
    )
    return source._replace(event=rules, body=Body())


def _as_written(row: Row) -> Any:
    """A row of JSON as it is, or each cell as text, under its column's name in lower case with underscores."""
    if isinstance(row.content, str):
        return parse_json(row.content.encode()).value
    return {in_expression(name).lower() or name: str(cell) for name, cell in row.content.items() if cell}


def _has_times(rows: list[Row]) -> bool:
    contents = ([row.content] if isinstance(row.content, str) else row.content.values() for row in rows)
    return any(re.search(r"\d:\d\d", text) for texts in contents for text in texts)
