"""Compares each row of a file with what we hold. It changes nothing."""

from bisect import bisect_left, insort
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from hashlib import file_digest
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from grant_webhook.aws.connection import in_chunks, in_parallel
from grant_webhook.aws.stack import Stack
from grant_webhook.events.event import Origin
from grant_webhook.events.lifecycle import SENT, State
from grant_webhook.events.order import position
from grant_webhook.gate.times import EPOCH, Span
from grant_webhook.gate.verdict import Passed
from grant_webhook.importing.columns import Fault, ImportOptions, PlaceInDay, fields_read
from grant_webhook.importing.known import Known, KnownEvents
from grant_webhook.importing.mapping import InvalidRow, MappedRow, RowMapper, why_rows_have_no_id
from grant_webhook.importing.matching import Fields, differences, fields_of, id_key, imported_id, match_key
from grant_webhook.importing.reading import rows_of
from grant_webhook.importing.units import Units
from grant_webhook.operations.deployment import Deployment
from grant_webhook.operations.errors import Failure, WrongCall
from grant_webhook.operations.plan import Effect, ShowProgress, Step, no_progress
from grant_webhook.records.listing import find, payload_if_kept
from grant_webhook.records.selection import Selection
from grant_webhook.replay.readmit import source_for_replay
from grant_webhook.replay.rehearsal import Rehearsal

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
_CLOCK_SKEW = timedelta(minutes=5)
_EXAMPLES, _EXAMPLES_SOUGHT_AMONG = 20, 1000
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
        self.rows: dict[int, MappedRow] = {}
        self.report: dict[int, Line] = {}
        self.known_ids: dict[int, list[str]] = {}  # The events that each row is, or may be.
        self.effects: dict[int, Effect] = {}  # Of each new row.
        self.faults = defaultdict[Fault, list[int]](list)  # The rows that have each.

        examples, keys = _example_payloads(stack, name), stack.secrets.read(name).keys
        self._path = path
        self._mapper = RowMapper(source, options, examples, keys, stack.now(), deployment.zone)
        self._units = Units(source, examples, self._mapper.columns)
        self._known = KnownEvents(stack, name, options.match)
        self._match_rules = stack.marks.match_rules(name)

    def read_file(self, progress: ShowProgress = no_progress) -> None:
        """It goes on past whatever it can, so that one run names all that is wrong."""
        columns, has_ids = self._mapper.columns, not why_rows_have_no_id(self.source, self.options)
        try:
            rows = rows_of(self._path, self.options, columns)
        except Failure as failure:
            columns.mistakes.append(str(failure))
            return
        self._units.survey([row.content for row in rows if isinstance(row.content, dict) and row.content])
        for row in progress(rows, "rows read"):
            self.report[row.number] = Line(row.number, RowStatus.SKIPPED, detail=row.skipped)
            try:
                if not row.skipped and (mapped := self._mapper.map(row)) and has_ids:
                    self._add(mapped)
            except InvalidRow as invalid:
                self._set_invalid(row.number, *invalid.args)

    def compare(self, progress: ShowProgress = no_progress) -> None:
        """A second run takes in the events that have come since the first."""
        keys = {key for row in self._new_rows() for key in self._keys(row)}
        resources = {one for row in self._new_rows() for one in (row.event.resource_id, row.event.event_id) if one}
        self._known.read(keys, resources, self._days_covered(), progress)
        pairs = [(row, known) for row in self._new_rows() if (known := self._known.match(self._keys(row)))]
        statuses = progress(in_parallel(lambda pair: self._judge(*pair), pairs), "rows compared")
        for (row, known), (status, detail) in zip(pairs, statuses, strict=True):
            self._set(row, status, detail, known)
        rows = self._new_rows()
        for row, found in zip(rows, self._known.lookalikes(row.event for row in rows), strict=True):
            if found:
                reason, other = found
                self._set(row, RowStatus.ERASED if other.is_erased else RowStatus.DIFFERS, f"it {reason}", [other])
        self._find_repeats()
        if self.source.order.by != "sequence":
            self._place_in_their_days()
        self._forecast(progress)

    def refusals(self) -> list[Failure]:
        """All that is wrong with the file or the options as a whole. With any of it, no row is admitted."""
        causes = self._mapper.columns.mistakes or ([] if self.report else [f"{self._path} has no rows."])
        if self._known.have_match_fields == {False}:
            causes.append(
                f"No signed event of {self.source.name} has {' and '.join(self.options.match)}, so no row could match "
                "one. --match takes the fields as `events show` has them, and --column gives a column that name."
            )
        no_id = filter(None, [why_rows_have_no_id(self.source, self.options)])
        return [*map(WrongCall, no_id), *map(Failure, (*causes, *self._doubts_about_ids(), *self._units.doubts()))]

    def lines(self) -> list[Line]:
        """Each row, and then what we hold for the file's days and the file lacks."""
        lines, (start, end) = list(self.report.values()), self._days_covered()
        resembled = set(chain.from_iterable(self.known_ids.values()))
        for known in sorted(self._known.events, key=lambda known: known.time):
            # An erased event cannot be compared, so the file has it if a row looks like it.
            is_in_file = known.id in (resembled if known.is_erased else self._known.matched)
            if start <= known.time < end and not is_in_file and known.event.state is not State.DUPLICATE:
                about = known.id, known.event.metadata.resource_id, known.event.metadata.sequence
                detail = "it was erased: see that no new row is the same" if known.is_erased else None
                lines.append(Line(None, RowStatus.NOT_IN_FILE, *about, detail))
        return lines

    def new_rows_by_resource(self) -> list[list[MappedRow]]:
        """In their source's order. Rows that tie keep the file's, or its reverse if it lists the newest first."""
        times, groups = self._times(), defaultdict(list)
        direction = -1 if times and times[0] > times[-1] else 1

        def place(row: MappedRow) -> tuple[str, datetime, int]:
            event, time = row.event, row.event.occurred_at
            return position(self.source.order.by, event.sequence, time, event.stage), time, direction * row.number

        for row in sorted(self._new_rows(), key=place):
            groups[row.event.resource_id or row.number].append(row)
        return list(groups.values())

    def _doubts_about_ids(self) -> Iterator[str]:
        """In an export of records `id` is the record's own, so each signed delivery would become a second event."""
        rules, resources = self.source.event, fields_read(self.source.event.resource_id)
        if self.options.match or not resources or {row.event.resource_id for row in self.rows.values()} != {None}:
            return
        for field in fields_read(rules.id):
            if (column := self._mapper.columns.layout.get(field)) and field not in self.options.columns.values():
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
        fields, differing = {**fields_of(row.event.payload), **row.days}, []
        for event, time, _, payload in matches:
            theirs = fields_of(payload or payload_if_kept(self.stack, event) or b"{}", self.source.event.varies)
            # A file of records has the record's time, which is a moment before its event's.
            is_near = row.match_key and row.event.resource_id and timedelta(0) <= time - row.earliest < _CLOCK_SKEW
            excused = self._mapper.columns.time_fields if is_near else ()
            names = differences(row.event, fields, event.metadata, theirs)
            differing.append([name for name in names if name not in excused])
            if event.metadata.origin != Origin.IMPORT:
                self._units.note(fields, theirs)
        return (
            (RowStatus.DIFFERS, f"in {_named(min(differing, key=len))}") if all(differing) else (RowStatus.STORED, None)
        )

    def _find_repeats(self) -> None:
        """Of two rows that are one event and disagree, neither is admitted."""
        first_with: dict[object, int] = {}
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
        times = defaultdict[str | None, list[datetime]](list)
        sharing = Counter((row.event.resource_id, row.earliest) for row in rows if row.days)
        for row in (row for row in rows if not row.days):
            insort(times[row.event.resource_id], row.event.occurred_at)
        for event, time, *_ in (known for known in self._known.events if known.event.state is not State.RETRACTED):
            is_by_arrival = self.source.order.by == "none" and event.metadata.origin != Origin.IMPORT
            insort(times[event.metadata.resource_id], event.metadata.arrived_at if is_by_arrival else time)
        for row in (row for row in rows if row.days):
            own, ((field, day),) = times[row.event.resource_id], row.days.items()
            others = own[bisect_left(own, row.earliest) : bisect_left(own, self._midnight(row.earliest, days_on=1))]
            if not self.options.same_day and (others or sharing[row.event.resource_id, row.earliest] > 1):
                self._set_invalid(row.number, Fault(field, _DAY_ALONE, day))
            elif others:
                start, second = row.event.occurred_at, timedelta(seconds=1)
                is_last = self.options.same_day is PlaceInDay.LAST
                time = max(start, others[-1] + second) if is_last else min(start, others[0] - second)
                self.rows[row.number] = row._replace(event=row.event._replace(occurred_at=time))

    def _forecast(self, progress: ShowProgress) -> None:
        """Rehearse the rows of each resource of which an event has newly been found. No other row can be late."""

        def rehearse(rows: list[MappedRow]) -> list[tuple[MappedRow, Step]]:
            rehearsal, steps = Rehearsal(self.stack), []
            for part in in_chunks(rows, _REHEARSED_TOGETHER):
                passed = Passed(part[0].envelope, [row.event for row in part], [])
                steps += rehearsal.steps(self.source, passed, Origin.IMPORT)
            return list(zip(rows, steps, strict=True))

        asked_for = Effect.SENT if self.source.to else Effect.LOADED
        self.effects = {row.number: self.effects.get(row.number, asked_for) for row in self._new_rows()}
        with_a_past = {known.event.metadata.resource_id for known in self._known.last_found} - {None}
        groups = (rows for rows in self.new_rows_by_resource() if rows[0].event.resource_id in with_a_past)
        for row, step in progress(chain.from_iterable(in_parallel(rehearse, groups)), "rows rehearsed"):
            self.effects[row.number] = step.effect
            self._set(row, RowStatus.NEW, _FORECASTS.get(step.effect))

    def _new_rows(self) -> list[MappedRow]:
        return [row for number, row in self.rows.items() if self.report[number].finding is RowStatus.NEW]

    def _keys(self, row: MappedRow) -> list[str]:
        """What a known event has if it is this row. An earlier import may have matched by other fields."""
        fields = fields_of(row.event.payload) if self._match_rules else {}
        earlier = filter(None, (match_key(paths, row.event, fields) for paths in self._match_rules))
        return [*filter(None, [row.match_key]), *map(id_key, (row.event.event_id, *map(imported_id, earlier)))]

    def _add(self, row: MappedRow) -> None:
        """An ignored row may have no id."""
        event, self.rows[row.number] = row.event, row
        finding, event_id = (RowStatus.IGNORED, None) if event.ignored else (RowStatus.NEW, event.event_id)
        self.report[row.number] = Line(row.number, finding, event_id, event.resource_id, event.sequence)

    def _set(self, row: MappedRow, finding: RowStatus, detail: str | None, matches: Iterable[Known] = ()) -> None:
        """A row that we hold is shown with our id for it."""
        ids = self.known_ids[row.number] = sorted(known.id for known in matches)
        about = ids[0] if ids else row.event.event_id, row.event.resource_id, row.event.sequence
        self.report[row.number] = Line(row.number, finding, *about, detail)

    def _set_invalid(self, number: int, *faults: Fault) -> None:
        detail = "; ".join(map(str, faults))
        self.report[number] = self.report[number]._replace(finding=RowStatus.INVALID, detail=detail)
        for fault in faults:
            self.faults[fault._replace(cell="")].append(number)

    def _times(self) -> list[datetime]:
        return [row.earliest for row in self.rows.values() if not row.event.ignored]

    def _days_covered(self) -> Span:
        times = self._times()
        return (self._midnight(min(times)), self._midnight(max(times), days_on=1)) if times else (EPOCH, EPOCH)

    def _midnight(self, time: datetime, days_on: int = 0) -> datetime:
        local = time.astimezone(self._mapper.zone or UTC)
        return datetime.combine(local.date() + timedelta(days=days_on), datetime.min.time(), local.tzinfo)


def _named(fields: list[str]) -> str:
    more = len(fields) - _FIELDS_NAMED
    return ", ".join(fields[:_FIELDS_NAMED]) + (f" and {more} more" if more > 0 else "")


def _example_payloads(stack: Stack, source: str) -> list[Fields]:
    """The sender's latest signed events, which show how it names and types its fields."""
    latest = find(stack, Selection(source=source, states=SENT), newest_first=True, limit=_EXAMPLES_SOUGHT_AMONG)
    signed = [event for event in latest if event.metadata.origin != Origin.IMPORT][:_EXAMPLES]
    return list(map(fields_of, filter(None, in_parallel(lambda event: payload_if_kept(stack, event), signed))))
