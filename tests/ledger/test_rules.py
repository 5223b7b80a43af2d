"""How a source's rules read one event, and what `check` says of them."""

import json
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from grant_webhook.events.entry import Entry
from grant_webhook.events.money import may_have_money, read_money
from grant_webhook.sources.reader import SourcesError, describe
from tests.ledger.months import charge, donation, payment, stripe

NOW = datetime(2027, 1, 1, 3, tzinfo=UTC)
GRANT = '[sources.grant]\npreset = "grant"\n'


def read(payload, zone=UTC, preset="grant", **money):
    text = payload if isinstance(payload, str) else json.dumps(payload)
    return read_money(describe("portal", {"preset": preset, "money": money}), text.encode(), "p1", NOW, NOW, zone)


@pytest.mark.parametrize(
    ("written", "amount"),
    [
        ('"1,250.00"', "1250.00"),
        ('"$40.00"', "40.00"),
        ('"1.250,50 \u20ac"', "1250.50"),
        ('" 25 "', "25.00"),
        ("19.990000000000002", "19.99"),
        ("0.30000000000000004", "0.30"),
        ("1.5e3", "1500.00"),
        ("1.250", "1.25"),
        ("12.345", "12.345"),
        ("999999999999.99", "999999999999.99"),
        ("-0.0", "0.00"),
    ],
)
def test_an_amount_is_read_exactly_as_senders_write_it(written, amount):
    entry = read(f'{{"amount": {written}, "currency": "usd"}}').entry
    assert (f"{entry.amount:f}", entry.net, entry.currency) == (amount, Decimal(amount), "USD")


@pytest.mark.parametrize(
    ("written", "fault"),
    [
        ('"1,250"', "could be for thousands or a fraction"),
        ('"1.250"', "could be for thousands or a fraction"),
        ('"TBD"', "is not a number"),
        ('"NaN"', "is not a number"),
        ("true", "is not a number"),
        ('{"value": 5}', "is not a number"),
        ("null", "found no value"),
        ('" "', "money.amount is not a number"),
        ("1e999999999999999999999", "has too many digits"),
        ("1e-999", "has too many digits"),
        ("9" * 4000, "has too many digits"),
    ],
    ids=lambda value: value[:30],
)
def test_an_amount_is_never_guessed_and_the_fault_does_not_quote_it(written, fault):
    entry, found = read(f'{{"amount": {written}, "currency": "USD"}}')
    assert (entry, fault in found) == (None, True)
    assert (written.strip('" ') or "?") not in found


def test_a_mark_that_the_operator_knows_settles_an_amount():
    assert read({"amount": "10.500", "currency": "KWD"}, amount="multiply(amount, '1')").entry.net == Decimal("10.5")


def test_a_negative_payment_is_a_refund():
    assert read({"amount": "(25.00)", "currency": "USD"}).entry[3:] == (0, 25)


@pytest.mark.parametrize("currency", ["$", "dollars", 840])
def test_a_currency_is_a_code(currency):
    assert "money.currency is not a code" in read({"amount": 1, "currency": currency}).fault


@pytest.mark.parametrize(
    ("fields", "rules", "date"),
    [
        ({"created": "2027-01-01T03:00:00Z"}, {}, "2026-12-31T19:00:00-08:00"),
        ({"created": "2027-01-01"}, {}, "2027-01-01"),
        ({"paid": "2026-12-31"}, {"date": "paid"}, "2026-12-31"),
        ({"paid": 20261231}, {"date": "paid"}, "2026-12-31"),
        ({"paid": 1780479000}, {"date": "paid"}, "2026-06-03T02:30:00-07:00"),
    ],
)
def test_a_time_is_in_the_stacks_zone_and_a_day_stays_that_day(fields, rules, date):
    assert read({"amount": 1, "currency": "USD"} | fields, ZoneInfo("America/Los_Angeles"), **rules).entry.date == date


@pytest.mark.parametrize("key", ["when", "unless", "paid", "id", "date", "refunded", "unit"])
def test_a_typo_in_any_rule_is_a_fault_and_not_a_silence(key):
    entry, fault = read({"amount": 1, "currency": "USD"}, **{key: "tpyo"})
    assert (entry, fault.split()[0]) == (None, f"money.{key}")


