"""What a sender means and what it posts, known apart from how the product reads it."""

import json
from hashlib import sha256
from typing import NamedTuple

from tests.model.clock import START
from tests.support import award

FORGED = "forged"
MISTAKE = 999_999  # A sequence that its sender did not mean.
BANK_EPOCH = int(START.timestamp()) - 3600  # The bank's second 0.


class Event(NamedTuple):
    source: str
    id: str
    resource: str | None
    position: int  # A sequence, one of the bank's seconds, or a plan's number of changes so far.
    ignored: bool
    payload: dict

    @property
    def name(self):
        """Its key in the inbox."""
        return self.id, f"{self.source}#ignored" if self.ignored else self.source

    @property
    def donor(self):
        """A text that is in this event's content, and in no other's."""
        return self.payload["donor"]

    @property
    def type(self):
        return self.payload.get("type")

    @property
    def entry_id(self):
        """Its entry in the ledger, or None if it records no money."""
        if self.ignored or "currency" not in self.payload:
            return None
        return (self.payload.get("payment") if self.source in ("flagging", "bank") else None) or self.id

    @property
    def net(self):
        return self.payload["amount"] - (self.payload["refunded"] if self.source in ("flagging", "bank") else 0)


class Delivery(NamedTuple):
    source: str
    body: bytes
    events: tuple[Event, ...] = ()
    secret: str | None = None  # None is the sender's own.
    headers: tuple = ()
    clock_behind: int = 0  # In seconds, on the server that signs it.
    is_signed: bool = True


def grant(sequence, resource="AWD-1", source="grant", ignored=False, **fields):
    """Its time rises with its sequence, so that both give the same order, unless it is a mistake."""
    event_id = fields.setdefault("id", f"evt_{resource}_{sequence}")
    usual = {"created": BANK_EPOCH + sequence % 3600, "donor": _donor(event_id), "amount": sequence}
    body = award(sequence, resource, **usual | ({"type": "ping"} if ignored else {}) | fields)
    return Delivery(source, body, (Event(source, event_id, resource, sequence, ignored, json.loads(body)),))


def paying(sequence, resource):
    """The fields that make an award's event a payment. Where the source reads them, later ones refund earlier ones."""
    refund = {"payment": f"{resource}/{sequence % 2}", "amount": 100, "refunded": sequence % 50}
    return {"type": "payment_made", "currency": "USD", **refund}


def payment(event_id, second, resource="PM-1", ignored=False, **fields):
    payload = {
        "id": event_id,
        "created_at": BANK_EPOCH + second,
        "action": "viewed" if ignored else "paid",
        "payment": resource,
        "donor": _donor(event_id),
        "currency": "USD",
        "amount": 100,
        "refunded": min(second, 10**7) % 50,  # Dates in the future rank alike, so they say the same.
        **fields,
    }
    return Event("bank", event_id, resource, second, ignored, payload)


def batch(*events, unsound=()):
    return Delivery("bank", json.dumps({"events": [*(event.payload for event in events), *unsound]}).encode(), events)


def plan(status, change, resource="PLAN-1"):
    """The body holds only the state, and the id is its hash, as docs/sources.md defines that."""
    payload = {"donor": _donor(resource + status), "plan": resource, "status": status}
    body = json.dumps(payload, separators=(",", ":")).encode()
    return Delivery("plans", body, (Event("plans", sha256(body).hexdigest()[:32], resource, change, False, payload),))


def plans(*deliveries):
    """Several changes in one request."""
    return Delivery(
        "plans", b"[%b]" % b",".join(one.body for one in deliveries), sum((one.events for one in deliveries), ())
    )


def forgery(number=0, **fields):
    return Delivery("grant", award(10**6, "AWD-1", id=f"{FORGED}-{number}", **fields), secret="a guess")


def scan(number=0):
    return forgery(number)._replace(is_signed=False)


def malformed(number=0):
    return Delivery("grant", b'{"cut short": %d' % number)


def _donor(name):
    return f"donor-{sha256(name.encode()).hexdigest()[:10]}"
