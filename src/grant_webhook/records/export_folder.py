"""The folder of an export: a table, the requests, a page for the auditor, and a manifest of hashes."""

import csv
import os
import re
import shutil
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from hashlib import file_digest
from pathlib import Path
from typing import Any, Literal, NamedTuple

import jiter

from grant_webhook.build import VERSION
from grant_webhook.gate.formats.json import with_payload
from grant_webhook.ledger.totals import Summary
from grant_webhook.lookup.dead_letters import letters_of
from grant_webhook.lookup.events import EventSummary
from grant_webhook.lookup.selection import Selection
from grant_webhook.operations.deployment import Deployment
from grant_webhook.operations.errors import Failure
from grant_webhook.records.check import Result
from grant_webhook.words import harmless, plural

Form = Literal["csv", "jsonl"]
Row = Mapping[str, Any]  # Its `payload` is JSON, which is written as it stands, however deep it is.

MANIFEST = "SHA256SUMS"
PAGE = "README.txt"
# A new column goes last, since auditors' sheets may count on the order.
COLUMNS = (
    *(*EventSummary._fields[:11], "envelope", "payload", "origin", "amends", "duplicates", "version"),
    *("occurred_local", "counts", "check", "match"),
)

_SUBFOLDERS = ("envelopes", "duplicates")
_MAX_CELL_CHARACTERS = 32_767  # Excel's. A longer cell spills into the next rows.
_CONTROL = r"[\x00-\x08\x0b\x0c\x0e-\x1f]"
_PLAIN_INTEGER = re.compile(r"0|[1-9]\d{0,10}")  # Longer ones are shown as 1.2E+11, then rounded.
_AMOUNT = re.compile(r"-?(?:0|[1-9]\d{0,10})(?:\.\d{1,4})?")  # A spreadsheet keeps all 15 of its digits.
_FORMULA_OR_NUMBER = re.compile(
    r"""\s*[=+\-@\uff1d\uff0b\uff0d\uff20'\t\r].*|[\s.$(]*\d[\d\s.,:/%$()e+-]*|true|false
    |[\d\s/-]*(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}[\s/-]*\d*""",
    re.IGNORECASE | re.DOTALL | re.VERBOSE,
)
# For a reader who has no AWS account, and reads no JSON.
_PAGE_TEXT = """\
EXPORT OF WEBHOOK EVENTS

Asked for  {asked}
By         {deployment.caller}
On         {now:%Y-%m-%d at %H:%M} ({zone})
From       {deployment.place}, with grant-webhook {version}

{verdict}
{discrepancies}
{totals}
WHAT IS HERE

{table} has {events}, one to a row. An event is one notice from a funder or a payment service. One gift can have
several events, such as a charge and its refund, so do not add up their amounts. The column "counts" says no for an
event that was ignored, was put on hold, was a mistake, or has been replaced by a correction. It says "no: erased" where
nothing of the event is left to show, though its amount is still in the ledger:
{counts}{blanks}
The column "occurred_local" is in {zone}. Other times are in UTC. Where "origin" is import or statement, the
row came from a file and the funder did not sign it. Where it is ledger, the row is a message of ours that repeats or
cancels an entry. envelopes/ has the requests as they arrived, less any password.
duplicates/ has each repeat of an event that came in a different request, whether or not the event itself had changed.

WHAT WAS CHECKED

Each event is described twice: in a table, the inbox, and in an archive that keeps every version of a file with a time
that no user can set. The check is that both have the event and agree on it, that nothing but an erasure has replaced or
deleted a file, and that the content matches the hash made on arrival. The column "check" gives each row's result:
{results}
The check cannot show these. Compare the totals with the funder's own statement for them:
    An event that never arrived, one that somebody with access added, or one that was removed from both places.
    A change to what only the inbox has: an event's version, its marks as late or from before a restart, the sender's
    event or imported row that it corrects, and its state if its history was changed to agree. So a retraction can be
    forged, or undone. The audit log has each true one.
    A change to what an erasure kept, which is its fields and its entry, by somebody who is allowed to erase.

WHAT IS LEFT OUT

{unread}The content of {erased}, other than any fields that were kept. They still have their rows.
Events outside the selection were cut from {cut} in envelopes/, with the whole body where need be.
{unverified} whose signature was not right, and which anyone could have sent.
{genuine} with a right signature, whose events may belong here{colon}
{letters}
HOW TO CHECK THIS FOLDER

{manifest} lists a hash of every other file. In this folder, on macOS or Linux, run
    shasum -a 256 -c {manifest}
and see that each line ends in OK. On Windows, run
    certutil -hashfile {table} SHA256
and compare the result with the first line of {manifest}. Whoever can change a file can change that list too, so
take the folder straight from the person named above.
"""


