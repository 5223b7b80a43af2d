"""Joins a destination's table in sources.toml with its secret: where a delivery goes, and with which headers."""

import hmac
import html
import re
from base64 import b64encode
from collections.abc import Iterator
from datetime import datetime
from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import urlsplit

from grant_webhook.aws.secrets import Keyring
from grant_webhook.aws.stack import Stack
from grant_webhook.gate.auth.keys import UnusableSecret, key_bytes, live
from grant_webhook.gate.source import Auth, Destination
from grant_webhook.net.outbound import NoAnswer, check_connection
from grant_webhook.sources.validation import LOOPBACK, RECORD, address_mistake

TIMEOUT_SECONDS = 10
SECRET_FORM = Auth(key="base64", key_prefix="whsec_")

_REFUSAL_CHARACTERS = 500
_MARKUP = re.compile(r"<(style|script)\b.*?(?:</\1|\Z)[^<>]*>?|<[^<>]*>", re.DOTALL | re.IGNORECASE)
_SHORTEST_SECRET = 4  # Hiding anything shorter would garble an answer.


class NotReady(Exception):
    """The destination cannot be called as it is set up. The text gives the remedy, and quotes no secret."""


class Endpoint(NamedTuple):
    destination: Destination
    secret: Keyring
    token: str = ""  # From its `oauth`.

    def __repr__(self) -> str:
        return f"Endpoint({self.destination.name})"

    @property
    def url(self) -> str:
        return self.destination.url or self.secret.url

    def url_of(self, record: str | None) -> str:
        return self.url.replace(RECORD, record or "")

    def is_success(self, status: int) -> bool:
        """207 has its errors in its body."""
        if self.destination.success_only:
            return status in self.destination.success_only
        is_2xx = HTTPStatus.OK <= status < HTTPStatus.MULTIPLE_CHOICES
        return (is_2xx and status != HTTPStatus.MULTI_STATUS) or status in self.destination.success

    def headers(self, message_id: str, body: bytes, now: datetime) -> dict[str, str]:
        """There is a signature for each key, so that a receiver may hold either during a rotation."""
        timestamp = str(int(now.timestamp()))
        content = f"{message_id}.{timestamp}.".encode() + body
        keys = (key_bytes(SECRET_FORM, key.secret) for key in live(self.secret.keys, now))
        signatures = " ".join(f"v1,{b64encode(hmac.digest(key, content, 'sha256')).decode()}" for key in keys)
        content_type = "application/x-www-form-urlencoded" if self.destination.form else "application/json"
        headers = {"content-type": content_type, "user-agent": "grant-webhook"}
        headers |= {name.lower(): value for name, value in self.destination.headers.items()}
        if self.destination.oauth.token_url:
            headers["authorization"] = f"Bearer {self.token}"
        if self.destination.secret_header:
            headers[self.destination.secret_header] = self.secret.header
        return headers | {"webhook-id": message_id, "webhook-timestamp": timestamp, "webhook-signature": signatures}

    def excerpt(self, answer: bytes) -> str:
        """The start of an answer's text, on one line. A page may echo the request, so each secret is taken out."""
        text, secret = answer.decode(errors="replace"), self.secret
        if text.lstrip().startswith("<"):
            text = html.unescape(_MARKUP.sub(" ", text))
        text, credentials = " ".join(text.split()), (secret.header, secret.client_secret, self.token)
        secrets = " ".join([*urlsplit(secret.url)[2:4], *credentials, *(key.secret for key in secret.keys)])
        # Word by word, since the page may have escaped what lies between them.
        for word in sorted(re.findall(rf"\w{{{_SHORTEST_SECRET},}}", secrets), key=len, reverse=True):
            text = text.replace(word, "***")
        return text[:_REFUSAL_CHARACTERS]


def endpoint_of(stack: Stack, destination: Destination) -> Endpoint:
    """Read the destination's secret. Raises NotReady if it lacks anything."""
    command = f"grant-webhook secret set --destination {destination.name}"
    endpoint = Endpoint(destination, stack.destination_secrets.read(destination.name))
    if endpoint.secret.trouble and not endpoint.secret.never_set:
        raise NotReady(f"{endpoint.secret.trouble}: run `{command} --generate`")
    try:
        keys = [key_bytes(SECRET_FORM, key.secret) for key in live(endpoint.secret.keys, stack.now())]
    except UnusableSecret as error:
        raise NotReady(f"{error}: run `{command} --generate`") from None
    if not endpoint.url:
        raise NotReady(f"it has no URL: give it one in sources.toml, or run `{command} --url`")
    if mistake := address_mistake(endpoint.url, destination):
        raise NotReady(f"its URL {mistake.rstrip('.')}: run `{command} --url`")
    if not keys:
        raise NotReady(f"it has no secret: run `{command} --generate`")
    if destination.secret_header and not is_header_value(endpoint.secret.header):
        raise NotReady(f"its {destination.secret_header} header has no usable value: run `{command} --header`")
    if destination.oauth.token_url and not endpoint.secret.client_secret:
        raise NotReady(f"it has no client secret: run `{command} --client-secret`")
    return endpoint


def out_of_reach(url: str, *, is_local: bool) -> str | None:
    """Why this stack may not call a URL. The local one must never send test events to a real application."""
    if is_local and urlsplit(url).hostname not in LOOPBACK:
        return "the local stack posts only to localhost: use `grant-webhook dev --forward-to URL`"
    return None if is_local or urlsplit(url).scheme == "https" else "a deployed stack posts only to https:// URLs"


def is_header_value(text: str) -> bool:
    return bool(text) and text.isascii() and text.isprintable()


def trouble_with(stack: Stack, destination: Destination, *, is_local: bool) -> Iterator[str]:
    """Check a destination's secret, and connect to it from this machine. Nothing is posted."""
    url = destination.url
    try:
        url = endpoint_of(stack, destination).url
    except NotReady as error:
        yield str(error)
    if url and (why := out_of_reach(url, is_local=is_local)):
        yield why
    elif url:
        try:
            check_connection(url, TIMEOUT_SECONDS)
        except NoAnswer as error:
            yield f"{error}. Check its URL, and that the application is up"
