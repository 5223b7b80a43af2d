"""Posts events to a destination, one at a time, and decides when to try again.

SQS gives a message group to one function at a time, and holds the group back while its first message is hidden.
So a delivery that waits holds up its own resource at its own destination, and nothing else.
"""

from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from functools import cached_property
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
from grant_webhook.net.outbound import NoAnswer, request
from grant_webhook.sources.catalog import Catalog

# A proxy gives these when the application behind it did not answer, and may yet have done the work.
_UNSURE = (HTTPStatus.BAD_GATEWAY, HTTPStatus.GATEWAY_TIMEOUT)
_SOON = timedelta(seconds=30)  # A shorter wait is not worth a read to end it.
_TIME_TO_HURRY = timedelta(seconds=25)  # After a round. It leaves time to spare before the function's timeout.


def deliver(stack: Stack, catalog: Catalog, messages: Sequence[QueueMessage], *, is_local: bool) -> list[QueueMessage]:
    """Post one destination's share of a batch. Hide the messages that must come back, and return them."""
    deliveries = [Delivery.from_json(message.body) for message in messages]
    this_round = _Round(stack, catalog, deliveries, is_local)
    waits: dict[str, Wait] = {}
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
        this_round.end_outage()
        _notice_skips(stack, [one for one in firsts.values() if waits[one.group].ends_at > stack.now() + _SOON], waits)
    return kept


def _hide(stack: Stack, group: str, wait: Wait) -> None:
    with suppress(AwsError):  # They then come back after the visibility timeout, or cannot be hurried.
        seconds = max(ceil((wait.ends_at - stack.now()).total_seconds()), 0)
        stack.queues.hide(stack.settings.deliveries_queue_url, wait.handles, seconds)
        stack.deliveries.save_wait(group, wait)


def _notice_skips(stack: Stack, firsts: list[Delivery], waits: dict[str, Wait]) -> None:
    """An operator who skipped one of these while it was in hand found no wait to end."""
    progress = stack.deliveries.progress(firsts)
    for first in (first for first in firsts if progress[first.id].ending):
        hurry(stack, first.group, waits[first.group])


