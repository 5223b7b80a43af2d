"""Prints what `events import` has found, for a file of events and a statement alike."""

import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, redirect_stdout
from typing import Any

from typer import Exit

from grant_webhook.cli.terminal import say, table
from grant_webhook.importing.columns import Columns
from grant_webhook.importing.values import Fault
from grant_webhook.operations.errors import Failure

_LINES_SHOWN = 50
Faults = Mapping[int, Iterable[Fault]]  # By the row's number.


def as_preview(is_the_result: bool) -> AbstractContextManager[Any]:
    """What comes before a question goes to standard error, as the question does."""
    return redirect_stdout(sys.stdout if is_the_result else sys.stderr)


def refuse(refusals: Sequence[Failure], faults: Faults) -> None:
    """Exit if there is any refusal, after naming all that is wrong."""
    if refusals:
        show_faults(faults, aside=True)
        for refusal in (*refusals, "Nothing was imported."):
            say(str(refusal), aside=True)
        raise Exit(refusals[0].exit_code)


def show_lines(lines: Sequence[Any], notable: Sequence[str], findings: Iterable[str], *, is_whole: bool) -> None:
    """Unless it `is_whole`, only the first lines with a `notable` finding are shown, in that order."""
    wanted = lines if is_whole else [line for kind in notable for line in lines if line.finding is kind]
    if wanted:
        table(wanted if is_whole else wanted[:_LINES_SHOWN], wanted[0]._fields)
    if not is_whole and len(wanted) > _LINES_SHOWN:
        say("... and more. --dry-run lists them all.")
    tally = Counter(line.finding for line in lines)
    say(", ".join(f"{tally[finding]:,} {finding}" for finding in findings if tally[finding]) + ".")


def show_faults(faults: Faults, *, aside: bool = False) -> None:
    """Rows with the same fault are mended together, so each is named once."""
    rows_with = defaultdict[Fault, list[int]](list)
    for number, own in faults.items():
        for fault in own:
            rows_with[fault._replace(cell="")].append(number)
    for fault, numbers in rows_with.items():
        more = f" and {len(numbers) - 1:,} more" if numbers[1:] else ""
        say(f"Row {numbers[0]}{more}: {fault}", aside=aside)


def show_columns(columns: Columns, message: bytes | None, only: tuple[str, ...] = ("",)) -> None:
    """`only` has the starts of the fields to show."""
    if rows := [{"column": name, "field": field} for name, field in columns.landings() if field.startswith(only)]:
        say()
        table(rows, ("column", "field"))
    if message:
        say("The first message, as the application would get it:", gap=True)
        say(message.decode())
