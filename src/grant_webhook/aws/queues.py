"""The stack's queues, and the limits that SQS puts on a message."""

import json
from collections.abc import Iterable, Iterator
from typing import Any, Literal, NamedTuple

import jiter

from grant_webhook.aws.connection import Aws, AwsError, in_chunks, passing_over
from grant_webhook.aws.dead_letters import DeadLetter
from grant_webhook.aws.settings import Settings
from grant_webhook.events.event import EventKey, StoredEvent, digest

MAX_MESSAGE_BYTES = 1024 * 1024
NO_SUCH_QUEUE = ("AWS.SimpleQueueService.NonExistentQueue", "QueueDoesNotExist")
MAX_BATCH = 10


class QueueMessage(NamedTuple):
    id: str
    body: str
    handle: str
    group: str = ""


def for_sqs(document: bytes) -> bytes:
    """Escape the only two characters that JSON allows raw and SQS refuses."""
    return document.replace("\ufffe".encode(), rb"\ufffe").replace("\uffff".encode(), rb"\uffff")


def work_key(message: QueueMessage) -> EventKey:
    work = json.loads(message.body)
    return EventKey(work["event_id"], work["source_key"])


class Queues:
    def __init__(self, aws: Aws, settings: Settings) -> None:
        self._sqs = aws.sqs
        self._settings = settings

    def send_work(self, events: Iterable[StoredEvent], occasion: str = "") -> None:
        """Ask `publish` to look at each. SQS drops a repeat of such a request, unless it is for a new `occasion`."""
        for batch in in_chunks(events, MAX_BATCH):
            reply = self._sqs.send_message_batch(
                QueueUrl=self._settings.work_queue_url,
                Entries=[
                    {
                        "Id": str(number),
                        "MessageBody": json.dumps(event.key._asdict()),
                        "MessageGroupId": event.metadata.group,
                        "MessageDeduplicationId": digest(*event.key, event.receipt, str(event.pending_since), occasion),
                    }
                    for number, event in enumerate(batch)
                ],
            )
            if failed := reply.get("Failed"):  # Part of a batch can fail under HTTP 200.
                raise AwsError("sqs", "SendMessageBatch", failed[0]["Code"])

    def send(self, url: str, body: bytes, group: str, dedupe_id: str) -> None:
        self._sqs.send_message(
            QueueUrl=url, MessageBody=body.decode(), MessageGroupId=group, MessageDeduplicationId=dedupe_id
        )

    def send_dead_letter(self, letter: DeadLetter, address: str | None) -> None:
        """Send a copy of a dead letter. One that is too large points to its `address` in the store, if it has one."""
        document = letter.to_json()
        body = for_sqs(jiter.to_json(document))
        if len(body) > MAX_MESSAGE_BYTES:
            if address is None:
                return
            body = for_sqs(jiter.to_json(document | {"request": None, "request_ref": address}))
        self._sqs.send_message(QueueUrl=self._settings.dead_letter_queue_url, MessageBody=body.decode())

    def own_queue_url(self, source: str) -> str:
        return f"{self._settings.events_queue_url.removesuffix('.fifo')}-for-{source}.fifo"

    def receive(self, url: str, wait_seconds: int = 1, hide_seconds: int | None = None) -> list[QueueMessage]:
        """With a wait, SQS asks all its servers. Without one, an empty reply proves nothing."""
        options: dict[str, Any] = {} if hide_seconds is None else {"VisibilityTimeout": hide_seconds}
        reply = self._sqs.receive_message(
            QueueUrl=url, MaxNumberOfMessages=MAX_BATCH, WaitTimeSeconds=wait_seconds, **options
        )
        return [QueueMessage(one["MessageId"], one["Body"], one["ReceiptHandle"]) for one in reply.get("Messages", ())]

    def each_message(self, url: str, wait_seconds: int = 1, hide_seconds: int | None = None) -> Iterator[QueueMessage]:
        """Yield each message once. One that the caller does not delete shows again after its timeout."""
        seen: set[str] = set()
        while new := [one for one in self.receive(url, wait_seconds, hide_seconds) if one.id not in seen]:
            seen.update(message.id for message in new)
            yield from new

    def hide(self, url: str, handles: Iterable[str], seconds: int) -> None:
        """Set when received messages show again. A handle that is out of date is no error: its message has moved on."""
        for batch in in_chunks(handles, MAX_BATCH):
            reply = self._sqs.change_message_visibility_batch(
                QueueUrl=url,
                Entries=[
                    {"Id": str(number), "ReceiptHandle": handle, "VisibilityTimeout": seconds}
                    for number, handle in enumerate(batch)
                ],
            )
            # Part of a batch can fail under HTTP 200, and the SDK does not try that part again.
            if failed := [one for one in reply.get("Failed", ()) if not one["SenderFault"]]:
                raise AwsError("sqs", "ChangeMessageVisibilityBatch", failed[0]["Code"])

    def depth(self, url: str, kind: Literal["", "NotVisible"] = "") -> int:
        name: Any = f"ApproximateNumberOfMessages{kind}"
        return int(self._sqs.get_queue_attributes(QueueUrl=url, AttributeNames=[name])["Attributes"][name])

    def exists(self, url: str) -> bool:
        with passing_over(*NO_SUCH_QUEUE):
            self.depth(url)
            return True
        return False

    def delete(self, url: str, message: QueueMessage) -> None:
        self._sqs.delete_message(QueueUrl=url, ReceiptHandle=message.handle)
