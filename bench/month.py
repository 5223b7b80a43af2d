"""What one month's books cost, on an empty stack and after years of gifts, on the tests' model of AWS."""

import io
import json
import time
from collections.abc import Callable, Iterator
from contextlib import redirect_stderr, redirect_stdout, suppress
from datetime import timedelta
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import time_machine

from bench.deliveries import signed
from bench.meter import metered
from bench.report import figure, table
from grant_webhook.cli.main import main
from grant_webhook.gate.times import now
from grant_webhook.ledger.totals import read_totals
from grant_webhook.lookup.selection import Selection
from grant_webhook.operations.deployment import DeploymentOptions
from grant_webhook.records.export import export_events

GIFTS = 600  # In a month. So seven years have about 50,000.
EARLIER = (0, 50_000)


def measure() -> None:
    rows: dict[str, list[str]] = {}
    for earlier in EARLIER:
        for name, calls, seconds in _after(earlier):
            rows.setdefault(name, [name]).extend((f"{calls:,}", figure(seconds)))
    heads = [f"{unit}, after {earlier:,}" for earlier in EARLIER for unit in ("Calls", "CPU seconds")]
    table(f"A month of {GIFTS} gifts", ["What", *heads], list(rows.values()))


def _after(earlier: int) -> Iterator[tuple[str, int, float]]:
    model = import_module("tests.model.local")  # The tests have no type annotations.
    with TemporaryDirectory() as name, time_machine.travel(time.time()) as clock:
        folder = Path(name)
        (folder / "sources.toml").write_text('[sources.stripe]\npreset = "stripe"\n')
        with model.model_stack(folder / "sources.toml", lambda _: None, ReorderWindowSeconds=0) as local:
            _give(local, range(earlier))
            clock.shift(timedelta(days=30))
            month, deployment = Selection(occurred_since=now()), DeploymentOptions(local=True).connect()
            clock.shift(timedelta(seconds=1))
            _give(local, range(earlier, earlier + GIFTS))
            jobs: dict[str, Callable[[], int]] = {
                "Totals": lambda: read_totals(deployment, month).totals[-1].entries,
                "Export": lambda: export_events(deployment, month, folder / "export").ledger.totals[-1].entries,
                "Statement": lambda: _count_agreeing(folder / "payments.csv"),
            }
            _write_statement(folder / "payments.csv", range(earlier, earlier + GIFTS))
            for job, count_entries in jobs.items():
                with metered() as reading:
                    assert count_entries() == GIFTS
                yield job, len(reading.calls), reading.own_cpu_seconds


def _give(local: Any, numbers: range) -> None:
    for number in numbers:
        times = {"created": int(now().timestamp())}
        charge = {"id": f"ch_{number}", "object": "charge", "status": "succeeded", "amount": 2500, "currency": "usd"}
        event = {"id": f"evt_{number}", "type": "charge.succeeded", "data": {"object": charge | times}} | times
        local.post("stripe", signed("stripe", json.dumps(event).encode()))
        if number % 50 == 0 or number == numbers[-1]:
            local.pump.settle()
            local.take(local.stack.settings.events_queue_url)


def _write_statement(path: Path, numbers: range) -> None:
    rows = (f"ch_{number},{now():%Y-%m-%d %H:%M},25.00,0.00,usd,Paid" for number in numbers)
    path.write_text("\n".join(["id,Created date (UTC),Amount,Amount Refunded,Currency,Status", *rows]))


def _count_agreeing(path: Path) -> int:
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()), suppress(SystemExit):
        main(["events", "import", "stripe", str(path), "--dry-run", "--json", "--local"])
    return sum(row["finding"] == "agrees" for row in json.loads(out.getvalue()))
