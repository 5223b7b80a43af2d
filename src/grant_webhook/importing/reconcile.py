"""Compares each row of a file with the stored events. It changes nothing."""

from bisect import bisect_left, insort
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from hashlib import file_digest
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from grant_webhook.aws.connection import in_chunks, in_parallel
from grant_webhook.aws.stack import Stack
from grant_webhook.events.event import Content, Origin, StoredEvent
from grant_webhook.events.lifecycle import SENT, State
from grant_webhook.events.message import Message
from grant_webhook.events.order import position
from grant_webhook.gate.times import EPOCH, Span
from grant_webhook.gate.verdict import Passed
from grant_webhook.importing.columns import ImportOptions, PlaceInDay, fields_read
from grant_webhook.importing.known import Known, KnownEvents
from grant_webhook.importing.mapping import (
    InvalidRow,
    MappedRow,
    RowMapper,
    why_rows_could_count_twice,
    why_rows_have_no_id,
)
from grant_webhook.importing.reading import rows_of, table_of
from grant_webhook.importing.units import questions_about_units
from grant_webhook.importing.values import Fault
from grant_webhook.lookup.events import find, payload_if_kept
from grant_webhook.lookup.selection import Selection
from grant_webhook.operations.deployment import Deployment
from grant_webhook.operations.errors import Failure, WrongCall
from grant_webhook.operations.plan import Effect, ShowProgress, Step, no_progress
from grant_webhook.operations.rehearsal import Rehearsal
from grant_webhook.pipeline.admit import metadata_of
from grant_webhook.pipeline.entries import with_entry
from grant_webhook.replay.readmit import source_for_replay
from grant_webhook.rows.matching import Fields, differences, fields_of, id_key, imported_id, match_key

# A new row's detail says what will become of it, unless that is what was asked for.
_FORECASTS = {
    Effect.SENT_LATE: "a later event has gone, so it will be flagged late",
    Effect.WITHHELD: "a later event has gone, so it will be withheld: --late sends it",
}
_DAY_ALONE = (
    "has no time, and the day alone cannot order it against another event of its resource on that day: "
    "give it a time, or pass --same-day first or last"
)
_FIELDS_NAMED = 5
_SECOND = timedelta(seconds=1)
_CLOCK_SKEW = timedelta(minutes=5)
_EXAMPLES = 20
_EXAMPLES_SOUGHT_AMONG = 1000
_REHEARSED_TOGETHER = 1000


class RowStatus(StrEnum):
    NEW = "new"
    STORED = "already held"  # We have it. This is not the state `held`.
    REPEATED = "repeated"  # An earlier row is the same event.
    DIFFERS = "differs"
    ERASED = "erased"
    IGNORED = "ignored"
    SKIPPED = "skipped"  # A total or a footer.
    INVALID = "invalid"
    NOT_IN_FILE = "not in the file"


class Line(NamedTuple):
    """One line of the report: a row, or an event that the file lacks."""

    row: int | None
    finding: RowStatus
    event_id: str | None = None
    resource_id: str | None = None
    sequence: int | None = None
    detail: str | None = None


