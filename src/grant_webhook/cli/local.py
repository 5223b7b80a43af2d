"""The commands that run a stack on this machine."""

import json
from functools import lru_cache
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from grant_webhook.asgi import Receive, Scope, Send, WebhookApp
from grant_webhook.aws.secrets import keyring_of_variable
from grant_webhook.aws.settings import secret_from_environment
from grant_webhook.cli.options import SourcesFile, default_sources
from grant_webhook.cli.terminal import say, table
from grant_webhook.delivery.endpoint import out_of_reach
from grant_webhook.events.audit import Action
from grant_webhook.gate.auth.keys import LOCAL_SECRET, local_secret
from grant_webhook.gate.source import Destination, Source
from grant_webhook.lambdas import receive, wiring
from grant_webhook.local.demo import DEMO_SOURCES, application, keeping_the_highest_version, play, replay, totals
from grant_webhook.local.emulator import AuditLine, take_mail
from grant_webhook.local.in_force import in_force
from grant_webhook.local.pump import running_triggers
from grant_webhook.local.stack import LOCAL_SIGNING_KEY, LocalStack, local_stack
from grant_webhook.net.loopback import listen, serve
from grant_webhook.operations.deployment import DEV_ENDPOINT
from grant_webhook.operations.errors import Failure
from grant_webhook.sources.reader import SourcesError


def demo() -> None:
    """Start a local stack, send a day's callbacks through the real handlers, and show what became of each."""
    say("Starting the local stack: the real handlers over moto, on loopback ...", aside=True)
    with (
        application() as (url, received),
        in_force(DEMO_SOURCES, url) as sources,
        local_stack(sources.path, ReorderWindowSeconds=1) as local,
    ):
        rows = play(local)
        replay(local)
        ledger = totals()
    say()
    table(rows, ("source", "sent", "funder_was_told", "ended_up"))
    typer.echo("\nThen an operator replayed updates 4 and 7. An application on localhost keeps the highest version:\n")
    table(keeping_the_highest_version(request.body for request in received), ("it_got", "version", "it_has"))
    typer.echo("\nIts first request:\n")
    for name, value in received[0].headers.items():
        if name.startswith("webhook-"):
            say(f"{name}: {value}")
    say(received[0].body)
    say("Next: `grant-webhook dev` keeps this stack up, and `sam build && sam deploy` puts it on AWS.", gap=True)
    typer.echo("\nThe day's total, from Stripe's three events about one gift:\n")
    table(ledger, ("source", "currency", "amount", "refunded", "net"))


def dev(
    port: Annotated[int, Option(help="The port that senders post to.")] = 8787,
    aws_port: Annotated[int, Option(help="The port of the emulated AWS, whose region is us-east-1.")] = 8788,
    sources: SourcesFile = None,
    forward_to: Annotated[
        str | None, Option(metavar="URL", help="Post every source's events to an application on this machine.")
    ] = None,
) -> None:
    """Run the real handlers over moto until interrupted, and print each decision. Nothing outlasts it.

    An edit of sources.toml takes effect when it is saved, and what is stored stays. --forward-to takes the place of
    each destination's URL, unless that has a `body`. A source that would not reach it also goes to one named app.
    """
    own_secret = secret_from_environment("grant")
    with listen(port) as socket, in_force(sources or default_sources(), forward_to) as copy:
        url = f"http://127.0.0.1:{socket.getsockname()[1]}"
        # As on AWS, a command reads the user's own file. But only the copy has the destinations of --forward-to.
        for_commands = copy.path if forward_to else copy.original
        with local_stack(
            copy.path, for_commands=for_commands, aws_port=aws_port, url=url, on_line=_print_decision
        ) as local:
            if own_secret:
                local.stack.secrets.write("grant", keyring_of_variable(own_secret).keys)

            def follow_edits() -> None:
                nonlocal local
                try:
                    if copy.follow():
                        local = local.redeploy()
                        say(f"{copy.original.name} was saved, and is in force.", gap=True)
                        _introduce(local, url)
                except SourcesError as error:
                    for line in (*error.mistakes, f"The last {copy.original.name} with no mistake stays in force."):
                        say(line, aside=True)

            _introduce(local, url)
            with running_triggers(
                local.pump, local.log, lambda error: say(f"{error}; retrying.", aside=True), follow_edits, _print_mail
            ):
                serve(_answer, socket)


