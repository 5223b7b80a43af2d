"""Finds where a sequence started again, once an operator has said that it did.

The history, oldest first, is cut in two so that neither part repeats a number. Where several cuts would do, the
sender's dates decide, or else a long pause. The operator sees the result in the preview.
"""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from itertools import accumulate, pairwise
from typing import NamedTuple

from grant_webhook.events.event import StoredEvent
from grant_webhook.gate.times import from_iso, sortable

_LONG_PAUSE = timedelta(minutes=30)  # Longer than a slow event usually takes.


class _Flaws(NamedTuple):
    """How far some numbers are from being one unbroken sequence."""

    repeats: int = 0
    pieces: int = 0  # Runs of consecutive numbers.


def new_sequence(history: Iterable[StoredEvent], released_at: str) -> list[StoredEvent]:
    """The events after the restart. Empty unless one since `released_at` was late, though newer than a higher one."""
    events = sorted(history, key=age)
    before, after = _flaws_so_far(events), _flaws_so_far(events[::-1])[::-1]
    highest = list(accumulate(map(number, events), max))
    late = (cut for cut, one in enumerate(events) if one.was_late and sortable(one.metadata.arrived_at) > released_at)
    stuck = {cut for cut in late if cut and number(events[cut]) <= highest[cut - 1]}
    if not stuck:
        return []
    by_dates, first_stuck = _last_fall(events), min(stuck)

    def badness(cut: int) -> tuple[int, ...]:
        by_date, by_arrival = (first - last for last, first in zip(age(events[cut - 1]), age(events[cut]), strict=True))
        is_a_pause = (by_date or by_arrival) >= _LONG_PAUSE
        return (
            # The dates may show only an earlier restart, if there were two.
            not (cut in by_dates or (is_a_pause and cut >= by_dates.stop > 0)),
            after[cut].repeats,
            cut not in by_dates,
            bool(before[cut].repeats),
            not is_a_pause,
            cut not in stuck,  # A high number of the new sequence can overtake the low ones, but seldom does.
            before[cut].pieces + after[cut].pieces,
            abs(cut - first_stuck),
        )

    best = min(range(1, max(stuck) + 1), key=badness)
    return _without_stragglers(events[:best], events[best:])


def age(event: StoredEvent) -> tuple[datetime, datetime]:
    return from_iso(event.metadata.occurred_at), event.metadata.arrived_at


def number(event: StoredEvent) -> int:
    return event.metadata.sequence or 0


def _last_fall(events: list[StoredEvent]) -> range:
    """The cuts between the last two dated events whose numbers fall. Within one sequence they never do."""
    dated = [(index, event) for index, event in enumerate(events) if event.metadata.is_dated]
    falls = [
        range(first + 1, second + 1)
        for (first, earlier), (second, later) in pairwise(dated)
        if age(earlier)[0] < age(later)[0] and number(earlier) > number(later)
    ]
    return falls[-1] if falls else range(0)


def _without_stragglers(old: list[StoredEvent], new: list[StoredEvent]) -> list[StoredEvent]:
    """Undated events that leave a hole in the new sequence, but fit the old one, are slow arrivals of the old."""
    numbers = set(map(number, new))
    hole = min(one + 1 for one in numbers if one + 1 not in numbers)
    beyond = [event for event in new if number(event) > hole]
    is_dated = any(event.metadata.is_dated and age(event)[0] > age(old[-1])[0] for event in beyond)
    fits_the_old = sum(_flaws_so_far(old + beyond)[-1]) <= sum(_flaws_so_far(old)[-1])
    return [event for event in new if number(event) < hole] if fits_the_old and not is_dated else new


def _flaws_so_far(events: Sequence[StoredEvent]) -> list[_Flaws]:
    """Item `n` is for the first `n` events."""
    seen, flaws = set[int](), [_Flaws()]
    for own in map(number, events):
        repeats, pieces = flaws[-1]
        joined = len({own - 1, own + 1} & seen)
        flaws.append(_Flaws(repeats + 1, pieces) if own in seen else _Flaws(repeats, pieces + 1 - joined))
        seen.add(own)
    return flaws
