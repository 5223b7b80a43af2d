"""Posts events to a destination, one at a time, and decides when to try again.

SQS gives a message group to one function at a time, and holds the group back while its first message is hidden.
So a delivery that waits holds up its own resource at its own destination, and nothing else.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from http import HTTPStatus
from itertools import takewhile
from math import ceil

from grant_webhook.aws.archive import Erased, Gone
from grant_webhook.aws.connection import AwsError, in_parallel
from grant_webhook.aws.deliveries import Delivery, Ending, Progress, Wait
from grant_webhook.aws.queues import QueueMessage
from grant_webhook.aws.stack import Stack
from grant_webhook.delivery import backoff
from grant_webhook.delivery.backoff import Attempt
from grant_webhook.delivery.endpoint import TIMEOUT_SECONDS, Endpoint, NotReady, endpoint_of, out_of_reach
from grant_webhook.delivery.owed import WAS_ERASED, hurry, record
from grant_webhook.delivery.shaping import Unshapable, shape
from grant_webhook.events.audit import Action
from grant_webhook.events.message import Message
from grant_webhook.gate.source import Destination
from grant_webhook.net.outbound import Answer, NoAnswer, request
from grant_webhook.sources.catalog import Catalog

# A proxy gives these when the application behind it did not answer, and may yet have done the work.
_UNSURE = (HTTPStatus.BAD_GATEWAY, HTTPStatus.GATEWAY_TIMEOUT)
_SOON = timedelta(seconds=30)  # A shorter wait is not worth a read to end it.
_TIME_TO_HURRY = timedelta(seconds=25)  # After a round. It leaves time to spare before the function's timeout.


def deliver(stack: Stack, catalog: Catalog, messages: Sequence[QueueMessage], *, is_local: bool) -> list[QueueMessage]:
    """Post one destination's share of a batch. Hide the messages that must come back, and return them."""
    deliveries = [Delivery.from_json(message.body) for message in messages]
    this_round = _Round(stack, catalog, deliveries, is_local)
    waits: dict[str, Wait] = {}  # By group, as is the first delivery that waits.
    firsts: dict[str, Delivery] = {}
    kept = []
    for message, delivery in zip(messages, deliveries, strict=True):
        if wait := waits.get(delivery.group) or this_round.advance(delivery):
            waits[delivery.group] = wait._replace(handles=[*wait.handles, message.handle])
            firsts.setdefault(delivery.group, delivery)
            kept.append(message)
    this_round.save_health()
    list(in_parallel(lambda group: _hide(stack, group, waits[group]), waits))
    with suppress(AwsError):  # What follows only shortens waits.
        this_round.hurry_if_recovered()
        _hurry_if_skipped(stack, firsts.values(), waits)
    return kept


def _hide(stack: Stack, group: str, wait: Wait) -> None:
    with suppress(AwsError):  # They then come back after the visibility timeout, or cannot be hurried.
        seconds = max(ceil((wait.ends_at - stack.now()).total_seconds()), 0)
        stack.queues.hide(stack.settings.deliveries_queue_url, wait.handles, seconds)
        stack.deliveries.save_wait(group, wait)


def _hurry_if_skipped(stack: Stack, firsts: Iterable[Delivery], waits: dict[str, Wait]) -> None:
    """An operator may have skipped one of these during this round, when there was no wait yet to cut short."""
    held_up = [first for first in firsts if waits[first.group].ends_at > stack.now() + _SOON]
    progress = stack.deliveries.progress(held_up)
    for first in held_up:
        if progress[first.id].ending:
            hurry(stack, first.group, waits[first.group])


