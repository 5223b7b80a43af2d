"""The template, held to its promises and to the code."""

import json
import re
import tomllib

import pytest

from grant_webhook.aws.audit_log import METRICS, NAMESPACE
from grant_webhook.aws.settings import DEFAULT_STACK, Settings, variable_name
from grant_webhook.aws.template import Resolver, load_template
from grant_webhook.pipeline.dispatch import OVERDUE
from tests.deployment.project import run
from tests.support import ROOT, needs

SQS_DEDUPE_SECONDS = 300
NEW_ACCOUNT_CONCURRENCY = 10
# Counts for an hour, test events, and work of which a table holds the record.
NOT_RECORDS = {"Budgets", "DeliveriesQueue", "DoctorQueue", "WorkQueue"}
TEMPLATE = load_template()
RESOURCES = TEMPLATE["Resources"]
SAMCONFIG = tomllib.loads((ROOT / "samconfig.toml").read_text())


def resolver(template=TEMPLATE, stack=DEFAULT_STACK, **parameters):
    return Resolver(template, stack, "us-east-1", "123456789012", **parameters)


def as_deployed(config_env):
    overrides = SAMCONFIG[config_env]["deploy"]["parameters"].get("parameter_overrides", "").split()
    stack = SAMCONFIG[config_env]["global"]["parameters"]["stack_name"]
    return resolver(stack=stack, **dict(pair.split("=") for pair in overrides))


def properties(logical_id, stack=None):
    stack = stack or as_deployed("default")
    return stack.resolve(stack.template["Resources"][logical_id]["Properties"])


def of_kind(*kinds):
    found = [name for name, resource in RESOURCES.items() if resource["Type"].endswith(kinds)]
    assert found
    return found


def allowed(policy):
    """Each action of a policy, with its resource."""
    return {
        action: statement["Resource"]
        for statement in policy["PolicyDocument"]["Statement"]
        for action in (statement["Action"] if isinstance(statement["Action"], list) else [statement["Action"]])
    }


@pytest.mark.parametrize("table", of_kind("::Table"))
def test_no_table_needs_a_kms_key_which_can_fail_an_accounts_first_deploy(table):
    assert "SSESpecification" not in properties(table)  # DynamoDB then encrypts it under a key of its own.


@pytest.mark.parametrize("queue", of_kind("::Queue"))
def test_every_queue_is_encrypted(queue):
    assert properties(queue)["SqsManagedSseEnabled"]


@pytest.mark.parametrize("bucket", of_kind("::Bucket"))
def test_every_bucket_needs_tls(bucket):
    (denial,) = properties(f"{bucket}NeedsTls")["PolicyDocument"]["Statement"]
    assert denial["Effect"] == "Deny"
    assert denial["Condition"] == {"Bool": {"aws:SecureTransport": "false"}}


def test_deliveries_have_the_stacks_throttle_and_every_other_route_a_hard_one():
    api = properties("Api", resolver(RequestsPerSecond=3, BurstRequests=8))
    assert api["DefaultRouteSettings"] == {"ThrottlingRateLimit": 3, "ThrottlingBurstLimit": 8}
    routes = {"{Method} {Path}".format(**one["Properties"]) for one in properties("ReceiveFunction")["Events"].values()}
    assert set(api["RouteSettings"]) == routes - {"POST /webhooks/{source}"}
    assert {one["ThrottlingRateLimit"] for one in api["RouteSettings"].values()} == {1}


def test_one_parameter_sets_the_lock_the_log_and_the_ids_lifetime():
    stack = resolver(RetentionDays=1096)
    lock = properties("Archive", stack)["ObjectLockConfiguration"]["Rule"]["DefaultRetention"]
    assert lock == {"Mode": "GOVERNANCE", "Days": 1096}
    assert properties("AuditLog", stack)["RetentionInDays"] == 1096
    assert Settings.from_outputs(stack.outputs()).id_lifetime_seconds == 1096 * 86400
    assert "LifecycleConfiguration" not in properties("Archive", stack)


