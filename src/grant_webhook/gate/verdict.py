"""The gate itself. It checks a request's size, credential, freshness and body, in that order."""

from collections.abc import Sequence
from contextlib import suppress
from hashlib import sha256
from typing import NamedTuple

from grant_webhook.gate.auth.credentials import check_freshness, header_values
from grant_webhook.gate.auth.keys import Fetch, Key, UnusableSecret, live
from grant_webhook.gate.auth.signed_content import signed_headers
from grant_webhook.gate.auth.verification import as_signed, authenticate, credentials, no_fetch
from grant_webhook.gate.formats.document import inflated, parse
from grant_webhook.gate.handshakes import answer_challenge, answer_preflight, answer_probe
from grant_webhook.gate.limits import MAX_BODY_BYTES, MAX_VERIFIED_BYTES
from grant_webhook.gate.mapping.claims import claimed_ids
from grant_webhook.gate.mapping.mapper import Event, map_events
from grant_webhook.gate.outcome import NoSecret, Outcome, Refusal, Reply, reply_to
from grant_webhook.gate.redaction import redacted
from grant_webhook.gate.request import Envelope, Request
from grant_webhook.gate.source import Source


class Passed(NamedTuple):
    """A delivery that is authentic, fresh and mapped. Nothing else can be admitted."""

    envelope: Envelope
    events: list[Event]
    faults: list[str]  # What was wrong with the batch's other events.


class Rejected(NamedTuple):
    outcome: Outcome
    detail: str
    envelope: Envelope | None  # None if there is nothing to keep: the body is too large, or the request is a GET.
    event_id: str | None = None
    verified: bool = False  # The signature or token was right.
    events: tuple[Event, ...] = ()  # What a verified but stale request maps to.
    original: Request | None = None  # What to verify again, if redaction removed something signed. Keep it secret.
    copy_id: str = ""  # The same for every retry of one delivery by one secret.
    has_credential: bool = False  # Another secret, or a mended sources.toml, might verify it.
    refusal: type[Refusal] = Refusal
    wants_basic_auth: bool = False

    @property
    def authentic(self) -> bool:
        """Whether it is signed and fresh. Anyone can resend a captured request, so a stale one is not."""
        verified = self.envelope is not None and self.envelope.verified_by is not None
        return verified and self.outcome is not Outcome.ERR_STALE_TIMESTAMP

    @property
    def reply(self) -> Reply:
        """What the sender is told. A stranger learns the outcome and nothing more."""
        reply = reply_to(self.outcome, self.event_id, self.detail) if self.authentic else reply_to(self.outcome)
        if self.wants_basic_auth:  # Some senders give their password only when they are asked for it.
            reply.headers["www-authenticate"] = 'Basic realm="webhooks"'
        return reply


class Handshake(NamedTuple):
    reply: Reply


Verdict = Passed | Rejected | Handshake


def judge(
    source: Source, request: Request, keys: Sequence[Key], window_seconds: float, fetch: Fetch = no_fetch
) -> Verdict:
    """Judge a request that has just arrived. `fetch` gets the keys of a sender that publishes them."""
    if reply := answer_probe(source.probe, request):
        return Handshake(reply)
    if request.method in ("GET", "HEAD") and not request.body:
        return Rejected(Outcome.ERR_UNKNOWN_SOURCE, f"the source answers no such {request.method}", None)
    preflight = answer_preflight(source, request)
    if preflight and source.auth.signs_request:  # It has no body to sign.
        return Handshake(preflight)

    checks = _Checks(source, request, keys, window_seconds, fetch)
    try:
        _check_size(request.body)
    except Refusal as refusal:
        return checks.too_large(refusal)
    try:
        key = checks.authenticate()
    except Refusal as refusal:
        token_sha256 = ",".join(one.hex() for one in checks.offered) if source.auth.sends_secret else ""
        return checks.rejected(refusal, redacted(source, request, keys, token_sha256 or None, None))
    return Handshake(preflight) if preflight else checks.read(redacted(source, request, keys, None, key.id))


def judge_again(
    source: Source,
    envelope: Envelope,
    keys: Sequence[Key],
    window_seconds: float | None,
    original: Request | None = None,
    fetch: Fetch = no_fetch,
) -> Verdict:
    """Judge a stored request by today's rules, as of its arrival. A window of None waives freshness.

    A request that verified then is not verified again, since its secret may be long retired.
    """
    checks = _Checks(source, original or envelope.request, keys, window_seconds, fetch)
    if envelope.verified_by is None:
        try:
            key = checks.authenticate(envelope.token_sha256)
        except Refusal as refusal:
            return checks.rejected(refusal, envelope)
        envelope = envelope._replace(verified_by=key.id, token_sha256=None)
    # Today's rules and secrets may know of credentials that were missed on arrival.
    again = redacted(source, envelope.request, keys, None, envelope.verified_by)
    return checks.read(envelope._replace(request=again.request, removed=envelope.removed + again.removed))


