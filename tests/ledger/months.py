"""June 2026 at each sender, in the shapes that it documents. Each total was added up by hand from the comments."""

import json
from datetime import UTC, datetime
from decimal import Decimal
from typing import NamedTuple
from urllib.parse import urlencode

from tests.support import award

DONOR = "ann@example.org"  # She gives the first gift of each month, and later asks to be erased.


class Month(NamedTuple):
    bodies: list
    totals: dict[str, Decimal]  # By currency.
    unknown: int = 0  # How many events take money back and do not say how much.


def month(bodies, unknown=0, **totals):
    return Month(bodies, {currency: Decimal(total) for currency, total in totals.items()}, unknown)


def at(day, second=0):
    return datetime(2026, 6, day, 9, 30, second, tzinfo=UTC)


def iso(day, second=0):
    return at(day, second).isoformat().replace("+00:00", "Z")


def stripe(event_type, day, record, second=0, **fields):
    event = {"id": f"evt_{record['id']}_{event_type}_{day}", "type": event_type, "livemode": True}
    event |= {"created": int(at(day, second).timestamp()), "api_version": "2025-09-30.clover"}
    return event | {"data": {"object": record}} | fields


def charge(name, day, cents, refunded=0, **fields):
    record = {"id": name, "object": "charge", "created": int(at(day).timestamp()), "currency": "usd", "paid": True}
    record |= {"status": "succeeded", "captured": True, "amount": cents, "amount_captured": cents}
    return record | {"amount_refunded": refunded} | fields


def dispute(name, day, cents, status, *moved):
    transactions = [{"amount": one, "currency": "usd", "fee": 1500, "net": one - 1500} for one in moved]
    record = {"id": name, "object": "dispute", "created": int(at(day).timestamp()), "currency": "usd"}
    return record | {"amount": cents, "status": status, "balance_transactions": transactions}


def echo(kind, name, cents):
    return {"id": name, "object": kind, "amount": cents, "amount_paid": cents, "currency": "usd", "status": "paid"}


def refund(name, cents, status):
    return {"id": name, "object": "refund", "amount": cents, "currency": "usd", "status": status, "charge": "ch_1"}


STRIPE = month(
    [
        # 1,500, less 200 and then 100: 1,200.
        stripe("charge.succeeded", 1, charge("ch_1", 1, 150000, receipt_email=DONOR)),
        stripe("payment_intent.succeeded", 1, echo("payment_intent", "pi_1", 150000)),
        stripe("charge.refunded", 3, charge("ch_1", 1, 150000, 20000, receipt_email=DONOR)),
        stripe("charge.refund.updated", 3, refund("re_1", 20000, "succeeded")),
        stripe("refund.created", 3, refund("re_1", 20000, "succeeded")),
        stripe("charge.refunded", 4, charge("ch_1", 1, 150000, 30000, receipt_email=DONOR)),
        # A monthly 50.
        stripe("charge.succeeded", 5, charge("ch_2", 5, 5000)),
        stripe("invoice.paid", 5, echo("invoice", "in_1", 5000)),
        # 300, lost in a dispute: 0.
        stripe("charge.succeeded", 6, charge("ch_3", 6, 30000)),
        stripe("charge.dispute.created", 8, dispute("dp_1", 8, 30000, "needs_response")),
        stripe("charge.dispute.closed", 20, dispute("dp_1", 8, 30000, "lost", -30000)),
        # 80, disputed and won: 80. An inquiry takes nothing.
        stripe("charge.succeeded", 7, charge("ch_4", 7, 8000)),
        stripe("charge.dispute.closed", 21, dispute("dp_2", 9, 8000, "won", -8000)),
        stripe("charge.dispute.funds_reinstated", 21, dispute("dp_2", 9, 8000, "won", -8000, 8000)),
        stripe("charge.dispute.created", 10, dispute("dp_3", 10, 5000, "warning_needs_response")),
        # A bank debit that fails, an authorization that lapses, and a test: 0.
        stripe("charge.pending", 11, charge("py_1", 11, 70000, status="pending")),
        stripe("charge.failed", 14, charge("py_1", 11, 70000, status="failed")),
        stripe("charge.expired", 19, charge("ch_5", 12, 9000, 9000, captured=False)),
        stripe("charge.succeeded", 13, charge("ch_6", 13, 99900), livemode=False),
        # 60 of 100 is captured, under each way of saying so: 120.
        stripe("charge.captured", 15, charge("ch_7", 15, 10000, amount_captured=6000)),
        stripe("charge.captured", 15, charge("ch_8", 15, 10000, 4000, amount_captured=6000), api_version="2024-06-20"),
        # Other units, and a refund that fails.
        stripe("charge.succeeded", 16, charge("ch_9", 16, 5000, currency="jpy")),
        stripe("charge.succeeded", 16, charge("ch_10", 16, 12340, currency="kwd")),
        stripe("charge.succeeded", 16, charge("ch_11", 16, 50000, currency="isk")),
        stripe("refund.failed", 25, refund("re_2", 10000, "failed")),
    ],
    unknown=1,
    USD="1450",
    JPY="5000",
    KWD="12.34",
    ISK="500",
)


