"""Decides which notices are problems. Each is judged by how things stand now, so that a problem clears by itself."""

from collections.abc import Callable, Iterator
from datetime import timedelta
from itertools import chain, takewhile
from typing import NamedTuple

from grant_webhook.attention.causes import (
    FOR_AN_EXPIRED_ONE,
    SEND_ONE,
    Cause,
    Finding,
    for_left_behind,
)
from grant_webhook.attention.dismissals import about_event, about_notice
from grant_webhook.attention.history import unrecorded
from grant_webhook.attention.inspection import Inspection
from grant_webhook.attention.lateness import compare_ages, remedies_if_stuck
from grant_webhook.aws.connection import in_chunks, in_parallel
from grant_webhook.aws.inbox import LONGEST_INDEX_LAG
from grant_webhook.aws.notices import Notice, NoticeKind
from grant_webhook.aws.stack import Stack
from grant_webhook.events.event import EventKey, StoredEvent, resource_group
from grant_webhook.events.lifecycle import State
from grant_webhook.events.order import Restart, era_number, era_of, is_echo, sequence_position
from grant_webhook.gate.times import from_iso
from grant_webhook.pipeline.resource import Resource
from grant_webhook.records.changes import versions
from grant_webhook.replay.rehearsal import hold_reason
from grant_webhook.words import plural

_CHUNK = 200


class Case(NamedTuple):
    """A notice, with its event as that is now."""

    notice: Notice
    event: StoredEvent | None  # None if it names none, or that has expired.
    resource: Resource | None  # Of a late event, or of a gap.


def from_notices(inspection: Inspection) -> Iterator[Finding]:
    stack, older, seen = inspection.stack, unrecorded(inspection), set[tuple[str, str]]()

    def judged(case: Case) -> Finding | None:
        is_under_way = case.event is not None and case.event.state is State.PENDING
        finding = None if is_under_way else _JUDGES[case.notice.kind](inspection, case)
        if inspection.tidies and not is_under_way and _is_spent(inspection, case, finding):
            stack.notices.remove(case.notice)
        return finding

    for notices in in_chunks(chain(stack.notices.all(), older), _CHUNK):
        for finding in filter(None, in_parallel(judged, _cases(stack, notices))):
            if (finding.problem_id, finding.key) not in seen:
                yield finding
            if older or finding.cause in (Cause.WITHHELD, Cause.RESTARTED):  # Only these can have two notices.
                seen.add((finding.problem_id, finding.key))


def _cases(stack: Stack, notices: list[Notice]) -> Iterator[Case]:
    """The notices of one resource share what is read of it, which can be its whole history."""
    events = stack.inbox.get_many(EventKey.of(one.source, one.event_id) for one in notices if one.event_id)
    ordered = (one for one in notices if one.kind in (NoticeKind.LATE, NoticeKind.GAP))
    marks = stack.marks.of_resources({(one.source, one.resource_id) for one in ordered if one.resource_id})
    resources: dict[tuple[str, str], Resource] = {}
    for notice in notices:
        event = events.get(EventKey.of(notice.source, notice.event_id or ""))
        names = notice.source, notice.resource_id or ""
        if names in marks and names not in resources:
            resources[names] = Resource(stack, *names, event.metadata.order_by if event else "sequence", marks[names])
            _ = resources[names].watermark  # It is worked out here, or each thread would do so.
        yield Case(notice, event, resources.get(names))


def _is_spent(inspection: Inspection, case: Case, finding: Finding | None) -> bool:
    """A notice is written just before its event's state, and the index may be later still. So a new one stays."""
    if finding and not inspection.dismissals.cover(finding):
        return False
    steps = (from_iso(step["at"]) for step in case.event.history[-1:]) if case.event else ()
    has_failed = case.event is not None and case.event.state is State.FAILED and finding is None
    return not has_failed and inspection.now - max([case.notice.at, *steps]) > LONGEST_INDEX_LAG


def _differs(inspection: Inspection, case: Case) -> Finding | None:
    """A version needs attention until it, or a later one, has been sent on."""
    newest_first = reversed(versions(inspection.deployment, case.notice.event_id or "", case.notice.source))
    unsent = (version.record.key for version in takewhile(lambda version: not version.sent_as, newest_first))
    return about_notice(case.notice, Cause.DIFFERS) if case.notice.detail in unsent else None


