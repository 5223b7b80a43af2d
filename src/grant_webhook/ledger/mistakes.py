"""What `events release --mistake` does for a ledger.

The release begins an era, whose versions outrank all before them. A late event that comes afterwards has such a
version too, so each entry of the resource is sent again in the new era, or that late event would overwrite it.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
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
    """What one message has said of an entry."""

    version: str
    event: StoredEvent  # For a stand-in, the event that it stands for.
    entry: Entry


class Entries:
    """The entries of one resource, before and after some of its events are retracted."""

    def __init__(
        self,
        stack: Stack,
        source: Source | None,
        resource: Resource,
        events: list[StoredEvent],
        mistakes: set[EventKey],
    ) -> None:
        self._stack, self._mistakes = stack, mistakes
        by_id = {event.key.event_id: event for event in events}
        told = [event for event in events if event.counts or event.key in mistakes or event.metadata.is_ledger_entry]
        readings = in_parallel(lambda event: entry_of(stack, source, event), told)
        self._said = defaultdict[str, list[_Said]](list)  # By the entry's id.
        for event, (entry, _) in zip(told, readings, strict=True):
            behind = by_id.get(event.metadata.stands_for or "", event)
            if entry and (behind.key in mistakes or not behind.is_a_mistake):
                self._said[entry.id].append(_Said(resource.version_of(event.metadata), behind, entry))

    def stand_ins(self, era: order.Era, sent_anyway: Collection[EventKey]) -> list[StoredEvent]:
        """One for each entry that no message of this era has, or is about to have."""
        wanted = list(self._stand_ins(era, sent_anyway))
        stored = self._stack.inbox.get_many(one.key for one in wanted)
        return [one for one in wanted if one.key not in stored]

    def change_in_words(self) -> str | None:
        """None if no mistake has an entry."""
        changes = defaultdict[str, Decimal](Decimal)
        for said in self._said.values():
            if any(one.event.key in self._mistakes for one in said):
                before, after = _last(said), _last(self._sound(said))
                for sign, one in ((-1, before), (1, after)):
                    if one:
                        changes[one.entry.currency] += sign * one.entry.net
        amounts = " and ".join(f"{change:+,f} {currency}" for currency, change in sorted(changes.items()))
        return f"the ledger's total changes by {amounts}" if amounts else None

    def _stand_ins(self, era: order.Era, sent_anyway: Collection[EventKey]) -> Iterator[StoredEvent]:
        for said in self._said.values():
            sound = self._sound(said)
            version, event, entry = _last(sound) or said[0]
            metadata = event.metadata
            if not sound or (metadata.is_ledger_entry and order.era_number(version) < era.number):
                yield stand_in(self._stack, metadata, entry, order.lowest_version(era, metadata), is_void=True)
            elif order.era_number(version) >= era.number or event.key in sent_anyway:
                continue
            elif not metadata.left_behind:
                yield stand_in(self._stack, metadata, entry, order.version_in(era, metadata))
            elif len(sound) < len(said):  # Its number is of an earlier sequence, and must not outrank today's.
                yield stand_in(self._stack, metadata, entry, order.lowest_version(era, metadata))

    def _sound(self, said: list[_Said]) -> list[_Said]:
        return [one for one in said if one.event.key not in self._mistakes]


def _last(said: Iterable[_Said]) -> _Said | None:
    return max(said, key=lambda one: one.version, default=None)
