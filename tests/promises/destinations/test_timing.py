"""When a destination is called, and how long its trouble delays others. The time is the model's."""

from itertools import pairwise, product

import pytest

from tests.model.clock import DAY, HOUR, MINUTE
from tests.model.destinations import DOWN, FAILING, HANGING, LATE, SLOW, WELL, DeliveringWorld, Reaction
from tests.model.weather import Outage
from tests.promises.deliveries import grant
from tests.promises.destinations.promises import given_up
from tests.promises.destinations.stories import (
    FIRST,
    SECOND,
    an_event_goes_missing_from_the_archive,
    until_first_attempt,
)
from tests.promises.runbook import open_findings


@pytest.fixture
def world():
    with DeliveringWorld(routes={"grant": ("crm",), "flagging": ("ledger",)}, ReorderWindowSeconds=0) as world:
        yield world


def pauses(application):
    return [second.started_at - first.ended_at for first, second in pairwise(application.requests)]


def delay_of(world, application, delivery):
    """Seconds from an event's arrival to its first attempt."""
    sent_at, (event,) = world.clock.seconds, delivery.events
    assert world.post(delivery) == 202
    while not (own := [one for one in application.requests if one.message["event_id"] == event.id]):
        assert world.clock.seconds < sent_at + HOUR
        world.clock.sleep(0.7)
    return own[0].started_at - sent_at


@pytest.mark.parametrize("trouble", [FAILING, DOWN, HANGING, Reaction(410), Reaction(301)])
def test_retries_start_within_ten_seconds_grow_to_an_hour_and_end_after_three_days(world, trouble):
    world.crm.behave(trouble)
    until_first_attempt(world, grant(1))
    world.clock.sleep(3 * DAY - MINUTE)
    assert given_up(world, "crm") == set()
    world.clock.sleep(2 * HOUR)
    assert given_up(world, "crm") == {(FIRST, "grant")}
    waits = pauses(world.crm)
    assert waits[0] < 10
    assert waits[:7] == sorted(waits[:7])
    assert 50 * MINUTE < max(waits) < HOUR + 1
    assert len(set(map(round, waits[10:]))) > 20
    assert world.crm.requests[-1].started_at < 3 * DAY + MINUTE


def test_a_delivery_that_has_waited_long_behind_another_still_gets_a_quick_first_retry(world):
    world.crm.behave(FAILING)
    until_first_attempt(world, grant(1), grant(2))
    world.clock.sleep(DAY)
    world.crm.behave(WELL, FAILING, WELL)
    world.settle()
    assert world.crm.taken() == [FIRST, SECOND]
    assert pauses(world.crm)[-1] < 10


@pytest.mark.parametrize(("asked", "others", "own"), [(30, 30, 30), (600, MINUTE, 600), (7 * DAY, MINUTE, HOUR)])
def test_retry_after_is_honoured_up_to_an_hour_and_for_other_resources_up_to_a_minute(world, asked, others, own):
    world.crm.behave(Reaction(429, retry_after=asked), WELL)
    until_first_attempt(world, grant(1))
    world.post(grant(1, "AWD-2"))
    world.settle()
    refused, *later = world.crm.requests
    waited = {one.message["event_id"]: one.started_at - refused.ended_at for one in later}
    assert own <= waited[FIRST] < own + 2
    assert others <= waited["evt_AWD-2_1"] < others + 2


def test_one_event_that_always_asks_for_an_hour_holds_up_a_hundred_others_for_little_over_a_minute(world):
    world.crm.react = lambda message: Reaction(503, retry_after=HOUR) if message["event_id"] == FIRST else WELL
    until_first_attempt(world, grant(1))
    for number in range(100):
        world.post(grant(1, f"AWD-other-{number}"))
    world.clock.sleep(90)
    assert len(world.crm.taken()) == 100


@pytest.mark.parametrize("trouble", [HANGING, LATE, SLOW, DOWN, FAILING, Reaction(500, 0.4), Reaction(500, 4.9)])
@pytest.mark.parametrize(("resources", "events_each"), [(300, 1), (30, 10)])
def test_a_failing_destination_delays_another_by_under_twenty_seconds(world, trouble, resources, events_each):
    world.crm.behave(trouble)
    for number, sequence in product(range(resources), range(events_each)):
        world.post(grant(sequence, f"AWD-{number}"))
    delays = []
    for number in range(40):
        delays.append(delay_of(world, world.ledger, grant(number, source="flagging")))
        world.clock.sleep(number % 7)
    assert max(delays) < 20


def test_a_slow_destination_with_thousands_waiting_delays_another_by_under_a_minute_and_a_half(world):
    world.crm.behave(SLOW)
    for number in range(3000):
        world.post(grant(1, f"AWD-{number}"))
    assert max(delay_of(world, world.ledger, grant(number, source="flagging")) for number in range(5)) < 90


