"""Where only the operator can know, the stack asks. It never guesses, and never drops an event in silence."""

import gc
import json
import tracemalloc
from pathlib import Path

import pytest

from grant_webhook.events.event import EventKey
from grant_webhook.lambdas import wiring
from grant_webhook.lookup.selection import Selection
from grant_webhook.operations.deployment import DeploymentOptions
from grant_webhook.pipeline.publish import publish
from grant_webhook.replay.events import plan_replay
from grant_webhook.sources.catalog import Catalog
from tests.ledger.conftest import nets
from tests.mending.bodies import AWARD, days_ago, stripe, update, updates
from tests.support import award

PAID = {"type": "payment_made", "currency": "USD"}
DEADLINE = {"type": "deadline_updated"}


def edit(sources_file, old, new):
    sources_file.write_text(sources_file.read_text().replace(old, new))
    wiring.forget()


class TestAFilterThatLetsNothingThrough:
    @pytest.mark.parametrize("typo", ['event.when = "livemod == `true`"', 'event.accept = ["awards.*"]'])
    def test_it_is_mailed_at_once_and_its_advice_brings_the_events_back(self, office, sources_file, typo):
        office.receive(update(1))
        office.describe("grant", typo)
        office.receive(update(2))
        assert "grant/filtered" in "".join(office.monitor())
        edit(sources_file, typo, "")
        office.follow("grant/filtered", "event.accept")
        assert (office.states(), office.problems()) == ({AWARD: "2"}, {})

    def test_so_is_a_typo_in_the_only_destinations_types(self, office, sources_file, crm):
        edit(sources_file, 'to = ["crm", "queue"]', 'to = ["crm"]')
        edit(sources_file, "[destinations.crm]", '[destinations.crm]\ntypes = ["awards.*"]')
        office.receive(update(1), source="posted")
        (command,) = office.advice("posted/filtered", "destination")
        edit(sources_file, 'types = ["awards.*"]', "")
        office.do(*command)
        assert ([one["event_id"] for one in crm.taken], office.problems()) == (["1"], {})

    @pytest.mark.parametrize("order", [1, -1])
    def test_one_event_that_passes_is_enough(self, office, order):
        office.receive(*[update(1), update(2, type="ping")][::order], *updates(*range(3, 12), type="ping"))
        assert (office.problems(), office.monitor()) == ({}, [])

    def test_a_dismissal_lasts_until_the_filters_change(self, office):
        office.receive(update(1, type="ping"))
        office.follow("grant/filtered", "not wanted")
        office.wait(days=1)
        office.monitor()
        office.receive(update(2, type="ping"))
        assert office.problems() == {}
        office.describe("grant", 'event.accept = ["awards.*"]')
        office.receive(update(3))
        assert list(office.problems()) == ["grant/filtered"]


