"""A real `sam deploy`. Between the request and the queue is nothing of ours but the deployed functions."""

import json
import re
from contextlib import contextmanager
from decimal import Decimal

import pytest

from grant_webhook.aws.stack import stack_outputs
from grant_webhook.net import outbound
from tests.deployment.ministack import DeployedStack
from tests.deployment.servers import eventually
from tests.support import award

pytestmark = pytest.mark.xdist_group("deployment")


@pytest.fixture(scope="module")
def deployed(built, endpoint):
    return DeployedStack(built, endpoint, "grant-webhook").deploy()


@contextmanager
def publishing_held(deployed):
    deployed.let_publish(False)
    try:
        yield
    finally:
        deployed.let_publish(True)


def test_an_awards_events_come_out_once_and_in_order(deployed):
    with publishing_held(deployed):
        assert [deployed.send(award(sequence, amount=19.99)) for sequence in (7, 5, 6, 5)] == [202, 202, 202, 200]
    messages = deployed.take(3)
    assert [message["sequence"] for message in messages] == [5, 6, 7]
    assert messages[0]["payload"]["amount"] == Decimal("19.99")

    assert deployed.send(award(4)) == 202
    assert deployed.settled_state("evt_AWD-7781_4") == "superseded"
    assert len(list(deployed.stack.archive.bucket.objects("events/grant/"))) >= 4


def test_a_forgery_is_refused_and_dead_lettered(deployed):
    assert deployed.send(award(1, "AWD-forged"), secret="a guess") == 401
    assert [letter["reason"] for letter in deployed.take(1, deployed.settings.dead_letter_queue_url)] == [
        "ERR_BAD_SIGNATURE"
    ]
    assert deployed.send(award(1, "AWD-forged")) == 202
    assert deployed.take(1)[0]["resource_id"] == "AWD-forged"


def test_a_second_sources_batch_becomes_one_message_for_each_event(deployed):
    deployed.set_secret("payments")
    payment = {"resource_type": "payments", "action": "confirmed", "created_at": "2027-01-03T09:30:00Z"}
    events = [payment | {"id": f"EV{number}", "links": {"payment": f"PM{number}"}} for number in range(5)]
    assert deployed.send(json.dumps({"events": events}).encode(), "payments") == 202
    assert sorted((message["payload"] for message in deployed.take(5)), key=lambda one: one["id"]) == events


def test_a_body_too_large_for_the_queue_is_reached_through_the_archive(deployed):
    body = award(1, "AWD-large", report="x" * 4_000_000)
    assert deployed.send(body) == 202
    (message,) = deployed.take(1)
    key = message["payload_ref"].removeprefix(f"s3://{deployed.settings.archive_bucket}/")
    assert deployed.stack.archive.read(key) == body


def test_an_event_that_must_wait_is_hidden_and_comes_back_when_its_window_ends(deployed):
    """Were the work queue's own timeout to bring it back, that would take 90 seconds."""
    assert deployed.send(award(12, "AWD-waiting")) == 202
    eventually(lambda: deployed.stack.queues.depth(deployed.settings.work_queue_url, "NotVisible"))
    assert deployed.send(award(11, "AWD-waiting")) == 202
    assert [message["sequence"] for message in deployed.take(2)] == [11, 12]
    assert eventually(lambda: not deployed.stack.queues.depth(deployed.settings.work_queue_url, "NotVisible"))


def test_a_source_with_its_own_queue_goes_there_alone(deployed):
    created = deployed.command("own-queue", "donors", "--yes")
    assert "ConsumerPolicyArn" in created.stdout, created.stderr
    assert "already has its queue" in deployed.command("own-queue", "donors", "--yes").stderr
    deployed.set_secret("donors")
    assert deployed.send(award(1, "DON-1"), "donors") == 202
    (message,) = deployed.take(1, stack_outputs(deployed.aws, "grant-webhook-queue-donors")["EventsQueueUrl"])
    assert message["resource_id"] == "DON-1"
    assert deployed.stack.queues.depth(deployed.settings.events_queue_url) == 0


def test_doctor_passes_all_that_ministack_can_play(deployed, run, monkeypatch):
    """This needs the queue and the secrets that the tests above made."""
    monkeypatch.setenv("AWS_ENDPOINT_URL", deployed.endpoint)
    monkeypatch.setattr(outbound, "request", deployed.post)
    monkeypatch.chdir(deployed.project.folder)
    deployed.run_scheduled("DispatchFunction")
    lines = run("doctor", "--yes", "--large", "--fire-alarm").out.splitlines()
    # ministack applies no lock from a template and evaluates no alarm, and this stack has no AlarmEmail.
    failed = [re.split(" {2,}", line)[1] for line in lines if line.startswith("FAILED")]
    assert failed == ["archive lock", "subscribers"], lines
    assert [line.split()[2] for line in lines if line.startswith("not checked")] == ["destinations", "alarms"]
    assert deployed.stack.queues.depth(deployed.settings.events_queue_url) == 0
    assert deployed.stack.queues.depth(deployed.settings.dead_letter_queue_url) == 0


def test_the_monitor_mails_the_funders_problem_and_none_of_doctors(deployed):
    mailbox = deployed.aws.sqs.create_queue(QueueName="mailbox")["QueueUrl"]
    address = deployed.aws.sqs.get_queue_attributes(QueueUrl=mailbox, AttributeNames=["QueueArn"])["Attributes"]
    deployed.aws.sns.subscribe(TopicArn=deployed.outputs["AlarmTopicArn"], Protocol="sqs", Endpoint=address["QueueArn"])
    assert deployed.send(award(None, "AWD-no-sequence")) == 422
    deployed.run_scheduled("MonitorFunction")
    mail = json.dumps(deployed.take(1, mailbox))
    assert "dead-letters" in mail
    assert "_doctor" not in mail
