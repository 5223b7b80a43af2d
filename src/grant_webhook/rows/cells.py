"""Reads dates and numbers as spreadsheets write them. What could mean two things raises ValueError, with each cause."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import datetime, tzinfo
from enum import StrEnum
from functools import lru_cache
from typing import TypeVar

from grant_webhook.gate.numerals import DecimalMark, readings_of
from grant_webhook.gate.times import from_iso, iso


class DateOrder(StrEnum):
    DMY = "dmy"
    MDY = "mdy"


class Number(str):
    """A cell that is stored as a number. It is written as in JSON, so its decimal mark is not in doubt."""

    __slots__ = ()


class Merged(str):
    """The empty cell that a workbook has wherever another cell is merged over it."""

    __slots__ = ()


class Unreadable(str):
    """Stands for a cell that has no value, and says why."""

    __slots__ = ()


Way = TypeVar("Way", DateOrder, DecimalMark)  # A way to read a cell.

ROUNDED = "was rounded by a spreadsheet: export the file again, with that column as text"
DECIMAL = re.compile(r"-?\d+(?:\.\d+)?")
TIME_OF_DAY = re.compile(r"(?P<hour>\d\d?)(?P<rest>:\d\d(?::\d\d(?:[.,]\d+)?)?)\s*(?P<half>[AP]M)?", re.IGNORECASE)

_ZONE = r"(?:(?:UTC|GMT)?(?P<offset>[+-]\d\d:?\d\d)|(?P<utc>Z|UTC|GMT)|(?P<zone>[A-Z]{3,4}))"
_DATE_AND_TIME = re.compile(rf"(?P<day>.{{6,40}}?)(?:(?:,?\s+|T){TIME_OF_DAY.pattern}\s*{_ZONE}?)?", re.IGNORECASE)
# The parts of a date are put one space apart before these are tried.
_PLAIN_DAYS = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y", "%A %B %d %Y", "%A %d %B %Y")
_DAYS_IN_ORDER = {DateOrder.DMY: ("%d %m %Y", "%d %m %y"), DateOrder.MDY: ("%m %d %Y", "%m %d %y")}
_SERIAL_DAY = re.compile(r"\d{5}(?:[.,]\d+)?")


def iso_time(cell: str, order: DateOrder | None, zone: tzinfo | None) -> str | None:
    """Rewrite a date, or a date and time, in ISO 8601. Return None if the cell is neither."""
    if _SERIAL_DAY.fullmatch(cell):
        raise ValueError("is a spreadsheet's day number: format its column as dates")
    found = _DATE_AND_TIME.fullmatch(cell)
    if not found or not (days := _days(found["day"])):
        return None
    offset = "Z" if found["utc"] else found["offset"] or ""
    day = _reading(days, order)
    causes = []
    if not day:
        unclear = "could have the day or the month first: pass --date-format dmy or mdy"
        causes.append(f"is not a date in the order {order}" if order else unclear)
    if not (zone or offset):
        causes.append("has no time zone: pass --timezone, such as America/New_York")
    if causes:
        raise ValueError(*causes)
    if found["hour"] is None:
        return day
    hour = int(found["hour"])
    if found["half"]:
        hour = hour % 12 + (12 if found["half"].upper() == "PM" else 0)
    text = f"{day}T{hour:02d}{found['rest']}{offset}"
    return iso(from_iso(_in_named_zone(text, found["zone"], zone) if found["zone"] else text, zone))


def json_number(cell: str, mark: DecimalMark | None) -> str | None:
    """Rewrite an amount such as `$1,250.00` or `1.250,00` in JSON. Return None if the cell is no number."""
    readings = numbers_in(cell)
    number = _reading(readings, mark)
    if readings and not mark and not number:
        raise ValueError("could be thousands or a fraction: pass --decimal-mark point or comma")
    return number


def numbers_in(cell: str) -> dict[DecimalMark, str]:
    """The number that a cell is under each decimal mark."""
    return dict.fromkeys(DecimalMark, cell) if isinstance(cell, Number) else readings_of(cell)


def days_in(cell: str) -> dict[DateOrder, str]:
    """The day that a cell has in each order, in ISO 8601."""
    found = _DATE_AND_TIME.fullmatch(cell)
    return _days(found["day"]) if found else {}


def only_fit(cells: Iterable[Mapping[Way, str]]) -> Way | None:
    """Given each cell's readings, the only order or mark that fits them all, as where one is 12/29/2026 or 25.50."""
    ways = [set(readings) for readings in cells if readings]
    fitting = set.intersection(*ways) if ways else set()
    return fitting.pop() if len(fitting) == 1 else None


def _reading(readings: Mapping[Way, str], way: Way | None) -> str | None:
    """With no order or mark to go by, a cell is read only if it can mean just one thing."""
    if way:
        return readings.get(way)
    meanings = set(readings.values())
    return meanings.pop() if len(meanings) == 1 else None


def _in_named_zone(text: str, name: str, zone: tzinfo | None) -> str:
    """A name such as CST stands for several zones, so it only has to fit ours. It tells a repeated hour's two apart."""
    for fold in (0, 1):
        if (time := datetime.fromisoformat(text).replace(tzinfo=zone, fold=fold)).tzname() == name.upper():
            return time.isoformat()
    raise ValueError(f"is in {name}: pass the --timezone that has that name, such as America/Los_Angeles for PST")


@lru_cache(maxsize=4096)
def _days(text: str) -> dict[DateOrder, str]:
    spaced = re.sub(r"[\s,./-]+", " ", text).strip()
    days = {}
    for order, patterns in _DAYS_IN_ORDER.items():
        for pattern in (*patterns, *_PLAIN_DAYS):
            with suppress(ValueError):
                days[order] = str(datetime.strptime(spaced, pattern).date())  # noqa: DTZ007 - only the date is used
                break
    return days
