"""The inbox table, with an item for each event. The put that detects a duplicate also stores the event.

docs/formats.md describes the item and its two indexes.
"""

from collections.abc import Callable, Iterable, Iterator
from datetime import datetime, timedelta
from itertools import islice
from typing import Any

import jiter

from grant_webhook.aws.table import Condition, Item, Table
from grant_webhook.events import audit
from grant_webhook.events.event import (
    Content,
    EventKey,
    EventMetadata,
    LastCopy,
    Mode,
    StoredEvent,
    digest,
    resource_group,
)
from grant_webhook.events.lifecycle import SENT, TRANSITIONS, UNFINISHED, Actor, LostRace, State
from grant_webhook.gate.source import DOCTOR
from grant_webhook.gate.times import END_OF_TIME, from_iso, iso, sortable

# One index key takes 1,000 writes a second, so the index by time is spread over several.
SHARDS = 4
# The item keeps an event's first step and its latest. The audit log has them all.
MAX_HISTORY_STEPS = 50

# An index is usually a fraction of a second behind.
LONGEST_INDEX_LAG = timedelta(minutes=15)

# An event in one of these may be listed under `retracted`. See `_was_left_behind`.
SHELVED_AS_RETRACTED = (*SENT, State.SUPERSEDED)

_SETTLED_BY = {rule.logged_as: state for (_, state), rule in TRANSITIONS.items() if state in SHELVED_AS_RETRACTED}
_MAX_KEY_BYTES = 2048
_LATEST_EVENTS = 100
_END = "z"  # Sorts after every position.
_IS_NEW = Condition("attribute_not_exists(event_id)")


