"""Which record each sender's event is about, and when it happened. Together they decide what is late."""

import json
from hashlib import sha256
from urllib.parse import urlencode

import pytest

from grant_webhook.sources.reader import preset
from tests.gate.trial import only_event
from tests.sources.senders import sent_by
from tests.sources.vendors import ARRIVAL

EARLY = "2027-01-02T08:00:00Z"
LATER = "2027-01-03T08:00:00Z"
ARRIVED = "2027-01-03T09:30:05Z"
ADDRESS = sha256(b'"donor@example.org"').hexdigest()[:32]
REPOSITORY = {"repository": {"id": 1}}


def mapped(name, body, headers=()):
    return only_event(sent_by(name, body, headers))


def airtable(webhook):
    return "airtable", {"base": {"id": "app1"}, "webhook": {"id": webhook}, "timestamp": EARLY}


def blackbaud(kind):
    return "blackbaud", {"id": "e", "type": f"com.blackbaud.{kind}.v1", "time": EARLY, "data": {"id": "7203"}}


def chariot(category):
    return "chariot", {"id": "e", "category": category, "created_at": EARLY, "associated_object_id": "g1"}


def docusign(event, **data):
    return "docusign", {"event": event, "generatedDateTime": EARLY, "data": data}


def donorbox_1(**fields):
    return "donorbox", [{"action": "update", "id": 168, **fields}]


def donorbox_2(event_name, **record):
    return "donorbox", {"event_id": 5, "event_name": event_name, "created_at": EARLY, **record}


def github(event, action=None, **fields):
    return "github", {"action": action, **REPOSITORY, "sender": {"id": 9}, **fields}, {"x-github-event": event}


def givebutter(event, **data):
    return "givebutter", {"event": event, "data": data}


def gocardless(kind, action="created", **links):
    event = {"id": "e", "created_at": EARLY, "resource_type": kind, "action": action, "links": links}
    return "gocardless", {"events": [event]}


def hubspot(subscription_type, **fields):
    return "hubspot", [{"eventId": 1, "portalId": 48, "subscriptionType": subscription_type, **fields}]


def mailchimp(kind, **data):
    fields = {"type": kind, "fired_at": "2027-01-02 08:00:00", "data[list_id]": "L1"}
    return "mailchimp", urlencode(fields | {f"data[{name}]": value for name, value in data.items()}).encode()


def paypal(event_type, create_time=EARLY, resource_type=None, **resource):
    event = {"id": "WH-1", "event_type": event_type, "create_time": create_time, "resource_type": resource_type}
    return "paypal", event | {"resource": resource}


def up_to(path):
    return [
        {"rel": "self", "href": "https://api.paypal.com/v2/self"},
        {"rel": "up", "href": f"https://api.paypal.com/v2/{path}"},
    ]


def planning_center(app, action, record):
    attributes = {"name": f"{app}.v2.events.person.{action}", "payload": json.dumps({"data": record})}
    return "planning-center", {"data": [{"id": "d1", "attributes": attributes}]}


def sendgrid(event, **fields):
    return "sendgrid", [{"event": event, "timestamp": 1798876800, "sg_message_id": "m1", **fields}]


def shopify(topic, **body):
    return "shopify", body, {"x-shopify-topic": topic, "x-shopify-triggered-at": EARLY}


def slack(kind, **event):
    return "slack", {"event_id": "e", "event_time": 1798876800, "event": {"type": kind, **event}}


def square(event_type, kind, data_id, **record):
    data = {"type": kind, "id": data_id, "object": {kind: record}}
    return "square", {"event_id": "e", "type": event_type, "created_at": EARLY, "data": data}


def stripe(event_type, kind="", **record):
    data = {"object": {"object": kind, **record}}
    return "stripe", {"id": "e", "type": event_type, "created": 1798876800, "data": data}


def twilio(**fields):
    return "twilio", urlencode(fields).encode()


def typeform(event_type, **response):
    return "typeform", {"event_id": "e", "event_type": event_type, "form_response": {"token": "t", **response}}


def woocommerce(topic, **body):
    return "woocommerce", body, {"x-wc-webhook-topic": topic}


def zoom(event, **record):
    return "zoom", {
        "event": event,
        "event_ts": 1798876800000,
        "payload": {"object": {"id": 84, "uuid": "u1", **record}},
    }


