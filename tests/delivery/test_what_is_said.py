"""What the commands say of a delivery is true."""

import json
from types import SimpleNamespace

import pytest

from grant_webhook.aws.connection import Aws
from grant_webhook.aws.secrets import Keyring
from grant_webhook.cli.local import _how_it_is_called
from grant_webhook.delivery import deliver
from grant_webhook.gate.auth.keys import Key
from grant_webhook.gate.source import Destination, OAuth
from grant_webhook.net.outbound import NoAnswer
from grant_webhook.testing import signed_request
from tests.mending.bodies import days_ago, update, updates
from tests.mending.conftest import office  # noqa: F401
from tests.support import award, code_blocks

# ruff: noqa: F811 - the fixture above

SKIP = "events", "skip", "1", "--to", "crm", "--reason", "it is wrong"


def at_crm(run, event_id):
    return run("events", "show", event_id, "--json").json["destinations"][0]


@pytest.fixture
def refused(office, crm):
    crm.refuse = lambda message: message["event_id"] == "1" and "no such fund"
    office.receive(*updates(1, 2))


@pytest.mark.usefixtures("refused")
def test_a_destination_that_refuses_one_event_stays_failing_when_all_goes_quiet(office, run):
    office.receive(update(1, "other", award_id="AWD-2"))
    for _ in range(4):
        office.wait(minutes=1)
    office.wait(minutes=14)
    (status,) = (one for one in run("status", "--json").json["destinations"] if one["name"] == "crm")
    assert (status["state"], status["failure"]) == ("failing", "it answered 400")
    assert "crm (it answered 400): 2 events" in office.problems()["grant/delayed"]["sentence"]


def test_a_destination_that_a_source_never_uses_is_not_listed(office, run):
    office.receive(update(1))
    assert [one["destination"] for one in run("events", "show", "1", "--json").json["destinations"]] == ["crm"]


def test_trying_now_does_not_lengthen_the_wait(app, run, crm):
    crm.status = 500
    app.send(update(1))
    for _ in range(6):
        app.events()
        said = run("events", "replay", "--to", "crm", "--yes").out
    app.events()
    (_, wait), now = next(app.stack.deliveries.all_waits()), app.stack.now()
    assert (len(crm.calls), (wait.ends_at - now).total_seconds() < 60, "`events show`" in said) == (7, True, True)


@pytest.mark.usefixtures("refused")
def test_an_old_answer_is_not_shown_for_a_dropped_connection(office, run, monkeypatch):
    def hang_up(*_, **__):
        raise NoAnswer("it hung up without an answer", was_connected=True)

    assert at_crm(run, "1")["refusal"] == "no such fund"
    monkeypatch.setattr(deliver, "request", hang_up)
    office.do("events", "replay", "--to", "crm")
    assert (at_crm(run, "1")["why"], at_crm(run, "1")["refusal"]) == ("it hung up without an answer", None)


def test_an_event_that_an_operator_sends_late_is_counted(office, run):
    office.receive(update(2), update(1, created=days_ago(1)))
    office.do("events", "replay", "1")
    assert [one["count"] for one in run("status", "--json").json["late_this_week"]] == [1]


def test_a_skip_says_if_a_post_may_be_under_way(app, run):
    app.send(update(1))
    while app.local.pump.publish():
        pass
    assert "may still take that" in run(*SKIP, "--dry-run").out


@pytest.mark.usefixtures("refused")
@pytest.mark.parametrize("to", [(), ("--to", "crm")])
def test_a_skipped_event_is_listed_and_a_wide_replay_says_that_it_will_go_again(office, run, to):
    office.do(*SKIP)
    assert [(one["event_id"], one["why"]) for one in run("events", "skipped", "--json").json] == [("1", "it is wrong")]
    assert run("events", "replay", "--since", "1d", *to, "--dry-run").out.count("it was skipped for crm") == 1


def test_a_wait_that_sqs_fails_to_cut_short_is_reported_and_a_second_run_does_it(app, run, crm, monkeypatch):
    crm.refuse = lambda message: message["event_id"] == "1" and "no such fund"
    for body in updates(1, 2):
        app.send(body)
    app.events()
    call = Aws.call

    def failing(aws, service, operation, **request):
        if operation == "ChangeMessageVisibilityBatch":
            return {"Failed": [{"Id": "0", "SenderFault": False, "Code": "InternalError"}]}
        return call(aws, service, operation, **request)

    with monkeypatch.context() as patched:
        patched.setattr(Aws, "call", failing)
        ran = run(*SKIP, "--yes")
    assert (ran.code, "InternalError" in ran.err, run(*SKIP, "--yes").code) == (1, True, 0)
    app.events()
    assert crm.sequences == [2]


