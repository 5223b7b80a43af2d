"""The marks table: what is remembered about each resource, amendment and import. Nothing in it expires."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

import jiter

from grant_webhook.aws.inbox import Inbox, event_of
from grant_webhook.aws.table import Condition, Item, Table, get_together
from grant_webhook.events.event import EventKey, StoredEvent, digest, resource_group
from grant_webhook.events.lifecycle import LostRace
from grant_webhook.events.order import NOTHING_SENT, ORDERS, Era, Restart, Turn, Watermark
from grant_webhook.events.returning import LastArrival
from grant_webhook.gate.times import from_iso, iso

_ARRIVAL_TIMES = ("at", "unanswered_at", "run_began_at")
_IS_NEW = "attribute_not_exists(resource_key)"
_KINDS = ("order", *ORDERS)  # Of the items that can hold a watermark.


class Mark(NamedTuple):
    """What is stored of a resource's order."""

    watermark: Watermark | None
    text: str | None  # As it was read. A write is on condition that it still is so.
    old: dict[str, Watermark]  # 0.2.0 and earlier kept one for each order.


class Marks:
    def __init__(self, table: Table) -> None:
        self.table = table

    def with_events(self, inbox: Inbox, keys: Collection[EventKey], group: str) -> tuple[list[StoredEvent], Mark]:
        """What `publish` begins with, in one call: some events, and their group's mark."""
        source = next(iter(keys)).source
        wanted = [_key(source, group, kind) for kind in _KINDS]
        read = get_together({inbox.table: [key._asdict() for key in dict.fromkeys(keys)], self.table: wanted})
        items = {item["resource_key"]: item for item in read[self.table]}
        return list(map(event_of, read[inbox.table])), _mark_of(source, group, items)

    # The order of each resource.

    def of_resources(self, resources: Iterable[tuple[str, str]]) -> dict[tuple[str, str], Mark]:
        """Each is given as its source and its id."""
        groups = {(source, name): (source, resource_group(source, name)) for source, name in resources}
        keys = (_key(*group, kind) for group in groups.values() for kind in _KINDS)
        items = {item["resource_key"]: item for item in self.table.get_many(keys)}
        return {resource: _mark_of(*group, items) for resource, group in groups.items()}

    def save_watermark(self, source: str, resource_id: str, old: Mark, new: Watermark) -> Mark:
        """Raises LostRace unless what is stored is still `old`."""
        text = _text(new._asdict() | {"turns": {receipt: str(turn) for receipt, turn in new.turns}})
        if not self._swap(_key(source, resource_group(source, resource_id), "order"), "watermark", old.text, text):
            raise LostRace
        return Mark(new, text, {})

    # The version of each amendment that has been sent, under the first id of its event.

    def amendments(self, source: str, first_id: str) -> dict[str, str]:
        return _parsed(self.table.get(_key(source, digest(first_id), "amendments")), "versions") or {}

    def save_amendments(self, source: str, first_id: str, old: dict[str, str], new: dict[str, str]) -> None:
        """Does nothing if they are no longer `old`, so read them again."""
        self._swap(_key(source, digest(first_id), "amendments"), "versions", _text(old) if old else None, _text(new))

    # The last delivery about each resource, for ids that are made from the content.

    def last_arrival(self, source: str, resource_id: str | None) -> LastArrival | None:
        if not (stored := _parsed(self.table.get(_arrival_key(source, resource_id)), "last_arrival")):
            return None
        times = {name: from_iso(stored[name]) for name in _ARRIVAL_TIMES}
        return LastArrival(**stored | times | {"unanswered": tuple(stored["unanswered"])})

    def save_arrival(self, source: str, resource_id: str | None, old: LastArrival | None, new: LastArrival) -> bool:
        """Return False if another delivery has been recorded since `old` was read."""
        stored = new._asdict() | {name: iso(getattr(new, name)) for name in _ARRIVAL_TIMES}
        # Copies of one delivery write the same receipt, so they never lose to each other.
        before, after = (one and digest(one.delivery, str(one.last_run)) for one in (old, new))
        return self._swap(_arrival_key(source, resource_id), "receipt", before, after, last_arrival=_text(stored))

    # `events import --match`: the fields that identify a row.

    def match_rules(self, source: str) -> list[list[str]]:
        """The paths of each `--match` that an import of this source has used."""
        return _parsed(self.table.get(_key(source, "match", "rules")), "match_rules") or []

    def add_match_rule(self, source: str, paths: Sequence[str]) -> None:
        while list(paths) not in (rules := self.match_rules(source)):  # Reading again shows whether the put was lost.
            old, new = _text(rules) if rules else None, _text([*rules, list(paths)])
            self._swap(_key(source, "match", "rules"), "match_rules", old, new)

    def _swap(self, key: Item, name: str, old: str | None, new: str | None, **more: str) -> bool:
        """Replace an item if its attribute `name` is still `old`. Finding `new` means that the SDK retried the put."""
        is_unchanged = f"{name} = :old" if old else _IS_NEW
        condition = Condition(f"{is_unchanged} OR {name} = :new", {":old": old, ":new": new})
        return self.table.put(key | {name: new, **more}, condition).is_done


def _key(*parts: str) -> Item:
    return {"resource_key": "#".join(parts)}


def _arrival_key(source: str, resource_id: str | None) -> Item:
    return _key(source, resource_group(source, resource_id or ""), "arrival")


def _mark_of(source: str, group: str, items: dict[str, Item]) -> Mark:
    found = {kind: item for kind in _KINDS if (item := items.get(_key(source, group, kind)["resource_key"]))}
    if not (stored := _parsed(found.get("order"), "watermark")):
        return Mark(None, None, {order_by: _old_watermark(item, order_by) for order_by, item in found.items()})
    eras = tuple(era._replace(restart=Restart(*era.restart)) for era in map(Era._make, stored["eras"]))
    turns = tuple((receipt, Turn(turn)) for receipt, turn in stored["turns"].items())
    watermark = Watermark(eras, stored["positions"], turns, tuple(map(tuple, stored["trail"])), stored["newest"])
    return Mark(watermark, found["order"]["watermark"], {})


def _old_watermark(item: Item, order_by: str) -> Watermark:
    turns = [(word.lstrip("="), Turn.TIE if word[0] == "=" else Turn.IN_ORDER) for word in item["receipt"].split()]
    trail, elsewhere = ([pair.partition(" ")[::2] for pair in item.get(name, ())] for name in ("trail", "elsewhere"))
    positions = {by: place for by, place in (*elsewhere, (order_by, item["mark"])) if place != NOTHING_SENT}
    era = Era(1, order_by, restart=Restart(item.get("restarted_at", "")))
    return Watermark((era,), positions, tuple(turns), tuple(trail))


def _parsed(item: Item | None, name: str) -> Any:
    return item and jiter.from_json(item[name].encode())


def _text(value: object) -> str:
    return jiter.to_json(value).decode()
