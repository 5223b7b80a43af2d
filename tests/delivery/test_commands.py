"""What an operator sees of a destination, and the commands that mend it."""

import re

import pytest

from grant_webhook.aws.connection import Aws
from grant_webhook.delivery.endpoint import trouble_with
from grant_webhook.lambdas import wiring
from grant_webhook.lookup.deliveries import give_up_on_waiting
from grant_webhook.net.loopback import listen
from tests.iam import needs_of
from tests.support import award


@pytest.fixture
def given_up(app, crm, no_retries):
    """Events 1 and 2 reached the queue, and were given up on for `crm`, which is now well again."""
    crm.status = 500
    app.send(award(2))
    app.send(award(1))
    assert len(app.events()) == 2
    crm.status = 200


@pytest.mark.usefixtures("given_up")
def test_what_was_given_up_on_is_listed_with_the_command_that_sends_it_there_alone(app, run, crm):
    problem = app.problems()["grant/undelivered"]
    assert sorted(problem.event_ids) == ["evt_AWD-7781_1", "evt_AWD-7781_2"]
    assert "crm (it answered 500)" in problem.sentence
    assert run("status", "--json").json["destinations"][0]["state"] == "failing"

    assert "2 sent" in run(*problem.command.split()[1:], "--yes").out
    assert app.events() == []
    assert crm.sequences == [1, 2]
    assert not any(message["replay"] for message in crm.taken)
    assert len({call.headers["webhook-id"] for call in crm.calls}) == 4
    assert "grant/undelivered" not in app.problems()
    assert [one["state"] for one in run("status", "--json").json["destinations"]] == ["healthy", "unused"]


@pytest.mark.usefixtures("given_up")
def test_an_event_whose_item_has_expired_can_still_be_sent_and_an_erased_one_is_owed_no_more(app, run, crm):
    run("events", "erase", "evt_AWD-7781_1", "--reason", "asked", "--even-undelivered", "--yes")
    key = {"event_id": {"S": "evt_AWD-7781_2"}, "source_key": {"S": "grant"}}
    app.stack.aws.dynamodb.delete_item(TableName=app.settings.inbox_table, Key=key)
    assert "1 sent" in run("events", "replay", "--to", "crm", "--yes").out
    app.events()
    assert crm.sequences == [2]


@pytest.mark.usefixtures("given_up")
def test_a_retracted_event_is_not_sent_again(app, run, crm):
    assert run("events", "release", "AWD-7781", "--mistake", "2", "--yes").code == 0
    assert "Send 1 event" in run("events", "replay", "--to", "crm", "--yes").out
    app.events()
    assert set(crm.sequences) == {1}


def test_a_removed_destinations_backlog_is_listed_and_can_go_to_its_successor(app, run, crm, sources_file):
    app.send(award())
    while app.local.pump.publish():
        pass
    sources_file.write_text(sources_file.read_text().replace("crm", "successor"))
    wiring.forget()
    app.stack.destination_secrets.write("successor", app.stack.destination_secrets.read("crm").keys)
    app.events()
    assert "it was removed from sources.toml" in app.problems()["grant/undelivered"].sentence
    assert "--missed-by crm" in run("events", "replay", "--to", "crm", "--yes").err

    assert run("events", "replay", "--missed-by", "crm", "--to", "successor", "--yes").code == 0
    app.events()
    assert crm.sequences == [3]
    assert "grant/undelivered" not in app.problems()


@pytest.mark.usefixtures("given_up")
@pytest.mark.parametrize("command", ["audit", "events show"])
def test_an_events_record_gives_each_attempt(app, run, command):
    app.audit_lines()
    assert re.search(r"crm.*500.*\d", run(*command.split(), "evt_AWD-7781_1").out)


@pytest.mark.usefixtures("given_up")
def test_status_names_what_was_given_up_on_and_the_operators_policy_allows_the_remedy(judge, run, monkeypatch):
    call = Aws.call

    def enforced(self, service, operation, **request):
        assert judge.denied(judge.of_people("auditor", "operator"), needs_of(service, operation, request)) == []
        return call(self, service, operation, **request)

    monkeypatch.setattr(Aws, "call", enforced)
    assert "events replay --to crm" in run("status").out
    assert run("secret", "rotate", "--destination", "crm", "--generate", "--yes").code == 0
    assert run("events", "replay", "--missed-by", "crm", "--to", "crm", "--yes").code == 0
    assert "events replay --to crm" not in run("status").out


