"""For each cause: bring the problem about, run the commands that it prints, and see the application end right."""

import re
import shlex
from datetime import timedelta
from pathlib import Path

import pytest

from grant_webhook.attention.causes import Cause
from grant_webhook.aws.notices import Notice, NoticeKind
from grant_webhook.events.returning import Run
from grant_webhook.gate.limits import MAX_BODY_BYTES
from grant_webhook.gate.times import iso, now
from grant_webhook.lambdas import wiring
from grant_webhook.operations.deployment import Deployment
from grant_webhook.pipeline import admit
from tests.cli.manual import SECRET, follow, section
from tests.delivery.application import Application, running
from tests.promises.consumer import store
from tests.replay.steps import lose
from tests.support import award, signed

GRANT = '[sources.grant]\npreset = "grant"\n'
ID = "evt_001"
EVENT = award(id=ID, amount=100)
RUNBOOK = "docs/runbook.md"
BLANKS = {"FILE": "export.json", "SOURCE": "grant", "ADDRESS": "engineer@example.org"}


@pytest.fixture
def sources_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("export.json").write_bytes(b"[%b]" % EVENT)
    Path("sources.toml").write_text(GRANT)
    return tmp_path / "sources.toml"


class Scene:
    """A stack, its operator, and all that its application has been sent."""

    def __init__(self, app, run, patch, wait, crm):
        self.app, self.run, self.patch, self.wait, self.crm = app, run, patch, wait, crm
        self.messages = []
        self.do_by_hand = lambda: None  # What a remedy asks for before its commands.

    def describe(self, text):
        Path("sources.toml").write_text(text)
        wiring.forget()

    def deliver(self, *bodies, **options):
        for body in bodies:
            self.app.send(body, **options)
            self.messages += self.app.events()

    def problems(self):
        return {problem["cause"]: problem for problem in self.run("problems", "list", "--json").json}

    def follow(self, cause, answer):
        """Run the commands that `status` prints under an answer. Only a word in capitals is filled in."""
        printed = self.run("status").out.split(f"\n{self.problems()[cause]['id']}")[1].split("\n\n")[0]
        (remedy,) = re.findall(rf"(?m)^  {re.escape(answer)}.*[Rr]un:((?:\n    .*)+)", printed)
        self.do_by_hand()
        for line in remedy.strip().splitlines():
            program, *arguments = (BLANKS.get(word, word) for word in shlex.split(line))
            assert program == "grant-webhook"
            if arguments != ["doctor"]:  # It needs a deployed stack, and has tests of its own.
                ran = self.run(*arguments, *["--yes"] * (arguments[0] != "audit"), stdin=SECRET)
                assert ran.code == 0, ran.out + ran.err
        self.messages += self.app.events()

    def state(self):
        """The event that the manual's handler holds for the award."""
        return store(self.messages + self.crm.taken).states.get(("grant", "AWD-7781"))

    def amounts(self):
        return list(store(self.messages + self.crm.taken).ledger.values())


@pytest.fixture
def scene(app, run, monkeypatch, wait):
    with running(Application()) as crm:
        yield Scene(app, run, monkeypatch, wait, crm)


def secret(scene):
    scene.app.stack.aws.secretsmanager.put_secret_value(SecretId="grant-webhook/grant", SecretString=" ")
    scene.deliver(EVENT, secret=SECRET)


def bad_signature(scene):
    scene.deliver(EVENT, secret=SECRET)


def stale(scene):
    request = signed(scene.app.source("grant"), EVENT, at=now() - timedelta(hours=1))
    scene.app.post(request._replace(received_at=now()))


def rejected(scene):
    scene.deliver(award(None, id=ID, rev=1, amount=100))
    scene.do_by_hand = lambda: scene.describe(GRANT + 'event.sequence = "rev"')


def too_large(scene):
    scene.deliver(award(id=ID, pad="x" * MAX_BODY_BYTES))


def not_kept(scene):
    scene.patch.setenv("WEBHOOK_HOURLY_BUDGET_REQUESTS", "0")
    wiring.forget()
    scene.deliver(EVENT, secret=SECRET)


def throttled(scene):
    scene.app.stack.notices.add(Notice(NoticeKind.THROTTLED, "", now() - timedelta(minutes=5), detail=iso(now())))