RESOURCES = [
    (airtable("ach1"), "ach1"),
    (blackbaud("gift.add"), "gift:7203"),
    (blackbaud("gift.delete"), "gift:7203"),
    (blackbaud("constituent.change"), "constituent:7203"),
    (blackbaud("constituent.emailaddress.change"), "constituent.emailaddress:7203"),
    (docusign("envelope-completed", envelopeId="v1", recipientId="2"), "v1"),
    (docusign("recipient-completed", envelopeId="v1", recipientId="2"), "v1:2"),
    (docusign("template-modified", templateId="t1"), "t1"),
    (donorbox_1(donation_date=EARLY, donor={"id": 59}), "168"),
    (donorbox_1(started_at="2026-07-25", next_donation_date=None), "plan:168"),
    (donorbox_1(email="donor@example.org"), "donor:168"),
    (donorbox_1(slug="winter"), "campaign:168"),
    (donorbox_1(ticket_type={"id": 1}), "ticket:168"),
    (donorbox_1(tickets=[{"id": 1}]), "purchase:168"),
    (donorbox_1(status="paused"), "168"),
    (donorbox_2("donation.updated", donation={"id": 168}), "168"),
    (donorbox_2("plan.updated", plan={"id": 168}), "plan:168"),
    (donorbox_2("donor.updated", donor={"id": 168}), "donor:168"),
    (github("repository", "renamed"), "1"),
    (github("issues", "edited", issue={"id": 7}), "issues:7"),
    (github("issues", "pinned", issue={"id": 7, "node_id": "I_7"}), "pin:I_7"),
    (github("issue_comment", "created", issue={"id": 7}, comment={"id": 8}), "issue_comment:8"),
    (github("pull_request_review", "submitted", pull_request={"id": 7}, review={"id": 8}), "pull_request_review:8"),
    (github("deployment_status", deployment={"id": 7}, deployment_status={"id": 8}), "deployment_status:8"),
    (github("sponsorship", "cancelled", sponsorship={"node_id": "S_1"}), "sponsorship:S_1"),
    (github("code_scanning_alert", "fixed", alert={"number": 3}, ref="main"), "code_scanning_alert:1:3"),
    (github("member", "removed", member={"id": 4}), "member:1:4"),
    (github("team", "added_to_repository", team={"id": 4}), "team_repository:4:1"),
    (github("star", "deleted"), "star:1:9"),
    (github("push", ref="refs/heads/main", pusher={"name": "bot"}), "push:1:refs/heads/main"),
    (github("delete", ref="v1", ref_type="tag"), "tag:1:v1"),
    (github("ping", hook={"id": 5}), None),
    (givebutter("campaign.updated", id=20417), "campaign:20417"),
    (givebutter("contact.created", id="20417"), "contact:20417"),
    (givebutter("plan.paused", id="Tq8Zr3Lw"), "Tq8Zr3Lw"),
    (gocardless("refunds", payment="PM1", refund="RF1"), "RF1"),
    (gocardless("subscriptions", payment="PM1", subscription="SB1"), "SB1"),
    (gocardless("payer_authorisations", mandate="MD1", payer_authorisation="PA1"), "PA1"),
    (gocardless("scheme_identifiers", scheme_identifier="SU1"), "SU1"),
    (gocardless("outbound_payments", outbound_payment="OUT1"), "OUT1"),
    (gocardless("exports", payment="PM1"), None),
    (hubspot("contact.deletion", objectId=7), "48:contact:7"),
    (hubspot("deal.creation", objectId=7), "48:deal:7"),
    (hubspot("deal.propertyChange", objectId=7, propertyName="amount"), "48:deal:7:amount"),
    (hubspot("object.propertyChange", objectTypeId="0-3", objectId=7, propertyName="amount"), "48:0-3:7:amount"),
    (hubspot("deal.merge", objectId=7, mergedObjectIds=[8]), "48:deal:7:8"),
    (
        hubspot("deal.associationChange", associationType="DEAL_TO_CONTACT", fromObjectId=7, toObjectId=8),
        "48:DEAL_TO_CONTACT:7:8",
    ),
    (("hubspot", {"portal-id": 48, "vid": 7}), "48:contact:7"),
    (mailchimp("campaign", id="c1"), "campaign:c1"),
    (mailchimp("unsubscribe", id="m1", email="donor@example.org"), f"subscriber:L1:{ADDRESS}"),
    (mailchimp("cleaned", email="donor@example.org"), f"subscriber:L1:{ADDRESS}"),
    (mailchimp("profile", id="m1", email="donor@example.org"), f"profile:L1:{ADDRESS}"),
    (mailchimp("upemail", old_email="donor@example.org", new_email="new@example.org"), f"upemail:L1:{ADDRESS}"),
    (paypal("CUSTOMER.DISPUTE.CREATED", dispute_id="PP-D-1"), "PP-D-1"),
    (paypal("PAYMENT.PAYOUTSBATCH.SUCCESS", batch_header={"payout_batch_id": "B1"}), "B1"),
    (paypal("PAYMENT.SALE.REFUNDED", id="R1", sale_id="S1"), "S1"),
    (paypal("PAYMENT.CAPTURE.REFUNDED", id="R1", capture_id="C1"), "C1"),
    (paypal("PAYMENT.CAPTURE.REVERSED", resource_type="refund", id="R1", links=up_to("captures/C1")), "C1"),
    (paypal("PAYMENT.CAPTURE.REFUNDED", resource_type="refund", id="R1"), "R1"),
    (paypal("PAYMENT.CAPTURE.COMPLETED", resource_type="capture", id="C1", links=up_to("orders/O1")), "C1"),
    (planning_center("people", "created", {"type": "Person", "id": "7"}), "people:Person:7"),
    (planning_center("services", "destroyed", {"type": "Person", "id": "7"}), "services:Person:7"),
    (planning_center("people", "created", [{"type": "Person", "id": "7"}]), None),
    (sendgrid("bounce"), "m1"),
    (sendgrid("click"), None),
    (sendgrid("spamreport"), None),
    (sendgrid("group_resubscribe", asm_group_id=3, email="donor@example.org"), f"group:3:{ADDRESS}"),
    (shopify("orders/delete", id=7), "7"),
    (shopify("customers/update", id=7), "customers:7"),
    (shopify("customers_marketing_consent/update", id=7), "customers_marketing_consent:7"),
    (shopify("customers_email_marketing_consent/update", customer_id=7), "customers_email_marketing_consent:7"),
    (shopify("carts/update", id="c1f0e2"), "c1f0e2"),
    (shopify("orders/edited", order_edit={"id": 8, "order_id": 7}), "order_edits:8"),
    (shopify("inventory_levels/update", inventory_item_id=7, location_id=2), "inventory_levels:7:2"),
    (shopify("product_listings/add", product_listing={"product_id": 7}), "product_listings:7"),
    (shopify("discounts/update", admin_graphql_api_id="gid://shopify/Discount/7"), "gid://shopify/Discount/7"),
    (shopify("returns/update", admin_graphql_api_id="gid://shopify/Return/7"), None),
    (slack("message", channel="C1", ts="1.1"), "message:C1:1.1"),
    (slack("message", channel="C1", ts="2.2", message={"ts": "1.1"}), "message:C1:1.1"),
    (slack("message", channel="C1", ts="3.3", deleted_ts="1.1"), "message:C1:1.1"),
    (slack("app_mention", channel="C1", ts="1.1"), "app_mention:C1:1.1"),
    (slack("reaction_added", user="U1", reaction="x", item={"channel": "C1", "ts": "1.1"}), "reaction:C1:1.1:U1:x"),
    (slack("member_left_channel", channel="C1", user="U1"), "member:C1:U1"),
    (slack("channel_rename", channel={"id": "C1"}), "channel:C1"),
    (slack("channel_archive", channel="C1", user="U1"), "archive:C1"),
    (slack("user_change", user={"id": "U1"}), "user:U1"),
    (slack("app_home_opened", channel="D1", user="U1"), None),
    (square("booking.updated", "booking", "b1:4", id="b1"), "b1"),
    (square("vendor.updated", "vendor", "a-new-one-each-time", id="V1"), "V1"),
    (square("team_member.updated", "team_member", "TM1", id="TM1"), "TM1"),
    (square("team_member.wage_setting.updated", "wage_setting", "TM1"), "wage_setting:TM1"),
    (square("order.custom_attribute_definition.owned.created", "custom_attribute_definition", "k"), "order:k"),
    (square("order.updated", "order_updated", "O1", order_id="O1"), "O1"),
    (
        square(
            "order.fulfillment.updated",
            "order_fulfillment_updated",
            "O1",
            order_id="O1",
            fulfillment_update=[{"fulfillment_uid": "F1"}],
        ),
        "fulfillment:O1:F1",
    ),
    (("standard-webhooks", {"type": "award.report.due", "data": {"id": 7}}), "award.report:7"),
    (("standard-webhooks", {"data": {"id": 7}}), None),
    (stripe("coupon.updated", "coupon", id="gold"), "coupon:gold"),
    (stripe("product.updated", "product", id="gold"), "product:gold"),
    (stripe("product.updated", "product", id="prod_1"), "prod_1"),
    (stripe("plan.updated", "plan", id="gold"), "gold"),
    (stripe("capability.updated", "capability", id="transfers", account="acct_1"), "acct_1:transfers"),
    (stripe("invoice.paid", "invoice", id="in_1", customer="cus_1"), "in_1"),
    (stripe("invoice.upcoming", "invoice", customer="cus_1"), None),
    (stripe("cash_balance.funds_available", "cash_balance", customer="cus_1"), "cash_balance:cus_1"),
    (stripe("balance.available", "balance"), "balance:own"),
    (("sume", {"event": "job.failed", "job_id": "job_1", "request_id": "req_1"}), "job_1"),
    (("svix", {"type": "user.updated", "data": {"id": "7"}}), "user:7"),
    (("svix", {"type": "user.updated", "data": {"id": {"nested": 7}}}), None),
    (twilio(MessageSid="SM1", SmsStatus="received", Body="Yes"), "SM1"),
    (twilio(CallSid="CA1", CallStatus="completed", SequenceNumber=3), "CA1"),
    (twilio(CallSid="CA1", RecordingSid="RE1", RecordingStatus="completed"), "RE1"),
    (woocommerce("order.deleted", id=7), "order:7"),
    (woocommerce("customer.updated", id=7), "customer:7"),
    (zoom("meeting.updated"), "meeting:84"),
    (zoom("meeting.ended"), "meeting:u1"),
    (zoom("meeting.participant_left", participant={"user_id": "16"}), "participant:u1:16"),
    (zoom("meeting.registration_cancelled", registrant={"id": "r1"}), "registrant:84:r1"),
    (zoom("meeting.chat_message_sent"), None),
    (zoom("recording.completed"), "recording:u1"),
    (zoom("recording.deleted"), "recording:u1"),
]

