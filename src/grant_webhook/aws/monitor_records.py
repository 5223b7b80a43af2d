"""What the list of problems remembers, in the notices table.

A record is stored as a JSON array of its fields. So add a field only at the end, and give it a default.
"""

from collections.abc import Callable, Iterator
from datetime import datetime
from functools import cache
from typing import Any, Generic, NamedTuple, TypeVar

from pydantic import TypeAdapter

from grant_webhook.aws.dead_letters import ListedLetter
from grant_webhook.aws.stack import Stack
from grant_webhook.aws.table import Rows, Table


class IndexedLetter(NamedTuple):
    """What is known of a dead letter without reading it again."""

    listed: ListedLetter  # As it was when it was read.
    rules: str  # A digest of the rules that it was read by.
    received_at: datetime
    unused: str  # 0.2.0 kept a hash here.
    terms: str | None  # Short hashes of what it claims or quotes. None if there are too many.
    has_credential: bool
    claims: tuple[tuple[str, str | None], ...]  # The id and the resource of its first events that had not arrived.
    has_more_claims: bool
    has_arrived: bool = False  # Every event that it claims is in the inbox.
    detail: str = ""  # Why an authentic one was rejected.

    @property
    def key(self) -> str:
        return self.listed.key


class Dismissal(NamedTuple):
    key: str
    problem_id: str
    findings: tuple[str, ...]  # Their keys.
    stored_before: datetime | None  # 0.2.0 dismissed the dead letters that were stored before this without their keys.
    is_of_a_condition: bool  # It lapses when the condition ends, so that the next one is reported.


class Dismissed(NamedTuple):
    """Why one finding was dismissed, under the name of its event or its resource. Only people read these."""

    key: str
    at: datetime
    caller: str
    source: str | None
    problem_id: str
    what: str  # The finding's detail, such as the numbers that a gap lacks.
    reason: str
    event_id: str | None


class Mailing(NamedTuple):
    """What the monitor last saw of a problem, and when it last sent mail about it."""

    key: str  # The problem's id.
    open_since: datetime
    findings: int
    latest: datetime | None
    has_news: bool  # Something has been found since the last mail.
    sent_at: datetime | None


class Milestone(NamedTuple):
    """A time that the monitor remembers: when it did some work, or last heard from a source."""

    key: str
    at: datetime
    resume_at: str | None = None  # Where to go on from, while it is unfinished.


R = TypeVar("R", bound=IndexedLetter | Dismissal | Dismissed | Mailing | Milestone)

_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)  # Building one takes milliseconds.


class Records(Generic[R]):
    def __init__(self, table: Table, record_type: str, fields: type[R]) -> None:
        self._rows = Rows(table, record_type)
        self._adapter: TypeAdapter[R] = _adapter(fields)

    def all(self, prefix: str = "") -> Iterator[R]:
        """In the order of their keys, which is also the order in which S3 lists."""
        return (self._adapter.validate_json(item["record"]) for item in self._rows.all(prefix))

    def put(self, record: R) -> None:
        self._rows.put(record.key, {"record": self._adapter.dump_json(record).decode()})

    def remove(self, record: R) -> None:
        self._rows.delete(record.key)


class MonitorRecords:
    """These are no part of `Stack`, because `receive` must not load pydantic."""

    def __init__(self, stack: Stack) -> None:
        self.letters = Records(stack.notices.table, "letter", IndexedLetter)
        self.dismissals = Records(stack.notices.table, "dismissal", Dismissal)
        self.dismissed = Records(stack.notices.table, "dismissed", Dismissed)
        self.mailings = Records(stack.notices.table, "mailing", Mailing)
        self.milestones = Records(stack.notices.table, "milestone", Milestone)
