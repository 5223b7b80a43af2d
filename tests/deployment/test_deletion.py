"""Deleting a stack: the default one keeps its records and can take them back, and staging leaves nothing."""

import pytest

from grant_webhook.aws.connection import passing_over
from tests.deployment.ministack import DeployedStack
from tests.support import award

pytestmark = pytest.mark.xdist_group("deployment")


def names_of(deployed):
    """Every store in the account that has this stack's name in its own."""
    call = deployed.aws.call
    names = [*call("dynamodb", "ListTables")["TableNames"], *call("sqs", "ListQueues").get("QueueUrls", ())]
    names += [bucket["Name"] for bucket in call("s3", "ListBuckets")["Buckets"]]
    names += [secret["Name"] for secret in call("secretsmanager", "ListSecrets")["SecretList"]]
    names += [group["logGroupName"] for group in call("logs", "DescribeLogGroups")["logGroups"]]
    return [name for name in names if deployed.name in name and not name.startswith("/aws/lambda/")]


def needs_tls(deployed, bucket):
    with passing_over("NoSuchBucketPolicy"):
        return "aws:SecureTransport" in deployed.aws.call("s3", "GetBucketPolicy", Bucket=bucket)["Policy"]
    return False


def test_a_deleted_stack_comes_back_with_its_records(built, endpoint):
    deployed = DeployedStack(built, endpoint, "phoenix", "--stack-name", "phoenix")
    deployed.deploy("--parameter-overrides", "RetentionDays=1096")
    secret, archive = deployed.secret(), deployed.settings.archive_bucket
    assert deployed.send(award(5)) == 202
    assert deployed.settled_state("evt_AWD-7781_5") == "queued"
    deployed.let_publish(False)
    assert deployed.send(award(6)) == 202
    assert "nothing to take back" in deployed.command("restore", "--yes").stderr
    deployed.delete()

    assert archive in deployed.command("restore", "--dry-run").stdout
    assert needs_tls(deployed, archive)
    assert "pass --yes" in deployed.command("restore").stderr
    assert deployed.command("restore", "--yes").returncode == 0
    assert "already has its records back" in deployed.command("restore", "--yes").stderr
    assert not needs_tls(deployed, archive)  # Or CloudFormation would refuse to create the policy.
    deployed.deploy()

    assert needs_tls(deployed, archive)
    assert deployed.secret() == secret
    assert deployed.settings.archive_bucket == archive
    assert deployed.settings.retention_days == 1096
    assert [deployed.send(award(sequence)) for sequence in (5, 4)] == [200, 202]
    assert deployed.settled_state("evt_AWD-7781_4") == "superseded"
    assert [message["sequence"] for message in deployed.take(2)] == [5, 6]  # One was queued, and one pending.

    # Once more, and with a part lost in between that another refers to.
    deployed.delete()
    deployed.aws.call("sqs", "DeleteQueue", QueueUrl=deployed.settings.redrive_queue_url)
    assert "gone" in deployed.command("restore", "--yes").stdout
    deployed.deploy()
    assert deployed.send(award(6), secret=secret) == 200
    policy = {"QueueUrl": deployed.settings.events_queue_url, "AttributeNames": ["RedrivePolicy"]}
    assert "phoenix-events-redrive.fifo" in str(deployed.aws.call("sqs", "GetQueueAttributes", **policy)["Attributes"])


def test_a_name_that_left_no_records_is_not_restored(built, endpoint):
    refused = DeployedStack(built, endpoint, "misspelt").command("restore", "--yes")
    assert refused.returncode == 1
    assert refused.stderr.startswith("No stack misspelt has left records in this account and region")


def test_staging_can_be_deleted_with_records_in_it_and_deployed_again(built, endpoint):
    staging = DeployedStack(built, endpoint, "grant-webhook-staging", "--config-env", "staging").deploy()
    assert staging.send(award()) == 202
    assert staging.send(award(), secret="a guess") == 401
    assert staging.settled_state("evt_AWD-7781_3") == "queued"
    assert f"{staging.name}-inbox" in names_of(staging)
    staging.delete_quickly()
    assert names_of(staging) == []
    assert staging.deploy().send(award()) == 202
