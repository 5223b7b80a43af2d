"""A queue with FIFO groups, the five-minute dedupe, delay, visibility, retention, receive counts, and SQS's limits."""

import re
from dataclasses import dataclass
from typing import Any

from tests.model.clock import DAY, HOUR, MINUTE
from tests.model.errors import require

DEDUPE_SECONDS = 5 * MINUTE
MAX_MESSAGE_BYTES = 1024 * 1024
MAX_BATCH = 10

_ILLEGAL_CHARACTER = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_FIFO_ID = re.compile("[!-~]{1,128}")
_BATCH_ID = re.compile("[A-Za-z0-9_-]{1,80}")


@dataclass(eq=False, slots=True)
class Message:
    id: str
    body: str
    group: str
    dedupe_id: str | None
    sent_at: float
    visible_at: float
    sender: Any  # The invocation that sent it.
    receives: int = 0

    @property
    def handle(self):
        """Each receive gives a new one, and only the latest works."""
        return f"{self.id}/{self.receives}"

    @property
    def attributes(self):
        return {
            "MessageGroupId": self.group,
            "MessageDeduplicationId": self.dedupe_id,
            "ApproximateReceiveCount": str(self.receives),
        }


class Queue:
    def __init__(self, properties, clock):
        self.accepted = []  # Every message that has entered, in order.
        self.groups = {}
        self.redrive_to = None
        self.given_up = set()  # The messages that went there.
        self.on_visible_after = lambda _seconds: None
        self.delay = properties.get("DelaySeconds", 0)
        self.visibility = properties.get("VisibilityTimeout", 30)
        self._clock = clock
        self._properties = properties
        self._max_receives = properties.get("RedrivePolicy", {}).get("maxReceiveCount")
        self._deduped_until = {}

    def send_message(self, request, sender=None):
        body, now = request["MessageBody"], self._clock.seconds
        limit = self._properties.get("MaximumMessageSize", MAX_MESSAGE_BYTES)
        require(not _ILLEGAL_CHARACTER.search(body), "InvalidMessageContents", "a message holds only XML's characters")
        require(0 < len(body.encode()) <= limit, "InvalidParameterValue", "a message is 1 byte to 1 MiB")
        number = str(len(self.accepted))
        group, dedupe_id = request.get("MessageGroupId", ""), request.get("MessageDeduplicationId", "")
        if self._properties.get("FifoQueue"):
            is_legal = _FIFO_ID.fullmatch(group) and _FIFO_ID.fullmatch(dedupe_id)
            require(is_legal, "InvalidParameterValue", "a FIFO id is 1 to 128 ASCII characters, with no space")
            scope = group if self._properties.get("DeduplicationScope") == "messageGroup" else ""
            if now < self._deduped_until.get((scope, dedupe_id), 0):
                return {}
            self._deduped_until[scope, dedupe_id] = now + DEDUPE_SECONDS
        message = Message(number, body, group or number, dedupe_id, now, now + self.delay, sender)
        self.accepted.append(message)
        self.groups.setdefault(message.group, []).append(message)
        self.on_visible_after(self.delay)
        return {}

    def send_message_batch(self, request):
        entries = request["Entries"]
        ids = {entry["Id"] for entry in entries if _BATCH_ID.fullmatch(entry["Id"])}
        require(0 < len(entries) <= MAX_BATCH, "TooManyEntriesInBatchRequest", "a batch has 1 to 10 entries")
        require(len(ids) == len(entries), "InvalidBatchEntryId", "a batch's ids are distinct and plain")
        size = sum(len(entry["MessageBody"].encode()) for entry in entries)
        require(size <= MAX_MESSAGE_BYTES, "BatchRequestTooLong", "a batch is at most 1 MiB")
        for entry in entries:
            self.send_message(entry)
        return {"Successful": [{"Id": entry["Id"]} for entry in entries]}

    def receive_message(self, request):
        taken = self.take(request["MaxNumberOfMessages"], request.get("VisibilityTimeout"))
        return {
            "Messages": [
                {"MessageId": one.id, "ReceiptHandle": one.handle, "Body": one.body, "Attributes": one.attributes}
                for one in taken
            ]
        }

    def change_message_visibility_batch(self, request):
        require(0 < len(request["Entries"]) <= MAX_BATCH, "TooManyEntriesInBatchRequest", "a batch has 1 to 10 entries")
        failed = []
        for entry in request["Entries"]:
            seconds, message = entry["VisibilityTimeout"], self._named_by(entry)
            require(0 <= seconds <= 12 * HOUR, "InvalidParameterValue", "a message is hidden for 0 to 12 hours")
            if message.handle == entry["ReceiptHandle"] and message.visible_at > self._clock.seconds:
                message.visible_at = self._clock.seconds + seconds
            else:
                failed.append({"Id": entry["Id"], "Code": "MessageNotInflight", "SenderFault": True})
        self.on_visible_after(seconds)
        return {"Failed": failed}

    def delete_message(self, request):
        message = self._named_by(request)
        is_in_flight = message.handle == request["ReceiptHandle"] and message.visible_at > self._clock.seconds
        is_gone = message not in self.groups.get(message.group, ())  # Deleting it again is no error.
        is_allowed = is_in_flight or is_gone or not self._properties.get("FifoQueue")
        require(is_allowed, "InvalidParameterValue", "a FIFO queue refuses a receipt handle that has expired")
        self.remove(message)
        return {}

    def _named_by(self, request):
        return self.accepted[int(request["ReceiptHandle"].partition("/")[0])]

    def get_queue_attributes(self, _request):
        held = self.held()
        hidden = sum(message.visible_at > self._clock.seconds for message in held)
        counts = {"ApproximateNumberOfMessages": len(held) - hidden, "ApproximateNumberOfMessagesNotVisible": hidden}
        return {"Attributes": {name: str(count) for name, count in counts.items()}}

    def held(self):
        return [message for group in self.groups.values() for message in group]

    def give_up_on(self, message):
        """Moves a message to the redrive queue, as SQS does once it has been received too often."""
        self.remove(message)
        self.given_up.add(message)
        ids = {"MessageGroupId": message.group, "MessageDeduplicationId": f"{id(self)}-{message.id}"}
        self.redrive_to.send_message({"MessageBody": message.body, **ids})

    def take(self, limit, visibility=None):
        """A batch mixes groups. A group gives nothing while its first message is in flight."""
        now, taken = self._clock.seconds, []
        lapsed_before = now - self._properties.get("MessageRetentionPeriod", 4 * DAY)
        for group in [group for group in self.groups.values() if group[0].visible_at <= now]:
            for message in list(group):
                if message.sent_at < lapsed_before:
                    self.remove(message)
                elif message.visible_at > now or len(taken) == limit:
                    break
                elif message.receives == self._max_receives:
                    self.give_up_on(message)
                else:
                    message.visible_at = now + (self.visibility if visibility is None else visibility)
                    message.receives += 1
                    taken.append(message)
            if len(taken) == limit:
                break
        return taken

    def remove(self, message):
        if message in (group := self.groups.get(message.group, ())):
            group.remove(message)
            if not group:
                del self.groups[message.group]
