"""An erasure can leave the amounts, and takes nothing from the application unasked."""

from decimal import Decimal
from itertools import count

import pytest

from tests.replay.steps import batch, charge, payment, refusal
from tests.support import award

DONOR = {"first_name": "Ann", "last_name": "Lee", "email": "lee@example.org"}
ERASE = "events", "erase", "--person", "lee@example.org"
KEEP = "--keep", "amount", "--keep", "gift.currency"


def gift(number, **fields):
    return award(number, donor=DONOR, gift={"currency": "usd", "note": "private"}, **fields)[:-1] + b', "amount": 2.50}'


def test_kept_fields_stay_in_the_record_and_in_exports_until_they_are_erased_too(app, run, export):
    app.send(gift(1))
    app.send(batch(payment(1, donor=DONOR, amount=7), payment(2, amount=1)), "gocardless")
    app.events()
    assert 'KEEPS {"amount":2.50,"gift":{"currency":"usd"}}' in run(*ERASE, *KEEP, "--dry-run").out
    assert run(*ERASE, *KEEP, "--yes").code == 0
    stored = app.everything_stored()
    assert [text for text in ("Lee", "lee@", '"private"') if text in stored] == []
    exported = export("--field", "amount", "--field", "gift.currency")
    kept = {row["payload.amount"]: row["payload.gift.currency"] for row in exported.rows}
    assert kept == {"2.50": "usd", "7": "", "1": ""}
    assert exported.column("counts") == ["yes"] * 3
    assert run("events", "show", "evt_AWD-7781_1", "--json").json["kept"]["amount"] == Decimal("2.50")

    assert run("events", "erase", "--containing", "usd", "--keep", "amount", "--yes").code == 0
    assert run("events", "erase", "EV1", "--yes").code == 0
    exported = export("--field", "amount")
    assert "usd" not in exported.everything
    assert exported.column("counts") == ["yes", "no: erased", "yes"]


@pytest.mark.parametrize(
    ("field", "why"), [("donor", "holds the text"), ("donor.email", "holds the text"), ("amuont", "None of these")]
)
def test_a_field_that_holds_the_person_or_that_no_event_has_is_refused(app, run, field, why):
    app.send(gift(1))
    app.events()
    ran = run(*ERASE, "--keep", field, "--yes")
    assert (ran.code, why in ran.err, app.entry("evt_AWD-7781_1").state) == (1, True, "queued")


def test_a_source_that_has_its_amounts_elsewhere_does_not_lose_them(app, run, export):
    app.send(gift(1))
    app.send(charge(1, amount=5000, email="lee@example.org", currency="usd", status="succeeded"), "stripe")
    app.events()
    ran = run(*ERASE, "--keep", "amount", "--yes")
    assert (ran.code, "No event of stripe has a field to keep" in ran.err) == (1, True)
    assert run(*ERASE, "--keep", "amount", "--keep", "data.object.amount", "--yes").code == 0
    assert export("--field", "data.object.amount").column("payload.data.object.amount") == ["", "5000"]


def test_wherever_an_erasure_breaks_off_the_kept_fields_survive(app, run, before_each_call):
    for number in count():
        writes = count()

        def break_off(service, operation, _request, writes=writes, number=number):
            if service != "logs" and operation.startswith(("Put", "Delete", "Update")) and next(writes) >= number:
                raise refusal(operation, "ServiceUnavailable")

        app.send(gift(number, pad="x" * 310_000))  # So large that only its request has its payload.
        app.events()
        before_each_call.append(break_off)
        first = run(*ERASE, *KEEP, "--yes")
        before_each_call.remove(break_off)
        run(*ERASE, *KEEP, "--yes")
        shown = run("events", "show", f"evt_AWD-7781_{number}", "--json").json
        assert (shown["state"], shown["kept"].get("amount")) == ("erased", Decimal("2.50")), number
        assert "Lee" not in app.everything_stored()
        if first.code == 0:
            break


def test_an_event_that_is_still_pending_is_erased_only_on_request(app, run):
    app.send(gift(1))
    ran = run(*ERASE, "--yes")
    assert (ran.code, "yet to get evt_AWD-7781_1 of grant (pending)" in ran.err) == (1, True)
    assert run(*ERASE, "--even-undelivered", "--yes").code == 0
    assert app.events() == []


def test_a_mistyped_id_among_others_is_pointed_out(app, run):
    app.send(gift(1))
    app.events()
    lines = run("events", "erase", "evt_AWD-7781_1", "evt_typo", "--yes").out.splitlines()
    assert ["evt_typo" in line for line in lines if "no stored event has this id" in line] == [True]


def test_a_reason_that_names_the_person_is_refused(app, run):
    app.send(gift(1))
    app.events()
    ran = run(*ERASE, "--reason", "lee@example.org asked", "--yes")
    assert (ran.code, "kept for good" in ran.err, app.entry("evt_AWD-7781_1").state) == (1, True, "queued")
    assert "org asked" not in app.everything_stored()
