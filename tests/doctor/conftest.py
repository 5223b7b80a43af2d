from datetime import timedelta
from types import SimpleNamespace

import pytest

from grant_webhook.aws.connection import Aws, AwsError
from grant_webhook.aws.queues import Queues
from grant_webhook.aws.template import Resolver, load_template
from grant_webhook.build import build_of
from grant_webhook.deploy import drift
from grant_webhook.doctor import deliveries
from grant_webhook.gate.request import Request
from grant_webhook.gate.times import now
from grant_webhook.net import outbound
from grant_webhook.operations.deployment import DeploymentOptions
from grant_webhook.pipeline import dispatch
from tests.doctor.alarms import put_alarm
from tests.iam import PLACE

TEMPLATE = Resolver(load_template(), "grant-webhook", *PLACE.split(":"))


@pytest.fixture
def sources_file(tmp_path):
    path = tmp_path / "sources.toml"
    path.write_text('[sources.grant]\npreset = "grant"\n\n[sources.donors]\npreset = "grant"\nown_queue = true\n')
    return path


@pytest.fixture
def deployment(app):
    return DeploymentOptions(local=True).connect()


@pytest.fixture
def gateway(app, monkeypatch):
    """Hands each post to the receive function, then runs the others. A test can replace either step."""
    steps = SimpleNamespace(answer=lambda request: app.local.post("_doctor", request), carry_on=app.local.pump.settle)

    def request(address, headers, _timeout_seconds, body):
        url, _, query = address.partition("?")
        reply = steps.answer(Request(body, headers, now(), url=url, query=query))
        steps.carry_on()
        app.local.log.flush()
        return outbound.Answer(reply["statusCode"], reply["body"].encode())

    monkeypatch.setattr(outbound, "request", request)
    # All is done by the time that a post returns, so nothing has to wait.
    monkeypatch.setattr(deliveries, "PATIENCE_SECONDS", 0)
    monkeypatch.setattr(deliveries, "STREAM_PATIENCE_SECONDS", 0)
    receive = Queues.receive
    monkeypatch.setattr(Queues, "receive", lambda queues, url, *_, **__: receive(queues, url, wait_seconds=0))
    return steps


@pytest.fixture
def intercept(monkeypatch):
    """Give some calls to AWS another answer. Text is an error's code."""

    def intercept(operation, answer, only_if=lambda _: True):
        call = Aws.call

        def intercepted(aws, service, name, **parameters):
            if name != operation or not only_if(str(parameters)):
                return call(aws, service, name, **parameters)
            if isinstance(answer, str):
                raise AwsError(service, name, answer)
            return answer

        monkeypatch.setattr(Aws, "call", intercepted)

    return intercept


@pytest.fixture
def sweep(app, sources_file):
    """Run the sweep of a build of the sources as they are now, or of one that differs by `changes`."""

    def sweep(**changes):
        dispatch.sweep(app.stack, build_of(sources_file) | changes)

    return sweep


@pytest.fixture
def deployed(app, deployment, intercept, sweep, monkeypatch):
    """The local stack, with all that AWS would add to it."""
    aws = app.stack.aws
    topic = deployment.outputs["AlarmTopicArn"] = aws.sns.create_topic(Name="grant-webhook-alarms")["TopicArn"]
    deployment.is_local = False
    aws.sns.subscribe(TopicArn=topic, Protocol="email", Endpoint="grants@example.org")
    for alarm in TEMPLATE.resources("AWS::CloudWatch::Alarm").values():
        put_alarm(aws, alarm["AlarmName"], AlarmActions=[topic])
    intercept("GetAccountSettings", {"AccountLimit": {"UnreservedConcurrentExecutions": 1000}})
    monkeypatch.setattr(drift, "_DEPLOY_TIME", timedelta())
    sweep()
    return deployment
