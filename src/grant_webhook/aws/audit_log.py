"""Writes and reads the audit log. Each line is JSON from Powertools, and carries its own metrics at no call."""

import json
import logging
import sys
from collections.abc import Iterator
from datetime import datetime
from functools import cache, cached_property
from typing import Any

from aws_lambda_powertools.logging.formatter import LambdaPowertoolsFormatter
from aws_lambda_powertools.metrics import EphemeralMetrics, MetricUnit

from grant_webhook.aws.stack import Stack
from grant_webhook.events import audit
from grant_webhook.events.audit import trace
from grant_webhook.gate.outcome import Outcome
from grant_webhook.gate.source import DOCTOR

NAMESPACE = "GrantWebhook"

# A field of a line that is a metric, and its dimensions. Each combination of their values is billed for each hour
# in which it is sent. So none is a sender's text, and a value of 0 is not sent.
METRICS = {
    "decisions": ("stack", "source", "outcome"),
    "secret_never_set": ("stack",),
    "oldest_pending_seconds": ("stack",),
}
_LINES_PER_CALL = 200  # Well inside PutLogEvents' 1 MB.
_COUNTED = {*Outcome, audit.Action.SUPERSEDED}
# Always one line, and ASCII: a lone surrogate, as from a terminal that is not UTF-8, must not cost the line.
_AS_JSON = json.JSONEncoder(separators=(",", ":"), default=str).encode


class AuditFormatter(LambdaPowertoolsFormatter):
    def __init__(self, stack: str, **constants: Any) -> None:
        unwanted: dict[str, Any] = {"location": None, "xray_trace_id": None}  # Each byte is kept for years.
        super().__init__(_AS_JSON, utc=True, use_rfc3339=True, stack=stack, **unwanted, **constants)

    def serialize(self, log: Any) -> str:
        if log.get("source") != DOCTOR:  # A test must raise no alarm.
            _add_metrics(log)
        return super().serialize(log)


def _add_metrics(line: dict[str, Any]) -> None:
    """In CloudWatch's embedded metric format, `_aws` says which fields are metrics, and which their dimensions."""
    if line.get("outcome") in _COUNTED:
        line["decisions"] = 1
    if directives := [_directive(name) for name in METRICS if line.get(name)]:
        line.setdefault("source", "(none)")
        milliseconds = int(datetime.fromisoformat(line["timestamp"]).timestamp() * 1000)
        line["_aws"] = {"Timestamp": milliseconds, "CloudWatchMetrics": directives}


@cache
def _directive(name: str) -> Any:
    """It holds names and no values, so Powertools builds it once, and not for each reply."""
    metrics = EphemeralMetrics(namespace=NAMESPACE)
    metrics.add_metric(name, MetricUnit.Seconds if name.endswith("seconds") else MetricUnit.Count, 0)
    return metrics.serialize_metric_set(dimensions=dict.fromkeys(METRICS[name]))["_aws"]["CloudWatchMetrics"][0]


def send_audit_lines_to(handler: logging.Handler, stack: str, **constants: Any) -> None:
    """Take over the audit logger. Powertools' `Logger` obeys a level in the environment, which could drop a line."""
    handler.setFormatter(AuditFormatter(stack, **constants))
    audit.logger.handlers = [handler]
    audit.logger.setLevel(logging.INFO)
    audit.logger.propagate = False


def print_audit_lines(stack: str) -> None:
    """Write audit lines to standard output, unless the program has already sent them elsewhere."""
    if not audit.logger.handlers:
        send_audit_lines_to(logging.StreamHandler(sys.stdout), stack)


def lines_about(stack: Stack, event_id: str, start: datetime, end: datetime) -> Iterator[dict[str, Any]]:
    return (line for line in lines_with(stack, trace(event_id), start, end) if line.get("event_id") == event_id)


def lines_with(stack: Stack, text: str, start: datetime, end: datetime) -> Iterator[dict[str, Any]]:
    """The audit lines that hold this text, which must have no quote in it. Lambda's own lines are not JSON."""
    pages = stack.aws.logs.get_paginator("filter_log_events").paginate(
        logGroupName=stack.settings.audit_log_group,
        filterPattern=f'"{text}"',
        startTime=max(0, int(start.timestamp() * 1000)),
        endTime=int(end.timestamp() * 1000),
    )
    messages = (event["message"] for page in pages for event in page["events"])
    return (json.loads(message) for message in messages if message.startswith("{"))


class AuditLogWriter(logging.Handler):
    """Sends audit lines to the log group from outside Lambda. Unlike most handlers, it raises if it cannot."""

    def __init__(self, stack: Stack, author: str) -> None:
        super().__init__()
        self.buffer: list[logging.LogRecord] = []
        self._stack = stack
        self._author = author

    def emit(self, record: logging.LogRecord) -> None:
        self.buffer.append(record)
        if len(self.buffer) >= _LINES_PER_CALL:
            self.flush()

    def flush(self) -> None:
        with self.lock:  # type: ignore[union-attr]
            # The lines stay until they have been sent, so that the next flush makes up for one that fails.
            while records := sorted(self.buffer[:_LINES_PER_CALL], key=lambda record: record.created):
                self.send(records, [self.format(record) for record in records])
                del self.buffer[: len(records)]

    def send(self, records: list[logging.LogRecord], lines: list[str]) -> None:
        self._stack.aws.logs.put_log_events(
            logGroupName=self._stack.settings.audit_log_group,
            logStreamName=self._stream,
            logEvents=[
                {"timestamp": int(record.created * 1000), "message": line}
                for record, line in zip(records, lines, strict=True)
            ],
        )

    @cached_property
    def _stream(self) -> str:
        name = f"{self._author}/{self._stack.now():%Y/%m/%d}/{self._stack.new_id()}"
        self._stack.aws.logs.create_log_stream(logGroupName=self._stack.settings.audit_log_group, logStreamName=name)
        return name
