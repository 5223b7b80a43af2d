"""Erasure erases all of what was asked, nothing else, and for good."""

import json
from itertools import count

import pytest

from grant_webhook.local.stack import local_stack
from tests.iam import needs_of
from tests.replay.steps import batch, charge, ids, minutes_ago, objects, payment, plan, refusal, send_stale, state_of
from tests.support import Harness, award

PERSON = "donor@example.org"
BROKEN = {"id": "EV9", "payer": "payer-9."}


@pytest.fixture
def unlocked_app(sources_file, before_each_call):
    """A stack with KeepRecords=false. S3 refuses the header that bypasses a lock where there is none; moto does not."""

    def refuse_the_header(_service, operation, request):
        if "BypassGovernanceRetention" in request:
            raise refusal(operation, "InvalidArgument")

    before_each_call.append(refuse_the_header)
    lines = []
    with local_stack(sources_file, on_line=lines.append, ReorderWindowSeconds=0, KeepRecords="false") as local:
        yield Harness(local, lines)


def erase(run, *what):
    ran = run("events", "erase", *what, "--yes")
    assert ran.code == 0, ran.err


def letters_in_store(app):
    return b"".join(objects(app, app.settings.dead_letter_bucket).values()).decode()


@pytest.mark.parametrize("at_hand", [None, '[sources.grant]\npreset = "grant"'], ids=["no file", "another file"])
@pytest.mark.parametrize("what", [["EV1"], ["--containing", PERSON]], ids=["by id", "by text"])
def test_without_a_sources_description_erasure_refuses_and_changes_nothing(
    app, run, as_deployed, monkeypatch, tmp_path_factory, at_hand, what
):
    app.send(batch(payment(1, payer=PERSON), BROKEN), "gocardless")
    app.events()
    as_deployed()
    monkeypatch.chdir(folder := tmp_path_factory.mktemp("elsewhere"))
    if at_hand:
        (folder / "sources.toml").write_text(at_hand)
    ran = run("events", "erase", *what, "--yes")
    assert "payer-9." in letters_in_store(app)
    assert ran.code != 0
    assert "sources.toml" in ran.err
    assert state_of(run, "EV1") == "queued"


@pytest.mark.parametrize("others", [[], [payment(2)]], ids=["alone", "in a batch"])
@pytest.mark.parametrize("is_held", [True, False], ids=["also accepted", "only rejected"])
def test_erasure_by_id_reaches_an_unverified_dead_letter_and_keeps_its_other_events(app, run, others, is_held):
    app.send(batch(payment(1, payer=PERSON), *others), "gocardless", secret="rotated")
    if is_held:
        app.send(batch(payment(1, payer=PERSON, retried=True)), "gocardless")
        app.events()
    erase(run, "EV1", "--even-undelivered")
    assert ("payer-2." in letters_in_store(app)) == bool(others)
    assert PERSON not in app.everything_stored()


def test_without_a_sources_description_erasure_by_id_does_not_claim_to_have_reached_an_unverified_copy(
    app, run, as_deployed, monkeypatch, tmp_path_factory
):
    app.send(award(1, donor=PERSON, attempt=1), secret="rotated")
    app.send(award(1, donor=PERSON, attempt=2))
    app.events()
    as_deployed()
    monkeypatch.chdir(tmp_path_factory.mktemp("elsewhere"))
    ran = run("events", "erase", "evt_AWD-7781_1", "--yes")
    assert (ran.code == 0) == (PERSON not in app.everything_stored())


def test_erasure_by_id_reaches_a_dead_letter_that_holds_the_id_in_a_body_that_was_cut_short(app, run):
    app.send(award(1, donor=PERSON)[:-1], secret="rotated")
    app.send(award(10, donor="another donor")[:-1], secret="rotated")
    app.send(award(1, donor=PERSON))
    app.events()
    erase(run, "evt_AWD-7781_1", "--even-undelivered")
    assert "another donor" in letters_in_store(app)
    assert PERSON not in app.everything_stored()


