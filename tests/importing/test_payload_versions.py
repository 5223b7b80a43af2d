"""A row and a delivery that cannot be compared never make a second gift, and a later change is never dropped."""

import json

import pytest

from tests.importing.test_matching_rows import BY_ID, GIFT, GIFTS, deliver

BY_DONATION = ("--set", "event_name=donation.created", "--occurred-at", "donation.donation_date", "--timezone", "UTC")
NESTED = ["Donation ID,Amount,Donation date", *GIFTS[1:]]


def version_2(number=501, at="2026-06-03T09:30:08Z", name="donation.created"):
    donation = {"id": number, "amount": "25.0", "status": "paid", "donation_date": "2026-06-03T09:30:07Z"}
    return {"event_name": name, "created_at": at, "donation": donation}


@pytest.fixture
def row(app, bring):
    bring("donorbox", GIFTS[:2], *BY_ID, "--yes")
    (message,) = app.events()
    return message


def test_a_delivery_in_another_version_outranks_its_row(app, row):
    (message,) = deliver(app, version_2())
    assert (message["resource_id"], "amends" in message) == (row["resource_id"], False)
    assert message["version"] > row["version"]


@pytest.mark.parametrize("match", [["donation.id"], ["resource_id", "--match", "event_type"]], ids=["field", "type"])
def test_a_row_under_another_match_is_reported(app, bring, row, match):
    rows = ["donation.id,donation.donation_date", "501,2026-06-03 09:30"]
    assert "1 differs" in bring("donorbox", rows, *BY_DONATION, "--match", *match, "--yes").out
    assert app.events() == []


def test_a_row_is_reported_if_its_gift_came_in_another_version(app, bring):
    deliver(app, GIFT)
    deliver(app, version_2(777))
    rows = ["donation.id,donation.donation_date", "501,2026-06-03 09:30"]
    assert "1 differs" in bring("donorbox", rows, *BY_DONATION, "--match", "donation.id", "--yes").out


def test_columns_are_found_in_the_record_that_the_options_name(app, bring):
    deliver(app, GIFT | {"id": 400})
    deliver(app, version_2())
    assert "1 new, 1 already held" in bring("donorbox", NESTED, *BY_DONATION, "--match", "donation.id", "--yes").out
    (message,) = app.events()
    assert message["payload"]["donation"] == {"id": 502, "amount": "40.0", "donation_date": "2026-06-04T11:00:00Z"}


@pytest.mark.parametrize(
    ("lines", "zone", "time"),
    [
        (["ID,Donation date", "501,01/07/2025"], "Europe/Paris", "2025-07-01T00:00:00Z"),
        (["ID,Donation date", "501,01/07/2025"], "America/New_York", "2025-07-01T04:00:00Z"),
        (["ID,Donation date", "501,01/07/2025 00:00"], "Europe/Paris", "2025-06-30T22:00:00Z"),
        ([json.dumps({"id": 501, "donation_date": "2025-07-01"})], "Asia/Tokyo", "2025-07-01T00:00:00Z"),
    ],
    ids=["east", "west", "midnight", "json"],
)
def test_a_date_with_no_time_keeps_its_day(app, bring, lines, zone, time):
    bring("donorbox", lines, *BY_ID[:-1], zone, "--date-format", "dmy", "--yes")
    assert [message["occurred_at"] for message in app.events()] == [time]
