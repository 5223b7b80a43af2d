"""Admits a stored request on an operator's behalf: a dead letter, or one whose events were ignored."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from grant_webhook.aws.archive import Gone
from grant_webhook.aws.stack import Stack
from grant_webhook.events.event import EventKey, EventMetadata, LastCopy, Origin, StoredEvent
from grant_webhook.events.lifecycle import Actor, LostRace, State
from grant_webhook.events.order import position
from grant_webhook.gate.mapping.mapper import summary
from grant_webhook.gate.outcome import Outcome
from grant_webhook.gate.source import Source
from grant_webhook.gate.verdict import Passed, Rejected, Verdict, judge_again
from grant_webhook.lookup.events import find
from grant_webhook.lookup.selection import Selection
from grant_webhook.operations.deployment import Deployment
from grant_webhook.operations.plan import Effect, Plan, Step
from grant_webhook.operations.rehearsal import Rehearsal
from grant_webhook.pipeline.admit import Admission
from grant_webhook.pipeline.dead_letters import keep
from grant_webhook.words import plural

Judged = tuple[Source, Passed | Rejected, list[StoredEvent]]


def source_for_replay(deployment: Deployment, name: str, *, late: bool) -> Source:
    """With `late`, what would be withheld is sent, flagged."""
    source = deployment.source(name)
    return source._replace(order=source.order._replace(late="deliver")) if late else source


def lowest_position(source: Source, verdict: Verdict) -> str:
    """Requests are admitted in this order, so that none is superseded by a higher one of the same replay."""
    events = verdict.events if isinstance(verdict, Passed) else []
    return min((position(source.order.by, one.sequence, one.occurred_at, one.stage) for one in events), default="")


class Readmission:
    """Admits requests in turn or, unless it `is_real`, only says what would become of their events."""

    def __init__(self, stack: Stack, *, is_real: bool) -> None:
        self._stack = stack
        self._rehearsal = Rehearsal(stack)
        self.is_real = is_real

    def steps(self, source: Source, verdict: Verdict, origin: Origin) -> Iterator[Step]:
        """`publish` runs later, so even a real step only forecasts whether its event is sent, withheld or held."""
        if not isinstance(verdict, Passed):
            return
        expected = self._rehearsal.steps(source, verdict, origin)
        if not self.is_real:
            yield from expected
            return
        admission = Admission(self._stack, source, verdict, origin)
        for step, (outcome, event_id) in zip(expected, admission.run(), strict=True):
            if outcome is Outcome.DUPLICATE and step.event_id == event_id:  # With another id, it is an amendment.
                yield step._replace(effect=Effect.DUPLICATE, detail=None)
            elif outcome is not Outcome.ERR_UNAVAILABLE:
                yield step
        if admission.failure:
            raise admission.failure


def rejection_in(verdict: Verdict) -> Rejected | None:
    """What is still wrong: the whole request, or some events of its batch."""
    if isinstance(verdict, Passed) and verdict.faults:
        return Rejected(Outcome.ERR_CONTRACT_VIOLATION, summary(verdict.faults), verdict.envelope)
    return verdict if isinstance(verdict, Rejected) else None


def plan_ignored_replay(deployment: Deployment, selection: Selection, *, late: bool = False) -> Plan:
    """Admit the ignored events that sources.toml now accepts. One that lacks a required field becomes a dead letter."""
    stack, by_request = deployment.stack, defaultdict[tuple[str, str], list[StoredEvent]](list)
    for event in find(stack, selection._replace(states=(State.IGNORED, State.PENDING))):
        if event.metadata.ignored:
            by_request[event.metadata.source, event.metadata.fingerprint].append(event)

    judge = partial(_judge, deployment, late=late)
    places = [
        ((source.name, lowest_position(source, verdict), events[0].metadata.received_at), events)
        for source, verdict, events in filter(None, map(judge, by_request.values()))
    ]
    in_order = [events for _, events in sorted(places, key=lambda place: place[0])]

    def steps(*, is_real: bool) -> Iterator[Step]:
        readmission = Readmission(stack, is_real=is_real)
        for source, verdict, events in filter(None, map(judge, in_order)):
            admitted = readmission.steps(source, verdict, events[0].metadata.origin)
            yield from (step for step in admitted if step.effect is not Effect.IGNORED)
            if rejection := rejection_in(verdict):
                if is_real:
                    keep(stack, source, rejection)
                yield Step.about(events[0].metadata, Effect.STILL_REJECTED, rejection.detail)
            if is_real and isinstance(verdict, Passed):  # Last, so that a second run finds what a first one left.
                for event in events:
                    _admit_its_other_versions(stack, source, event.metadata)
                _mark_readmitted(stack, events)

    text = f"Admit {plural(len(in_order), 'ignored request')} that {deployment.catalog.path} now accepts."
    return Plan("events replay", text, list(steps(is_real=False)), lambda: steps(is_real=True))


def _judge(deployment: Deployment, events: list[StoredEvent], *, late: bool) -> Judged | None:
    """Judge the request that these ignored events share. None if it was erased, or all are still ignored."""
    stack, first = deployment.stack, events[0]
    source = source_for_replay(deployment, first.metadata.source, late=late)
    with suppress(Gone):
        verdict = judge_again(source, stack.archive.envelope(first.metadata, stack.archive.content(first)), (), None)
        if isinstance(verdict, Rejected):
            return source, verdict, events
        if isinstance(verdict, Passed) and not all(event.ignored for event in verdict.events):
            unwanted = {event.event_id for event in verdict.events if event.ignored}
            replaced = [event for event in events if event.metadata.event_id not in unwanted]
            return (source, verdict, replaced) if replaced else None
    return None


def _admit_its_other_versions(stack: Stack, source: Source, ignored: EventMetadata) -> None:
    """Other bodies may have come under its id while it was ignored. Each is now reported as `differs`."""
    duplicates = stack.archive.records(source.name, ignored.event_id, only_duplicates=True)
    copies = sorted((one for one in duplicates if one.metadata.ignored), key=lambda one: one.metadata.copy)
    admitted = stack.inbox.get(EventKey.of(source.name, ignored.event_id)) if copies else None
    if admitted and not admitted.last_copy:  # Copies are numbered on from the ignored ones, whose keys are taken.
        stack.inbox.note_copy(admitted.key, LastCopy(copies[-1].metadata.copy, admitted.metadata.body_sha256))
    for _, metadata, content in copies if admitted else ():
        with suppress(Gone):
            verdict = judge_again(source, stack.archive.envelope(metadata, content), (), None)
            if isinstance(verdict, Passed):
                Admission(stack, source, verdict, metadata.origin).run_or_raise()


def _mark_readmitted(stack: Stack, events: list[StoredEvent]) -> None:
    for event in stack.inbox.get_many(event.key for event in events).values():
        if event.state is State.IGNORED:
            with suppress(LostRace):  # It was erased meanwhile, or another operator has done the same.
                stack.inbox.transition(Actor.OPERATOR, event, event._replace(state=State.READMITTED))
