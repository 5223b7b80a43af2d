"""Sets and rotates a source's secret. No secret is ever part of a preview or an audit line."""

import re
import secrets
from base64 import b64encode
from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import Literal, NamedTuple, Self

from grant_webhook.aws.connection import passing_over
from grant_webhook.aws.stack import Stack
from grant_webhook.events import audit
from grant_webhook.gate.auth.keys import Key, UnusableSecret, live, tidy
from grant_webhook.gate.auth.verification import check_secret
from grant_webhook.gate.source import Auth, Source
from grant_webhook.gate.times import iso
from grant_webhook.operations.errors import Failure
from grant_webhook.operations.plan import Effect, Plan, Step


class LiveKey(NamedTuple):
    id: str
    valid_until: str | None

    def __str__(self) -> str:
        return f"{self.id} until {self.valid_until}" if self.valid_until else self.id


class SecretState(NamedTuple):
    owner: str  # A source, or a destination.
    state: Literal["set", "rotating", "not set", "unusable", "no access"]
    keys: list[LiveKey]
    detail: str | None = None

    @classmethod
    def of(cls, owner: str, keys: Sequence[Key], trouble: str | None, *, never_set: bool) -> Self:
        listed = [LiveKey(key.id, _until(key)) for key in keys]
        if trouble:
            return cls(owner, "not set" if never_set else "unusable", listed, trouble)
        return cls(owner, "rotating" if len(keys) > 1 else "set", listed)


def generate_secret(source: Source) -> str:
    """Make up a secret in the form that the source needs. One that is text is hex, and so is safe in a URL."""
    if not source.auth.has_shared_secret:
        raise Failure(
            f"Nothing was changed: the sender gives you the secret of {source.name}, so it cannot be made up."
        )
    if source.auth.method == "basic":
        return f"{source.name}:{secrets.token_hex(32)}"
    return random_key(source.auth)


def random_key(form: Auth) -> str:
    random = secrets.token_bytes(32)
    return form.key_prefix + (b64encode(random).decode() if form.key == "base64" else random.hex())


def plan_secret(stack: Stack, source: Source, secret: str, overlap: timedelta | None) -> Plan:
    """With an overlap, the secrets that are live now stay so for that long. With none, they stop."""
    secret = tidy(secret)
    if re.fullmatch("[\"'\u201c\u2018].*[\"'\u201d\u2019]", secret, re.DOTALL):
        raise Failure(
            "Nothing was changed: the secret has quotes around it. Paste it without them or, if they really are "
            "part of it, store it in Secrets Manager yourself."
        )
    if problem := _trouble(source.auth, secret):
        raise Failure(f"Nothing was changed: {problem}.")
    keys, steps = replace_key(stack, source.name, source.auth, stack.secrets.read(source.name).keys, secret, overlap)
    steps = [step._replace(source=source.name) for step in steps]

    def run() -> Iterator[Step]:
        stack.secrets.write(source.name, keys)
        audit.record(audit.Action.SECRET_SET, source.name, key_id=keys[0].id)
        yield steps[0]

    summary = (
        f"Store a new secret for {source.name}. Running functions take it up within five minutes, or on first use."
    )
    return Plan("secret set" if overlap is None else "secret rotate", summary, steps, run)


def replace_key(
    stack: Stack, name: str, form: Auth, stored: Sequence[Key], secret: str, overlap: timedelta | None
) -> tuple[list[Key], list[Step]]:
    """Return the keys to store and a step for each key. The new one is first in both."""
    now = stack.now()
    current = [key for key in live(stored, now) if not _trouble(form, key.secret)]
    if overlap is not None and not current:
        raise Failure(f"{name} has no secret to rotate from: use `grant-webhook secret set`.")
    # Running it again keeps the id and the expiries that the first run gave.
    same = next((key for key in current if key.secret == secret), Key(stack.new_id()[:8], secret))
    new, old = same._replace(expires_at=None), [key for key in current if key.secret != secret]
    end = now + (overlap or timedelta())
    old = [key._replace(expires_at=min(key.expires_at or end, end)) for key in old]
    steps = [Step(Effect.STORED, detail=f"key {new.id}, valid until further notice")]
    for key in old:
        if key.expires_at == now:
            steps.append(Step(Effect.REVOKED, detail=f"key {key.id}"))
        else:
            steps.append(Step(Effect.KEPT, detail=f"key {key.id}, valid until {_until(key)}"))
    return [new, *live(old, now)], steps


def secret_state(stack: Stack, source: Source) -> SecretState:
    with passing_over("AccessDeniedException"):
        keyring = stack.secrets.read(source.name)
        keys = live(keyring.keys, stack.now())
        troubles = (_trouble(source.auth, key.secret) for key in keys)
        trouble = keyring.trouble or next(filter(None, troubles), None if keys else "every secret has expired")
        return SecretState.of(source.name, keys, trouble, never_set=keyring.never_set)
    return SecretState(source.name, "no access", [])


def _trouble(form: Auth, secret: str) -> str | None:
    try:
        check_secret(form, secret)
    except UnusableSecret as error:
        return str(error)
    return None


def _until(key: Key) -> str | None:
    return iso(key.expires_at.replace(microsecond=0)) if key.expires_at else None