def test_a_slow_destination_is_kept_busy_for_half_the_time(world):
    world.crm.behave(Reaction(200, 2))
    for sequence in range(100):
        world.post(grant(sequence))
    world.settle()
    assert len(world.crm.taken()) == 100
    assert world.crm.requests[-1].ended_at < 2 * 100 * 2


@pytest.mark.parametrize(("trouble", "bound"), [(FAILING, 1), (HANGING, 90)])
def test_an_event_that_its_destination_chokes_on_holds_up_its_own_resource_and_hardly_another(world, trouble, bound):
    world.crm.react = lambda message: trouble if message["event_id"] == FIRST else WELL
    until_first_attempt(world, grant(1), grant(2))
    for number in range(30):
        tried = len(world.crm.requests)
        while len(world.crm.requests) == tried:  # The worst moment is as the next attempt at it starts.
            world.clock.sleep(1)
        if number > 6:
            assert delay_of(world, world.crm, grant(1, f"AWD-other-{number}")) < bound
    assert SECOND not in world.crm.taken()


def test_a_host_that_hangs_is_called_at_most_twice_a_minute_however_much_waits_for_it(world):
    world.crm.behave(HANGING)
    for number in range(200):
        world.post(grant(1, f"AWD-{number}"))
    world.clock.sleep(HOUR)
    assert len(world.crm.requests) <= 2 * 60
    world.crm.behave(WELL)
    world.clock.sleep(HOUR)
    assert len(world.crm.taken()) == 200


@pytest.mark.parametrize("trouble", [DOWN, FAILING])
def test_a_backlog_drains_as_soon_as_its_destination_takes_one_event(world, trouble):
    world.crm.behave(trouble)
    for number in range(100):
        world.post(grant(1, f"AWD-{number}"))
    world.clock.sleep(2 * HOUR)
    world.crm.behave(WELL)
    world.settle()
    times = [one.started_at for one in world.crm.requests if one.is_taken]
    assert len(times) == 100
    assert times[-1] - times[0] < MINUTE


def test_a_backlog_keeps_its_pace_after_an_outage_though_its_destination_rests_for_being_slow(world):
    world.crm.behave(FAILING)
    for number in range(30):
        world.post(grant(1, f"AWD-{number}"))
    world.clock.sleep(4 * HOUR)
    world.crm.behave(Reaction(200, 2))
    world.settle()
    times = [one.started_at for one in world.crm.requests if one.is_taken]
    assert len(times) == 30
    assert times[-1] - times[0] < 2 * MINUTE


def test_the_end_of_an_outage_does_not_cut_short_a_wait_that_was_asked_for(world):
    world.crm.behave(Reaction(429, retry_after=HOUR), WELL)
    until_first_attempt(world, grant(1))
    world.clock.sleep(20 * MINUTE)
    world.post(grant(1, "AWD-2"))
    world.clock.sleep(20 * MINUTE)
    assert world.crm.taken() == ["evt_AWD-2_1"]


def test_a_large_batch_to_a_slow_destination_raises_no_problem_while_it_makes_progress(world):
    world.crm.behave(Reaction(200, 0.8))
    for number in range(1200):
        world.post(grant(number + 1))
    world.clock.sleep(16 * MINUTE - world.clock.seconds)
    while (taken := len(world.crm.taken())) < 1200:
        assert [one for one in open_findings(world) if one.destination] == []
        world.clock.sleep(5 * MINUTE)
        assert len(world.crm.taken()) > taken
    assert world.crm.requests[-1].ended_at > 16 * MINUTE


def test_the_only_destination_does_not_rest_for_being_slow(world):
    del world.catalog.destinations["ledger"]
    world.crm.behave(Reaction(200, 2))
    for sequence in range(100):
        world.post(grant(sequence))
    world.settle()
    assert len(world.crm.taken()) == 100
    assert world.crm.requests[-1].ended_at < 1.1 * 100 * 2


def test_an_event_whose_message_has_lapsed_is_still_listed(world):
    world.crm.behave(FAILING)
    until_first_attempt(world, grant(1))
    world.weather.outages.append(Outage("lambda"))
    world.clock.sleep(15 * DAY)
    world.settle()
    assert world.deliveries.groups == {}
    assert given_up(world, "crm") == {(FIRST, "grant")}


def test_an_event_that_is_missing_from_the_archive_is_listed(world):
    an_event_goes_missing_from_the_archive(world)


def test_a_waiting_event_is_still_sent_after_its_item_has_expired():
    with DeliveringWorld(DedupeTtlSeconds=HOUR) as world:
        world.crm.behave(DOWN)
        until_first_attempt(world, grant(1))
        world.clock.sleep(DAY)
        assert world.states() == {}
        world.crm.behave(WELL)
        world.settle()
    assert world.crm.taken() == [FIRST]
