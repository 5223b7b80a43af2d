"""Removes every copy of an event's content. Its id, its hash and a record of the erasure stay."""

import json
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from functools import reduce
from typing import Any

import jiter

from grant_webhook.aws.archive import ArchivedRow, Erased, Erasure, Gone, RecordKey, record_key
from grant_webhook.aws.dead_letters import DeadLetter
from grant_webhook.dead_letters.listing import remove_letter
from grant_webhook.delivery.owed import forget
from grant_webhook.delivery.status import undelivered
from grant_webhook.events import audit
from grant_webhook.events.audit import Action
from grant_webhook.events.event import EventKey, EventMetadata, StoredEvent
from grant_webhook.events.lifecycle import UNFINISHED, Actor, LostRace, State
from grant_webhook.gate.formats.json import parse_json, value_at
from grant_webhook.gate.mapping.mapper import Event
from grant_webhook.gate.request import Envelope
from grant_webhook.gate.times import iso
from grant_webhook.gate.verdict import Handshake, judge_again
from grant_webhook.operations.deployment import Deployment
from grant_webhook.operations.errors import Failure
from grant_webhook.operations.plan import Effect, Plan, Step
from grant_webhook.operations.words import plural
from grant_webhook.pipeline.admit import metadata_of
from grant_webhook.pipeline.transition import transition
from grant_webhook.records.check import Checker
from grant_webhook.records.copies import Cut, FoundEvent, FoundRow, Search, Wanted

SHORTEST_TEXT = 3

_SWEEP_SECONDS = 120  # A message stays hidden for this long, so that the sweep meets each once.


def plan_erasure(
    deployment: Deployment, wanted: Wanted, reason: str, keep: Sequence[str] = (), *, even_undelivered: bool = False
) -> Plan:
    """`keep` has the paths of the fields that stay."""
    eraser = _Eraser(deployment, wanted, reason, keep)
    if not even_undelivered and (waiting := ", ".join(eraser.undelivered())):
        raise Failure(
            f"Nothing was erased. The application has yet to get {waiting}. "
            "Let it arrive first, or pass --even-undelivered, and it never will."
        )
    for field in keep if eraser.kept else ():
        if all(value_at(kept, field) is None for kept in eraser.kept.values()):
            raise Failure(f"Nothing was erased. None of these events has {field}: `events show` gives their fields.")
    if keep and (bare := " or ".join(eraser.sources_keeping_nothing())):
        raise Failure(
            f"Nothing was erased. No event of {bare} has a field to keep. Add --keep with the path that `events show` "
            "gives, or erase one --source at a time."
        )
    steps = eraser.steps
    counts = (
        plural(len(eraser.search.events), "event"),
        plural(len(eraser.letters), "dead letter"),
        plural(len(eraser.requests) + len(eraser.batches) + len(eraser.files), "archived request"),
    )
    summary = "Erase for good the content of {}, {} and {}.".format(*counts)
    if not steps:
        summary = "Nothing that is stored matches. Only the dead-letter queue is left to search."
    if eraser.breaks_a_signature:
        summary += " Other events in a rejected batch can no longer be verified: if it is genuine, replay it first."
    # The queue cannot be read without hiding its messages, so it is searched only once this is agreed.
    queue = Step(Effect.ERASED, detail="whatever copies the dead-letter queue turns out to hold")
    found = {event_id for _, event_id in eraser.search.events}
    # Not in the summary, which is logged: what was typed for an id may be a person's address.
    unknown = [
        Step(Effect.LEFT_OUT, event_id=one, detail="no stored event has this id")
        for one in wanted.event_ids
        if one not in found
    ]
    return Plan("events erase", summary, [*unknown, *steps, queue], eraser.run)


