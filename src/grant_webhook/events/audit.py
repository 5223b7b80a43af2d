"""The audit trail: one log line for each decision. No line holds a value from a payload."""

import logging
from enum import StrEnum
from hashlib import sha256
from traceback import walk_tb
from typing import Any

from grant_webhook.gate.outcome import Outcome
from grant_webhook.gate.request import Envelope
from grant_webhook.gate.times import iso

CONTROL = "NIST_SP_800-53_AU-2"

logger = logging.getLogger("grant_webhook")


class Action(StrEnum):
    """What an audit line records, other than the `Outcome` that a sender was told."""

    # Changes of an event's state. `lifecycle.TRANSITIONS` says which is which.
    QUEUED = "QUEUED"
    LOADED = "LOADED"
    SUPERSEDED = "SUPERSEDED"
    HELD = "HELD"
    MATCHED = "MATCHED"
    ARCHIVED = "ARCHIVED"
    FAILED = "FAILED"
    PARTLY_SPLIT = "PARTLY_SPLIT"
    SPLIT = "SPLIT"
    ABANDONED = "ABANDONED"
    REPLAY_REQUESTED = "REPLAY_REQUESTED"
    RETRY_REQUESTED = "RETRY_REQUESTED"
    RETRACTED = "RETRACTED"
    READMITTED = "READMITTED"
    ERASED = "ERASED"

    # The background functions.
    POSTPONED = "POSTPONED"
    LOST_RACE = "LOST_RACE"
    SWEPT = "SWEPT"
    NOT_SWEPT = "NOT_SWEPT"
    MONITORED = "MONITORED"
    MAILED = "MAILED"
    ERR_PUBLISH_FAILED = "ERR_PUBLISH_FAILED"

    # Deliveries to a destination.
    DELIVERED = "DELIVERED"
    DELIVERY_FAILED = "DELIVERY_FAILED"
    DELIVERY_GIVEN_UP = "DELIVERY_GIVEN_UP"
    DELIVERY_OUTRANKED = "DELIVERY_OUTRANKED"
    DELIVERY_DROPPED = "DELIVERY_DROPPED"
    DELIVERY_REQUESTED = "DELIVERY_REQUESTED"
    DELIVERY_SKIPPED = "DELIVERY_SKIPPED"

    # Dead letters.
    DEAD_LETTERED = "DEAD_LETTERED"
    NOT_KEPT = "NOT_KEPT"
    NOT_ARCHIVED = "NOT_ARCHIVED"
    DISCARDED = "DISCARDED"
    LETTER_REPLAYED = "LETTER_REPLAYED"
    LETTER_REFILED = "LETTER_REFILED"
    LETTER_ERASED = "LETTER_ERASED"

    # Other commands.
    OPERATOR_ACTION = "OPERATOR_ACTION"
    SENT_BY_OPERATOR = "SENT_BY_OPERATOR"
    MARK_RESET = "MARK_RESET"
    OBJECT_ERASED = "OBJECT_ERASED"
    SECRET_SET = "SECRET_SET"
    DISMISSED = "DISMISSED"


def trace(event_id: str) -> str:
    """Hash an event's id for use in a log filter or an object's key, where a sender's text is not safe."""
    return sha256(event_id.encode(errors="replace")).hexdigest()[:32]


def record(
    outcome: Outcome | Action,
    source: str | None,
    event_id: str | None = None,
    envelope: Envelope | None = None,
    **fields: Any,
) -> None:
    """Write an audit line. A field that is None is left out."""
    if not logger.isEnabledFor(logging.INFO):
        return
    line = {"control": CONTROL, "outcome": str(outcome), "source": source, **fields}
    if event_id is not None:
        line |= {"event_id": event_id, "trace": trace(event_id)}
    if envelope:
        line["received_at"] = iso(envelope.request.received_at)
        line["body_sha256"] = envelope.body_sha256
        line["verified_by"] = envelope.verified_by
        line["removed"] = envelope.removed or None
    logger.info("%s source=%s event_id=%r", outcome, source, event_id, extra=line)


def fault(outcome: Outcome | Action, error: Exception, source: str | None = None, **fields: Any) -> None:
    """Record an unexpected error by its type and place. Its message is left out, since it could quote a payload."""
    frames = [f"{frame.f_code.co_filename}:{line}" for frame, line in walk_tb(error.__traceback__)]
    record(outcome, source, **fields, detail=f"unexpected {type(error).__name__}", frames=frames, problem="FAULT")
