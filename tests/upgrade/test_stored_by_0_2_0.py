"""What the release 0.2.0 stored opens, whole, in this one, and the work that it left can be finished."""

import json
import re
from datetime import datetime
from hashlib import sha256

import pytest

from grant_webhook.consumer import read_message
from grant_webhook.gate.times import now
from tests.delivery.application import Application, running
from tests.mending.bodies import gift
from tests.mending.office import Office
from tests.support import award
from tests.upgrade.test_stored_by_0_1_0 import ids, lacking

ROW_502, ROW_503 = "import-7ad194fc7654a2308d39a0bc14303bba", "import-c1751dbf331a0ad25047e3022d5e4857"


@pytest.fixture(scope="module")
def release():
    return "0.2.0"


@pytest.fixture
def crm():
    with running(Application()) as application:
        yield application


@pytest.fixture
def sources_file(sources_file, wait, stored, crm, monkeypatch):
    """The upgrade comes a minute after the recording, and the destination is up by then."""
    recorded_at = datetime.fromisoformat(stored["recorded_at"])
    wait(seconds=(recorded_at - now()).total_seconds() + 60)
    for module in ("clock", "dynamodb", "local"):  # The model knows no time before its start.
        monkeypatch.setattr(f"tests.model.{module}.START", recorded_at)
    sources_file.write_text(sources_file.read_text().replace("http://127.0.0.1:9/hooks", crm.url))
    return sources_file


@pytest.fixture
def office(app, run, wait, sources_file, load):
    """The work that was under way is done."""
    load("work_queue_url")
    office = Office(app, run, wait, sources_file)
    office.wait(minutes=1)
    return office


def old_messages(stored):
    return [json.loads(message["MessageBody"]) for message in stored["queues"]["events_queue_url"]]


def update(resource, sequence, day, **fields):
    return award(
        sequence, resource, **{"id": f"{resource}-{sequence}", "created": f"2026-02-{day:02}T08:00:00Z"} | fields
    )


def in_version_order(messages, resource):
    of_resource = {one["version"]: one["event_id"] for one in messages if one["resource_id"] == resource}
    return [of_resource[version] for version in sorted(of_resource)]


def test_events_and_dead_letters_are_listed_as_they_were(load, run, stored):
    load()
    events = run("events", "list", "--json").json
    assert lacking(stored["shown"]["events"], events) == []
    assert ids(events) == ids(stored["shown"]["events"])
    assert lacking(stored["shown"]["dead-letters"], run("dead-letters", "list", "--json").json) == []


def test_each_event_is_shown_audited_and_exported_with_the_payload_that_was_sent(office, run, stored, tmp_path):
    exported = run("events", "export", tmp_path / "export", "--format", "jsonl")
    assert exported.code == 0, exported
    rows = {
        row["event_id"]: row for row in map(json.loads, (tmp_path / "export/events.jsonl").read_text().splitlines())
    }
    assert {one["event_id"] for one in stored["shown"]["events"] if one["source"] != "bank"} <= set(rows)
    for sent in old_messages(stored):
        shown = json.loads(run("events", "show", sent["event_id"], "--json").out)
        assert shown["payload"] == rows[sent["event_id"]]["payload"] == sent["payload"]
        assert "QUEUED" in run("audit", sent["event_id"]).out
        if not sent.get("imported"):
            assert sha256(shown["envelope"]["request"]["body"].encode()).hexdigest() == shown["body_sha256"]


def test_the_consumer_kit_reads_each_old_message(stored):
    assert {read_message(one["MessageBody"]).version for one in stored["queues"]["events_queue_url"]} == {None}


def test_work_that_was_under_way_is_finished(office, run):
    assert ids(office.queued) == sorted(["IMPORTED-1", "PENDING-1", *(f"EV{number}" for number in range(30))])
    assert run("events", "list", "--state", "pending", "--json").json == []


