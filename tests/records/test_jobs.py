"""The jobs of docs/records.md."""

import csv
import json
from datetime import timedelta
from hashlib import sha256

import pytest

from grant_webhook.aws.gateway import request_from_event
from grant_webhook.events.lifecycle import State
from grant_webhook.gate.times import from_iso, now
from tests.cli.manual import follow, section
from tests.cli.test_runbook import flags, sent
from tests.support import award


def test_audit_shows_every_arrival_and_decision_and_show_gives_the_exact_bytes(app, run):
    body = b"\xef\xbb\xbf" + award(id="evt 1") + b"\r\n"
    app.send(body)
    app.events()
    app.send(body)
    app.audit_lines()
    steps = run("audit", "evt 1", "--json").json
    assert [step["outcome"] for step in steps] == ["ACCEPTED", "QUEUED", "DUPLICATE"]
    assert steps[2]["body_sha256"] == sha256(body).hexdigest()
    keys = {row["source"]: row["keys"] for row in run("secret", "list", "--json").json}
    assert steps[2]["verified_by"] == keys["grant"][0]["id"]
    assert run("events", "show", "evt 1", "--raw").out.encode() == body
    assert run("audit", "evt 2").code == 1


def test_an_event_is_still_found_when_its_item_and_its_log_lines_have_gone(app, run):
    app.send(award(id="old"), at=from_iso("2020-02-02T10:00:00Z"))
    app.events()
    app.local.log.buffer.clear()
    assert [step["outcome"] for step in run("audit", "old", "--json").json] == ["ACCEPTED", "QUEUED"]
    key = {"event_id": {"S": "old"}, "source_key": {"S": "grant"}}
    app.stack.aws.call("dynamodb", "DeleteItem", TableName=app.settings.inbox_table, Key=key)
    assert [step["at"] for step in run("audit", "old", "--json").json] == ["2020-02-02T10:00:00.000Z"]
    assert run("events", "show", "old", "--json").json["state"] == "expired"


def test_a_rejected_delivery_is_found_by_the_id_that_it_claims_and_marked_unverified(app, run):
    app.send(award(id="claimed"), secret="wrong")
    app.audit_lines()
    assert "claimed" not in str(app.audit_lines())
    (step,) = run("audit", "claimed", "--json").json
    assert step["outcome"] == "ERR_BAD_SIGNATURE"
    assert step["unverified"]
    assert "UNVERIFIED" in run("audit", "claimed").out


def test_only_the_arrival_of_a_replayed_dead_letter_is_called_unverified(app, run):
    app.send(award(id="claimed"), secret="their new secret")
    run("secret", "set", "grant", "--yes", stdin="their new secret")
    assert run("dead-letters", "replay", "--yes").code == 0
    app.audit_lines()
    lines = run("audit", "claimed").out.splitlines()
    assert any("LETTER_REPLAYED" in line for line in lines)
    assert [line.split()[2] for line in lines if "UNVERIFIED" in line] == ["ERR_BAD_SIGNATURE"]


def test_a_dead_letter_as_an_event_is_signed_with_the_local_secret(app, run):
    app.send(award(), secret="wrong", at=now() - timedelta(days=20))
    (letter,) = run("dead-letters", "list", "--json").json
    event = run("dead-letters", "show", letter["id"], "--as-event").json
    assert app.post(request_from_event(event)).status == 202


def test_a_timeline_is_in_the_resources_order_with_superseded_and_late_marked(app, run):
    sent(app, 7, 5, 10, 6)
    sent(app, 1, award_id="AWD-2")
    run("events", "replay", "evt_AWD-7781_6", "--state", "superseded", "--yes")
    assert flags(app.events()) == [(6, True, True)]
    lines = run("events", "list", "--resource", "AWD-7781").out.splitlines()[1:]
    assert [line.split(None, 6)[5:] for line in lines] == [
        ["5", "superseded"],
        ["6", "queued, late"],
        ["7", "queued"],
        ["10", "queued"],
    ]


@pytest.mark.parametrize("form", ["csv", "jsonl"])
def test_an_export_holds_the_span_its_envelopes_and_their_hashes(app, run, tmp_path, form):
    for sequence, day in enumerate(["2025-06-30", "2025-07-01", "2026-06-30", "2026-07-01"]):
        body = award(sequence, "=1+1", id=f"00{sequence}")[:-1] + ', "amount": 0.10, "to": "Año, \\"y\\"\\n"}'.encode()
        app.send(body, at=from_iso(f"{day}T23:59:59Z"))
    app.events()
    folder = tmp_path / "fy26"
    assert run("events", "export", folder, "--since", "2025-07-01", "--until", "2026-06-30", "--format", form).code == 0
    with (folder / f"events.{form}").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file) if form == "csv" else map(json.loads, file))
    guard = "'" * (form == "csv")
    assert [(row["event_id"], row["resource_id"]) for row in rows] == [
        (f"{guard}00{n}", f"{guard}=1+1") for n in (1, 2)
    ]
    assert "0.10" in (folder / f"events.{form}").read_text()
    envelope = json.loads((folder / rows[0]["envelope"]).read_text())
    assert sha256(envelope["request"]["body"].encode()).hexdigest() == rows[0]["body_sha256"]
    manifest = dict(reversed(line.split("  ")) for line in (folder / "SHA256SUMS").read_text().splitlines())
    files = [path for path in folder.rglob("*.*") if path.is_file()]
    assert manifest == {str(path.relative_to(folder)): sha256(path.read_bytes()).hexdigest() for path in files}
    assert len(manifest) == 7
    assert "is not empty" in run("events", "export", folder).err


