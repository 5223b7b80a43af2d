"""A genuine delivery that was rejected can be recovered."""

import json
import tracemalloc

import pytest

from grant_webhook.connecting.samples import judged
from grant_webhook.events.event import Origin
from grant_webhook.operations import rehearsal
from tests.replay.steps import batch, charge, ids, minutes_ago, objects, payment, refusal, send_stale
from tests.support import award, signed

BUDGET = 10
CREDENTIAL = "a-credential-in-the-body"
WITH_A_CREDENTIAL = {
    "stripe": charge(1, client_secret=CREDENTIAL),
    "slack": json.dumps({"token": CREDENTIAL, "event_id": "Ev1", "event": {"type": "app_mention"}}).encode(),
    "formstack": f"FormID=51&UniqueID=13&HandshakeKey={CREDENTIAL}".encode(),
}


def recover(app, run, source):
    run("secret", "set", source, "--yes", stdin="rotated")
    run("dead-letters", "replay", "--source", source, "--yes")
    return app.events()


def letters(run):
    return run("dead-letters", "list", "--json").json


@pytest.mark.parametrize(("source", "body"), [("grant", award), ("stripe", charge)])
def test_retries_share_a_dead_letter_and_one_slot_of_the_budget(app, run, redeploy, source, body):
    redeploy(hourly_budget_requests=BUDGET)
    for number in range(BUDGET):
        for attempt in range(3):  # Each is signed afresh.
            assert app.send(body(number), source, secret="rotated", at=minutes_ago(3 - attempt)).status == 401
    assert len(letters(run)) == BUDGET
    assert len(app.dead_letters()) == BUDGET
    assert len(recover(app, run, source)) == BUDGET


def test_a_forged_copy_that_comes_first_does_not_stand_in_for_the_genuine_delivery(app, run):
    app.send(award(1), secret="a guess")
    app.send(award(1), secret="rotated")
    assert len(recover(app, run, "grant")) == 1


def test_what_could_never_verify_takes_no_slot_from_what_might(app, run, redeploy):
    redeploy(hourly_budget_requests=BUDGET)
    for number in range(BUDGET + 2):
        assert app.post(signed(app.source("grant"), b"%d" % number)._replace(headers={})).status == 401
    for number in range(BUDGET):
        app.send(award(number), secret="rotated")
    assert len(recover(app, run, "grant")) == BUDGET


@pytest.mark.parametrize("source", WITH_A_CREDENTIAL)
def test_a_body_with_a_credential_is_recovered_and_the_credential_is_then_gone(app, run, source):
    assert app.send(WITH_A_CREDENTIAL[source], source, secret="rotated").status == 401
    (message,) = recover(app, run, source)
    assert CREDENTIAL not in str(message)
    assert letters(run) == []
    assert CREDENTIAL not in app.everything_stored()


def test_unredacted_bytes_reach_no_auditor_queue_log_or_command(app, run):
    app.send(WITH_A_CREDENTIAL["stripe"], "stripe", secret="rotated")
    (letter,) = letters(run)
    seen = [
        run("dead-letters", "show", letter["id"], *form).out for form in ([], ["--json"], ["--raw"], ["--as-event"])
    ]
    seen += [run("audit", "evt_1").out, app.dead_letters(), app.audit_lines(), app.items()]
    assert CREDENTIAL not in str([*seen, objects(app, app.settings.archive_bucket)])

    bucket = app.settings.dead_letter_bucket
    (key,) = (key for key, body in objects(app, bucket).items() if CREDENTIAL.encode() in body or "sealed/" in key)
    assert key.startswith("sealed/")  # Which the auditor's policy does not reach.


@pytest.mark.parametrize("command", ["dead-letters discard --source stripe", "events erase evt_1 --even-undelivered"])
def test_unredacted_bytes_go_with_their_dead_letter(app, run, command):
    app.send(WITH_A_CREDENTIAL["stripe"], "stripe", secret="rotated")
    assert run(*command.split(), "--yes").code == 0
    assert objects(app, app.settings.dead_letter_bucket) == {}


@pytest.mark.parametrize("minutes", [10, -10], ids=["behind", "ahead"])
def test_a_right_signature_with_a_stale_time_is_kept_as_authentic(app, run, minutes):
    assert send_stale(app, charge(1), "stripe", minutes).status == 401
    assert [letter["authentic"] for letter in letters(run)] == [True]
    assert [key.split("/")[0] for key in objects(app, app.settings.dead_letter_bucket)] == ["authentic"]
    assert b"ch_1" in b"".join(objects(app, app.settings.archive_bucket).values())
    assert "ERR_STALE_TIMESTAMP" in [line["outcome"] for line in app.audit_lines() if line.get("event_id") == "evt_1"]
    assert app.events() == []

    assert run("dead-letters", "replay", "--yes").code == 1
    assert run("dead-letters", "replay", "--allow-stale", "--yes").code == 0
    assert ids(app.events()) == ["evt_1"]


