"""Removes every copy of an event's content. Its id, its hash and a record of the erasure stay."""

import json
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import suppress
from functools import partial, reduce
from itertools import chain, starmap
from operator import attrgetter
from typing import Any, NamedTuple

import jiter

from grant_webhook.attention.causes import Finding
from grant_webhook.attention.inspection import Inspection
from grant_webhook.attention.notices import from_notices
from grant_webhook.attention.rejections import from_dead_letters
from grant_webhook.aws.archive import ArchivedRow, Erased, Erasure, Gone, RecordKey, record_key
from grant_webhook.aws.bucket import StoredObject
from grant_webhook.aws.connection import in_parallel
from grant_webhook.aws.dead_letters import DeadLetter, ListedLetter
from grant_webhook.delivery.owed import WAS_ERASED, drop
from grant_webhook.events import audit
from grant_webhook.events.audit import Action
from grant_webhook.events.entry import Reading
from grant_webhook.events.event import EventKey, EventMetadata, StoredEvent
from grant_webhook.events.lifecycle import UNFINISHED, Actor, LostRace, State
from grant_webhook.events.money import rules_digest
from grant_webhook.gate.formats.json import parse_json, value_at
from grant_webhook.gate.mapping.mapper import Event
from grant_webhook.gate.request import Envelope
from grant_webhook.gate.times import iso
from grant_webhook.gate.verdict import Handshake, judge_again
from grant_webhook.lookup.dead_letters import remove_letter
from grant_webhook.lookup.deliveries import undelivered
from grant_webhook.lookup.search import Match, Sought
from grant_webhook.operations.deployment import Deployment
from grant_webhook.operations.errors import Failure, WrongCall
from grant_webhook.operations.plan import Effect, Plan, Step
from grant_webhook.pipeline.admit import metadata_of
from grant_webhook.pipeline.entries import entry_of
from grant_webhook.pipeline.resource import Resource
from grant_webhook.records.check import Checker
from grant_webhook.records.copies import Cut, Search, Wanted
from grant_webhook.words import plural

_OTHERS_STAY = "its other events are kept"
_SHORTEST_TEXT = 3
_SWEEP_SECONDS = 120  # A message stays hidden for this long, so that the sweep meets each once.


def plan_erasure(
    deployment: Deployment, wanted: Wanted, reason: str, keep: Sequence[str] = (), *, even_undelivered: bool = False
) -> Plan:
    """`keep` has the paths of the fields that stay."""
    text = (wanted.person or wanted.text or "").strip()
    if bool(text) == bool(wanted.event_ids) or 0 < len(text) < _SHORTEST_TEXT:
        raise WrongCall(f"Give either event ids, or --person or --containing with {_SHORTEST_TEXT} characters or more.")
    if (sought := Sought.of(wanted.text, wanted.person)) and sought.is_a_name:
        raise WrongCall("A name may be several people's. Give the events' ids, or an email address.")
    eraser = _Eraser(deployment, wanted, reason, keep)
    if not even_undelivered and (waiting := ", ".join(eraser.undelivered())):
        advice = "Let it arrive first, or pass --even-undelivered, and it never will."
        raise _refusal(f"The application has yet to get {waiting}. {advice}")
    if not even_undelivered and (problems := ", ".join(eraser.open_problems())):
        advice = "Mend or dismiss that first, or pass --even-undelivered, and it can never be mended."
        raise _refusal(f"A problem is open about what would be erased: {problems}. {advice}")
    eraser.check_kept_fields()
    copies = [*eraser.events, *eraser.batches, *eraser.letters, *eraser.requests]
    summary = (
        f"Erase for good the content of {plural(len(eraser.events), 'event')}, "
        f"{plural(len(eraser.letters), 'dead letter')} and "
        f"{plural(len(eraser.batches + eraser.requests), 'archived request')}."
    )
    if not copies:
        summary = "Nothing that is stored matches. Only the dead-letter queue is left to search."
    if eraser.breaks_a_signature:
        summary += " Other events in a rejected batch can no longer be verified: if it is genuine, replay it first."
    # These are not in the summary, which is logged: what was typed for an id may be a person's address.
    unknown = sorted(set(wanted.event_ids) - {event_id for _, event_id in eraser.search.events} - eraser.ids_in_letters)
    steps = [Step(Effect.LEFT_OUT, event_id=one, detail="no stored event has this id") for one in unknown]
    steps += (copy.step for copy in copies)
    # The queue cannot be read without hiding its messages, so it is searched only once this is agreed.
    steps.append(Step(Effect.ERASED, detail="whatever copies the dead-letter queue turns out to hold"))
    return Plan("events erase", summary, steps, eraser.run)


