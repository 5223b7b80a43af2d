"""Each check of a delivery fails when its part of the stack is broken."""

import re
from contextlib import closing
from datetime import timedelta
from types import SimpleNamespace
from urllib.parse import unquote

import pytest

from grant_webhook.aws.queues import Queues
from grant_webhook.doctor import check as doctor_check
from grant_webhook.doctor import deliveries
from grant_webhook.doctor.check import Grade
from grant_webhook.doctor.deliveries import STREAM_PATIENCE_SECONDS, check_deliveries
from grant_webhook.doctor.sender import KEY_LIFETIME, Sender
from grant_webhook.gate.request import Request
from grant_webhook.gate.times import now
from grant_webhook.lambdas import dispatch
from grant_webhook.net import outbound
from grant_webhook.pipeline import dead_letters as keep
from tests.support import award

pytestmark = pytest.mark.usefixtures("gateway")

ACCEPTED = {"statusCode": 202, "body": '{"outcome": "ACCEPTED"}'}


def assert_first_failure(deployment, check, words, large=False):
    """Every check before it passes or is not made, so the broken part is the cause."""
    with closing(check_deliveries(deployment, large=large)) as results:
        failure = next(result for result in results if result.grade is Grade.FAILED)
    assert failure.check == check, failure
    assert words in failure.detail


def result_of(deployment, check):
    results = list(check_deliveries(deployment, large=False))
    assert [result for result in results if result.grade is Grade.FAILED] == []
    return next(result for result in results if result.check == check)


def change_requests(gateway, change):
    answer = gateway.answer
    gateway.answer = lambda request: answer(change(request))


def answer_when(gateway, marker, reply):
    answer = gateway.answer
    gateway.answer = lambda request: reply if marker in request.body else answer(request)


def change_messages(monkeypatch, change):
    """`change` gives the bodies to send in place of each message."""
    send = Queues.send

    def changed(queues, url, body, group, dedupe_id):
        for number, one in enumerate(change(body)):
            send(queues, url, one, group, f"{dedupe_id}-{number}")

    monkeypatch.setattr(Queues, "send", changed)


@pytest.mark.moto
def test_a_sound_stack_passes_and_shows_no_trace_of_the_test(app, run, tmp_path):
    app.send(award())
    app.local.pump.settle()
    app.local.pump.sweep()
    app.local.log.flush()  # `status` reads the metrics in these lines.
    listings = [("events", "list", "--json"), ("dead-letters", "list", "--json"), ("status", "--json")]

    def shown():
        """`status` gives a time to the second until its minute's metrics are in."""
        return [re.sub(r"(T\d\d:\d\d):[\d.]+Z", r"\1", run(*listing).out) for listing in listings]

    before = shown()

    ran = run("doctor", "--yes", "--local")

    assert ran.code == 0, ran.out
    assert "20 passed, 0 failed, 11 not checked." in ran.out
    assert shown() == before
    run("events", "export", tmp_path / "export")
    assert not [path for path in (tmp_path / "export").rglob("*.*") if b"_doctor" in path.read_bytes()]
    assert [event["source"] for event in app.events()] == ["grant"]
    assert app.dead_letters() == []
    assert list(app.stack.dead_letters.listing("_doctor")) == []
    assert [line for line in app.audit_lines() if line.get("source") == "_doctor" and "_aws" in line] == []
    assert app.stack.secrets.read("_doctor").never_set


def test_nothing_is_sent_without_consent(app, run):
    assert "pass --yes" in run("doctor", "--local").err
    assert run("doctor", "--local", "--dry-run").code == 0
    assert app.items() == []


def test_a_failure_exits_with_1_and_the_checks_that_need_it_say_so(run, gateway):
    gateway.answer = lambda _: {"statusCode": 500, "body": '{"message": "Internal Server Error"}'}
    ran = run("doctor", "--yes", "--local")
    assert ran.code == 1
    assert "got 500 from something other than the receive function" in ran.out
    assert 'duplicate         It needs the check "accepted" to pass.' in ran.out


