"""Says why a request does not verify, by trying the usual mistakes. It never shows a secret."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import combinations, product
from typing import Any, NamedTuple, get_args

from grant_webhook.gate.auth.credentials import age_seconds, check_freshness, header_values
from grant_webhook.gate.auth.keys import Fetch, Key, UnusableSecret
from grant_webhook.gate.auth.verification import authenticate, credentials, no_fetch
from grant_webhook.gate.outcome import KeysUnavailable, NoSecret, Outcome, Refusal
from grant_webhook.gate.request import Envelope, Request
from grant_webhook.gate.source import Auth, Source, Timestamp
from grant_webhook.sources.reader import preset, preset_names

_TEMPLATES = (
    "{body}",
    "{timestamp}.{body}",
    "{timestamp}{body}",
    "{timestamp}:{body}",
    "{body}{timestamp}",
    "{url}{body}",
)
_MOST_MISTAKES_AT_ONCE = 2
_WIDEST_SENSIBLE_WINDOW_SECONDS = 86400  # Some senders retry for a day.
_A_YEAR_SECONDS = 365 * 86400


class Mistake(NamedTuple):
    cause: str
    fix: str | None = None  # A setting of the source, as `table.key = value`.


class _Attempt(NamedTuple):
    source: Source
    request: Request
    keys: Sequence[Key]
    stored_token: str | None
    fetch: Fetch

    def failure(self) -> Refusal | None:
        try:
            offered = credentials(self.source, self.request, self.stored_token)
            authenticate(self.source, self.request, offered, self.keys, self.fetch)
        except Refusal as refusal:
            return refusal
        except UnusableSecret as error:
            return NoSecret(Outcome.ERR_UNAVAILABLE, str(error))
        return None


class _Guess(NamedTuple):
    mistake: Mistake
    correct: Callable[[_Attempt], _Attempt]  # Gives the attempt as it would be without that mistake.


def diagnose(
    source: Source,
    stored: Envelope,
    keys: Sequence[Key],
    retired: Sequence[Key],
    window_seconds: int,
    original: Request | None,
    fetch: Fetch,
) -> list[Mistake]:
    """Return nothing if the request is authentic and fresh. `original` is a dead letter's request before redaction."""
    request = original or stored.request
    attempt = _Attempt(source, request, keys, stored.token_sha256, fetch)
    failure = attempt.failure()
    if failure is None:
        return list(_staleness(source.timestamp, request, window_seconds))
    if isinstance(failure, KeysUnavailable):
        return [Mistake(f"It cannot be checked now: {failure.detail}.")]
    guesses = list(_guesses(attempt, retired))
    for count in range(1, _MOST_MISTAKES_AT_ONCE + 1):
        for together in combinations(guesses, count):
            mended = attempt
            for guess in together:
                mended = guess.correct(mended)
            if mended.failure() is None:
                stale = _staleness(mended.source.timestamp, request, window_seconds)
                return [*(guess.mistake for guess in together), *stale]
    if not original and lacks_proof(source.auth, stored):
        then = f" On arrival it was verified, by key {stored.verified_by}." if stored.verified_by else ""
        return [Mistake(f"Part of it was removed before it was kept, so it cannot be verified again.{then}")]
    cause = f"No usual mistake explains it: {failure.detail}. The secret may be another one, or the request forged."
    return [Mistake(cause)]


def lacks_proof(auth: Auth, stored: Envelope) -> bool:
    """Whether what was kept of a request is too little to verify it."""
    if auth.signs_request:
        return stored.is_body_altered
    return bool(stored.verified_by) or (not auth.sends_secret and f"header:{auth.header.lower()}" in stored.removed)


def _guesses(attempt: _Attempt, retired: Sequence[Key]) -> Iterator[_Guess]:
    if retired:
        cause = "It was signed with a previous secret, which is no longer valid."
        yield _Guess(Mistake(cause), partial(_Attempt._replace, keys=retired))
    yield from _in_the_secret()
    yield from _in_the_header(attempt.source.auth, attempt.request)
    if attempt.source.auth.signs_request:
        yield from _in_the_scheme(attempt.source)
        yield from _in_the_body(attempt.request.body)
    for name in preset_names():
        other = preset(name)
        if other.auth.has_shared_secret or other.auth.method == attempt.source.auth.method:
            mistake = Mistake(f"It is signed the way the {name} preset expects.", f'preset = "{name}"')
            yield _Guess(mistake, partial(_Attempt._replace, source=other, fetch=no_fetch))


