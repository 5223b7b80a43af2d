"""Prints rows for people or for programs. A sender's text cannot move the cursor or fake a line."""

import json
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from itertools import chain, islice
from typing import Any, TypeVar

import typer

from grant_webhook.gate.times import iso
from grant_webhook.words import harmless

T = TypeVar("T")

_ROWS_MEASURED = 200  # The first rows set the columns' widths, so that the rest can stream.


def say(text: str = "", *, aside: bool = False, gap: bool = False) -> None:
    """Print a line safely. An aside goes to standard error, out of a pipe's way. A gap is an empty line before it."""
    typer.echo(f"\n{harmless(text)}" if gap else harmless(text), err=aside)


def cell(value: object) -> str:
    if value is None:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return harmless(", ".join(map(str, value)) if isinstance(value, list | tuple) else str(value))


def table(rows: Iterable[Any], columns: Sequence[str], empty: str = "None.") -> None:
    """Each row is a dict or a named tuple."""
    lines = ([cell(row.get(name)) for name in columns] for row in map(plain, rows))
    first = list(islice(lines, _ROWS_MEASURED))
    if not first:
        say(empty, aside=True)
        return
    heading = [name.replace("_", " ").upper() for name in columns]
    widths = [max(map(len, column)) for column in zip(heading, *first, strict=True)]
    for line in chain([heading], first, lines):
        typer.echo("  ".join(map(str.ljust, line, widths)).rstrip())


def listing(rows: Iterable[Any], columns: Sequence[str], as_json: bool, empty: str = "None.") -> None:
    """Print a table or, as JSON, one array that is written a row at a time."""
    if not as_json:
        table(rows, columns, empty)
        return
    separator = "["
    for row in rows:
        sys.stdout.write(f"{separator}\n{json.dumps(plain(row))}")
        separator = ","
    typer.echo("[]" if separator == "[" else "\n]")


def fields(row: Mapping[str, Any]) -> None:
    width = max(map(len, row))
    for name, value in row.items():
        say(f"{name.ljust(width)}  {cell(value)}")


def with_progress(items: Iterable[T], noun: str) -> Iterator[T]:
    """Show a running count on standard error: in place on a terminal, and every few seconds in a log."""
    on_terminal, shown_at, count = sys.stderr.isatty(), time.monotonic(), 0
    try:
        for count, item in enumerate(items, start=1):
            yield item
            if time.monotonic() - shown_at > (0.2 if on_terminal else 5):
                print(f"{count:,} {noun} ...", end="\r" if on_terminal else "\n", file=sys.stderr, flush=True)
                shown_at = time.monotonic()
    except KeyboardInterrupt:
        say(f"Interrupted after {count:,} {noun}. It is safe to run this again.", aside=True)
        raise


def plain(value: Any) -> Any:
    """Turn named tuples into dicts and times into text, at any depth."""
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping):
        return {name: plain(field) for name, field in value.items()}
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    return iso(value) if isinstance(value, datetime) else value


def pick(record: object, names: Iterable[str]) -> dict[str, Any]:
    return {name: plain(getattr(record, name)) for name in names}


def say_json(document: bytes) -> None:
    """Print JSON with every character that a terminal could obey escaped."""
    text = document.decode()
    typer.echo("".join(one if one.isprintable() or one == "\n" else json.dumps(one)[1:-1] for one in text))