def _check_size(body: bytes) -> None:
    if len(body) > MAX_BODY_BYTES:
        raise Refusal(Outcome.ERR_TOO_LARGE, f"the body is over {MAX_BODY_BYTES} bytes")
    inflated(body)


class _Checks:
    """The checks of one request, and what they have found so far."""

    def __init__(
        self, source: Source, arrived: Request, keys: Sequence[Key], window_seconds: float | None, fetch: Fetch
    ) -> None:
        self.offered: list[bytes] = []
        self._source = source
        self._arrived = arrived
        self._keys = keys
        self._window_seconds = window_seconds
        self._fetch = fetch
        self._key: Key | None = None

    def authenticate(self, token_sha256: str | None = None) -> Key:
        self.offered = credentials(self._source, self._arrived, token_sha256)
        if not (keys := live(self._keys, self._arrived.received_at)):
            raise NoSecret(Outcome.ERR_UNAVAILABLE, "the source has no secret")
        try:
            self._key = authenticate(self._source, self._arrived, self.offered, keys, self._fetch)
        except UnusableSecret as error:
            raise NoSecret(Outcome.ERR_UNAVAILABLE, str(error)) from None
        return self._key

    def read(self, envelope: Envelope) -> Verdict:
        """Judge a verified request. A stale one is mapped too, so that its events can be kept."""
        try:
            verdict = self._mapped(envelope)
        except Refusal as refusal:
            verdict = self.rejected(refusal, envelope)
        try:
            if self._window_seconds is not None:
                check_freshness(self._source.timestamp, envelope.request, self._window_seconds)
        except Refusal as refusal:
            events = tuple(verdict.events) if isinstance(verdict, Passed) else ()
            return self.rejected(refusal, envelope)._replace(events=events)
        return verdict

    def rejected(self, refusal: Refusal, envelope: Envelope) -> Rejected:
        verified = envelope.verified_by is not None
        return Rejected(
            refusal.outcome,
            refusal.detail,
            envelope,
            refusal.event_id,
            verified=verified,
            original=None if verified else as_signed(self._source, self._arrived, envelope.request),
            copy_id=self._copy_id(envelope),
            has_credential=verified or self._has_credential(),
            refusal=type(refusal),
            wants_basic_auth=self._source.auth.method == "basic" and refusal.outcome is Outcome.ERR_BAD_SIGNATURE,
        )

    def too_large(self, refusal: Refusal) -> Rejected:
        """Find out whether the body is genuine. If so, an event is being lost, and somebody must be told."""
        source, request = self._source, self._arrived
        if len(request.body) <= MAX_VERIFIED_BYTES:
            with suppress(Refusal):
                envelope = redacted(source, request, self._keys, None, self.authenticate().id)
                event_ids = [] if source.body.batch else claimed_ids(source, envelope.request)
                return self.rejected(refusal, envelope)._replace(envelope=None, event_id=next(iter(event_ids), None))
        copy_id = sha256(request.body).hexdigest()
        return Rejected(refusal.outcome, refusal.detail, None, copy_id=copy_id, has_credential=self._has_credential())

    def _has_credential(self) -> bool:
        """A scanner does not know the signature's header. One that cannot be read may be our own mistake."""
        auth = self._source.auth
        return bool(self.offered or (auth.signs_request and header_values(self._arrived, auth.header)))

    def _mapped(self, envelope: Envelope) -> Verdict:
        source, request = self._source, envelope.request
        document = parse(source.body, request.body)
        if source.reply.challenge and (reply := answer_challenge(source, request, document.value, self._key)):
            return Handshake(reply)
        return Passed(envelope, *map_events(source, request, document, self._window_seconds))

    def _copy_id(self, envelope: Envelope) -> str:
        source, auth = self._source, self._source.auth
        marks: list[object]
        if envelope.verified_by is None:
            # A token's hash, or a signature that covers no time, tells one secret from another. The rest change.
            is_steady = auth.sends_secret or source.signs_no_time
            marks = [envelope.fingerprint, self.offered if is_steady else bool(self.offered)]
        elif auth.signs_request:  # Whoever captured it can change all that is not signed.
            signed = [names for names in signed_headers(auth.signs) if names.lower() != source.timestamp.header.lower()]
            marks = [envelope.body_sha256, *map(self._arrived.header, signed)]
        else:
            marks = [envelope.fingerprint]
        return sha256(ascii(marks).encode()).hexdigest()
