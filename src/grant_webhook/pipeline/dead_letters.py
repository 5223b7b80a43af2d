"""Keeps a delivery that could not be admitted, with the reason."""

import jiter

from grant_webhook.aws.budgets import Budget
from grant_webhook.aws.connection import AwsError
from grant_webhook.aws.dead_letters import DeadLetter
from grant_webhook.aws.notices import Notice, NoticeKind
from grant_webhook.aws.stack import Stack
from grant_webhook.events import audit
from grant_webhook.events.audit import Action
from grant_webhook.events.event import EventKey, digest
from grant_webhook.events.lifecycle import State
from grant_webhook.gate.outcome import Outcome
from grant_webhook.gate.request import Envelope
from grant_webhook.gate.source import DOCTOR, Source
from grant_webhook.gate.verdict import Rejected


def keep(stack: Stack, source: Source, rejected: Rejected) -> None:
    """Keep it, or leave a notice that it was not kept. Raises AwsError if neither could be done."""
    envelope, copy = rejected.envelope, (source.name, rejected.outcome, rejected.copy_id)
    if copy in stack.recent_rejections:
        return
    if envelope is None:  # It is over the size limit. If it is genuine, an event is being lost.
        if rejected.verified:
            about = source.name, stack.now(), rejected.event_id
            stack.notices.add(Notice(NoticeKind.TOO_LARGE, *about, detail=rejected.copy_id))
    elif envelope.verified_by is None:
        _keep_unverified(stack, rejected, envelope)
    elif rejected.outcome is Outcome.ERR_STALE_TIMESTAMP:
        _keep_stale(stack, source, rejected, envelope)
    elif rejected.outcome is Outcome.ERR_UNAVAILABLE:
        # With the inbox down, nothing can say whether it was erased. It is archived when it is replayed or discarded.
        store(stack, authentic_letter(rejected))
    else:
        _keep_authentic(stack, source, authentic_letter(rejected), envelope)
    if not rejected.authentic:  # Anyone can send these, so a flood of copies must cost no calls.
        stack.recent_rejections.add(copy)


def authentic_letter(rejected: Rejected) -> DeadLetter:
    """Every retry of a delivery gives the same id, so they share one dead letter."""
    reason, detail, envelope, event_id, *_ = rejected
    assert envelope  # noqa: S101 - a request that is too large is never kept
    letter_id = digest(envelope.source, str(reason), envelope.fingerprint)[:16]
    return DeadLetter(
        letter_id, reason, detail, True, envelope.source, envelope.request.received_at, event_id, envelope
    )


def store(stack: Stack, letter: DeadLetter) -> bool:
    """Store a dead letter, and copy a new one to the queue. Return whether it is new."""
    try:
        is_new = stack.dead_letters.add(letter)
    except AwsError as error:
        _record(Action.NOT_KEPT, letter, error, _copy_to_queue(stack, letter, None))  # The queue may yet take it.
        raise
    not_queued = _copy_to_queue(stack, letter, stack.dead_letters.address(letter)) if is_new else None
    _record(Action.DEAD_LETTERED, letter, not_queued)
    return is_new


def _keep_authentic(stack: Stack, source: Source, letter: DeadLetter, envelope: Envelope) -> None:
    try:
        kept, _ = stack.archive.put_request(source, envelope)
    except AwsError as error:
        audit.record(Action.NOT_ARCHIVED, source.name, letter.event_id, envelope, detail=str(error))
        store(stack, letter)  # In case the sender does not retry.
        raise
    if kept:
        store(stack, letter._replace(envelope=kept))
    else:
        audit.record(Action.NOT_KEPT, source.name, letter.event_id, envelope, detail="it holds an erased event")


def _keep_stale(stack: Stack, source: Source, rejected: Rejected, envelope: Envelope) -> None:
    """Keep a correctly signed but stale delivery, unless we have its events.

    Anyone can resend a captured request, so it is kept once for its signed content, whatever else changes.
    """
    signed = envelope._replace(fingerprint=rejected.copy_id)
    letter = authentic_letter(rejected._replace(envelope=signed))
    keys = {EventKey.of(source.name, event.event_id, ignored=event.ignored) for event in rejected.events}
    try:
        stored = stack.inbox.get_many(keys)
    except AwsError:
        store(stack, letter)  # In case the sender does not retry.
        raise
    states = {event.state for event in stored.values()}
    if not keys or len(stored) < len(keys):
        event_id = next((key.event_id for key in sorted(keys) if key not in stored), rejected.event_id)
        _keep_authentic(stack, source, letter._replace(event_id=event_id), signed)
    elif any(one.id_is_content for one in rejected.events) and State.ERASED not in states:
        # The same content may be a state that has returned, and only an operator can tell.
        _keep_unverified(stack, rejected, envelope)


def _keep_unverified(stack: Stack, rejected: Rejected, envelope: Envelope) -> None:
    """Keep a request within its source's hourly budget. A funder who rotated early looks just like a forger."""
    source, now, arrival = envelope.source, stack.now(), envelope.request.received_at
    letter_id = digest(source, rejected.outcome, rejected.copy_id)[:16]
    letter = DeadLetter(
        letter_id, rejected.outcome, rejected.detail, False, source, arrival, None, envelope, rejected.has_credential
    )
    budget = Budget.at(now, source, has_credential=rejected.has_credential)
    size = len(envelope.request.body)
    if stack.budgets.has_room(budget, size):  # This test spares a flood the work of being serialised.
        size = len(jiter.to_json(letter.to_json())) * (2 if rejected.original else 1)
    if not stack.budgets.spend(budget, size, now):
        _report_spent(stack, budget, envelope)
        return
    if not store(stack, letter):  # A write that raises is not refunded, since it may have landed.
        stack.budgets.refund(budget, size, stack.new_id())
    if rejected.original:
        stack.dead_letters.add_original(letter, rejected.original)


def _report_spent(stack: Stack, budget: Budget, envelope: Envelope) -> None:
    problem = "BUDGET_SPENT" if budget.has_credential else None
    audit.record(Action.NOT_KEPT, budget.source, None, envelope, detail="this hour's budget is spent", problem=problem)
    if budget.has_credential and budget not in stack.budgets.reported:
        stack.notices.add(Notice(NoticeKind.NOT_KEPT, budget.source, stack.now(), detail=budget.hour))
        stack.budgets.reported.add(budget)


def _copy_to_queue(stack: Stack, letter: DeadLetter, address: str | None) -> AwsError | None:
    """The store is the record, so an error here is only logged."""
    try:
        if letter.source != DOCTOR:
            stack.queues.send_dead_letter(letter, address)
    except AwsError as error:
        return error
    return None


def _record(action: Action, letter: DeadLetter, *errors: AwsError | None) -> None:
    fields = {
        "reason": str(letter.reason),
        "dead_letter": letter.id,
        "problem": str(letter.reason) if letter.authentic else None,
    }
    detail = "; ".join(str(error) for error in errors if error) or None
    audit.record(action, letter.source, letter.event_id, letter.envelope, detail=detail, **fields)
