"""A job's rules, on plans that need no stack."""

from threading import Event
from types import SimpleNamespace

import pytest

from grant_webhook.console import job as job_module
from grant_webhook.console.job import Job, Stage
from grant_webhook.operations.plan import Effect, Plan, Step

HERE = SimpleNamespace(place="here")
ONE, TWO = (Step(Effect.SENT, "grant", event_id=name) for name in ("one", "two"))


@pytest.fixture(autouse=True)
def _no_audit_log(monkeypatch):
    monkeypatch.setattr(job_module, "apply", lambda _, plan: plan.run())


def job_of(run):
    return Job(HERE, lambda _: Plan("test", "Send two.", [ONE, TWO], run), [])


def test_a_job_that_is_confirmed_again_while_it_runs_runs_once():
    runs, may_end = [], Event()

    def run():
        runs.append("started")
        may_end.wait()
        yield from (ONE, TWO)

    job = job_of(run)
    job.confirm(0, lambda: HERE)
    job.confirm(0, lambda: HERE)
    stage = job.progress.stage
    may_end.set()
    job.wait(30)
    assert stage is Stage.RUNNING
    assert runs == ["started"]


def test_a_result_names_what_went_otherwise_and_what_was_not_reached():
    withheld = ONE._replace(effect=Effect.WITHHELD)
    job = job_of(lambda: iter([withheld]))
    job.confirm(0, lambda: HERE)
    job.wait(30)
    assert job.progress.surprises == [withheld]
    assert job.progress.not_reached == [TWO]


def test_a_job_does_not_run_in_another_account_than_its_preview_named():
    job = job_of(lambda: iter([ONE, TWO]))
    job.confirm(0, lambda: SimpleNamespace(place="elsewhere"))
    job.wait(30)
    assert job.progress.stage is Stage.PREVIEW
    assert job.progress.done == ()
