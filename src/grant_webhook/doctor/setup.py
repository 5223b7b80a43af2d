"""Checks of how the stack is set up, against its template. They change nothing, but for the alarm's test."""

from collections.abc import Iterator
from datetime import timedelta
from functools import cached_property
from typing import Any

from grant_webhook.aws.cloudwatch import AlarmSetup, Topic, alarm_setups, fire_alarm
from grant_webhook.aws.notices import TWO_SWEEPS
from grant_webhook.aws.stack import account_of, unreserved_concurrency
from grant_webhook.aws.template import Resolver, load_template
from grant_webhook.connecting.secrets import secret_state
from grant_webhook.delivery.endpoint import out_of_reach, trouble_with
from grant_webhook.deploy.drift import NOT_KNOWN_YET, compare
from grant_webhook.doctor.check import REPAIR, CheckResult, NotChecked, Noted, run_checks
from grant_webhook.operations.deployment import Deployment
from grant_webhook.operations.errors import Failure
from grant_webhook.words import plural

_FIRST_SWEEP = timedelta(minutes=8)  # A deploy, and one interval.
_FIRST_EVALUATION = timedelta(hours=1)
_ROOM_FOR_REPLIES = 2
_STREAM_SHARDS = 4  # Of a new table. Lambda runs an instance for each.


def check_setup(deployment: Deployment, *, fire_alarm: bool) -> Iterator[CheckResult]:
    return run_checks(_Checks(deployment, may_fire_alarm=fire_alarm))


