"""What the senders of these tests say."""

import json
import time
from datetime import timedelta

from grant_webhook.gate.times import iso, now
from tests.support import award

AWARD = "AWD-7781"


def update(sequence, event_id=None, **fields):
    """A `grant` body that is dated now. Its id is its sequence, unless it is given one."""
    return award(sequence, **{"id": event_id or str(sequence), "created": iso(now())} | fields)


def updates(*sequences, prefix="", **fields):
    return [update(sequence, f"{prefix}{sequence}", **fields) for sequence in sequences]


def days_ago(days):
    return iso(now() - timedelta(days=days))


def stripe(kind, record="pi_1", seconds_ago=0, at=None, **fields):
    """Its id is its record and its type."""
    event = {"id": f"{record} {kind}", "type": kind, "created": (at or int(time.time())) - seconds_ago}
    fields = {"status": "succeeded", "amount": 2500, "currency": "usd"} | fields
    return json.dumps(event | {"data": {"object": {"id": record, "object": kind.split(".")[0], **fields}}}).encode()


def one_second_of_a_payment():
    at = int(time.time())
    return stripe("payment_intent.created", at=at), stripe("payment_intent.succeeded", at=at)


def gift(number, **fields):
    """A `donorbox` body."""
    paid = {"amount": "25.0", "currency": "USD", "donation_date": "2026-06-03T09:30:07Z"}
    return [{"action": "new", "id": number} | paid | fields]


def import_gifts(office, folder, *numbers):
    rows = "".join(f"{number},25.00,2026-06-03 09:30\n" for number in numbers)
    (folder / "gifts.csv").write_text(f"ID,Amount,Donation date\n{rows}")
    options = "--match id --set action=new --set currency=USD --occurred-at donation_date --timezone UTC"
    office.do("events", "import", "donorbox", "gifts.csv", *options.split())
