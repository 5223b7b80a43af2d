"""Tells a resource's story: its events in order, with what was rejected, what never came, and each restart."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate, groupby, pairwise
from typing import NamedTuple

from grant_webhook.attention.dismissals import dismissed
from grant_webhook.aws.monitor_records import Dismissed
from grant_webhook.aws.stack import Stack
from grant_webhook.events.event import EventKey, StoredEvent
from grant_webhook.events.lifecycle import SENT, State
from grant_webhook.events.order import era_number
from grant_webhook.lookup.dead_letters import DeadLetterSummary
from grant_webhook.lookup.events import EventSummary, find
from grant_webhook.lookup.letter_index import letters_claiming
from grant_webhook.lookup.selection import Selection
from grant_webhook.operations.deployment import Deployment
from grant_webhook.pipeline.resource import Resource


class Gap(NamedTuple):
    first: int
    last: int


class TimelineEntry(NamedTuple):
    """One of an event, a rejected delivery, a dismissal, a gap and a restart."""

    event: EventSummary | None = None
    superseded_by: EventSummary | None = None  # For an event that was withheld or flagged late.
    rejected: DeadLetterSummary | None = None
    dismissed: Dismissed | None = None
    gap: Gap | None = None
    is_restart: bool = False


class Timeline(NamedTuple):
    entries: list[TimelineEntry]
    is_consecutive: bool  # Whether its source says that it skips no sequence, so that a gap is a loss.
    current: StoredEvent | None  # What an application holds if it keeps the highest version.


def timeline(deployment: Deployment, source: str, resource_id: str) -> Timeline:
    events = _senders_events(deployment.stack, source, resource_id)
    before = defaultdict[int, list[TimelineEntry]](list)  # What stands before the event at each index.

    # A rejected delivery's sequence may be forged, so it is placed by its time, as a dismissal is.
    letters = (letter for letter, naming in letters_claiming(deployment, resource_id, source) if naming != "event")
    dated = [(letter.received_at, TimelineEntry(rejected=DeadLetterSummary.of(letter))) for letter in letters]
    dated += ((one.at, TimelineEntry(dismissed=one)) for one in dismissed(deployment.stack, resource_id, source))
    earliest = list(accumulate((event.metadata.arrived_at for event in reversed(events)), min))[::-1]
    for at, entry in sorted(dated, key=lambda pair: pair[0]):
        before[bisect(earliest, at)].append(entry)

    restarts = list(_restarts(deployment.stack, events))
    for index in restarts:
        before[index].append(TimelineEntry(is_restart=True))
    for start, end in pairwise([0, *restarts, len(events)]):
        for index, gap in _gaps(events[start:end]):
            before[start + index].append(TimelineEntry(gap=gap))

    entries, overtakers = [], _overtakers(events)
    for index, event in enumerate(events):
        ahead = overtakers.get(event.key)
        entries += [*before[index], TimelineEntry(EventSummary.of(event), ahead and EventSummary.of(ahead))]
    described = deployment.described.get(source)
    standing = (one for one in reversed(events) if one.state is not State.RETRACTED)
    sent = (one for one in standing if one.state in SENT or one.metadata.sent_to)
    return Timeline(entries + before[len(events)], bool(described and described.order.consecutive), next(sent, None))


def overtaker_of(stack: Stack, event: StoredEvent) -> StoredEvent | None:
    """The event that went ahead of one that was withheld or flagged late."""
    if not event.was_late or event.metadata.resource_id is None:
        return None
    return _overtakers(_senders_events(stack, event.metadata.source, event.metadata.resource_id)).get(event.key)


def _senders_events(stack: Stack, source: str, resource_id: str) -> list[StoredEvent]:
    return [
        one for one in find(stack, Selection(source=source, resource=resource_id)) if not one.metadata.is_ledger_entry
    ]


def _overtakers(by_version: list[StoredEvent]) -> dict[EventKey, StoredEvent]:
    """For each late event, the nearest one at or above its position that was sent in order."""
    found, ahead = {}, None
    for _, level in groupby(reversed(by_version), lambda event: event.metadata.position):
        for event in sorted(level, key=lambda event: event.was_late):
            if event.was_late and ahead:
                found[event.key] = ahead
            elif event.state in (*SENT, State.RETRACTED, State.ERASED) and not event.late:
                # One that has since been retracted or erased is named only if no other explains it.
                ahead = event if event.state in SENT else ahead or event
    return found


def _restarts(stack: Stack, events: list[StoredEvent]) -> Iterator[int]:
    """The index of the first event of each sequence that started again."""
    if not events:
        return
    resource, last = Resource.with_history(stack, events), ""
    for index, event in enumerate(events):
        number = era_number(resource.version_of(event.metadata))
        began = max((era.restart.began_at for era in resource.watermark.eras if era.number <= number), default="")
        if began > last:
            last = began
            yield index


def _gaps(events: list[StoredEvent]) -> Iterator[tuple[int, Gap]]:
    """Each run of numbers that one sequence skips, with the index of the event after it. Mistakes do not count."""
    indexes: dict[int, int] = {}
    for index, event in enumerate(events):
        own = event.metadata
        if own.order_by == "sequence" and own.sequence is not None and event.state is not State.RETRACTED:
            indexes.setdefault(own.sequence, index)
    return ((indexes[high], Gap(low + 1, high - 1)) for low, high in pairwise(sorted(indexes)) if high > low + 1)
