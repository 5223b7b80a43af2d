"""What can need attention, and the form of a finding, a problem and its advice.

Each cause's sentence and remedies are in the `ADVICE` of the module that decides whether it is open.
docs/runbook.md leads from each cause to its section.
"""

import shlex
from collections.abc import Callable, Iterator
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

from grant_webhook.gate.times import iso


class Cause(StrEnum):
    """The list is shown in this order."""

    SECRET = "secret"
    BAD_SIGNATURE = "bad-signature"
    STALE = "stale"
    REJECTED = "rejected"
    TOO_LARGE = "too-large"
    NOT_KEPT = "not-kept"
    THROTTLED = "throttled"
    EXPIRED = "expired"
    DIFFERS = "differs"
    RESTARTED = "restarted"
    WITHHELD = "withheld"
    HELD = "held"
    MONEY = "money"
    GAP = "gap"
    FILTERED = "filtered"
    SILENCE = "silence"
    OVERDUE = "overdue"
    FAILED = "failed"
    ABANDONED = "abandoned"
    REDRIVE = "redrive"
    DELAYED = "delayed"
    UNDELIVERED = "undelivered"
    ALARM = "alarm"
    NO_SUBSCRIBER = "no-subscriber"


OF_THE_STACK = (Cause.THROTTLED, Cause.REDRIVE, Cause.ALARM, Cause.NO_SUBSCRIBER)  # The rest are of one source.


class Remedy(NamedTuple):
    when: str  # What only a person can know, or must do first. It is empty if the commands always fit.
    commands: tuple[str, ...]


class Finding(NamedTuple):
    """One occurrence of a cause."""

    source: str | None  # None for the stack as a whole.
    cause: Cause
    key: str  # No other finding of its problem ever has it. A dismissal stores it.
    at: datetime | None  # None for a condition whose start is unknown.
    event_ids: tuple[str, ...] = ()
    resources: tuple[str, ...] = ()
    dead_letter: str | None = None
    detail: str = ""  # Our own words. It never holds a sender's text.
    until: datetime | None = None  # The end of a span in which deliveries were lost.
    stored_at: datetime | None = None  # Of a dead letter.
    expires_at: datetime | None = None  # Of an unverified dead letter.
    destination: str | None = None
    remedies: tuple[Remedy, ...] = ()  # In place of its cause's usual ones.

    @property
    def problem_id(self) -> str:
        return f"{self.source}/{self.cause}" if self.source else self.cause.value

    @property
    def event_id(self) -> str | None:
        return next(iter(self.event_ids), None)

    @property
    def resource(self) -> str | None:
        return next(iter(self.resources), None)


class Problem(NamedTuple):
    """All the findings of one source and cause."""

    id: str  # Such as `grant/bad-signature`.
    source: str | None
    cause: Cause
    sentence: str  # It never holds a sender's text. Commands in it are between backticks.
    command: str  # The one of its first remedy that does the mending.
    remedies: tuple[Remedy, ...]  # Their commands are quoted for a shell.
    count: int  # type: ignore[assignment]
    since: datetime | None
    latest: datetime | None  # The newest finding, or the end of the last span.
    expires_at: datetime | None  # When the first of its dead letters is deleted.
    # Each of these is cut short in a large problem. `findings` gives them all.
    event_ids: tuple[str, ...]
    resources: tuple[str, ...]
    dead_letters: tuple[str, ...]

    def lines(self, aim: Callable[[str], str], most_names: int) -> Iterator[str]:
        """As `status` prints it and as it is mailed. `aim` adds to a command the options that choose the stack."""
        yield self.sentence
        named = {"Events": self.event_ids, "Resources": self.resources, "Dead letters": self.dead_letters}
        for label, names in named.items():
            if names:
                more = f" and more (`problems show {self.id}`)" if names[most_names:] else ""
                yield f"{label}: {', '.join(names[:most_names])}{more}"
        if self.expires_at:
            yield f"The first of these requests is deleted after {self.expires_at:%Y-%m-%d}."
        for when, commands in self.remedies:
            yield f"{when}, run:" if when else "Run:"
            yield from (f"  {aim(command)}" for command in commands)


def remedy(when: str, *commands: str) -> Remedy:
    """`{event}` and `{resource}` are a sender's text, and may stand only at the end of a command."""
    return Remedy(when, commands)


def dismissal(reason: str, *, alone: bool = False) -> str:
    """The command that dismisses the whole problem, or one finding `alone`."""
    command = f"problems dismiss {{problem}} --reason {shlex.quote(reason)}"
    return command + " --only={name}" if alone else command


class Advice(NamedTuple):
    noun: str  # What is counted.
    sentence: str
    remedies: tuple[Remedy, ...]  # With none, only the oldest finding's own are given, so that they are not mixed up.
    for_all: tuple[Remedy, ...] = ()  # These are added if the problem has several findings.
    main_command: int = 0  # Which of the first remedy's commands does the mending.
    separator: str = ", "  # Between the details.
    repeated: str = "{detail}"  # How a detail is written that several findings have.


def advice(noun: str, sentence: str, *remedies: Remedy) -> Advice:
    return Advice(noun, sentence, remedies)


ENTERED_BY_HAND = dismissal("entered by hand", alone=True)

REPLAY_LETTERS = "dead-letters replay --source {source}"
IMPORT = "events import {source} FILE"
RECONCILE = remedy("With the sender's export of that time", IMPORT, dismissal("reconciled with an export"))


def remedies_for(finding: Finding, usual: Advice) -> list[Remedy]:
    """With whole commands. What the finding does not name is left in capitals, for the operator to fill in."""
    names = {"source": finding.source or "SOURCE", "destination": finding.destination, "problem": finding.problem_id}
    names["since"] = iso(finding.at) if finding.at else "DATE"
    theirs = {"event": finding.event_id or "EVENT_ID", "resource": finding.resource or "RESOURCE"}
    theirs["name"] = finding.event_id or finding.resource or "EVENT_ID"

    def whole(command: str) -> str:
        is_argument = command.endswith((" {event}", " {resource}"))
        quoted = {name: _quoted(text, is_argument) for name, text in theirs.items()}
        return f"grant-webhook {command.format(**names, **quoted)}"

    return [Remedy(when, tuple(map(whole, commands))) for when, commands in finding.remedies or usual.remedies]


def _quoted(text: str, is_argument: bool) -> str:
    """A sender's text must be neither shell syntax nor an option."""
    return f"-- {shlex.quote(text)}" if is_argument and text.startswith("-") else shlex.quote(text)
