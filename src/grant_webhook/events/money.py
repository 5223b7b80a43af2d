"""Works out an event's entry in the ledger, by the `money` rules of its source. It never guesses an amount."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from decimal import Context, Decimal
from typing import Any, TypeVar

from jiter import LosslessFloat

from grant_webhook.events.entry import ZERO, Entry, Reading, local_time
from grant_webhook.events.event import digest
from grant_webhook.gate.formats.json import parse_json
from grant_webhook.gate.mapping import fields
from grant_webhook.gate.mapping.expressions import Evaluator, matches
from grant_webhook.gate.numerals import readings_of
from grant_webhook.gate.outcome import Refusal
from grant_webhook.gate.request import Request
from grant_webhook.gate.source import Source
from grant_webhook.gate.times import time_zone

T = TypeVar("T")

# The totals of a period read only the events that arrived from this long before it.
LONGEST_LEAD = timedelta(days=1)
DATED_AHEAD = "its date is more than a day after its arrival, so the totals of that date can miss it"
# Within these, a sum of a million entries fits the 28 digits to which `Decimal` is exact.
_LARGEST_AMOUNT, _MOST_PLACES = Decimal(10) ** 12, 10
_LONGEST_AMOUNT_CHARACTERS = 100
# A binary fraction holds 15 digits. Any after them are its own noise, as in 19.990000000000002.
_BINARY_FRACTION = Context(prec=15)


class _Unreadable(Exception):
    """Its text names the key of sources.toml that failed, and quotes nothing of the event."""


def may_have_money(source: Source, event_type: str) -> bool:
    """Whether an event's payload is worth reading. A preset's types still apply once a user has renamed them."""
    theirs = (name for name, ours in source.event.rename.items() if ours == event_type)
    return any(matches(source.money.types, name) for name in (event_type, *theirs))


def rules_digest(source: Source) -> str:
    """It changes with any rule, and not with a key that a later release adds."""
    return digest(*(f"{key}={rule}" for key, rule in source.money._asdict().items() if rule))[:12]


def read_money(
    source: Source, payload: bytes, first_id: str, occurred_at: datetime, arrived_at: datetime, zone: tzinfo
) -> Reading:
    """For an event whose type `may_have_money`. `first_id` and `occurred_at` are the defaults of its id and date."""
    try:
        reader = _Reader(source, parse_json(payload).value, arrived_at)
        if not reader.records_money():
            return Reading()
        entry = reader.entry(first_id, occurred_at, zone)
        return Reading(entry, DATED_AHEAD if entry.moment(zone) - arrived_at > LONGEST_LEAD else None)
    except _Unreadable as error:
        return Reading(fault=str(error))
    except Refusal:
        return Reading(fault="its payload cannot be read")
    except OverflowError:
        return Reading(fault="its date is out of range")


class _Reader:
    def __init__(self, source: Source, payload: Any, arrived_at: datetime) -> None:
        self._source, self._rules, self._payload = source, source.money, payload
        self._evaluator = Evaluator(Request(b"", {}, arrived_at), payload, source.event)

    def records_money(self) -> bool:
        return self._holds("when", default=True) and not self._holds("unless", default=False)

    def entry(self, first_id: str, occurred_at: datetime, zone: tzinfo) -> Entry:
        rules = self._rules
        entry_id = self._read("id", fields.identifier) if rules.id else first_id
        date = self._read("date", lambda value: self._date(value, zone)) if rules.date else self._day_of_event()
        amounts = self._amounts() if self._holds("paid", default=True) else (ZERO, ZERO)
        return Entry(entry_id, date or local_time(occurred_at, zone), self._read("currency", _currency), *amounts)

    def _amounts(self) -> tuple[Decimal, Decimal]:
        unit = self._read("unit", _number) if self._rules.unit else 1
        amount = self._read("amount", _number) * unit
        refunded = self._read("refunded", _number) * unit if self._rules.refunded else ZERO
        if amount < 0:  # Some senders report a refund as a negative payment.
            amount, refunded = ZERO, refunded - amount
        places = max(2, _places(amount), _places(refunded))
        if max(amount, abs(refunded)) >= _LARGEST_AMOUNT or places > _MOST_PLACES:
            raise _Unreadable("money.unit makes an amount too large or too fine")
        # Adding zero drops the sign of -0.
        return round(amount + 0, places), round(refunded + 0, places)

    def _date(self, value: Any, zone: tzinfo) -> str:
        return _day(value) or local_time(fields.moment(value, time_zone(self._source.event.timezone)), zone)

    def _day_of_event(self) -> str | None:
        """The day, if the sender gave no time. `occurred_at` is then a midnight, which another zone would move."""
        with suppress(Refusal, ValueError):
            return _day(self._evaluator.first(self._source.event.occurred_at, self._payload))
        return None

    def _holds(self, key: str, *, default: bool) -> bool:
        if not (condition := getattr(self._rules, key)):
            return default
        with suppress(Refusal):
            return self._evaluator.holds(condition, self._payload)
        raise _Unreadable(f"money.{key} gave neither true nor false")

    def _read(self, key: str, read: Callable[[Any], T]) -> T:
        try:
            value = self._evaluator.first(getattr(self._rules, key), self._payload)
            if value in (None, ""):
                raise ValueError("found no value")
            return read(value)
        except Refusal:
            raise _Unreadable(f"money.{key} met a value of the wrong type") from None
        except ValueError as error:
            raise _Unreadable(f"money.{key} {error}") from None


def _number(value: Any) -> Decimal:
    text = str(value)
    if isinstance(value, bool) or not isinstance(value, str | int | float | LosslessFloat):
        raise ValueError("is not a number")
    if len(text) > _LONGEST_AMOUNT_CHARACTERS:
        raise ValueError("has too many digits")
    if isinstance(value, str):
        text, *others = set(readings_of(text).values()) or [""]
        if others or not text:
            raise ValueError("has a mark that could be for thousands or a fraction" if others else "is not a number")
    with suppress(ArithmeticError):  # Its exponent can be beyond any limit.
        number = Decimal(text) if isinstance(value, str) else _BINARY_FRACTION.create_decimal(text)
        if abs(number) < _LARGEST_AMOUNT and _places(number) <= _MOST_PLACES:
            return number
    raise ValueError("has too many digits")


def _places(number: Decimal) -> int:
    return -int(number.normalize().as_tuple().exponent)


def _currency(value: Any) -> str:
    if not (isinstance(value, str) and re.fullmatch(r"[A-Za-z]{3}", value.strip())):
        raise ValueError("is not a code of three letters, such as USD")
    return value.strip().upper()


def _day(value: Any) -> str | None:
    """In ISO 8601, if the value is a date with no time."""
    is_a_day = re.fullmatch(r"\d{4}-\d\d-\d\d|(?:19|20)\d{6}", str(value).strip())
    return str(fields.moment(value, UTC).date()) if is_a_day else None
