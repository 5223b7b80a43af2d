"""A stack's alarms and metrics, and the topic that its alarms and mail go to."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from grant_webhook.aws.audit_log import NAMESPACE
from grant_webhook.aws.connection import Aws, in_chunks
from grant_webhook.aws.stack import Stack

_QUERIES_PER_CALL = 500


class Alarm(NamedTuple):
    name: str
    advice: str
    since: datetime | None = None


class AlarmSetup(NamedTuple):
    tells: list[str]  # The topics that it notifies. Empty while its actions are switched off.
    fault: str | None  # Why CloudWatch cannot evaluate it.
    without_data_since: datetime | None


class DecisionCount(NamedTuple):
    at: datetime
    source: str
    outcome: str
    total: int


class GatewayCount(NamedTuple):
    requests: int
    client_errors: int
    invocations: int  # Of the function that answers.


def firing_alarms(stack: Stack) -> list[Alarm]:
    pages = stack.aws.cloudwatch.get_paginator("describe_alarms").paginate(
        AlarmNamePrefix=f"{stack.settings.stack}/", StateValue="ALARM"
    )
    alarms = (alarm for page in pages for alarm in page.get("MetricAlarms", ()) if alarm["StateValue"] == "ALARM")
    return [
        Alarm(alarm["AlarmName"], alarm.get("AlarmDescription", ""), alarm.get("StateUpdatedTimestamp"))
        for alarm in alarms
    ]


def alarm_setups(stack: Stack) -> dict[str, AlarmSetup]:
    pages = stack.aws.cloudwatch.get_paginator("describe_alarms").paginate(AlarmNamePrefix=f"{stack.settings.stack}/")
    return {
        alarm["AlarmName"]: AlarmSetup(
            alarm.get("AlarmActions", []) if alarm.get("ActionsEnabled", True) else [],
            f"{alarm['EvaluationState']}, {alarm.get('StateReason')}" if "EvaluationState" in alarm else None,
            alarm["StateUpdatedTimestamp"] if alarm["StateValue"] == "INSUFFICIENT_DATA" else None,
        )
        for page in pages
        for alarm in page.get("MetricAlarms", ())
    }


def fire_alarm(stack: Stack, name: str, reason: str) -> None:
    """Only a change of state sends mail, so the alarm is cleared first. CloudWatch soon restores its true state."""
    stack.aws.cloudwatch.set_alarm_state(AlarmName=name, StateValue="OK", StateReason=reason)
    stack.aws.cloudwatch.set_alarm_state(AlarmName=name, StateValue="ALARM", StateReason=reason)


def decision_counts(stack: Stack, start: datetime, end: datetime, period: timedelta) -> Iterator[DecisionCount]:
    """How many deliveries met each outcome. CloudWatch lists only series with data in the last two weeks."""
    listing = stack.aws.cloudwatch.get_paginator("list_metrics").paginate(
        Namespace=NAMESPACE, MetricName="decisions", Dimensions=[{"Name": "stack", "Value": stack.settings.stack}]
    )
    series = {}
    for metric in (metric for page in listing for metric in page["Metrics"]):
        dimensions = {one["Name"]: one["Value"] for one in metric["Dimensions"]}
        series[dimensions["source"], dimensions["outcome"]] = metric
    for names in in_chunks(series, _QUERIES_PER_CALL):
        for number, at, total in _sums(stack, [series[name] for name in names], start, end, period):
            yield DecisionCount(at, *names[number], total)


def gateway_counts(
    stack: Stack, api_id: str, function: str, start: datetime, end: datetime, period: timedelta
) -> dict[datetime, GatewayCount]:
    """What the gateway was asked and what it passed on, for each period that had any request."""
    api = {"Namespace": "AWS/ApiGateway", "Dimensions": [{"Name": "ApiId", "Value": api_id}]}
    receive = {"Namespace": "AWS/Lambda", "Dimensions": [{"Name": "FunctionName", "Value": function}]}
    metrics = [api | {"MetricName": "Count"}, api | {"MetricName": "4xx"}, receive | {"MetricName": "Invocations"}]
    totals: dict[datetime, list[int]] = {}
    for number, at, total in _sums(stack, metrics, start, end, period):
        totals.setdefault(at.astimezone(UTC), [0] * len(metrics))[number] = total
    return {at: GatewayCount(*counts) for at, counts in totals.items()}


def _sums(
    stack: Stack, metrics: list[Any], start: datetime, end: datetime, period: timedelta
) -> Iterator[tuple[int, datetime, int]]:
    """For each datapoint: its metric's place in the list, the start of its period, and its sum."""
    seconds = int(period.total_seconds())
    pages = stack.aws.cloudwatch.get_paginator("get_metric_data").paginate(
        MetricDataQueries=[
            {"Id": f"m{number}", "MetricStat": {"Metric": metric, "Period": seconds, "Stat": "Sum"}}
            for number, metric in enumerate(metrics)
        ],
        StartTime=start,
        EndTime=end,
    )
    for result in (result for page in pages for result in page["MetricDataResults"]):
        for at, total in zip(result["Timestamps"], result["Values"], strict=True):
            yield int(result["Id"][1:]), at, int(total)


_MAX_SUBJECT_CHARACTERS = 99
_MAX_MESSAGE_BYTES = 256 * 1024


class Topic:
    def __init__(self, aws: Aws, arn: str) -> None:
        self._sns = aws.sns
        self._arn = arn

    def subscribers(self) -> dict[str, bool]:
        """Whether each has confirmed. One that is not a mailbox is named by its kind, since a URL may be secret."""
        found: dict[str, bool] = {}
        for page in self._sns.get_paginator("list_subscriptions_by_topic").paginate(TopicArn=self._arn):
            for one in page["Subscriptions"]:
                name = one["Endpoint"] if one["Protocol"].startswith("email") else f"a subscriber by {one['Protocol']}"
                found[name] = found.get(name) or one["SubscriptionArn"].startswith("arn:")
        return found

    def subscribe(self, address: str) -> None:
        """For an address that has yet to confirm, or has unsubscribed, AWS sends a new link."""
        self._sns.subscribe(TopicArn=self._arn, Protocol="email", Endpoint=address)

    def publish(self, subject: str, text: str) -> None:
        """Both must be ASCII."""
        self._sns.publish(
            TopicArn=self._arn, Subject=subject[:_MAX_SUBJECT_CHARACTERS], Message=text[:_MAX_MESSAGE_BYTES]
        )