class _Found(NamedTuple):
    """One stored copy of what is to be erased. `erase` reads it again, so that only its key is kept in memory."""

    step: Step
    erase: Callable[[], None]


class _Eraser:
    """Making one finds the copies, and changes nothing. Each `_in_` method examines one kind of stored thing."""

    def __init__(self, deployment: Deployment, wanted: Wanted, reason: str, keep: Sequence[str]) -> None:
        self._deployment, self._stack = deployment, deployment.stack
        self._wanted, self._keep = wanted, keep
        self._erasure = Erasure(self._stack.now(), deployment.caller, reason)
        self.breaks_a_signature = False
        self.ids_in_letters: set[str | None] = set()
        stack, source = self._stack, wanted.source
        # A batch is looked for first, so that its events are found in it or, if it is split meanwhile, after it.
        staged = list(stack.staged_batches.all(source))
        self.search = search = Search(deployment, wanted)
        if search.mention(reason.encode()):
            raise _refusal("The reason is kept for good, so it cannot hold the text to erase.")
        self._records = {
            name: {key: self._with_entry(one) for key, one in self._own_records(metadata).items()}
            for name, (metadata, _) in search.events.items()
        }
        self._kept = {key: self._to_keep(one) for own in self._records.values() for key, one in own.items()}
        letters = stack.dead_letters.read(stack.dead_letters.listing(source))
        self.batches = list(filter(None, starmap(self._in_batch, staged)))
        self.letters = list(filter(None, starmap(self._in_letter, letters)))
        requests = in_parallel(self._in_request, stack.archive.request_objects(source), attrgetter("size"))
        files = in_parallel(self._in_file, stack.archive.import_objects(source), attrgetter("size"))
        self.requests = [*filter(None, requests), *filter(None, files)]
        self.events = list(starmap(self._in_event, search.events.values()))

    def undelivered(self) -> Iterator[str]:
        stack, wanted = self._stack, self.search.events
        yield from (f"the events of a batch of {batch.step.source}" for batch in self.batches)
        for event in stack.inbox.get_many(EventKey.of(*name) for name in wanted).values():
            if event.state in UNFINISHED:
                yield f"{event.key.event_id} of {event.key.source} ({event.state})"
        for owed in undelivered(stack):
            key = owed.delivery.event.key
            if (key.source, key.event_id) in wanted:
                yield f"{key.event_id} of {key.source} (for {owed.delivery.destination})"

    def open_problems(self) -> list[str]:
        inspection, letters = Inspection(self._deployment), {letter.step.dead_letter for letter in self.letters}

        def is_about_these(finding: Finding) -> bool:
            names = ((finding.source, event_id) for event_id in finding.event_ids)
            return finding.dead_letter in letters or any(name in self.search.events for name in names)

        found = filter(is_about_these, chain(from_dead_letters(inspection), from_notices(inspection)))
        return sorted({finding.problem_id for finding in found if not inspection.dismissals.cover(finding)})

    def check_kept_fields(self) -> None:
        """Refuse a --keep that would lose the amounts: one that is mistyped, or that misses a source's own path."""
        for field in self._keep:
            if self._kept and all(value_at(kept, field) is None for kept in self._kept.values()):
                raise _refusal(f"None of these events has {field}: `events show` gives their fields.")
        keeping = {RecordKey(key).source for key, kept in self._kept.items() if kept}
        others = sorted({source for source, _ in self.search.events} - keeping)
        if self._keep and others:
            advice = "Add --keep with the path that `events show` gives, or erase one --source at a time."
            raise _refusal(f"No event of {' or '.join(others)} has a field to keep. {advice}")

    def run(self) -> Iterator[Step]:
        stack = self._stack
        stack.archive.check_may_erase()
        unexplained = yield from self._finish_erasures()
        in_use = yield from self._sweep_queue()
        yield from self._erase_stored()
        if self.batches:  # `publish` may have been storing a batch's events at that moment.
            yield from _Eraser(self._deployment, self._wanted, self._erasure.reason, self._keep)._erase_stored()
        for key in unexplained:
            if not all(version.is_latest for version in stack.archive.bucket.versions(key)):
                yield Step(Effect.LEFT_OUT, detail=f"an earlier version of {key}: `events export` says what changed")
        if in_use:
            unseen = f"{plural(in_use, 'message')} in use on the dead-letter queue"
            raise Failure(f"All is erased but for {unseen}: run this again in two minutes.")

    def _finish_erasures(self) -> Generator[Step, None, list[str]]:
        """Delete the old versions that an interrupted erasure left. Any others are evidence: return their keys."""
        archive, checker, unexplained = self._stack.archive, Checker(self._stack), []
        for key in archive.hidden_keys():
            # A crash can lose the log's line, so the same erasure, run again, does not need it.
            if archive.looks_erased(key) and (
                self.search.concerns(key) or checker.is_logged_erasure(list(archive.bucket.versions(key)))
            ):
                archive.delete_earlier_versions(key)
                audit.record(Action.OBJECT_ERASED, None, key=key, detail="an earlier erasure had left this version")
                yield Step(Effect.ERASED, detail="what an earlier erasure had left")
            else:
                unexplained.append(key)
        return unexplained

    def _erase_stored(self) -> Iterator[Step]:
        """The events lead to their other copies, so they go last: a second run then finds what a first one left."""
        stack = self._stack
        for key, metadata in (record for own in self._records.values() for record in own.items()):
            if self._kept[key] or metadata.money:  # Store what stays first, since only the request may have it.
                stack.archive.erase_record(metadata, self._erasure, self._kept[key])
        yield from _erased(self.batches + self.letters)
        for listed, original in stack.dead_letters.read(stack.dead_letters.originals(self._wanted.source)):
            if original.envelope and self.search.cut(original.envelope):
                stack.dead_letters.remove_original(original)
                yield Step(Effect.ERASED, listed.source, listed.id, detail="its unredacted bytes")
        yield from _erased(self.requests + self.events)

    def _sweep_queue(self) -> Generator[Step, None, int]:
        """Return how many messages it could not see, because a reader had them or a reply was lost."""
        queues, url = self._stack.queues, self._stack.settings.dead_letter_queue_url
        in_use = queues.depth(url, "NotVisible")
        hidden: list[str] = []
        try:
            for message in queues.each_message(url, hide_seconds=_SWEEP_SECONDS):
                hidden.append(message.handle)
                letter = json.loads(message.body)
                if letter.get("request") and self.search.cut(Envelope.from_json(letter)):
                    queues.delete(url, message)
                    hidden.pop()
                    yield Step(Effect.ERASED, letter["source"], letter["id"], detail="its copy on the queue")
            return max(in_use, queues.depth(url, "NotVisible") - len(hidden))
        finally:
            queues.hide(url, hidden, 0)

    def _in_batch(self, batch_id: str, envelope: Envelope) -> _Found | None:
        if not (cut := self.search.cut(envelope)):
            return None
        if cut.takes_others:
            raise _refusal("A batch that holds it is still being split: run this again in a minute.")
        step = Step(Effect.ERASED, envelope.source, detail=_detail("a batch that is being split", cut.match))
        return _Found(step, partial(self._erase_from_batch, envelope.source, batch_id))

    def _erase_from_batch(self, source: str, batch_id: str) -> None:
        batches = self._stack.staged_batches
        if (envelope := batches.get(source, batch_id)) and (cut := self.search.cut(envelope)):
            if cut.remainder:
                batches.put(batch_id, cut.remainder)
            else:
                batches.remove(source, batch_id)
                self._mark_erased(source, batch_id)
            self._reserve_ids(envelope, cut)

    def _in_letter(self, listed: ListedLetter, letter: DeadLetter) -> _Found | None:
        if not (letter.envelope and (cut := self.search.cut(letter.envelope))):
            return None
        if cut.takes_others:
            raise _refusal(
                f"The dead letter {letter.id} may hold other people's events, which cannot be separated and have no "
                "other copy: replay or discard it first."
            )
        self.ids_in_letters.update(claim.event_id for claim in cut.erased)
        others = cut.remainder and _OTHERS_STAY
        is_unverified = cut.remainder and (envelope := self._verified(letter)) and envelope.verified_by is None
        if is_unverified and self._deployment.source(letter.source).auth.signs_request:  # A token survives a cut.
            self.breaks_a_signature = True
            others = f"{_OTHERS_STAY}, but can no longer be verified"
        genuine = letter.authentic and "it is genuine, and cannot be replayed afterwards"
        step = Step(Effect.ERASED, letter.source, letter.id, detail=_detail(cut.match, genuine, others))
        return _Found(step, partial(self._erase_from_letter, listed.key))

    def _erase_from_letter(self, key: str) -> None:
        letter = self._stack.dead_letters.get(key)
        if not (letter and (envelope := self._verified(letter)) and (cut := self.search.cut(envelope))):
            return
        if cut.remainder:
            self._stack.dead_letters.remove_original(letter)
            self._stack.dead_letters.overwrite(letter._replace(envelope=cut.remainder))
            audit.record(Action.OBJECT_ERASED, letter.source, dead_letter=letter.id, detail=self._erasure.reason)
        else:
            remove_letter(self._deployment, letter, Action.LETTER_ERASED)
        self._reserve_ids(envelope, cut)

    def _verified(self, letter: DeadLetter) -> Envelope | None:
        """Check the signature now if that has become possible, since it cannot be checked once the body is cut."""
        source, envelope = self._deployment.described.get(letter.source), letter.envelope
        if source and envelope and envelope.verified_by is None:
            keys, original = self._stack.secrets.read(source.name).keys, self._stack.dead_letters.original(letter)
            verdict = judge_again(source, envelope, keys, None, original, self._stack.fetch_keys)
            return envelope if isinstance(verdict, Handshake) else verdict.envelope
        return envelope

    def _in_request(self, stored: StoredObject) -> _Found | None:
        with suppress(Gone):
            envelope = self._stack.archive.request(stored.key)
            if cut := self.search.cut(envelope):
                others = cut.remainder and _OTHERS_STAY, cut.takes_others and "ALL of it goes; stored events stay"
                detail = _detail(f"request {envelope.fingerprint[:16]}", cut.match, *others)
                step = Step(Effect.ERASED, envelope.source, detail=detail)
                return _Found(step, partial(self._erase_from_request, stored.key))
        return None

    def _erase_from_request(self, key: str) -> None:
        with suppress(Gone):
            envelope = self._stack.archive.request(key)
            if cut := self.search.cut(envelope):
                self._stack.archive.erase_request(key, cut.remainder, self._erasure)
                self._reserve_ids(envelope, cut)

    def _in_file(self, stored: StoredObject) -> _Found | None:
        source = RecordKey(stored.key).source
        rows = [row for row in self._stack.archive.imported_rows(stored.key) if self.search.wants_row(source, row)]
        if not rows:
            return None
        numbers = ", ".join(str(row.number) for row in rows)
        matches = dict.fromkeys(self.search.mention(row.payload or b"") for row in rows)
        detail = _detail(f"row {numbers} of an imported file", *matches, "its other rows are kept")
        return _Found(Step(Effect.ERASED, source, detail=detail), partial(self._erase_from_file, source, stored.key))

    def _erase_from_file(self, source: str, key: str) -> None:
        rows = self._stack.archive.imported_rows(key)
        kept = (ArchivedRow(row.number) if self.search.wants_row(source, row) else row for row in rows)
        self._stack.archive.erase_imported_rows(key, kept, self._erasure)

    def _in_event(self, metadata: EventMetadata, match: Match | None) -> _Found:
        records = self._records[metadata.source, metadata.event_id]
        entry, fault = next((one.reading for one in records.values() if one.reading.has_money), (None, None))
        ids = f"{metadata.event_id} {metadata.resource_id} {entry.id if entry else ''}"
        kept = next(filter(None, map(self._kept.get, records)), None)
        stays = (
            self.search.mention(ids.encode()) and "the text STAYS in its ids",
            kept and f"KEEPS {jiter.to_json(kept).decode()}",
            f"the ledger KEEPS that {entry}" if entry else fault and f"its money is LOST to the ledger, since {fault}",
        )
        return _Found(Step.about(metadata, Effect.ERASED, _detail(match, *stays)), partial(self._erase_event, metadata))

    def _erase_event(self, metadata: EventMetadata) -> None:
        """The archive goes first, so that no event is marked erased while its content is still there."""
        stack, source = self._stack, metadata.source
        events = stack.inbox.with_id(metadata.event_id, source)
        own = {key: self._as_erased(one) for key, one in self._own_records(metadata).items()}
        stack.archive.erase_copies(metadata, self._erasure, but=own)
        for key, one in own.items():
            stack.archive.erase_record(one, self._erasure, self._kept.get(key, {}))
        for one in own.values():
            stack.deliveries.erase_refusals(one.key, stack.now())
            drop(stack, one, self._deployment.destinations, WAS_ERASED)
        if all(event.metadata.ignored for event in events):  # Or it could come back as an accepted type.
            self._reserve(self._as_erased(metadata).with_reading(Reading())._replace(ignored=False))
        self._mark_erased(source, metadata.event_id)
        if any(event.state is State.PENDING for event in events):  # `publish` may have just stored its payload.
            stack.archive.erase_copies(metadata, self._erasure, but=own)

    def _own_records(self, metadata: EventMetadata) -> dict[str, EventMetadata]:
        """The events with this id, by their records' keys. There are two if it was ignored, and admitted later."""
        in_inbox = [event.metadata for event in self._stack.inbox.with_id(metadata.event_id, metadata.source)]
        records = () if in_inbox else self._stack.archive.records(metadata.source, metadata.event_id)
        found = in_inbox or [record.metadata for record in records if not record.is_duplicate] or [metadata]
        return {record_key(one): one for one in found}

    def _with_entry(self, metadata: EventMetadata) -> EventMetadata:
        """Work out the entry while there is a payload to read. It names nobody, so it stays."""
        stack, source = self._stack, self._deployment.described.get(metadata.source)
        if (event := stack.inbox.get(metadata.key)) is None:  # It has expired, so nothing says whether it counted.
            return metadata.with_reading(Reading())
        if event.state is State.ERASED:
            return event.metadata
        reading = entry_of(stack, source, event)
        version = Resource.of(stack, metadata).expected_version(event) if reading.entry else metadata.version
        return metadata.with_reading(reading)._replace(version=version, erased_under=source and rules_digest(source))

    def _as_erased(self, metadata: EventMetadata) -> EventMetadata:
        """Add the entry that the plan found to an event's present metadata. It may have been sent since."""
        planned = self._records.get((metadata.source, metadata.event_id), {}).get(record_key(metadata), metadata)
        version = metadata.version or planned.version
        return metadata.with_reading(planned.reading)._replace(version=version, erased_under=planned.erased_under)

    def _to_keep(self, metadata: EventMetadata) -> dict[str, Any]:
        """The part of an event's payload that --keep names."""
        event = self._stack.inbox.get(metadata.key) or StoredEvent(metadata, State.QUEUED, "")
        try:
            document = parse_json(self._stack.archive.payload_of(event)).value
        except Erased as erased:
            if event.state is not State.ERASED:  # This run finishes an earlier one.
                return erased.kept
            document = erased.kept
        except Gone:
            return {}
        kept: dict[str, Any] = {}
        for field in sorted(self._keep):
            if value_at(kept, field) is None and (value := value_at(document, field)) is not None:
                self._check_may_keep(metadata, field, value)
                *parents, name = field.split(".")
                reduce(lambda node, parent: node.setdefault(parent, {}), parents, kept)[name] = value
        return kept

    def _check_may_keep(self, metadata: EventMetadata, field: str, value: object) -> None:
        """The text may be spread over several fields, so each of its words counts."""
        if sought := self.search.sought:
            words = [word for word in sought.text.split() if len(word) >= _SHORTEST_TEXT]
            if any(sought._replace(text=text).in_body(jiter.to_json(value)) for text in (sought.text, *words)):
                raise _refusal(f"{field} of {metadata.event_id} holds the text, so it cannot stay.")

    def _mark_erased(self, source: str, event_id: str) -> None:
        stack, note = self._stack, {"caller": self._erasure.caller, "detail": self._erasure.reason}
        final = State.ERASED, State.SPLIT
        while live := [one for one in stack.inbox.with_id(event_id, source) if one.state not in final]:
            with suppress(LostRace):  # The loop reads it again.
                erased = live[0]._replace(state=State.ERASED, metadata=self._as_erased(live[0].metadata))
                stack.inbox.transition(Actor.OPERATOR, live[0], erased, **note)

    def _reserve_ids(self, envelope: Envelope, cut: Cut) -> None:
        """Mark as erased the ids that were never admitted. Not those of a forgery, which could block a real event."""
        stack, source = self._stack, self._deployment.source(envelope.source)
        for event_id, resource_id, _ in cut.erased if envelope.verified_by else ():
            if event_id and (source.name, event_id) not in self.search.events:
                event = Event(event_id, "unknown", envelope.request.received_at, None, resource_id, b"")
                self._reserve(metadata_of(stack, source, envelope, event, stack.new_id()))

    def _reserve(self, metadata: EventMetadata) -> None:
        at, caller, reason = self._erasure
        step = {"at": iso(at), "outcome": str(Action.ERASED), "caller": caller, "detail": reason}
        if self._stack.inbox.add_erased(metadata, step) is None:
            audit.record(Action.ERASED, metadata.source, metadata.event_id, detail=reason)


def _erased(found: list[_Found]) -> Iterator[Step]:
    for step, erase in found:
        erase()
        yield step


def _detail(*parts: object) -> str | None:
    return "; ".join(str(part) for part in parts if part) or None


def _refusal(why: str) -> Failure:
    return Failure(f"Nothing was erased. {why}")