def test_erasure_by_an_id_made_from_the_content_reaches_an_unverified_dead_letter(app, run):
    body = json.dumps([plan("paused", donor=PERSON)]).encode()
    app.send(body + b" ", "donorbox", secret="rotated")
    app.send(body, "donorbox")
    erase(run, *ids(app.events()))
    assert PERSON not in app.everything_stored()


def test_erasure_completes_under_the_peoples_policies_alone(judge, app, run, before_each_call):
    def enforce(service, operation, request):
        if judge.denied(judge.of_people("auditor", "operator", "eraser"), needs_of(service, operation, request)):
            raise refusal(operation, "AccessDenied")

    mixed = json.dumps([plan("paused", donor=PERSON), plan("active", 169, donor="another donor")]).encode()
    send_stale(app, mixed, "donorbox")
    app.send(batch(payment(1, payer=PERSON), payment(2)), "gocardless", secret="rotated")
    app.send(batch(payment(3, payer=PERSON), BROKEN), "gocardless")
    app.send(charge(1, client_secret="pi_secret", receipt_email=PERSON), "stripe", secret="rotated")
    app.send(award(1, donor=PERSON, pad="x" * 1_100_000))
    app.events()
    app.send(award(2, donor=PERSON))
    app.audit_lines()

    before_each_call.append(enforce)
    erase(run, "--containing", PERSON, "--even-undelivered")
    before_each_call.remove(enforce)
    assert [other for other in ("another donor", "payer-2.", "payer-9.") if other not in letters_in_store(app)] == []
    assert not any(key.startswith("sealed/stripe") for key in objects(app, app.settings.dead_letter_bucket))
    assert PERSON not in app.everything_stored()


def test_erasure_completes_on_a_stack_that_locks_nothing(unlocked_app, run):
    app = unlocked_app
    app.send(award(1, donor=PERSON))
    app.send(batch(payment(1, payer=PERSON), payment(2)), "gocardless")
    app.events()
    erase(run, "--containing", PERSON)
    assert PERSON not in app.everything_stored()
    assert run("events", "show", "EV2", "--json").json["payload"] == payment(2)


def test_wherever_an_erasure_breaks_off_nothing_is_marked_erased_early_and_a_second_run_ends_it(
    app, run, before_each_call
):
    for number in count():
        writes, person, event_id = count(), f"person-{number}.", f"EV{number}"

        def break_off(service, operation, _request, writes=writes, number=number):
            if service == "s3" and operation.startswith(("Put", "Delete")) and next(writes) >= number:
                raise refusal(operation, "ServiceUnavailable")

        app.send(batch(payment(number, payer=person), payment(f"other-{number}")), "gocardless")
        app.events()
        before_each_call.append(break_off)
        first = run("events", "erase", event_id, "--yes")
        before_each_call.remove(break_off)
        if state_of(run, event_id) != "erased":
            assert first.code != 0
            erase(run, event_id)
        assert state_of(run, event_id) == "erased"
        everything = app.everything_stored()
        assert person not in everything, f"broken off at write {number}"
        assert f"payer-other-{number}." in everything
        if first.code == 0:
            break
    assert number > 1


LARGE = {"donor": PERSON, "pad": "x" * 310_000}
RESENDS = {
    "with a byte changed": lambda app: app.send(award(1, **LARGE) + b" "),
    "over a megabyte": lambda app: app.send(award(1, donor=PERSON, pad="x" * 1_100_000)),
    "as an ignored type": lambda app: app.send(award(1, donor=PERSON, type="unwanted")),
    "lacking a field": lambda app: app.send(award(None, id="evt_AWD-7781_1", donor=PERSON)),
    "with a stale time": lambda app: send_stale(app, award(1, donor=PERSON)),
}


