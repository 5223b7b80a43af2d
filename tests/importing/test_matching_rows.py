"""An import never makes a second gift, even where the file cannot give the sender's ids."""

import json

import pytest

from grant_webhook.cli import confirmation
from tests.ledger.conftest import nets
from tests.replay.steps import charge, minutes_ago, plan
from tests.support import award

PERSON = "donor@example.org"
GIFT = {"action": "new", "id": 501, "amount": "25.0", "donation_date": "2026-06-03T09:30:07Z", "email": PERSON}
GIFTS = ["ID,Amount,Donation date", "501,25.00,2026-06-03 09:30", "502,40.00,2026-06-04 11:00"]
BY_ID = ("--match", "id", "--set", "action=new", "--occurred-at", "donation_date", "--timezone", "UTC")
BY_STATUS = ("--match", "id", "--match", "status", "--occurred-at", "at")


def deliver(app, event):
    assert app.send(json.dumps([event]).encode(), "donorbox").status == 200
    return app.events()


def gifts(messages):
    return sorted(str(message["payload"]["id"]) for message in messages)


def states(run):
    return [event["state"] for event in run("events", "list", "--json").json]


@pytest.mark.parametrize("source", ["donorbox", "standard-webhooks"], ids=["a hash", "a header"])
def test_an_import_is_refused_until_the_operator_says_how_rows_match(app, bring, source):
    ran = bring(source, GIFTS, "--yes")
    assert ran.code == 2
    assert "--match" in ran.err
    assert app.items() == []


def test_a_column_can_give_the_header_that_has_the_id(app, bring):
    rows = ["Message,type,timestamp", "msg_1,gift,2026-06-03T09:30:00Z"]
    bring("standard-webhooks", rows, "--column", "Message=header:webhook-id", "--yes")
    assert len(app.events()) == 1
    body = b'{"type":"gift","timestamp":"2026-06-03T09:30:00Z"}'
    assert app.send(body, "standard-webhooks", headers={"webhook-id": "msg_1"}).outcome == "DUPLICATE"


def test_a_row_whose_delivery_came_first_is_not_imported(app, bring):
    deliver(app, GIFT)
    assert "1 new, 1 already held." in bring("donorbox", GIFTS, *BY_ID, "--yes").out
    assert gifts(app.events()) == ["502"]


@pytest.mark.parametrize("amount", [25, 250])
def test_a_row_and_its_delivery_both_go_out_and_the_version_decides(app, bring, amount):
    bring("donorbox", GIFTS, *BY_ID, "--set", "currency=USD", "--yes")
    messages = app.events() + deliver(app, GIFT | {"amount": f"{amount}.0", "currency": "USD"})
    assert nets(messages) == {"501": amount, "502": 40}
    assert ("amends" not in messages[-1], app.problems()) == (True, {})


def test_a_later_update_of_an_imported_gift_leaves_it_in_its_year(app, bring, run, tmp_path):
    rows = [GIFTS[0], "501,5000.00,2026-06-03 09:30", "502,25.00,2026-06-04 11:00"]
    bring("donorbox", rows, *BY_ID, "--set", "currency=USD", "--yes")
    app.events()
    deliver(app, GIFT | {"action": "update", "amount": "5000.0", "currency": "USD"})
    year = run(
        "events", "export", tmp_path / "2026", "--occurred-since", "2026-01-01", "--occurred-until", "2026-12-31"
    )
    assert "donorbox all USD 2 5,025.00 0.00 5,025.00" in " ".join(year.out.split())


@pytest.mark.parametrize(
    ("source", "row", "advice"),
    [
        ("stripe", charge(1), "events import stripe FILE"),
        ("grant", award(type="payment_made", amount=5, currency="USD"), "--column 'COLUMN=money.id'"),
        ("typeform", b'{"event_type": "x", "at": "2026-06-03T09:30:00Z"}', "each row to have a resource"),
    ],
    ids=["a sender with a statement", "an entry that goes by its event's id", "no resource"],
)
def test_matching_is_refused_where_a_row_and_its_delivery_would_count_twice(app, bring, source, row, advice):
    dated = ("--occurred-at", "at") * (source == "typeform")
    ran = bring(source, [row], "--match", "event_type", *dated, "--yes")
    assert (ran.code, advice in ran.err, app.items()) == (2, True, [])


def test_ids_that_differ_only_in_case_are_two_events(app, bring):
    rows = [GIFTS[0], "a0B5e00000AbC,25.00,2026-06-03 09:30", "a0B5e00000abc,40.00,2026-06-03 09:30"]
    assert "2 new." in bring("donorbox", rows, *BY_ID, "--yes").out
    assert gifts(app.events()) == ["a0B5e00000AbC", "a0B5e00000abc"]


def test_a_row_whose_delivery_comes_after_the_preview_is_not_imported(app, bring, monkeypatch):
    messages, agreed = [], confirmation.agreed

    def after_a_delivery(*arguments):
        messages.extend(deliver(app, GIFT))
        return agreed(*arguments)

    monkeypatch.setattr(confirmation, "agreed", after_a_delivery)
    bring("donorbox", GIFTS, *BY_ID, "--yes")
    assert gifts(messages + app.events()) == ["501", "502"]


