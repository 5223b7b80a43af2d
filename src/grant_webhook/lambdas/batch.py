"""Takes a batch from a FIFO queue's trigger, and tells Lambda which messages stay on the queue.

Powertools' batch processor would take one message at a time, but a resource's events must be seen together.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from aws_lambda_powertools.utilities.data_classes import SQSEvent

from grant_webhook.aws.connection import AwsError, in_parallel
from grant_webhook.aws.queues import QueueMessage
from grant_webhook.events import audit
from grant_webhook.events.audit import Action


def handle_in_parts(
    event: dict[str, Any],
    part_of: Callable[[str], str],
    handle: Callable[[list[QueueMessage]], list[QueueMessage]],
    subjects: Callable[[list[QueueMessage]], list[dict[str, Any]]],
) -> dict[str, Any]:
    """The parts run side by side, so that one that hangs or fails stops no other.

    `part_of` takes a message's group. `handle` returns those of a part's messages that must come back. If it raises,
    they all do, when their visibility timeout ends, and `subjects` gives the fields that name them in the audit log.
    """

    def attempt(messages: list[QueueMessage]) -> list[QueueMessage]:
        try:
            return handle(messages)
        except AwsError as error:
            for subject in subjects(messages):
                audit.record(Action.POSTPONED, **subject, detail=str(error))
        except Exception as error:  # noqa: BLE001 - the other parts must go on
            audit.fault(Action.POSTPONED, error, **subjects(messages)[0])
        return messages

    parts = defaultdict(list)
    for record in SQSEvent(event).records:
        group = record.attributes.message_group_id or ""
        parts[part_of(group)].append(QueueMessage(record.message_id, record.body, record.receipt_handle, group))
    kept = (message for messages in in_parallel(attempt, parts.values()) for message in messages)
    return {"batchItemFailures": [{"itemIdentifier": message.id} for message in kept]}
