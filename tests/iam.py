"""What IAM would ask about a call, and an independent evaluator's answer. No emulator here enforces a policy."""

import json
import subprocess
from contextlib import contextmanager
from functools import cache
from threading import Lock
from typing import NamedTuple

from grant_webhook.aws.template import Resolver
from tests.support import ROOT

REGION, ACCOUNT = "us-east-1", "123456789012"
PLACE = f"{REGION}:{ACCOUNT}"
EVALUATOR = ROOT / ".venv/iam/judge.mjs"

# The operations whose action has another name.
_ON_A_BUCKET = {
    "ListObjectsV2": "s3:ListBucket",
    "ListObjectVersions": "s3:ListBucketVersions",
    "GetObjectLockConfiguration": "s3:GetBucketObjectLockConfiguration",
}


class Need(NamedTuple):
    action: str
    resource: str
    context: tuple[tuple[str, str], ...] = ()


def needs_of(service, operation, request):
    action = f"{service}:{operation.removesuffix('Batch')}"
    match service:
        case "sts":  # Anyone may ask who they are.
            return []
        case "dynamodb":
            index = f"/index/{request['IndexName']}" if "IndexName" in request else ""
            tables = request.get("RequestItems") or [request["TableName"]]
            return [Need(action, f"arn:aws:dynamodb:{PLACE}:table/{table}{index}") for table in tables]
        case "sqs":
            return [Need(action, f"arn:aws:sqs:{PLACE}:{request['QueueUrl'].split('/')[-1]}")]
        case "secretsmanager":
            name = request.get("SecretId") or request["Name"]
            return [Need(action, f"arn:aws:secretsmanager:{PLACE}:secret:{name}-AbCdEf")]
        case "s3" if operation in _ON_A_BUCKET:
            return [Need(_ON_A_BUCKET[operation], f"arn:aws:s3:::{request['Bucket']}")]
        case "s3":
            arn = f"arn:aws:s3:::{request['Bucket']}/{request['Key']}"
            context = (("s3:if-none-match", request["IfNoneMatch"]),) if "IfNoneMatch" in request else ()
            bypass = [Need("s3:BypassGovernanceRetention", arn)] * bool(request.get("BypassGovernanceRetention"))
            return [Need(action + "Version" * ("VersionId" in request), arn, context), *bypass]
        case "logs":
            group = f"arn:aws:logs:{PLACE}:log-group:{request['logGroupName']}"
            if operation == "FilterLogEvents":  # AWS's denials show both forms.
                return [Need(action, group), Need(action, f"{group}:log-stream:")]
            return [Need(action, f"{group}:log-stream:any")]
        case "cloudformation":
            return [Need(action, f"arn:aws:cloudformation:{PLACE}:stack/{request['StackName']}/id")]
        case "sns":
            context = (("sns:Protocol", request["Protocol"]),) if "Protocol" in request else ()
            return [Need(action, request["TopicArn"], context)]
        case "cloudwatch" if operation == "SetAlarmState":
            return [Need(action, f"arn:aws:cloudwatch:{PLACE}:alarm:{request['AlarmName']}")]
        case "cloudwatch" | "lambda":
            return [Need(action, "*")]
    raise NotImplementedError(f"Say here what {action} needs.")


def listed(value):
    return value if isinstance(value, list) else [value]


def grants_in(statements):
    """The same statements, taken apart so that each has one action and one resource."""
    return [
        statement | {"Action": action, "Resource": resource}
        for statement in statements
        for action in listed(statement["Action"])
        for resource in listed(statement["Resource"])
    ]


class Judge:
    """Holds the policies of the template as SAM has transformed it."""

    def __init__(self, template, decide):
        self._decide = decide
        self._resolver = Resolver(template, "grant-webhook", REGION, ACCOUNT)
        self._managed = self._resolver.resources("AWS::IAM::ManagedPolicy")
        attached = self._resolver.resources("AWS::S3::BucketPolicy").values()
        self._on_buckets = {f"arn:aws:s3:::{one['Bucket']}": one["PolicyDocument"] for one in attached}

    def of_function(self, name):
        role = self._resolver.resources("AWS::Lambda::Function")[f"grant-webhook-{name}function"]["Role"]
        role = self._resolver.resources("AWS::IAM::Role")[role.rpartition(":")[2]]
        return _statements([*role.get("Policies", ()), *map(self._managed.get, role["ManagedPolicyArns"])])

    def of_people(self, *people):
        return _statements(self._managed[f"grant-webhook-{person}policy"] for person in people)

    def allows(self, statements, need):
        identity = {"Version": "2012-10-17", "Statement": statements}
        simulation = {
            "identityPolicies": [{"name": "policy", "policy": identity}],
            "resourcePolicy": self._on_buckets.get(need.resource.partition("/")[0]),
            "serviceControlPolicies": [],
            "resourceControlPolicies": [],
            "request": {
                "principal": f"arn:aws:iam::{ACCOUNT}:role/caller",
                "action": need.action,
                "resource": {"resource": need.resource, "accountId": ACCOUNT},
                "contextVariables": {"aws:SecureTransport": "true"} | dict(need.context),
            },
        }
        return self._decide(json.dumps({key: value for key, value in simulation.items() if value is not None}))

    def denied(self, statements, needs):
        return [need for need in needs if not self.allows(statements, need)]

    def unused(self, statements, needs):
        """An action must be spelt out, so one with a wildcard counts as unused."""
        return [
            grant
            for grant in grants_in(statements)
            if not any(self.allows([grant], need) for need in needs if need.action == grant["Action"])
        ]


def _statements(policies):
    return [statement for policy in policies for statement in policy["PolicyDocument"]["Statement"]]


@contextmanager
def evaluator():
    """Yields a function that says whether a simulation, given as JSON, is allowed."""
    one_at_a_time = Lock()  # Commands make calls from several threads.
    with subprocess.Popen(["node", EVALUATOR], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as node:

        @cache
        def decide(simulation):
            with one_at_a_time:
                print(simulation, file=node.stdin, flush=True)
                answer = json.loads(node.stdout.readline())
            assert "decision" in answer, (answer, json.loads(simulation)["request"])  # An error is no denial.
            return answer["decision"] == "Allowed"

        yield decide
