"""A stack that an earlier release deployed is upgraded in place, with work under way."""

import json
import re
import sqlite3
import sys
from decimal import Decimal

import pytest

from bench.tls import certify
from grant_webhook.consumer import Message
from tests.delivery.application import Application, running
from tests.deployment.ministack import DeployedStack
from tests.deployment.project import UV, Project, run
from tests.deployment.servers import eventually
from tests.promises import consumer
from tests.support import ROOT, award, defined_in

pytestmark = pytest.mark.xdist_group("deployment")

SOURCES = '[sources.grant]\npreset = "grant"\n\n[sources.portal]\npreset = "grant"\n'
NEWCOMER = '\n[sources.newcomer]\npreset = "grant"\n'
WITH_A_DESTINATION = """
[destinations.crm]
url = "{url}"

[sources.grant]
preset = "grant"
to = ["queue", "crm"]
"""


def count(deployed, queue_output):
    names = [f"ApproximateNumberOfMessages{kind}" for kind in ("", "Delayed", "NotVisible")]
    found = deployed.aws.call(
        "sqs", "GetQueueAttributes", QueueUrl=deployed.outputs[queue_output], AttributeNames=names
    )
    return sum(int(found["Attributes"][name]) for name in names)


def test_a_stack_of_0_1_0_keeps_its_url_secrets_records_and_pending_events(endpoint, tmp_path):
    """It was deployed from a clone, and is upgraded from a folder that `init` made."""
    clone = Project.released_clone("0.1.0", tmp_path / "clone", SOURCES)
    clone.sam("build")
    clone.zip_bundle()
    deployed = DeployedStack(clone, endpoint, "veteran", "--stack-name", "veteran")
    deployed.deploy("--parameter-overrides", "RetentionDays=1096")
    deployed.set_secret("portal")
    outputs, secrets = deployed.outputs, [deployed.secret(), deployed.secret("portal")]
    assert deployed.send(award(5)) == 202
    assert deployed.send(award(9), secret="a guess") == 401
    eventually(lambda: count(deployed, "EventsQueueUrl") == 1 and not count(deployed, "WorkQueueUrl"))
    deployed.let_publish(False)
    assert deployed.send(award(7)) == 202
    assert deployed.send(award(6)) == 202
    eventually(lambda: count(deployed, "WorkQueueUrl") == 2)

    deployed.project = Project.from_init(tmp_path / "ours", SOURCES + NEWCOMER, UV=UV)
    assert deployed.send(award(), "newcomer", secret="none yet") == 404
    deployed.project.sam("build")
    deployed.project.zip_bundle()
    assert count(deployed, "EventsQueueUrl") == 1
    deployed.deploy()
    deployed.let_publish(True)

    assert deployed.outputs.items() >= outputs.items()
    assert [deployed.secret(), deployed.secret("portal")] == secrets
    assert [message["sequence"] for message in deployed.take(3)] == [5, 6, 7]
    assert deployed.send(award(5)) == 200
    assert deployed.send(award(4)) == 202
    assert deployed.settled_state("evt_AWD-7781_4") == "superseded"
    assert deployed.send(award(1), "portal") == 202
    deployed.set_secret("newcomer")
    assert deployed.send(award(), "newcomer") == 202
    subscribed = deployed.aws.sns.list_subscriptions_by_topic(TopicArn=outputs["AlarmTopicArn"])["Subscriptions"]
    assert [one["Endpoint"] for one in subscribed] == ["grants@example.org"]
    assert "QUEUED" in deployed.command("audit", "evt_AWD-7781_5").stdout
    assert "ERR_BAD_SIGNATURE" in deployed.command("dead-letters", "list").stdout


def own_command(deployed, *arguments, **options):
    """Run `grant-webhook` as the release that the stack was deployed from has it."""
    program = (sys.executable, "-c", "from grant_webhook.cli.main import main; main()")
    variables = {"PYTHONPATH": deployed.project.folder / "src", "AWS_ENDPOINT_URL": deployed.endpoint}
    return run(*program, *arguments, "--stack", deployed.name, cwd=deployed.project.folder, **variables, **options)


