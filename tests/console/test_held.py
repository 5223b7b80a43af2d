"""A held event says why it is held."""

import json

import pytest

from tests.replay.steps import minutes_ago, plan


@pytest.fixture
def sources_file(tmp_path):
    path = tmp_path / "sources.toml"
    path.write_text('[sources.donorbox]\npreset = "donorbox"\n\n[sources.github]\npreset = "github"\n')
    return path


def test_a_state_that_returned_may_be_an_old_request(app, reader):
    for action in ("removed", "added", "removed"):
        body = json.dumps({"action": action, "member": {"id": 1}, "repository": {"id": 2}}).encode()
        app.send(body, "github", headers={"X-GitHub-Event": "member"})
    app.events()
    reader.goto("problem?id=github/held")
    reader.follow(app.problems()["github/held"].event_ids[0][:20], "mend")
    assert "or an old request sent again" in reader.text("held")


def test_a_replayed_dead_letter_says_that_it_would_undo_a_later_state(app, run, reader):
    paused, active = (json.dumps([plan(status)]).encode() for status in ("paused", "active"))
    app.send(paused, "donorbox", at=minutes_ago(3))
    app.send(active, "donorbox", secret="rotated", at=minutes_ago(2))
    run("secret", "set", "donorbox", "--yes", stdin="rotated")
    app.send(paused, "donorbox", secret="rotated", at=minutes_ago(1))
    run("dead-letters", "replay", "--yes")
    app.events()
    reader.goto("problem?id=donorbox/held")
    reader.follow(app.problems()["donorbox/held"].event_ids[0][:20], "mend")
    assert "the state before it has arrived again" in reader.text("held")
