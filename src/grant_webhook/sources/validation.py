"""Finds the mistakes in a source or a destination that checking each key's type would miss."""

import re
import string
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

from grant_webhook.gate.auth.signed_content import PLACEHOLDERS, unknown_placeholders
from grant_webhook.gate.auth.verification import method_named
from grant_webhook.gate.mapping.expressions import (
    REQUEST_FUNCTIONS,
    Evaluator,
    calls,
    functions_called,
    matches,
    members_read,
    syntax_tree,
)
from grant_webhook.gate.redaction import credential_names
from grant_webhook.gate.request import HEADER_NAMES
from grant_webhook.gate.source import SOURCE_NAME, Auth, Destination, Source
from grant_webhook.gate.times import time_zone
from grant_webhook.words import choose_from

_PATH = r"([^.]+(\.[^.]+)*)?"
# Left over from a preset of another method, most keys of `auth` are harmless. These would seem to protect something.
_ONLY_FOR_METHODS = {
    ("hmac", "public_key"): ("key", "key_prefix"),
    ("token",): ("field",),
    ("certificate", "jwt"): ("key_urls",),
    ("jwt",): ("issuers", "audience", "claims", "secret_claim"),
}
_QUOTING = """Quote a name with spaces or hyphens as "Award ID", a text as 'paid', and a number as `100`."""
_LOOK_ALIKES = "[\u00a0\u2018\u2019\u201c\u201d]"
_PASTED = "It has a curly quote or a no-break space: type it again in plain text."
_FIELDS_OF_MONEY = ("id", "date", "currency", "amount", "refunded", "net")
_MAX_REORDER_SECONDS = 180
RECORD = "{record}"
LOOPBACK = ("localhost", "127.0.0.1", "::1")
_OUR_HEADERS = r"(?i)webhook-(id|timestamp|signature)|content-(type|length)|host|transfer-encoding"


def url_mistake(url: str) -> str | None:
    """Say why a URL may not be called, without quoting it: it may be a credential."""
    try:
        address = urlsplit(url)
        is_whole = address.hostname and address.port != 0 and re.fullmatch(r"[!-~]+", url)
    except ValueError:
        is_whole = False
    if not is_whole:
        return 'must be a whole URL in ASCII with no spaces, such as "https://crm.example.org/hooks".'
    if address.scheme != "https" and not (address.scheme == "http" and address.hostname in LOOPBACK):
        return "must start with https://. Plain http is for localhost only."
    if "@" in address.netloc:
        return "must not hold a user name or password."
    return None


def destination_mistakes(destination: Destination) -> Iterator[str]:
    if destination.url and (mistake := address_mistake(destination.url, destination)):
        yield f"url: {mistake}"
    if not re.fullmatch(r"[A-Za-z0-9_.-]*", destination.secret_header):
        yield 'secret_header: must be a header\'s name alone, such as "Authorization".'
    elif re.fullmatch(_OUR_HEADERS, destination.secret_header):
        yield "secret_header: every delivery sets that header itself. Choose another."
    if not all(name.strip() for name in destination.types):
        yield "types: a type cannot be empty."
    for key, statuses in (("success", destination.success), ("success_only", destination.success_only)):
        if not all(status in range(200, 500) for status in statuses):
            yield f"{key}: each must be a status from 200 to 499."
    if destination.success and destination.success_only:
        yield "success_only: lists every status that counts, so leave out success."
    for key, text in (("when", destination.when), ("body", destination.body), ("record", destination.record)):
        if text:
            yield from (f"{key}: {mistake}" for mistake in list(expression_mistakes(text)) or _misspelt_money(text))
    if destination.form and not destination.body:
        yield "form: needs a body, which gives the form's fields."
    yield from _in_its_headers(destination)
    yield from _in_its_oauth(destination)


def address_mistake(url: str, destination: Destination) -> str | None:
    """As `url_mistake`, for a destination's URL, which may have a place for its record."""
    if mistake := url_mistake(url):
        return mistake
    address = urlsplit(url)
    if re.search("[{}]", address._replace(path=address.path.replace(RECORD, "")).geturl()):
        return f"may have no braces but {RECORD}, in its path. Write any other as %7B or %7D."
    return f"has {RECORD}, so the destination needs a `record`." if RECORD in url and not destination.record else None


