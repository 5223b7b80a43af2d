"""Reports a stack's problems, with the figures that give them context."""

from collections import Counter
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cache
from itertools import islice
from typing import Literal, NamedTuple

from grant_webhook.attention.causes import Cause, Problem
from grant_webhook.attention.destinations import DestinationStatus, destination_statuses
from grant_webhook.attention.inspection import Inspection
from grant_webhook.attention.problems import open_findings, problems_among
from grant_webhook.aws.audit_log import lines_with
from grant_webhook.aws.cloudwatch import Alarm, DecisionCount, decision_counts
from grant_webhook.aws.connection import AwsError
from grant_webhook.aws.notices import Counted
from grant_webhook.aws.stack import Stack
from grant_webhook.deploy.drift import drift
from grant_webhook.events.lifecycle import State
from grant_webhook.gate.outcome import Outcome
from grant_webhook.gate.times import EPOCH, iso
from grant_webhook.operations.deployment import Deployment

_WEEK = timedelta(days=7)
_MINUTE = timedelta(minutes=1)
_LINES_READ = 500
_GOT_IN = (Outcome.ACCEPTED, Outcome.DUPLICATE, Outcome.IGNORED)
_SourceState = Literal["needs attention", "no delivery yet", "healthy"]


class SourceStatus(NamedTuple):
    source: str
    state: _SourceState
    url: str
    secret: str
    # A time that only CloudWatch knows is given to the minute. It is asked about the last week.
    last_delivery: str | None  # Whatever became of it.
    last_outcome: str | None
    last_accepted: str | None


class SupersededCount(NamedTuple):
    source: str
    resource_id: str | None
    count: int  # type: ignore[assignment]


class TypeCount(NamedTuple):
    source: str
    event_type: str
    count: int  # type: ignore[assignment]


class DeadLetterCount(NamedTuple):
    source: str
    reason: str
    authentic: bool
    count: int  # type: ignore[assignment]


class Status(NamedTuple):
    healthy: bool  # Nobody needs to act.
    headline: str
    problems: list[Problem]
    notes: list[str]  # Worth knowing, but no problem.
    stack: str
    pending: int
    oldest_pending_seconds: int
    on_events_queue: int  # With those on the sources' own queues.
    abandoned: int
    superseded_this_week: list[SupersededCount]
    ignored_this_week: list[TypeCount]
    sent_nowhere_this_week: list[TypeCount]  # No queue or destination took them.
    late_this_week: list[TypeCount]  # Sent, and flagged late.
    future_dated_this_week: list[TypeCount]
    unknown_source_calls_this_week: int
    dead_letters: list[DeadLetterCount]
    alarms: list[Alarm]
    sources: list[SourceStatus]
    destinations: list[DestinationStatus]


def read_status(deployment: Deployment) -> Status:
    return _status(deployment, _decisions(deployment.stack, _WEEK))


