"""Sends an entry whose event is not sent itself: it was erased, or it could put the application's state back.

A *stand-in* is an item of the inbox with the type `ledger_entry` and an empty payload. It is given its version here,
so it waits for no other event and raises no watermark. `publish` sends it, and a replay sends it again.
"""

from collections.abc import Iterable
from hashlib import sha256

import jiter

from grant_webhook.aws.connection import in_parallel
from grant_webhook.aws.stack import Stack
from grant_webhook.events import audit
from grant_webhook.events.entry import LEDGER_ENTRY, Entry
from grant_webhook.events.event import EventMetadata, Origin, StoredEvent, digest
from grant_webhook.events.lifecycle import SENT, State
from grant_webhook.gate.outcome import Outcome
from grant_webhook.gate.request import Envelope, Request
from grant_webhook.gate.times import iso
from grant_webhook.operations.deployment import Deployment
from grant_webhook.operations.plan import Effect, Step
from grant_webhook.pipeline.entries import entry_of
from grant_webhook.pipeline.resource import Resource

_PAYLOAD = b"{}"
_PAYLOAD_SHA256 = sha256(_PAYLOAD).hexdigest()
_METHOD = "LEDGER"  # In its envelope, since it had no request.


def stand_in(stack: Stack, of: EventMetadata, entry: Entry, version: str, *, is_void: bool = False) -> StoredEvent:
    """One that `is_void` says for good that the entry stands at 0. Any other follows its event's rules.

    The same entry and version always give the same id, so a command that is run twice adds nothing.
    """
    now, arrival = iso(stack.now()), stack.new_id()
    metadata = EventMetadata(
        source=of.source,
        event_id=f"entry-{digest(entry.id, version)}",
        event_type=LEDGER_ENTRY,
        occurred_at=now,
        sequence=None,
        resource_id=of.resource_id,
        received_at=now,
        body_sha256=_PAYLOAD_SHA256,
        fingerprint=_PAYLOAD_SHA256,
        verified_by=None,
        arrival=arrival,
        ignored=False,
        position="",
        batch_index=0,
        order_by="none",
        withhold_late=False,
        own_queue=of.own_queue,
        ttl_seconds=None,
        payload_key=None,
        origin=Origin.LEDGER,
        version=version,
        money=entry.at_zero() if is_void else entry,
        stands_for=None if is_void else of.stands_for or of.event_id,
    )
    return StoredEvent(metadata, State.PENDING, arrival)


def stand_ins_for(deployment: Deployment, events: Iterable[StoredEvent]) -> tuple[list[StoredEvent], list[StoredEvent]]:
    """For those of these events that have an entry which counts: the stand-ins that have gone before, and new ones."""
    stack = deployment.stack

    def standing_in(event: StoredEvent) -> StoredEvent | None:
        metadata = event.metadata
        entry = entry_of(stack, deployment.described.get(metadata.source), event).entry if event.counts else None
        return entry and stand_in(stack, metadata, entry, Resource.of(stack, metadata).version_of(metadata))

    wanted = list(filter(None, in_parallel(standing_in, events)))
    stored = stack.inbox.get_many(one.key for one in wanted)
    again = [one for one in stored.values() if one.state in SENT]
    return again, [one for one in wanted if one.key not in stored]


def sending(event: StoredEvent) -> Step:
    return Step.about(event.metadata, Effect.SENT, f"a {LEDGER_ENTRY}: {event.metadata.money}")


def send_stand_in(stack: Stack, event: StoredEvent, only_to: str | None = None) -> Step:
    metadata = event.metadata
    request = Request(_PAYLOAD, {}, metadata.arrived_at, _METHOD)
    envelope = Envelope(metadata.source, request, metadata.body_sha256, metadata.fingerprint, (), None, None)
    if stack.inbox.add(metadata, jiter.to_json(envelope.to_json()), None, only_to):
        return Step.about(metadata, Effect.DUPLICATE)
    audit.record(Outcome.ACCEPTED, metadata.source, metadata.event_id, envelope, origin=str(Origin.LEDGER))
    return sending(event)
