"""The stack within the limits that Lambda, the gateway and SQS put on a new account."""

import json
from collections import deque

import pytest

from grant_webhook.aws.template import load_template
from grant_webhook.gate.limits import MAX_BODY_BYTES
from tests.model.clock import DAY, HOUR, MINUTE
from tests.model.triggers import STREAM_SHARDS, QueuePoller
from tests.model.weather import Outage
from tests.model.world import ACCOUNT_CONCURRENCY, Ending, World
from tests.promises.deliveries import grant
from tests.promises.evidence import Evidence
from tests.promises.promises import breaches, the_reply_has_room
from tests.promises.runbook import replay_events
from tests.promises.stories import deliver
from tests.support import ROOT

AS_JSON = (("content-type", "application/json"),)
AS_BYTES = (("content-type", "application/octet-stream"),)


class RateLimited(World):
    """Lambda also allows only ten invocations a second for each unit of the account's concurrency."""

    def __init__(self):
        super().__init__()
        self._starts = deque([-1] * 10 * ACCOUNT_CONCURRENCY, maxlen=10 * ACCOUNT_CONCURRENCY)

    def invoke(self, function, handler, *arguments):
        while self.clock.seconds - self._starts[0] < 1:
            if function == "receive":
                return Ending(False, {"statusCode": 503})
            self.clock.sleep(1)
        self._starts.append(self.clock.seconds)
        return super().invoke(function, handler, *arguments)


def at_a_steady_rate(events_a_second):
    with RateLimited() as world:
        for number in range(8 * events_a_second):
            world.clock.after(number / events_a_second, world.clock.spawn, world.post, grant(2, f"AWD-{number}"))
        world.clock.sleep(8)
        world.settle()
    accepted = sum(answer.status == 202 for answer in world.answers)
    assert len(world.messages()) == accepted
    return accepted / len(world.answers)


def test_a_new_account_takes_25_events_a_second_and_past_its_rate_refuses_some_and_loses_none():
    assert at_a_steady_rate(25) == 1
    assert at_a_steady_rate(80) < 1


def test_the_monitor_waits_for_the_first_deploy_and_fails_if_that_did():
    with World() as world:
        world.cloud.account.status = "CREATE_IN_PROGRESS"
        assert world.monitor().has_ended_well
        world.cloud.account.status = "CREATE_FAILED"
        assert not world.monitor().has_ended_well


def test_a_sweep_that_stops_sets_off_the_backlog_alarm_until_it_runs_again():
    with World() as world:
        alarm = world.blueprint.resolver.template["Resources"]["BacklogAlarm"]["Properties"]
        watched = alarm["Metrics"][1]["MetricStat"]
        metric = watched["Metric"]["MetricName"]

        def is_firing_after_a_run_of_the_monitor():
            world.log.clear()
            assert world.monitor().has_ended_well
            return any(line.get(metric, 0) > alarm["Threshold"] for line in world.log)

        assert not is_firing_after_a_run_of_the_monitor()
        world.clock.sleep(HOUR)
        assert not is_firing_after_a_run_of_the_monitor()
        world.weather.outages.append(Outage("sqs", end=world.clock.seconds + DAY))  # Each sweep reads a queue.
        world.clock.sleep(20 * MINUTE)
        world.weather.clear()
        assert is_firing_after_a_run_of_the_monitor()
        world.clock.sleep(6 * MINUTE)
        assert not is_firing_after_a_run_of_the_monitor()
    assert world.blueprint.trigger("monitor", "Check")["Schedule"] == "rate(30 minutes)"
    assert watched["Period"] > 30 * MINUTE  # Otherwise it would clear between two runs, and mail each time.


def test_what_was_found_while_nobody_had_confirmed_is_mailed_once_somebody_has():
    with World() as world:
        topic = world.cloud.topic
        topic.subscribers, topic.unconfirmed = [], topic.subscribers
        world.post(grant(1)._replace(secret="a guess"))
        world.monitor()
        topic.subscribe({"Endpoint": "grants@example.org"})
        assert topic.mail == []
        world.monitor()
    assert len(topic.mail) == 1