def test_a_stale_request_is_kept_once_however_its_unsigned_parts_are_changed(app, run):
    for minutes in range(10, 15):
        send_stale(app, award(1), minutes=minutes)
    assert len(letters(run)) == 1
    assert len(objects(app, app.settings.archive_bucket)) == 1


def test_a_stale_copy_of_an_event_that_we_hold_leaves_only_a_log_line(app, run):
    app.send(award(1))
    app.events()
    archive = objects(app, app.settings.archive_bucket)
    assert send_stale(app, award(1)).status == 401
    assert letters(run) == []
    assert objects(app, app.settings.archive_bucket) == archive
    assert app.audit_lines()[-1]["outcome"] == "ERR_STALE_TIMESTAMP"


def test_a_stale_batch_is_kept_if_we_lack_any_of_its_events(app, run):
    held, lacked = {"action": "new", "id": 1}, {"action": "new", "id": 2}
    app.send(json.dumps([held]).encode(), "donorbox")
    app.events()
    send_stale(app, json.dumps([held, lacked]).encode(), "donorbox")
    run("dead-letters", "replay", "--allow-stale", "--yes")
    assert [message["payload"] for message in app.events()] == [lacked]


def test_a_batch_with_more_events_than_a_reply_has_time_for_completes(app, before_each_call):
    calls = []

    def run_out_of_time(service, operation, _request):
        calls.extend([operation] * (service != "secretsmanager"))
        if len(calls) > 30:
            raise refusal(operation, "RequestTimeout")

    body = batch(*map(payment, range(40)))
    before_each_call.append(run_out_of_time)
    for _ in range(8):
        calls.clear()
        if (status := app.send(body, "gocardless").status) != 503:
            break
    before_each_call.clear()
    assert status == 202
    assert len(calls) == 2
    assert sorted(ids(app.events())) == sorted(f"EV{number}" for number in range(40))
    assert app.send(body, "gocardless").status < 300
    assert app.events() == []


def test_a_large_batch_repeats_no_event_that_we_hold_and_a_broken_one_is_a_dead_letter(app, run):
    app.send(batch(payment(3)), "gocardless")
    app.events()
    assert app.send(batch(*map(payment, range(26)), {"id": "broken"}), "gocardless").status == 202
    assert sorted(ids(app.events())) == sorted(f"EV{number}" for number in range(26) if number != 3)
    assert [letter["reason"] for letter in letters(run)] == ["ERR_CONTRACT_VIOLATION"]


def test_memory_does_not_grow_with_the_number_of_dead_letters(app, run):
    commands = ["dead-letters replay --dry-run", "dead-letters discard --source grant --dry-run", "audit the-claim"]
    size, few, many = 150_000, 40, 200
    app.send(award(id="the-claim", pad="x" * size), secret="a guess")
    bucket = app.settings.dead_letter_bucket
    ((key, body),) = objects(app, bucket).items()
    letter_id = json.loads(body)["id"]

    def add_letters(numbers):
        for name in (f"{number:016x}" for number in numbers):
            copy = {"Key": key.replace(letter_id, name), "Body": body.replace(letter_id.encode(), name.encode())}
            app.stack.aws.call("s3", "PutObject", Bucket=bucket, **copy)

    def peak(command):
        tracemalloc.start()
        try:
            assert not run(*command.split()).err
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    add_letters(range(few))
    for command in commands:  # So that no import is measured.
        run(*command.split())
    with_few = {command: peak(command) for command in commands}
    add_letters(range(few, many))
    growth = {command: peak(command) - with_few[command] for command in commands}
    assert {command: grown for command, grown in growth.items() if grown > (many - few) * size / 2} == {}


def test_a_write_that_a_preview_does_not_know_of_fails_and_is_not_made(app, monkeypatch):
    monkeypatch.delattr(rehearsal._Inbox, "add")
    source = app.source("grant")
    with pytest.raises(RuntimeError, match="A preview tried to call dynamodb:PutItem"):
        rehearsal.Rehearsal(app.stack).admit(source, judged(source, signed(source, award(1))), Origin.DEAD_LETTER)
    assert app.items() == []


def test_a_stored_origin_comes_back_as_an_enum(app, run, tmp_path):
    (tmp_path / "file").write_bytes(award(1, id="row"))
    run("events", "import", "grant", tmp_path / "file", "--yes")
    assert app.entry("row").metadata.origin is Origin.IMPORT
