"""The work queue calls this with events that are pending."""

from contextlib import suppress
from datetime import timedelta
from math import ceil
from typing import Any

from grant_webhook.aws.connection import AwsError
from grant_webhook.aws.queues import QueueMessage, work_key
from grant_webhook.lambdas import wiring
from grant_webhook.lambdas.batch import handle_in_parts
from grant_webhook.pipeline.publish import publish

_WORKING_TIME = timedelta(seconds=15)  # Half the function's timeout.


def handler(event: dict[str, Any], _context: object) -> dict[str, Any]:
    stack, catalog = wiring.for_background(), wiring.catalog()
    deadline = stack.now() + _WORKING_TIME

    def publish_group(messages: list[QueueMessage]) -> list[QueueMessage]:
        waiting = publish(stack, catalog, list(map(work_key, messages)), messages[0].group, deadline)
        kept = [message for message in messages if work_key(message) in waiting.keys]
        with suppress(AwsError):  # They then wait longer than they need to.
            stack.queues.hide(stack.settings.work_queue_url, [one.handle for one in kept], ceil(waiting.seconds))
        return kept

    return handle_in_parts(event, lambda group: group, publish_group, _events_of)


def _events_of(messages: list[QueueMessage]) -> list[dict[str, Any]]:
    return [{"source": key.source, "event_id": key.event_id} for key in map(work_key, messages)]
