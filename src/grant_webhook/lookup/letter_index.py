"""Searches and pages through the dead letters without reading each one.

The monitor keeps a record of what each dead letter claims. The bucket's listing stays the truth: a dead letter
whose record is missing, or was made from other bytes or by other rules, is read directly.
"""

import heapq
import re
from collections.abc import Iterator, Mapping
from hashlib import sha256
from itertools import accumulate, groupby
from typing import Any, NamedTuple

from grant_webhook.aws.connection import in_chunks, in_parallel
from grant_webhook.aws.dead_letters import DeadLetter, ListedLetter
from grant_webhook.aws.monitor_records import IndexedLetter, MonitorRecords
from grant_webhook.aws.stack import Stack
from grant_webhook.events.event import digest
from grant_webhook.gate.source import Source
from grant_webhook.gate.times import sortable
from grant_webhook.gate.verdict import Rejected, judge_again
from grant_webhook.lookup.dead_letters import ClaimedIds, Naming, claims_of, how_it_names, quotable
from grant_webhook.lookup.selection import DeadLetterSelection
from grant_webhook.operations.deployment import Deployment

# Anyone can cause a dead letter, so these keep its record small.
_MAX_TERMS = 1200
_MAX_CLAIM_CHARACTERS = 2000

_CHUNK_LETTERS = 1000
_WORD = re.compile(r"\w+")


class Entry(NamedTuple):
    record: IndexedLetter
    is_present: bool  # False if the dead letter has gone, and only its record is left.
    is_stored: bool  # False if the record was made just now.


class LetterPage(NamedTuple):
    letters: list[DeadLetter]
    next_cursor: str | None
    total: int


def letters_claiming(
    deployment: Deployment, text: str, source: str | None = None
) -> Iterator[tuple[DeadLetter, Naming]]:
    """The dead letters that claim this event's id or this resource. Each comes with how it does so."""
    described, whole, words = deployment.described, _term(text), list(map(_term, _WORD.findall(text)))

    def may_match(terms: str | None) -> bool:
        return terms is None or whole in terms or (bool(words) and all(word in terms for word in words))

    found = entries(deployment, source)
    candidates = (one.record.listed for one in found if one.is_present and may_match(one.record.terms))
    for _, letter in deployment.stack.dead_letters.read(candidates):
        if naming := how_it_names(letter, described.get(letter.source), text):
            yield letter, naming


def letter_page(
    deployment: Deployment, selection: DeadLetterSelection, cursor: str | None = None, size: int = 50
) -> LetterPage:
    """Newest first. What arrives between two pages repeats no row, and hides none."""
    total = 0

    def remaining() -> Iterator[tuple[str, ListedLetter]]:
        nonlocal total
        for record, is_present, _ in entries(deployment, selection.source):
            if is_present and selection.describes(record.listed, record.received_at):
                total += 1
                place = f"{sortable(record.received_at)}_{record.listed.id}"
                if not cursor or place < cursor:
                    yield place, record.listed

    newest = heapq.nlargest(size + 1, remaining())
    letters = [letter for _, letter in deployment.stack.dead_letters.read(listed for _, listed in newest[:size])]
    return LetterPage(letters, newest[size - 1][0] if len(newest) > size else None, total)


def entries(deployment: Deployment, source: str | None = None) -> Iterator[Entry]:
    """Every dead letter and every record, in no order and in flat memory."""
    stack, described = deployment.stack, deployment.described
    rules = {name: _rules(one) for name, one in described.items()}

    def is_current(listed: ListedLetter, record: IndexedLetter) -> bool:
        return record.listed == listed and rules.get(listed.source, record.rules) == record.rules

    def read(listed: ListedLetter) -> Entry | None:
        letter = stack.dead_letters.get(listed.key)
        return Entry(_record_of(listed, letter, described), is_present=True, is_stored=False) if letter else None

    for chunk in in_chunks(_with_records(stack, source), _CHUNK_LETTERS):
        unread = []
        for listed, record in chunk:
            if record and (listed is None or is_current(listed, record)):
                yield Entry(record, is_present=listed is not None, is_stored=True)
            elif listed:
                unread.append(listed)
        yield from filter(None, in_parallel(read, unread, lambda one: one.size))


def with_claims(record: IndexedLetter, claims: list[ClaimedIds]) -> IndexedLetter:
    """Keep as many of the claims as fit."""
    lengths = accumulate(len(event_id) + len(resource or "") + 8 for event_id, resource in claims)
    count = sum(length <= _MAX_CLAIM_CHARACTERS for length in lengths)
    return record._replace(claims=tuple(claims[:count]), has_more_claims=count < len(claims))


def _with_records(stack: Stack, source: str | None) -> Iterator[tuple[ListedLetter | None, IndexedLetter | None]]:
    """Pair each dead letter with its record. Either may be missing. Both stores list in the order of the keys."""
    index = MonitorRecords(stack).letters
    prefixes = [f"authentic/{source}/", f"unverified/{source}/"] if source else [""]
    records = (record for prefix in prefixes for record in index.all(prefix))
    streams: list[Iterator[ListedLetter | IndexedLetter]] = [stack.dead_letters.listing(source), records]
    for _, same_key in groupby(heapq.merge(*streams, key=lambda one: one.key), lambda one: one.key):
        by_type: dict[type, Any] = {type(one): one for one in same_key}
        yield by_type.get(ListedLetter), by_type.get(IndexedLetter)


def _record_of(listed: ListedLetter, letter: DeadLetter, described: Mapping[str, Source]) -> IndexedLetter:
    source = described.get(letter.source)
    claims = claims_of(letter, source)
    terms = {name for claim in claims for name in claim if name} or set(_WORD.findall(quotable(letter)))
    record = IndexedLetter(
        listed=listed,
        rules=_rules(source) if source else "",
        received_at=letter.received_at,
        unused="",
        terms=" ".join(sorted(map(_term, terms))) if len(terms) <= _MAX_TERMS else None,
        has_credential=_has_credential(letter, source),
        claims=(),
        has_more_claims=False,
        detail=letter.detail if letter.authentic else "",
    )
    return with_claims(record, claims if record.has_credential else [])


def _has_credential(letter: DeadLetter, source: Source | None) -> bool:
    """Whether it offers a signature or a token, as a funder does and a scanner does not."""
    if letter.envelope is None or letter.envelope.verified_by:
        return True
    if source is None:
        return letter.has_credential
    verdict = judge_again(source, letter.envelope, (), None)
    return isinstance(verdict, Rejected) and verdict.has_credential


def _rules(source: Source) -> str:
    return digest(repr((source.auth, source.body, source.event)))[:8]


def _term(text: str) -> str:
    """So short a hash gives nothing away. A false match costs only a read."""
    return sha256(text.encode(errors="replace")).hexdigest()[:5]
