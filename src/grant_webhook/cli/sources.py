"""The commands for connecting a sender."""

import json
from collections.abc import Iterator, Mapping
from hashlib import sha256
from http import HTTPStatus
from pathlib import Path
from textwrap import wrap
from typing import Annotated, NamedTuple

import typer
from typer import Argument, BadParameter, Option

from grant_webhook.aws.dead_letters import DeadLetter
from grant_webhook.aws.settings import Settings, secret_from_environment
from grant_webhook.cli.confirmation import agreed
from grant_webhook.cli.options import AsJson, Consent, SourceName, SourcesFile, Texts, default_sources
from grant_webhook.cli.secret import read_secret
from grant_webhook.cli.terminal import listing, say
from grant_webhook.connecting.captured import read_captured, sample
from grant_webhook.connecting.diagnosis import diagnose
from grant_webhook.delivery.shaping import Unshapable, preview
from grant_webhook.events import audit
from grant_webhook.events.message import Message
from grant_webhook.gate.auth.keys import Key, live, local_secret, tidy
from grant_webhook.gate.auth.verification import sign
from grant_webhook.gate.formats.document import shape
from grant_webhook.gate.formats.json import on_one_line
from grant_webhook.gate.mapping.claims import claimed_ids
from grant_webhook.gate.mapping.mapper import Event
from grant_webhook.gate.outcome import Outcome
from grant_webhook.gate.request import Envelope, Request, fold_headers
from grant_webhook.gate.source import Destination, Source
from grant_webhook.gate.times import now
from grant_webhook.gate.verdict import Handshake, Passed, Rejected, judge
from grant_webhook.net import outbound
from grant_webhook.net.key_fetcher import KeyFetcher
from grant_webhook.operations.deployment import Deployment, DeploymentOptions, find_source
from grant_webhook.operations.errors import Failure, WrongCall
from grant_webhook.operations.plan import logging_as_operator
from grant_webhook.sources.catalog import Catalog
from grant_webhook.sources.lock import check_lock, lock_path, update_lock
from grant_webhook.sources.reader import about, preset_names
from grant_webhook.words import choose_from, plural

Headers = Annotated[Texts, Option("--header", "-H", help="As `Name: value`. May be repeated.")]
_URL = "https://example.org/webhooks"  # For a scheme that signs one. `send` replaces it.
_CONTENT_TYPES = {"json": "application/json", "xml": "text/xml", "form": "application/x-www-form-urlencoded"}


class SampleRow(NamedTuple):
    source: str
    event_id: str | None = None
    event_type: str | None = None
    occurred_at: str | None = None
    sequence: int | None = None
    resource_id: str | None = None
    outcome: str = ""
    destinations: Mapping[str, str] = {}  # What each would be posted, or why nothing.
    is_sound: bool = True


