"""An entry of the ledger: how one payment, refund or dispute now stands."""

from datetime import UTC, date, datetime, time, tzinfo
from decimal import Decimal
from typing import Any, NamedTuple, Self

LEDGER_ENTRY = "ledger_entry"  # The type of a message that carries an entry, and no event of the sender's.
ZERO = Decimal("0.00")


class Entry(NamedTuple):
    id: str
    date: str  # A day, or a time with the offset of the stack's time zone.
    currency: str
    amount: Decimal  # In major units, before fees.
    refunded: Decimal

    @property
    def net(self) -> Decimal:
        return self.amount - self.refunded

    @property
    def month(self) -> str:
        return self.date[: len("2027-01")]

    @property
    def is_a_day(self) -> bool:
        return "T" not in self.date

    def at_zero(self) -> Self:
        return self._replace(amount=ZERO, refunded=ZERO)

    def moment(self, zone: tzinfo) -> datetime:
        """Its time or, if it has only a day, the start of that day in `zone`."""
        if self.is_a_day:
            return datetime.combine(date.fromisoformat(self.date), time.min, zone).astimezone(UTC)
        return datetime.fromisoformat(self.date).astimezone(UTC)

    def in_zone(self, zone: tzinfo) -> Self:
        return self if self.is_a_day else self._replace(date=local_time(self.moment(zone), zone))

    def to_json(self) -> dict[str, str]:
        """As it is stored. The amounts are text, so that no parser rounds them."""
        return self._asdict() | {"amount": f"{self.amount:f}", "refunded": f"{self.refunded:f}"}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        try:
            return cls(
                stored["id"], stored["date"], stored["currency"], *map(Decimal, (stored["amount"], stored["refunded"]))
            )
        except ArithmeticError:
            raise ValueError("an amount is not a number") from None

    def __str__(self) -> str:
        refund = f" ({self.amount:,f} less {self.refunded:,f})" if self.refunded else ""
        return f"{self.id} of {self.date} stands at {self.net:,f} {self.currency}{refund}"


class Reading(NamedTuple):
    """What a source's rules make of one event. With neither field, the event records no money."""

    entry: Entry | None = None
    fault: str | None = None  # What an operator must look into. It quotes nothing of the event.

    @property
    def has_money(self) -> bool:
        return bool(self.entry or self.fault)


def local_time(moment: datetime, zone: tzinfo) -> str:
    return moment.astimezone(zone).isoformat(timespec="seconds")
