"""Which events or dead letters an operator means, and the dates and ages in which that is typed."""

from datetime import UTC, datetime, time, timedelta, tzinfo
from fnmatch import fnmatchcase
from typing import Any, NamedTuple, Self

from grant_webhook.aws.dead_letters import REASONS, ListedLetter
from grant_webhook.events.event import EventMetadata, StoredEvent
from grant_webhook.events.lifecycle import State
from grant_webhook.events.money import LONGEST_LEAD
from grant_webhook.gate.times import duration_seconds, from_iso, now
from grant_webhook.lookup.search import Sought
from grant_webhook.operations.errors import WrongCall

# A readmitted event and a split batch live on as other events, so they are listed only on request.
LISTED = tuple(state for state in State if state not in (State.READMITTED, State.SPLIT))


class Selection(NamedTuple):
    event_ids: tuple[str, ...] = ()
    source: str | None = None
    resource: str | None = None
    event_type: str | None = None  # A name, or a pattern such as `charge.*`.
    states: tuple[State, ...] = LISTED
    since: datetime | None = None
    until: datetime | None = None  # Not included.
    containing: str | None = None
    occurred_since: datetime | None = None
    occurred_until: datetime | None = None  # Not included.
    person: str | None = None
    picked: tuple[tuple[str, str], ...] = ()  # Narrows `event_ids`, which several sources may use, to these sources.
    more_sources: tuple[str, ...] = ()  # Where to look, besides the sources that the archive has.

    @classmethod
    def typed(cls, zone: tzinfo, **given: Any) -> Self:
        """From what an operator typed, under the fields' names. Dates are text, and mean days in `zone`."""
        for start, end in (("since", "until"), ("occurred_since", "occurred_until")):
            given[start], given[end] = _span(given.get(start), given.get(end), zone)
        Sought.of(given.get("containing"), given.get("person"))  # It refuses what cannot be sought.
        given["states"] = tuple(dict.fromkeys(given.get("states") or LISTED))
        return cls(**given)

    @property
    def sought(self) -> Sought | None:
        return Sought.of(self.containing, self.person)

    @property
    def is_filtered(self) -> bool:
        """Whether it asks for something that no index has, so that a listing reads more than it returns."""
        return any((self.event_type, self.sought, self.occurred_since, self.occurred_until))

    @property
    def at_any_time(self) -> Self:
        return self._replace(since=None, until=None, occurred_since=None, occurred_until=None)

    @property
    def earliest_arrival(self) -> datetime | None:
        """From when events must be read. No index has their own times, but those are seldom after their arrivals."""
        return max(filter(None, (self.since, self.occurred_since and self.occurred_since - LONGEST_LEAD)), default=None)

    def admits(self, event: StoredEvent) -> bool:
        return event.state in self.states and self.describes(event.metadata)

    def describes(self, metadata: EventMetadata) -> bool:
        """Whether an event belongs to it, leaving aside the event's state and any text that is sought."""
        return (
            self.source in (None, metadata.source)
            and (not self.event_ids or metadata.event_id in self.event_ids)
            and (not self.picked or (metadata.source, metadata.event_id) in self.picked)
            and self.resource in (None, metadata.resource_id)
            and (self.event_type == metadata.event_type or fnmatchcase(metadata.event_type, self.event_type or "*"))
            and _is_within(metadata.arrived_at, self.since, self.until)
            and _is_within(from_iso(metadata.occurred_at), self.occurred_since, self.occurred_until)
        )

    def in_words(self, zone: tzinfo) -> str:
        conditions = {
            "with the id": " or ".join(self.event_ids),
            "from": self.source,
            "about": self.resource,
            "of the type": self.event_type,
            "in the state": " or ".join(self.states) if self.states != LISTED else None,
            "that name": self.person and f'"{self.person}"',
            "that contain": self.containing and f'"{self.containing}"',
            "that arrived": _span_in_words(self.since, self.until, zone),
            "that occurred": _span_in_words(self.occurred_since, self.occurred_until, zone),
        }
        given = ", ".join(f"{words} {value}" for words, value in conditions.items() if value)
        return f"Events {given}" if given else "All events"


class DeadLetterSelection(NamedTuple):
    ids: tuple[str, ...] = ()
    source: str | None = None
    reason: str | None = None
    since: datetime | None = None
    until: datetime | None = None  # Not included.

    @classmethod
    def typed(cls, zone: tzinfo, source: str | None, reason: str | None, since: str | None, until: str | None) -> Self:
        if reason is not None and reason.upper() not in REASONS:
            raise WrongCall(f"There is no such reason. Allowed: {', '.join(REASONS)}.")
        return cls((), source, reason and reason.upper(), *_span(since, until, zone))

    def describes(self, listed: ListedLetter, arrival: datetime) -> bool:
        is_named = (not self.ids or listed.id in self.ids) and self.reason in (None, listed.reason)
        return is_named and _is_within(arrival, self.since, self.until)


def duration(text: str) -> timedelta:
    if (seconds := duration_seconds(text)) is None:
        raise WrongCall(f"{text!r} is not a duration such as 90m, 24h or 7d.")
    return timedelta(seconds=seconds)


def typed_time(text: str | None, zone: tzinfo = UTC, *, end_of_day: bool = False) -> datetime | None:
    """A date, a time or an age. Unless it has an offset, it is in `zone`, where a day may have 23 or 25 hours."""
    if text is None:
        return None
    if text.endswith(tuple("smhd")):
        return now() - duration(text)
    try:
        days = timedelta(days=1 if end_of_day and len(text) <= len("2027-01-03") else 0)
        return (from_iso(text, zone).astimezone(zone) + days).astimezone(UTC)
    except (ValueError, OverflowError):
        raise WrongCall(f"{text!r} is not a date such as 2027-01-03, an ISO 8601 time, or an age such as 7d.") from None


def _span(since: str | None, until: str | None, zone: tzinfo) -> tuple[datetime | None, datetime | None]:
    start, end = typed_time(since, zone), typed_time(until, zone, end_of_day=True)
    if start and end and start >= end:
        raise WrongCall("The span ends before it starts.")
    return start, end


def _is_within(moment: datetime, start: datetime | None, end: datetime | None) -> bool:
    return (start is None or start <= moment) and (end is None or moment < end)


def _span_in_words(start: datetime | None, end: datetime | None, zone: tzinfo) -> str | None:
    def written(moment: datetime, days_back: int = 0) -> str:
        local = moment.astimezone(zone)
        return f"{local:%Y-%m-%d %H:%M:%S}" if local.time() != time.min else str(local.date() - timedelta(days_back))

    ends = (f"from {written(start)} " if start else "") + (f"up to {written(end, days_back=1)} " if end else "")
    return f"{ends}({zone})" if ends else None