def test_what_waited_on_a_queue_that_is_gone_can_be_replayed_at_once(app, run, crm):
    app.send(award())
    while app.local.pump.publish():
        pass
    app.local.take(app.settings.deliveries_queue_url)
    assert give_up_on_waiting(app.stack, "the stack was deleted") == 1
    run("events", "replay", "--to", "crm", "--yes")
    app.events()
    assert crm.sequences == [3]


def test_a_replay_goes_everywhere_unless_it_is_narrowed_and_never_beyond_a_sources_own_recipients(app, run, crm):
    app.send(award())
    app.send(award(), "private")
    app.events()
    for to, queued, posted in (("queue", 2, 0), ("crm", 0, 1), (None, 2, 1)):
        crm.calls.clear()
        assert run("events", "replay", "--since", "1d", "--yes", *(["--to", to] if to else [])).code == 0
        assert len(app.events()) == queued
        assert [message["source"] for message in crm.taken] == ["grant"] * posted


@pytest.mark.parametrize(
    ("command", "typed", "cause"),
    [
        ("secret set --destination crn", "", 'Did you mean "crm"'),
        ("secret set", "", "name a source"),
        ("secret set --destination crm hunter2", "", "never an argument"),
        ("secret set --destination hook --url hunter2", "", "never an argument"),
        ("secret set --destination crm", "hunter2", "must be whsec_"),
        ("secret set --destination crm", "whsec_" + "hunter2_" * 4, "must be whsec_"),
        ("secret set --destination crm --url", "https://localhost/hunter2", "has a url in sources.toml"),
        ("secret set --destination hook --url", "http://example.invalid/hunter2", "must start with https"),
        ("secret set --destination crm --header", "hunter2", "give crm a secret_header"),
        ("secret set --destination hook --header", "hunter2\nmore", "one line"),
        ("secret set grant --url", "hunter2", "go with --destination"),
        ("events replay --to crm --state superseded", "", "--to takes events that are queued"),
        ("events replay --to queue --state held", "", "--to takes events that are queued"),
        ("events replay --to crm evt_none", "", "No event evt_none"),
        ("events replay --missed-by crm", "", "needs --to"),
    ],
)
def test_a_wrong_call_names_its_cause_and_quotes_no_secret(app, run, command, typed, cause):
    ran = run(*command.split(), "--yes", stdin=typed)
    assert ran.code in (1, 2)
    assert cause in ran.err
    assert "hunter2" not in ran.out + ran.err


def test_a_url_alone_is_enough_and_a_new_key_keeps_it(app, run, crm):
    app.stack.aws.secretsmanager.delete_secret(
        SecretId=app.stack.destination_secrets.name("hook"), ForceDeleteWithoutRecovery=True
    )
    states = {row["source"] or row["destination"]: row["state"] for row in run("secret", "list", "--json").json}
    assert states == {"grant": "set", "hooked": "set", "private": "set", "crm": "set", "hook": "not set"}
    run("secret", "set", "--destination", "hook", "--url", "--yes", stdin=crm.url)
    assert app.stack.destination_secrets.read("hook").keys
    key = run("secret", "set", "--destination", "hook", "--generate", "--yes").out.strip()
    stored = app.stack.destination_secrets.read("hook")
    assert stored.url == crm.url
    assert [one.secret for one in stored.keys] == [key]


def test_the_check_of_a_destination_names_what_is_missing_and_posts_nothing(app, crm):
    destinations = app.local.catalog.destinations
    assert not any(trouble_with(app.stack, destinations["crm"], is_local=True))
    assert crm.calls == []
    assert "--destination hook --url" in next(trouble_with(app.stack, destinations["hook"], is_local=True))
    with listen(0) as closed:
        down = destinations["crm"]._replace(url=f"http://127.0.0.1:{closed.getsockname()[1]}")
    assert "refused" in next(trouble_with(app.stack, down, is_local=True))
