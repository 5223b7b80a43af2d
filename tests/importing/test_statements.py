"""A statement is compared with the ledger entry by entry, and mends it."""

import json
from decimal import Decimal
from pathlib import Path
from random import Random

import pytest

from grant_webhook.gate.times import now
from tests.ledger.conftest import books, export, nets, office, presets, sources_file  # noqa: F401
from tests.ledger.months import DONOR, at, charge, dispute, donation, payment, stripe

# ruff: noqa: F811 - the fixtures above

HEADING = "id,Created date (UTC),Amount,Amount Refunded,Currency,Captured,Mode,Status,Customer Email"
JULY = "--as-of", "2026-07-01"
PORTAL = "--column", "Payment=money.id", "--column", "Paid on=money.date", "--column", "Sum=money.amount"
PORTAL += "--set", "money.currency=USD"


def row(name, day, amount, refunded="0.00", currency="usd", status="Paid", captured="true", mode="Live", email=""):
    return f'{name},{at(day):%Y-%m-%d %H:%M:%S},"{amount}","{refunded}",{currency},{captured},{mode},{status},{email}'


@pytest.fixture
def bring(run, office):
    def bring(rows, *options, source="stripe", heading=HEADING):
        Path("statement.csv").write_text("\n".join([heading, *rows]))
        ran = run("events", "import", source, "statement.csv", *options, *["--yes"] * ("--dry-run" not in options))
        office.wait(minutes=1)
        return ran

    return bring


@pytest.fixture
def findings(bring):
    def findings(rows, *options, **file):
        lines = bring(rows, *options, "--dry-run", "--json", **file).json
        return {line["id"] or line["row"]: line["finding"] for line in lines}

    return findings


def give(office, name, day, cents, refunded=0, on=None, **fields):
    event = stripe(
        "charge.refunded" if refunded else "charge.succeeded", on or day, charge(name, day, cents, refunded, **fields)
    )
    return office.receive(event, source="stripe")


def test_each_entry_is_named_and_nothing_changes_without_the_time_of_the_file(office, bring, findings):
    for number in (1, 2, 4):
        give(office, f"ch_{number}", number, 10000)
    give(office, "ch_later", 20, 500)
    office.receive(stripe("charge.dispute.closed", 3, dispute("dp_1", 3, 10000, "lost", -10000)), source="stripe")
    rows = [row("ch_1", 1, "100.00"), row("ch_2", 2, "100.00", "30.00"), row("ch_5", 5, "7.00"), row("ch_1", 1, "100")]
    expected = {"ch_1": "repeated", "ch_2": "differs", "ch_5": "missing", "ch_4": "not in the file"}
    assert findings(rows) == expected
    sent, ran = len(office.queued), bring(rows)
    assert (ran.code, len(office.queued), "add --as-of" in ran.err) == (1, sent, True)
    assert "USD 177.00 300.00 -123.00" in " ".join(ran.out.split())
    assert "also has -100.00 USD in disputes" in ran.out


def test_a_missed_refund_is_mended_in_dollars_and_a_second_run_sends_nothing(office, bring, books):
    give(office, "ch_1", 1, 150000)
    rows = [row("ch_1", 1, "1,500.00", "100", status="Partially refunded", email=DONOR)]
    assert bring(rows, *JULY).code == 0
    message = office.queued[-1]
    assert (message["event_type"], message["imported"], message["resource_id"]) == ("ledger_entry", True, "ch_1")
    assert (message["money"]["refunded"], message["payload"]["customer_email"]) == (100, DONOR)
    assert nets(office.queued) == books().nets == {"ch_1": 1400}
    assert "1 agrees." in bring(rows, *JULY).out
    assert (len(office.queued), office.problems()) == (2, {})
    assert office.states() == {"ch_1": "evt_ch_1_charge.succeeded_1"}


def test_a_row_outranks_the_events_from_before_the_file_and_none_from_after(office, bring, books):
    bring([row("ch_1", 1, "100.00", "30.00")], "--as-of", "2026-06-10")
    office.receive(stripe("charge.updated", 2, charge("ch_1", 1, 10000)), source="stripe")
    give(office, "ch_1", 1, 10000, 1000, on=5)
    assert nets(office.queued) == books().nets == {"ch_1": 70}
    assert give(office, "ch_1", 1, 10000, 5000, on=12)[0]["late"] is False
    assert "1 changed since." in bring([row("ch_1", 1, "100.00", "30.00")], "--as-of", "2026-06-11").out
    assert nets(office.queued) == books().nets == {"ch_1": 50}


