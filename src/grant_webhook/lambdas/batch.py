"""Takes a batch from a FIFO queue's trigger, and tells Lambda which messages stay on the queue.

Powertools' batch processor would take one message at a time, but a resource's events must be seen together.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from aws_lambda_powertools.utilities.data_classes import SQSEvent

from grant_webhook.aws.connection import in_parallel
from grant_webhook.aws.queues import QueueMessage


def handle_in_parts(
    event: dict[str, Any], part_of: Callable[[str], str], handle: Callable[[list[QueueMessage]], list[QueueMessage]]
) -> dict[str, Any]:
    """The parts run side by side, so that one that hangs or fails stops no other.

    `part_of` takes a message's group. `handle` returns the messages that must come back.
    """
    parts = defaultdict(list)
    for record in SQSEvent(event).records:
        group = record.attributes.message_group_id or ""
        parts[part_of(group)].append(QueueMessage(record.message_id, record.body, record.receipt_handle, group))
    kept = (message for messages in in_parallel(handle, parts.values()) for message in messages)
    return {"batchItemFailures": [{"itemIdentifier": message.id} for message in kept]}
