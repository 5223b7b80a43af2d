"""`events release` never sends backwards unflagged, leaves no award stuck, and reports what happened."""

import json

import pytest

from tests.promises.consumer import store
from tests.replay.steps import expire, flags, send_each, state_of

MISTAKE = "evt_AWD-7781_999999"


def release(run, mistake=999999):
    ran = run("events", "release", "AWD-7781", "--mistake", mistake, "--yes")
    assert ran.code == 0, ran.err


def erase(_app, run, event_id):
    assert run("events", "erase", event_id, "--yes").code == 0


def let_expire(app, _run, event_id):
    expire(app, event_id)


@pytest.mark.parametrize("remove", [erase, let_expire])
def test_the_watermark_goes_back_to_the_last_sound_event_even_if_that_is_gone(app, run, remove):
    send_each(app, 1, 5, 3)
    remove(app, run, "evt_AWD-7781_5")
    send_each(app, 999999, 6)
    release(run)
    assert flags(app.events()) == [(6, "")]


@pytest.mark.parametrize("remove", [erase, let_expire])
def test_an_echo_below_an_event_that_is_gone_is_still_withheld_after_a_release(app, run, remove):
    send_each(app, 5, 999999)
    remove(app, run, "evt_AWD-7781_5")
    release(run)
    assert flags(send_each(app, 4, 6)) == [(6, "")]


@pytest.mark.parametrize("remove", [erase, let_expire])
@pytest.mark.parametrize("named_by", [999999, MISTAKE], ids=["sequence", "id"])
def test_an_award_is_released_when_the_mistake_itself_is_gone(app, run, wait, remove, named_by):
    send_each(app, 5, 3, 999999, 6)
    wait(hours=1)
    remove(app, run, MISTAKE)
    release(run, named_by)
    assert flags(app.events() + send_each(app, 7)) == [(6, ""), (7, "")]


def test_a_mistake_that_comes_again_after_its_id_has_expired_is_released_again(app, run, wait):
    send_each(app, 5)
    for sequence in (6, 7):
        send_each(app, 999999, sequence)
        wait(hours=1)
        expire(app, MISTAKE)
        release(run)
        assert flags(app.events()) == [(sequence, "")]


def test_a_release_leaves_no_problem_where_the_newest_event_of_a_type_is_erased(app, run):
    send_each(app, 7, 999999)
    send_each(app, 2, 4, type="deadline_updated")
    run("events", "replay", "--state", "superseded", "--yes")
    app.events()
    erase(app, run, "evt_AWD-7781_4")
    release(run)
    assert flags(app.events()) == [(7, "replay")]
    assert app.problems() == {}


def test_an_award_is_released_after_a_change_of_order(app, run, redeploy):
    redeploy('order.by = "time"')
    send_each(app, 5, created="2025-03-05T00:00:00Z")
    redeploy()
    send_each(app, 9 * 10**18, 6, created="2025-03-06T00:00:00Z")
    release(run, 9 * 10**18)
    assert flags(app.events() + send_each(app, 4, 7)) == [(6, ""), (7, "")]


@pytest.mark.parametrize("mistakes", [(999999, 888888), (888888, 999999)], ids=["highest first", "lowest first"])
def test_two_mistakes_in_a_row_are_released_in_either_order(app, run, mistakes):
    send_each(app, 5, 888888, 999999, 6, 4)
    messages = []
    for mistake in mistakes:
        release(run, mistake)
        messages += app.events()
    messages += send_each(app, 7)
    assert [sequence for sequence, flag in flags(messages) if not flag] == [6, 7]


@pytest.fixture
def race(app, before_each_call):
    """Has the consumer give up on an event just before a command's first write to the inbox."""

    def race(message):
        def give_up(service, operation, request):
            if service == "dynamodb" and operation == "UpdateItem" and request["TableName"] == app.settings.inbox_table:
                before_each_call.remove(give_up)
                app.local.pump.sweep()

        ids = {"MessageGroupId": "group", "MessageDeduplicationId": "once"}
        url = app.settings.redrive_queue_url
        app.stack.aws.call("sqs", "SendMessage", QueueUrl=url, MessageBody=json.dumps(message), **ids)
        before_each_call.append(give_up)

    return race


def test_a_release_that_races_another_writer_reports_only_what_happened(app, run, race):
    race(send_each(app, 1, 999999, 2)[1])
    ran = run("events", "release", "AWD-7781", "--mistake", 999999, "--yes")
    is_retracted = state_of(run, MISTAKE) == "retracted"
    assert ("1 retracted" in ran.out) == is_retracted
    assert (ran.code == 0) == is_retracted
    assert (run("audit", MISTAKE, "--json").out.count('"RETRACTED"')) == is_retracted

    release(run)
    assert flags(app.events()) == [(2, "")]
    run("events", "replay", "--resource", "AWD-7781", "--yes")
    assert flags(app.events()) == [(1, "replay"), (2, "replay")]


def test_a_replay_that_races_another_writer_logs_only_what_happened(app, run, race):
    race(*send_each(app, 1))
    run("events", "replay", "evt_AWD-7781_1", "--yes")
    times_sent = len(app.events())
    assert run("audit", "evt_AWD-7781_1", "--json").out.count('"REPLAY_REQUESTED"') == times_sent


@pytest.mark.parametrize("has_the_mistake", [True, False])
def test_a_consumer_ends_on_the_last_state_whether_or_not_it_applied_the_mistake(app, run, redeploy, has_the_mistake):
    redeploy('order.late = "deliver"')
    messages = send_each(app, 5, 999999, 6, 9, 7)
    if not has_the_mistake:
        del messages[1]
    release(run)
    released = app.events()
    assert flags(released) == [(6, ""), (7, ""), (9, "")]
    assert store(messages + released).states["grant", "AWD-7781"] == "evt_AWD-7781_9"


def test_a_release_with_no_sound_event_of_the_type_says_what_to_remove_by_hand(app, run):
    send_each(app, 999999)
    ran = run("events", "release", "AWD-7781", "--mistake", 999999, "--yes")
    assert "remove it from the application by hand" in ran.out
