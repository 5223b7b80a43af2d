"""A bearer JWT, checked by the keys that its issuer publishes as a JWKS.

An issuer signs tokens for all of its customers. So the source's secret is the value of the claim that
names our own account there.
"""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import jiter
import jwt

from grant_webhook.gate.auth.credentials import text_after, with_credential
from grant_webhook.gate.auth.keys import LOCAL_SECRET, Fetch, Key
from grant_webhook.gate.auth.methods import Method
from grant_webhook.gate.auth.public_key import local_private_key
from grant_webhook.gate.outcome import bad_signature, keys_unavailable
from grant_webhook.gate.request import Request
from grant_webhook.gate.source import Auth, Source

# Neither `none` nor an HMAC, whose secret a forger would take to be the public key.
_ALGORITHMS = ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA")
_TOKEN = r"(?a)[\w-]{1,2048}\.[\w-]{1,8192}\.[\w-]{1,2048}"
_CLOCK_SKEW_SECONDS = 60
_LOCAL_LIFETIME_SECONDS = 3600
_CAUSES = {
    jwt.InvalidAudienceError: "the token is for another audience",
    jwt.InvalidIssuerError: "the token's issuer is not in auth.issuers",
    jwt.MissingRequiredClaimError: "the token lacks its issuer, audience or expiry",
}


class Jwt(Method):
    def offered(self, source: Source, request: Request) -> list[bytes]:
        token = text_after(source.auth.prefix, source.auth, request)
        try:
            is_sound = re.fullmatch(_TOKEN, token) and jwt.get_unverified_header(token).get("alg") in _ALGORITHMS
        except jwt.PyJWTError:
            return []
        return [token.encode()] if is_sound else []

    def verify(self, source: Source, request: Request, offered: list[bytes], keys: Sequence[Key], fetch: Fetch) -> Key:
        auth, (token,) = source.auth, offered
        if all(key.secret == LOCAL_SECRET for key in keys):
            claims = _claims(auth, request, token, local_private_key(LOCAL_SECRET).public_key())
        else:
            claims = _claims(auth, request, token, _published(auth, token, fetch))
        _check_lifetime(claims, request)
        for name, wanted in auth.claims.items():
            if type(claims.get(name)) is not type(wanted) or claims[name] != wanted:
                raise bad_signature(f"the token's {name} is not what auth.claims asks for")
        named = claims.get(auth.secret_claim)
        for key in keys:
            if key.secret in (named if isinstance(named, list) else [named]):
                return key
        raise bad_signature()

    def sign(self, source: Source, request: Request, secret: str) -> Request:
        auth = source.auth
        expiry = int(request.received_at.timestamp()) + _LOCAL_LIFETIME_SECONDS
        claims = {"iss": auth.issuers[0], "aud": _audiences(auth, request), "exp": expiry, **auth.claims}
        named = [*_audiences(auth, request), secret] if auth.secret_claim == "aud" else secret
        token = jwt.encode(claims | {auth.secret_claim: named}, local_private_key(secret), "EdDSA")
        return with_credential(auth, request, token)

    def mistakes(self, source: Source) -> Iterator[str]:
        auth = source.auth
        if len(auth.key_urls) != 1:
            yield "auth.key_urls: must be the one URL of the issuer's JWKS."
        if auth.query:
            yield "auth.query: a JWT is read from a header. Set auth.header."
        if not auth.issuers:
            yield "auth.issuers: is needed. It lists what the token's iss may be."
        if auth.secret_claim in ("", "iss"):
            yield 'auth.secret_claim: must be the claim that names your account at the issuer, such as "email".'


def _published(auth: Auth, token: bytes, fetch: Fetch) -> jwt.PyJWK:
    key_id = jwt.get_unverified_header(token).get("kid")
    for refresh in (False, True):  # The issuer may have a new key.
        try:
            published = _key_set(fetch(auth.key_urls[0], refresh))
        except OSError as error:
            raise keys_unavailable(error) from None
        for key in published:
            if key.key_id == key_id or (key_id is None and len(published) == 1):
                return key
    if not published:
        raise keys_unavailable("the answer is not a JWKS with a signing key")
    raise bad_signature("the token names none of the issuer's keys")


@lru_cache(maxsize=16)
def _key_set(text: bytes) -> list[jwt.PyJWK]:
    try:
        keys = jwt.PyJWKSet(jiter.from_json(text)["keys"]).keys
    except (ValueError, LookupError, TypeError, jwt.PyJWTError):
        return []
    return [key for key in keys if key.algorithm_name in _ALGORITHMS and key.public_key_use in (None, "sig")]


def _claims(auth: Auth, request: Request, token: bytes, key: Any) -> dict[str, Any]:
    try:
        return jwt.decode(
            token,
            key,
            [key.algorithm_name if isinstance(key, jwt.PyJWK) else "EdDSA"],
            # The library would compare these times with now, and a replay is judged as of its arrival.
            {"require": ["exp"], "verify_exp": False, "verify_nbf": False, "verify_iat": False},
            audience=_audiences(auth, request),
            issuer=auth.issuers,
        )
    except jwt.PyJWTError as error:
        # The library's own message could quote the token.
        raise bad_signature(_CAUSES.get(type(error), "the token is not signed by the issuer's key")) from None


def _check_lifetime(claims: dict[str, Any], request: Request) -> None:
    start, end, arrival = claims.get("nbf", 0), claims["exp"], request.received_at.timestamp()
    are_numbers = isinstance(start, int | float) and isinstance(end, int | float)
    if not (are_numbers and start <= arrival + _CLOCK_SKEW_SECONDS and arrival - _CLOCK_SKEW_SECONDS < end):
        raise bad_signature("the token had expired, or was not yet valid, when the request arrived")


def _audiences(auth: Auth, request: Request) -> list[str]:
    return [auth.audience] if auth.audience else [request.url, request.full_url]
