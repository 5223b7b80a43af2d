"""A known id that comes again with other content."""

import json

import pytest
import time_machine

from grant_webhook.lookup.changes import Change, versions
from grant_webhook.operations.errors import Failure
from grant_webhook.operations.plan import Effect
from grant_webhook.replay.amend import plan_amend
from tests.attention.test_rejections import payments
from tests.support import award


def gift(**fields):
    return award(id="gift", **fields)


def test_the_difference_names_each_field_with_both_values(desk):
    desk.deliver(gift(terms={"amount": 500, "to": ["a"]}, note="x"), gift(terms={"amount": "500", "to": ["a", "é"]}))
    (version,) = versions(desk.deployment, "gift")
    assert version.changes == [
        Change("note", '"x"', None),
        Change("terms.amount", "500", '"500"'),
        Change("terms.to.1", None, '"é"'),
    ]


def test_a_digit_that_a_float_would_lose_is_a_difference(desk):
    desk.deliver(*(gift()[:-1] + b', "amount": 0.1000000000000000%d}' % digit for digit in (1, 2)))
    assert list(desk.problems()) == ["grant/differs"]


def test_other_spacing_and_order_of_keys_are_no_difference(desk):
    desk.deliver(gift(), json.dumps(json.loads(gift()), indent=2, sort_keys=True).encode())
    assert desk.problems() == {}


def test_the_same_event_in_another_batch_is_no_difference(desk):
    desk.deliver(payments([1, 2]), payments([2, 3]), source="bank")
    assert desk.problems() == {}


def test_an_amendment_has_an_id_of_its_own_names_its_event_and_is_not_late(app, desk):
    desk.deliver(gift(amount=500), gift(amount=5000))
    assert desk.problems()["grant/differs"].command == "grant-webhook events amend --source grant gift"
    assert [step.effect for step in desk.carry_out(plan_amend, "gift")] == [Effect.SENT]
    (message,) = app.events()
    assert message["event_id"].startswith("gift:amended-")
    assert message["amends"] == "gift"
    assert message["payload"]["amount"] == 5000
    assert not message["late"]
    assert desk.problems() == {}


def test_a_retry_of_a_version_that_was_sent_on_is_not_reported_or_sent_again(app, desk):
    desk.deliver(gift(amount=500), gift(amount=5000, attempt=1))
    desk.carry_out(plan_amend, "gift")
    app.events()
    desk.deliver(gift(amount=5000, attempt=2))
    assert desk.problems() == {}
    assert plan_amend(desk.deployment, "gift").steps == ()


def test_sending_the_newest_version_settles_the_older_but_not_the_other_way_round(app, desk):
    desk.deliver(*(gift(amount=amount) for amount in (1, 2, 3, 4)))
    desk.carry_out(plan_amend, "gift", version=versions(desk.deployment, "gift")[0].id)
    assert desk.problems()["grant/differs"].count == 2
    desk.carry_out(plan_amend, "gift")
    assert [message["payload"]["amount"] for message in app.events()] == [2, 4]
    assert desk.problems() == {}


def test_versions_that_arrive_in_one_millisecond_keep_their_order(app, desk):
    with time_machine.travel(app.stack.now(), tick=False):
        desk.deliver(*(gift(amount=amount) for amount in range(8)))
    assert [one.changes[0].after for one in versions(desk.deployment, "gift")] == list("1234567")


def test_an_amendment_behind_a_later_event_is_sent_flagged_and_the_preview_says_so(app, desk):
    desk.deliver(gift(amount=500), award(4), gift(amount=5000))
    assert [step.effect for step in desk.carry_out(plan_amend, "gift")] == [Effect.SENT_LATE]
    assert [message["late"] for message in app.events()] == [True]


def test_an_amendment_from_a_batch_carries_only_its_own_event(app, desk):
    changed = json.loads(payments([1, 2]))
    changed["events"][0]["amount"] = 7
    desk.deliver(payments([1, 2]), changed, source="bank")
    (step,) = desk.carry_out(plan_amend, changed["events"][0]["id"])
    assert app.entry(step.event_id, "bank").content.envelope is None
    assert [message["payload"] for message in app.events()] == changed["events"][:1]


def test_a_signed_delivery_after_its_imported_row_is_a_problem_only_if_it_differs_in_meaning(desk, run, tmp_path):
    rows = [json.loads(award(number, amount="500.00")) for number in (1, 2)]
    (tmp_path / "export.json").write_text(json.dumps(rows))
    assert run("events", "import", "grant", tmp_path / "export.json", "--yes").code == 0
    desk.deliver(award(1, amount=500, note="not in the file"), award(2, amount=5000))
    assert desk.problems()["grant/differs"].event_ids == ("evt_AWD-7781_2",)
    assert versions(desk.deployment, "evt_AWD-7781_2")[0].changes == [Change("amount", '"500.00"', "5000")]


def test_an_erased_event_has_no_versions_left_to_report(desk, run):
    desk.deliver(gift(amount=500), gift(amount=5000))
    run("events", "erase", "gift", "--even-undelivered", "--yes")
    assert desk.problems() == {}
    with pytest.raises(Failure, match="No delivery has come"):
        plan_amend(desk.deployment, "gift")


def test_the_newest_version_is_the_last_to_arrive_even_if_it_came_before(app, run):
    for amount in (10, 20, 30, 20):
        app.send(gift(amount=amount))
    app.events()
    run("events", "amend", "gift", "--yes")
    assert [message["payload"]["amount"] for message in app.events()] == [20]


def test_a_change_that_is_taken_back_after_its_amendment_is_reported_and_can_be_sent(app, run):
    for amount in (100, 200):
        app.send(gift(amount=amount))
    app.events()
    run("events", "amend", "gift", "--yes")
    app.events()
    app.send(gift(amount=100))
    assert [problem["id"] for problem in run("problems", "list", "--json").json] == ["grant/differs"]
    run("events", "amend", "gift", "--yes")
    assert [message["payload"]["amount"] for message in app.events()] == [100]
    assert run("problems", "list", "--json").json == []
