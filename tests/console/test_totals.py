"""The page of totals, and the columns of an export."""

import csv
import io
from unittest.mock import patch
from zipfile import ZipFile

from playwright.sync_api import expect

from grant_webhook.aws.connection import AwsError
from tests.console.steps import deliver, follow
from tests.ledger.months import payment, status


def test_totals_are_shown_by_month_with_what_could_change_them(app, page):
    deliver(app, payment(1, 1250), payment(2, -50), payment(3, "TBD", id="<b>odd"))
    page.goto("")
    follow(page, "Totals")
    expect(page.locator("#totals")).to_contain_text("No entry is dated in this period.")
    page.get_by_label("Occurred from").fill("2026-06-01")
    page.get_by_role("button", name="Show").click()
    expect(page.locator("tr.sum td")).to_have_text(["grant", "all", "USD", "2", "1,250.00", "50.00", "1,200.00"])
    expect(page.locator("#caveats")).to_contain_text("<b>odd of grant: money.amount is not a number")


def test_an_export_has_the_columns_that_were_asked_for_even_after_a_failure(app, page):
    deliver(app, payment(1, 1250, **{"fund.code": "A", "grant": {"year": 2026}, "note": "n"}))
    deliver(app, *(status(number) for number in range(2, 26)))
    page.goto("export")
    page.get_by_role("checkbox", name="amount").check()
    page.get_by_role("checkbox", name="fund.code").check()
    page.get_by_label("Other fields").fill(" grant.year\nnote ")
    with patch("grant_webhook.console.pages.export_events", side_effect=AwsError("s3", "GetObject", "SlowDown")):
        page.get_by_role("button", name="Download").click()
        expect(page.locator("h1")).to_have_text("The stack could not be read")
    with page.expect_download() as download:
        page.get_by_role("link", name="Try again").click()
    folder = ZipFile(download.value.path())
    (name,) = (name for name in folder.namelist() if name.endswith("ledger.csv"))
    (row,) = csv.DictReader(io.StringIO(folder.read(name).decode("utf-8-sig")))
    assert [row[f"payload.{field}"] for field in ("amount", "fund.code", "grant.year", "note")] == [
        "1250",
        "A",
        "2026",
        "n",
    ]
