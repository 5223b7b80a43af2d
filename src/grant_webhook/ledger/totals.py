"""Works out the ledger from the stored events, by the rule that an application follows.

For each source and entry, the event with the highest version says how it stands. A total is the sum of `net`.
"""

import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from datetime import datetime
from decimal import Decimal
from functools import lru_cache
from itertools import chain, groupby
from typing import Any, NamedTuple

import jiter

from grant_webhook.attention.causes import Cause, Finding
from grant_webhook.attention.inspection import Inspection
from grant_webhook.attention.problems import open_findings, problems_among
from grant_webhook.aws.archive import Erased, Gone
from grant_webhook.aws.connection import in_chunks, in_parallel
from grant_webhook.events import order
from grant_webhook.events.entry import Entry, Reading
from grant_webhook.events.event import Content, EventKey, EventMetadata, StoredEvent, resource_group
from grant_webhook.events.lifecycle import State
from grant_webhook.events.money import may_have_money
from grant_webhook.gate.formats.json import parse_json, value_at
from grant_webhook.gate.outcome import Refusal
from grant_webhook.gate.times import EPOCH, from_iso, iso
from grant_webhook.ledger.caveats import Caveat, Why, why_doubtful, why_uncounted
from grant_webhook.lookup.events import expired, find, sources_meant
from grant_webhook.lookup.selection import Selection
from grant_webhook.operations.deployment import Deployment
from grant_webhook.operations.plan import ShowProgress, no_progress
from grant_webhook.pipeline.entries import entry_of, is_overtaken
from grant_webhook.pipeline.resource import Resource

_CAVEATS_SHOWN = 20  # Of each kind.
_CHUNK_EVENTS = 100
_RESOURCES_REMEMBERED = 256
# A silence may go on into a period, and an event that is dated ahead may be of one.
_OF_ANY_TIME = (Cause.SILENCE, Cause.MONEY)
# It is kept on disk, so that memory does not grow with the ledger.
_SCHEMA = """
    CREATE TABLE seen (event_id, source_key, PRIMARY KEY (event_id, source_key) ON CONFLICT IGNORE);
    CREATE TABLE said (source, id, version, received_at, event_id, resource_id, as_of,
        is_erased, is_original, is_chosen, entry, fields);
    CREATE INDEX by_entry ON said (source, id, version DESC, received_at DESC);
    CREATE TABLE relatives (source, resource_id, first_id, UNIQUE (source, resource_id, first_id) ON CONFLICT IGNORE);
    CREATE TABLE caveats (why, source, event_id, detail);
"""


class Line(NamedTuple):
    """An entry as it now stands."""

    source: str
    entry: Entry
    event_id: str  # Of the event that it rests on.
    fields: Sequence[Any]  # That event's value for each field that was asked for.
    resource_id: str | None
    version: str
    as_of: datetime  # When that event happened.
    is_erased: bool  # Whether any event of the entry was.


class Total(NamedTuple):
    source: str
    month: str  # Or "all".
    currency: str
    entries: int = 0
    amount: Decimal = Decimal(0)
    refunded: Decimal = Decimal(0)
    net: Decimal = Decimal(0)

    def plus(self, entry: Entry) -> "Total":
        sums = self.amount + entry.amount, self.refunded + entry.refunded, self.net + entry.net
        return Total(self.source, self.month, self.currency, self.entries + 1, *sums)

    def written(self) -> dict[str, str]:
        return {name: f"{one:,f}" if isinstance(one, Decimal) else str(one) for name, one in self._asdict().items()}


class Summary(NamedTuple):
    totals: list[Total]
    caveats: dict[Why, list[Caveat]]  # The first few of each kind.
    caveat_counts: Counter[Why]

    def caveat_lines(self, where_the_rest_are: str) -> Iterator[str]:
        for why, caveats in self.caveats.items():
            yield f"{why}:"
            yield from (f"    {caveat}" for caveat in caveats)
            if more := self.caveat_counts[why] - len(caveats):
                yield f"    and {more:,} more, in {where_the_rest_are}"


class Said(NamedTuple):
    """What one event says of the ledger."""

    event: StoredEvent
    entry: Entry | None = None  # Only if it counts.
    version: str = ""
    fields: Sequence[Any] = ()
    caveat: Caveat | None = None
    as_of: str = ""