def test_neither_deleting_nor_updating_the_default_stack_deletes_a_record():
    stack, stores = as_deployed("default"), of_kind("::Table", "::Bucket", "::Queue", "::LogGroup", "::Secret")
    records = {*stores, *of_kind("::BucketPolicy")} - NOT_RECORDS
    assert {name for name in RESOURCES if stack.is_retained(name)} == records
    assert {stack.resolve(RESOURCES[name]["UpdateReplacePolicy"]) for name in records} == {"Retain"}
    assert not stack.resources("AWS::CloudFormation::CustomResource")


def test_staging_locks_nothing_and_keeps_nothing():
    staging = as_deployed("staging")
    assert not any(map(staging.is_retained, RESOURCES))
    assert not [key for key in properties("Archive", staging) if key.startswith("ObjectLock")]
    assert properties("EmptyBuckets", staging)["Buckets"] == list(staging.resources("AWS::S3::Bucket"))


@pytest.mark.parametrize("writer", ["ReceiveFunction", "PublishFunction"])
def test_what_writes_to_stagings_buckets_is_deleted_before_they_are_emptied(writer):
    role, _ = RESOURCES[writer]["Properties"]["Role"]["Fn::GetAtt"]
    assert "${EmptyBuckets}" in json.dumps(RESOURCES[role])


def test_a_custom_domain_is_optional_and_becomes_the_funders_url():
    assert not resolver().resources("AWS::ApiGatewayV2::DomainName")
    stack = resolver(DomainName="hooks.example.org")
    assert stack.outputs()["WebhookUrl"] == "https://hooks.example.org/webhooks/grant"
    assert stack.resources("AWS::ApiGatewayV2::ApiMapping")


@pytest.mark.parametrize(
    ("function", "queue"), [("PublishFunction", "WorkQueue"), ("DeliverFunction", "DeliveriesQueue")]
)
def test_a_batch_stays_hidden_for_six_timeouts_as_lambda_advises(function, queue):
    assert properties(queue)["VisibilityTimeout"] >= 6 * properties(function)["Timeout"]


def test_work_is_retried_while_sqs_still_absorbs_a_resend():
    assert properties("WorkQueue")["VisibilityTimeout"] + properties("PublishFunction")["Timeout"] < SQS_DEDUPE_SECONDS


def test_the_reorder_window_outlasts_a_reply_and_ends_before_an_event_is_overdue():
    deadline = Settings._field_defaults["reply_deadline_seconds"]
    window = TEMPLATE["Parameters"]["ReorderWindowSeconds"]
    assert deadline < window["Default"]
    assert deadline < properties("ReceiveFunction")["Timeout"]
    assert window["MaxValue"] < OVERDUE.total_seconds()


def test_queue_triggers_leave_half_of_a_new_accounts_concurrency_to_the_rest():
    triggers = [trigger for name in of_kind("::Function") for trigger in properties(name).get("Events", {}).values()]
    caps = [one["Properties"]["ScalingConfig"]["MaximumConcurrency"] for one in triggers if one["Type"] == "SQS"]
    assert 0 < sum(caps) <= NEW_ACCOUNT_CONCURRENCY / 2


def test_the_example_consumer_takes_one_message_at_a_time_so_a_failing_one_has_no_batch_mates():
    consumer = load_template(ROOT / "examples/crm-consumer/template.yaml")["Resources"]["Consumer"]
    assert consumer["Properties"]["Events"]["Awards"]["Properties"]["BatchSize"] == 1


def test_a_sweep_ends_before_the_next_begins():
    dispatch = properties("DispatchFunction")
    minutes = re.fullmatch(r"rate\((\d+) minutes\)", dispatch["Events"]["Sweep"]["Properties"]["Schedule"])[1]
    assert dispatch["Timeout"] < int(minutes) * 60


def test_functions_and_commands_read_the_same_settings(monkeypatch):
    numbers = [name for name, rules in TEMPLATE["Parameters"].items() if rules["Type"] == "Number"]
    stack = resolver(**{name: 1000 + index for index, name in enumerate(numbers)})
    for name, value in stack.environment().items():
        monkeypatch.setenv(name, value)
    assert Settings.from_environment() == Settings.from_outputs(stack.outputs())
    others = set(stack.environment()) - set(map(variable_name, Settings._fields))
    assert others == {"WEBHOOK_LOCAL_ENDPOINT", "AWS_CA_BUNDLE"}


