"""Empties the buckets of a stack with KeepRecords=false, because CloudFormation deletes only empty ones."""

import json
from typing import Any
from urllib.request import Request, urlopen

from aws_lambda_powertools.utilities.data_classes import CloudFormationCustomResourceEvent

from grant_webhook.aws.bucket import Bucket
from grant_webhook.aws.cloudformation import describe_stack
from grant_webhook.aws.connection import Aws, AwsError


def handler(event: dict[str, Any], _context: object) -> None:
    change = CloudFormationCustomResourceEvent(event)
    answer = {name: event[name] for name in ("StackId", "RequestId", "LogicalResourceId")}
    answer |= {"PhysicalResourceId": change.physical_resource_id or "empty-buckets", "Status": "SUCCESS"}
    try:
        if change.request_type == "Delete":
            _empty(Aws(), change.stack_id, change.resource_properties["Buckets"])
    except AwsError as error:
        answer |= {"Status": "FAILED", "Reason": str(error)}
    # The address is signed for an empty content type.
    request = Request(change.response_url, json.dumps(answer).encode(), {"Content-Type": ""}, method="PUT")  # noqa: S310
    urlopen(request, timeout=30).close()  # noqa: S310 - CloudFormation's own address


def _empty(aws: Aws, stack_id: str, buckets: list[str]) -> None:
    # Turning KeepRecords on deletes this resource too, and that must not cost a record.
    if (stack := describe_stack(aws, stack_id)) and stack.status == "DELETE_IN_PROGRESS":
        for bucket in (Bucket(aws, name) for name in buckets):
            for version in bucket.versions(""):
                bucket.delete_version(version.key, version.id)
