"""The template's policies for people allow their jobs, and stop the next person's."""

import json

import pytest

from grant_webhook.aws.connection import Aws, AwsError
from grant_webhook.aws.template import Resolver, load_template
from tests.iam import PLACE, covers, listed, need_of
from tests.support import award

POLICIES = Resolver(load_template(), "grant-webhook", *PLACE.split(":")).resources("AWS::IAM::ManagedPolicy")
JOBS = {
    "auditor": ["status", "audit one", "events list", "events show one", "events export out", "dead-letters list"],
    "operator": [
        "events replay one --yes",
        "events release AWD-7781 --mistake 99 --yes",
        "secret rotate grant --generate --yes",
        "dead-letters replay --allow-stale --yes",
        "dead-letters discard --source grant --yes",
    ],
    "eraser": ["events erase one --yes", "events erase --containing private --even-undelivered --yes"],
}


def allows(people, service, operation, request):
    need = need_of(service, operation, request)
    for person in people:
        for statement in POLICIES[f"grant-webhook-{person}policy"]["PolicyDocument"]["Statement"]:
            if "Condition" in statement and "IfNoneMatch" not in request:
                continue
            if any(
                covers((action, arn), need)
                for action in listed(statement["Action"])
                for arn in listed(statement["Resource"])
            ):
                return True
    return False


@pytest.mark.parametrize("rank", range(len(JOBS)), ids=JOBS)
def test_each_person_can_do_their_jobs_and_not_the_next_ones(app, run, monkeypatch, tmp_path, rank):
    paid = {"type": "payment_made", "amount": 5, "currency": "USD"}
    for body in (
        award(1, id="one", note="private", **paid),
        award(99, **paid),
        award(2),
        award(3, type="payment_made"),
    ):
        app.send(body)
        app.events()
    app.send(award(None), secret="wrong")
    app.send(json.dumps([{"action": "private"}, {}]).encode(), "donorbox")
    app.events()
    people, call = list(JOBS)[: rank + 1], Aws.call

    def enforced(self, service, operation, **request):
        if service != "sts" and not allows(people, service, operation, request):  # Anyone may ask who they are.
            raise AwsError(service, operation, "AccessDeniedException")
        return call(self, service, operation, **request)

    monkeypatch.chdir(tmp_path)
    before = app.items()
    with monkeypatch.context() as patched:
        patched.setattr(Aws, "call", enforced)
        for job in (job for person in list(JOBS)[rank + 1 :] for job in JOBS[person]):
            assert run(*job.split()).err.startswith("You may not call"), job
    assert app.items() == before

    for job in JOBS[people[-1]]:
        with monkeypatch.context() as patched:
            patched.setattr(Aws, "call", enforced)
            ran = run(*job.split())
        app.events()
        assert ran.out, ran.err
        assert "You may not" not in ran.err