def test_a_key_that_was_left_behind_expires_and_the_source_is_then_unknown(app, deployment, gateway):
    sender = Sender(deployment)
    sender.store_key()
    assert sender.post(b"{").status == 400
    late = Request(b"{}", {}, now() + KEY_LIFETIME + timedelta(seconds=1))
    assert gateway.answer(late)["statusCode"] == 404


def test_a_function_that_has_cached_the_last_runs_key_is_tried_again(deployment, gateway, monkeypatch):
    answer, refusals = gateway.answer, [{"statusCode": 401, "body": '{"outcome": "ERR_BAD_SIGNATURE"}'}]
    gateway.answer = lambda request: refusals.pop() if refusals else answer(request)
    monkeypatch.setattr(deliveries, "PATIENCE_SECONDS", 30)
    monkeypatch.setattr(deliveries, "_KEY_RETRY_SECONDS", 0)
    assert next(check_deliveries(deployment, large=False)).grade is Grade.PASSED


def test_a_url_that_does_not_answer(deployment, monkeypatch):
    def refuse(*_):
        raise outbound.NoAnswer("the connection was refused", was_connected=False)

    monkeypatch.setattr(outbound, "request", refuse)
    assert_first_failure(deployment, "accepted", "did not answer")


def test_a_function_that_cannot_read_the_secret(deployment, intercept):
    intercept("GetSecretValue", "AccessDeniedException")
    assert_first_failure(deployment, "accepted", "cannot read a new secret")


@pytest.mark.moto
def test_an_inbox_that_is_gone(app, deployment):
    app.stack.aws.dynamodb.delete_table(TableName=app.settings.inbox_table)
    assert_first_failure(deployment, "accepted", "got 503 ERR_UNAVAILABLE")


def test_an_inbox_that_forgets(deployment, intercept):
    intercept("PutItem", {})
    assert_first_failure(deployment, "duplicate", "Expected 200 DUPLICATE, and got 202")


@pytest.mark.parametrize("check", ["forged", "stale", "malformed"])
def test_a_bad_delivery_that_is_let_in(deployment, gateway, check):
    answer_when(gateway, f"-{check}-".encode(), ACCEPTED)
    assert_first_failure(deployment, check, "and got 202 ACCEPTED")


def test_a_dead_letter_that_is_not_kept(deployment, monkeypatch):
    monkeypatch.setattr(keep, "_keep_unverified", lambda *_: True)
    assert_first_failure(deployment, "dead letters", "No dead letter was kept for ERR_BAD_SIGNATURE")


def test_a_stream_that_nothing_reads_is_not_covered_up_by_the_sweep(app, deployment, gateway, wait, monkeypatch):
    def sweep_later():
        wait(minutes=5)
        app.local.pump.sweep()
        app.local.pump.settle()

    monkeypatch.setattr(dispatch, "DynamoDBStreamEvent", lambda _: SimpleNamespace(records=()))
    gateway.carry_on = sweep_later
    assert_first_failure(deployment, "stream", "did not reach the queue")


def test_a_new_stream_that_takes_minutes_to_start_passes(deployment, gateway, monkeypatch):
    seconds, settle, receive = [0], gateway.carry_on, Queues.receive

    def a_minute_passes(queues, url):
        seconds[0] += 60
        if seconds[0] == 8 * 60:
            gateway.carry_on = settle
            settle()
        return receive(queues, url)

    gateway.carry_on = lambda: None
    monkeypatch.setattr(Queues, "receive", a_minute_passes)
    monkeypatch.setattr(doctor_check, "time", SimpleNamespace(monotonic=lambda: seconds[0], sleep=lambda _: None))
    monkeypatch.setattr(deliveries, "STREAM_PATIENCE_SECONDS", STREAM_PATIENCE_SECONDS)
    assert result_of(deployment, "stream").grade is Grade.PASSED


