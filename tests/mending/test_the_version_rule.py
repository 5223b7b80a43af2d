"""An application that keeps the highest version ends right, after replays, corrections and outages."""

import pytest

from tests.mending.bodies import AWARD, days_ago, one_second_of_a_payment, update, updates
from tests.promises.consumer import store
from tests.support import award

PAID = {"pi_1": "pi_1 payment_intent.succeeded"}


def give_up(office):
    """Lets the three days pass in which a delivery is tried."""
    office.wait(days=4)
    office.wait(hours=1)
    office.wait(hours=1)


def test_a_replay_rebuilds_a_lost_table_where_two_events_share_a_second(office):
    office.receive(*one_second_of_a_payment(), source="stripe")
    office.queued.clear()
    office.do("events", "replay", "--source", "stripe")
    assert office.states() == PAID


def test_a_replay_corrects_the_rows_of_a_handler_that_has_been_mended(office):
    sent = office.receive(*(update(number, amount=number * 100) for number in range(1, 14)))
    office.queued[:] = [one | {"payload": {"amount": one["payload"]["amount"] * 100}} for one in sent]
    assert "13 sent" in office.do("events", "replay", "--source", "grant").out
    assert store(office.queued).ledger == {("grant", str(number)): str(number * 100) for number in range(1, 14)}


def test_a_destination_that_refused_the_second_event_of_a_second_catches_up(office, crm):
    created, succeeded = one_second_of_a_payment()
    office.receive(created, source="posted-stripe")
    crm.status = 400
    office.receive(succeeded, source="posted-stripe")
    give_up(office)
    crm.status = 204
    office.follow("posted-stripe/undelivered")
    assert office.states(crm.taken) == office.states() == PAID
    assert office.problems() == {}


def restart(office, crm):
    office.receive(*updates(1, 5, created=days_ago(9)), update(1, "anew"), source="posted")
    crm.status = 400
    office.follow("posted/restarted", "count again")
    return "anew"


def mistake(office, crm):
    office.receive(*updates(1, 999999, created=days_ago(9)), update(2), source="posted")
    crm.status = 400
    office.follow("posted/restarted", "by mistake")
    return "2"


def amendment(office, crm):
    office.receive(award(1, id="1", amount=100), award(1, id="1", amount=200), source="posted")
    crm.status = 400
    office.follow("posted/differs", "If it is")
    assert office.ledger() == {"1": "200"}
    return office.queued[-1]["event_id"]


@pytest.mark.parametrize("correct", [restart, mistake, amendment])
def test_a_destination_that_refused_a_correction_ends_as_the_queues_consumer_does(office, crm, correct):
    last = correct(office, crm)
    give_up(office)
    crm.status = 204
    office.follow("posted/undelivered")
    assert office.states(crm.taken) == office.states() == {AWARD: last}
    assert office.ledger(crm.taken) == office.ledger()
    assert office.problems() == {}


def test_a_retraction_with_nothing_after_it_brings_back_the_last_sound_state(office):
    office.receive(*updates(1, 2, 999999))
    office.do("events", "release", AWARD, "--mistake", "999999")
    assert office.states() == {AWARD: "2"}
    assert office.problems() == {}


def test_a_retracted_mistake_is_posted_no_more_and_holds_up_no_correction(office, crm):
    office.receive(update(1, created=days_ago(9)), source="posted")
    crm.status = 400
    office.receive(update(999999, created=days_ago(8)), update(2), source="posted")
    crm.status = 204
    crm.calls[:] = crm.calls[:1]
    office.do("events", "release", AWARD, "--mistake", "999999")
    assert crm.sequences == [1, 2]
    give_up(office)
    assert crm.sequences == [1, 2]
    assert office.problems() == {}


def test_what_waits_from_before_a_restart_is_still_posted(office, crm):
    crm.status = 400
    office.receive(*updates(4, 5, created=days_ago(9), amount=10), update(1, "anew", amount=20), source="posted")
    office.follow("posted/restarted", "count again")
    crm.status = 204
    office.wait(hours=1)
    office.wait(hours=1)
    assert office.states(crm.taken) == {AWARD: "anew"}
    assert office.ledger(crm.taken) == {"4": "10", "5": "10", "anew": "20"}
    assert office.problems() == {}


def test_a_payment_that_arrives_after_a_later_change_of_status_is_counted_once(office):
    payment = update(1, type="payment_made", amount=5000, currency="USD", created=days_ago(1))
    office.receive(update(2), payment, payment, source="payments")
    assert office.ledger() == {"1": "5000"}
    office.do("events", "replay", "--source", "payments")
    assert office.ledger() == {"1": "5000"}
    assert office.states() == {AWARD: "2"}
    assert office.problems() == {}


def test_an_older_version_is_sent_only_if_it_is_named_and_then_takes_the_place_of_the_newer(office, run):
    office.receive(*(award(1, id="1", amount=amount) for amount in (100, 200, 300)))
    office.follow("grant/differs", "If it is")
    assert office.problems() == {}
    office.do("events", "amend", "1")
    assert office.ledger() == {"1": "300"}

    older = run("events", "diff", "1", "--json").json[0]["version"]
    assert "OLDER" in office.do("events", "amend", "1", "--version", older).out
    assert office.ledger() == {"1": "200"}
    office.do("events", "amend", "1")
    assert office.ledger() == {"1": "300"}


def test_a_lost_ledger_is_rebuilt_across_two_restarts_by_one_replay(office):
    office.receive(*updates(1, 2, 3, created=days_ago(9), amount=1))
    for run, age in (("second-", 5), ("third-", 0)):
        office.receive(*updates(1, 2, prefix=run, created=days_ago(age), amount=1))
        office.follow("grant/restarted", "count again")
    office.queued.clear()
    office.do("events", "replay", "--source", "grant")
    assert len(office.ledger()) == 7
    assert office.states() == {AWARD: "third-2"}


def test_a_retraction_brings_back_an_amendment_and_not_what_it_amended(office):
    office.receive(*(award(1, id="1", amount=amount) for amount in (100, 200)))
    office.follow("grant/differs", "If it is")
    (amended,) = office.states().values()
    office.receive(update(999999))
    office.do("events", "release", AWARD, "--mistake", "999999")
    office.do("events", "replay", "--source", "grant")
    assert (office.states(), office.ledger()) == ({AWARD: amended}, {"1": "200"})