@pytest.mark.parametrize("is_tidied", [False, True], ids=["before the monitor", "after it"])
def test_open_problems_stay_open_and_dismissed_ones_dismissed(office, stored, is_tidied):
    for _ in range(2 * is_tidied):
        office.monitor()
        office.wait(hours=1)
    was = {problem["id"]: problem for problem in stored["shown"]["problems"]}
    del was["counted/late"], was["grant/future-date"]  # They asked nothing of the operator.
    problems = office.problems()
    assert {name: one["count"] for name, one in problems.items()} == {name: one["count"] for name, one in was.items()}
    assert [name for name in was if not set(was[name]["event_ids"]) <= set(problems[name]["event_ids"])] == []


def test_a_replay_gives_every_old_event_a_version_that_follows_its_order(office, stored):
    office.queued[:0] = old_messages(stored)
    office.do("events", "replay", "--since", "2026-01-01")
    versioned = [one for one in office.queued if "version" in one]
    assert in_version_order(versioned, "CHANGED") == ["CHANGED-1", "CHANGED-2", "CHANGED-3"]
    assert in_version_order(versioned, "GAP") == ["GAP-1", "GAP-2", "GAP-5"]
    assert in_version_order(versioned, "RESTARTED") == ["anew-1", "anew-2"]
    assert in_version_order(versioned, "RETRACTED") == ["RETRACTED-1", "RETRACTED-2"]

    ledger, states = office.ledger(versioned), office.states(versioned)
    assert (ledger["AMENDED-2"], ledger[ROW_502]) == ("300", "30.0")
    for resource in ("AMENDED", "502", "member:8:8", "IMPORTED"):
        assert (
            states[resource] == [one for one in old_messages(stored) if one["resource_id"] == resource][-1]["event_id"]
        )

    office.do("events", "replay", "--since", "2026-01-01")
    versions = {(one["event_id"], one["version"]) for one in office.queued if "version" in one}
    assert len(versions) == len(dict(versions))


@pytest.mark.parametrize("resource", ["RETRACTED", "RESTARTED"])
def test_a_replay_counts_what_0_2_0_retracted_and_leaves_it_out(office, resource):
    office.queued.clear()
    assert re.search(r"Leave out \d retracted", office.do("events", "replay", "--resource", resource).out)
    assert [message["sequence"] for message in office.queued] == [1, 2]


@pytest.mark.parametrize("resource", ["CHANGED", "RESTARTED", "RETRACTED", "AMENDED", "IMPORTED"])
def test_a_new_event_outranks_the_old_ones_and_an_echo_is_still_withheld(office, resource):
    source = "changed" if resource == "CHANGED" else "grant"
    assert office.receive(update(resource, 2, 1, id="an-echo"), source=source) == []
    (message,) = office.receive(update(resource, 4, 20), source=source)
    assert not message["late"]
    office.do("events", "replay", "--resource", resource)
    assert office.states()[resource] == f"{resource}-4"


def test_a_retry_of_each_old_delivery_sends_nothing(app, office, stored):
    before = office.problems()
    for sent in old_messages(stored):
        if sent["source"] not in ("github", "donorbox") and not sent.get("amends") and sent["event_id"] != "AMENDED-2":
            assert app.send(json.dumps(sent["payload"]).encode(), sent["source"]).outcome == "DUPLICATE"
    assert office.wait(minutes=1) == []
    assert office.problems().keys() <= before.keys()


def test_a_further_amendment_outranks_those_that_0_2_0_sent(office):
    office.receive(update("AMENDED", 2, 1, id="AMENDED-2", amount=400))
    office.do("events", "amend", "AMENDED-2")
    office.do("events", "replay", "--resource", "AMENDED")
    assert office.ledger()["AMENDED-2"] == "400"


def test_the_delivery_of_a_row_that_0_2_0_imported_goes_out_and_outranks_it(office):
    office.do("events", "replay", "--resource", "504")
    (message,) = office.receive(gift(504, donation_date="2026-02-01T08:00:00Z"), source="donorbox")
    assert ("amends" in message, office.states()["504"]) == (False, message["event_id"])