class Discrepancy(NamedTuple):
    source: str
    event_id: str | None  # None if nothing that is left says which event it was.
    fault: str

    def __str__(self) -> str:
        return f"{self.event_id or 'An event'} of {self.source}: {self.fault}."


@dataclass
class Report:
    discrepancies: list[Discrepancy] = field(default_factory=list)
    results: Counter[Result] = field(default_factory=Counter)
    counts: Counter[str] = field(default_factory=Counter)
    blanks: Counter[str] = field(default_factory=Counter)  # For each chosen field, the counted rows that lack it.
    cut_requests: int = 0
    genuine_letters: int = 0
    ledger: Summary = field(default_factory=lambda: Summary([], {}, Counter()))

    @property
    def blank_fields(self) -> list[str]:
        counted = plural(self.counts["yes"], "counted row")
        return [f"{name} is empty in {count:,} of the {counted}." for name, count in self.blanks.items()]

    @property
    def verdict(self) -> str:
        if self.discrepancies:
            return f"THE CHECK FAILED for {plural(len(self.discrepancies), 'event')}:"
        partly = self.results.total() - self.results[Result.PASSED]
        return "No change or removal was found." + (f" {partly:,} could not be fully checked." if partly else "")


class ExportFolder:
    def __init__(self, path: Path, form: Form) -> None:
        self._path, self._form = path, form
        self.table_name = f"events.{form}"
        self._unfinished = path / "unfinished"
        if self._unfinished.exists():  # An interrupted export may hold other events, or some erased since.
            for name in _SUBFOLDERS:
                shutil.rmtree(path / name, ignore_errors=True)
        elif any(path.glob("*")):
            raise Failure(f"{path} is not empty: choose a new folder.")
        path.mkdir(parents=True, exist_ok=True)
        path.chmod(0o700)

    @contextmanager
    def table(self, chosen: Sequence[str]) -> Iterator[Callable[[Row], object]]:
        """Gives the function that adds a row. `chosen` names the columns that hold fields of the payload."""
        if self._form == "jsonl":
            with self._unfinished.open("wb") as lines:
                names = [name for name in (*COLUMNS, *chosen) if name != "payload"]
                yield lambda row: lines.write(with_payload({name: row[name] for name in names}, row["payload"]) + b"\n")
            return
        with self.sheet(self._unfinished.name, [*COLUMNS, *chosen]) as write:
            yield lambda row: write(_cells(row, chosen))

    @contextmanager
    def sheet(self, name: str, columns: Sequence[str]) -> Iterator[Callable[[Iterable[str]], object]]:
        """Gives the function that adds a row of cells to a CSV file."""
        # Without the byte order mark, Excel takes UTF-8 for the local code page.
        with (self._path / name).open("w", encoding="utf-8-sig", newline="") as out:
            writer = csv.writer(out, quoting=csv.QUOTE_ALL)  # Or a semicolon starts a new cell in some locales.
            writer.writerow(columns)
            yield writer.writerow

    def write(self, name: str, body: bytes) -> None:
        (self._path / name).parent.mkdir(parents=True, exist_ok=True)
        (self._path / name).write_bytes(body)

    def finish(self, page: str) -> None:
        """The manifest comes last, so a folder that has one is complete."""
        self.write(PAGE, page.encode(errors="replace"))
        manifest = self._path / f"{MANIFEST}.unfinished"
        with manifest.open("w", encoding="utf-8", newline="") as out:
            out.write(f"{_sha256(self._unfinished)}  {self.table_name}\n")
            out.writelines(f"{_sha256(self._path / name)}  {name}\n" for name in self._files())
        self._unfinished.rename(self._path / self.table_name)
        manifest.rename(self._path / MANIFEST)

    def _files(self) -> Iterator[str]:
        unfinished = self._path.glob("*unfinished")
        yield from sorted(path.name for path in {*filter(Path.is_file, self._path.iterdir())} - {*unfinished})
        for folder in (folder for name in _SUBFOLDERS for folder in sorted(self._path.glob(f"{name}/*"))):
            with os.scandir(folder) as entries:  # Unlike `glob`, it does not first make a list of them all.
                yield from (f"{folder.parent.name}/{folder.name}/{entry.name}" for entry in entries)


