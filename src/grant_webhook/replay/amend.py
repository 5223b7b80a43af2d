"""Sends on a changed body of an event. It gets an id of its own, since a consumer drops an id that it has seen."""

from collections.abc import Iterator

from grant_webhook.attention.causes import Cause
from grant_webhook.attention.inspection import Inspection
from grant_webhook.attention.notices import from_notices
from grant_webhook.aws.archive import Gone, Record
from grant_webhook.aws.stack import Stack
from grant_webhook.events.event import EventKey, EventMetadata, Mode, StoredEvent
from grant_webhook.events.lifecycle import SENT, State
from grant_webhook.events.returning import amendment_id
from grant_webhook.gate.mapping.mapper import Event
from grant_webhook.gate.outcome import Outcome
from grant_webhook.gate.times import from_iso
from grant_webhook.gate.verdict import Passed
from grant_webhook.lookup.changes import Version, versions
from grant_webhook.operations.deployment import Deployment
from grant_webhook.operations.errors import Failure
from grant_webhook.operations.plan import Effect, Plan, Step, in_turn
from grant_webhook.operations.rehearsal import Rehearsal
from grant_webhook.pipeline.admit import Admission
from grant_webhook.pipeline.entries import is_amended
from grant_webhook.replay.events import requeue
from grant_webhook.replay.readmit import source_for_replay
from grant_webhook.words import plural


def plan_amend(deployment: Deployment, event_id: str, source: str | None = None, version: str | None = None) -> Plan:
    """Send one of the different bodies that came under an event's id. The one that is sent last counts.

    `version` is a body's id, as `events diff` shows it, and not a message's `version`. The default is the newest.
    """
    stack, found = deployment.stack, versions(deployment, event_id, source)
    chosen = _choose(found, version)
    duplicate = chosen.record.metadata
    summary = f"Send version {chosen.id}, which changes {plural(len(chosen.changes), 'field')}, as an amendment."
    if chosen is not found[-1]:
        summary += f" It is OLDER than version {found[-1].id}, and takes its place in the application."
    if chosen.sent_as:
        return _plan_sending_again(deployment, EventKey.of(duplicate.source, chosen.sent_as), chosen, summary)
    first = stack.inbox.get(duplicate.key)
    first_id = (first and first.metadata.amends) or duplicate.event_id
    described = source_for_replay(deployment, duplicate.source, late=True)
    amendment = duplicate._replace(event_id=amendment_id(duplicate), amends=first_id, withhold_late=False, hold=None)
    if first:
        _refuse_a_lower_position(first, amendment)
    passed = _as_delivery(stack, chosen.record, amendment)

    def expected() -> Step:
        return Rehearsal(stack).publish(StoredEvent(amendment, State.PENDING, amendment.arrival))

    def run() -> Iterator[Step]:
        step = expected()
        origin = duplicate.origin
        admission = Admission(stack, described, passed, origin, complete=lambda one: one._replace(amends=first_id))
        ((outcome, _),) = admission.run_or_raise()
        yield step if outcome is Outcome.ACCEPTED else Step.about(amendment, Effect.DUPLICATE)

    return Plan("events amend", summary, [expected()], run)


def plan_amend_all(deployment: Deployment, source: str | None) -> Plan:
    """Send the newest version of each event that the problem `differs` names."""
    inspection = Inspection(deployment)
    differing = (one for one in from_notices(inspection) if one.cause is Cause.DIFFERS and source in (None, one.source))
    events = dict.fromkeys(
        (one.event_id or "", one.source) for one in differing if not inspection.dismissals.cover(one)
    )
    plans = [plan_amend(deployment, *event) for event in events]
    return in_turn(plans, f"Send the newest version of {plural(len(plans), 'event')}, each as an amendment.")


def _refuse_a_lower_position(first: StoredEvent, amendment: EventMetadata) -> None:
    """An amendment outranks its original. If the original has sequence 9 and it has 3, it would outrank 4 to 8 too."""
    own = first.metadata
    if own.order_by == "none" or own.resource_id is None or amendment.position >= own.position:
        return
    retract = f"`events release --source {own.source} --mistake {own.event_id} {own.resource_id}`"
    why = "This version has a lower sequence or an earlier date than the first, and would outrank newer events."
    if amendment.resource_id != own.resource_id:
        raise Failure(f"{why} Retract the first with {retract}, and import this one under another id.")
    if first.state in SENT:
        raise Failure(f"{why} Retract the first with {retract}, and then run this again.")


def _plan_sending_again(deployment: Deployment, key: EventKey, chosen: Version, summary: str) -> Plan:
    """A version that has been sent goes again only if another has taken its place since."""
    stack = deployment.stack
    sent = stack.inbox.get(key)
    if sent is None or sent.state not in SENT or not is_amended(stack, sent.metadata):
        return Plan("events amend", f"Version {chosen.id} has been sent as {key.event_id}.")
    step = Step.about(sent.metadata, Effect.SENT, "flagged as a replay")
    return Plan("events amend", summary, [step], lambda: requeue(deployment, [(sent, Mode.CORRECTION)]))


def _choose(found: list[Version], wanted: str | None) -> Version:
    if len(sources := sorted({version.record.metadata.source for version in found})) > 1:
        raise Failure(f"Several sources have used this id: pass --source with one of {', '.join(sources)}.")
    if not found:
        raise Failure("No delivery has come with this id and other content.")
    if not (named := [version for version in found if wanted in (None, version.id)]):
        raise Failure(f"There is no such version. It has {', '.join(version.id for version in found)}.")
    return named[-1]


def _as_delivery(stack: Stack, record: Record, amendment: EventMetadata) -> Passed:
    try:
        envelope = stack.archive.envelope(record.metadata, record.content)
        payload = stack.archive.payload(record.metadata, record.content)
    except Gone:
        raise Failure("The request that brought this version was erased: ask the sender to send it again.") from None
    mapped = amendment.event_type, from_iso(amendment.occurred_at), amendment.sequence, amendment.resource_id
    event = Event(amendment.event_id, *mapped, payload, stage=amendment.stage)
    # A batch must not be copied onto this event's item, where the erasure of its other events would miss it.
    return Passed(envelope, [event], [] if record.content.envelope else ["the rest of its request is not sent"])