def paypal(event_type, day, name, amount, currency="USD", began=None, **fields):
    is_first_version = ".SALE." in event_type
    money = (
        {"total": amount, "currency": currency} if is_first_version else {"value": amount, "currency_code": currency}
    )
    record = {"id": name, "amount": money, "create_time": iso(began or day), **fields}
    kind = "refund" if "links" in fields else event_type.split(".")[1].lower()
    event = {"id": f"WH-{name}-{event_type}", "event_type": event_type, "create_time": iso(day)}
    return event | {"resource_type": kind, "resource": record}


def of_capture(name):
    return [{"rel": "up", "href": f"https://api.example.com/v2/payments/captures/{name}"}]


PAYPAL = month(
    [
        # 1,000, less 250: 750. A second refund fails.
        paypal("PAYMENT.CAPTURE.COMPLETED", 1, "C1", "1000.00", status="COMPLETED", custom_id=DONOR),
        paypal("CHECKOUT.ORDER.COMPLETED", 1, "O1", "1000.00"),
        paypal("PAYMENT.CAPTURE.REFUNDED", 3, "R1", "250.00", status="COMPLETED", links=of_capture("C1")),
        paypal("PAYMENT.REFUND.PENDING", 4, "R2", "10.00", status="PENDING", links=of_capture("C1")),
        paypal("PAYMENT.REFUND.FAILED", 6, "R2", "10.00", began=4, status="FAILED", links=of_capture("C1")),
        # A subscription's 25, less 5: 20.
        paypal("PAYMENT.SALE.COMPLETED", 5, "S1", "25.00", state="completed"),
        paypal("PAYMENT.SALE.REFUNDED", 7, "R3", "-5.00", state="completed", sale_id="S1"),
        # 40, lost in a dispute, whose reversal has the id of the sale: 0.
        paypal("PAYMENT.SALE.COMPLETED", 8, "S2", "40.00", state="completed"),
        paypal("CUSTOMER.DISPUTE.RESOLVED", 20, "D1", "40.00"),
        paypal("PAYMENT.SALE.REVERSED", 20, "S2", "-40.00", state="reversed"),
        # One that is denied, and 60 euros that clear.
        paypal("PAYMENT.CAPTURE.PENDING", 9, "C2", "500.00", status="PENDING"),
        paypal("PAYMENT.CAPTURE.DENIED", 12, "C2", "500.00", began=9, status="DECLINED"),
        paypal("PAYMENT.CAPTURE.PENDING", 10, "C3", "60.00", "EUR", status="PENDING"),
        paypal("PAYMENT.CAPTURE.COMPLETED", 13, "C3", "60.00", "EUR", began=10, status="COMPLETED"),
    ],
    USD="770",
    EUR="60",
)


def square(event_type, day, name, cents, status, began=None, tip=0, currency="USD", **fields):
    kind = event_type.partition(".")[0]
    record = {"id": name, "created_at": iso(began or day), "amount_money": {"amount": cents, "currency": currency}}
    record |= {"state" if kind == "dispute" else "status": status, **fields}
    record |= {"total_money": {"amount": cents + tip, "currency": currency}} if kind == "payment" else {}
    event = {"event_id": f"{name}-{day}", "type": event_type, "created_at": iso(day)}
    return event | {"data": {"type": kind, "id": name, "object": {kind: record}}}