def auditors_page(deployment: Deployment, selection: Selection, report: Report, table: str, totals: str) -> str:
    zone, genuine, unverified = deployment.zone, [], 0
    for letter, _ in letters_of(deployment, selection):
        if letter.authentic:
            genuine.append(f"{letter.id} from {letter.source}, at {letter.received_at}: {letter.reason}")
        else:
            unverified += 1
    report.genuine_letters, is_a_period = len(genuine), bool(selection.occurred_since)
    return _PAGE_TEXT.format(
        asked=harmless(selection.in_words(zone)),
        deployment=deployment,
        now=deployment.stack.now().astimezone(zone),
        zone=zone,
        version=VERSION,
        verdict=report.verdict,
        discrepancies=_lines(report.discrepancies),
        totals=totals,
        unread="Any event that arrived more than a day before the period, even if it is dated in it.\n" * is_a_period,
        table=table,
        events=plural(report.results.total(), "event"),
        counts=_tally(report.counts),
        blanks=_lines(report.blank_fields),
        results=_tally(report.results),
        erased=plural(report.results[Result.ERASED] + report.results[Result.ERASING], "erased event"),
        cut=plural(report.cut_requests, "request"),
        unverified=plural(unverified, "rejected request"),
        genuine=plural(len(genuine), "rejected request"),
        colon=":" if genuine else ".",
        letters=_lines(genuine),
        manifest=MANIFEST,
    )


def _tally(counts: Counter[Any]) -> str:
    return _lines(f"{count:>7,}  {name}" for name, count in counts.most_common())


def _lines(items: Iterable[object]) -> str:
    return "".join(f"    {harmless(str(item))}\n" for item in items)


def spreadsheet_cell(value: object) -> str:
    """An apostrophe keeps a sender's text from being run as a formula, or turned into a number or a date."""
    text = "" if value is None else re.sub(_CONTROL, lambda found: harmless(found[0]), str(value))
    if len(text) > _MAX_CELL_CHARACTERS:
        return "(too long for a cell: see the envelope)"
    if isinstance(value, bool) or _PLAIN_INTEGER.fullmatch(text) or not _FORMULA_OR_NUMBER.fullmatch(text):
        return text
    return f"'{text}"


def _cells(row: Row, chosen: Sequence[str]) -> Iterator[str]:
    texts = {"duplicates": " ".join(row["duplicates"]), "payload": row["payload"] and row["payload"].decode()}
    yield from (spreadsheet_cell(texts.get(name, row[name])) for name in COLUMNS)
    yield from map(field_cell, map(row.get, chosen))


def field_cell(value: object) -> str:
    """For a field of a payload. A number stays a number."""
    return str(value) if _AMOUNT.fullmatch(str(value)) else spreadsheet_cell(flat(value))


def flat(value: Any) -> Any:
    return jiter.to_json(value).decode() if isinstance(value, dict | list) else value


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()