class Reconciliation:
    """Call `read_file`, and then `compare`. A row stays new only if no event, and no other row, may be the same."""

    def __init__(self, deployment: Deployment, name: str, path: Path, options: ImportOptions) -> None:
        self.stack = stack = deployment.stack
        self.options = options = options._replace(match=tuple(sorted(set(options.match))))
        source = source_for_replay(deployment, name, late=options.late)
        self.source = source._replace(to=()) if options.no_send else source
        with path.open("rb") as file:
            self.file_sha256 = file_digest(file, "sha256").hexdigest()
        self.report: dict[int, Line] = {}  # By the row's number.
        self.rows: dict[int, MappedRow] = {}  # Those that map to an event.
        self.faults: dict[int, tuple[Fault, ...]] = {}  # By the row's number.

        examples = _example_payloads(stack, name)
        self._path = path
        self._mapper = RowMapper(source, options, examples, stack.secrets.read(name).keys, stack.now(), deployment.zone)
        self._examples, self.columns = examples, self._mapper.columns
        self._known = KnownEvents(stack, name, options.match)
        self._match_rules = stack.marks.match_rules(name)

    @property
    def effects(self) -> list[Effect]:
        """What will become of each new row."""
        return [row.effect for row in self._new_rows()]

    def read_file(self, progress: ShowProgress = no_progress) -> None:
        """It goes on past whatever it can, so that one run names all that is wrong."""
        try:
            rows = rows_of(self._path, self.options, self._mapper.columns)
        except Failure as failure:
            self._mapper.columns.mistakes.append(str(failure))
            return
        self._mapper.values.survey(table_of(rows))
        has_ids = not why_rows_have_no_id(self.source, self.options)
        for row in progress(rows, "rows read"):
            self.report[row.number] = Line(row.number, RowStatus.SKIPPED, detail=row.skipped)
            try:
                mapped = None if row.skipped else self._mapper.map(row)
            except InvalidRow as invalid:
                self._set_invalid(row.number, *invalid.args)
                continue
            if mapped and has_ids:
                mapped.effect = Effect.SENT if self.source.to else Effect.LOADED
                self.rows[row.number] = mapped
                self._set(mapped, RowStatus.IGNORED if mapped.event.ignored else RowStatus.NEW)

    def compare(self, progress: ShowProgress = no_progress) -> None:
        """A second run takes in the events that have come since the first."""
        rows = self._new_rows()
        keys = {key for row in rows for key in self._keys(row)}
        resources = {one for row in rows for one in (row.event.resource_id, row.event.event_id) if one}
        found = self._known.read(keys, resources, self._days_covered(), progress)
        matched = [(row, matches) for row in rows if (matches := self._known.match(self._keys(row)))]
        findings = progress(in_parallel(lambda pair: self._judge(*pair), matched), "rows compared")
        for (row, matches), finding in zip(matched, findings, strict=True):
            row.known_ids = sorted(known.id for known in matches)
            self._set(row, *finding)
        for row, known, reason in self._known.lookalikes(self._new_rows()):
            row.known_ids = [known.id]
            self._set(row, RowStatus.ERASED if known.is_erased else RowStatus.DIFFERS, reason)
        self._find_repeats()
        if self.source.order.by != "sequence":
            self._place_in_their_days()
        self._forecast({known.event.metadata.resource_id for known in found} - {None}, progress)

    def refusals(self) -> list[Failure]:
        """All that is wrong with the file or the options as a whole. With any of it, no row is admitted."""
        causes = list(self._mapper.columns.mistakes)
        if not causes and not self.report:
            causes.append(f"{self._path} has no rows.")
        if self._known.match_fields_found is False:
            causes.append(
                f"No signed event of {self.source.name} has {' and '.join(self.options.match)}, so no row could match "
                "one. --match takes the fields as `events show` has them, and --column gives a column that name."
            )
        if self.options.match and (why := why_rows_could_count_twice(self.source, self.rows.values())):
            return [WrongCall(why)]
        causes += (*self._doubts_about_ids(), *questions_about_units(self.source, self._examples, self.columns))
        no_id = why_rows_have_no_id(self.source, self.options)
        return [*([WrongCall(no_id)] if no_id else ()), *map(Failure, causes)]

    def first_message(self) -> bytes | None:
        """As the application would get it, but for the version, which only sending gives it."""
        if not (row := next(iter(self._new_rows()), None)):
            return None
        metadata = metadata_of(self.stack, self.source, row.envelope, row.event, "")._replace(origin=Origin.IMPORT)
        content = Content(None, row.event.payload.decode())
        event = StoredEvent(metadata, State.PENDING, "", row.effect is Effect.SENT_LATE, content=content)
        return Message.of(with_entry(self.stack, self.source, event)).to_json(row.event.payload)

    def lines(self) -> list[Line]:
        """Each row, and then what we hold for the file's days and the file lacks."""
        lines = list(self.report.values())
        start, end = self._days_covered()
        resembled = {event_id for row in self.rows.values() for event_id in row.known_ids}
        for known in sorted(self._known.events, key=lambda known: known.time):
            # An erased event cannot be compared, so the file has it if a row looks like it.
            is_in_file = known.id in (resembled if known.is_erased else self._known.matched)
            if start <= known.time < end and not is_in_file and known.event.state is not State.DUPLICATE:
                own = known.event.metadata
                detail = "it was erased: see that no new row is the same" if known.is_erased else None
                lines.append(Line(None, RowStatus.NOT_IN_FILE, known.id, own.resource_id, own.sequence, detail))
        return lines

    def new_rows_by_resource(self) -> list[list[MappedRow]]:
        """In their source's order. Rows that tie keep the file's, or its reverse if it lists the newest first."""
        times = self._times()
        direction = -1 if times and times[0] > times[-1] else 1

        def place(row: MappedRow) -> tuple[str, datetime, int]:
            event, time = row.event, row.event.occurred_at
            return position(self.source.order.by, event.sequence, time, event.stage), time, direction * row.number

        groups = defaultdict(list)
        for row in sorted(self._new_rows(), key=place):
            groups[row.event.resource_id or row.number].append(row)
        return list(groups.values())

    def _doubts_about_ids(self) -> Iterator[str]:
        """In an export of records `id` is the record's own, so each signed delivery would become a second event."""
        resources = fields_read(*self.source.event.resource_id)
        if self.options.match or not resources or {row.event.resource_id for row in self.rows.values()} != {None}:
            return
        for field in fields_read(*self.source.event.id):
            if (column := self._mapper.columns.of_field.get(field)) and field not in self.options.columns.values():
                example = next((one for one in resources if one.endswith(f".{field}")), "FIELD")
                yield (
                    f"No row has a resource, so the column {column} may name records and not events. If so, pass "
                    f"--match {example}. If it has the ids of events, pass --column '{column}={field}'."
                )

    def _judge(self, row: MappedRow, matches: list[Known]) -> tuple[RowStatus, str | None]:
        """We have a row already if it agrees with any of the events that it matches."""
        if any(known.is_erased for known in matches):
            return RowStatus.ERASED, None
        if row.match_key and all(row.earliest > known.event.metadata.arrived_at + _CLOCK_SKEW for known in matches):
            return RowStatus.DIFFERS, "it is dated after that event arrived, so it may be a change back"
        fields = {**fields_of(row.event.payload), **row.days}
        differing = []
        for event, time, _, payload in matches:
            theirs = fields_of(payload or payload_if_kept(self.stack, event) or b"{}", self.source.event.varies)
            # A file of records has the record's time, which is a moment before its event's.
            is_near = row.match_key and row.event.resource_id and timedelta(0) <= time - row.earliest < _CLOCK_SKEW
            excused = self._mapper.values.time_fields if is_near else ()
            names = differences(row.event, fields, event.metadata, theirs)
            differing.append([name for name in names if name not in excused])
        closest = min(differing, key=len)
        return (RowStatus.DIFFERS, f"in {_named(closest)}") if closest else (RowStatus.STORED, None)

    def _find_repeats(self) -> None:
        """Of two rows that are one event and disagree, neither is admitted."""
        first_with: dict[object, int] = {}  # The first row with each id, and with each place in a sequence.
        for row in self._new_rows():
            event = row.event
            place = (event.resource_id, event.sequence) if self.source.order.by == "sequence" else event.event_id
            first = self.rows[min(first_with.setdefault(name, row.number) for name in (event.event_id, place))]
            if first is row:
                continue
            differing = differences(first.event, fields_of(first.event.payload), event, fields_of(event.payload))
            if not differing:
                self._set(row, RowStatus.REPEATED, f"it is row {first.number} again")
                continue
            cause = f"is the same event, but differs in {_named(differing)}"
            if row.match_key and row.match_key == first.match_key:
                cause += ": if they are two, add a field to --match"
            self._set(first, RowStatus.INVALID, f"row {row.number} {cause}")
            self._set(row, RowStatus.INVALID, f"row {first.number} {cause}")

    def _place_in_their_days(self) -> None:
        """A row with only a date cannot be ordered against another event of its resource on that day."""
        rows = [row for row in self._new_rows() if row.event.resource_id]
        date_only = [row for row in rows if row.days]
        rows_on_day = Counter((row.event.resource_id, row.earliest) for row in date_only)
        times = defaultdict[str | None, list[datetime]](list)  # Of each resource's other events, in order.
        for row in rows:
            if not row.days:
                insort(times[row.event.resource_id], row.event.occurred_at)
        for event, time, *_ in self._known.events:
            if event.state is not State.RETRACTED:
                is_by_arrival = self.source.order.by == "none" and event.metadata.origin is not Origin.IMPORT
                insort(times[event.metadata.resource_id], event.metadata.arrived_at if is_by_arrival else time)
        for row in date_only:
            own = times[row.event.resource_id]
            others = own[bisect_left(own, row.earliest) : bisect_left(own, self._midnight(row.earliest, days_on=1))]
            if not self.options.same_day and (others or rows_on_day[row.event.resource_id, row.earliest] > 1):
                self._set_invalid(row.number, *(Fault(field, _DAY_ALONE, day) for field, day in row.days.items()))
            elif others and self.options.same_day is PlaceInDay.LAST:
                row.event = row.event._replace(occurred_at=max(row.event.occurred_at, others[-1] + _SECOND))
            elif others:
                row.event = row.event._replace(occurred_at=min(row.event.occurred_at, others[0] - _SECOND))

    def _forecast(self, resources: set[str | None], progress: ShowProgress) -> None:
        """Rehearse the rows of these resources. A row can be late only if its resource has a stored event."""

        def rehearse(rows: list[MappedRow]) -> list[tuple[MappedRow, Step]]:
            rehearsal, steps = Rehearsal(self.stack), []
            for part in in_chunks(rows, _REHEARSED_TOGETHER):
                passed = Passed(part[0].envelope, [row.event for row in part], [])
                steps += rehearsal.steps(self.source, passed, Origin.IMPORT)
            return list(zip(rows, steps, strict=True))

        groups = (rows for rows in self.new_rows_by_resource() if rows[0].event.resource_id in resources)
        for row, step in progress(chain.from_iterable(in_parallel(rehearse, groups)), "rows rehearsed"):
            row.effect = step.effect
            self._set(row, RowStatus.NEW, _FORECASTS.get(step.effect))

    def _new_rows(self) -> list[MappedRow]:
        return [row for number, row in self.rows.items() if self.report[number].finding is RowStatus.NEW]

    def _keys(self, row: MappedRow) -> list[str]:
        """The keys under which a stored event is this row. An earlier import may have matched by other fields."""
        fields = fields_of(row.event.payload) if self._match_rules else {}
        earlier = filter(None, (match_key(paths, row.event, fields) for paths in self._match_rules))
        keys = [id_key(event_id) for event_id in (row.event.event_id, *map(imported_id, earlier))]
        return [row.match_key, *keys] if row.match_key else keys

    def _set(self, row: MappedRow, finding: RowStatus, detail: str | None = None) -> None:
        """A row that we hold is shown with our id for it. An ignored row may have no id of its own."""
        event = row.event
        event_id = None if event.ignored else min(row.known_ids, default=event.event_id)
        self.report[row.number] = Line(row.number, finding, event_id, event.resource_id, event.sequence, detail)

    def _set_invalid(self, number: int, *faults: Fault) -> None:
        detail = "; ".join(map(str, faults))
        self.report[number] = self.report[number]._replace(finding=RowStatus.INVALID, detail=detail)
        self.faults[number] = faults

    def _times(self) -> list[datetime]:
        return [row.earliest for row in self.rows.values() if not row.event.ignored]

    def _days_covered(self) -> Span:
        times = self._times()
        return (self._midnight(min(times)), self._midnight(max(times), days_on=1)) if times else (EPOCH, EPOCH)

    def _midnight(self, time: datetime, days_on: int = 0) -> datetime:
        local = time.astimezone(self._mapper.values.zone or UTC)
        return local.replace(hour=0, minute=0, second=0, microsecond=0, fold=0) + timedelta(days=days_on)


def _named(fields: list[str]) -> str:
    named = ", ".join(fields[:_FIELDS_NAMED])
    return f"{named} and {len(fields) - _FIELDS_NAMED} more" if len(fields) > _FIELDS_NAMED else named


def _example_payloads(stack: Stack, source: str) -> list[Fields]:
    """The sender's latest signed events, which show how it names and types its fields."""
    latest = find(stack, Selection(source=source, states=SENT), newest_first=True, limit=_EXAMPLES_SOUGHT_AMONG)
    signed = [event for event in latest if event.metadata.verified_by][:_EXAMPLES]
    return list(map(fields_of, filter(None, in_parallel(lambda event: payload_if_kept(stack, event), signed))))
