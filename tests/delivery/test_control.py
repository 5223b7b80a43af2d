"""Seeing why an event waits, trying it now, and skipping it."""

import json
from unittest.mock import patch

import pytest

from grant_webhook.aws.connection import AwsError
from grant_webhook.aws.deliveries import Refused
from grant_webhook.aws.queues import Queues
from grant_webhook.lambdas import wiring
from grant_webhook.lookup.deliveries import delivery_states
from grant_webhook.operations.deployment import DeploymentOptions
from tests.support import award

FIRST, SECOND = "evt_AWD-7781_1", "evt_AWD-7781_2"
REFUSAL = "unknown fund code for Zoë Donor"
SKIP = ("events", "skip", FIRST, "--to", "crm", "--reason", "that fund is closed", "--yes")


def state(app, event_id, to="crm", source="grant"):
    event = app.entry(event_id, source)
    (states,) = delivery_states(DeploymentOptions(local=True).connect(), [event]).values()
    return next(one for one in states if one.destination == to)


def edit(sources_file, old, new):
    sources_file.write_text(sources_file.read_text().replace(old, new))
    wiring.forget()


@pytest.fixture
def refused(app, crm, wait):
    """The application refuses event 1, whose next try is most of an hour away. Event 2 waits behind it."""
    crm.refuse = lambda message: message["sequence"] == 1 and f"\n {REFUSAL}\n" + "." * 600
    app.send(award(1))
    app.send(award(2))
    for _ in range(8):
        wait(hours=1)
        app.events()
    crm.calls.clear()


@pytest.fixture
def given_up(app, crm, refused, wait):
    """Event 2 has gone, once event 1 was given up on."""
    wait(days=3)
    app.events()
    crm.calls.clear()


@pytest.mark.usefixtures("refused")
def test_what_waits_says_why_behind_what_and_until_when(app):
    first, second = state(app, FIRST), state(app, SECOND)
    assert (first.state, first.why, first.behind) == ("waiting", "it answered 400", None)
    assert first.refusal == f"{REFUSAL} ".ljust(500, ".")
    assert 30 * 60 < (first.next_try_at - app.stack.now()).total_seconds() <= 3600
    assert second.sentence.startswith(f"waiting behind {FIRST}: it answered 400; next try at 20")
    assert (second.next_try_at, second.refusal) == (first.next_try_at, None)


@pytest.mark.usefixtures("refused")
def test_a_refusal_is_shown_with_its_event_and_reaches_no_log_or_problem(app, run):
    assert REFUSAL in run("events", "show", FIRST).out
    assert "fund code" not in f"{app.audit_lines()} {app.problems()['grant/delayed']}"


@pytest.mark.usefixtures("given_up")
def test_a_refusal_outlasts_its_delivery_and_then_expires(app, wait):
    assert (state(app, FIRST).state, state(app, SECOND).state) == ("given up", "delivered")
    assert state(app, FIRST).refusal
    wait(days=15, seconds=1)
    assert state(app, FIRST).refusal is None


@pytest.mark.usefixtures("refused")
def test_erasure_removes_a_refusal_and_keeps_out_one_that_was_on_its_way(app, run, crm):
    (owed,) = app.stack.deliveries.owed_among([("crm", app.entry(FIRST).key)]).values()
    assert run("events", "erase", FIRST, "--even-undelivered", "--yes").code == 0
    app.stack.deliveries.save_refusal(owed.delivery, Refused("it answered 400", REFUSAL), app.stack.now())
    assert app.stack.deliveries.refusals([owed.delivery], app.stack.now()) == {owed.delivery.id: (None, "")}
    app.events()
    assert crm.sequences == [2]


def test_a_refusal_that_echoes_the_request_shows_no_secret(app, run, crm):
    run("secret", "set", "--destination", "hook", "--url", "--yes", stdin=f"{crm.url}/hunter2?key=hunter3")
    run("secret", "set", "--destination", "hook", "--header", "--yes", stdin="Bearer hunter4")
    crm.refuse = lambda _: "." * 470 + "Cannot POST %2Fhunter2?key=hunter3 as hunter4"
    app.send(award(1, type="deadline_updated"), "hooked")
    app.events()
    assert state(app, FIRST, "hook", "hooked").refusal.lstrip(".") == "Cannot POST %2F***?key=*** as "


@pytest.mark.usefixtures("refused")
@pytest.mark.parametrize("selection", [("--to", "crm"), (FIRST, "--to", "crm"), (FIRST,)])
def test_a_replay_tries_what_waits_at_once_and_adds_no_copy(app, run, crm, wait, selection):
    crm.refuse = lambda _: None
    assert run("events", "replay", *selection, "--yes").code == 0
    app.events()
    assert crm.sequences == [1, 2]
    wait(hours=2)
    app.events()
    assert crm.sequences == [1, 2]
    assert state(app, FIRST)[4:] == ("delivered", None, None, None, None, 0)


@pytest.mark.usefixtures("refused")
@pytest.mark.moto
def test_a_skip_lets_later_events_through_is_audited_and_can_be_made_good(app, run, crm):
    assert "1 skipped" in run(*SKIP).out
    app.events()
    assert [json.loads(call.body)["sequence"] for call in crm.calls] == [2]
    assert state(app, FIRST).sentence == "skipped: that fund is closed"
    assert not {"grant/delayed", "grant/undelivered"} & set(app.problems())
    assert "that fund is closed" in run("audit", FIRST).out

    crm.refuse = lambda _: None
    run("events", "replay", "--to", "crm", "--yes")
    app.events()
    assert crm.sequences == [2]
    assert "1 sent" in run("events", "replay", FIRST, "--to", "crm", "--yes").out
    app.events()
    assert [(one["sequence"], one["replay"]) for one in crm.taken] == [(2, False), (1, True)]
    assert state(app, FIRST).state == "delivered"


