"""Reads times as senders write them, and writes them in UTC."""

import re
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cache

Span = tuple[datetime, datetime]

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
END_OF_TIME = datetime.max.replace(tzinfo=UTC)

# As seconds this is the year 5138, and as milliseconds 1973: no real time is both.
_FIRST_MILLISECOND = 10**11
# The year 2286. Beyond it lie microseconds.
_LAST_MILLISECOND = 10**13

_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def now() -> datetime:
    return datetime.now(UTC)


def is_number(text: str) -> bool:
    """Whether the text is plain decimal digits, which rules out `nan`, `inf`, signs and underscores."""
    return text.isascii() and text.replace(".", "", 1).isdigit()


def from_unix(number: float) -> datetime:
    """Read Unix seconds or milliseconds, told apart by size."""
    if number < 0:
        raise ValueError("is before 1970")
    if number > _LAST_MILLISECOND:
        raise ValueError("is too large for Unix seconds or milliseconds")
    return EPOCH + timedelta(0, number / 1000 if number >= _FIRST_MILLISECOND else number)


def from_iso(text: str, zone: tzinfo | None = UTC) -> datetime:
    """Read an ISO 8601 time. `zone` applies to a time with no offset; without one, such a time is refused."""
    text = text.upper().replace(" UTC", "Z")
    try:
        moment = datetime.fromisoformat(text if text[10:11] == "T" else _with_separator(text))
        if moment.tzinfo or zone:
            return (moment if moment.tzinfo else moment.replace(tzinfo=zone)).astimezone(UTC)
    except (ValueError, OverflowError):
        raise ValueError("is not an ISO 8601 time, or Unix seconds or milliseconds") from None
    raise ValueError("has no UTC offset, and the source sets no event.timezone")


@cache
def time_zone(name: str) -> tzinfo | None:
    """Raises ValueError for an unknown name."""
    if name in ("", "UTC"):
        return UTC if name else None
    from zoneinfo import ZoneInfo  # noqa: PLC0415 - rare, so not at start-up

    try:
        return ZoneInfo(name)
    except (KeyError, OSError):
        raise ValueError("no such time zone") from None


def _with_separator(text: str) -> str:
    """The standard library takes any character for the T, and so reads the offset of `2027-01-03+02:00` as a time."""
    if found := re.fullmatch(r"(\d{4}-\d\d-\d\d) ?(Z|[+-](?:0\d|1[0-4]):\d\d)", text):
        return f"{found[1]}T00:00{found[2]}"
    if not re.fullmatch(r"(?:\d{4}-\d\d-\d\d|\d{8}|\d{4}-?W\d\d-?\d?)(?:[T _]\d.*)?", text):
        raise ValueError
    return text


def duration_seconds(text: str) -> int | None:
    """Read a duration such as 90m or 7d. None if the text is not one."""
    found = re.fullmatch(r"([0-9]{1,5})([smhd])", text)
    return int(found[1]) * _UNIT_SECONDS[found[2]] if found else None


def iso(moment: datetime) -> str:
    """Write a time with no more fractional digits than it needs: none, three or six."""
    text = moment.isoformat().removesuffix("+00:00")
    return f"{text.removesuffix('000') if moment.microsecond else text}Z"


def sortable(moment: datetime) -> str:
    """Write a time in a fixed width, so that text order is time order."""
    return moment.isoformat(timespec="microseconds").replace("+00:00", "Z")
