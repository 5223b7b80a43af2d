import httpx
import pytest
from playwright.sync_api import expect

from tests.console.faulty_network import answering, cut
from tests.console.steps import (
    NEW_SECRET,
    deliver,
    follow,
    press,
    preview_replay,
    queued,
    rotate_early,
    store_new_secret,
)
from tests.replay.steps import send_stale
from tests.support import award


def add_to_grant(sources_file, line):
    sources_file.write_text(f"{sources_file.read_text()}{line}\n")


def test_a_preview_judges_by_sources_toml_as_it_is_now(app, page, sources_file):
    app.send(award(None, update_number=1))
    preview_replay(page)
    expect(page.locator("table")).to_contain_text("still rejected")
    add_to_grant(sources_file, 'event.sequence = "update_number"')
    preview_replay(page)
    expect(page.locator("#steps .tag")).to_have_text(["sent"])


def test_a_letter_that_is_partly_mended_gives_its_present_reason(app, page, sources_file):
    app.send(award(None, id="evt_1", created=None, dated="2027-01-03T09:30:00Z"))
    page.goto("dead-letters")
    expect(page.locator("main")).to_contain_text("occurred_at")
    add_to_grant(sources_file, 'event.occurred_at = "dated"')
    preview_replay(page)
    press(page, "Replay")
    expect(page.locator("main")).to_contain_text("1 still rejected")
    page.goto("dead-letters")
    expect(page.locator("main")).to_contain_text("sequence")
    expect(page.locator("main")).not_to_contain_text("occurred_at")


def test_an_event_and_an_award_can_be_sent_again_after_a_preview(app, page):
    deliver(app, award(1), award(2))
    page.goto("event?source=grant&id=evt_AWD-7781_2")
    follow(page, "Send again")
    expect(page.locator("#preview")).to_contain_text("1 sent")
    assert queued(app) == []
    press(page, "Send")
    expect(page.locator("h1")).to_have_text("Done: 1 sent")
    assert queued(app) == [2]

    follow(page, "evt_AWD-7781_2")
    page.get_by_role("link", name="AWD-7781", exact=True).click()
    follow(page, "Send again")
    press(page, "Send")
    expect(page.locator("h1")).to_have_text("Done: 2 sent")
    assert queued(app) == [1, 2]


def test_what_a_replay_withholds_is_said_to_be_withheld_and_can_be_sent_late(app, page):
    rotate_early(app, 1, 2, 3)
    store_new_secret(app)
    app.send(award(4), secret=NEW_SECRET)

    preview_replay(page)
    expect(page.locator("main")).to_contain_text("3 withheld")
    expect(page.locator("main")).not_to_contain_text("--late")
    follow(page, "Send the withheld ones late")
    expect(page.locator("#preview")).to_contain_text("3 sent late")
    follow(page, "Withhold the late ones")
    app.local.pump.settle()
    press(page, "Replay")
    expect(page.locator("h1")).to_have_text("Done: 3 withheld")
    assert queued(app) == [4]

    follow(page, "Send the withheld ones late")
    press(page, "Send")
    expect(page.locator("h1")).to_have_text("Done: 3 sent")
    assert [(event["sequence"], event["late"]) for event in app.events()] == [(1, True), (2, True), (3, True)]


def test_a_double_click_a_reload_and_back_leave_the_first_result(app, page):
    rotate_early(app, 1, 2, 3)
    store_new_secret(app)
    preview_replay(page)
    confirmation = page.locator("main form").evaluate("form => form.action")
    page.get_by_role("button", name="Replay").dblclick(delay=30)
    expect(page.locator("h1")).to_have_text("Done: 3 sent")
    page.reload()
    expect(page.locator("h1")).to_have_text("Done: 3 sent")
    page.go_back(wait_until="commit")
    expect(page.locator("h1")).to_have_text("Done: 3 sent")
    assert "Done: 3 sent" in httpx.post(confirmation, follow_redirects=True).text
    assert queued(app) == [1, 2, 3]


def test_nothing_is_done_if_things_have_changed_since_the_preview(app, page):
    rotate_early(app, 1)
    store_new_secret(app)
    preview_replay(page)
    expect(page.locator("#preview")).to_contain_text("1 sent")
    outdated = page.locator("main form").evaluate("form => form.action")
    app.send(award(2), secret=NEW_SECRET)
    app.events()

    press(page, "Replay")
    expect(page.get_by_role("alert")).to_contain_text("Things have changed since the preview")
    expect(page.locator("#preview")).to_contain_text("1 withheld")
    httpx.post(outdated)  # The second click of a double click has not seen the new preview.
    assert app.entry("evt_AWD-7781_1") is None
    press(page, "Replay")
    expect(page.locator("h1")).to_have_text("Done: 1 withheld")


