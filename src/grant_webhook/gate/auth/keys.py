"""A source's secrets, and how each becomes the bytes that sign."""

from base64 import b64encode
from collections.abc import Callable, Iterable
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

from grant_webhook.gate.formats.escapes import decode_base64
from grant_webhook.gate.source import Auth, Source

# The local stack's secret. It is public, so anyone can sign for a source that has it, whatever the method.
LOCAL_SECRET = "whsec_test_secret"

# Gets the keys that a sender publishes at a URL, or raises OSError. The flag asks for a copy newer than the cached one.
Fetch = Callable[[str, bool], bytes]

DECODERS: dict[str, Callable[[str], bytes]] = {"text": str.encode, "base64": decode_base64, "hex": bytes.fromhex}


class UnusableSecret(ValueError):
    """The message describes the secret's form and never quotes it."""


class Key(NamedTuple):
    id: str  # What the audit trail calls it.
    secret: str
    expires_at: datetime | None = None

    def __repr__(self) -> str:
        return f"Key({self.id!r})"


def tidy(secret: str) -> str:
    """Drop what pasting and editors add: white space at the ends and a byte order mark."""
    return secret.removeprefix("\ufeff").strip()


def live(keys: Iterable[Key], at: datetime) -> list[Key]:
    return [key for key in keys if key.expires_at is None or at < key.expires_at]


def key_bytes(auth: Auth, secret: str) -> bytes:
    return _decoded(secret, auth.key_prefix, auth.key)


@lru_cache(maxsize=1024)
def _decoded(secret: str, prefix: str, encoding: str) -> bytes:
    try:
        key = DECODERS[encoding](secret.removeprefix(prefix))
    except ValueError:
        form = f"{prefix} followed by {encoding}" if prefix else encoding
        raise UnusableSecret(f"the secret must be {form}, with nothing before it") from None
    if not key:
        raise UnusableSecret("the secret is empty")
    return key


def local_secret(source: Source) -> str:
    """Return `whsec_test_secret`, in whichever form the source's secrets take."""
    auth, secret = source.auth, LOCAL_SECRET.encode()
    if auth.method == "basic":
        return f"local:{LOCAL_SECRET}"
    if auth.method != "hmac" or auth.key == "text":
        return LOCAL_SECRET
    return auth.key_prefix + (b64encode(secret).decode() if auth.key == "base64" else secret.hex())
