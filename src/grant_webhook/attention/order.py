"""Judges gaps and late events. A late one may show that its resource is stuck, behind a restart or a mistake."""

from datetime import datetime, timedelta
from typing import NamedTuple

from grant_webhook.attention.causes import (
    ENTERED_BY_HAND,
    IMPORT,
    Cause,
    Finding,
    Remedy,
    advice,
    dismissal,
    remedy,
)
from grant_webhook.attention.dismissals import about_notice
from grant_webhook.attention.inspection import Inspection
from grant_webhook.aws.notices import Notice
from grant_webhook.aws.stack import Stack
from grant_webhook.events import order
from grant_webhook.events.event import EventMetadata, Origin, StoredEvent, resource_group
from grant_webhook.events.lifecycle import SENT, State
from grant_webhook.events.order import NOTHING_SENT, Restart, Turn, Watermark, sequence_position
from grant_webhook.gate.source import Source
from grant_webhook.gate.times import from_iso, sortable
from grant_webhook.words import plural

_CLOCK_ERROR = timedelta(days=1)  # A date that is further ahead of its arrival is a mistake.
_USUAL_DELAY = timedelta(hours=1)
_NUMBERS_READ = 25  # At most this many are looked up between a late event and the highest.

_SEND_ONE = "events replay --source {source} {event}"
_RELEASE = "events release --source {source} %s {resource}"
_FOR_AN_EXPIRED_ONE = remedy("For one that has expired", "events show --source {source} {event}", ENTERED_BY_HAND)

ADVICE = {
    Cause.RESTARTED: advice(
        "event",
        "{source} sent {count} whose sequence number does not fit its date, such as a low number with a new date."
        " The application may be stuck on an old state. What happened?",
    ),
    Cause.WITHHELD: advice(
        "late event",
        "We withheld {count} of {source} that the application may need.",
        remedy("", "events replay --source {source} --state superseded"),
    ),
    Cause.GAP: advice(
        "gap",
        "Some events of {source} never arrived: it has {count} in its numbering. Missing: {details}. Each event that is"
        " named below came just after a gap. Ask the sender to send the missing ones again, or import them.",
        remedy("With the sender's export", f"{IMPORT} --late"),
        remedy("If the sender skipped those numbers", dismissal("the sender skipped them", alone=True)),
    )._replace(repeated="{detail} (in {count:,} resources)"),
}


class _Age(NamedTuple):
    """How a late event compares with the one that overtook it. If it is merely late, it is the older."""

    is_not_older: bool = False
    is_newer: bool = False  # By its date, or because it arrived long after.
    is_dated_later: bool = False


def late(inspection: Inspection, notice: Notice, event: StoredEvent | None, watermark: Watermark) -> Finding | None:
    withheld, source = about_notice(notice, Cause.WITHHELD), inspection.described.get(notice.source)
    if event is None:
        was_sent = source is not None and source.order.late != "withhold"
        return None if was_sent else withheld._replace(remedies=(_FOR_AN_EXPIRED_ONE,))
    own = event.metadata
    if not event.was_late:
        return None
    age = _compare_ages(notice, own, watermark, source)
    if remedies := _remedies_if_stuck(inspection.stack, event, watermark, age):
        return withheld._replace(cause=Cause.RESTARTED, remedies=remedies)
    # A late event that tells nothing new is no problem, unless its source asks for every late event.
    is_the_latest = own.is_dated and order.position_of(own, "time") > watermark.positions.get("time", NOTHING_SENT)
    is_outdated = own.withhold_late and order.is_outdated(own, watermark) and not (age.is_dated_later or is_the_latest)
    return None if event.was_sent or is_outdated else withheld


def backdated(stack: Stack, notice: Notice, event: StoredEvent, watermark: Watermark) -> Finding | None:
    """Judge an event that has the highest sequence so far, and an earlier date than a lower one.

    Say that 1 of June was sent, and then 9 of May arrives. The sender may have restarted at 1, and 9 is then an old
    event. The finding names 1 first, since a release starts the new sequence at the first event named.
    """
    own = event.metadata
    if event.state not in SENT or not _is_of_this_run(event, watermark):
        return None
    lower = (one for one in stack.inbox.between(own.group, "0", own.position) if _is_of_this_run(one, watermark))
    ours = (one.metadata for one in lower if not (one.metadata.amends or one.metadata.ignored))
    later = (one for one in ours if order.age(one)[0] > order.age(own)[0])
    if not (first := min(later, key=order.age, default=None)):
        return None
    remedies = (
        remedy("If the sender has started to count again", _RELEASE % "--restart"),
        remedy(f"If it sent sequence {own.sequence} by mistake", _RELEASE % f"--mistake {own.sequence}"),
        remedy(
            "If the number is right, and the event just has an early date",
            dismissal("its date is only earlier", alone=True),
        ),
    )
    return about_notice(notice, Cause.RESTARTED)._replace(event_ids=(first.event_id, own.event_id), remedies=remedies)


