"""Archives a file that has been reconciled, and admits its new rows in order."""

from collections import Counter
from collections.abc import Iterator
from functools import partial

from grant_webhook.aws.archive import ArchivedRow
from grant_webhook.aws.connection import in_parallel
from grant_webhook.events.event import Origin
from grant_webhook.gate.outcome import Outcome
from grant_webhook.gate.verdict import Passed
from grant_webhook.importing.mapping import MappedRow
from grant_webhook.importing.reconcile import Reconciliation, RowStatus
from grant_webhook.operations.plan import Plan, Step, side_by_side
from grant_webhook.operations.rehearsal import unsent_step
from grant_webhook.pipeline.admit import Admission
from grant_webhook.words import plural

_PART_BYTES = 256 * 1024
# An ignored row is no event, so nothing could record its erasure, and the next import would bring it back.
_NOT_ARCHIVED = (RowStatus.ERASED, RowStatus.INVALID, RowStatus.IGNORED)


def plan_import(reconciliation: Reconciliation) -> Plan:
    """A file can be long, so the plan has a step for each effect. The reconciliation has a line for each row."""
    name, counts = reconciliation.source.name, Counter(reconciliation.effects)
    steps = [Step(effect, name, detail=plural(count, "event")) for effect, count in counts.items()]
    summary = f"Import {plural(counts.total(), 'new event')} from the file with SHA-256 {reconciliation.file_sha256}."
    return Plan("events import", summary, steps, partial(_run, reconciliation))


def _run(reconciliation: Reconciliation) -> Iterator[Step]:
    """It compares again first, since events may have come while the operator read the preview."""
    stack, name = reconciliation.stack, reconciliation.source.name
    if match := reconciliation.options.match:
        stack.marks.add_match_rule(name, match)  # So that a later import by other fields still knows these rows.
    reconciliation.compare()
    archive = partial(stack.archive.put_imported_rows, name, reconciliation.file_sha256)
    list(in_parallel(archive, _parts(reconciliation)))
    # A resource's rows are stored one after another, so that none can overtake an earlier one.
    admit = partial(_admit, reconciliation)
    yield from side_by_side(lambda rows: map(admit, rows), reconciliation.new_rows_by_resource())


def _parts(reconciliation: Reconciliation) -> Iterator[list[ArchivedRow]]:
    """A row that is not archived leaves only its number."""
    part, size = [], 0
    for number, line in reconciliation.report.items():
        if (row := reconciliation.rows.get(number)) and line.finding not in _NOT_ARCHIVED:
            event_ids = tuple(dict.fromkeys((*row.known_ids, row.event.event_id)))
            part.append(ArchivedRow(number, event_ids, row.envelope.request.headers, row.event.payload))
        else:
            part.append(ArchivedRow(number))
        size += len(part[-1].payload or b"") + 100  # An empty row takes some room too.
        if size >= _PART_BYTES:
            yield part
            part, size = [], 0
    if part:
        yield part


def _admit(reconciliation: Reconciliation, row: MappedRow) -> Step:
    stack, name, event = reconciliation.stack, reconciliation.source.name, row.event
    step = unsent_step(name, event)
    place = f"import:{reconciliation.file_sha256}/{row.number}"
    request = row.envelope.request._replace(received_at=stack.now(), url=place)
    passed = Passed(row.envelope._replace(request=request), [event], [])
    ((outcome, _),) = Admission(stack, reconciliation.source, passed, Origin.IMPORT).run_or_raise()
    return step._replace(effect=row.effect) if outcome is Outcome.ACCEPTED else step
