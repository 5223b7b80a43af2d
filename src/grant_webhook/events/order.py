"""Decides whether an event is late, and gives it its version. Publishing, previews and releases all use this.

An event's *position* is its sequence, its time or its arrival, whichever its source's `order.by` names. A resource's
*watermark* is the highest position that has been sent. An event *takes its turn* when it is compared with the
watermark. If 5 has been sent, then 7 is sent and raises the watermark to 7, and a 6 that comes after it is late.

A *version* is a number that sorts by era, and then by position. An *era* is a stretch of a resource's life in which
positions can be compared. When a sender counts to 9 and starts again at 1, `events release` begins a new era, so that
the new 1 has a higher version than the old 9. Retracting a mistake, or changing `order.by`, begins one too.
"""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from itertools import pairwise
from typing import NamedTuple

from grant_webhook.events.audit import trace
from grant_webhook.events.event import EventMetadata, Mode, StoredEvent
from grant_webhook.events.lifecycle import SENT, State
from grant_webhook.gate.times import from_iso, sortable

ORDERS = ("sequence", "time", "none")
NOTHING_SENT = "-"  # Sorts before every position.

_TRAIL_LENGTH = 12
_TYPES_KEPT = 50
_YEAR_ONE = datetime.min.replace(tzinfo=UTC)
_ERA_DIGITS, _POSITION_DIGITS, _HASH_AND_REVISION_DIGITS = 5, 21, 12
_ERA_AND_POSITION = slice(_ERA_DIGITS + _POSITION_DIGITS)  # Of a version.


class Turn(StrEnum):
    IN_ORDER = "in order"
    TIE = "tie"  # It has the same time as the event before it, and nothing says which came first.
    LATE = "late"


class Restart(NamedTuple):
    """Where an operator said that a sequence started again. What comes before it, by date and then arrival, is old."""

    began_at: str = ""  # The date of the new sequence's first event.
    first: int = 0  # Its lowest number.
    ended_at: str = ""  # The date of the old sequence's last event.
    released_at: str = ""
    first_arrival: str = ""  # Of its first event. Some senders give every event of an award one date.

    def leaves_behind(self, metadata: EventMetadata) -> bool:
        """Whether an event belongs to the old sequence.

        Say that the new sequence was taken to begin at 2. A 1 that turns up later is new as well, if it is dated after
        the old sequence's end.
        """
        time, _ = own = age(metadata)
        is_a_missing_start = time > self.ended_at and (metadata.sequence or 0) < self.first
        return own < (self.began_at, self.first_arrival) and not is_a_missing_start


class Era(NamedTuple):
    number: int
    order_by: str
    # Only after a change of `order.by`: the position of the last event before it, in the new order and in the old.
    floor: str = NOTHING_SENT
    ceiling_before: str | None = None
    restart: Restart = Restart()  # The latest, which may be that of an earlier era.
    mistake: str | None = None  # The sequence or the id whose retraction began it.


class Watermark(NamedTuple):
    eras: tuple[Era, ...]
    # By each `order.by`, the position of the last event that raised it. The source may change to any of them.
    positions: Mapping[str, str] = {}
    # By receipt, the `Turn` of the last events to raise it. A retry after a crash would otherwise find them late.
    turns: tuple[tuple[str, Turn], ...] = ()
    # Its last few positions, each with the hashed id of its event. Retracting a mistake lowers it to the one before,
    # even if that event has expired.
    trail: tuple[tuple[str, str], ...] = ()
    newest: Mapping[str, str] = {}  # By hashed event type, the highest version that was sent and was not late.

    @property
    def era(self) -> Era:
        return self.eras[-1]

    @property
    def position(self) -> str:
        return self.positions.get(self.era.order_by, NOTHING_SENT)


# Positions.


def position(order_by: str, sequence: int | None, occurred_at: datetime, stage: int) -> str:
    """A position as text that sorts correctly."""
    if order_by == "sequence":
        return sequence_position(sequence or 0)
    if order_by == "time":
        return sortable(occurred_at) + (f"~{stage:03d}" if stage else "")
    return ""


def sequence_position(sequence: int) -> str:
    return f"{sequence:019d}"


def position_of(metadata: EventMetadata, order_by: str) -> str:
    """An event's position under any order. A source that sets none is ordered by arrival."""
    if order_by == "none":
        return f"{sortable(_time_in(metadata, order_by))}#{metadata.batch_index:04d}"
    return position(order_by, metadata.sequence, from_iso(metadata.occurred_at), metadata.stage)


def age(metadata: EventMetadata) -> tuple[str, str]:
    """Sorts events by date, and then by arrival."""
    return sortable(from_iso(metadata.occurred_at)), f"{sortable(metadata.arrived_at)}#{metadata.batch_index:04d}"


