"""Describes and creates stacks, and finds what a deleted one has left behind."""

import json
from collections.abc import Mapping
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple

from botocore.exceptions import WaiterError

from grant_webhook.aws.connection import Aws, passing_over
from grant_webhook.aws.queues import NO_SUCH_QUEUE
from grant_webhook.aws.stack import random_id

if TYPE_CHECKING:
    from types_boto3_cloudformation.type_defs import ParameterTypeDef, WaiterConfigTypeDef

    from grant_webhook.aws.template import Resolver

# The property by which CloudFormation finds each type of resource that we import.
IMPORTED_BY = {
    "AWS::DynamoDB::Table": "TableName",
    "AWS::Logs::LogGroup": "LogGroupName",
    "AWS::S3::Bucket": "BucketName",
    "AWS::SQS::Queue": "QueueUrl",
}

_UP_TO_AN_HOUR: "WaiterConfigTypeDef" = {"Delay": 2, "MaxAttempts": 1800}


class StackDescription(NamedTuple):
    status: str
    parameters: dict[str, str]
    outputs: dict[str, str]  # There are none until its first deploy has ended.
    deployed_at: datetime  # When its last deploy began.


class StackFailed(Exception):
    """CloudFormation did not finish. The text is its status and reason."""


def describe_stack(aws: Aws, name: str) -> StackDescription | None:
    """None if there is no such stack."""
    with passing_over("ValidationError"):
        (stack,) = aws.cloudformation.describe_stacks(StackName=name)["Stacks"]
        parameters = {one["ParameterKey"]: one["ParameterValue"] for one in stack.get("Parameters", ())}
        outputs = {one["OutputKey"]: one["OutputValue"] for one in stack.get("Outputs", ())}
        deployed_at = stack.get("LastUpdatedTime", stack["CreationTime"])
        return StackDescription(stack["StackStatus"], parameters, outputs, deployed_at)
    return None


def create_stack(aws: Aws, name: str, template: str, parameters: Mapping[str, str]) -> None:
    """Create a stack that may hold IAM policies, and wait for it."""
    aws.cloudformation.create_stack(
        StackName=name, TemplateBody=template, Parameters=_listed(parameters), Capabilities=["CAPABILITY_IAM"]
    )
    _wait(aws, "stack_create_complete", StackName=name)


def import_stack(
    aws: Aws, name: str, template: dict[str, Any], parameters: Mapping[str, str], identifiers: Mapping[str, str]
) -> None:
    """Make a stack of resources that already exist, and wait for it. `identifiers` names each by its logical id."""
    types = {logical_id: resource["Type"] for logical_id, resource in template["Resources"].items()}
    change_set = aws.cloudformation.create_change_set(
        StackName=name,
        ChangeSetName=f"restore-{random_id()}",
        ChangeSetType="IMPORT",
        TemplateBody=json.dumps(template),
        Parameters=_listed(parameters),
        ResourcesToImport=[
            {
                "LogicalResourceId": logical_id,
                "ResourceType": kind,
                "ResourceIdentifier": {IMPORTED_BY[kind]: identifiers[logical_id]},
            }
            for logical_id, kind in types.items()
        ],
    )
    _wait(aws, "change_set_create_complete", ChangeSetName=change_set["Id"])
    aws.cloudformation.execute_change_set(ChangeSetName=change_set["Id"])
    _wait(aws, "stack_import_complete", StackName=change_set["StackId"])


def remove_bucket_policy(aws: Aws, bucket: str) -> None:
    """CloudFormation refuses to create a policy for a bucket that has one. It is no error if there is none."""
    aws.s3.delete_bucket_policy(Bucket=bucket)


def _listed(parameters: Mapping[str, str]) -> list["ParameterTypeDef"]:
    return [{"ParameterKey": key, "ParameterValue": value} for key, value in parameters.items()]


def _wait(aws: Aws, waiter: str, **subject: str) -> None:
    try:
        aws.client("cloudformation").get_waiter(waiter).wait(**subject, WaiterConfig=_UP_TO_AN_HOUR)
    except WaiterError as error:
        (last,) = error.last_response.get("Stacks", [error.last_response])
        told = (last.get(key) for key in ("Status", "StatusReason", "StackStatus", "StackStatusReason"))
        raise StackFailed(": ".join(filter(None, told)) or str(error)) from None


class Leftovers:
    """Finds the resources that a deleted stack has left behind."""

    def __init__(self, aws: Aws, resolver: "Resolver") -> None:
        self._aws = aws
        self._resolver = resolver

    def find(self, logical_id: str) -> str | None:
        """The resource's name or, for a queue, its URL. None if it no longer exists."""
        aws, name = self._aws, self._resolver.name(logical_id)
        with passing_over(*NO_SUCH_QUEUE, "404", "ResourceNotFoundException"):
            match self._resolver.template["Resources"][logical_id]["Type"]:
                case "AWS::DynamoDB::Table":
                    aws.dynamodb.describe_table(TableName=name)
                case "AWS::SecretsManager::Secret":
                    aws.secretsmanager.describe_secret(SecretId=name)
                case "AWS::SQS::Queue":
                    return aws.sqs.get_queue_url(QueueName=name)["QueueUrl"]
                case "AWS::Logs::LogGroup":
                    return self.log_group(logical_id).get("logGroupName")
                case "AWS::S3::Bucket":
                    name = self._bucket_name(logical_id)
                    aws.s3.head_bucket(Bucket=name)
            return name
        return None

    def log_group(self, logical_id: str) -> Mapping[str, Any]:
        name = self._resolver.name(logical_id)
        groups = self._aws.logs.describe_log_groups(logGroupNamePrefix=name)["logGroups"]
        return next((group for group in groups if group["logGroupName"] == name), dict[str, Any]())

    def _bucket_name(self, logical_id: str) -> str:
        """It is generated, so only the inbox table's tag says what it is."""
        inbox = self._aws.dynamodb.describe_table(TableName=self._resolver.name("Inbox"))["Table"]
        for tag in self._aws.dynamodb.list_tags_of_resource(ResourceArn=inbox["TableArn"]).get("Tags", ()):
            if tag["Key"] == logical_id:
                return tag["Value"]
        raise LookupError(f"The table {inbox['TableName']} has lost its tag {logical_id}: set it to the bucket's name.")
