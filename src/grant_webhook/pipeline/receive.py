"""Answers a sender. A 2xx is given only once the delivery is stored."""

from datetime import datetime, timedelta

from grant_webhook.aws.connection import AwsError
from grant_webhook.aws.secrets import Keyring
from grant_webhook.aws.stack import Stack
from grant_webhook.events import audit
from grant_webhook.events.audit import Action
from grant_webhook.gate.mapping.mapper import summary
from grant_webhook.gate.outcome import Mismatch, NoSecret, Outcome, Reply, batch_reply, reply_to
from grant_webhook.gate.redaction import SHORTEST_SECRET_SOUGHT
from grant_webhook.gate.request import Request
from grant_webhook.gate.source import DOCTOR, Source
from grant_webhook.gate.verdict import Handshake, Passed, Rejected, Verdict, judge
from grant_webhook.pipeline.admit import Admission, Admitted
from grant_webhook.pipeline.dead_letters import keep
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
    envelope, faults = passed.envelope, summary(passed.faults)
    is_large = len(passed.events) > MAX_EVENTS_IN_A_REPLY
    if is_large:
        admitted = [Admitted(stage(stack, source, passed), passed.events[0].event_id)]
    else:
        admitted = Admission(stack, source, passed).run(last_put_at=last_put_at)
    outcome, event_id, reply = batch_reply(
        [one.event_id for one in admitted], [one.outcome for one in admitted], faults, source.reply
    )
    if outcome is Outcome.ERR_UNAVAILABLE:  # The dead letter is in case the sender does not retry.
        _try_to_keep(stack, source, Rejected(outcome, "the inbox could not be written", envelope, event_id))
    elif passed.faults and not is_large:  # A large batch's are kept as it is split.
        audit.record(Outcome.ERR_CONTRACT_VIOLATION, source.name, None, envelope, detail=faults)
        if not _try_to_keep(stack, source, Rejected(Outcome.ERR_CONTRACT_VIOLATION, faults, envelope)):
            return reply_to(Outcome.ERR_UNAVAILABLE, event_id)
    return reply


def _reject(stack: Stack, source: Source, rejected: Rejected, keyring: Keyring) -> Reply:
    outcome, envelope = rejected.outcome, rejected.envelope
    signals: dict[str, object] = {}
    if rejected.refusal is NoSecret:
        rejected = rejected._replace(detail=keyring.trouble or rejected.detail)
        signals = {"secret_never_set": 1} if keyring.never_set else {"problem": "SECRET_UNUSABLE"}
    event_id = rejected.event_id or (rejected.events[0].event_id if rejected.events else None)
    audit.record(outcome, source.name, event_id, envelope, detail=rejected.detail, **signals)

    # A 4xx would stop the sender's retries, so it is given only once the delivery is kept.
    is_safe = _try_to_keep(stack, source, rejected._replace(event_id=event_id)) or not rejected.has_credential
    return rejected.reply if is_safe else reply_to(Outcome.ERR_UNAVAILABLE, event_id)


def _try_to_keep(stack: Stack, source: Source, rejected: Rejected) -> bool:
    try:
        keep(stack, source, rejected)
    except AwsError as error:
        audit.record(Action.NOT_KEPT, source.name, None, rejected.envelope, detail=str(error), problem="UNAVAILABLE")
        return False
    return True
