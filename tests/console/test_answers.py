"""In a browser, one answer is one action, on just what its problem or its row covers."""

import zipfile
from datetime import timedelta
from io import BytesIO

from playwright.sync_api import expect

from grant_webhook.gate.times import now
from tests.console.steps import deliver, downloaded, follow, press, queued
from tests.support import award, signed


def dated(sequence, month, **fields):
    return award(sequence, created=f"2026-{month:02d}-01T00:00:00Z", **fields)


def test_a_problem_discards_only_its_own_dead_letters(app, page, run):
    app.send(award(1), secret="a guess")
    app.send(award(None))
    page.goto("problem?id=grant/bad-signature")
    follow(page, "Its dead letters")
    follow(page, "Discard these")
    expect(page.locator("#preview")).to_contain_text("Discard 1 dead letter, of which 0 genuine")
    press(page, "Discard")
    expect(page.locator("h1")).to_have_text("Done: 1 discarded")
    assert [one["authentic"] for one in run("dead-letters", "list", "--json").json] == [True]


def test_the_preview_of_a_discard_says_which_would_now_pass(app, page):
    app.post(signed(app.source("grant"), award(1))._replace(received_at=now() - timedelta(hours=1)))
    page.goto("preview?do=discard&source=grant")
    expect(page.locator("#preview")).to_contain_text("1 genuine and 1 that would now pass")
    expect(page.locator("#steps")).to_contain_text("it would now pass")


def test_the_answer_only_late_both_sends_the_event_and_closes_the_problem(app, page, run):
    deliver(app, dated(7, 1), dated(1, 2))
    page.goto("problem?id=grant/restarted")
    answer = page.locator(".remedy", has_text="only late").get_by_role("link")
    expect(answer).to_have_count(1)
    answer.click()
    press(page, "Go ahead")
    expect(page.locator("h1")).to_contain_text("Done")
    assert (queued(app), run("problems", "list", "--json").json) == ([1], [])


def test_any_event_of_a_timeline_can_be_retracted_though_nothing_is_late(app, page):
    deliver(app, *map(award, (1, 2, 3, 9000)))
    page.goto("timeline?source=grant&resource=AWD-7781")
    row = page.locator("li", has_text="9000 ·")
    row.get_by_text("Is the order wrong here?").click()
    follow(row, "It was a mistake")
    expect(page.locator("#preview")).to_contain_text("cannot be undone")
    expect(page.locator("#steps")).to_contain_text("ends on evt_AWD-7781_3")
    press(page, "Release")
    expect(page.locator("h1")).to_contain_text("1 retracted")


def test_a_sequence_starts_again_at_the_event_that_is_chosen(app, page):
    deliver(app, dated(6, 1), dated(7, 2), dated(1, 3), dated(2, 4))
    page.goto("timeline?source=grant&resource=AWD-7781")
    row = page.locator("li", has_text="1 · ").first
    row.get_by_text("Is the order wrong here?").click()
    follow(row, "The sequence starts again here")
    expect(page.locator("#preview")).to_contain_text("after 2 old events")
    press(page, "Release")
    expect(page.locator("h1")).to_contain_text("Done")
    assert queued(app) == [1, 2]


def test_dismissing_one_row_leaves_the_other_row_of_its_id(app, page, run):
    deliver(app, *(award(1, amount=amount) for amount in (1, 2, 3)))
    page.goto("problem?id=grant/differs")
    follow(page, "Dismiss this one")
    page.get_by_label("Reason").fill("a typo")
    press(page, "Preview")
    press(page, "Dismiss")
    expect(page.locator("h1")).to_have_text("Done: 1 dismissed")
    assert [one["count"] for one in run("problems", "list", "--json").json] == [1]


def test_only_the_ticked_rows_of_a_name_are_exported_or_erased(app, page):
    deliver(app, award(1, id="hers", donor="Beth Cole"), award(2, id="mary", donor="Mary Beth Cole"))
    deliver(app, award(1, id="hers", donor="Beth Cole-Porter"), source="other")
    page.goto("events?person=Beth Cole")
    expect(page.get_by_role("link", name="Export these")).to_have_count(0)
    page.locator('input[value="grant/hers"]').check()
    press(page, "Export or erase the ticked ones")
    expect(page.locator("#erase pre")).to_contain_text("--source grant -- hers")
    folder = zipfile.ZipFile(BytesIO(downloaded(page, page.get_by_role("button", name="Download"))))
    everything = b"".join(map(folder.read, folder.namelist()))
    assert (b"Donor: Beth Cole" in everything, b"Mary" in everything, b"Porter" in everything) == (True, False, False)
