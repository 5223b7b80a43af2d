"""Runs the commands of docs/importing.md."""

import csv
import json
import re
import shlex
from decimal import Decimal
from pathlib import Path

import pytest

from tests.cli.manual import section
from tests.ledger.conftest import nets
from tests.ledger.months import charge, stripe
from tests.replay.steps import ids
from tests.support import award, code_blocks

PAGE = "docs/importing.md"


@pytest.fixture
def follow(run, app, tmp_path, monkeypatch):
    """Runs a section's commands, each when its result is asked for."""
    monkeypatch.chdir(tmp_path)

    def follow(heading, codes=()):
        text, codes = section(PAGE, heading).split("\n### ")[0], iter(codes)
        for name, content in re.findall(r"`(\w+\.csv)`:\n\n```csv\n(.*?)```", text, re.DOTALL):
            Path(name).write_text(content)
        for line in re.findall(r"^ *grant-webhook (.*)", text.replace("\\\n", ""), re.MULTILINE):
            ran = run(*shlex.split(line, comments=True), *["--yes"] * ("import" in line))
            assert ran.code == next(codes, 0), ran
            yield ran

    return follow


def write_awards(name, *sequences):
    rows = [json.loads(award(number, created=f"2026-06-0{number}T09:30:00Z")) for number in sequences]
    Path(name).write_text("\n".join(",".join(map(str, cells)) for cells in (rows[0], *map(dict.values, rows))))


def deliver(app, number):
    return app.send(award(number, created=f"2026-06-0{number}T09:30:00Z"))


def test_importing_what_was_missed(app, follow):
    app.send(award(1, id="evt_001", created="2026-06-01T09:30:00Z", amount=25000))
    app.send(award(4, "AWD-6120", id="evt_900", created="2026-06-05T09:30:00Z"))
    app.events()
    dry_run, _ = follow("## Import what you missed")
    assert dry_run.out.startswith(code_blocks(PAGE, "text")[1])
    (message,) = app.events()
    assert (message["event_id"], message["payload"]["amount"]) == ("evt_002", Decimal("27500.00"))


def test_checking_a_statement_and_mending_from_it(app, follow):
    for number, cents in ((1, 2500), (2, 125000)):
        app.send(json.dumps(stripe("charge.succeeded", 3, charge(f"ch_{number}", 3, cents))).encode(), "stripe")
    messages = app.events()
    compared, _ = follow("## Check the ledger against a statement", codes=(1, 0))
    assert compared.out == code_blocks(PAGE, "text")[0]
    assert nets(messages + app.events()) == {"ch_1": 25, "ch_2": 1150, "ch_3": 50}


def test_another_senders_statement(app, follow):
    list(follow("### Another sender's statement"))
    assert nets(app.events()) == {"501": 5000, "502": 15}


def test_a_file_without_ids(app, follow):
    (ran,) = follow("## A file without the sender's ids")
    assert "2 new." in ran.out
    assert sorted(message["resource_id"] for message in app.events()) == ["plan:168", "plan:169"]


def test_the_recipe_for_stripe_that_0_3_0_gave_stops_and_names_the_new_command(app, bring):
    rows = ["id,Date,Time,Amount,Status", "ch_1,06/03/2026,09:30,25.00,Paid", 'ch_2,06/14/2026,11:00,"1,250.00",Paid']
    recipe = """--match data.object.id --timezone UTC --number created
        --compute "type=get({Paid: 'charge.succeeded', Failed: 'charge.failed'}, Status)"
        --compute "created=join(' ', [Date, Time])" --compute "data.object.amount=multiply(Amount, '100')"
        --compute "data.object.status=get({Paid: 'succeeded', Failed: 'failed'}, Status)" --yes"""
    ran = bring("stripe", rows, *shlex.split(recipe))
    assert (ran.code, "grant-webhook events import stripe FILE" in ran.err, app.items()) == (2, True, [])


def test_a_funder_moves_over_with_no_loss_and_no_repeat(app, follow):
    steps = follow("## Move a funder from another receiver")
    write_awards("history.csv", 1, 2)
    write_awards("funder.csv", 1, 2, 3, 4)
    next(steps)
    assert app.events() == []
    assert [deliver(app, number).outcome for number in (1, 3)] == ["DUPLICATE", "ACCEPTED"]
    assert ids(app.events()) == ["evt_AWD-7781_3"]
    next(steps)
    assert ids(app.events()) == ["evt_AWD-7781_4"]
    assert app.problems() == {}


def test_a_retired_source_keeps_its_record(app, follow, run, sources_file):
    write_awards("funder.csv", 1)
    deliver(app, 1)
    app.events()
    assert len(list(follow("## Retire a source"))) == 3
    assert ids(csv.DictReader(Path("grant-record/events.csv").read_text("utf-8-sig").splitlines())) == [
        "evt_AWD-7781_1"
    ]

    sources_file.write_text(sources_file.read_text().replace('[sources.grant]\npreset = "grant"\n', ""))
    assert "sources.grant" not in sources_file.read_text()
    assert ids(run("events", "list", "--source", "grant", "--json").json) == ["evt_AWD-7781_1"]
    assert run("events", "export", "later", "--source", "grant").code == 0
    assert run("events", "erase", "evt_AWD-7781_1", "--yes").code == 0
