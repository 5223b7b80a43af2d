"""Mails the problems that are due: when there is news, before a dead letter expires, and as a weekly reminder."""

import re
from datetime import datetime, timedelta
from functools import partial

from grant_webhook.attention.causes import Cause, Finding, Problem
from grant_webhook.attention.inspection import Inspection
from grant_webhook.aws.monitor_records import Mailing
from grant_webhook.events import audit
from grant_webhook.operations.deployment import with_options

_QUIET_TIME = timedelta(days=1)  # After a mail about a source and cause, whatever happens.
_REMINDER = timedelta(days=7)
_EXPIRY_WARNING = timedelta(days=3)

_IDS_SHOWN = 10
# No mail program makes a link of this, and it cannot be an address or fake a line.
_PLAIN_ID = re.compile(r"[A-Za-z0-9_-]{1,80}(:[a-z0-9-]{1,20})?")
_FORGEABLE = (Cause.BAD_SIGNATURE, Cause.EXPIRED)


def fit_for_mail(finding: Finding) -> Finding:
    """A resource's id can be a person's, and a forger chooses the ids that it claims, so neither is mailed."""
    event_ids = () if finding.cause in _FORGEABLE else tuple(filter(_PLAIN_ID.fullmatch, finding.event_ids))
    return finding._replace(event_ids=event_ids, resources=())


def send_mail(inspection: Inspection, found: list[Problem], *, is_whole: bool) -> None:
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
