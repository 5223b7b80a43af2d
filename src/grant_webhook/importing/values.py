"""Reads a row's values, with the types and words that the sender's own events have."""

import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, tzinfo
from functools import cache, partial
from typing import Any, Literal, NamedTuple

from grant_webhook.gate.formats.json import parse_json, value_at
from grant_webhook.gate.mapping.expressions import Evaluator, calls, syntax_tree
from grant_webhook.gate.mapping.fields import moment
from grant_webhook.gate.outcome import Refusal
from grant_webhook.gate.source import EventRules
from grant_webhook.gate.times import from_iso, time_zone
from grant_webhook.importing.columns import Columns, ImportOptions, fields_in, fields_read, in_expression
from grant_webhook.rows import cells
from grant_webhook.rows.matching import Fields, as_code, is_day

_Kind = Literal["text", "number", "boolean", "date"]

_SCIENTIFIC = re.compile(r"\d(?:[.,]\d+)?E\+\d\d")
_CODE_STYLES = (re.compile(r"[a-z]+([_.-]+[a-z]+)*"), re.compile(r"[A-Z]+([_.-]+[A-Z]+)*"))


class Fault(NamedTuple):
    """One thing that is wrong with a row. Rows with the same field and cause are mended together."""

    field: str
    cause: str
    cell: str = ""

    def __str__(self) -> str:
        quoted = repr(self.cell[:40]) if self.cell else ""
        return " ".join(filter(None, (self.field, quoted, self.cause)))


class Values(NamedTuple):
    by_field: dict[str, Any]  # A cell that has a fault is here as it was written.
    days: dict[str, str]  # The time fields that have only a date.
    faults: list[Fault]


class _Style(NamedTuple):
    """How the sender writes one field."""

    kind: _Kind
    places: int | None  # The fewest decimal places, if it writes numbers as strings.
    words: list[str]  # The texts that it takes. Empty if one has a digit: it may be an id, whose case matters.

    @property
    def is_number(self) -> bool:
        return self.kind == "number" or self.places is not None


class ValueReader:
    """`examples` are signed payloads, and `home` is the organisation's time zone."""

    def __init__(
        self, rules: EventRules, options: ImportOptions, examples: Sequence[Fields], columns: Columns, home: tzinfo
    ) -> None:
        self.time_fields = fields_read(*rules.occurred_at)
        self.zone = time_zone(rules.timezone)
        self._home = home
        self._options = options
        self._columns = columns
        self._style = cache(partial(_style, rules, options, examples))
        called = (call for expression in options.computed.values() for call in calls(syntax_tree(expression)))
        self._factors = {name for call in called if call["value"] == "multiply" for name in fields_in(call)}

    def survey(self, table: Sequence[Mapping[str, str]]) -> None:
        """Find how the file writes its dates and numbers, where the options do not say."""
        options, of_field, of_name = self._options, self._columns.of_field, self._columns.of_name

        def cells_of(fields: Iterable[str], names: Iterable[str]) -> set[str]:
            columns = filter(None, [*map(of_field.get, fields), *map(of_name.get, names)])
            return {row[column] for column in columns for row in table}

        parts_of_times = fields_read(*(text for field, text in options.computed.items() if self._is_time(field)))
        dates = cells_of(filter(self._is_time, of_field), parts_of_times)
        numbers = cells_of((field for field in of_field if self._style(field).is_number), self._factors)
        self._options = options._replace(
            date_order=options.date_order or cells.only_fit(map(cells.days_in, dates)),
            decimal_mark=options.decimal_mark or cells.only_fit(map(cells.numbers_in, numbers)),
        )

    def from_cells(self, row: Mapping[str, str]) -> Values:
        """An empty cell is left out."""
        values = Values({}, {}, [Fault(name, cell) for name, cell in row.items() if isinstance(cell, cells.Unreadable)])
        for field, column in self._columns.of_field.items():
            if row[column]:
                self._add(values, field, row[column], self._style(field).words)
        for field in values.days:
            for column in (name for name, cell in row.items() if cells.TIME_OF_DAY.match(cell)):
                parts = f"{in_expression(self._columns.of_field[field])}, {in_expression(column)}"
                advice = f"--compute \"{field}=join(' ', [{parts}])\""
                values.faults.append(Fault(field, f"has no time, and the column {column} has one: pass {advice}"))
        inputs: dict[str, Any] = {name: row.get(column, "") for name, column in self._columns.of_name.items()}
        for name in self._factors:  # multiply() takes plain numbers, and a cell may be `$1,250.00`.
            try:
                inputs[name] = cells.json_number(inputs[name], self._options.decimal_mark) or inputs[name] or None
            except ValueError as error:
                values.faults.append(Fault(name, str(error), inputs.pop(name)))
        self._add_stated(values, inputs)
        return values

    def from_json(self, payload: dict[str, Any]) -> Values:
        """Only what the options name, and a date that the gate cannot read. A renamed field leaves `payload`."""
        values = Values({}, {}, [])
        self._add_stated(values, payload)
        for name in list(payload):
            if field := self._columns.stated_field(name):
                values.by_field[field] = payload.pop(name)
        for field in self.time_fields:
            time = values.by_field.get(field, value_at(payload, field))
            self._note_day(values, field, time)
            try:
                moment(time, self.zone)
            except ValueError:
                if isinstance(time, str) and not any(fault.field == field for fault in values.faults):
                    self._add(values, field, time)
        return values

    def start_of(self, day: str) -> datetime:
        """The first moment that is on this day both in the file's zone and in ours, by which exports count days."""
        return max(from_iso(day, self.zone), from_iso(day, self._home))

    def _add_stated(self, values: Values, inputs: Mapping[str, Any]) -> None:
        """Add the fields of --set and --compute."""
        for field, text in self._options.constants.items():
            self._add(values, field, text)
        for field, expression in self._options.computed.items():
            try:
                result = Evaluator().first([expression], inputs)
            except Refusal:
                result = None
            if result is None or not str(result).strip():
                read = (inputs.get(name, value_at(inputs, name)) for name in fields_read(expression))
                if given := " ".join(str(value) for value in read if value not in (None, "")):
                    values.faults.append(Fault(field, "gets no value from its --compute", given))
            elif isinstance(result, str):
                self._add(values, field, result.strip())
            elif self._style(field).places is not None and cells.DECIMAL.fullmatch(str(result)):
                values.by_field[field] = _as_senders_number(str(result), self._style(field))
            else:
                values.by_field[field] = result

    def _add(self, values: Values, field: str, cell: str, words: Sequence[str] = ()) -> None:
        """Convert a cell to the sender's type. If `words` are given, a text takes its spelling from them."""
        values.by_field[field] = cell
        if isinstance(cell, cells.Unreadable):
            return
        self._note_day(values, field, cell)
        style = self._style(field)
        try:
            if _SCIENTIFIC.fullmatch(cell):
                raise ValueError(cells.ROUNDED)
            if self._is_time(field) and (time := cells.iso_time(cell, self._options.date_order, self.zone)):
                self._note_day(values, field, time)
                instant = self.start_of(time) if is_day(time) else from_iso(time)
                values.by_field[field] = int(instant.timestamp()) if style.kind == "number" else time
            elif style.is_number:
                if not (number := cells.json_number(cell, self._options.decimal_mark)):
                    raise ValueError("is not a date" if field in self.time_fields else "is not a number")
                values.by_field[field] = _as_senders_number(number, style)
            elif style.kind == "boolean":
                values.by_field[field] = {"true": True, "false": False}.get(cell.lower(), cell)
            elif words:
                values.by_field[field] = _as_senders_word(cell, words)
        except ValueError as error:
            values.faults.extend(Fault(field, cause, cell) for cause in error.args)

    def _note_day(self, values: Values, field: str, time: Any) -> None:
        if field in self.time_fields and is_day(time):
            values.days[field] = moment(time).date().isoformat()

    def _is_time(self, field: str) -> bool:
        return field in self.time_fields or self._style(field).kind == "date"


