"""Which late events, dates and gaps are problems."""

import json
from datetime import timedelta

import pytest

from grant_webhook.attention.status import read_status
from grant_webhook.gate.times import iso, now
from grant_webhook.lookup.selection import Selection
from grant_webhook.replay.events import plan_replay
from grant_webhook.replay.release import plan_release
from tests.support import award

JUNE, JULY = "2026-06-01T00:00:00Z", "2026-07-01T00:00:00Z"


def test_a_restarted_sequence_is_a_problem_until_the_award_is_released(app, desk):
    desk.deliver(award(7, created=JUNE), award(1, created=JULY), award(2, created=JULY))
    problem = desk.problems()["grant/restarted"]
    assert problem.count == 2
    assert problem.command == "grant-webhook events release --source grant --restart AWD-7781"
    desk.carry_out(plan_release, "grant", "AWD-7781", restart=True)
    assert [message["sequence"] for message in app.events()] == [1, 2]
    assert desk.problems() == {}


def test_one_number_that_stands_out_is_named_as_a_mistake(desk):
    desk.deliver(award(1, created=JUNE), award(999999, created=JUNE), award(2, created=JULY))
    command = desk.problems()["grant/restarted"].command
    assert command == "grant-webhook events release --source grant --mistake 999999 AWD-7781"


@pytest.mark.parametrize("source", ["grant", "counted"], ids=["withholding", "flagging"])
def test_a_delayed_event_of_the_old_sequence_is_late_like_any_other_after_a_restart(app, desk, source):
    desk.deliver(award(7, created=JUNE), award(1, created=JULY), source=source)
    desk.carry_out(plan_release, source, "AWD-7781", restart=True)
    app.events()
    sent = []
    for body in (award(4, created=JUNE), award(2, created=JULY), award(5, created=JUNE)):
        app.send(body, source)
        sent += (message["sequence"] for message in app.events())
    assert (sent, desk.problems()) == ([4, 2, 5] if source == "counted" else [2], {})

    desk.deliver(award(6, created=JUNE, type="deadline_updated"), source=source)
    assert list(desk.problems()) == ([] if source == "counted" else ["grant/withheld"])


def test_a_lower_sequence_with_the_same_date_is_a_restart_if_it_comes_too_late_to_be_a_retry(app, desk):
    app.send(award(7, created=JUNE), at=now() - timedelta(days=17))
    app.events()
    desk.deliver(award(1, created=JUNE))
    assert list(desk.problems()) == ["grant/restarted"]


def test_sending_a_restarted_event_late_does_not_clear_it_since_the_award_is_still_frozen(app, desk):
    desk.deliver(award(7, created=JUNE), award(1, id="new", created=JULY))
    desk.carry_out(plan_replay, Selection(event_ids=("new",)))
    app.events()
    assert list(desk.problems()) == ["grant/restarted"]


def test_a_withheld_event_of_a_type_that_the_consumer_lacks_is_a_problem_until_it_is_sent(app, desk):
    desk.deliver(award(2), award(1, id="deadline", type="deadline_updated"))
    assert desk.problems()["grant/withheld"].event_ids == ("deadline",)
    desk.carry_out(plan_replay, Selection(event_ids=("deadline",)))
    app.events()
    assert desk.problems() == {}


def test_a_release_is_finished_though_the_newest_event_of_a_type_goes_out_late(app, desk):
    desk.deliver(award(5, type="deadline_updated"), award(1, id="first"))
    desk.carry_out(plan_replay, Selection(event_ids=("first",)))
    app.events()
    desk.deliver(award(999999), award(2))
    desk.carry_out(plan_release, "grant", "AWD-7781", "999999")
    assert [(message["sequence"], message["late"]) for message in app.events()] == [(2, True), (5, False)]
    assert desk.problems() == {}


def test_an_event_that_was_sent_late_does_not_make_an_earlier_one_an_echo(app, desk):
    desk.deliver(award(5, type="deadline_updated"), award(2, id="second"))
    desk.carry_out(plan_replay, Selection(event_ids=("second",)))
    app.events()
    desk.deliver(award(1, id="first"))
    assert desk.problems()["grant/withheld"].event_ids == ("first",)


def test_an_earlier_event_of_the_same_type_does_not_make_a_late_one_an_echo(desk):
    desk.deliver(award(1, type="deadline_updated"), award(3), award(2, type="deadline_updated"))
    assert list(desk.problems()) == ["grant/withheld"]


def test_a_date_in_the_future_does_not_hide_a_restart(desk):
    desk.deliver(award(7, created="2099-01-01T00:00:00Z"))
    desk.deliver(award(1, created=iso(now())))
    assert "grant/restarted" in desk.problems()


def test_a_gap_is_a_problem_until_it_is_filled_even_by_an_ignored_type(desk):
    desk.deliver(award(1), award(4), source="counted")
    assert "Missing: 2 numbers from 2 to 3" in desk.problems()["counted/gap"].sentence
    desk.deliver(award(2), source="counted")
    assert "Missing: 1 number from 2 to 3" in desk.problems()["counted/gap"].sentence
    desk.deliver(award(3, type="ping"), source="counted")
    assert desk.problems() == {}


def test_a_gap_before_a_mistaken_sequence_clears_when_that_is_retracted(desk):
    desk.deliver(award(1), award(10**15), source="counted")
    assert list(desk.problems()) == ["counted/gap"]
    desk.carry_out(plan_release, "counted", "AWD-7781", str(10**15))
    assert desk.problems() == {}


def test_a_held_event_is_a_problem_until_it_is_sent(app, desk):
    for action in ("removed", "added", "removed"):
        body = json.dumps({"action": action, "member": {"id": 1}, "repository": {"id": 2}}).encode()
        app.send(body, "code", headers={"X-GitHub-Event": "member"})
    app.events()
    desk.carry_out(plan_replay, Selection(event_ids=desk.problems()["code/held"].event_ids))
    assert [message["payload"]["action"] for message in app.events()] == ["removed"]
    assert desk.problems() == {}


def test_a_senders_text_is_neither_shell_nor_an_option_in_a_command(desk):
    desk.deliver(award(7, "--yes; rm", created=JUNE), award(1, "--yes; rm", created=JULY))
    assert desk.problems()["grant/restarted"].command.endswith("--restart -- '--yes; rm'")


def test_a_late_event_that_was_sent_and_a_date_in_the_future_are_counted_and_are_no_problem(desk):
    desk.deliver(award(2), award(1, type="deadline_updated"), source="counted")
    event = {"id": "EV1", "resource_type": "payments", "action": "paid", "links": {"payment": "PM1"}}
    desk.deliver({"events": [event | {"created_at": iso(now() + timedelta(days=3650))}]}, source="bank")
    report = read_status(desk.deployment)
    assert report.problems == []
    assert report.late_this_week == [("counted", "deadline_updated", 1)]
    assert report.future_dated_this_week == [("bank", "payments.paid", 1)]
