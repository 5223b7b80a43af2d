"""Shows what would become of deliveries, by admitting and publishing them on stores that keep nothing."""

from collections.abc import Callable, Iterable
from datetime import datetime, timedelta

from grant_webhook.aws.archive import Archive
from grant_webhook.aws.bucket import Bucket
from grant_webhook.aws.inbox import Inbox
from grant_webhook.aws.marks import Marks
from grant_webhook.aws.notices import Notice, Notices
from grant_webhook.aws.stack import Stack
from grant_webhook.aws.table import Table
from grant_webhook.events.event import Content, EventKey, EventMetadata, Hold, LastCopy, Origin, StoredEvent
from grant_webhook.events.lifecycle import State
from grant_webhook.events.order import Watermark, backdated_by, take_turns
from grant_webhook.events.returning import LastArrival
from grant_webhook.gate.mapping.mapper import Event
from grant_webhook.gate.source import Source
from grant_webhook.gate.verdict import Passed
from grant_webhook.operations.errors import Failure
from grant_webhook.operations.plan import Effect, Step
from grant_webhook.pipeline.admit import Admission
from grant_webhook.pipeline.entries import with_entry
from grant_webhook.pipeline.resource import Resource
from grant_webhook.pipeline.settle import is_never_sent, next_state

HOLD_REASONS = {
    Hold.RETURNED: "it is either a change back to an earlier state, or an old request sent again",
    Hold.UNDONE: "it was delayed, and the state before it has arrived again since, so sending it would undo that state",
    Hold.IMPORTED: "an earlier release found that it matches an imported row",
}

_CLOCK_ERROR = timedelta(days=1)


class Rehearsal:
    """Each delivery finds the stores as those before it would have left them."""

    def __init__(self, real: Stack) -> None:
        # The stores below stand in for the writes that admitting makes today. Any other write fails, and is not made.
        self._stack = stack = Stack(real.settings, real.aws.read_only(), real.now, real.new_id)
        stack.archive = Archive(_Bucket(stack.aws, real.settings.archive_bucket), stack.inbox)
        stack.inbox = self._inbox = _Inbox(stack.inbox.table, real.now)
        stack.notices, stack.marks = _Notices(stack.notices.table), _Marks(stack.marks.table)
        self._watermarks: dict[str, Watermark] = {}

    def admit(self, source: Source, passed: Passed, origin: Origin) -> list[StoredEvent | None]:
        """For each event of the delivery, what would be stored. None stands for a duplicate."""
        keys = (EventKey.of(source.name, event.event_id, ignored=event.ignored) for event in passed.events)
        self._inbox.begin_delivery(keys)
        Admission(self._stack, source, passed, origin, record=lambda *_, **__: None).run_or_raise()
        return [self._inbox.just_added.get(index) for index in range(len(passed.events))]

    def steps(self, source: Source, passed: Passed, origin: Origin) -> list[Step]:
        """A step for each event of the delivery, in the delivery's order."""
        stored = self.admit(source, passed, origin)
        in_order = sorted(filter(None, stored), key=lambda one: one.metadata.rank)
        for metadata in (one.metadata for one in in_order if source.order.restarts and not is_never_sent(one)):
            self._refuse_an_old_sequence(metadata)
        payloads = ((one, passed.events[one.metadata.batch_index].payload.decode()) for one in in_order)
        whole = (with_entry(self._stack, source, one._replace(content=Content(None, text))) for one, text in payloads)
        steps = {one.key: self.publish(one) for one in whole}
        return [
            steps[one.key] if one else unsent_step(source.name, event)
            for event, one in zip(passed.events, stored, strict=True)
        ]

    def publish(self, event: StoredEvent) -> Step:
        metadata = event.metadata
        if metadata.resource_id is not None and not is_never_sent(event):
            (event,), self._watermarks[metadata.group] = take_turns([event], self._watermark(metadata))
        match next_state(event):
            case State.IGNORED:
                return Step.about(metadata, Effect.IGNORED)
            case State.HELD:
                return Step.about(metadata, Effect.HELD, hold_reason(event.metadata))
            case State.LOADED:
                return Step.about(metadata, Effect.LOADED)
            case State.SUPERSEDED:
                return Step.about(metadata, Effect.WITHHELD, "a later event goes before it")
        return Step.about(metadata, Effect.SENT_LATE if event.late else Effect.SENT)

    def _refuse_an_old_sequence(self, metadata: EventMetadata) -> None:
        if metadata.resource_id and backdated_by(metadata, self._watermark(metadata)) > _CLOCK_ERROR:
            raise Failure(
                f"{metadata.event_id} has the highest sequence of {metadata.resource_id}, but is dated over a day "
                "before the last one, so it could put the application's state back. If the sender has started to count "
                f"again, first run `events release --source {metadata.source} --restart --first EVENT RESOURCE` with "
                "the new sequence's first event. If its dates can run backwards, set order.restarts = false."
            )

    def _watermark(self, metadata: EventMetadata) -> Watermark:
        """Events that are pending now count as sent, since they go within seconds."""
        if metadata.group in self._watermarks:
            return self._watermarks[metadata.group]
        pending = (one for one in self._inbox.pending_of_group(metadata.group) if not is_never_sent(one))
        return take_turns(pending, Resource.of(self._stack, metadata).watermark)[1]


def hold_reason(metadata: EventMetadata) -> str:
    """0.2.0 stored no reason for a match."""
    return HOLD_REASONS[metadata.hold or Hold.IMPORTED]


def unsent_step(source: str, event: Event) -> Step:
    """For an event whose id is taken."""
    effect = Effect.IGNORED if event.ignored else Effect.DUPLICATE
    return Step(effect, source, None, event.event_id, event.resource_id, event.sequence)


class _Inbox(Inbox):
    def __init__(self, table: Table, now: Callable[[], datetime]) -> None:
        super().__init__(table, now)
        self._added: dict[EventKey, StoredEvent] = {}
        self._stored: dict[EventKey, StoredEvent | None] = {}
        self.just_added: dict[int, StoredEvent] = {}  # By index in the present delivery.

    def begin_delivery(self, keys: Iterable[EventKey]) -> None:
        """Read its events together, so that `add` need not read each."""
        self._stored, self.just_added = dict.fromkeys(keys), {}
        self._stored |= self.get_many(self._stored)

    def add(
        self, metadata: EventMetadata, envelope: bytes, payload: bytes | None, only_to: str | None = None
    ) -> StoredEvent | None:
        key = metadata.key
        if holder := self._stored[key] if key in self._stored else self.get_many([key]).get(key):
            return holder
        event = StoredEvent(metadata, State.PENDING, metadata.arrival)
        if (holder := self._added.setdefault(key, event)) is not event:
            return holder
        self.just_added[metadata.batch_index] = event
        return None

    def note_copy(self, key: EventKey, copy: LastCopy) -> None:
        pass


class _Bucket(Bucket):
    def put_once(self, key: str, body: bytes, *, retries: int = 0) -> bool:
        return True


class _Notices(Notices):
    def add(self, notice: Notice) -> None:
        pass


class _Marks(Marks):
    def __init__(self, table: Table) -> None:
        super().__init__(table)
        self._arrivals: dict[tuple[str, str | None], LastArrival] = {}

    def last_arrival(self, source: str, resource_id: str | None) -> LastArrival | None:
        return self._arrivals.get((source, resource_id)) or super().last_arrival(source, resource_id)

    def save_arrival(self, source: str, resource_id: str | None, old: LastArrival | None, new: LastArrival) -> bool:
        self._arrivals[source, resource_id] = new
        return True