def _style(rules: EventRules, options: ImportOptions, examples: Sequence[Fields], field: str) -> _Style:
    """A field whose kind differs between the examples is text. So is one that none has, unless a rule says more."""
    values = [example[field] for example in examples if example.get(field) not in (None, "")]
    kinds = set(map(_kind_of, values))
    if field in options.numbers or (not values and field in fields_read(*rules.sequence)):
        kinds = {"number"}
    elif not values and field in fields_read(rules.when):
        kinds = {"boolean"}

    places = None
    if any(isinstance(value, str) for value in values) and all(cells.DECIMAL.fullmatch(str(one)) for one in values):
        # Digits with no fraction may be an id, so they count only in a field that the operator calls a number.
        fractions = [len(str(value).partition(".")[2]) for value in values if "." in str(value)]
        places = min(fractions, default=0 if field in options.numbers else None)

    if field in fields_read(*rules.type):
        values += (name for name in (*rules.accept, *rules.rename) if "*" not in name)
    are_words = all(isinstance(value, str) and not re.search(r"\d", value) for value in values)
    return _Style(kinds.pop() if len(kinds) == 1 else "text", places, sorted(set(values)) if are_words else [])


def _kind_of(value: Any) -> _Kind:
    if isinstance(value, str):
        return "date" if re.match(r"\d{4}-\d\d-\d\d(?:$|[T ]\d)", value) else "text"
    return "boolean" if isinstance(value, bool) else "number"


def _as_senders_number(number: str, style: _Style) -> Any:
    """A string gets the sender's decimal places, or more if it needs them."""
    if style.places is None:
        return parse_json(number.encode()).value
    whole, _, fraction = number.partition(".")
    return f"{whole}.{fraction.rstrip('0').ljust(style.places, '0')}".removesuffix(".")


def _as_senders_word(cell: str, words: Sequence[str]) -> str:
    """Where all of a sender's words are codes, such as `approved`, a word such as `Paid` is the file's own."""
    if cell in words or re.search(r"[\d@]", cell):
        return cell
    for word in words:
        if as_code(word) == as_code(cell):
            return word
    if any(all(map(code.fullmatch, words)) and not code.fullmatch(cell) for code in _CODE_STYLES):
        raise ValueError(f"is not one of the sender's words ({', '.join(words[:5])}): map it with --compute")
    return cell
