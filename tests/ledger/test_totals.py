"""The ledger of an export, and what stands beside its totals."""

import json
from hashlib import sha256

import pytest

from grant_webhook.events.event import EventKey
from grant_webhook.gate.times import now
from tests.ledger.conftest import nets
from tests.ledger.months import DONOR, DONORBOX, STRIPE, charge, payment, status, stripe

JUNE = "--occurred-since", "2026-06-01", "--occurred-until", "2026-06-30"


def test_four_ordinary_gifts_are_totalled_by_source_and_never_across_them(office, books):
    office.receive(*STRIPE.bodies[:11], source="stripe")
    office.receive(*DONORBOX.bodies[:2], source="donorbox")
    exported = books()
    assert exported.totals() == {"stripe": 1250, "donorbox": 1500}
    assert sum(nets(office.queued).values()) == 2750
    for text in (exported.page, exported.out):
        assert "stripe 2026-06 USD 4 1,850.00 600.00 1,250.00" in " ".join(text.split())
        assert "2,750" not in text
    assert "Nothing is known that could." in exported.page


def test_the_folder_has_each_entry_with_its_event_and_field_and_the_rules_under_its_hashes(office, export):
    office.receive(payment(1, "1,250.00", fund={"a.b": "=Youth"}))
    folder = export("--field", " fund.a.b ").folder
    assert (folder / "ledger.csv").read_text("utf-8-sig").replace('"', "").splitlines() == [
        "source,id,date,currency,amount,refunded,net,event_id,payload.fund.a.b",
        "grant,p1,2026-06-01T09:30:00+00:00,USD,1250.00,0.00,1250.00,p1,'=Youth",
    ]
    assert json.loads((folder / "money-rules.json").read_text())["sources"]["grant"]["money"]["amount"] == ["amount"]
    for name in ("ledger.csv", "caveats.csv", "money-rules.json"):
        assert f"{sha256((folder / name).read_bytes()).hexdigest()}  {name}" in (folder / "SHA256SUMS").read_text()


def test_a_gift_on_new_years_eve_stays_in_its_year(office, books, in_los_angeles):
    office.receive(payment(1, 10, created="2026-01-01T07:59:00Z"), payment(2, 200, created="2026-01-01"))
    assert books("--occurred-until", "2025-12-31").nets == {"p1": 10}
    assert books("--occurred-since", "2026-01-01").nets == {"p2": 200}


def test_a_period_has_its_entries_as_they_now_stand_and_none_of_another(office, books):
    in_august = {"created": 1786000000}
    office.receive(stripe("charge.succeeded", 1, charge("ch_1", 1, 1000)), source="stripe")
    office.receive(stripe("charge.refunded", 2, charge("ch_1", 1, 1000, 300), **in_august), source="stripe")
    assert books(*JUNE).nets == {"ch_1": 7}
    assert books("--occurred-since", "2026-07-01").nets == {}


def test_a_narrower_selection_has_the_entries_of_its_events_as_they_now_stand(office, books):
    gift, other = charge("ch_1", 1, 1000, receipt_email=DONOR), charge("ch_2", 1, 5000)
    refunded = charge("ch_1", 1, 1000, 300, receipt_email="bo@example.org")
    office.receive(stripe("charge.refunded", 2, refunded), stripe("charge.succeeded", 1, other), source="stripe")
    office.wait(days=2)
    office.receive(stripe("charge.succeeded", 1, gift), source="stripe")
    for options in (("--resource", "ch_1"), ("--since", "1d"), ("--person", DONOR)):
        assert books(*options).nets == {"ch_1": 7}
    assert "bo@" not in str(books("--person", DONOR, "--field", "data.object.receipt_email").rows)


def test_last_months_export_costs_no_more_for_the_years_before_it(office, books, wait):
    def calls():
        made = []
        office.before_each_call[:] = [lambda *call: made.append(call[:2])]
        assert list(books("--occurred-since", "20d").nets.values()) == [5]
        return len(made)

    def gift(name):
        return payment(1, 5, award_id=name, id=name, created=now().isoformat())

    office.receive(gift("first"))
    empty = calls()
    office.receive(*(gift(f"old-{number}") for number in range(60)))
    wait(days=400)
    office.receive(gift("last"))
    assert calls() <= empty


