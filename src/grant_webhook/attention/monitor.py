"""One scheduled run: it works out the list of problems, and mails what is due."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from grant_webhook.attention.causes import Finding
from grant_webhook.attention.history import record_history
from grant_webhook.attention.inspection import Inspection
from grant_webhook.attention.mail import fit_for_mail, send_mail
from grant_webhook.attention.problems import FINDERS, problems_among
from grant_webhook.aws.cloudwatch import Topic, gateway_counts
from grant_webhook.aws.notices import Notice, NoticeKind
from grant_webhook.events import audit
from grant_webhook.events.lifecycle import State
from grant_webhook.gate.times import EPOCH, iso
from grant_webhook.operations.deployment import Deployment
from grant_webhook.operations.errors import WrongCall
from grant_webhook.operations.plan import Effect, Plan, Step

_TIME_FOR_HISTORY = timedelta(minutes=5)  # A third of the function's timeout.
_PERIOD = timedelta(minutes=5)
_LOOK_BACK = timedelta(days=3)  # What is found is stored, so this need only outlast the monitor's own outage.


def monitor(deployment: Deployment) -> None:
    """An error in one part is raised only after the mail about the others has gone. An alarm then tells of it."""
    stack, errors = deployment.stack, list[Exception]()
    conditions: set[tuple[str, str]] = set()  # Those that hold now, dismissed or not.

    @contextmanager
    def deferring_errors() -> Iterator[None]:
        try:
            yield
        except Exception as error:  # noqa: BLE001 - it is raised below
            errors.append(error)

    def found() -> Iterator[Finding]:
        for finder in FINDERS:
            with deferring_errors():
                for finding in finder(inspection):
                    if finding.at is None:
                        conditions.add((finding.problem_id, finding.key))
                    if not inspection.dismissals.cover(finding):
                        yield fit_for_mail(finding)

    with deferring_errors():
        record_history(stack, stack.now() + _TIME_FOR_HISTORY)
    inspection = Inspection(deployment, tidies=True)
    with deferring_errors():
        _note_throttling(inspection)
    with deferring_errors():
        for name in inspection.described:  # This spares `status` a query of each shard.
            if at := inspection.newest(name, State.QUEUED):
                inspection.remember(f"accepted/{name}", at)
    problems = problems_among(inspection, found())
    send_mail(inspection, problems, is_whole=not errors)
    if errors:
        raise errors[0]
    for one in inspection.dismissals.all:  # One lapses with its condition, so that the next time is reported.
        if one.is_of_a_condition and conditions.isdisjoint((one.problem_id, key) for key in one.findings):
            inspection.dismissals.store.remove(one)
    audit.record(audit.Action.MONITORED, None, open=[problem.id for problem in problems])


def _note_throttling(inspection: Inspection) -> None:
    """An HTTP API has no metric for 429, and the function never hears of one. AWS may also leave it out of the others.

    A 4xx that the function did not give is a 429 or a scanner's 404. A 429 comes only after a burst has got in.
    """
    stack, outputs = inspection.stack, inspection.deployment.outputs
    if inspection.deployment.is_local or "ApiId" not in outputs:
        return
    end = EPOCH + ((inspection.now - EPOCH) // _PERIOD - 1) * _PERIOD  # The metrics of the last period may be partial.
    counts = gateway_counts(stack, outputs["ApiId"], outputs["ReceiveFunctionName"], end - _LOOK_BACK, end, _PERIOD)
    for at, count in counts.items():
        got_in = count.invocations + (before.invocations if (before := counts.get(at - _PERIOD)) else 0)
        # AWS treats a throttle's limits as targets, so half a burst is enough.
        if count.client_errors and count.requests > count.invocations and 2 * got_in >= int(outputs["BurstRequests"]):
            stack.notices.add(Notice(NoticeKind.THROTTLED, "", at, detail=iso(at + _PERIOD)))


def plan_subscribe(deployment: Deployment, address: str) -> Plan:
    """CloudFormation does not make a subscription again once it has lapsed, so a deploy cannot do this."""
    if not re.fullmatch(r"[^@\s]+@[^@\s]+", address):
        raise WrongCall(f"{address!r} is not an email address.")
    steps = [Step(Effect.SENT, detail=f"a link to {address}")]

    def run() -> Iterator[Step]:
        Topic(deployment.stack.aws, deployment.outputs["AlarmTopicArn"]).subscribe(address)
        yield from steps

    summary = f"Subscribe {address} to alarms and mail. They begin once the link that AWS sends has been followed."
    return Plan("problems subscribe", summary, steps, run)
