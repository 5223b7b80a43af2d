"""Recognises the signed delivery of an event that an operator has already imported, so that it is not sent twice.

A row that was imported with `--match` has an id of ours, so the inbox takes its signed delivery for a new event. The
two have the same match key. The import and `publish` each claim that key first, and only the winner's event is sent.
A delivery that lacks the match fields has no such key, so it matches any row of its resource that it could be.
"""

from contextlib import suppress
from typing import NamedTuple

from grant_webhook.aws.archive import Gone
from grant_webhook.aws.stack import Stack
from grant_webhook.events.event import EventKey, EventMetadata, Mode, Origin, StoredEvent
from grant_webhook.events.lifecycle import State
from grant_webhook.gate.times import from_iso
from grant_webhook.importing.matching import Fields, differences, fields_of, imported_id, is_imported_id, match_key


class ImportedRow(NamedTuple):
    event_id: str
    is_erased: bool = False


def matching_row(stack: Stack, rules: list[list[str]], event: StoredEvent) -> ImportedRow | None:
    """Find the row that a pending event matches, under its source's match rules. Return None if the event is news."""
    signed = event.metadata
    is_from_sender = event.mode is Mode.LIVE and signed.origin != Origin.IMPORT and not signed.amends
    if not rules or not is_from_sender or signed.ignored:
        return None
    fields = fields_of(stack.archive.payload_of(event))
    for key in filter(None, (match_key(paths, signed, fields) for paths in rules)):
        if stack.marks.claim(signed.source, key, signed.event_id) == imported_id(key):
            row_key = EventKey.of(signed.source, imported_id(key))
            row = stack.inbox.get_many([row_key]).get(row_key)  # None if its import did not finish.
            if row is None or not _is_after_import(signed, row):
                return ImportedRow(row_key.event_id, is_erased=row is not None and _row_fields(stack, row) is None)
    others = stack.inbox.of_group(signed.group) if signed.resource_id is not None else ()
    for row in stack.inbox.get_many(one.key for one in others if is_imported_id(one.key.event_id)).values():
        if not _is_after_import(signed, row) and not _can_be_told_apart(stack, rules, row, signed, fields):
            return ImportedRow(row.metadata.event_id)
    return None


def _is_after_import(signed: EventMetadata, row: StoredEvent) -> bool:
    """The file cannot have had an event that happened after it was imported."""
    return signed.is_dated and from_iso(signed.occurred_at) > row.metadata.arrived_at


def _can_be_told_apart(
    stack: Stack, rules: list[list[str]], row: StoredEvent, signed: EventMetadata, fields: Fields
) -> bool:
    """Whether a delivery shares fields with a row, and differs in one by which that row was matched."""
    if (row_fields := _row_fields(stack, row)) is None:
        return all(match_key(paths, signed, fields) for paths in rules)
    row_id = row.metadata.event_id
    own = (paths for paths in rules if imported_id(match_key(paths, row.metadata, row_fields) or "") == row_id)
    differing = set(differences(row.metadata, row_fields, signed, fields))
    is_other = any(match_key(paths, signed, fields) and differing.intersection(paths) for paths in own)
    return not fields.keys().isdisjoint(row_fields) and is_other


def _row_fields(stack: Stack, row: StoredEvent) -> Fields | None:
    """None if the row was erased."""
    with suppress(Gone):
        return None if row.state is State.ERASED else fields_of(stack.archive.payload_of(row))
    return None
