from datetime import timedelta

import pytest

from grant_webhook.gate.times import from_iso
from grant_webhook.lookup.events import event_page, find
from grant_webhook.lookup.selection import Selection
from grant_webhook.operations.errors import WrongCall
from grant_webhook.pipeline.receive import receive
from tests.model.world import World
from tests.support import award, signed


@pytest.fixture
def world():
    with World() as world:
        yield world


def arrive(world, names, **fields):
    """They all have the same time of arrival."""
    stack, at = world.cold_start("receive"), world.clock.now()
    for name in names:
        receive(
            stack, world.catalog, "grant", signed(world.catalog.get("grant"), award(1, name, id=name, **fields), at=at)
        )
    world.clock.sleep(1)


def page(world, cursor=None):
    return event_page(world.cold_start("operator"), Selection(source="grant"), 4, cursor)


def ids(events):
    return [event.metadata.event_id for event in events]


def test_pages_give_each_event_once_while_others_arrive_and_settle(world):
    arrive(world, "abcdefg")
    world.settle()
    arrive(world, "hijklm")
    pages = [page(world)]
    while pages[-1].older:
        arrive(world, [f"new-{len(pages)}"])
        world.settle()
        pages.append(page(world, pages[-1].older))
    listed = [name for one in pages for name in ids(one.events)]
    assert sorted(listed[:6]) == list("hijklm")
    assert sorted(listed[6:]) == list("abcdefg")


def test_the_newer_cursor_leads_back_to_the_same_pages(world):
    arrive(world, "abcdefghijklm")
    world.settle()
    first = page(world)
    second = page(world, first.older)
    third = page(world, second.older)
    assert first.newer is None
    assert page(world, third.newer) == second
    assert page(world, second.newer) == first


def test_a_damaged_cursor_is_refused(world):
    with pytest.raises(WrongCall, match="start again"):
        page(world, "older_yesterday")


def test_events_are_selected_by_when_they_occurred_whenever_they_arrived(world):
    arrive(world, ["june"], created="2026-06-30T23:59:59Z")
    arrive(world, ["july"], created="2026-07-01T00:00:00Z")
    world.settle()
    stack, july = world.cold_start("operator"), from_iso("2026-07-01")
    assert ids(find(stack, Selection(occurred_until=july))) == ["june"]
    assert ids(find(stack, Selection(occurred_since=july, occurred_until=july + timedelta(days=1)))) == ["july"]
