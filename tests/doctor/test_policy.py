"""The operator's policy allows each call that `doctor` makes, and has no statement for it that it does not need."""

import pytest

from grant_webhook.aws.connection import Aws
from grant_webhook.aws.template import Resolver, load_template
from grant_webhook.operations.deployment import DeploymentOptions
from tests.iam import PLACE, covers, listed, need_of

POLICIES = Resolver(load_template(), "grant-webhook", *PLACE.split(":")).resources("AWS::IAM::ManagedPolicy")
STATEMENTS = [
    statement
    for person in ("auditor", "operator")
    for statement in POLICIES[f"grant-webhook-{person}policy"]["PolicyDocument"]["Statement"]
]


def need(service, operation, request):
    match operation:
        case "GetObjectLockConfiguration":
            return "s3:GetBucketObjectLockConfiguration", f"arn:aws:s3:::{request['Bucket']}"
        case "SetAlarmState":
            return "cloudwatch:SetAlarmState", f"arn:aws:cloudwatch:{PLACE}:alarm:{request['AlarmName']}"
        case "GetAccountSettings":
            return "lambda:GetAccountSettings", "*"
        case "ListSubscriptionsByTopic":  # The resolver gives a topic's name for its ARN.
            return "sns:ListSubscriptionsByTopic", request["TopicArn"].rpartition(":")[2]
    return need_of(service, operation, request)


def grants(statement):
    return [(action, arn) for action in listed(statement["Action"]) for arn in listed(statement["Resource"])]


@pytest.mark.usefixtures("gateway")
@pytest.mark.moto
def test_the_operators_policy_fits_doctor(deployed, run, monkeypatch):
    needs, call = set(), Aws.call

    def recorded(aws, service, operation, **request):
        if aws is deployed.stack.aws and service != "sts":  # Anyone may ask who they are.
            needs.add(need(service, operation, request))
        return call(aws, service, operation, **request)

    monkeypatch.setattr(Aws, "call", recorded)
    monkeypatch.setattr(DeploymentOptions, "connect", lambda *_: deployed)
    assert run("doctor", "--yes", "--fire-alarm").code == 0

    granted = [grant for statement in STATEMENTS for grant in grants(statement)]
    assert [one for one in needs if not any(covers(grant, one) for grant in granted)] == []
    own = [grant for one in STATEMENTS if one.get("Sid", "").startswith("Doctor") for grant in grants(one)]
    assert [grant for grant in own if not any(covers(grant, one) for one in needs)] == []