@pytest.mark.parametrize(("kind", "grade"), [("application/json", Grade.NOTED), ("application/gzip", Grade.PASSED)])
def test_it_tells_whether_the_gateway_keeps_a_gzip_body(deployment, gateway, kind, grade):
    """The local gateway keeps the bytes of any type but a text's."""
    change_requests(gateway, lambda request: request._replace(headers=request.headers | {"content-type": kind}))
    assert result_of(deployment, "gzip body").grade is grade


@pytest.mark.parametrize(("change", "grade"), [(str, Grade.PASSED), (unquote, Grade.NOTED)])
def test_it_tells_whether_the_gateway_keeps_a_query_string(deployment, gateway, change, grade):
    change_requests(gateway, lambda request: request._replace(query=change(request.query)))
    assert result_of(deployment, "query string").grade is grade


def test_a_first_reply_that_misses_the_deadline_is_noted(deployment):
    deployment.stack.settings = deployment.stack.settings._replace(reply_deadline_seconds=0)
    assert result_of(deployment, "speed").grade is Grade.NOTED


def test_events_that_do_not_wait_for_earlier_ones(deployment):
    deployment.stack.settings = deployment.stack.settings._replace(reorder_window_seconds=60)
    assert_first_failure(deployment, "order", "were not queued as 11, 12")


def test_a_batch_that_loses_an_event(deployment, monkeypatch):
    change_messages(monkeypatch, lambda body: [] if b"-batch-2" in body else [body])
    assert_first_failure(deployment, "batch", "did not all reach the queue")


def test_text_that_is_garbled(deployment, monkeypatch):
    change_messages(monkeypatch, lambda body: [body.decode("latin-1").encode()])
    assert_first_failure(deployment, "non-ASCII body", "A payload changed")


@pytest.mark.parametrize(
    ("check", "marker"),
    [("large body", b"-large-1"), ("quote-heavy body", b"-quotes-1"), ("large batch", b"-large-batch-1")],
)
def test_a_large_delivery_that_the_gateway_refuses(deployment, gateway, monkeypatch, check, marker):
    monkeypatch.setattr(deliveries, "MAX_BODY_BYTES", 2000)
    monkeypatch.setattr(deliveries, "_QUOTE_HEAVY_BYTES", 2000)
    answer_when(gateway, marker, {"statusCode": 413, "body": '{"message": "Request Entity Too Large"}'})
    assert_first_failure(deployment, check, "got 413", large=True)


def test_a_route_that_is_throttled(deployment, gateway):
    answer_when(gateway, b"-first-2", {"statusCode": 429, "body": '{"message": "Too Many Requests"}'})
    assert_first_failure(deployment, "speed", "raise RequestsPerSecond")


def test_an_event_that_is_queued_twice(deployment, monkeypatch):
    change_messages(monkeypatch, lambda body: [body, body])
    assert_first_failure(deployment, "queue", "reached the queue twice")


def test_a_refused_event_that_is_queued(deployment, monkeypatch):
    change_messages(monkeypatch, lambda body: [body, *[body.replace(b"-first-", b"-forged-")] * (b"-first-1" in body)])
    assert_first_failure(deployment, "queue", "should have been refused")


def test_an_archive_that_keeps_nothing(deployment, intercept):
    intercept("PutObject", {}, lambda call: "events/_doctor" in call)
    assert_first_failure(deployment, "archive", "The archive lacks the bytes")


def test_a_log_that_gets_no_lines(deployment, intercept):
    intercept("PutLogEvents", {})
    assert_first_failure(deployment, "audit log", "no ACCEPTED or DUPLICATE or QUEUED line")


def test_a_caller_who_may_not_store_the_key_is_told_what_was_not_checked(deployment, intercept):
    intercept("PutSecretValue", "AccessDeniedException")
    results = list(check_deliveries(deployment, large=False))
    assert {result.grade for result in results} == {Grade.NOT_CHECKED}
    assert "You may not call secretsmanager:PutSecretValue" in results[0].detail
