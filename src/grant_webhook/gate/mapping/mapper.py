"""Turns a sender's own events into canonical ones, by its source's rules."""

from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from fnmatch import fnmatchcase
from functools import lru_cache
from hashlib import sha256
from typing import Any, NamedTuple, TypeVar

from grant_webhook.gate.formats.json import Document, document_of
from grant_webhook.gate.limits import MAX_BATCH_EVENTS
from grant_webhook.gate.mapping import fields
from grant_webhook.gate.mapping.expressions import Evaluator, matches
from grant_webhook.gate.outcome import Outcome, Refusal, Violation
from grant_webhook.gate.request import Request
from grant_webhook.gate.source import Source
from grant_webhook.gate.times import iso, time_zone

T = TypeVar("T")

DEFAULT_WINDOW_SECONDS = 300

# The canonical names of the two keys that have shorter ones in sources.toml.
_FIELD_OF = {"id": "event_id", "type": "event_type"}


class Event(NamedTuple):
    event_id: str
    event_type: str
    occurred_at: datetime
    sequence: int | None
    resource_id: str | None
    payload: bytes  # JSON.
    ignored: bool = False  # `event.accept` or `event.when` filters it out.
    id_is_content: bool = False  # Only its content tells it apart, so a state that returns has the same id.
    stage: int = 0  # Its type's place in `order.ties`, from 1. It orders events that have the same time.
    claimed_at: datetime | None = None  # The sender's time, if that was in the future and the arrival replaced it.

    def canonical(self) -> dict[str, Any]:
        return {
            "event_id": self.event_id,
            "event_type": self.event_type,
            "occurred_at": iso(self.occurred_at),
            "sequence": self.sequence,
            "resource_id": self.resource_id,
        }


def map_events(
    source: Source, request: Request, document: Document, window_seconds: float | None = None
) -> tuple[list[Event], list[str]]:
    """Return the valid events, of which there is at least one, and what was wrong with the others."""
    mapper = Mapper(source, request, document, window_seconds)
    batch = mapper.split()
    if not isinstance(batch, list):
        return [mapper.event(batch)], []
    if len(batch) > MAX_BATCH_EVENTS:
        raise Refusal(Outcome.ERR_CONTRACT_VIOLATION, f"the batch has more than {MAX_BATCH_EVENTS} events")
    if not batch:
        return [mapper.ignored(document, "empty_batch")], []

    events, faults = [], []
    for number, value in enumerate(batch, start=1):
        try:
            events.append(mapper.event(document_of(value)))
        except Refusal as refusal:
            faults.append(f"event {number}: {refusal.detail}")
    if not events:
        raise Refusal(Outcome.ERR_CONTRACT_VIOLATION, summary(faults))
    return events, faults


def summary(faults: list[str]) -> str:
    shown = 5
    more = [f"and {len(faults) - shown} more"] if len(faults) > shown else []
    return "; ".join(faults[:shown] + more)


def stand_in_id(document: Document) -> str:
    """Return the id under which an ignored event is kept if it has none of its own."""
    return sha256(document.text).hexdigest()[:32]


@lru_cache(maxsize=1024)
def _stage(ties: tuple[str, ...], senders_type: str) -> int:
    """Return the place of the matching pattern that has the most characters of its own."""
    matching = [pattern for pattern in ties if fnmatchcase(senders_type, pattern)]
    if not matching:
        return 0
    return ties.index(max(matching, key=lambda pattern: (len(pattern.replace("*", "")), "*" not in pattern))) + 1


