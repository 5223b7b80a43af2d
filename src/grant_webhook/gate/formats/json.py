"""JSON bodies. Numbers keep every digit, since they are sums of money."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import jiter

from grant_webhook.gate.formats.escapes import any_spelling
from grant_webhook.gate.limits import MAX_NESTING, MAX_REMOVED_NESTING
from grant_webhook.gate.outcome import Outcome, Refusal
from grant_webhook.gate.source import Body

PARSER_NESTING = 200  # Fixed by the library.

# Matches whole escapes from left to right; only a surrogate without its partner is captured.
_ESCAPE = rb"(?i)\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(\\ud[89a-f][0-9a-f]{2})"

# Whatever closes a value is optional, so no match fails after a long scan, and none is tried twice.
_STRING = rb'"(?:[^"\\]++|\\.)*+"?'
_NUMBER = rb"-?\d[\d.eE+-]*+"
_CONTAINER = (
    rb'[\[{](?:[^"\[\]{}]++|%b|' % _STRING * MAX_REMOVED_NESTING
    + rb"[\[{].*+"  # Any deeper, and the rest of the body goes too.
    + rb")*+[\]}]?" * MAX_REMOVED_NESTING
)


class Document(NamedTuple):
    value: Any
    text: bytes  # The value as JSON: the sender's own bytes wherever it sent JSON.


def parse(rule: Body, body: bytes, max_nesting: int) -> Document:
    """Parse a body in the source's charset."""
    try:
        return parse_json(body.decode(rule.charset).encode() if rule.charset else body, max_nesting)
    except UnicodeError:
        raise Refusal(Outcome.ERR_MALFORMED_JSON, f"the body is not {rule.charset} text") from None


def parse_json(text: bytes, max_nesting: int = PARSER_NESTING) -> Document:
    text = text.removeprefix(BOM_UTF8)
    # The parser's limit cannot be set, so the levels to spare are used up by lists around the text.
    spare = PARSER_NESTING - max_nesting
    with suppress(ValueError):
        value = _load(b"%b%b%b" % (b"[" * spare, text, b"]" * spare))
        for _ in range(spare):
            (value,) = value
        return Document(value, text)

    # JavaScript leaves half an emoji when it cuts a string short. Few consumers can read that.
    mended = re.sub(_ESCAPE, lambda escape: rb"\ufffd" if escape[1] else escape[0], text)
    if mended != text:
        return parse_json(mended, max_nesting)
    try:
        _load(text)
    except ValueError as error:
        if "recursion limit" not in str(error):
            raise Refusal(Outcome.ERR_MALFORMED_JSON, f"the body is not UTF-8 JSON: {error}") from None
    raise too_deep()


def document_of(value: Any) -> Document:
    try:
        return Document(value, jiter.to_json(value))
    except RecursionError:
        raise too_deep() from None


def document_within(value: Any, max_nesting: int) -> Document:
    """Make a document of a value that no JSON parser has held to the limit on nesting."""
    return parse_json(document_of(value).text, max_nesting)


def too_deep() -> Refusal:
    return Refusal(Outcome.ERR_MALFORMED_JSON, f"the body is nested more than {MAX_NESTING} deep")


def without_field(body: bytes, name: str) -> bytes:
    pattern = rb'(?s)("%b"\s*+:\s*+)(?:%b|%b|%b)' % (any_spelling(name), _STRING, _NUMBER, _CONTAINER)
    return re.sub(pattern, rb"\1null", body)


def _load(text: bytes) -> Any:
    return jiter.from_json(text, allow_inf_nan=False, cache_mode="keys", float_mode="lossless-float")


_STRING_OR_SPACE = rb'("(?:[^"\\]++|\\.)*+")|\s++'


def with_payload(fields: Mapping[str, object], payload: bytes | None) -> bytes:
    """A JSON object of these fields and, last, `payload`."""
    return b'%b,"payload":%b}' % (jiter.to_json(fields)[:-1], payload or b"null")


def on_one_line(payload: bytes) -> bytes:
    """Remove the white space between a payload's tokens."""
    return re.sub(_STRING_OR_SPACE, rb"\1", payload)


def value_at(node: Any, path: str) -> Any:
    """Follow a path such as `donor.email` or `items.0.amount`. None if nothing is there."""
    members, steps = members_of(node), path.split(".")
    if path in members:
        return members[path]
    for count in range(1, len(steps)):  # A name may itself have dots.
        name, rest = ".".join(steps[:count]), ".".join(steps[count:])
        if name in members and (value := value_at(members[name], rest)) is not None:
            return value
    return None


def leaves(node: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Every value that has no members, after the names and indexes that lead to it."""
    if not (members := members_of(node)):
        yield path, node
    for name, member in members.items():
        yield from leaves(member, (*path, name))


def members_of(node: Any) -> dict[str, Any]:
    """Those of an object by name, and those of a list by index."""
    if isinstance(node, list):
        return {str(index): member for index, member in enumerate(node)}
    return node if isinstance(node, dict) else {}
