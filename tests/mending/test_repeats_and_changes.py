"""A change reaches the application or is reported. A repeat or a late event asks nothing of anybody."""

import json
from datetime import timedelta
from urllib.parse import urlencode

import pytest

from grant_webhook.connecting.captured import sample
from grant_webhook.gate.times import iso, now
from grant_webhook.lambdas import wiring
from tests.mending.bodies import stripe
from tests.support import SECRET, award, signed


def test_a_month_in_which_charges_arrive_after_their_refunds_leaves_the_refunds_and_sends_no_mail(office, crm):
    names = [f"ch_{week}" for week in range(5)]
    for name in names:
        refund, charge = stripe("charge.refunded", name), stripe("charge.succeeded", name, seconds_ago=30)
        office.receive(refund, charge, refund, source="posted-stripe")
        assert office.monitor() == []
        office.wait(days=7)
    assert office.problems() == {}
    assert office.states() == office.states(crm.taken) == {name: f"{name} charge.refunded" for name in names}


def test_a_message_that_is_delivered_and_then_sent_stays_delivered_and_sends_no_mail(app, office):
    for status in ("delivered", "sent"):
        body = urlencode({"MessageSid": "SM1", "MessageStatus": status}).encode()
        app.send(body, "twilio", headers={"content-type": "application/x-www-form-urlencoded"})
        office.wait(seconds=10)
    assert office.monitor() == []
    assert office.problems() == {}
    (kept,) = (message for message in office.queued if message["event_id"] == office.states()["SM1"])
    assert kept["event_type"] == "message.delivered"


@pytest.mark.parametrize("restored_ago", [timedelta(seconds=60), timedelta(days=30)], ids=["slow", "its old date"])
def test_an_order_that_is_deleted_restored_and_deleted_ends_deleted(app, office, restored_ago):
    def change(topic, **fields):
        app.send(json.dumps({"id": 7, **fields}).encode(), "woocommerce", headers={"X-WC-Webhook-Topic": topic})

    change("order.deleted")
    office.wait(seconds=20)
    change("order.restored", date_modified_gmt=iso(now() - restored_ago))
    office.wait(days=1)
    change("order.deleted")
    office.wait(minutes=1)
    office.follow("woocommerce/held", "are changes")
    assert [message["event_type"] for message in office.queued] == ["order.deleted", "order.restored", "order.deleted"]
    assert list(office.states().values()) == [office.queued[-1]["event_id"]]
    assert office.problems() == {}


def test_with_no_resource_an_event_in_between_makes_no_retry_a_new_event(app, office):
    office.describe(
        "forms", 'auth = { method = "token", query = "token" }\nevent.id = "hash(@)"\nevent.type = "\'form\'"'
    )
    office.do("secret", "set", "forms", stdin=SECRET * 2)
    for name in "ABABA":
        app.post(signed(wiring.catalog().get("forms"), json.dumps({"name": name}).encode(), SECRET * 2), "forms")
        office.wait(minutes=1)
    office.follow("forms/held", "has them")
    assert [message["payload"]["name"] for message in office.queued] == ["A", "B"]
    assert office.problems() == {}


@pytest.mark.parametrize("is_stamped", [True, False], ids=["with SystemModstamp", "without"])
def test_a_salesforce_retry_with_newer_data_takes_the_place_of_the_first(app, office, is_stamped):
    def notification(stage, stamp):
        body = sample(app.source("salesforce"), now()).body.replace(b"Awarded", stage)
        body = body.replace(b"2027-01-03T09:30:00.000Z", stamp)
        return body if is_stamped else body.replace(b"SystemModstamp", b"CloseDate")

    pledged, posted = (
        notification(b"Pledged", b"2026-06-01T09:00:00Z"),
        notification(b"Posted", b"2026-06-01T09:05:00Z"),
    )
    office.receive(pledged, posted, posted, source="salesforce", headers={"content-type": "text/xml"})
    assert [message["payload"]["sObject"]["StageName"] for message in office.queued] == ["Pledged", "Posted"]
    assert list(office.states().values()) == [office.queued[-1]["event_id"]]
    assert office.problems() == {}


def test_a_paypal_sale_that_arrives_after_its_refund_leaves_the_refund(office):
    refund = {"id": "WH-2", "event_type": "PAYMENT.SALE.REFUNDED", "create_time": "2026-06-01T10:00:00Z"}
    sale = {"id": "WH-1", "event_type": "PAYMENT.SALE.COMPLETED", "create_time": "2026-06-01T09:00:00Z"}
    refund["resource"], sale["resource"] = {"id": "REFUND-1", "sale_id": "SALE-1"}, {"id": "SALE-1"}
    office.receive(refund, sale, source="paypal", headers={"PayPal-Transmission-Id": "1"})
    assert office.states() == {"SALE-1": "WH-2"}


@pytest.mark.parametrize("name", ["attributes.attempt", "attempt"])
def test_a_nested_field_that_varies_makes_no_retry_differ(office, name):
    office.describe("grant", f'event.varies = ["{name}"]')
    assert len(office.receive(*(award(attributes={"attempt": attempt, "fund": "A"}) for attempt in (1, 2)))) == 1
    assert office.problems() == {}
    office.receive(award(attributes={"attempt": 3, "fund": "B"}))
    assert list(office.problems()) == ["grant/differs"]