def test_the_templates_defaults_are_the_codes():
    settings = Settings.from_outputs(as_deployed("default").outputs())._asdict()
    assert settings.items() >= Settings._field_defaults.items() | {("stack", DEFAULT_STACK)}


def watched_by(alarm):
    """Each of our metrics that an alarm reads, with its dimensions."""
    for query in alarm.get("Metrics", [{"MetricStat": {"Metric": alarm}}]):
        if "MetricStat" in query:
            metric = query["MetricStat"]["Metric"]
            if not metric["Namespace"].startswith("AWS/"):
                yield metric["Namespace"], metric["MetricName"], {one["Name"] for one in metric["Dimensions"]}


def test_alarms_and_the_dashboard_watch_exactly_the_metrics_that_the_code_emits():
    watched = [metric for alarm in of_kind("::Alarm") for metric in watched_by(properties(alarm))]
    search = json.loads(properties("Dashboard")["DashboardBody"])["widgets"][0]["properties"]["metrics"][0][0]
    namespace, dimensions, name = re.search(r'\{(\w+),(.+?)\} MetricName="(\w+)"', search["expression"]).groups()
    watched.append((namespace, name, set(dimensions.split(","))))
    emitted = [(NAMESPACE, name, set(names)) for name, names in METRICS.items()]
    assert sorted(watched) == sorted(emitted)


@pytest.mark.parametrize("alarm", of_kind("::Alarm"))
def test_every_alarm_tells_someone(alarm):
    assert RESOURCES[alarm]["Properties"]["AlarmActions"] == [{"Ref": "AlarmTopic"}]


def test_the_tables_are_protected_only_when_asked_so_that_a_failed_first_deploy_can_roll_back():
    def protected(stack):
        return {name for name in of_kind("::Table") if properties(name, stack).get("DeletionProtectionEnabled")}

    assert protected(resolver()) == set()
    assert protected(resolver(ProtectTables="true")) == set(of_kind("::Table")) - NOT_RECORDS


def test_publish_is_updated_last_so_that_a_failed_upgrade_leaves_it_as_it_was(transformed):
    resources = transformed["Resources"]

    def needed_by(name, seen):
        words = re.findall(r'(?:"Ref": "|"Fn::GetAtt": \["|\$\{)(\w+)', json.dumps(resources[name]))
        for other in {*words, *resources[name].get("DependsOn", ())} & resources.keys() - seen:
            seen |= needed_by(other, seen | {other})
        return seen

    assert resources.keys() - needed_by("PublishFunction", set()) == {"PublishFunction", "PublishFunctionWork"}


def test_a_sources_own_queue_is_like_the_shared_one_and_its_consumer_sees_no_other_source():
    own = resolver(load_template(ROOT / "examples/source-queue.yaml"), "any", Source="donors", ArchiveBucket="archive")
    name = "grant-webhook-events-for-donors.fifo"
    assert properties("EventsQueue", own) == properties("EventsQueue") | {"QueueName": name}
    reach = set(allowed(properties("ConsumerPolicy", own)).values())
    assert reach == {f"arn:aws:sqs:us-east-1:123456789012:{name}", "arn:aws:s3:::archive/payloads/donors/*"}
    topic = f"arn:aws:sns:us-east-1:123456789012:{resolver().name('AlarmTopic')}"
    assert properties("ConsumerAlarm", own)["AlarmActions"] == [topic]


def test_the_manual_lists_every_parameter():
    listed = re.findall(r"`(\w+)`(?:,| \|)", (ROOT / "docs/stack.md").read_text())
    assert set(listed) >= set(TEMPLATE["Parameters"])


def test_checkov_finds_only_what_the_template_gives_a_reason_for():
    checkov = ROOT / ".venv/checkov/bin/checkov"
    needs(checkov.exists(), "checkov, which `make test` installs")
    files = ("--file", "template.yaml", "examples/source-queue.yaml")
    options = ("--framework", "cloudformation", "--skip-download", "--soft-fail", "--output", "json")
    report = json.loads(run(checkov, *files, *options, cwd=ROOT, CKV_SKIP_PACKAGE_UPDATE_CHECK="true").stdout)
    assert report["summary"]["parsing_errors"] == 0
    findings = {finding["check_id"] for finding in report["results"]["failed_checks"]}
    assert findings == set(TEMPLATE["Metadata"]["AcceptedCheckovFindings"])
