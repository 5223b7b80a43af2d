"""Reads the rows of a JSON array, JSON Lines, CSV or a workbook."""

import csv
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal
from itertools import count, islice, product
from pathlib import Path
from typing import NamedTuple

from grant_webhook.gate.numerals import DecimalMark
from grant_webhook.importing.columns import Columns, ImportOptions
from grant_webhook.operations.errors import Failure, WrongCall
from grant_webhook.rows.cells import Merged, Unreadable, days_in, numbers_in

MAX_FILE_BYTES = 100_000_000  # Its rows are compared in memory.
MAX_ROW_CHARACTERS = 1_000_000

_ZIP, _OLD_WORKBOOK = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_DELIMITERS = ",;\t|"
_LESS_THAN_A_CENT = Decimal("0.005")  # A workbook's sum has the error of binary fractions.
_TITLE_ROWS = 50  # The header is sought among so many.
_STARTS_AS_JSON = re.compile(r'\s*(?:\{\s*["}]|\[\s*(?:[\[\]{"]|$))')
_GUARDED = re.compile(r'\A="([^"]*)"\Z')  # An exporter writes ="00123", so that a spreadsheet keeps the zeros.
_VALUE_STARTS = re.compile(r"[^\s,]|\Z")
_DECODER = json.JSONDecoder(parse_int=len, parse_float=len)  # It only finds where a value ends.
# An id, an address, or a whole row that has another delimiter.
_NO_LABEL = re.compile(r"\S*[\d@_]\S*|(?:[^,;\t|]*[,;\t|]){3}.*", re.DOTALL)


class Row(NamedTuple):
    number: int  # A spreadsheet's row, a line of JSON Lines, or a member of an array, from 1.
    content: str | dict[str, str]  # JSON, or each cell under its column's name.
    fault: str | None = None
    skipped: str | None = None  # Why it is no event.


def rows_of(path: Path, options: ImportOptions, columns: Columns) -> list[Row]:
    """Raises Failure if the file as a whole cannot be read."""
    content = _content(path, options)
    if isinstance(content, list):
        return list(_table_rows(content, columns, is_ragged=True))
    if _STARTS_AS_JSON.match(content):
        return list(_json_rows(content.rstrip()))
    return list(_table_rows(_csv_records(content, columns), columns, is_ragged=False))


def has_column(path: Path, options: ImportOptions, name: str) -> bool:
    """Whether a table has this heading near its top. Raises Failure if the file as a whole cannot be read."""
    content = _content(path, options, _TITLE_ROWS)
    if isinstance(content, str):
        lines = [] if _STARTS_AS_JSON.match(content) else content.split("\n", _TITLE_ROWS)[:_TITLE_ROWS]
        content = [re.split(f"[{_DELIMITERS}]", line) for line in lines]
    return any(cell.strip(' "').casefold() == name.casefold() for cells in content for cell in cells)


def _content(path: Path, options: ImportOptions, most_rows: int | None = None) -> str | list[list[str]]:
    """A file's text, or a workbook's cells."""
    with path.open("rb") as file:
        start = file.read(len(_ZIP))
    if start == _ZIP:
        from grant_webhook.importing.workbook import sheet_rows  # noqa: PLC0415 - slow to load, and no function has it

        return sheet_rows(path, options.sheet, most_rows)
    if start == _OLD_WORKBOOK:
        raise Failure(f"{path} is an .xls workbook, or has a password. Save it as .xlsx without one, or as CSV.")
    text = _text(path, options.encoding)
    if re.match(r"\s*<[!?a-zA-Z]", text):
        raise Failure(f"{path} is HTML or XML, whatever its name says. Open it in a spreadsheet, and save it as .xlsx.")
    return text


def table_of(rows: list[Row]) -> list[dict[str, str]]:
    return [row.content for row in rows if isinstance(row.content, dict) and row.content]


def _text(path: Path, encoding: str) -> str:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise Failure(f"{path} has over {MAX_FILE_BYTES:,} bytes. Split it, and import the oldest part first.")
    try:
        text = path.read_text(encoding)
        if "\0" in text:  # As UTF-16 has, when it is read as another encoding.
            raise UnicodeError
    except UnicodeError:
        advice = "Save it as UTF-8, or state its --encoding, such as windows-1252 or utf-16."
        raise Failure(f"{path} is not {encoding} text. {advice}") from None
    except LookupError:
        raise WrongCall(f"There is no encoding {encoding}. Try windows-1252 or utf-16.") from None
    return text.removeprefix("\ufeff")


def _json_rows(text: str) -> Iterator[Row]:
    """A line that is not JSON spoils only its own row, unless the objects are spread over several lines."""
    is_array = text.lstrip().startswith("[")
    if not is_array and text.lstrip().partition("\n")[0].rstrip().endswith("}"):
        yield from (Row(number, line.strip()) for number, line in enumerate(text.split("\n"), 1) if line.strip())
        return
    end = text.index("[") + 1 if is_array else 0
    for number in count(1):
        start = next(_VALUE_STARTS.finditer(text, end)).start()
        if text.startswith("]", start) if is_array else start == len(text):
            if text[start + 1 :]:
                raise Failure("The file goes on after the end of its JSON array: import one array at a time.")
            return
        try:
            end = _DECODER.raw_decode(text, start)[1]
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", "Nested too deep")
            raise Failure(f"Row {number} is not JSON, or is cut short: {cause}.") from None
        yield Row(number, text[start:end])


