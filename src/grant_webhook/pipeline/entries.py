"""Finds the entry of a stored event. `publish`, the export and erasure all ask here, so that they agree."""

from contextlib import suppress
from datetime import UTC

from grant_webhook.aws.archive import Erased, Gone
from grant_webhook.aws.stack import Stack
from grant_webhook.events.entry import Reading
from grant_webhook.events.event import Content, EventKey, EventMetadata, Origin, StoredEvent, is_made_up
from grant_webhook.events.lifecycle import State
from grant_webhook.events.money import may_have_money, read_money
from grant_webhook.events.order import time_of_change
from grant_webhook.gate.source import Source
from grant_webhook.gate.times import from_iso, time_zone


def with_entry(stack: Stack, source: Source | None, event: StoredEvent) -> StoredEvent:
    """The event as it is to be sent, with its entry by today's rules."""
    if source and event.content and not event.content.payload and may_have_money(source, event.metadata.event_type):
        with suppress(Gone):  # The payload stays with the event, so that sending it needs no second read.
            event = event._replace(content=Content(event.content.envelope, stack.archive.payload_of(event).decode()))
    return event._replace(metadata=event.metadata.with_reading(entry_of(stack, source, event)))


def entry_of(stack: Stack, source: Source | None, event: StoredEvent) -> Reading:
    """With no source to give rules, or no content left to read, it is the entry that is stored."""
    metadata = event.metadata
    if metadata.stands_for and (behind := _stored(stack, metadata.source, metadata.stands_for)):
        return Reading(entry_of(stack, source, behind).entry or metadata.money)
    if source is None or event.state is State.ERASED or metadata.is_ledger_entry:
        return metadata.reading
    own = _from_payload(stack, source, event)
    return _as_amendment(stack, source, metadata, own) if metadata.amends and source.money.types else own


def _from_payload(stack: Stack, source: Source, event: StoredEvent) -> Reading:
    metadata = event.metadata
    if metadata.batch_size or not may_have_money(source, metadata.event_type):
        return Reading()
    first_id = metadata.event_id if metadata.amends_a_row else metadata.first_id
    if is_made_up(first_id) and not source.money.id:  # It would count beside its delivery, which has another id.
        return Reading()
    try:
        zone = time_zone(stack.settings.time_zone)
    except ValueError:
        return Reading(fault="the stack's TimeZone is not a name such as America/New_York")
    try:
        payload = stack.archive.payload_of(event)
    except Gone as error:
        # An erasure stores the entry in the archive first, and may have broken off after that.
        erased = error.event if isinstance(error, Erased) else None
        return erased.reading if erased else Reading(fault="its content is not in the archive")
    occurred_at = from_iso(metadata.claimed_at or metadata.occurred_at)
    return read_money(source, payload, first_id, occurred_at, metadata.arrived_at, zone or UTC)


def _as_amendment(stack: Stack, source: Source, metadata: EventMetadata, own: Reading) -> Reading:
    """An amendment takes over its original's entry, whatever it changes. Otherwise both would count."""
    original = _stored(stack, metadata.source, metadata.first_id)
    if original is None or metadata.amends_a_row:  # Such a row may have been matched by its resource alone.
        return own
    if not (first := entry_of(stack, source, original).entry):
        return own
    if not own.entry:
        return own if own.fault else Reading(first.at_zero())
    has_own_date = source.money.date or metadata.is_dated
    return own._replace(entry=own.entry._replace(id=first.id, date=own.entry.date if has_own_date else first.date))


def _stored(stack: Stack, source: str, event_id: str) -> StoredEvent | None:
    """In a batch of one, since that is the only read of an item that `publish` may make."""
    key = EventKey.of(source, event_id)
    return stack.inbox.get_many([key]).get(key)


def is_overtaken(stack: Stack, metadata: EventMetadata) -> bool:
    """For an event with no entry: whether an amendment or a later statement has since said how its entry stands.

    A statement's row is known to be of the same entry only if it has the id of the event, or of the whole resource, as
    a charge does.
    """
    ids = metadata.first_id, metadata.resource_id
    others = (one.metadata for one in stack.inbox.of_group(metadata.group)) if metadata.resource_id else ()
    rows = (one for one in others if one.origin is Origin.STATEMENT and one.money and one.money.id in ids)
    return any(time_of_change(row) >= time_of_change(metadata) for row in rows) or is_amended(stack, metadata)


def is_amended(stack: Stack, metadata: EventMetadata) -> bool:
    """Whether a later version of an event has been sent in its place."""
    versions = stack.marks.amendments(metadata.source, metadata.first_id)
    return max(versions, key=versions.__getitem__, default=metadata.event_id) != metadata.event_id