class Mapper:
    """Reads the events of one request."""

    def __init__(self, source: Source, request: Request, document: Document, window_seconds: float | None) -> None:
        self._evaluator = Evaluator(request, document.value, source.event)
        self._source = source
        self._rules = source.event
        self._document = document
        self._received_at = request.received_at
        self._window_seconds = source.timestamp.window_seconds or window_seconds or DEFAULT_WINDOW_SECONDS

    def split(self) -> Document | list[Any]:
        """Return the body's only event, or the members of its batch."""
        if not (expression := self._source.body.batch):
            return self._document
        try:
            batch = self._evaluator.first([expression], self._document.value)
        except Refusal as refusal:
            raise Violation("body.batch", refusal.detail) from None
        if isinstance(batch, dict):
            return document_of(batch)
        if not isinstance(batch, list):
            raise Violation("body.batch", f"the body has no list of events at {expression}")
        return batch

    def event(self, document: Document) -> Event:
        value = document.value
        if not isinstance(value, dict):
            raise Violation("body.batch", "an event must be a JSON object")
        try:
            senders_type = self._required("type", fields.identifier, value)
            event_type = self._rules.rename.get(senders_type, senders_type)
            if not self._is_wanted(event_type, value):
                return self.ignored(document, event_type)
            return self._accepted(document, event_type, senders_type)
        except Violation as violation:
            violation.event_id = self._if_sound("id", fields.identifier, value)
            raise

    def ignored(self, document: Document, event_type: str) -> Event:
        """Map an unwanted event, which need not have the fields of the wanted ones."""
        value = document.value
        event_id, resource_id = self.ids(value)
        return Event(
            event_id or stand_in_id(document),
            event_type,
            self._if_sound("occurred_at", self._moment, value) or self._received_at,
            self._if_sound("sequence", fields.sequence, value),
            resource_id,
            document.text,
            ignored=True,
        )

    def ids(self, value: Any) -> tuple[str | None, str | None]:
        """Return the event's id and its resource's, each None if it is missing or invalid."""
        return self._if_sound("id", fields.identifier, value), self._if_sound("resource_id", fields.identifier, value)

    def _is_wanted(self, event_type: str, value: Any) -> bool:
        rules = self._rules
        if rules.accept and not matches(rules.accept, event_type):
            return False
        try:
            return not rules.when or self._evaluator.holds(rules.when, value)
        except Refusal as refusal:
            raise Violation("event.when", refusal.detail) from None

    def _accepted(self, document: Document, event_type: str, senders_type: str) -> Event:
        order, value, arrival = self._source.order, document.value, self._received_at
        event_id = self._required("id", fields.identifier, value)
        is_hashed = self._evaluator.read_content and not self._evaluator.read_clock
        occurred_at = self._required("occurred_at", self._moment, value)
        is_undated = self._evaluator.read_clock
        ordering = self._required if order.by == "sequence" else self._optional
        sequence = ordering("sequence", fields.sequence, value)
        resource_id = ordering("resource_id", fields.identifier, value)

        # A time in the future would make every later event of the resource look late.
        is_ahead = resource_id and sequence is None and (occurred_at - arrival).total_seconds() > self._window_seconds
        return Event(
            event_id,
            event_type,
            arrival if is_ahead else occurred_at,
            sequence,
            resource_id,
            document.text,
            id_is_content=is_hashed and is_undated and sequence is None,
            stage=_stage(order.ties, senders_type) if order.ties else 0,
            claimed_at=occurred_at if is_ahead else None,
        )

    def _moment(self, value: object) -> datetime:
        return fields.moment(value, time_zone(self._rules.timezone))

    def _optional(self, key: str, read: Callable[[Any], T], value: Any) -> T | None:
        """Read the field that `event.KEY` describes."""
        try:
            found = self._evaluator.first(getattr(self._rules, key), value)
            return None if found is None or found == "" else read(found)
        except Refusal as refusal:
            raise Violation(f"event.{key}", refusal.detail) from None
        except ValueError as error:
            raise Violation(f"event.{key}", f"{_FIELD_OF.get(key, key)} {error}") from None

    def _required(self, key: str, read: Callable[[Any], T], value: Any) -> T:
        found = self._optional(key, read, value)
        if found is None:
            paths = getattr(self._rules, key)
            state = "missing" if self._evaluator.first(paths, value) is None else "empty"
            cause = f"{_FIELD_OF.get(key, key)} is {state} (looked for {', '.join(paths)})"
            raise Violation(f"event.{key}", cause, is_absent=True)
        return found

    def _if_sound(self, key: str, read: Callable[[Any], T], value: Any) -> T | None:
        with suppress(Violation):
            return self._optional(key, read, value)
        return None
