"""Answers a sender. A 2xx is given only once the delivery is stored."""

from datetime import datetime, timedelta

from grant_webhook.aws.connection import AwsError
from grant_webhook.aws.secrets import Keyring
from grant_webhook.aws.stack import Stack
from grant_webhook.dead_letters.keep import keep
from grant_webhook.events import audit
from grant_webhook.events.audit import Action
from grant_webhook.gate.mapping.mapper import summary
from grant_webhook.gate.outcome import Mismatch, NoSecret, Outcome, Reply, batch_reply, reply_to
from grant_webhook.gate.redaction import SHORTEST_SECRET_SOUGHT
from grant_webhook.gate.request import Request
from grant_webhook.gate.source import DOCTOR, Source
from grant_webhook.gate.verdict import Handshake, Passed, Rejected, Verdict, judge
from grant_webhook.pipeline.admit import Admission
from grant_webhook.pipeline.large_batch import MAX_EVENTS_IN_A_REPLY, stage
from grant_webhook.sources.catalog import Catalog


def receive(stack: Stack, catalog: Catalog, source_name: str, request: Request) -> Reply:
    try:
        return _receive(stack, catalog, source_name, request)
    except AwsError as error:
        audit.record(Outcome.ERR_UNAVAILABLE, source_name, detail=str(error))
    except Exception as error:  # noqa: BLE001 - even a fault of ours must make the sender retry
        audit.fault(Outcome.ERR_UNAVAILABLE, error)
    return reply_to(Outcome.ERR_UNAVAILABLE)


def _receive(stack: Stack, catalog: Catalog, source_name: str, request: Request) -> Reply:
    # The other half of the deadline is left for a put that hangs, and for the dead letter that follows.
    last_put_at = stack.now() + timedelta(seconds=stack.settings.reply_deadline_seconds / 2)
    source = catalog.get(source_name)
    if source is None:
        return _unknown_source(source_name)
    verdict, keyring = _judge(stack, source, request)
    match verdict:
        case Passed() if len(verdict.events) > MAX_EVENTS_IN_A_REPLY:
            return _accept_large_batch(stack, source, verdict)
        case Passed():
            return _accept(stack, source, verdict, last_put_at)
        case Rejected(Outcome.ERR_UNAVAILABLE) if source.name == DOCTOR:  # It has a key only while `doctor` runs.
            return _unknown_source(source_name)
        case Rejected(Outcome.ERR_UNKNOWN_SOURCE):  # A GET that is no probe of this source.
            return _unknown_source(source_name)
        case Rejected():
            return _reject(stack, source, verdict, keyring)
        case Handshake(reply):
            audit.record(Outcome.HANDSHAKE, source.name)
            return reply


def _judge(stack: Stack, source: Source, request: Request) -> tuple[Verdict, Keyring]:
    """Judge by the cached secret and, if that fails in a way that a new secret would explain, by a fresh one."""
    for keyring in stack.secrets.keyrings(source.name):
        verdict = judge(source, request, keyring.keys, stack.settings.replay_window_seconds, stack.fetch_keys)
        if not (isinstance(verdict, Rejected) and verdict.refusal in (Mismatch, NoSecret)):
            break
    return verdict, keyring


def _unknown_source(name: str) -> Reply:
    # A longer name could be a token that was pasted in the wrong place.
    claimed = name if len(name) < SHORTEST_SECRET_SOUGHT else None
    audit.record(Outcome.ERR_UNKNOWN_SOURCE, None, claimed_source=claimed)
    return reply_to(Outcome.ERR_UNKNOWN_SOURCE)


def _accept(stack: Stack, source: Source, passed: Passed, last_put_at: datetime) -> Reply:
    admitted = Admission(stack, source, passed).run(last_put_at=last_put_at)
    detail = summary(passed.faults)
    outcome, event_id, reply = batch_reply(
        [one.event_id for one in admitted], [one.outcome for one in admitted], detail, source.reply
    )
    if outcome is Outcome.ERR_UNAVAILABLE:
        return _shed(stack, source, passed, event_id)
    if passed.faults:
        audit.record(Outcome.ERR_CONTRACT_VIOLATION, source.name, None, passed.envelope, detail=detail)
        if not _is_kept(stack, source, Rejected(Outcome.ERR_CONTRACT_VIOLATION, detail, passed.envelope)):
            return reply_to(Outcome.ERR_UNAVAILABLE, event_id)
    return reply


def _accept_large_batch(stack: Stack, source: Source, passed: Passed) -> Reply:
    event_id = passed.events[0].event_id
    try:
        stage(stack, source, passed)
    except AwsError as error:
        audit.record(Outcome.ERR_UNAVAILABLE, source.name, event_id, passed.envelope, detail=str(error))
        return _shed(stack, source, passed, event_id)
    return reply_to(Outcome.ACCEPTED, event_id, summary(passed.faults), source.reply)


def _shed(stack: Stack, source: Source, passed: Passed, event_id: str) -> Reply:
    """Ask for a retry, and keep a dead letter in case the sender makes none."""
    _is_kept(
        stack, source, Rejected(Outcome.ERR_UNAVAILABLE, "the inbox could not be written", passed.envelope, event_id)
    )
    return reply_to(Outcome.ERR_UNAVAILABLE, event_id)


def _reject(stack: Stack, source: Source, rejected: Rejected, keyring: Keyring) -> Reply:
    outcome, envelope = rejected.outcome, rejected.envelope
    signals: dict[str, object] = {}
    if rejected.refusal is NoSecret:
        rejected = rejected._replace(detail=keyring.trouble or rejected.detail)
        signals = {"secret_never_set": 1} if keyring.never_set else {"problem": "SECRET_UNUSABLE"}
    event_id = rejected.event_id or (rejected.events[0].event_id if rejected.events else None)
    audit.record(outcome, source.name, event_id, envelope, detail=rejected.detail, **signals)

    # A 4xx would stop the sender's retries, so it is given only once the delivery is kept.
    is_safe = _is_kept(stack, source, rejected._replace(event_id=event_id)) or not rejected.has_credential
    return rejected.reply if is_safe else reply_to(Outcome.ERR_UNAVAILABLE, event_id)


def _is_kept(stack: Stack, source: Source, rejected: Rejected) -> bool:
    try:
        keep(stack, source, rejected)
    except AwsError as error:
        audit.record(Action.NOT_KEPT, source.name, None, rejected.envelope, detail=str(error), problem="UNAVAILABLE")
        return False
    return True
