"""The store of dead letters. It is their record, because SQS cannot be listed and forgets in 14 days."""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from typing import Any, NamedTuple, Self

import jiter

from grant_webhook.aws.bucket import Bucket
from grant_webhook.aws.connection import in_parallel
from grant_webhook.events.audit import Action
from grant_webhook.gate.outcome import Outcome
from grant_webhook.gate.request import Envelope, Request
from grant_webhook.gate.source import DOCTOR
from grant_webhook.gate.times import from_iso, iso

REASONS = (*(outcome for outcome in Outcome if outcome.startswith("ERR_")), Action.ERR_PUBLISH_FAILED)


class DeadLetter(NamedTuple):
    id: str
    reason: str
    detail: str
    authentic: bool  # Its signature was right. The others may be forgeries, and expire.
    source: str
    received_at: datetime
    event_id: str | None
    envelope: Envelope | None  # None for an event that failed to publish, whose request stays with it.
    has_credential: bool = True  # It offers a signature or a token, as a funder does and a scanner does not.

    def to_json(self) -> dict[str, Any]:
        own = {name: value for name, value in self._asdict().items() if name != "envelope"}
        request = self.envelope.to_json() if self.envelope else {"format": 1, "request": None}
        return own | {"reason": str(self.reason), "received_at": iso(self.received_at)} | request

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        envelope = Envelope.from_json(stored) if stored["request"] else None
        known = cls._field_defaults | stored | {"received_at": from_iso(stored["received_at"]), "envelope": envelope}
        return cls._make(known[name] for name in cls._fields)


# The bucket's lifecycle rules delete what is under `unverified/` and `sealed/` after this long.
UNVERIFIED_LIFETIME = timedelta(days=30)


class ListedLetter(NamedTuple):
    """What a listing tells of a dead letter without reading it."""

    key: str
    authentic: bool
    source: str
    reason: str
    id: str
    stored_at: datetime
    size: int


class DeadLetters:
    def __init__(self, bucket: Bucket) -> None:
        self.bucket = bucket

    def add(self, letter: DeadLetter) -> bool:
        """Store a dead letter, and return whether it is new."""
        return self.bucket.put_once(_key(letter), _document(letter))

    def overwrite(self, letter: DeadLetter) -> None:
        self.bucket.overwrite(_key(letter), _document(letter))

    def remove(self, letter: DeadLetter) -> None:
        self.remove_original(letter)
        self.bucket.delete(_key(letter))

    def address(self, letter: DeadLetter) -> str:
        return self.bucket.address(_key(letter))

    def get(self, key: str) -> DeadLetter | None:
        body = self.bucket.get(key)
        return DeadLetter.from_json(jiter.from_json(body)) if body else None

    def read(self, listed: Iterable[ListedLetter]) -> Iterator[tuple[ListedLetter, DeadLetter]]:
        """Read several at a time, in bounded memory. Those that have gone since the listing are skipped."""
        for one, letter in in_parallel(lambda one: (one, self.get(one.key)), listed, lambda one: one.size):
            if letter:
                yield one, letter

    def listing(self, source: str | None = None, reason: str | None = None) -> Iterator[ListedLetter]:
        """`doctor`'s are listed only if they are asked for."""
        for kind in ("authentic", "unverified"):
            yield from (one for one in self._listing(kind, source, reason) if source or one.source != DOCTOR)

    def sources(self, *, authentic: bool) -> Iterator[str]:
        return (name for name in self.bucket.folders("authentic/" if authentic else "unverified/") if name != DOCTOR)

    # A signature covers the body as it arrived, credentials included. So that it can be checked again,
    # those bytes are kept under `sealed/`, which only those who may read the secrets can read.

    def add_original(self, letter: DeadLetter, original: Request) -> None:
        envelope = letter.envelope and letter.envelope._replace(request=original)
        self.bucket.put_once(_key(letter, "sealed"), _document(letter._replace(envelope=envelope)))

    def original(self, letter: DeadLetter) -> Request | None:
        sealed = self.get(_key(letter, "sealed")) if _may_have_original(letter) else None
        return sealed.envelope.request if sealed and sealed.envelope else None

    def remove_original(self, letter: DeadLetter) -> None:
        if _may_have_original(letter):
            self.bucket.delete(_key(letter, "sealed"))

    def originals(self, source: str | None) -> Iterator[ListedLetter]:
        return self._listing("sealed", source, None)

    def _listing(self, kind: str, source: str | None, reason: str | None) -> Iterator[ListedLetter]:
        folders = (kind,) if source is None else (kind, source, reason)
        for key, size, stored_at in self.bucket.objects("".join(f"{name}/" for name in folders if name is not None)):
            _, its_source, its_reason, its_id = key.removesuffix(".json").split("/")
            if reason in (None, its_reason):
                yield ListedLetter(key, kind == "authentic", its_source, its_reason, its_id, stored_at, size)


def _key(letter: DeadLetter, kind: str | None = None) -> str:
    kind = kind or ("authentic" if letter.authentic else "unverified")
    return f"{kind}/{letter.source}/{letter.reason}/{letter.id}.json"


def _document(letter: DeadLetter) -> bytes:
    return jiter.to_json(letter.to_json())


def _may_have_original(letter: DeadLetter) -> bool:
    return not letter.authentic and letter.envelope is not None and bool(letter.envelope.removed)


class StagedBatches:
    """Holds a large batch between the reply and its split. It may hold an erased event, so it is not yet archived."""

    def __init__(self, bucket: Bucket) -> None:
        self._bucket = bucket

    def put(self, batch_id: str, envelope: Envelope) -> None:
        self._bucket.overwrite(_batch_key(envelope.source, batch_id), jiter.to_json(envelope.to_json()))

    def get(self, source: str, batch_id: str) -> Envelope | None:
        body = self._bucket.get(_batch_key(source, batch_id))
        return Envelope.from_json(jiter.from_json(body)) if body else None

    def remove(self, source: str, batch_id: str) -> None:
        self._bucket.delete(_batch_key(source, batch_id))

    def all(self, source: str | None) -> Iterator[tuple[str, Envelope]]:
        """Each batch, with its id."""
        for stored in self._bucket.objects(f"staged/{source}/" if source else "staged/"):
            _, its_source, batch_id = stored.key.removesuffix(".json").split("/")
            if envelope := self.get(its_source, batch_id):
                yield batch_id, envelope


def _batch_key(source: str, batch_id: str) -> str:
    return f"staged/{source}/{batch_id}.json"