def test_each_row_is_in_the_units_that_people_write_and_only_what_was_paid_counts(office, bring, findings):
    rows = [
        row("usd", 1, "25,50", "0,00"),
        row("jpy", 1, "5000", "0", "jpy"),
        row("failed", 2, "9", "0", status="Failed"),
    ]
    rows += (
        row("held", 2, "9", "9", captured="false"),
        row("test", 2, "9", "0", mode="Test"),
        row("", 2, "9", "0", status="canceled"),
    )
    assert bring(rows, *JULY).code == 0
    assert nets(office.queued) == {"usd": 25.5, "jpy": 5000, "failed": 0, "held": 0}
    assert findings([row("odd", 3, "9.00", status="Lost")])[2] == "invalid"


def test_the_dry_run_shows_each_columns_field_and_one_message(office, bring):
    ran = bring([row("ch_1", 1, "250.00", "100.00")], *JULY, "--dry-run")
    assert "Amount Refunded money.refunded" in " ".join(ran.out.split())
    (shown,) = (json.loads(line) for line in ran.out.splitlines() if line.startswith("{"))
    assert office.queued == []
    bring([row("ch_1", 1, "250.00", "100.00")], *JULY)
    same = ("event_id", "event_type", "money", "payload")
    assert [shown[name] for name in same] == [office.queued[0][name] for name in same]


def test_history_is_loaded_and_counted_and_not_sent(office, bring, books):
    rows = [row("ch_1", 1, "25.00")]
    assert "pass --as-of" in bring(rows, "--no-send").err
    bring(rows, *JULY, "--no-send")
    assert (office.queued, books().nets) == ([], {"ch_1": 25})
    office.do("events", "replay", "--since", "1d")
    assert nets(office.queued) == {"ch_1": 25}


@pytest.mark.parametrize(
    ("as_of", "cause"), [("1d", "not an age"), ("2999-01-01", "in the future"), ("2026-06-05", "after --as-of")]
)
def test_a_time_that_cannot_be_the_files_is_refused(office, bring, as_of, cause):
    ran = bring([row("ch_1", 5, "25.00")], "--as-of", as_of)
    assert (ran.code != 0, cause in ran.err, office.queued) == (True, True, [])


def test_a_file_that_lacks_the_refunds_is_refused(office, bring):
    ran = bring(["ch_1,2026-06-01 09:30,25.00,usd,Paid"], *JULY, heading="id,Created date (UTC),Amount,Currency,Status")
    assert ("no column Amount Refunded" in ran.err, office.queued) == (True, [])


def test_a_file_with_other_ids_for_the_same_gifts_stops(office, bring):
    give(office, "ch_1", 1, 2500)
    ran = bring([row("pi_1", 1, "25.00")], *JULY)
    assert (ran.code, "no row has the id of one" in ran.err, len(office.queued)) == (1, True, 1)


def test_two_rows_that_have_one_id_and_disagree_are_both_left_out(office, bring):
    ran = bring([row("ch_1", 1, "25.00"), row("ch_1", 1, "26.00"), row("ch_2", 1, "5.00")], *JULY)
    assert (ran.code, nets(office.queued)) == (1, {"ch_2": 5})


@pytest.mark.parametrize("erased", ["the gift", "its row"])
def test_a_row_for_an_erased_entry_mends_its_money_and_nothing_else_of_it_is_stored(office, bring, books, app, erased):
    if erased == "the gift":
        give(office, "ch_1", 1, 10000, receipt_email=DONOR)
    else:
        bring([row("ch_1", 1, "100.00", email=DONOR)], "--as-of", "2026-06-02")
    office.do("events", "erase", "--person", DONOR)
    bring([row("ch_1", 1, "100.00", "40.00", email=DONOR)], *JULY)
    assert (office.queued[-1]["payload"], nets(office.queued)) == ({}, {"ch_1": 60})
    assert (books().nets, books().caveats) == ({"ch_1": 60}, [])
    assert DONOR not in app.everything_stored()


