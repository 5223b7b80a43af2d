"""Builds what a function needs, once for each instance."""

import os
from functools import cache
from pathlib import Path

from grant_webhook.aws.audit_log import print_audit_lines
from grant_webhook.aws.connection import Aws
from grant_webhook.aws.settings import Settings
from grant_webhook.aws.stack import Stack, replying_stack
from grant_webhook.sources.catalog import Catalog


@cache
def for_replying() -> tuple[Stack, Catalog]:
    return replying_stack(_start(), local_endpoint=local_endpoint()), catalog()


@cache
def for_background() -> Stack:
    # Three attempts of five seconds leave `publish` time to report what failed.
    return Stack(_start(), Aws(call_timeout_seconds=5, local_endpoint=local_endpoint()))


@cache
def catalog() -> Catalog:
    return Catalog(Path(os.environ.get("WEBHOOK_SOURCES", "sources.toml")))


def forget() -> None:
    """Start afresh, as the instances of a new deployment do."""
    for built in (for_replying, for_background, catalog):
        built.cache_clear()


def _start() -> Settings:
    settings = Settings.from_environment()
    print_audit_lines(settings.stack)
    return settings


def local_endpoint() -> str | None:
    """Where the local stack is. `sam local invoke` passes in real credentials, which must never be used."""
    fallback = "http://127.0.0.1:8788" if os.environ.get("AWS_SAM_LOCAL") else None
    return os.environ.get("WEBHOOK_LOCAL_ENDPOINT") or fallback
