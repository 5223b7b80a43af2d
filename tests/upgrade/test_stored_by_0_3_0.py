"""What the release 0.3.0 stored opens in this one, and its payments reach a ledger by the changelog's steps."""

import re
import shlex

import pytest

from tests.ledger.conftest import books, export, nets  # noqa: F401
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
    for kind in ("events", "problems"):
        assert lacking(stored["shown"][kind], run(kind, "list", "--json").json) == []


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