class _Eraser:
    """It keeps only the keys of what it finds, and reads each again to erase it."""

    def __init__(self, deployment: Deployment, wanted: Wanted, reason: str, keep: Sequence[str]) -> None:
        self._deployment, self._stack = deployment, deployment.stack
        self._wanted, self._keep = wanted, keep
        self._erasure = Erasure(self._stack.now(), deployment.caller, reason)
        self.breaks_a_signature = False
        stack, source = self._stack, wanted.source
        # A batch is looked for first, so that its events are found in it or, if it is split meanwhile, after it.
        staged = list(stack.staged_batches.all(source))
        self.search = search = Search(deployment, wanted)
        if search.mention(reason.encode()):
            raise Failure("Nothing was erased. The reason is kept for good, so it cannot hold the text to erase.")
        self.batches = {
            (envelope.source, batch_id): _batch_step(envelope, cut)
            for batch_id, envelope in staged
            if (cut := search.cut(envelope))
        }
        self.letters = {
            listed: self._letter_step(letter, cut)
            for listed, letter in stack.dead_letters.read(stack.dead_letters.listing(source))
            if letter.envelope and (cut := search.cut(letter.envelope))
        }
        self.requests = {key: _request_step(envelope, cut) for key, envelope, cut in search.requests()}
        self.files = {key: (source, _rows_step(source, rows)) for source, key, rows in search.imported_rows()}
        self._own = {name: self._own_records(found.metadata) for name, found in search.events.items()}
        self.kept = {key: self._to_keep(one) for own in self._own.values() for key, one in own.items()}

    def undelivered(self) -> Iterator[str]:
        stack, wanted = self._stack, self.search.events
        yield from (f"the events of {batch_id} of {source}" for source, batch_id in self.batches)
        for event in stack.inbox.get_many(EventKey.of(*name) for name in wanted).values():
            if event.state in UNFINISHED:
                yield f"{event.key.event_id} of {event.key.source} ({event.state})"
        for owed in undelivered(stack):
            if ((key := owed.delivery.event.key).source, key.event_id) in wanted:
                yield f"{key.event_id} of {key.source} (for {owed.delivery.destination})"

    def sources_keeping_nothing(self) -> list[str]:
        """Each sender has the amount in a place of its own."""
        keeping = {RecordKey(key).source for key, kept in self.kept.items() if kept}
        return sorted({source for source, _ in self.search.events} - keeping)

    @property
    def steps(self) -> list[Step]:
        events = map(self._event_step, self.search.events.values())
        rows = (step for _, step in self.files.values())
        return [*events, *self.batches.values(), *self.letters.values(), *self.requests.values(), *rows]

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
            hidden = plural(in_use, "message")
            raise Failure(
                f"All is erased but for {hidden} in use on the dead-letter queue: run this again in two minutes."
            )

    def _finish_erasures(self) -> Generator[Step, None, list[str]]:
        """Delete the versions that an interrupted erasure left. Return the keys of the rest, which are evidence."""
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
        for key, metadata in (record for own in self._own.values() for record in own.items()):
            if self.kept[key]:  # It goes first, since its request may be the only place that has these values.
                stack.archive.erase_record(metadata, self._erasure, self.kept[key])
        for (source, batch_id), step in self.batches.items():
            self._erase_from_batch(source, batch_id)
            yield step
        for listed, letter in stack.dead_letters.read(self.letters):
            self._erase_from_letter(letter)
            yield self.letters[listed]
        for listed, original in stack.dead_letters.read(stack.dead_letters.originals(self._wanted.source)):
            if original.envelope and self.search.cut(original.envelope):
                stack.dead_letters.remove_original(original)
                yield Step(Effect.ERASED, listed.source, listed.id, detail="its unredacted bytes")
        for key, step in self.requests.items():
            self._erase_from_request(key)
            yield step
        for key, (source, step) in self.files.items():
            self._erase_from_file(source, key)
            yield step
        for found in self.search.events.values():
            self._erase_event(found.metadata)
            yield self._event_step(found)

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

    def _erase_from_batch(self, source: str, batch_id: str) -> None:
        batches = self._stack.staged_batches
        if (envelope := batches.get(source, batch_id)) and (cut := self.search.cut(envelope)):
            if cut.remainder:
                batches.put(batch_id, cut.remainder)
            else:
                batches.remove(source, batch_id)
                self._mark_erased(source, batch_id)
            self._reserve_ids(envelope, cut)

    def _erase_from_letter(self, letter: DeadLetter) -> None:
        envelope = self._verified(letter)
        if envelope is None or (cut := self.search.cut(envelope)) is None:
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

    def _erase_from_request(self, key: str) -> None:
        with suppress(Gone):
            envelope = self._stack.archive.request(key)
            if cut := self.search.cut(envelope):
                self._stack.archive.erase_request(key, cut.remainder, self._erasure)
                self._reserve_ids(envelope, cut)

    def _erase_from_file(self, source: str, key: str) -> None:
        rows = self._stack.archive.imported_rows(key)
        kept = (ArchivedRow(row.number) if self.search.dooms(source, row) else row for row in rows)
        self._stack.archive.erase_imported_rows(key, kept, self._erasure)

    def _erase_event(self, metadata: EventMetadata) -> None:
        """The archive goes first, so that no event is marked erased while its content is still there."""
        stack, source = self._stack, metadata.source
        events = stack.inbox.with_id(metadata.event_id, source)
        own = self._own_records(metadata)
        stack.archive.erase_copies(metadata, self._erasure, but=own)
        for key, one in own.items():
            stack.archive.erase_record(one, self._erasure, self.kept.get(key, {}))
        for one in own.values():
            forget(stack, one, self._deployment.catalog.destinations if self._deployment.described else ())
        if all(event.metadata.ignored for event in events):  # Or it could come back as an accepted type.
            self._reserve(metadata._replace(ignored=False))
        self._mark_erased(source, metadata.event_id)
        if any(event.state is State.PENDING for event in events):  # `publish` may have just stored its payload.
            stack.archive.erase_copies(metadata, self._erasure, but=own)

    def _own_records(self, metadata: EventMetadata) -> dict[str, EventMetadata]:
        """The events with this id, by their records' keys. One that was ignored may have been admitted since."""
        in_inbox = [event.metadata for event in self._stack.inbox.with_id(metadata.event_id, metadata.source)]
        records = () if in_inbox else self._stack.archive.records(metadata.source, metadata.event_id)
        found = in_inbox or [record.metadata for record in records if not record.is_duplicate] or [metadata]
        return {record_key(one): one for one in found}

    def _to_keep(self, metadata: EventMetadata) -> dict[str, Any]:
        stack = self._stack
        event = stack.inbox.get(metadata.key) or StoredEvent(metadata, State.QUEUED, "")
        try:
            document = parse_json(stack.archive.payload(metadata, stack.archive.content(event))).value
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
        """A full name may be spread over several fields, so each of its words counts."""
        if sought := self.search.sought:
            words = [word for word in sought.text.split() if len(word) >= SHORTEST_TEXT]
            if any(sought._replace(text=text).in_body(jiter.to_json(value)) for text in (sought.text, *words)):
                raise Failure(f"Nothing was erased. {field} of {metadata.event_id} holds the text, so it cannot stay.")

    def _mark_erased(self, source: str, event_id: str) -> None:
        stack, note = self._stack, {"caller": self._erasure.caller, "detail": self._erasure.reason}
        while live := [
            one for one in stack.inbox.with_id(event_id, source) if one.state not in (State.ERASED, State.SPLIT)
        ]:
            with suppress(LostRace):  # The loop reads it again.
                transition(stack, Actor.OPERATOR, live[0], live[0]._replace(state=State.ERASED), **note)

    def _reserve_ids(self, envelope: Envelope, cut: Cut) -> None:
        """Take the ids of erased events that never had an item. A forger must not be able to use one up."""
        stack, source = self._stack, self._deployment.source(envelope.source)
        for event_id, resource_id, _ in cut.doomed if envelope.verified_by else ():
            if event_id and (source.name, event_id) not in self.search.events:
                event = Event(event_id, "unknown", envelope.request.received_at, None, resource_id, b"")
                self._reserve(metadata_of(stack, source, envelope, event, stack.new_id()))

    def _reserve(self, metadata: EventMetadata) -> None:
        at, caller, reason = self._erasure
        step = {"at": iso(at), "outcome": str(Action.ERASED), "caller": caller, "detail": reason}
        if self._stack.inbox.add_erased(metadata, step, at) is None:
            audit.record(Action.ERASED, metadata.source, metadata.event_id, detail=reason)

    def _event_step(self, found: FoundEvent) -> Step:
        metadata = found.metadata
        is_in_an_id = self.search.mention(f"{metadata.event_id} {metadata.resource_id}".encode())
        kept = next(filter(None, map(self.kept.get, self._own[metadata.source, metadata.event_id])), None)
        stays = is_in_an_id and "the text STAYS in its ids", kept and f"KEEPS {jiter.to_json(kept).decode()}"
        return Step.about(metadata, Effect.ERASED, _detail(found.match, *stays))

    def _letter_step(self, letter: DeadLetter, cut: Cut) -> Step:
        if cut.takes_others:
            raise Failure(
                f"Nothing was erased. The dead letter {letter.id} may hold other people's events, which cannot be "
                "separated and have no other copy: replay or discard it first."
            )
        is_unproven = cut.remainder and (envelope := self._verified(letter)) and envelope.verified_by is None
        # A token is checked by its hash, which a cut does not touch.
        is_lost = is_unproven and self._deployment.source(letter.source).auth.signs_request
        self.breaks_a_signature |= bool(is_lost)
        kept = "its other events are kept" + (", but can no longer be verified" if is_lost else "")
        lost = letter.authentic and "it is genuine, and cannot be replayed afterwards"
        return Step(Effect.ERASED, letter.source, letter.id, detail=_detail(cut.match, lost, cut.remainder and kept))


def _batch_step(envelope: Envelope, cut: Cut) -> Step:
    if cut.takes_others:
        raise Failure("Nothing was erased. A batch that holds it is still being split: run this again in a minute.")
    return Step(Effect.ERASED, envelope.source, detail=_detail("a batch that is being split", cut.match))


def _request_step(envelope: Envelope, cut: Cut) -> Step:
    others = "its other events are kept" if cut.remainder else cut.takes_others and "ALL of it goes; stored events stay"
    return Step(
        Effect.ERASED, envelope.source, detail=_detail(f"request {envelope.fingerprint[:16]}", cut.match, others)
    )


def _rows_step(source: str, rows: list[FoundRow]) -> Step:
    numbers = ", ".join(str(row.number) for row in rows)
    matches = dict.fromkeys(row.match for row in rows)
    return Step(
        Effect.ERASED, source, detail=_detail(f"row {numbers} of an imported file", *matches, "its other rows are kept")
    )


def _detail(*parts: object) -> str | None:
    return "; ".join(part for part in parts if part and isinstance(part, str)) or None
