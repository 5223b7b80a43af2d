"""What can need attention, what is said about it, and what mends it.

`problems.FINDERS` decide whether each is open. docs/runbook.md leads from each cause to its section.
"""

import shlex
from collections.abc import Callable, Iterator
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple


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
    GAP = "gap"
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


def for_left_behind(command: str) -> tuple[Remedy, ...]:
    """An application that goes by sequence would take an event from before a restart for news."""
    return (
        remedy("For one from before a restart, if the application goes by `version`", command),
        remedy("If it does not, once that one is entered by hand", ENTERED_BY_HAND),
    )


class Advice(NamedTuple):
    noun: str  # What is counted.
    sentence: str
    remedies: tuple[Remedy, ...]  # With none, only the oldest finding's own are given, so that they are not mixed up.
    main_command: int = 0  # Which of the first remedy's commands does the mending.
    separator: str = ", "  # Between the details.
    repeated: str = "{detail}"  # How a detail is written that several findings have.


def _advice(noun: str, sentence: str, *remedies: Remedy) -> Advice:
    return Advice(noun, sentence, remedies)


ENTERED_BY_HAND = dismissal("entered by hand", alone=True)
SEND_ONE = "events replay --source {source} {event}"
RELEASE = "events release --source {source} %s {resource}"

FOR_AN_EXPIRED_ONE = remedy("For one that has expired", "events show --source {source} {event}", ENTERED_BY_HAND)
_REPLAY_LETTERS = "dead-letters replay --source {source}"
_IMPORT = "events import {source} FILE"
_RECONCILE = remedy("With the sender's export of that time", _IMPORT, dismissal("reconciled with an export"))
_CATCH_UP = "events replay --to {destination}"
_SKIP = remedy(
    "If it will never take the oldest",
    "events skip --source {source} --to {destination} --reason 'it will never be taken' {event}",
)
_FORGERY = remedy("If the sender did not send them", dismissal("a forgery"))

