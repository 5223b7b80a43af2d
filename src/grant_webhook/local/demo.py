"""The demo: a day of callbacks, good and bad, and an application that takes them."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from threading import Thread
from typing import NamedTuple

import werkzeug
from werkzeug.serving import make_server

from grant_webhook.events.event import EventKey
from grant_webhook.events.lifecycle import State
from grant_webhook.gate.auth.keys import local_secret
from grant_webhook.gate.auth.verification import sign
from grant_webhook.gate.outcome import Outcome
from grant_webhook.gate.request import Request
from grant_webhook.gate.times import now
from grant_webhook.ledger.totals import read_totals
from grant_webhook.local.stack import LocalStack
from grant_webhook.lookup.selection import Selection
from grant_webhook.operations.deployment import DeploymentOptions
from grant_webhook.operations.plan import apply
from grant_webhook.replay.events import plan_replay

DEMO_SOURCES = Path(__file__).with_name("demo-sources.toml")


class Callback(NamedTuple):
    story: str
    body: str
    source: str = "grant"
    secret: str | None = None
    delay: timedelta = timedelta()


def _award(number: int, status: str, **changes: object) -> str:
    event = {"id": f"evt_{number:03}", "type": "award_status_changed", "created": "2027-01-03T09:30:00Z"}
    return json.dumps(event | {"sequence": number, "award_id": "AWD-7781", "status": status} | changes)


_GIFT = {
    "id": "event_6f2c",
    "created_at": "2027-01-03T11:05:00Z",
    "category": "grant.created",
    "associated_object_id": "a7d4",
}


def _stripe(number: int, event_type: str, refunded_cents: int = 0) -> str:
    """One of the events in which Stripe reports a gift of $1,500."""
    kind, paid_at = event_type.partition(".")[0], int(now().timestamp()) - 3600
    record = {"id": f"{kind}_1", "object": kind, "created": paid_at, "status": "succeeded", "captured": True}
    record |= {"amount": 150000, "amount_refunded": refunded_cents, "currency": "usd"}
    return json.dumps(
        {"id": f"evt_s{number}", "type": event_type, "created": paid_at + number, "data": {"object": record}}
    )


# The reorder window closes between one part of the day and the next.
DAY = [
    [
        Callback("award update 7, early", _award(7, "paid")),
        Callback("award update 5", _award(5, "approved")),
        Callback("award update 6", _award(6, "signed")),
    ],
    [
        Callback("update 6 again, a retry", _award(6, "signed")),
        Callback("update 4, hours late", _award(4, "in_review")),
        Callback("a donor-advised gift", json.dumps(_GIFT), "daf"),
        Callback("a gift of $1,500", _stripe(1, "charge.succeeded"), "stripe"),
        Callback("an echo of that gift", _stripe(2, "payment_intent.succeeded"), "stripe"),
        Callback("$300 of it refunded", _stripe(3, "charge.refunded", 30000), "stripe"),
        Callback("a type we do not want", '{"id": "evt_100", "type": "newsletter_sent"}'),
        Callback("update 8, forged", _award(8, "revoked"), secret="a guess"),
        Callback("update 9, an hour stale", _award(9, "closed"), delay=timedelta(hours=1)),
        Callback("no sequence", _award(10, "closed", sequence=None)),
        Callback("cut off mid-body", '{"id": "evt_011", "type": "award_sta'),
    ],
]


def play(local: LocalStack) -> list[dict[str, str]]:
    """Send the day's callbacks, and return a row for each."""
    replies = []
    for part in DAY:
        replies += [(callback, _send(local, callback)) for callback in part]
        local.pump.settle()
    queued = [json.loads(one)["event_id"] for one in local.take(local.stack.settings.events_queue_url)]
    letters = {json.loads(one)["request"]["body"] for one in local.take(local.stack.settings.dead_letter_queue_url)}

    def end_of(callback: Callback, outcome: Outcome) -> str:
        if callback.body in letters:
            return "dead letters"
        event_id = json.loads(callback.body)["id"]
        if outcome is Outcome.DUPLICATE and queued.count(event_id) == 1:
            return "audit log only"
        if event_id in queued:
            # Only the events of one resource have an order.
            return f"events queue, #{queued.index(event_id) + 1}" if callback.source == "grant" else "events queue"
        stored = local.stack.inbox.get(EventKey.of(callback.source, event_id, ignored=outcome is Outcome.IGNORED))
        return f"archive: {stored.state}" if stored else "nowhere"

    return [
        {"source": one.source, "sent": one.story, "funder_was_told": f"{status} {told}", "ended_up": end_of(one, told)}
        for one, (status, told) in replies
    ]


def _send(local: LocalStack, callback: Callback) -> tuple[int, Outcome]:
    source = local.catalog.all[callback.source]
    request = Request(callback.body.encode(), {}, now() - callback.delay, url="https://localhost/webhooks")
    signed = sign(source, request, callback.secret or local_secret(source))
    reply = local.post(source.name, signed._replace(received_at=now()))
    return reply["statusCode"], Outcome(json.loads(reply["body"])["outcome"]) if reply["body"] else Outcome.IGNORED


def replay(local: LocalStack) -> None:
    """An operator sends the update that was withheld, and then the last one again."""
    deployment = DeploymentOptions(local=True).connect()
    for selection in (Selection(states=(State.SUPERSEDED,)), Selection(("evt_007",))):
        list(apply(deployment, plan_replay(deployment, selection)))
        local.pump.settle()


def keeping_the_highest_version(bodies: Iterable[str]) -> Iterator[dict[str, str]]:
    """A row for each of the award's messages, as an application that keeps the highest version takes them."""
    version = status = ""
    for message in map(json.loads, bodies):
        if message["source"] == "grant":
            if message["version"] >= version:
                version, status = message["version"], message["payload"]["status"]
            got = f"update {message['sequence']}, {message['payload']['status']}"
            if message["replay"]:
                got += ", replayed"
            yield {"it_got": got, "version": message["version"], "it_has": status}


def totals() -> list[dict[str, str]]:
    """What an export would give for each source."""
    summary = read_totals(DeploymentOptions(local=True).connect(), Selection())
    return [total.written() for total in summary.totals if total.month == "all"]


class Received(NamedTuple):
    headers: dict[str, str]
    body: str


@contextmanager
def application() -> Iterator[tuple[str, list[Received]]]:
    """Run an application that takes every post. Yield its URL, and a list that grows with each request."""
    received: list[Received] = []

    @werkzeug.Request.application
    def view(request: werkzeug.Request) -> werkzeug.Response:
        received.append(Received(dict(request.headers.items(lower=True)), request.get_data(as_text=True)))
        return werkzeug.Response(status=204)

    server = make_server("127.0.0.1", 0, view)
    Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.port}/hooks", received
    finally:
        server.shutdown()
