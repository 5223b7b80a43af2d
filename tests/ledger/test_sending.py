"""An entry reaches the application, or somebody is told why not."""

import json
import sqlite3
from contextlib import closing

import pytest

from grant_webhook.consumer import read_message
from grant_webhook.lambdas import wiring
from tests.ledger.conftest import nets
from tests.ledger.months import DONOR, charge, payment, paypal, status, stripe
from tests.mending.bodies import stripe as stripe_event
from tests.promises.consumer import keep_state, store
from tests.support import code_blocks

MISTAKE = 999999
BY_PAYMENT = 'money.id = "payment"\nmoney.refunded = ["refunded", "`0`"]'


def test_a_message_has_its_entry_in_exact_numbers_and_in_the_stacks_zone(app, in_los_angeles):
    app.send(json.dumps(stripe("charge.refunded", 4, charge("ch_1", 3, 150000, 30000))).encode(), "stripe")
    app.local.pump.settle()
    (body,) = app.local.take(app.settings.events_queue_url)
    entry = '{"id":"ch_1","date":"2026-06-03T02:30:00-07:00","currency":"USD","amount":1500.00,"refunded":300.00'
    assert f'"money":{entry},"net":1200.00}}' in body
    assert repr(read_message(body).money.net) == "Decimal('1200.00')"


def test_a_late_payment_reaches_the_ledger_with_no_setting_and_its_id_never_expires(office, app):
    office.receive(status(2), payment(1, 5000))
    assert (nets(office.queued), office.queued[-1]["late"], office.problems()) == ({"p1": 5000}, True, {})
    assert [item["event_id"]["S"] for item in app.items() if "expires_at" in item] == ["s2"]


def test_money_costs_an_event_no_more_calls(office):
    def calls(body):
        made = []
        office.before_each_call[:] = [lambda *call: made.append(call[:2])]
        office.receive(body)
        return sorted(made)

    for pad in ("", "x" * 400_000):
        name = str(len(pad))
        assert calls(payment(1, 5, award_id=f"A{name}", id=f"a{name}", pad=pad)) == calls(
            status(1, f"B{name}", id=f"b{name}", pad=pad)
        )


def test_an_amount_that_cannot_be_had_is_a_problem_until_a_mended_rule_is_replayed(office):
    office.describe("grant", 'money.amount = "total"')
    (message,) = office.receive(payment(1, 4321, donor=DONOR))
    assert "money" not in message
    assert "money.amount found no value" in office.monitor()[0]
    office.follow("grant/money")
    assert list(office.problems()) == ["grant/money"]

    office._sources_file.write_text(office._sources_file.read_text().replace('"total"', '"amount"'))
    wiring.forget()
    office.follow("grant/money")
    assert (nets(office.queued), office.problems()) == ({"p1": 4321}, {})


def test_a_dismissed_amount_stays_dismissed_through_a_replay(office):
    office.receive(payment(1, "TBD"))
    office.follow("grant/money", "another way")
    office.do("events", "replay", "--since", "1d")
    assert office.problems() == {}


def test_a_corrected_resend_closes_the_problem(office, books):
    office.receive(payment(1, "TBD"), payment(1, 90))
    office.follow("grant/differs", "If it is")
    assert (nets(office.queued), office.problems(), books().named("could not")) == ({"p1": 90}, {}, [])


def test_a_time_zone_that_does_not_exist_holds_up_no_event(office, monkeypatch):
    monkeypatch.setenv("WEBHOOK_TIME_ZONE", "America/Boston")
    wiring.forget()
    assert [one["event_id"] for one in office.receive(payment(1, 5))] == ["p1"]
    assert "TimeZone" in office.problems()["grant/money"]["sentence"]


def test_an_entry_that_is_dated_far_ahead_goes_out_and_is_reported(office, books):
    office.receive(payment(1, 5, created="2099-01-01"))
    assert nets(office.queued) == {"p1": 5}
    assert books("--occurred-since", "2099-01-01").named("Open problems") == ["grant/money"]


@pytest.mark.parametrize("reaches", ["--to crm", ""])
def test_a_mended_rule_reaches_a_destination_where_the_old_entry_still_waits(office, crm, reaches):
    office.describe("grant", 'to = ["crm"]')
    crm.status = 500
    office.receive(payment(1, 500))
    crm.status = 200
    office.describe("grant", "money.unit = \"'0.01'\"")
    office.do("events", "replay", "p1", *reaches.split())
    office.wait(hours=1), office.wait(hours=1)
    assert crm.taken[-1]["money"]["net"] == 5


@pytest.mark.parametrize(
    ("change", "net"), [({"amount": 550}, 550), ({"payment": "other"}, 500), ({"type": "deadline_updated"}, 0)]
)
def test_an_amendment_keeps_its_originals_entry(office, books, change, net):
    office.describe("grant", BY_PAYMENT)
    office.receive(payment(1, 500, payment="first"), payment(1, **{"amount": 500, "payment": "first"} | change))
    office.follow("grant/differs", "If it is")
    assert nets(office.queued) == books().nets == {"first": net}


