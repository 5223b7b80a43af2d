"""Searching and paging the dead letters, with and without the monitor's records."""

from datetime import timedelta

import pytest

from grant_webhook.gate.times import now
from grant_webhook.lookup.letter_index import letter_page, letters_claiming
from grant_webhook.lookup.selection import DeadLetterSelection
from grant_webhook.records.audit_trail import audit_trail
from tests.support import award


def claims(desk, text):
    return sorted(naming for _, naming in letters_claiming(desk.deployment, text))


@pytest.mark.parametrize("is_indexed", [False, True])
def test_a_search_finds_an_id_a_resource_and_a_quote_but_no_longer_id(app, desk, is_indexed):
    for body in (award(id="evt 1"), award(4, "evt 1", id="a"), award(id="evt 1")[:30], award(id="evt 10")[:30]):
        app.send(body, secret="a guess")
    app.send(award(id="b", note="evt 1"), secret="a guess")
    if is_indexed:
        desk.monitor()
    assert claims(desk, "evt 1") == ["event", "quoted", "resource"]


def test_the_audit_trail_makes_the_same_calls_however_many_dead_letters_there_are(app, desk):
    app.send(award(id="sought"), secret="their new secret")
    calls = []
    for numbers in (range(2), range(2, 30)):
        for number in numbers:
            app.send(award(number), secret="a guess")
        desk.monitor()
        desk.calls.clear()
        assert [step.outcome for step in audit_trail(desk.deployment, "sought")] == ["ERR_BAD_SIGNATURE"]
        calls.append(sorted(desk.calls))
    assert calls[0] == calls[1]


def test_a_search_follows_a_change_of_sources_toml(app, desk, sources_file):
    app.send(award(reference="REF-1"), secret="a guess")
    desk.monitor()
    assert claims(desk, "REF-1") == []
    sources_file.write_text('[sources.grant]\npreset = "grant"\nevent.id = "reference"')
    assert claims(desk, "REF-1") == ["event"]


def test_an_erased_dead_letter_is_not_found_and_the_monitor_forgets_it(app, desk, run):
    app.send(award(award_id="donor@example.org"), secret="a guess")
    desk.monitor()
    run("events", "erase", "--containing", "donor@example.org", "--even-undelivered", "--yes")
    assert claims(desk, "donor@example.org") == []
    assert desk.problems() == {}
    desk.monitor()
    assert "donor@" not in str(app.stack.aws.call("dynamodb", "Scan", TableName=app.settings.notices_table))


def test_pages_are_in_order_of_arrival_and_a_new_dead_letter_repeats_no_row(app, desk):
    start = now()
    for minutes in (3, 1, 4, 2, 5):
        app.send(award(minutes), secret="a guess", at=start - timedelta(minutes=minutes))
    desk.monitor()
    first = letter_page(desk.deployment, DeadLetterSelection(), size=3)
    app.send(award(0), secret="a guess")
    second = letter_page(desk.deployment, DeadLetterSelection(source="grant"), first.next_cursor, size=3)
    ages = [(start - letter.received_at).seconds // 60 for letter in first.letters + second.letters]
    assert ages == [1, 2, 3, 4, 5]
    assert second.next_cursor is None
    assert second.total == 6
