"""The names of a stack's resources, and its few settings.

A field such as `inbox_table` is the variable `WEBHOOK_INBOX_TABLE` in a function, and the output
`InboxTable` of the stack.
"""

import os
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self

DEFAULT_STACK = "grant-webhook"
DAY_SECONDS = 86400


class Settings(NamedTuple):
    stack: str
    inbox_table: str
    marks_table: str
    budgets_table: str
    notices_table: str
    archive_bucket: str
    dead_letter_bucket: str
    work_queue_url: str
    deliveries_queue_url: str
    events_queue_url: str
    redrive_queue_url: str
    dead_letter_queue_url: str
    audit_log_group: str
    replay_window_seconds: int = 300
    reorder_window_seconds: int = 5
    dedupe_ttl_seconds: int = 0  # Zero means the whole retention period.
    retention_days: int = 2557
    hourly_budget_requests: int = 200
    hourly_budget_megabytes: int = 20
    reply_deadline_seconds: int = 4  # Some senders wait only five.
    secret_cache_seconds: int = 300
    time_zone: str = "UTC"

    @property
    def id_lifetime_seconds(self) -> int:
        return self.dedupe_ttl_seconds or self.retention_days * DAY_SECONDS

    @classmethod
    def from_environment(cls) -> Self:
        return cls._read(os.environ, variable_name)

    @classmethod
    def from_outputs(cls, outputs: Mapping[str, str]) -> Self:
        return cls._read(outputs, output_name)

    @classmethod
    def _read(cls, given: Mapping[str, str], name_of: Callable[[str], str]) -> Self:
        values: dict[str, Any] = {}
        for field in cls._fields:
            text, is_number = given.get(name_of(field), "").strip(), cls.__annotations__[field] is int
            if not text and field not in cls._field_defaults:
                raise ValueError(f"{name_of(field)} is not set")
            if text and is_number and not text.isdecimal():
                raise ValueError(f"{name_of(field)} must be a whole number")
            if text:
                values[field] = int(text) if is_number else text
        return cls(**values)


def variable_name(field: str) -> str:
    return f"WEBHOOK_{field.upper()}"


def output_name(field: str) -> str:
    return field.title().replace("_", "")


def secret_from_environment(source: str) -> str | None:
    """Outside Lambda, a variable can stand in for the `grant` source's secret."""
    if source != "grant" or "AWS_LAMBDA_FUNCTION_NAME" in os.environ:
        return None
    return os.environ.get("WEBHOOK_SIGNING_SECRET") or None