TIMES = [
    (donorbox_2("plan.updated", plan={"id": 168}), EARLY),
    (donorbox_1(created_at=EARLY, donation_date=EARLY), ARRIVED),
    (donorbox_1(action="new", donation_date=EARLY), EARLY),
    (donorbox_1(action="new", status="active"), ARRIVED),
    (github("issues", "edited", issue={"id": 7, "created_at": EARLY, "updated_at": LATER}), LATER),
    (github("issues", "deleted", issue={"id": 7, "updated_at": EARLY}), ARRIVED),
    (github("issue_comment", "edited", issue={"updated_at": LATER}, comment={"id": 8, "updated_at": EARLY}), EARLY),
    (github("workflow_job", workflow_job={"id": 7, "started_at": EARLY, "completed_at": LATER}), LATER),
    (github("sponsorship", "created", sponsorship={"node_id": "S_1", "created_at": EARLY}), EARLY),
    (github("sponsorship", "cancelled", sponsorship={"node_id": "S_1", "created_at": EARLY}), ARRIVED),
    (givebutter("campaign.updated", id=1, created_at=EARLY, updated_at=LATER), LATER),
    (givebutter("plan.created", id="p", created_at=EARLY), EARLY),
    (givebutter("plan.paused", id="p", created_at=EARLY), ARRIVED),
    (paypal("BILLING.PLAN.ACTIVATED", create_time="2018-19-12T22:20:32.000Z"), ARRIVED),
    (slack("message", channel="C1", ts="1.1", event_ts="1798876800.000200"), "2027-01-02T08:00:00.000200Z"),
    (("standard-webhooks", {"timestamp": "yesterday"}), ARRIVED),
    (("svix", {"type": "user.updated", "timestamp": 1798876800000}), EARLY),
    (("svix", {"type": "email.sent", "created_at": EARLY, "data": {"id": 1}}), EARLY),
    (("svix", {"type": "user.updated", "created_at": EARLY}), ARRIVED),
    (typeform("form_response_partial", landed_at=EARLY), EARLY),
    (twilio(CallSid="CA1", CallStatus="ringing", Timestamp="Sat, 02 Jan 2027 08:00:00 +0000"), EARLY),
    (woocommerce("customer.created", id=7, date_created_gmt="2027-01-02T08:00:00", date_modified_gmt=None), EARLY),
    (woocommerce("order.deleted", id=7), ARRIVED),
]

