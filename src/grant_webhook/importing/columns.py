"""Builds a payload from a row's columns, with the names, types and words that the sender's own events have."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime, tzinfo
from enum import Enum, StrEnum, auto
from typing import Any, NamedTuple

import jiter

from grant_webhook.gate.formats.json import members_of, parse_json, value_at
from grant_webhook.gate.mapping.expressions import Evaluator, calls, syntax_tree
from grant_webhook.gate.mapping.fields import moment
from grant_webhook.gate.outcome import Refusal
from grant_webhook.gate.source import Source
from grant_webhook.gate.times import from_iso, time_zone
from grant_webhook.importing import cells
from grant_webhook.importing.matching import Fields, is_day

HEADER_PREFIX = "header:"  # A field that is written so stands for a header of the sender's request.

DECIMAL = re.compile(r"-?\d+(?:\.(\d+))?")
_ROUNDED = re.compile(r"\d(?:[.,]\d+)?E\+\d\d")
_CODE_STYLES = (re.compile(r"[a-z]+([_.-]+[a-z]+)*"), re.compile(r"[A-Z]+([_.-]+[A-Z]+)*"))


class PlaceInDay(StrEnum):
    FIRST = "first"
    LAST = "last"


class ImportOptions(NamedTuple):
    """What an operator says about a file. A field is a path into the payload, such as `donor.email`."""

    columns: Mapping[str, str] = {}  # The field of each column that has another name.
    constants: Mapping[str, str] = {}  # The value of each field that the file lacks.
    computed: Mapping[str, str] = {}  # The expression, over a row's cells, that gives each of these fields.
    match: tuple[str, ...] = ()  # The fields that make a row the same event as a delivery, in place of the id.
    occurred_at: str | None = None  # The field with the time, if the source's rules do not find it.
    numbers: tuple[str, ...] = ()
    date_order: cells.DateOrder | None = None
    decimal_mark: cells.DecimalMark | None = None
    timezone: str | None = None
    encoding: str = "utf-8"
    sheet: str | None = None
    same_day: PlaceInDay | None = None  # Where a row with only a date stands among its resource's events.
    late: bool = False
    no_send: bool = False


class Fault(NamedTuple):
    """One thing that is wrong with a row. Rows with the same field and cause are mended together."""

    field: str
    cause: str
    cell: str = ""

    def __str__(self) -> str:
        return " ".join(filter(None, (self.field, self.cell and repr(self.cell[:40]), self.cause)))


class Values(NamedTuple):
    """What a row gives, by field. A cell that has a fault is there as it was written."""

    of: dict[str, Any]
    days: dict[str, str]  # The time fields that have only a date.
    faults: list[Fault]


class _Kind(Enum):
    TEXT = auto()
    NUMBER = auto()
    BOOLEAN = auto()
    DATE = auto()


class Columns:
    """`examples` are some of the sender's own payloads. Without any, a cell is text unless the rules say otherwise."""

    def __init__(self, source: Source, options: ImportOptions, examples: Sequence[Fields], home: tzinfo) -> None:
        """`home` is the organisation's time zone."""
        rules = source.event
        self._options = options
        self._zone, self._home = time_zone(rules.timezone), home
        self._has_brackets = source.body.brackets
        self.time_fields = fields_read(rules.occurred_at)
        self._kinds = dict.fromkeys(fields_read(filter(None, [rules.when])), _Kind.BOOLEAN)
        self._kinds |= dict.fromkeys(fields_read(rules.sequence), _Kind.NUMBER) | _kinds_in(examples)
        self._places = _decimal_strings_in(examples, options.numbers)
        self._kinds |= dict.fromkeys(options.numbers, _Kind.NUMBER)
        types = [name for name in (*rules.accept, *rules.rename) if "*" not in name]
        self._words = _words_in([*examples, *({field: name} for field in fields_read(rules.type) for name in types)])
        self._identifying = fields_read((*rules.id, *rules.type, *rules.sequence, *rules.resource_id))
        self._identifying += (*self.time_fields, *options.match)
        self._known = [*(name for one in examples for name in one), *self._identifying, *options.numbers]
        self._spellings = {_squashed(name): name for name in reversed(self._known)}
        self._spellings |= _names_in_record(options, examples)
        self._stated = {_squashed(column): field for column, field in options.columns.items()}
        self._inputs = {field: fields_read([expression]) for field, expression in options.computed.items()}
        products = (call for text in options.computed.values() for call in calls(syntax_tree(text)))
        self._factors = {name for call in products if call["value"] == "multiply" for name in _fields_in(call)}
        self._named = [*options.columns, *(name for names in self._inputs.values() for name in names)]
        self.layout: dict[str, str] = {}  # The column of each field that is taken from one as it is.
        self.mistakes: list[str] = []  # What is wrong with the file as a whole.
        self._column_named: dict[str, str] = {}

    def is_known(self, column: str) -> bool:
        return bool(name := _squashed(column)) and (name in self._spellings or name in map(_squashed, self._named))

    def identifies(self, column: str) -> bool:
        """Whether it says which event a row is, or when it was."""
        return self._field(column) in self._identifying

    def survey(self, header: Sequence[str], table: Sequence[Mapping[str, str]]) -> None:
        """Find each column's field, and how the file writes its dates and numbers."""
        options, present = self._options, {_squashed(column): column for column in header}
        self._column_named = {one: one if one in header else present.get(_squashed(one), "") for one in self._named}
        if absent := [name for name, column in self._column_named.items() if not column]:
            self.mistakes.append(f"The file has no column {' or '.join(absent)}. It has: {', '.join(header)}.")
        for column in header:
            field = self._field(column)
            if field not in (*options.constants, *options.computed) and self.layout.setdefault(field, column) != column:
                self.mistakes.append(f"Two columns would both be the field {field}: give one another, with --column.")
        for field in options.match:  # In an export of charges, `id` is `data.object.id` and not the event's own.
            if field not in (*self.layout, *options.computed) and (name := field.rpartition(".")[2]) in self.layout:
                self.layout[field] = self.layout.pop(name)

        def cells_of(fields: Iterable[str], names: Iterable[str]) -> set[str]:
            columns = [*map(self.layout.get, fields), *map(self._column_named.get, names)]
            return {row[column] for column in filter(None, columns) for row in table}

        joined = (name for field in filter(self._is_time, self._inputs) for name in self._inputs[field])
        order = options.date_order or cells.order_shown(cells_of(filter(self._is_time, self.layout), joined))
        mark = options.decimal_mark or cells.mark_shown(cells_of(filter(self._is_number, self.layout), self._factors))
        self._options = options._replace(date_order=order, decimal_mark=mark)

    def from_cells(self, row: Mapping[str, str]) -> Values:
        """An empty cell is left out."""
        values = Values({}, {}, [Fault(name, cell) for name, cell in row.items() if type(cell) is cells.Unreadable])
        for field, column in self.layout.items():
            if cell := row[column]:
                self._add(values, field, cell, is_stated=False)
        for field in values.days:
            for column in (name for name, cell in row.items() if cells.TIME_OF_DAY.match(cell)):
                advice = f"--compute \"{field}=join(' ', [{self.name_of(field)}, {_bare(column)}])\""
                values.faults.append(Fault(field, f"has no time, and the column {column} has one: pass {advice}"))
        inputs: dict[str, Any] = {name: row.get(column, "") for name, column in self._column_named.items()}
        for name in self._factors:
            try:
                inputs[name] = cells.json_number(inputs[name], self._options.decimal_mark) or inputs[name] or None
            except ValueError as error:
                values.faults.append(Fault(name, str(error), inputs.pop(name)))
        self._add_stated(values, inputs)
        return values

    def from_json(self, payload: dict[str, Any]) -> Values:
        """Only what the operator named, and an unreadable date, change. A field that is renamed leaves `payload`."""
        values = Values({}, {}, [])
        self._add_stated(values, payload)
        for name in [name for name in payload if _squashed(name) in self._stated] if self._stated else ():
            values.of[self._stated[_squashed(name)]] = payload.pop(name)
        for field in self.time_fields:
            self._note_day(values, field, time := values.of.get(field, value_at(payload, field)))
            try:
                moment(time, self._zone)
            except ValueError:
                if isinstance(time, str) and not any(fault.field == field for fault in values.faults):
                    self._add(values, field, time)
        return values

    def name_of(self, field: str) -> str:
        """Its column, as an expression can name it without quotes."""
        return _bare(self.layout[field])

    def start_of(self, day: str) -> datetime:
        """The first moment that is on this day both in the file's zone and in ours, by which exports count days."""
        return max(from_iso(day, self._zone), from_iso(day, self._home))

    def _add_stated(self, values: Values, inputs: Mapping[str, Any]) -> None:
        for field, text in self._options.constants.items():
            self._add(values, field, text)
        for field, expression in self._options.computed.items():
            read = (inputs.get(name, value_at(inputs, name)) for name in self._inputs[field])
            given = [str(value) for value in read if value not in (None, "")]
            try:
                result = Evaluator().first([expression], inputs)
            except Refusal:
                result = None
            if isinstance(result, str) and result.strip():
                self._add(values, field, result.strip())
            elif result is not None and not isinstance(result, str):
                is_decimal = field in self._places and DECIMAL.fullmatch(str(result))
                values.of[field] = _with_places(str(result), self._places[field]) if is_decimal else result
            elif given:
                values.faults.append(Fault(field, "gets no value from its --compute", " ".join(given)))

    def _add(self, values: Values, field: str, cell: str, *, is_stated: bool = True) -> None:
        """A word that the operator has stated is taken as it is."""
        values.of[field] = cell
        if isinstance(cell, cells.Unreadable):
            return
        self._note_day(values, field, cell)
        try:
            if _ROUNDED.fullmatch(cell):
                raise ValueError("was rounded by a spreadsheet: export the file again, with that column as text")
            if self._is_time(field) and (time := cells.iso_time(cell, self._options.date_order, self._zone)):
                self._note_day(values, field, time)
                instant = self.start_of(time) if is_day(time) else from_iso(time)
                values.of[field] = int(instant.timestamp()) if self._kinds.get(field) is _Kind.NUMBER else time
            elif self._is_number(field):
                values.of[field] = self._number(field, cell)
            elif self._kinds.get(field) is _Kind.BOOLEAN:
                values.of[field] = {"true": True, "false": False}.get(cell.lower(), cell)
            elif field in self._words and not is_stated:
                values.of[field] = _senders_word(cell, self._words[field])
        except ValueError as error:
            values.faults.extend(Fault(field, cause, cell) for cause in error.args)

    def _note_day(self, values: Values, field: str, time: Any) -> None:
        if field in self.time_fields and is_day(time):
            values.days[field] = moment(time).date().isoformat()

    def _number(self, field: str, cell: str) -> Any:
        if not (number := cells.json_number(cell, self._options.decimal_mark)):
            raise ValueError("is not a date" if field in self.time_fields else "is not a number")
        return _with_places(number, self._places[field]) if field in self._places else parse_json(number.encode()).value

    def _is_time(self, field: str) -> bool:
        return field in self.time_fields or self._kinds.get(field) is _Kind.DATE

    def _is_number(self, field: str) -> bool:
        return field in self._places or self._kinds.get(field) is _Kind.NUMBER

    def _field(self, column: str) -> str:
        key = _squashed(column)
        if field := self._stated.get(key):
            return field
        if field := self._spellings.get(key):
            return column if column in self._known and _squashed(field) == key else field
        if self._has_brackets:
            column = column.replace("[", ".").replace("]", "")
        if re.fullmatch(r"[a-z][\w.]*", column):
            return column
        return re.sub(r"[\s-]+|\.(?!\w)", "_", column.lower()).strip("_") or column


