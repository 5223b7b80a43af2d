"""The states of a stored event, the transitions between them, and who may make each.

`Inbox.transition` is the only function that applies one. docs/architecture.md draws this table.
"""

from enum import StrEnum
from typing import NamedTuple

from grant_webhook.events.audit import Action


class State(StrEnum):
    PENDING = "pending"  # Stored, and waiting for `publish`. Every event starts here.
    QUEUED = "queued"  # Sent to its queue and its destinations.
    LOADED = "loaded"  # Imported as history that the application already has. It counts as sent, but was not.
    SUPERSEDED = "superseded"  # Withheld, because a later event of its resource had been sent.
    HELD = "held"  # It may be a real change or a repeat, and only an operator can tell.
    DUPLICATE = "duplicate"  # Only 0.2.0 and 0.3.0 gave it, to the signed delivery of a row that was imported.
    IGNORED = "ignored"  # Left out by its source's `event.accept` or `event.when`.
    FAILED = "failed"  # `publish` met an error that no retry can mend.
    ABANDONED = "abandoned"  # Queued, but the consumer gave up on it.
    RETRACTED = "retracted"  # An operator has declared it a mistake. It is never sent again.
    READMITTED = "readmitted"  # Ignored at first, and since admitted as a new event.
    SPLIT = "split"  # A large batch whose events have all been stored.
    ERASED = "erased"


class Actor(StrEnum):
    PUBLISH = "publish"
    SWEEP = "sweep"
    OPERATOR = "operator"


class Transition(NamedTuple):
    actor: Actor
    logged_as: Action


SENT = (State.QUEUED, State.ABANDONED, State.LOADED)  # A loaded event was sent by an earlier receiver.
WAITING = (State.HELD, State.FAILED, State.ABANDONED)  # For an operator.
UNFINISHED = (State.PENDING, *WAITING)  # Such an event keeps its content on its item, and never expires.
_REPLAYABLE = (*SENT, State.SUPERSEDED, State.HELD, State.DUPLICATE)
_ERASABLE = tuple(state for state in State if state not in (State.ERASED, State.SPLIT))

TRANSITIONS: dict[tuple[State, State], Transition] = {
    (State.PENDING, State.QUEUED): Transition(Actor.PUBLISH, Action.QUEUED),
    (State.PENDING, State.LOADED): Transition(Actor.PUBLISH, Action.LOADED),
    (State.PENDING, State.SUPERSEDED): Transition(Actor.PUBLISH, Action.SUPERSEDED),
    (State.PENDING, State.HELD): Transition(Actor.PUBLISH, Action.HELD),
    (State.PENDING, State.IGNORED): Transition(Actor.PUBLISH, Action.ARCHIVED),
    (State.PENDING, State.FAILED): Transition(Actor.PUBLISH, Action.FAILED),
    (State.PENDING, State.PENDING): Transition(Actor.PUBLISH, Action.PARTLY_SPLIT),
    (State.PENDING, State.SPLIT): Transition(Actor.PUBLISH, Action.SPLIT),
    (State.QUEUED, State.ABANDONED): Transition(Actor.SWEEP, Action.ABANDONED),
    **{(state, State.PENDING): Transition(Actor.OPERATOR, Action.REPLAY_REQUESTED) for state in _REPLAYABLE},
    (State.FAILED, State.PENDING): Transition(Actor.OPERATOR, Action.RETRY_REQUESTED),
    **{(state, State.RETRACTED): Transition(Actor.OPERATOR, Action.RETRACTED) for state in SENT},
    (State.IGNORED, State.READMITTED): Transition(Actor.OPERATOR, Action.READMITTED),
    **{(state, State.ERASED): Transition(Actor.OPERATOR, Action.ERASED) for state in _ERASABLE},
}


class LostRace(Exception):
    """Something else changed the item after it was read, so nothing was written."""
