"""What stands beside a total: everything that is known to be able to change it."""

from enum import StrEnum
from typing import NamedTuple

from grant_webhook.events.entry import Reading
from grant_webhook.events.event import Origin, StoredEvent
from grant_webhook.events.lifecycle import State
from grant_webhook.events.money import rules_digest
from grant_webhook.gate.source import Source


class Why(StrEnum):
    """Each is a heading, for a reader who knows nothing of the stack. They are shown in this order."""

    PROBLEM = "Open problems"
    UNREADABLE = "Not counted, because the amount could not be worked out"
    IGNORED = "Not counted, because the source is set to ignore the event"
    HELD = "Not counted, because the event is on hold until somebody says whether it is a repeat"
    FAILED = "Not counted, because the event could not be sent on"
    PENDING = "Not counted, because the event has yet to be sent on"
    EXPIRED = "Not counted, because it is no longer known whether the event was a mistake"
    RETRACTED = "Not counted, because an earlier release retracted the event and did not record whether it was wrong"
    ERASED = "Not counted, because the event was erased and its amount was not kept in the ledger"
    IMPORTED = "Not counted, because the event came from a file, and has no entry until a statement gives it one"
    TIE = "Counted, but two events of the same moment disagree, so the later to arrive was taken"
    SCATTERED = "Counted, but the entry's events are about different resources, so their order is not known"
    AHEAD = "Counted, but dated more than a day after it arrived, so an export of that date can miss it"
    OLD_RULES = "Counted, but the event was erased when the rules for reading its amount were not today's"
    NO_MONEY = "Sources whose rules for money fit none of their events in this selection"
    NO_RULES = "Sources that have no rules for money, so that nothing of theirs is counted"


class Caveat(NamedTuple):
    why: Why
    source: str | None
    event_id: str | None = None
    detail: str = ""

    def __str__(self) -> str:
        name = " of ".join(filter(None, (self.event_id, self.source)))
        return ": ".join(filter(None, (name, self.detail)))


_NOT_SENT = {State.IGNORED: Why.IGNORED, State.HELD: Why.HELD, State.FAILED: Why.FAILED, State.PENDING: Why.PENDING}


def why_uncounted(source: Source, event: StoredEvent, reading: Reading) -> Why | None:
    """None if its entry counts, or if it is sure to have no place in a total. Its type must be one with money."""
    metadata, state = event.metadata, event.state_before_erasure
    if state is State.READMITTED:  # It lives on as another event.
        return None
    if state is State.RETRACTED and not event.counts:  # Unlike 0.2.0, later releases give what they retract a version.
        return Why.RETRACTED if reading.has_money and not metadata.version else None
    if reading.has_money:
        return None if event.counts and reading.entry else _NOT_SENT.get(state, Why.UNREADABLE)
    if event.state in (State.ERASED, State.DUPLICATE):
        return None if metadata.erased_under == rules_digest(source) else Why.ERASED
    return Why.IMPORTED if metadata.origin is Origin.IMPORT and not metadata.ignored else None


def why_doubtful(source: Source, event: StoredEvent, reading: Reading) -> Why | None:
    """For an event whose entry counts."""
    was_read_by_rules = event.state is State.ERASED and not event.metadata.is_ledger_entry
    if was_read_by_rules and event.metadata.erased_under != rules_digest(source):
        return Why.OLD_RULES
    return Why.AHEAD if reading.fault else None
