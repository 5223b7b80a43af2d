"""Chooses the events of a replay: those that are selected and, for a period, the later ones of their resources."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby

from grant_webhook.attention.dismissals import Dismissals
from grant_webhook.aws.connection import in_chunks, in_parallel
from grant_webhook.aws.deliveries import Owed
from grant_webhook.aws.stack import Stack
from grant_webhook.events.event import StoredEvent
from grant_webhook.events.lifecycle import SENT, State
from grant_webhook.lookup.events import expired, find
from grant_webhook.lookup.selection import LISTED, Selection
from grant_webhook.operations.errors import Failure, WrongCall
from grant_webhook.operations.plan import Effect, Step
from grant_webhook.operations.spool import Spool
from grant_webhook.pipeline.resource import Resource

# Each of these is sent only if it is named, by its id or its state.
UNSENT = (State.SUPERSEDED, State.HELD, State.DUPLICATE, State.FAILED)

_OF_A_PERIOD = (*SENT, State.SUPERSEDED, State.RETRACTED, State.ERASED)
_ONLY_ON_REQUEST = {
    State.LOADED: "imported with --no-send (--state loaded sends those)",
    State.SUPERSEDED: "withheld (--state superseded sends those)",
}
_NEWEST_ERASED = "it is its resource's newest event and was erased, so an empty table will get an older state, or none"
_CHUNK_EVENTS = 100


class Choice:
    """`missed` is what a destination never took. Such an event can be sent from that record after its item expires."""

    def __init__(self, stack: Stack, selection: Selection, missed: Iterable[Owed], *, can_be_unsent: bool) -> None:
        self._stack, self._selection = stack, selection
        self._is_by_id, self._is_by_state = bool(selection.event_ids), selection.states != LISTED
        self.events = Spool[StoredEvent](key=_in_order)  # To send, in order.
        self.passed_over = Spool[StoredEvent](key=_in_order)  # Of these, only an entry may go.
        self.warnings = Spool[Step]()
        self.left_out = Counter[str]()  # How many, for each reason.
        self._states = self._wanted_states(can_be_unsent)
        self._choose([owed.delivery.event for owed in missed if selection.admits(owed.delivery.event)], can_be_unsent)

    def _wanted_states(self, can_be_unsent: bool) -> tuple[State, ...]:
        sendable = (*SENT, State.RETRACTED, State.ERASED, *(UNSENT if can_be_unsent else ()))
        if self._is_by_state and not set(self._selection.states) <= set(sendable):
            taker, more = ("Replay", " It takes ignored ones alone.") if can_be_unsent else ("--to", "")
            raise WrongCall(f"{taker} takes events that are {', '.join(sendable)}.{more}")
        return self._selection.states if self._is_by_state else sendable if self._is_by_id else _OF_A_PERIOD

    def _choose(self, missed: list[StoredEvent], can_be_unsent: bool) -> None:
        stack, selection, dismissals = self._stack, self._selection, Dismissals(self._stack)
        unseen, recorded = set(selection.event_ids), {event.key: event for event in missed}
        # One that is pending is on its way, perhaps from a run that was interrupted.
        listed = Spool(find(stack, selection._replace(states=(*self._states, State.PENDING))), _in_order)
        listed.extend(missed)
        for chunk in in_chunks(self._with_later_ones(listed) if self._is_a_period else listed, _CHUNK_EVENTS):
            whole = {one.key: one for one in chunk if one.key in recorded}
            for event in (whole | stack.inbox.get_many(one.key for one in chunk)).values():
                if event.state is State.PENDING:
                    unseen.discard(event.key.event_id)
                elif event.state not in self._states or (event.metadata.ignored and event.state is not State.FAILED):
                    continue
                elif why := self._why_not_whole(event):
                    self.left_out[why] += 1
                    self.passed_over.extend([event])
                    if event.metadata.money and event.counts:
                        unseen.discard(event.key.event_id)
                elif self._is_by_state and not self._is_by_id and dismissals.cover_event(event):
                    self.left_out["dismissed"] += 1
                else:
                    self.events.extend([event])
                    unseen.discard(event.key.event_id)
        if unseen:
            raise Failure(
                f"No event {min(unseen)} can be sent{'' if can_be_unsent else ' again'}: see `events show`."
                " An ignored one needs --state ignored."
            )
        if not (self._is_by_id or self._is_by_state):
            self.left_out["expired"] = sum(1 for _ in expired(stack, selection))

    @property
    def _is_a_period(self) -> bool:
        selection = self._selection
        return selection != selection.at_any_time and not (self._is_by_id or self._is_by_state or selection.sought)

    def _with_later_ones(self, listed: Iterable[StoredEvent]) -> Iterator[StoredEvent]:
        """Without the events that outrank those of the period, an empty table would end on an older state."""
        groups = (list(group) for _, group in groupby(listed, lambda event: event.metadata.group))
        for events, erased in in_parallel(self._from_the_lowest_up, groups):
            self.warnings.extend(Step.about(one.metadata, Effect.SKIPPED, _NEWEST_ERASED) for one in erased)
            yield from events

    def _from_the_lowest_up(self, selected: list[StoredEvent]) -> tuple[list[StoredEvent], list[StoredEvent]]:
        """Return one resource's events to send, and its newest event if that was erased."""
        first, wanted = selected[0].metadata, self._selection.at_any_time._replace(states=self._states)
        if first.resource_id is None:
            return selected, []
        history = list(self._stack.inbox.of_group(first.group))
        version = Resource.with_history(self._stack, history or selected).expected_version
        lowest = min(map(version, selected))
        later = (one for one in history if wanted.admits(one) and version(one) > lowest)
        events = list({one.key: one for one in (*selected, *later)}.values())
        states = (one for one in events if not (one.metadata.is_ledger_entry or one.metadata.ignored))
        newest = max((one for one in states if one.state is not State.RETRACTED), key=version, default=None)
        return events, [newest] if newest and newest.state is State.ERASED else []

    def _why_not_whole(self, event: StoredEvent) -> str | None:
        """Why a replay does not send this event itself."""
        if event.state in (State.ERASED, State.RETRACTED):
            return event.state
        return None if self._is_by_id or self._is_by_state else _ONLY_ON_REQUEST.get(event.state)


def _in_order(event: StoredEvent) -> str:
    own = event.metadata
    return "\0".join((own.source, own.resource_id or "", own.rank, *own.key))
