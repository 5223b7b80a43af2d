"""How long a delivery waits before its next attempt, and when a destination rests. Waits are in seconds."""

from datetime import datetime, timedelta
from http import HTTPStatus
from typing import NamedTuple

from grant_webhook.aws.deliveries import Delivery, Health
from grant_webhook.events.event import digest

MAX_WAIT = 3600  # Also the cap on `Retry-After`.
# A destination that has held a function for this long rests, so that the others are not kept waiting.
ROUND = timedelta(seconds=5)
# When a destination takes an event after failing for this long, its backlog is tried at once.
OUTAGE = timedelta(minutes=10)

_FIRST_RETRY = 8
_FIRST_REST = 5
_MAX_REST = 60
_ASKING_FOR_REST = (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.SERVICE_UNAVAILABLE)


class Attempt(NamedTuple):
    number: int
    duration_ms: int
    failure: str | None  # None if the destination took it.
    status: int | None = None
    retry_after_seconds: float = 0
    refusal: str | None = None  # The start of what it answered. That can quote a donor, so it is never logged.
    is_unanswered: bool = False  # It was called, and gave no status.
    may_have_reached: bool = False  # It failed, but the application may have had it all the same.


def retry_wait(delivery: Delivery, attempt: Attempt, now: datetime) -> float:
    """At most 8 seconds at first, and three times as long after each attempt. `Retry-After` can make it longer."""
    longest: int = min(_FIRST_RETRY * 3 ** (attempt.number - 1), MAX_WAIT)
    return max(longest * (1 - _jitter(delivery, now) / 3), min(attempt.retry_after_seconds, MAX_WAIT))


def error_wait(delivery: Delivery, now: datetime) -> float:
    """After an error of AWS's, which may have kept the attempt from being counted, the wait grows with age."""
    return min(max((now - delivery.published_at).total_seconds() / 4, _FIRST_RETRY), MAX_WAIT)


def after_attempt(old: Health, attempt: Attempt, now: datetime, *, must_give_way: bool) -> Health:
    """A rest lasts 5 seconds, or as long as the destination asks or, if it gave no answer, as it has been failing.

    It is never over a minute, so that one event cannot hold up the others for long.
    """
    failing_since, wasted_ms = old.failing_since or now, old.wasted_ms + attempt.duration_ms
    if attempt.failure:
        health = old._replace(failing_since=failing_since, failure=attempt.failure, wasted_ms=wasted_ms)
    else:
        health = Health(now, resting_until=old.resting_until, strained_since=old.strained_since)
    seconds = attempt.retry_after_seconds if attempt.status in _ASKING_FOR_REST else 0
    if attempt.is_unanswered:
        seconds = max((now - failing_since).total_seconds(), _FIRST_REST)
    elif must_give_way or timedelta(milliseconds=health.wasted_ms) >= ROUND:
        seconds = max(seconds, _FIRST_REST)
    if not seconds:
        return health
    has_rested = old.resting_until and (now - old.resting_until).total_seconds() < _MAX_REST
    until = now + timedelta(seconds=min(seconds, _MAX_REST))
    return health._replace(wasted_ms=0, resting_until=until, strained_since=old.strained_since if has_rested else now)


def rest_left(health: Health, now: datetime) -> float:
    return max(((health.resting_until or now) - now).total_seconds(), 0)


def spread_wait(delivery: Delivery, health: Health, now: datetime) -> float:
    """For a delivery that finds its destination resting. The longer the trouble, the wider the backlog is spread.

    Otherwise a large backlog would come due after every rest, and reading it would keep other destinations waiting.
    """
    since = min(filter(None, (health.failing_since, health.strained_since)), default=now)
    trouble, rest = (now - max(since, delivery.published_at)).total_seconds(), rest_left(health, now)
    return rest + max(min(trouble / 4, MAX_WAIT - rest), 0) * _jitter(delivery, now)


def _jitter(delivery: Delivery, now: datetime) -> float:
    """From 0 to 1. It is a hash, so that a simulation can be repeated."""
    return int(digest(delivery.id, str(now))[:8], 16) / 16**8
