"""What particular senders need besides a signature: their probes, their replies, and their odd bodies."""

import hmac
import json
from base64 import b64encode
from datetime import timedelta
from hashlib import sha256
from xml.etree import ElementTree

import pytest

from grant_webhook.connecting.captured import sample
from grant_webhook.gate.outcome import Outcome, reply_to
from grant_webhook.sources.reader import preset
from tests.gate.trial import only_event, outcome
from tests.sources import senders
from tests.sources.senders import as_sent, sent_by, unsigned, verdict_on
from tests.sources.vendors import ARRIVAL, KEY

PROBES = [
    ("mailchimp", b"", {"method": "GET"}, ""),
    ("mailchimp", b"", {"method": "HEAD"}, ""),
    ("microsoft-graph", b"", {"query": "validationToken=Validation%3a+Testing+client"}, "Validation: Testing client"),
    ("raisely", b"", {}, ""),
    ("raisely", b"{}", {}, ""),
    ("slack", b"ssl_check=1&token=Jhj5dZrVaK7Z", {}, ""),
    ("slack", b"token=Jhj5dZrVaK7Z&ssl_check=1", {}, ""),
    ("woocommerce", b"webhook_id=7", {}, ""),
]
ZOOM_CHALLENGE = {"event": "endpoint.url_validation", "event_ts": 1, "payload": {"plainToken": "qgg8vlvZ"}}
DRIVE_CHANGED = {"clientState": KEY.decode(), "changeType": "updated", "resource": "drives/b1/root"}


def sample_body(name):
    return sample(preset(name), ARRIVAL).body


@pytest.mark.parametrize(("name", "body", "parts", "answer"), PROBES)
def test_an_unsigned_probe_gets_the_answer_that_its_sender_wants(name, body, parts, answer):
    reply = verdict_on(name, unsigned(name, body, **parts)).reply
    assert reply.status == 200
    assert reply.body == answer


def test_zoom_gets_the_hmac_of_its_challenge():
    answer = json.loads(sent_by("zoom", ZOOM_CHALLENGE).reply.body)
    assert answer == {"plainToken": "qgg8vlvZ", "encryptedToken": hmac.digest(KEY, b"qgg8vlvZ", "sha256").hex()}


def test_nothing_is_signed_for_a_stranger_who_sends_zooms_challenge():
    assert outcome(verdict_on("zoom", as_sent("zoom", ZOOM_CHALLENGE, key=b"another"))) == "ERR_BAD_SIGNATURE"


@pytest.mark.parametrize("success", [Outcome.ACCEPTED, Outcome.DUPLICATE, Outcome.IGNORED])
def test_salesforce_is_acknowledged_in_soap(success):
    reply = reply_to(success, rules=preset("salesforce").reply)
    envelope = ElementTree.fromstring(reply.body)
    assert reply.headers["content-type"].startswith("text/xml")
    assert envelope.findtext(".//{http://soap.sforce.com/2005/09/outbound}Ack") == "true"


def test_twilio_is_answered_with_empty_twiml():
    reply = reply_to(Outcome.ACCEPTED, rules=preset("twilio").reply)
    assert reply.headers["content-type"].startswith("text/xml")
    assert reply.body == "<Response/>"


def test_each_of_salesforces_notifications_is_an_event():
    head, rest = sample_body("salesforce").split(b"<Notification>")
    one, tail = rest.split(b"</Notification>")
    many = b"".join(b"<Notification>%b</Notification>" % one.replace(b"Hn7Vw", b"%05d" % n) for n in range(100))
    assert len({event.event_id for event in sent_by("salesforce", head + many + tail).events}) == 100


def test_twilio_may_send_json_and_sign_its_hash():
    body = json.dumps([{"specversion": "1.0", "id": "EZ1", "type": "com.twilio.messaging.message.sent"}]).encode()
    signed = senders.twilio(unsigned("twilio", b"", query=f"bodySHA256={sha256(body).hexdigest()}"), KEY)
    assert only_event(verdict_on("twilio", signed._replace(body=body))).event_id == "EZ1"
    assert outcome(verdict_on("twilio", signed._replace(body=body.replace(b"EZ1", b"EZ2")))) == "ERR_BAD_SIGNATURE"


