"""Imports the records that a deleted stack left behind into a new stack of the same name.

Their names are taken, so a deploy alone would fail, and SAM cannot import. This makes a stack that holds only the
records, and `sam deploy` then adds the rest.
"""

import json
from typing import Any, Literal, NamedTuple

from grant_webhook.aws.cloudformation import (
    IMPORTED_BY,
    Leftovers,
    StackFailed,
    describe_stack,
    import_stack,
    remove_bucket_policy,
)
from grant_webhook.aws.connection import Aws
from grant_webhook.aws.settings import Settings
from grant_webhook.aws.stack import Stack
from grant_webhook.aws.template import Resolver, load_template
from grant_webhook.lookup.deliveries import give_up_on_waiting
from grant_webhook.operations.errors import Failure, needing_rights_to_deploy


class Part(NamedTuple):
    part: str  # Its logical id.
    name: str | None
    fate: Literal["taken back", "kept as it is", "gone: the deploy makes a new one"]


class Restoration(NamedTuple):
    stack: str
    parts: list[Part]
    template: dict[str, Any]
    parameters: dict[str, str]


@needing_rights_to_deploy()
def plan_restoration(aws: Aws, stack: str) -> Restoration:
    _check_is_deleted(aws, stack)
    resolver = _resolver(stack)
    template, leftovers = resolver.template, Leftovers(aws, resolver)
    if not leftovers.find("Inbox"):
        raise Failure(f"No stack {stack} has left records in this account and region: check --stack and --region.")
    retained = {
        name: resource
        for name, resource in template["Resources"].items()
        if resolver.is_retained(name) and resource["Type"] != "AWS::S3::BucketPolicy"  # The deploy makes those anew.
    }
    parts = [_part(name, resource["Type"], leftovers.find(name)) for name, resource in retained.items()]
    gone = [part.part for part in parts if part.name is None]

    parameters = {"GenerateGrantSecret": "true" if "GrantSecret" in gone else "false"}
    if days := leftovers.log_group("AuditLog").get("retentionInDays"):
        parameters["RetentionDays"] = str(days)
    records = {section: template[section] for section in ("Parameters", "Conditions")}
    records["Resources"] = {name: _for_import(retained[name], gone) for name, _, fate in parts if fate == "taken back"}
    return Restoration(stack, parts, records, parameters)


@needing_rights_to_deploy()
def take_back(aws: Aws, restoration: Restoration) -> None:
    """It deletes no record, even if it fails."""
    identifiers = {part.part: part.name for part in restoration.parts if part.name}
    if "Notices" in identifiers:  # It records the deliveries that were waiting on a queue which is now gone.
        stack = Stack(Settings.from_outputs(_resolver(restoration.stack).outputs()), aws)
        give_up_on_waiting(stack, "the stack was deleted while it waited")
    for logical_id, resource in restoration.template["Resources"].items():
        if resource["Type"] == "AWS::S3::Bucket":
            remove_bucket_policy(aws, identifiers[logical_id])
    try:
        import_stack(aws, restoration.stack, restoration.template, restoration.parameters, identifiers)
    except StackFailed as error:
        raise Failure(f"The import failed ({error}). Read the stack's events, run `sam delete`, and retry.") from None


def _resolver(stack: str) -> Resolver:
    return Resolver(load_template(), stack, region="", account="")  # No record's name holds either.


def _check_is_deleted(aws: Aws, stack: str) -> None:
    described = describe_stack(aws, stack)
    match described and described.status:
        case None | "REVIEW_IN_PROGRESS":  # Such a stack holds only a change set that was never run.
            return
        case "IMPORT_COMPLETE":
            raise Failure(f"The stack {stack} already has its records back: run `sam build && sam deploy`.")
        case "ROLLBACK_COMPLETE":
            raise Failure(f"A failed deploy has left an empty stack {stack}: run `sam delete`, then this again.")
        case status:
            raise Failure(f"The stack {stack} exists ({status}), so there is nothing to take back.")


def _part(logical_id: str, kind: str, name: str | None) -> Part:
    """The secret stays outside the stack, like every other source's, so that no deploy can generate it anew."""
    if name is None:
        return Part(logical_id, None, "gone: the deploy makes a new one")
    return Part(logical_id, name, "taken back" if kind in IMPORTED_BY else "kept as it is")


def _for_import(resource: dict[str, Any], gone: list[str]) -> dict[str, Any]:
    """Drop the properties that refer to a part that is gone. The rest stay, so that the deploy replaces nothing."""
    properties = {
        key: value
        for key, value in resource["Properties"].items()
        if not any(json.dumps(name) in json.dumps(value) for name in gone)
    }
    return resource | {"DeletionPolicy": "Retain", "UpdateReplacePolicy": "Retain", "Properties": properties}
