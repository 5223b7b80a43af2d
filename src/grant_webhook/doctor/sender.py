"""Plays a funder: holds a short-lived key for the reserved source, and posts signed bodies to the stack's URL."""

import json
import time
from contextlib import suppress
from datetime import timedelta
from typing import NamedTuple

from grant_webhook.aws.connection import AwsError, passing_over
from grant_webhook.connecting.secrets import generate_secret
from grant_webhook.doctor.check import eventually
from grant_webhook.gate.auth.keys import Key
from grant_webhook.gate.auth.verification import sign
from grant_webhook.gate.request import Request
from grant_webhook.gate.source import DOCTOR
from grant_webhook.net import outbound
from grant_webhook.operations.deployment import Deployment
from grant_webhook.operations.errors import Failure
from grant_webhook.sources.reader import doctor_source

KEY_LIFETIME = timedelta(minutes=30)  # It outlasts the wait for a new stack's stream.

_TIMEOUT_SECONDS = 60
_DELETION_SECONDS = 60  # Secrets Manager frees a deleted name in the background.


class StackReply(NamedTuple):
    status: int
    outcome: str | None  # None if the reply is not ours, but the gateway's or another server's.
    seconds: float

    def __str__(self) -> str:
        return f"{self.status} {self.outcome or 'from something other than the receive function'}"


class Sender:
    def __init__(self, deployment: Deployment) -> None:
        self.url = deployment.url(DOCTOR)
        self._stack = deployment.stack
        self._source = doctor_source()
        self._secret = generate_secret(self._source)
        self._has_key = False

    def store_key(self) -> None:
        if not eventually(self._try_to_store_key, _DELETION_SECONDS):
            raise Failure(f"The secret {self._stack.secrets.name(DOCTOR)} is still being deleted. Try again shortly.")

    def close(self) -> None:
        """Delete the key. If that fails, or never happens, the key still expires by itself."""
        with suppress(AwsError):
            if self._has_key:
                self._stack.secrets.delete(DOCTOR)

    def post(
        self, body: bytes, *, age: timedelta = timedelta(), is_forged: bool = False, query: str = ""
    ) -> StackReply:
        unsigned = Request(body, {"content-type": "application/json"}, self._stack.now() - age, url=self.url)
        request = sign(self._source, unsigned, generate_secret(self._source) if is_forged else self._secret)
        started = time.monotonic()
        try:
            reply = outbound.request(request._replace(query=query).full_url, request.headers, _TIMEOUT_SECONDS, body)
        except outbound.NoAnswer as error:
            raise Failure(
                f"{self.url} did not answer: {error}. "
                "Check your network and, for a custom domain, its CNAME and certificate."
            ) from None
        return StackReply(reply.status, _outcome(reply.body), time.monotonic() - started)

    def _try_to_store_key(self) -> bool:
        key = Key(self._stack.new_id()[:8], self._secret, self._stack.now() + KEY_LIFETIME)
        with passing_over("InvalidRequestException", "ResourceExistsException"):
            self._stack.secrets.write(DOCTOR, [key])
            self._has_key = True
        return self._has_key


def _outcome(reply: bytes) -> str | None:
    try:
        return str(json.loads(reply)["outcome"])
    except (ValueError, KeyError, TypeError):
        return None
