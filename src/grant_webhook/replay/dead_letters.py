"""Judges dead letters again, by today's secrets and sources.toml, in order to admit or to discard them."""

from collections.abc import Iterator
from functools import cache

from grant_webhook.aws.dead_letters import DeadLetter, ListedLetter
from grant_webhook.connecting.diagnosis import lacks_proof
from grant_webhook.events.audit import Action
from grant_webhook.events.event import Origin
from grant_webhook.events.lifecycle import State
from grant_webhook.gate.outcome import Outcome
from grant_webhook.gate.source import Source
from grant_webhook.gate.verdict import Handshake, Passed, Rejected, Verdict, judge_again
from grant_webhook.lookup.dead_letters import claims_of, find_letters, remove_letter
from grant_webhook.lookup.selection import DeadLetterSelection
from grant_webhook.operations.deployment import Deployment
from grant_webhook.operations.errors import WrongCall
from grant_webhook.operations.plan import Effect, Plan, Step
from grant_webhook.pipeline.dead_letters import keep
from grant_webhook.replay.events import requeue
from grant_webhook.replay.readmit import Readmission, lowest_position, rejection_in, source_for_replay
from grant_webhook.words import plural

_UNCHECKED = "it must be checked first: pass a sources.toml that has its source, with --sources"
_WOULD_PASS = "it would now pass, so `dead-letters replay` would admit it"
_BEYOND_PROOF = "part of it was removed, so no secret can verify it. Ask for a resend, or use `events import`"


def plan_letter_replay(
    deployment: Deployment, selection: DeadLetterSelection, *, allow_stale: bool = False, late: bool = False
) -> Plan:
    """Only the letters' keys are kept in memory. Each pass reads and judges them again."""
    replay, stack = _Replay(deployment, allow_stale=allow_stale, late=late), deployment.stack
    keys = {listed: replay.sort_key(letter) for listed, letter in find_letters(stack, selection)}
    in_order: list[ListedLetter] = sorted(keys, key=lambda listed: keys[listed])

    def steps(*, is_real: bool) -> Iterator[Step]:
        readmission = Readmission(stack, is_real=is_real)
        for _, letter in stack.dead_letters.read(in_order):
            yield from (step._replace(dead_letter=letter.id) for step in replay.steps(letter, readmission))

    text = f"Judge {plural(len(in_order), 'dead letter')} again."
    return Plan("dead-letters replay", text, list(steps(is_real=False)), lambda: steps(is_real=True))


def plan_discard(deployment: Deployment, selection: DeadLetterSelection) -> Plan:
    if selection == DeadLetterSelection():
        raise WrongCall("Name the dead letters: by id, --source, --reason, --since or --until.")
    stack, replay = deployment.stack, _Replay(deployment, allow_stale=True, late=False)
    steps = {listed: replay.discarding(letter) for listed, letter in find_letters(stack, selection)}

    def run() -> Iterator[Step]:
        for listed, letter in stack.dead_letters.read(steps):
            if steps[listed].effect is Effect.DISCARDED:
                # A delivery that arrived during an outage is not yet in the archive.
                if letter.authentic and letter.envelope and (source := deployment.described.get(letter.source)):
                    stack.archive.put_request(source, letter.envelope)
                remove_letter(deployment, letter, Action.DISCARDED)
            yield steps[listed]

    discarded = [listed for listed, step in steps.items() if step.effect is Effect.DISCARDED]
    genuine, passing = (
        sum(one.authentic for one in discarded),
        sum(_WOULD_PASS in (steps[one].detail or "") for one in discarded),
    )
    summary = (
        f"Discard {plural(len(discarded), 'dead letter')}, of which {genuine:,} genuine and {passing:,} that would "
        "now pass. A genuine one stays in the archive, but cannot be replayed. An unverified one is gone for good."
    )
    return Plan("dead-letters discard", summary, list(steps.values()), run)


