"""An import's options, and which field of the payload each column of a file is."""

import re
from collections.abc import Iterator, Mapping, Sequence
from enum import StrEnum
from itertools import chain
from typing import Any, NamedTuple

from grant_webhook.gate.mapping.expressions import syntax_tree
from grant_webhook.gate.numerals import DecimalMark
from grant_webhook.gate.source import Source
from grant_webhook.rows.cells import DateOrder
from grant_webhook.rows.matching import Fields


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
    date_order: DateOrder | None = None
    decimal_mark: DecimalMark | None = None
    timezone: str | None = None
    encoding: str = "utf-8"
    sheet: str | None = None
    same_day: PlaceInDay | None = None  # Where a row with only a date stands among its resource's events.
    late: bool = False
    no_send: bool = False

    @property
    def fields(self) -> set[str]:
        """Those that the operator has said how to fill."""
        return {*self.columns.values(), *self.constants, *self.computed}


class Columns:
    """A column finds its field among those of the source's rules, the options, and `examples` of signed payloads."""

    def __init__(self, source: Source, options: ImportOptions, examples: Sequence[Fields]) -> None:
        rules = source.event
        self._options = options
        self._has_brackets = source.body.brackets
        self._identifying = fields_read(*rules.id, *rules.type, *rules.sequence, *rules.resource_id, *rules.occurred_at)
        self._identifying += options.match
        self._fields = [*chain.from_iterable(examples), *self._identifying, *options.numbers]
        self._by_spelling = {_spelling(field): field for field in reversed(self._fields)}
        self._by_spelling |= _fields_of_the_record(options, examples)
        self._stated = {_spelling(column): field for column, field in options.columns.items()}
        self._named = [*options.columns, *fields_read(*options.computed.values())]
        # `take_header` fills these in.
        self.of_field: dict[str, str] = {}  # The column of each field that is taken from one as it is.
        self.of_name: dict[str, str] = {}  # The column that each name in --column or --compute stands for.
        self.mistakes: list[str] = []

    def is_known(self, column: str) -> bool:
        spelling = _spelling(column)
        return bool(spelling) and (spelling in self._by_spelling or spelling in map(_spelling, self._named))

    def identifies(self, column: str) -> bool:
        """Whether it says which event a row is, or when it was."""
        return self._field(column) in self._identifying

    def stated_field(self, column: str) -> str | None:
        """The field that --column gives it."""
        return self._stated.get(_spelling(column)) if self._stated else None

    def take_header(self, header: Sequence[str]) -> None:
        options = self._options
        present = {_spelling(column): column for column in header}
        self.of_name = {name: name if name in header else present.get(_spelling(name), "") for name in self._named}
        if absent := [name for name, column in self.of_name.items() if not column]:
            self.mistakes.append(f"The file has no column {' or '.join(absent)}. It has: {', '.join(header)}.")
        for column in header:
            field = self._field(column)
            if field in self.of_field:
                self.mistakes.append(f"Two columns would both be the field {field}: give one another, with --column.")
            elif field not in options.constants and field not in options.computed:
                self.of_field[field] = column
        for field in options.match:  # In an export of charges, `id` is `data.object.id` and not the event's own.
            last_step = field.rpartition(".")[2]
            if field not in self.of_field and field not in options.computed and last_step in self.of_field:
                self.of_field[field] = self.of_field.pop(last_step)

    def landings(self) -> Iterator[tuple[str, str]]:
        """Each column, constant or expression, with the field that it fills."""
        yield from ((column, field) for field, column in self.of_field.items())
        yield from ((f"--set {value}", field) for field, value in self._options.constants.items())
        yield from ((f"--compute {expression}", field) for field, expression in self._options.computed.items())

    def _field(self, column: str) -> str:
        if field := self.stated_field(column):
            return field
        if field := self._by_spelling.get(_spelling(column)):
            # A sender may have both `award_id` and `awardId`.
            return column if column in self._fields and _spelling(field) == _spelling(column) else field
        if self._has_brackets:
            column = column.replace("[", ".").replace("]", "")
        if re.fullmatch(r"[a-z][\w.]*", column):
            return column
        return re.sub(r"[\s-]+|\.(?!\w)", "_", column.lower()).strip("_") or column


def _fields_of_the_record(options: ImportOptions, examples: Sequence[Fields]) -> dict[str, str]:
    """The fields of the examples that best fit the options, by their spellings.

    An option that names `donation.id` shows that a row is a `donation`, so `Amount` can be `donation.amount`.
    """
    named = [*options.match, options.occurred_at] if options.occurred_at else options.match
    fits = [sum(field in example for field in named) for example in examples]
    best = (example for example, fit in zip(examples, fits, strict=True) if fit == max(fits))
    fields = [*chain.from_iterable(best), *named, *options.numbers]
    spellings: dict[str, str] = {}
    for prefix in sorted({field.rpartition(".")[0] + "." for field in named if "." in field}):
        spellings |= {_spelling(field.removeprefix(prefix)): field for field in fields if field.startswith(prefix)}
    return spellings | {_spelling(field): field for field in fields}


def _spelling(name: str) -> str:
    """The same for `award_id`, `Award ID` and `awardId`."""
    return re.sub(r"[\W_]", "", name).casefold()


def in_expression(column: str) -> str:
    """A column's name as --compute takes it without quotes."""
    return "_".join(re.findall(r"\w+", column))


def fields_read(*expressions: str) -> list[str]:
    return [field for expression in expressions if expression for field in fields_in(syntax_tree(expression))]


def fields_in(node: Any) -> Iterator[str]:
    if isinstance(node, dict):
        steps = node["children"] if node["type"] == "subexpression" else [node]
        if all(step["type"] == "field" for step in steps):
            yield ".".join(step["value"] for step in steps)
        else:
            yield from (field for child in node["children"] for field in fields_in(child))
