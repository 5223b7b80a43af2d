"""For an application's own tests: the request that a destination would get, made with no stack."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from grant_webhook.aws.secrets import Keyring
from grant_webhook.connecting.samples import first_sending, judged, request_with
from grant_webhook.delivery.endpoint import SECRET_FORM, Endpoint
from grant_webhook.delivery.shaping import shape, takes
from grant_webhook.gate.auth.keys import Key, UnusableSecret, key_bytes
from grant_webhook.gate.source import Destination
from grant_webhook.gate.times import now
from grant_webhook.gate.verdict import Passed, Rejected
from grant_webhook.sources.catalog import Catalog

__all__ = ["SignedRequest", "signed_request"]

_TEST_VALUE = "test"  # For a secret header, and for an access token.


class SignedRequest(NamedTuple):
    method: str
    url: str  # Empty if the destination has none in sources.toml.
    headers: dict[str, str]
    body: bytes


def signed_request(
    source: str,
    body: bytes | str,
    *,
    secret: str,
    destination: str | None = None,
    sources: str | PathLike[str] = "sources.toml",
    headers: Mapping[str, str] | None = None,
    zone: str = "UTC",
) -> SignedRequest:
    """`body` and `headers` are the sender's, and bring one event. `secret` is the destination's signing secret.

    With no `destination`, the request has the message as it is. Raises ValueError if nothing would be posted.
    """
    try:
        key_bytes(SECRET_FORM, secret)
        own_zone = ZoneInfo(zone)
    except (UnusableSecret, ZoneInfoNotFoundError) as error:
        raise ValueError(error.args[0]) from None
    catalog, raw_body = Catalog(Path(sources)), body.encode() if isinstance(body, str) else body
    described, receiver = catalog.get(source), catalog.destination(destination) if destination else Destination("app")
    if described is None or receiver is None:
        raise ValueError(f"{sources} has no {f'destination {destination}' if described else f'source {source}'}")
    verdict = judged(described, request_with(described, raw_body, headers or {}))
    if not isinstance(verdict, Passed) or verdict.faults or len(verdict.events) != 1:
        why = verdict.detail if isinstance(verdict, Rejected) else "it does not bring exactly one valid event"
        raise ValueError(f"nothing would be posted: {why}")
    (event,) = verdict.events
    message, _ = first_sending(described, verdict.envelope, event, own_zone)
    if event.ignored or not takes(receiver, message, lambda: event.payload):
        raise ValueError("nothing would be posted: a filter leaves this event out")
    post, endpoint = shape(receiver, message, event.payload), Endpoint(receiver, Keyring([Key("test", secret)]))
    endpoint = endpoint._replace(secret=endpoint.secret._replace(header=_TEST_VALUE), token=_TEST_VALUE)
    own_headers = endpoint.headers(f"msg_{uuid4().hex}", post.body, now())
    return SignedRequest(receiver.method, endpoint.url_of(post.record), own_headers, post.body)