class _Stored(NamedTuple):
    source: str
    id: str
    version: str
    received_at: str
    event_id: str
    resource_id: str | None
    as_of: str
    is_erased: bool
    is_original: bool  # It is neither an amendment nor a stand-in, each of which is meant to take another's place.
    is_chosen: bool
    entry: bytes
    fields: bytes


def read_totals(deployment: Deployment, period: Selection) -> Summary:
    """`period` has only a source, and the span in which the entries are dated."""
    with Ledger(deployment, period) as ledger:
        ledger.read_entries()
        ledger.read_caveats()
        return ledger.summary()


class Ledger(AbstractContextManager["Ledger"]):
    """The entries of a selection: those dated in its period and, if it asks for more than that, that its events have.

    A caller that reads the selection's events anyway may `read` and `add` them. Then it calls `read_entries`.
    """

    def __init__(self, deployment: Deployment, selection: Selection, fields: Sequence[str] = ()) -> None:
        self._deployment, self._stack, self._zone = deployment, deployment.stack, deployment.zone
        self._selection, self._fields = selection, fields
        self._period = Selection(occurred_since=selection.occurred_since, occurred_until=selection.occurred_until)
        self._is_whole_period = selection._replace(source=None) == self._period
        described = deployment.described.items()
        self.sources = {name: one for name, one in described if one.money.types and selection.source in (None, name)}
        self._resource = lru_cache(_RESOURCES_REMEMBERED)(lambda *names: Resource(self._stack, *names))
        self._heard_from: set[str] = set()  # The sources that have any event in the period.
        self._notes = sqlite3.connect("")  # Only the calling thread may use it.
        self._notes.executescript(_SCHEMA)

    def __exit__(self, *_: object) -> None:
        self._notes.close()

    def read(self, metadata: EventMetadata, event: StoredEvent | None, payload: bytes | None = None) -> Said | None:
        """Any thread may call this. `event` must come from the table, and is None if the table no longer has it."""
        if not self._may_have_money(metadata):
            return None
        stack, source, is_expired = self._stack, self.sources[metadata.source], event is None
        event = event or StoredEvent(metadata, State.QUEUED, "")
        if event.state is not State.ERASED and not metadata.is_ledger_entry:
            with suppress(Gone, UnicodeError):
                event = event._replace(content=Content(None, (payload or stack.archive.payload_of(event)).decode()))
        reading = Reading()
        if event.state is not State.DUPLICATE:
            reading = entry_of(stack, source, event)
        entry = reading.entry and reading.entry.in_zone(self._zone)
        why = (Why.EXPIRED if reading.has_money else None) if is_expired else why_uncounted(source, event, reading)
        if why is None and entry and event.counts:
            doubt = why_doubtful(source, event, reading) if self._is_in_period(entry) else None
            caveat = Caveat(doubt, metadata.source, metadata.event_id, str(entry)) if doubt else None
            behind = (metadata.stands_for and stack.inbox.get(EventKey.of(source.name, metadata.stands_for))) or event
            as_of = iso(order.time_of_change(behind.metadata))
            return Said(event, entry, self._version(metadata), self._values(behind), caveat, as_of)
        if why is None or not self._may_matter(why, metadata, entry):
            return Said(event)
        return Said(event, caveat=Caveat(why, metadata.source, metadata.event_id, str(entry or reading.fault or "")))

    def add(self, said: Said | None, *, is_chosen: bool = True) -> None:
        """An event that is not chosen only says how the entries of the chosen ones stand."""
        if said is None:
            return
        metadata, entry = said.event.metadata, said.entry
        self._notes.execute("INSERT INTO seen VALUES (?, ?)", metadata.key)
        if is_chosen and (entry or said.caveat):
            first_id = "" if metadata.resource_id and not metadata.amends else metadata.first_id
            names = metadata.source, metadata.resource_id or "", first_id
            self._notes.execute("INSERT INTO relatives VALUES (?, ?, ?)", names)
        if said.caveat:
            self._add_caveat(said.caveat)
        if entry:
            # An event that does not name the person who was sought may be about somebody else.
            fields = said.fields if is_chosen or not self._selection.sought else [None] * len(self._fields)
            about = metadata.received_at, metadata.stands_for or metadata.event_id, metadata.resource_id
            is_original = not (metadata.amends or metadata.is_ledger_entry)
            texts = jiter.to_json(entry.to_json()), jiter.to_json(fields)
            flags = said.event.state is State.ERASED, is_original, is_chosen
            row = _Stored(metadata.source, entry.id, said.version, *about, said.as_of, *flags, *texts)
            self._notes.execute("INSERT INTO said VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row)

    def read_entries(self, progress: ShowProgress = no_progress) -> None:
        """Read each other event that could change one of the entries, such as a refund that came after the period."""
        self.read_also(self._of_the_period() if self._is_whole_period else self._relatives(), progress)

    def read_also(self, listed: Iterable[EventMetadata], progress: ShowProgress = no_progress) -> None:
        for said in progress(in_parallel(lambda pair: self.read(*pair), self._unseen(listed)), "entries read"):
            self.add(said, is_chosen=self._is_whole_period)

    def read_caveats(self) -> None:
        """Once the entries are read, add what could change them, beyond the events that were not counted."""
        for _, doubt in self._standing():
            if doubt:
                self._add_caveat(doubt)
        self._add_problems()
        with_money = {
            name for (name,) in self._notes.execute("SELECT source FROM said UNION SELECT source FROM caveats")
        }
        for name in sources_meant(self._stack, self._selection.source):
            if name in self._heard_from - with_money:  # A typo in its rules would look just so.
                self._add_caveat(Caveat(Why.NO_MONEY, name))
            if name not in self.sources:
                detail = "" if name in self._deployment.described else "no sources.toml at hand describes it"
                self._add_caveat(Caveat(Why.NO_RULES, name, detail=detail))

    def lines(self, *, of_any_date: bool = False) -> Iterator[Line]:
        """By source and id."""
        return (line for line, _ in self._standing(of_any_date=of_any_date))

    def caveats(self) -> Iterator[Caveat]:
        for why in Why:
            rows = self._notes.execute("SELECT source, event_id, detail FROM caveats WHERE why = ?", [why.name])
            yield from (Caveat(why, *row) for row in rows)

    def summary(self) -> Summary:
        """Nothing is added across sources, which may report the same gift, or across currencies."""
        totals: dict[tuple[str, str, str], Total] = {}
        for source, entry, *_ in self.lines():
            for month in (entry.month, "all"):
                key = source, entry.currency, month
                totals[key] = totals.get(key, Total(source, month, entry.currency)).plus(entry)
        shown, counts = defaultdict[Why, list[Caveat]](list), Counter[Why]()
        for caveat in self.caveats():
            counts[caveat.why] += 1
            if counts[caveat.why] <= _CAVEATS_SHOWN:
                shown[caveat.why].append(caveat)
        return Summary([totals[key] for key in sorted(totals)], dict(shown), counts)

    def _standing(self, *, of_any_date: bool = False) -> Iterator[tuple[Line, Caveat | None]]:
        """Each entry of the selection, and any doubt about which of its events is the last."""
        rows = self._notes.execute("SELECT * FROM said ORDER BY source, id, version DESC, received_at DESC")
        for _, same_entry in groupby(map(_Stored._make, rows), lambda row: (row.source, row.id)):
            last, *others = said = list(same_entry)
            entry = Entry.from_json(jiter.from_json(last.entry))
            if (of_any_date or self._is_in_period(entry)) and any(one.is_chosen for one in said):
                fields = jiter.from_json(last.fields, float_mode="lossless-float")
                standing = last.resource_id, last.version, from_iso(last.as_of), any(one.is_erased for one in said)
                yield Line(last.source, entry, last.event_id, fields, *standing), _doubt(entry, last, others)

    def _of_the_period(self) -> Iterator[EventMetadata]:
        for name in self.sources:
            arrived = Selection(source=name, since=self._period.earliest_arrival)
            for metadata in chain((one.metadata for one in find(self._stack, arrived)), expired(self._stack, arrived)):
                if self._period.describes(metadata):
                    self._heard_from.add(name)
                yield metadata

    def _relatives(self) -> Iterator[EventMetadata]:
        """The events that can share an entry with a chosen one: those of its resource, and its amendments."""

        def relatives(names: tuple[str, str, str]) -> list[EventMetadata]:
            source, resource_id, first_id = names
            events = list(self._stack.inbox.of_group(resource_group(source, resource_id))) if resource_id else []
            if first_id:
                ids = first_id, *self._stack.marks.amendments(source, first_id)
                events += self._stack.inbox.get_many(EventKey.of(source, one) for one in ids).values()
            return [event.metadata for event in events]

        return chain.from_iterable(in_parallel(relatives, self._notes.execute("SELECT * FROM relatives")))

    def _unseen(self, listed: Iterable[EventMetadata]) -> Iterator[tuple[EventMetadata, StoredEvent | None]]:
        def is_new(metadata: EventMetadata) -> bool:
            return bool(self._notes.execute("INSERT INTO seen VALUES (?, ?)", metadata.key).rowcount)

        for chunk in in_chunks(filter(is_new, filter(self._may_have_money, listed)), _CHUNK_EVENTS):
            whole = self._stack.inbox.get_many(one.key for one in chunk)
            yield from ((event.metadata if (event := whole.get(one.key)) else one, event) for one in chunk)

    def _add_problems(self) -> None:
        inspection = Inspection(self._deployment)
        for problem in problems_among(inspection, filter(self._concerns, open_findings(inspection))):
            events = f" Events: {', '.join(problem.event_ids[:_CAVEATS_SHOWN])}." if problem.event_ids else ""
            self._add_caveat(Caveat(Why.PROBLEM, problem.id, detail=problem.sentence + events))

    def _concerns(self, finding: Finding) -> bool:
        """What came after a period can still change it, as a refund does. What came before it cannot."""
        selection, start = self._selection, self._selection.earliest_arrival or EPOCH
        is_earlier = finding.at and (finding.until or finding.at) < start and finding.cause not in _OF_ANY_TIME
        is_elsewhere = selection.resource and finding.resources and selection.resource not in finding.resources
        is_of_the_source = finding.source is None or selection.source in (None, finding.source)
        return is_of_the_source and not (is_earlier or is_elsewhere or finding.cause is Cause.NO_SUBSCRIBER)

    def _add_caveat(self, caveat: Caveat) -> None:
        self._notes.execute("INSERT INTO caveats VALUES (?, ?, ?, ?)", (caveat.why.name, *caveat[1:]))

    def _may_have_money(self, metadata: EventMetadata) -> bool:
        source = self.sources.get(metadata.source)
        if source is None or metadata.batch_size:
            return False
        return bool(metadata.is_ledger_entry or metadata.amends) or may_have_money(source, metadata.event_type)

    def _may_matter(self, why: Why, metadata: EventMetadata, entry: Entry | None) -> bool:
        """Whether an event that is not counted could change this period. Without an entry, its own time must tell."""
        if entry and not self._is_in_period(entry):
            return False
        if not entry and from_iso(metadata.occurred_at) < (self._period.occurred_since or EPOCH):
            return False
        if why is Why.IGNORED:  # The sender may have sent it again since it became wanted.
            accepted = self._stack.inbox.get(EventKey.of(metadata.source, metadata.event_id))
            return accepted is None or accepted.metadata.arrival == metadata.arrival  # An erasure reserves its id.
        return entry is not None or not is_overtaken(self._stack, metadata)

    def _is_in_period(self, entry: Entry) -> bool:
        since, until, moment = self._period.occurred_since, self._period.occurred_until, entry.moment(self._zone)
        return (since is None or since <= moment) and (until is None or moment < until)

    def _version(self, metadata: EventMetadata) -> str:
        """0.2.0 and earlier sent no versions. Their events get those that a replay would give them."""
        if metadata.version:
            return metadata.version
        resource = self._resource(metadata.source, metadata.resource_id, metadata.order_by)
        version = resource.version_of(metadata)
        if metadata.amends and (original := self._stack.inbox.get(EventKey.of(metadata.source, metadata.amends))):
            return order.outranking(version, self._version(original.metadata))
        return version

    def _values(self, event: StoredEvent) -> list[Any]:
        """The fields that were asked for. After an erasure, only those that it kept are there."""
        if not self._fields:
            return []
        document = None
        try:
            document = parse_json(self._stack.archive.payload_of(event)).value
        except Erased as erased:
            document = erased.kept
        except (Gone, Refusal):  # The export's check reports it.
            pass
        return [value_at(document, field) for field in self._fields]


def _doubt(entry: Entry, last: _Stored, others: list[_Stored]) -> Caveat | None:
    for other in (one for one in others if last.is_original and one.is_original and one.entry != last.entry):
        why = Why.TIE if order.is_level(last.version, other.version) else None
        if why := Why.SCATTERED if other.resource_id != last.resource_id else why:
            net = Entry.from_json(jiter.from_json(other.entry)).net
            return Caveat(why, last.source, last.event_id, f"{entry}, but {other.event_id} puts it at {net:,f}")
    return None
