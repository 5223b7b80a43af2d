"""Gathers every decision about one event, from the log, its item, the archive and the dead letters."""

from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from grant_webhook.attention.dismissals import dismissed
from grant_webhook.aws.audit_log import lines_about
from grant_webhook.aws.monitor_records import Dismissed
from grant_webhook.events.audit import Action
from grant_webhook.events.event import Origin
from grant_webhook.events.returning import RETRY_SPAN
from grant_webhook.gate.outcome import Outcome
from grant_webhook.gate.times import Span, from_iso, iso
from grant_webhook.lookup.events import Copy, copies_of
from grant_webhook.lookup.letter_index import letters_claiming
from grant_webhook.operations.deployment import Deployment

_SLACK = timedelta(hours=1)


class AuditStep(NamedTuple):
    at: str
    outcome: str
    source: str | None = None
    body_sha256: str | None = None
    verified_by: str | None = None
    removed: list[str] | None = None
    dead_letter: str | None = None
    origin: str | None = None
    late: bool = False
    replay: bool = False
    caller: str | None = None
    detail: str | None = None
    unverified: bool = False
    destination: str | None = None
    status: int | None = None  # Of the destination's answer.
    duration_ms: int | None = None

    @property
    def notes(self) -> str:
        """What the step says beyond its time, outcome, hash and key."""
        notes = [
            self.unverified and self.outcome in tuple(Outcome) and "UNVERIFIED: it only claims this id",
            self.origin in (Origin.IMPORT, Origin.STATEMENT) and "IMPORTED: the sender did not sign it",
            self.late and "late",
            self.replay and "replay",
            self.destination and f"to {self.destination}",
            self.status and f"status {self.status}",
            self.duration_ms and f"{self.duration_ms} ms",
            self.detail,
            self.removed and f"removed {', '.join(self.removed)}",
            self.dead_letter and f"dead letter {self.dead_letter}",
            self.caller and f"by {self.caller}",
        ]
        return "; ".join(str(note) for note in notes if note)


def audit_trail(
    deployment: Deployment, event_id: str, source: str | None = None, since: datetime | None = None
) -> list[AuditStep]:
    """The log is searched for `RETRY_SPAN` after each known step and before now. `since` adds all from then on."""
    stack, now = deployment.stack, deployment.stack.now()
    recorded = [step for copy in copies_of(stack, event_id, source) for step in _from_copy(copy)]
    recorded += _from_dead_letters(deployment, event_id, source)
    recorded += map(_dismissal, dismissed(stack, event_id, source))

    spans = [(at - _SLACK, at + RETRY_SPAN) for at in (from_iso(step.at) for step in recorded)]
    spans.append((min(since or now, now - RETRY_SPAN), now + _SLACK))
    lines = [line for start, end in _merged(spans) for line in lines_about(stack, event_id, start, end)]
    lines = [line for line in lines if source in (None, line.get("source"))]
    lines = [line for line in lines if line["outcome"] != Action.DISMISSED]  # The table has each, and for longer.
    # A dead letter that has been removed left such a line, which tells of its arrival.
    removals = (line for line in lines if "unverified" in line and "received_at" in line)
    recorded += (_step(one["received_at"], one | {"outcome": one["reason"], "caller": None}) for one in removals)

    # The log can lag, or have expired. What it does have, it has in more detail.
    steps = [_step(line["received_at" if _is_arrival(line) else "timestamp"], line) for line in lines]
    in_log = {_identity(step) for step in steps}
    steps += {(step.at, *_identity(step)): step for step in recorded if _identity(step) not in in_log}.values()
    return sorted(steps, key=lambda step: step.at)


def _from_copy(copy: Copy) -> Iterator[AuditStep]:
    metadata = copy.metadata
    outcome = Outcome.DUPLICATE if copy.is_duplicate else Outcome.ACCEPTED
    outcome = Outcome.IGNORED if metadata.ignored else outcome
    yield _step(metadata.received_at, metadata._asdict() | {"outcome": outcome})
    for step in copy.event.history if copy.event else ():
        yield _step(step["at"], step | {"source": metadata.source})


def _from_dead_letters(deployment: Deployment, event_id: str, source: str | None) -> Iterator[AuditStep]:
    for letter, claims in letters_claiming(deployment, event_id, source):
        if letter.envelope and claims != "resource":
            detail = f"{letter.detail}; its body only quotes this id" if claims == "quoted" else letter.detail
            fields = {"outcome": letter.reason, "dead_letter": letter.id, "unverified": not letter.authentic}
            yield _step(iso(letter.received_at), letter.envelope._asdict() | fields | {"detail": detail})


def _dismissal(one: Dismissed) -> AuditStep:
    what = f"{one.problem_id} ({one.what})" if one.what else one.problem_id
    return _step(iso(one.at), one._asdict() | {"outcome": Action.DISMISSED, "detail": f"{what}: {one.reason}"})


def _is_arrival(line: dict[str, Any]) -> bool:
    return line["outcome"] in tuple(Outcome) and "received_at" in line and "caller" not in line


def _step(at: str, fields: Mapping[str, Any]) -> AuditStep:
    shown = {name: fields[name] for name in AuditStep._fields[1:] if fields.get(name)}
    return AuditStep(from_iso(at).isoformat(timespec="milliseconds").replace("+00:00", "Z"), **shown)


def _identity(step: AuditStep) -> tuple[object, ...]:
    return step.source, step.outcome, step.body_sha256


def _merged(spans: list[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
    return merged
