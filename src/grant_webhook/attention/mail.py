"""Decides when a problem is worth a mail, and writes it. Nothing here does I/O."""

import re
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from functools import partial

from grant_webhook.attention.causes import Cause, Finding, Problem
from grant_webhook.aws.monitor_records import Mailing
from grant_webhook.operations.deployment import with_options

QUIET_TIME = timedelta(days=1)  # After a mail about a source and cause, whatever happens.
_REMINDER = timedelta(days=7)
_EXPIRY_WARNING = timedelta(days=3)

_IDS_SHOWN = 10
# No mail program makes a link of this, and it cannot be an address or fake a line.
_PLAIN_ID = re.compile(r"[A-Za-z0-9_-]{1,80}(:[a-z0-9-]{1,20})?")
_FORGEABLE = (Cause.BAD_SIGNATURE, Cause.EXPIRED)


def observed(last: Mailing | None, problem: Problem, now: datetime) -> Mailing:
    """Bring a problem's record up to date. News stays news until it has been mailed."""
    if last is None or not last.findings:
        return Mailing(problem.id, now, problem.count, problem.latest, True, last.sent_at if last else None)
    is_later = bool(problem.latest and last.latest and problem.latest > last.latest)
    has_news = last.has_news or is_later or problem.count > last.findings
    return last._replace(findings=problem.count, latest=problem.latest, has_news=has_news)


def occasion(mailing: Mailing, problem: Problem, now: datetime) -> str | None:
    """Why a mail is due now, or None if none is."""
    if mailing.sent_at and now - mailing.sent_at < QUIET_TIME:
        return None
    if mailing.has_news or mailing.sent_at is None:
        return "New"
    if problem.expires_at and mailing.sent_at < problem.expires_at - _EXPIRY_WARNING <= now:
        return "Expiring"
    return "Reminder" if now - mailing.sent_at >= _REMINDER else None


def fit_for_mail(finding: Finding) -> Finding:
    """A resource's id can be a person's, and a forger chooses the ids that it claims, so neither is mailed."""
    event_ids = () if finding.cause in _FORGEABLE else tuple(filter(_PLAIN_ID.fullmatch, finding.event_ids))
    return finding._replace(event_ids=event_ids, resources=())


def mail(stack: str, region: str, due: list[tuple[str, Problem]]) -> tuple[str, str]:
    """The subject and the text of one mail about every problem that is due."""
    subject = f"{stack} needs attention: {', '.join(problem.id for _, problem in due)}"
    opening = (
        f"This is from the grant-webhook stack {stack}, in {region}, which receives your funders' webhooks.\n"
        "Run the commands below in the folder that it is deployed from, signed in to AWS with its operator policy.\n"
        "Each asks before it acts. Where one has a word in capitals, `grant-webhook status` prints it whole."
    )
    aimed = partial(with_options, options=[f"--stack={stack}", f"--region={region}"])
    text = "\n\n".join([opening, *("\n".join(_lines(why, problem, aimed)) for why, problem in due)])
    return subject, text.encode("ascii", "backslashreplace").decode()


def _lines(why: str, problem: Problem, aimed: Callable[[str], str]) -> Iterator[str]:
    yield f"{why}: {problem.id}"
    yield from problem.lines(aimed, _IDS_SHOWN)
    if problem.since:
        yield f"It has been open since {problem.since:%Y-%m-%d %H:%M} UTC."
    yield f"In the manual: docs/runbook.md, under {problem.cause}."