def during_a_replay(**parameters):
    with World(**parameters) as world:
        deliver(world, *(grant(1, f"AWD-{number}") for number in range(200)))
        world.weather.latency = lambda: 0.1
        before = len(world.answers)
        replay = world.look(replay_events(source="grant")).reply
        world.weather.outages.append(Outage("lambda", end=world.clock.seconds + 60))  # So that all is due at once.
        world.look(lambda _: list(replay.run()))
        while world.pending():
            world.post(grant(1))
            world.clock.sleep(0.2)
    return {answer.status for answer in world.answers[before:]}, list(the_reply_has_room(Evidence(world)))


def test_a_replay_of_many_resources_leaves_room_for_the_reply():
    statuses, found = during_a_replay()
    assert statuses == {200}
    assert not found


def test_without_its_cap_publish_would_leave_senders_with_503():
    statuses, found = during_a_replay(PublishConcurrency=1000)
    assert 503 in statuses
    assert found


def test_the_triggers_that_traffic_drives_leave_room_for_the_reply_and_one_scheduled_run():
    """Only the sweep and the monitor together can take the rest. docs/guarantees.md says so."""

    def most_at_once(event):
        match event["Type"]:
            case "SQS":
                return int(event["Properties"]["ScalingConfig"]["MaximumConcurrency"])
            case "DynamoDB":  # A new table has four partitions, and its stream has a shard for each.
                return STREAM_SHARDS * event["Properties"].get("ParallelizationFactor", 1)

    functions = World().blueprint.functions
    events = [event for name, one in functions.items() if name != "receive" for event in one.get("Events", {}).values()]
    driven = [event for event in events if event["Type"] != "Schedule"]
    assert sum(map(most_at_once, driven)) == ACCOUNT_CONCURRENCY - 2
    assert len(events) - len(driven) == 2


@pytest.mark.parametrize(
    ("pad", "size", "headers", "status"),
    [
        ("x", MAX_BODY_BYTES, AS_JSON, 202),
        ('"', MAX_BODY_BYTES, AS_BYTES, 202),
        ('"', 3_000_000, AS_JSON, 202),
        ('"', MAX_BODY_BYTES, AS_JSON, 413),
    ],
    ids=["plain text", "quotes in base64", "3 MB of quotes", "4 MB of quotes"],
)
def test_a_body_reaches_the_function_up_to_the_sizes_that_the_manual_states(pad, size, headers, status):
    room = size - len(grant(1, pad="").body)
    delivery = grant(1, pad=pad * (room // len(json.dumps(pad)[1:-1])))._replace(headers=headers)
    with World() as world:
        assert world.post(delivery) == status
        world.settle()
    assert bool(world.log) == (status == 202)
    assert breaches(world) == []


def abandoned_with_a_poisoned_first_event(**changed):
    """The example consumer's trigger, with a handler that always fails on sequence 1."""
    resources = load_template(ROOT / "examples/crm-consumer/template.yaml")["Resources"].values()
    (function,) = (one for one in resources if one["Type"] == "AWS::Serverless::Function")
    (trigger,) = function["Properties"]["Events"].values()

    def consume(event):
        """On a FIFO queue, what follows a failure in its group is not tried."""
        sequences = [json.loads(record["body"])["sequence"] for record in event["Records"]]
        failed = event["Records"][sequences.index(1) :] if 1 in sequences else []
        return Ending(True, {"batchItemFailures": [{"itemIdentifier": record["messageId"]} for record in failed]})

    with World() as world:
        deliver(world, grant(1), grant(2), grant(3))
        QueuePoller(world, world.cloud.events, trigger["Properties"] | changed, consume).poll()
        world.clock.sleep(HOUR)
    assert world.cloud.events.groups == {}
    return [name for name, state in world.states().items() if state == "abandoned"]


def test_a_message_that_the_example_consumer_always_fails_on_takes_no_other_to_the_redrive_queue():
    assert abandoned_with_a_poisoned_first_event() == ["evt_AWD-1_1"]
    assert len(abandoned_with_a_poisoned_first_event(BatchSize=10)) == 3