def _misspelt_money(text: str) -> Iterator[str]:
    """JMESPath gives null for an unknown field, so the CRM would get an empty amount."""
    for name in members_read("money", syntax_tree(text)):
        if name not in _FIELDS_OF_MONEY:
            yield f"money has no field {name}. {choose_from(name, _FIELDS_OF_MONEY)}"


def _in_its_headers(destination: Destination) -> Iterator[str]:
    for name, value in destination.headers.items():
        if not (re.fullmatch(r"[A-Za-z0-9_.-]+", name) and re.fullmatch(r"[ -~]+", value)):
            yield "headers: each must have a header's name, and one line of ASCII."
        elif re.fullmatch(_OUR_HEADERS, name) or name.lower() == destination.secret_header.lower():
            yield f"headers: every delivery sets {name} itself."
        elif name.lower() == "authorization":
            yield "headers: a credential does not belong in this file. Use secret_header, or oauth."


def _in_its_oauth(destination: Destination) -> Iterator[str]:
    oauth = destination.oauth
    if any(oauth) and not (oauth.token_url and oauth.client_id):
        yield "oauth: needs both token_url and client_id."
    elif any(oauth) and (mistake := url_mistake(oauth.token_url)):
        yield f"oauth.token_url: {mistake}"
    if any(oauth) and destination.secret_header.lower() == "authorization":
        yield "secret_header: oauth sets that header itself."


def expression_mistakes(text: str, source: Source | None = None) -> Iterator[str]:
    """With no source, it is over a message or a row, and has no request to read."""
    try:
        tree = syntax_tree(text)
    except (ValueError, RecursionError):
        yield f"{text!r} is not JMESPath. {_PASTED if re.search(_LOOK_ALIKES, text) else _QUOTING}"
        return
    for call in calls(tree):
        yield from _in_call(source, call)


def source_mistakes(source: Source) -> Iterator[str]:
    for mistakes in (_in_headers, _in_auth, _in_body, _in_event, _in_expressions, _in_money, _in_delivery, _in_reply):
        yield from mistakes(source)


def _in_delivery(source: Source) -> Iterator[str]:
    order = source.order
    if not all(map(SOURCE_NAME.fullmatch, source.aliases)):
        yield "aliases: each must be written as a source's name is."
    if not source.to or len(set(source.to)) < len(source.to):
        yield 'to: must name each destination once, and at least one. "queue" is the events queue.'
    if source.expect_every and not source.expect_seconds:
        yield 'expect_every: must be a duration such as "12h" or "7d".'
    if not 0 <= (order.window_seconds or 0) <= _MAX_REORDER_SECONDS:
        yield f"order.window_seconds: must be from 0 to {_MAX_REORDER_SECONDS}."
    if order.consecutive and order.by != "sequence":
        yield 'order.consecutive: needs order.by = "sequence".'
    if len(set(order.ties)) < len(order.ties):
        yield "order.ties: must list each pattern once."


def _in_headers(source: Source) -> Iterator[str]:
    auth, timestamp = source.auth, source.timestamp
    if auth.method != "basic" and sum(map(bool, (auth.header, auth.query, auth.field))) != 1:
        yield "auth.header: set either it, auth.query or auth.field. Authentication cannot be turned off."
    numbered = r"|[\w.-]+\*" if auth.signs_request else ""
    for name, rule, pattern in (("auth", auth, HEADER_NAMES + numbered), ("timestamp", timestamp, HEADER_NAMES)):
        if rule.header and not re.fullmatch(pattern, rule.header):
            yield f'{name}.header: must be a header\'s name alone, such as "X-Signature".'
        if rule.position < 0:
            yield f"{name}.position: counts from 1."
        if rule.position and rule.prefix:
            yield f"{name}.position: set either it or {name}.prefix."
        if not rule.separators:
            yield f"{name}.separators: must hold at least one character."
    is_shared = timestamp.header and timestamp.header.lower() == auth.header.lower()
    if is_shared and not (timestamp.prefix or timestamp.position):
        yield "timestamp.prefix: set it or timestamp.position, since the signature is in the same header."
    yield from (f"timestamp.header: {mistake}" for mistake in _reading_a_credential(source, "header", timestamp.header))
    if timestamp.window_seconds < 0:
        yield "timestamp.window_seconds: must be above 0."
    if not timestamp.header and (timestamp.prefix or timestamp.position or timestamp.window_seconds):
        yield "timestamp.header: is needed, or freshness would not be checked."


