"""The commands and the console, on a usual history and on ten times that. The stack is the tests' model of AWS."""

import asyncio
import io
import os
import pickle
import tracemalloc
from collections.abc import Callable, Iterator
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

import httpx
from starlette.types import ASGIApp

from bench.deliveries import award, signed
from bench.meter import SOURCES, metered
from bench.report import figure, table
from grant_webhook.aws.connection import Aws
from grant_webhook.cli.main import main
from grant_webhook.console.app import create_console
from grant_webhook.console.visit import Connection
from grant_webhook.operations.deployment import DeploymentOptions

COMMANDS = (
    "status",
    "events list",
    "events list --newest-first --limit 20",
    "events list --resource AWD",
    "events list --containing nowhere",
    "events list --person nobody@example.org",
    "events replay --since 2020-01-01 --dry-run",
    "events show evt_00000001",
    "dead-letters list",
    "audit evt_00000001",
)
PAGES = (
    "",
    "problem?id=grant/bad-signature",
    "search?q=evt_00000001",
    "events",
    "event?source=grant&id=evt_00000001",
    "timeline?source=grant&resource=AWD",
    "dead-letters",
    "preview?do=replay&source=grant",
    "preview?do=send&source=grant&resource=AWD",
)


def measure(usual_events: int) -> None:
    """A tenth of the events are of one resource, the rest have one each, and there is a forgery for every hundred."""
    small, large = dict(_readings(usual_events)), dict(_readings(usual_events * 10))
    rows = ([name, *map(" / ".join, zip(small[name], large[name], strict=True))] for name in small)
    title = f"{usual_events:,} events / {usual_events * 10:,} events"
    table(title, ["What", "AWS calls", "Items read", "CPU time outside the calls (ms)", "Peak of the heap (MB)"], rows)


def _readings(events: int) -> Iterator[tuple[str, list[str]]]:
    model_stack = import_module("tests.model.local").model_stack  # The tests have no type annotations.
    with model_stack(SOURCES, lambda _: None, ReorderWindowSeconds=0) as local:
        for number in range(events):
            local.post("grant", signed("grant", award(number, resource="AWD" if number % 10 == 0 else None)))
        for number in range(events // 100):
            local.post("grant", signed("grant", award(events + number), "forged"))
        local.pump.settle(timeout_seconds=3600)
        assert len(local.take(local.stack.settings.events_queue_url)) == events
        local.pump.monitor()  # As on a deployed stack, it has indexed the dead letters.

        yield "The monitor", _repeat(local.pump.monitor)
        for command in COMMANDS:
            yield f"`{command}`", _repeat(partial(_command, command))
        console = create_console(Connection(DeploymentOptions(local=True)), "token")
        for page in PAGES:
            yield f"Console, `/{page}`", _repeat(partial(_visit, console, page))


def _command(line: str) -> None:
    with Path(os.devnull).open("w") as nowhere:
        try:
            with redirect_stdout(nowhere), redirect_stderr(io.StringIO()) as errors:
                main([*line.split(), "--local"])
        except SystemExit as ending:
            if ending.code and line != "status":  # That exits with 1 for a finding.
                raise RuntimeError(f"`{line}` failed: {errors.getvalue()}") from None


def _visit(console: ASGIApp, page: str) -> None:
    browser = httpx.AsyncClient(transport=httpx.ASGITransport(console), follow_redirects=True)
    asyncio.run(browser.get(f"http://127.0.0.1/token/{page}")).raise_for_status()


def _repeat(action: Callable[[], None]) -> list[str]:
    """Once to load its code, once for the memory, since tracing that is slow, and once for the rest."""
    action()
    call = Aws.call
    # The model's replies are its own items. Those of the SDK take memory.
    with patch.object(Aws, "call", lambda *called, **request: pickle.loads(pickle.dumps(call(*called, **request)))):
        tracemalloc.start()
        action()
        _, peak_bytes = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    with metered() as reading:
        action()
    items_read = sum(call.items_read for call in reading.calls)
    return list(map(figure, (len(reading.calls), items_read, reading.own_cpu_seconds * 1000, peak_bytes / 2**20)))