class TestARestart:
    @pytest.fixture
    def restarted(self, office):
        office.receive(*updates(1, 2, 3, created=days_ago(400), amount=100, **PAID))
        office.receive(*updates(1, 2, prefix="anew-", amount=5, **PAID))
        office.follow("grant/restarted", "count again")

    def test_the_operator_names_its_first_event_and_the_preview_shows_the_cut(self, office, run):
        office.receive(*updates(1, 2, 3), *updates(4, 1, 2, prefix="anew-"), source="undated")
        command = "events", "release", AWARD, "--restart"
        assert "at anew-1 " in run(*command, "--dry-run").out
        said = office.do(*command, "--first", "anew-4").out
        assert ("at anew-4 " in said, "after 3 old events" in said, said.count("of the old sequence")) == (
            True,
            True,
            3,
        )
        assert (office.states(), office.problems()) == ({AWARD: "anew-4"}, {})
        assert "nothing to do" in run(*command, "--first", "anew-4", "--yes").err
        assert run(*command, "--first", "nobody", "--yes").code == 1

    def test_a_cut_that_was_too_late_can_be_moved(self, office):
        office.receive(*updates(1, 2, 3), *updates(4, 1, prefix="anew-"), source="undated")
        office.follow("undated/restarted", "count again")
        office.do("events", "release", AWARD, "--restart", "--first", "anew-4")
        assert office.states() == {AWARD: "anew-4"}

    @pytest.mark.usefixtures("restarted")
    def test_the_old_events_stay_as_they_were_and_one_replay_gives_the_table_back(self, office, run):
        assert {one["state"] for one in run("events", "list", "--json").json} == {"queued"}
        before = office.states(), nets(office.queued)
        office.queued.clear()
        office.do("events", "replay", "--since", "21d")
        assert (office.states(), nets(office.queued)) == before
        assert (before[0], sum(before[1].values())) == ({AWARD: "anew-2"}, 310)

    @pytest.mark.usefixtures("restarted")
    def test_an_old_event_that_the_consumer_gives_up_on_is_abandoned(self, office, app):
        message = json.dumps({"source": "grant", "event_id": "3"}).encode()
        app.stack.queues.send(app.settings.redrive_queue_url, message, "group", "one")
        app.local.pump.sweep()
        assert office.problems()["grant/abandoned"]["event_ids"] == ["3"]

    @pytest.mark.usefixtures("restarted")
    def test_an_old_event_can_be_retracted_as_a_mistake(self, office):
        office.do("events", "release", AWARD, "--mistake", "2")
        assert (office.states(), sum(nets(office.queued).values())) == ({AWARD: "anew-2"}, 210)
        assert office.receive(update(2, "twin")) == []


class TestAnOldSequenceThatArrivesAfterTheNew:
    @pytest.mark.parametrize("way", ["dead letters", "import"])
    def test_a_command_stops_until_the_operator_has_said_where_the_new_one_starts(self, office, run, way):
        old = updates(6, 7, created=days_ago(365))
        office.receive(*updates(1, 2, prefix="anew-"))
        command = "events", "import", "grant", "old.jsonl"
        Path("old.jsonl").write_bytes(b"\n".join(old))
        if way == "dead letters":
            office.receive(*old, secret="their old secret")
            office.do("secret", "rotate", "grant", "--overlap", "7d", stdin="their old secret")
            command = "dead-letters", "replay"
        ran = run(*command, "--yes")
        assert (ran.code, "--restart --first" in ran.err, office.wait(minutes=1)) == (1, True, [])
        office.do("events", "release", AWARD, "--restart", "--first", "anew-1")
        office.do(*command, "--late")
        assert ({"6", "7"} <= {one["event_id"] for one in office.queued}, office.states()) == (True, {AWARD: "anew-2"})

    @pytest.mark.parametrize("sequence", [2, 7])
    def test_a_senders_own_retry_opens_a_problem(self, office, sequence):
        office.receive(*updates(1, 2, prefix="anew-"), update(sequence, created=days_ago(365)), source="payments")
        office.follow("payments/restarted", "count again")
        assert (office.states(), office.problems()) == ({AWARD: "anew-2"}, {})


class TestAReplayByDate:
    def test_it_sends_the_newer_events_that_arrived_before_the_date(self, office):
        office.receive(update(5), source="payments")
        office.wait(days=30)
        office.receive(update(3, created=days_ago(40)), source="payments")
        office.queued.clear()
        office.do("events", "replay", "--since", "7d")
        assert office.states() == {AWARD: "5"}

    def test_its_preview_names_a_resource_whose_newest_event_was_erased(self, office, run):
        office.receive(*updates(1, 2))
        office.do("events", "erase", "2")
        (line,) = (
            one for one in run("events", "replay", "--since", "7d", "--dry-run").out.splitlines() if "newest" in one
        )
        assert AWARD in line

    def test_its_preview_needs_no_more_memory_for_more_events(self, office, app):
        def held_by_a_preview_after(numbers):
            for number in numbers:
                app.send(award(1, f"AWD-{number}"))
            app.events()
            deployment = DeploymentOptions(local=True).connect()
            readings = []
            for _ in range(3):  # The interpreter's own tables grow now and then, so take the least.
                tracemalloc.start()
                plan = plan_replay(deployment, Selection.typed(deployment.zone, since="1d"))
                gc.collect()
                readings.append(tracemalloc.get_traced_memory()[0])
                tracemalloc.stop()
                assert len(plan.steps) == numbers.stop
            return min(readings)

        few = held_by_a_preview_after(range(100))
        assert held_by_a_preview_after(range(100, 500)) - few < 400 * 500


