"""Finds the events that a stored request says it holds, even if it is unverified or does not map."""

from collections.abc import Callable
from typing import Any, NamedTuple

from grant_webhook.gate.formats.document import json_body, parse
from grant_webhook.gate.formats.json import PARSER_NESTING, Document, document_of
from grant_webhook.gate.mapping.mapper import Mapper, stand_in_id
from grant_webhook.gate.outcome import Refusal
from grant_webhook.gate.request import Envelope, Request
from grant_webhook.gate.source import Source

ERASED_EVENTS = "body:erased events"


class Claim(NamedTuple):
    event_id: str | None
    resource_id: str | None
    payload: bytes  # JSON.


def claims_in(source: Source, request: Request) -> list[Claim]:
    """Return a claim for each event, or none if the body cannot be read."""
    return [claim for claim, _ in _read(source, request)[1]]


def claimed_ids(source: Source, request: Request) -> list[str]:
    return list(dict.fromkeys(claim.event_id for claim in claims_in(source, request) if claim.event_id))


def without_events(source: Source, envelope: Envelope, is_doomed: Callable[[Claim], bool]) -> Envelope | None:
    """Rewrite a batch without its doomed events. Return None if nothing is left, or they cannot be separated.

    The new body is JSON, which a source of any format can read.
    """
    whole, claims = _read(source, envelope.request)
    doomed = {id(member) for claim, member in claims if is_doomed(claim)}
    if not doomed:
        return envelope
    kept = [claim for claim, member in claims if id(member) not in doomed]
    if not kept:
        return None
    request = envelope.request._replace(body=json_body(source.body, _without(whole, doomed)))
    # An expression can build events that are in no list of the body, or ids that depend on the whole of it.
    if claims_in(source, request) != kept:
        return None
    return envelope._replace(request=request, removed=tuple(dict.fromkeys((*envelope.removed, ERASED_EVENTS))))


def _read(source: Source, request: Request) -> tuple[Any, list[tuple[Claim, Any]]]:
    """Return the parsed body, and each claim with the part of that body that makes it."""
    try:
        document = parse(source.body, request.body, PARSER_NESTING)
        mapper = Mapper(source, request, document, None)
        batch = mapper.split()
        events = list(map(document_of, batch)) if isinstance(batch, list) else [batch]
    except Refusal:
        return None, []

    def claim(event: Document) -> Claim:
        event_id, resource_id = mapper.ids(event.value)
        if event_id is None and (source.event.accept or source.event.when):
            event_id = stand_in_id(event)
        return Claim(event_id, resource_id, event.text)

    return document.value, [(claim(event), event.value) for event in events]


def _without(node: Any, doomed: set[int]) -> Any:
    if isinstance(node, list):
        return [_without(item, doomed) for item in node if id(item) not in doomed]
    return {key: _without(value, doomed) for key, value in node.items()} if isinstance(node, dict) else node