def _senders_word(cell: str, words: Sequence[str]) -> str:
    """Where all of a sender's words are codes, such as `approved`, a word such as `Paid` is the file's own."""
    if cell in words or re.search(r"[\d@]", cell):
        return cell
    for word in words:
        if word.casefold().replace(" ", "_") == cell.casefold().replace(" ", "_"):
            return word
    if any(all(map(style.fullmatch, words)) and not style.fullmatch(cell) for style in _CODE_STYLES):
        raise ValueError(f"is not one of the sender's words ({', '.join(words[:5])}): map it with --compute")
    return cell


def _words_in(examples: Iterable[Fields]) -> dict[str, list[str]]:
    """The values of each field that has only text with no digits. Letter case can tell two ids apart."""
    values = defaultdict[str, set[Any]](set)
    for field, value in (item for example in examples for item in example.items() if item[1] not in (None, "")):
        values[field].add(value if isinstance(value, str) and not re.search(r"\d", value) else None)
    return {field: sorted(words) for field, words in values.items() if None not in words}


def _with_places(number: str, places: int) -> str:
    """Write a JSON number with so many decimal places, or with more if it needs them."""
    whole, _, fraction = number.partition(".")
    return f"{whole}.{fraction.rstrip('0').ljust(places, '0')}".removesuffix(".")