class _Round:
    """One invocation's attempts at one destination."""

    def __init__(self, stack: Stack, catalog: Catalog, deliveries: Sequence[Delivery], is_local: bool) -> None:
        self._stack = stack
        self._name = deliveries[0].destination
        self._destination = catalog.destination(self._name)
        self._has_rivals = len(catalog.destinations) > 1
        self._is_local = is_local
        self._asked_to_wait: set[str] = set()  # The ids of the deliveries whose answer had a `Retry-After`.
        self._progress = stack.deliveries.progress(deliveries)
        self._owed = stack.deliveries.owed_among((self._name, one.event.key) for one in deliveries)
        self._health = self._stored_health = stack.deliveries.health(self._name)
        self._ends_at = stack.now() + backoff.ROUND  # No attempt starts after this.

    def advance(self, delivery: Delivery) -> Wait | None:
        """None if the delivery has ended."""
        try:
            seconds = self._advance(delivery) if self._stack.now() < self._ends_at else self._until_rested(delivery)
        except AwsError as error:
            record(Action.POSTPONED, delivery, detail=str(error))
            seconds = backoff.error_wait(delivery, self._stack.now())
        if seconds is None:
            return None
        failure = self._progress[delivery.id].failure
        until = self._stack.now() + timedelta(seconds=seconds)
        return Wait(delivery.event.metadata.event_id, until, [], failure, delivery.id in self._asked_to_wait)

    def save_health(self) -> None:
        """A rest that the other instance has started meanwhile stands."""
        if self._health != self._stored_health:
            rests = (self._health.resting_until, self._stack.deliveries.health(self._name).resting_until)
            health = self._health._replace(resting_until=max(filter(None, rests), default=None))
            self._stack.deliveries.save_health(self._name, health)

    def end_outage(self) -> None:
        """If the destination has just come back, its backlog need not sit out waits of up to an hour."""
        stack, since = self._stack, self._stored_health.failing_since
        if since and not self._health.failure and stack.now() - since > backoff.OUTAGE:
            waits = (one for one in stack.deliveries.all_waits(self._name) if not one[1].is_asked)
            in_time = takewhile(lambda _: stack.now() < self._ends_at + _TIME_TO_HURRY, waits)
            list(in_parallel(lambda one: hurry(stack, *one), in_time))

    def _advance(self, delivery: Delivery) -> float | None:
        progress, now = self._progress[delivery.id], self._stack.now()
        owed = self._owed.get((self._name, delivery.event.key))
        if progress.ending:  # An operator has ended it, or SQS or `publish` has repeated the message.
            self._stack.deliveries.end(delivery, progress)
        elif owed and owed.ending in (Ending.SKIPPED, Ending.DROPPED):  # That goes for an earlier sending of it too.
            self._end(delivery, progress._replace(ending=owed.ending, failure=owed.reason))
        elif self._destination is None:
            self._give_up(delivery, progress, "it was removed from sources.toml")
        elif not backoff.rest_left(self._health, now):
            return self._try(self._destination, delivery, progress)
        elif now < delivery.deadline:
            return self._until_rested(delivery)
        else:
            self._give_up(delivery, progress, self._health.failure or "it is too slow for its backlog")
        return None

    def _try(self, destination: Destination, delivery: Delivery, progress: Progress) -> float | None:
        try:
            attempt = self._attempt(destination, delivery, progress.attempts + 1)
        except Erased:
            record(Action.DELIVERY_DROPPED, delivery, detail=WAS_ERASED)
            self._end(delivery, progress._replace(ending=Ending.DROPPED, failure=WAS_ERASED))
            return None
        except Unshapable as error:  # No retry would mend it.
            self._give_up(delivery, progress, str(error))
            return None
        number, duration_ms, failure, status, *_ = attempt
        action, now = Action.DELIVERY_FAILED if failure else Action.DELIVERED, self._stack.now()
        record(action, delivery, attempt=number, status=status, duration_ms=duration_ms, detail=failure)
        progress = Progress(number, None, failure, progress.may_have_reached or attempt.may_have_reached)
        must_give_way = self._has_rivals and now >= self._ends_at
        self._health = backoff.after_attempt(self._health, attempt, now, must_give_way=must_give_way)
        if attempt.refusal is not None:
            with suppress(AwsError):  # It only explains, and must not keep the attempt from being counted.
                self._stack.deliveries.save_refusal(delivery, attempt.refusal, now)
        if attempt.retry_after_seconds:
            self._asked_to_wait.add(delivery.id)
        if failure is None:
            self._end(delivery, progress._replace(ending=Ending.DELIVERED))
        elif now >= delivery.deadline:
            self._give_up(delivery, progress, failure)
        else:
            self._save(delivery, progress)
            return self._by_deadline(delivery, backoff.retry_wait(delivery, attempt, now))
        return None

    def _attempt(self, destination: Destination, delivery: Delivery, number: int) -> Attempt:
        """Post once. The payload is read from the archive each time, so that an erasure stops the next attempt."""
        try:
            body = shape(destination, Message.of(delivery.event), self._stack.archive.payload_of(delivery.event))
            endpoint = self._endpoint
        except Erased:
            raise
        except (NotReady, Gone) as error:
            return Attempt(number, 0, str(error))
        started_at = self._stack.now()
        try:
            answer = request(endpoint.url, endpoint.headers(delivery.id, body, started_at), TIMEOUT_SECONDS, body)
        except NoAnswer as error:
            attempt = Attempt(number, 0, str(error), is_unanswered=True, may_have_reached=error.was_connected)
        else:
            failure = None if answer.status in destination.success else _failure(answer.status)
            refusal = failure and endpoint.excerpt(answer.body)
            attempt = Attempt(number, 0, failure, answer.status, answer.retry_after_seconds, refusal)
            attempt = attempt._replace(may_have_reached=answer.status in _UNSURE)
        return attempt._replace(duration_ms=(self._stack.now() - started_at) // timedelta(milliseconds=1))

    def _until_rested(self, delivery: Delivery) -> float:
        """Deliveries that this round had no time for are due when the rest ends. Any others are spread out."""
        health, now = self._health, self._stack.now()
        was_called = health != self._stored_health
        seconds = backoff.rest_left(health, now) if was_called else backoff.spread_wait(delivery, health, now)
        return self._by_deadline(delivery, seconds)

    def _by_deadline(self, delivery: Delivery, seconds: float) -> float:
        return max(min(seconds, (delivery.deadline - self._stack.now()).total_seconds()), 0)

    def _give_up(self, delivery: Delivery, progress: Progress, reason: str) -> None:
        record(Action.DELIVERY_GIVEN_UP, delivery, detail=reason)
        self._end(delivery, progress._replace(ending=Ending.GIVEN_UP, failure=reason))

    def _end(self, delivery: Delivery, progress: Progress) -> None:
        self._save(delivery, progress)
        self._stack.deliveries.end(delivery, progress)

    def _save(self, delivery: Delivery, progress: Progress) -> None:
        self._stack.deliveries.save_progress(delivery, progress, self._stack.now())
        self._progress[delivery.id] = progress

    @cached_property
    def _endpoint(self) -> Endpoint:
        """The secret is read once a round, so that a change to it takes effect at once."""
        assert self._destination  # noqa: S101 - a removed destination is never tried
        endpoint = endpoint_of(self._stack, self._destination)
        if why := out_of_reach(endpoint.url, is_local=self._is_local):
            raise NotReady(why)
        return endpoint


def _failure(status: int) -> str | None:
    if status < HTTPStatus.MULTIPLE_CHOICES:
        return None
    return f"it answered {status}" + (", and a redirect is never followed" if status < HTTPStatus.BAD_REQUEST else "")
