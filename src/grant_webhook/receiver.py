"""The gate as a library, for an application that has its own web server and its own queue."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Any, NamedTuple, Protocol

from grant_webhook.events import audit
from grant_webhook.gate.auth.keys import Key, UnusableSecret, tidy
from grant_webhook.gate.auth.verification import method_named
from grant_webhook.gate.mapping.mapper import Event, summary
from grant_webhook.gate.outcome import Outcome, Reply, batch_reply
from grant_webhook.gate.request import Envelope, Request, body_bytes, fold_headers, printable
from grant_webhook.gate.times import now
from grant_webhook.gate.verdict import Handshake, Passed, Rejected, judge
from grant_webhook.net.key_fetcher import KeyFetcher
from grant_webhook.sources.reader import described

__all__ = ["Event", "Outcome", "ReceiveResult", "SeenStore", "WebhookReceiver"]

_DAY_SECONDS = 86400
_RETRIES_END_SECONDS = 90 * _DAY_SECONDS
_FOR_EVER_SECONDS = 100 * 365 * _DAY_SECONDS

_fetch_keys = KeyFetcher()  # Shared, since a program may build a receiver for each request.


class SeenStore(Protocol):
    def add_if_absent(self, event_id: str, ttl_seconds: int) -> bool:
        """Remember an id, and say whether it was new. Of concurrent calls, one gets True."""


class ReceiveResult(NamedTuple):
    outcome: Outcome
    reply: Reply  # Its status, headers and body are what the sender expects.
    event_id: str | None = None
    events: tuple[Event, ...] = ()  # Those seen for the first time: several, if the body is a batch.
    detail: str | None = None  # Why it failed. For your log: `reply` has what the sender may know.

    @property
    def http_status(self) -> int:
        return self.reply.status

    @property
    def canonical(self) -> dict[str, Any] | None:
        """The five canonical fields of the first new event."""
        return self.events[0].canonical() if self.events else None


class WebhookReceiver:
    def __init__(
        self,
        signing_secret: str | bytes | Iterable[str | bytes],
        seen_store: SeenStore,
        replay_window_seconds: float = 300,
        dedupe_ttl_seconds: int | None = None,
        *,
        preset: str | Mapping[str, Any] = "grant",
    ) -> None:
        """Give several secrets during a rotation. `preset` may also be a source's table, as a dict."""
        self._source = described(preset)
        secrets = [signing_secret] if isinstance(signing_secret, str | bytes) else list(signing_secret or ())
        self._keys = [Key(f"secret-{number}", _text(secret)) for number, secret in enumerate(secrets or [""], 1)]
        for key in self._keys:
            method_named(self._source.auth.method).check_secret(self._source.auth, key.secret)
        self._seen = seen_store
        self._window_seconds = replay_window_seconds
        self._ttl_seconds = dedupe_ttl_seconds

    def receive(
        self,
        raw_body: bytes,
        headers: Mapping[str, str],
        *,
        url: str = "",
        method: str = "POST",
        received_at: datetime | None = None,
    ) -> ReceiveResult:
        """Judge one delivery. Pass `url` for a sender that signs it, or puts a token in its query."""
        address, _, query = printable(url).partition("?")
        folded, arrival = fold_headers(headers.items() if headers else ()), (received_at or now()).astimezone(UTC)
        request = Request(body_bytes(raw_body), folded, arrival, method.upper(), address, query)
        verdict = judge(self._source, request, self._keys, self._window_seconds, _fetch_keys)
        match verdict:
            case Passed():
                return self._admit(verdict)
            case Rejected(outcome, detail, envelope, event_id):
                audit.record(outcome, self._source.name, event_id, envelope, detail=detail)
                return ReceiveResult(outcome, verdict.reply, event_id, detail=detail)
            case Handshake(reply):
                audit.record(Outcome.HANDSHAKE, self._source.name)
                return ReceiveResult(Outcome.HANDSHAKE, reply)

    def _admit(self, passed: Passed) -> ReceiveResult:
        outcomes = [self._remember(event, passed.envelope) for event in passed.events]
        new = [event for event, outcome in zip(passed.events, outcomes, strict=True) if outcome is Outcome.ACCEPTED]
        detail = summary(passed.faults) if passed.faults else None
        if detail:
            audit.record(Outcome.ERR_CONTRACT_VIOLATION, self._source.name, None, passed.envelope, detail=detail)
        event_ids = [event.event_id for event in passed.events]
        outcome, event_id, reply = batch_reply(event_ids, outcomes, detail, self._source.reply)
        return ReceiveResult(outcome, reply, event_id, tuple(new), detail)

    def _remember(self, event: Event, envelope: Envelope) -> Outcome:
        outcome, detail = Outcome.IGNORED, None
        if not event.ignored:
            try:
                is_new = self._seen.add_if_absent(event.event_id, self._ttl_seconds or self._safe_ttl_seconds(event))
                outcome = Outcome.ACCEPTED if is_new else Outcome.DUPLICATE
            except Exception as error:  # noqa: BLE001 - the user's store, whose message may hold its password
                outcome, detail = Outcome.ERR_UNAVAILABLE, f"the seen-store raised {type(error).__name__}"
        audit.record(outcome, self._source.name, event.event_id, envelope, detail=detail)
        return outcome

    def _safe_ttl_seconds(self, event: Event) -> int:
        if self._source.signs_no_time:  # Only its id stops a captured request.
            return _FOR_EVER_SECONDS
        # The same content can come again as a real change, so such an id is not kept for long.
        usual = _DAY_SECONDS if event.id_is_content else _RETRIES_END_SECONDS
        return max(usual, int(2 * (self._source.timestamp.window_seconds or self._window_seconds)))


def _text(secret: str | bytes | None) -> str:
    try:
        return tidy(secret.decode() if isinstance(secret, bytes) else secret or "")
    except UnicodeDecodeError:
        raise UnusableSecret('the secret must be text; give a binary key in hex, with auth.key = "hex"') from None
