import json
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from hashlib import sha256

import pytest

from grant_webhook.gate.limits import MAX_BODY_BYTES
from grant_webhook.gate.request import Envelope
from grant_webhook.gate.times import now
from grant_webhook.lambdas import wiring
from tests.support import award, signed


def test_signed_is_accepted_then_duplicate_and_tampered_or_old_is_refused(app):
    request = signed(app.source("grant"), award(id="evt_001", created=time.time()))
    assert app.post(request)[:3] == (202, "ACCEPTED", {"outcome": "ACCEPTED", "event_id": "evt_001"})
    assert app.post(request)[:2] == (200, "DUPLICATE")
    assert app.post(request._replace(body=request.body + b" "))[:2] == (401, "ERR_BAD_SIGNATURE")
    assert app.post(request._replace(received_at=now() + timedelta(hours=1)))[:2] == (401, "ERR_STALE_TIMESTAMP")
    assert [event["event_id"] for event in app.events()] == ["evt_001"]
    assert [letter["reason"] for letter in app.dead_letters()] == ["ERR_BAD_SIGNATURE"]


def test_fifty_concurrent_copies_give_one_202_and_one_message(app):
    request = signed(app.source("grant"), award())
    with ThreadPoolExecutor(50) as pool:
        statuses = sorted(answer.status for answer in pool.map(app.post, [request] * 50))
    assert statuses == [200] * 49 + [202]
    assert len(app.events()) == 1


def test_a_warm_reply_makes_one_call(app, monkeypatch):
    monkeypatch.delenv("WEBHOOK_SECRET_CACHE_SECONDS")
    app.send(award(1))
    aws, calls = wiring.for_replying()[0].aws, []
    call = aws.call
    monkeypatch.setattr(aws, "call", lambda *names, **parameters: calls.append(names) or call(*names, **parameters))
    assert [app.send(award(2)).status, app.send(award(2)).status] == [202, 200]
    assert calls == [("dynamodb", "PutItem")] * 2


def test_a_forgery_writes_nothing_to_the_inbox_or_the_archive_and_learns_nothing(app):
    assert app.send(award(), secret="wrong").body == {"outcome": "ERR_BAD_SIGNATURE", "event_id": None}
    assert app.items() == []
    assert app.archive() == {}
    assert app.send(award()).status == 202


def test_a_contract_violation_is_kept_once_and_does_not_use_up_its_id(app):
    answers = [app.send(award(None, id="evt_1")) for _ in range(3)]
    assert answers[0].status == 422
    assert answers[0].body["detail"].startswith("sequence is missing")
    (letter,) = app.dead_letters()
    assert letter["reason"] == "ERR_CONTRACT_VIOLATION"
    assert letter["source"] == "grant"
    assert letter["event_id"] == "evt_1"
    assert letter["request"]["body"].encode() == award(None, id="evt_1")
    assert app.items() == []
    assert len(app.archive("requests/")) == 1
    assert app.send(award(1, id="evt_1")).status == 202


def test_bytes_that_are_not_text_are_dead_lettered_exactly(app):
    assert app.send(b"\xff\xfe\x00{")[:2] == (400, "ERR_MALFORMED_JSON")
    assert Envelope.from_json(app.dead_letters()[0]).request.body == b"\xff\xfe\x00{"


def test_an_empty_body_is_verified_as_zero_bytes(app):
    assert app.send(b"")[:2] == (400, "ERR_MALFORMED_JSON")


def test_a_dead_letter_too_large_for_sqs_goes_by_pointer(app):
    app.send(b"x" * 2_000_000)
    (letter,) = app.dead_letters()
    assert letter["request"] is None
    assert app.stack.dead_letters.get(letter["request_ref"].split("/", 3)[3]).envelope.request.body == b"x" * 2_000_000


def test_an_ignored_event_is_archived_and_blocks_no_correction(app):
    assert app.send(award(None, id="evt_1", type="newsletter"))[:3] == (204, None, "")
    assert app.events() == []
    assert app.entry("evt_1", ignored=True).state == "ignored"
    assert len(app.archive("events/")) == 1
    assert app.send(award(id="evt_1")).status == 202