def test_a_statement_answers_an_amount_that_the_sender_did_not_say(office, bring, books):
    gift = donation(5, 7, "75.0")
    for name, day in (("created", 7), ("chargeback_lost", 20)):
        office.receive(
            {"event_name": f"donation.{name}", "created_at": at(day).isoformat(), "donation": gift}, source="donorbox"
        )
    assert list(office.problems()) == ["donorbox/money"]
    options = *PORTAL, "--column", "Back=money.refunded", "--compute", "resource_id=Payment", *JULY
    bring(["5,2026-06-07,75.00,75.00"], *options, source="donorbox", heading="Payment,Paid on,Sum,Back")
    assert (office.problems(), books().nets, books().caveats) == ({}, {"5": 0}, [])
    assert books().rows[0]["date"] == "2026-06-07T09:30:00+00:00"


def test_a_file_with_no_refunds_leaves_those_of_the_ledger(office, findings):
    office.receive([{"action": "new"} | donation(5, 7, "75.0", "25.0")], source="donorbox")
    options = *PORTAL, "--compute", "resource_id=Payment"
    assert findings(["5,2026-06-07,75.00"], *options, source="donorbox", heading="Payment,Paid on,Sum") == {
        "5": "agrees"
    }


class TestAPortal:
    HEADING = "Payment,Paid on,Sum,Award ID,Sequence"

    @pytest.fixture
    def bring(self, bring):
        return lambda rows, *more, heading=self.HEADING, source="grant": bring(
            rows, *PORTAL, *JULY, *more, source=source, heading=heading
        )

    def test_a_row_and_the_delivery_that_comes_after_it_are_one_entry(self, office, bring, books):
        office.receive(payment(1, 500))
        rows = ["p1,2026-06-01,550.00,AWD-1,1", "p2,2026-06-02,20.00,AWD-1,2", "p3,2026-06-03,-5,AWD-1,3"]
        office.wait(minutes=1)
        assert bring(rows, "--as-of", office.queued[-1]["received_at"]).code == 0
        assert nets(office.queued) == {"p1": 550, "p2": 20, "p3": -5}
        assert office.receive(payment(2, 20))[0]["late"] is False
        office.receive(payment(1, 575))
        office.follow("grant/differs", "If it is")
        assert nets(office.queued) == books().nets == {"p1": 575, "p2": 20, "p3": -5}

    def test_a_row_with_an_events_id_answers_its_unreadable_amount(self, office, bring, books):
        office.receive(payment(1, "TBD"), payment(2, "TBD"))
        bring(["p1,2026-06-01,550.00,AWD-1,1"], "--as-of", office.queued[-1]["received_at"])
        assert (books().nets, books().named("could not")) == ({"p1": 550}, ["p2"])
        assert office.problems()["grant/money"]["event_ids"] == ["p2"]

    def test_a_mend_outlasts_the_release_of_a_mistake(self, office, bring, books, wait):
        office.receive(payment(1, 500), payment(999, 1))
        bring(["p1,2026-06-01,550.00,AWD-1,1"], "--as-of", office.queued[-1]["received_at"])
        office.do("events", "release", "AWD-1", "--mistake", "999")
        assert nets(office.queued) == books().nets == {"p1": 550, "p999": 0}

    @pytest.mark.parametrize(
        ("heading", "line", "cause"),
        [
            ("Payment,Paid on,Sum,Sequence", "p1,2026-06-01,5,2", "resource_id is missing"),
            ("Payment,Paid on,Sum,Award ID", "p1,2026-06-01,5,AWD-1", "sequence is missing"),
            (HEADING, "p1,2026-06-01,5,AWD-2,2", "the events of p1 have AWD-1"),
            (HEADING, "p1,2026-06-01,5,AWD-1,1", "Give the row that event's sequence"),
            (f"{HEADING},Status", "p1,2026-06-01,5,AWD-1,2,Void", "Say which rows were paid"),
        ],
    )
    def test_a_row_that_is_not_sure_to_be_its_entry_is_refused(self, office, bring, heading, line, cause):
        (message,) = office.receive(payment(2, 500, day=1, id="p1"))
        ran = bring([line], "--as-of", message["received_at"], heading=heading)
        assert (ran.code, cause in ran.out + ran.err, len(office.queued)) == (1, True, 1)

    def test_an_id_that_has_lost_its_zeros_stops_it(self, office, bring):
        office.receive(payment(1, 5, id="007"), payment(2, 5))
        assert "the ledger has 007" in bring(["7,2026-06-01,5,AWD-1,1", "p2,2026-06-02,5,AWD-1,2"]).err

    def test_a_source_that_is_narrowed_asks_which_rows_belong(self, office, bring):
        office.describe("grant", "money.unless = \"via == 'stripe'\"")
        assert "Say which rows belong" in bring(["p1,2026-06-01,5,AWD-1,1"]).err
        bring(["p1,2026-06-01,5,AWD-1,1", "p2,2026-06-01,5,AWD-1,2"], "--compute", "money.when=Payment == 'p2'")
        assert nets(office.queued) == {"p2": 5}


