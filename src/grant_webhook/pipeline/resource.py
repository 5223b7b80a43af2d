"""Gives a resource's events their flags and versions, from what is stored about its order."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import cache, cached_property
from typing import Self

from grant_webhook.aws.inbox import LONGEST_INDEX_LAG
from grant_webhook.aws.marks import Mark
from grant_webhook.aws.stack import Stack
from grant_webhook.events.event import EventKey, EventMetadata, Mode, StoredEvent, resource_group
from grant_webhook.events.lifecycle import State
from grant_webhook.events.order import (
    Watermark,
    changes_of_order,
    era_number,
    first_version,
    first_watermark,
    in_a_new_era,
    in_order_of,
    outranking,
    position_of,
    take_turns,
    version_now,
)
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
        self._first_of_its_chain = cache(self._read_first)
        if mark:
            self._mark = mark

    @classmethod
    def of(cls, stack: Stack, metadata: EventMetadata, mark: Mark | None = None) -> Self:
        return cls(stack, metadata.source, metadata.resource_id, metadata.order_by, mark)

    @classmethod
    def with_history(cls, stack: Stack, history: list[StoredEvent]) -> Self:
        resource = cls.of(stack, history[0].metadata)
        resource.history = history
        return resource

    @cached_property
    def history(self) -> list[StoredEvent]:
        """From the index, which may lag."""
        return [] if self.id is None else list(self._stack.inbox.of_group(resource_group(self.source, self.id)))

    @cached_property
    def watermark(self) -> Watermark:
        return self._mark.watermark or first_watermark(self.history, self._order_by, self._mark.old)

    @property
    def stored_watermark(self) -> Watermark:
        """It may be lower than `watermark`, but costs no read of the history."""
        return self._mark.watermark or first_watermark([], self._order_by, self._mark.old)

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
        """Whether the event that last raised the watermark is so new that a listing may not have had it."""
        last = self.watermark.positions.get("none", "")
        is_listed = any(position_of(event.metadata, "none") == last for event in listed)
        return not is_listed and last > sortable(self._stack.now() - LONGEST_INDEX_LAG)

    def decide(self, events: Sequence[StoredEvent]) -> tuple[list[StoredEvent], Watermark]:
        """Return the events as they are to be sent, and the watermark to save before any of them is."""
        turned, watermark = take_turns(map(self._after_a_restart, map(self.with_version, events)), self.watermark)
        decided = [
            after._replace(metadata=self._in_its_chain(before, after.metadata))
            for before, after in zip(events, turned, strict=True)
        ]
        # An amendment that moves an event to this resource can bring a higher era with it.
        if (number := max((era_number(one.metadata.version) for one in decided), default=0)) > watermark.era.number:
            watermark = in_a_new_era(watermark, number, watermark.era.order_by)
        return decided, watermark

    def with_version(self, event: StoredEvent) -> StoredEvent:
        """Give an event that is sent again the version that 0.2.0 and earlier did not. It is the same each time."""
        if event.metadata.version or event.mode is not Mode.REPLAY:
            return event
        metadata = event.metadata._replace(version=self.version_of(event.metadata))
        return event._replace(metadata=self._amendment(metadata, is_correction=False) if metadata.amends else metadata)

    def version_of(self, metadata: EventMetadata) -> str:
        """The version that an event has or, if 0.2.0 or earlier sent it, the one that it is taken to have."""
        return metadata.version or first_version(metadata, self._changes_of_order, self.watermark.eras[0].restart)

    def expected_version(self, event: StoredEvent) -> str:
        """Its version, or the one that it would get if it were sent now."""
        if event.state in (State.PENDING, State.HELD, State.FAILED) and not event.metadata.version:
            return version_now(event.metadata, in_order_of(self.watermark, event.metadata.order_by))
        return self.version_of(event.metadata)

    def _after_a_restart(self, event: StoredEvent) -> StoredEvent:
        """An amendment is left behind with its event. Its own date cannot show that, since it may be its arrival."""
        metadata = event.metadata
        may_be = metadata.amends and not metadata.left_behind and self.watermark.era.restart.released_at
        if may_be and (first := self._first_of_its_chain(metadata.amends or "")) and first.left_behind:
            return event._replace(metadata=metadata._replace(left_behind=True, version=first.version))
        return event

    def _in_its_chain(self, before: StoredEvent, metadata: EventMetadata) -> EventMetadata:
        """An amendment outranks every version of its event that went before, and the event never outranks it."""
        if before.mode is Mode.REPLAY:
            return metadata
        if metadata.amends:
            return self._amendment(metadata, is_correction=before.mode is Mode.CORRECTION)
        if before.mode is Mode.RELEASE and self._stack.marks.amendments(self.source, metadata.event_id):
            return metadata._replace(version=self.version_of(before.metadata))
        return metadata

    def _amendment(self, metadata: EventMetadata, *, is_correction: bool) -> EventMetadata:
        first = self._first_of_its_chain(metadata.amends or "")
        first_id, own_id = first.event_id if first else metadata.amends or "", metadata.event_id
        firsts_version = self.version_of(first) if first else ""
        if old := self._sent_without_versions(first_id, firsts_version):
            self._stack.marks.save_amendments(self.source, first_id, {}, old)  # Unless it has versions already.
        while True:  # Reading again shows whether the write was lost.
            versions = self._stack.marks.amendments(self.source, first_id)
            highest, own = max([firsts_version, *versions.values()]), versions.get(own_id)
            if own and era_number(own) >= era_number(metadata.version) and (own == highest or not is_correction):
                return metadata._replace(amends=first_id, version=own)
            own = outranking(metadata.version or "", highest)
            self._stack.marks.save_amendments(self.source, first_id, versions, versions | {own_id: own})

    def _sent_without_versions(self, first_id: str, highest: str) -> dict[str, str]:
        """The amendments that 0.2.0 sent rank as it sent them, in whichever order they are replayed."""
        keys = [one.key for one in self.history if one.metadata.amends and not one.metadata.version]
        old = (one for one in self._stack.inbox.get_many(keys).values() if one.was_sent and not one.metadata.version)
        versions: dict[str, str] = {}
        for metadata in (one.metadata for one in sorted(old, key=lambda one: from_iso(one.history[0]["at"]))):
            if metadata.amends in (first_id, *versions):
                highest = versions[metadata.event_id] = outranking(self.version_of(metadata), highest)
        return versions

    def _read_first(self, amends: str) -> EventMetadata | None:
        key = EventKey.of(self.source, amends)
        if event := self._stack.inbox.get_many([key]).get(key):
            return self._read_first(event.metadata.amends) if event.metadata.amends else event.metadata
        expired = self._stack.archive.records(self.source, key.event_id)
        return next((record.metadata for record in expired if not record.is_duplicate), None)

    @cached_property
    def _mark(self) -> Mark:
        if self.id is None:
            return Mark(None, None, {})
        return self._stack.marks.of_resources([(self.source, self.id)])[self.source, self.id]

    @cached_property
    def _changes_of_order(self) -> list[datetime]:
        return changes_of_order(self.history)
