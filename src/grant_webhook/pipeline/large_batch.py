"""Stores a large batch with two calls before the reply, and splits it into events afterwards.

One inbox item stands for the whole batch. While it is pending, `publish` holds back those events of
its source that the batch's own might have to precede.
"""

from grant_webhook.aws.archive import Gone
from grant_webhook.aws.connection import AwsError
from grant_webhook.aws.settings import DAY_SECONDS
from grant_webhook.aws.stack import Stack
from grant_webhook.events import audit
from grant_webhook.events.event import StoredEvent
from grant_webhook.events.lifecycle import Actor
from grant_webhook.gate.mapping.mapper import Event, summary
from grant_webhook.gate.outcome import Outcome
from grant_webhook.gate.request import Envelope
from grant_webhook.gate.source import Source
from grant_webhook.gate.verdict import Passed, Rejected, judge_again
from grant_webhook.pipeline.admit import IN_THE_ARCHIVE, Admission, metadata_of
from grant_webhook.pipeline.dead_letters import authentic_letter, keep, store

# So many puts take two rounds of calls, which fit a reply even when DynamoDB is slow.
MAX_EVENTS_IN_A_REPLY = 25
_EVENTS_A_STEP = 1000  # About ten of publish's thirty seconds, at worst.


def stage(stack: Stack, source: Source, passed: Passed) -> Outcome:
    """Store the request, and the item that stands for it."""
    batch_id, envelope, size = f"batch-{stack.new_id()}", passed.envelope, len(passed.events)
    stand_in = Event(batch_id, "batch", envelope.request.received_at, None, None, b"")
    metadata = metadata_of(stack, source, envelope, stand_in, batch_id)
    try:
        stack.staged_batches.put(batch_id, envelope)
        stack.inbox.add(metadata._replace(batch_size=size, ttl_seconds=DAY_SECONDS), IN_THE_ARCHIVE, None)
    except AwsError as error:
        audit.record(Outcome.ERR_UNAVAILABLE, source.name, passed.events[0].event_id, envelope, detail=str(error))
        return Outcome.ERR_UNAVAILABLE
    audit.record(Outcome.ACCEPTED, source.name, batch_id, envelope, detail=f"a batch of {size} events")
    return Outcome.ACCEPTED


def split_some(stack: Stack, source: Source | None, batch: StoredEvent) -> None:
    """Store the batch's next events, and record how far that got. That write brings it to `publish` again."""
    metadata = batch.metadata
    envelope = stack.staged_batches.get(metadata.source, metadata.event_id)
    if envelope is None:
        raise Gone(f"a batch of {metadata.batch_size} events is no longer staged, so import them from the sender")
    size = done = metadata.batch_size
    if source is None:
        rejected = Rejected(Outcome.ERR_UNKNOWN_SOURCE, "its source has left sources.toml", envelope)
        store(stack, authentic_letter(rejected))
    elif isinstance(verdict := judge_again(source, envelope, (), None), Passed):
        # An erasure, or an edit of sources.toml, can change the count. Starting again is safe.
        size = len(verdict.events)
        start = metadata.batch_done if size == metadata.batch_size else 0
        done = min(size, start + _EVENTS_A_STEP)
        Admission(stack, source, verdict, batch_id=metadata.event_id).run_or_raise(range(start, done))
        if verdict.faults and start == 0:
            _reject(stack, source, Outcome.ERR_CONTRACT_VIOLATION, summary(verdict.faults), envelope)
    elif isinstance(verdict, Rejected):
        _reject(stack, source, verdict.outcome, verdict.detail, envelope)
    further = batch._replace(metadata=metadata._replace(batch_size=size, batch_done=done), receipt=stack.new_id())
    stack.inbox.transition(Actor.PUBLISH, batch, further, detail=f"{done} of {size} events")


def _reject(stack: Stack, source: Source, outcome: Outcome, detail: str, envelope: Envelope) -> None:
    audit.record(outcome, source.name, None, envelope, detail=detail)
    keep(stack, source, Rejected(outcome, detail, envelope))