_web_app = lru_cache(1)(WebhookApp)


async def _answer(scope: Scope, next_message: Receive, send: Send) -> None:
    """The wiring is looked up for each request, because an edit of sources.toml replaces it."""
    await _web_app(*wiring.for_replying())(scope, next_message, send)


def _introduce(local: LocalStack, url: str) -> None:
    def secret(source: Source) -> str:
        is_local = [key.secret for key in local.stack.secrets.read(source.name).keys] == [local_secret(source)]
        return local_secret(source) if is_local else "(your own)"

    described = local.catalog.all
    rows = (
        {"source": name, "url": f"{url}/webhooks/{name}", "secret": secret(source), "goes_to": source.to}
        for name, source in described.items()
    )
    table(rows, ("source", "url", "secret", "goes_to"))
    say(f"Events queue: {local.stack.settings.events_queue_url}", gap=True)
    for destination in local.catalog.destinations.values():
        say(f"Destination {destination.name}: {_how_it_is_called(local, destination)}")
    endpoint = "" if local.endpoint == DEV_ENDPOINT else f"AWS_ENDPOINT_URL={local.endpoint} "
    typer.echo(f"Try, in another terminal: {endpoint}grant-webhook send {next(iter(described))} --local\n")


def _how_it_is_called(local: LocalStack, destination: Destination) -> str:
    secret = local.stack.destination_secrets.read(destination.name)
    url = destination.url or secret.url
    if out_of_reach(url, is_local=True) or not secret.keys:
        return "not called, since it has no URL on this machine. See --forward-to."
    parts = [destination.url or "the URL that you stored", f"signed with {_if_public(secret.keys[0].secret)}"]
    if destination.secret_header:
        parts.append(f"and {destination.secret_header}: {_if_public(secret.header)}")
    if destination.oauth.token_url:
        parts.append(f"and the client secret {_if_public(secret.client_secret)}")
    return ", ".join(parts)


def _if_public(secret: str) -> str:
    """A terminal is often logged, so only the built-in test values are printed."""
    return secret if secret in (LOCAL_SECRET, LOCAL_SIGNING_KEY) else "(your own)"


def _print_mail() -> None:
    for mail in take_mail():
        say("A deployed stack would now send this mail:", gap=True)
        for line in mail.splitlines():
            say(f"  | {line}")


def _print_decision(line: AuditLine) -> None:
    if line["outcome"] not in (Action.SWEPT, Action.MONITORED):
        words = [line.get("source"), line.get("event_id"), line.get("late") and "late"]
        words += [f"to {line['destination']}" if "destination" in line else None, line.get("detail")]
        words += [f"{line['duration_ms']} ms" if "duration_ms" in line else None]
        say(f"{line['timestamp'][11:19]}  {line['outcome']:<22}  {'  '.join(filter(None, words))}")


def invoke(event: Annotated[Path, Argument(exists=True, dir_okay=False)], sources: SourcesFile = None) -> None:
    """Do what `sam local invoke` does, without Docker: print the reply, then what reached each recipient."""
    lines: list[AuditLine] = []
    with local_stack(sources or default_sources(), on_line=lines.append, ReorderWindowSeconds=0) as local:
        try:
            reply = receive.handler(json.loads(event.read_bytes()), None)
        except (ValueError, KeyError, TypeError, AttributeError):
            raise Failure(
                f"{event} is not an API Gateway event, like those in events/. For a bare body, use `send`."
            ) from None
        say(json.dumps(reply))
        local.pump.settle()
        own = [local.stack.queues.own_queue_url(one.name) for one in local.catalog.all.values() if one.own_queue]
        for url in (local.stack.settings.events_queue_url, *own, local.stack.settings.dead_letter_queue_url):
            bodies = local.take(url)
            say(f"{url.rpartition('/')[2]}: {len(bodies) or 'nothing'}", gap=True)
            for body in bodies:
                # Raw line breaks in JSON are only ever layout.
                say(" ".join(line.strip() for line in body.replace("\r", "\n").split("\n") if line))
        local.log.flush()
        for attempt in (line for line in lines if "attempt" in line):
            say(f"{attempt['destination']}: {attempt.get('detail') or 'delivered'}", gap=True)
