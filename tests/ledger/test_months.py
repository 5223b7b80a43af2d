"""Each preset's month comes to the same total in the manual's handler and in the export, whatever befalls it."""

from collections import Counter
from random import Random

import pytest

from grant_webhook.sources.reader import preset, preset_names
from tests.ledger.conftest import nets
from tests.ledger.months import DONOR, MONTHS


def by_currency(messages):
    currencies = {one["money"]["id"]: one["money"]["currency"] for one in messages if "money" in one}
    totals = Counter()
    for entry_id, net in nets(messages).items():
        totals[currencies[entry_id]] += net
    return dict(+totals)


def test_every_preset_with_money_has_a_month():
    assert {name for name in preset_names() if preset(name).money.types} == set(MONTHS)


@pytest.mark.parametrize("seed", [None, 1], ids=["in order", "shuffled and repeated"])
@pytest.mark.parametrize("presets", [[name] for name in MONTHS], ids=MONTHS)
def test_a_month_adds_up_as_it_came_and_replayed_after_an_erasure(office, books, presets, seed):
    (name,) = presets
    bodies, totals, unknown = MONTHS[name]
    if seed:
        bodies = Random(seed).sample(bodies * 2, 2 * len(bodies))

    def assert_the_export_agrees():
        june = books("--occurred-since", "2026-06-01", "--occurred-until", "2026-06-30")
        assert june.totals(by="currency") == totals
        assert len(june.named("could not be worked out")) == unknown
        assert june.named("Counted, but") == june.named("erased") == []

    assert by_currency(office.receive(*bodies, source=name)) == totals
    assert office.problems().get(f"{name}/money", {"count": 0})["count"] == unknown
    assert_the_export_agrees()

    office.do("events", "erase", "--person", DONOR)
    office.queued.clear()
    office.do("events", "replay", "--since", "1d")
    assert by_currency(office.queued) == totals
    assert DONOR not in str(office.queued)
    assert_the_export_agrees()
