"""A command says what happened, and leaves no event that nothing lists and nothing can send."""

import json
from contextlib import contextmanager

import pytest

from grant_webhook.aws.archive import Archive, Gone
from grant_webhook.aws.connection import AwsError
from grant_webhook.gate.request import Request
from grant_webhook.gate.times import now
from grant_webhook.lambdas import wiring
from tests.ledger.conftest import nets
from tests.mending.bodies import AWARD, gift, import_gifts, stripe, update, updates

NEW_SECRET = "the-secret-that-they-changed-to"


@contextmanager
def outage(office, service, *operations, is_hit=lambda _request: True):
    def refuse(called, operation, request):
        if called == service and operation in (operations or [operation]) and is_hit(request):
            raise AwsError(service, operation, "ServiceUnavailable")

    office.before_each_call.append(refuse)
    yield
    office.before_each_call.remove(refuse)


@contextmanager
def unreadable_archive(monkeypatch, error):
    def fail(*_):
        raise error

    with monkeypatch.context() as broken:
        broken.setattr(Archive, "payload", fail)
        yield


def test_a_replay_of_gifts_that_have_since_been_imported_counts_each_once(office, tmp_path):
    office.receive(gift(501), gift(502), source="donorbox", secret=NEW_SECRET)
    import_gifts(office, tmp_path, 501, 502)
    office.do("secret", "set", "donorbox", stdin=NEW_SECRET)
    assert "Done: 2 sent." in office.do("dead-letters", "replay", "--source", "donorbox").out
    assert (nets(office.queued), office.problems()) == ({"501": 25, "502": 25}, {})


def test_a_failed_event_is_listed_and_can_be_sent_after_its_dead_letter_is_discarded(office, monkeypatch):
    with unreadable_archive(monkeypatch, Gone("its content is not in the archive")):
        office.receive(update(1))
    office.do("dead-letters", "discard", "--source", "grant")
    office.wait(days=1)
    office.monitor()
    assert list(office.problems()) == ["grant/failed"]
    office.follow("grant/failed")
    assert office.states() == {AWARD: "1"}
    assert office.problems() == {}


def test_a_fault_of_our_own_fails_no_event_for_good(app, office, wait, monkeypatch):
    app.send(update(1))
    with unreadable_archive(monkeypatch, KeyError("a fault of ours")):
        app.local.pump.publish()
    assert app.local.take(app.settings.events_queue_url) == []
    wait(minutes=10)
    office.wait(minutes=1)
    assert office.states() == {AWARD: "1"}
    assert office.problems() == {}


def test_a_second_replay_of_an_ignored_batch_keeps_the_faulty_event_that_the_first_could_not(office, run, sources_file):
    office.describe("gocardless", 'event.accept = ["mandates.created"]')
    paid = {"resource_type": "payments", "action": "paid", "created_at": "2026-06-01T09:00:00Z"}
    sound, faulty = paid | {"id": "EV1", "links": {"payment": "PM1"}}, paid | {"id": "EV2", "created_at": "never"}
    office.receive({"events": [sound, faulty]}, source="gocardless")
    sources_file.write_text(sources_file.read_text().replace("mandates.created", "payments.paid"))
    wiring.forget()

    with outage(office, "s3", "PutObject", is_hit=lambda request: "dead" in request["Bucket"].lower()):
        assert run("events", "replay", "--state", "ignored", "--yes").code == 1
    office.wait(minutes=1)
    run("events", "replay", "--state", "ignored", "--yes")
    office.wait(minutes=1)
    assert [message["event_id"] for message in office.queued] == ["EV1"]
    assert [letter["reason"] for letter in run("dead-letters", "list", "--json").json] == ["ERR_CONTRACT_VIOLATION"]
    assert list(office.problems()) == ["gocardless/rejected"]


def test_a_discard_keeps_what_verifies_now_and_says_that_the_rest_is_lost(office, run):
    office.receive(*updates(*range(1, 13)), secret=NEW_SECRET)
    office.receive(update(13), secret="a forger's guess")
    office.do("secret", "set", "grant", stdin=NEW_SECRET)
    said = run("dead-letters", "discard", "--source", "grant", "--yes").out
    assert len(run("dead-letters", "list", "--json").json) == 12
    assert "gone for good" in said
    assert "it verifies now" in said
    office.do("dead-letters", "replay", "--source", "grant")
    assert len(office.queued) == 12
    assert office.problems() == {}


def test_a_discard_without_sources_toml_puts_no_erased_content_back(app, office, run, sources_file):
    body = update(1, donor="Erased Donor")
    office.receive(body)
    office.do("events", "erase", "1")
    with outage(office, "dynamodb"):
        assert app.send(body).status == 503
    assert len(run("dead-letters", "list", "--json").json) == 1
    text = sources_file.read_text()
    sources_file.unlink()
    run("dead-letters", "discard", "--source", "grant", "--yes")
    assert "Erased Donor" not in str(app.archive())

    sources_file.write_text(text)
    office.do("dead-letters", "discard", "--source", "grant")
    assert "Erased Donor" not in str(app.archive())


def test_an_outage_clears_when_the_retry_gets_in_at_a_source_that_mixes_ids_and_hashes(app, office):
    office.describe("stripe", 'event.id = ["id", "hash(@)"]\nevent.occurred_at = ["created", "arrival_time()"]')
    office.receive({"type": "charge.pending", "data": {"object": {"id": "ch_1"}}}, source="stripe")
    body = stripe("charge.succeeded", "ch_1")
    with outage(office, "dynamodb"):
        assert app.send(body, "stripe").status == 503
    assert list(office.problems()) == ["stripe/rejected"]
    office.receive(body, source="stripe")
    assert office.problems() == {}


def test_what_the_queues_consumer_gave_up_on_goes_to_no_destination_again(app, office, crm, wait):
    app.send(update(1), "posted")
    app.local.pump.settle()
    for _ in range(11):
        app.stack.queues.receive(app.settings.events_queue_url, wait_seconds=0, hide_seconds=0)
        wait(seconds=1)
    app.local.pump.sweep()
    office.follow("posted/abandoned")
    assert office.states() == {AWARD: "1"}
    assert len(crm.calls) == 1
    assert office.problems() == {}


def test_a_look_that_fails_stops_no_mail_about_the_rest(office):
    office.receive(update(1), secret=NEW_SECRET)
    with outage(office, "sqs", "GetQueueAttributes"), pytest.raises(AwsError):
        office.monitor()
    assert ["grant/bad-signature" in mail for mail in office.mails] == [True]


def test_audit_lines_that_could_not_be_sent_go_with_the_next(app, office, run):
    app.send(update(1))
    with outage(office, "logs", "PutLogEvents"), pytest.raises(AwsError):
        app.local.log.flush()
    app.local.log.flush()
    log = app.stack.aws.call(
        "logs", "FilterLogEvents", logGroupName=app.settings.audit_log_group, filterPattern='"ACCEPTED"', startTime=0
    )
    assert [json.loads(line["message"])["event_id"] for line in log["events"]] == ["1"]


def test_mailchimps_empty_post_is_answered_and_is_no_problem(office, app):
    office.describe("mailchimp", 'preset = "mailchimp"')
    assert (app.post(Request(b"", {}, now()), "mailchimp").status, "mailchimp/rejected" in office.problems()) == (
        200,
        False,
    )
