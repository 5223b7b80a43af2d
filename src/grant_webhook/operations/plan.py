"""A command that changes anything first makes a plan. The plan is shown, and only then applied."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from enum import StrEnum
from itertools import chain
from threading import Lock
from typing import Any, NamedTuple, Self, TypeVar

from grant_webhook.aws.audit_log import AuditLogWriter, send_audit_lines_to
from grant_webhook.aws.connection import AwsError, in_parallel
from grant_webhook.events import audit
from grant_webhook.events.event import EventMetadata
from grant_webhook.operations.deployment import Deployment
from grant_webhook.operations.errors import WrongCall

T = TypeVar("T")
ShowProgress = Callable[[Iterable[Any], str], Iterable[Any]]  # Passes items through, and shows a count of them.

_MAX_REASON_CHARACTERS = 1000
_one_at_a_time = Lock()  # The audit logger is global.


class Effect(StrEnum):
    """What happens to an event, a dead letter or a secret. Each reads as "2 sent" and as "would be sent"."""

    SENT = "sent"
    SENT_LATE = "sent late"
    LOADED = "loaded, and not sent"
    WITHHELD = "withheld"
    HELD = "held"
    DUPLICATE = "already stored"
    IGNORED = "ignored"
    DROPPED = "dropped"
    STILL_REJECTED = "still rejected"
    RETRIED = "retried"
    TRIED = "tried now"
    SKIPPED = "skipped"
    LEFT_OUT = "left out"
    RETRACTED = "retracted"
    RESET = "reset"
    DISCARDED = "discarded"
    DISMISSED = "dismissed"
    ERASED = "erased"
    STORED = "stored"
    KEPT = "kept"
    REVOKED = "revoked"
    CHANGED = "left, since it changed meanwhile"


class Step(NamedTuple):
    """One line of a preview, or of a result."""

    effect: Effect
    source: str | None = None
    dead_letter: str | None = None
    event_id: str | None = None
    resource_id: str | None = None
    sequence: int | None = None
    detail: str | None = None

    @classmethod
    def about(cls, metadata: EventMetadata, effect: Effect, detail: str | None = None) -> Self:
        return cls(effect, metadata.source, None, metadata.event_id, metadata.resource_id, metadata.sequence, detail)

    @property
    def is_unfinished(self) -> bool:
        return self.effect in (Effect.STILL_REJECTED, Effect.CHANGED, Effect.LEFT_OUT)


class Plan(NamedTuple):
    action: str
    summary: str
    steps: Sequence[Step] = ()  # The preview. With none, there is nothing to do.
    run: Callable[[], Iterable[Step]] = tuple  # Gives what really happened. It is safe to interrupt and repeat.


def in_turn(plans: Sequence[Plan], summary: str | None = None) -> Plan:
    """One plan that carries out several. None may depend on what another does."""

    def run() -> Iterator[Step]:
        for plan in plans:
            yield from plan.run()

    actions, summaries = dict.fromkeys(plan.action for plan in plans), (plan.summary for plan in plans)
    steps = [step for plan in plans for step in plan.steps]
    return Plan(", ".join(actions), summary or " ".join(summaries), steps, run)


def no_progress(items: Iterable[T], _noun: str) -> Iterable[T]:
    return items


def checked_reason(reason: str) -> str:
    """What an operator gives as the reason for a dismissal or a skip."""
    if not 0 < len(reason.strip()) <= _MAX_REASON_CHARACTERS:
        raise WrongCall(f"Give a reason, of at most {_MAX_REASON_CHARACTERS:,} characters. It goes in the audit log.")
    return reason.strip()


def leaving_out(counts: Counter[str]) -> str:
    """The end of a summary. `counts` says how many were left out for each reason."""
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in counts.items() if count)
    return f" Leave out {reasons}." if reasons else ""


def side_by_side(run_one: Callable[[T], Iterable[Step]], parts: Iterable[T]) -> Iterator[Step]:
    """Run independent parts of a plan in parallel.

    Once AWS has failed, nothing new is started. All that was done is yielded before the error is raised.
    """
    failures: list[AwsError] = []

    def run(part: T) -> list[Step]:
        done: list[Step] = []
        if failures:
            return done
        try:
            for step in run_one(part):
                done.append(step)
                if failures:
                    break
        except AwsError as error:
            failures.append(error)
        return done

    yield from chain.from_iterable(in_parallel(run, parts))
    if failures:
        raise failures[0]


def apply(deployment: Deployment, plan: Plan) -> Iterator[Step]:
    """Run a plan. Its first audit line is stored before anything changes."""
    with logging_as_operator(deployment) as writer:
        audit.record(audit.Action.OPERATOR_ACTION, None, action=plan.action, detail=plan.summary)
        writer.flush()
        yield from plan.run()


@contextmanager
def logging_as_operator(deployment: Deployment) -> Iterator[AuditLogWriter]:
    """Send audit lines to the stack's log, each with the caller's identity."""
    writer = AuditLogWriter(deployment.stack, "operator")
    with _one_at_a_time:
        previous = audit.logger.handlers
        send_audit_lines_to(writer, deployment.stack.settings.stack, caller=deployment.caller)
        try:
            yield writer
        finally:
            audit.logger.handlers = previous
            writer.flush()
