"""Records what the release 0.3.0 stores, by running that release through a month of payments.

The result is committed as 0.3.0.json.gz, and stands for users' data: it is never made again to suit new code.
This script imports that release's modules. From the project's root:

    git worktree add ../released f243d6c
    PYTHONPATH=../released/src python tests/upgrade/record_0_3_0.py
"""

import json
import shutil
from contextlib import chdir
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import time_machine

from grant_webhook.delivery import deliver
from grant_webhook.gate.auth.keys import local_secret
from grant_webhook.gate.auth.verification import sign
from grant_webhook.local.stack import local_stack
from grant_webhook.net.outbound import NoAnswer
from recording import HERE, Stack, award, command, save, what_is_stored

FIRST_DAY = datetime(2026, 3, 2, 9, tzinfo=UTC)
STRIPE_RECIPE = (
    *("--match", "data.object.id", "--timezone", "UTC", "--number", "created"),
    *("--compute", "type=get({Paid: 'charge.succeeded', Failed: 'charge.failed'}, Status)"),
    *("--compute", "created=join(' ', [Date, Time])", "--compute", "data.object.amount=multiply(Amount, '100')"),
    *("--compute", "data.object.status=get({Paid: 'succeeded', Failed: 'failed'}, Status)"),
)


def payment(award_id, sequence, day, amount, **fields):
    return award(award_id, sequence, day, type="payment_made", amount=amount, currency="USD", **fields)


def charge(number, kind, day, cents, refunded=0, **fields):
    created, happened = (int(datetime(2026, 2, one, 8, tzinfo=UTC).timestamp()) for one in (1, day))
    record = {"id": f"ch_{number}", "object": "charge", "created": created, "status": "succeeded", "captured": True}
    record |= {"amount": cents, "amount_captured": cents, "amount_refunded": refunded, "currency": "usd", **fields}
    event = {"id": f"evt_{number}_{kind}", "type": f"charge.{kind}", "created": happened, "livemode": True}
    return json.dumps(event | {"api_version": "2025-09-30.clover", "data": {"object": record}}).encode()


def donation(number, amount, **fields):
    gift = {"action": "new", "id": number, "amount": amount, "amount_refunded": "0.0", "currency": "USD"}
    return json.dumps([gift | {"status": "paid", "donation_date": "2026-02-01T08:00:00Z"} | fields]).encode()


def fail_to_connect(stack, _url, headers, _timeout, body):
    stack.posted.append({"id": headers["webhook-id"], "body": body.decode()})
    raise NoAnswer("it refused the connection", was_connected=False)


def pay(stack):
    stack.send("grant", award("IGNORED", 1, amount=9000))
    stack.send("grant", payment("IGNORED", 2, 2, 9000), status=204)
    stack.send("payments", payment("PLAIN", 1, 1, 24000), payment("PLAIN", 3, 3, 10000))
    stack.send("payments", award("WITHHELD", 2, 2), payment("WITHHELD", 1, 1, 700))
    stack.send("payments", payment("AMENDED", 1, 1, 500))
    stack.send("payments", payment("AMENDED", 1, 1, 550), status=200)
    stack.operate("events", "amend", "AMENDED-1")
    stack.send("stripe", charge(1, "succeeded", 1, 150000), charge(1, "refunded", 5, 150000, 30000))


def restart_and_retract(stack):
    stack.send("payments", payment("RESTARTED", 1, 1, 100), payment("RESTARTED", 5, 5, 200))
    stack.send("payments", payment("RESTARTED", 1, 11, 400, id="anew-1"), award("RESTARTED", 2, 12, id="anew-2"))
    stack.operate("events", "release", "RESTARTED", "--restart")
    stack.send("payments", payment("RETRACTED", 1, 1, 30), payment("RETRACTED", 999999, 2, 77777))
    stack.send("payments", payment("RETRACTED", 2, 3, 60))
    stack.operate("events", "release", "RETRACTED", "--mistake", "999999")


def erase(stack):
    stack.send("stripe", charge(2, "succeeded", 1, 270000, receipt_email="erased@example.org"))
    stack.operate("events", "erase", "--person", "erased@example.org", "--keep", "data.object.amount")


def import_rows(stack):
    Path("payments.csv").write_text("id,Date,Time,Amount,Status\nch_3,02/13/2026,08:00,25.00,Paid\n")
    stack.operate("events", "import", "stripe", "payments.csv", *STRIPE_RECIPE)
    stack.send("stripe", charge(3, "refunded", 14, 2500, 1000, created=1770969600))  # It is held for that row.
    Path("gifts.jsonl").write_bytes(b"\n".join(donation(number, "25.0")[1:-1] for number in (501, 502, 503)))
    stack.operate("events", "import", "donorbox", "gifts.jsonl", "--match", "id")
    stack.send("donorbox", donation(502, "30.0"), status=200)
    stack.operate("events", "replay", "--source", "donorbox", "--state", "held")
    stack.send("donorbox", donation(503, "35.0"), status=200)
    Path("history.jsonl").write_bytes(payment("LOADED", 1, 1, 8))
    stack.operate("events", "import", "payments", "history.jsonl", "--no-send")


def fail_to_deliver(stack):
    stack.send("posted", payment("SKIPPED", 1, 1, 11))
    stack.operate("events", "skip", "SKIPPED-1", "--to", "crm", "--reason", "entered by hand")
    stack.send("posted", payment("WAITING", 1, 1, 22))
    stack.wait(minutes=20)
    stack.wait(hours=1)


def leave_work_undone(stack):
    assert "Done: " in command("events", "replay", "PLAIN-1", "--yes")
    stack.post("payments", payment("PENDING", 1, 1, 3))
    while stack.local.pump._stream():
        pass


def record():
    with TemporaryDirectory() as folder, chdir(folder), time_machine.travel(FIRST_DAY) as clock:
        shutil.copy(HERE / "0.3.0.toml", "sources.toml")
        command("check")
        with local_stack(Path("sources.toml"), ReorderWindowSeconds=0) as local:
            stack = Stack(local, clock, sign, local_secret)
            with patch.object(deliver, "request", partial(fail_to_connect, stack)):
                for part in (pay, restart_and_retract, erase, import_rows, fail_to_deliver):
                    part(stack)
                local.pump.monitor()
                leave_work_undone(stack)
            stored = what_is_stored(stack) | {"lock": Path("sources.lock").read_text()}
    save("0.3.0", stored)


if __name__ == "__main__":
    record()
