"""The commands for connecting a sender."""

import json
from hashlib import sha256
from http import HTTPStatus
from pathlib import Path
from textwrap import fill
from typing import Annotated

import typer
from typer import Argument, BadParameter, Option

from grant_webhook.aws.dead_letters import DeadLetter
from grant_webhook.aws.settings import Settings, secret_from_environment
from grant_webhook.cli.confirmation import agreed
from grant_webhook.cli.options import AsJson, Consent, SourceName, SourcesFile, Texts, default_sources
from grant_webhook.cli.secret import read_secret
from grant_webhook.cli.terminal import listing, say
from grant_webhook.connecting.captured import read_captured
from grant_webhook.connecting.diagnosis import diagnose
from grant_webhook.connecting.samples import SampleRow, sample_request, try_sample
from grant_webhook.events import audit
from grant_webhook.events.entry import Entry
from grant_webhook.events.money import may_have_money
from grant_webhook.gate.auth.keys import Key, live, local_secret, tidy
from grant_webhook.gate.auth.verification import sign
from grant_webhook.gate.mapping.claims import claimed_ids
from grant_webhook.gate.outcome import Outcome
from grant_webhook.gate.request import Envelope, Request
from grant_webhook.gate.source import Source
from grant_webhook.gate.times import now
from grant_webhook.net import outbound
from grant_webhook.net.key_fetcher import KeyFetcher
from grant_webhook.operations.deployment import Deployment, DeploymentOptions, find_source
from grant_webhook.operations.errors import Failure, WrongCall
from grant_webhook.operations.plan import logging_as_operator
from grant_webhook.sources.catalog import Catalog
from grant_webhook.sources.lock import check_lock, lock_path, update_lock
from grant_webhook.sources.reader import about, preset_names
from grant_webhook.words import choose_from, plural

Headers = Annotated[Texts, Option("--header", "-H", help="A header, as `Name: value`. May be repeated.")]

_SAMPLE_COLUMNS = ("source", "event_id", "event_type", "occurred_at", "sequence", "resource_id", "outcome")
_TIMEOUT_SECONDS = 150  # `dev` is slow on a large batch.


