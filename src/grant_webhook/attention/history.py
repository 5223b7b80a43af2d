"""Writes the notices that 0.2.0 and earlier did not, for what they stored."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from itertools import product

from grant_webhook.attention.inspection import Inspection
from grant_webhook.aws.archive import Gone, RecordKey
from grant_webhook.aws.monitor_records import Milestone, MonitorRecords
from grant_webhook.aws.notices import Notice, NoticeKind
from grant_webhook.aws.stack import Stack
from grant_webhook.events.event import StoredEvent
from grant_webhook.events.lifecycle import SENT, WAITING, State
from grant_webhook.gate.times import from_iso
from grant_webhook.lookup.events import find
from grant_webhook.lookup.selection import Selection
from grant_webhook.operations.deployment import known_sources

_FINISHED = "history/all"
_FINISHED_BY_0_2_0 = "history/finished"  # That wrote all the notices but those of events which wait for an operator.


def unrecorded(inspection: Inspection) -> list[Notice]:
    """What 0.2.0 listed must stay on the list between an upgrade and the monitor's next run."""
    if not inspection.remembered(_FINISHED_BY_0_2_0) or inspection.remembered(_FINISHED):
        return []
    return list(map(_about_waiting, find(inspection.stack, Selection(states=WAITING))))


def record_history(stack: Stack, deadline: datetime) -> None:
    """A long history takes several runs, and each goes on where the last one reached its `deadline`."""
    store = MonitorRecords(stack).milestones
    reached = {milestone.key: milestone.resume_at for milestone in store.all("history/")}
    if _FINISHED in reached:
        return
    parts = {"waiting": _waiting}
    if _FINISHED_BY_0_2_0 not in reached:
        parts |= {"duplicates": _duplicates, "late": _late}
    for source, (name, part) in product(known_sources(stack), parts.items()):
        key = f"history/{source}/{name}"
        if (start := reached.get(key, "")) is None:
            continue
        for place in part(stack, source, start):
            if stack.now() > deadline and place != start:
                store.put(Milestone(key, stack.now(), place))
                return
        store.put(Milestone(key, stack.now()))
    store.put(Milestone(_FINISHED, stack.now()))


# After each item, each of these yields a place that it can start from again.


def _waiting(stack: Stack, source: str, start: str) -> Iterator[str]:
    for event in find(stack, Selection(source=source, states=WAITING, since=from_iso(start) if start else None)):
        stack.notices.add(_about_waiting(event))
        yield event.metadata.received_at


def _duplicates(stack: Stack, source: str, start: str) -> Iterator[str]:
    for key in (RecordKey(stored.key) for stored in stack.archive.record_objects(source, after=start)):
        if key.is_duplicate:
            with suppress(Gone):
                stack.notices.add(Notice.about(NoticeKind.DIFFERS, stack.archive.record(key).metadata, key))
        yield key


def _late(stack: Stack, source: str, start: str) -> Iterator[str]:
    selection = Selection(source=source, states=(State.SUPERSEDED, *SENT), since=from_iso(start) if start else None)
    for event in find(stack, selection):
        if event.was_late:
            stack.notices.add(Notice.about(NoticeKind.LATE, event.metadata))
        yield event.metadata.received_at


def _about_waiting(event: StoredEvent) -> Notice:
    return Notice.about(NoticeKind(event.state), event.metadata, event.receipt)
