"""The rarer turns of finding, exporting and erasing."""

import json

import pytest

from grant_webhook.aws.archive import Archive
from grant_webhook.aws.dead_letters import StagedBatches
from grant_webhook.ledger import totals
from grant_webhook.lookup.selection import Selection
from grant_webhook.operations.deployment import DeploymentOptions
from grant_webhook.operations.errors import NotFound, WrongCall
from grant_webhook.records.detail import get_arrival
from grant_webhook.records.erase import Wanted, plan_erasure
from grant_webhook.records.export import export_events
from grant_webhook.records.timeline import timeline
from tests.records.test_tampering import Victim
from tests.replay.steps import batch, charge, expire, lose, objects, payment
from tests.support import award

ADDRESS = "zoe@example.org"
PAID = {"type": "payment_made", "currency": "USD", "amount": 25}
ERASE = "events", "erase", "--even-undelivered", "--yes"


def send(app, *bodies, source="grant", **options):
    for body in bodies:
        app.send(body, source, **options)
        app.events()


def test_no_caller_can_erase_or_export_by_a_name(app, tmp_path):
    deployment = DeploymentOptions(local=True).connect()
    with pytest.raises(WrongCall, match="A name may be several people's"):
        plan_erasure(deployment, Wanted(person="Zoe Roe"), "asked")
    with pytest.raises(WrongCall, match="A name may be several people's"):
        export_events(deployment, Selection(person="Zoe Roe"), tmp_path / "out")


def test_a_name_is_found_in_an_expired_event_and_in_dead_letters(wait, app, run):
    send(app, award(1, id="old", donor="Zoe Roe"), award(2, id="other", donor="Ana Li"))
    wait(days=2600)
    expire(app, "old")
    expire(app, "other")
    send(app, award(3, id="rejected", donor="Zoe Roe"), secret="wrong")
    send(app, batch(payment(1, payer="Zoe Roe"), payment(2)), source="gocardless", secret="wrong")
    out = run("events", "erase", "--person", "Zoe Roe").out
    assert [line.split("--source ")[1] for line in out.splitlines() if "--source" in line] == ["grant old rejected"]
    assert "A match with no id" in out


def test_an_id_that_two_sources_have_used_needs_its_source(app, run):
    send(app, award(1, id="evt_1"))
    send(app, charge(1), source="stripe")
    assert "pass --source with one of grant, stripe" in run("events", "show", "evt_1").err
    assert run("events", "show", "evt_1", "--source", "stripe", "--json").json["source"] == "stripe"
    with pytest.raises(NotFound, match="no such arrival"):
        get_arrival(app.stack, "evt_1", "stripe", "unknown")


def test_unredacted_bytes_are_erased_even_if_their_dead_letter_has_expired_first(app, run):
    send(app, charge(1, client_secret="a-credential", email=ADDRESS), source="stripe", secret="rotated")
    bucket = app.stack.dead_letters.bucket
    bucket.delete(next(bucket.objects("unverified/")).key)
    send(app, charge(2, email=ADDRESS), source="stripe")
    assert list(bucket.objects("sealed/"))
    assert run(*ERASE, "--person", ADDRESS).code == 0
    assert objects(app, app.settings.dead_letter_bucket) == {}