@pytest.mark.parametrize("resend", RESENDS.values(), ids=RESENDS)
def test_an_erased_event_that_is_sent_again_is_not_stored_again(app, run, resend):
    app.send(award(1, **LARGE))
    app.events()
    erase(run, "evt_AWD-7781_1")
    assert resend(app).status < 500
    assert PERSON not in app.everything_stored()


@pytest.mark.parametrize(
    ("pad", "others"),
    [(0, [payment(2)]), (70_000, [payment(2)]), (0, [payment(2), BROKEN]), (0, [payment(n) for n in range(2, 29)])],
    ids=["small", "with a large payload", "with a broken event", "large"],
)
def test_an_erased_event_that_comes_again_in_a_batch_is_not_stored_again_and_the_others_go(app, run, pad, others):
    erased = payment(1, payer=PERSON, pad="x" * pad)
    app.send(batch(erased), "gocardless")
    app.events()
    erase(run, "EV1")
    assert app.send(batch(erased | {"retried": True}, *others), "gocardless").status == 202
    assert sorted(ids(app.events())) == sorted(other["id"] for other in others if other is not BROKEN)
    assert PERSON not in app.everything_stored()
    assert run("events", "show", "EV2", "--json").json["payload"] == payment(2)


def test_an_erased_state_that_returns_is_not_stored_again(app, run):
    paused = json.dumps([plan("paused", donor=PERSON)]).encode()
    app.send(paused, "donorbox", at=minutes_ago(2))
    app.send(json.dumps([plan("active")]).encode(), "donorbox", at=minutes_ago(1))
    app.events()
    erase(run, "--containing", PERSON)
    assert app.send(paused, "donorbox").status == 200
    assert PERSON not in app.everything_stored()


@pytest.mark.parametrize("what", [["EV1"], ["--containing", PERSON]], ids=["by id", "by text"])
def test_an_event_is_erased_from_a_large_batch_that_is_not_yet_split(app, run, what):
    app.send(batch(payment(1, payer=PERSON), *map(payment, range(2, 29))), "gocardless")
    erase(run, *what, "--even-undelivered")
    assert sorted(ids(app.events())) == sorted(f"EV{number}" for number in range(2, 29))
    assert PERSON not in app.everything_stored()


def test_a_rejected_batch_that_an_erasure_leaves_unverifiable_says_so_before_and_after(app, run):
    app.send(batch(payment(1, payer=PERSON), payment(2)), "gocardless", secret="rotated")
    replay = "dead-letters", "replay", "--source", "gocardless", "--yes"
    assert "matches no live secret" in run(*replay).out
    ran = run("events", "erase", "--containing", PERSON, "--even-undelivered", "--yes")
    assert "replay it first" in ran.out + ran.err
    assert "no secret can verify it" in run(*replay).out


def test_an_erasure_that_finds_nothing_says_so(app, run):
    app.send(award(1, donor=PERSON))
    ran = run("events", "erase", "--containing", "somebody else", "--yes")
    assert "Nothing that is stored matches" in ran.out + ran.err


@pytest.mark.parametrize("wanted", [(), ("--containing", "Zo"), ("evt_AWD-7781_1", "--person", "Zoë Roe")])
def test_an_erasure_takes_either_ids_or_a_text_of_some_length(app, run, wanted):
    app.send(award(1))
    app.send(award(2, donor="Zoë Roe"))
    app.events()
    refused = run("events", "erase", *wanted, "--yes")
    assert (refused.code, refused.err.startswith("Give either event ids, or")) == (2, True)
    assert [app.entry(f"evt_AWD-7781_{number}").state for number in (1, 2)] == ["queued", "queued"]


def test_an_empty_field_to_keep_stops_an_erasure(app, run):
    app.send(award(1, amount=5))
    app.events()
    assert run("events", "erase", "evt_AWD-7781_1", "--keep", "amount", "--keep", "", "--yes").code == 1
    assert app.entry("evt_AWD-7781_1").state == "queued"
