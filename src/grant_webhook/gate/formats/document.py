"""Reads a body of any format as JSON, and removes a field from one."""

import json
import re
import zlib
from codecs import BOM_UTF8
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import Any, Protocol, cast

from grant_webhook.gate.formats.escapes import any_spelling, decode_base64, may_hold
from grant_webhook.gate.formats.json import Document, document_of, document_within, parse_json
from grant_webhook.gate.limits import MAX_BATCH_EVENTS, MAX_BODY_BYTES, MAX_NESTING
from grant_webhook.gate.outcome import Outcome, Refusal
from grant_webhook.gate.source import Body

# The `body.format` that takes each shape. Every source takes JSON, in which an erasure rewrites a batch.
_FORMAT_OF = {"form": "form", "multipart": "form", "xml": "xml"}
# Each group is named for the module that reads such a body.
_SHAPE = re.compile(rb"(?:\xef\xbb\xbf)?\s*+(?:(?P<json>[{\[])|(?P<multipart>--)|(?P<xml><[^\0])|(?P<form>[^={]*+=))")


class BodyFormat(Protocol):
    """What a module of this package provides."""

    def parse(self, rule: Body, body: bytes, max_nesting: int) -> Document:
        """Read the body, or raise a Refusal that says what is wrong with it."""

    def without_field(self, body: bytes, name: str) -> bytes:
        """Empty the field at any depth, and leave the other bytes. The body may be forged or cut short."""


def shape(body: bytes) -> str:
    """Tell the format from the first bytes, because the content type is unsigned and often wrong."""
    found = _SHAPE.match(body)
    return (found and found.lastgroup) or "json"


def parse(rule: Body, body: bytes, max_nesting: int = MAX_NESTING) -> Document:
    body = inflated(body).removeprefix(BOM_UTF8)
    if body.startswith(GZIP_MAGIC):
        raise Refusal(Outcome.ERR_MALFORMED_JSON, "the body is gzip that is damaged, cut short or compressed twice")
    if not body:
        raise Refusal(Outcome.ERR_MALFORMED_JSON, "the body is empty")
    found = shape(body)
    if found != "json" and _FORMAT_OF[found] != rule.format:
        detail = f'the body looks like {_FORMAT_OF[found]}, but body.format is "{rule.format}"'
        raise Refusal(Outcome.ERR_MALFORMED_JSON, detail)
    document = _format(found).parse(rule, body, max_nesting)
    if rule.json_field and _FORMAT_OF.get(found) == "form":
        document = _with_json_field(document, rule.json_field, max_nesting)
    if rule.quoted_field and _decode_in_place(document.value, rule.quoted_field, str.encode):
        document = document_within(document.value, max_nesting)
    if rule.base64_field and _decode_in_place(document.value, rule.base64_field, _from_base64):
        document = document_within(document.value, max_nesting)
    return document


def without_field(body: bytes, name: str) -> bytes:
    if not (may_hold(body, name) and re.search(any_spelling(name), body)):
        return body
    return _format(shape(body)).without_field(body, name)


def json_body(rule: Body, value: Any) -> bytes:
    """Write a body that `parse` reads as this value, whatever the source's format and charset."""
    text = document_of(value).text
    if not rule.charset:
        return text
    return re.sub(r"[^\0-\x7f]+", lambda run: json.dumps(run[0])[1:-1], text.decode()).encode()


@cache
def _format(name: str) -> BodyFormat:
    return cast(BodyFormat, import_module(f"{__package__}.{name}"))


def _with_json_field(form: Document, name: str, max_nesting: int) -> Document:
    if not isinstance(text := form.value.get(name), str):
        return form
    embedded = parse_json(text.encode(), max_nesting)
    return embedded if len(form.value) == 1 else document_within(form.value | {name: embedded.value}, max_nesting)


def _from_base64(text: str) -> bytes:
    return decode_base64("".join(text.split()))


def _decode_in_place(value: Any, path: str, decode: Callable[[str], bytes]) -> bool:
    """Decode the text at a path if it holds a JSON object or list. The path goes through every member of a list."""
    *parents, name = path.split(".")
    holders = _objects([value])
    for parent in parents:
        holders = _objects([holder.get(parent) for holder in holders])
    holders = [holder for holder in holders if isinstance(holder.get(name), str)]
    if len(holders) > MAX_BATCH_EVENTS:
        raise Refusal(Outcome.ERR_CONTRACT_VIOLATION, f"the body has more than {MAX_BATCH_EVENTS} of {path}")
    for holder in holders:
        with suppress(ValueError):
            decoded = parse_json(decode(holder[name])).value
            if isinstance(decoded, dict | list):
                holder[name] = decoded
    return any(not isinstance(holder[name], str) for holder in holders)


def _objects(values: list[Any]) -> list[dict[str, Any]]:
    members = (member for value in values for member in (value if isinstance(value, list) else [value]))
    return [member for member in members if isinstance(member, dict)]


GZIP_MAGIC = b"\x1f\x8b"
_GZIP_FRAMING = 16 + zlib.MAX_WBITS


def inflated(body: bytes) -> bytes:
    """Return the body itself if it is not whole, valid gzip. Stop and refuse once the limit is passed."""
    if not body.startswith(GZIP_MAGIC):
        return body
    stream = zlib.decompressobj(_GZIP_FRAMING)
    try:
        content = stream.decompress(body, MAX_BODY_BYTES + 1)
    except zlib.error:
        return body
    if len(content) > MAX_BODY_BYTES:
        raise Refusal(Outcome.ERR_TOO_LARGE, f"the body inflates to over {MAX_BODY_BYTES} bytes")
    is_whole = stream.eof and not stream.unused_data
    return content if is_whole and not content.startswith(GZIP_MAGIC) else body
