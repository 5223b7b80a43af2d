"""Says how a delivery differs from the event whose id it came under, or from the imported row that it matches."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import groupby, takewhile
from operator import eq
from typing import Any, NamedTuple, Self

from grant_webhook.aws.archive import Gone, Record
from grant_webhook.events.event import Content, EventKey, EventMetadata, Origin, StoredEvent
from grant_webhook.events.returning import amendment_id, version_id
from grant_webhook.gate.formats.json import leaves
from grant_webhook.gate.mapping.fields import without_varying
from grant_webhook.lookup.events import sources_meant
from grant_webhook.operations.deployment import Deployment
from grant_webhook.rows.matching import differences, fields_of

_Texts = dict[str, str]  # The JSON text of each value, by its path.
_Side = tuple[EventMetadata, Content]

_MAPPED = ("event_type", "sequence", "resource_id")
_ABSENT = object()  # Keeps the place of an item that only the other list has.
_CONTEXT_CHARACTERS, _EXCERPT_CHARACTERS = 30, 160


class Change(NamedTuple):
    field: str
    before: str | None  # JSON text, or None if the field is absent.
    after: str | None

    def excerpt(self) -> Self:
        """For display. A long value is cut down to the place where the two first differ."""
        start = max(0, _common_prefix_length(self.before or "", self.after or "") - _CONTEXT_CHARACTERS)

        def cut(text: str) -> str:
            end = start + _EXCERPT_CHARACTERS
            return f"{'…' if start else ''}{text[start:end]}{'…' if text[end:] else ''}"

        if max(len(self.before or ""), len(self.after or "")) <= _EXCERPT_CHARACTERS:
            return self
        return self._replace(before=self.before and cut(self.before), after=self.after and cut(self.after))


class Version(NamedTuple):
    id: str
    record: Record  # The delivery that brought this content. Its retries are left out.
    # From the event as it first came or, if it has changed back to that, from the version before.
    changes: list[Change]
    sent_as: str | None  # The id under which it was sent on.


class _Number(NamedTuple):
    text: str  # As the sender wrote it, since no numeric type holds them all.


def versions(deployment: Deployment, event_id: str, source: str | None = None) -> list[Version]:
    """Oldest first. A delivery that differs only in its spacing, its batch or what `event.varies` names is a retry."""
    found: list[Version] = []
    for name in sources_meant(deployment.stack, source):
        records = [one for one in deployment.stack.archive.records(name, event_id) if not one.metadata.ignored]
        with suppress(Gone):  # It was erased.
            found += _versions(deployment, records) if any(one.is_duplicate for one in records) else ()
    return sorted(found, key=lambda version: version.record.metadata.arrived_at)


def changes_from_row(deployment: Deployment, event: StoredEvent) -> list[Change]:
    """How a signed delivery differs from the imported row that it matches. Empty if there is no such row to read."""
    stack, signed = deployment.stack, event.metadata
    if signed.amends and signed.amends_a_row:
        key = EventKey.of(signed.source, signed.amends)
        with suppress(Gone):  # One of the two was erased.
            if row := stack.inbox.get_many([key]).get(key):
                content = stack.archive.content
                return _compare(deployment, (row.metadata, content(row)), (signed, content(event)))
    return []


def _versions(deployment: Deployment, records: list[Record]) -> Iterator[Version]:
    stack, name = deployment.stack, records[0].metadata.source
    records = sorted(records, key=lambda record: (record.metadata.arrived_at, record.metadata.copy))
    amendments = {one.key: EventKey.of(name, amendment_id(one.metadata)) for one in records if one.is_duplicate}
    stored = stack.inbox.get_many([records[0].metadata.key, *amendments.values()])
    if event := stored.get(records[0].metadata.key):
        original = event.metadata, stack.archive.content(event)
    else:  # Its item has expired.
        original = min(records, key=lambda record: record.is_duplicate)[1:]
    duplicates = (record for record in records if record.is_duplicate)
    previous: list[Change] = []
    for changes, in_a_row in groupby(duplicates, lambda one: _compare(deployment, original, one[1:])):
        same = list(in_a_row)
        undone = [Change(field, after, before) for field, before, after in previous]
        if changes or undone:
            sent_as = next((key.event_id for one in same if (key := amendments[one.key]) in stored), None)
            yield Version(version_id(same[0].metadata), same[0], changes or undone, sent_as)
        previous = changes


def _compare(deployment: Deployment, first: _Side, later: _Side) -> list[Change]:
    source = deployment.described.get(first[0].source)
    varies = source.event.varies if source else ()
    payloads = [deployment.stack.archive.payload(*side) for side in (first, later)]
    documents = [without_varying(json.loads(one, parse_float=_Number, parse_int=_Number), varies) for one in payloads]
    is_imported = first[0].origin is Origin.IMPORT
    if not is_imported:
        _align(*documents)
    before, after = map(_fields, documents)
    mapped = [{name: json.dumps(getattr(metadata, name)) for name in _MAPPED} for metadata, _ in (first, later)]
    if is_imported:  # A file does not spell an event as its sender does.
        names = differences(first[0], fields_of(payloads[0]), later[0], fields_of(payloads[1], varies))
        return [Change(name, (mapped[0] | before).get(name), (mapped[1] | after).get(name)) for name in names]
    # A type can come from a header. The other mapped fields can change with sources.toml alone.
    return _changes(before, after) or [change for change in _changes(*mapped) if change.field == "event_type"]


def _changes(before: _Texts, after: _Texts) -> list[Change]:
    paths = sorted(before.keys() | after.keys())
    return [Change(path, before.get(path), after.get(path)) for path in paths if before.get(path) != after.get(path)]


def _align(before: Any, after: Any) -> None:
    """Pad the shorter of two lists, so that an inserted item does not make every later one look changed."""
    unseen = [(before, after)]
    while unseen:
        old, new = unseen.pop()
        if isinstance(old, dict) and isinstance(new, dict):
            unseen += ((old[name], new[name]) for name in old.keys() & new.keys())
        elif isinstance(old, list) and isinstance(new, list) and old and new:
            shorter, longer = sorted((old, new), key=len)
            place = len(shorter) - _common_prefix_length(reversed(old), reversed(new))
            shorter[place:place] = [_ABSENT] * (len(longer) - len(shorter))
            unseen += zip(old[:place], new[:place], strict=True)


def _common_prefix_length(one: Iterable[object], other: Iterable[object]) -> int:
    return sum(takewhile(bool, map(eq, one, other)))


def _fields(document: Any) -> _Texts:
    """A dot in a name is escaped, so that no two fields have one path."""
    return {
        ".".join(name.replace("\\", "\\\\").replace(".", "\\.") or '""' for name in path): (
            value.text if isinstance(value, _Number) else json.dumps(value, ensure_ascii=False)
        )
        for path, value in leaves(document)
        if value is not _ABSENT
    }
