import pytest

from grant_webhook.gate.outcome import Outcome, batch_reply, reply_to
from grant_webhook.gate.source import ReplyRules
from tests.gate.trial import by_preset, outcome, sent_by, verdict
from tests.sources.vendors import as_sent

CHALLENGE = {"type": "url_verification", "challenge": "<b>echo</b>", "token": "t"}
ORIGIN = {"WebHook-Request-Origin": "EventGrid.azure.net"}


def test_each_outcome_has_its_status():
    assert {str(one): reply_to(one).status for one in Outcome} == {
        "ACCEPTED": 202,
        "DUPLICATE": 200,
        "IGNORED": 204,
        "HANDSHAKE": 200,
        "ERR_BAD_SIGNATURE": 401,
        "ERR_STALE_TIMESTAMP": 401,
        "ERR_MALFORMED_JSON": 400,
        "ERR_CONTRACT_VIOLATION": 422,
        "ERR_UNKNOWN_SOURCE": 404,
        "ERR_TOO_LARGE": 413,
        "ERR_UNAVAILABLE": 503,
    }


@pytest.mark.parametrize(
    ("result", "rules", "status", "body"),
    [
        (Outcome.IGNORED, None, 204, ""),
        (Outcome.ACCEPTED, ReplyRules(status=200), 200, '{"outcome":"ACCEPTED","event_id":"e"}'),
        (Outcome.ACCEPTED, ReplyRules(status=204, body="OK"), 204, ""),
        (Outcome.DUPLICATE, ReplyRules(body="[accepted]"), 200, "[accepted]"),
        (Outcome.IGNORED, ReplyRules(status=200, body=""), 200, ""),
        (Outcome.ERR_UNAVAILABLE, ReplyRules(status=200, body=""), 503, '{"outcome":"ERR_UNAVAILABLE","event_id":"e"}'),
    ],
)
def test_a_source_reshapes_a_success_and_never_a_failure(result, rules, status, body):
    reply = reply_to(result, "e", rules=rules)
    assert reply.status == status
    assert reply.body == body
    assert ("retry-after" in reply.headers) == (status == 503)


@pytest.mark.parametrize(
    "outcomes", [("IGNORED", "DUPLICATE"), ("DUPLICATE", "ACCEPTED"), ("ACCEPTED", "ERR_UNAVAILABLE")]
)
def test_a_batch_is_answered_by_its_weightiest_outcome(outcomes):
    assert batch_reply(outcomes, list(map(Outcome, outcomes)), None, ReplyRules())[0] == outcomes[1]


def test_a_challenge_is_echoed_as_plain_text_and_only_if_authentic_and_fresh():
    status, headers, body = sent_by("slack", CHALLENGE).reply
    assert status == 200
    assert headers["content-type"] == "text/plain; charset=utf-8"
    assert body == "<b>echo</b>"
    assert outcome(sent_by("slack", CHALLENGE, key=b"wrong")) == "ERR_BAD_SIGNATURE"
    assert outcome(sent_by("slack", CHALLENGE, time="1")) == "ERR_STALE_TIMESTAMP"
    assert outcome(sent_by("slack", CHALLENGE | {"type": "event_callback"})) == "Passed"


def test_options_is_allowed_for_a_listed_origin_that_has_the_token():
    def options(headers, **changes):
        return by_preset("blackbaud", as_sent("blackbaud", b"", headers, **changes)._replace(method="OPTIONS"))

    status, headers, _ = options(ORIGIN).reply
    assert status == 200
    assert headers["webhook-allowed-origin"] == "eventgrid.azure.net"
    assert outcome(options(ORIGIN, key=b"wrong")) == "ERR_BAD_SIGNATURE"
    assert outcome(options({"WebHook-Request-Origin": "example.org"})) == "ERR_MALFORMED_JSON"


@pytest.mark.parametrize(("method", "expected"), [("OPTIONS", "Handshake"), ("POST", "ERR_BAD_SIGNATURE")])
def test_only_options_needs_no_signature(method, expected):
    assert outcome(verdict('reply.allow_origins = "eventgrid.azure.net"', ORIGIN, b"", method=method)) == expected


@pytest.mark.parametrize("result", [Outcome.ACCEPTED, Outcome.DUPLICATE])
def test_a_reply_can_be_xml(result):
    reply = reply_to(result, "e", rules=ReplyRules(status=200, body="<Ack>true</Ack>", content_type="text/xml"))
    assert reply.headers["content-type"] == "text/xml; charset=utf-8"
    assert reply.body == "<Ack>true</Ack>"