class TestABatchThatIsNotYetSplit:
    def test_all_of_it_goes_if_all_of_it_is_the_persons(self, app, run):
        app.send(batch(*(payment(number, payer=ADDRESS) for number in range(30))), "gocardless")
        assert run(*ERASE, "--person", ADDRESS).code == 0
        assert (app.events(), app.problems()) == ([], {})
        assert ADDRESS not in app.everything_stored()

    def test_other_peoples_events_do_not_go_with_text_that_is_outside_them(self, app, run):
        events = [payment(0, payer=ADDRESS), *map(payment, range(1, 30))]
        app.send(json.dumps({"events": events, "contact": ADDRESS}).encode(), "gocardless")
        assert "still being split" in run(*ERASE, "--person", ADDRESS).err
        assert len(app.events()) == 30

    def test_it_is_a_problem_if_it_has_gone(self, app, run):
        app.send(batch(*map(payment, range(30))), "gocardless")
        ((batch_id, _),) = app.stack.staged_batches.all("gocardless")
        app.stack.staged_batches.remove("gocardless", batch_id)
        assert (app.events(), list(app.problems())) == ([], ["gocardless/failed"])
        assert "a batch of 30 events is no longer staged" in run("status").out

    def test_if_it_fails_the_problems_command_splits_it(self, app, run, monkeypatch):
        app.send(batch(*map(payment, range(30))), "gocardless")
        with monkeypatch.context() as patched:
            patched.setattr(StagedBatches, "get", lambda *_: None)
            assert app.events() == []
        assert run("events", "replay", "--source", "gocardless", "--state", "failed", "--yes").code == 0
        assert (len(app.events()), app.problems()) == (30, {})


def test_an_ignored_event_that_cannot_be_archived_is_a_problem_until_it_is_replayed(app, run, monkeypatch):
    send(app, award(2))
    app.send(award(1, type="newsletter"))
    with monkeypatch.context() as patched:
        patched.setattr(Archive, "put_record", lose)
        app.events()
    assert list(app.problems()) == ["grant/failed"]
    assert run("events", "replay", "--source", "grant", "--state", "failed", "--yes").code == 0
    assert (app.events(), app.problems()) == ([], {})
    assert app.entry("evt_AWD-7781_1", ignored=True).state == "ignored"


def test_an_erasure_passes_over_requests_of_a_removed_source_that_do_not_name_the_person(app, run, sources_file):
    send(app, batch(payment(1), payment(2)), source="gocardless")
    send(app, award(1, id="gift", email=ADDRESS))
    sources_file.write_text('[sources.grant]\npreset = "grant"\n')
    assert run(*ERASE, "--person", ADDRESS).code == 0
    assert [app.entry("gift").state, app.entry("EV1", "gocardless").state] == ["erased", "queued"]


def test_an_export_with_a_field_survives_a_record_that_has_gone(app, export):
    send(app, award(1, id="gift", **PAID))
    victim = Victim(app, "gift", "grant")
    victim.destroy(victim.record)
    assert "gift" in export("--field", "amount", code=1).out


def test_an_export_names_data_that_cannot_be_read(app, export):
    send(app, award(1, id="gift", note="NOTE"))
    victim = Victim(app, "gift", "grant")
    victim.rewrite(victim.record, b'NOTE\\"', b"NOTE", only_version=True)
    assert "its data cannot be read" in export(code=1).everything


def test_an_export_since_a_date_marks_an_earlier_amendment_that_was_sent_again(app, run, export):
    send(app, award(1, id="gift", **PAID), award(1, id="gift", **PAID | {"amount": 30}))
    assert run("events", "amend", "gift", "--yes").code == 0
    app.events()
    assert export("--since", "1d").rows == export().rows


def test_a_long_list_of_caveats_says_how_many_more_there_are(app, export, monkeypatch):
    monkeypatch.setattr(totals, "_CAVEATS_SHOWN", 1)
    send(app, award(1, **PAID), *(award(number, **PAID | {"amount": "TBD"}) for number in (2, 3, 4)))
    assert "and 2 more, in" in export().out


def test_a_timeline_of_nothing_but_rejections(app):
    send(app, award(1), secret="wrong")
    story = timeline(DeploymentOptions(local=True).connect(), "grant", "AWD-7781")
    assert ([entry.rejected.reason for entry in story.entries], story.current) == (["ERR_BAD_SIGNATURE"], None)


def test_an_export_by_arrival_says_that_it_is_not_a_periods_totals(app, export):
    send(app, award(1, **PAID))
    assert ["go by arrival" in export(option, "2020-01-01").out for option in ("--since", "--occurred-since")] == [
        True,
        False,
    ]
