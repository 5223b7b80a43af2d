"""Filtering the list of events, and exporting what it shows."""

import csv
import io
import re
from zipfile import ZipFile

import httpx
import pytest
from playwright.sync_api import expect

from grant_webhook.aws.cloudformation import describe_stack
from grant_webhook.operations import deployment
from tests.console.steps import deliver, downloaded, follow, press, search
from tests.support import award


@pytest.fixture
def in_new_york(monkeypatch):
    """It must come before `page`."""

    def with_zone(*stack):
        description = describe_stack(*stack)
        return description._replace(outputs=description.outputs | {"TimeZone": "America/New_York"})

    monkeypatch.setattr(deployment, "describe_stack", with_zone)


def exported(page):
    """The rows of the spreadsheet, from the page that offers it."""
    archive = ZipFile(io.BytesIO(downloaded(page, page.get_by_role("button", name="Download"))))
    files = {name.partition("/")[2]: archive.read(name) for name in archive.namelist()}
    assert "SHA256SUMS" in files
    return list(csv.DictReader(io.StringIO(files["events.csv"].decode("utf-8-sig"))))


def filter_by(page, label, text):
    page.get_by_label(label, exact=True).fill(text)
    press(page, "Filter")


def listed(page):
    return page.locator("#events td.name.lead a")


def test_a_type_selects_events_which_are_totalled_and_exported_with_a_column_for_the_amount(app, page):
    deliver(app, award(1, amount=5), award(2, id="=1+1", type="deadline_updated", amount=250, fund={"code": "A"}))
    page.goto("events")
    filter_by(page, "Type", "deadline_*")
    expect(page.locator("#totals")).to_have_text("1 event: 1 queued.")
    follow(page, "Export")
    page.get_by_role("checkbox", name="amount").check()
    page.get_by_label("Other fields").fill("fund.code")
    (row,) = exported(page)
    assert (row["event_id"], row["payload.amount"], row["payload.fund.code"]) == ("'=1+1", "250", "A")


def test_the_page_states_the_filter_of_its_rows_and_its_export_after_back_or_an_edit(app, page):
    deliver(app, award(1, id="lee", donor="Lee Park"), award(2, id="kim", donor="Kim Ito"))
    page.goto("events")
    filter_by(page, "Any text", "Lee Park")
    expect(listed(page)).to_have_text(["lee"])
    filter_by(page, "Any text", "Kim Ito")
    expect(listed(page)).to_have_text(["kim"])
    page.go_back(wait_until="commit")
    expect(listed(page)).to_have_text(["lee"])
    expect(page.locator("#filter")).to_have_text("Any text: Lee Park")
    expect(page.get_by_label("Any text", exact=True)).to_have_value("Lee Park")

    page.get_by_label("Any text", exact=True).fill("Kim Ito")
    follow(page, "Export")
    expect(page.locator("h1")).to_have_text("Export events")
    expect(page.locator("#filter")).to_have_text("Any text: Lee Park")
    assert [row["event_id"] for row in exported(page)] == ["lee"]


def test_text_with_a_no_break_space_comes_back_as_it_was_typed(app, page):
    name = "Lee\u00a0Park"
    deliver(app, award(1, name, id="lee"))
    page.goto("events")
    filter_by(page, "Person", name)
    expect(listed(page)).to_have_text(["lee"])
    assert page.get_by_label("Person", exact=True).input_value() == name
    page.locator("a[href^=timeline]").click()
    follow(page, "Export")
    assert [row["event_id"] for row in exported(page)] == ["lee"]


@pytest.mark.usefixtures("in_new_york")
def test_events_are_selected_and_shown_by_the_organisations_own_days(app, page):
    times = {"before": "2025-07-01T01:30:00Z", "last": "2026-07-01T01:30:00Z", "after": "2026-07-01T04:00:00Z"}
    deliver(app, *(award(1, name, id=name, created=time) for name, time in times.items()))
    page.goto("events")
    page.get_by_label("Occurred from").fill("2025-07-01")
    filter_by(page, "Occurred to", "2026-06-30")
    expect(listed(page)).to_have_text(["last"])
    expect(page.locator("#events tbody")).to_contain_text("2026-06-30 21:30:00")
    expect(page.locator("#filter")).to_contain_text("Days are whole days in America/New_York")
    expect(page.locator("footer")).to_contain_text("Times are in America/New_York")
    follow(page, "Export")
    assert [row["event_id"] for row in exported(page)] == ["last"]


def test_a_person_is_found_whole_in_events_repeats_and_dead_letters_and_each_match_is_shown(app, page, wait):
    deliver(app, award(1, id="other", email="ashlee@example.org"), award(2, id="own", email="Lee@Example.org"))
    wait(seconds=1)
    deliver(app, award(3, id="changed", email="none"), award(3, id="changed", email="lee@example.org"))
    app.send(award(None, id="rejected", email="lee@example.org"))
    page.goto("./")
    search(page, "lee@example.org")
    follow(page, "Search the bodies too")
    expect(listed(page)).to_have_text(["changed", "own"])
    expect(page.locator("#events .match").first).to_contain_text("changed duplicate")
    expect(page.locator("#events mark")).to_have_text(["lee@example.org"] * 2, ignore_case=True)
    expect(page.locator("#letters mark")).to_have_text("lee@example.org")
    follow(page, "Export")
    assert sorted(row["event_id"] for row in exported(page)) == ["changed", "own"]


def test_an_export_that_fails_its_check_says_so_in_its_name(app, console):
    def name():
        return httpx.get(f"{console}export.zip", timeout=30).headers["content-disposition"]

    deliver(app, award(1, amount=25000))
    assert "FAILED" not in name()
    ((key, body),) = (pair for pair in app.archive().items() if b"25000" in pair[1])
    app.stack.aws.call(
        "s3", "PutObject", Bucket=app.settings.archive_bucket, Key=key, Body=body.replace(b"25000", b"95000")
    )
    assert name().endswith('-FAILED-CHECK.zip"')


def test_the_command_on_a_persons_page_erases_them_and_the_event_shows_what_was_kept(app, reader, run):
    deliver(app, award(1, amount=250, email="lee@example.org"))
    reader.goto("events?person=lee@example.org")
    command = re.search(r"grant-webhook (events erase \S+)", reader.text())[1]
    assert run(*command.split(), "--keep", "amount", "--yes").code == 0
    reader.goto("event?source=grant&id=evt_AWD-7781_1")
    assert "It was erased, but for these fields. amount 250" in reader.text()
    assert "lee@" not in reader.text()
