import json
from decimal import Decimal

import pytest

from grant_webhook.aws.queues import MAX_MESSAGE_BYTES
from grant_webhook.gate.limits import MAX_BODY_BYTES
from grant_webhook.gate.times import from_iso
from tests.model.world import World
from tests.promises.deliveries import grant
from tests.support import award, code_blocks


def sequences(events, award_id="AWD-7781", source="grant"):
    return [event["sequence"] for event in events if (event["source"], event["resource_id"]) == (source, award_id)]


def charge(event_id, created):
    return json.dumps(
        {"id": event_id, "type": "charge.updated", "created": created, "data": {"object": {"id": "ch_1"}}}
    ).encode()


def padded(size, **fields):
    return award(pad="x" * (size - len(award(pad="", **fields))), **fields)


def test_the_message_is_as_documented(app):
    app.send(award(id="evt_001"), at=from_iso("2027-01-03T09:30:00.412Z"))
    assert app.events() == [
        {
            "schema_version": 1,
            "source": "grant",
            "event_id": "evt_001",
            "event_type": "award_status_changed",
            "occurred_at": "2027-01-03T09:30:00Z",
            "sequence": 3,
            "resource_id": "AWD-7781",
            "received_at": "2027-01-03T09:30:00.412Z",
            "version": json.loads(code_blocks("docs/consuming.md", "json")[0])["version"],
            "late": False,
            "replay": False,
            "payload": json.loads(award(id="evt_001")),
        }
    ]


def test_events_within_the_window_are_reordered_and_a_later_low_one_is_superseded(app):
    for sequence in (7, 5, 10, 6):
        app.send(award(sequence))
    assert sequences(app.events()) == [5, 6, 7, 10]

    assert [app.send(award(4)).status, app.send(award(4, "AWD-2")).status, app.send(award(4), "other").status] == [
        202
    ] * 3
    events = app.events()
    assert sequences(events) == []
    assert sequences(events, "AWD-2") == [4]
    assert sequences(events, source="other") == [4]
    assert app.entry("evt_AWD-7781_4").state == "superseded"
    assert len(app.archive("events/grant/")) == 6


def test_a_second_event_with_the_same_sequence_is_superseded(app):
    app.send(award(1, id="first"))
    app.events()
    app.send(award(1, id="second"))
    assert app.events() == []


def test_events_of_the_same_second_are_not_late_and_an_older_one_is_flagged(app):
    flags = []
    for body in (charge("b", 1798968600), charge("a", 1798968600), charge("old", 1798968000)):
        app.send(body, "stripe")
        flags += [(event["event_id"], event["late"]) for event in app.events()]
    assert flags == [("b", False), ("a", False), ("old", True)]


def test_events_that_no_order_tells_apart_go_as_they_came(app):
    app.send(json.dumps([{"action": "update", "id": 1, "step": step} for step in range(12)]).encode(), "donorbox")
    assert [event["payload"]["step"] for event in app.events()] == list(range(12))


def test_numbers_keep_every_digit_alone_and_in_a_batch(app):
    money = b'"fee": 19.99, "tip": 0.10, "ref": 1234567890123456789012345, "rate": 0.12345678901234567890123'
    app.send(award()[:-1] + b", " + money + b"}")
    app.send(b'[{"action": "new", "id": 1, ' + money + b"}]", "donorbox")
    events = app.events()
    assert len(events) == 2
    for payload in (event["payload"] for event in events):
        assert [str(payload[name]) for name in ("fee", "tip", "ref")] == ["19.99", "0.10", "1234567890123456789012345"]
        assert payload["rate"] == Decimal("0.12345678901234567890123")


def test_any_text_serves_as_an_id(app):
    names = ["a b", "a/b/../c", "subvención", "🎉" * 256, "a#ignored", "nul\x00", "\uffff"]
    for name in names:
        assert app.send(award(1, name, id=name)).status == 202
    assert sorted(event["event_id"] for event in app.events()) == sorted(names)


def test_a_senders_text_reaches_the_consumer_intact(app):
    app.send(award()[:-1] + ', "note": "🎉 \\u001B \\u2028 \uffff \\\\ud83d", "cut": "half \\ud83d"}'.encode())
    app.local.pump.settle()
    (body,) = app.local.take(app.settings.events_queue_url)
    assert "\uffff" not in body  # SQS refuses it raw.
    payload = json.loads(body)["payload"]
    assert payload["note"] == "🎉 \x1b \u2028 \uffff \\ud83d"
    assert payload["cut"] == "half \ufffd"


def test_a_message_at_the_queues_limit_is_whole_and_one_a_byte_over_goes_by_pointer(app):
    at = from_iso("2027-01-03T09:30:00Z")
    app.send(padded(1000, sequence=1), at=at)
    app.local.pump.settle()
    room = MAX_MESSAGE_BYTES - (len(app.local.take(app.settings.events_queue_url)[0]) - 1000)
    app.send(padded(room, sequence=2), at=at)
    app.send(padded(room + 1, sequence=3), at=at)
    whole, pointer = app.events()
    assert whole["payload"]["sequence"] == 2
    assert "payload_ref" not in whole
    assert pointer["payload"] is None


@pytest.mark.parametrize(("source", "frame"), [("grant", b"%b"), ("donorbox", b"[%b]")])
def test_the_largest_body_arrives(app, source, frame):
    body = frame % padded(MAX_BODY_BYTES - len(frame) + 2, action="new")
    assert len(body) == MAX_BODY_BYTES
    assert app.send(body, source).status // 100 == 2
    (event,) = app.events()
    assert len(json.loads(app.archive()[event["payload_ref"].split("/", 3)[3]])["pad"]) > 4_000_000


def test_the_body_is_dropped_and_the_ttl_set_only_once_the_event_is_settled(app):
    app.send(award())
    assert {"envelope", "expires_at"} & app.items()[0].keys() == {"envelope"}
    app.events()
    assert {"envelope", "expires_at"} & app.items()[0].keys() == {"expires_at"}


def test_an_id_never_expires_where_a_captured_request_could_work_again(app):
    app.send(b'{"action": "opened"}', "github", headers={"x-github-event": "issues"})
    assert len(app.events()) == 1
    assert "expires_at" not in app.items()[0]


def test_a_source_with_its_own_queue_sends_there_and_nowhere_else(app):
    app.send(award(), "private")
    assert app.events() == []
    assert [event["source"] for event in app.events(app.stack.queues.own_queue_url("private"))] == ["private"]


def test_a_new_resources_event_takes_nine_calls_from_the_reply_to_the_queue():
    with World() as world:
        world.post(grant(1))
        calls = []
        world.on_call.append(calls.append)
        world.clock.sleep(30)
    assert len(world.messages()) == 1
    assert len(calls) == 9, [str(call) for call in calls]


@pytest.mark.parametrize("event_id", ["", "x" * 3000], ids=["empty", "long"])
def test_a_hand_written_message_on_the_redrive_queue_does_not_stop_the_sweep(event_id):
    with World() as world:
        body = json.dumps({"source": "grant", "event_id": event_id})
        world.cloud.redrive.send_message({"MessageBody": body, "MessageGroupId": "1", "MessageDeduplicationId": "1"})
        world.clock.sleep(6 * 60)
        assert world.look(lambda deployment: deployment.stack.notices.last_sweep()).reply
    assert any(line.get("problem") == "ABANDONED" for line in world.log)
