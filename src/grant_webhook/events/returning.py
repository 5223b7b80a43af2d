"""Decides whether a repeated body is a retry or a change back, where an event's id is a hash of its content.

Paused, active, paused is three events, though the first and the third are the same bytes. Paused, paused is one.
So a resource's arrivals are numbered in *runs*: the number goes up whenever the content changes. A copy in the same run
as the stored event is a duplicate. A copy in a later run has returned, and is stored as `<hash>:<run>`.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import accumulate, pairwise
from typing import NamedTuple

from grant_webhook.events.event import EventMetadata, digest
from grant_webhook.gate.limits import MAX_ID_CHARACTERS
from grant_webhook.gate.times import EPOCH

# No known sender retries for more than 15 days.
RETRY_SPAN = timedelta(days=16)

_UNANSWERED_KEPT = 25


class LastArrival(NamedTuple):
    """The last delivery about one resource or, for events that have none, from one source."""

    at: datetime = EPOCH
    delivery: str = ""  # A digest of its ids, by which the retry of a whole batch is known.
    first_run: int = 0
    last_run: int = 0
    last_id: str = ""
    # The hashed ids that an operator admitted, and when. Their sender got no 2xx, so may still be retrying them.
    unanswered: tuple[str, ...] = ()
    unanswered_at: datetime = EPOCH
    run_began_at: datetime = EPOCH
    signed_at: float = 0  # In Unix seconds. A captured request keeps its old time, and so cannot begin a run.


class Run(NamedTuple):
    number: int | None  # None if a later delivery has been seen. Such an event never counts as a return.
    may_be_a_retry: bool = False  # Its id is among the `unanswered`.
    is_undone: bool = False  # The state before it has arrived again since, and was taken for a duplicate.


def number_runs(
    last: LastArrival, ids: Sequence[str], arrival: datetime, signed_at: float | None = None, *, is_answered: bool
) -> tuple[list[Run], LastArrival]:
    """Return the run of each of a delivery's ids about one resource, and what to store in place of `last`."""
    delivery = digest(*ids)
    if delivery == last.delivery:
        first_run = last.first_run
    elif arrival < last.at or (signed_at and signed_at < last.signed_at):
        return [Run(None, is_undone=last.run_began_at < arrival < last.at)] * len(ids), last
    else:
        first_run = last.last_run if digest(ids[0]) == last.last_id else last.last_run + 1
    numbers = list(accumulate((int(before != after) for before, after in pairwise(ids)), initial=first_run))
    retried = last.unanswered if arrival - last.unanswered_at < RETRY_SPAN else ()
    runs = [Run(number, digest(one) in retried) for number, one in zip(numbers, ids, strict=True)]

    new = last._replace(delivery=delivery, first_run=first_run, last_run=numbers[-1], last_id=digest(ids[-1]))
    new = new._replace(at=max(arrival, last.at), signed_at=max(signed_at or 0, last.signed_at))
    if new.last_run != last.last_run:
        new = new._replace(run_began_at=arrival)
    if not is_answered:
        unanswered = tuple(dict.fromkeys((*retried, *map(digest, ids))))[-_UNANSWERED_KEPT:]
        new = new._replace(unanswered=unanswered, unanswered_at=new.at)
    return runs, new


def is_repeat(last: LastArrival, ids: Sequence[str]) -> bool:
    """Whether a delivery begins in the last run, or is the last delivery again."""
    return digest(ids[0]) == last.last_id or digest(*ids) == last.delivery


def returned_id(content_id: str, run: int) -> str:
    return _with_suffix(content_id, str(run))


def content_id(metadata: EventMetadata) -> str:
    """The id that an event has in its sender's request, which lacks any suffix of ours."""
    return metadata.amends or metadata.event_id.removesuffix(f":{metadata.run}" if metadata.run > 1 else "")


def amendment_id(duplicate: EventMetadata) -> str:
    """The id under which a duplicate that differs is sent on, as a new version of its event."""
    return _with_suffix(duplicate.event_id, f"amended-{version_id(duplicate)}")


def version_id(duplicate: EventMetadata, length: int | None = 8) -> str:
    """Names a duplicate that differs. The same body gets another name if it returns after a different one."""
    return duplicate.fingerprint[:length] + (f"-{duplicate.copy}" if duplicate.copy > 1 else "")


def _with_suffix(event_id: str, suffix: str) -> str:
    if len(event_id) + len(suffix) >= MAX_ID_CHARACTERS:
        event_id = digest(event_id)
    return f"{event_id}:{suffix}"
