"""What every command owes its user."""

import json
import subprocess
import sys
from datetime import timedelta

import pytest

from grant_webhook.aws.connection import Aws, AwsError
from grant_webhook.aws.queues import Queues
from grant_webhook.cli.main import COMMANDS
from grant_webhook.gate.times import now
from grant_webhook.lookup import events as listing
from grant_webhook.records.export_folder import spreadsheet_cell
from tests.support import award, signed


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help(run, name):
    ran = run(name, "--help")
    assert ran.code == 0
    assert ran.out.startswith(f"Usage: grant-webhook {name}") is True


def test_the_list_of_commands_loads_none_of_them():
    script = "import sys\nfrom grant_webhook.cli.main import main\ntry: main(['--help'])\nfinally: print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"botocore", "pydantic", "rich"} & set(loaded)


@pytest.mark.parametrize(
    ("arguments", "code", "sentence"),
    [
        (["status", "--stack", "absent"], 1, "There is no stack absent in us-east-1: check --stack and --region"),
        (["status", "--config-env", "staging"], 1, "There is no stack grant-webhook-staging in us-east-1"),
        pytest.param(["status", "--profile", "nobody"], 1, "That AWS profile does not exist", marks=pytest.mark.moto),
        (["events", "list", "--since", "3/1/27"], 2, "'3/1/27' is not a date such as 2027-01-03"),
        (["send", "grnat", "--local"], 2, 'Did you mean "grant"?'),
        (["events", "erase", "--containing", "name", "--source", "grnt"], 2, 'Did you mean "grant"?'),
        (["events", "replay", "absent", "--yes"], 1, "No event absent can be sent"),
        (["events", "replay", "--containing", ""], 2, "--containing needs some text."),
        (["events", "list", "--since", "1d", "--until", "2d"], 2, "The span ends before it starts."),
        (["dead-letters", "list", "--reason", "BAD_SIGNATURE"], 2, "There is no such reason."),
        (["secret", "set", "grant", "pasted"], 2, "A secret is never an argument: type it when asked, or pipe it in."),
        (["events", "show", "absent"], 1, "No event has this id."),
        (["dead-letters", "show", "absent"], 1, "There is no dead letter absent."),
    ],
)
def test_a_mistake_gets_one_sentence(app, run, arguments, code, sentence):
    ran = run(*arguments)
    assert ran.code == code
    assert sentence in ran.err
    assert ran.err.count("\n") == 1


def test_missing_credentials_and_a_missing_dev_are_named(run, monkeypatch):
    assert "`grant-webhook dev` is not running" in run("status", "--local").err
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    assert run("status").err.startswith("No AWS credentials were found")


def test_a_missing_permission_is_named_and_an_erasure_without_its_own_changes_nothing(app, run, monkeypatch):
    app.send(award(id="one"))
    app.events()
    call = Aws.call

    def as_operator(self, service, operation, **parameters):
        if operation == "DeleteObject":
            raise AwsError(service, operation, "AccessDenied")
        return call(self, service, operation, **parameters)

    monkeypatch.setattr(Aws, "call", as_operator)
    assert run("events", "erase", "one", "--yes").err.startswith("You may not call s3:DeleteObject")
    assert app.entry("one").state == "queued"


@pytest.mark.parametrize(
    "job",
    [["events", "erase", "--containing", "private", "--even-undelivered"], ["dead-letters", "replay", "--allow-stale"]],
)
def test_a_job_that_is_interrupted_at_any_write_is_finished_by_running_it_again(app, run, monkeypatch, job):
    call, writes = Aws.call, ("PutObject", "DeleteObject", "PutItem", "UpdateItem", "DeleteMessage")
    each_message = Queues.each_message
    monkeypatch.setattr(
        Queues, "each_message", lambda *given, **options: each_message(*given, **options | {"wait_seconds": 0})
    )
    for allowed in range(20):
        countdown = iter(range(allowed))

        def interrupted(self, service, operation, countdown=countdown, **parameters):
            if operation in writes and next(countdown, None) is None:
                raise KeyboardInterrupt
            return call(self, service, operation, **parameters)

        app.send(award(2 * allowed, note="private", pad="x" * 310_000))
        app.events()
        app.post(
            signed(app.source("grant"), award(2 * allowed + 1, note="private"))._replace(
                received_at=now() + timedelta(hours=1)
            )
        )
        with monkeypatch.context() as patched:
            patched.setattr(Aws, "call", interrupted)
            was_interrupted = run(*job, "--yes").code != 0
        assert "in use" not in run(*job, "--yes").err
        if "erase" in job:
            assert "private" not in app.everything_stored()
        else:
            assert [event["sequence"] for event in app.events()] == [2 * allowed + 1]
        if not was_interrupted:
            break
    assert 1 < allowed < 19


def test_a_change_needs_consent_and_leaves_a_line_with_the_callers_identity(app, run):
    app.send(award())
    app.events()
    replay = ("events", "replay", "--source", "grant")
    assert "pass --yes" in run(*replay).err
    assert run(*replay, "--dry-run").code == 0
    assert app.events() == []
    run(*replay, "--yes")
    found = app.stack.aws.call(
        "logs", "FilterLogEvents", logGroupName=app.settings.audit_log_group, filterPattern='"OPERATOR_ACTION"'
    )
    (line,) = (json.loads(event["message"]) for event in found["events"])
    assert line["action"] == "events replay"
    assert line["caller"].startswith("arn:aws:") is True


def test_a_listing_pages_to_the_end_in_order_and_filters(app, run, monkeypatch):
    monkeypatch.setattr(listing, "_PAGE_ITEMS", 2)
    start = now()
    for number in range(24):
        kind = "deadline_updated" if number % 8 == 0 else "submission_received"
        app.send(
            award(number, id=str(number), type=kind),
            ("grant", "other")[number % 2],
            at=start + timedelta(seconds=number),
        )
        if number == 20:
            app.events()

    def ids(*options):
        return [int(row["event_id"]) for row in run("events", "list", "--json", *options).json]

    assert ids() == list(range(24))
    assert ids("--newest-first", "--limit", 5) == [23, 22, 21, 20, 19]
    assert ids("--type", "deadline_updated") == [0, 8, 16]
    assert ids("--state", "pending", "--source", "other") == [21, 23]


def test_a_senders_text_cannot_drive_the_terminal(app, run):
    text = "a\x1b[2J\x9b\u202e\nfake line"
    app.send(json.dumps(json.loads(award(1, text, id=text)), ensure_ascii=False).encode())
    app.events()
    for arguments in (["list"], ["show", text], ["show", text, "--json"], ["list", "--json"]):
        out = run("events", *arguments).out
        assert "fake line" in out
        assert not any(piece in out for piece in ("\x1b", "\x9b", "\u202e", "\nfake"))


@pytest.mark.parametrize(
    "text", ["=1+1", "+1", "-1", "@a", "\t=1", " =1", "007", "9007199254740993", "1-2", "12E3", "MAR1"]
)
def test_text_that_a_spreadsheet_would_run_or_alter_is_guarded(text):
    assert spreadsheet_cell(text) == f"'{text}"


@pytest.mark.parametrize("value", ["AWD-7781", 3, "2027-01-03T09:30:00Z", "Año", '{"a":1}'])
def test_other_cells_are_left_alone(value):
    assert spreadsheet_cell(value) == str(value)
