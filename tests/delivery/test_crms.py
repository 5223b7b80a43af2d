"""The recipes of docs/crm.md, and the keys that they use."""

import re
from decimal import Decimal

import pytest

from grant_webhook.delivery import oauth
from grant_webhook.lambdas import wiring
from tests.delivery.application import running
from tests.delivery.crms import CLIENT_SECRET, KEY, Crms
from tests.ledger.conftest import nets
from tests.ledger.months import charge, dispute, payment, stripe
from tests.mending.conftest import office  # noqa: F401
from tests.support import code_blocks

# ruff: noqa: F811 - the fixture above

NAMES = ["salesforce", "airtable", "hubspot", "civicrm"]


@pytest.fixture
def crms(monkeypatch):
    monkeypatch.setattr(oauth, "_tokens", {})
    with running(Crms()) as server:
        yield server


@pytest.fixture
def sources_file(tmp_path, monkeypatch, crms):
    monkeypatch.chdir(tmp_path)
    recipes = "".join(text for text in code_blocks("docs/crm.md", "toml") if text.startswith("[destinations"))
    sources = f'[sources.stripe]\npreset = "stripe"\nto = {[*NAMES, "queue"]}\n'
    sources += '[sources.grant]\npreset = "grant"\nto = ["salesforce", "queue"]\n'
    (path := tmp_path / "sources.toml").write_text(re.sub(r"https://[^/]+", crms.url, recipes) + sources)
    return path


@pytest.fixture(autouse=True)
def credentials(office):
    office.do("secret", "set", "--destination", "salesforce", "--client-secret", stdin=CLIENT_SECRET)
    for name in NAMES[1:]:
        office.do("secret", "set", "--destination", name, "--header", stdin=KEY)


def edit(sources_file, old, new):
    sources_file.write_text(sources_file.read_text().replace(old, new, 1))
    wiring.forget()


def amounts(crms, name="salesforce"):
    return sorted(crms.rows[name].values())


def state(run, event_id):
    (one,) = run("events", "show", event_id, "--json").json["destinations"]
    return one


def test_each_recipe_keeps_one_row_for_each_entry_through_late_events_and_a_replay(office, crms):
    events = [
        stripe("charge.refunded", 5, charge("ch_1", 1, 150000, 30000)),
        stripe("charge.succeeded", 1, charge("ch_1", 1, 150000)),
        stripe("charge.succeeded", 2, charge("../../x?y=" + "z" * 200, 2, 2550)),
        stripe("charge.failed", 3, charge("ch_3", 3, 900, status="failed")),
        stripe("charge.dispute.closed", 4, dispute("dp_1", 4, 2550, "lost", -2550)),
    ]
    office.receive(*events, source="stripe")
    office.do("events", "replay", events[1]["id"])
    expected = [Decimal("-25.50"), 0, Decimal("25.50"), 1200]
    assert [amounts(crms, name) for name in NAMES] == [expected] * 4 == [sorted(nets(office.queued).values())] * 4
    assert (office.problems(), crms.given) == ({}, 1)


def test_a_gift_in_another_currency_is_a_problem_and_not_dollars(office, crms):
    office.receive(payment(1, 5000, currency="JPY"))
    assert (amounts(crms), list(office.problems())) == ([], ["grant/undelivered"])


class TestARecord:
    @pytest.fixture(autouse=True)
    def by_award(self, sources_file):
        edit(sources_file, "hash(combine(source, money.id))", "resource_id")

    def test_an_older_version_is_not_posted_and_that_is_no_problem(self, office, crms, run):
        office.receive(payment(2, 20), payment(1, 10))
        assert (crms.rows["salesforce"], office.problems()) == ({"AWD-1": 20}, {})
        assert [state(run, one)["state"] for one in ("p1", "p2")] == ["outranked", "delivered"]

    def test_an_equal_version_is(self, office, crms):
        office.receive(payment(2, 20))
        crms.rows["salesforce"].clear()
        office.do("events", "replay", "p2")
        assert amounts(crms) == [20]

    @pytest.mark.parametrize(("status", "expected"), [(400, [10]), (504, [])])
    def test_a_refused_version_blocks_no_older_one_unless_it_may_have_been_taken(self, office, crms, status, expected):
        crms.instead = status, {}
        office.receive(payment(2, 20))
        crms.instead = None
        office.do("events", "skip", "p2", "--to", "salesforce", "--reason", "it is wrong")
        office.receive(payment(1, 10))
        assert amounts(crms) == expected

    def test_it_cannot_span_resources(self, office, crms, sources_file):
        edit(sources_file, 'record = "resource_id"', "record = \"'everybody'\"")
        office.receive(payment(1, 10), payment(2, 20, award_id="AWD-2"))
        assert (amounts(crms), "cannot span" in office.problems()["grant/undelivered"]["sentence"]) == ([10], True)

    @pytest.mark.parametrize("text", ["..", "a/b", "a?b", "a#b", "a%2Fb", "é"])
    def test_a_senders_text_cannot_change_the_url(self, office, crms, text):
        office.receive(payment(1, 10, award_id=text))
        assert (crms.paths, "use hash()" in office.problems()["grant/undelivered"]["sentence"]) == ([], True)


