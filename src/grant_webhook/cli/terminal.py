"""Prints rows for people or for programs. A sender's text cannot move the cursor or fake a line."""

import json
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from itertools import chain, islice
from typing import Any, Protocol, TypeVar

import typer

from grant_webhook.gate.times import iso
from grant_webhook.words import harmless


class NamedRow(Protocol):
    """A named tuple."""

    def _asdict(self) -> dict[str, Any]: ...


T = TypeVar("T")
Row = Mapping[str, Any] | NamedRow

_ROWS_MEASURED = 200  # The first rows set the columns' widths, so that the rest can stream.


def say(text: str = "", *, aside: bool = False) -> None:
    """Print a line safely. An aside goes to standard error, so that it stays out of a pipe."""
    typer.echo(harmless(text), err=aside)


def cell(value: object) -> str:
    if value is None or isinstance(value, bool):
        return {None: "-", True: "yes", False: "no"}[value]
    return harmless(", ".join(map(str, value)) if isinstance(value, list | tuple) else str(value))


def table(rows: Iterable[Row], columns: Sequence[str], empty: str = "None.") -> None:
    lines = ([cell(_fields(row).get(name)) for name in columns] for row in rows)
    first = list(islice(lines, _ROWS_MEASURED))
    if not first:
        say(empty, aside=True)
        return
    heading = [name.replace("_", " ").upper() for name in columns]
    widths = [max(map(len, column)) for column in zip(heading, *first, strict=True)]
    for line in chain([heading], first, lines):
        typer.echo("  ".join(map(str.ljust, line, widths)).rstrip())


def listing(rows: Iterable[Row], columns: Sequence[str], as_json: bool, empty: str = "None.") -> None:
    """Print a table or, as JSON, one array that is written a row at a time."""
    if not as_json:
        table(rows, columns, empty)
        return
    separator = "["
    for row in rows:
        sys.stdout.write(f"{separator}\n{json.dumps(plain(row))}")
        separator = ","
    typer.echo("[]" if separator == "[" else "\n]")


def fields(record: Row) -> None:
    row = _fields(record)
    width = max(map(len, row))
    for name, value in row.items():
        typer.echo(f"{harmless(name).ljust(width)}  {cell(value)}")


def with_progress(items: Iterable[T], noun: str) -> Iterator[T]:
    """Show a running count on standard error: in place on a terminal, and every few seconds in a log."""
    on_terminal, shown_at, count = sys.stderr.isatty(), time.monotonic(), 0
    try:
        for count, item in enumerate(items, start=1):
            yield item
            if time.monotonic() - shown_at > (0.2 if on_terminal else 5):
                typer.echo(f"{count:,} {noun} ...", err=True, nl=False)
                typer.echo("\r" if on_terminal else "\n", err=True, nl=False)
                shown_at = time.monotonic()
    except KeyboardInterrupt:
        say(f"Interrupted after {count:,} {noun}. It is safe to run this again.", aside=True)
        raise


def plain(value: Any) -> Any:
    """Turn named tuples into dicts and times into text, at any depth, for JSON."""
    if hasattr(value, "_asdict") or isinstance(value, Mapping):
        return {name: plain(field) for name, field in _fields(value).items()}
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    return iso(value) if isinstance(value, datetime) else value


def _fields(row: Row) -> Mapping[str, Any]:
    return row if isinstance(row, Mapping) else row._asdict()