def expired(scene):
    scene.deliver(EVENT, secret=SECRET)
    scene.app.local.pump.monitor()
    (listed,) = scene.app.stack.dead_letters.listing()
    scene.wait(days=31)
    scene.app.stack.dead_letters.bucket.delete(listed.key)


def differs(scene):
    scene.deliver(award(id=ID, amount=5000), EVENT)


def restarted(scene):
    scene.deliver(award(7, created="2026-01-01T00:00:00Z"), EVENT)


def withheld(scene):
    scene.deliver(award(7, type="deadline_updated"), EVENT)


def money(scene):
    scene.deliver(award(id=ID, type="payment_made", amount=100))
    scene.do_by_hand = lambda: scene.describe(GRANT + "money.currency = \"'USD'\"")


def held(scene):
    """A real hold needs ids that are hashes, which would not suit the checks that every cause shares."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            admit.Admission, "_number_runs", lambda self, _: self._runs.update({0: Run(None, is_undone=True)})
        )
        scene.deliver(EVENT)


def gap(scene):
    scene.describe(GRANT + "order.consecutive = true")
    scene.deliver(award(2), award(4))


def filtered(scene):
    scene.describe(GRANT + 'event.accept = ["awards.*"]')
    scene.deliver(EVENT)
    scene.do_by_hand = lambda: scene.describe(GRANT)


def silence(scene):
    scene.describe(GRANT + 'expect_every = "7d"')
    scene.deliver(award(1, created="2020-01-01T00:00:00Z"))
    scene.wait(days=8)


def overdue(scene):
    scene.app.send(EVENT)
    scene.wait(minutes=5)


def failed(scene):
    with scene.patch.context() as broken:
        broken.setattr(wiring.for_background().archive, "payload", lose)
        scene.deliver(EVENT)


def _give_up_on_the_message(scene):
    scene.app.send(EVENT)
    scene.app.local.pump.settle()
    for _ in range(11):
        scene.app.stack.queues.receive(scene.app.settings.events_queue_url, wait_seconds=0, hide_seconds=0)
        scene.wait(seconds=1)


def redrive(scene):
    _give_up_on_the_message(scene)
    scene.do_by_hand = scene.app.local.pump.sweep


def abandoned(scene):
    _give_up_on_the_message(scene)
    scene.app.local.pump.sweep()


def delayed(scene):
    scene.describe(f'[destinations.crm]\nurl = "{scene.crm.url}"\n{GRANT}to = "crm"')
    scene.crm.secret = scene.run("secret", "set", "--destination", "crm", "--generate", "--yes").out.strip()
    scene.crm.status = 500
    scene.deliver(EVENT)
    scene.wait(minutes=16)
    scene.app.events()
    scene.do_by_hand = lambda: setattr(scene.crm, "status", 204)


def undelivered(scene):
    delayed(scene)
    scene.wait(days=3)
    scene.app.events()


def alarm(scene):
    cloudwatch, name = scene.app.stack.aws.cloudwatch, "grant-webhook/backlog"
    metric = {"Namespace": "N", "MetricName": "m", "Statistic": "Sum", "Period": 60, "EvaluationPeriods": 1}
    cloudwatch.put_metric_alarm(AlarmName=name, Threshold=1, ComparisonOperator="GreaterThanThreshold", **metric)
    cloudwatch.set_alarm_state(AlarmName=name, StateValue="ALARM", StateReason="a test")
    scene.do_by_hand = lambda: cloudwatch.set_alarm_state(AlarmName=name, StateValue="OK", StateReason="mended")


def no_subscriber(scene):
    """The local stack needs none, so it is taken for a deployed one."""
    connect = Deployment.__init__

    def as_deployed(deployment, *arguments):
        connect(deployment, *arguments)
        deployment.is_local = False

    scene.patch.setattr(Deployment, "__init__", as_deployed)
    scene.deliver(EVENT)


# For each cause: how the true answer begins, and the event that the application must then hold for the award.
MENDED = {
    Cause.SECRET: ("", ID),
    Cause.BAD_SIGNATURE: ("If it has", ID),
    Cause.STALE: ("", ID),
    Cause.REJECTED: ("If sources.toml now reads them", ID),
    Cause.TOO_LARGE: ("", ID),
    Cause.NOT_KEPT: ("", ID),
    Cause.THROTTLED: ("With", ID),
    Cause.EXPIRED: ("If so", ID),
    Cause.DIFFERS: ("If it is", f"{ID}:"),
    Cause.RESTARTED: ("If the sender has started to count again", ID),
    Cause.WITHHELD: ("", "evt_AWD-7781_7"),
    Cause.MONEY: ("If the source's", ID),
    Cause.HELD: ("If they are changes", ID),
    Cause.GAP: ("With", "evt_AWD-7781_4"),
    Cause.FILTERED: ("If `event.accept`", ID),
    Cause.SILENCE: ("If it was off", ID),
    Cause.OVERDUE: ("", ID),
    Cause.FAILED: ("", ID),
    Cause.ABANDONED: ("", ID),
    Cause.REDRIVE: ("Once", ID),
    Cause.DELAYED: ("Once", ID),
    Cause.UNDELIVERED: ("Once", ID),
    Cause.ALARM: ("", None),
    Cause.NO_SUBSCRIBER: ("", ID),
}


@pytest.mark.parametrize("cause", Cause)
def test_a_problems_commands_close_it_and_leave_the_application_right(scene, cause):
    answer, event_id = MENDED[cause]
    globals()[cause.name.lower()](scene)
    scene.follow(cause, answer)
    assert scene.problems() == {}
    assert (scene.state() or "none").startswith(event_id or "none")
    assert scene.amounts() == ["100"] * bool(event_id)


@pytest.mark.parametrize(
    ("cause", "answer", "event_id"),
    [
        (Cause.BAD_SIGNATURE, "If the sender did not send them", None),
        (Cause.REJECTED, "If the fault is the sender's", None),
        (Cause.EXPIRED, "If the sender did not send them", None),
        (Cause.DIFFERS, "If not", ID),
        (Cause.RESTARTED, "If it sent sequence 7 by mistake", ID),
        (Cause.RESTARTED, "If the event was only late", "evt_AWD-7781_7"),
        (Cause.HELD, "If the application has them", None),
        (Cause.GAP, "If the sender skipped", "evt_AWD-7781_4"),
        (Cause.SILENCE, "If it has had nothing to send", "evt_AWD-7781_1"),
    ],
)
def test_each_other_answer_closes_its_problem_too(scene, cause, answer, event_id):
    globals()[cause.name.lower()](scene)
    scene.follow(cause, answer)
    assert scene.problems() == {}
    assert (scene.state() or "none").startswith(event_id or "none")


@pytest.mark.parametrize("cause", Cause)
def test_the_runbook_leads_from_each_cause_to_a_section_that_explains_it(cause):
    (heading,) = re.findall(rf"(?m)^\|.*`{cause}`.*\| \[(.*)\]\(#", section(RUNBOOK, "## What needs attention"))
    assert f"`{cause}`" in section(RUNBOOK, f"## {heading}")


def _three_questions(scene):
    differs(scene)
    scene.deliver(award(1, created="2027-01-04T00:00:00Z"), award(999999, "AWD-7782"), award(1, "AWD-7782"))


@pytest.mark.parametrize(
    ("heading", "trouble"),
    [
        ("Replay dead letters", bad_signature),
        ("Import the sender's export", too_large),
        ("Say what happened", _three_questions),
        ("Send events", withheld),
        ("Mend a destination", undelivered),
        ("Dismiss", bad_signature),
    ],
)
def test_the_commands_of_a_section_mend_what_it_is_for(app, run, scene, heading, trouble):
    trouble(scene)
    assert scene.problems()
    scene.do_by_hand()
    results = follow(section(RUNBOOK, f"## {heading}"), run, app)
    assert {command: ran.err for command, ran in results.items() if ran.code} == {}
    assert scene.problems() == {}


def test_the_runbook_begins_with_the_list_and_one_problems_findings(app, run, scene):
    bad_signature(scene)
    status, shown = follow(section(RUNBOOK).split("\n## ")[0], run, app).values()
    assert status.code == 1
    assert "Events: evt_001" in status.out
    assert "AWD-7781" in shown.out
