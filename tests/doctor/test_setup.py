"""Each check of the stack's setup fails when its part is broken. `status` shares the comparison of releases."""

import socket
from datetime import timedelta

import pytest

from grant_webhook.deploy import drift as drift_module
from grant_webhook.deploy.drift import drift
from grant_webhook.doctor.check import Grade
from grant_webhook.doctor.setup import check_setup
from grant_webhook.gate.times import now
from tests.doctor.alarms import put_alarm

BACKLOG = "grant-webhook/backlog"


@pytest.fixture(autouse=True)
def _locked_archive(request, intercept):
    """The model cannot describe a bucket's lock."""
    if not request.node.get_closest_marker("moto"):
        rule = {"DefaultRetention": {"Mode": "GOVERNANCE", "Days": 2557}}
        intercept("GetObjectLockConfiguration", {"ObjectLockConfiguration": {"Rule": rule}})


def results(deployment, fire_alarm=False):
    return {result.check: result for result in check_setup(deployment, fire_alarm=fire_alarm)}


def assert_fails(deployment, check, words):
    result = results(deployment, fire_alarm=check == "test alarm")[check]
    assert result.grade is Grade.FAILED
    assert words in result.detail


def later(deployment, **span):
    deployment.stack.now = lambda: now() + timedelta(**span)


@pytest.mark.moto
def test_a_sound_stack_passes_every_check(deployed):
    others = {name: one.grade for name, one in results(deployed, True).items() if one.grade is not Grade.PASSED}
    assert others == {"destinations": Grade.NOT_CHECKED, "table protection": Grade.NOTED}
    assert drift(deployed) == []


def test_the_local_stack_says_what_it_lacks(deployment):
    unchecked = {name for name, one in results(deployment, True).items() if "local stack" in one.detail}
    assert unchecked == {"release", "table protection", "concurrency", "alarms", "subscribers", "test alarm"}
    assert drift(deployment) == []


def test_sources_that_were_edited_since_the_deploy(deployed, sources_file):
    sources_file.write_text('[sources.grant]\npreset = "stripe"\n\n[sources.new]\npreset = "grant"\n')
    assert drift(deployed) == [
        f"[sources.new] is in {sources_file}, but is not deployed.",
        f"[sources.donors] is deployed, but is not in {sources_file}.",
        f"[sources.grant] in {sources_file} differs from what is deployed.",
    ]
    assert_fails(deployed, "release", "sam build && sam deploy")


def test_comments_order_and_line_endings_are_no_difference(deployed, sources_file):
    text = "\ufeff# Ours\r\n[sources]\r\ndonors = {own_queue=true, preset='grant'}\r\ngrant.preset = 'grant'\r\n"
    sources_file.write_bytes(text.encode())
    assert drift(deployed) == []


@pytest.mark.parametrize(
    ("change", "words"), [({"version": "9.0.0"}, "runs grant-webhook 9.0.0"), ({"code": "0"}, "another commit")]
)
def test_another_release_is_deployed(deployed, sweep, change, words):
    sweep(**change)
    assert_fails(deployed, "release", words)


def test_a_sweep_during_a_deploy_is_not_taken_for_the_new_release(deployed, sweep, monkeypatch):
    monkeypatch.setattr(drift_module, "_DEPLOY_TIME", timedelta(minutes=3))
    sweep(version="0.0.1")
    assert results(deployed)["release"].grade is Grade.NOT_CHECKED
    assert "has yet to say" in drift(deployed)[0]


def test_a_schedule_that_has_stopped(deployed):
    later(deployed, minutes=12)
    assert_fails(deployed, "schedule", "EventBridge rule")


def test_a_stack_that_was_just_deployed_needs_no_sweep_yet(deployment):
    assert results(deployment)["schedule"].grade is Grade.NOT_CHECKED


@pytest.mark.parametrize(("queue", "remedy"), [("events-for-donors", "own-queue donors"), ("work", "deploy again")])
def test_a_queue_that_is_missing(app, deployment, queue, remedy):
    app.stack.aws.sqs.delete_queue(QueueUrl=app.settings.events_queue_url.replace("-events.", f"-{queue}."))
    assert_fails(deployment, "queues", remedy)


def test_a_secret_that_is_missing(app, deployment):
    app.stack.aws.secretsmanager.delete_secret(SecretId="grant-webhook/donors", ForceDeleteWithoutRecovery=True)
    assert_fails(deployment, "secrets", "secret set donors")


def test_secrets_that_the_caller_may_not_read_are_not_checked(deployment, intercept):
    intercept("GetSecretValue", "AccessDeniedException")
    assert results(deployment)["secrets"].grade is Grade.NOT_CHECKED


def test_a_destination_needs_a_secret_and_must_take_a_connection(deployment, sources_file, run):
    with socket.create_server(("127.0.0.1", 0)) as server:
        destination = f'[destinations.crm]\nurl = "http://127.0.0.1:{server.getsockname()[1]}/hooks"\n'
        sources_file.write_text(f'{destination}[sources.grant]\npreset = "grant"\nto = ["crm"]\n')
        assert_fails(deployment, "destinations", "secret set --destination crm")
        run("secret", "set", "--destination", "crm", "--generate", "--yes", "--local")
        assert results(deployment)["destinations"].grade is Grade.PASSED
    assert_fails(deployment, "destinations", "that the application is up")


def test_the_local_stack_does_not_check_a_destination_on_another_machine(deployment, sources_file):
    destination = '[destinations.crm]\nurl = "https://crm.invalid/hooks"\n'
    sources_file.write_text(f'{destination}[sources.grant]\npreset = "grant"\nto = ["crm"]\n')
    assert results(deployment)["destinations"].grade is Grade.NOT_CHECKED