class _Round:
    """One invocation's attempts at one destination."""

    def __init__(self, stack: Stack, catalog: Catalog, deliveries: Sequence[Delivery], is_local: bool) -> None:
        self._stack = stack
        self._name = deliveries[0].destination
        self._destination = catalog.destination(self._name)
        self._endpoint: Endpoint | None = None  # Read once a round, so that a new secret takes effect at once.
        self._is_the_only_one = len(catalog.destinations) <= 1
        self._is_local = is_local
        self._progress = stack.deliveries.progress(deliveries)
        self._owed = stack.deliveries.owed_among((self._name, one.event.key) for one in deliveries)
        self._health = self._stored_health = stack.deliveries.health(self._name)
        self._ends_at = stack.now() + backoff.ROUND  # No attempt starts after this.

    def advance(self, delivery: Delivery) -> Wait | None:
        """Return None if the delivery has ended."""
        try:
            return self._advance(delivery) if self._stack.now() < self._ends_at else self._put_off(delivery)
        except AwsError as error:
            record(Action.POSTPONED, delivery, detail=str(error))
            return self._wait(delivery, backoff.error_wait(delivery, self._stack.now()))

    def save_health(self) -> None:
        """A rest that the other instance has started meanwhile stands."""
        if self._health != self._stored_health:
            rests = (self._health.resting_until, self._stack.deliveries.health(self._name).resting_until)
            health = self._health._replace(resting_until=max(filter(None, rests), default=None))
            self._stack.deliveries.save_health(self._name, health)

    def hurry_if_recovered(self) -> None:
        """If the destination has just come back, its backlog need not sit out waits of up to an hour."""
        stack, since = self._stack, self._stored_health.failing_since
        if since and not self._health.failure and stack.now() - since > backoff.OUTAGE:
            waits = ((group, wait) for group, wait in stack.deliveries.all_waits(self._name) if not wait.is_asked)
            in_time = takewhile(lambda _: stack.now() < self._ends_at + _TIME_TO_HURRY, waits)
            list(in_parallel(lambda one: hurry(stack, *one), in_time))

    def _advance(self, delivery: Delivery) -> Wait | None:
        progress, now = self._progress[delivery.id], self._stack.now()
        owed = self._owed.get((self._name, delivery.event.key))
        if progress.ending:  # An operator has ended it, or SQS or `publish` has repeated the message.
            self._stack.deliveries.end(delivery, progress)
        elif owed and owed.ending in (Ending.SKIPPED, Ending.DROPPED):  # That goes for an earlier sending of it too.
            self._end(delivery, owed.ending, owed.reason)
        elif self._destination is None:
            self._give_up(delivery, "it was removed from sources.toml")
        elif not backoff.rest_left(self._health, now):
            return self._try(self._destination, delivery)
        elif now < delivery.deadline:
            return self._put_off(delivery)
        else:
            self._give_up(delivery, self._health.failure or "it is too slow for its backlog")
        return None

    def _try(self, destination: Destination, delivery: Delivery) -> Wait | None:
        try:
            attempt = self._post(destination, delivery)
        except Erased:
            record(Action.DELIVERY_DROPPED, delivery, detail=WAS_ERASED)
            self._end(delivery, Ending.DROPPED, WAS_ERASED)
            return None
        except Unshapable as error:  # No retry would mend it.
            self._give_up(delivery, str(error))
            return None
        except (NotReady, Gone) as error:
            attempt = Attempt(str(error))
        progress, now = self._count(delivery, attempt), self._stack.now()
        if attempt.failure is None:
            self._end(delivery, Ending.DELIVERED)
        elif now >= delivery.deadline:
            self._give_up(delivery, attempt.failure)
        else:
            self._stack.deliveries.save_progress(delivery, progress, now)
            seconds = backoff.retry_wait(delivery, progress.attempts, attempt.retry_after_seconds, now)
            return self._wait(delivery, min(seconds, _seconds_left(delivery, now)), bool(attempt.retry_after_seconds))
        return None

    def _post(self, destination: Destination, delivery: Delivery) -> Attempt:
        """The payload is read from the archive each time, so that an erasure stops the next attempt."""
        body = shape(destination, Message.of(delivery.event), self._stack.archive.payload_of(delivery.event))
        endpoint = self._endpoint = self._endpoint or endpoint_of(self._stack, destination)
        if why := out_of_reach(endpoint.url, is_local=self._is_local):
            raise NotReady(why)
        started_at = self._stack.now()
        try:
            answer = request(endpoint.url, endpoint.headers(delivery.id, body, started_at), TIMEOUT_SECONDS, body)
        except NoAnswer as error:
            attempt = Attempt(str(error), is_unanswered=True, may_have_reached=error.was_connected)
        else:
            attempt = _attempt_of(endpoint, answer)
        return attempt._replace(duration_ms=(self._stack.now() - started_at) // timedelta(milliseconds=1))

    def _count(self, delivery: Delivery, attempt: Attempt) -> Progress:
        """Log an attempt, and add it to the destination's health and to the delivery's progress."""
        before, now = self._progress[delivery.id], self._stack.now()
        number, may_have_reached = before.attempts + 1, before.may_have_reached or attempt.may_have_reached
        fields = {"status": attempt.status, "duration_ms": attempt.duration_ms, "detail": attempt.failure}
        record(Action.DELIVERY_FAILED if attempt.failure else Action.DELIVERED, delivery, attempt=number, **fields)
        must_give_way = now >= self._ends_at and not self._is_the_only_one
        self._health = backoff.after_attempt(self._health, attempt, now, must_give_way=must_give_way)
        if attempt.refusal is not None:
            with suppress(AwsError):  # It only explains, and must not keep the attempt from being counted.
                self._stack.deliveries.save_refusal(delivery, attempt.refusal, now)
        self._progress[delivery.id] = Progress(number, None, attempt.failure, may_have_reached)
        return self._progress[delivery.id]

    def _put_off(self, delivery: Delivery) -> Wait:
        """What this round had no time for is due when the rest ends. If it made no attempt, the waits are spread."""
        health, now = self._health, self._stack.now()
        was_called = health != self._stored_health
        seconds = backoff.rest_left(health, now) if was_called else backoff.spread_wait(delivery, health, now)
        return self._wait(delivery, min(seconds, _seconds_left(delivery, now)))

    def _wait(self, delivery: Delivery, seconds: float, is_asked: bool = False) -> Wait:
        until = self._stack.now() + timedelta(seconds=seconds)
        return Wait(delivery.event.metadata.event_id, until, [], self._progress[delivery.id].failure, is_asked)

    def _give_up(self, delivery: Delivery, reason: str) -> None:
        record(Action.DELIVERY_GIVEN_UP, delivery, detail=reason)
        self._end(delivery, Ending.GIVEN_UP, reason)

    def _end(self, delivery: Delivery, ending: Ending, reason: str | None = None) -> None:
        progress = self._progress[delivery.id] = self._progress[delivery.id]._replace(ending=ending, failure=reason)
        self._stack.deliveries.save_progress(delivery, progress, self._stack.now())
        self._stack.deliveries.end(delivery, progress)


def _attempt_of(endpoint: Endpoint, answer: Answer) -> Attempt:
    status, failure, refusal = answer.status, None, None
    if status >= HTTPStatus.MULTIPLE_CHOICES and status not in endpoint.destination.success:
        hint = ", and a redirect is never followed" if status < HTTPStatus.BAD_REQUEST else ""
        failure, refusal = f"it answered {status}{hint}", endpoint.excerpt(answer.body)
    return Attempt(failure, 0, status, answer.retry_after_seconds, refusal, may_have_reached=status in _UNSURE)


def _seconds_left(delivery: Delivery, now: datetime) -> float:
    return max((delivery.deadline - now).total_seconds(), 0)
