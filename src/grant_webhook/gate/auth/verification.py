"""Proves that a request came from its sender, by the source's method, and signs one as its sender would."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatch
from functools import cache
from hashlib import sha256

from grant_webhook.gate.auth.credentials import first_name, with_entry
from grant_webhook.gate.auth.keys import Fetch, Key, UnusableSecret
from grant_webhook.gate.auth.methods import Basic, Hmac, Method, Token
from grant_webhook.gate.auth.signed_content import signed_headers, url_spellings
from grant_webhook.gate.formats.document import GZIP_MAGIC, inflated
from grant_webhook.gate.outcome import Refusal, bad_signature
from grant_webhook.gate.request import Request
from grant_webhook.gate.source import Auth, Source, Timestamp
from grant_webhook.gate.times import iso


@cache
def method_named(name: str) -> Method:
    if name == "jwt":
        from grant_webhook.gate.auth.jwt import Jwt  # noqa: PLC0415

        return Jwt()
    if name in ("public_key", "certificate"):
        from grant_webhook.gate.auth.public_key import CertificateSignature, PublicKeySignature  # noqa: PLC0415

        return PublicKeySignature() if name == "public_key" else CertificateSignature()
    return {"hmac": Hmac(), "token": Token(), "basic": Basic()}[name]


def no_fetch(_url: str, _refresh: bool) -> bytes:
    raise OSError("nothing was given to fetch them with")


def credentials(source: Source, request: Request, token_sha256: str | None = None) -> list[bytes]:
    """Return the well-formed credentials that a request offers. A stored request has only its token's hash."""
    if token_sha256 and source.auth.sends_secret:
        return [bytes.fromhex(one) for one in token_sha256.split(",")]
    return method_named(source.auth.method).offered(source, request)


def authenticate(source: Source, request: Request, offered: list[bytes], keys: Sequence[Key], fetch: Fetch) -> Key:
    """Return the key that vouches for the request, or raise a Refusal."""
    auth, method = source.auth, method_named(source.auth.method)
    if not offered:
        for key in keys:  # A secret of the wrong form is the greater fault.
            method.check_secret(auth, key.secret)
        raise bad_signature(f"{auth.headers or auth.query or auth.field} is missing or malformed")
    try:
        return method.verify(source, request, offered, keys, fetch)
    except Refusal:
        for other in _other_forms(auth, request):
            with suppress(Refusal):
                return method.verify(source, other, offered, keys, fetch)
        raise


def _other_forms(auth: Auth, request: Request) -> Iterator[Request]:
    """The same request as its sender may have seen it when it signed."""
    if auth.signs_request and request.body.startswith(GZIP_MAGIC):
        yield request._replace(body=inflated(request.body))
    if auth.signs_request and "{url}" in auth.signs and not auth.url:
        for url, query in url_spellings(request) - {(request.url, request.query)}:
            yield request._replace(url=url, query=query)


def check_secret(auth: Auth, secret: str) -> None:
    """Raise UnusableSecret unless the secret has the form that the source's method takes."""
    if not secret:
        raise UnusableSecret("the secret is empty")
    if auth.method != "public_key" and not secret.isprintable():
        raise UnusableSecret("the secret holds a line break or an unprintable character, as UTF-16 does")
    method_named(auth.method).check_secret(auth, secret)


def as_signed(source: Source, arrived: Request, kept: Request) -> Request | None:
    """Put back what redaction removed and verification needs. Return None if there is no such thing."""
    auth = source.auth
    if auth.sends_secret:  # Its hash is kept instead.
        return None
    # A credential that is neither the secret nor a signature of the request is a token that the sender signed.
    needed = signed_headers(auth.signs) if auth.signs_request else [auth.header]
    names = "|".join(needed).lower().split("|")
    original = kept._replace(
        body=arrived.body if auth.signs_request else kept.body,
        headers=kept.headers | {name: arrived.headers[name] for name in names if name in arrived.headers},
        query=arrived.query if "{url}" in auth.signs and not auth.url else kept.query,
    )
    return None if original == kept else original


def sign(source: Source, request: Request, secret: str) -> Request:
    """Stamp the request with its `received_at`, and give it a credential in place of any old one."""
    auth, stamp, method = source.auth, source.timestamp, method_named(source.auth.method)
    method.check_secret(auth, secret)
    old = f"{auth.headers}|{stamp.header}".lower().split("|")
    headers = {name: value for name, value in request.headers.items() if not any(fnmatch(name, one) for one in old)}
    if stamp.header:
        headers = with_entry(headers, stamp.header, stamp, _stamp(stamp, request))
    request = request._replace(headers=headers)
    for names in signed_headers(auth.signs):
        if not request.header(names):
            # Such a header is the message's id, so the same body must get the same one.
            headers[first_name(names)] = f"msg_{sha256(request.body).hexdigest()[:24]}"
    return method.sign(source, request, secret)


def _stamp(rule: Timestamp, request: Request) -> str:
    if rule.format == "iso8601":
        return iso(request.received_at.replace(microsecond=0))
    return str(int(request.received_at.timestamp() * (1000 if rule.format == "milliseconds" else 1)))
