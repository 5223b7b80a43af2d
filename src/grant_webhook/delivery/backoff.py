"""How long a delivery waits before its next attempt, in seconds, and when a destination rests.

A rest is an open circuit breaker: the destination is not called until it ends.
"""

from datetime import datetime, timedelta
from http import HTTPStatus
from typing import NamedTuple

from grant_webhook.aws.deliveries import Delivery, Health
from grant_webhook.events.event import digest

MAX_WAIT = 3600  # Also the cap on `Retry-After`.
ROUND = timedelta(seconds=5)  # How long one destination may occupy a function before it must let the others have it.
OUTAGE = timedelta(minutes=10)  # If it takes an event after failing for this long, its backlog is tried at once.

_FIRST_RETRY = 8
_SHORTEST_REST = 5
_UNSTATED_REST = 30  # After a 429 with no `Retry-After`. Airtable locks a caller out for this long.
_LONGEST_REST = 60  # So that one event cannot hold up the others for long.
_ASKING_FOR_REST = (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.SERVICE_UNAVAILABLE)


class Attempt(NamedTuple):
    failure: str | None  # None if the destination took it.
    duration_ms: int = 0
    status: int | None = None
    retry_after_seconds: float = 0
    refusal: str | None = None  # The start of what it answered. That can quote a donor, so it is never logged.
    is_unanswered: bool = False  # It was called, and gave no status.
    may_have_reached: bool = False  # It failed, but the application may have had it all the same.


def retry_wait(delivery: Delivery, attempts: int, retry_after_seconds: float, now: datetime) -> float:
    """At most 8 seconds at first, and three times as long after each attempt. `Retry-After` can make it longer."""
    # Left alone, a delivery never waits longer than this. It keeps attempts by hand from lengthening the wait.
    by_age = _FIRST_RETRY + 3 * (now - delivery.published_at).total_seconds()
    longest: float = min(_FIRST_RETRY * 3 ** (attempts - 1), by_age, MAX_WAIT)
    return max(longest * (1 - _jitter(delivery, now) / 3), min(retry_after_seconds, MAX_WAIT))


def error_wait(delivery: Delivery, now: datetime) -> float:
    """After an error of AWS's, which may have kept the attempt from being counted, the wait grows with age."""
    return min(max((now - delivery.published_at).total_seconds() / 4, _FIRST_RETRY), MAX_WAIT)


def after_attempt(old: Health, attempt: Attempt, now: datetime, *, must_give_way: bool) -> Health:
    """Start a rest if the destination asks for one, gives no answer, or has used up its round."""
    failing_since, wasted_ms = old.failing_since or now, old.wasted_ms + attempt.duration_ms
    if attempt.failure:
        health = old._replace(failing_since=failing_since, failure=attempt.failure, wasted_ms=wasted_ms)
    else:
        health = old._replace(delivered_at=now, failing_since=None, failure=None, wasted_ms=0)
    seconds = attempt.retry_after_seconds if attempt.status in _ASKING_FOR_REST else 0
    if attempt.status == HTTPStatus.TOO_MANY_REQUESTS and not seconds:
        seconds = _UNSTATED_REST
    if attempt.is_unanswered:
        seconds = max((now - failing_since).total_seconds(), _SHORTEST_REST)
    elif must_give_way or timedelta(milliseconds=health.wasted_ms) >= ROUND:
        seconds = max(seconds, _SHORTEST_REST)
    if not seconds:
        return health
    rested_lately = old.resting_until and (now - old.resting_until).total_seconds() < _LONGEST_REST
    strained_since = old.strained_since if rested_lately else now
    until = now + timedelta(seconds=min(seconds, _LONGEST_REST))
    return health._replace(wasted_ms=0, resting_until=until, strained_since=strained_since)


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
