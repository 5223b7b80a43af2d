"""Shows a stored request: for a person, as its exact bytes, or as an event for `sam local invoke`."""

import json
import sys
from typing import Annotated

import typer

from grant_webhook.aws.gateway import event_from_request
from grant_webhook.cli.terminal import say
from grant_webhook.gate.auth.keys import local_secret
from grant_webhook.gate.auth.verification import sign
from grant_webhook.gate.request import Envelope
from grant_webhook.operations.deployment import Deployment
from grant_webhook.operations.errors import Failure

_NO_REQUEST = "There is no request to show. It was erased, is missing from the archive, or is with a failed event."

Raw = Annotated[bool, typer.Option("--raw", help="Write the body's exact bytes, and nothing else.")]
AsEvent = Annotated[bool, typer.Option("--as-event", help="Write a Lambda event, signed with the local secret.")]


def write_request(deployment: Deployment, envelope: Envelope | None, *, raw: bool) -> None:
    """Write a request for another program: its body if `raw`, and otherwise a Lambda event."""
    if envelope is None:
        raise Failure(_NO_REQUEST)
    if not raw:
        source = deployment.source(envelope.source)
        signed = sign(source, envelope.request, local_secret(source))
        typer.echo(json.dumps(event_from_request(source.name, signed), indent=2))
    elif sys.stdout.isatty():
        _print_body(envelope.request.body)
    else:
        sys.stdout.buffer.write(envelope.request.body)


def print_request(envelope: Envelope | None) -> None:
    if envelope is None:
        say(_NO_REQUEST)
        return
    if envelope.removed:
        say(f"Removed before it was kept: {', '.join(envelope.removed)}")
    request = envelope.request
    say(f"{request.method} {request.full_url}")
    for name, value in request.headers.items():
        say(f"{name}: {value}")
    say()
    _print_body(request.body)


def _print_body(body: bytes) -> None:
    for line in body.decode(errors="backslashreplace").split("\n"):
        say(line)