@pytest.mark.parametrize(
    ("signed", "called", "is_accepted"),
    [
        ("/w?donor=a@example.org", "/w?donor=a%40example.org", True),
        ("/w?donor=a%40example.org", "/w?donor=a@example.org", True),
        ("/w?note=It's%20here", "/w?note=It%27s+here", True),
        ("/w", ":8443/w", True),
        (":443/w?donor=a@example.org", "/w?donor=a%40example.org", True),
        (":8443/w", "/w", False),
        ("/w:1", "/w", False),
        ("/w?a=1&b=2", "/w?a=1%26b=2", False),
        ("/w?donor=a@example.org", "/w?donor=b%40example.org", False),
    ],
)
def test_twilio_may_sign_one_spelling_of_the_url_and_call_another(signed, called, is_accepted):
    def at(request, ending):
        url, _, query = f"https://example.org{ending}".partition("?")
        return request._replace(url=url, query=query)

    request = senders.twilio(at(unsigned("twilio", sample_body("twilio")), signed), KEY)
    assert outcome(verdict_on("twilio", at(request, called))) == ("Passed" if is_accepted else "ERR_BAD_SIGNATURE")


def test_an_event_that_paypal_signed_for_another_customer_is_refused():
    request = senders.paypal(unsigned("paypal", sample_body("paypal")), KEY, webhook_id="0THER0CUST0MER001")
    assert outcome(verdict_on("paypal", request)) == "ERR_BAD_SIGNATURE"


@pytest.mark.parametrize(
    "claims",
    [
        {"email": "push@another-customer.iam.gserviceaccount.com"},
        {"email_verified": False},
        {"aud": "https://example.org/another-service"},
        {"iss": "https://example.org"},
    ],
    ids=lambda claims: next(iter(claims)),
)
def test_a_token_that_google_signed_for_another_purpose_is_refused(claims):
    request = senders.google_pubsub(unsigned("google-pubsub", sample_body("google-pubsub")), KEY, **claims)
    assert outcome(verdict_on("google-pubsub", request)) == "ERR_BAD_SIGNATURE"


@pytest.mark.parametrize(("data", "read"), [(b'{"amount": 5}', {"amount": 5}), (b"plain", "cGxhaW4=")])
def test_pubsub_data_is_decoded_if_it_is_json(data, read):
    message = {"messageId": "1", "publishTime": "2027-01-03T09:30:00Z", "data": b64encode(data).decode()}
    event = only_event(sent_by("google-pubsub", {"message": message, "subscription": "projects/p/subscriptions/s"}))
    assert json.loads(event.payload)["message"]["data"] == read


def test_a_drive_that_changes_twice_gives_two_events_though_graph_sends_the_same_bytes():
    first = as_sent("microsoft-graph", {"value": [DRIVE_CHANGED]})
    second = first._replace(received_at=ARRIVAL + timedelta(seconds=1))
    ids = {only_event(verdict_on("microsoft-graph", request)).event_id for request in (first, second)}
    assert len(ids) == 2


def test_one_notification_without_the_secret_spoils_graphs_batch():
    body = {"value": [DRIVE_CHANGED, DRIVE_CHANGED | {"clientState": "guessed"}]}
    assert outcome(sent_by("microsoft-graph", body)) == "ERR_BAD_SIGNATURE"


def test_a_graph_lifecycle_notice_is_an_event():
    notice = {"clientState": KEY.decode(), "lifecycleEvent": "reauthorizationRequired", "subscriptionId": "s1"}
    assert only_event(sent_by("microsoft-graph", {"value": [notice]})).event_type == "reauthorizationRequired"


def test_a_resource_whose_name_is_too_long_is_hashed_and_not_refused():
    body = {"value": [DRIVE_CHANGED | {"resource": "x" * 300}]}
    assert len(only_event(sent_by("microsoft-graph", body)).resource_id) == 32