def test_a_months_statement_costs_no_more_for_the_years_before_it(office, bring, wait):
    def calls(name):
        today = now()
        event = stripe("charge.succeeded", 1, charge(name, 1, 500, created=int(today.timestamp())))
        office.receive(event | {"created": int(today.timestamp())}, source="stripe")
        made = []
        office.before_each_call[:] = [lambda *call: made.append(call[:2])]
        assert "1 agrees." in bring([f"{name},{today:%Y-%m-%d %H:%M},5.00,0,usd,true,Live,Paid,"]).out
        return len(made)

    empty = calls("first")
    for number in range(60):
        give(office, f"old_{number}", 1, 500)
    wait(days=400)
    assert calls("last") <= empty


@pytest.mark.parametrize("seed", range(20))
def test_once_a_statement_that_covers_every_gift_is_in_the_ledger_is_the_senders_books(office, bring, books, seed):
    """Deliveries are lost, late and repeated, and statements are imported in any order among them."""
    random, changes = Random(seed), []  # Each is a day, a gift, its day, its cents, and all that is refunded by then.
    for number in range(random.randint(2, 6)):
        day, cents, refunded = random.randint(1, 9), random.randint(1, 9999) * 7, 0
        for on in (day, *sorted(random.sample(range(day + 1, 25), random.randint(0, 3)))):
            refunded += random.randint(0, (cents - refunded) // 2) * (on > day)
            changes.append((on, f"ch_{number}", day, cents, refunded))

    def standing(before):
        return {name: rest for on, name, *rest in sorted(changes) if on < before}

    def deliver(on, name, day, cents, refunded):
        give(office, name, day, cents, refunded, on)

    def state(before):
        gifts = standing(before).items()
        rows = [row(name, day, f"{cents / 100:,.2f}", f"{back / 100:.2f}") for name, (day, cents, back) in gifts]
        assert bring(random.sample(rows, len(rows)), "--as-of", f"2026-06-{before}").code == 0

    steps = [(deliver, *change) for change in changes for _ in range(random.choice((0, 0, 1, 1, 2)))]
    steps += [(state, before) for before in (*random.sample(range(10, 26), 2), 26)]
    for step, *arguments in random.sample(steps, len(steps)):
        step(*arguments)
    expected = {name: Decimal(cents - back) / 100 for name, (_, cents, back) in standing(26).items()}
    assert nets(office.queued) == books().nets == expected
    assert office.problems() == {}


def test_a_row_that_would_undo_a_refund_or_move_a_date_says_so(office, bring):
    give(office, "ch_1", 1, 10000, 3000)
    give(office, "ch_2", 2, 10000)
    said = bring([row("ch_1", 1, "100.00"), row("ch_2", 9, "100.00")]).out
    assert (said.count("LESS REFUNDED"), said.count("the file dates it")) == (1, 1)


def test_a_condition_by_which_no_row_was_paid_stops_the_import(bring):
    ran = bring([row("ch_1", 1, "100.00")], *JULY, "--compute", "money.paid=Status == 'paid'")
    assert (ran.code, "no row was paid" in ran.err) == (1, True)


def test_an_import_is_taken_back_by_another_and_not_by_a_release(office, bring, books, run):
    bring([row("ch_1", 1, "100.00")], *JULY)
    ran = run("events", "release", "ch_1", "--mistake", office.queued[0]["event_id"], "--yes")
    assert (ran.code, "--set money.paid=false" in ran.err) == (1, True)
    bring([row("ch_1", 1, "100.00")], "--as-of", "2026-07-02", "--set", "money.paid=false")
    assert nets(office.queued) == books().nets == {"ch_1": 0}