def is_left_behind(metadata: EventMetadata, watermark: Watermark) -> bool:
    """Whether it is of a sequence that has since started again."""
    return metadata.left_behind or (metadata.order_by == "sequence" and watermark.era.restart.leaves_behind(metadata))


def backdated_by(metadata: EventMetadata, watermark: Watermark) -> timedelta:
    """How much earlier an event is dated than the last one sent, though its sequence is the highest so far.

    Usually this is zero. If 1 of June was sent and 9 of May arrives, it is a month, and 9 may be of an old sequence.
    It is also zero if either event has no date.
    """
    time, arrival, highest = (watermark.positions.get(by, "") for by in ("time", "none", "sequence"))
    is_the_highest = metadata.order_by == "sequence" and highest and position_of(metadata, "sequence") >= highest
    is_dated = metadata.is_dated and time and time_of(time) != time_of(arrival or time)
    if not (is_the_highest and is_dated) or metadata.amends or is_left_behind(metadata, watermark):
        return timedelta()
    return max(time_of(time) - from_iso(metadata.occurred_at), timedelta())


def time_of(place: str) -> datetime:
    """The time in a position by time or by arrival."""
    return from_iso(place[: place.index("Z") + 1])


def _time_in(metadata: EventMetadata, order_by: str) -> datetime:
    """The time that orders an event. An imported row goes by its own, since it may be months older than its import."""
    is_by_arrival = order_by == "none" and not metadata.is_imported
    return metadata.arrived_at if is_by_arrival else from_iso(metadata.occurred_at)


# Versions.


def time_of_change(metadata: EventMetadata) -> datetime:
    """When an event happened, as far as its version shows. A sequence has no time, so there it is the arrival."""
    return _time_in(metadata, "time" if metadata.order_by == "time" else "none")


def version_in(era: Era, metadata: EventMetadata) -> str:
    """60 digits: the era, the position, the arrival, a hash that separates simultaneous arrivals, and a revision."""
    time = _microseconds(_time_in(metadata, era.order_by)) * 1000
    place = {"sequence": metadata.sequence or 0, "time": time + metadata.stage, "none": time}[era.order_by]
    arrival = f"{_microseconds(metadata.arrived_at):018d}{metadata.batch_index:04d}"
    id_hash = int(trace(metadata.event_id), 16) % 10**8
    return f"{era.number:0{_ERA_DIGITS}d}{place:0{_POSITION_DIGITS}d}{arrival}{id_hash:08d}0000"


def lowest_version(era: Era, metadata: EventMetadata) -> str:
    """A version above all of earlier eras, and below that of any event of this one."""
    version = version_in(era, metadata)
    return version[:_ERA_DIGITS] + version[-_HASH_AND_REVISION_DIGITS:].zfill(len(version) - _ERA_DIGITS)


def is_level(version: str, other: str) -> bool:
    """Whether two versions have the same place in the sender's order, so that only their arrival separates them."""
    return version[_ERA_AND_POSITION] == other[_ERA_AND_POSITION]


def version_now(metadata: EventMetadata, watermark: Watermark) -> str:
    """The version of an event that is sent without raising the watermark, as a late one is."""
    return version_in(era_of(metadata, watermark), metadata)


def era_number(version: str | None) -> int:
    """An event that 0.2.0 or earlier published is older than any era that a release has begun."""
    return int(version[:_ERA_DIGITS]) if version else 0


def outranking(own: str, other: str) -> str:
    """A version above `other` for an amendment: its own if its position is higher, or else the next revision."""
    return own if own[_ERA_AND_POSITION] > other[_ERA_AND_POSITION] else f"{int(other) + 1:0{len(other)}d}"


def era_of(metadata: EventMetadata, watermark: Watermark) -> Era:
    """The latest era whose range of positions holds an event, or else era 0."""
    if metadata.left_behind and metadata.version:
        return Era(era_number(metadata.version), metadata.order_by)
    ceiling = None
    for era in reversed(watermark.eras):
        own = position_of(metadata, era.order_by)
        is_older = era.order_by == "sequence" and era.restart.leaves_behind(metadata)
        if era.floor < own <= (ceiling or own) and not is_older:
            return era
        ceiling = era.ceiling_before
    return Era(0, metadata.order_by)


def is_outdated(metadata: EventMetadata, watermark: Watermark) -> bool:
    """Whether a late event tells nothing new. Status 4 does not once status 6 has been sent, but deadline 4 may."""
    newest = watermark.newest.get(_short_hash(metadata.event_type), "")
    return newest[_ERA_AND_POSITION] >= version_now(metadata, watermark)[_ERA_AND_POSITION]


