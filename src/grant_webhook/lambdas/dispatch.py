"""The inbox's stream calls this with new work, and the schedule calls it to sweep."""

from typing import Any

from aws_lambda_powertools.utilities.data_classes import DynamoDBStreamEvent

from grant_webhook.aws.inbox import event_of
from grant_webhook.build import saved_build
from grant_webhook.lambdas import wiring
from grant_webhook.pipeline.dispatch import dispatch, sweep


def handler(event: dict[str, Any], _context: object) -> None:
    stack = wiring.for_background()
    if "Records" in event:
        changes = (record.dynamodb for record in DynamoDBStreamEvent(event).records)
        dispatch(stack, (event_of(change.new_image) for change in changes if change and change.new_image))
    else:
        sweep(stack, saved_build(wiring.catalog().path))