def check(
    file: Annotated[Path | None, Argument(help="The same as --sources.")] = None,
    sources: SourcesFile = None,
    source: SourceName = None,
    sample: Annotated[Path | None, Option(exists=True, dir_okay=False, help="A body to map and shape.")] = None,
    header: Headers = None,
    accept_changes: Annotated[
        bool, Option("--accept-changes", help="Record a change of a source's name, id or order in sources.lock.")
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
    destinations = catalog.destinations if sample else {}
    rows = [
        row
        for one in chosen
        if sample or one.preset
        for row in _mapped(one, request_for(one, sample, header), destinations)
    ]
    columns = SampleRow._fields[: SampleRow._fields.index("destinations")]
    listing(rows, columns, as_json, "To see what a body maps to, pass --sample FILE.")
    for row in () if as_json else rows:
        for name, text in row.destinations.items():
            say(f"{row.event_id} to {name}: {text}")
    # A preset's sample need not fit a source that overrides the mapping. The user's own must.
    raise typer.Exit(sample is not None and not all(row.is_sound for row in rows))


def _mapped(source: Source, request: Request, destinations: Mapping[str, Destination]) -> Iterator[SampleRow]:
    """Put the sample through the whole gate, so that what is shown is what a delivery would get."""
    name, secret = source.name, local_secret(source)
    match judge(source, sign(source, request, secret), [Key("local", secret)], window_seconds=60):
        case Passed(_, events, faults):
            for event in events:
                if event.ignored:
                    yield SampleRow(name, **event.canonical(), outcome=Outcome.IGNORED)
                else:
                    yield _accepted(name, event, [destinations[one] for one in source.to if one in destinations])
            for fault in faults:
                yield SampleRow(name, outcome=f"{Outcome.ERR_CONTRACT_VIOLATION}: {fault}", is_sound=False)
        case Rejected(outcome, detail):
            yield SampleRow(name, outcome=f"{outcome}: {detail}", is_sound=False)
        case Handshake():
            yield SampleRow(name, outcome=Outcome.HANDSHAKE)


def _accepted(source: str, event: Event, destinations: list[Destination]) -> SampleRow:
    """Its message is shown as a first sending, with zeros for the version that the stack would give it."""
    sending = {"schema_version": 1, "received_at": now(), "version": "0" * 60, "late": False, "replay": False}
    message = Message.model_validate(event.canonical() | sending | {"source": source, "payload": None})
    posts, is_sound = {}, True
    for destination in destinations:
        try:
            posts[destination.name] = preview(destination, message, on_one_line(event.payload))
        except Unshapable as error:
            posts[destination.name], is_sound = f"nothing: {error}", False
    return SampleRow(source, **event.canonical(), outcome=Outcome.ACCEPTED, destinations=posts, is_sound=is_sound)


_WIDTH = 80


def presets(
    name: Annotated[str | None, Argument(help="The preset to explain.")] = None, as_json: AsJson = False
) -> None:
    """List the presets or, for one, say where its sender takes the URL and gives the secret."""
    if name is None:
        listing(map(_row, preset_names()), ("preset", "sender"), as_json)
    elif name not in preset_names():
        raise WrongCall(f"There is no such preset. {choose_from(name, preset_names())}")
    elif as_json:
        say(json.dumps(_row(name)))
    else:
        _explain(name)


def _row(name: str) -> dict[str, str]:
    return {"preset": name, **about(name)._asdict()}


def _explain(name: str) -> None:
    text = about(name)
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
        for line in wrap(paragraph, _WIDTH, initial_indent="  ", subsequent_indent="  ", break_on_hyphens=False):
            say(line)


_TIMEOUT_SECONDS = 150  # `dev` is slow on a large batch.


def send(
    source: str,
    consent: Consent,
    where: DeploymentOptions,
    file: Annotated[Path | None, Argument(exists=True, dir_okay=False, help="By default, the preset's sample.")] = None,
    header: Headers = None,
    url: Annotated[str | None, Option(help="Post here instead of to a stack, signed with the local secret.")] = None,
) -> None:
    """Sign a body as its sender would, and post it. Exits with 1 unless the answer is a 2xx."""
    deployment = None
    if url:
        if not url.startswith(("http://", "https://")):
            raise BadParameter("--url starts with https:// or http://.")
        described = find_source(Catalog(where.sources or default_sources()), source)
        secret, is_for_real = secret_from_environment(source) or local_secret(described), False
    else:
        deployment = where.connect()
        described, url, is_for_real = deployment.source(source), deployment.url(source), not deployment.is_local
        secret = secret_from_environment(source) or _stored_secret(deployment, described)
        if is_for_real:
            say(f"On {deployment.place}: post to {url}. It will be archived and queued like any other.")
    address, _, query = url.partition("?")
    request = sign(described, request_for(described, file, header)._replace(url=address, query=query), tidy(secret))
    if agreed(consent._replace(yes=consent.yes or not is_for_real)):
        if deployment:
            _sign_the_log(deployment, described, request)
        status, body = _post(request)
        say(f"{status} {body}")
        raise typer.Exit(status >= HTTPStatus.MULTIPLE_CHOICES)


def _sign_the_log(deployment: Deployment, source: Source, request: Request) -> None:
    """Record who is sending these events, since they will look just like the sender's own."""
    lines = {"body_sha256": sha256(request.body).hexdigest(), "detail": "sent with `grant-webhook send`"}
    event_ids: list[str | None] = [*claimed_ids(source, request)]
    with logging_as_operator(deployment):
        for event_id in event_ids or [None]:
            audit.record(audit.Action.SENT_BY_OPERATOR, source.name, event_id, None, **lines)


def _stored_secret(deployment: Deployment, source: Source) -> str:
    keyring = deployment.stack.secrets.read(source.name)
    if not (keys := live(keyring.keys, deployment.stack.now())):
        raise Failure(f"There is nothing to sign with: {keyring.trouble or 'every secret has expired'}.")
    return keys[0].secret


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
    captured, original = saved.envelope if isinstance(saved, DeadLetter) else saved, None
    assert captured is not None  # noqa: S101 - `read_captured` takes no dead letter without a request
    if isinstance(captured, Envelope) and captured.source != source:
        raise WrongCall(f"{request} was sent to the source {captured.source}, not {source}.")
    if secret := read_secret() if ask_secret else secret_from_environment(source):
        described = find_source(Catalog(where.sources or default_sources()), source)
        keys, retired, window = [Key("given", tidy(secret))], [], Settings._field_defaults["replay_window_seconds"]
    else:
        deployment = where.connect()
        described, keyring = deployment.source(source), deployment.stack.secrets.read(source)
        if keyring.trouble:
            raise Failure(f"There is nothing to verify with: {keyring.trouble}. --ask-secret takes one from you.")
        keys = live(keyring.keys, (captured.request if isinstance(captured, Envelope) else captured).received_at)
        retired = [key for key in (*keyring.keys, *deployment.stack.secrets.previous(source)) if key not in keys]
        window = deployment.stack.settings.replay_window_seconds
        if isinstance(saved, DeadLetter):
            original = deployment.stack.dead_letters.original(saved)

    mistakes = diagnose(described, captured, keys, retired, window, original, KeyFetcher())
    say("It does not verify." if mistakes else "It verifies: authentic and fresh.")
    for mistake in mistakes:
        say(f"- {mistake.cause}")
    for fix in filter(None, (mistake.fix for mistake in mistakes)):
        say(f"Under [sources.{source}], set:", gap=True)
        say(f"  {fix}")
    raise typer.Exit(bool(mistakes))


def request_for(source: Source, file: Path | None, headers: list[str] | None) -> Request:
    """A file replaces the sample's body, and keeps the headers that such a sender always adds."""
    request = sample(source, now())
    if file:
        body = file.read_bytes()
        content_type = _content_type(body)
        request = Request(body, (request.headers if request else {}) | {"content-type": content_type}, now(), url=_URL)
    if request is None:
        raise BadParameter(f"{source.name} has no preset, and so no sample: give a file with a body.")
    if not all(":" in header for header in headers or ()):
        raise BadParameter("a header is written `Name: value`.")
    own = fold_headers((name.strip(), value) for name, _, value in (header.partition(":") for header in headers or ()))
    return request._replace(headers=request.headers | own)


def _content_type(body: bytes) -> str:
    """API Gateway passes a body of a text type as UTF-8, so any other bytes need a type that is not text."""
    is_utf8 = body.decode(errors="replace").encode() == body
    return _CONTENT_TYPES.get(shape(body) if is_utf8 else "", "application/octet-stream")
