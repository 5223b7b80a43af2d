"""Delivery through `grant-webhook dev`, run as its own process."""

import re
from contextlib import contextmanager

import httpx
import pytest

from grant_webhook.cli.local import _print_mail
from grant_webhook.local.stack import local_stack
from grant_webhook.sources.catalog import Catalog
from tests.cli.test_local_commands import A_USERS_SHELL, started
from tests.delivery.application import TWO_DESTINATIONS, Application, eventually, running
from tests.support import ROOT, award, signed


@contextmanager
def dev(sources_file, *options):
    """Yields its banner, its further output, and a function that posts to the source `grant`."""
    with started("dev", "--port", "0", "--aws-port", "0", *options, **A_USERS_SHELL) as output:
        banner = "".join(iter(output.readline, "\n")) + "".join(iter(output.readline, "\n"))
        url = re.search(r"\S+/webhooks/grant", banner)[0]

        def post(body):
            request = signed(Catalog(sources_file).get("grant"), body)
            assert httpx.post(url, content=body, headers=request.headers, timeout=60).status_code == 202

        yield banner, output, post


def test_one_destination_gets_events_in_order_while_another_is_down_and_that_one_catches_up(sources_file, crm):
    with running(Application()) as ledger:
        sources_file.write_text(TWO_DESTINATIONS.format(crm=crm, ledger=ledger))
        ledger.status = 503
        with dev(sources_file) as (_, _, post):
            for sequence in (7, 5, 6):
                post(award(sequence))
            eventually(lambda: len(crm.taken) == 3 and ledger.calls)
            assert crm.sequences == [5, 6, 7]
            assert ledger.sequences == []

            ledger.status = 200
            eventually(lambda: len(ledger.taken) == 3)
    assert ledger.sequences == [5, 6, 7]
    assert len(crm.calls) == 3


@pytest.mark.parametrize(
    ("tables", "name"),
    [("", "app"), ('to = "crm"\n[destinations.crm]\nurl = "https://crm.example.invalid/hooks"', "crm")],
)
def test_forward_to_needs_no_edit_and_says_which_secret_it_signs_with(sources_file, crm, tables, name):
    sources_file.write_text(f'[sources.grant]\npreset = "grant"\norder.window_seconds = 0\n{tables}')
    with dev(sources_file, "--forward-to", crm.url) as (banner, output, post):
        crm.secret = re.search(rf"Destination {name}: {crm.url}, signed with (\S+)", banner)[1]
        post(award())
        assert re.search(rf"DELIVERED .* to {name}  \d+ ms", next(line for line in output if "DELIVER" in line))
    assert crm.sequences == [3]


def test_invoke_says_what_each_destination_did(run, crm, sources_file):
    assert run("invoke", ROOT / "events/award_status_changed.json", "--sources", sources_file).out.endswith(
        "crm: delivered\n"
    )
    assert len(crm.taken) == 1


@pytest.mark.parametrize("url", ["localhost:8000", "https://crm.example.invalid/hooks"])
def test_forward_to_takes_only_a_whole_url_on_this_machine(run, url):
    ran = run("dev", "--port", "0", "--forward-to", url)
    assert ran.code == 2
    assert "on this machine" in ran.err


def test_dev_prints_the_mail_that_it_would_send(sources_file, capsys):
    with local_stack(sources_file, ReorderWindowSeconds=0) as local:
        local.post("grant", signed(local.catalog.get("grant"), award(None)))
        local.pump.monitor()
        _print_mail()
        _print_mail()
    assert capsys.readouterr().out.count("| Subject: grant-webhook needs attention: grant/rejected") == 1