def _waiting(_inspection: Inspection, case: Case) -> Finding | None:
    """For an event that is held, has failed, or was abandoned. A replay gives it a new receipt."""
    notice, event, _ = case
    if event is None or event.receipt != notice.detail or not event.history:
        return None
    finding = about_event(event, Cause(notice.kind))
    if event.state.value == notice.kind.value:
        is_held = event.state is State.HELD
        return finding._replace(detail=hold_reason(event.metadata) if is_held else event.history[-1].get("detail", ""))
    if notice.kind is NoticeKind.ABANDONED and event.state is State.RETRACTED and event.metadata.left_behind:
        return finding._replace(remedies=for_left_behind("events replay --source {source} --to queue {event}"))
    return None


def _late(inspection: Inspection, case: Case) -> Finding | None:
    notice, event, resource = case
    withheld = about_notice(notice, Cause.WITHHELD)
    if event is None:
        source = inspection.described.get(notice.source)
        return (
            withheld._replace(remedies=(FOR_AN_EXPIRED_ONE,))
            if source is None or source.order.late == "withhold"
            else None
        )
    own = event.metadata
    if not (event.was_late or (event.state is State.RETRACTED and own.left_behind)):
        return None
    watermark = (resource or Resource.of(inspection.stack, own)).watermark
    age = compare_ages(notice, own, watermark, inspection.described.get(notice.source))
    if remedies := remedies_if_stuck(inspection.stack, event, watermark, age):
        return withheld._replace(cause=Cause.RESTARTED, remedies=remedies)
    # An old copy of what has since been sent is of use only to a source that asks for every late event.
    if event.was_sent or (own.withhold_late and is_echo(own, watermark) and not age.is_dated_later):
        return None
    return withheld._replace(remedies=for_left_behind(SEND_ONE)) if own.left_behind else withheld


def _gap(inspection: Inspection, case: Case) -> Finding | None:
    """An event in any state fills its place, if it is of the same run of the sequence. 0.2.0 named no event."""
    notice, after, resource = case
    first, last = map(int, notice.detail.split("-"))
    group = resource_group(notice.source, notice.resource_id or "")
    found = list(inspection.stack.inbox.between(group, sequence_position(first), sequence_position(last + 1)))
    after = after or next((one for one in found if one.metadata.sequence == last + 1), None)
    if resource is None or (after and after.is_a_mistake):
        return None
    watermark = resource.watermark

    def run_of(event: StoredEvent) -> Restart | None:
        if event.is_a_mistake:
            return None
        number = era_number(event.metadata.version) or era_of(event.metadata, watermark).number
        return next((era.restart for era in reversed(watermark.eras) if era.number <= number), Restart())

    own_run = run_of(after) if after else watermark.era.restart
    numbers = {one.metadata.sequence for one in found if run_of(one) == own_run} - {last + 1}
    if not (missing := last - first + 1 - len(numbers)):
        return None
    detail = str(first) if first == last else f"{plural(missing, 'number')} from {first} to {last}"
    return about_notice(notice, Cause.GAP)._replace(detail=detail, event_ids=(after.key.event_id,) if after else ())


def _too_large(_inspection: Inspection, case: Case) -> Finding | None:
    """It is mended once its event has come some other way."""
    return None if case.event else about_notice(case.notice, Cause.TOO_LARGE)


def _not_kept(_inspection: Inspection, case: Case) -> Finding:
    end_of_hour = case.notice.at.replace(minute=0, second=0, microsecond=0) + timedelta(hours=1)
    return about_notice(case.notice, Cause.NOT_KEPT)._replace(until=end_of_hour)


def _throttled(_inspection: Inspection, case: Case) -> Finding:
    return about_notice(case.notice, Cause.THROTTLED)._replace(until=from_iso(case.notice.detail))


# For each kind of notice, the test of whether it is still a problem.
_JUDGES: dict[NoticeKind, Callable[[Inspection, Case], Finding | None]] = {
    NoticeKind.DIFFERS: _differs,
    NoticeKind.TOO_LARGE: _too_large,
    NoticeKind.NOT_KEPT: _not_kept,
    NoticeKind.THROTTLED: _throttled,
    NoticeKind.GAP: _gap,
    NoticeKind.LATE: _late,
    NoticeKind.HELD: _waiting,
    NoticeKind.FAILED: _waiting,
    NoticeKind.ABANDONED: _waiting,
    NoticeKind.FUTURE_DATE: lambda *_: None,
}
