"""Finds dead letters, and removes one."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple, Self

from grant_webhook.aws.dead_letters import DeadLetter, ListedLetter
from grant_webhook.aws.stack import Stack
from grant_webhook.events import audit
from grant_webhook.events.audit import Action
from grant_webhook.gate.mapping.claims import claims_in
from grant_webhook.gate.source import Source
from grant_webhook.gate.times import EPOCH, iso
from grant_webhook.lookup.search import Match, Sought
from grant_webhook.lookup.selection import DeadLetterSelection, Selection
from grant_webhook.operations.deployment import Deployment
from grant_webhook.operations.errors import NotFound

_QUOTED_BYTES = 16 * 1024  # Of a body that anyone could have sent.

Naming = Literal["event", "resource", "quoted"]
ClaimedIds = tuple[str, str | None]  # An event's id, and its resource's.


class DeadLetterSummary(NamedTuple):
    id: str
    received_at: str
    source: str
    reason: str
    authentic: bool
    event_id: str | None
    detail: str

    @classmethod
    def of(cls, letter: DeadLetter) -> Self:
        known = letter._asdict() | {"received_at": iso(letter.received_at)}
        return cls._make(known[name] for name in cls._fields)


def find_letters(stack: Stack, selection: DeadLetterSelection) -> Iterator[tuple[ListedLetter, DeadLetter]]:
    """Read dead letters in the order in which they were stored."""
    ids, source, reason, since, _ = selection
    # A dead letter is stored after its request arrives, so the listing can rule some out unread.
    stored_since = since.replace(microsecond=0) if since else EPOCH
    named = (one for one in stack.dead_letters.listing(source, reason) if not ids or one.id in ids)
    listed = sorted((one for one in named if one.stored_at >= stored_since), key=lambda one: one.stored_at)
    if missing := set(ids) - {one.id for one in listed}:
        raise NotFound(f"There is no dead letter {min(missing)}. It may have been replayed or discarded.")
    read = stack.dead_letters.read(listed)
    return ((one, letter) for one, letter in read if selection.describes(one, letter.received_at))


def get_letter(stack: Stack, letter_id: str) -> DeadLetter:
    for _, letter in find_letters(stack, DeadLetterSelection((letter_id,))):
        return letter
    raise NotFound(f"The dead letter {letter_id} has just been replayed or discarded.")


def claims_of(letter: DeadLetter, source: Source | None) -> list[ClaimedIds]:
    """The events that a dead letter says it holds. Unless it is authentic, anyone could have sent them."""
    claimed = claims_in(source, letter.envelope.request) if source and letter.envelope else []
    own = {letter.event_id: None} if letter.event_id else {}
    return list((own | {claim.event_id: claim.resource_id for claim in claimed if claim.event_id}).items())


class ClaimedLetter(NamedTuple):
    summary: DeadLetterSummary
    event_ids: list[str]
    resources: list[str]

    @classmethod
    def of(cls, deployment: Deployment, letter: DeadLetter) -> Self:
        claims = dict(claims_of(letter, deployment.described.get(letter.source)))
        return cls(DeadLetterSummary.of(letter), list(claims), list(dict.fromkeys(filter(None, claims.values()))))


def remove_letter(deployment: Deployment, letter: DeadLetter, action: Action) -> None:
    """First log it under each id that it claims, so that `audit` still finds its arrival."""
    known = {"dead_letter": letter.id, "reason": letter.reason, "unverified": not letter.authentic}
    claimed: list[str | None] = [*dict(claims_of(letter, deployment.described.get(letter.source)))]
    for event_id in claimed or [None]:
        audit.record(action, letter.source, event_id, letter.envelope, **known)
    deployment.stack.dead_letters.remove(letter)


def letters_of(deployment: Deployment, selection: Selection) -> Iterator[tuple[DeadLetterSummary, Match | None]]:
    """The dead letters whose events may belong to a selection. A rejected event has no type or time of its own."""
    sought, names = selection.sought, [*selection.event_ids, *filter(None, [selection.resource])]
    arrived = selection.since or selection.occurred_since, selection.until
    for _, letter in find_letters(deployment.stack, DeadLetterSelection((), selection.source, None, *arrived)):
        if not (envelope := letter.envelope):  # It stands for an event, which is listed itself.
            continue
        source = deployment.described.get(letter.source)
        claims = claims_in(source, envelope.request) if source and (sought or names) else []
        claimed = {name for claim in claims for name in (claim.event_id, claim.resource_id) if name}
        # An auditor must hear of a body that cannot be read, if it has the name in any spelling.
        is_named = (name in claimed if claimed else Sought(name, True).in_request(envelope, []) for name in names)
        match = sought and sought.in_request(envelope, claims)
        if (not names or any(is_named)) and (match or not sought):
            yield DeadLetterSummary.of(letter), match


def how_it_names(letter: DeadLetter, source: Source | None, name: str) -> Naming | None:
    """A body from which no event can be read may still quote the name."""
    claims = dict(claims_of(letter, source))
    if name in claims:
        return "event"
    if claims:
        return "resource" if name in claims.values() else None
    is_quoted = re.search(r"\w", name) and re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", quotable(letter))
    return "quoted" if is_quoted else None


def quotable(letter: DeadLetter) -> str:
    body = letter.envelope.request.body if letter.envelope else b""
    return body[: None if letter.authentic else _QUOTED_BYTES].decode(errors="replace")
