"""Takes one plan from its preview to its result, for a browser, which cannot ask and wait as a terminal does.

A job runs at most once, and only as it was shown. It runs in a thread of its own, so that its result does not
depend on anybody staying to see it.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from enum import StrEnum
from threading import Lock, Thread
from typing import NamedTuple

from grant_webhook.operations.deployment import Deployment
from grant_webhook.operations.plan import Effect, Plan, Step, apply

_one_at_a_time = Lock()  # So that no job changes the stack while another checks its preview.


class Stage(StrEnum):
    PREVIEW = "preview"
    RUNNING = "running"
    DONE = "done"
    STOPPED = "stopped"


class JobProgress(NamedTuple):
    """How a job stands at one moment."""

    place: str
    summary: str
    planned: Sequence[Step]
    revision: int = 0  # How often the preview has been replaced, because things had changed.
    repeats: int = 0  # How many of its steps concern what another job acted on after the first preview.
    stage: Stage = Stage.PREVIEW
    has_begun: bool = False  # Until then, nothing has been changed.
    done: tuple[Step, ...] = ()
    error: Exception | None = None  # What stopped it.

    @property
    def not_reached(self) -> list[Step]:
        done, left = Counter(map(_subject, self.done)), []
        for step in self.planned:
            done[_subject(step)] -= 1
            if done[_subject(step)] < 0:
                left.append(step)
        return left

    @property
    def surprises(self) -> list[Step]:
        """The steps that went otherwise than the preview said."""
        expected = {(_subject(step), step.effect) for step in self.planned}
        return [step for step in self.done if (_subject(step), step.effect) not in expected]

    @property
    def withheld(self) -> list[Step]:
        return [step for step in self.done if step.effect is Effect.WITHHELD]


class Job:
    def __init__(self, deployment: Deployment, make_plan: Callable[[Deployment], Plan], history: list[Step]) -> None:
        """All jobs add their steps to `history`. A replay plans the same steps again, so only that shows a repeat."""
        self._make_plan = make_plan
        self._history = history
        self._seen = len(history)
        plan = make_plan(deployment)
        self._progress = JobProgress(deployment.place, plan.summary, plan.steps)
        self._done: list[Step] = []
        self._lock = Lock()
        self._thread: Thread | None = None
        self._was_shown = False

    @property
    def progress(self) -> JobProgress:
        return self._progress._replace(done=tuple(self._done))

    def show(self, connect: Callable[[], Deployment]) -> None:
        """A preview that is loaded again is made again, since sources.toml or the stack may have been mended."""
        shown, was_shown, self._was_shown = self._progress, self._was_shown, True
        if was_shown and shown.stage is Stage.PREVIEW and (plan := self._make_plan(connect())).steps != shown.planned:
            with self._lock:
                if self._progress is shown:
                    self._progress = JobProgress(shown.place, plan.summary, plan.steps, shown.revision + 1)

    def confirm(self, revision: int, connect: Callable[[], Deployment]) -> None:
        """Start the job, unless it has been started or this is not its latest preview."""
        with self._lock:
            if (self._progress.stage, self._progress.revision) == (Stage.PREVIEW, revision):
                self._progress = self._progress._replace(stage=Stage.RUNNING)
                self._thread = Thread(target=self._run, args=(connect,))
                self._thread.start()

    def wait(self, seconds: float) -> None:
        if self._thread:
            self._thread.join(seconds)

    def _run(self, connect: Callable[[], Deployment]) -> None:
        try:
            with _one_at_a_time:
                self._check_and_apply(connect())
        except Exception as error:  # noqa: BLE001 - whatever stopped it is part of the result
            self._progress = self._progress._replace(stage=Stage.STOPPED, error=error)

    def _check_and_apply(self, deployment: Deployment) -> None:
        shown, plan, history = self._progress, self._make_plan(deployment), self._history
        repeats = len({*map(_subject, history[self._seen :])} & {*map(_subject, plan.steps)})
        if repeats or (deployment.place, plan.steps) != (shown.place, shown.planned):
            self._seen = len(history)
            self._progress = JobProgress(deployment.place, plan.summary, plan.steps, shown.revision + 1, repeats)
            return

        def run() -> Iterable[Step]:
            self._progress = shown._replace(has_begun=True)
            return plan.run()

        for step in apply(deployment, plan._replace(run=run)) if plan.steps else ():
            self._done.append(step)
            history.append(step)
        self._progress = self._progress._replace(stage=Stage.DONE)


def _subject(step: Step) -> tuple[object, ...]:
    return step.source, step.dead_letter, step.event_id, step.resource_id