def test_a_stack_of_0_2_0_sends_its_pending_events_and_waiting_deliveries_once_and_in_order(endpoint, tmp_path):
    with running(Application(certify(tmp_path / "root.pem"))) as crm:
        sources = WITH_A_DESTINATION.format(url=crm.url)
        old, new = Project.released_clone("0.2.0", tmp_path / "old", sources), Project.clone(tmp_path / "new", sources)
        for project in (old, new):
            project.sam("build")
            project.zip_bundle()
        deployed = DeployedStack(old, endpoint, "busy", "--stack-name", "busy").deploy()
        deployed.trust(tmp_path / "root.pem")
        crm.secret = own_command(
            deployed, "secret", "set", "--destination", "crm", "--generate", "--yes"
        ).stdout.strip()
        outputs, secret = deployed.outputs, deployed.secret()

        # 3 is delivered, 4 has failed, 5 waits behind it, and 6 and 7 are pending.
        assert deployed.send(award(3)) == 202
        eventually(lambda: crm.taken and not count(deployed, "DeliveriesQueueUrl"))
        crm.status = 503
        assert [deployed.send(award(sequence)) for sequence in (4, 5)] == [202, 202]
        eventually(lambda: crm.calls[1:] and count(deployed, "DeliveriesQueueUrl") == 2)
        eventually(lambda: not count(deployed, "WorkQueueUrl"))
        deployed.let_deliver(False)
        deployed.let_publish(False)
        assert [deployed.send(award(sequence)) for sequence in (7, 6)] == [202, 202]
        eventually(lambda: count(deployed, "WorkQueueUrl") == 2)

        deployed.project = new
        deployed.deploy()
        deployed.trust(tmp_path / "root.pem")
        crm.status = 204
        deployed.let_publish(True)
        deployed.let_deliver(True)
        queued = deployed.take(5)
        eventually(lambda: len(crm.taken) == 5 and not count(deployed, "DeliveriesQueueUrl"), seconds=120)

    assert [message["sequence"] for message in queued] == crm.sequences == [3, 4, 5, 6, 7]
    assert "version" not in queued[2]  # So 0.2.0 did send this one.
    assert queued[3]["version"] < queued[4]["version"]
    ids_of_4 = [call.headers["webhook-id"] for call in crm.calls if json.loads(call.body)["sequence"] == 4]
    assert len(ids_of_4) > len(set(ids_of_4)) == 1
    assert deployed.outputs.items() >= outputs.items()
    assert deployed.secret() == secret
    assert [deployed.send(award(sequence)) for sequence in (5, 2)] == [200, 202]
    assert deployed.settled_state("evt_AWD-7781_2") == "superseded"
    assert list(deployed.stack.deliveries.owed()) == []
    deployed.run_scheduled("DispatchFunction")
    deployed.run_scheduled("MonitorFunction")
    assert json.loads(deployed.command("status", "--json").stdout)["notes"] == []  # It runs the release at hand.


def test_the_changelogs_steps_on_a_stack_of_0_3_0_give_right_totals_even_after_a_rollback(endpoint, tmp_path):
    old, new = Project.released_clone("0.3.0", tmp_path / "old", SOURCES), Project.clone(tmp_path / "new", SOURCES)
    for project in (old, new):
        project.sam("build")
        project.zip_bundle()
    deployed = DeployedStack(old, endpoint, "steps", "--stack-name", "steps").deploy()
    database = sqlite3.connect(":memory:")
    database.execute("CREATE TABLE awards (source, award, version TEXT, event_id, status, PRIMARY KEY (source, award))")
    database.execute("INSERT INTO awards VALUES ('grant', 'AWD-7781', NULL, 'from before versions', 'draft')")

    def consume(count, keep_state):
        for message in map(Message.model_validate, deployed.take(count)):
            keep_state(database, message)
            if message.money:
                consumer.keep_entry(database, message)
        return database.execute("SELECT status FROM awards WHERE award = 'AWD-7781'").fetchone()[0]

    def deploy(project, *arguments):
        deployed.project = project
        deployed.deploy(*arguments).let_publish(False)

    paid = {"award_id": "AWD-2", "type": "payment_made", "currency": "USD"}
    assert [deployed.send(body) for body in (award(1, status="approved"), award(1, amount=100, **paid))] == [202, 204]
    assert consume(1, defined_in(old.folder / "docs/consuming.md", "keep_state")) == "draft"  # The frozen row.
    deployed.let_publish(False)
    assert deployed.send(award(1, "AWD-3")) == 202

    # An upgrade fails: the new `receive` has stored events, and the old `publish` is what sends them.
    deploy(new)
    assert [deployed.send(award(sequence, amount=20, **paid)) for sequence in (3, 2)] == [202, 202]
    deploy(old)
    deployed.let_publish(True)
    sent = deployed.take(3)
    assert [message["sequence"] for message in sent if message["resource_id"] == "AWD-2"] == [2, 3]
    assert not any("money" in message for message in sent)

    deployed.let_publish(False)
    assert deployed.send(award(2, "AWD-3")) == 202
    deploy(new, "--parameter-overrides", "TimeZone=America/Chicago")
    deployed.let_publish(True)
    consume(1, consumer.keep_state)
    steps = re.findall(r"(?m)^   grant-webhook (.*)", (ROOT / "CHANGELOG.md").read_text().split("## 0.3.0")[0])
    for step, messages in zip(steps, (1, 6), strict=True):
        assert deployed.command(*step.split(), "--yes").returncode == 0
        status = consume(messages, consumer.keep_state)

    assert status == "approved"
    assert sum(Decimal(net) for (net,) in database.execute("SELECT net FROM ledger")) == 140
    assert "140.00" in deployed.command("events", "export", "books").stdout
    database.close()