def test_erasing_one_event_of_a_batch_loses_none_of_the_others(app, run, sources_file):
    events = [{"action": "new", "id": 1, "donor": "donor@example.org"}, {"id": 2, "kind": "not yet mapped"}]
    assert app.send(json.dumps(events).encode(), "donorbox").status == 200
    assert "kept" in run("events", "erase", "--containing", "donor@example.org", "--even-undelivered", "--yes").out
    assert "donor@" not in app.everything_stored()
    (erased,) = run("events", "list", "--state", "erased", "--json").json
    run("events", "erase", erased["event_id"], "--yes")  # A second run must not take what the first one kept.
    sources_file.write_text('[sources.donorbox]\npreset = "donorbox"\nevent.type = ["action", "kind"]')
    assert run("dead-letters", "replay", "--yes").code == 0
    assert [event["payload"] for event in app.events()] == events[1:]


@pytest.mark.parametrize("what", [["gone", "forged"], ["--containing", "José Núñez"]])
def test_erasure_finds_what_was_discarded(app, run, what):
    app.send(award(None, id="gone", donor="José Núñez"))
    app.send(award(id="forged", donor="José Núñez"), secret="wrong")
    if "--containing" in what:
        app.send("José Núñez".encode("cp1252"))
        app.send("José Núñez".encode("utf-16"))
    run("dead-letters", "discard", "--source", "grant", "--yes")
    assert run("events", "erase", *what, "--yes").code == 0
    assert app.dead_letters() == []
    assert {body[:21] for body in app.archive().values()} == {b'{"format":1,"erased":'}
    assert run("events", "erase", "--containing", "José Núñez", "--yes").code == 1


def test_erasure_says_so_if_it_could_not_search_the_whole_queue(app, run):
    app.send(award(donor="private"), secret="wrong")
    app.stack.queues.receive(app.settings.dead_letter_queue_url)
    ran = run("events", "erase", "--containing", "private", "--even-undelivered", "--yes")
    assert ran.code == 1
    assert "1 message in use" in ran.err


def test_erasure_removes_every_copy_and_leaves_the_id_the_hash_and_a_record(app, run):
    name, body = "donor-é@example.org", award(1, donor="Donor-É@example.org")
    batch = [{"action": "new", "id": 1, "donor": name}, {"action": "new", "id": 2, "donor": "another"}]
    app.send(body)
    app.send(award(1, donor="spelled otherwise", phone="555-0100"))
    app.send(award(2, donor=name, pad="x" * 1_100_000))
    app.send(award(3, donor=name, type="unwanted"))
    app.send(award(4))
    app.send(json.dumps(batch, ensure_ascii=False).encode(), "donorbox")
    app.events()
    app.send(award(None, id="discarded", donor=name))
    run("dead-letters", "discard", "--source", "grant", "--yes")
    app.send(award(None, id="bad", donor=name))
    app.send(award(5, donor=name), secret="wrong")
    app.send(b"unrelated")
    app.send(award(6, donor=name))  # Still pending.

    assert run("events", "erase", "--containing", name, "--even-undelivered", "--yes").code == 0
    assert [letter["request"]["body"] for letter in app.dead_letters()] == ["unrelated"]
    assert app.send(award(1, donor=name, resent=True)).outcome == "DUPLICATE"
    stored = app.everything_stored().lower()
    assert "donor-" not in stored
    assert "555-0100" not in stored
    assert "another" in stored
    shown = run("events", "show", "evt_AWD-7781_1", "--json").json
    assert shown["state"] == "erased"
    assert shown["body_sha256"] == sha256(body).hexdigest()
    assert shown["payload"] is None
    assert "ERASED" in run("audit", "evt_AWD-7781_1").out
    run("events", "replay", "--since", "1d", "--yes")
    assert sorted(str(event["resource_id"]) for event in app.events()) == ["2", "AWD-7781"]


def test_the_manuals_commands_run(app, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    app.send(award(1, id="evt_001", created="2026-06-01T10:00:00Z", fund="A", donor="Ann Lee <donor@example.org>"))
    app.events()
    results = follow(section("docs/records.md"), run, app)
    assert {command: ran.err for command, ran in results.items() if ran.code} == {}
    assert "evt_001" in results['events list --person "Ann Lee"'].out
    assert "evt_001" in (tmp_path / "fy2026/events.csv").read_text()
    assert run("events", "show", "evt_001", "--json").json["kept"] == {"fund": "A"}
    assert {state for state in State if f"| `{state}` |" not in section("docs/records.md")} == {State.SPLIT}


def test_the_reason_for_dismissing_a_gap_is_in_the_trail_of_its_award_and_of_the_next_event(app, run, redeploy):
    redeploy(grant="order.consecutive = true")
    sent(app, 1, 2, 4)
    assert run("problems", "dismiss", "grant/gap", "--reason", "they skipped it", "--yes").code == 0
    for name in ("AWD-7781", "evt_AWD-7781_4"):
        (step,) = (step for step in run("audit", name, "--json").json if step["outcome"] == "DISMISSED")
        assert (step["detail"], bool(step["caller"])) == ("grant/gap (3): they skipped it", True)


def test_help_lists_the_everyday_commands_first(run):
    everyday, rare = run("events", "--help").out.split("Every day:")[1].split("Rarely:")
    assert everyday.split()[0] == "list"
    assert "  erase  " in rare
