"""An export's time, calls and memory as the archive grows, on the tests' model of AWS."""

import time
import tracemalloc
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

from bench.deliveries import award, signed
from bench.meter import SOURCES, metered
from bench.report import figure, table
from grant_webhook.aws.connection import Aws
from grant_webhook.lookup.selection import Selection
from grant_webhook.operations.deployment import Deployment, DeploymentOptions
from grant_webhook.records.export import export_events

CALL_SECONDS = 0.02
SIZES = (1000, 3000, 10_000)


def measure() -> None:
    model, rows = import_module("tests.model.local"), []  # The tests have no type annotations.
    with model.model_stack(SOURCES, lambda _: None, ReorderWindowSeconds=0) as local:
        for stored, size in zip((0, *SIZES), SIZES, strict=False):
            for number in range(stored, size):
                local.post("grant", signed("grant", award(number)))
                if number % 50 == 0 or number == size - 1:
                    local.pump.settle()
                    local.take(local.stack.settings.events_queue_url)
            rows.append([f"{size:,}", *map(figure, _measure(DeploymentOptions(local=True).connect(), size))])
    heads = ["Events", "Seconds", "Calls an event", "Peak MB", "Seconds for one resource"]
    table("An export of 1 KB events, at 20 ms a call", heads, rows)


def _measure(deployment: Deployment, size: int) -> tuple[float, ...]:
    def seconds(selection: Selection, events: int) -> float:
        with TemporaryDirectory() as folder:
            began = time.monotonic()
            report = export_events(deployment, selection, Path(folder))
            assert (report.results.total(), report.discrepancies) == (events, [])
            return time.monotonic() - began

    def slowly(aws: Aws, service: str, operation: str, **request: Any) -> dict[str, Any]:
        time.sleep(CALL_SECONDS)
        return call(aws, service, operation, **request)

    call = Aws.call
    with patch.object(Aws, "call", slowly), metered() as reading:
        whole = seconds(Selection(), size)
    with patch.object(Aws, "call", slowly):
        one = seconds(Selection(resource="AWD-1"), 1)
    tracemalloc.start()
    seconds(Selection(), size)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return whole, len(reading.calls) / size, peak / 1e6, one