def check(
    file: Annotated[Path | None, Argument(help="The same as --sources.")] = None,
    sources: SourcesFile = None,
    source: SourceName = None,
    sample: Annotated[
        Path | None,
        Option(
            exists=True, dir_okay=False, help="A sender's body. Shows its event, and what each destination would get."
        ),
    ] = None,
    header: Headers = None,
    accept_changes: Annotated[
        bool, Option("--accept-changes", help="Record a change of a source's name, id, order or money in sources.lock.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Name every mistake in sources.toml, and show what a sample maps to: yours, or each preset's own."""
    if file and sources:
        raise BadParameter("name the file once: as an argument, or with --sources.")
    file = file or sources or Path("sources.toml")
    catalog = Catalog(file)
    chosen = [find_source(catalog, source)] if source else list(catalog.all.values())
    if sample and len(chosen) > 1:
        raise BadParameter("say with --source whose sample it is.")
    if sample and not accept_changes:  # A source that is being tried out is not recorded yet.
        check_lock(file, catalog.all)
    elif update_lock(file, accept_changes=accept_changes):
        say(f"Wrote {lock_path(file)}: commit it.", aside=True)
    if not as_json:
        say(f"{file} is valid: {plural(len(catalog.all), 'source')}.")
    rows: list[SampleRow] = []
    for one in chosen:
        if sample or one.preset:
            rows += try_sample(one, sample_request(one, sample, header or ()), catalog.destinations if sample else {})
    listing(rows, _SAMPLE_COLUMNS, as_json, "To see what a body maps to, pass --sample FILE.")
    if not as_json:
        _show_money_and_posts(chosen, rows, is_own_sample=bool(sample))
    # A preset's sample need not fit a source that overrides the mapping. The user's own must.
    raise typer.Exit(1 if sample and not all(row.is_sound for row in rows) else 0)


def _show_money_and_posts(sources: list[Source], rows: list[SampleRow], *, is_own_sample: bool) -> None:
    without = [source.name for source in sources if not source.money.types]
    for row in rows:
        if row.money:
            say(f"{row.event_id} in the ledger of {row.source}: {Entry.from_json(row.money)}.")
            if not Entry.from_json(row.money).net and is_own_sample and sources[0].money.paid:
                say("An entry stands at 0 wherever money.paid gives false.", aside=True)
        elif is_own_sample and row.outcome == Outcome.IGNORED and may_have_money(sources[0], row.event_type or ""):
            say(f"{row.event_id} would reach no ledger, since event.accept or event.when leaves it out.")
        elif row.money_fault:
            say(f"{row.event_id} of {row.source} would go out with no entry, since {row.money_fault}.")
        elif is_own_sample and row.outcome == Outcome.ACCEPTED and not without:
            say(f"{row.event_id} records no money, by money.types, money.when and money.unless.")
        for name, text in row.destinations.items():
            say(f"{row.event_id} to {name}: {text}")
    if any("T" in row.money["date"] for row in rows if row.money):
        say("A stack gives those times in its own TimeZone.", aside=True)
    if without:
        say(f"These feed no ledger, since they have no money.types: {', '.join(without)}.", aside=True)


def presets(
    name: Annotated[str | None, Argument(help="The preset to explain.")] = None, as_json: AsJson = False
) -> None:
    """List the presets or, for one, say where its sender takes the URL and gives the secret."""
    if name is None:
        listing(({"preset": one, **about(one)._asdict()} for one in preset_names()), ("preset", "sender"), as_json)
        return
    if name not in preset_names():
        raise WrongCall(f"There is no such preset. {choose_from(name, preset_names())}")
    text = about(name)
    if as_json:
        say(json.dumps({"preset": name, **text._asdict()}))
        return
    say(text.sender)
    _section("Add this to sources.toml, and deploy:", f"[sources.{name}]", f'preset = "{name}"')
    _section(f"The URL ends in /webhooks/{name}. Where it goes:", text.url)
    _section(f"The secret, for `grant-webhook secret set {name}`:", text.secret)
    if text.note:
        _section("Note:", text.note)
    if text.line:
        say(f"    {text.line}")
    _section("What it was checked against:", text.checked)


def _section(heading: str, *paragraphs: str) -> None:
    say(heading, gap=True)
    for paragraph in paragraphs:
        typer.echo(fill(paragraph, width=80, initial_indent="  ", subsequent_indent="  ", break_on_hyphens=False))


def send(
    source: str,
    consent: Consent,
    where: DeploymentOptions,
    file: Annotated[
        Path | None, Argument(exists=True, dir_okay=False, help="The body to send. By default, the preset's sample.")
    ] = None,
    header: Headers = None,
    url: Annotated[str | None, Option(help="Post here instead of to a stack, signed with the local secret.")] = None,
) -> None:
    """Sign a body as its sender would, and post it. Exits with 1 unless the answer is a 2xx."""
    if not url:
        deployment = where.connect()
        described, url = deployment.source(source), deployment.url(source)
        secret = secret_from_environment(source) or _stored_secret(deployment, described)
    elif url.startswith(("http://", "https://")):
        deployment = None
        described = find_source(Catalog(where.sources or default_sources()), source)
        secret = secret_from_environment(source) or local_secret(described)
    else:
        raise BadParameter("--url starts with https:// or http://.")
    address, _, query = url.partition("?")
    unsigned = sample_request(described, file, header or ())._replace(url=address, query=query)
    request = sign(described, unsigned, tidy(secret))
    if deployment and not deployment.is_local:
        say(f"On {deployment.place}: post to {address}. It will be archived and queued like any other.")
    else:
        consent = consent._replace(yes=True)  # Only a deployed stack is worth a question.
    if consent.dry_run:  # Once it is signed, it may hold the secret.
        headers = (f"{name}: {value}" for name, value in unsigned.headers.items())
        say("This is the request, before it is signed:", aside=True)
        for line in (f"POST {address}", *headers, "", *unsigned.body.decode(errors="replace").splitlines()):
            say(line)
    if agreed(consent):
        if deployment:
            _log_sending(deployment, described, request)
        status, body = _post(request)
        say(f"{status} {body}")
        raise typer.Exit(0 if status < HTTPStatus.MULTIPLE_CHOICES else 1)


def _stored_secret(deployment: Deployment, source: Source) -> str:
    keyring = deployment.stack.secrets.read(source.name)
    if not (keys := live(keyring.keys, deployment.stack.now())):
        raise Failure(f"There is nothing to sign with: {keyring.trouble or 'every secret has expired'}.")
    return keys[0].secret


def _log_sending(deployment: Deployment, source: Source, request: Request) -> None:
    """Record who is sending these events, since they will look just like the sender's own."""
    details = {"body_sha256": sha256(request.body).hexdigest(), "detail": "sent with `grant-webhook send`"}
    event_ids: list[str | None] = [*claimed_ids(source, request)]
    with logging_as_operator(deployment):
        for event_id in event_ids or [None]:
            audit.record(audit.Action.SENT_BY_OPERATOR, source.name, event_id, None, **details)


def _post(request: Request) -> tuple[int, str]:
    try:
        answer = outbound.request(request.full_url, request.headers, _TIMEOUT_SECONDS, request.body)
    except OSError as error:
        raise Failure(f"{request.url} did not answer: {error}.") from None
    return answer.status, answer.body.decode(errors="replace")


def verify(
    source: str,
    request: Annotated[Path, Argument(exists=True, dir_okay=False, help="A Lambda event, a dead letter or raw HTTP.")],
    where: DeploymentOptions,
    ask_secret: Annotated[bool, Option("--ask-secret", help="Type or pipe in the secret. Needs no stack.")] = False,
) -> None:
    """Say whether a captured request verifies and, if not, why, and what would fix it."""
    try:
        saved = read_captured(request.read_bytes(), now())
    except ValueError as error:
        raise Failure(f"{request}: {error}.") from None
    if isinstance(saved, Request):
        saved = Envelope(source, saved, body_sha256="", fingerprint="", removed=(), token_sha256=None, verified_by=None)
    envelope = saved.envelope if isinstance(saved, DeadLetter) else saved
    assert envelope is not None  # noqa: S101 - `read_captured` takes no dead letter without a request
    if envelope.source != source:
        raise WrongCall(f"{request} was sent to the source {envelope.source}, not {source}.")
    secret = read_secret() if ask_secret else secret_from_environment(source)
    original = None
    if secret:
        described = find_source(Catalog(where.sources or default_sources()), source)
        keys, retired, window = [Key("given", tidy(secret))], [], Settings._field_defaults["replay_window_seconds"]
    else:
        deployment = where.connect()
        described, keyring = deployment.source(source), deployment.stack.secrets.read(source)
        if keyring.trouble:
            raise Failure(f"There is nothing to verify with: {keyring.trouble}. --ask-secret takes one from you.")
        keys = live(keyring.keys, envelope.request.received_at)
        retired = [key for key in (*keyring.keys, *deployment.stack.secrets.previous(source)) if key not in keys]
        window = deployment.stack.settings.replay_window_seconds
        if isinstance(saved, DeadLetter):
            original = deployment.stack.dead_letters.original(saved)

    mistakes = diagnose(described, envelope, keys, retired, window, original, KeyFetcher())
    say("It does not verify." if mistakes else "It verifies: authentic and fresh.")
    for mistake in mistakes:
        say(f"- {mistake.cause}")
    for fix in filter(None, (mistake.fix for mistake in mistakes)):
        say(f"Under [sources.{source}], set:", gap=True)
        say(f"  {fix}")
    raise typer.Exit(1 if mistakes else 0)
