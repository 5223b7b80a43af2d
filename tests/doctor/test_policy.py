"""The operator's policy allows each call that `doctor` makes, and has no statement for it that it does not need."""

import pytest

from grant_webhook.aws.connection import Aws
from grant_webhook.operations.deployment import DeploymentOptions
from tests.iam import needs_of


@pytest.mark.usefixtures("gateway")
@pytest.mark.moto
def test_the_operators_policy_fits_doctor(judge, deployed, run, monkeypatch):
    needs, call = set(), Aws.call

    def recorded(aws, service, operation, **request):
        if aws is deployed.stack.aws:
            needs.update(needs_of(service, operation, request))
        return call(aws, service, operation, **request)

    monkeypatch.setattr(Aws, "call", recorded)
    monkeypatch.setattr(DeploymentOptions, "connect", lambda *_: deployed)
    assert run("doctor", "--yes", "--fire-alarm").code == 0

    statements = judge.of_people("auditor", "operator")
    assert judge.denied(statements, needs) == []
    assert judge.unused([one for one in statements if one.get("Sid", "").startswith("Doctor")], needs) == []
