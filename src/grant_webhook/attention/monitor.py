"""One scheduled run: it works out the list of problems, and mails what is due."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from functools import partial

from grant_webhook.attention.causes import Cause, Finding, Problem
from grant_webhook.attention.history import record_history
from grant_webhook.attention.inspection import Inspection
from grant_webhook.attention.problems import FINDERS, problems_among
from grant_webhook.aws.cloudwatch import Topic, gateway_counts
from grant_webhook.aws.monitor_records import Mailing
from grant_webhook.aws.notices import Notice, NoticeKind
from grant_webhook.events import audit
from grant_webhook.events.lifecycle import State
from grant_webhook.gate.times import EPOCH, iso
from grant_webhook.operations.deployment import Deployment, with_options
from grant_webhook.operations.errors import WrongCall
from grant_webhook.operations.plan import Effect, Plan, Step

_TIME_FOR_HISTORY = timedelta(minutes=5)  # A third of the function's timeout.
_PERIOD = timedelta(minutes=5)
_LOOK_BACK = timedelta(days=3)  # What is found is stored, so this need only outlast the monitor's own outage.

_QUIET_TIME = timedelta(days=1)  # After a mail about a source and cause, whatever happens.
_REMINDER = timedelta(days=7)
_EXPIRY_WARNING = timedelta(days=3)

_IDS_SHOWN = 10
# No mail program makes a link of this, and it cannot be an address or fake a line.
_PLAIN_ID = re.compile(r"[A-Za-z0-9_-]{1,80}(:[a-z0-9-]{1,20})?")
_FORGEABLE = (Cause.BAD_SIGNATURE, Cause.EXPIRED)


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
                        yield _fit_for_mail(finding)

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
    _send_mail(inspection, problems, is_whole=not errors)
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


def _fit_for_mail(finding: Finding) -> Finding:
    """A resource's id can be a person's, and a forger chooses the ids that it claims, so neither is mailed."""
    event_ids = () if finding.cause in _FORGEABLE else tuple(filter(_PLAIN_ID.fullmatch, finding.event_ids))
    return finding._replace(event_ids=event_ids, resources=())


def _send_mail(inspection: Inspection, found: list[Problem], *, is_whole: bool) -> None:
    """The mail goes before its record is stored, so a crash between them repeats a mail and loses none."""
    store, now = inspection.records.mailings, inspection.now
    before = {mailing.key: mailing for mailing in store.all()}
    after = {problem.id: _observed(before.get(problem.id), problem, now) for problem in found}
    due = [(why, problem) for problem in found if (why := _occasion(after[problem.id], problem, now))]
    # With no subscriber it stays due, so that the first one hears of everything.
    if due and inspection.topic and not inspection.reaches_nobody:
        inspection.topic.publish(*_mail(inspection.stack.settings.stack, inspection.stack.aws.region, due))
        for why, problem in due:
            audit.record(audit.Action.MAILED, problem.source, detail=f"{why}: {problem.id}")
            after[problem.id] = after[problem.id]._replace(has_news=False, sent_at=now)

    for key, mailing in before.items():
        if key in after or not is_whole:  # If a finder has failed, a problem that is missing may still be open.
            continue
        # A problem that clears and comes back within a day must still wait for its mail.
        if mailing.sent_at and now - mailing.sent_at < _QUIET_TIME:
            after[key] = mailing._replace(findings=0)
        else:
            store.remove(mailing)
    for key, mailing in after.items():
        if mailing != before.get(key):
            store.put(mailing)


def _observed(last: Mailing | None, problem: Problem, now: datetime) -> Mailing:
    """Bring a problem's record up to date. News stays news until it has been mailed."""
    if last is None or not last.findings:
        return Mailing(problem.id, now, problem.count, problem.latest, True, last.sent_at if last else None)
    is_later = bool(problem.latest and last.latest and problem.latest > last.latest)
    has_news = last.has_news or is_later or problem.count > last.findings
    return last._replace(findings=problem.count, latest=problem.latest, has_news=has_news)


def _occasion(mailing: Mailing, problem: Problem, now: datetime) -> str | None:
    """Why a mail is due now, or None if none is."""
    if mailing.sent_at and now - mailing.sent_at < _QUIET_TIME:
        return None
    if mailing.has_news or mailing.sent_at is None:
        return "New"
    if problem.expires_at and mailing.sent_at < problem.expires_at - _EXPIRY_WARNING <= now:
        return "Expiring"
    return "Reminder" if now - mailing.sent_at >= _REMINDER else None


def _mail(stack: str, region: str, due: list[tuple[str, Problem]]) -> tuple[str, str]:
    """The subject and the text of one mail about every problem that is due."""
    aim = partial(with_options, options=[f"--stack={stack}", f"--region={region}"])
    lines = [
        f"This is from the grant-webhook stack {stack}, in {region}, which receives your funders' webhooks.",
        "Run the commands below in the folder that it is deployed from, signed in to AWS with its operator policy.",
        "Each asks before it acts. Where one has a word in capitals, `grant-webhook status` prints it whole.",
    ]
    for why, problem in due:
        lines += ["", f"{why}: {problem.id}", *problem.lines(aim, _IDS_SHOWN)]
        if problem.since:
            lines.append(f"It has been open since {problem.since:%Y-%m-%d %H:%M} UTC.")
        lines.append(f"In the manual: docs/runbook.md, under {problem.cause}.")
    subject = f"{stack} needs attention: {', '.join(problem.id for _, problem in due)}"
    return subject, "\n".join(lines).encode("ascii", "backslashreplace").decode()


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
