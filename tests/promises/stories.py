"""One short story for each flow. Each must end the same way, whichever one call fails on the way."""

from grant_webhook.aws.connection import AwsError
from grant_webhook.events.lifecycle import State
from tests.model.clock import DAY, MINUTE
from tests.model.weather import Outage
from tests.promises.consumer import store
from tests.promises.deliveries import (
    BANK_EPOCH,
    MISTAKE,
    batch,
    forgery,
    grant,
    malformed,
    paying,
    payment,
    plan,
    plans,
)
from tests.promises.runbook import erase, learn_the_new_secrets, open_findings, release, replay_events, replay_letters
from tests.promises.traffic import send_until_answered

STORIES = []
TWO_SWEEPS = 11 * MINUTE


def story(function):
    STORIES.append(function)
    return function


def deliver(world, *deliveries):
    for delivery in deliveries:
        assert send_until_answered(world, delivery) < 300
    world.settle()


def operate(world, command):
    """An operator whose command breaks off runs it again. That may replay an event once more."""
    if not world.operate(command).has_ended_well:
        world.settle()
        assert world.operate(command).has_ended_well
    world.settle()


def erase_fully(world, event, by_text=False):
    if not erase(world, event, by_text):
        world.clock.sleep(2 * MINUTE)  # Until the dead-letter queue shows again what the first run hid.
        assert erase(world, event, by_text)
    world.settle()


def poison(world, text, code="InvalidMessageContents"):
    """SQS refuses every event that holds this text. Returns the cure."""

    def refuse(call):
        if "MessageGroupId" in call.request and text in call.request["MessageBody"]:
            raise AwsError(call.service, call.operation, code)

    world.on_call.append(refuse)
    return lambda: world.on_call.remove(refuse)


def letters(world):
    return sorted(key.split("/")[2] for key in world.cloud.letters.objects if key.startswith(("auth", "unver")))


@story
def events_out_of_order(world):
    deliver(world, grant(3), grant(2))
    deliver(world, grant(1))
    assert world.flags("evt_AWD-1_3") == [""]
    assert world.states()["evt_AWD-1_1"] == "superseded"


@story
def a_late_event_that_is_flagged(world):
    deliver(world, grant(2, source="flagging"))
    deliver(world, grant(1, source="flagging"))
    assert world.flags("evt_AWD-1_1") == ["late"]


@story
def copies_that_race_and_one_that_differs(world):
    for _ in range(3):
        world.clock.spawn(send_until_answered, world, grant(1))
    deliver(world, grant(1, note="changed"))
    assert world.flags("evt_AWD-1_1") == [""]


@story
def an_ignored_event_and_its_correction(world):
    deliver(world, grant(1, ignored=True), grant(1))
    assert world.flags("evt_AWD-1_1") == [""]


@story
def a_batch_with_a_tie_a_large_event_and_a_broken_one(world):
    events = payment("a", 1), payment("b", 1), payment("c", 1, None, pad="x" * 70_000)
    deliver(world, batch(*events, unsound=[{}]))
    assert [world.flags(name) for name in "abc"] == [[""]] * 3
    assert "ERR_CONTRACT_VIOLATION" in letters(world)


@story
def a_body_too_large_for_the_queue(world):
    deliver(world, grant(1, pad="x" * 1024 * 1024))
    assert world.flags("evt_AWD-1_1") == [""]


@story
def an_authentic_body_that_is_malformed(world):
    assert [send_until_answered(world, malformed()) for _ in range(2)] == [400, 400]
    assert letters(world).count("ERR_MALFORMED_JSON") == 1
    assert len(world.cloud.archive.objects) == 1


@story
def a_forgery(world):
    assert send_until_answered(world, forgery()) == 401
    assert not world.cloud.archive.objects


@story
def a_delivery_that_is_shed_and_replayed(world):
    world.weather.outages.append(Outage("dynamodb"))
    assert send_until_answered(world, grant(1), waits=[MINUTE]) is None
    world.settle()
    operate(world, replay_letters(reason="ERR_UNAVAILABLE"))
    assert world.flags("evt_AWD-1_1") == [""]
    assert letters(world) == []


@story
def a_stream_record_that_never_comes(world):
    world.weather.outages.append(Outage("streams"))
    send_until_answered(world, grant(1))
    world.clock.sleep(TWO_SWEEPS)
    assert world.flags("evt_AWD-1_1") == [""]


@story
def a_replay_and_a_release(world):
    deliver(world, grant(2))
    deliver(world, grant(1))
    operate(world, replay_events(event_ids=("evt_AWD-1_2",)))
    operate(world, replay_events(source="grant", resource="AWD-1", states=(State.SUPERSEDED,)))
    assert world.flags("evt_AWD-1_2")[:2] == ["", "replay"]
    assert world.flags("evt_AWD-1_1") == ["late replay"]


@story
def a_mistaken_sequence_that_is_taken_back(world):
    deliver(world, grant(MISTAKE))
    deliver(world, grant(1))
    operate(world, release("grant", "AWD-1"))
    assert world.flags("evt_AWD-1_1") == [""]


@story
def a_mistaken_payment_and_an_erased_one_in_a_ledger(world):
    erased, mistaken = (grant(number, **paying(number, "AWD-1")) for number in (1, MISTAKE))
    deliver(world, erased, mistaken)
    erase_fully(world, erased.events[0])
    operate(world, release("grant", "AWD-1"))
    assert sum(store(world.messages()).entries.values()) == 100


