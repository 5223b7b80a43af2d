"""The local stack on the model in place of moto: the same handlers and commands, by the real clock, in milliseconds."""

import io
import time
from contextlib import contextmanager
from functools import partial
from heapq import heappop
from threading import Lock
from types import SimpleNamespace
from unittest.mock import patch

from botocore.exceptions import ClientError
from botocore.session import Session

from grant_webhook.aws.connection import Aws
from grant_webhook.aws.settings import Settings
from grant_webhook.aws.stack import Stack
from grant_webhook.lambdas import dispatch
from grant_webhook.local.pump import Pump
from grant_webhook.local.stack import isolated, running
from grant_webhook.sources.catalog import Catalog
from tests.model.blueprint import REGION, blueprint
from tests.model.clock import START, Clock
from tests.model.cloud import Call, Cloud
from tests.model.errors import Declined
from tests.model.weather import Calm

ENDPOINT = "http://127.0.0.1:9"  # No call goes there.

_session = Session()  # Loading a service's description is slow, so every test shares them.


class WallClock(Clock):
    seconds = property(lambda _: time.time() - START.timestamp(), lambda *_: None)

    def catch_up(self):
        while self._agenda and self._agenda[0][0] <= self.seconds:
            _, _, action, arguments = heappop(self._agenda)
            action(*arguments)


class Client:
    """Stands in for one of botocore's."""

    meta = SimpleNamespace(region_name=REGION, endpoint_url=ENDPOINT)

    def __init__(self, answer, service):
        self._answer = partial(answer, service)

    def __getattr__(self, method):
        return lambda **request: self._answer(method.title().replace("_", ""), request)


class ModelPump(Pump):
    def __init__(self, stack, cloud):
        self._stack, self._cloud, self._records = stack, cloud, []
        cloud.inbox.watchers.append(lambda _key, _old, new: new and self._records.append({"NewImage": new}))

    def _stream(self):
        batch = self._records[:100]
        if batch:
            dispatch.handler({"Records": [{"dynamodb": change} for change in batch]}, None)
        del self._records[: len(batch)]
        return bool(batch)

    def _seconds_hidden(self):
        waits = (message.visible_at - self._cloud.clock.seconds for message in self._cloud.work.held())
        return [max(wait, 0) for wait in waits]


@contextmanager
def model_stack(sources, on_line, **parameters):
    plan, clock, lock, catalog = blueprint(**parameters), WallClock(), Lock(), Catalog(sources.resolve())
    cloud = Cloud(plan, clock, Calm(clock))
    cloud.account.outputs |= {"WebhookUrl": "http://127.0.0.1:8787/webhooks/grant", "LocalSources": str(catalog.path)}
    cloud.secrets.clear()
    cloud.topic.subscribers.clear()

    def answer(service, operation, request):
        with lock:
            clock.catch_up()
            try:
                reply = cloud.answer(Call("test", service, operation, request), None)
            except Declined as error:
                raise ClientError({"Error": {"Code": error.code}, **error.response}, operation) from None
        return reply | {"Body": io.BytesIO(reply["Body"])} if "Body" in reply else reply

    with (
        patch.object(Aws, "client", lambda _aws, service: Client(answer, service)),
        patch.object(Aws, "_session", _session),
        isolated(plan.resolver, ENDPOINT, catalog),
    ):
        stack = Stack(Settings.from_environment(), Aws(local_endpoint=ENDPOINT))
        for source in (source for source in catalog.all.values() if source.own_queue):
            cloud.create_queue({"QueueName": stack.queues.own_queue_url(source.name).rpartition("/")[2]})
        with running(stack, catalog, ModelPump(stack, cloud), on_line) as local:
            yield local