SQUARE = month(
    [
        # 100 and a tip of 15, less 20: 95. A second refund is rejected.
        square("payment.created", 1, "P1", 10000, "APPROVED", buyer_email_address=DONOR),
        square("payment.updated", 2, "P1", 10000, "COMPLETED", 1, 1500, buyer_email_address=DONOR),
        square("refund.created", 3, "P1_R1", 2000, "PENDING"),
        square("payment.updated", 4, "P1", 10000, "COMPLETED", 1, 1500, refunded_money={"amount": 2000}),
        square("refund.updated", 5, "P1_R1", 2000, "COMPLETED", 3),
        square("refund.created", 6, "P1_R2", 500, "PENDING"),
        square("refund.updated", 7, "P1_R2", 500, "REJECTED", 6),
        # 70, of which a dispute takes 30, and another is won: 40.
        square("payment.created", 8, "P2", 7000, "COMPLETED"),
        square("dispute.created", 9, "D1", 3000, "EVIDENCE_REQUIRED"),
        square("dispute.state.updated", 20, "D1", 3000, "LOST", 9),
        square("dispute.created", 10, "D2", 4000, "EVIDENCE_REQUIRED"),
        square("dispute.state.updated", 21, "D2", 4000, "WON", 10),
        square("dispute.created", 11, "D3", 1000, "INQUIRY_EVIDENCE_REQUIRED"),
        square("payment.created", 12, "P3", 9900, "FAILED"),
        square("order.created", 12, "O1", 7000, "OPEN"),
        square("payment.created", 13, "P4", 3000, "COMPLETED", currency="JPY"),
    ],
    USD="135",
    JPY="3000",
)


def donation(number, day, amount, refunded="0.0", **fields):
    record = {"id": number, "donation_date": iso(day), "amount": amount, "amount_refunded": refunded, "status": "paid"}
    return record | {"currency": "USD", "converted_amount": "1.0", "formatted_amount": "$1"} | fields


def donorbox(event_name, day, record):
    return {"event_name": event_name, "created_at": iso(day), event_name.partition(".")[0]: record}


DONORBOX = month(
    [
        # 2,000, less 500: 1,500.
        donorbox("donation.created", 1, donation(1, 1, "2000.0", donor={"email": DONOR})),
        donorbox("donation.updated", 3, donation(1, 1, "2000.0", "500.0", donor={"email": DONOR})),
        # In version 1 of the payload: 25, 30 euros, and one that failed.
        [{"action": "new"} | donation(2, 4, "25.0")],
        [{"action": "new"} | donation(3, 5, "30.0", currency="EUR")],
        [{"action": "new"} | donation(4, 6, "900.0", status="failed")],
        # 75, with a chargeback whose amount is not said.
        donorbox("donation.created", 7, donation(5, 7, "75.0")),
        donorbox("donation.chargeback_lost", 20, donation(5, 7, "75.0")),
        donorbox("plan.created", 8, {"id": 1, "amount": "10.0", "currency": "USD"}),
        [{"action": "new", "id": 6, "amount": "10.0", "started_at": "2026-06-08"}],
    ],
    unknown=1,
    USD="1600",
    EUR="30",
)


def givebutter(event, day, name, amount, **fields):
    record = {"id": name, "amount": amount, "fee": 1.5, "currency": "USD", "transacted_at": iso(day)}
    return {"id": f"{event}-{name}", "event": event, "data": record | fields}


GIVEBUTTER = month(
    [
        givebutter("transaction.succeeded", 1, "Ta", 250.10, email=DONOR),
        givebutter("transaction.succeeded", 2, "Tb", 19.99),
        givebutter("plan.created", 2, "Pa", 19.99),
        givebutter("refund.created", 9, "Ra", 5),
    ],
    unknown=1,
    USD="270.09",
)


def every_org(name, day, amount, **fields):
    return {"chargeId": name, "donationDate": iso(day), "amount": amount, "netAmount": "1", "currency": "USD"} | fields


EVERY_ORG = month(
    [every_org("a", 1, "1000.00", email=DONOR), every_org("b", 2, "12.5"), every_org("c", 3, "40", currency="CAD")],
    USD="1012.50",
    CAD="40",
)


def raisely(step, day, name, cents, began=None, second=0, **fields):
    record = {"uuid": name, "createdAt": iso(began or day), "amount": cents, "currency": "AUD", "status": "OK"}
    record |= {"mode": "LIVE", "type": "ONLINE"} | fields
    event = {"uuid": f"{name}-{step}", "type": f"donation.{step}", "createdAt": iso(day, second), "data": record}
    return {"secret": "", "data": event}