@pytest.mark.parametrize("to", [(), ("--to", "crm"), ("--to", "queue")])
def test_a_replay_makes_a_ledger_whole_after_an_erasure(office, crm, app, to):
    office.describe("grant", 'to = ["crm", "queue"]')
    first, _ = office.receive(payment(1, 2700, donor=DONOR), payment(2, 50))
    assert "KEEPS that p1 of 2026-06-01T09:30:00+00:00 stands at 2,700.00 USD" in office.do("events", "erase", "p1").out
    for _ in range(2):
        office.queued.clear()
        before = len(crm.taken)
        office.do("events", "replay", "--since", "1d", *to)
        got = {"crm": crm.taken[before:], "queue": office.queued}
        assert [name for name in got if got[name]] == list(to[1:] or got)
        messages = got[to[1] if to else "queue"]
        assert (nets(messages), len(messages)) == ({"p1": 2700, "p2": 50}, 2)
        (entry,) = (one for one in messages if one["event_type"] == "ledger_entry")
        assert (entry["payload"], entry["version"], entry["replay"]) == ({}, first["version"], True)
    assert DONOR not in app.everything_stored()
    assert office.receive(payment(3, 1))[0]["late"] is False


def test_a_replay_by_date_has_the_entries_from_before_a_restart(office, books):
    office.receive(payment(1, 100), payment(5, 200), payment(1, 400, day=20, id="anew"))
    office.do("events", "release", "AWD-1", "--restart")
    office.queued.clear()
    office.do("events", "replay", "--since", "1d")
    assert nets(office.queued) == books().nets == {"p1": 100, "p5": 200, "anew": 400}
    assert office.states() == {"AWD-1": "anew"}


def test_a_mistake_leaves_the_ledger_and_the_preview_says_by_how_much(office, run, books):
    office.receive(payment(1, 30), payment(2, 5), payment(MISTAKE, 77777), status(3))
    release = "events", "release", "AWD-1", "--mistake", MISTAKE
    assert "the ledger's total changes by -77,777.00 USD" in run(*release, "--dry-run").out
    office.do(*release)
    assert nets(office.queued) == books().nets == {"p1": 30, "p2": 5, f"p{MISTAKE}": 0}
    assert (office.states(), office.problems()) == ({"AWD-1": "s3"}, {})
    sent = len(office.queued)
    office.do(*release)
    assert len(office.queued) == sent
    assert office.receive(status(4))[0]["late"] is False


def test_after_a_mistake_an_entry_stands_as_its_last_sound_event_left_it_whatever_comes_late(office, books):
    office.describe("grant", BY_PAYMENT)
    office.receive(payment(1, 100, payment="a"), payment(3, 100, payment="a", refunded=40), payment(4, 7, payment="b"))
    office.receive(payment(MISTAKE, 100, payment="a", refunded=100))
    assert "changes by +60.00 USD" in office.do("events", "release", "AWD-1", "--mistake", MISTAKE).out
    office.receive(payment(2, 100, payment="a", refunded=10))
    assert nets(office.queued) == books().nets == {"a": 60, "b": 7}
    assert [row["event_id"] for row in books().rows] == ["p3", "p4"]

    office.receive(payment(MISTAKE - 1, 1, payment="b"))
    office.do("events", "release", "AWD-1", "--mistake", MISTAKE - 1)
    office.describe("grant", "money.unit = \"'10'\"")
    office.do("events", "replay", "--since", "1d")
    assert books().nets == {"a": 600, "b": 70} == {name: net for (_, name), net in store(office.queued).entries.items()}


def test_an_erased_mistake_does_not_come_back(office, books):
    office.receive(payment(1, 30), payment(MISTAKE, 77777))
    office.do("events", "release", "AWD-1", "--mistake", MISTAKE)
    office.do("events", "erase", f"p{MISTAKE}")
    office.queued.clear()
    office.do("events", "replay", "--since", "1d")
    assert sum(nets(office.queued).values()) == sum(books().nets.values()) == 30


def test_a_row_from_before_the_table_had_versions_is_updated(app):
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE awards (source, award, event_id, status, PRIMARY KEY (source, award))")
        database.execute("INSERT INTO awards VALUES ('grant', 'AWD-1', 'old', 'approved')")
        database.execute("ALTER TABLE awards ADD COLUMN version TEXT")
        app.send(status(2, status="paid"))
        app.local.pump.settle()
        keep_state(database, read_message(app.local.take(app.settings.events_queue_url)[0]))
        assert database.execute("SELECT event_id, status FROM awards").fetchall() == [("s2", "paid")]


def test_a_subscription_ends_active_when_its_trial_ends_in_the_same_second(office):
    steps = (
        stripe_event(f"customer.subscription.{step}", "sub_1", at=1780479000) for step in ("updated", "trial_will_end")
    )
    office.receive(*steps, source="stripe")
    assert office.states() == {"sub_1": "sub_1 customer.subscription.updated"}


@pytest.mark.parametrize(("amount", "is_posted"), [("25.00", False), ("1000.00", True)])
def test_the_manuals_filter_compares_paypals_text_as_an_amount(run, sources_file, tmp_path, amount, is_posted):
    (recipe,) = (text for text in code_blocks("docs/delivering.md", "toml") if "!replay" in text)
    sources_file.write_text(recipe.replace("stripe", "paypal"))
    (tmp_path / "gift.json").write_text(json.dumps(paypal("PAYMENT.CAPTURE.COMPLETED", 1, "C1", amount)))
    assert (f"A large gift: {amount} USD" in run("check", "--sample", "gift.json").out) == is_posted


def test_a_mistake_that_was_erased_first_leaves_the_ledger_for_good(office, books):
    office.receive(payment(1, 30), payment(MISTAKE, 77777))
    office.do("events", "erase", f"p{MISTAKE}")
    assert "changes by -77,777.00 USD" in office.do("events", "release", "AWD-1", "--mistake", MISTAKE).out
    office.receive(payment(MISTAKE - 1, 5))
    office.do("events", "release", "AWD-1", "--mistake", MISTAKE - 1)
    assert sum(nets(office.queued).values()) == sum(books().nets.values()) == 30
