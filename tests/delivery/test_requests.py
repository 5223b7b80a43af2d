"""What an application receives from the real handlers, over moto."""

import json

import pytest

from grant_webhook.lambdas import wiring
from grant_webhook.lookup.deliveries import undelivered
from tests.delivery.application import Application, eventually, running
from tests.support import award


def attempts(app):
    return [line for line in app.audit_lines() if "attempt" in line]


def test_the_body_is_the_queues_message_and_verifies(app, crm):
    app.send(award(note="Zoë").replace(b"}", b', "amount": 25000.10}'))
    app.local.pump.settle()
    (call,) = crm.calls
    assert call.status == 204
    assert call.headers["content-type"] == "application/json"
    assert [call.body.decode()] == app.local.take(app.settings.events_queue_url)
    assert list(app.stack.deliveries.owed()) == []


def test_a_payload_too_large_for_the_queue_arrives_whole(app, crm):
    app.send(award(pad="x" * 2_000_000))
    assert app.events()[0]["payload"] is None
    assert len(crm.taken[0]["payload"]["pad"]) == 2_000_000
    assert "payload_ref" not in crm.taken[0]


@pytest.mark.usefixtures("quick_retries")
def test_a_retry_has_the_same_id_and_body_and_later_events_wait_for_it(app, crm):
    crm.status = 500
    app.send(award(1))
    app.send(award(2))
    app.events()
    crm.status = 200
    eventually(lambda: app.local.pump.poll() and len(crm.taken) == 2)
    assert crm.sequences == [1, 2]
    assert len({(call.headers["webhook-id"], call.body) for call in crm.calls[:-1]}) == 1
    assert crm.calls[-1].headers["webhook-id"] != crm.calls[0].headers["webhook-id"]


def test_each_attempt_is_on_record(app, crm):
    crm.status = 500
    app.send(award())
    app.events()
    (line,) = attempts(app)
    expected = {"outcome": "DELIVERY_FAILED", "event_id": "evt_AWD-7781_3", "destination": "crm", "status": 500}
    assert line.items() >= expected.items()
    assert line["duration_ms"] >= 0


def test_a_redirect_is_a_failure_and_is_not_followed(app, crm):
    with running(Application()) as elsewhere:
        crm.status, crm.answer_headers = 307, {"Location": elsewhere.url}
        app.send(award())
        app.events()
    assert elsewhere.calls == []
    assert attempts(app)[0]["detail"] == "it answered 307, and a redirect is never followed"


def test_a_destination_gets_only_its_sources_and_types_with_its_secret_url_and_header(app, run, crm):
    url, token = f"{crm.url}/catch/hunter2?key=hunter3", "Bearer hunter4"
    told = run("secret", "set", "--destination", "hook", "--url", "--yes", stdin=f"\ufeff{url}\r\n")
    told += run("secret", "set", "--destination", "hook", "--header", "--yes", stdin=f"authorization: {token}\n")
    app.send(award(1), "hooked")
    app.send(award(2, type="deadline_updated"), "hooked")
    app.send(award(3, type="deadline_updated"), "private")
    assert [event["source"] for event in app.events()] == ["private"]
    assert crm.sequences == [2]
    assert crm.calls[0].path == "/hooks/catch/hunter2?key=hunter3"
    assert crm.calls[0].headers["authorization"] == token
    assert "hunter" not in f"{told} {app.everything_stored()} {run('secret', 'list')}"


def test_either_secret_verifies_during_a_rotation_and_only_the_new_one_after(app, run, crm):
    new = run("secret", "rotate", "--destination", "crm", "--generate", "--yes").out.strip()
    assert run("secret", "list", "--destination", "crm", "--json").json[0]["state"] == "rotating"
    old = crm.secret
    for sequence, crm.secret in enumerate((old, new)):
        app.send(award(sequence))
        app.events()
    run("secret", "set", "--destination", "crm", "--yes", stdin=new)
    crm.secret = old
    app.send(award(2))
    app.events()
    assert [call.status for call in crm.calls] == [204, 204, 401]


@pytest.mark.parametrize(
    ("stored", "cause"),
    [
        (None, "it has no URL"),
        ({"url": "https://crm.example.invalid/hunter2", "header": "a"}, "the local stack posts only to localhost"),
        ({"url": "hunter2"}, "its URL must be a whole URL"),
        ({"url": "http://127.0.0.1:9/hunter2", "header": "hunter2\nx: y"}, "header has no usable value"),
    ],
)
def test_a_destination_that_is_not_ready_is_not_called_and_the_record_says_why(app, stored, cause):
    if stored:
        secret = app.stack.destination_secrets.read("hook")._replace(**stored)
        app.stack.destination_secrets.write("hook", secret.keys, url=secret.url, header=secret.header)
    app.send(award(type="deadline_updated"), "hooked")
    app.events()
    assert cause in attempts(app)[0]["detail"]
    assert "hunter2" not in json.dumps(app.audit_lines())


def test_a_deployed_stack_refuses_plain_http(app, crm, monkeypatch):
    wiring.for_background()
    monkeypatch.setattr(wiring, "local_endpoint", lambda: None)
    app.send(award())
    app.events()
    assert crm.calls == []
    assert attempts(app)[0]["detail"] == "a deployed stack posts only to https:// URLs"


@pytest.mark.usefixtures("quick_retries")
def test_an_event_that_is_erased_while_it_waits_is_not_sent(app, run, crm):
    crm.status = 500
    app.send(award(1))
    app.send(award(2))
    app.events()
    assert run("events", "erase", "evt_AWD-7781_1", "--reason", "asked", "--even-undelivered", "--yes").code == 0
    crm.status = 200
    eventually(lambda: app.local.pump.poll() and crm.taken)
    assert crm.sequences == [2]
    assert list(undelivered(app.stack)) == []
