"""A world whose sources also send to two applications, which can fail, hang, answer late and be down."""

import json
from base64 import b64encode
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any, NamedTuple
from unittest.mock import patch

from standardwebhooks import Webhook

from grant_webhook.delivery import deliver as flow
from grant_webhook.delivery import oauth
from grant_webhook.delivery.endpoint import TIMEOUT_SECONDS
from grant_webhook.gate.source import Destination, OAuth
from grant_webhook.lambdas import deliver
from grant_webhook.net.outbound import Answer, NoAnswer
from tests.model.clock import HOUR, MINUTE
from tests.model.sdk import Killed
from tests.model.weather import Calm
from tests.model.world import World

NAMES = ("crm", "ledger")
CRM = "upserts"

_invocation = ContextVar("invocation")


class Reaction(NamedTuple):
    status: int | None = 200  # None if it never answers, and does nothing with the event.
    seconds: float = 0.05
    retry_after: float = 0


WELL = Reaction()
FAILING = Reaction(500)
REFUSING = Reaction(400)
DOWN = Reaction(None, 0.01)
HANGING = Reaction(None, HOUR)
SLOW = Reaction(200, TIMEOUT_SECONDS - 1)
LATE = Reaction(200, 2 * TIMEOUT_SECONDS)  # It takes the event, and we never hear so.


@dataclass
class Request:
    id: str
    body: bytes
    message: dict
    reaction: Reaction
    invocation: Any
    started_at: float
    ended_at: float

    @property
    def name(self):
        return self.message["event_id"], self.message["source"]

    @property
    def is_taken(self):
        return self.reaction.status is not None and self.reaction.status < 300

    @property
    def is_heard(self):
        return self.reaction.status is not None and self.reaction.seconds < TIMEOUT_SECONDS


class Application:
    def __init__(self, name, clock):
        self.secret = f"whsec_{b64encode(name.encode().ljust(24)).decode()}"
        self.requests = []
        self.react = lambda _message: WELL
        self._clock = clock

    def behave(self, *reactions):
        """Reacts to the next requests in these ways, and from then on in the last."""
        remaining = list(reactions)
        self.react = lambda _message: remaining.pop(0) if len(remaining) > 1 else remaining[0]

    def taken(self):
        """The ids of the events that it has taken, in order. Like any receiver, it drops a repeated webhook-id."""
        return list({one.id: one.message["event_id"] for one in self.requests if one.is_taken}.values())

    def post(self, headers, body):
        message_id, signed_at = headers["webhook-id"], datetime.fromtimestamp(int(headers["webhook-timestamp"]), UTC)
        assert headers["webhook-signature"] == Webhook(self.secret).sign(message_id, signed_at, body.decode())
        assert 0 <= (self._clock.now() - signed_at).total_seconds() < 1
        message, now, invocation = json.loads(body), self._clock.seconds, _invocation.get()
        reaction = self.react(message)
        ended_at = min(now + min(reaction.seconds, TIMEOUT_SECONDS), max(invocation.ends_at, now))
        self.requests.append(request := Request(message_id, body, message, reaction, invocation, now, ended_at))
        self._clock.sleep(ended_at - now)
        if ended_at >= invocation.ends_at:
            invocation.was_disturbed = True
            raise Killed
        if not request.is_heard:
            raise NoAnswer("no answer", was_connected=reaction != DOWN)
        return Answer(reaction.status, retry_after_seconds=reaction.retry_after)


class OverwritingCrm(Application):
    """It knows nothing of versions, and its tokens expire unannounced."""

    DESTINATION = Destination(
        CRM,
        "https://example.org/gifts/{record}",
        method="PATCH",
        when="money != `null`",
        record="hash(combine(source, money.id))",
        body="{source: source, id: money.id, net: to_string(money.net)}",
        oauth=OAuth("https://example.org/token", "client"),
    )

    def __init__(self, clock):
        super().__init__(CRM, clock)
        self._expiries = {}

    @property
    def entries(self):
        rows = (request.message for request in self.requests if request.is_taken)
        return {(row["source"], row["id"]): Decimal(row["net"]) for row in rows}

    def give_a_token(self, *_request):
        token = f"token-{len(self._expiries)}"
        self._expiries[f"Bearer {token}"] = self._clock.seconds + 5 * MINUTE
        return Answer(200, json.dumps({"access_token": token}).encode())

    def post(self, headers, body):
        is_live = self._clock.seconds < self._expiries[headers["authorization"]]
        return super().post(headers, body) if is_live else Answer(401)


class DeliveringWorld(World):
    """`routes` gives a source's destinations, where they are not both. Every source also goes to the queue."""

    def __init__(self, weather=Calm, routes=(), has_upserts=False, **parameters):
        self.routes, self._has_upserts = dict(routes), has_upserts
        super().__init__(weather, **parameters)
        self.applications = {name: Application(name, self.clock) for name in NAMES}
        self.crm, self.ledger = self.applications.values()
        self.records = []  # Each write to the notices table: the time and the new item.
        self.skips = set()  # What the operator has asked to skip: a destination, and an event's id and source.
        settings = self.blueprint.settings
        for name, application in self.applications.items():
            self.cloud.secrets[f"{settings.stack}.destinations/{name}"] = application.secret
        self.upserts = OverwritingCrm(self.clock)
        keys = [{"id": "key", "secret": self.upserts.secret, "expires_at": None}]
        self.cloud.secrets[f"{settings.stack}.destinations/{CRM}"] = json.dumps({"keys": keys, "client_secret": "ours"})
        self.notices = self.cloud.tables[settings.notices_table]
        self.notices.watchers.append(lambda _key, _old, new: new and self.records.append((self.clock.seconds, new)))
        self.deliveries = self.cloud.queues[settings.deliveries_queue_url]
        self.poll(self.deliveries, self.blueprint.trigger("deliver", "Deliveries"), "deliver", deliver.handler)

    def __enter__(self):
        def give_a_turn(stack, *arguments, **options):
            _invocation.set(stack.aws.invocation)
            return flow.deliver(stack, *arguments, **options)

        def post(url, headers, _seconds, body, method):
            return (self.upserts if method == "PATCH" else self.applications[url.rpartition("/")[2]]).post(
                headers, body
            )

        self.enter_context(patch.object(deliver, "deliver", give_a_turn))
        self.enter_context(patch.object(flow, "request", post))
        self.enter_context(patch.multiple(oauth, request=self.upserts.give_a_token, _tokens={}))
        self.enter_context(patch.object(deliver.wiring, "local_endpoint", lambda: None))
        return super().__enter__()

    @property
    def catalog(self):
        return self._catalog

    @catalog.setter
    def catalog(self, built):
        self._catalog = _Routed(built, self.routes, self._has_upserts)

    def settle(self):
        """A retry can wait an hour, so this waits longer. The applications go on as they are."""
        super().settle()
        if self.deliveries.groups:
            super().settle()


class _Routed:
    """A catalog of the model's sources, with the destinations added."""

    def __init__(self, built, routes, has_upserts):
        self.destinations = {name: Destination(name, f"https://example.org/{name}") for name in NAMES}
        self.destinations |= {CRM: OverwritingCrm.DESTINATION} if has_upserts else {}
        self.destination = self.destinations.get
        self.path, self._built, self._routes = built.path, built, routes

    def get(self, name):
        source = self._built.get(name)
        return source and source._replace(to=("queue", *self._routes.get(name, self.destinations)))

    @property
    def all(self):
        return {name: self.get(name) for name in self._built.all}