def _in_the_secret() -> Iterator[_Guess]:
    def respelled(spell: Callable[[str], str], attempt: _Attempt) -> _Attempt:
        return attempt._replace(keys=[key._replace(secret=spell(key.secret)) for key in attempt.keys])

    for form in ("{}\n", "{}\r\n", "{} ", " {}"):
        cause = "The sender's copy of the secret has white space at an end: paste it there again."
        yield _Guess(Mistake(cause), partial(respelled, form.format))
    ours: dict[str, Callable[[str], str]] = {
        "has white space inside it": lambda secret: "".join(secret.split()),
        "has quotes around it": lambda secret: secret.strip("\"'\u201c\u201d"),
        "starts with `v1,`": lambda secret: secret.removeprefix("v1,"),
    }
    for flaw, spell in ours.items():
        yield _Guess(Mistake(f"Our copy of the secret {flaw}: set it again."), partial(respelled, spell))


def _in_the_header(auth: Auth, request: Request) -> Iterator[_Guess]:
    names = [name for name in request.headers if re.search("sig|hmac|mac$|digest|token|key", name)]
    values = header_values(request, auth.headers) if auth.headers else []
    if not values and auth.header and auth.method != "basic":
        yield from (_setting(f"The credential is in the header {name}.", "header", name) for name in names)
        values = [request.headers[name] for name in names]
    # Short, so that what is printed is a label, and no part of a token.
    label = r"(?:^|[,; ])([A-Za-z][\w-]{0,11}(?:=|,| |:))(?=[^=\s])"
    for prefix in sorted({"", *(found for value in values for found in re.findall(label, value))} - {auth.prefix}):
        cause = f"The credential follows the prefix {prefix!r}." if prefix else "The credential has no prefix."
        yield _setting(cause, "prefix", prefix)


def _in_the_scheme(source: Source) -> Iterator[_Guess]:
    causes = {
        "encoding": "The signature is written in {}.",
        "algorithm": "The signature is made with {}.",
        "key": "The sender reads the secret as {}.",
    }
    for name, cause in causes.items():
        others = set(get_args(Auth.__annotations__[name])) - {getattr(source.auth, name)}
        yield from (_setting(cause.format(value), name, value) for value in sorted(others))
    key_prefix = "" if source.auth.key_prefix else "whsec_"
    yield _setting(f"`whsec_` is {'not ' if key_prefix else ''}part of the key.", "key_prefix", key_prefix)
    for template in _TEMPLATES:
        if template != source.auth.signs and (source.timestamp.header or "{timestamp}" not in template):
            yield _setting(f"The sender signs {template}.", "signs", template)


def _in_the_body(body: bytes) -> Iterator[_Guess]:
    spellings = {body.strip(), body + b"\n", body.replace(b"\r\n", b"\n"), body.replace(b"\n", b"\r\n")}
    with suppress(ValueError, RecursionError):
        value = json.loads(body)
        layouts: list[dict[str, Any]] = [{"separators": (",", ":")}, {}, {"indent": 2}, {"indent": 4}]
        for layout, escaped in product(layouts, (True, False)):
            spellings.add(json.dumps(value, ensure_ascii=escaped, **layout).encode())
    mistake = Mistake("The body was re-serialised after it was signed: by a proxy, the sender, or whatever saved it.")
    for spelling in spellings - {body}:
        yield _Guess(mistake, partial(_with_body, spelling))


def _with_body(body: bytes, attempt: _Attempt) -> _Attempt:
    return attempt._replace(request=attempt.request._replace(body=body))


def _setting(cause: str, key: str, value: Any) -> _Guess:
    def correct(attempt: _Attempt) -> _Attempt:
        return attempt._replace(source=attempt.source._replace(auth=attempt.source.auth._replace(**{key: value})))

    return _Guess(Mistake(cause, f"auth.{key} = {json.dumps(value)}"), correct)


def _staleness(rule: Timestamp, request: Request, window_seconds: int) -> Iterator[Mistake]:
    try:
        check_freshness(rule, request, window_seconds)
    except Refusal as refusal:
        for form in get_args(Timestamp.__annotations__["format"]):
            age = age_seconds(rule._replace(format=form), request)
            if form != rule.format and age is not None and abs(age) < _A_YEAR_SECONDS:
                yield Mistake(f"The timestamp is in {form}.", f'timestamp.format = "{form}"')
                return
        age = age_seconds(rule, request)
        if age is None or abs(age) > _WIDEST_SENSIBLE_WINDOW_SECONDS:
            yield Mistake(f"It is not fresh: {refusal.detail}. A clock is wrong, or it was captured a while ago.")
        else:
            cause = "It is a retry that was not signed afresh, or the" if age > 0 else "The"
            wider = f"timestamp.window_seconds = {(int(abs(age)) // 60 + 2) * 60}"
            yield Mistake(f"{cause} sender's clock is skewed: {refusal.detail}.", wider)
