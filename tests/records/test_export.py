import json
from decimal import Decimal
from hashlib import sha256

import pytest

from grant_webhook.aws.connection import MAX_PARALLEL_CALLS
from grant_webhook.gate.times import from_iso
from grant_webhook.pipeline import admit
from tests.replay.steps import batch, charge, payment, plan
from tests.support import award


def body_in(exported, row):
    return json.loads((exported.folder / row["envelope"]).read_text())["request"]["body"]


def test_a_backfilled_june_is_in_junes_year_and_is_told_from_a_signed_event(app, run, export, tmp_path):
    app.send(award(1, "A", created="2026-06-29T10:00:00Z"))
    app.send(award(1, "B", created="2026-07-01T00:00:00Z"))
    (tmp_path / "june").write_bytes(award(1, "C", created="2026-06-30T23:59:59Z"))
    run("events", "import", "grant", tmp_path / "june", "--yes")
    app.events()
    exported = export("--occurred-since", "2025-07-01", "--occurred-until", "2026-06-30")
    assert [(row["resource_id"], row["origin"]) for row in exported.rows] == [("A", "sender"), ("C", "import")]
    assert "from 2025-07-01 up to 2026-06-30 (UTC)" in exported.page


def test_dates_are_the_organisations_own_days(app, run, export, as_deployed):
    times = {"before": "2025-06-30T21:30-04", "last": "2026-06-30T21:30-04", "long day": "2025-11-02T23:30-05"}
    for name, time in times.items():
        app.send(award(1, name, created=f"{time}:00"), at=from_iso(f"{time}:00"))
    app.events()
    as_deployed(TimeZone="America/New_York")
    exported = export("--occurred-since", "2025-07-01", "--occurred-until", "2026-06-30")
    assert exported.column("occurred_local") == ["2025-11-02T23:30:00-05:00", "2026-06-30T21:30:00-04:00"]
    assert "from 2025-07-01 up to 2026-06-30 (America/New_York)" in exported.page
    listed = run("events", "list", "--since", "2025-11-02", "--until", "2025-11-02", "--json")
    assert [row["resource_id"] for row in listed.json] == ["long day"]
    assert listed.err == "Dates are in America/New_York.\n"


def test_a_zone_that_does_not_exist_is_named(app, run, as_deployed):
    as_deployed(TimeZone="America/Boston")
    assert "TimeZone, America/Boston, is not" in run("events", "list", "--since", "2026-01-01").err


def test_a_chosen_field_gets_a_column_in_which_an_amount_is_a_number_and_a_formula_is_text(app, export):
    app.send(award(1, gift={"status": "=1+1", "zip": "02134", "tags": ["a"]})[:-1] + b', "amount": -250.10}')
    fields = ["amount", "gift.status", "gift.zip", "gift.tags", "gift.tags.0", "absent"]
    (row,) = export(*(f"--field={field}" for field in fields)).rows
    assert [row[f"payload.{field}"] for field in fields] == ["-250.10", "'=1+1", "'02134", '["a"]', "a", ""]


def test_a_field_that_no_event_has_is_pointed_out(app, run, tmp_path):
    app.send(award(1, amount=5))
    ran = run("events", "export", tmp_path / "out", "--format", "jsonl", "--field", "amount", "--field", "amuont")
    assert "amuont is empty in 1 of the 1 counted row." in ran.err
    assert json.loads((tmp_path / "out/events.jsonl").read_text())["payload.amount"] == 5


def test_the_auditor_is_told_what_would_make_a_sum_wrong(app, export):
    app.send(award(1, amount=5))
    app.send(award(2, amount=5))
    app.send(charge(1, amount=5000), "stripe")
    app.events()
    page = export("--field", "amount").page
    assert "amount is empty in 1 of the 3 counted rows." in page
    assert "do not add up their amounts" in page


def test_every_duplicate_that_differed_comes_with_its_event_and_is_in_the_manifest(app, export):
    for amount in (10, 99, 10, 99):
        app.send(award(1, amount=amount))
    app.events()
    folder, (row,) = export()[2:]
    duplicates = [json.loads((folder / name).read_text()) for name in set(row["duplicates"].split())]
    assert sorted(one["payload"]["amount"] for one in duplicates) == [10, 99, 99]
    for one in duplicates:
        envelope = json.loads((folder / one["envelope"]).read_text())
        assert (envelope["received_at"], json.loads(envelope["request"]["body"])) == (
            one["received_at"],
            one["payload"],
        )
    manifest = dict(reversed(line.split("  ")) for line in (folder / "SHA256SUMS").read_text().splitlines())
    files = [path for path in folder.rglob("*.*") if path.is_file()]
    assert manifest == {str(path.relative_to(folder)): sha256(path.read_bytes()).hexdigest() for path in files}


def test_two_events_with_one_body_each_point_to_their_own_request(app, export, sources_file, redeploy, wait):
    redeploy(grant='event.id = "combine(hash(@), arrival_time())"')
    for _ in range(2):
        assert app.send(award(1)).status == 202
        wait(minutes=1)
    app.events()
    exported = export()
    envelopes = [json.loads((exported.folder / name).read_text()) for name in exported.column("envelope")]
    assert [one["received_at"] for one in envelopes] == exported.column("received_at")


def test_a_state_that_returned_has_its_own_envelope(app, export):
    for status in ("paused", "active", "paused"):
        app.send(json.dumps([plan(status)]).encode(), "donorbox")
    assert len(set(export().column("envelope"))) == 3