def _in_auth(source: Source) -> Iterator[str]:
    auth = source.auth
    yield from method_named(auth.method).mistakes(source)
    for piece in unknown_placeholders(auth.signs):
        yield f"auth.signs: unknown placeholder {piece}. {choose_from(piece, PLACEHOLDERS)}"
    for key in (key for methods, keys in _ONLY_FOR_METHODS.items() if auth.method not in methods for key in keys):
        if getattr(auth, key) != getattr(Auth(), key):
            yield f'auth.{key}: does not apply where auth.method is "{auth.method}".'
    if any(url_mistake(url) or not url.startswith("https://") for url in auth.key_urls):
        yield "auth.key_urls: each must be a whole https:// URL, with no user name or password."
    if not re.fullmatch(_PATH, auth.field):
        yield 'auth.field: must be a field\'s name, or a path such as "data.token".'


def _in_body(source: Source) -> Iterator[str]:
    body = source.body
    if body.brackets and body.format != "form":
        yield 'body.brackets: needs body.format = "form".'
    if body.lists and body.format == "json":
        yield 'body.lists: needs body.format = "form" or "xml".'
    for key, path in (("json_field", body.quoted_field), ("base64_field", body.base64_field)):
        if not re.fullmatch(_PATH, path):
            yield f'body.{key}: must be a field\'s name, or a path such as "message.data".'
    if body.charset and not _extends_ascii(body.charset):
        yield 'body.charset: must be a charset that extends ASCII, such as "windows-1252".'
    if body.charset and not "".join((*source.redact.fields, source.auth.field)).isascii():
        yield "redact.fields: must be ASCII where body.charset is set, or they would not be found."


def _extends_ascii(charset: str) -> bool:
    """Credentials are removed from a body's bytes, which works only in such a charset."""
    try:
        return string.printable.encode().decode(charset) == string.printable
    except (LookupError, ValueError):
        return False


def _in_reply(source: Source) -> Iterator[str]:
    reply = source.reply
    if reply.status not in (0, *range(200, 300)):
        yield "reply.status: must be from 200 to 299."
    if not re.fullmatch(r"(?a)[\w.+-]+/[\w.+-]+", reply.content_type):
        yield 'reply.content_type: must be a type alone, such as "text/xml". The charset is always UTF-8.'
    elif reply.content_type != "text/plain" and reply.body is None:
        yield "reply.content_type: needs reply.body."
    if reply.answer and not reply.challenge:
        yield "reply.answer: needs reply.challenge, which says when to give it."
    for key in ("body", "query"):
        try:
            re.compile(getattr(source.probe, key))
        except re.error as error:
            yield f"probe.{key}: is not a regular expression: {error}."


def _in_event(source: Source) -> Iterator[str]:
    event, order = source.event, source.order
    if not event.id:
        yield 'event.id: is needed. If the sender has none, use "hash(@)".'
    if not event.type:
        yield "event.type: is needed. If the sender has none, use a constant: \"'submission'\"."
    if not event.occurred_at:
        yield 'event.occurred_at: cannot be empty. If the sender has none, use "arrival_time()".'
    if order.by == "sequence" and not event.sequence:
        yield 'event.sequence: is needed, since order.by is "sequence".'
    if order.by != "none" and not event.resource_id:
        yield f'event.resource_id: is needed, since order.by is "{order.by}".'
    for theirs, ours in event.rename.items():
        if not ours.strip():
            yield f'event.rename: "{theirs}" needs a new name.'
        elif matches(event.accept, theirs) and not matches(event.accept, ours) and theirs not in event.rename.values():
            yield f'event.accept: lists types after renaming. Write "{ours}" for "{theirs}".'
    try:
        time_zone(event.timezone)
    except ValueError:
        yield 'event.timezone: must be "UTC" or an IANA name, such as "America/Chicago".'


