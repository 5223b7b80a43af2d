"""One short story for each way that a delivery goes. Each must end the same way, whichever one call fails."""

from grant_webhook.lookup.selection import Selection
from grant_webhook.replay.destinations import plan_skip
from grant_webhook.replay.events import plan_replay
from tests.model.clock import DAY, MINUTE
from tests.model.destinations import FAILING, HANGING, LATE, REFUSING, WELL
from tests.model.weather import Outage
from tests.promises.deliveries import grant
from tests.promises.destinations.promises import given_up
from tests.promises.stories import deliver, erase_fully, operate
from tests.promises.traffic import send_until_answered

STORIES = []
FIRST, SECOND = "evt_AWD-1_1", "evt_AWD-1_2"


def story(function):
    STORIES.append(function)
    return function


def send_what_was_missed(to):
    return lambda deployment: plan_replay(deployment, Selection(), to)


def skip(world, to, name):
    world.skips.add((to, name))
    return lambda deployment: plan_skip(deployment, name[:1], name[1], to, "it will never take it")


def send_later(to, name):
    return lambda deployment: plan_replay(deployment, Selection(name[:1], name[1]), to)


def until_first_attempt(world, *deliveries):
    """Only `crm` is sent to."""
    world.routes["grant"] = ("crm",)
    for delivery in deliveries:
        send_until_answered(world, delivery)
    while not world.crm.requests:
        assert world.clock.seconds < 30 * MINUTE
        world.clock.sleep(1)


@story
def one_destination_fails_while_the_other_hangs_and_then_answers_late(world):
    world.crm.behave(FAILING, WELL)
    world.ledger.behave(HANGING, LATE, WELL)
    deliver(world, grant(2), grant(1))
    assert world.crm.taken() == world.ledger.taken() == [one["event_id"] for one in world.messages()]


@story
def a_destination_is_down_for_days_and_is_then_sent_what_it_missed(world):
    world.crm.behave(FAILING)
    until_first_attempt(world, grant(1))
    world.weather.outages.append(Outage("lambda"))  # So that the story is not all retries.
    world.clock.sleep(3 * DAY + 10 * MINUTE)
    world.settle()
    assert any("given_up_because" in item for item in world.notices.items.values())
    world.crm.behave(WELL)
    operate(world, send_what_was_missed("crm"))
    assert set(world.crm.taken()) == {FIRST}


@story
def an_event_is_erased_while_it_waits(world):
    world.crm.react = lambda message: FAILING if message["event_id"] == FIRST else WELL
    until_first_attempt(world, grant(1))
    erase_fully(world, grant(1).events[0])
    deliver(world, grant(2))
    assert world.crm.taken() == [SECOND]


@story
def a_waiting_event_is_replayed_and_then_skipped_and_is_sent_later(world):
    world.crm.react = lambda message: REFUSING if message["event_id"] == FIRST else WELL
    until_first_attempt(world, grant(1))
    world.clock.sleep(1)
    world.operate(lambda deployment: plan_replay(deployment, Selection((FIRST,))))
    while world.pending():
        world.clock.sleep(1)
    operate(world, skip(world, "crm", (FIRST, "grant")))
    deliver(world, grant(2))
    assert world.crm.taken() == [SECOND]
    world.crm.behave(WELL)
    operate(world, send_later("crm", (FIRST, "grant")))
    assert set(world.crm.taken()) == {FIRST, SECOND}


def an_event_goes_missing_from_the_archive(world):
    """Not among the stories, since it breaks the promise of the archive."""
    world.crm.behave(FAILING, WELL)
    until_first_attempt(world, grant(1))
    world.cloud.archive.objects.clear()
    world.clock.sleep(3 * DAY + MINUTE)
    assert given_up(world, "crm") == {(FIRST, "grant")}
