"""A dismissal is audited, and hides nothing that comes later."""

import re
import shlex
from datetime import timedelta

import pytest

from grant_webhook.attention.dismissals import dismissed
from grant_webhook.attention.problems import plan_dismiss
from grant_webhook.operations.errors import WrongCall
from grant_webhook.operations.plan import apply
from grant_webhook.records.audit_trail import audit_trail
from tests.support import award


def test_a_dismissal_is_in_the_events_audit_trail_with_its_reason_and_caller(desk):
    desk.deliver(award(id="gift"), award(id="gift", amount=1))
    desk.dismiss("grant/differs")
    assert desk.problems() == {}
    (step,) = (step for step in audit_trail(desk.deployment, "gift") if step.outcome == "DISMISSED")
    assert step.detail == "grant/differs: we asked the funder"
    assert step.caller.startswith("arn:aws:sts::")


def test_what_arrives_between_the_preview_and_the_dismissal_is_still_reported(app, desk):
    app.send(award(id="forged"), secret="a guess")
    plan = plan_dismiss(desk.deployment, "grant/bad-signature", "a forgery")
    app.send(award(id="real"), secret="their new secret")
    list(apply(desk.deployment, plan))
    assert desk.problems()["grant/bad-signature"].event_ids == ("real",)


def test_a_dead_letter_that_comes_after_a_dismissal_is_still_reported(app, desk):
    app.send(award(id="forged"), secret="a guess")
    desk.ahead = timedelta(hours=1)
    desk.dismiss("grant/bad-signature")
    app.send(award(id="real"), secret="their new secret")
    assert desk.problems()["grant/bad-signature"].event_ids == ("real",)


def test_a_later_version_is_reported_and_a_retry_of_the_dismissed_one_is_not(app, desk):
    desk.deliver(award(), award(amount=1))
    desk.dismiss("grant/differs")
    desk.monitor(hours=1)
    assert list(app.stack.notices.all()) == []
    desk.deliver(award(amount=1), award(amount=1, attempt=2))
    assert desk.problems() == {}
    desk.deliver(award(amount=2))
    assert desk.problems()["grant/differs"].count == 1


def test_a_dismissed_condition_is_reported_again_once_it_has_ended_and_come_back(app, desk):
    secrets, name = app.stack.aws.secretsmanager, app.stack.secrets.name("grant")
    secrets.put_secret_value(SecretId=name, SecretString=" ")
    desk.dismiss("grant/secret")
    assert desk.monitor() is None
    secrets.put_secret_value(SecretId=name, SecretString="sound")
    desk.monitor()
    secrets.put_secret_value(SecretId=name, SecretString=" ")
    assert list(desk.problems()) == ["grant/secret"]


def test_a_dismissal_needs_a_reason_and_cannot_be_made_in_advance(desk):
    with pytest.raises(WrongCall, match="Give a reason"):
        plan_dismiss(desk.deployment, "grant/gap", " ")
    assert plan_dismiss(desk.deployment, "grant/gap", "in advance").steps == ()


@pytest.mark.parametrize("typo", ["grant/gaps", "gap", "grant/alarm", "grnat/gap"])
def test_a_mistyped_id_is_not_taken_for_a_problem_that_has_closed(app, run, typo):
    assert run("problems", "dismiss", typo, "--reason", "none", "--yes").code


def test_each_gap_is_named_and_dismissed_alone_and_its_reason_is_kept_under_its_award(app, desk, run):
    desk.deliver(award(2, "A"), award(4, "A"), award(2, "B"), award(4, "B"), award(6, "A"), source="counted")
    problem = desk.problems()["counted/gap"]
    assert "3 gaps" in problem.sentence
    assert sorted(re.search(r"Missing: (.*?)\.", problem.sentence)[1].split(", ")) == ["3 (in 2 resources)", "5"]
    assert set(problem.resources) == {"A", "B"}

    assert run(*shlex.split(problem.remedies[-1].commands[0])[1:], "--yes").code == 0
    assert set(desk.problems()["counted/gap"].event_ids) == {"evt_B_4", "evt_A_6"}
    desk.monitor(days=30)
    for name in ("A", "evt_A_4"):
        (one,) = dismissed(app.stack, name, "counted")
        assert (one.problem_id, one.what, one.reason) == ("counted/gap", "3", "the sender skipped them")
        assert one.caller.startswith("arn:aws:sts::")
    assert dismissed(app.stack, "B") == dismissed(app.stack, "A", "grant") == []


def test_what_a_forgery_claims_is_not_kept_with_its_dismissal(app, desk):
    app.send(award(id="donor@example.org"), secret="a guess")
    desk.dismiss("grant/bad-signature")
    assert "donor@" not in str(app.stack.aws.call("dynamodb", "Scan", TableName=app.settings.notices_table))