def test_a_duplicate_is_archived_only_if_its_body_differs(app):
    assert [app.send(body).status for body in (award(), award(), award(note="b"), award(note="b"))] == [202] + [200] * 3
    assert len(app.events()) == 1
    assert sorted("duplicate-" in key for key in app.archive()) == [False, True]


def test_an_unknown_source_and_an_oversized_body_leave_only_an_audit_line(app):
    assert app.post(signed(app.source("grant"), award()), "nobody")[:2] == (404, "ERR_UNKNOWN_SOURCE")
    assert app.send(b" " * (MAX_BODY_BYTES + 1))[:2] == (413, "ERR_TOO_LARGE")
    assert [line["outcome"] for line in app.audit_lines()] == ["ERR_UNKNOWN_SOURCE", "ERR_TOO_LARGE"]
    assert app.items() == []
    assert app.archive() == {}
    assert app.dead_letters() == []


def test_every_decision_has_an_audit_line_without_payload_values(app):
    body = award(donor="private-detail")
    app.send(body)
    app.send(body)
    app.events()
    lines = app.audit_lines()
    assert [line["outcome"] for line in lines] == ["ACCEPTED", "DUPLICATE", "QUEUED"]
    assert {line["control"] for line in lines} == {"NIST_SP_800-53_AU-2"}
    assert lines[0]["body_sha256"] == sha256(body).hexdigest()
    assert lines[0]["_aws"]["CloudWatchMetrics"][0]["Dimensions"] == [["stack", "source", "outcome"]]
    assert "private-detail" not in str(lines)


def test_a_secret_that_was_never_set_gives_503_keeps_the_request_and_raises_no_alarm(app):
    app.stack.aws.call(
        "secretsmanager", "DeleteSecret", SecretId="grant-webhook/grant", ForceDeleteWithoutRecovery=True
    )
    answer = app.send(award())
    assert answer.status == 503
    assert answer.headers["retry-after"] == "60"
    assert [letter["reason"] for letter in app.dead_letters()] == ["ERR_UNAVAILABLE"]
    assert not any("problem" in line for line in app.audit_lines())


@pytest.mark.parametrize(
    ("stored", "status"),
    [
        ("new-secret\n", 202),
        ("\ufeffnew-secret\r\n", 202),
        ('{"WEBHOOK_SECRET": "new-secret"}', 202),
        ('{"a": "new-secret", "b": "which?"}', 503),
        (" ", 503),
    ],
)
def test_a_pasted_secret_works_or_raises_an_alarm(app, stored, status):
    app.stack.aws.call("secretsmanager", "PutSecretValue", SecretId="grant-webhook/grant", SecretString=stored)
    assert app.send(award(), secret="new-secret").status == status
    assert ("SECRET_UNUSABLE" in str(app.audit_lines())) == (status == 503)


def test_the_secret_in_the_environment_counts_only_outside_lambda(app, monkeypatch):
    monkeypatch.setenv("WEBHOOK_SIGNING_SECRET", "from-the-environment")
    assert app.send(award(1), secret="from-the-environment").status == 202
    monkeypatch.setenv("AWS_LAMBDA_FUNCTION_NAME", "receive")
    wiring.for_replying.cache_clear()
    assert app.send(award(2), secret="from-the-environment").status == 401


def mandate(number, **fields):
    event = {"id": f"EV{number}", "created_at": f"2027-01-03T09:30:0{number}Z", "resource_type": "mandates"}
    return event | {"action": "active", "links": {"mandate": "MD1"}} | fields


def test_in_a_batch_one_bad_event_is_dead_lettered_and_a_retry_repeats_none(app):
    body = json.dumps({"events": [mandate(3), mandate(2, id=None), mandate(1)]}).encode()
    first, retry = app.send(body, "gocardless"), app.send(body, "gocardless")
    assert first.status == 202
    assert retry.status == 200
    assert [event["payload"] for event in app.events()] == [mandate(1), mandate(3)]
    assert [letter["detail"] for letter in app.dead_letters()] == [
        "event 2: event_id is missing (looked for id): see event.id in sources.toml"
    ]
    assert len(app.archive("requests/")) == 1


def test_two_bad_events_with_one_body_are_two_dead_letters(app):
    for message_id in ("msg_1", "msg_2", "msg_1"):
        app.send(b"not json", "svix", headers={"svix-id": message_id})
    assert len(app.dead_letters()) == 2
