"""moto on loopback, with the template's stores created in it. It has no SAM transform of its own."""

import json
import logging
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from threading import Lock, Thread
from typing import Any
from unittest.mock import patch

from moto.core.base_backend import BackendDict
from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app
from moto.sns.models import sns_backends
from moto.sqs.models import Queue, sqs_backends
from werkzeug.serving import make_server

from grant_webhook.aws.audit_log import METRICS, NAMESPACE, AuditLogWriter
from grant_webhook.aws.stack import Stack
from grant_webhook.aws.template import Resolver
from grant_webhook.gate.source import Source
from grant_webhook.net.loopback import listen

ACCOUNT = "123456789012"
REGION = "us-east-1"


@contextmanager
def emulator(port: int = 0) -> Iterator[str]:
    """Start moto, and yield its address. Its state is global, so a process can run only one."""
    moto, lock = DomainDispatcherApplication(create_backend_app), Lock()

    def one_at_a_time(environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        if "HTTP_ORIGIN" in environ:  # moto allows any origin, so a web page could otherwise read it.
            start_response("403 Forbidden", [])
            return []
        # moto takes no lock, so racing conditional writes would all win. A long poll must not hold ours.
        is_poll = environ.get("HTTP_X_AMZ_TARGET") == "AmazonSQS.ReceiveMessage"
        with nullcontext() if is_poll else lock:
            return [b"".join(moto(environ, start_response))]

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    with listen(port) as socket, patch.object(Queue, "pending_message_groups", property(_groups_in_flight)):
        host, port = socket.getsockname()
        server = make_server(host, port, one_at_a_time, threaded=True, fd=socket.fileno())
        Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://{host}:{port}"
        finally:
            server.shutdown()
            BackendDict.reset()


def _groups_in_flight(queue: Queue) -> set[str | None]:
    """moto also counts messages whose timeout has ended, and so gives the last of a FIFO group before the first."""
    return {message.group_id for message in tuple(queue.pending_messages) if not message.visible}


def seconds_hidden(queue_url: str) -> list[float]:
    """How much longer each received message of a queue stays hidden. SQS has no call that tells this."""
    queue = sqs_backends[ACCOUNT][REGION].get_queue(queue_url.rpartition("/")[2])
    return [message.visible_at / 1000 - time.time() for message in tuple(queue.pending_messages)]


_TABLE_PROPERTIES = ("AttributeDefinitions", "KeySchema", "GlobalSecondaryIndexes", "BillingMode")


def provision(stack: Stack, resolver: Resolver, outputs: dict[str, str]) -> None:
    call = stack.aws.call
    for name, table in resolver.resources("AWS::DynamoDB::Table").items():
        options = {key: table[key] for key in _TABLE_PROPERTIES if key in table}
        if stream := table.get("StreamSpecification"):
            options["StreamSpecification"] = {"StreamEnabled": True, **stream}
        call("dynamodb", "CreateTable", TableName=name, **options)

    for name, bucket in resolver.resources("AWS::S3::Bucket").items():
        call("s3", "CreateBucket", Bucket=name, ObjectLockEnabledForBucket="ObjectLockEnabled" in bucket)
        if lock := bucket.get("ObjectLockConfiguration"):
            call("s3", "PutObjectLockConfiguration", Bucket=name, ObjectLockConfiguration=lock)

    queues = resolver.resources("AWS::SQS::Queue")
    for name, queue in sorted(queues.items(), key=lambda named: "RedrivePolicy" in named[1]):
        _create_queue(stack, name, queue)

    for name in resolver.resources("AWS::Logs::LogGroup"):
        call("logs", "CreateLogGroup", logGroupName=name)

    for name in resolver.resources("AWS::SNS::Topic"):
        outputs = outputs | {"AlarmTopicArn": call("sns", "CreateTopic", Name=name)["TopicArn"]}

    # The commands find a stack by its outputs, here as on AWS.
    shell = {"Resources": {}, "Outputs": {name: {"Value": value} for name, value in outputs.items()}}
    call("cloudformation", "CreateStack", StackName=stack.settings.stack, TemplateBody=json.dumps(shell))


def create_own_queues(stack: Stack, resolver: Resolver, sources: Iterable[Source]) -> None:
    like_events = resolver.resources("AWS::SQS::Queue")[resolver.name("EventsQueue")]
    for source in sources:
        if source.own_queue:
            _create_queue(stack, stack.queues.own_queue_url(source.name).rpartition("/")[2], like_events)


def _create_queue(stack: Stack, name: str, queue: dict[str, Any]) -> None:
    attributes = {key: value if isinstance(value, str) else json.dumps(value) for key, value in queue.items()}
    attributes.pop("QueueName", None)
    stack.aws.call("sqs", "CreateQueue", QueueName=name, Attributes=attributes)


AuditLine = dict[str, Any]


class LocalLog(AuditLogWriter):
    """Also hands each line to `on_line`, and stores its metrics, which moto does not read from a log."""

    def __init__(self, stack: Stack, on_line: Callable[[AuditLine], None]) -> None:
        super().__init__(stack, "local")
        self._on_line = on_line

    def send(self, records: list[logging.LogRecord], lines: list[str]) -> None:
        super().send(records, lines)
        data = []
        for line in map(json.loads, lines):
            self._on_line(line)
            data += [_datum(name, line) for name in METRICS if name in line]
        if data:
            self._stack.aws.call("cloudwatch", "PutMetricData", Namespace=NAMESPACE, MetricData=data)


def _datum(metric: str, line: AuditLine) -> dict[str, Any]:
    dimensions = [{"Name": name, "Value": line[name]} for name in METRICS[metric]]
    return {"MetricName": metric, "Value": line[metric], "Dimensions": dimensions}


def take_mail() -> Iterator[str]:
    """The subject and text of each mail that has been published since the last call."""
    for topic in list(sns_backends[ACCOUNT][REGION].topics.values()):
        while topic.sent_notifications:
            _, text, subject, *_ = topic.sent_notifications.pop(0)
            yield f"Subject: {subject}\n{text}"
