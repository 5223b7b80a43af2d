"""A resource that is stuck is reported, and the problem's own command frees it."""

from contextlib import suppress
from itertools import count

from tests.mending.bodies import AWARD, days_ago, update, updates
from tests.model.sdk import Killed


def test_six_hundred_withheld_events_are_counted_whole_and_one_command_sends_them(app, office):
    app.send(update(601))
    office.wait(minutes=1)
    for number in range(1, 601):
        app.send(update(number, type="deadline_updated", created=days_ago(1), amount=1))
    office.wait(minutes=1)
    assert {name: problem["count"] for name, problem in office.problems().items()} == {"grant/withheld": 600}
    office.follow("grant/withheld")
    assert len(office.ledger()) == 600
    assert office.states() == {AWARD: "601"}
    assert office.problems() == {}


def missing(office):
    return office.problems()["counted/gap"]["sentence"].partition("Missing: ")[2].partition(".")[0]


def test_a_gap_after_a_restart_is_not_filled_by_the_old_sequence(office):
    office.receive(*updates(1, 2, 3, 4, 5, created=days_ago(9)), update(1, "anew-1"), source="counted")
    office.follow("counted/restarted", "count again")
    office.receive(update(4, "anew-4"), source="counted")
    assert missing(office) == "2 numbers from 2 to 3"


def test_a_gap_before_a_restart_is_not_filled_by_the_new_sequence(office):
    office.receive(*updates(1, 2, 4, created=days_ago(9)), update(1, "anew-1"), source="counted")
    office.follow("counted/restarted", "count again")
    office.receive(*updates(2, 3, prefix="anew-"), source="counted")
    assert office.states() == {AWARD: "anew-3"}
    assert missing(office) == "3"


def test_a_restart_is_reported_where_every_event_of_an_award_has_one_date(office):
    date = days_ago(30)
    office.receive(*updates(1, 2, 3, created=date))
    office.wait(days=10)
    office.receive(*updates(1, 2, prefix="anew-", created=date))
    assert list(office.problems()) == ["grant/restarted"]
    office.follow("grant/restarted", "count again")
    assert office.states() == {AWARD: "anew-2"}
    assert office.problems() == {}


def test_an_undated_straggler_counts_as_new_until_it_is_retracted(office):
    office.receive(*updates(1, 2, 3, 4, 5), source="undated")
    office.wait(days=20)
    office.receive(*updates(1, 2, prefix="anew-"), update(6), source="undated")
    office.follow("undated/restarted", "count again")
    office.receive(update(3, "anew-3"), source="undated")
    assert {"anew-1", "anew-2"} <= {message["event_id"] for message in office.queued}
    assert office.states() == {AWARD: "6"}
    office.follow("undated/restarted", "sequence 6 by mistake")
    assert (office.states(), office.problems()) == ({AWARD: "anew-3"}, {})


def test_wherever_a_release_is_killed_the_problem_stays_until_its_command_has_finished_the_job(office, run):
    def kill(*_):
        if next(calls) >= fatal_call:
            raise Killed

    for fatal_call in count():
        name = f"AWD-{fatal_call}"
        office.receive(*updates(1, 2, 3, 4, prefix=f"{name}-old-", award_id=name), source="undated")
        office.wait(days=20)
        office.receive(*updates(3, 1, 2, prefix=f"{name}-", award_id=name), source="undated")
        (command,), calls, was_killed = office.advice("undated/restarted", "count again"), count(), True
        office.before_each_call.append(kill)
        with suppress(Killed):
            was_killed = run(*command, "--yes").code
        office.before_each_call.clear()
        office.wait(minutes=1)
        if office.problems():
            office.follow("undated/restarted")
        assert (office.states()[name], office.problems()) == (f"{name}-3", {}), fatal_call
        if not was_killed:
            break
    assert fatal_call > 15


def test_a_resend_that_fills_a_gap_is_no_restart_though_it_is_dated_now(office):
    office.receive(*updates(1, 2, 4, created=days_ago(2), amount=10), source="counted")
    assert missing(office) == "3"
    office.receive(update(3, amount=10), source="counted")
    assert list(office.problems()) == ["counted/withheld"]
    office.follow("counted/withheld")
    assert office.states() == {AWARD: "4"}
    assert sorted(office.ledger()) == ["1", "2", "3", "4"]
    assert office.problems() == {}


def test_the_answer_that_an_event_was_only_late_closes_the_problem_and_undoes_nothing(office):
    office.receive(*updates(1, 2, 3, created=days_ago(5)), update(2, "late", amount=10))
    office.follow("grant/restarted", "only late")
    assert (office.states(), office.ledger()) == ({AWARD: "3"}, {"late": "10"})
    assert office.problems() == {}
