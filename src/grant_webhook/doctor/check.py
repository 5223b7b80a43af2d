"""Runs a suite of checks: each public method of a class, in the order in which they are written.

A check returns what it saw. Or it raises a `Failure` that says what is wrong and the remedy, `Noted` or `NotChecked`.
"""

import time
from collections.abc import Callable, Collection, Iterator
from enum import StrEnum
from typing import NamedTuple, TypeVar

from grant_webhook.aws.connection import AwsError
from grant_webhook.operations.errors import Failure, explain

T = TypeVar("T")

# CloudFormation compares a template only with the last one, so a deploy alone does not mend such a change.
REPAIR = "If it was changed by hand, undo that (CloudFormation's drift detection shows what). Otherwise deploy again."

_DENIED = ("AccessDenied", "AuthorizationError")
_MISSING = ("NotFound", "NoSuch", "NonExistent", "DoesNotExist")
_SPELLINGS = {"non_ascii_body": "non-ASCII body", "quote_heavy_body": "quote-heavy body"}


class Noted(Exception):
    """Says what is worth knowing about a stack that works."""


class NotChecked(Exception):
    """Says why the check could not be made."""


class Grade(StrEnum):
    PASSED = "ok"
    NOTED = "note"
    FAILED = "FAILED"
    NOT_CHECKED = "not checked"


class CheckResult(NamedTuple):
    grade: Grade
    check: str
    detail: str


def run_checks(suite: object, essential: Collection[str] = ()) -> Iterator[CheckResult]:
    """Once an essential check has not passed, the rest are not made."""
    blocker = None
    for method in (name for name in vars(type(suite)) if not name.startswith("_")):
        name = _SPELLINGS.get(method, method.replace("_", " "))
        if blocker:
            yield CheckResult(Grade.NOT_CHECKED, name, f'It needs the check "{blocker}" to pass.')
            continue
        grade, detail = _graded(getattr(suite, method))
        if name in essential and grade is not Grade.PASSED:
            blocker = name
        yield CheckResult(grade, name, detail)


def _graded(check: Callable[[], str]) -> tuple[Grade, str]:
    try:
        return Grade.PASSED, check()
    except Noted as advice:
        return Grade.NOTED, str(advice)
    except NotChecked as reason:
        return Grade.NOT_CHECKED, str(reason)
    except Failure as failure:
        return Grade.FAILED, str(failure)
    except AwsError as error:
        if any(word in error.code for word in _MISSING):
            return Grade.FAILED, f"{error}, so a part of the stack is missing. {REPAIR}"
        # A right that the caller lacks says nothing about the stack.
        return Grade.NOT_CHECKED if error.code.startswith(_DENIED) else Grade.FAILED, explain(error)


def eventually(attempt: Callable[[], T], seconds: float, pause_seconds: float = 0.5) -> T:
    """The first true result or, once the time is up, the last false one."""
    give_up_at = time.monotonic() + seconds
    while not (result := attempt()) and time.monotonic() < give_up_at:
        time.sleep(pause_seconds)
    return result
