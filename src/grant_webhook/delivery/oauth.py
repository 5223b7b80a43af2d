"""Gets a destination's access token by OAuth's client credentials grant (RFC 6749, section 4.4)."""

import json
import re
from contextlib import suppress
from datetime import datetime, timedelta
from http import HTTPStatus
from typing import Any, NamedTuple
from urllib.parse import urlencode

from grant_webhook.gate.source import OAuth
from grant_webhook.gate.times import END_OF_TIME
from grant_webhook.net.outbound import NoAnswer, request

_TIMEOUT_SECONDS = 10
_MARGIN = timedelta(minutes=1)  # So that a token does not expire on its way.
_HEADERS = {"content-type": "application/x-www-form-urlencoded", "accept": "application/json"}
# Only these are quoted from a refusal. The rest of it could echo the secret.
_ERRORS = (
    *("invalid_request", "invalid_client", "invalid_client_id", "invalid_grant"),
    *("unauthorized_client", "unsupported_grant_type", "invalid_scope"),
)


class NoToken(Exception):
    """Its text is safe to log."""


class _Token(NamedTuple):
    value: str
    renew_at: datetime


_tokens: dict[tuple[OAuth, str], _Token] = {}  # They last as long as the function's instance, and are never stored.


def access_token(oauth: OAuth, client_secret: str, now: datetime) -> str:
    """Raises NoToken."""
    token = _tokens.get((oauth, client_secret))
    if token is None or token.renew_at <= now:
        token = _tokens[oauth, client_secret] = _new_token(oauth, client_secret, now)
    return token.value


def forget_token(oauth: OAuth, client_secret: str) -> None:
    """For a 401. Salesforce does not say when its tokens expire, so that is the only sign."""
    _tokens.pop((oauth, client_secret), None)


def _new_token(oauth: OAuth, client_secret: str, now: datetime) -> _Token:
    form = {"grant_type": "client_credentials", "client_id": oauth.client_id, "client_secret": client_secret}
    form |= {"scope": oauth.scope} if oauth.scope else {}
    try:
        answer = request(oauth.token_url, _HEADERS, _TIMEOUT_SECONDS, urlencode(form).encode())
    except NoAnswer as error:
        raise NoToken(f"its token endpoint gave no token: {error}") from None
    fields: dict[str, Any] = {}
    with suppress(ValueError, TypeError, RecursionError):
        fields |= json.loads(answer.body)
    if answer.status != HTTPStatus.OK:
        code = f" ({fields['error']})" if fields.get("error") in _ERRORS else ""
        raise NoToken(f"its token endpoint answered {answer.status}{code}")
    value, seconds = fields.get("access_token"), str(fields.get("expires_in"))
    if not (isinstance(value, str) and re.fullmatch(r"[!-~]+", value)):
        raise NoToken("its token endpoint answered with no access_token")
    is_stated = re.fullmatch(r"[0-9]{1,9}", seconds)
    return _Token(value, now + timedelta(seconds=int(seconds)) - _MARGIN if is_stated else END_OF_TIME)