class _Replay:
    def __init__(self, deployment: Deployment, *, allow_stale: bool, late: bool) -> None:
        self._deployment, self._stack = deployment, deployment.stack
        self._window = None if allow_stale else self._stack.settings.replay_window_seconds
        self._late = late
        self._keys = cache(lambda source: self._stack.secrets.read(source).keys)

    def sort_key(self, letter: DeadLetter) -> tuple[object, ...]:
        judged = self._judge(letter)
        return letter.source, lowest_position(*judged) if judged else "", letter.received_at

    def steps(self, letter: DeadLetter, readmission: Readmission) -> list[Step]:
        step = self._step(Effect.STILL_REJECTED, letter)
        if letter.envelope is None:
            return [step._replace(effect=self._retry(letter) if readmission.is_real else Effect.RETRIED)]
        if not (judged := self._judge(letter)):
            return [step._replace(detail=f"{self._deployment.catalog.path} has no such source")]
        source, verdict = judged
        steps, rejection = list(readmission.steps(source, verdict, Origin.DEAD_LETTER)), rejection_in(verdict)
        if isinstance(verdict, Handshake):
            steps.append(step._replace(effect=Effect.DROPPED, detail="it is a handshake"))
        if rejection:
            detail = _BEYOND_PROOF if self._is_beyond_proof(source, letter, rejection) else rejection.detail
            steps.append(step._replace(detail=f"{rejection.outcome}: {detail}"))
        if readmission.is_real and rejection:
            self._refile(source, letter, rejection)
        elif readmission.is_real:
            remove_letter(self._deployment, letter, Action.LETTER_REPLAYED)
        return steps

    def discarding(self, letter: DeadLetter) -> Step:
        """The step for one dead letter. It stays if it may be genuine and has no copy in the archive."""
        kind = "authentic" if letter.authentic else "unverified"
        step = self._step(Effect.LEFT_OUT, letter)
        if letter.envelope and letter.source not in self._deployment.described:
            is_archived = letter.authentic and self._stack.archive.has_request(letter.envelope)
            if (letter.authentic or letter.has_credential) and not is_archived:
                return step._replace(detail=_UNCHECKED)
        elif letter.envelope and letter.envelope.verified_by is None and self._verifies(letter):
            return step._replace(detail="it verifies now, so it is genuine: use `dead-letters replay`")
        detail = f"{letter.reason}, {kind}, {letter.received_at:%Y-%m-%d %H:%M}"
        would_pass = isinstance((self._judge(letter) or (None, None))[1], Passed)
        return step._replace(effect=Effect.DISCARDED, detail=f"{detail}: {_WOULD_PASS}" if would_pass else detail)

    def _step(self, effect: Effect, letter: DeadLetter) -> Step:
        """It names the first event that the request claims, since a dead letter's own id tells the operator nothing."""
        claims = claims_of(letter, self._deployment.described.get(letter.source))
        event_id, resource_id = claims[0] if claims else (None, None)
        return Step(effect, letter.source, letter.id, letter.event_id or event_id, resource_id)

    def _verifies(self, letter: DeadLetter) -> bool:
        _, verdict = self._judge(letter) or (None, None)
        return isinstance(verdict, Passed) or (isinstance(verdict, Rejected) and verdict.verified)

    def _judge(self, letter: DeadLetter) -> tuple[Source, Verdict] | None:
        """None if it has no request, or its source is not described."""
        if letter.envelope is None or letter.source not in self._deployment.described:
            return None
        source = source_for_replay(self._deployment, letter.source, late=self._late)
        original = self._stack.dead_letters.original(letter)
        keys = self._keys(letter.source)
        return source, judge_again(source, letter.envelope, keys, self._window, original, self._stack.fetch_keys)

    def _is_beyond_proof(self, source: Source, letter: DeadLetter, rejection: Rejected) -> bool:
        if rejection.outcome is not Outcome.ERR_BAD_SIGNATURE or letter.envelope is None:
            return False
        return lacks_proof(source.auth, letter.envelope) and not self._stack.dead_letters.original(letter)

    def _refile(self, source: Source, old: DeadLetter, rejection: Rejected) -> None:
        """File it under its present reason. Once its signature is proven, it must not expire with the forgeries."""
        stack, envelope = self._stack, rejection.envelope
        if envelope is None or envelope.verified_by is None:
            return
        if old.reason == rejection.outcome and (old.authentic or old.envelope == envelope):
            if old.detail != rejection.detail:
                stack.dead_letters.overwrite(old._replace(detail=rejection.detail))
            if old.authentic or any(event.id_is_content for event in rejection.events):
                return
        keep(stack, source, rejection)
        remove_letter(self._deployment, old, Action.LETTER_REFILED)

    def _retry(self, letter: DeadLetter) -> Effect:
        """A dead letter with no request stands for an event that failed. Make that pending again."""
        events = self._stack.inbox.with_id(letter.event_id or "", letter.source)
        steps = requeue(self._deployment, ((event, event.mode) for event in events if event.state is State.FAILED))
        if any(step.is_unfinished for step in list(steps)):
            return Effect.CHANGED
        remove_letter(self._deployment, letter, Action.LETTER_REPLAYED)
        return Effect.RETRIED