# Events about one record that can share a time, in the order in which they happen.
LIVES = [
    [stripe(f"invoice.{step}") for step in ("created", "updated", "finalized", "paid")],
    [stripe(f"invoice.{step}") for step in ("finalized", "payment_failed", "voided")],
    [stripe(f"payment_intent.{step}") for step in ("created", "requires_action", "processing", "succeeded")],
    [stripe(f"charge.{step}") for step in ("pending", "succeeded", "captured", "updated", "refunded")],
    [stripe(f"customer.subscription.{step}") for step in ("created", "updated", "deleted")],
    [stripe(f"checkout.session.{step}") for step in ("completed", "async_payment_succeeded")],
    [
        stripe(f"charge.dispute.{step}")
        for step in ("created", "updated", "closed", "funds_withdrawn", "funds_reinstated")
    ],
    [blackbaud(f"gift.{step}") for step in ("add", "change", "delete")],
    [chariot(f"grant.{step}") for step in ("created", "updated")],
    [docusign(f"envelope-{step}", envelopeId="v1") for step in ("sent", "delivered", "completed")],
    [donorbox_2(f"plan.{step}") for step in ("created", "updated")],
    [givebutter(f"plan.{step}") for step in ("created", "updated", "canceled")],
    [gocardless("payments", step) for step in ("created", "submitted", "confirmed", "paid_out")],
    [hubspot(f"deal.{step}") for step in ("creation", "deletion")],
    [mailchimp(kind) for kind in ("subscribe", "unsubscribe")],
    [paypal(f"CHECKOUT.ORDER.{step}") for step in ("APPROVED", "COMPLETED")],
    [paypal(f"BILLING.SUBSCRIPTION.{step}") for step in ("CREATED", "ACTIVATED", "CANCELLED")],
    [paypal(f"PAYMENT.SALE.{step}") for step in ("PENDING", "COMPLETED", "REFUNDED")],
    [planning_center("people", step, {}) for step in ("created", "updated", "destroyed")],
    [sendgrid(step) for step in ("processed", "deferred", "delivered", "bounce")],
    [woocommerce(f"order.{step}") for step in ("created", "updated")],
    [shopify(f"orders/{step}") for step in ("create", "paid", "delete")],
    [square(f"payment.{step}", "payment", "p1") for step in ("created", "updated")],
    [typeform(kind) for kind in ("form_response_partial", "form_response")],
]