ADVICE = {
    Cause.SECRET: _advice(
        "secret", "The secret of {source} is {details}.", remedy("", "secret set {source}", _REPLAY_LETTERS)
    ),
    Cause.BAD_SIGNATURE: _advice(
        "request",
        "{source} has {count} that did not verify, for events that we do not have. Has the sender changed its secret?",
        remedy("If it has", "secret set {source}", _REPLAY_LETTERS),
        remedy("If it uses one more, beside the old ones", "secret rotate {source} --overlap 9999d", _REPLAY_LETTERS),
        remedy("If sources.toml was wrong about how it signs, once that is mended", _REPLAY_LETTERS),
        _FORGERY,
    )._replace(main_command=-1),
    Cause.STALE: _advice(
        "request",
        "{source} has {count} with a right signature and a stale time, for events that we do not have."
        " The sender may retry without signing again, or its clock may be wrong.",
        remedy("", f"{_REPLAY_LETTERS} --reason ERR_STALE_TIMESTAMP --allow-stale"),
    ),
    Cause.REJECTED: _advice(
        "authentic dead letter",
        "{source} has {count}: {details}. `dead-letters list` shows each.",
        remedy("If sources.toml now reads them, or the outage is over", _REPLAY_LETTERS),
        remedy("If the fault is the sender's, and it has been told", dismissal("the sender was told")),
    ),
    Cause.TOO_LARGE: _advice(
        "request", "{source} sent {count} with a right signature and too large a body.", _RECONCILE
    ),
    Cause.NOT_KEPT: _advice(
        "hour", "In {count} {span}, more requests to {source} were rejected than could be kept.", _RECONCILE
    ),
    Cause.THROTTLED: _advice(
        "five-minute period",
        "In at least {count} {span}, the gateway seems to have turned requests away, and some may have been deliveries."
        " Its metrics do not say whose, and can leave refusals out.",
        _RECONCILE._replace(when="With an export of that time from each sender that does not retry"),
    ),
    Cause.EXPIRED: _advice(
        "request",
        "{source} had {count} that did not verify and expired, for events that we do not have. Were they genuine?",
        _RECONCILE._replace(when="If so, with the sender's export"),
        _FORGERY,
    ),
    Cause.DIFFERS: _advice(
        "new version",
        "{source} sent {count} under an id that we already had, so the application has not seen the change."
        " `events diff` shows it. Is it a real change?",
        remedy("If it is", "events amend --source {source} {event}"),
        remedy("If not", dismissal("not a real change", alone=True)),
    ),
    Cause.RESTARTED: _advice(
        "event",
        "{source} sent {count} with a lower sequence than the application has, but no earlier date. What happened?",
    ),
    Cause.WITHHELD: _advice(
        "late event",
        "We withheld {count} of {source} that the application may need.",
        remedy("", "events replay --source {source} --state superseded"),
    ),
    Cause.HELD: _advice(
        "event",
        "{source} has {count} on hold, and `events show` says why."
        " Are they changes, or what the application already has?",
        remedy("If they are changes", "events replay --source {source} --state held"),
        remedy("If the application has them", dismissal("the application has them")),
    ),
    Cause.GAP: _advice(
        "gap",
        "{source} has {count} in its sequences, each just before an event that is named. Missing: {details}."
        " A resend fills a gap too.",
        remedy("With the sender's export", f"{_IMPORT} --late"),
        remedy("If the sender skipped those numbers", dismissal("the sender skipped them", alone=True)),
    )._replace(repeated="{detail} (in {count:,} resources)"),
    Cause.SILENCE: _advice(
        "silence",
        "{source} has sent nothing for over {details}. Is its webhook still switched on?",
        remedy("If it was off, with the sender's export", _IMPORT),
        remedy("If it has had nothing to send", dismissal("it had nothing to send")),
    ),
    Cause.OVERDUE: _advice(
        "event",
        "{source} has {count} pending for over four minutes. Nothing is lost, and each is tried until it goes.",
        remedy("To see which call fails", "audit --source {source} {event}"),
    ),
    Cause.FAILED: _advice(
        "event",
        "{source} has {count} that could not be published: {details}.",
        remedy("Once that is mended", "events replay --source {source} --state failed"),
    ),
    Cause.ABANDONED: _advice(
        "event",
        "The queue's consumer gave up on {count} of {source}.",
        remedy("Once it is mended", "events replay --source {source} --state abandoned --to queue"),
    ),
    Cause.REDRIVE: _advice(
        "queue",
        "Messages that a consumer gave up on are on the redrive queue ({details}). Within five minutes they become"
        " abandoned events, but for any that has expired or is not ours.",
        remedy("Once the consumer is mended", "events replay --state abandoned --to queue"),
        remedy(
            "For those that stay, once you have read them in the SQS console", dismissal("read and entered by hand")
        ),
    ),
    Cause.DELAYED: _advice(
        "event",
        "A destination has yet to take {count} of {source} after 15 minutes: {details}. Nothing is lost: each is tried"
        " for three days, and its resource's later events wait behind it. `status` shows what the application said.",
        remedy("Once the destination is mended", _CATCH_UP),
        _SKIP,
    ),
    Cause.UNDELIVERED: _advice(
        "event",
        "We gave up on posting {count} of {source}: {details}.",
        remedy("Once the destination, or its expression in sources.toml, is mended", _CATCH_UP),
        _SKIP,
    ),
    Cause.ALARM: _advice("alarm", "{details}", remedy("To test the whole path", "doctor"))._replace(separator=" "),
    Cause.NO_SUBSCRIBER: _advice(
        "topic",
        "Alarms and mail reach nobody, because {details} has no confirmed subscriber.",
        remedy("To have AWS mail you a link that confirms your address", "problems subscribe ADDRESS"),
    ),
}


def remedies_for(finding: Finding) -> list[Remedy]:
    """With whole commands. What the finding does not name is left in capitals, for the operator to fill in."""
    names = {"source": finding.source or "SOURCE", "destination": finding.destination, "problem": finding.problem_id}
    theirs = {"event": finding.event_id or "EVENT_ID", "resource": finding.resource or "RESOURCE"}
    theirs["name"] = finding.event_id or finding.resource or "EVENT_ID"

    def whole(command: str) -> str:
        is_argument = command.endswith((" {event}", " {resource}"))
        quoted = {name: _quoted(text, is_argument) for name, text in theirs.items()}
        return f"grant-webhook {command.format(**names, **quoted)}"

    remedies = finding.remedies or ADVICE[finding.cause].remedies
    return [Remedy(when, tuple(map(whole, commands))) for when, commands in remedies]


def _quoted(text: str, is_argument: bool) -> str:
    """A sender's text must be neither shell syntax nor an option."""
    return f"-- {shlex.quote(text)}" if is_argument and text.startswith("-") else shlex.quote(text)
