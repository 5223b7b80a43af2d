"""The one list of what needs attention. `status`, the console and the monitor's mail all show it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import chain, islice

from grant_webhook.attention import conditions, destinations, notices, order, rejections
from grant_webhook.attention.causes import OF_THE_STACK, Cause, Finding, Problem, remedies_for
from grant_webhook.attention.inspection import Inspection
from grant_webhook.aws.connection import in_chunks, in_parallel
from grant_webhook.aws.monitor_records import Dismissal, Dismissed, MonitorRecords
from grant_webhook.events import audit
from grant_webhook.events.event import digest
from grant_webhook.gate.times import EPOCH
from grant_webhook.operations.deployment import Deployment
from grant_webhook.operations.errors import NotFound
from grant_webhook.operations.plan import Effect, Plan, Step, checked_reason
from grant_webhook.words import plural

FINDERS = (
    rejections.from_dead_letters,
    notices.from_notices,
    conditions.overdue_events,
    conditions.redrive_queue,
    destinations.missed_deliveries,
    conditions.unusable_secrets,
    conditions.silences,
    conditions.alarms,
    conditions.no_subscriber,
)
ADVICE = rejections.ADVICE | notices.ADVICE | order.ADVICE | destinations.ADVICE | conditions.ADVICE

_MAX_NAMES = 100
_MAX_DETAILS = 5
_MAX_SAMPLES = 6
_MAX_STEPS = 1000
_KEYS_A_RECORD = 5000


def open_problems(deployment: Deployment) -> list[Problem]:
    inspection = Inspection(deployment)
    return problems_among(inspection, open_findings(inspection))


def findings(deployment: Deployment, problem_id: str | None = None) -> Iterator[Finding]:
    """Every open finding, or those of one problem, in no order."""
    return (one for one in open_findings(Inspection(deployment)) if problem_id in (None, one.problem_id))


def problem_with_findings(deployment: Deployment, problem_id: str, limit: int) -> tuple[Problem | None, list[Finding]]:
    """One problem if it is open, and the first of its findings."""
    check_problem_id(deployment, problem_id)
    inspection = Inspection(deployment)
    found = (one for one in open_findings(inspection) if one.problem_id == problem_id)
    first = list(islice(found, limit))
    return next(iter(problems_among(inspection, chain(first, found))), None), first


def open_findings(inspection: Inspection) -> Iterator[Finding]:
    return (finding for finder in FINDERS for finding in finder(inspection) if not inspection.dismissals.cover(finding))


def problems_among(inspection: Inspection, found: Iterable[Finding]) -> list[Problem]:
    summaries = defaultdict[str, _Summary](_Summary)
    for finding in found:
        summaries[finding.problem_id].add(finding)
    problems = [summary.problem() for summary in summaries.values()]
    if not all(problem.since for problem in problems):  # Only the monitor can say when a condition began.
        first_seen = {one.key: one.open_since for one in inspection.records.mailings.all() if one.findings}
        problems = [problem._replace(since=problem.since or first_seen.get(problem.id)) for problem in problems]
    return sorted(problems, key=lambda problem: (problem.source or "", list(Cause).index(problem.cause)))


def check_problem_id(deployment: Deployment, problem_id: str) -> None:
    """A typo must not look like a problem that has been mended."""
    source, _, cause = problem_id.rpartition("/")
    if cause not in tuple(Cause) or bool(source) == (cause in OF_THE_STACK):
        raise NotFound(f"There is no such problem as {problem_id}. `problems list` names those that are open.")
    if source:
        deployment.check_has_had(source)


def plan_dismiss(deployment: Deployment, problem_id: str, reason: str, only: str | None = None) -> Plan:
    """Take a problem off the list without mending it, or `only` the findings with one key, event or resource."""
    check_problem_id(deployment, problem_id)
    reason = checked_reason(reason)
    found = [one for one in findings(deployment, problem_id) if only in (None, one.key, *one.event_ids, *one.resources)]
    if not found:  # The command before this one may have mended it.
        return Plan("problems dismiss", f"{problem_id} is not open{' for that name' if only else ''}.")
    stack, records, source = deployment.stack, MonitorRecords(deployment.stack), found[0].source
    steps = list(map(_dismissing, found[:_MAX_STEPS]))
    if more := len(found) - len(steps):
        steps.append(Step(Effect.DISMISSED, source, detail=f"{more:,} more"))

    def explain(finding: Finding) -> None:
        for name in finding.event_ids or [None]:
            audit.record(audit.Action.DISMISSED, source, name, detail=f"{problem_id}: {reason}")
        # What a rejected request claims may be a person's, and must go with that request.
        for name in () if finding.stored_at else (*finding.event_ids, *finding.resources):
            about = source, problem_id, finding.detail, reason, finding.event_id
            records.dismissed.put(Dismissed(f"{digest(name)}#{stack.new_id()}", stack.now(), deployment.caller, *about))

    def run() -> Iterator[Step]:
        for keys in in_chunks((finding.key for finding in found), _KEYS_A_RECORD):
            records.dismissals.put(Dismissal(stack.new_id(), problem_id, tuple(keys), None, found[0].at is None))
        list(in_parallel(explain, found[:_MAX_STEPS]))
        yield from steps

    summary = f"Dismiss {plural(len(found), 'finding')} of {problem_id}. Any later one is reported. Reason: {reason}"
    return Plan("problems dismiss", summary, steps, run)


def _dismissing(finding: Finding) -> Step:
    when = f"{finding.at:%Y-%m-%d %H:%M}" if finding.at else ""
    detail = ", ".join(filter(None, (when, finding.detail))) or None
    return Step(Effect.DISMISSED, finding.source, finding.dead_letter, finding.event_id, finding.resource, None, detail)


class _Summary:
    """Sums up the findings of one problem, in bounded memory."""

    def __init__(self) -> None:
        self._count = 0
        self._latest: datetime | None = None
        self._expires_at: datetime | None = None
        self._event_ids: dict[str, None] = {}
        self._resources: dict[str, None] = {}
        self._dead_letters: dict[str, None] = {}
        self._details = Counter[str]()
        self._samples: dict[object, Finding] = {}  # The oldest finding that takes each set of remedies.

    def add(self, finding: Finding) -> None:
        self._count += 1
        kind = finding.destination, finding.remedies
        self._samples[kind] = min(self._samples.get(kind, finding), finding, key=_time)
        if len(self._samples) > _MAX_SAMPLES:
            del self._samples[max(reversed(self._samples), key=lambda kind: _time(self._samples[kind]))]
        self._latest = max(filter(None, (self._latest, finding.until or finding.at)), default=None)
        self._expires_at = min(filter(None, (self._expires_at, finding.expires_at)), default=None)
        _add(self._event_ids, finding.event_ids)
        _add(self._resources, finding.resources)
        _add(self._dead_letters, filter(None, [finding.dead_letter]))
        if finding.detail and (finding.detail in self._details or len(self._details) <= _MAX_DETAILS):
            self._details[finding.detail] += 1

    def problem(self) -> Problem:
        """A command that takes one event or resource is given for the oldest."""
        oldest, *others = sorted(self._samples.values(), key=_time)
        advice = ADVICE[oldest.cause]
        samples = [oldest, *others] if advice.remedies else [oldest]
        remedies = tuple(dict.fromkeys(remedy for sample in samples for remedy in remedies_for(sample, advice)))
        if self._count > 1 and advice.for_all:
            remedies += tuple(remedies_for(oldest._replace(remedies=advice.for_all), advice))
        counted = self._details.items()
        details = [advice.repeated.format(detail=one, count=count) if count > 1 else one for one, count in counted]
        if len(details) > _MAX_DETAILS:
            details[-1] = "and more"
        sentence = advice.sentence.format(
            source=oldest.source,
            count=plural(self._count, advice.noun),
            details=advice.separator.join(details),
            span=f"from {oldest.at:%Y-%m-%d %H:%M} to {self._latest:%Y-%m-%d %H:%M} UTC" if oldest.until else "",
        )
        return Problem(
            id=oldest.problem_id,
            source=oldest.source,
            cause=oldest.cause,
            sentence=sentence,
            command=remedies[0].commands[advice.main_command],
            remedies=remedies,
            count=self._count,
            since=oldest.at,
            latest=self._latest,
            expires_at=self._expires_at,
            event_ids=tuple(self._event_ids),
            resources=tuple(self._resources),
            dead_letters=tuple(self._dead_letters),
        )


def _add(names: dict[str, None], more: Iterable[str]) -> None:
    names.update(dict.fromkeys(islice(more, _MAX_NAMES - len(names))))


def _time(finding: Finding) -> datetime:
    return finding.at or EPOCH
