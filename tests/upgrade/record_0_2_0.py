"""Records what the release 0.2.0 stores, by running that release through six weeks of work.

The result is committed as 0.2.0.json.gz, and stands for users' data: it is never made again to suit new code.
This script imports that release's modules. From the project's root:

    git worktree add ../released 1f41199
    PYTHONPATH=../released/src python tests/upgrade/record_0_2_0.py
"""

import json
from contextlib import chdir
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import time_machine
from grant_webhook.flows import deliver
from grant_webhook.gate.auth.signing import sign
from grant_webhook.net.post import Answer
from grant_webhook.sources.local_secret import local_secret

from grant_webhook.lambdas import wiring
from grant_webhook.local.stack import local_stack
from recording import HERE, Stack, award, command, save, what_is_stored

SOURCES = (HERE / "0.2.0.toml").read_text()
FIRST_DAY = datetime(2026, 3, 2, 9, tzinfo=UTC)


def donation(number, **fields):
    gift = {"action": "new", "id": number, "amount": "25.0", "donation_date": "2026-02-01T08:00:00Z"}
    return json.dumps([gift | fields]).encode()


def refuse(stack, _url, headers, body):
    stack.posted.append({"id": headers["webhook-id"], "body": body.decode()})
    return Answer(400)


def let_a_rejected_request_expire(stack):
    stack.send("counted", award("EXPIRED", 1), status=401, secret="rotated-early")
    stack.local.pump.monitor()
    stack.wait(days=31)
    for listed in stack.local.stack.dead_letters.listing():  # moto applies no lifecycle rule.
        stack.local.stack.dead_letters.bucket.delete(listed.key)


def change_the_order(stack):
    stack.send("changed", award("CHANGED", 1, 1), award("CHANGED", 2, 2))
    Path("sources.toml").write_text(SOURCES)
    wiring.forget()
    stack.send("changed", award("CHANGED", 3, 3))


def amend_and_hold(stack):
    stack.send("grant", award("AMENDED", 2, 2, amount=100))
    stack.send("grant", award("AMENDED", 2, 2, amount=200), status=200)
    stack.operate("events", "amend", "AMENDED-2")
    stack.send("grant", award("AMENDED", 1, 1, id="AMENDED-2", amount=300), status=200)  # It stands before its event.
    stack.operate("events", "amend", "AMENDED-2")
    stack.send("grant", award("DIFFERS", 1, amount=100))
    stack.send("grant", award("DIFFERS", 1, amount=200), status=200)

    for repository in (7, 8):
        for action in ("added", "removed", "added"):
            body = json.dumps({"action": action, "repository": {"id": repository}, "member": {"id": repository}})
            stack.send("github", body.encode(), headers={"x-github-event": "member"})
        if repository == 7:
            stack.operate("problems", "dismiss", "github/held", "--reason", "a redelivery")


def import_rows(stack):
    Path("awards.jsonl").write_bytes(award("IMPORTED", 1, amount=100) + b"\n" + award("IMPORTED", 2, 2, amount=200))
    stack.operate("events", "import", "grant", "awards.jsonl")
    Path("gifts.jsonl").write_bytes(b"\n".join(donation(number)[1:-1] for number in (501, 502, 503, 504)))
    stack.operate("events", "import", "donorbox", "gifts.jsonl", "--match", "id")
    stack.send("donorbox", donation(501), donation(502, amount="30.0"), status=200)  # A duplicate, and one held.
    stack.operate("events", "replay", "--source", "donorbox", "--state", "held")
    stack.send("donorbox", donation(503, amount="35.0"), status=200)


def disturb_the_order(stack):
    stack.send("grant", award("RESTARTED", 1, 1), award("RESTARTED", 5, 5), award("RESTARTED", 1, 11, id="anew-1"))
    stack.send("grant", award("RESTARTED", 2, 12, id="anew-2"))
    stack.operate("events", "release", "RESTARTED", "--restart")
    stack.send("grant", award("RETRACTED", 1, 1), award("RETRACTED", 999999, 2), award("RETRACTED", 2, 3))
    stack.operate("events", "release", "RETRACTED", "--mistake", "999999")
    stack.send("grant", award("FROZEN", 1, 1), award("FROZEN", 2, 2), award("FROZEN", 1, 11, id="frozen-anew-1"))

    stack.send("grant", award("DISMISSED", 2, 2), award("DISMISSED", 1, 1, type="deadline_updated"))
    stack.operate("problems", "dismiss", "grant/withheld", "--reason", "entered by hand")
    stack.send("grant", award("WITHHELD", 2, 2), award("WITHHELD", 1, 1, type="deadline_updated"))
    stack.send("counted", award("FORGIVEN", 1, 1), award("FORGIVEN", 3, 3))
    stack.operate("problems", "dismiss", "counted/gap", "--reason", "the funder skipped it")
    stack.send("counted", award("GAP", 1, 1), award("GAP", 5, 5), award("GAP", 2, 2, type="deadline_updated"))
    stack.send("grant", award("FUTURE", 1, created="2099-01-01T00:00:00Z"))


def reject(stack):
    stack.send("grant", award("FORGED", 1), status=401, secret="a-guess")
    stack.wait(hours=1)  # A dismissal covers so old a dead letter by its time, and not by its key.
    stack.operate("problems", "dismiss", "grant/bad-signature", "--reason", "a forgery")
    stack.send("grant", award("ROTATED", 1), status=401, secret="rotated-early")


def fail_to_deliver(stack):
    stack.send("posted", award("WRITTEN-OFF", 1))
    stack.wait(days=4)
    stack.wait(minutes=1)
    stack.operate("problems", "dismiss", "posted/undelivered", "--reason", "entered by hand")
    stack.send("posted", award("GIVEN-UP", 1, 1), award("GIVEN-UP", 2, 2))
    stack.wait(days=4)
    stack.wait(minutes=1)
    stack.send("posted", award("WAITING", 1, 1), award("WAITING", 2, 2))
    stack.wait(minutes=20)
    stack.wait(hours=1)


def leave_work_undone(stack):
    assert "Done: " in command("events", "replay", "IMPORTED-1", "--yes")
    stack.post("grant", award("PENDING", 1))
    payment = {"created_at": "2026-02-01T08:00:00Z", "resource_type": "payments", "action": "confirmed"}
    events = [payment | {"id": f"EV{number}", "links": {"payment": f"PM{number}"}} for number in range(30)]
    stack.post("bank", json.dumps({"events": events}).encode())
    while stack.local.pump._stream():
        pass


def record():
    with TemporaryDirectory() as folder, chdir(folder), time_machine.travel(FIRST_DAY) as clock:
        Path("sources.toml").write_text(SOURCES.replace('order.by = "sequence"', 'order.by = "time"'))
        with local_stack(Path("sources.toml"), ReorderWindowSeconds=0) as local:
            stack = Stack(local, clock, sign, local_secret)
            with patch.object(deliver, "post", partial(refuse, stack)):
                let_a_rejected_request_expire(stack)
                for part in (change_the_order, amend_and_hold, import_rows, disturb_the_order, reject, fail_to_deliver):
                    part(stack)
                local.pump.monitor()
                leave_work_undone(stack)
            stored = what_is_stored(stack)
    save("0.2.0", stored)


if __name__ == "__main__":
    record()
