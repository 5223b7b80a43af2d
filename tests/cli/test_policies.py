"""The template's policies for people allow their jobs, and stop the next person's."""

import json
import shlex
from importlib import import_module
from itertools import chain

import pytest

from grant_webhook.aws.connection import Aws, AwsError
from grant_webhook.cli.main import COMMANDS
from tests.iam import Need, needs_of
from tests.support import award

SOURCES = """
[destinations.crm]
url = "{url}"

[sources.grant]
preset = "grant"
to = ["queue", "crm"]

[sources.donorbox]
preset = "donorbox"

[sources.stripe]
preset = "stripe"
"""
STATEMENT = "id,Created date (UTC),Amount,Amount Refunded,Currency,Status\nch_1,2026-06-01 08:00,10.00,0,usd,Paid\n"
JOBS = {
    "auditor": [
        "status",
        "audit one",
        "events list",
        "events show one",
        "events diff one",
        "events skipped",
        "events export out",
        "dead-letters list",
        "dead-letters show {letter}",
        "problems list",
        "problems show {problem}",
        "secret list",
    ],
    "operator": [
        "events skip waits --to crm --reason test --yes",
        "problems dismiss {problem} --reason test --yes",
        "events amend one --yes",
        "events replay one --yes",
        "events replay evt_AWD-7781_99 --to crm --yes",
        "events release AWD-7781 --mistake 99 --yes",
        "events import stripe statement.csv --as-of 2026-07-01 --yes",
        "secret set donorbox --generate --yes",
        "secret set --destination crm --generate --yes",
        "secret rotate grant --generate --yes",
        "problems subscribe grants@example.org --yes",
        "dead-letters replay --allow-stale --yes",
        "dead-letters discard --source grant --yes",
    ],
    "eraser": [
        "events erase one --even-undelivered --yes",
        "events erase --containing private --even-undelivered --yes",
    ],
}
WITHOUT_A_STACK = {"bundle", "check", "demo", "dev", "init", "invoke", "presets", "template"}
FOR_WHOEVER_DEPLOYS = {"own-queue", "restore"}
# `doctor` has a test of its own. The others make only calls that a job above makes.
NOT_RUN = {"doctor", "console", "send", "verify", "events tail"}


@pytest.fixture
def sources_file(tmp_path, monkeypatch, crm):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "statement.csv").write_text(STATEMENT)
    (tmp_path / "sources.toml").write_text(SOURCES.format(url=crm.url))
    return tmp_path / "sources.toml"


@pytest.fixture
def jobs(app, crm):
    """Each person's commands, on a stack that has work for all of them."""
    paid = {"type": "payment_made", "amount": 5, "currency": "USD"}
    for body in (
        award(1, id="one", note="private", **paid),
        award(1, id="one", note="private, and changed", **paid),
        award(99, **paid),
        award(2),
        award(3, type="payment_made"),
    ):
        app.send(body)
        app.events()
    app.send(award(None), secret="wrong")
    app.send(json.dumps([{"action": "private"}, {}]).encode(), "donorbox")
    app.events()
    crm.status = 503
    app.send(award(1, "AWD-2", id="waits"))
    app.events()
    problem = next(one.id for one in app.problems().values() if one.source == "donorbox")
    names = {"problem": problem, "letter": next(app.stack.dead_letters.listing()).id}
    return {person: [shlex.split(job.format(**names)) for job in lines] for person, lines in JOBS.items()}


@pytest.fixture
def run_as(judge, run, monkeypatch):
    """Runs a command with these people's policies, and gives the calls that were denied too."""

    def run_as(people, job):
        call, denied = Aws.call, []

        def enforced(aws, service, operation, **request):
            if refused := judge.denied(judge.of_people(*people), needs_of(service, operation, request)):
                denied.extend(refused)
                raise AwsError(service, operation, "AccessDeniedException")
            return call(aws, service, operation, **request)

        with monkeypatch.context() as patched:
            patched.setattr(Aws, "call", enforced)
            return run(*job), denied

    return run_as


