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
from grant_webhook.aws.deliveries import Delivery, Ending, Progress, Refused, Wait
from grant_webhook.aws.queues import QueueMessage
from grant_webhook.aws.stack import Stack
from grant_webhook.delivery import backoff
from grant_webhook.delivery.backoff import Attempt
from grant_webhook.delivery.endpoint import TIMEOUT_SECONDS, Endpoint, NotReady, endpoint_of, out_of_reach
from grant_webhook.delivery.oauth import NoToken, access_token, forget_token
from grant_webhook.delivery.owed import WAS_ERASED, hurry, record
from grant_webhook.delivery.records import Claim, Outranked
from grant_webhook.delivery.shaping import Post, Unshapable, shape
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
        except Outranked:
            record(Action.DELIVERY_OUTRANKED, delivery)
            self._end(delivery, Ending.OUTRANKED)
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
        post = shape(destination, Message.of(delivery.event), self._stack.archive.payload_of(delivery.event))
        started_at, metadata = self._stack.now(), delivery.event.metadata
        try:
            endpoint = self._ready_endpoint(destination)
        except NoToken as error:  # Like a destination that gives no answer, it is not asked again at once.
            return Attempt(str(error), is_unanswered=True)
        claim = Claim(self._stack, self._name, post.record, metadata) if post.record else None
        attempt = _attempt(endpoint, post, endpoint.headers(delivery.id, post.body, self._stack.now()))
        if claim and attempt.failure and not attempt.may_have_reached:
            claim.withdraw()
        return attempt._replace(duration_ms=(self._stack.now() - started_at) // timedelta(milliseconds=1))

    def _ready_endpoint(self, destination: Destination) -> Endpoint:
        """Raises NotReady or NoToken."""
        endpoint = self._endpoint = self._endpoint or endpoint_of(self._stack, destination)
        for url in filter(None, (endpoint.url, destination.oauth.token_url)):
            if why := out_of_reach(url, is_local=self._is_local):
                raise NotReady(why)
        if not destination.oauth.token_url:
            return endpoint
        return endpoint._replace(
            token=access_token(destination.oauth, endpoint.secret.client_secret, self._stack.now())
        )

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
                self._stack.deliveries.save_refusal(delivery, Refused(attempt.failure, attempt.refusal), now)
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


def _attempt(endpoint: Endpoint, post: Post, headers: dict[str, str]) -> Attempt:
    destination = endpoint.destination
    try:
        answer = request(endpoint.url_of(post.record), headers, TIMEOUT_SECONDS, post.body, method=destination.method)
    except NoAnswer as error:
        return Attempt(str(error), is_unanswered=True, may_have_reached=error.was_connected)
    status, failure, refusal = answer.status, None, None
    if status == HTTPStatus.UNAUTHORIZED:
        forget_token(destination.oauth, endpoint.secret.client_secret)
    is_2xx = status < HTTPStatus.MULTIPLE_CHOICES
    if not endpoint.is_success(status):
        hint = ", which does not count as taken" if is_2xx else ", and a redirect is never followed"
        is_plain = status >= HTTPStatus.BAD_REQUEST or status == HTTPStatus.MULTIPLE_CHOICES
        failure, refusal = f"it answered {status}{'' if is_plain else hint}", endpoint.excerpt(answer.body)
    is_unsure = status in _UNSURE or bool(failure and is_2xx)
    return Attempt(failure, 0, status, answer.retry_after_seconds, refusal, may_have_reached=is_unsure)


def _seconds_left(delivery: Delivery, now: datetime) -> float:
    return max((delivery.deadline - now).total_seconds(), 0)
