"""Lists everywhere that a person or a text is stored, so that the operator can pick what a command acts on."""

from collections.abc import Iterator
from typing import NamedTuple

from grant_webhook.aws.archive import RecordKey
from grant_webhook.aws.bucket import StoredObject
from grant_webhook.aws.connection import in_parallel
from grant_webhook.aws.stack import Stack
from grant_webhook.lookup.dead_letters import claims_of, get_letter, letters_of
from grant_webhook.lookup.events import expired, find_matches
from grant_webhook.lookup.search import Match, Sought
from grant_webhook.lookup.selection import Selection
from grant_webhook.operations.deployment import Deployment

_IN_A_FILE = "an imported file"


class Mention(NamedTuple):
    source: str
    event_id: str | None  # None where no event can be told, as in a dead letter that cannot be read.
    match: Match


def mentions(deployment: Deployment, selection: Selection, sought: Sought) -> Iterator[Mention]:
    """In events, whether or not they have expired, in imported files, and in dead letters."""
    stack = deployment.stack
    yield from (
        Mention(one.key.source, one.key.event_id, match) for one, match in find_matches(stack, selection) if match
    )
    for metadata in expired(stack, selection):
        if match := sought.in_expired(stack.archive, metadata):
            yield Mention(metadata.source, metadata.event_id, match)
    yield from in_imported_files(stack, selection)
    for letter, match in letters_of(deployment, selection):
        if match:
            claims = claims_of(get_letter(stack, letter.id), deployment.described.get(letter.source))
            event_id = claims[0][0] if len(claims) == 1 else None  # The events of a batch may be other people's.
            yield Mention(letter.source, event_id, match._replace(where=f"the dead letter {letter.id}"))


def in_imported_files(stack: Stack, selection: Selection) -> Iterator[Mention]:
    """A row that matched a stored event may name somebody whom that event does not."""
    sought = selection.sought

    def search(stored: StoredObject) -> list[Mention]:
        source, rows = RecordKey(stored.key).source, stack.archive.imported_rows(stored.key)
        matches = ((row, sought and sought.in_body(row.payload or b"")) for row in rows)
        return [
            Mention(source, event_id, match._replace(where=f"row {row.number} of {_IN_A_FILE}"))
            for row, match in matches
            if match
            for event_id in row.event_ids or (None,)
        ]

    files = stack.archive.import_objects(selection.source) if sought else ()
    return (mention for found in in_parallel(search, files, lambda stored: stored.size) for mention in found)