class Inbox:
    def __init__(self, table: Table, now: Callable[[], datetime], unreadable: set[EventKey] | None = None) -> None:
        """With `unreadable`, an item that cannot be parsed is noted there and skipped. Without, it raises."""
        self._unreadable = unreadable
        self.table = table
        self._now = now

    def add(
        self, metadata: EventMetadata, envelope: bytes, payload: bytes | None, only_to: str | None = None
    ) -> StoredEvent | None:
        """Store a new event as pending. If its id is taken, return the event that has it."""
        item = _new_item(metadata, State.PENDING, self._now()) | {"envelope": envelope.decode(), "only_to": only_to}
        if payload:
            item["payload"] = payload.decode()
        return self._put(metadata, item)

    def add_erased(self, metadata: EventMetadata, step: dict[str, Any]) -> StoredEvent | None:
        """Reserve the id of an erased event that has no item, so that its content is never stored again."""
        return self._put(metadata, _new_item(metadata, State.ERASED, self._now()) | {"history": _history([step])})

    def transition(self, actor: Actor, old: StoredEvent, new: StoredEvent, **note: Any) -> None:
        """Change an event's state, as the lifecycle allows, and record that both on the item and in the log.

        Raises LostRace if the event has changed since `old` was read from the table.
        """
        rule = TRANSITIONS.get((old.state, new.state))
        if rule is None or rule.actor is not actor:
            raise RuntimeError(f"{actor} may not move an event from {old.state} to {new.state}")
        about, now = (old.metadata.source, old.metadata.event_id), self._now()
        step = {"at": iso(now), "outcome": str(rule.logged_as), **note}
        # `publish` has already acted, so its line is true whether or not the write lands, and goes first.
        # For the others the write is the act, so their line follows it.
        if actor is Actor.PUBLISH:
            audit.record(rule.logged_as, *about, **note)
        if not self._replace(old, new._replace(history=(*old.history, step)), now):
            audit.record(audit.Action.LOST_RACE, *about, detail=f"it changed before it could become {new.state}")
            raise LostRace
        if actor is not Actor.PUBLISH:
            audit.record(rule.logged_as, *about, **note)

    def _replace(self, old: StoredEvent, new: StoredEvent, now: datetime) -> bool:
        # Only a finished event may expire, and the record of an erasure never does.
        ttl_seconds = None if new.state in (*UNFINISHED, State.ERASED) else new.metadata.ttl_seconds
        changes: Item = _index_keys(new.metadata, new.state, now) | {  # None removes an attribute.
            "facts": _facts(new.metadata),
            "receipt": new.receipt,
            "late": new.late,
            "publish_mode": new.mode,
            "history": _history(new.history),
            "expires_at": int(now.timestamp()) + ttl_seconds if ttl_seconds else None,
            "tie": new.tie or None,
            "only_to": new.only_to or None,
        }
        if new.state not in UNFINISHED:
            changes |= {"envelope": None, "payload": None}
        assignments = ", ".join(f"{name} = :{name}" for name, value in changes.items() if value is not None)
        removals = ", ".join(name for name, value in changes.items() if value is None)
        values = {f":{name}": value for name, value in changes.items()}
        write = self.table.update(old.key._asdict(), f"SET {assignments} REMOVE {removals}", values, _unchanged(old))
        # Finding our own step means that the SDK retried a write which had landed.
        return write.is_done or changes["history"][-1] in write.blocker.get("history", ())

    def note_copy(self, key: EventKey, copy: LastCopy) -> None:
        """Remember the last body that came under an event's id, so that a change back from it can be told."""
        exists = Condition("event_id = :id", {":id": key.event_id})
        self.table.update(key._asdict(), "SET last_copy = :copy", {":copy": list(copy)}, exists)

    def note_recipient(self, event: StoredEvent, name: str) -> None:
        """Add to where an event has been sent. If it has changed since it was read, that goes unrecorded."""
        facts = _facts(event.metadata._replace(sent_to=sorted({*(event.metadata.sent_to or ()), name})))
        self.table.update(event.key._asdict(), "SET facts = :facts", {":facts": facts}, _unchanged(event))

    def get(self, key: EventKey) -> StoredEvent | None:
        item = self.table.get(key._asdict())
        return next(self._events([item]), None) if item else None

    def get_many(self, keys: Iterable[EventKey]) -> dict[EventKey, StoredEvent]:
        events = self._events(self.table.get_many(key._asdict() for key in dict.fromkeys(keys)))
        return {event.key: event for event in events}

    def with_id(self, event_id: str, source: str | None = None) -> list[StoredEvent]:
        """The events with this id, of one source or of all."""
        if not 0 < len(event_id.encode(errors="replace")) <= _MAX_KEY_BYTES:
            return []
        events = self._events(self.table.query(Condition("event_id = :id", {":id": event_id})))
        return [event for event in events if source in (None, event.metadata.source)]

    # The rest read an index. It may lag, and holds only an event's metadata, state, receipt and `late`.

    def of_group(self, group: str) -> Iterator[StoredEvent]:
        return self._events(self.table.query(Condition("group_id = :group", {":group": group}), "by-resource"))

    def pending_of_group(self, group: str, page_items: int | None = None) -> Iterator[StoredEvent]:
        """Lowest rank first."""
        return self._events(self.table.query(_places(group, "pending"), "by-resource", page_items=page_items))

    def latest_of_resource(self, source: str, resource_id: str) -> Iterator[EventMetadata]:
        """Its lowest pending events, and then its highest settled ones, so that none is missed as it settles."""
        for kind in ("pending", "settled"):
            keys = _places(resource_group(source, resource_id), kind)
            items = self.table.query(keys, "by-resource", backwards=kind == "settled", page_items=_LATEST_EVENTS)
            yield from (event.metadata for event in self._events(islice(items, _LATEST_EVENTS)))

    def between(self, group: str, lowest: str, highest: str = _END) -> Iterator[StoredEvent]:
        """The events at or between two positions. The pending ones come first, so that none that settles is missed."""
        for kind in ("pending", "settled"):
            yield from self._events(self.table.query(_places(group, kind, lowest, highest), "by-resource"))

    def pending(self, since_before: datetime = END_OF_TIME) -> Iterator[StoredEvent]:
        """In no order, with `pending_since`. `doctor` tests the stream, so the sweep must not find its events."""
        for shard in range(SHARDS):
            values = {":shelf": _shelf("", State.PENDING, shard), ":cutoff": sortable(since_before)}
            keys = Condition("shelf = :shelf AND shelved_at <= :cutoff", values)
            events = self._events(self.table.query(keys, "by-time"))
            yield from (event for event in events if event.metadata.source != DOCTOR)

    def by_arrival(
        self,
        source: str,
        state: State,
        span: tuple[datetime | None, datetime | None],
        *,
        newest_first: bool,
        page_items: int,
    ) -> list[Iterator[StoredEvent]]:
        """A source's settled events in one state. There is a sorted stream for each shard, read on demand."""
        since, until = span
        bounds = {":since": sortable(since) if since else "0", ":until": sortable(until) if until else "z"}
        if bounds[":since"] > bounds[":until"]:
            return []
        expression = "shelf = :shelf AND shelved_at BETWEEN :since AND :until"
        shards = (Condition(expression, {":shelf": _shelf(source, state, shard), **bounds}) for shard in range(SHARDS))
        return [
            self._events(self.table.query(keys, "by-time", backwards=newest_first, page_items=page_items))
            for keys in shards
        ]

    def _events(self, items: Iterable[Item]) -> Iterator[StoredEvent]:
        for item in map(self._with_history_if_needed, items):
            if self._unreadable is None:
                yield event_of(item)
                continue
            try:
                event = event_of(item)
                from_iso(event.metadata.received_at), from_iso(event.metadata.occurred_at)  # Parsed only on use.
            except (ValueError, TypeError):
                self._unreadable.add(EventKey(item["event_id"], item["source_key"]))
            else:
                yield event

    def _with_history_if_needed(self, item: Item) -> Item:
        if "history" in item or not _was_left_behind(item):
            return item
        return self.table.get({name: item[name] for name in EventKey._fields}) or item

    def _put(self, metadata: EventMetadata, item: Item) -> StoredEvent | None:
        write = self.table.put(item, _IS_NEW)
        holder = None if write.is_done else event_of(write.blocker)
        # Finding our own arrival means that this is the retry of a put which had landed.
        return holder if holder and holder.metadata.arrival != metadata.arrival else None


