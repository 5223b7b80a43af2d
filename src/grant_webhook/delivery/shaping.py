"""Which events a destination takes, and the body that it gets: its `types`, `when`, `body` and `record`."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple
from urllib.parse import urlencode

import jiter

from grant_webhook.events.message import Message
from grant_webhook.gate.mapping.expressions import Evaluator, matches
from grant_webhook.gate.outcome import Refusal
from grant_webhook.gate.source import Destination

_RECORD = (
    r"[A-Za-z0-9_-]{1,200}"  # So that no sender's text can change where a request goes. Escaping would leave `..`.
)


class Post(NamedTuple):
    body: bytes
    record: str | None


class Unshapable(ValueError):
    """An expression failed on an event. The text names its key, and quotes nothing of the event."""


def takes_type(destination: Destination, event_type: str) -> bool:
    return not destination.types or matches(destination.types, event_type)


def takes(destination: Destination, message: Message, read_payload: Callable[[], bytes]) -> bool:
    if not takes_type(destination, message.event_type):
        return False
    try:
        return not destination.when or Evaluator().holds(destination.when, _document(message, read_payload()))
    except Refusal as refusal:
        raise Unshapable(f"destinations.{destination.name}.when: {refusal.detail}") from None


def shape(destination: Destination, message: Message, payload: bytes) -> Post:
    if not (destination.body or destination.record):
        return Post(message.to_json(payload), None)
    document = _document(message, payload)
    record = _value(destination, "record", document) if destination.record else None
    if destination.record and not (type(record) in (str, int) and re.fullmatch(_RECORD, str(record))):
        raise Unshapable(f"destinations.{destination.name}.record must give letters, digits, - and _: use hash()")
    record = None if record is None else str(record)
    if not destination.body:
        return Post(message.to_json(payload), record)
    body = _value(destination, "body", document | {"record": record})
    return Post(_as_form(destination, body) if destination.form else jiter.to_json(body), record)


def preview(destination: Destination, message: Message, payload: bytes) -> str:
    if not takes(destination, message, lambda: payload):
        return (
            f"nothing: its `{'when' if takes_type(destination, message.event_type) else 'types'}` leaves this event out"
        )
    body, record = shape(destination, message, payload)
    return f"for the record {record}, {body.decode()}" if record else body.decode()


def _value(destination: Destination, key: str, document: dict[str, Any]) -> Any:
    try:
        value = Evaluator().first([getattr(destination, key)], document)
    except Refusal:  # It would quote the whole expression.
        raise Unshapable(f"destinations.{destination.name}.{key} met a value of the wrong type") from None
    if value is None:
        advice = "mend it, or use `when` to leave such events out"
        raise Unshapable(f"destinations.{destination.name}.{key} gave null for this event: {advice}")
    return value


def _as_form(destination: Destination, body: Any) -> bytes:
    """Text goes as it is, and any other value as JSON. A field that is null is left out."""
    if not isinstance(body, dict):
        raise Unshapable(f"destinations.{destination.name}.body must give an object, since it is sent as a form")
    fields = {
        name: one if isinstance(one, str) else jiter.to_json(one) for name, one in body.items() if one is not None
    }
    return urlencode(fields).encode()


def _document(message: Message, payload: bytes) -> dict[str, Any]:
    """It has even the flags that a message leaves out when they are false, so that each can serve as a condition."""
    exact = {
        "money": message.money and message.money.exactly(),
        "payload": jiter.from_json(payload, float_mode="lossless-float"),
    }
    return message.model_dump(mode="json") | exact
