"""The `secret` commands."""

import sys
from contextlib import redirect_stdout
from datetime import timedelta
from typing import Annotated

import typer
from typer import Argument, Option

from grant_webhook.aws.connection import in_parallel
from grant_webhook.cli.confirmation import carry_out
from grant_webhook.cli.options import AsJson, Consent, Texts
from grant_webhook.cli.terminal import listing, say
from grant_webhook.connecting.destination_secrets import (
    destination_secret_state,
    generate_key,
    plan_client_secret,
    plan_header,
    plan_key,
    plan_url,
)
from grant_webhook.connecting.secrets import generate_secret, plan_secret, secret_state
from grant_webhook.lookup.deliveries import find_destination
from grant_webhook.lookup.selection import duration
from grant_webhook.operations.deployment import Deployment, DeploymentOptions
from grant_webhook.operations.errors import Failure, WrongCall


def _refuse(stray: object) -> None:
    """Refuse a secret that was given as an argument. The parser's own refusal would print it."""
    if stray:
        raise WrongCall("A secret is never an argument: type it when asked, or pipe it in.")


Stray = Annotated[Texts, Argument(hidden=True, metavar="", callback=_refuse)]
Generate = Annotated[bool, Option("--generate", help="Make one up, and print it once, to give to the other side.")]
SourceArgument = Annotated[str | None, Argument(help="The source. Or give --destination.", show_default=False)]
DestinationName = Annotated[
    str | None,
    Option("--destination", metavar="NAME", help="The destination whose secret this is, in place of a source."),
]


def set_(
    consent: Consent,
    where: DeploymentOptions,
    source: SourceArgument = None,
    destination: DestinationName = None,
    generate: Generate = False,
    url: Annotated[bool, Option("--url", help="Store the destination's URL, where that is a credential.")] = False,
    header: Annotated[bool, Option("--header", help="Store the value of the destination's secret_header.")] = False,
    client_secret: Annotated[
        bool, Option("--client-secret", help="Store the secret of the destination's oauth.")
    ] = False,
    stray: Stray = None,
) -> None:
    """Store a source's or a destination's secret, typed or piped in. Any other stops working."""
    if not (url or header or client_secret):
        _store(where, source, destination, generate, None, consent)
        return
    _refuse(source and destination)
    if destination is None or generate or url + header + client_secret > 1:
        raise WrongCall(
            "--url, --header and --client-secret go with --destination, one at a time, and not with --generate."
        )
    deployment = where.connect()
    described = find_destination(deployment.catalog, destination)
    plan = plan_url if url else plan_header if header else plan_client_secret
    carry_out(deployment, plan(deployment, described, read_secret("URL" if url else "Value")), consent)


def rotate(
    consent: Consent,
    where: DeploymentOptions,
    source: SourceArgument = None,
    destination: DestinationName = None,
    overlap: Annotated[str, Option(help="How long the old secret stays valid: 90m, 24h, 7d.")] = "24h",
    generate: Generate = False,
    stray: Stray = None,
) -> None:
    """Store a new secret, typed or piped in, and keep the old one valid for a while."""
    _store(where, source, destination, generate, duration(overlap), consent)


def list_(deployment: Deployment, destination: DestinationName = None, as_json: AsJson = False) -> None:
    """Show the state of each secret, and the ids that the audit trail knows its keys by."""
    stack, catalog = deployment.stack, deployment.catalog
    sources = [] if destination else catalog.all.values()
    destinations = [find_destination(catalog, destination)] if destination else catalog.destinations.values()
    states = {
        "source": list(in_parallel(lambda one: secret_state(stack, one), sources)),
        "destination": list(in_parallel(lambda one: destination_secret_state(stack, one), destinations)),
    }
    owners = dict.fromkeys(kind for kind in states if states[kind])  # Each row leaves the other kind's column empty.
    rows = (
        owners | {kind: owner, "state": state, "keys": keys if as_json else list(map(str, keys)), "detail": detail}
        for kind in states
        for owner, state, keys, detail in states[kind]
    )
    listing(rows, (*owners, "state", "keys", "detail"), as_json)


def read_secret(prompt: str = "Secret") -> str:
    """Ask for a secret, or read it from a pipe. The shell's history and other users would see an argument."""
    try:
        text = str(typer.prompt(prompt, hide_input=True, err=True)) if sys.stdin.isatty() else sys.stdin.read()
        text.encode()
    except UnicodeError:
        raise Failure("The secret is not UTF-8 text.") from None
    if not text.strip():
        raise Failure("No secret was given: type it, or pipe it in.")
    return text


def _store(
    where: DeploymentOptions,
    source_name: str | None,
    destination_name: str | None,
    generate: bool,
    overlap: timedelta | None,
    consent: Consent,
) -> None:
    _refuse(source_name and destination_name)
    if not (source_name or destination_name):
        raise WrongCall("Say whose secret it is: name a source, or give --destination NAME.")
    deployment = where.connect()
    if source_name:
        source = deployment.source(source_name)
        text = generate_secret(source) if generate else read_secret()
        plan = plan_secret(deployment.stack, source, text, overlap)
    else:
        destination = find_destination(deployment.catalog, destination_name or "")
        text = generate_key() if generate else read_secret()
        plan = plan_key(deployment.stack, destination, text, overlap)
    with redirect_stdout(sys.stderr if generate else sys.stdout):  # So that a pipe gets the secret alone.
        is_stored = carry_out(deployment, plan, consent)
    if is_stored and generate:
        say(f"Give {'the sender' if source_name else 'your application'} this secret:", aside=True)
        say(text)


secret = {"Commands": (set_, rotate, list_)}
