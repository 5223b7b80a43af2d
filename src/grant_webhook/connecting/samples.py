"""Makes a request from a sample body, and shows what the gate and the destinations would make of it."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, tzinfo
from pathlib import Path
from typing import NamedTuple

from grant_webhook.connecting.captured import sample
from grant_webhook.delivery.shaping import Unshapable, preview
from grant_webhook.events.entry import Reading
from grant_webhook.events.event import StoredEvent
from grant_webhook.events.lifecycle import State
from grant_webhook.events.message import Message
from grant_webhook.events.money import may_have_money, read_money
from grant_webhook.events.order import Era, version_in
from grant_webhook.gate.auth.keys import Key, local_secret
from grant_webhook.gate.auth.verification import sign
from grant_webhook.gate.formats.document import shape
from grant_webhook.gate.formats.json import on_one_line
from grant_webhook.gate.mapping.mapper import Event
from grant_webhook.gate.outcome import Outcome
from grant_webhook.gate.request import Envelope, Request, fold_headers
from grant_webhook.gate.source import Destination, Source
from grant_webhook.gate.times import now
from grant_webhook.gate.verdict import Handshake, Passed, Rejected, Verdict, judge
from grant_webhook.operations.errors import WrongCall
from grant_webhook.pipeline.admit import new_metadata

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
    money: dict[str, str] | None = None  # Its entry, with the date in UTC.
    money_fault: str | None = None


def sample_request(source: Source, file: Path | None, headers: Sequence[str]) -> Request:
    """A file replaces the body of the preset's sample, and keeps the headers that such a sender always adds."""
    if not all(":" in header for header in headers):
        raise WrongCall("A header is written `Name: value`.")
    own = fold_headers((name.strip(), value) for name, _, value in (header.partition(":") for header in headers))
    if file:
        return request_with(source, file.read_bytes(), own)
    if request := sample(source, now()):
        return request._replace(headers=request.headers | own)
    raise WrongCall(f"{source.name} has no preset, and so no sample: give a file with a body.")


def request_with(source: Source, body: bytes, headers: Mapping[str, str]) -> Request:
    usual = sample(source, now())
    # API Gateway passes a body of a text type as UTF-8, so any other bytes need a type that is not text.
    is_utf8 = body.decode(errors="replace").encode() == body
    content_type = {"content-type": _CONTENT_TYPES.get(shape(body) if is_utf8 else "", "application/octet-stream")}
    return Request(
        body, (usual.headers if usual else {}) | content_type | fold_headers(headers.items()), now(), url=_URL
    )


def judged(source: Source, request: Request) -> Verdict:
    """Sign a sample, and put it through the whole gate."""
    secret = local_secret(source)
    return judge(source, sign(source, request, secret), [Key("local", secret)], window_seconds=60)


def first_sending(source: Source, envelope: Envelope, event: Event, zone: tzinfo) -> tuple[Message, Reading]:
    """The message that a new stack would send for this event."""
    reading = Reading()
    if may_have_money(source, event.event_type):
        reading = read_money(source, event.payload, event.event_id, event.claimed_at or event.occurred_at, now(), zone)
    metadata = new_metadata(source, envelope, event, arrival="")
    metadata = metadata._replace(version=version_in(Era(1, source.order.by), metadata), money=reading.entry)
    return Message.of(StoredEvent(metadata, State.QUEUED, "")), reading


def try_sample(source: Source, request: Request, destinations: Mapping[str, Destination]) -> Iterator[SampleRow]:
    name = source.name
    match judged(source, request):
        case Passed(envelope, events, faults):
            for event in events:
                yield _row(source, envelope, event, [destinations[one] for one in source.to if one in destinations])
            for fault in faults:
                yield SampleRow(name, outcome=f"{Outcome.ERR_CONTRACT_VIOLATION}: {fault}", is_sound=False)
        case Rejected(outcome, detail):
            yield SampleRow(name, outcome=f"{outcome}: {detail}", is_sound=False)
        case Handshake():
            yield SampleRow(name, outcome=Outcome.HANDSHAKE)


def _row(source: Source, envelope: Envelope, event: Event, destinations: list[Destination]) -> SampleRow:
    if event.ignored:
        return SampleRow(source.name, **event.canonical(), outcome=Outcome.IGNORED)
    message, (entry, fault) = first_sending(source, envelope, event, UTC)
    posts, is_sound = {}, bool(entry) or not fault
    for destination in destinations:
        try:
            posts[destination.name] = preview(destination, message, on_one_line(event.payload))
        except Unshapable as error:
            posts[destination.name], is_sound = f"nothing: {error}", False
    row = SampleRow(source.name, **event.canonical(), outcome=Outcome.ACCEPTED, destinations=posts, is_sound=is_sound)
    return row._replace(money=entry and entry.to_json() | {"net": f"{entry.net:f}"}, money_fault=fault)
