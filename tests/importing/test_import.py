"""An import of rows that have the sender's own ids."""

import json

import pytest

from grant_webhook.aws.connection import Aws
from grant_webhook.cli import confirmation
from grant_webhook.events.event import Origin
from grant_webhook.gate.auth.keys import local_secret
from tests.iam import needs_of
from tests.replay.steps import charge, expire, flags, ids, send_each
from tests.support import award

PERSON = "donor@example.org"


def findings(ran):
    return [(line["row"], line["finding"]) for line in ran.json]


def test_a_dry_run_reports_on_each_row_and_on_what_the_file_lacks(app, bring):
    send_each(app, 1, 2, 3, amount=10)
    app.send(award(1, "AWD-2", created="2026-12-01T00:00:00Z"))
    app.events()
    rows = [award(1, amount="10.00"), award(2, amount=11), award(4), award(4), award(5, id=None), award(6, type="x")]
    before = app.archive()
    ran = bring("grant", rows, "--dry-run", "--json")
    expected = ["already held", "differs", "new", "repeated", "invalid", "ignored"]
    assert findings(ran) == [*enumerate(expected, start=1), (None, "not in the file")]
    assert ran.json[1]["detail"] == "in amount"
    assert ran.json[-1]["event_id"] == "evt_AWD-7781_3"
    assert ran.code == 1
    assert app.events() == []
    assert app.archive() == before


def test_new_rows_go_in_order_marked_as_imported_and_a_second_run_changes_nothing(app, bring, run):
    send_each(app, 1)
    rows = [award(3), award(1), award(2)]
    assert "Done: 2 sent." in bring("grant", rows, "--yes").out
    messages = app.events()
    assert flags(messages) == [(2, ""), (3, "")]
    assert all(message["imported"] for message in messages)
    assert [event["origin"] for event in run("events", "list", "--json").json] == ["sender", "import", "import"]
    assert "did not sign it" in run("audit", "evt_AWD-7781_2").out
    before = app.archive(), app.items()
    assert bring("grant", rows, "--yes").code == 0
    assert app.events() == []
    assert (app.archive(), app.items()) == before


def test_an_old_row_is_withheld_unless_it_is_to_go_late(app, bring):
    send_each(app, 5)
    assert "Done: 1 withheld." in bring("grant", [award(1)], "--yes").out
    assert app.events() == []
    assert "Done: 1 sent late." in bring("grant", [award(2)], "--yes", "--late").out
    assert flags(app.events()) == [(2, "late")]


def test_the_signed_delivery_of_an_imported_row_is_kept_and_not_sent(app, bring):
    bring("stripe", [charge(1)], "--yes")
    assert ids(app.events()) == ["evt_1"]
    assert app.send(charge(1, signed="yes"), "stripe").outcome == "DUPLICATE"
    assert app.events() == []
    assert any("/duplicate-" in key for key in app.archive())
    assert app.entry("evt_1", "stripe").metadata.origin == Origin.IMPORT
    assert "expires_at" not in app.items()[0]


def test_an_event_that_has_expired_from_the_inbox_is_still_held(app, bring):
    send_each(app, 1)
    expire(app, "evt_AWD-7781_1")
    assert findings(bring("grant", [award(1)], "--dry-run", "--json")) == [(1, "already held")]


@pytest.mark.parametrize(
    "row",
    [
        '{"id":"ch_1","type":"charge.succeeded","created":1740988805}',
        charge(1).replace(b"evt_1", b"row-9"),
    ],
    ids=["the record's id", "another id"],
)
def test_a_row_that_looks_like_a_held_event_under_another_id_is_not_admitted(app, bring, row):
    app.send(charge(1), "stripe")
    app.events()
    assert "1 differs" in bring("stripe", [row], "--yes").out
    assert app.events() == []


def test_an_id_that_has_lost_its_zeros_is_still_held(app, bring):
    app.send(award(1, id="007"))
    app.events()
    assert findings(bring("grant", [award(1, id=7)], "--dry-run", "--json")) == [(1, "already held")]


def test_of_two_rows_that_are_one_event_and_disagree_neither_is_admitted(app, bring):
    ran = bring("grant", [award(1, amount=1), award(1, amount=2), award(2), award(2, id="other")], "--yes")
    assert "4 invalid" in ran.out
    assert app.events() == []


