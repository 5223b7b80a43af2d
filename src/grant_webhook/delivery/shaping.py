"""Which events a destination takes, and the body that it gets: its `types`, `when` and `body`."""

from collections.abc import Callable
from typing import Any

import jiter

from grant_webhook.events.message import Message
from grant_webhook.gate.mapping.expressions import Evaluator, matches
from grant_webhook.gate.outcome import Refusal
from grant_webhook.gate.source import Destination


class Unshapable(Exception):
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


def shape(destination: Destination, message: Message, payload: bytes) -> bytes:
    if not destination.body:
        return message.to_json(payload)
    key = f"destinations.{destination.name}.body"
    try:
        body = Evaluator().first([destination.body], _document(message, payload))
    except Refusal:  # It would quote the whole expression.
        raise Unshapable(f"{key} met a value of the wrong type") from None
    if body is None:
        raise Unshapable(f"{key} gave null")
    return jiter.to_json(body)


def preview(destination: Destination, message: Message, payload: bytes) -> str:
    if takes(destination, message, lambda: payload):
        return shape(destination, message, payload).decode()
    return f"nothing: its `{'when' if takes_type(destination, message.event_type) else 'types'}` leaves this event out"


def _document(message: Message, payload: bytes) -> dict[str, Any]:
    """It has even the flags that a message leaves out when they are false, so that each can serve as a condition."""
    exact = {
        "money": message.money and message.money.exactly(),
        "payload": jiter.from_json(payload, float_mode="lossless-float"),
    }
    return message.model_dump(mode="json") | exact
