"""Reads and writes the credential and the timestamp in a header or the query, as in `t=1700000000,v1=ab12`."""

import re
from base64 import b64encode
from functools import cache
from urllib.parse import quote

from grant_webhook.gate.auth.keys import DECODERS
from grant_webhook.gate.outcome import Outcome, Refusal, bad_signature
from grant_webhook.gate.request import Request
from grant_webhook.gate.source import Auth, Timestamp
from grant_webhook.gate.times import from_iso, is_number


def signatures(auth: Auth, request: Request, most: int) -> list[bytes]:
    values = [request.parameter(auth.query) or ""] if auth.query else header_values(request, auth.header)
    texts = [entry for value in values for entry in entries(value, auth)]
    if len(texts) > most:
        raise bad_signature(f"more than {most} signature entries")
    decoded = []
    for text in texts:
        try:
            decoded.append(DECODERS[auth.encoding](text))
        except ValueError:
            continue  # Another entry may be valid.
    return decoded


def encoded(auth: Auth, signature: bytes) -> str:
    return signature.hex() if auth.encoding == "hex" else b64encode(signature).decode()


def text_after(prefix: str, auth: Auth, request: Request) -> str:
    """Return the token that follows a prefix such as `Bearer `, in any case, or nothing."""
    text = (request.parameter(auth.query) if auth.query else request.header(auth.headers)) or ""
    return text[len(prefix) :].strip() if text[: len(prefix)].lower() == prefix.lower() else ""


def with_credential(auth: Auth, request: Request, credential: str) -> Request:
    if not auth.query:
        return request._replace(headers=with_entry(request.headers, auth.headers, auth, credential))
    start = f"{quote(auth.query)}="
    others = [pair for pair in request.query.split("&") if pair and not pair.startswith(start)]
    return request._replace(query="&".join([start + quote(auth.prefix + credential, safe=""), *others]))


def header_values(request: Request, name: str) -> list[str]:
    """Return the header's value or, for a name that ends in `*`, those of every numbered header."""
    if name.endswith("*"):
        stem = name[:-1].lower()
        return [value for header, value in request.headers.items() if header.startswith(stem)]
    value = request.header(name)
    return [value] if value else []


def entries(value: str, rule: Auth | Timestamp) -> list[str]:
    """Return the parts of a value that have the rule's prefix and position, less the prefix."""
    found = [entry.strip() for entry in _entry_pattern(rule.prefix, rule.separators).findall(value)]
    return found[rule.position - 1 : rule.position] if rule.position else found


def with_entry(headers: dict[str, str], names: str, rule: Auth | Timestamp, text: str) -> dict[str, str]:
    """Add an entry to its header, which the timestamp and the signature may share."""
    name, separator = first_name(names).replace("*", "1"), rule.separators[0]
    parts = headers[name].split(separator) if name in headers else []
    index = rule.position - 1 if rule.position else len(parts)
    parts += ["-"] * (index + 1 - len(parts))
    parts[index] = rule.prefix + text
    return headers | {name: separator.join(parts)}


def first_name(names: str) -> str:
    return names.lower().split("|")[0]


@cache
def _entry_pattern(prefix: str, separators: str) -> re.Pattern[str]:
    # A prefix may itself hold a separator (`v1,`), so the value is searched and not split.
    stops = re.escape(separators)
    return re.compile(rf'(?<![^{stops}\s]){re.escape(prefix)}"?([^{stops}"]+)')


def timestamp_text(rule: Timestamp, request: Request) -> str | None:
    value = request.header(rule.header)
    if value is None or not (rule.prefix or rule.position):
        return value
    return next(iter(entries(value, rule)), None)


def age_seconds(rule: Timestamp, request: Request) -> float | None:
    """Return how long before its arrival the request was stamped, or None if that cannot be read."""
    text = timestamp_text(rule, request) or ""
    if rule.format == "iso8601":
        try:
            return (request.received_at - from_iso(text)).total_seconds()
        except ValueError:
            return None
    if not is_number(text):
        return None
    return request.received_at.timestamp() - float(text) / (1000 if rule.format == "milliseconds" else 1)


def check_freshness(rule: Timestamp, request: Request, default_window_seconds: float) -> None:
    """Refuse a request whose timestamp is too far from its arrival, either way."""
    if not rule.header:
        return
    age, window = age_seconds(rule, request), rule.window_seconds or default_window_seconds
    if age is None:
        raise Refusal(Outcome.ERR_STALE_TIMESTAMP, f"{rule.header} has no timestamp in {rule.format}")
    if not abs(age) <= window:
        side = "before" if age > 0 else "after"
        detail = f"stamped {abs(age):.6g} s {side} it arrived; the window is {window} s"
        raise Refusal(Outcome.ERR_STALE_TIMESTAMP, detail)
