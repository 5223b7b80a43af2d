"""Mends the ledger from a statement: each row that is missing or differs goes out as a `ledger_entry`.

Its version is that of an event which happened when the file was made. So it outranks the events and the statements
from before that time, and none from after, in whichever order they come.
"""

from collections.abc import Iterator
from datetime import datetime
from hashlib import sha256

from grant_webhook.aws.stack import Stack
from grant_webhook.events import order
from grant_webhook.events.entry import LEDGER_ENTRY
from grant_webhook.events.event import EventMetadata, Origin, StoredEvent, digest
from grant_webhook.events.lifecycle import State
from grant_webhook.events.message import Message
from grant_webhook.gate.mapping.mapper import Event
from grant_webhook.gate.outcome import Outcome
from grant_webhook.gate.source import Source
from grant_webhook.gate.times import iso
from grant_webhook.gate.verdict import Passed
from grant_webhook.importing.comparison import Mend
from grant_webhook.operations.errors import Failure
from grant_webhook.operations.plan import Effect, Plan, Step, side_by_side
from grant_webhook.pipeline.admit import Admission, metadata_of
from grant_webhook.pipeline.resource import Resource
from grant_webhook.words import plural


class Mending:
    """Making one raises Failure if a row could not outrank what it is to replace."""

    def __init__(self, stack: Stack, source: Source, mends: list[Mend], as_of: datetime, file_sha256: str) -> None:
        """If the source sends to nobody, the rows are loaded as history."""
        self._stack, self._mends, self._as_of, self._file_sha256 = stack, mends, as_of, file_sha256
        self._source = source._replace(event=source.event._replace(amend=False))
        self._marks = stack.marks.of_resources({(source.name, one.row.resource_id or "") for one in mends})
        for mend in mends:
            if mend.standing and (self._preview(mend).version or "") <= mend.standing.version:
                raise Failure(
                    f"Row {mend.row.number} could not take the place of {mend.standing.event_id}, which last changed "
                    "its entry and is later in the sender's order. Give the row that event's sequence, or a higher one."
                )

    def plan(self) -> Plan:
        """A file can be long, so the plan has one step. The comparison has a line for each row."""
        effect, count = Effect.SENT if self._source.to else Effect.LOADED, plural(len(self._mends), "row")
        summary = (
            f"Mend the ledger with {count} of the file with SHA-256 {self._file_sha256}, as of {iso(self._as_of)}."
        )

        def admit(mend: Mend) -> Iterator[Step]:
            admission = Admission(
                self._stack,
                self._source,
                self._passed(mend),
                Origin.STATEMENT,
                complete=lambda one: self._entry(mend, one),
            )
            ((outcome, event_id),) = admission.run_or_raise()
            is_new, row = outcome is Outcome.ACCEPTED, mend.row
            yield Step(effect if is_new else Effect.DUPLICATE, self._source.name, None, event_id, row.resource_id)

        steps = [Step(effect, self._source.name, detail=count)] if self._mends else []
        return Plan("events import", summary, steps, lambda: side_by_side(admit, self._mends))

    def first_message(self) -> bytes | None:
        """As the application would get it."""
        if not self._mends:
            return None
        event = StoredEvent(self._preview(self._mends[0]), State.PENDING, "")
        return Message.of(event).to_json(self._passed(self._mends[0]).events[0].payload)

    def _preview(self, mend: Mend) -> EventMetadata:
        envelope, (event,), _ = self._passed(mend)
        return self._entry(mend, metadata_of(self._stack, self._source, envelope, event, ""))

    def _passed(self, mend: Mend) -> Passed:
        row, envelope = mend.row, mend.row.envelope
        request = envelope.request._replace(
            received_at=self._stack.now(), url=f"import:{self._file_sha256}/{row.number}"
        )
        if mend.is_erased:
            request, empty = request._replace(body=b"{}"), sha256(b"{}").hexdigest()
            envelope = envelope._replace(body_sha256=empty, fingerprint=empty, removed=())
        # The same row of the same statement has the same id, so an import that is run twice adds nothing.
        event_id = f"entry-{digest(str(row.entry), iso(self._as_of), envelope.body_sha256)}"
        event = Event(event_id, LEDGER_ENTRY, self._as_of, row.sequence, row.resource_id, request.body)
        return Passed(envelope._replace(request=request), [event], [])

    def _entry(self, mend: Mend, metadata: EventMetadata) -> EventMetadata:
        """It has no position, so that nothing takes it for one of the sender's events."""
        source, resource_id = self._source, mend.row.resource_id
        mark = self._marks[source.name, resource_id or ""]
        resource = Resource(self._stack, source.name, resource_id, source.order.by, mark)
        # With no stored watermark, only the events of an earlier release could have begun another era.
        watermark = resource.watermark if mend.standing else resource.stored_watermark
        metadata = metadata._replace(origin=Origin.STATEMENT, position="", money=mend.row.entry)
        return metadata._replace(version=order.version_in(order.in_order_of(watermark, source.order.by).era, metadata))
