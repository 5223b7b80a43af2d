"""Takes credentials out of a request before anything is parsed, logged or stored."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, lru_cache
from hashlib import sha256
from urllib.parse import unquote

from grant_webhook.gate.auth.keys import Key
from grant_webhook.gate.auth.signed_content import signed_headers
from grant_webhook.gate.formats.document import GZIP_MAGIC, inflated, json_body, parse, without_field
from grant_webhook.gate.formats.escapes import any_spelling, may_hold
from grant_webhook.gate.mapping.expressions import names_read
from grant_webhook.gate.outcome import Refusal
from grant_webhook.gate.request import Envelope, Request, printable
from grant_webhook.gate.source import Auth, Redact, Source

_CREDENTIAL_HEADERS = ("authorization", "proxy-authorization", "cookie", "x-api-key", "x-amz-security-token")
_CREDENTIAL_PARAMETERS = ("token", "access_token", "api_key", "apikey", "secret", "password")

# A shorter secret could be an ordinary word of the payload.
SHORTEST_SECRET_SOUGHT = 16


def redacted(
    source: Source, request: Request, keys: Sequence[Key], token_sha256: str | None, verified_by: str | None
) -> Envelope:
    """Redact a request, and record what identifies it."""
    kept, removed = _redact(source, request, keys)
    body_sha256 = sha256(request.body).hexdigest()
    # Some senders use one body for several events, and tell them apart outside it.
    naming = source.event.id + source.event.type
    marks = [kept.header(name) for name in signed_headers(source.auth.signs) + names_read("header", naming)]
    marks += [kept.parameter(name) for name in names_read("query", naming)]
    fingerprint = sha256(ascii([body_sha256, *marks]).encode()).hexdigest() if marks else body_sha256
    return Envelope(source.name, kept, body_sha256, fingerprint, removed, token_sha256, verified_by)


def _redact(source: Source, request: Request, keys: Sequence[Key]) -> tuple[Request, tuple[str, ...]]:
    """Return the request without its credentials, and the names of what was removed.

    The source's secrets are also sought by value, since a misconfigured sender may put one anywhere.
    """
    auth = source.auth
    secret_headers, secret_parameters = credential_names(auth, source.redact)
    values = tuple([key.secret for key in keys]) if auth.has_shared_secret else ()
    secrets = _sought(values, auth.key_prefix, auth.method == "basic")
    removed: list[str] = []
    headers = _headers(request.headers, secret_headers, secrets, removed)
    query = _query(request.query, secret_parameters, secrets, removed) if request.query else ""
    body = _body(source, request.body, secrets, removed)
    if not removed:
        return request, ()
    return request._replace(headers=headers, query=query, body=body), tuple(dict.fromkeys(removed))


def credential_names(auth: Auth, extra: Redact) -> tuple[set[str], set[str]]:
    """Return the headers and the query parameters that are never kept, in lower case."""
    return _credential_names(auth.headers, auth.query, auth.signs_request, extra)


def _headers(headers: dict[str, str], names: set[str], secrets: list[str], removed: list[str]) -> dict[str, str]:
    if names.isdisjoint(headers) and not _holds("\n".join(map(":".join, headers.items())), secrets):
        return headers
    kept = {}
    for name, value in headers.items():
        if name in names or _holds(f"{name}:{value}", secrets):
            removed.append(f"header:{'' if _holds(name, secrets) else name}")
        else:
            kept[name] = value
    return kept


def _query(query: str, names: set[str], secrets: list[str], removed: list[str]) -> str:
    kept = []
    for pair in query.split("&"):
        name, _, value = unquote(pair).partition("=")
        if name.lower() in names or _holds(value, secrets):
            removed.append(f"query:{name}")
        elif _holds(pair, secrets):
            removed.append("query:")  # Its name is the secret, or the start of it.
        else:
            kept.append(pair)
    return "&".join(kept)


def _body(source: Source, body: bytes, secrets: list[str], removed: list[str]) -> bytes:
    if body.startswith(GZIP_MAGIC):  # It is kept inflated, so that a search or an erasure can read it too.
        with suppress(Refusal):
            if (content := inflated(body)) is not body:
                body = content
                removed.append("body:gzip")
    body = _plain_body(source, body, secrets, removed)
    if source.body.base64_field or source.body.quoted_field:  # It is kept decoded only if a credential was inside.
        with suppress(Refusal):
            decoded = json_body(source.body, parse(source.body, body).value)
            if (kept := _plain_body(source, decoded, secrets, removed)) != decoded:
                return kept
    return body


def _plain_body(source: Source, body: bytes, secrets: list[str], removed: list[str]) -> bytes:
    token_field = [source.auth.field.rpartition(".")[2]] if source.auth.field else []
    for field in (*source.redact.fields, *token_field):
        if (kept := without_field(body, field)) != body:
            body = kept
            removed.append(f"field:{field}")
    for secret in secrets:
        if may_hold(body, secret) and (kept := re.sub(any_spelling(secret), b"[removed]", body)) != body:
            body = kept
            removed.append("body:secret")
    return body


@cache
def _credential_names(own_headers: str, own_query: str, is_signature: bool, extra: Redact) -> tuple[set[str], set[str]]:
    headers = [*_CREDENTIAL_HEADERS, *extra.headers]
    parameters = [*_CREDENTIAL_PARAMETERS, *extra.query]
    if is_signature:  # A signature is no secret, and a replay needs it.
        return _lower(headers) - _lower(own_headers.split("|")), _lower(parameters) - {own_query.lower()}
    return _lower([*headers, *own_headers.split("|")]), _lower([*parameters, own_query])


def _lower(names: list[str]) -> set[str]:
    return {name.lower() for name in names if name}


@lru_cache(maxsize=1024)
def _sought(secrets: tuple[str, ...], key_prefix: str, has_user: bool) -> list[str]:
    """A key's prefix and a user's name are no secret, so what follows them is sought alone too. Longest first."""
    cores = [text.partition(":")[2] if has_user else text.removeprefix(key_prefix) for text in secrets]
    sought = [printable(text) for text in {*secrets, *cores} if len(text) >= SHORTEST_SECRET_SOUGHT]
    return sorted(sought, key=len, reverse=True)


def _holds(text: str, secrets: list[str]) -> bool:
    encoded = text.encode()
    return any(may_hold(encoded, secret) and re.search(any_spelling(secret), encoded) for secret in secrets)