class _Checks:
    def __init__(self, deployment: Deployment, *, may_fire_alarm: bool) -> None:
        self._deployment = deployment
        self._stack = deployment.stack
        self._may_fire_alarm = may_fire_alarm

    def release(self) -> str:
        self._needs_aws("build")
        differences = compare(self._deployment)
        if differences is None:
            raise NotChecked(NOT_KNOWN_YET)
        if differences:
            raise Failure(f"{' '.join(differences)} If what is at hand is right, run `sam build && sam deploy`.")
        return f"The stack runs the package{' and the sources' if self._deployment.described else ''} at hand."

    def schedule(self) -> str:
        now = self._stack.now()
        if (sweep := self._stack.notices.last_sweep()) and now - sweep.at < TWO_SWEEPS:
            return f"The last sweep was at {sweep.at:%H:%M:%S} UTC."
        if now - self._deployment.description.deployed_at < _FIRST_SWEEP:
            raise NotChecked("The stack was only just deployed, and its first sweep is not yet overdue.")
        raise Failure(
            "The last two sweeps did not run, or did not finish. "
            "Check that the dispatch function's EventBridge rule is enabled, and read the audit log."
        )

    def queues(self) -> str:
        folder = self._stack.settings.events_queue_url.rpartition("/")[0]
        remedies = {f"{folder}/{name}": REPAIR for name in self._template.resources("AWS::SQS::Queue")}
        for name, source in self._deployment.described.items():
            if source.own_queue:
                remedies[self._stack.queues.own_queue_url(name)] = f"Run `grant-webhook own-queue {name}`."
        if missing := [url for url in remedies if not self._stack.queues.exists(url)]:
            raise Failure(" ".join(f"There is no queue {url.rpartition('/')[2]}. {remedies[url]}" for url in missing))
        return f"All {len(remedies)} exist."

    def secrets(self) -> str:
        if not (sources := self._deployment.described.values()):
            raise NotChecked("There is no sources.toml at hand to name the sources.")
        states = [secret_state(self._stack, source) for source in sources]
        if unusable := [one for one in states if one.state in ("not set", "unusable")]:
            told = (f"{one.owner}: {one.detail}. Run `grant-webhook secret set {one.owner}`." for one in unusable)
            raise Failure(" ".join(told))
        if any(one.state == "no access" for one in states):
            raise NotChecked("You may not read the secrets: ask for the stack's operator policy.")
        return f"Usable for {plural(len(states), 'source')}."

    def destinations(self) -> str:
        if not (destinations := self._deployment.destinations):
            raise NotChecked("No sources.toml at hand names a destination.")
        is_local, checked, told = self._deployment.is_local, list[str](), list[str]()
        for name, destination in destinations.items():
            url = destination.url or self._stack.destination_secrets.read(name).url
            if not (is_local and out_of_reach(url, is_local=True)):
                checked.append(name)
                told += (f"{name}: {trouble}." for trouble in trouble_with(self._stack, destination, is_local=is_local))
        if told:
            raise Failure(" ".join(told))
        if not checked:
            raise NotChecked("The local stack posts only to localhost: use `grant-webhook dev --forward-to URL`.")
        return f"Each of these has a usable secret, and takes a connection from this machine: {', '.join(checked)}."

    def archive_lock(self) -> str:
        keeps_records = self._deployment.outputs["KeepRecords"] == "true"
        wanted = ("GOVERNANCE", self._stack.settings.retention_days) if keeps_records else None
        if (found := self._stack.archive.bucket.object_lock()) != wanted:
            raise Failure(f"New objects are {_locked(found)}, and should be {_locked(wanted)}. {REPAIR}")
        return f"New objects are {_locked(found)}, as configured."

    def table_protection(self) -> str:
        self._needs_aws("deletion protection")
        if self._deployment.outputs["KeepRecords"] != "true":
            raise NotChecked("This stack keeps no records.")
        if self._deployment.description.parameters.get("ProtectTables") != "true":
            raise Noted(
                "An administrator could delete the tables by mistake. To prevent that, add ProtectTables=true to "
                "parameter_overrides in samconfig.toml, and run `sam deploy`."
            )
        return "The stack is deployed with its tables protected from deletion."

    def time_zone(self) -> str:
        return f"Dates are those of {self._deployment.zone}."

    def concurrency(self) -> str:
        self._needs_aws("Lambda")
        functions = self._template.resources("AWS::Serverless::Function").values()
        triggers = (trigger for function in functions for trigger in function.get("Events", {}).values())
        background = sum(map(_most_instances, triggers))
        available = unreserved_concurrency(self._stack.aws)
        seen = f"The account can run {available} functions at once, and background work can take {background}."
        if available < background + _ROOM_FOR_REPLIES:
            raise Noted(
                f"{seen} That serves ordinary traffic, but in a burst some senders may get 503. "
                'Ask for more "Concurrent executions" in Service Quotas.'
            )
        return seen

    def alarms(self) -> str:
        self._needs_aws("alarms")
        found, expected = alarm_setups(self._stack), self._template.resources("AWS::CloudWatch::Alarm")
        names = sorted({*found, *(alarm["AlarmName"] for alarm in expected.values())})
        if faults := [f"{name} {fault}." for name in names if (fault := self._alarm_fault(found.get(name)))]:
            raise Failure(f"{' '.join(faults)} {REPAIR}")
        if waiting := [name for name, alarm in found.items() if alarm.without_data_since]:
            raise NotChecked(f"CloudWatch has yet to evaluate {', '.join(waiting)}. Run this again in an hour.")
        return f"All {len(names)} are evaluated, and notify the alarm topic."

    def subscribers(self) -> str:
        self._needs_aws("alarms")
        found = Topic(self._stack.aws, self._deployment.outputs["AlarmTopicArn"]).subscribers()
        if confirmed := [name for name, has_confirmed in found.items() if has_confirmed]:
            return f"Alarms reach {', '.join(confirmed)}."
        address = self._deployment.description.parameters.get("AlarmEmail") or "ADDRESS"
        again = f"`grant-webhook problems subscribe {address}`"
        if found:
            raise Failure(
                f"Alarms reach nobody. Follow the link that AWS sent to {', '.join(found)}. "
                f"It lasts two days, and {again} sends another."
            )
        raise Failure(f"Alarms reach nobody. Run {again}, and follow the link that AWS sends.")

    def test_alarm(self) -> str:
        if not self._may_fire_alarm:
            raise NotChecked("Pass --fire-alarm to have a test alarm mailed.")
        self._needs_aws("alarms")
        name = self._template.resolve(self._template.template["Resources"]["BacklogAlarm"]["Properties"]["AlarmName"])
        fire_alarm(self._stack, name, "This is a test by `grant-webhook doctor`. Nothing is wrong.")
        return f"Fired {name}. Only you can check the rest: its mail should come within minutes."

    def _alarm_fault(self, alarm: AlarmSetup | None) -> str | None:
        if alarm is None:
            return "does not exist"
        if self._deployment.outputs["AlarmTopicArn"] not in alarm.tells:
            return "does not notify the alarm topic"
        if alarm.fault:
            return f"cannot be evaluated ({alarm.fault})"
        if alarm.without_data_since and self._stack.now() - alarm.without_data_since > _FIRST_EVALUATION:
            return "has had no data for over an hour"
        return None

    def _needs_aws(self, feature: str) -> None:
        if self._deployment.is_local:
            raise NotChecked(f"The local stack has no {feature}.")

    @cached_property
    def _template(self) -> Resolver:
        """What this stack should hold, given its parameters."""
        place = self._stack.aws.region, account_of(self._deployment.caller)
        return Resolver(load_template(), self._stack.settings.stack, *place, **self._deployment.description.parameters)


def _most_instances(trigger: dict[str, Any]) -> int:
    if trigger["Type"] == "SQS":
        return int(trigger["Properties"]["ScalingConfig"]["MaximumConcurrency"])
    return {"DynamoDB": _STREAM_SHARDS, "Schedule": 1, "HttpApi": 0}[trigger["Type"]]


def _locked(lock: tuple[str, int] | None) -> str:
    return f"locked for {lock[1]} days in {lock[0]} mode" if lock else "not locked"