def test_a_withheld_event_takes_the_place_of_a_mistake_of_its_type(office):
    office.receive(update(1, **DEADLINE), update(3), update(2, created=days_ago(1), **DEADLINE))
    office.receive(update(999999, **DEADLINE))
    office.wait(hours=1)
    office.monitor()
    said = office.do("events", "release", AWARD, "--mistake", "999999").out
    deadlines = [one for one in office.queued if one["event_type"] == "deadline_updated"]
    assert (office.states(deadlines), office.states()) == ({AWARD: "2"}, {AWARD: "3"})
    assert ("ends on 3" in said, "cannot be undone" in said) == (True, True)


def test_a_change_that_came_while_its_event_was_ignored_is_reported_once_that_is_admitted(office):
    created = days_ago(0)
    office.receive(*(update(1, type="pledged", amount=amount, created=created) for amount in (1000, 100)))
    office.describe("grant", 'event.accept = ["pledged"]')
    office.do("events", "replay", "--state", "ignored")
    office.follow("grant/differs", "If it is")
    assert (office.ledger(), office.problems()) == ({"1": "100"}, {})


class TestAnAmendmentWithALowerPlace:
    def test_one_that_moves_to_another_resource_is_refused(self, office, run):
        office.receive(update(7, "moved"), update(2, "moved", award_id="AWD-B"))
        ran = run("events", "amend", "moved", "--yes")
        assert (ran.code, "under another id" in ran.err, office.wait(minutes=1)) == (1, True, [])

    def test_one_with_an_earlier_date_goes_once_its_original_is_retracted(self, office, run):
        office.receive(stripe("charge.updated", "ch_1"), stripe("charge.updated", "ch_1", 9000), source="stripe")
        assert "--mistake" in run("events", "amend", "ch_1 charge.updated", "--yes").err
        office.do("events", "release", "ch_1", "--mistake", "ch_1 charge.updated")
        office.do("events", "amend", "ch_1 charge.updated")
        office.receive(stripe("charge.refunded", "ch_1", 5000, amount_refunded=500), source="stripe")
        assert (office.states(), nets(office.queued)) == ({"ch_1": "ch_1 charge.refunded"}, {"ch_1": 20})

    def test_event_amend_does_not_send_one_by_itself(self, office):
        office.describe("grant", "event.amend = true")
        office.receive(update(7, "moved"))
        assert (office.receive(update(2, "moved")), list(office.problems())) == ([], ["grant/differs"])


def test_an_event_waits_for_a_publish_that_knows_its_new_source(office, app, tmp_path, crm):
    app.send(update(1), "posted")
    (tmp_path / "old.toml").write_text('[sources.grant]\npreset = "grant"\n')
    event = app.stack.inbox.get(EventKey.of("posted", "1"))
    waiting = publish(app.stack, Catalog(tmp_path / "old.toml"), [event.key], event.metadata.group, app.stack.now())
    assert list(waiting.keys) == [event.key]
    office.wait(minutes=1)
    assert [one["event_id"] for one in crm.taken] == ["1"]


@pytest.mark.parametrize(("answer", "sent"), [("If all", 3), ("If none", 0)])
def test_one_command_answers_for_every_event_that_differs(office, answer, sent):
    for shape in ("old", "new"):
        office.receive(*updates(1, 2, 3, created="2026-06-01T00:00:00Z", shape=shape))
    office.follow("grant/differs", answer)
    assert (sum("amends" in one for one in office.queued), office.problems()) == (sent, {})


def test_the_guide_to_connecting_says_to_set_consecutive_and_it_reports_a_gap(office):
    guide = (Path(__file__).parents[2] / "docs/connecting.md").read_text()
    assert "order.consecutive = true" in guide
    office.describe("grant", "order.consecutive = true")
    office.receive(*updates(1, 3))
    assert list(office.problems()) == ["grant/gap"]
