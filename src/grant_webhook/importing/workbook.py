"""Reads a sheet of an .xlsx workbook, by the values that its cells store and not as they are shown."""

import re
import warnings
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, time
from decimal import Decimal
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple
from zipfile import ZipFile

from openpyxl.reader.excel import ExcelReader
from openpyxl.styles.numbers import is_datetime
from openpyxl.utils.cell import range_boundaries
from openpyxl.utils.escape import unescape

from grant_webhook.operations.errors import Failure
from grant_webhook.rows.cells import ROUNDED, Merged, Number, Unreadable

MAX_INFLATED_BYTES = 50_000_000

_DIGITS_KEPT = 15  # By a spreadsheet. Any after them come from its binary fractions.
_LAST_ROW = 1_048_576
_STRICT = b"purl.oclc.org/ooxml"
_LOOKS = re.compile(
    rb"<((?:\w+:)?(?:fonts|fills|borders|dxfs|colors|cellStyles|cellStyleXfs))\b(?:[^>]*/>|.*?</\1>)", re.DOTALL
)
_MERGE = re.compile(rb"""<(?:\w+:)?mergeCell\s+ref=["']([A-Z]+\d+:[A-Z]+\d+)""")


class _Merge(NamedTuple):
    first_column: int
    first_row: int
    last_column: int
    last_row: int


class _WithoutLooks(ZipFile):
    """Hides the fonts and colours from the library, which refuses a whole workbook for one that it finds odd."""

    def read(self, name: Any, pwd: bytes | None = None) -> bytes:
        content = super().read(name, pwd)
        return _LOOKS.sub(b"", content) if name == "xl/styles.xml" else content


def sheet_rows(path: Path, sheet: str | None, most_rows: int | None = None) -> list[list[str]]:
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):  # They are about styles and charts.
        try:
            _check_size(file)
            if _STRICT in ZipFile(file).read("xl/workbook.xml"):
                raise Failure(f"{path} is a Strict Open XML workbook. Save it as an ordinary .xlsx, or as CSV.")
            return list(islice(_rows(file, sheet), most_rows))
        except Failure:
            raise
        except Exception:  # noqa: BLE001 - the library has no error of its own for a damaged file
            raise Failure(f"{path} is damaged, or is not an .xlsx workbook. Save it as .xlsx or as CSV.") from None


def _check_size(file: BinaryIO) -> None:
    """Count what the parts really inflate to, since the sizes that a file declares may be wrong."""
    archive, size = ZipFile(file), 0
    for member in archive.infolist():
        member.file_size = 2 * MAX_INFLATED_BYTES
        for chunk in iter(partial(archive.open(member).read, 2**20), b""):
            if (size := size + len(chunk)) > MAX_INFLATED_BYTES:
                raise Failure(f"The workbook inflates to over {MAX_INFLATED_BYTES:,} bytes. Save it as CSV.")


def _rows(file: BinaryIO, sheet: str | None) -> Iterator[list[str]]:
    """The library gives either formulas or their results. A second pass reads results, up to the last formula."""
    book = _open(file, data_only=False)
    names = [one.title for one in book.worksheets if any(cell.value is not None for row in _cells(one) for cell in row)]
    if sheet not in names and (sheet or len(names) > 1):
        wrong = f"There is no sheet {sheet}." if sheet else "Say which sheet to read, with --sheet."
        raise Failure(f"{wrong} The workbook has: {', '.join(names)}.")
    if not names:
        return

    def results() -> Iterator[tuple[int, Any]]:
        yield from enumerate(_cells(_open(file, data_only=True)[name]))

    name, computed = sheet or names[0], results()
    # A program that cannot work formulas out stores 0 for each, and asks the spreadsheet to do it on opening.
    is_uncomputed = b'fullCalcOnLoad="1"' in ZipFile(file).read("xl/workbook.xml")
    merges = _merges(ZipFile(file).read(book[name]._worksheet_path))
    under_way: list[_Merge] = []
    for number, row in enumerate(_cells(book[name])):
        stored = next(one for at, one in computed if at == number) if any(c.data_type == "f" for c in row) else row
        cells = [
            Unreadable("is a formula with no stored value: open the workbook in a spreadsheet, and save it")
            if cell.data_type == "f" and _has_no_result(result, is_uncomputed=is_uncomputed)
            else _text(result)
            for cell, result in zip(row, stored, strict=True)
        ]
        under_way = [one for one in (*under_way, *merges.get(number + 1, ())) if one.last_row > number]
        yield _with_merged(cells, number + 1, under_way)


def _open(file: BinaryIO, *, data_only: bool) -> Any:
    reader = ExcelReader(file, read_only=True, data_only=data_only, keep_links=False)
    reader.archive = _WithoutLooks(file)
    reader.read()
    return reader.wb


def _merges(sheet: bytes) -> dict[int, list[_Merge]]:
    """By their first row. The library does not read them from a sheet that it streams."""
    by_row = defaultdict[int, list[_Merge]](list)
    for merge in (_Merge._make(range_boundaries(cells.decode())) for cells in _MERGE.findall(sheet)):
        by_row[merge.first_row].append(merge)
    return by_row


def _with_merged(cells: list[str], number: int, merges: list[_Merge]) -> list[str]:
    """Mark the first cell that each merge covers in this row. Rows and columns count from 1."""
    for merge in merges:
        column = merge.first_column + (number == merge.first_row)
        if column <= merge.last_column:
            cells += [""] * (column - len(cells))
            cells[column - 1] = Merged()
    return cells


def _cells(sheet: Any) -> Iterator[Any]:
    sheet.reset_dimensions()  # Some programs declare too few rows.
    for number, row in enumerate(sheet.iter_rows()):
        if number == _LAST_ROW:
            raise ValueError
        yield row


def _has_no_result(cell: Any, *, is_uncomputed: bool) -> bool:
    """A formula whose result is an empty text has the type `str`."""
    return (cell.value is None and cell.data_type != "str") or (is_uncomputed and not cell.value)


def _text(cell: Any) -> str:
    match value := cell.value:
        case None:
            return ""
        case _ if cell.data_type == "e":
            return Unreadable(f"has the spreadsheet's error {value}")
        case bool():
            return str(value).lower()
        case int() | float() if abs(value) >= 10**_DIGITS_KEPT:
            return Unreadable(ROUNDED)
        case int() if re.fullmatch("00+", cell.number_format):  # Such as a postcode.
            return str(value).zfill(len(cell.number_format))
        case int() | float():
            return Number(f"{Decimal(f'{value:.{_DIGITS_KEPT}g}'):f}")
        case datetime() if value.time() == time.min and is_datetime(cell.number_format.lower()) == "date":
            return str(value.date())
    # A workbook writes a carriage return as _x000D_. A line break is then one character, as it is in a CSV.
    return re.sub(r"\r\n?", "\n", unescape(str(value))).strip()