@story
def an_event_that_fails_twice_and_is_then_cured(world):
    cure = poison(world, "evt_AWD-1_1")
    deliver(world, grant(1))
    operate(world, replay_letters(reason="ERR_PUBLISH_FAILED"))
    assert world.states() == {"evt_AWD-1_1": "failed"}
    assert "ERR_PUBLISH_FAILED" in letters(world)
    cure()
    operate(world, replay_letters(reason="ERR_PUBLISH_FAILED"))
    assert world.flags("evt_AWD-1_1") == [""]


@story
def a_message_that_the_consumer_gives_up_on(world):
    deliver(world, grant(1))
    world.cloud.events.give_up_on(world.cloud.events.accepted[0])
    world.clock.sleep(TWO_SWEEPS)
    assert world.states() == {"evt_AWD-1_1": "abandoned"}
    assert world.cloud.redrive.groups == {}
    operate(world, replay_events(event_ids=("evt_AWD-1_1",)))
    assert world.flags("evt_AWD-1_1")[:2] == ["", "replay"]


@story
def a_state_that_returns(world):
    history = ["paused", "active", "paused"]
    for change, status in enumerate(history):
        deliver(world, plan(status, change))
    assert [message["payload"]["status"] for message in world.messages()] == history


@story
def a_state_that_is_sent_twice(world):
    deliver(world, plan("paused", 0))
    world.clock.sleep(MINUTE)
    deliver(world, plan("paused", 0))
    assert len(world.messages()) == 1


@story
def a_large_batch_with_a_later_event_close_behind_it(world):
    world.shrink_batches(in_a_reply=1, a_step=1)
    send_until_answered(world, batch(payment("second", 2), payment("first", 1), unsound=[{}]))
    deliver(world, batch(payment("last", 3)))
    assert [message["event_id"] for message in world.messages()] == ["first", "second", "last"]
    assert set(letters(world)) <= {"ERR_CONTRACT_VIOLATION", "ERR_UNAVAILABLE"}


@story
def a_large_batch_of_a_state_that_stays_and_then_changes(world):
    world.shrink_batches(in_a_reply=2, a_step=2)
    deliver(world, plans(plan("active", 0), plan("active", 0), plan("paused", 1)))
    assert [message["payload"]["status"] for message in world.messages()] == ["active", "paused"]


@story
def a_time_in_the_future(world):
    deliver(world, batch(payment("future", 3653 * DAY)))
    deliver(world, batch(payment("next", int(world.clock.now().timestamp()) - BANK_EPOCH)))
    assert world.flags("next") == [""]


@story
def a_change_of_order(world):
    deliver(world, grant(7, source="changing"))
    world.redeploy("changing", 'order.by = "time"')
    deliver(world, grant(4, source="changing"), grant(8, source="changing"))
    assert [message["sequence"] for message in world.messages()] == [7, 8]


@story
def retries_with_a_credential_during_an_early_rotation(world):
    world.rotated["bank"] = "rotated early"
    for _ in range(2):
        assert send_until_answered(world, batch(payment("a", 1, access_code="1234"))) == 401
    learn_the_new_secrets(world)
    operate(world, replay_letters())
    assert world.flags("a") == [""]


@story
def a_sender_whose_clock_is_wrong(world):
    assert send_until_answered(world, grant(1)._replace(clock_behind=10 * MINUTE)) == 401
    operate(world, replay_letters(allow_stale=True))
    assert world.flags("evt_AWD-1_1") == [""]


@story
def an_erasure_by_id_from_a_batch_and_a_dead_letter(world):
    erased = payment("erased", 1, None, pad="x" * 70_000)
    deliver(world, batch(erased, payment("kept", 1, None), unsound=[{}]))
    erase_fully(world, erased)
    assert world.states()["erased"] == "erased"
    assert "ERR_CONTRACT_VIOLATION" in letters(world)


@story
def an_erasure_by_text_and_a_resend(world):
    first = grant(1)
    deliver(world, first)
    erase_fully(world, first.events[0], by_text=True)
    deliver(world, grant(1, note="changed", pad="x" * 310_000))
    assert world.states() == {"evt_AWD-1_1": "erased"}


@story
def an_erasure_of_an_event_that_is_being_published(world):
    first = grant(1)
    send_until_answered(world, first)
    world.clock.sleep(world.blueprint.settings.reorder_window_seconds)
    erase_fully(world, first.events[0])
    assert world.states() == {"evt_AWD-1_1": "erased"}


def problems_that_the_monitor_mails_and_later_clears(world):
    """The monitor makes too many reads to fail each, so this is not among STORIES."""

    def monitor():
        assert world.monitor().has_ended_well or world.monitor().has_ended_well

    deliver(world, grant(1), grant(1, amount=2), plan("paused", 0), plan("active", 1))
    deliver(world, grant(5), grant(6, type="payment_made"))
    deliver(world, grant(4))
    world.rotated["plans"] = "rotated early"
    assert send_until_answered(world, plan("paused", 2)) == 401
    assert send_until_answered(world, malformed()) == 400
    monitor()
    assert any("plans" in mail for mail in world.cloud.mail)
    mailed = len(world.cloud.mail)
    learn_the_new_secrets(world)
    operate(world, replay_letters())
    monitor()
    assert len(world.cloud.mail) == mailed
    assert "plans" not in {finding.source for finding in open_findings(world)}
