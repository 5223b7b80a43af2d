"""Finds the dead letters that may hold an event which the application lacks."""

from collections.abc import Iterator
from functools import partial
from itertools import chain

from grant_webhook.attention.causes import RECONCILE, REPLAY_LETTERS, Cause, Finding, advice, dismissal, remedy
from grant_webhook.attention.inspection import Inspection
from grant_webhook.aws.connection import in_chunks, in_parallel
from grant_webhook.aws.dead_letters import UNVERIFIED_LIFETIME
from grant_webhook.events.audit import Action
from grant_webhook.events.event import EventKey, Origin, digest
from grant_webhook.gate.outcome import Outcome
from grant_webhook.gate.verdict import Passed, judge_again
from grant_webhook.lookup.dead_letters import claims_of
from grant_webhook.lookup.letter_index import Entry, entries, with_claims
from grant_webhook.operations.rehearsal import Rehearsal

_CHUNK_LETTERS = 100

_FORGERY = remedy("If the sender did not send them", dismissal("a forgery"))

ADVICE = {
    Cause.BAD_SIGNATURE: advice(
        "request",
        "{source} has {count} that did not verify, for events that we do not have. Has the sender changed its secret?",
        remedy("If it has", "secret set {source}", REPLAY_LETTERS),
        remedy(
            "If it now signs with two secrets, the old one and a new one",
            "secret rotate {source} --overlap 9999d",
            REPLAY_LETTERS,
        ),
        remedy("If sources.toml was wrong about how it signs, once that is mended", REPLAY_LETTERS),
        _FORGERY,
    )._replace(main_command=-1),
    Cause.STALE: advice(
        "request",
        "{source} has {count} with a right signature and a stale time, for events that we do not have."
        " Perhaps the sender does not sign its retries afresh, or its clock is wrong.",
        remedy("", f"{REPLAY_LETTERS} --reason ERR_STALE_TIMESTAMP --allow-stale"),
    ),
    Cause.REJECTED: advice(
        "authentic dead letter",
        "{source} has {count}: {details}. `dead-letters list` shows each.",
        remedy("If sources.toml now reads them, or the outage is over", REPLAY_LETTERS),
        remedy("If the fault is the sender's, and it has been told", dismissal("the sender was told")),
    ),
    Cause.EXPIRED: advice(
        "request",
        "{source} had {count} that did not verify and expired, for events that we do not have. Were they genuine?",
        RECONCILE._replace(when="If so, with the sender's export"),
        _FORGERY,
    ),
}


def from_dead_letters(inspection: Inspection) -> Iterator[Finding]:
    for chunk in in_chunks(entries(inspection.deployment), _CHUNK_LETTERS):
        for record in (entry.record for entry in chunk if entry.is_present):
            inspection.letter_counts[record.listed.source, record.listed.reason, record.listed.authentic] += 1
            inspection.note_arrival(record.listed.source, record.listed.reason, record.received_at)
        findings = {entry: _finding(inspection, entry) for entry in _brought_up_to_date(inspection, chunk)}
        if inspection.tidies:
            list(in_parallel(partial(_update_index, inspection), findings.items()))
        yield from filter(None, findings.values())


def _brought_up_to_date(inspection: Inspection, chunk: list[Entry]) -> Iterator[Entry]:
    """A dead letter is read again only if one of its events has come in."""
    to_check = {entry: _probe(entry) for entry in chunk if _may_clear(entry) and _finding(inspection, entry)}
    stored = inspection.stack.inbox.get_many(chain.from_iterable(to_check.values()))
    arriving = [entry for entry, keys in to_check.items() if any(key in stored for key in keys)]
    updated = dict(zip(arriving, in_parallel(partial(_without_arrived, inspection), arriving), strict=True))
    return (updated.get(entry, entry) for entry in chunk)


def _finding(inspection: Inspection, entry: Entry) -> Finding | None:
    """A failed event has a dead letter too, but is found by its own state."""
    record, listed = entry.record, entry.record.listed
    if not record.has_credential or record.has_arrived or listed.reason == Action.ERR_PUBLISH_FAILED:
        return None
    expires_at = None if listed.authentic else listed.stored_at + UNVERIFIED_LIFETIME
    cause = Cause.REJECTED if listed.authentic else Cause.BAD_SIGNATURE
    finding = Finding(
        listed.source,
        Cause.STALE if listed.reason == Outcome.ERR_STALE_TIMESTAMP else cause,
        digest(record.key, str(listed.stored_at.timestamp()))[:16],  # A dead letter can be removed and come again.
        record.received_at,
        tuple(event_id for event_id, _ in record.claims),
        tuple(dict.fromkeys(resource for _, resource in record.claims if resource)),
        listed.id,
        f"{listed.reason}: {record.detail}" if record.detail else listed.reason,
        stored_at=listed.stored_at,
        expires_at=expires_at,
    )
    if inspection.dismissals.cover(finding):
        return None
    if entry.is_present:
        return finding
    # It has gone. If nobody dealt with it, its event is still missing.
    expired = finding._replace(cause=Cause.EXPIRED, dead_letter=None, expires_at=None)
    return expired if expires_at and expires_at <= inspection.now and not inspection.dismissals.cover(expired) else None


def _may_clear(entry: Entry) -> bool:
    """Whether the sender's retry can mend it. A body that is at fault stays a problem, whatever else has its id."""
    listed = entry.record.listed
    is_sound = not listed.authentic or listed.reason in (Outcome.ERR_STALE_TIMESTAMP, Outcome.ERR_UNAVAILABLE)
    return is_sound and bool(entry.record.claims)


def _without_arrived(inspection: Inspection, entry: Entry) -> Entry:
    """Leave only the events that a replay would still add. An id is not enough: a state that returns reuses one."""
    stack, record = inspection.stack, entry.record
    letter = stack.dead_letters.get(record.key) if entry.is_present else None
    source = inspection.described.get(record.listed.source)
    claims = claims_of(letter, source) if letter and source else list(record.claims)
    added, settled = [], set()
    if letter and letter.envelope and source:
        verdict = judge_again(source, letter.envelope._replace(verified_by="assumed"), (), None)
        if isinstance(verdict, Passed):
            stored = Rehearsal(stack).admit(source, verdict, Origin.DEAD_LETTER)
            added = [(event.metadata.event_id, event.metadata.resource_id) for event in stored if event]
            settled = {event.event_id for event in verdict.events}
    others = {EventKey.of(record.listed.source, claim[0]): claim for claim in claims if claim[0] not in settled}
    known = stack.inbox.get_many(others)
    lacking = added + [claim for key, claim in others.items() if key not in known]
    return entry._replace(record=with_claims(record, lacking)._replace(has_arrived=not lacking), is_stored=False)


def _probe(entry: Entry) -> list[EventKey]:
    """The events to look for. Once a record is stored, only its first is, so a forged batch costs one look-up."""
    source, claims = entry.record.listed.source, entry.record.claims[: 1 if entry.is_stored else None]
    return [EventKey.of(source, event_id, ignored=ignored) for event_id, _ in claims for ignored in (True, False)]


def _update_index(inspection: Inspection, judged: tuple[Entry, Finding | None]) -> None:
    """A record outlasts its dead letter for as long as its event is missing."""
    entry, finding = judged
    if not (entry.is_present or finding):
        inspection.records.letters.remove(entry.record)
    elif not entry.is_stored:
        inspection.records.letters.put(entry.record)