def _in_expressions(source: Source) -> Iterator[str]:
    event, reply = source.event, source.reply
    mapped = ("id", "type", "occurred_at", "sequence", "resource_id")
    optional = {"event.when": event.when, "body.batch": source.body.batch}
    optional |= {"reply.challenge": reply.challenge, "reply.answer": reply.answer}
    expressions = [(f"event.{name}", text) for name in mapped for text in getattr(event, name)]
    expressions += [(key, text) for key, text in optional.items() if text]
    for key, text in expressions:
        if mistakes := list(expression_mistakes(text, source)):
            yield from (f"{key}: {mistake}" for mistake in mistakes)
            continue
        called = functions_called(text)
        if "hmac" in called and (key != "reply.answer" or source.auth.method != "hmac"):
            yield f'{key}: hmac() is only for reply.answer, where auth.method is "hmac".'
        # With a hash, the clock tells apart pings that are all alike. Otherwise it only admits retries.
        is_by_clock = "arrival_time" in called and "hash" not in called
        if key == "event.id" and (is_by_clock or syntax_tree(text)["type"] == "literal"):
            yield f'{key}: must differ between events and survive a retry. If nothing does, use "hash(@)".'


def _in_money(source: Source) -> Iterator[str]:
    money = source.money
    expressions = {key: rule for key, rule in money._asdict().items() if rule and key != "types"}
    for key, rule in expressions.items():
        for text in [rule] if isinstance(rule, str) else rule:
            if re.fullmatch(r"[0-9.]+", text):
                yield f"money.{key}: a constant needs single quotes too: \"'{text}'\"."
            elif mistakes := list(expression_mistakes(text, source)):
                yield from (f"money.{key}: {mistake}" for mistake in mistakes)
            elif called := functions_called(text).intersection(REQUEST_FUNCTIONS) - {"arrival_time"}:
                yield f"money.{key}: cannot call {min(called)}(), since an entry is worked out from the payload alone."
    if not money.types:
        if expressions and not (source.preset and money.amount and money.currency):
            yield 'money.types: is needed, to say which events record money. "*" takes every type.'
        return
    if not money.amount:
        yield "money.amount: is needed."
    if not money.currency:
        yield "money.currency: is needed. If the sender has none, use a constant: \"'USD'\"."
    if any(re.fullmatch(r"[A-Z]{3}", text) for text in money.currency):
        yield "money.currency: names a field. For a constant, add single quotes: \"'USD'\"."
    if money.id and not (source.event.resource_id or source.preset):
        yield "money.id: needs event.resource_id, since only the events of one resource are put in order."


def _in_call(source: Source | None, call: Any) -> Iterator[str]:
    functions: dict[str, Any] = Evaluator.FUNCTION_TABLE
    name, arguments = call["value"], call["children"]
    if name not in functions:
        yield f"unknown function {name}(). {choose_from(name, functions)}"
        return
    wanted = functions[name]["signature"]
    if len(arguments) < len(wanted) or (len(arguments) > len(wanted) and not (wanted and wanted[-1].get("variadic"))):
        yield f"{name}() takes {len(wanted)} argument(s), not {len(arguments)}."
    elif source is None:
        if name in REQUEST_FUNCTIONS:
            yield f"{name}() reads a sender's request, and there is none here."
    elif name in ("header", "query"):
        if arguments[0]["type"] == "literal" and isinstance(arguments[0]["value"], str):
            yield from _reading_a_credential(source, name, arguments[0]["value"])
        else:
            yield f"{name}() takes a name in single quotes: {name}('x-event-id')."


def _reading_a_credential(source: Source, place: str, names: str) -> Iterator[str]:
    headers, parameters = credential_names(source.auth, source.redact)
    for name in names.lower().split("|"):
        if name in (headers if place == "header" else parameters):
            yield f"reads {name}, which is a credential and is removed first."