def test_a_correction_that_nobody_has_answered_stands_beside_the_totals(office, books):
    office.receive(payment(1, 500), payment(1, 550))
    exported = books(*JUNE)
    assert (exported.nets, exported.named("Open problems")) == ({"p1": 500}, ["grant/differs"])
    assert "Events: p1." in exported.page
    assert books("--source", "stripe").named("Open problems") == []


def test_two_refunds_in_one_second_leave_their_entry_in_doubt(office, books):
    refunds = (stripe("charge.refunded", 2, charge("ch_1", 1, 2000, cents), id=f"r{cents}") for cents in (1500, 1000))
    assert office.receive(*refunds, source="stripe")[1]["tie"]
    assert books().named("same moment disagree") == ["r1000"]
    office.receive(stripe("charge.updated", 3, charge("ch_1", 1, 2000, 1500)), source="stripe")
    assert (books().nets, books().caveats) == ({"ch_1": 5}, [])


def test_events_of_two_resources_that_share_an_entry_leave_it_in_doubt(office, books):
    office.describe("grant", "money.id = \"'one'\"")
    office.receive(payment(1, 5), payment(2, 6, award_id="AWD-2"))
    assert books().named("different resources") == ["p2"]


@pytest.mark.parametrize("is_erased", [False, True])
def test_an_ignored_payment_is_named_and_not_counted(office, books, is_erased):
    office.describe("grant", 'event.accept = ["award_status_changed"]')
    office.receive(payment(1, 9000), status(2))
    if is_erased:
        office.do("events", "erase", "p1")
    office.do("events", "replay", "--since", "1d")
    assert (books().nets, nets(office.queued), books().named("ignore")) == ({}, {}, ["p1"])
    assert books("--occurred-since", "2026-07-01").caveats == []


def test_a_pending_payment_is_named_and_one_that_is_being_replayed_counts(office, app, run, books):
    office.receive(payment(1, 5))
    assert run("events", "replay", "p1", "--yes").code == 0
    app.send(payment(2, 60))
    assert (books().nets, books().named("yet to be sent")) == ({"p1": 5}, ["p2"])


def test_a_source_with_no_rules_is_named(office, books):
    office.describe("grant", "money.types = []")
    assert "money" not in office.receive(payment(1, 5))[0]
    assert (books().nets, books().named("no rules")) == ({}, ["grant"])


def test_a_payment_that_has_expired_is_named(office, books, app, sources_file, wait, monkeypatch):
    monkeypatch.setenv("WEBHOOK_DEDUPE_TTL_SECONDS", "3600")
    office.describe("grant", "money.types = []")
    office.receive(payment(1, 5))
    wait(days=4)
    sources_file.write_text(sources_file.read_text().replace("money.types = []", ""))
    app.stack.inbox.table.delete(EventKey.of("grant", "p1")._asdict())
    assert (books(*JUNE).nets, books(*JUNE).named("no longer known")) == ({}, ["p1"])


def test_a_changed_entry_of_an_erased_event_fails_the_check(office, books, app):
    office.receive(payment(1, 500))
    office.do("events", "erase", "p1")
    key = EventKey.of("grant", "p1")._asdict()
    facts = app.stack.inbox.table.get(key)["facts"].replace("500.00", "900.00")
    app.stack.inbox.table.update(key, "SET facts = :facts", {":facts": facts})
    assert "disagree on its entry in the ledger" in books(code=1).page


def test_a_source_whose_rules_fit_none_of_its_events_is_named(office, books):
    office.describe("grant", 'money.types = "paymnet_made"')
    office.receive(payment(1, 5))
    assert books(*JUNE).named("fit none") == ["grant"]


@pytest.mark.parametrize(
    ("typo", "why"), [("money.unit = \"'100'\"", "not today's"), ("money.types = 'x'", "not kept")]
)
def test_what_was_erased_under_a_rule_that_has_since_been_mended_is_named(office, books, sources_file, typo, why):
    office.describe("grant", typo)
    office.receive(payment(1, 5))
    office.do("events", "erase", "p1")
    assert books().named("erased") == []
    sources_file.write_text(sources_file.read_text().replace(typo, ""))
    assert books().named(why) == ["p1"]
