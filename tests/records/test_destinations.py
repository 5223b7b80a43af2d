"""What became of an event at a destination is part of its record, and is erased with it."""

import pytest

from tests.delivery.conftest import sources_file  # noqa: F401
from tests.support import award

FIRST, SECOND = "evt_AWD-7781_1", "evt_AWD-7781_2"


@pytest.fixture
def refused(app, crm, monkeypatch):
    """One gift is delivered. The application then refuses Ann Lee's, and another waits behind that."""
    app.send(award(1, "other"))
    app.events()
    crm.status, finish = 400, crm.RequestHandlerClass.end_headers
    text = b"no fund for Ann Lee\x1b[2J"
    monkeypatch.setattr(crm.RequestHandlerClass, "end_headers", lambda view: finish(view) or view.wfile.write(text))
    app.send(award(1, donor="Ann Lee"))
    app.send(award(2))
    app.events()


def states(run):
    rows = run("events", "list", "--json").json
    return {row["event_id"]: one["state"] for row in rows for one in row["destinations"] if one["destination"] == "crm"}


def test_list_and_show_say_what_became_of_each_event(refused, run):
    assert states(run) == {"evt_other_1": "delivered", FIRST: "waiting", SECOND: "waiting"}
    assert f"crm waiting behind {FIRST}" in run("events", "list").out
    assert "It last answered: no fund for Ann Lee\\x1b[2J" in run("events", "show", FIRST).out
    assert run("events", "show", FIRST, "--json").json["destinations"][0]["next_try_at"]


def test_a_gift_that_waits_is_erased_only_on_request_and_then_its_refusal_is_too(app, refused, run):
    ran = run("events", "erase", "--containing", "Ann Lee", "--yes")
    assert (ran.code, f"yet to get {FIRST} of grant (for crm)" in ran.err) == (1, True)
    assert app.entry(FIRST).state == "queued"

    assert run("events", "erase", "--containing", "Ann Lee", "--even-undelivered", "--yes").code == 0
    assert states(run)[FIRST] == "skipped"
    assert "Ann Lee" not in str(app.stack.aws.call("dynamodb", "Scan", TableName=app.settings.notices_table))
