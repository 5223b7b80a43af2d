"""What `status` and the mail say about destinations, and whether their advice runs."""

import re
import shlex
from contextlib import ExitStack

import pytest

from grant_webhook.attention.status import TypeCount, read_status
from grant_webhook.lambdas import wiring
from tests.delivery.application import Application, running
from tests.support import award

NAMES = ("crm", "ledger", "chat")


@pytest.fixture
def servers():
    with ExitStack() as stack:
        yield {name: stack.enter_context(running(Application())) for name in NAMES}


@pytest.fixture
def crm(servers):
    return servers["crm"]


@pytest.fixture
def describe(tmp_path, servers):
    def describe(*names, rules=""):
        tables = "".join(f'[destinations.{name}]\nurl = "{servers[name].url}"\n{rules}\n' for name in names)
        (tmp_path / "sources.toml").write_text(f'{tables}[sources.grant]\npreset = "grant"\nto = {list(names)}\n')
        wiring.forget()
        return tmp_path / "sources.toml"

    return describe


@pytest.fixture
def sources_file(describe):
    return describe(*NAMES)


def destinations(desk):
    return {one.name: one for one in read_status(desk.deployment).destinations}


def run_as_printed(run, text, answer):
    """The commands under one answer, in `status` or in a mail."""
    (commands,) = re.findall(rf"(?m)^( *){answer}.*run:((?:\n\1  .*)+)", text)
    for line in commands[1].strip().splitlines():
        ran = run(*shlex.split(line)[1:], "--yes")
        assert ran.code == 0, ran.out + ran.err


def test_what_waits_is_shown_with_its_reason_and_next_try_before_it_is_a_problem(desk, run, servers):
    for server in servers.values():
        server.status = 400
    desk.deliver(award(1), award(2))
    ran = run("status")
    assert (ran.code, ran.out.partition(":")[0]) == (0, "Deliveries are waiting")
    assert "crm has yet to take 2 events:\n  evt_AWD-7781_1 of grant, waiting: it answered 400; 1 more" in ran.out
    shown = {one["name"]: (one["state"], one["waiting"]) for one in run("status", "--json").json["destinations"]}
    assert shown == dict.fromkeys(NAMES, ("failing", 2))


def test_a_destination_that_refuses_one_award_is_failing_though_it_takes_others(app, desk, crm, describe, wait):
    describe("crm")
    crm.status = 400
    desk.deliver(award(1, "refused"))
    wait(minutes=16)
    app.events()
    app.send(award(1, "taken"))
    while app.local.pump.publish():
        pass
    crm.status = 204
    app.local.pump.deliver()
    crm.status = 400
    app.events()
    status = destinations(desk)["crm"]
    assert status.delivered_at is not None
    assert (status.state, status.failure, status.waiting) == ("failing", "it answered 400", 1)
    assert desk.problems()["grant/delayed"].event_ids == ("evt_refused_1",)


def test_a_long_backlog_is_no_problem_while_its_destination_is_taking_events(app, desk, describe, wait):
    describe("crm")
    for number in range(30):
        app.send(award(1, f"AWD-{number}"))
    while app.local.pump.publish():
        pass
    wait(minutes=20)
    assert list(desk.problems()) == ["grant/delayed"]
    app.local.pump.deliver()
    assert desk.monitor() is None
    status = destinations(desk)["crm"]
    assert (status.state, status.waiting) == ("healthy", 20)


@pytest.mark.parametrize(("answer", "taken"), [("Once the destination", [1, 2]), ("If it will never", [2])])
def test_the_mail_about_a_delay_can_be_acted_on_cold(app, desk, run, crm, describe, wait, answer, taken):
    describe("crm")
    crm.status = 400
    desk.deliver(award(1), award(2))
    wait(minutes=16)
    app.events()
    mail = desk.monitor()
    assert "the grant-webhook stack grant-webhook, in us-east-1" in mail
    assert "events of grant have yet to be taken by crm (it answered 400): 2 events" in mail
    assert "In the manual: docs/runbook.md, under delayed." in mail
    crm.status = 204
    run_as_printed(run, mail, answer)
    app.events()
    assert crm.sequences == taken
    assert desk.problems() == {}


def test_the_advice_for_a_renamed_destination_runs_and_a_dismissal_stands(app, desk, run, servers, describe, wait):
    describe("crm")
    servers["crm"].status = 400
    desk.deliver(award(1, "wanted"), award(1, "unwanted"))
    wait(days=3, minutes=1)
    app.events()
    run("problems", "dismiss", "grant/undelivered", "--only=unwanted", "--reason=a test gift", "--yes")
    describe("ledger")
    assert {name: one.given_up for name, one in destinations(desk).items()} == {"crm": 1, "ledger": 0}
    run_as_printed(run, run("status").out, "If ledger has taken its place")
    app.events()
    assert [message["resource_id"] for message in servers["ledger"].taken] == ["wanted"]
    assert desk.problems() == {}
    assert list(destinations(desk)) == ["ledger"]


def test_an_expression_that_fails_is_a_problem_that_names_it_until_it_is_mended(app, desk, run, crm, describe):
    describe("crm", rules='when = "payload.amont > `5`"')
    desk.deliver(award(amount=10))
    assert "destinations.crm.when" in desk.monitor()
    describe("crm", rules='when = "payload.amount > `5`"')
    run_as_printed(run, run("status").out, "Once the destination")
    app.events()
    assert crm.sequences == [3]
    assert desk.problems() == {}


def test_an_event_that_goes_nowhere_is_counted_by_its_type(desk, run, describe):
    describe("crm", rules='types = ["deadline_*"]')
    desk.deliver(award(1), award(2), award(3, type="deadline_updated"))
    assert read_status(desk.deployment).sent_nowhere_this_week == [TypeCount("grant", "award_status_changed", 2)]
    assert "Sent nowhere this week" in run("status").out


def test_a_destination_is_no_longer_failing_once_the_one_event_that_it_refused_is_skipped(desk, run, crm, describe):
    describe("crm")
    desk.deliver(award(1))
    crm.status = 400
    desk.deliver(award(2))
    assert destinations(desk)["crm"].state == "failing"
    run("events", "skip", "evt_AWD-7781_2", "--to=crm", "--reason=a test gift", "--yes")
    assert destinations(desk)["crm"].state == "healthy"