@pytest.mark.moto
def test_a_replay_that_is_cut_off_says_what_is_done_and_what_is_left(app, page, network):
    rotate_early(app, *range(1, 9))
    store_new_secret(app)
    preview_replay(page)
    puts = []

    def cut_from_the_fifth_put(call):
        if call.operation == "PutItem":
            puts.append(call)
        return call.operation == "PutItem" and len(puts) > 4 and cut(call)

    network.fault = cut_from_the_fifth_put
    press(page, "Replay")
    expect(page.locator("h1")).to_have_text("Stopped: 4 done, 4 left")
    expect(page.locator("#result")).to_contain_text("It is safe to try again")
    expect(page.locator("#left td.number")).to_have_text(["5", "6", "7", "8"])
    assert queued(app) == [1, 2, 3, 4]

    network.fault = None
    follow(page, "Try again")
    press(page, "Replay")
    expect(page.locator("h1")).to_have_text("Done: 4 sent")
    assert queued(app) == [5, 6, 7, 8]


def test_a_whole_source_is_replayed_in_order_whatever_the_reasons(app, page, sources_file):
    app.send(award(None, id="first", update_number=1))
    rotate_early(app, 3, 2)
    app.send(award(9), secret="a guess")
    store_new_secret(app)
    add_to_grant(sources_file, 'event.sequence = ["sequence", "update_number"]')
    preview_replay(page)
    press(page, "Replay")
    expect(page.locator("#result.good h1")).to_have_text("Done: 3 sent, 1 still rejected")
    assert queued(app) == [1, 2, 3]

    follow(page, "See the dead letters")
    page.locator("#letters a[href^='dead-letter?']").click()
    follow(page, "Discard")
    press(page, "Discard")
    expect(page.locator("h1")).to_have_text("Done: 1 discarded")


def test_a_frozen_award_is_released_from_its_timeline(app, page):
    deliver(app, award(1), award(999999), award(2))
    page.goto("timeline?source=grant&resource=AWD-7781")
    row = page.locator("li", has_text="999999 ·")
    row.get_by_text("Is the order wrong here?").click()
    follow(row, "It was a mistake")
    press(page, "Release")
    expect(page.locator("h1")).to_have_text("Done: 1 sent, 1 retracted, 1 reset")
    assert queued(app) == [2]


def test_cancel_leads_back_to_the_page_that_offered_the_action(app, page):
    send_stale(app, award(1))
    page.goto("dead-letters?source=grant")
    start = page.url
    follow(page, "Replay all")
    follow(page, "Admit the stale ones too")
    follow(page, "Cancel")
    expect(page).to_have_url(start)
    assert queued(app) == []


def test_a_second_tab_does_not_send_what_the_first_has_just_sent(app, page):
    deliver(app, award(1))
    second = page.context.new_page()
    for tab in (page, second):
        tab.goto("event?source=grant&id=evt_AWD-7781_1")
        follow(tab, "Send again")
    press(page, "Send")
    expect(page.locator("h1")).to_have_text("Done: 1 sent")
    assert queued(app) == [1]

    press(second, "Send")
    expect(second.get_by_role("alert")).to_contain_text("Another tab has just acted on 1 of these")
    assert queued(app) == []
    press(second, "Send")
    expect(second.locator("h1")).to_have_text("Done: 1 sent")


def test_a_result_links_to_no_dead_letter_that_was_filed_anew(app, page):
    app.send(award(None), secret=NEW_SECRET)
    (before,) = app.stack.dead_letters.listing()
    store_new_secret(app)
    preview_replay(page)
    press(page, "Replay")
    expect(page.locator("h1")).to_have_text("Done: 1 still rejected")
    (after,) = app.stack.dead_letters.listing()
    assert after.id != before.id
    assert before.id not in page.content()
    follow(page, "See the dead letters")
    expect(page.locator("#letters")).to_contain_text(after.id)


@pytest.mark.moto
def test_an_action_that_is_refused_at_its_start_says_that_nothing_was_sent(app, page, network):
    deliver(app, award(1))
    page.goto("preview?do=send&id=evt_AWD-7781_1")
    denied = answering(400, "AccessDeniedException")
    network.fault = lambda call: call.service == "logs" and denied(call)
    press(page, "Send")
    expect(page.locator("#result")).to_contain_text("Nothing was sent or changed")
    expect(page.locator("#result")).not_to_contain_text("may have gone")
    assert queued(app) == []
