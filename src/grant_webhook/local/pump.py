"""Does what Lambda's event sources do: hands the stream and the queues to the real handlers."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Event, Thread
from typing import Any

from grant_webhook.aws.connection import AwsError
from grant_webhook.aws.stack import Stack
from grant_webhook.lambdas import deliver, dispatch, monitor, publish
from grant_webhook.local.emulator import LocalLog, seconds_hidden

POLL_SECONDS = 0.1


class Pump:
    def __init__(self, stack: Stack) -> None:
        self._stack = stack
        call = stack.aws.call
        arn = call("dynamodb", "DescribeTable", TableName=stack.settings.inbox_table)["Table"]["LatestStreamArn"]
        (shard,) = call("dynamodbstreams", "DescribeStream", StreamArn=arn)["StreamDescription"]["Shards"]
        start = {"StreamArn": arn, "ShardId": shard["ShardId"], "ShardIteratorType": "TRIM_HORIZON"}
        self._iterator = call("dynamodbstreams", "GetShardIterator", **start)["ShardIterator"]

    def poll(self) -> bool:
        """Hand one batch to each function. Like `publish` and `deliver`, it returns whether there was any work."""
        return any([self.publish(), self.deliver()])

    def publish(self) -> bool:
        return any([self._stream(), self._take(self._stack.settings.work_queue_url, publish.handler)])

    def deliver(self) -> bool:
        return self._take(self._stack.settings.deliveries_queue_url, deliver.handler)

    def settle(self, timeout_seconds: float = 60) -> None:
        """Poll until no work is left. Work that has failed is hidden for longer than this waits, and is left."""
        deadline = time.monotonic() + timeout_seconds
        while (remaining := deadline - time.monotonic()) > 0:
            is_waiting = any(wait < remaining for wait in self._seconds_hidden())
            if self.poll():
                continue
            if not is_waiting:
                return
            time.sleep(POLL_SECONDS)
        raise TimeoutError("The local stack did not settle.")

    def sweep(self) -> None:
        dispatch.handler({"source": "aws.events"}, None)

    def monitor(self) -> None:
        monitor.handler({}, None)

    def _seconds_hidden(self) -> list[float]:
        return seconds_hidden(self._stack.settings.work_queue_url)

    def _stream(self) -> bool:
        batch = self._stack.aws.call("dynamodbstreams", "GetRecords", ShardIterator=self._iterator, Limit=100)
        if batch["Records"]:
            dispatch.handler({"Records": batch["Records"]}, None)
        self._iterator = batch["NextShardIterator"]
        return bool(batch["Records"])

    def _take(self, url: str, handler: Callable[[dict[str, Any], None], dict[str, Any]]) -> bool:
        sqs = self._stack.aws.sqs
        reply = sqs.receive_message(QueueUrl=url, MaxNumberOfMessages=10, MessageSystemAttributeNames=["All"])
        messages = reply.get("Messages", [])
        if not messages:
            return False
        # Lambda names a message's fields as SQS does, but with a small first letter.
        records = [{name[0].lower() + name[1:]: value for name, value in message.items()} for message in messages]
        kept = {one["itemIdentifier"] for one in handler({"Records": records}, None)["batchItemFailures"]}
        for message in messages:
            if message["MessageId"] not in kept:
                sqs.delete_message(QueueUrl=url, ReceiptHandle=message["ReceiptHandle"])
        return True


# These run far more often than on AWS, so that a developer need not wait.
_SWEEP_SECONDS = 10
_MONITOR_SECONDS = 60


@contextmanager
def running_triggers(
    pump: Pump, log: LocalLog, on_error: Callable[[AwsError], None], *also: Callable[[], None]
) -> Iterator[None]:
    stop = Event()

    def repeat(job: Callable[[], bool | None], pause_seconds: float) -> None:
        """A job that returns True has found work, and runs again at once."""
        pause = pause_seconds
        while not stop.wait(pause):
            try:
                pause = 0 if job() else pause_seconds
            except AwsError as error:  # Someone is trying what an outage does. Lambda would retry.
                on_error(error)
                pause = max(pause_seconds, 1)

    jobs = [(job, POLL_SECONDS) for job in (pump.publish, pump.deliver, log.flush, *also)]
    schedules = [(pump.sweep, _SWEEP_SECONDS), (pump.monitor, _MONITOR_SECONDS)]
    threads = [Thread(target=repeat, args=job) for job in (*jobs, *schedules)]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        for thread in threads:
            thread.join()
