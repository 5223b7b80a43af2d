"""Helpers for the program that reads the events queue."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from http import HTTPStatus
from typing import Any
from urllib.parse import quote, urlsplit

import boto3
import jmespath

from grant_webhook.events.event import ERASED
from grant_webhook.events.message import Message, Money, exact_json
from grant_webhook.gate.limits import MAX_BODY_BYTES
from grant_webhook.net import outbound

__all__ = ["Message", "Money", "Unconfirmed", "confirm", "read_message"]

_MAX_ANSWER_BYTES = 4 * MAX_BODY_BYTES
_PLAIN_HTTP = {("http", "127.0.0.1"), ("http", "localhost")}


class Unconfirmed(Exception):
    """The sender's API gave no usable answer, so nothing is known either way. Try again later."""


def read_message(body: str | bytes, s3: Any = None) -> Message:
    """Parse a message's body. A payload that was too large for the queue is fetched from the archive."""
    message = Message.from_json(body)
    if message.payload_ref is None:
        return message
    bucket, _, key = message.payload_ref.removeprefix("s3://").partition("/")
    stored = (s3 or _s3()).get_object(Bucket=bucket, Key=key)["Body"].read()
    return message if stored.startswith(ERASED) else message.model_copy(update={"payload": exact_json(stored)})


def confirm(
    message: Message,
    url: str,
    *,
    headers: Mapping[str, str] | None = None,
    ours: str = "@",
    theirs: str = "@",
    timeout_seconds: float = 10,
) -> bool:
    """Read an event back from its sender's API, and say whether the two agree. A 404 does not.

    `url` may hold `{event_id}` or `{resource_id}` in its path or query. `ours` and `theirs` are
    JMESPath: the parts of the payload and of the answer to compare.
    """
    address = urlsplit(url)
    if "{" in address.netloc or not address.hostname:
        raise ValueError("the host must be written out: it may never come from an event")
    if address.scheme != "https" and (address.scheme, address.hostname) not in _PLAIN_HTTP:
        raise ValueError("the URL must be https, except on loopback")
    ids = {"event_id": message.event_id, "resource_id": message.resource_id}
    for name, value in ids.items():
        if f"{{{name}}}" in url:
            if value in (None, ".", ".."):  # Escaping does not stop a server from resolving the dots.
                return False
            url = url.replace(f"{{{name}}}", quote(str(value), safe=""))
    answer = _fetch(url, dict(headers or {}), timeout_seconds)
    expected = jmespath.search(ours, message.payload)
    return expected is not None and answer is not None and bool(expected == jmespath.search(theirs, answer))


def _fetch(url: str, headers: dict[str, str], timeout_seconds: float) -> Any:
    try:
        answer = outbound.request(url, headers, timeout_seconds, max_bytes=_MAX_ANSWER_BYTES)
    except outbound.NoAnswer as error:
        raise Unconfirmed(f"the sender's API gave no answer: {error}") from None
    if answer.status == HTTPStatus.NOT_FOUND:
        return None
    if answer.status != HTTPStatus.OK:
        raise Unconfirmed(f"the sender's API answered {answer.status}")
    if answer.is_whole:
        with suppress(ValueError, RecursionError):
            return exact_json(answer.body)
    raise Unconfirmed("the sender's API gave no whole JSON answer")


@cache
def _s3() -> Any:
    return boto3.client("s3")