@pytest.mark.parametrize(
    ("problem", "answer", "resource", "event"),
    [
        ("grant/restarted", "count again", "FROZEN", "frozen-anew-1"),
        ("grant/withheld", "", "WITHHELD", "WITHHELD-2"),
        ("grant/differs", "If it is", "DIFFERS", "DIFFERS-1:amended-"),
        ("github/held", "are changes", "member:8:8", "a3d371502e9537ee697af1d72b03d52f:3"),
        ("donorbox/held", "are changes", "503", "503:"),
    ],
)
def test_an_old_problem_is_mended_by_its_command_which_sends_nothing_dismissed(
    office, problem, answer, resource, event
):
    office.queued.clear()
    office.follow(problem, answer)
    assert not {"DISMISSED", "member:7:7"} & {message["resource_id"] for message in office.queued}
    assert resource in {message["resource_id"] for message in office.queued}
    assert problem not in office.problems()
    office.do("events", "replay", "--resource", resource)
    assert office.states()[resource].startswith(event)
    if resource != "503":  # That row and its delivery have one resource, and no longer share an id.
        assert office.ledger() == {"DIFFERS": {"DIFFERS-1": "200"}}.get(resource, {})


def test_an_old_gap_is_filled_by_a_resend(office):
    office.receive(update("GAP", 3, 3), update("GAP", 4, 4), source="counted")
    assert "counted/gap" not in office.problems()


def test_an_old_dead_letter_is_admitted_once_its_secret_is_set(office, run):
    office.do("secret", "set", "grant", stdin="rotated-early")
    run("dead-letters", "replay", "--source", "grant", "--yes")
    assert ids(office.wait(minutes=1)) == ["ROTATED-1"]
    assert "grant/bad-signature" not in office.problems()


def test_a_waiting_delivery_keeps_its_id_and_body(app, load, stored, crm):
    load("deliveries_queue_url")
    app.events()
    offered = next(one for one in stored["posted"] if "WAITING-1" in one["body"])
    assert (crm.calls[0].headers["webhook-id"], crm.calls[0].body.decode()) == (offered["id"], offered["body"])
    assert [message["event_id"] for message in crm.taken] == ["WAITING-1", "WAITING-2"]
    assert "posted/delayed" not in app.problems()


def test_what_was_given_up_on_is_sent_by_its_command_and_what_was_written_off_is_not(app, office, stored, crm):
    for message in stored["queues"]["deliveries_queue_url"]:
        app.stack.aws.call("sqs", "SendMessage", QueueUrl=app.settings.deliveries_queue_url, **message)
    office.follow("posted/undelivered")
    assert ids(crm.taken) == ["GIVEN-UP-1", "GIVEN-UP-2", "WAITING-1", "WAITING-2"]
    assert in_version_order([one for one in crm.taken if "version" in one], "GIVEN-UP") == ["GIVEN-UP-1", "GIVEN-UP-2"]
    assert not {"posted/undelivered", "posted/delayed"} & set(office.problems())


def test_old_content_of_each_kind_can_be_erased(app, office):
    office.do("events", "erase", "AMENDED-2", "DIFFERS-1", "IMPORTED-1", ROW_503, "--even-undelivered")
    everything = app.everything_stored().replace("\\", "")
    for content in ('"award_id": "AMENDED"', '"award_id": "DIFFERS"', '"35.0"'):
        assert content not in everything, content
    assert '"award_id": "FROZEN"' in everything


def test_a_payment_that_it_retracted_is_named_beside_the_totals_since_it_may_be_genuine(office, run, tmp_path):
    office.describe("grant", "money = { types = '*', amount = 'sequence', currency = \"'USD'\" }")
    said = run("events", "export", tmp_path / "export", "--source", "grant").out
    doubtful = said.split("did not record whether it was wrong:\n")[1].split("\nCounted, but")[0]
    assert sorted(re.findall(r"(?m)^    (\S+) of", doubtful)) == ["RESTARTED-1", "RESTARTED-5", "RETRACTED-999999"]