def _kinds_in(examples: Iterable[Fields]) -> dict[str, _Kind]:
    """A field whose kind differs between the examples is text."""
    kinds: dict[str, _Kind] = {}
    for field, value in (item for example in examples for item in example.items() if item[1] not in (None, "")):
        kinds[field] = kind if kinds.get(field, kind := _kind_of(value)) is kind else _Kind.TEXT
    return kinds


def _decimal_strings_in(examples: Sequence[Fields], numbers: Sequence[str]) -> dict[str, int]:
    """The fields in which the sender writes numbers as strings, each with its fewest decimal places.

    Digits with no fraction may be an id, so they count only in a field that the operator calls a number.
    """
    places = {}
    for field in {field for example in examples for field, value in example.items() if value and type(value) is str}:
        found = [DECIMAL.fullmatch(str(one[field])) for one in examples if one.get(field) not in (None, "")]
        fractions = [len(number[1]) for number in found if number and number[1]]
        if all(found) and (fractions or field in numbers):
            places[field] = min(fractions, default=0)
    return places


def _names_in_record(options: ImportOptions, examples: Sequence[Fields]) -> dict[str, str]:
    """The fields of the examples that best fit the options, by their spellings.

    An option that names `donation.id` shows that a row is a `donation`, so `Amount` can be `donation.amount`.
    """
    named = [*options.match, *filter(None, [options.occurred_at])]
    fits = [sum(field in example for field in named) for example in examples]
    best = (example for example, fit in zip(examples, fits, strict=True) if fit == max(fits))
    fields = [*(field for example in best for field in example), *named, *options.numbers]
    records = sorted({field.rpartition(".")[0] + "." for field in named if "." in field})
    inside = {
        _squashed(one.removeprefix(record)): one for record in records for one in fields if one.startswith(record)
    }
    return inside | {_squashed(field): field for field in fields}


