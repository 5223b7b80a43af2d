"""Silence, secrets, subscribers, and the spans of time in which deliveries were lost."""

from datetime import timedelta

import pytest

from grant_webhook.aws.cloudwatch import GatewayCount
from grant_webhook.gate.times import now
from grant_webhook.lambdas import wiring
from tests.support import award


@pytest.fixture
def weekly(sources_file):
    sources_file.write_text('[sources.grant]\npreset = "grant"\nexpect_every = "7d"')


@pytest.fixture
def deployed(desk):
    """As on AWS, where the topic and the gateway's metrics count."""
    del desk.outputs["LocalSources"]
    desk.outputs |= {"ApiId": "api", "ReceiveFunctionName": "receive", "BurstRequests": "200"}


def subscribe(desk):
    desk.app.stack.aws.sns.subscribe(TopicArn=desk.outputs["AlarmTopicArn"], Protocol="email", Endpoint="a@example.org")


def record_traffic(app, at, count):
    names = (("AWS/ApiGateway", "Count", "ApiId", "api"), ("AWS/ApiGateway", "4xx", "ApiId", "api"))
    names += (("AWS/Lambda", "Invocations", "FunctionName", "receive"),)
    for (namespace, metric, dimension, value), total in zip(names, count, strict=True):
        datum = {"MetricName": metric, "Dimensions": [{"Name": dimension, "Value": value}], "Value": total}
        app.stack.aws.cloudwatch.put_metric_data(Namespace=namespace, MetricData=[datum | {"Timestamp": at}])


def test_silence_is_a_problem_after_the_expected_time_and_a_forgery_does_not_end_it(app, desk, weekly):
    desk.deliver(award(1))
    desk.ahead = timedelta(days=6)
    assert desk.problems() == {}
    desk.ahead = timedelta(days=8)
    app.send(award(1), secret="a guess", at=now() + desk.ahead)
    assert desk.problems()["grant/silence"].since == app.entry("evt_AWD-7781_1").metadata.arrived_at
    app.send(award(2), at=now() + desk.ahead)
    app.events()
    assert desk.problems() == {}


def test_a_source_that_has_never_sent_is_silent_from_when_the_monitor_first_expected_it(desk, weekly):
    assert desk.monitor() is None
    assert desk.monitor(days=6) is None
    assert "grant/silence" in desk.monitor(days=2)


def test_an_event_that_stays_pending_is_overdue(app, desk):
    app.send(award(id="stuck"))
    assert desk.problems() == {}
    desk.ahead = timedelta(minutes=5)
    assert desk.problems()["grant/overdue"].event_ids == ("stuck",)


def test_a_spent_budget_gives_the_source_and_the_span(app, desk, monkeypatch):
    monkeypatch.setenv("WEBHOOK_HOURLY_BUDGET_REQUESTS", "0")
    wiring.forget()
    app.send(award(), secret="their new secret")
    problem = desk.problems()["grant/not-kept"]
    assert problem.latest == problem.since.replace(minute=0, second=0, microsecond=0) + timedelta(hours=1)
    assert f"to {problem.latest:%Y-%m-%d %H}:00 UTC" in problem.sentence


def test_a_topic_with_no_subscriber_is_a_problem_and_the_first_subscriber_hears_of_what_is_open(app, desk, deployed):
    app.send(award(), secret="their new secret")
    assert "no-subscriber" in desk.problems()
    assert desk.monitor() is None
    subscribe(desk)
    assert "New: grant/bad-signature" in desk.monitor()
    assert "no-subscriber" not in desk.problems()


@pytest.mark.moto
def test_a_firing_alarm_is_a_problem(app, desk):
    metric = {"Namespace": "N", "MetricName": "m", "Statistic": "Sum", "Period": 60, "EvaluationPeriods": 1}
    cloudwatch, name = app.stack.aws.cloudwatch, "grant-webhook/backlog"
    cloudwatch.put_metric_alarm(AlarmName=name, Threshold=1, ComparisonOperator="GreaterThanThreshold", **metric)
    cloudwatch.set_alarm_state(AlarmName=name, StateValue="ALARM", StateReason="a test")
    assert desk.problems()["alarm"].sentence == "The alarm grant-webhook/backlog is firing."


def test_throttling_is_reported_by_its_span_and_outlasts_the_metrics(app, desk, deployed):
    subscribe(desk)
    at = now() - timedelta(hours=1)
    record_traffic(app, at, GatewayCount(requests=900, client_errors=600, invocations=300))
    assert "at least 1 five-minute period" in desk.monitor()
    problem = desk.problems()["throttled"]
    assert problem.since <= at < problem.latest
    assert problem.latest - problem.since == timedelta(minutes=5)
    desk.monitor()
    assert desk.problems()["throttled"].count == 1
    desk.ahead = timedelta(days=20)
    assert desk.problems()["throttled"].count == 1


@pytest.mark.parametrize(
    "count",
    [GatewayCount(5000, 4998, 2), GatewayCount(900, 900, 900), GatewayCount(900, 0, 890)],
    ids=["a scanner of other paths", "forgeries that were all answered", "a burst across two periods"],
)
def test_other_traffic_is_not_taken_for_throttling(app, desk, deployed, count):
    record_traffic(app, now() - timedelta(hours=1), count)
    desk.monitor()
    assert "throttled" not in desk.problems()


def test_only_an_event_that_goes_somewhere_ends_a_silence(app, desk, weekly):
    desk.deliver(award(1))
    assert "grant/silence" in desk.monitor(days=8)
    app.send(award(2, type="ping"), at=now() + desk.ahead)
    app.events()
    assert "grant/silence" in desk.problems()
    app.send(award(3), at=now() + desk.ahead)
    assert "grant/silence" not in desk.problems()