@pytest.mark.usefixtures("refused")
def test_a_second_skip_finishes_an_interrupted_one_and_a_third_does_nothing(app, run, crm):
    with patch.object(Queues, "hide", side_effect=AwsError("sqs", "ChangeMessageVisibilityBatch", "InternalError")):
        assert run(*SKIP).code == 1
    assert "1 skipped" in run(*SKIP).out
    assert "nothing to do" in run(*SKIP).err
    app.events()
    assert crm.sequences == [2]


@pytest.mark.usefixtures("refused")
def test_a_skip_during_an_attempt_also_lets_later_events_through_at_once(app, run, crm, wait):
    skips = []

    def refuse_while_skipped(message):
        if message["sequence"] == 1:
            skips.append(run(*SKIP).code)
        return message["sequence"] == 1 and REFUSAL

    crm.refuse = refuse_while_skipped
    wait(hours=1)
    app.events()
    assert (skips, crm.sequences) == ([0], [2])


@pytest.mark.usefixtures("given_up")
def test_a_skip_closes_the_problem_and_the_event_can_be_sent_after_its_item_has_expired(app, run, crm):
    assert run(*SKIP).code == 0
    assert "grant/undelivered" not in app.problems()
    key = {"event_id": {"S": FIRST}, "source_key": {"S": "grant"}}
    app.stack.aws.dynamodb.delete_item(TableName=app.settings.inbox_table, Key=key)
    crm.refuse = lambda _: None
    run("events", "replay", FIRST, "--to", "crm", "--yes")
    app.events()
    assert crm.sequences == [1]


@pytest.mark.usefixtures("given_up")
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((SECOND, "--to", "crm", "--reason", "x"), f"No event {SECOND} waits for crm"),
        ((FIRST, "--to", "queue", "--reason", "x"), f"No event {FIRST} waits for queue"),
        ((FIRST, "--to", "crm", "--reason", " "), "Give a reason"),
    ],
)
def test_a_wrong_skip_names_its_cause_and_changes_nothing(app, run, arguments, cause):
    assert cause in run("events", "skip", *arguments, "--yes").err
    assert state(app, FIRST).state == "given up"


@pytest.mark.usefixtures("given_up")
def test_a_dismissal_stands_against_a_replay_of_what_was_missed(app, run, crm):
    run("problems", "dismiss", "grant/undelivered", "--reason", "entered by hand", "--yes")
    run("events", "replay", "--to", "crm", "--yes")
    app.events()
    assert crm.calls == []


@pytest.mark.usefixtures("refused")
def test_the_advice_for_a_renamed_destinations_backlog_runs_and_sends_it_once(app, run, crm, sources_file):
    app.stack.destination_secrets.write("successor", app.stack.destination_secrets.read("crm").keys)
    edit(sources_file, "crm", "successor")
    crm.refuse = lambda _: None
    assert run(*app.problems()["grant/delayed"].command.split()[1:], "--yes").code == 0
    app.events()
    assert crm.sequences == [1, 2]
    assert "grant/delayed" not in app.problems()
    assert state(app, FIRST).sentence == "skipped: it was sent to successor instead"
    assert state(app, FIRST, "successor").state == "delivered"


@pytest.mark.usefixtures("refused")
def test_a_refused_mistake_is_not_posted_once_it_is_retracted(app, run, crm, wait):
    crm.refuse = lambda message: message["sequence"] == 999999 and "out of range"
    app.send(award(999999))
    wait(hours=1)
    app.events()
    crm.calls.clear()
    assert run("events", "release", "AWD-7781", "--mistake", "999999", "--yes").code == 0
    app.events()
    assert crm.sequences == [2]
    wait(days=4)
    app.events()
    assert len(crm.calls) == 1
    assert state(app, "evt_AWD-7781_999999").sentence == "skipped: the event was retracted"
    assert "grant/undelivered" not in app.problems()


def test_a_state_is_what_happened_whatever_sources_toml_says_now(app, crm, sources_file):
    app.send(award(1))
    app.events()
    edit(sources_file, 'to = ["crm", "queue"]', 'to = ["hook"]')
    assert (state(app, FIRST).state, state(app, FIRST, "hook").state) == ("delivered", "not for it")


def test_where_an_earlier_release_sent_an_event_stays_unknown_after_a_replay(app, run, crm):
    app.send(award(1))
    app.events()
    event = app.entry(FIRST)
    facts = {":facts": event.metadata._replace(sent_to=None).to_json().decode()}
    app.stack.inbox.table.update(event.key._asdict(), "SET facts = :facts", facts)
    for to, expected in (("queue", "not known"), ("crm", "delivered")):
        run("events", "replay", FIRST, "--to", to, "--yes")
        app.events()
        assert state(app, FIRST).state == expected


def test_history_that_was_never_sent_has_no_state_at_a_destination(app, run, crm, tmp_path):
    (tmp_path / "history.jsonl").write_bytes(award(1))
    assert run("events", "import", "grant", tmp_path / "history.jsonl", "--no-send", "--yes").code == 0
    app.events()
    shown = run("events", "show", FIRST, "--json").json
    assert (shown["state"], shown["destinations"]) == ("loaded", [])