def status_and_activity(
    deployment: Deployment, span: timedelta, period: timedelta
) -> tuple[Status, dict[datetime, Counter[str]]]:
    """The activity is, for each period up to the present one, how many deliveries met each outcome."""

    def start_of(moment: datetime) -> datetime:
        return EPOCH + (moment - EPOCH) // period * period

    last, decisions = start_of(deployment.stack.now()), _decisions(deployment.stack, max(span, _WEEK))
    counts = {last - period * step: Counter[str]() for step in reversed(range(span // period))}
    for count in decisions:
        counts.get(start_of(count.at), Counter())[count.outcome] += count.total
    return _status(deployment, decisions), counts


def _decisions(stack: Stack, span: timedelta) -> list[DecisionCount]:
    """CloudWatch keeps each minute's figures for 15 days."""
    end = stack.now().replace(second=0, microsecond=0) + _MINUTE
    return list(decision_counts(stack, end - span, end, _MINUTE))


def _status(deployment: Deployment, decisions: list[DecisionCount]) -> Status:
    inspection = Inspection(deployment)
    stack, now = inspection.stack, inspection.now
    problems = problems_among(inspection, open_findings(inspection))  # This fills in the inspection's counts too.
    tallies = stack.notices.counts_this_week(now)
    decisions = [count for count in decisions if count.at > now - _WEEK]
    for count in decisions:
        if count.outcome in tuple(Outcome) and count.outcome != Outcome.ERR_UNKNOWN_SOURCE:
            inspection.note_arrival(count.source, count.outcome, count.at)
    sources, destinations = _sources(inspection, problems), destination_statuses(inspection)

    def this_week(counted: Counted) -> list[tuple[str, str, int]]:
        return [(*names, total) for names, total in tallies[counted].most_common()]

    return Status(
        healthy=not problems,
        headline=_headline(problems, sources, destinations),
        problems=problems,
        notes=drift(deployment),
        stack=deployment.place,
        pending=inspection.pending,
        oldest_pending_seconds=int((now - inspection.pending_since).total_seconds()),
        on_events_queue=stack.queues.depth(stack.settings.events_queue_url)
        + sum(_own_queue_depth(stack, name) for name, source in inspection.described.items() if source.own_queue),
        abandoned=sum(one.count for one in problems if one.cause is Cause.ABANDONED) + inspection.on_redrive_queue,
        superseded_this_week=list(map(SupersededCount._make, this_week(Counted.SUPERSEDED))),
        ignored_this_week=list(map(TypeCount._make, this_week(Counted.IGNORED))),
        sent_nowhere_this_week=list(map(TypeCount._make, this_week(Counted.NOWHERE))),
        late_this_week=list(map(TypeCount._make, this_week(Counted.LATE))),
        future_dated_this_week=list(map(TypeCount._make, this_week(Counted.FUTURE_DATE))),
        unknown_source_calls_this_week=sum(one.total for one in decisions if one.outcome == Outcome.ERR_UNKNOWN_SOURCE),
        dead_letters=[DeadLetterCount(*names, count) for names, count in sorted(inspection.letter_counts.items())],
        alarms=inspection.alarms,
        sources=sources,
        destinations=destinations,
    )


def _headline(problems: list[Problem], sources: list[SourceStatus], destinations: list[DestinationStatus]) -> str:
    if problems:
        return "Needs attention"
    if any(one.waiting and one.state == "failing" for one in destinations):
        return "Deliveries are waiting"
    return "Healthy" if any(one.state == "healthy" for one in sources) else "No delivery yet"


def _own_queue_depth(stack: Stack, source: str) -> int:
    url = stack.queues.own_queue_url(source)
    return stack.queues.depth(url) if stack.queues.exists(url) else 0  # Without it, the events show as overdue.


def _sources(inspection: Inspection, problems: list[Problem]) -> list[SourceStatus]:
    """Those of sources.toml or, for an auditor who has no such file, those that have been heard from."""
    archived = cache(lambda: set(inspection.stack.archive.sources()))

    def row(name: str) -> SourceStatus:
        heard, accepted = inspection.last_heard[name], inspection.remembered(f"accepted/{name}")
        if not (accepted or Outcome.ACCEPTED in heard) and name in archived():
            accepted = inspection.newest(name, State.QUEUED)
        if accepted:
            inspection.note_arrival(name, Outcome.ACCEPTED, accepted)
        outcome = _last_outcome(inspection.stack, name, heard)
        has_sent = any(one in heard for one in _GOT_IN) or name in archived()
        state: _SourceState = "healthy" if has_sent else "no delivery yet"
        return SourceStatus(
            source=name,
            state="needs attention" if any(problem.source == name for problem in problems) else state,
            url=inspection.deployment.url(name),
            secret=inspection.secret(name).state if inspection.described else "unknown",
            last_delivery=iso(heard[outcome]) if outcome else None,
            last_outcome=outcome and str(outcome),
            last_accepted=iso(heard[Outcome.ACCEPTED]) if Outcome.ACCEPTED in heard else None,
        )

    return list(map(row, inspection.described or sorted({*archived(), *inspection.last_heard})))


def _last_outcome(stack: Stack, source: str, heard: dict[str, datetime]) -> str | None:
    """Metrics go by the minute. If the last one had several outcomes, only the log can say which came last."""
    if not heard:
        return None
    minute = max(heard.values()).replace(second=0, microsecond=0)
    outcomes = sorted((outcome for outcome in heard if heard[outcome] >= minute), key=heard.__getitem__)
    if len(outcomes) > 1:
        with suppress(AwsError):  # Any of them is then near enough, as it is in a flood.
            lines = islice(lines_with(stack, source, minute, minute + _MINUTE), _LINES_READ)
            outcomes += (one["outcome"] for one in lines if one.get("source") == source and one["outcome"] in heard)
    return outcomes[-1]
