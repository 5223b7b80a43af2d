"""Each button does what it says, seen over plain HTTP."""

import pytest

from grant_webhook.console.actions import as_action
from grant_webhook.lambdas import wiring
from tests.console.steps import deliver, queued
from tests.replay.steps import expire, lose, send_stale
from tests.support import award


def dated(sequence, month):
    return award(sequence, created=f"2026-{month:02d}-01T00:00:00Z")


def test_a_mistaken_number_is_retracted_alone_from_its_problem(app, reader):
    deliver(app, dated(1, month=1), dated(999999, month=2), dated(3, month=3))
    reader.goto("problem?id=grant/restarted")
    assert "If it sent sequence 999999 by mistake" in reader.text("mend")
    reader.follow("Release a resource", "mend")
    reader.press("Release")
    assert queued(app) == [3]
    assert app.entry("evt_AWD-7781_1").state == "queued"
    assert app.entry("evt_AWD-7781_999999").state == "retracted"


def test_a_restarted_award_is_released_from_its_problem(app, reader):
    deliver(app, dated(6, month=1), dated(7, month=2), dated(1, month=3))
    reader.goto("problem?id=grant/restarted")
    reader.follow("Release a resource", "mend")
    reader.press("Release")
    assert queued(app) == [1]
    assert app.entry("evt_AWD-7781_6").state == "queued"


def test_a_release_for_two_reasons_is_refused_as_the_command_refuses_it(app, reader, run):
    deliver(app, dated(6, month=1), dated(1, month=3))
    refused = run("events", "release", "AWD-7781", "--restart", "--mistake", "6", "--yes")
    reader.goto("preview?do=release&id=AWD-7781&restart=yes&mistake=6")
    assert refused.code == 2
    assert refused.err.strip() in reader.text()


def test_a_new_version_is_sent_on_from_its_problem(app, reader):
    deliver(app, award(1, amount=40), award(1, amount=45))
    reader.goto("problem?id=grant/differs")
    reader.follow("Send a new version on", "mend")
    reader.press("Send")
    assert [message["payload"]["amount"] for message in app.events()] == [45]


def test_an_ignored_event_is_admitted_alone_once_its_type_is_accepted(app, reader, sources_file):
    deliver(app, award(1, type="report_due"), award(2, type="report_due"))
    sources_file.write_text(sources_file.read_text() + 'event.accept = ["report_due"]\n')
    reader.goto("event?source=grant&id=evt_AWD-7781_1")
    reader.follow("Admit it")
    reader.press("Send")
    assert "Done: 1 sent" in reader.text("result")
    assert queued(app) == [1]


def test_a_stale_request_is_admitted_only_by_choice(app, reader):
    send_stale(app, award(1))
    reader.goto("dead-letters")
    reader.follow("Replay all")
    assert "1 still rejected" in reader.text("preview")
    reader.follow("Admit the stale ones too")
    assert "1 sent" in reader.text("preview")
    reader.follow("Leave the stale ones")
    assert "1 still rejected" in reader.text("preview")
    reader.follow("Admit the stale ones too")
    reader.press("Replay")
    assert queued(app) == [1]


def test_a_failed_event_is_tried_again_from_its_page(app, reader, monkeypatch):
    with monkeypatch.context() as broken:
        broken.setattr(wiring.for_background().archive, "payload", lose)
        deliver(app, award(1))
    reader.goto("event?source=grant&id=evt_AWD-7781_1")
    reader.follow("Try again")
    reader.press("Send")
    assert "Done: 1 sent" in reader.text("result")
    assert queued(app) == [1]


@pytest.mark.parametrize("typed", ["999999", " 999999 "])
def test_a_mistake_that_has_expired_is_released_by_its_typed_sequence(app, reader, wait, typed):
    deliver(app, award(1), award(999999), award(3))
    wait(hours=1)
    expire(app, "evt_AWD-7781_999999")
    reader.goto("timeline?source=grant&resource=AWD-7781")
    reader.press("Retract it and release", typed=typed)
    reader.press("Release")
    assert queued(app) == [3]


@pytest.mark.parametrize(
    ("command", "asked"),
    [
        ("events release --source grant --restart -- --odd", {"source": "grant", "restart": "yes", "id": "--odd"}),
        ("problems dismiss grant/gap --reason 'a b' --only=-1", {"id": "grant/gap", "reason": "a b", "only": "-1"}),
        ("events replay --source grant --until 7d", None),
        ("events replay --state held --state failed", None),
        ("events replay one two", None),
        ("doctor", None),
    ],
)
def test_a_remedy_has_a_button_only_if_that_does_just_what_its_command_does(command, asked):
    action = as_action(f"grant-webhook {command}")
    assert (action and {name: value for name, value in action.items() if name != "do"}) == asked
