"""Finds the events that a destination has not taken, and says how each destination stands."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import cache
from typing import Literal, NamedTuple

from grant_webhook.attention.causes import (
    ENTERED_BY_HAND,
    Cause,
    Finding,
    Remedy,
    advice,
    dismissal,
    remedy,
)
from grant_webhook.attention.dismissals import about_delivery
from grant_webhook.attention.inspection import Inspection
from grant_webhook.aws.connection import in_chunks
from grant_webhook.aws.deliveries import Ending, Health, Owed
from grant_webhook.events.lifecycle import State
from grant_webhook.gate.source import QUEUE
from grant_webhook.gate.times import EPOCH
from grant_webhook.lookup.deliveries import DeliveryState, states_of, with_present_events

_DELAY = timedelta(minutes=15)
_CHUNK = 500

_FOR_EACH = "{detail}: {count:,} events"  # One event can wait at several destinations, so there is no total.
_CATCH_UP = "events replay --to {destination}"
_SKIP = remedy(
    "If it will never take the oldest",
    "events skip --source {source} --to {destination} --reason 'it will never be taken' {event}",
)

ADVICE = {
    Cause.DELAYED: advice(
        "event",
        "After 15 minutes, events of {source} have yet to be taken by {details}. Nothing is lost: each is tried"
        " for three days, and its resource's later events wait behind it. `status` shows what the application said.",
        remedy("Once the destination is mended", _CATCH_UP),
        _SKIP,
    )._replace(repeated=_FOR_EACH),
    Cause.UNDELIVERED: advice(
        "event",
        "We gave up on posting events of {source} to {details}.",
        remedy("Once the destination, or its expression in sources.toml, is mended", _CATCH_UP),
        _SKIP,
    )._replace(repeated=_FOR_EACH),
}


class DestinationStatus(NamedTuple):
    name: str
    state: Literal["healthy", "failing", "unused"]  # It is failing if it refuses one event, though it takes others.
    delivered_at: datetime | None
    failing_since: datetime | None
    failure: str | None
    waiting: int
    given_up: int  # Not counting those that were dismissed.
    oldest: list[DeliveryState]  # Of those that wait, and then of those that were given up on.
    skipped: int


def missed_deliveries(inspection: Inspection) -> Iterator[Finding]:
    """A delivery that only waits its turn at a destination which is taking others is not delayed."""
    stack, long_ago = inspection.stack, inspection.now - _DELAY

    @cache
    def refusals() -> dict[str, str]:
        waits = stack.deliveries.all_waits()
        return {group: wait.failure for group, wait in waits if wait.failure and wait.ends_at > long_ago}

    records = (owed.as_of(inspection.now) for owed in stack.deliveries.owed())
    for chunk in in_chunks(records, _CHUNK):
        for owed in (owed for owed in chunk if owed.ending is Ending.SKIPPED):
            inspection.backlogs[owed.delivery.destination].skipped += 1
        ended = (owed for owed in chunk if owed.ending is Ending.GIVEN_UP)
        undismissed = (owed for owed in ended if not inspection.dismissals.cover(about_delivery(owed)))
        for owed in with_present_events(stack, undismissed):
            inspection.backlogs[owed.delivery.destination].add(owed, owed.reason)
            yield _finding(inspection, owed, owed.reason)
        for owed in (owed for owed in chunk if not owed.ending):
            health = inspection.healths.get(owed.delivery.destination, Health())
            is_stalled = (health.delivered_at or EPOCH) <= long_ago
            failure = health.failure if is_stalled else None
            if health.delivered_at and not failure:  # Another resource's success clears the destination's failure.
                failure = refusals().get(owed.delivery.group)
            inspection.backlogs[owed.delivery.destination].add(owed, failure)
            if owed.delivery.published_at <= long_ago and (failure or is_stalled):
                yield _finding(inspection, owed, failure)


def destination_statuses(inspection: Inspection) -> list[DestinationStatus]:
    """Once `missed_deliveries` has run: those of sources.toml, and any other that is still owed something."""
    backlogs = inspection.backlogs
    described = inspection.deployment.destinations if inspection.described else inspection.healths
    names = sorted({*described, *(name for name, one in backlogs.items() if one.waiting or one.given_up)})
    oldest = [owed for name in names for owed in backlogs[name].oldest]
    found = states_of(inspection.stack, oldest, inspection.healths)
    states = [
        one._replace(followers=backlogs[one.destination].followers(owed))
        for owed, one in zip(oldest, found, strict=True)
    ]

    def status(name: str) -> DestinationStatus:
        health, backlog = inspection.healths.get(name, Health()), backlogs[name]
        # With nothing owed, the last failure is of an event that was skipped, and no longer matters.
        failure = (health.failure or backlog.failure) if backlog.waiting or backlog.given_up else None
        otherwise: Literal["healthy", "unused"] = "healthy" if health.delivered_at else "unused"
        return DestinationStatus(
            name,
            "failing" if failure else otherwise,
            health.delivered_at,
            health.failing_since if failure else None,
            failure,
            backlog.waiting,
            backlog.given_up,
            [state for state in states if state.destination == name],
            backlog.skipped,
        )

    return list(map(status, names))


def _finding(inspection: Inspection, owed: Owed, failure: str | None) -> Finding:
    name = owed.delivery.destination
    detail = f"{name} ({failure})" if failure else name
    return about_delivery(owed)._replace(detail=detail, remedies=_remedies(inspection, owed))


def _remedies(inspection: Inspection, owed: Owed) -> tuple[Remedy, ...]:
    """Empty where the usual ones serve."""
    event, name = owed.delivery.event, owed.delivery.destination
    if inspection.described and name not in inspection.deployment.destinations:
        source = inspection.described.get(event.metadata.source)
        heirs = [other for other in (source.to if source else ()) if other != QUEUE]
        move = f"events replay --missed-by {name} --to"
        moves = (remedy(f"If {heir} has taken its place", f"{move} {heir}") for heir in heirs)
        return (*moves, remedy(f"If nothing needs what {name} missed", dismissal(f"{name} was removed")))
    if owed.ending and event.state is State.RETRACTED:
        when = "For one that was retracted, once it is entered by hand if it is genuine"
        return (remedy(when, ENTERED_BY_HAND),)
    return ()
