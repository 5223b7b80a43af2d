"""Builds the bytes that a sender signs, from the template in `auth.signs`."""

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from hashlib import sha256
from urllib.parse import parse_qsl, quote, unquote, urlencode
from zlib import crc32

from grant_webhook.gate.auth.credentials import timestamp_text
from grant_webhook.gate.limits import MAX_FORM_FIELDS
from grant_webhook.gate.outcome import bad_signature
from grant_webhook.gate.request import HEADER_NAMES, Request
from grant_webhook.gate.source import Auth, Source

_COVER_THE_BODY = ("{body}", "{form}", "{body_sha256}", "{body_crc32}")
PLACEHOLDERS = (*_COVER_THE_BODY, "{timestamp}", "{method}", "{url}", "{secret}", "{header:NAME}")

# The escapes of !$'()*,/:;?@, none of which changes how a query is split.
_NEEDLESS_ESCAPE = r"(?i)%(?:2[14789ACF]|3[ABF]|40)"


def signed_content(source: Source, request: Request, secret: str) -> bytes:
    return b"".join([_fill(piece, source, request, secret) for piece in _pieces(source.auth.signs)])


@cache
def signed_headers(template: str) -> list[str]:
    return [name for piece in _pieces(template) if (name := _header_name(piece))]


def url_spellings(request: Request) -> set[tuple[str, str]]:
    """Return the URL with and without its port, each with its query as it came, unescaped, and escaped.

    A sender may sign the URL that it was given, and call it through a client that writes it another way.
    """
    portless = re.sub(r"^(\w+://[^/]*):\d+(?![^/])", r"\1", request.url)
    with_port = re.sub(r"^https://[^/]*", r"\g<0>:443", portless) if portless == request.url else request.url
    unescaped = re.sub(_NEEDLESS_ESCAPE, lambda escape: unquote(escape[0]), request.query)
    escaped = urlencode(parse_qsl(request.query, keep_blank_values=True), safe="!'()*", quote_via=quote)
    return {(url, query) for url in (portless, with_port) for query in (request.query, unescaped, escaped)}


def unknown_placeholders(template: str) -> list[str]:
    braced = [piece for piece in _pieces(template) if re.search("[{}]", piece) and piece not in PLACEHOLDERS]
    return [piece for piece in braced if not re.fullmatch(rf"\{{header:{HEADER_NAMES}\}}", piece)]


def template_mistakes(source: Source) -> Iterator[str]:
    auth = source.auth
    pieces = _pieces(auth.signs)
    if not set(pieces) & set(_COVER_THE_BODY):
        yield "auth.signs: must include {body}, or its form or hash. Otherwise anyone could change the body."
    if "{url}" in pieces and auth.query and not auth.url:
        yield "auth.url: is needed, since the signature in the query cannot be part of the {url} that it signs."
    if "{timestamp}" in pieces and not source.timestamp.header:
        yield "timestamp.header: is needed, since auth.signs uses {timestamp}."
    if auth.body_hash_query and not {"{url}", "{form}"} <= set(pieces):
        yield "auth.body_hash_query: needs {url} and {form} in auth.signs."


@cache
def _pieces(template: str) -> tuple[str, ...]:
    """`v0:{body}` becomes `("v0:", "{body}")`."""
    return tuple(piece for piece in re.split(r"(\{[^{}]*\})", template) if piece)


@cache
def _header_name(piece: str) -> str | None:
    return piece[len("{header:") : -1] if piece.startswith("{header:") else None


def _fill(piece: str, source: Source, request: Request, secret: str) -> bytes:
    match piece:
        case "{body}":
            return request.body
        case "{timestamp}":
            text = timestamp_text(source.timestamp, request)
        case "{form}":
            return b"" if _is_hashed_in_the_url(source.auth, request) else _sorted_form(request.body)
        case "{body_sha256}":
            text = sha256(request.body).hexdigest()
        case "{body_crc32}":
            text = str(crc32(request.body))
        case "{method}":
            text = request.method
        case "{url}":
            text = source.auth.url or request.full_url
        case "{secret}":
            text = secret
        case _:
            text = request.header(name) if (name := _header_name(piece)) else piece
    return (text or "").encode()


def _is_hashed_in_the_url(auth: Auth, request: Request) -> bool:
    """Say whether the signed URL vouches for the body. With `auth.url` set, the request's query is not signed."""
    stated = request.parameter(auth.body_hash_query) if auth.body_hash_query and not auth.url else None
    if stated and stated.lower() != sha256(request.body).hexdigest():
        raise bad_signature(f"{auth.body_hash_query} is not the body's SHA-256")
    return bool(stated)


@lru_cache(maxsize=1)  # It is the same for every key, and every spelling of the URL.
def _sorted_form(body: bytes) -> bytes:
    """Join each distinct name and value, sorted, with nothing between them."""
    from grant_webhook.gate.formats.form import decoded  # noqa: PLC0415 - only a source that signs a form loads it

    if body.count(b"&") >= MAX_FORM_FIELDS:
        raise bad_signature(f"the form has more than {MAX_FORM_FIELDS} fields")
    pairs = {(decoded(name), decoded(value)) for name, _, value in (pair.partition(b"=") for pair in body.split(b"&"))}
    return b"".join(name + value for name, value in sorted(pairs))
