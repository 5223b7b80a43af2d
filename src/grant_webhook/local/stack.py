"""Starts the local stack inside this process, cut off from any real AWS account."""

import os
from base64 import b64encode
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, Self
from unittest.mock import patch

from grant_webhook.aws.audit_log import send_audit_lines_to
from grant_webhook.aws.connection import Aws
from grant_webhook.aws.gateway import event_from_request
from grant_webhook.aws.settings import DEFAULT_STACK, Settings
from grant_webhook.aws.stack import Stack
from grant_webhook.aws.template import Resolver, load_template
from grant_webhook.events import audit
from grant_webhook.gate.auth.keys import LOCAL_SECRET, Key, local_secret
from grant_webhook.gate.request import Request
from grant_webhook.gate.source import Source
from grant_webhook.lambdas import receive, wiring
from grant_webhook.local.emulator import ACCOUNT, REGION, AuditLine, LocalLog, create_own_queues, emulator, provision
from grant_webhook.local.pump import Pump
from grant_webhook.sources.catalog import Catalog

# Every destination starts with this. Like the sources' local secret, it is public.
LOCAL_SIGNING_KEY = f"whsec_{b64encode(LOCAL_SECRET.encode()).decode()}"


class LocalStack(NamedTuple):
    stack: Stack
    catalog: Catalog
    pump: Pump
    log: LocalLog
    endpoint: str

    def post(self, source: str, request: Request) -> dict[str, Any]:
        """Hand a request to the `receive` function, as the gateway would."""
        return receive.handler(event_from_request(source, request), None)

    def take(self, queue_url: str) -> list[str]:
        """Empty a queue, and return its messages in order."""
        bodies = []
        for message in self.stack.queues.each_message(queue_url, wait_seconds=0):
            bodies.append(message.body)
            self.stack.queues.delete(queue_url, message)
        return bodies

    def redeploy(self) -> Self:
        """Take up what the file says now, and keep all that is stored."""
        catalog = Catalog(self.catalog.path)
        create_own_queues(self.stack, Resolver(load_template(), DEFAULT_STACK, REGION, ACCOUNT), catalog.all.values())
        _give_secrets(self.stack, catalog, self.catalog.all)
        wiring.forget()
        return self._replace(catalog=catalog)


@contextmanager
def local_stack(
    sources: Path,
    *,
    for_commands: Path | None = None,
    aws_port: int = 0,
    url: str = "http://127.0.0.1:8787",
    on_line: Callable[[AuditLine], None] = lambda _: None,
    **parameters: Any,
) -> Iterator[LocalStack]:
    """Start moto, and create the stack in it. `parameters` override those of the template.

    The functions read `sources`. So do the commands, unless they are given a file of their own.
    """
    catalog = Catalog(sources.resolve())
    own_outputs = {"WebhookUrl": f"{url}/webhooks/grant", "LocalSources": str(for_commands or catalog.path)}
    resolver = Resolver(load_template(), DEFAULT_STACK, REGION, ACCOUNT, **parameters)
    with emulator(aws_port) as endpoint:
        resolver.queue_folder = f"{endpoint}/{ACCOUNT}"
        with isolated(resolver, endpoint, catalog):
            stack = Stack(Settings.from_environment(), Aws(60, local_endpoint=endpoint))
            provision(stack, resolver, resolver.outputs() | own_outputs)
            create_own_queues(stack, resolver, catalog.all.values())
            with running(stack, catalog, Pump(stack), on_line) as local:
                yield local


@contextmanager
def running(stack: Stack, catalog: Catalog, pump: Pump, on_line: Callable[[AuditLine], None]) -> Iterator[LocalStack]:
    """Give a new stack its secrets, and send the audit lines to its log."""
    _give_secrets(stack, catalog, {})
    log = LocalLog(stack, on_line)
    send_audit_lines_to(log, DEFAULT_STACK)
    try:
        yield LocalStack(stack, catalog, pump, log, stack.aws.endpoint)
    finally:
        log.buffer.clear()
        audit.logger.removeHandler(log)
        audit.logger.propagate = True


def _give_secrets(stack: Stack, catalog: Catalog, before: Mapping[str, Source]) -> None:
    """Give the local secret to whatever has none, and rewrite it if its source now needs another form, as base64."""
    for name, source in catalog.all.items():
        keyring, secret = stack.secrets.read(name), local_secret(source)
        was_local = name in before and [key.secret for key in keyring.keys] == [local_secret(before[name])]
        if keyring.never_set:
            stack.aws.call("secretsmanager", "CreateSecret", Name=stack.secrets.name(name), SecretString=secret)
        elif was_local and keyring.keys[0].secret != secret:
            stack.secrets.write(name, [Key("local", secret)])
    for name in catalog.destinations:
        if not stack.destination_secrets.read(name).keys:
            keys = [Key("local", LOCAL_SIGNING_KEY)]
            stack.destination_secrets.write(name, keys, header=LOCAL_SECRET, client_secret=LOCAL_SECRET)


@contextmanager
def isolated(resolver: Resolver, endpoint: str, catalog: Catalog) -> Iterator[None]:
    """Give the handlers their variables, and hide every credential, profile and endpoint of the user's."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("AWS_", "WEBHOOK_"))}
    ours = {
        "AWS_ACCESS_KEY_ID": "local",
        "AWS_SECRET_ACCESS_KEY": "local",
        "AWS_DEFAULT_REGION": REGION,
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_EC2_METADATA_DISABLED": "true",
        "WEBHOOK_LOCAL_ENDPOINT": endpoint,
        "WEBHOOK_SOURCES": str(catalog.path),
        "WEBHOOK_REPLY_DEADLINE_SECONDS": "120",  # moto is slow, and answers one call at a time.
        "WEBHOOK_SECRET_CACHE_SECONDS": "0",
    }
    wiring.forget()
    with patch.dict(os.environ, kept | resolver.environment() | ours, clear=True):
        yield