RAISELY = month(
    [
        # 300, whose `created` is dated after its success, and part of which is refunded.
        raisely("succeeded", 1, "a", 30000, email=DONOR),
        raisely("created", 1, "a", 30000, second=1, status="PENDING", email=DONOR),
        raisely("refunded", 9, "a", 30000, 1),
        # One that is never charged, a test, a cheque for 45, and one that is entered in error.
        raisely("created", 2, "b", 7700, status="PENDING"),
        raisely("succeeded", 3, "c", 9900, mode="TEST"),
        raisely("created", 4, "d", 4500, type="OFFLINE"),
        raisely("created", 5, "e", 100000, type="OFFLINE"),
        raisely("deleted", 6, "e", 100000, 5, type="OFFLINE"),
        raisely("succeeded", 7, "f", 2000, currency="NZD"),
    ],
    unknown=1,
    AUD="345",
    NZD="20",
)


def planning_center(step, day, number, cents=None, began=None, kind="donation", **fields):
    values = {"amount_cents": cents, "amount_currency": "USD", "payment_status": "succeeded", "refunded": False}
    values |= {"received_at": iso(began or day), "updated_at": iso(day)} | fields
    record = {"type": kind.title(), "id": str(number)} | ({"attributes": values} if cents else {})
    about = {"name": f"giving.v2.events.{kind}.{step}", "payload": json.dumps({"data": record})}
    return {"data": [{"id": f"{kind}-{number}-{step}", "type": "EventDelivery", "attributes": about}]}


PLANNING_CENTER = month(
    [
        # 500 that clears, 80 that fails, 35 with a refund of some of it, and 999 that is destroyed.
        planning_center("created", 1, 1, 50000, payment_status="pending", memo=DONOR),
        planning_center("updated", 4, 1, 50000, 1, memo=DONOR),
        planning_center("created", 2, 2, 8000, payment_status="pending"),
        planning_center("updated", 5, 2, 8000, 2, payment_status="failed"),
        planning_center("created", 3, 3, 3500),
        planning_center("updated", 9, 3, 3500, 3, refunded=True),
        planning_center("created", 6, 4, 99900),
        planning_center("destroyed", 7, 4),
        planning_center("created", 8, 1, 2500, kind="recurring_donation"),
    ],
    unknown=1,
    USD="535",
)


def ko_fi(name, day, amount, **fields):
    event = {"verification_token": "", "message_id": f"m-{name}", "timestamp": iso(day), "type": "Donation"}
    event |= {"kofi_transaction_id": name, "amount": amount, "currency": "USD"} | fields
    return urlencode({"data": json.dumps(event)}).encode()


KO_FI = month(
    [
        ko_fi("a", 1, "5.00", email=DONOR),
        ko_fi("b", 2, "3.00", type="Subscription"),
        ko_fi("c", 3, "12.00", currency="GBP"),
        ko_fi("00000000-1111-2222-3333-444444444444", 4, "3.00"),
    ],
    USD="8",
    GBP="12",
)


def payment(sequence, amount, day=None, award_id="AWD-1", **fields):
    paid = {"id": f"p{sequence}", "type": "payment_made", "created": iso(day or min(sequence, 28)), "currency": "USD"}
    return award(sequence, award_id, **paid | {"amount": amount} | fields)


def status(sequence, award_id="AWD-1", day=None, **fields):
    return award(sequence, award_id, **{"id": f"s{sequence}", "created": iso(day or sequence)} | fields)


GRANT = month(
    [
        # Payments of 24,000 and 10,000, of which 1,000 is clawed back. A status that quotes an amount is no payment.
        payment(1, 24000, contact=DONOR),
        payment(2, "10,000.00"),
        status(3, amount=34000),
        payment(4, -1000),
        status(1, "AWD-2", id="a", amount=5000),
        status(2, "AWD-2", id="b", amount=4500),
        payment(3, 700, award_id="AWD-2", currency="eur"),
    ],
    USD="33000",
    EUR="700",
)

MONTHS = {
    "stripe": STRIPE,
    "paypal": PAYPAL,
    "square": SQUARE,
    "donorbox": DONORBOX,
    "givebutter": GIVEBUTTER,
    "every-org": EVERY_ORG,
    "raisely": RAISELY,
    "planning-center": PLANNING_CENTER,
    "ko-fi": KO_FI,
    "grant": GRANT,
}