def _csv_records(text: str, columns: Columns) -> list[list[str]]:
    """The delimiter is the one that gives the best header."""

    def records(delimiter: str, *, strict: bool) -> Iterator[list[str]]:
        lines = (line[0] for line in re.finditer(r".*\n|.+", text))
        for cells in csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict):
            yield [_GUARDED.sub(r"\1", cell.strip()) for cell in cells]

    def fit(delimiter: str) -> tuple[int, int]:
        first = islice(records(delimiter, strict=False), _TITLE_ROWS)
        return max(((sum(map(columns.is_known, cells)), len(cells)) for cells in first), default=(0, 0))

    csv.field_size_limit(MAX_FILE_BYTES)
    read: list[list[str]] = []
    try:
        read += records(max(_DELIMITERS, key=fit), strict=True)
    except csv.Error as error:
        raise Failure(f"Row {len(read) + 1} is not CSV, perhaps for a quote that is not closed: {error}.") from None
    return read


def _table_rows(records: list[list[str]], columns: Columns, *, is_ragged: bool) -> Iterator[Row]:
    """The header is the first row with the most names that we know. A workbook leaves out a row's last empty cells."""
    if not any(map(any, records)):
        return
    header = max(records[:_TITLE_ROWS], key=lambda cells: (sum(map(columns.is_known, cells)), sum(map(bool, cells))))
    if not any(map(columns.is_known, header)):
        raise Failure(
            "The file is not JSON, and no row of it names a field of this source. Say which field each column is, "
            "as in --column 'Gift ID=id'."
        )
    names = {index: name for index, name in enumerate(header) if name}
    if repeated := [name for name in names.values() if header.count(name) > 1]:
        raise Failure(f"Two columns are named {repeated[0]}: rename one.")
    columns.take_header(list(names.values()))
    first, width = records.index(header) + 1, max(names) + 1
    _refuse_merged(first, header)
    totals = _Totals(columns)
    for number, cells in enumerate(records[first:], start=first + 1):
        if not any(cells) or cells == header:
            continue
        named = {name: cells[index] if index < len(cells) else "" for index, name in names.items()}
        is_long = any(cells[width:])
        if not is_long and (skipped := totals.why_no_event(named)):
            yield Row(number, {}, skipped=skipped)
            continue
        _refuse_merged(number, cells)
        totals.rows.append(named)
        if is_long or (len(cells) < width and not is_ragged):
            yield Row(number, {}, f"it has {len(cells)} cells, and the header has {width}")
        else:
            yield Row(number, named)


def _refuse_merged(number: int, cells: list[str]) -> None:
    """Whether a merged value belongs to each of its cells, or to one, only whoever wrote it knows."""
    if any(isinstance(cell, Merged) for cell in cells):
        raise Failure(f"Row {number} has merged cells. Unmerge them, and give each cell its own value.")


class _Totals:
    """Tells a total or a footer by its shape and its sums, so that it can be in any language."""

    def __init__(self, columns: Columns) -> None:
        self._identifies = columns.identifies
        self.rows: list[dict[str, str]] = []  # The rows so far that are neither, which a total adds up.
        self._after_last_total = 0  # Where in `rows` the next subtotal begins.
        self._running = defaultdict[tuple[str, DecimalMark], list[Decimal]](lambda: [Decimal(0)])

    def why_no_event(self, row: dict[str, str]) -> str | None:
        """Such a row has empty cells, one label at most, and no id or date."""
        if all(row.values()):
            return None
        labelled = list(islice((name for name, cell in row.items() if cell and not numbers_in(cell)), 2))
        label = row[labelled[0]] if labelled else ""
        if len(labelled) > 1 or isinstance(label, Unreadable) or _NO_LABEL.fullmatch(label) or days_in(label):
            return None
        totals = {name: numbers_in(cell) for name, cell in row.items() if cell and name not in labelled}
        starts_with_label = label == next(iter(row.values()))
        if not totals:
            return f"it is only a note: {label[:60]}" if starts_with_label else None
        # A label where an id belongs is no donor's name. Without one, a number may be an id, or a second gift.
        is_a_label_for_an_id = starts_with_label and any(map(self._identifies, labelled))
        if is_a_label_for_an_id and self.rows and self._after_last_total == len(self.rows):
            return f"it follows a total, and is no event: {label[:60]}"
        if is_a_label_for_an_id:
            has_id, fewest_rows = all(map(self._identifies, totals)), 1
        else:
            has_id, fewest_rows = any(map(self._identifies, totals)), 2
        starts = [start for start in (self._after_last_total, 0) if len(self.rows) - start >= fewest_rows]
        for start, mark in product(starts, DecimalMark):
            stated = {name: Decimal(readings.get(mark, "Infinity")) for name, readings in totals.items()}
            errors = (abs(total - self._sum(name, mark, start)) for name, total in stated.items())
            if not has_id and any(stated.values()) and max(errors) < _LESS_THAN_A_CENT:
                self._after_last_total = len(self.rows)
                return "it is the total of the rows above"
        return None

    def _sum(self, column: str, mark: DecimalMark, start: int) -> Decimal:
        """Of a column from this row on. Running sums are kept, since a long file may have many subtotals."""
        running = self._running[column, mark]
        for row in self.rows[len(running) - 1 :]:
            running.append(running[-1] + Decimal(numbers_in(row[column]).get(mark, 0)))
        return running[-1] - running[start]