def test_a_dry_run_of_send_shows_the_request(app, run, tmp_path):
    (tmp_path / "body.json").write_bytes(award(1))
    said = run("send", "grant", tmp_path / "body.json", "--dry-run").out
    assert ("POST http" in said, award(1).decode() in said, "signature" in said) == (True, True, False)


def test_the_preview_of_unverified_dead_letters_says_what_each_claims(app, run):
    app.send(award(1), secret="a guess")
    for command in ("replay", "discard"):
        assert "evt_AWD-7781_1  AWD-7781" in run("dead-letters", command, "--source", "grant", "--dry-run").out


class TestASignedRequestWithNoStack:
    SECRET = "whsec_" + "A" * 32

    def test_it_is_what_the_stack_posts(self, office, crm):
        body = update(1, type="payment_made", amount=2.5, currency="USD")
        office.receive(body)
        made, (call,) = signed_request("grant", body, secret=self.SECRET, destination="crm"), crm.calls
        ours, posted = (json.loads(one.body) | {"received_at": None} for one in (made, call))
        assert ours | {"version": ours["version"][:26]} == posted | {"version": posted["version"][:26]}
        assert (made.method, made.url, made.headers.keys() <= call.headers.keys()) == ("POST", crm.url, True)

    def test_the_manuals_test_passes_on_the_manuals_view(self, monkeypatch):
        monkeypatch.setenv("GRANTS_SECRET", self.SECRET)
        exec("".join(code_blocks("docs/delivering.md", "python")), names := {"__name__": "manual"})
        names["test_an_award_is_taken"]()

    @pytest.mark.parametrize(
        ("source", "body", "cause"),
        [("grnt", award(1), "no source grnt"), ("grant", award(1, type="ping"), "filter"), ("grant", b"{", "JSON")],
    )
    def test_it_says_why_nothing_would_be_posted(self, sources_file, source, body, cause):
        with pytest.raises(ValueError, match=cause):
            signed_request(source, body, secret=self.SECRET, sources=sources_file)

    @pytest.mark.parametrize(("given", "cause"), [({"secret": "hunter2!"}, "whsec_"), ({"zone": "Mars"}, "Mars")])
    def test_a_wrong_argument_is_named(self, sources_file, given, cause):
        with pytest.raises(ValueError, match=cause):
            signed_request("grant", award(1), sources=sources_file, **{"secret": self.SECRET} | given)

    def test_a_body_may_be_text_and_its_money_is_dated_in_the_zone(self, sources_file):
        body = award(1, type="payment_made", amount=5, currency="USD", created="2026-01-01T02:00:00Z").decode()
        made = signed_request("grant", body, secret=self.SECRET, sources=sources_file, zone="America/Chicago")
        assert json.loads(made.body)["money"]["date"] == "2025-12-31T20:00:00-06:00"

    def test_an_expression_that_fails_is_a_value_error(self, tmp_path):
        (path := tmp_path / "own.toml").write_text(
            '[sources.grant]\npreset = "grant"\n[destinations.crm]\nrecord = "money.id"'
        )
        with pytest.raises(ValueError, match="record gave null for this event: mend it, or use `when`"):
            signed_request("grant", award(1), secret=self.SECRET, sources=path, destination="crm")


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ('body = "{Amount: to_string(money.nett)}"', "money has no field nett"),
        ('when = "money.total > `5` && !replay"', "money has no field total"),
        ('oauth = {token_url = "https://example.org", client_id = "a", client_secret = "b"}', "--client-secret"),
        ('body = "{a: payload.money.value, b: payload.items[?money.value].money.unit, c: money.net}"', None),
    ],
)
def test_check_names_a_slip_in_a_recipe(run, tmp_path, line, said):
    (path := tmp_path / "own.toml").write_text(f'[sources.grant]\npreset = "grant"\n[destinations.crm]\n{line}')
    ran = run("check", "--sources", str(path))
    assert said in ran.out + ran.err if said else ran.code == 0


def test_dev_prints_no_secret_but_the_public_test_values():
    destination = Destination("crm", secret_header="X-Key", oauth=OAuth("http://localhost/token", "id"))
    own = Keyring([Key("a", "whsec_OWN")], url="http://localhost/OWN", header="OWN", client_secret="OWN")
    local = SimpleNamespace(stack=SimpleNamespace(destination_secrets=SimpleNamespace(read=lambda _: own)))
    said = _how_it_is_called(local, destination)
    assert ("OWN" in said, said.count("(your own)")) == (False, 3)