def event_of(item: Item) -> StoredEvent:
    try:
        state, facts = State(item["event_state"]), _parse(item["facts"])
        history = tuple(map(_parse, item.get("history", ())))
        if _was_left_behind(item):
            states = (_SETTLED_BY.get(step["outcome"]) for step in reversed(history))
            state = next(filter(None, states), State.QUEUED)
        return StoredEvent(
            metadata=EventMetadata.from_json(_usual(facts["body_sha256"]) | facts),
            state=state,
            receipt=item["receipt"],
            late=item.get("late", False),
            tie=item.get("tie", False),
            mode=Mode(item.get("publish_mode", Mode.LIVE)),
            only_to=item.get("only_to"),
            pending_since=from_iso(item["shelved_at"]) if state is State.PENDING and "shelved_at" in item else None,
            content=Content(_parse(item["envelope"]), item.get("payload")) if "envelope" in item else None,
            history=history,
            last_copy=LastCopy(*item["last_copy"]) if "last_copy" in item else None,
        )
    except (KeyError, TypeError, ValueError):
        name = f"{item['event_id']} of {item['source_key']}"
        raise ValueError(f"The inbox's item for {name} cannot be read: something else has changed it.") from None


def _unchanged(event: StoredEvent) -> Condition:
    values = {":old_state": event.state, ":old_receipt": event.receipt}
    if event.metadata.left_behind and event.state in SHELVED_AS_RETRACTED:
        either = "(event_state = :old_state OR event_state = :retracted) AND receipt = :old_receipt"
        return Condition(either, values | {":retracted": State.RETRACTED})
    return Condition("event_state = :old_state AND receipt = :old_receipt", values)


def _was_left_behind(item: Item) -> bool:
    """0.3.0 stored the events of an old sequence as retracted. They are genuine, and are read as they were before."""
    return item.get("event_state") == State.RETRACTED and '"left_behind":true' in item.get("facts", "")


def _facts(metadata: EventMetadata) -> str:
    """The table and both its indexes keep this for years, so usual values are left out."""
    return metadata.to_json(omitting=_usual(metadata.body_sha256)).decode()


def _usual(body_sha256: str) -> dict[str, Any]:
    return {"fingerprint": body_sha256, "ignored": False, "batch_index": 0, "own_queue": False, "payload_key": None}


def _parse(text: str) -> Any:
    return jiter.from_json(text.encode())


def _history(steps: Iterable[dict[str, Any]]) -> list[str]:
    first, *rest = steps
    return [jiter.to_json(step).decode() for step in (first, *rest[1 - MAX_HISTORY_STEPS :])]


def _new_item(metadata: EventMetadata, state: State, now: datetime) -> Item:
    return {
        **metadata.key._asdict(),
        **_index_keys(metadata, state, now),
        "group_id": metadata.group,
        "receipt": metadata.arrival,
        "facts": _facts(metadata),
    }


def _index_keys(metadata: EventMetadata, state: State, now: datetime) -> Item:
    """The state, and the keys that it gives the event in each index."""
    is_pending = state is State.PENDING
    return {
        "event_state": state,
        "place": f"{'pending' if is_pending else 'settled'}#{metadata.rank}",
        "shelf": _shelf(metadata.source, state, int(digest(metadata.event_id), 16) % SHARDS),
        "shelved_at": sortable(now if is_pending else metadata.arrived_at),
    }


def _shelf(source: str, state: State, shard: int) -> str:
    """The partition key in the index by time. All sources share the pending ones, so that the sweep finds them."""
    return f"pending#{shard}" if state is State.PENDING else f"{source}#{state}#{shard}"


def _places(group: str, kind: str, lowest: str = "", highest: str = _END) -> Condition:
    values = {":group": group, ":first": f"{kind}#{lowest}", ":last": f"{kind}#{highest}~"}
    return Condition("group_id = :group AND place BETWEEN :first AND :last", values)
