import logging
import os
import platform
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer
from typer import Argument, Option

from bench import (
    background,
    backlog,
    bill,
    container,
    export,
    history,
    importing,
    inputs,
    library,
    monitor,
    month,
    outage,
    reply,
    start_up,
    waits,
)
from bench.endpoint import serving
from bench.functions import build_ours, read_peer
from grant_webhook.aws.audit_log import send_audit_lines_to
from grant_webhook.aws.settings import DEFAULT_STACK


class Part(StrEnum):
    REPLY = "reply"
    INPUTS = "inputs"
    LIBRARY = "library"
    START_UP = "start-up"
    BACKLOG = "backlog"
    OUTAGE = "outage"
    WAITS = "waits"
    HISTORY = "history"
    IMPORT = "import"
    EXPORT = "export"
    MONTH = "month"
    MONITOR = "monitor"
    BILL = "bill"


def main(
    parts: Annotated[list[Part] | None, Argument(help="By default, all.")] = None,
    rounds: Annotated[int, Option(min=2)] = 15,
    peer: Annotated[list[Path] | None, Option(exists=True, help="A JSON file that describes another peer.")] = None,
    usual_events: Annotated[int, Option(min=100, help="For `history`, which also takes ten times as many.")] = 1000,
) -> None:
    """Print the tables of docs/performance.md. Nothing here calls AWS."""
    print(f"{platform.platform()}, {os.cpu_count()} cores, load average {os.getloadavg()[0]:.2f}")
    send_audit_lines_to(logging.FileHandler(os.devnull), DEFAULT_STACK)
    chosen = set(parts or Part)
    if chosen & {Part.REPLY, Part.INPUTS}:
        with TemporaryDirectory() as workspace, serving() as endpoint:
            ours = build_ours(Path(workspace))
            if Part.REPLY in chosen:
                reply.compare(Path(workspace), endpoint, ours, list(map(read_peer, peer or ())), rounds)
            if Part.INPUTS in chosen:
                inputs.measure(endpoint, ours)
                container.measure(endpoint)
                background.measure(endpoint, ours)
    others: dict[Part, Callable[[], None]] = {
        Part.LIBRARY: lambda: library.compare(rounds),
        Part.START_UP: lambda: start_up.measure(rounds),
        Part.BACKLOG: backlog.measure,
        Part.OUTAGE: outage.measure,
        Part.WAITS: lambda: waits.measure(rounds),
        Part.HISTORY: lambda: history.measure(usual_events),
        Part.IMPORT: importing.measure,
        Part.EXPORT: export.measure,
        Part.MONTH: month.measure,
        Part.MONITOR: monitor.measure,
        Part.BILL: bill.compute,
    }
    for part in (part for part in others if part in chosen):
        others[part]()


if __name__ == "__main__":
    typer.run(main)