def _compare_ages(notice: Notice, own: EventMetadata, watermark: Watermark, source: Source | None) -> _Age:
    """Compare a late event with the event that overtook it.

    The notice has that event's date and arrival. If that event has since been retracted, the watermark's are used.
    """
    position, *ahead = notice.detail.split() or [""]
    if not ahead or position > watermark.position:
        ahead = [watermark.positions.get(order_by, NOTHING_SENT) for order_by in ("time", "none")]
    may_restart = own.order_by == watermark.era.order_by == "sequence" and (source is None or source.order.restarts)
    is_dealt_with = (
        order.is_left_behind(own, watermark) or sortable(own.arrived_at) <= watermark.era.restart.released_at
    )
    if not may_restart or is_dealt_with or own.amends or NOTHING_SENT in ahead:
        return _Age()
    their_time, their_arrival = map(order.time_of, ahead)
    theirs, ours = _credible(their_time, their_arrival), _credible(from_iso(own.occurred_at), own.arrived_at)
    # Some senders give every event of an award one date.
    came_long_after = own.origin is Origin.SENDER and own.arrived_at - their_arrival > _USUAL_DELAY
    return _Age(ours >= theirs, ours > theirs or came_long_after, own.is_dated and ours > theirs)


def _remedies_if_stuck(stack: Stack, event: StoredEvent, watermark: Watermark, age: _Age) -> tuple[Remedy, ...]:
    """Return a remedy for each thing that may have made this event late: a restart, a mistake, or a mere delay.

    Return none if a delay explains it. So 4 after 5 asks nothing, if 4 is dated before 5 and no other 4 has come.
    """
    own, is_late = event.metadata, order.turn_of(event.metadata, watermark) is Turn.LATE
    if (
        not order.is_left_behind(own, watermark)
        and order.awaits_release(own, watermark)
        and (not is_late or (event.was_sent and not _is_replaced(stack, own, watermark)))
    ):
        mistake, how = order.era_of(own, watermark).mistake, "--restart"
        if mistake is not None:
            how = f"--mistake {mistake if mistake.isdecimal() else 'ITS_ID'}"
        return (remedy("A release did not finish", _RELEASE % how),)
    if not (is_late and age.is_not_older):
        return ()
    number, highest = own.sequence or 0, int(watermark.position)
    first, last = sequence_position(number), sequence_position(highest if highest - number <= _NUMBERS_READ else number)
    found = (one for one in stack.inbox.between(own.group, first, last) if one.key != own.key)
    others = [one for one in found if not one.metadata.amends and _is_of_this_run(one, watermark)]
    twins = (one for one in others if one.metadata.sequence == number and not one.metadata.ignored)
    is_reused = number == highest or any(one.metadata.arrived_at < own.arrived_at or not one.was_late for one in twins)
    has_all_between = len({one.metadata.sequence for one in others} - {number, highest}) == highest - number - 1
    fills_a_gap = not is_reused and any(position < first for position, _ in watermark.trail)
    is_explained = has_all_between and (fills_a_gap or not age.is_dated_later)
    if not is_reused and (is_explained or not age.is_newer):
        return ()
    remedies = [] if fills_a_gap else [remedy("If the sender has started to count again", _RELEASE % "--restart")]
    if not is_reused or number == highest:
        remedies.append(remedy(f"If it sent sequence {highest} by mistake", _RELEASE % f"--mistake {highest}"))
    # The dismissal comes first, since an event is not listed while it is being sent.
    sending = () if event.was_sent else (_SEND_ONE,)
    return (*remedies, remedy("If the event was only late", dismissal("only late", alone=True), *sending))


def _is_replaced(stack: Stack, own: EventMetadata, watermark: Watermark) -> bool:
    """Whether a release has sent a later event of its type. The watermark does not show one that went out late."""
    version = order.version_now(own, watermark)
    later = (one.metadata for one in stack.inbox.between(own.group, own.position) if one.state in SENT)
    return any(one.event_type == own.event_type and (one.version or "") > version for one in later)


def _is_of_this_run(event: StoredEvent, watermark: Watermark) -> bool:
    return event.state is not State.RETRACTED and not order.is_left_behind(event.metadata, watermark)


def _credible(time: datetime, arrival: datetime) -> datetime:
    return arrival if time - arrival > _CLOCK_ERROR else time


def gap(stack: Stack, notice: Notice, after: StoredEvent | None, watermark: Watermark) -> Finding | None:
    """Say which numbers of a gap are still missing. `after` is the event that came just after the gap.

    An event fills its number in any state but retracted. One from the other side of a restart does not.
    """
    first, last = map(int, notice.detail.split("-"))
    group = resource_group(notice.source, notice.resource_id or "")
    found = list(stack.inbox.between(group, sequence_position(first), sequence_position(last + 1)))
    after = after or next((one for one in found if one.metadata.sequence == last + 1), None)  # 0.2.0 named none.
    if after and after.state is State.RETRACTED:
        return None

    def run_of(event: StoredEvent) -> Restart:
        number = order.era_number(event.metadata.version) or order.era_of(event.metadata, watermark).number
        return next((era.restart for era in reversed(watermark.eras) if era.number <= number), Restart())

    own_run = run_of(after) if after else watermark.era.restart
    genuine = (one for one in found if one.state is not State.RETRACTED)
    numbers = {one.metadata.sequence for one in genuine if run_of(one) == own_run} - {last + 1}
    missing = last - first + 1 - len(numbers)
    if not missing:
        return None
    detail = str(first) if first == last else f"{plural(missing, 'number')} from {first} to {last}"
    return about_notice(notice, Cause.GAP)._replace(detail=detail, event_ids=(after.key.event_id,) if after else ())