def sender(value):
    return value[0] if isinstance(value, tuple) else None


@pytest.mark.parametrize(("delivery", "resource_id"), RESOURCES, ids=sender)
def test_an_event_is_about_its_own_record_and_no_other_kind(delivery, resource_id):
    assert mapped(*delivery).resource_id == resource_id


@pytest.mark.parametrize(("delivery", "occurred_at"), TIMES, ids=sender)
def test_an_event_has_the_time_of_its_change_or_else_its_arrival(delivery, occurred_at):
    assert mapped(*delivery).canonical()["occurred_at"] == occurred_at


@pytest.mark.parametrize("life", LIVES, ids=lambda life: life[0][0])
def test_events_with_one_time_rank_in_the_order_of_a_records_life(life):
    stages = [mapped(*delivery).stage for delivery in life]
    assert stages == sorted(set(stages))


@pytest.mark.parametrize(
    "name", ["donorbox", "formstack", "github", "givebutter", "slack", "standard-webhooks", "svix"]
)
def test_a_sender_whose_records_change_is_ordered(name):
    assert preset(name).order.by == "time"


def test_a_twilio_message_ranks_by_its_status():
    statuses = ("accepted", "queued", "sending", "sent", "delivered", "read")
    sequences = [mapped(*twilio(MessageSid="SM1", MessageStatus=status)).sequence for status in statuses]
    assert sequences == sorted(set(sequences))


def test_twilio_callbacks_that_report_no_status_never_make_each_other_late():
    first = mapped(*twilio(CallSid="CA1", CallStatus="in-progress", Digits=1))
    second = mapped(*twilio(CallSid="CA1", CallStatus="in-progress", Digits=2))
    assert first.resource_id != second.resource_id


def test_a_state_can_return_where_the_sender_gives_neither_id_nor_time():
    event = mapped(*donorbox_1(status="paused"))
    assert event.occurred_at == ARRIVAL
    assert event.id_is_content