def test_a_user_narrows_a_preset_without_copying_its_rules():
    rules = {"preset": "donorbox", "unless": "(donation || @).stripe_charge_id != `null`"}
    gift = {"action": "new"} | donation(1, 1, "25.0")
    assert read(gift, **rules).entry.net == 25
    assert not read(gift | {"stripe_charge_id": "ch_1"}, **rules).has_money


def test_a_presets_types_hold_after_a_rename():
    source = describe("gifts", {"preset": "stripe", "event": {"rename": {"charge.succeeded": "gift"}}})
    assert [may_have_money(source, name) for name in ("gift", "invoice.paid")] == [True, False]


@pytest.mark.parametrize(
    ("money", "mistake"),
    [
        ({"amount": "total", "currency": "code"}, "money.types: is needed"),
        ({"types": "paid", "currency": "code"}, "money.amount: is needed"),
        ({"types": "paid", "amount": "total"}, "money.currency: is needed"),
        ({"types": "paid", "amount": "total", "currency": "USD"}, "add single quotes"),
        ({"types": "paid", "amount": "header('x')", "currency": "code"}, "cannot call header"),
        ({"types": "paid", "amount": "total", "currency": "code", "unit": "0.01"}, "needs single quotes too"),
        ({"types": "paid", "amount": "a b", "currency": "code"}, "money.amount: 'a b' is not JMESPath"),
        ({"types": "paid", "amount": "total", "currency": "code", "id": "gift"}, "needs event.resource_id"),
    ],
)
def test_a_mistake_in_the_rules_is_named(money, mistake):
    with pytest.raises(SourcesError, match=mistake):
        describe("portal", {"auth": {"header": "X-Sig"}, "event": {"id": "id", "type": "type"}, "money": money})


def test_check_shows_the_entry_and_names_the_sources_that_feed_no_ledger(run, sources_file):
    sources_file.write_text(f'{GRANT}[sources.daf]\npreset = "chariot"\n[sources.stripe]\npreset = "stripe"\n')
    assert "These feed no ledger, since they have no money.types: daf." in run("check").err
    Path("gift.json").write_text(json.dumps(stripe("charge.refunded", 4, charge("ch_1", 1, 150000, 30000))))
    ran = run("check", "--source", "stripe", "--sample", "gift.json")
    assert "ch_1 of 2026-06-01T09:30:00+00:00 stands at 1,200.00 USD (1,500.00 less 300.00)" in ran.out
    Path("gift.json").write_bytes(payment(1, 5, currency=None))
    ran = run("check", "--source", "grant", "--sample", "gift.json")
    assert (ran.code, "no entry, since money.currency found no value" in ran.out) == (1, True)


@pytest.mark.parametrize(
    ("edit", "is_refused"),
    [
        ('money.id = "payment_id"', True),
        ("money.types = []", True),
        ('money.unless = "is_pledge"', True),
        ('money.when = "is_cash"', True),
        ('money.types = ["payment_made", "refund_made"]', False),
        ('money.amount = "total"', False),
    ],
)
def test_the_lock_guards_what_would_leave_old_rows_in_a_ledger(run, sources_file, edit, is_refused):
    sources_file.write_text(GRANT)
    assert run("check").code == 0
    sources_file.write_text(GRANT + edit)
    ran = run("check")
    assert (ran.code != 0, "delete the source's rows" in ran.err) == (is_refused, is_refused)


@pytest.mark.parametrize(
    ("payload", "rules", "fault"),
    [
        ({"amount": 999999999999}, {"unit": "`1000000`"}, "money.unit makes an amount too large or too fine"),
        ({"amount": 0.00001}, {"unit": "`0.000001`"}, "money.unit makes an amount too large or too fine"),
        ({"amount": "five"}, {"amount": "abs(amount)"}, "money.amount met a value of the wrong type"),
        ('{"amount": 5', {}, "its payload cannot be read"),
    ],
)
def test_a_rule_that_cannot_be_applied_gives_a_fault_and_no_entry(payload, rules, fault):
    payload = payload if isinstance(payload, str) else payload | {"currency": "USD"}
    assert read(payload, **rules) == (None, fault)


def test_a_stored_amount_that_is_no_number_is_an_ordinary_error():
    stored = {"id": "p1", "date": "2026-06-01", "currency": "USD", "amount": "five", "refunded": "0"}
    with pytest.raises(ValueError, match="not a number"):
        Entry.from_json(stored)
