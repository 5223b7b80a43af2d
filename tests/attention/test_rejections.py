"""Which rejected deliveries are problems, and when they clear."""

import json
from base64 import b64encode
from datetime import timedelta

from grant_webhook.attention import rejections
from grant_webhook.attention.problems import findings
from grant_webhook.gate.limits import MAX_BODY_BYTES
from grant_webhook.gate.request import Request
from grant_webhook.gate.times import now
from grant_webhook.lambdas import wiring
from grant_webhook.lookup import letter_index as index
from grant_webhook.lookup.selection import DeadLetterSelection
from grant_webhook.replay.dead_letters import plan_discard, plan_letter_replay
from tests.support import award, signed


def payments(numbers):
    fields = {"created_at": "2027-01-01T00:00:00Z", "resource_type": "payments", "action": "paid"}
    events = [{"id": f"EV{number:030}", "links": {"payment": f"PM{number}"}} | fields for number in numbers]
    return json.dumps({"events": events}).encode()


def send_stale(app, body):
    app.post(signed(app.source("grant"), body, at=now() - timedelta(minutes=10))._replace(received_at=now()))


def expire_letters(app):
    for listed in list(app.stack.dead_letters.listing()):
        app.stack.dead_letters.bucket.delete(listed.key)


def test_retries_scanners_and_stale_echoes_raise_nothing(app, desk):
    desk.deliver(award(2), award(2), award(2, attempt=2), award(1), award(3, type="ping"))
    app.post(Request(award(9), {}, now()))
    app.post(Request(b"", {}, now()), "wp-admin")
    app.send(award(2), secret="a guess")
    app.send(award(3, type="ping"), secret="a guess")
    send_stale(app, award(2))
    assert desk.problems() == {}
    assert desk.monitor(hours=1) is None
    assert list(app.stack.notices.all()) == []


def test_one_wrong_signature_names_its_source_event_award_and_dead_letter(app, desk):
    app.send(award(id="missed"), secret="their new secret")
    (listed,) = app.stack.dead_letters.listing()
    problem = desk.problems()["grant/bad-signature"]
    assert problem.event_ids == ("missed",)
    assert problem.resources == ("AWD-7781",)
    assert problem.dead_letters == (listed.id,)
    assert problem.expires_at == listed.stored_at + timedelta(days=30)
    assert problem.command == "grant-webhook dead-letters replay --source grant"


def test_a_wrong_signature_clears_when_its_event_arrives_after_all(app, desk):
    app.send(award(1), secret="their new secret")
    app.send(award(2), secret="their new secret")
    desk.monitor()
    desk.deliver(award(1))
    assert desk.problems()["grant/bad-signature"].event_ids == ("evt_AWD-7781_2",)
    desk.deliver(award(2))
    assert desk.problems() == {}


def test_an_ignored_event_with_the_same_id_does_not_clear_a_wrong_signature(app, desk):
    app.send(award(id="same"), secret="their new secret")
    desk.deliver(award(id="same", type="ping"))
    assert desk.problems()["grant/bad-signature"].event_ids == ("same",)


def test_a_batch_stays_open_until_its_last_event_arrives(app, desk, monkeypatch):
    monkeypatch.setattr(index, "_MAX_CLAIM_CHARACTERS", 100)  # The record holds two of its events.
    app.send(payments(range(4)), "bank", secret="their new secret")
    desk.monitor()
    desk.deliver(payments(range(3)), source="bank")
    assert desk.problems()["bank/bad-signature"].resources == ("PM3",)
    app.send(payments([3]), "bank")
    assert desk.problems() == {}


def test_a_rejected_return_to_an_earlier_state_is_a_problem_though_its_id_is_known(app, desk):
    paused, active = ([{"action": "update", "id": 168, "status": status}] for status in ("paused", "active"))
    desk.deliver(paused, active, source="plans")
    app.send(json.dumps(active).encode(), "plans", secret="their new secret")
    assert desk.problems() == {}
    app.send(json.dumps(paused).encode(), "plans", secret="their new secret")
    assert desk.problems()["plans/bad-signature"].count == 1


def test_a_stale_delivery_is_a_problem_until_its_event_arrives(app, desk):
    send_stale(app, award(id="stale"))
    assert desk.problems()["grant/stale"].event_ids == ("stale",)
    desk.deliver(award(id="stale"))
    assert desk.problems() == {}


def test_a_body_that_is_too_large_is_a_problem_only_if_it_is_signed_and_we_lack_it(app, desk):
    body = award(id="large", pad="x" * MAX_BODY_BYTES)
    app.send(body, secret="a guess")
    assert desk.problems() == {}
    app.send(body)
    assert desk.problems()["grant/too-large"].event_ids == ("large",)
    desk.deliver(award(id="large"))
    assert desk.problems() == {}


def test_a_faulty_body_stays_a_problem_though_another_has_its_id(desk):
    desk.deliver(award(1, id="same"), award(None, id="same"))
    assert "ERR_CONTRACT_VIOLATION" in desk.problems()["grant/rejected"].sentence


def test_a_request_that_expires_unmended_stays_on_the_list_until_it_is_dismissed(app, desk):
    app.send(award(id="missed"), secret="their new secret")
    desk.monitor()
    expire_letters(app)
    assert "grant/expired" in desk.monitor(days=31)
    assert desk.problems()["grant/expired"].event_ids == ("missed",)
    desk.dismiss("grant/expired")
    assert desk.problems() == {}


def test_a_discarded_request_does_not_come_back_as_expired(app, desk):
    app.send(award(), secret="a guess")
    desk.monitor()
    desk.carry_out(plan_discard, DeadLetterSelection(source="grant"))
    desk.monitor()
    assert desk.monitor(days=31) is None


def test_a_flood_is_counted_whole_and_no_letter_is_read_twice(app, desk, monkeypatch):
    monkeypatch.setattr(rejections, "_CHUNK_LETTERS", 4)
    for number in range(12):
        app.send(award(number), secret="a guess")
    desk.monitor()
    desk.calls.clear()
    assert len(list(findings(desk.deployment, "grant/bad-signature"))) == 12
    assert desk.calls.count("BatchGetItem") == 3
    assert "GetObject" not in desk.calls


def test_an_auditor_without_sources_toml_sees_the_same_entry(app, desk, sources_file):
    app.send(award(), secret="their new secret")
    app.post(Request(award(9), {}, now()))
    desk.monitor()
    expected = desk.problems()
    desk.sources_file = sources_file.with_name("absent.toml")
    assert desk.problems() == expected


def test_an_expression_that_fails_is_a_problem_that_names_its_key_and_the_event_is_kept(app, desk, sources_file):
    sources_file.write_text('[sources.grant]\npreset = "grant"\nevent.when = "livemod"')
    wiring.forget()
    desk.deliver(award(id="gift", livemode=True))
    assert "event.when" in desk.monitor()
    sources_file.write_text('[sources.grant]\npreset = "grant"\nevent.when = "livemode"')
    desk.carry_out(plan_letter_replay, DeadLetterSelection(source="grant"))
    assert [message["event_id"] for message in app.events()] == ["gift"]
    assert desk.problems() == {}


def test_a_signature_in_another_encoding_than_sources_toml_says_is_a_problem(app, desk):
    request = signed(app.source("grant"), award(1))
    in_base64 = b64encode(bytes.fromhex(request.headers["x-grant-signature"])).decode()
    assert app.post(request._replace(headers=request.headers | {"x-grant-signature": in_base64})).status == 401
    assert list(desk.problems()) == ["grant/bad-signature"]
