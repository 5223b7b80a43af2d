"""Makes a request from a sample body, and shows what the gate and the destinations would make of it."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC
from pathlib import Path
from typing import NamedTuple

from grant_webhook.connecting.captured import sample
from grant_webhook.delivery.shaping import Unshapable, preview
from grant_webhook.events.entry import Reading
from grant_webhook.events.message import Message, Money
from grant_webhook.events.money import may_have_money, read_money
from grant_webhook.gate.auth.keys import Key, local_secret
from grant_webhook.gate.auth.verification import sign
from grant_webhook.gate.formats.document import shape
from grant_webhook.gate.formats.json import on_one_line
from grant_webhook.gate.mapping.mapper import Event
from grant_webhook.gate.outcome import Outcome
from grant_webhook.gate.request import Request, fold_headers
from grant_webhook.gate.source import Destination, Source
from grant_webhook.gate.times import now
from grant_webhook.gate.verdict import Handshake, Passed, Rejected, judge
from grant_webhook.operations.errors import WrongCall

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
    request = sample(source, now())
    if file:
        body = file.read_bytes()
        # API Gateway passes a body of a text type as UTF-8, so any other bytes need a type that is not text.
        is_utf8 = body.decode(errors="replace").encode() == body
        content_type = _CONTENT_TYPES.get(shape(body) if is_utf8 else "", "application/octet-stream")
        request = Request(body, (request.headers if request else {}) | {"content-type": content_type}, now(), url=_URL)
    if request is None:
        raise WrongCall(f"{source.name} has no preset, and so no sample: give a file with a body.")
    if not all(":" in header for header in headers):
        raise WrongCall("A header is written `Name: value`.")
    own = fold_headers((name.strip(), value) for name, _, value in (header.partition(":") for header in headers))
    return request._replace(headers=request.headers | own)


def try_sample(source: Source, request: Request, destinations: Mapping[str, Destination]) -> Iterator[SampleRow]:
    """Put the sample through the whole gate, so that what is shown is what a delivery would get."""
    name, secret = source.name, local_secret(source)
    match judge(source, sign(source, request, secret), [Key("local", secret)], window_seconds=60):
        case Passed(_, events, faults):
            for event in events:
                yield _row(source, event, [destinations[one] for one in source.to if one in destinations])
            for fault in faults:
                yield SampleRow(name, outcome=f"{Outcome.ERR_CONTRACT_VIOLATION}: {fault}", is_sound=False)
        case Rejected(outcome, detail):
            yield SampleRow(name, outcome=f"{outcome}: {detail}", is_sound=False)
        case Handshake():
            yield SampleRow(name, outcome=Outcome.HANDSHAKE)


def _row(source: Source, event: Event, destinations: list[Destination]) -> SampleRow:
    if event.ignored:
        return SampleRow(source.name, **event.canonical(), outcome=Outcome.IGNORED)
    entry, fault = Reading()
    if may_have_money(source, event.event_type):
        occurred_at = event.claimed_at or event.occurred_at
        entry, fault = read_money(source, event.payload, event.event_id, occurred_at, now(), UTC)
    # The message is that of a first sending, with zeros for the version that the stack would give it.
    sending = {"schema_version": 1, "received_at": now(), "version": "0" * 60, "late": False, "replay": False}
    message = Message.model_validate(
        event.canonical() | sending | {"source": source.name, "money": Money.of(entry), "payload": None}
    )
    posts, is_sound = {}, bool(entry) or not fault
    for destination in destinations:
        try:
            posts[destination.name] = preview(destination, message, on_one_line(event.payload))
        except Unshapable as error:
            posts[destination.name], is_sound = f"nothing: {error}", False
    row = SampleRow(source.name, **event.canonical(), outcome=Outcome.ACCEPTED, destinations=posts, is_sound=is_sound)
    return row._replace(money=entry and entry.to_json() | {"net": f"{entry.net:f}"}, money_fault=fault)