def awaits_release(metadata: EventMetadata, watermark: Watermark) -> bool:
    """Whether `events release` should have sent this late event, and was interrupted before it did."""
    era = era_of(metadata, watermark)
    is_of_a_release = era.ceiling_before is None and era.number > watermark.eras[0].number
    return is_of_a_release and era_number(metadata.version) < era.number and not is_outdated(metadata, watermark)


def _microseconds(moment: datetime) -> int:
    return (moment - _YEAR_ONE) // timedelta(microseconds=1)


# Turns.


def take_turns(events: Iterable[StoredEvent], watermark: Watermark) -> tuple[list[StoredEvent], Watermark]:
    """Give one resource's sorted events their `late`, `tie` and version. Return them, and the raised watermark."""
    promised, turns, decided = dict(watermark.turns), {}, []
    previous: EventMetadata | None = None
    for event in events:
        metadata = event.metadata
        if not event.takes_a_turn:
            if event.mode is Mode.CORRECTION:
                metadata = metadata._replace(version=version_now(metadata, watermark))
                watermark = with_newest(watermark, metadata)
            decided.append(event._replace(metadata=metadata))
            continue
        watermark = in_order_of(watermark, metadata.order_by)
        turn = promised.get(event.receipt) or turn_of(metadata, watermark)
        if turn is Turn.LATE:
            metadata = metadata._replace(version=version_now(metadata, watermark))
        else:
            # Between a crash and its retry, an event with the same time may have come to stand before this one.
            if previous and _compare(metadata, position_of(previous, metadata.order_by)) is Turn.TIE:
                turn = Turn.TIE
            turns[event.receipt] = turn
            previous = metadata = metadata._replace(version=version_in(watermark.era, metadata))
            watermark = with_newest(watermark if event.receipt in promised else _raised(watermark, metadata), metadata)
        decided.append(event._replace(metadata=metadata, late=turn is Turn.LATE, tie=turn is Turn.TIE))
    return decided, watermark._replace(turns=tuple(turns.items()) or watermark.turns)


def turn_of(metadata: EventMetadata, watermark: Watermark) -> Turn:
    if is_left_behind(metadata, watermark):
        return Turn.LATE
    return _compare(metadata, watermark.positions.get(metadata.order_by, NOTHING_SENT))


def _compare(metadata: EventMetadata, highest: str) -> Turn:
    own = position_of(metadata, metadata.order_by)
    if own != highest:
        return Turn.IN_ORDER if own > highest else Turn.LATE
    if metadata.amends or metadata.order_by == "none":
        return Turn.IN_ORDER
    # Senders stamp different events with the same second, but never give them the same sequence.
    return Turn.TIE if metadata.order_by == "time" else Turn.LATE


def nothing_can_precede(metadata: EventMetadata, watermark: Watermark) -> bool:
    """Whether waiting is pointless: no sequence lies between the watermark and this event."""
    highest = watermark.positions.get("sequence")
    return metadata.order_by == "sequence" and highest is not None and (metadata.sequence or 0) <= int(highest) + 1


def gaps(decided: Iterable[StoredEvent], watermark: Watermark) -> Iterator[tuple[int, EventMetadata]]:
    """For each gap in the sequence that these events leave: its first number, and the event that follows it."""
    before = int(watermark.positions["sequence"]) if "sequence" in watermark.positions else None
    for metadata in (event.metadata for event in decided if event.takes_a_turn and not event.late):
        if metadata.order_by == "sequence" and metadata.sequence is not None:
            if before is not None and metadata.sequence > before + 1:
                yield before + 1, metadata
            before = metadata.sequence


def backdated(decided: Iterable[StoredEvent], watermark: Watermark) -> Iterator[EventMetadata]:
    """Those of these events that a sender has just sent, and that `backdated_by` finds to be dated too early."""
    for event in (event for event in decided if event.takes_a_turn):
        if event.mode is Mode.LIVE and backdated_by(event.metadata, watermark):
            yield event.metadata
        watermark = watermark if event.late else _raised(watermark, event.metadata)


# Changes of a watermark.


def _raised(watermark: Watermark, metadata: EventMetadata) -> Watermark:
    orders = (order_by for order_by in ORDERS if order_by != "sequence" or metadata.sequence is not None)
    positions = {**watermark.positions, **{order_by: position_of(metadata, order_by) for order_by in orders}}
    trail = (*watermark.trail, (position_of(metadata, watermark.era.order_by), _short_hash(metadata.event_id)))
    return watermark._replace(positions=positions, trail=trail[-_TRAIL_LENGTH:])


def in_order_of(watermark: Watermark, order_by: str) -> Watermark:
    if order_by == watermark.era.order_by:
        return watermark
    return in_a_new_era(watermark._replace(trail=()), watermark.era.number + 1, order_by)