def test_the_local_stack_checks_each_destination_that_it_can_reach(deployment, sources_file, run):
    destinations = '[destinations.crm]\nurl = "https://crm.invalid/hooks"\n[destinations.chat]\n'
    sources_file.write_text(f'{destinations}[sources.grant]\npreset = "grant"\nto = ["crm", "chat"]\n')
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/chat"
        run("secret", "set", "--destination", "chat", "--url", "--yes", "--local", stdin=url)
        result = results(deployment)["destinations"]
    assert (result.grade, result.detail.endswith(": chat.")) == (Grade.PASSED, True)


@pytest.mark.parametrize(("mode", "days"), [("GOVERNANCE", 1), ("COMPLIANCE", 2557)])
@pytest.mark.moto
def test_a_lock_that_was_changed(app, deployment, mode, days):
    lock = {"ObjectLockEnabled": "Enabled", "Rule": {"DefaultRetention": {"Mode": mode, "Days": days}}}
    app.stack.aws.s3.put_object_lock_configuration(Bucket=app.settings.archive_bucket, ObjectLockConfiguration=lock)
    assert_fails(deployment, "archive lock", f"are locked for {days} days in {mode} mode, and should be")


def test_no_lock_is_right_only_for_a_stack_that_keeps_nothing(deployment, intercept):
    intercept("GetObjectLockConfiguration", "ObjectLockConfigurationNotFoundError")
    assert_fails(deployment, "archive lock", "are not locked")
    deployment.outputs["KeepRecords"] = "false"
    assert results(deployment)["archive lock"].grade is Grade.PASSED


def test_a_new_accounts_concurrency_gets_advice_and_counts_each_shard(deployed, intercept):
    intercept("GetAccountSettings", {"AccountLimit": {"UnreservedConcurrentExecutions": 10}})
    grade, _, detail = results(deployed)["concurrency"]
    assert grade is Grade.NOTED
    assert "background work can take 10." in detail


@pytest.mark.parametrize(("setting", "grade"), [("false", Grade.NOTED), ("true", Grade.PASSED)])
def test_a_new_stack_is_led_to_protect_its_tables(deployed, setting, grade):
    deployed.description.parameters["ProtectTables"] = setting
    found, _, detail = results(deployed)["table protection"]
    assert (found, "ProtectTables=true" in detail) == (grade, grade is Grade.NOTED)


def test_a_time_zone_that_does_not_exist(deployment):
    deployment.stack.settings = deployment.stack.settings._replace(time_zone="America/New_Yrok")
    assert_fails(deployment, "time zone", "New_Yrok")


def test_an_alarm_that_is_missing(app, deployed):
    app.stack.aws.cloudwatch.delete_alarms(AlarmNames=[BACKLOG])
    assert_fails(deployed, "alarms", f"{BACKLOG} does not exist")


@pytest.mark.parametrize("change", [{"AlarmActions": []}, {"ActionsEnabled": False}])
def test_an_alarm_that_tells_nobody(app, deployed, change):
    put_alarm(app.stack.aws, BACKLOG, **{"AlarmActions": [deployed.outputs["AlarmTopicArn"]]} | change)
    assert_fails(deployed, "alarms", f"{BACKLOG} does not notify")


def test_an_alarm_whose_query_is_wrong(app, deployed, intercept):
    described = app.stack.aws.cloudwatch.describe_alarms(AlarmNamePrefix="grant-webhook/")
    described["MetricAlarms"][0] |= {"EvaluationState": "EVALUATION_ERROR", "StateReason": "bad query"}
    intercept("DescribeAlarms", described)
    assert_fails(deployed, "alarms", "cannot be evaluated (EVALUATION_ERROR, bad query)")


def test_an_alarm_with_no_data_fails_once_it_has_had_time(app, deployed):
    app.stack.aws.cloudwatch.set_alarm_state(AlarmName=BACKLOG, StateValue="INSUFFICIENT_DATA", StateReason="")
    assert results(deployed)["alarms"].grade is Grade.NOT_CHECKED
    later(deployed, hours=2)
    assert_fails(deployed, "alarms", "no data for over an hour")


@pytest.mark.parametrize(
    ("subscriptions", "remedy"),
    [
        ([], "Run `grant-webhook problems subscribe ADDRESS`"),
        ([{"Protocol": "email", "Endpoint": "a@example.org"}], "AWS sent to a@example.org."),
        ([{"Protocol": "https", "Endpoint": "https://example.org/token"}], "AWS sent to a subscriber by https."),
    ],
)
def test_a_topic_that_nobody_has_confirmed(deployed, intercept, subscriptions, remedy):
    pending = [one | {"SubscriptionArn": "PendingConfirmation"} for one in subscriptions]
    intercept("ListSubscriptionsByTopic", {"Subscriptions": pending})
    assert_fails(deployed, "subscribers", remedy)


def test_the_alarm_is_fired_only_on_request(app, deployed):
    results(deployed)
    assert app.stack.aws.cloudwatch.describe_alarms(AlarmNamePrefix=BACKLOG)["MetricAlarms"][0]["StateValue"] == "OK"
    results(deployed, fire_alarm=True)
    (alarm,) = app.stack.aws.cloudwatch.describe_alarms(AlarmNamePrefix=BACKLOG)["MetricAlarms"]
    assert alarm["StateValue"] == "ALARM"
    assert "This is a test" in alarm["StateReason"]


def test_an_alarm_that_cannot_be_fired(app, deployed):
    app.stack.aws.cloudwatch.delete_alarms(AlarmNames=[BACKLOG])
    assert_fails(deployed, "test alarm", "a part of the stack is missing")