def test_a_credential_in_a_row_is_not_stored(app, bring):
    secret = local_secret(app.source("stripe"))
    bring("stripe", [charge(1, client_secret="pi_secret_1", note=secret), b'{"client_secret":"pi_secret_2"'], "--yes")
    stored = app.everything_stored()
    assert "evt_1" in stored
    assert "pi_secret" not in stored
    assert secret not in stored


def test_a_signed_delivery_is_reported_only_if_it_differs_from_its_row(app, bring, run):
    bring("grant", [award(1, "A", amount="10.00"), award(1, "B", amount="10.00")], "--yes")
    app.events()
    app.send(award(1, "A", amount=10, note="not in the file"))
    app.send(award(1, "B", amount=99))
    problems = str(run("status", "--json").json["problems"])
    assert "evt_A_1" not in problems
    assert "evt_B_1" in problems


def test_a_row_too_large_for_the_table_is_imported_and_erased(app, bring, run):
    bring("grant", [award(1, donor=PERSON, pad="x" * 400_000)], "--yes")
    assert len(app.events()) == 1
    assert run("events", "erase", "evt_AWD-7781_1", "--yes").code == 0
    assert PERSON not in app.everything_stored()


def test_an_import_needs_only_the_operators_policies(judge, app, bring, monkeypatch):
    send_each(app, 1)
    denied, call = [], Aws.call

    def watched(aws, service, operation, **request):
        denied.extend(judge.denied(judge.of_people("auditor", "operator"), needs_of(service, operation, request)))
        return call(aws, service, operation, **request)

    monkeypatch.setattr(Aws, "call", watched)
    assert "Done: 1 sent." in bring("grant", [award(1), award(2)], "--match", "id", "--yes").out
    assert denied == []


@pytest.mark.parametrize("what", [["--containing", PERSON], ["evt_A_1", "evt_B_1"]], ids=["by text", "by id"])
def test_erasing_one_person_from_a_file_keeps_the_rest_and_lasts(app, bring, run, what):
    app.send(award(1, "A", donor=PERSON))
    rows = [award(1, "A", donor=PERSON), award(1, "B", donor=PERSON), award(1, "C", donor="other@example.org")]
    bring("grant", rows, "--yes")
    app.events()
    assert run("events", "erase", *what, "--yes").code == 0
    (part,) = app.archive("imports/").values()
    assert [json.loads(line)["payload"] for line in part.splitlines()] == [None, None, json.loads(rows[2])]
    assert "2 erased" in bring("grant", [*rows, award(1, "D")], "--yes").out
    assert ids(app.events()) == ["evt_D_1"]
    assert PERSON not in app.everything_stored()


def test_the_result_counts_what_came_while_the_operator_read_the_preview(app, bring, monkeypatch):
    def after_deliveries(_consent):
        send_each(app, 2)
        return True

    monkeypatch.setattr(confirmation, "agreed", after_deliveries)
    ran = bring("grant", [award(1), award(2), award(3)], "--yes")
    assert "Done: 1 withheld, 1 sent.\nLeft out 1 row" in ran.out
    assert flags(app.events()) == [(3, "")]


def test_a_longer_copy_of_a_file_does_not_bring_back_an_ignored_row_that_was_erased(app, bring, run):
    rows = [award(1, type="newsletter", donor="ann@example.org"), award(2)]
    bring("grant", rows, "--yes")
    app.events()
    run("events", "erase", "--person", "ann@example.org", "--yes")
    assert "1 new, 1 already held, 1 ignored." in bring("grant", [*rows, award(3)], "--yes").out
    assert "ann@example.org" not in app.everything_stored()


def test_a_restart_frees_the_number_of_an_erased_event(app, bring, run):
    for number, day, name in ((1, 1, "a"), (2, 2, "erased"), (3, 3, "c"), (1, 11, "anew")):
        app.send(award(number, id=name, created=f"2026-06-{day:02}T09:30:00Z"))
        app.events()
    assert run("events", "erase", "erased", "--yes").code == 0
    assert run("events", "release", "AWD-7781", "--restart", "--yes").code == 0
    app.events()
    assert "1 new" in bring("grant", [award(2, id="new-2", created="2026-06-12T09:30:00Z")], "--yes").out
    assert [message["event_id"] for message in app.events()] == ["new-2"]
