"""The message that an application gets, and the five fields that every sender's event is mapped to."""

import json
from datetime import datetime
from decimal import Decimal, InvalidOperation
from enum import StrEnum
from hashlib import sha256
from typing import Annotated, Any, Literal, Self

from jiter import LosslessFloat
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer, WithJsonSchema

from grant_webhook.events.entry import Entry
from grant_webhook.events.event import StoredEvent
from grant_webhook.gate.formats.json import with_payload
from grant_webhook.gate.limits import MAX_ID_CHARACTERS, MAX_SEQUENCE
from grant_webhook.gate.mapping import fields
from grant_webhook.gate.times import iso

Identifier = Annotated[str, Field(min_length=1, max_length=MAX_ID_CHARACTERS), BeforeValidator(fields.identifier)]
SequenceNumber = Annotated[int, Field(ge=0, le=MAX_SEQUENCE), BeforeValidator(fields.sequence)]
Moment = Annotated[
    datetime,
    BeforeValidator(lambda value: fields.moment(value)),  # noqa: PLW0108 - pydantic would fill a second parameter
    PlainSerializer(iso, when_used="json"),
    WithJsonSchema({"type": "string", "format": "date-time"}),
]
Amount = Annotated[Decimal, WithJsonSchema({"type": "number"})]


class EventType(StrEnum):
    """The types of the `grant` preset. Other sources have their own, as plain strings."""

    AWARD_STATUS_CHANGED = "award_status_changed"
    SUBMISSION_RECEIVED = "submission_received"
    DEADLINE_UPDATED = "deadline_updated"
    PAYMENT_MADE = "payment_made"


class CanonicalEvent(BaseModel):
    """The five fields that every sender's event is mapped to."""

    model_config = ConfigDict(frozen=True)

    event_id: Identifier
    event_type: Annotated[EventType | str, Field(union_mode="left_to_right")]
    occurred_at: Moment
    sequence: SequenceNumber | None
    resource_id: Identifier | None


def exact_json(text: str | bytes) -> Any:
    """Parse JSON with fractions as `Decimal`, so that sums of money stay exact."""
    return json.loads(text, parse_float=_exact_number)


def _exact_number(text: str) -> Decimal:
    try:
        return Decimal(text)
    except InvalidOperation:  # The exponent has over 18 digits, so the number is as good as infinite, or zero.
        return Decimal(float(text))


class Money(BaseModel):
    """How one entry of the ledger now stands. For each source and id, keep the one with the highest version."""

    model_config = ConfigDict(frozen=True)

    id: str
    date: str = Field(description="A day, or a time with the offset of the stack's TimeZone.")
    currency: str = Field(pattern=r"^[A-Z]{3}$")
    amount: Amount = Field(description="In major units, before fees. It is 0 while a payment is pending, or failed.")
    refunded: Amount
    net: Amount = Field(description="The amount less what was refunded. A total is the sum of these.")

    @classmethod
    def of(cls, entry: Entry | None) -> Self | None:
        return cls(**entry._asdict(), net=entry.net) if entry else None

    def exactly(self) -> dict[str, Any]:
        """For JSON, in which each amount is a number with all its digits."""
        return {name: LosslessFloat(f"{one:f}".encode()) if isinstance(one, Decimal) else one for name, one in self}


class Message(CanonicalEvent):
    """One event of one source, as a consumer receives it."""

    schema_version: Literal[1]
    source: str
    received_at: Moment
    version: str | None = Field(
        default=None,
        pattern=r"^[0-9]{60}$",
        description="Keep the message with the highest. An equal one replaces. 0.2.0 and earlier sent none.",
    )
    late: bool = Field(description="A later event of this resource has already been sent.")
    replay: bool = Field(description="An operator sent this event, perhaps not for the first time.")
    tie: bool = Field(default=False, description="It has the same time as the event before it, and may be the older.")
    imported: bool = Field(default=False, description="An operator took it from a file. The sender did not sign it.")
    amends: str | None = Field(default=None, description="The first id of the event that this is a new version of.")
    money: Money | None = Field(default=None, description="Its entry in the ledger, if it records money.")
    payload: dict[str, Any] | None = Field(description="The sender's event; null if too large for SQS.")
    payload_ref: str | None = Field(default=None, description="The s3:// address of a payload that is null.")

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Read a message's body."""
        return cls.model_validate(exact_json(text))

    @classmethod
    def of(cls, event: StoredEvent) -> Self:
        """The message for a stored event, without its payload."""
        flags = {"late": event.late, "replay": event.is_replay, "tie": event.tie}
        fields = event.metadata._asdict() | flags | {"imported": event.metadata.is_imported}
        return cls.model_validate(
            fields | {"schema_version": 1, "money": Money.of(event.metadata.money), "payload": None}
        )

    @property
    def idempotency_key(self) -> str:
        """The same for every repeat and replay of this event, and for no other event."""
        return sha256(f"{self.source}/{self.event_id}".encode()).hexdigest()

    def to_json(self, payload: bytes = b"null") -> bytes:
        """The body to send. The payload goes in as the sender wrote it, so that no digit changes."""
        fields = self.model_dump(mode="json", exclude={"payload"}, exclude_defaults=True)
        fields |= {"money": self.money.exactly()} if self.money else {}
        return with_payload(dict.fromkeys(("schema_version", "source")) | fields, payload)