def test_a_batch_is_not_fetched_for_each_of_its_events(app, export, before_each_call):
    app.send(batch(*map(payment, range(100))), "gocardless")
    app.events()
    keys = []
    before_each_call.append(lambda _service, _operation, request: keys.append(request.get("Key", "")))
    assert len(export().rows) == 100
    assert sum(str(key).startswith("requests/") for key in keys) <= MAX_PARALLEL_CALLS + 1


def test_nothing_of_an_interrupted_export_stays_in_the_next(app, run, tmp_path, monkeypatch):
    app.send(award(1, "A"))
    app.send(award(1, "B"))
    folder = tmp_path / "out"
    with monkeypatch.context() as patched:
        patched.setattr("grant_webhook.records.export.auditors_page", lambda *_: 1 / 0)
        run("events", "export", folder, "--resource", "A")
    assert len(list(folder.glob("envelopes/*/*"))) == 1
    assert run("events", "export", folder, "--resource", "B").code == 0
    assert ["evt_B_1" in path.read_text() for path in folder.glob("envelopes/*/*")] == [True]


@pytest.mark.parametrize("has_sources", [True, False], ids=["with sources.toml", "without"])
def test_a_selection_discloses_no_other_event_of_a_batch(app, export, as_deployed, monkeypatch, tmp_path, has_sources):
    whole = batch(payment(1, payer="Ann Lee"), payment(2))
    app.send(whole, "gocardless")
    app.send(batch(payment(1, payer="Ann Lee"), payment(3), {"payer": "payer-4."}), "gocardless")
    app.events()
    if not has_sources:
        as_deployed()
        (tmp_path / "elsewhere").mkdir()
        monkeypatch.chdir(tmp_path / "elsewhere")
    exported = export("--containing", "Ann Lee")
    assert "payer-" not in exported.everything
    assert ("Ann Lee" in body_in(exported, exported.rows[0])) == has_sources
    assert "were cut from 2 requests" in exported.page
    everything = export()
    assert body_in(everything, everything.rows[0]) == whole.decode()


def test_a_batch_that_is_all_in_the_selection_is_as_it_arrived(app, export):
    app.send(whole := batch(payment(1), payment(2)), "gocardless")
    app.events()
    exported = export("--occurred-since", "2025-01-01")
    assert body_in(exported, exported.rows[0]) == whole.decode()


def test_the_page_says_what_was_asked_for_by_whom_and_what_it_lacks(app, run, export):
    app.send(award(1))
    app.send(award(None, id="update"))
    app.send(award(2), secret="wrong")
    app.send(award(None, "AWD-2", id="of another award"))
    app.events()
    letters = {one["event_id"]: one["id"] for one in run("dead-letters", "list", "--json").json}
    exported = export("--resource", "AWD-7781", "--type", "award_*")
    assert "1 genuine dead letter" in exported.out
    caller = app.stack.aws.call("sts", "GetCallerIdentity")["Arn"]
    for text in ("Events about AWD-7781, of the type award_*", caller, letters["update"], "1 rejected request whose"):
        assert text in exported.page
    assert letters["of another award"] not in exported.page


def test_the_rows_that_count_add_up_to_what_was_given(app, run, export):
    for body in (award(1, amount=1), award(1, amount=2), award(1, amount=3), award(999999, amount=1000)):
        app.send(body)
        app.events()
        if b"999999" not in body:
            run("events", "amend", "evt_AWD-7781_1", "--yes")
            app.events()
    run("events", "release", "AWD-7781", "--mistake", "999999", "--yes")
    app.events()
    for body in (award(5, "B", amount=20), award(4, "B", amount=100), award(6, "B", amount=1000, type="unwanted")):
        app.send(body)
        app.events()
    expected = ["no: amended", "no: amended", "yes", "no: retracted", "yes", "yes", "no: ignored"]
    exported = export("--field", "amount")
    assert sorted(exported.column("counts")) == sorted(expected)
    assert sum(Decimal(row["payload.amount"]) for row in exported.rows if row["counts"] == "yes") == 123

    assert run("events", "erase", "--containing", "amount", "--keep", "amount", "--yes").code == 0
    counted = [row for row in export("--field", "amount").rows if row["counts"] == "yes"]
    assert [(row["state"], row["payload.amount"]) for row in counted] == [("erased", one) for one in ("3", "20", "100")]


def test_a_batch_that_was_stored_with_one_of_its_events_is_cut_too(app, export, monkeypatch):
    monkeypatch.setattr(admit, "_inline_envelope", lambda passed: json.dumps(passed.envelope.to_json()).encode())
    app.send(batch(payment(1), payment(2)), "gocardless")
    app.events()
    exported = export("--resource", "PM1")
    assert json.loads(body_in(exported, exported.rows[0])) == {"events": [payment(1)]}


@pytest.mark.parametrize(
    ("resource", "body"), [("Zoé-1", rb'{"award_id":"Zo\u00e9-1","t'), ("AWD-6", b'{"id":"awd-6"')]
)
def test_an_unreadable_dead_letter_is_reported_however_it_spells_the_resource(app, run, tmp_path, resource, body):
    app.send(body)
    assert "It lacks 1 genuine dead letter" in run("events", "export", tmp_path / "out", "--resource", resource).out
