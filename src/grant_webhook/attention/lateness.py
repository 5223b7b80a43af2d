"""Tells an event that is merely late from one that shows its resource to be stuck, behind a restart or a mistake."""

from datetime import datetime, timedelta
from typing import NamedTuple

from grant_webhook.attention.causes import RELEASE, SEND_ONE, Remedy, dismissal, remedy
from grant_webhook.aws.notices import Notice
from grant_webhook.aws.stack import Stack
from grant_webhook.events import order
from grant_webhook.events.event import EventMetadata, Origin, StoredEvent
from grant_webhook.events.lifecycle import State
from grant_webhook.events.order import NOTHING_SENT, Turn, Watermark, sequence_position
from grant_webhook.gate.source import Source
from grant_webhook.gate.times import from_iso, sortable

_CLOCK_ERROR = timedelta(days=1)  # A date that is further ahead of its arrival is a mistake.
_USUAL_DELAY = timedelta(hours=1)
_NUMBERS_READ = 25


class Age(NamedTuple):
    """How a late event compares with the one that went ahead of it. One that is merely late is the older."""

    is_not_older: bool = False
    is_newer: bool = False  # By its date, or because it arrived long after.
    is_dated_later: bool = False


def compare_ages(notice: Notice, own: EventMetadata, watermark: Watermark, source: Source | None) -> Age:
    """The notice says what was ahead when the event came. If that has since been retracted, the watermark does."""
    position, *ahead = notice.detail.split() or [""]
    if not ahead or position > watermark.position:
        ahead = [watermark.positions.get(order_by, NOTHING_SENT) for order_by in ("time", "none")]
    may_restart = own.order_by == watermark.era.order_by == "sequence" and (source is None or source.order.restarts)
    is_dealt_with = own.left_behind or sortable(own.arrived_at) <= watermark.era.restart.released_at
    if not may_restart or is_dealt_with or own.amends or NOTHING_SENT in ahead:
        return Age()
    their_time, their_arrival = (from_iso(position[: position.index("Z") + 1]) for position in ahead)
    theirs, ours = _credible(their_time, their_arrival), _credible(from_iso(own.occurred_at), own.arrived_at)
    # Some senders give every event of an award one date.
    came_long_after = own.origin == Origin.SENDER and own.arrived_at - their_arrival > _USUAL_DELAY
    return Age(ours >= theirs, ours > theirs or came_long_after, own.is_dated and ours > theirs)


def remedies_if_stuck(stack: Stack, event: StoredEvent, watermark: Watermark, age: Age) -> tuple[Remedy, ...]:
    """One for each thing that may have happened. There is none if the event is merely late."""
    own, is_late = event.metadata, order.turn_of(event.metadata, watermark) is Turn.LATE
    if not own.left_behind and order.is_stranded(own, watermark) and (event.was_sent or not is_late):
        name = order.era_of(own, watermark).mistake
        how = "--restart" if name is None else f"--mistake {name if name.isdecimal() else 'ITS_ID'}"
        return (remedy("A release did not finish", RELEASE % how),)
    if not (is_late and age.is_not_older):
        return ()
    number, highest = own.sequence or 0, int(watermark.position)
    span = sequence_position(number), sequence_position(highest if highest - number <= _NUMBERS_READ else number)
    found = (one for one in stack.inbox.between(own.group, *span) if one.key != own.key and not one.metadata.amends)
    others = [one for one in found if _is_of_this_run(one, watermark)]
    twins = (one for one in others if one.metadata.sequence == number and not one.metadata.ignored)
    is_reused = number == highest or any(one.metadata.arrived_at < own.arrived_at or not one.was_late for one in twins)
    is_complete = len({one.metadata.sequence for one in others} - {number, highest}) == highest - number - 1
    fills_a_gap = not is_reused and any(place < span[0] for place, _ in watermark.trail)
    if not is_reused and (not age.is_newer or (is_complete and (fills_a_gap or not age.is_dated_later))):
        return ()
    remedies = [] if fills_a_gap else [remedy("If the sender has started to count again", RELEASE % "--restart")]
    if not is_reused or number == highest:
        remedies.append(remedy(f"If it sent sequence {highest} by mistake", RELEASE % f"--mistake {highest}"))
    # The dismissal comes first, since an event is not listed while it is being sent.
    sending = () if event.was_sent else (SEND_ONE,)
    return (*remedies, remedy("If the event was only late", dismissal("only late", alone=True), *sending))


def _is_of_this_run(event: StoredEvent, watermark: Watermark) -> bool:
    """A restart leaves the old events behind before it begins its era, and may be interrupted between the two."""
    if event.metadata.left_behind:
        return not watermark.era.restart.leaves_behind(event.metadata)
    return event.state is not State.RETRACTED


def _credible(time: datetime, arrival: datetime) -> datetime:
    return arrival if time - arrival > _CLOCK_ERROR else time
