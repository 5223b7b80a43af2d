"""What `events release --mistake` does for a ledger.

The release begins an era, whose versions outrank all before them. A late event that comes afterwards has such a
version too, so each entry of the resource is sent again in the new era, or that late event would overwrite it.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator
from decimal import Decimal
from typing import NamedTuple

from grant_webhook.aws.connection import in_parallel
from grant_webhook.aws.stack import Stack
from grant_webhook.events import order
from grant_webhook.events.entry import Entry
from grant_webhook.events.event import EventKey, StoredEvent
from grant_webhook.gate.source import Source
from grant_webhook.ledger.stand_ins import stand_in
from grant_webhook.pipeline.entries import entry_of
from grant_webhook.pipeline.resource import Resource


class _Said(NamedTuple):
    """What one event has said of an entry."""

    event: StoredEvent
    entry: Entry
    version: str


class Entries:
    """The entries of one resource, before and after some of its events are retracted."""

    def __init__(
        self, stack: Stack, source: Source | None, resource: Resource, events: list[StoredEvent], era: order.Era
    ) -> None:
        """`events` are the mistakes and the genuine events. `era` is the one that the release begins."""
        self._stack, self._era, self._watermark = stack, era, resource.watermark
        self._said = defaultdict[str, list[_Said]](list)  # By the entry's id.
        readings = in_parallel(lambda event: entry_of(stack, source, event), events)
        for event, (entry, _) in zip(events, readings, strict=True):
            if entry:
                self._said[entry.id].append(_Said(event, entry, resource.version_of(event.metadata)))

    def stand_ins(self, mistakes: Collection[EventKey], sent_anyway: Collection[EventKey]) -> list[StoredEvent]:
        """One for each entry that no message of this era has, or is about to have."""
        wanted = list(self._stand_ins(mistakes, sent_anyway))
        stored = self._stack.inbox.get_many(one.key for one in wanted)
        return [one for one in wanted if one.key not in stored]

    def change_in_words(self, mistakes: Collection[EventKey]) -> str | None:
        """None if no mistake has an entry."""
        changes = defaultdict[str, Decimal](Decimal)
        for said in self._said.values():
            if any(one.event.key in mistakes for one in said):
                for sign, one in ((-1, self._last(said)), (1, self._last(said, but=mistakes))):
                    if one:
                        changes[one.entry.currency] += sign * one.entry.net
        amounts = " and ".join(f"{change:+,f} {currency}" for currency, change in sorted(changes.items()))
        return f"the ledger's total changes by {amounts}" if amounts else None

    def _stand_ins(self, mistakes: Collection[EventKey], sent_anyway: Collection[EventKey]) -> Iterator[StoredEvent]:
        stack, era = self._stack, self._era
        for said in self._said.values():
            last = self._last(said, but=mistakes)
            event, entry, version = last or said[0]
            metadata, lowest = event.metadata, order.lowest_version(era, event.metadata)
            if last is None:
                yield stand_in(stack, metadata, entry, lowest, is_void=True)
            elif order.era_number(version) >= era.number or event.key in sent_anyway:
                continue
            elif not order.is_left_behind(metadata, self._watermark):
                yield stand_in(stack, metadata, entry, order.version_in(era, metadata))
            elif any(one.event.key in mistakes for one in said):  # Its old number must not outrank today's.
                yield stand_in(stack, metadata, entry, lowest)

    def _last(self, said: list[_Said], but: Collection[EventKey] = ()) -> _Said | None:
        """The last in the sender's order. Versions alone cannot tell, if a run of the release missed an event."""

        def place(one: _Said) -> tuple[bool, str]:
            metadata = one.event.metadata
            is_old = order.is_left_behind(metadata, self._watermark)
            return (False, one.version) if is_old else (True, order.version_in(self._era, metadata))

        by_version = sorted((one for one in said if one.event.key not in but), key=lambda one: one.version)
        unamended = {one.event.metadata.first_id: one for one in by_version}
        return max(unamended.values(), key=place, default=None)
