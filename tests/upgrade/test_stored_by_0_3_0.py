"""What the release 0.3.0 stored opens in this one, and its payments reach a ledger by the changelog's steps."""

import re
import shlex
import sqlite3
import textwrap
from contextlib import closing

import pytest

from grant_webhook.consumer import Message
from tests.ledger.conftest import books, export, nets  # noqa: F401
from tests.mending.bodies import gift
from tests.support import ROOT
from tests.upgrade.test_stored_by_0_1_0 import lacking
from tests.upgrade.test_stored_by_0_2_0 import crm, office, old_messages, sources_file  # noqa: F401

# ruff: noqa: F811 - the fixtures above

COUNTED = {
    "PLAIN-1": 24000,
    "PLAIN-3": 10000,
    "WITHHELD-1": 700,
    "AMENDED-1": 550,
    "LOADED-1": 8,
    "PENDING-1": 3,
    "RESTARTED-1": 100,
    "RESTARTED-5": 200,
    "anew-1": 400,
    "RETRACTED-1": 30,
    "RETRACTED-2": 60,
    "SKIPPED-1": 11,
    "WAITING-1": 22,
    "ch_1": 1200,
    "501": 25,
    "502": 30,
    "503": 25,
}


@pytest.fixture(scope="module")
def release():
    return "0.3.0"


def test_events_and_problems_are_listed_as_they_were(run, load, stored):
    load()
    # It called the events of an old sequence retracted.
    events = [
        one | {"state": "queued"} if "RESTARTED-" in one["event_id"] else one for one in stored["shown"]["events"]
    ]
    # And it listed a destination for the events of a source that never uses it.
    events = [one | {"destinations": []} if one["source"] != "posted" else one for one in events]
    assert lacking(events, run("events", "list", "--json").json) == []
    problems = [{name: one[name] for name in ("id", "count", "event_ids")} for one in stored["shown"]["problems"]]
    assert lacking(problems, run("problems", "list", "--json").json) == []
    for state, expected in (("queued", {"RESTARTED-1", "RESTARTED-5"}), ("retracted", set())):
        listed = run("events", "list", "--state", state, "--json").json
        assert {one["event_id"] for one in listed if "RESTARTED-" in one["event_id"]} == expected


def test_its_lock_takes_the_new_rules(run, stored, sources_file):
    sources_file.with_suffix(".lock").write_text(stored["lock"])
    assert run("check", sources_file).code == 0


def test_the_export_counts_what_it_can_and_names_the_rest(office, books):
    exported = books()
    assert exported.nets == COUNTED
    assert exported.named("ignore") == ["IGNORED-2"]
    assert exported.named("erased") == ["evt_2_succeeded"]
    assert [name[:4] for name in exported.named("on hold")] == ["503:", "evt_"]
    assert [name[:7] for name in exported.named("from a file")] == ["import-"]
    assert exported.named("retracted") == exported.named("could not") == []


def test_the_changelogs_steps_fill_a_ledger_and_change_no_version(office, books, stored):
    steps = (ROOT / "CHANGELOG.md").read_text().split("## 0.3.0")[0]
    for line in re.findall(r"(?m)^   grant-webhook (events replay .*)", steps):
        office.do(*shlex.split(line))
    assert nets(office.queued) == books().nets == COUNTED | {"IGNORED-2": 9000}
    before = {one["event_id"]: one["version"] for one in old_messages(stored)}
    assert all(before.get(one["event_id"], one["version"]) == one["version"] for one in office.queued)
    assert office.states(old_messages(stored) + office.queued)["RESTARTED"] == "anew-2"


def test_a_delivery_that_it_held_says_how_it_differs_and_goes_out_at_its_own_version(office, run, books):
    (held,) = run("events", "list", "--source", "donorbox", "--state", "held", "--json").json
    assert "imported row" in run("events", "show", held["event_id"]).out
    assert run("events", "diff", held["event_id"], "--json").json[0]["after"] == '"35.0"'
    office.queued.clear()
    for source in ("donorbox", "stripe"):
        office.follow(f"{source}/held", "are changes")
    assert [(one["money"]["net"], "amends" in one) for one in office.queued] == [(35, False), (15, False)]
    assert books().nets == COUNTED | {"503": 35, "ch_3": 15}


def test_a_statement_mends_what_it_imported_and_erased_and_counts_no_gift_twice(office, books, app, tmp_path):
    rows = ["ch_1,2026-02-01 08:00,1500.00,300.00", "ch_2,2026-02-01 08:00,2700.00,0", "ch_3,2026-02-13 08:00,25.00,10"]
    heading = "id,Created date (UTC),Amount,Amount Refunded,Currency,Status,Customer Email"
    (path := tmp_path / "payments.csv").write_text(
        "\n".join([heading, *(f"{row},usd,Paid,{row[:4]}@example.org" for row in rows)])
    )
    assert "1 agrees, 2 missing." in office.do("events", "import", "stripe", str(path), "--as-of", "2026-03-01").out
    office.follow("stripe/held", "are changes")
    exported = books("--source", "stripe")
    assert (exported.nets, exported.caveats) == ({"ch_1": 1200, "ch_2": 2700, "ch_3": 15}, [])
    assert "ch_2@example.org" not in app.everything_stored()


def test_the_changelogs_handler_counts_a_matched_gift_once_before_and_after_the_deploy(office, stored):
    steps = textwrap.dedent(re.search(r"(?s)```python\n(.*?)  ```", (ROOT / "CHANGELOG.md").read_text())[1])
    exec(steps, names := {})
    office.follow("donorbox/held", "are changes")
    office.receive(gift(501, amount="26.0", donation_date="2026-02-01T08:00:00Z"), source="donorbox")
    with closing(sqlite3.connect(":memory:")) as database:
        for body in (one for one in old_messages(stored) + office.queued if one["source"] == "donorbox"):
            names["keep_payment"](database, Message.model_validate(body))
        assert dict(database.execute("SELECT payment, amount FROM gifts")) == {
            "501": "26.0",
            "502": "30.0",
            "503": "35.0",
        }
