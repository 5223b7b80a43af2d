"""`--no-send` loads history that the application already has."""

import pytest

from tests.importing.test_matching_rows import BY_ID, GIFT, GIFTS, deliver, states
from tests.replay.steps import flags, ids, send_each
from tests.support import award


@pytest.fixture
def sources_file(sources_file):
    more = "[sources.counted]\npreset = 'grant'\norder.consecutive = true\norder.late = 'deliver'\nevent.amend = true\n"
    sources_file.write_text(sources_file.read_text() + more)
    return sources_file


def test_history_is_remembered_and_holds_order_and_nothing_is_sent(app, bring, run):
    assert "Done: 2 loaded, and not sent." in bring("grant", [award(3), award(2)], "--no-send", "--yes").out
    assert app.events() == []
    assert states(run) == ["loaded", "loaded"]
    assert app.send(award(2)).outcome == "DUPLICATE"
    assert flags(send_each(app, 1, 4)) == [(4, "")]
    assert app.problems() == {}
    assert "LOADED" in run("audit", "evt_AWD-7781_2").out


def test_an_export_has_history(app, bring, run, tmp_path):
    bring("grant", [award(1)], "--no-send", "--yes")
    app.events()
    assert run("events", "export", tmp_path / "out", "--source", "grant").code == 0
    assert "evt_AWD-7781_1" in (tmp_path / "out/events.csv").read_text()


def test_history_that_is_late_or_has_gaps_is_not_sent_and_is_no_problem(app, bring):
    app.send(award(5), "counted")
    app.events()
    assert "Done: 3 loaded" in bring("counted", [award(1), award(3), award(8)], "--no-send", "--yes").out
    assert app.events() == []
    assert app.problems() == {}


def test_a_retry_of_history_is_no_amendment_even_where_changes_are_sent_unasked(app, bring):
    bring("counted", [award(1, amount=5), award(2, amount=5)], "--no-send", "--yes")
    app.events()
    app.send(award(1, amount=5, note="not in the file"), "counted")
    app.send(award(2, amount=50), "counted")
    assert app.events() == []
    assert app.problems()["counted/differs"].event_ids == ("evt_AWD-7781_2",)


def test_a_retry_of_a_matched_row_goes_out_and_the_row_does_not(app, bring, run):
    bring("donorbox", GIFTS[:2], *BY_ID, "--no-send", "--yes")
    assert [one["payload"] for one in app.events() + deliver(app, GIFT)] == [GIFT]
    assert states(run) == ["loaded", "queued"]


def test_a_replay_counts_history_and_sends_it_only_by_name(app, bring, run):
    bring("grant", [award(1)], "--no-send", "--yes")
    (news,) = send_each(app, 2)
    assert "Leave out 1 imported with --no-send" in run("events", "replay", "--source", "grant", "--yes").out
    assert ids(app.events()) == ["evt_AWD-7781_2"]
    run("events", "replay", "--state", "loaded", "--yes")
    (old,) = app.events()
    assert flags([old]) == [(1, "replay")]
    assert old["version"] < news["version"]


def test_a_later_import_does_not_send_history(app, bring):
    bring("grant", [award(1)], "--no-send", "--yes")
    app.events()
    assert "1 new, 1 already held" in bring("grant", [award(1), award(2)], "--yes").out
    assert ids(app.events()) == ["evt_AWD-7781_2"]


def test_a_restart_after_history_is_released_without_sending_it(app, bring, run):
    bring("grant", [award(7, created="2026-06-01T09:30:00Z")], "--no-send", "--yes")
    assert app.events() + send_each(app, 1, created="2026-07-01T09:30:00Z") == []
    assert "grant/restarted" in app.problems()
    assert run("events", "release", "--restart", "AWD-7781", "--yes").code == 0
    assert flags(app.events()) == [(1, "")]
    assert app.problems() == {}
