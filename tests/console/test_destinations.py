import re
from datetime import timedelta

import pytest
from playwright.sync_api import expect

from grant_webhook.aws import deliveries
from grant_webhook.aws.connection import Aws
from tests.console.steps import deliver, follow, press
from tests.support import award

REFUSAL = "unknown fund code <img src=x>"


@pytest.fixture
def sources_file(sources_with_crm):
    return sources_with_crm


def test_a_failing_destination_shows_with_its_attempts_and_can_be_sent_to_again(app, page, run, crm, monkeypatch):
    monkeypatch.setattr(deliveries, "RETRY_PERIOD", timedelta())
    crm.status = 500
    deliver(app, award(1, id="one"))

    page.goto("event?source=grant&id=one")
    expect(page.locator("#trail")).to_contain_text("to crm; status 500")
    assert run("events", "show", "one", "--json").json["attempts"][0]["status"] == 500
    assert "it answered 500" in run("events", "show", "one").out

    follow(page, "Overview")
    expect(page.locator("#destinations .tag")).to_have_text("failing")
    follow(page, "Mend or dismiss")
    crm.status = 204
    follow(page, "Send events")
    press(page, "Send")
    expect(page.locator("h1")).to_have_text("Done: 1 sent")
    app.events()
    assert crm.sequences == [1]


@pytest.fixture
def refused(app, crm):
    """The application refuses an award's first event, and its second waits behind that."""
    crm.refuse = lambda message: message["event_id"] == "charge" and REFUSAL
    deliver(app, award(1, id="charge"), award(2, id="refund"))


@pytest.mark.usefixtures("refused")
def test_each_page_says_what_waits_why_behind_what_and_until_when(page):
    page.goto("./")
    expect(page.locator("h1")).to_have_text("Deliveries are waiting")
    expect(page.locator("#destinations .tag")).to_have_text("failing")
    expect(page.locator("#destinations [data-label=waiting]")).to_have_text("2")
    first, second = re.compile(r"it answered 400;\s+next try 20"), re.compile(r"behind charge:.*next try 20", re.DOTALL)
    expect(page.locator("#waiting tbody tr")).to_contain_text(["1 more behind it"])
    expect(page.locator("#waiting .refusal")).to_have_text([REFUSAL])

    follow(page, "Events")
    expect(page.locator(".continued")).to_contain_text([second, first])
    follow(page, "AWD-7781")
    expect(page.locator("#current tbody tr")).to_contain_text([second])
    follow(page, "charge")
    expect(page.locator("#destinations tbody tr")).to_contain_text([first])
    expect(page.locator(".refusal")).to_have_text(REFUSAL)
    assert page.locator("img").count() == 0


@pytest.mark.usefixtures("refused")
def test_a_waiting_event_is_tried_now_and_taken_once(app, page, crm):
    crm.refuse = lambda _: None
    page.goto("./")
    follow(page, "Try it now")
    press(page, "Send")
    expect(page.locator("h1")).to_have_text("Done: 1 tried now")
    expect(page.locator("#hint")).to_contain_text("shows whether the destination took it")
    app.events()
    assert crm.sequences == [1, 2]
    follow(page, "Events")
    expect(page.locator(".delivery")).to_have_text(["crm delivered"] * 2)


@pytest.mark.usefixtures("refused")
def test_a_skipped_event_lets_the_next_through_and_can_be_sent_later(app, page, crm):
    page.goto("event?source=grant&id=charge")
    follow(page, "Skip…")
    page.get_by_label("Reason").fill("Entered by hand")
    press(page, "Preview")
    press(page, "Skip")
    expect(page.locator("h1")).to_have_text("Done: 1 skipped")
    app.events()
    assert crm.sequences == [2]

    crm.refuse = lambda _: None
    follow(page, "charge")
    expect(page.locator("#destinations")).to_contain_text(re.compile(r"skipped.*Entered by hand", re.DOTALL))
    page.locator("#destinations").get_by_role("link", name="Send").click()
    press(page, "Send")
    expect(page.locator("h1")).to_have_text("Done: 1 sent")
    app.events()
    assert crm.sequences == [2, 1]


@pytest.mark.parametrize("awards", [0, 150])
def test_the_overview_takes_at_most_30_calls_whatever_the_history(app, reader, crm, wait, monkeypatch, awards):
    for number in range(awards):
        for source in ("grant", "other"):
            app.send(award(1, f"AWD-{number}"), source)
        app.send(award(2, f"AWD-{number}"), secret="a guess")
    crm.status = 503
    deliver(app, award(1))
    wait(minutes=20)
    app.local.pump.monitor()

    calls, call = [], Aws.call
    monkeypatch.setattr(Aws, "call", lambda *names, **request: calls.append(names[1:]) or call(*names, **request))
    reader.goto("./")
    assert "it answered 503" in reader.text("destinations")
    assert 10 < len(calls) <= 30, calls


@pytest.mark.usefixtures("refused")
def test_an_event_that_waits_is_not_said_to_have_been_sent_on(page):
    page.goto("event?source=grant&id=refund")
    expect(page.locator("main")).to_contain_text("A destination has not taken it")
    expect(page.locator("main")).not_to_contain_text("It has been sent on")
    page.goto("./")
    expect(page.locator(".figures")).to_contain_text("2 waiting for crm")


def test_each_refused_event_is_listed_with_its_source_and_a_count_of_those_behind_it(app, page, crm):
    crm.refuse = lambda message: message["sequence"] == 1 and REFUSAL
    deliver(app, *map(award, range(1, 15)), award(1, "AWD-2"))
    page.goto("./")
    rows = page.locator("#waiting tbody tr:not(.continued)")
    expect(rows).to_contain_text([re.compile(r"evt_AWD-7781_1 of grant.*13 more behind it", re.DOTALL), "evt_AWD-2_1"])
    expect(rows).to_have_count(2)


@pytest.mark.usefixtures("refused")
def test_a_skip_from_the_overview_names_its_event_can_be_cancelled_and_is_listed(app, page):
    for answer in ("Cancel", "Skip"):
        page.goto("./")
        follow(page, "Skip…")
        expect(page.locator("#subject")).to_contain_text("crm will go without charge of grant")
        page.get_by_label("Reason").fill("Entered by hand")
        press(page, "Preview")
        (follow if answer == "Cancel" else press)(page, answer)
        expect(page.locator("h1")).to_have_text("Deliveries are waiting" if answer == "Cancel" else "Done: 1 skipped")
    page.goto("./")
    page.locator("[data-label=skipped] a").click()
    expect(page.locator("#skipped")).to_contain_text(re.compile("charge.*Entered by hand", re.DOTALL))


@pytest.mark.usefixtures("refused")
def test_the_skip_button_of_a_problem_asks_for_a_reason(page, wait):
    wait(minutes=16)
    page.goto("problem?id=grant/delayed")
    follow(page, "Skip an event")
    expect(page.get_by_label("Reason")).to_be_visible()


def test_a_preview_is_made_again_on_a_reload(app, page, sources_file):
    deliver(app, award(1, type="pledged"))
    page.goto("preview?do=send&state=ignored")
    expect(page.locator("#preview")).to_contain_text("There is nothing to do")
    text = sources_file.read_text().replace("[sources.grant]\n", '[sources.grant]\nevent.accept = ["pledged"]\n')
    sources_file.write_text(text)
    page.reload()
    expect(page.locator("#preview")).to_contain_text("Expected: 1 sent")