def _kind_of(value: Any) -> _Kind:
    match value:
        case bool():
            return _Kind.BOOLEAN
        case int() | jiter.LosslessFloat():
            return _Kind.NUMBER
    return _Kind.DATE if re.match(r"\d{4}-\d\d-\d\d(?:$|[T ]\d)", value) else _Kind.TEXT


def _bare(column: str) -> str:
    return "_".join(re.findall(r"\w+", column))


def _squashed(name: str) -> str:
    """The same for `award_id`, `Award ID` and `awardId`."""
    return re.sub(r"[\W_]", "", name).casefold()


def fields_read(expressions: Iterable[str]) -> list[str]:
    return [field for expression in expressions for field in _fields_in(syntax_tree(expression))]


def _fields_in(node: Any) -> Iterator[str]:
    if isinstance(node, dict):
        steps = node["children"] if node["type"] == "subexpression" else [node]
        if all(step["type"] == "field" for step in steps):
            yield ".".join(step["value"] for step in steps)
        else:
            yield from (field for child in node["children"] for field in _fields_in(child))


def placed(payload: dict[str, Any], values: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, str]]:
    """Put each value at its field in a copy of the payload, or among the headers."""
    headers = {}
    for field, value in values.items():
        if field.startswith(HEADER_PREFIX):
            headers[field.removeprefix(HEADER_PREFIX).strip().lower()] = "" if value is None else str(value)
        else:
            payload = _with(payload, field.split("."), value, field)
    return payload, headers


def _with(node: Any, path: list[str], value: Any, field: str) -> Any:
    """The steps 0, 1, 2 and so on make a list."""
    if not path:
        return value
    if not isinstance(node, dict | list | None):
        raise ValueError(f"{field} lies inside another column's field: give one another, with --column")
    members = dict(members_of(node))
    members[path[0]] = _with(members.get(path[0]), path[1:], value, field)
    is_list = "0" in members and field != path[0] and list(members) == list(map(str, range(len(members))))
    return list(members.values()) if is_list else members
