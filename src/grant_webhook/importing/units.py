"""Finds a column that may be in dollars where its sender counts cents, or the other way round."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from statistics import median

from grant_webhook.connecting.captured import sample
from grant_webhook.gate.formats.document import parse
from grant_webhook.gate.outcome import Refusal
from grant_webhook.gate.source import Source
from grant_webhook.gate.times import EPOCH
from grant_webhook.importing.cells import DECIMAL, Number, numbers_in
from grant_webhook.importing.columns import Columns, in_expression
from grant_webhook.importing.matching import Fields, fields_of

_TO_CENTS, _FROM_CENTS = Decimal(100), Decimal("0.01")
_FAR_APART = 20  # If typical amounts differ by more times than this, they may be in different units.


class Units:
    """A row that agrees with a signed event settles a field. Until one does, the amounts themselves must fit."""

    def __init__(self, source: Source, examples: Sequence[Fields], columns: Columns) -> None:
        self._examples = examples
        with suppress(Refusal):  # Before any signed event has come, the preset's sample shows the sender's units.
            if not examples and (request := sample(source, EPOCH)):
                self._examples = [fields_of(parse(source.body, request.body).text)]
        self._columns = columns
        self._suspected: dict[str, Decimal | None] = {}  # What each field's cells would have to be multiplied by.
        self._ratios = defaultdict[str, set[Decimal]](set)  # Of a signed event's amount to its row's.

    def survey(self, table: Sequence[Mapping[str, str]]) -> None:
        for field, column in self._columns.of_field.items():
            theirs = [str(one[field]) for one in self._examples if DECIMAL.fullmatch(str(one.get(field)))]
            if theirs and not self._columns.identifies(column):
                ours = list(filter(None, (_as_written(row[column]) for row in table)))
                self._suspected[field] = _factor(ours, theirs) if ours else None

    def compare(self, row: Fields, signed: Fields) -> None:
        for field in self._suspected:
            ours, theirs = str(row.get(field)), str(signed.get(field))
            if DECIMAL.fullmatch(ours) and DECIMAL.fullmatch(theirs) and Decimal(ours):
                self._ratios[field].add(Decimal(theirs) / Decimal(ours))

    def doubts(self) -> Iterator[str]:
        for field, suspected in self._suspected.items():
            factor = min(self._ratios[field] & {_TO_CENTS, _FROM_CENTS}, default=suspected)
            if factor and 1 not in self._ratios[field]:
                in_cents, other = ("sender", "file") if factor > 1 else ("file", "sender")
                column = in_expression(self._columns.of_field[field])
                yield (
                    f"The {in_cents} seems to count {field} in cents, and the {other} does not. If so, pass --compute "
                    f"\"{field}=multiply({column}, '{factor}')\". If the units are the same, pass --compute "
                    f'"{field}={column}".'
                )


def _factor(ours: list[str], theirs: list[str]) -> Decimal | None:
    if _are_whole(theirs) and (not _are_whole(ours) or _look_like_cents(theirs, ours)):
        return _TO_CENTS
    return _FROM_CENTS if _are_whole(ours) and _look_like_cents(ours, theirs) else None


def _look_like_cents(amounts: list[str], beside: list[str]) -> bool:
    """Most gifts are whole dollars."""
    typical, other = (median(abs(Decimal(one)) for one in side) for side in (amounts, beside))
    return 0 < other * _FAR_APART < typical and 2 * sum(one.endswith("00") for one in amounts) >= len(amounts)


def _are_whole(amounts: Iterable[str]) -> bool:
    return not any("." in one for one in amounts)


def _as_written(cell: str) -> str | None:
    number = min(numbers_in(cell).values(), key=len, default=None)  # Of 1,250 this is the whole number.
    return f"{Decimal(cell):.2f}" if isinstance(cell, Number) and cell.is_shown_with_decimals else number