def test_another_way_to_match_imports_nothing_twice(app, bring):
    row = charge(1).replace(b"charge", b"customer")
    bring("stripe", [row], "--match", "data.object.id", "--yes")
    assert len(app.events()) == 1
    assert "1 already held." in bring("stripe", [row], "--yes").out
    assert "1 already held." in bring("stripe", [row], "--match", "resource_id", "--yes").out


def test_a_state_that_returns_after_its_row_goes_out(app, bring):
    bring("donorbox", [json.dumps(plan("paused", at="2026-06-03T09:30:00Z"))], *BY_STATUS, "--yes")
    app.events()
    assert [len(deliver(app, plan(status))) for status in ("paused", "active", "paused")] == [1, 1, 1]


def test_a_row_that_may_be_a_state_that_returned_is_reported_and_not_admitted(app, bring):
    app.send(json.dumps([plan("paused")]).encode(), "donorbox", at=minutes_ago(60))
    app.events()
    ran = bring("donorbox", [json.dumps(plan("paused", at=minutes_ago(10).isoformat()))], *BY_STATUS, "--yes")
    assert "may be a change back" in ran.out
    assert app.events() == []


def test_the_preview_warns_if_no_row_matches_what_we_hold_for_those_days(app, bring):
    app.send(charge(1), "stripe")
    app.events()
    assert "no row agrees with any" in bring("stripe", [charge(2)], "--dry-run").out


@pytest.mark.parametrize("source", ["donorbox", "formstack"], ids=["ordered by time", "unordered"])
def test_an_old_row_never_passes_for_the_newest_state(app, bring, source):
    fields = {"FormID": 1, "UniqueID": 2}
    app.send(json.dumps(plan("active", **fields)).encode(), source)
    app.events()
    old = json.dumps(plan("paused", at=minutes_ago(60).isoformat(), **fields))
    assert "--occurred-at" in bring(source, [old], *BY_STATUS[:4], "--yes").out
    assert "1 sent late" in bring(source, [old], *BY_STATUS, "--yes").out
    assert [message["late"] for message in app.events()] == [True]


def test_fields_that_no_signed_event_has_are_refused(app, bring):
    deliver(app, GIFT)
    ran = bring("donorbox", ["gift,id,donation_date", "501,9,2026-06-03"], "--match", "gift", *BY_ID[2:], "--yes")
    assert "No signed event of donorbox has gift" in ran.err
    assert app.events() == []


def test_the_row_of_an_erased_gift_is_not_imported(app, bring, run):
    deliver(app, GIFT)
    run("events", "erase", "--containing", PERSON, "--even-undelivered", "--yes")
    assert "1 new, 1 erased." in bring("donorbox", GIFTS, *BY_ID, "--yes").out
    assert gifts(app.events()) == ["502"]


def test_erasing_a_person_erases_both_a_row_and_its_delivery(app, bring, run):
    bring("donorbox", [f"{GIFTS[0]},Email", f"{GIFTS[1]},{PERSON}"], *BY_ID, "--yes")
    app.events()
    deliver(app, GIFT)
    assert run("events", "erase", "--person", PERSON, "--even-undelivered", "--yes").code == 0
    assert deliver(app, GIFT) == []
    assert PERSON not in app.everything_stored()


@pytest.mark.parametrize(
    ("rules", "body"),
    [
        ('body.format = "form"\nbody.brackets = true', b"gift[id]=501&gift[sum]=25"),
        ('body.format = "form"\nbody.charset = "windows-1252"', b'{"gift":{"id":"501","sum":"25"}}'),
        ('body.format = "xml"', b"<gift><id>501</id><sum>25</sum></gift>"),
    ],
    ids=["form", "charset", "xml"],
)
class TestEachBodyFormat:
    @pytest.fixture
    def sources_file(self, tmp_path, rules):
        path = tmp_path / "sources.toml"
        event = "event.id = 'hash(@)'\nevent.type = \"'gift'\"\nevent.resource_id = 'gift.id'"
        path.write_text(f"[sources.portal]\nauth.header = 'Signature'\n{event}\n{rules}\n")
        return path

    def test_a_row_has_the_shape_of_the_senders_events_and_matches_them(self, app, bring, body):
        app.send(body, "portal")
        assert len(app.events()) == 1
        rows = ["Gift ID,Gift sum,Day,Name", "501,25,2026-06-03,Zoë", "502,40,2026-06-04,Renée"]
        options = "--match", "gift.id", "--occurred-at", "day", "--timezone", "UTC", "--column", "Gift sum=gift.sum"
        bring("portal", rows, *options, "--yes")
        (message,) = app.events()
        assert message["payload"] == {"gift": {"id": "502", "sum": "40"}, "day": "2026-06-04", "name": "Renée"}


def test_a_match_field_that_is_not_one_value_is_named(app, bring):
    ran = bring("stripe", [charge(1)], "--match", "data.object", "--yes")
    assert "data.object is missing, and --match names it" in ran.out
