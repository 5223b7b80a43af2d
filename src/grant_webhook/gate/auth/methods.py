"""What each `auth.method` does. Those that need `cryptography` are in modules that are loaded only when used."""

import hmac
from abc import ABC, abstractmethod
from base64 import b64encode
from collections.abc import Iterator, Sequence
from hashlib import sha256
from typing import Any
from urllib.parse import unquote

from grant_webhook.gate.auth.credentials import encoded, signatures, text_after, with_credential
from grant_webhook.gate.auth.keys import Fetch, Key, UnusableSecret, key_bytes
from grant_webhook.gate.auth.signed_content import signed_content, template_mistakes
from grant_webhook.gate.formats.document import json_body, parse
from grant_webhook.gate.formats.escapes import decode_base64
from grant_webhook.gate.limits import MAX_SIGNATURE_ENTRIES
from grant_webhook.gate.mapping.mapper import Mapper
from grant_webhook.gate.outcome import Refusal, bad_signature
from grant_webhook.gate.request import Request
from grant_webhook.gate.source import Auth, Source

_DIGEST_BYTES = {"sha1": 20, "sha256": 32, "sha512": 64}


class Method(ABC):
    @abstractmethod
    def offered(self, source: Source, request: Request) -> list[bytes]:
        """Return the request's well-formed credentials. One that is the secret itself is returned as its hash."""

    @abstractmethod
    def verify(self, source: Source, request: Request, offered: list[bytes], keys: Sequence[Key], fetch: Fetch) -> Key:
        """Return the key that vouches for the request, or raise a Refusal."""

    @abstractmethod
    def sign(self, source: Source, request: Request, secret: str) -> Request:
        """Add the credential, as the sender would."""

    def check_secret(self, auth: Auth, secret: str) -> None:
        """Raise UnusableSecret unless the secret has the right form."""
        key_bytes(auth, secret)

    def mistakes(self, source: Source) -> Iterator[str]:
        """Name what is wrong with the source's settings for this method."""
        return template_mistakes(source)


class Hmac(Method):
    """An HMAC of the request, by a secret that both sides hold."""

    def offered(self, source: Source, request: Request) -> list[bytes]:
        size = _DIGEST_BYTES[source.auth.algorithm]
        return [one for one in signatures(source.auth, request, MAX_SIGNATURE_ENTRIES) if len(one) == size]

    def verify(self, source: Source, request: Request, offered: list[bytes], keys: Sequence[Key], fetch: Fetch) -> Key:
        expected = [(key, mac(source.auth, key.secret, signed_content(source, request, key.secret))) for key in keys]
        # No early exit, so that the time taken does not tell which key or entry matched.
        matches = [key for key, wanted in expected for given in offered if hmac.compare_digest(wanted, given)]
        if not matches:
            raise bad_signature()
        return matches[0]

    def sign(self, source: Source, request: Request, secret: str) -> Request:
        signature = mac(source.auth, secret, signed_content(source, request, secret))
        return with_credential(source.auth, request, encoded(source.auth, signature))


class Token(Method):
    """The secret itself, in a header, the query or the body."""

    def offered(self, source: Source, request: Request) -> list[bytes]:
        auth = source.auth
        tokens = _in_the_body(source, request) if auth.field else {text_after(auth.prefix, auth, request)}
        if "" in tokens or len(tokens) > MAX_SIGNATURE_ENTRIES:
            return []
        return sorted(sha256(token.encode()).digest() for token in tokens)

    def verify(self, source: Source, request: Request, offered: list[bytes], keys: Sequence[Key], fetch: Fetch) -> Key:
        """Every token must be right: a sender may put another subscriber's events in the same batch."""
        if source.auth.query:  # People paste a token into a URL without escaping its `%`.
            keys = [*keys, *(key._replace(secret=unquote(key.secret)) for key in keys if "%" in key.secret)]
        expected = [(key, sha256(key_bytes(source.auth, key.secret)).digest()) for key in keys]
        matches = [[key for key, wanted in expected if hmac.compare_digest(wanted, given)] for given in offered]
        if not all(matches):
            raise bad_signature()
        return matches[0][0]

    def sign(self, source: Source, request: Request, secret: str) -> Request:
        if not source.auth.field:
            return with_credential(source.auth, request, secret)
        try:
            whole, events = _read(source, request)
        except Refusal:
            return request  # There is nowhere to put it.
        *parents, name = source.auth.field.split(".")
        is_shared = isinstance(shared := _at(whole, parents), dict) and name in shared
        for holder in [shared] if is_shared else [_at(event, parents) for event in events]:
            if isinstance(holder, dict):
                holder[name] = secret
        return request._replace(body=json_body(source.body, whole))

    def mistakes(self, source: Source) -> Iterator[str]:
        if source.auth.field and source.auth.prefix:
            yield "auth.prefix: does not apply to a token in the body."


class Basic(Token):
    """HTTP Basic auth. The secret is `user:password`."""

    def offered(self, source: Source, request: Request) -> list[bytes]:
        try:
            pair = decode_base64(text_after("Basic ", source.auth, request))
        except ValueError:
            return []
        return [sha256(pair).digest()] if pair else []

    def verify(self, source: Source, request: Request, offered: list[bytes], keys: Sequence[Key], fetch: Fetch) -> Key:
        for key in keys:
            self.check_secret(source.auth, key.secret)
        return super().verify(source, request, offered, keys, fetch)

    def sign(self, source: Source, request: Request, secret: str) -> Request:
        credential = f"Basic {b64encode(secret.encode()).decode()}"
        return request._replace(headers=request.headers | {"authorization": credential})

    def check_secret(self, auth: Auth, secret: str) -> None:
        if ":" not in secret:
            raise UnusableSecret("the secret for Basic auth must be user:password")

    def mistakes(self, source: Source) -> Iterator[str]:
        if source.auth.query or source.auth.header.lower() not in ("", "authorization"):
            yield 'auth.method: "basic" reads the Authorization header. Remove auth.header and auth.query.'


def mac(auth: Auth, secret: str, content: bytes) -> bytes:
    return hmac.digest(key_bytes(auth, secret), content, auth.algorithm)


def _in_the_body(source: Source, request: Request) -> set[str]:
    """Return each event's token, or else the body's. A missing one is empty."""
    try:
        whole, events = _read(source, request)
    except Refusal as refusal:
        raise bad_signature(f"{source.auth.field} cannot be read: {refusal.detail}") from None
    path = source.auth.field.split(".")
    shared = _at(whole, path)
    tokens = (_at(event, path) or shared for event in events or [whole])
    return {token if isinstance(token, str) else "" for token in tokens}


def _read(source: Source, request: Request) -> tuple[Any, list[Any]]:
    document = parse(source.body, request.body)
    batch = Mapper(source, request, document, None).split()
    return document.value, batch if isinstance(batch, list) else [batch.value]


def _at(node: Any, path: list[str]) -> Any:
    """Unlike `value_at`, it enters no list, since anyone could send a long one."""
    for name in path:
        node = node.get(name) if isinstance(node, dict) else None
    return node
