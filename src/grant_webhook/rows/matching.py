"""Says whether an imported row and another event are the same event, and where they differ.

A file seldom spells an event as its sender does. So only the fields that both have are compared, by what they mean.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

from grant_webhook.events.event import EventMetadata, digest
from grant_webhook.gate.formats.json import leaves, parse_json
from grant_webhook.gate.mapping.fields import moment, without_varying
from grant_webhook.gate.mapping.mapper import Event
from grant_webhook.gate.times import iso
from grant_webhook.rows.cells import numbers_in

Mapped = Event | EventMetadata
Fields = Mapping[str, Any]  # The values of a payload, each under its path, such as `donor.email`.

CANONICAL = ("event_type", "resource_id", "sequence")  # `--match` may name these, beside the fields of a payload.
_NUMBER = re.compile(r"(-?)0*(\d+)(?:\.(?=\d)(\d*[1-9])?0*)?")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_UNIX_SECONDS = re.compile(r"[12]\d{9}")
# A date with no time can be meant in any zone, from UTC+14 to UTC-12.
_DAY_STARTS, _DAY_ENDS = timedelta(hours=-14), timedelta(hours=36)


def fields_of(payload: bytes, varies: Iterable[str] = ()) -> Fields:
    found = leaves(without_varying(parse_json(payload).value, varies))
    return {".".join(path): value for path, value in found if not isinstance(value, dict | list)}


def _unless_an_id(text: str) -> str:
    """Case makes no difference to a word or an address. It does to an id, as Salesforce's show."""
    return text if "@" not in text and any(map(str.isdigit, text)) else text.casefold()


def match_key(
    paths: Sequence[str], event: Mapped, fields: Fields, fold: Callable[[str], str] = _unless_an_id
) -> str | None:
    """Hash an event's values at these paths, so that events which agree there share a key. None if one is missing."""
    values = [meaning(getattr(event, path) if path in CANONICAL else fields.get(path)) for path in paths]
    return digest(*paths, *map(fold, values)) if all(values) else None


def imported_id(key: str) -> str:
    """The id of a row whose file cannot give the sender's own."""
    return f"import-{key}"


def id_key(event_id: str) -> str:
    """A spreadsheet turns the id 007 into 7, so both have one key."""
    return f"id:{meaning(event_id)}"


def is_day(value: Any) -> bool:
    """Whether a value is a date with no time."""
    return bool(re.fullmatch(r"\d{4}-\d\d-\d\d|(?:19|20)\d{6}", str(value))) and _time(value) is not None


def differences(row: Mapped, row_fields: Fields, other: Mapped, other_fields: Fields) -> list[str]:
    """Name the fields that a row and another event both have, and disagree in."""
    names = [name for name in CANONICAL if getattr(row, name) != getattr(other, name)]
    names += [path for path in row_fields if path in other_fields and not _agree(row_fields[path], other_fields[path])]
    return list(dict.fromkeys(names))


def meaning(value: Any) -> str:
    """One text for all the spellings of a value: 25, "25.00" and "025", or a time in any zone."""
    text = "" if value is None else str(value).strip()
    if number := _NUMBER.fullmatch(text):
        return f"{number[1]}{number[2]}.{number[3] or ''}".removesuffix(".")
    if _DATE.match(text) and (time := _time(text)):
        return iso(time.replace(microsecond=0))
    return text.lower() if text.lower() in ("true", "false") else text


def _agree(in_row: Any, other: Any) -> bool:
    if in_row == other or as_code(in_row) == as_code(other):
        return True
    if _amounts(in_row) == {meaning(other)} or _amounts(other) == {meaning(in_row)}:
        return True
    if not any(_DATE.match(str(value)) or _UNIX_SECONDS.fullmatch(str(value)) for value in (in_row, other)):
        return False
    start, time = _time(in_row), _time(other)
    if start is None or time is None:
        return False
    # A spreadsheet drops the seconds, or the whole time.
    if _DATE.fullmatch(str(in_row)):
        return not _DATE.fullmatch(str(other)) and _DAY_STARTS <= time - start < _DAY_ENDS
    return timedelta(0) <= time - start < timedelta(seconds=1 if start.second else 60)


def as_code(value: Any) -> str:
    """The same for `Under Review` and `under_review`."""
    return meaning(value).casefold().replace(" ", "_")


def _amounts(value: Any) -> set[str]:
    """Each number that a text such as `$1,250.00` could be. A row keeps it as text until a signed event has come."""
    return set(map(meaning, numbers_in(value).values())) if isinstance(value, str) else set()


def _time(value: Any) -> datetime | None:
    with suppress(ValueError):
        return moment(value)
    return None
