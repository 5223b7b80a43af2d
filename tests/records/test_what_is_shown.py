"""Details of a listing, an export or an erasure that a total would not show to be wrong."""

from grant_webhook.aws.audit_log import lines_about
from grant_webhook.gate.times import END_OF_TIME, EPOCH
from grant_webhook.operations.deployment import DeploymentOptions
from grant_webhook.records.detail import event_detail
from grant_webhook.records.timeline import timeline
from tests.records.test_guards import ADDRESS, ERASE, PAID, send
from tests.replay.steps import send_stale
from tests.support import award


def test_an_event_shows_each_other_arrival_and_what_it_changed(app, run):
    send(app, award(1, id="gift", note="first"), award(1, id="gift", note="second"))
    detail = event_detail(DeploymentOptions(local=True).connect(), "gift")
    first, second = detail.arrivals
    assert (first.id, [change.after for change in second.version.changes]) == (detail.own.id, ['"second"'])


def test_an_erased_event_is_still_what_the_application_holds(app, run):
    send(app, award(1), award(2, id="last"))
    run(*ERASE, "last")
    assert timeline(DeploymentOptions(local=True).connect(), "grant", "AWD-7781").current.key.event_id == "last"


def test_a_mistake_that_is_no_longer_the_highest_is_found_by_its_id(app, run):
    send(app, award(1), award(98, id="wrong"), award(99, id="wrong too"), award(2))
    for name in ("wrong", "wrong too"):
        assert run("events", "release", "AWD-7781", "--mistake", name, "--yes").code == 0
        app.events()
    assert [app.entry(name).state for name in ("wrong", "wrong too", "evt_AWD-7781_2")] == [
        *["retracted"] * 2,
        "queued",
    ]


def test_a_persons_export_has_the_changed_copy_that_names_them(app, export):
    send(app, award(1, id="gift", email=ADDRESS), award(1, id="gift", email=ADDRESS, note="a later thought"))
    assert "a later thought" in export("--person", ADDRESS).everything


def test_an_erasure_names_only_the_rows_that_it_takes_and_no_other_file(app, run, tmp_path):
    files = {"hers": [award(1, "A"), award(1, "B", email=ADDRESS)], "others": [award(1, "C")]}
    for name, rows in files.items():
        (tmp_path / name).write_bytes(b"\n".join(rows))
        run("events", "import", "grant", tmp_path / name, "--yes")
        app.events()
    lines = run("events", "erase", "--person", ADDRESS, "--dry-run").out.splitlines()
    (line,) = (line for line in lines if "of an imported file" in line)
    assert "row 2 of" in line


def test_a_second_replay_sends_an_erased_gifts_entry_again(app, run):
    send(app, award(1, id="gift", **PAID))
    run(*ERASE, "gift")
    for _ in range(2):
        assert run("events", "replay", "gift", "--yes").code == 0
        assert [message["money"]["net"] for message in app.events()] == [25]


def test_an_event_that_is_only_a_genuine_dead_letter_is_logged_as_erased_once(app, run):
    send_stale(app, award(1, id="rejected", email=ADDRESS))
    run(*ERASE, "--person", ADDRESS)
    assert [line["outcome"] for line in lines_about(app.stack, "rejected", EPOCH, END_OF_TIME)].count("ERASED") == 1
