"""Correctly signed deliveries that receivers are known to get wrong."""

import json
from base64 import b64encode
from datetime import timedelta

import pytest

from grant_webhook.aws.gateway import event_from_request, request_from_event
from grant_webhook.aws.secrets import parse_secret
from grant_webhook.gate.auth.keys import Key
from grant_webhook.gate.verdict import judge
from grant_webhook.sources.reader import preset
from tests.gate.trial import BODY, SECRET, UNIX, by_preset, only_event, outcome, sent_by
from tests.sources.vendors import ARRIVAL, VENDORS, as_sent
from tests.support import award

SLACK = b'{"type": "event_callback", "event_id": "Ev1"}'


def through_the_gateway(name, request, **changes):
    return by_preset(name, request_from_event(event_from_request(name, request) | changes))


def charge(event_id, created):
    event = {"id": event_id, "type": "charge.updated", "created": created, "data": {"object": {"id": "ch_1"}}}
    return json.dumps(event).encode()


def test_a_body_in_base64_is_verified_decoded():
    encoded = {"body": b64encode(award()).decode(), "isBase64Encoded": True}
    assert only_event(through_the_gateway("grant", as_sent("grant", award()), **encoded)).payload == award()


def test_an_empty_body_has_no_key_in_the_event_and_is_verified_as_zero_bytes():
    assert "body" not in event_from_request("grant", as_sent("grant", b""))
    assert outcome(through_the_gateway("grant", as_sent("grant", b""))) == "ERR_MALFORMED_JSON"


@pytest.mark.parametrize("case", [str.lower, str.title, str.upper])
def test_a_header_may_be_in_any_case(case):
    request = as_sent("slack", SLACK)
    headers = {case(name): value for name, value in request.headers.items()}
    assert outcome(through_the_gateway("slack", request, headers=headers)) == "Passed"


@pytest.mark.parametrize("name", ["stripe", "donorbox", "svix", "slack", "givebutter"])
def test_a_header_with_commas_is_read_whole_even_if_a_proxy_repeats_it(name):
    request = as_sent(name, b'{"id": "1", "type": "a", "event": "a", "action": "a", "created": 1}')
    repeated = {header: f"{value},{value}" for header, value in request.headers.items()}
    assert outcome(through_the_gateway(name, request)) == "Passed"
    assert outcome(through_the_gateway(name, request, headers=repeated)) == "Passed"


def test_a_rest_event_gives_one_value_for_a_header_that_it_lists_twice():
    request = as_sent("stripe", charge("evt_1", UNIX))._replace(query="a=b%20c")
    event = {
        "httpMethod": "POST",
        "headers": request.headers,
        "multiValueHeaders": {name: [value] for name, value in request.headers.items()},
        "queryStringParameters": {"a": "b c"},
        "requestContext": {"requestTimeEpoch": UNIX * 1000, "domainName": "example.org", "path": "/webhooks/stripe"},
        "body": request.body.decode(),
    }
    assert request_from_event(event) == request


def test_a_byte_order_mark_is_signed_and_not_parsed():
    assert only_event(through_the_gateway("grant", as_sent("grant", b"\xef\xbb\xbf" + award()))).payload == award()


def test_a_form_is_verified_raw_and_its_json_field_then_parsed():
    event = only_event(sent_by("github", b"payload=%7B%22id%22%3A%22a+b%22%7D", {"X-GitHub-Event": "ping"}))
    assert event.payload == b'{"id":"a b"}'


def test_a_stored_secret_may_end_in_a_newline():
    assert (
        outcome(judge(preset("grant"), as_sent("grant", award()), parse_secret(f"{SECRET}\n", "v1").keys, 300))
        == "Passed"
    )


def test_a_secret_pasted_with_a_signatures_prefix_is_named_as_such():
    name = "standard-webhooks"
    rejected = judge(preset(name), as_sent(name, BODY), [Key("pasted", f"v1,{VENDORS[name].secret}")], 300)
    assert rejected[:2] == ("ERR_UNAVAILABLE", "the secret must be whsec_ followed by base64, with nothing before it")


def test_ids_beyond_a_floats_precision_stay_exact():
    ids = [only_event(sent_by("grant", award(id=number))).event_id for number in (2**53 + 1, 2**53)]
    assert ids == ["9007199254740993", "9007199254740992"]


def test_the_senders_clock_may_run_ahead():
    request = as_sent("slack", SLACK, at=ARRIVAL + timedelta(seconds=2))._replace(received_at=ARRIVAL)
    assert outcome(by_preset("slack", request)) == "Passed"


def test_the_first_copy_may_say_that_it_is_a_retry():
    assert not only_event(sent_by("slack", SLACK, {"X-Slack-Retry-Num": "2"})).ignored


def test_two_bodies_without_the_documented_id_never_share_one():
    limited = [{"type": "app_rate_limited", "minute_rate_limited": minute} for minute in (60, 120)]
    assert len({only_event(sent_by("slack", body)).event_id for body in limited}) == 2
    assert sent_by("stripe", charge(None, UNIX))[:2] == (
        "ERR_CONTRACT_VIOLATION",
        "event_id is missing (looked for id): see event.id in sources.toml",
    )


def test_raw_and_escaped_unicode_reach_the_consumer_intact(app):
    app.send(award()[:-1] + ', "note": "\U0001f600 \\u001B \\u2028 \u2028 \uffff"}'.encode())
    assert app.events()[0]["payload"]["note"] == "\U0001f600 \x1b \u2028 \u2028 \uffff"


def test_a_body_at_the_queues_limit_and_one_over_both_arrive(app):
    def arrival(sequence, size):
        body = award(sequence, note="")
        app.send(award(sequence, note="x" * (size - len(body))), at=ARRIVAL)
        app.local.pump.settle()
        (message,) = app.local.take(app.settings.events_queue_url)
        return message

    largest = 1024 * 1024 - (len(arrival(1, 1000)) - 1000)
    inline, pointer = arrival(2, largest), json.loads(arrival(3, largest + 1))
    assert len(inline) == 1024 * 1024
    assert pointer["payload"] is None
    assert len(app.stack.archive.read(pointer["payload_ref"].split("/", 3)[3])) == largest + 1


def test_events_of_one_second_are_never_late_and_an_older_one_is(app):
    flags = []
    for event_id, created in (("evt_b", UNIX), ("evt_a", UNIX), ("evt_c", UNIX), ("evt_old", UNIX - 60)):
        app.send(charge(event_id, created), "stripe")
        flags += [event["late"] for event in app.events()]
    assert flags == [False, False, False, True]


@pytest.mark.parametrize(
    ("content_type", "is_text"),
    [
        *((kind, True) for kind in ("application/json; charset=utf-8", "Text/XML", "application/xml")),
        *((kind, False) for kind in ("application/x-www-form-urlencoded", "application/cloudevents+json", "")),
    ],
)
def test_the_gateway_keeps_every_byte_unless_the_content_type_is_text(content_type, is_text):
    event = event_from_request("grant", as_sent("grant", b"Ren\xe9e", {"Content-Type": content_type}))
    assert event["isBase64Encoded"] is not is_text
    assert request_from_event(event).body == ("Ren\ufffde".encode() if is_text else b"Ren\xe9e")
