"""Reads and saves a resource's watermark, and applies `events.order` to its events.

It adds the one rule that needs more reads. An *amendment* is a changed copy of an event, sent under an id of its own.
Its version must be above those of the original event and of every earlier amendment.
"""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from functools import cache, cached_property
from typing import Self

from grant_webhook.aws.inbox import LONGEST_INDEX_LAG
from grant_webhook.aws.marks import Mark
from grant_webhook.aws.stack import Stack
from grant_webhook.events import order
from grant_webhook.events.event import EventKey, EventMetadata, Mode, StoredEvent, resource_group
from grant_webhook.events.lifecycle import State
from grant_webhook.events.order import Watermark, take_turns
from grant_webhook.gate.times import from_iso, sortable


class Resource:
    """Each thing is read once, when it is first needed. An event with no resource counts as a resource by itself."""

    def __init__(
        self, stack: Stack, source: str, resource_id: str | None, order_by: str, mark: Mark | None = None
    ) -> None:
        """`order_by` is the order of a resource that has had no event yet."""
        self._stack = stack
        self._order_by = order_by
        self.source = source
        self.id = resource_id
        self._original = cache(self._read_original)
        if mark:
            self._mark = mark

    @classmethod
    def of(cls, stack: Stack, metadata: EventMetadata, mark: Mark | None = None) -> Self:
        return cls(stack, metadata.source, metadata.resource_id, metadata.order_by, mark)

    @classmethod
    def with_history(cls, stack: Stack, history: list[StoredEvent]) -> Self:
        resource = cls.of(stack, next(_from_sender(history), history[0]).metadata)
        resource.history = list(_from_sender(history))
        return resource

    @cached_property
    def history(self) -> list[StoredEvent]:
        """All its sender's events, from the index, which may lag."""
        return list(_from_sender(self._stack.inbox.of_group(resource_group(self.source, self.id)))) if self.id else []

    @cached_property
    def watermark(self) -> Watermark:
        return self._mark.watermark or order.first_watermark(self.history, self._order_by, self._mark.old)

    @property
    def stored_watermark(self) -> Watermark:
        """It may be lower than `watermark`, but costs no read of the history."""
        return self._mark.watermark or order.first_watermark([], self._order_by, self._mark.old)

    def pending(self, page_items: int) -> Iterable[StoredEvent]:
        """Lowest rank first, from the index. With no watermark yet, the whole history has to be read in any case."""
        if self._mark.watermark is None:
            return [event for event in self.history if event.state is State.PENDING]
        return self._stack.inbox.pending_of_group(resource_group(self.source, self.id or ""), page_items)

    def save(self, watermark: Watermark) -> None:
        """Raises LostRace if it has changed since it was read."""
        if self.id is not None and watermark != self.watermark:
            self._mark = self._stack.marks.save_watermark(self.source, self.id, self._mark, watermark)
        self.watermark = watermark

    def may_lack_its_last(self, listed: Iterable[StoredEvent]) -> bool:
        """Whether the event that last raised the watermark is missing from `listed`, as the index may lag."""
        last = self.watermark.positions.get("none", "")
        is_listed = any(order.position_of(event.metadata, "none") == last for event in listed)
        return not is_listed and last > sortable(self._stack.now() - LONGEST_INDEX_LAG)

    def decide(self, events: Sequence[StoredEvent]) -> tuple[list[StoredEvent], Watermark]:
        """Return the events with their flags and versions, and the watermark to save before any of them is sent."""
        turned, watermark = take_turns(map(self._behind_with_original, map(self.with_version, events)), self.watermark)
        decided = [
            after._replace(metadata=self._among_amendments(before, after.metadata))
            for before, after in zip(events, turned, strict=True)
        ]
        # An amendment that moves an event to this resource can bring a higher era with it.
        highest_era = max((order.era_number(event.metadata.version) for event in decided), default=0)
        if highest_era > watermark.era.number:
            watermark = order.in_a_new_era(watermark, highest_era, watermark.era.order_by)
        return decided, watermark

    def with_version(self, event: StoredEvent) -> StoredEvent:
        """Give a version to the replay of an event that 0.2.0 or earlier sent with none. It is the same each time."""
        if event.metadata.version or event.mode is not Mode.REPLAY:
            return event
        metadata = event.metadata._replace(version=self.version_of(event.metadata))
        return event._replace(metadata=self._amendment(metadata, is_correction=False) if metadata.amends else metadata)

    def version_of(self, metadata: EventMetadata) -> str:
        """The version that an event has or, if 0.2.0 or earlier sent it, the one that it is taken to have."""
        if metadata.version:
            return metadata.version
        return order.first_version(metadata, self._changes_of_order, self.watermark.eras[0].restart)

    def expected_version(self, event: StoredEvent) -> str:
        """Its version, or the one that it would get if it were sent now."""
        if event.state in (State.PENDING, State.HELD, State.FAILED) and not event.metadata.version:
            return order.version_now(event.metadata, order.in_order_of(self.watermark, event.metadata.order_by))
        return self.version_of(event.metadata)

    def _behind_with_original(self, event: StoredEvent) -> StoredEvent:
        """A restart leaves an amendment behind with its original. Its own date may be just its arrival."""
        metadata = event.metadata
        if metadata.amends and not metadata.left_behind and self.watermark.era.restart.released_at:
            original = self._original(metadata.amends)
            if original and order.is_left_behind(original, self.watermark):
                return event._replace(metadata=metadata._replace(left_behind=True, version=self.version_of(original)))
        return event

    def _among_amendments(self, before: StoredEvent, metadata: EventMetadata) -> EventMetadata:
        """Correct the version that an event has just been given, so that its last amendment stays the highest."""
        if metadata.amends and before.mode is not Mode.REPLAY:
            return self._amendment(metadata, is_correction=before.mode is Mode.CORRECTION)
        if before.mode is Mode.RELEASE and self._stack.marks.amendments(self.source, metadata.event_id):
            return metadata._replace(version=self.version_of(before.metadata))
        return metadata

    def _amendment(self, metadata: EventMetadata, *, is_correction: bool) -> EventMetadata:
        """Store a version for an amendment, above all others of its event. A retry finds the one that was stored."""
        marks, first_id, first_version = self._stack.marks, metadata.amends or "", ""
        if original := self._original(first_id):
            first_id, first_version = original.event_id, self.version_of(original)
        if old := self._sent_without_versions(first_id, first_version):
            marks.save_amendments(self.source, first_id, {}, old)  # Unless it has versions already.
        while True:  # Reading again shows whether the write was lost.
            versions = marks.amendments(self.source, first_id)
            highest, own = max([first_version, *versions.values()]), versions.get(metadata.event_id)
            is_in_this_era = own and order.era_number(own) >= order.era_number(metadata.version)
            if is_in_this_era and (own == highest or not is_correction):
                return metadata._replace(amends=first_id, version=own)
            own = order.outranking(metadata.version or "", highest)
            if metadata.money and metadata.order_by == "sequence":  # A statement's row may have come in between.
                own = max(own, metadata.version or "")
            marks.save_amendments(self.source, first_id, versions, versions | {metadata.event_id: own})

    def _sent_without_versions(self, first_id: str, highest: str) -> dict[str, str]:
        """Versions above `highest` for the amendments that 0.2.0 sent, by id, in the order in which it sent them."""
        keys = [one.key for one in self.history if one.metadata.amends and not one.metadata.version]
        old = (one for one in self._stack.inbox.get_many(keys).values() if one.was_sent and not one.metadata.version)
        versions: dict[str, str] = {}
        for metadata in (one.metadata for one in sorted(old, key=lambda one: from_iso(one.history[0]["at"]))):
            if metadata.amends in (first_id, *versions):
                highest = versions[metadata.event_id] = order.outranking(self.version_of(metadata), highest)
        return versions

    def _read_original(self, amends: str) -> EventMetadata | None:
        """Follow `amends` back to the event that is no amendment. If that has expired, the archive has it."""
        key = EventKey.of(self.source, amends)
        if event := self._stack.inbox.get_many([key]).get(key):
            return self._read_original(event.metadata.amends) if event.metadata.amends else event.metadata
        records = self._stack.archive.records(self.source, amends)
        return next((record.metadata for record in records if not record.is_duplicate), None)

    @cached_property
    def _mark(self) -> Mark:
        if self.id is None:
            return Mark(None, None, {})
        return self._stack.marks.of_resources([(self.source, self.id)])[self.source, self.id]

    @cached_property
    def _changes_of_order(self) -> list[datetime]:
        return order.changes_of_order(self.history)


def _from_sender(events: Iterable[StoredEvent]) -> Iterator[StoredEvent]:
    return (event for event in events if not event.metadata.is_ledger_entry)
