"""Limits what a flood of rejected requests can cost: how many are kept each hour, and how many bytes of them."""

from collections.abc import Callable
from datetime import datetime, timedelta
from typing import NamedTuple

from grant_webhook.aws.settings import DAY_SECONDS, Settings
from grant_webhook.aws.table import Condition, Item, Table


class Budget(NamedTuple):
    """A source has two each hour, so that a scanner's requests cannot crowd out those of a funder."""

    source: str
    has_credential: bool
    hour: str

    @classmethod
    def at(cls, now: datetime, source: str, *, has_credential: bool) -> "Budget":
        return cls(source, has_credential, now.strftime("%Y-%m-%dT%H"))


class Budgets:
    def __init__(self, table: Table, settings: Settings) -> None:
        self._table = table
        self._max_requests = settings.hourly_budget_requests
        self._max_bytes = settings.hourly_budget_megabytes * 1024 * 1024
        self._known_room: dict[Budget, int] = {}  # The bytes that were left when a request was last refused.
        self.reported: set[Budget] = set()  # Those that this process has left a notice about.

    def has_room(self, budget: Budget, size: int) -> bool:
        """Answer from what this process has seen, with no call."""
        return self._max_requests > 0 and size < self._known_room.get(budget, self._max_bytes)

    def spend(self, budget: Budget, size: int, now: datetime) -> bool:
        """Take one request and its bytes from the budget. Return whether there was room."""
        if not self.has_room(budget, size):
            return False
        write = self._table.update(
            _key(budget),
            "SET expires_at = :expiry ADD requests :one, stored_bytes :size",
            {":expiry": int(now.timestamp()) + DAY_SECONDS, ":one": 1, ":size": size},
            Condition(
                "attribute_not_exists(requests) OR (requests < :max_requests AND stored_bytes < :max_before)",
                {":max_requests": self._max_requests, ":max_before": self._max_bytes - size},
            ),
        )
        if not write.is_done:
            has_slots = write.blocker["requests"] < self._max_requests
            self._known_room[budget] = self._max_bytes - write.blocker["stored_bytes"] if has_slots else 0
        return write.is_done

    def refund(self, budget: Budget, size: int, receipt: str) -> None:
        """Give back what was spent on a request that turned out to be a copy. `receipt` makes a retry harmless."""
        self._table.update(
            _key(budget),
            "SET last_refund = :receipt ADD requests :one, stored_bytes :size",
            {":one": -1, ":size": -size, ":receipt": receipt},
            Condition("attribute_not_exists(last_refund) OR last_refund <> :receipt"),
        )


def _key(budget: Budget) -> Item:
    return {"source_hour": f"{budget.source}#{budget.hour}{'' if budget.has_credential else '#unsigned'}"}


class RecentKeys:
    """What this process has stored in the last minute, so that a flood of copies costs no calls."""

    def __init__(self, now: Callable[[], datetime]) -> None:
        self._now = now
        self._keys: set[object] = set()
        self._lapses_at = now()

    def __contains__(self, key: object) -> bool:
        return self._now() < self._lapses_at and key in self._keys

    def add(self, key: object) -> None:
        if self._now() >= self._lapses_at:
            self._keys, self._lapses_at = set(), self._now() + timedelta(minutes=1)
        self._keys.add(key)