def in_a_new_era(watermark: Watermark, number: int, order_by: str) -> Watermark:
    """Begin era `number` where the sender did not restart: `order.by` changed, or an amendment brought a higher era.

    Only an event after the highest that was sent in that order belongs to it. Earlier ones keep their versions, so
    nothing has to be sent again.
    """
    floor = watermark.positions.get(order_by, NOTHING_SENT)
    era = Era(number, order_by, floor, watermark.position, watermark.era.restart)
    return watermark._replace(eras=(*watermark.eras, era))


def restarted(watermark: Watermark, restart: Restart) -> Watermark:
    era = Era(watermark.era.number + 1, watermark.era.order_by, restart=restart)
    return Watermark((*watermark.eras, era), newest=watermark.newest)


def retracting(watermark: Watermark, name: str, mistakes: set[str], genuine: Iterable[EventMetadata]) -> Watermark:
    """Begin an era in which the watermark ignores the positions in `mistakes`.

    If 5 and then a mistaken 999 were sent, the watermark goes back to 5. It finds 5 among its own last positions or,
    if it no longer has that one, among the `genuine` events, which are those that were sent and are no mistake.
    """
    order_by = watermark.era.order_by
    era = Era(watermark.era.number + 1, order_by, restart=watermark.era.restart, mistake=name)
    trail = tuple((place, id_hash) for place, id_hash in watermark.trail if place not in mistakes)
    if watermark.position not in mistakes:
        return Watermark((*watermark.eras, era), watermark.positions, trail=trail)
    after = Watermark((*watermark.eras, era), {order_by: trail[-1][0]} if trail else {}, trail=trail)
    highest = max(genuine, key=lambda metadata: position_of(metadata, order_by), default=None)
    return _raised(after, highest) if highest and position_of(highest, order_by) >= after.position else after


def positions_named(watermark: Watermark, name: str) -> set[str]:
    """Those of the watermark's last positions that `name` stands for. It is an event's id or a sequence."""
    as_sequence = sequence_position(int(name)) if watermark.era.order_by == "sequence" and name.isdecimal() else None
    steps = (*watermark.trail, (watermark.position, ""))
    return {place for place, id_hash in steps if id_hash == _short_hash(name) or place == as_sequence}


def with_newest(watermark: Watermark, metadata: EventMetadata) -> Watermark:
    kind = _short_hash(metadata.event_type)
    newest = {**watermark.newest, kind: max(metadata.version or "", watermark.newest.get(kind, ""))}
    return watermark._replace(newest=dict(sorted(newest.items(), key=lambda pair: pair[1])[-_TYPES_KEPT:]))


def _short_hash(name: str) -> str:
    return trace(name)[:12]


# What 0.2.0 and earlier stored: events with no version, and a watermark with no eras for each order, or none at all.


def changes_of_order(history: Iterable[StoredEvent]) -> list[datetime]:
    by_arrival = sorted((event.metadata.arrived_at, event.metadata.order_by) for event in history)
    return [arrival for (_, before), (arrival, after) in pairwise(by_arrival) if before != after]


def first_version(metadata: EventMetadata, changes: Sequence[datetime], restart: Restart) -> str:
    """The version of an event that was sent without one. Each change of order before it counts as an era."""
    era = Era(1 + bisect_right(changes, metadata.arrived_at), metadata.order_by, restart=restart)
    return version_now(metadata, Watermark((era,)))


def first_watermark(history: Sequence[StoredEvent], order_by: str, old: Mapping[str, Watermark]) -> Watermark:
    """Build a resource's watermark from its events and its `old` watermarks. A new resource has neither."""
    # Leave out what `publish` has yet to see. A replay is pending too, but has a new receipt.
    history = [one for one in history if one.state is not State.PENDING or one.receipt != one.metadata.arrival]
    changes = changes_of_order(history)
    restart = old["sequence"].era.restart if "sequence" in old else Restart()
    if history:
        order_by = max(history, key=lambda event: event.metadata.arrived_at).metadata.order_by
    watermark = Watermark((Era(1 + len(changes), order_by, restart=restart),))
    on_time = (event for event in history if not (event.late or event.metadata.ignored))
    for event in sorted(on_time, key=lambda event: position_of(event.metadata, order_by)):
        metadata, state = event.metadata, event.state
        if state in SENT:
            watermark = with_newest(watermark, metadata._replace(version=first_version(metadata, changes, restart)))
        if state in SENT or (state is State.ERASED and metadata.order_by != order_by):
            watermark = _raised(watermark, metadata)
    if own := old.get(order_by):
        watermark = watermark._replace(positions=own.positions, turns=own.turns, trail=own.trail)
    known = [one.positions for one in (watermark, *old.values())]
    highest = {by: max(one[by] for one in known if by in one) for positions in known for by in positions}
    return watermark._replace(positions=highest)
