"""An HTTP request, in one form for API Gateway, ASGI and the library, and the envelope in which it is stored."""

from base64 import b64decode, b64encode
from collections.abc import Iterable
from datetime import datetime
from functools import cache
from typing import Any, NamedTuple, Self
from urllib.parse import unquote

from grant_webhook.gate.times import from_iso, iso

HEADER_NAMES = r"[\w.-]+(\|[\w.-]+)*"  # One name, or several written `A|B`.


class Request(NamedTuple):
    body: bytes
    headers: dict[str, str]  # As `fold_headers` makes them.
    received_at: datetime
    method: str = "POST"
    url: str = ""  # Without the query.
    query: str = ""

    @property
    def full_url(self) -> str:
        return f"{self.url}?{self.query}".removesuffix("?")

    def header(self, names: str) -> str | None:
        """Return the first of `names`, written `a|b`, that the request has."""
        for name in _alternatives(names):
            if value := self.headers.get(name):
                return _without_repeats(value) if "," in value else value
        return None

    def parameter(self, name: str) -> str | None:
        """Return a query parameter. A plus stays a plus, since people paste base64 tokens into URLs."""
        for pair in self.query.split("&"):
            key, _, value = pair.partition("=")
            if unquote(key) == name:
                return unquote(value) or None
        return None


class Envelope(NamedTuple):
    """All that arrived, without any credential. This is a stored format."""

    source: str
    request: Request
    body_sha256: str  # Of the body as it arrived, before anything was removed.
    fingerprint: str  # The same for every retry of one delivery.
    removed: tuple[str, ...]
    token_sha256: str | None  # Of an unverified token, to check it again. Several are joined by commas.
    verified_by: str | None  # The id of the key that verified it.

    @property
    def is_body_altered(self) -> bool:
        """Whether the body differs from the one that arrived, so that its signature no longer fits."""
        return any(name.startswith(("field:", "body:")) for name in self.removed)

    def to_json(self) -> dict[str, Any]:
        request = self.request
        try:
            body = {"body": request.body.decode()}
        except UnicodeDecodeError:
            body = {"body_base64": b64encode(request.body).decode()}
        line = {"method": request.method, "url": request.url, "query": request.query}
        return {
            "format": 1,
            **self._asdict(),
            "received_at": iso(request.received_at),
            "request": {**line, "headers": request.headers, **body},
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        sent = stored["request"]
        body = sent["body"].encode() if "body" in sent else b64decode(sent["body_base64"])
        request = Request(
            body, sent["headers"], from_iso(stored["received_at"]), sent["method"], sent["url"], sent["query"]
        )
        fields = {name: stored[name] for name in cls._fields}
        return cls._make((fields | {"request": request, "removed": tuple(stored["removed"])}).values())


def fold_headers(pairs: Iterable[tuple[object, object]]) -> dict[str, str]:
    """Lower-case the names and join repeats with commas, as API Gateway does."""
    headers: dict[str, str] = {}
    for raw_name, raw_value in pairs:
        if raw_value is not None:
            name, value = printable(raw_name).lower(), printable(raw_value).strip()
            headers[name] = f"{headers[name]},{value}" if name in headers else value
    return headers


def body_bytes(body: object) -> bytes:
    """A body given as text is taken as UTF-8. What is neither text nor bytes counts as no body."""
    if isinstance(body, (bytes, bytearray, memoryview)):
        return bytes(body)
    return body.encode(errors="surrogatepass") if isinstance(body, str) else b""


def printable(value: object) -> str:
    """Return text that can be encoded as UTF-8, which a string with a lone surrogate cannot."""
    if type(value) is str and value.isascii():
        return value
    text = value.decode("latin-1") if isinstance(value, bytes) else str(value)
    return text.encode(errors="replace").decode()


@cache
def _alternatives(names: str) -> list[str]:
    return names.lower().split("|")


def _without_repeats(value: str) -> str:
    parts = {part.strip() for part in value.split(",")}
    return parts.pop() if len(parts) == 1 else value
