"""The secrets of sources and destinations. A source's are cached, and served stale through an outage."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from threading import Lock
from typing import Any, NamedTuple

from grant_webhook.aws.connection import Aws, AwsError, passing_over
from grant_webhook.gate.auth.keys import Key, UnusableSecret, tidy
from grant_webhook.gate.times import from_iso, iso

_REREAD_INTERVAL = timedelta(minutes=1)


class Keyring(NamedTuple):
    """What a secret holds."""

    keys: Sequence[Key] = ()
    url: str = ""  # Of a destination that has none in sources.toml.
    header: str = ""  # The value of a destination's `secret_header`.
    trouble: str | None = None  # Why there are no keys.
    never_set: bool = False
    client_secret: str = ""  # For a destination's `oauth`.

    def __repr__(self) -> str:
        return f"Keyring({self.keys!r})"


class Secrets:
    def __init__(self, aws: Aws, folder: str, cache_seconds: int, now: Callable[[], datetime]) -> None:
        self.overrides: dict[str, Keyring] = {}
        self._client = aws.secretsmanager
        self._folder = folder
        self._now = now
        self._lifetime = timedelta(seconds=cache_seconds)
        self._cached: dict[str, tuple[Keyring, datetime]] = {}  # By source, with when it lapses.
        self._next_reread: dict[str, datetime] = {}
        self._lock = Lock()

    def name(self, owner: str) -> str:
        return f"{self._folder}/{owner}"

    def keyrings(self, source: str) -> Iterator[Keyring]:
        """Yield the cached keys. If the caller asks again, read fresh ones, at most once a minute."""
        now = self._now()
        keyring, lapses_at = self._cached.get(source, (Keyring(), now))
        if now < lapses_at:
            yield keyring
            with self._lock:
                if now < self._next_reread.get(source, now):
                    return
                self._next_reread[source] = now + _REREAD_INTERVAL
        yield self._refresh(source, keyring, now)

    def read(self, owner: str, stage: str = "AWSCURRENT") -> Keyring:
        """Read a secret without the cache. Raises AwsError if it may exist but cannot be read."""
        if owner in self.overrides:
            return self.overrides[owner]
        try:
            stored = self._client.get_secret_value(SecretId=self.name(owner), VersionStage=stage)
        except AwsError as error:
            if error.code == "ResourceNotFoundException":
                return Keyring(trouble="the secret has not been set", never_set=True)
            if error.code == "InvalidRequestException":
                return Keyring(trouble="the secret is scheduled for deletion")
            raise
        return parse_secret(stored.get("SecretString", ""), stored["VersionId"])

    def previous(self, source: str) -> Sequence[Key]:
        """The version before this one. It has no expiry, so it serves only to explain a failure."""
        with suppress(AwsError):
            return self.read(source, "AWSPREVIOUS").keys
        return ()

    def write(self, owner: str, keys: Sequence[Key], **parts: str) -> None:
        """`parts` are a destination's `url`, `header` and `client_secret`."""
        listed = [key._asdict() | {"expires_at": key.expires_at and iso(key.expires_at)} for key in keys]
        text = json.dumps({"format": 1, "keys": listed, **parts})
        with passing_over("ResourceNotFoundException"):
            self._client.put_secret_value(SecretId=self.name(owner), SecretString=text)
            return
        self._client.create_secret(Name=self.name(owner), SecretString=text)

    def delete(self, owner: str) -> None:
        """With no recovery window, so that its name is free again and it is no longer billed."""
        self._client.delete_secret(SecretId=self.name(owner), ForceDeleteWithoutRecovery=True)

    def _refresh(self, source: str, stale: Keyring, now: datetime) -> Keyring:
        try:
            self._cached[source] = (self.read(source), now + self._lifetime)
        except AwsError as error:
            if source in self._cached:  # Only a cold start may try again within the minute.
                self._next_reread[source] = now + _REREAD_INTERVAL
            keyring = stale if stale.keys else Keyring(trouble=f"the secret cannot be read: {error}")
            self._cached[source] = (keyring, now + _REREAD_INTERVAL)
        return self._cached[source][0]


def parse_secret(stored: str, version_id: str) -> Keyring:
    """Parse a secret's value: a plain string, the console's single key and value, or our list of keys."""
    text = tidy(stored)
    document: Any = {"secret": text}
    with suppress(ValueError):  # A plain secret may begin with a brace too.
        document = json.loads(text) if text.startswith("{") else document
    try:
        if "keys" in document:
            listed = ((key["id"], key["secret"], key["expires_at"]) for key in document["keys"])
            keys = [Key(key_id, tidy(secret), expiry and from_iso(expiry)) for key_id, secret, expiry in listed]
        else:
            (secret,) = document.values()
            keys = [Key(version_id[:8], tidy(secret))]
        url, header, client_secret = (tidy(document.get(part, "")) for part in ("url", "header", "client_secret"))
        keyring = Keyring(keys, url, header, client_secret=client_secret)
    except (KeyError, TypeError, ValueError, AttributeError):
        return Keyring(trouble="the secret is JSON with more than the secret in it; store it as plain text")
    return keyring if keys and all(key.secret for key in keys) else Keyring(trouble="the secret is empty")


def keyring_of_variable(text: str) -> Keyring:
    """A mistake in it must stop the program's start, and not its deliveries."""
    if (keyring := parse_secret(text, "variable")).trouble:
        raise UnusableSecret(f"WEBHOOK_SIGNING_SECRET cannot be used: {keyring.trouble}.")
    return keyring
