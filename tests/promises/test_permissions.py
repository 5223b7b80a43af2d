"""Each function's role allows every call that the function makes, and nothing else."""

from collections import defaultdict
from itertools import product

import pytest

from tests.iam import PLACE, Need, grants_in, needs_of
from tests.model.blueprint import blueprint
from tests.model.clock import HOUR
from tests.model.destinations import DOWN, WELL, DeliveringWorld
from tests.model.world import World
from tests.promises.deliveries import grant
from tests.promises.destinations import stories as delivering
from tests.promises.stories import STORIES, problems_that_the_monitor_mails_and_later_clears

FUNCTIONS = ("receive", "dispatch", "publish", "deliver", "monitor")


def a_request_that_is_missing_from_the_archive(world):
    world.post(grant(1, pad="x" * 400_000))
    world.cloud.archive.objects.clear()


def the_monitor_finds_a_destination_down(world):
    world.crm.behave(DOWN)
    world.post(grant(1))
    world.clock.sleep(2 * HOUR)
    world.monitor()
    world.crm.behave(WELL)


def needs_of_lambda_itself(function):
    """To write the function's log, and to poll its trigger."""
    plan = blueprint()
    for operation in ("CreateLogStream", "PutLogEvents"):
        yield from needs_of("logs", operation, {"logGroupName": plan.settings.audit_log_group})
    for event in plan.functions[function]["Events"].values():
        if event["Type"] == "DynamoDB":
            actions = ("DescribeStream", "GetRecords", "GetShardIterator")
            yield from (Need(f"dynamodb:{action}", event["Properties"]["Stream"]) for action in actions)
        elif event["Type"] == "SQS":
            actions = ("ReceiveMessage", "DeleteMessage", "GetQueueAttributes")
            yield from (Need(f"sqs:{action}", event["Properties"]["Queue"]) for action in actions)


@pytest.fixture(scope="module")
def needs():
    found = defaultdict(set, {function: set(needs_of_lambda_itself(function)) for function in FUNCTIONS})

    def take_note(call):
        if call.function in FUNCTIONS:
            found[call.function].update(needs_of(call.service, call.operation, call.request))
            # Without the right to list, S3 answers 403 for a missing key, and not 404.
            if call.operation == "GetObject" and call.request["Key"] not in world.cloud.archive.objects:
                found[call.function].add(Need("s3:ListBucket", f"arn:aws:s3:::{call.request['Bucket']}"))

    for kind, story in (
        *product([World], STORIES),
        (World, a_request_that_is_missing_from_the_archive),
        (World, problems_that_the_monitor_mails_and_later_clears),
        *product([DeliveringWorld], (*delivering.STORIES, delivering.an_event_goes_missing_from_the_archive)),
        (DeliveringWorld, the_monitor_finds_a_destination_down),
    ):
        with kind() as world:
            world.on_call.append(take_note)
            story(world)
            world.settle()
    return found


@pytest.mark.parametrize("function", FUNCTIONS)
def test_every_call_is_allowed(judge, needs, function):
    assert judge.denied(judge.of_function(function), needs[function]) == []


@pytest.mark.parametrize("function", FUNCTIONS)
def test_every_permission_is_used(judge, needs, function):
    unused = [grant["Action"] for grant in judge.unused(judge.of_function(function), needs[function])]
    # Lambda's guide lists this among a stream trigger's permissions.
    assert unused == ["dynamodb:ListStreams"] * (function == "dispatch")


@pytest.mark.parametrize("function", ["receive", "publish"])
def test_the_judge_notices_a_condition_that_is_inverted(judge, needs, function):
    inverted = {"Condition": {"Null": {"s3:if-none-match": "true"}}}
    statements = [one | inverted if "Condition" in one else one for one in judge.of_function(function)]
    assert {need.action for need in judge.denied(statements, needs[function])} == {"s3:PutObject"}


@pytest.mark.parametrize("function", FUNCTIONS)
def test_no_function_can_change_what_is_in_the_archive(judge, function):
    key = f"arn:aws:s3:::{blueprint().settings.archive_bucket}/events/grant/one"
    changes = [Need(f"s3:{action}", key) for action in ("PutObject", "DeleteObject", "DeleteObjectVersion")]
    assert judge.denied(judge.of_function(function), changes) == changes


@pytest.mark.parametrize("function", FUNCTIONS)
def test_a_wildcard_reaches_nothing_outside_the_stack_and_no_second_table_or_bucket(judge, function):
    plan = blueprint()
    stack = plan.settings.stack
    families = (
        *(f"arn:aws:s3:::{bucket}/" for bucket in plan.buckets),
        f"arn:aws:secretsmanager:{PLACE}:secret:{stack}/",
        f"arn:aws:secretsmanager:{PLACE}:secret:{stack}.destinations/",
        f"arn:aws:dynamodb:{PLACE}:table/{plan.settings.inbox_table}/index/",
        f"arn:aws:sqs:{PLACE}:{stack}-events-for-",
        f"arn:aws:logs:{PLACE}:log-group:{plan.settings.audit_log_group}:",
    )
    grants = grants_in(judge.of_function(function))
    narrowable = (grant["Resource"] for grant in grants if not grant["Action"].startswith("cloudwatch:"))
    assert [arn for arn in narrowable if "*" in arn and not arn.startswith(families)] == []


def test_only_deliver_can_read_a_destinations_secret(judge):
    name = World().cold_start("deliver").destination_secrets.name("crm")
    (need,) = needs_of("secretsmanager", "GetSecretValue", {"SecretId": name})
    assert [one for one in FUNCTIONS if judge.allows(judge.of_function(one), need)] == ["deliver"]