@pytest.mark.parametrize("rank", range(len(JOBS)), ids=JOBS)
def test_each_person_can_do_their_jobs_and_not_the_next_ones(app, jobs, run_as, rank):
    people, above = list(JOBS)[: rank + 1], list(JOBS)[rank + 1 :]
    before = app.items()
    for job in (job for person in above for job in jobs[person]):
        assert run_as(people, job)[0].err.startswith("You may not call"), job
    assert app.items() == before

    for job in jobs[people[-1]]:
        ran, denied = run_as(people, job)
        app.events()
        assert ran.code == 0 or ran.out, (job, ran.err)  # A negative answer, such as a problem, exits with 1.
        # An auditor's `status` tries the secrets, and does without them.
        assert {need.action for need in denied} <= ({"secretsmanager:GetSecretValue"} if rank == 0 else set()), job


def test_every_command_is_somebodys_job():
    names = set()
    for name, (module, _) in COMMANDS.items():
        command = getattr(import_module(f"grant_webhook.cli.{module}"), name.replace("-", "_"))
        verbs = [""] if callable(command) else [one.__name__.partition("_")[0] for one in chain(*command.values())]
        names |= {f"{name} {verb}".strip() for verb in verbs}
    run = {name for name in names for job in chain(*JOBS.values()) if f"{job} ".startswith(f"{name} ")}
    assert names - run == WITHOUT_A_STACK | FOR_WHOEVER_DEPLOYS | NOT_RUN


ARCHIVED = "arn:aws:s3:::grant-webhook-archive/events/grant/one"
SEALED = "arn:aws:s3:::grant-webhook-deadletterstore/sealed/grant/one"
EVERYONE = ("auditor", "operator", "eraser")


@pytest.mark.parametrize(
    ("people", "need", "is_allowed"),
    [
        (["auditor"], Need("s3:GetObjectVersion", ARCHIVED), True),
        (["auditor"], Need("s3:GetObject", SEALED), False),
        (["operator"], Need("s3:GetObject", SEALED), True),
        (["auditor"], *needs_of("secretsmanager", "GetSecretValue", {"SecretId": "grant-webhook/grant"}), False),
        (["operator"], Need("s3:PutObject", ARCHIVED), False),
        (["operator"], Need("s3:DeleteObject", ARCHIVED), False),
        (["operator"], Need("s3:BypassGovernanceRetention", ARCHIVED), False),
        (["consumer"], Need("s3:GetObject", ARCHIVED), False),
        (["consumer"], Need("s3:ListBucket", ARCHIVED.partition("/")[0]), False),
        (EVERYONE, Need("s3:GetObject", ARCHIVED, (("aws:SecureTransport", "false"),)), False),
        (EVERYONE, *needs_of("dynamodb", "DeleteItem", {"TableName": "grant-webhook-inbox"}), False),
        (EVERYONE, *needs_of("secretsmanager", "GetSecretValue", {"SecretId": "another-stack/grant"}), False),
        (EVERYONE, *needs_of("secretsmanager", "DeleteSecret", {"SecretId": "grant-webhook/grant"}), False),
        (EVERYONE, *needs_of("sqs", "SendMessage", {"QueueUrl": "grant-webhook-events.fifo"}), False),
    ],
    ids=str,
)
def test_what_the_manual_says_of_each_policy(judge, people, need, is_allowed):
    assert judge.allows(judge.of_people(*people), need) == is_allowed


def test_the_operator_can_subscribe_a_mailbox_and_nothing_else(judge):
    def may_subscribe(protocol):
        request = {"TopicArn": "arn:aws:sns:us-east-1:123456789012:grant-webhook-alarms", "Protocol": protocol}
        return not judge.denied(judge.of_people("operator"), needs_of("sns", "Subscribe", request))

    assert [protocol for protocol in ("email", "https", "sms", "sqs") if may_subscribe(protocol)] == ["email"]


@pytest.mark.parametrize("command", ["own-queue grant --yes", "restore --yes"])
def test_a_command_that_creates_a_stack_asks_for_the_rights_to_deploy(app, run, monkeypatch, command):
    call = Aws.call

    def denying(aws, service, operation, **request):
        if operation == "CreateStack" or command.startswith("restore"):
            raise AwsError(service, operation, "AccessDenied")
        return call(aws, service, operation, **request)

    monkeypatch.setattr(Aws, "call", denying)
    assert "the rights that `sam deploy` needs" in run(*command.split()).err
