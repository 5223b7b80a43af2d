"""Compares a statement with the ledger, entry by entry. It changes nothing."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import datetime, time, timedelta
from decimal import Decimal
from enum import StrEnum
from typing import NamedTuple

from grant_webhook.aws.connection import in_parallel
from grant_webhook.events.entry import Entry
from grant_webhook.events.event import StoredEvent, resource_group
from grant_webhook.events.lifecycle import State
from grant_webhook.gate.source import Source
from grant_webhook.gate.times import Span
from grant_webhook.importing.statement import StatedEntry, Statement
from grant_webhook.importing.values import Fault
from grant_webhook.ledger.totals import Ledger, Line
from grant_webhook.lookup.selection import Selection
from grant_webhook.operations.deployment import Deployment
from grant_webhook.operations.errors import Failure
from grant_webhook.operations.plan import ShowProgress
from grant_webhook.rows.matching import meaning

_DAY = timedelta(days=1)  # A file may give only the day, and in any zone. So dates that are nearer than this agree.


class Agreement(StrEnum):
    AGREES = "agrees"
    MISSING = "missing"  # From the ledger.
    DIFFERS = "differs"
    CHANGED_SINCE = "changed since"  # It differs, and the ledger has it from after the file was made.
    REPEATED = "repeated"
    SKIPPED = "skipped"
    INVALID = "invalid"
    NOT_IN_FILE = "not in the file"


class Compared(NamedTuple):
    """One line of the report: a row, or an entry that the file lacks."""

    row: int | None
    finding: Agreement
    id: str | None = None
    currency: str | None = None
    file: str | None = None  # Its net, as text.
    ledger: str | None = None
    detail: str | None = None


class Mend(NamedTuple):
    """A row that the ledger must take."""

    row: StatedEntry
    standing: Line | None
    is_erased: bool  # An event of its entry was erased, so nothing but its money may be stored.


class Comparison:
    """`as_of` is when the file was made, if the operator has said."""

    def __init__(self, deployment: Deployment, source: Source, statement: Statement, as_of: datetime | None) -> None:
        self._deployment, self._source, self._statement, self._as_of = deployment, source, statement, as_of
        self._zone = deployment.zone
        self.report: list[Compared] = []
        self.mends: list[Mend] = []
        self.refusals: list[Failure] = []
        # Each by currency.
        self.file_totals, self.ledger_totals, self.other_kinds = (defaultdict[str, Decimal](Decimal) for _ in range(3))

    def run(self, progress: ShowProgress) -> None:
        statement = self._statement
        self.report = [Compared(number, Agreement.SKIPPED, detail=why) for number, why in statement.skipped.items()]
        if rows := self._distinct_rows():
            span = self._days(rows)
            lines, erased = self._read_ledger(rows, span[0], progress)
            for row in rows:
                self._compare(row, lines.get(row.entry.id), row.resource_id in erased)
            self._find_what_the_file_lacks(lines, span)
            self.refusals += map(Failure, self._doubts(rows, lines, span))
        for number, faults in statement.faults.items():
            self.report.append(Compared(number, Agreement.INVALID, detail="; ".join(map(str, faults))))
        self.report.sort(key=lambda line: (line.row is None, line.row or 0))

    @property
    def counts(self) -> Counter[Agreement]:
        return Counter(line.finding for line in self.report)

    def _distinct_rows(self) -> list[StatedEntry]:
        """Of rows that have one id and disagree, none is taken."""
        by_id = defaultdict[str, list[StatedEntry]](list)
        for row in self._statement.rows:
            by_id[row.entry.id].append(row)
        rows = []
        for first, *others in by_id.values():
            if any(other.entry != first.entry for other in others):
                for row in (first, *others):
                    self._statement.faults[row.number].append(Fault("money.id", "is on another row too, which differs"))
                continue
            rows.append(first)
            again = f"it is row {first.number} again"
            self.report += (Compared(one.number, Agreement.REPEATED, one.entry.id, detail=again) for one in others)
        return rows

    def _read_ledger(
        self, rows: list[StatedEntry], start: datetime, progress: ShowProgress
    ) -> tuple[dict[str, Line], set[str | None]]:
        """The entries by id, and the resources that have an erased event among those whose rows may be stored."""
        inbox, name = self._deployment.stack.inbox, self._source.name

        def events_of(resource_id: str) -> list[StoredEvent]:
            return list(inbox.of_group(resource_group(name, resource_id)))

        with Ledger(self._deployment, Selection(source=name, occurred_since=start - _DAY)) as ledger:
            ledger.read_entries(progress)
            entries = {line.entry.id: line.entry for line in ledger.lines()}
            # The ledger may date such an entry long before its row does.
            unlike = {row.resource_id for row in rows if not self._agrees(row.entry, entries.get(row.entry.id))}
            found = in_parallel(events_of, filter(None, unlike))
            events = [event for some in progress(found, "resources read") for event in some]
            ledger.read_also(event.metadata for event in events)
            lines = {line.entry.id: line for line in ledger.lines(of_any_date=True)}
        return lines, {event.metadata.resource_id for event in events if event.state is State.ERASED}

    def _compare(self, row: StatedEntry, line: Line | None, has_erased_event: bool) -> None:
        ours = line.entry if line else None
        entry = self._completed(row.entry, ours)
        finding, detail = Agreement.AGREES, None
        if line is None:
            finding = Agreement.MISSING
        elif not self._agrees(row.entry, ours):
            is_later = self._as_of and line.as_of > self._as_of
            finding, detail = Agreement.CHANGED_SINCE if is_later else Agreement.DIFFERS, _contrast(entry, line.entry)
        if finding in (Agreement.MISSING, Agreement.DIFFERS):
            self.mends.append(Mend(row._replace(entry=entry), line, has_erased_event or bool(line and line.is_erased)))
        self.file_totals[entry.currency] += entry.net
        if ours:
            self.ledger_totals[ours.currency] += ours.net
        nets = f"{entry.net:f}", f"{ours.net:f}" if ours else None
        self.report.append(Compared(row.number, finding, entry.id, entry.currency, *nets, detail))

    def _completed(self, stated: Entry, ours: Entry | None) -> Entry:
        """What the file does not say stays as the ledger has it: the exact time, and perhaps what was refunded."""
        if ours is None:
            return stated
        is_near = abs(stated.moment(self._zone) - ours.moment(self._zone)) <= _DAY + _DAY * stated.is_a_day
        says_refunded = self._statement.has_refunds_on_payments or not stated.amount
        refunded = stated.refunded if says_refunded else ours.refunded
        return stated._replace(date=ours.date if is_near else stated.date, refunded=refunded)

    def _agrees(self, stated: Entry, ours: Entry | None) -> bool:
        return self._completed(stated, ours) == ours

    def _find_what_the_file_lacks(self, lines: dict[str, Line], span: Span) -> None:
        stated = {row.entry.id for row in self._statement.rows}
        for entry in (line.entry for line in self._of_the_days(lines, span) if line.entry.id not in stated):
            if not entry.amount and self._statement.has_refunds_on_payments:  # Such a file lists only payments.
                self.other_kinds[entry.currency] += entry.net
            elif entry.amount or entry.refunded:
                self.ledger_totals[entry.currency] += entry.net
                net = f"{entry.net:f}"
                self.report.append(
                    Compared(None, Agreement.NOT_IN_FILE, entry.id, entry.currency, None, net, entry.date)
                )

    def _doubts(self, rows: list[StatedEntry], lines: dict[str, Line], span: Span) -> Iterator[str]:
        """Each would let a row count beside its delivery, or lose to an event from before it."""
        ours = [line.entry.id for line in self._of_the_days(lines, span) if line.entry.amount]
        if ours and not any(row.entry.id in lines for row in rows):
            yield (
                f"The ledger has entries in the file's days, such as {ours[0]}, and no row has the id of one. If these "
                "are other ids for the same gifts, name the right column as money.id. If not, use a longer statement."
            )
        spellings = {meaning(entry_id): entry_id for entry_id in lines}
        for row in (row for row in rows if row.entry.id not in lines and meaning(row.entry.id) in spellings):
            ours_is = spellings[meaning(row.entry.id)]
            yield f"Row {row.number} has the id {row.entry.id}, and the ledger has {ours_is}: export the ids as text."
            break
        for row in (row for row in rows if row.entry.id in lines):
            if row.resource_id != (resource_id := lines[row.entry.id].resource_id):
                yield (
                    f"Row {row.number} has the resource {row.resource_id}, and the events of {row.entry.id} have "
                    f'{resource_id}: pass --compute "resource_id=EXPRESSION".'
                )
                break
        last = max(rows, key=lambda row: row.entry.moment(self._zone))
        if self._as_of and last.entry.moment(self._zone) > self._as_of:
            yield (
                f"Row {last.number} is dated {last.entry.date}, which is after --as-of. A day alone means its start, "
                "so give the time at which the file was made, as in 2026-07-01T14:30."
            )

    def _of_the_days(self, lines: dict[str, Line], span: Span) -> Iterator[Line]:
        return (line for line in lines.values() if span[0] <= line.entry.moment(self._statement.zone) < span[1])

    def _days(self, rows: list[StatedEntry]) -> Span:
        """From the start of the first row's day to the end of the last one's, in the file's zone."""
        zone = self._statement.zone
        days = [row.entry.moment(zone).astimezone(zone).date() for row in rows]
        return datetime.combine(min(days), time.min, zone), datetime.combine(max(days) + _DAY, time.min, zone)


def _contrast(stated: Entry, ours: Entry) -> str:
    """The columns show only each side's net, so this names whatever else differs."""
    notes = [f"in the ledger, {ours}"]
    if stated.date != ours.date:
        notes.append(f"the file dates it {stated.date}")
    if stated.refunded < ours.refunded:
        notes.append("the file has LESS REFUNDED, so it may be older than you think")
    return "; ".join(notes)
