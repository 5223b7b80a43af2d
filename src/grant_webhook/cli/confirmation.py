"""Shows what a command would change and where, asks, and does it."""

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from itertools import islice

import typer

from grant_webhook.cli.options import Consent
from grant_webhook.cli.terminal import say, table, with_progress
from grant_webhook.operations.deployment import Deployment
from grant_webhook.operations.errors import Failure
from grant_webhook.operations.plan import Effect, Plan, Step, apply

_ROWS_SHOWN = 50


def agreed(consent: Consent) -> bool:
    if consent.dry_run:
        say("Dry run: nothing was changed.")
        return False
    if not consent.yes:
        if not sys.stdin.isatty():
            raise Failure("Nothing was changed: there is no terminal to ask on, so pass --yes.")
        typer.confirm("Go ahead?", abort=True, err=True)
    return True


def carry_out(deployment: Deployment, plan: Plan, consent: Consent) -> Counter[Effect]:
    """Return how many steps had each effect. Exits with 1 if any is unfinished."""
    will_ask = not (consent.yes or consent.dry_run)
    with redirect_stdout(sys.stderr if will_ask else sys.stdout):  # A question's preview must not go to a file.
        say(f"On {deployment.place}:")
        say(plan.summary)
        _show(plan.steps, "would_be", None if consent.dry_run else _ROWS_SHOWN)
    if not (plan.steps and agreed(consent)):
        return Counter()
    results, unfinished = Counter[Effect](), list[Step]()
    try:
        for step in with_progress(apply(deployment, plan), "done"):
            results[step.effect] += 1
            if step.effect in (Effect.CHANGED, Effect.LEFT_OUT):
                unfinished.append(step)
    except Exception:
        if results:
            say(f"Stopped after {_tally(results)}. It is safe to run this again.", aside=True)
        raise
    if results:
        say(f"Done: {_tally(results)}.")
    if not_yet_shown := [step for step in unfinished if step not in plan.steps[:_ROWS_SHOWN]]:
        _show(not_yet_shown, "was", _ROWS_SHOWN)
    if results[Effect.CHANGED]:
        say("Run this again to see how things stand now.")
    if any(Step(effect).is_unfinished for effect in results):
        raise typer.Exit(1)
    return results


def _show(steps: Sequence[Step], heading: str, limit: int | None) -> None:
    """Columns that no step uses are left out."""

    def rows() -> Iterator[dict[str, object]]:
        return (step._asdict() | {heading: step.effect} for step in islice(steps, limit))

    used = {name for row in rows() for name, value in row.items() if value is not None}
    columns = ("source", "dead_letter", "event_id", "resource_id", "sequence", heading, "detail")
    table(rows(), [name for name in columns if name in used], "There is nothing to do.")
    if limit and len(steps) > limit:
        say(f"... and {len(steps) - limit:,} more. --dry-run lists them all.")


def _tally(results: Counter[Effect]) -> str:
    return ", ".join(f"{count:,} {effect}" for effect, count in results.items())