class TestATokenThatExpires:
    def test_it_is_renewed_after_a_401_and_neither_it_nor_the_secret_is_kept(self, office, crms, app, run):
        office.receive(payment(1, 10))
        crms.tokens.clear()
        office.receive(payment(2, 20))
        refusal = state(run, "p2")["refusal"]
        assert ("INVALID_SESSION_ID" in refusal, "TOKEN1" in refusal + app.everything_stored()) == (True, False)
        office.wait(minutes=1)
        assert (amounts(crms), crms.given, office.problems()) == ([10, 20], 2, {})

    def test_it_is_renewed_in_time_if_its_life_is_stated(self, office, crms):
        crms.token_fields = {"expires_in": 600}
        office.receive(payment(1, 10), payment(2, 20))
        office.wait(minutes=10)
        crms.tokens.clear()
        office.receive(payment(3, 30))
        assert (amounts(crms), crms.given) == ([10, 20, 30], 2)


def test_a_token_endpoint_that_refuses_is_a_failing_destination_with_its_reason(office, run, app):
    office.do("secret", "set", "--destination", "salesforce", "--client-secret", stdin="aWRONGone")
    office.receive(payment(1, 10))
    office.wait(minutes=20)
    told = "".join(office.monitor()) + run("status").out
    assert told.count("token endpoint answered 400 (invalid_client)") > 1
    assert "aWRONGone" not in told + str(app.audit_lines())


@pytest.mark.parametrize(("keys", "status"), [("", 207), ("success_only = [302]\n", 200)])
def test_a_2xx_that_holds_an_error_is_refused_and_its_text_is_shown(office, crms, run, sources_file, keys, status):
    edit(sources_file, 'method = "PATCH"\n', f'method = "PATCH"\n{keys}')
    crms.instead = status, f"<html><style>{'p { color: red } ' * 50}</style><p>No such fund &amp; no code</p></html>"
    office.receive(payment(1, 10))
    assert (state(run, "p1")["state"], state(run, "p1")["refusal"]) == ("waiting", "No such fund & no code")


def test_a_429_with_no_retry_after_rests_the_destination_for_30_seconds(office, crms, app):
    crms.instead = 429, {}
    app.send(payment(1, 10))
    office.wait(seconds=25)
    crms.instead = None
    app.send(payment(2, 10, award_id="AWD-2"))
    office.wait(minutes=2)
    assert len(crms.paths) == 1
    office.wait(minutes=1)
    assert len(amounts(crms)) == 2


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ('url = "https://example.org/gifts/{resource_id}"', "no braces but {record}"),
        ('url = "https://{record}.example.org/"\nrecord = "source"', "no braces but {record}"),
        ('url = "https://example.org/?id={record}"\nrecord = "source"', "no braces but {record}"),
        ('url = "https://example.org/{record}"', "needs a `record`"),
        ('method = "GET"', "method: unknown value"),
        ('headers = { Authorization = "Bearer x" }', "does not belong in this file"),
        ('headers = { Webhook-Id = "x" }', "sets Webhook-Id itself"),
        ("headers = { X-Count = 1 }", "headers: must be"),
        ("form = true", "needs a body"),
        ('oauth = { token_url = "https://example.org/token" }', "needs both"),
        ('oauth = { token_url = "http://example.org/token", client_id = "x" }', "must start with https"),
        ('oauth = { client_secret = "x" }', "oauth.client_secret: keep it out of this file"),
        ("success = [302]\nsuccess_only = [302]", "leave out success"),
    ],
)
def test_check_names_a_mistake(run, sources_file, keys, cause):
    sources_file.write_text(f'[sources.grant]\npreset = "grant"\n[destinations.crm]\n{keys}\n')
    ran = run("check")
    assert (ran.code, cause in ran.err) == (1, True), ran.err


@pytest.mark.parametrize("token", [None, "", "two\nlines"])
def test_a_token_that_no_header_could_carry_is_not_used(office, crms, run, token):
    crms.token_fields = {"access_token": token}
    office.receive(payment(1, 10))
    assert ("answered with no access_token" in str(state(run, "p1")), crms.paths) == (True, [])


def test_a_token_endpoint_that_is_down_leaves_the_event_waiting(office, crms, run, sources_file):
    edit(sources_file, f"{crms.url}/services/oauth2", "http://127.0.0.1:9/services/oauth2")
    office.receive(payment(1, 10))
    assert ("gave no token" in str(state(run, "p1")), state(run, "p1")["state"]) == (True, "waiting")
