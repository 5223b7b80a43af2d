"""One look at a stack: what the finders of problems share, each read once."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache, cached_property

from grant_webhook.attention.dismissals import Dismissals
from grant_webhook.aws.cloudwatch import Alarm, Topic, firing_alarms
from grant_webhook.aws.connection import in_parallel
from grant_webhook.aws.deliveries import Health, Owed
from grant_webhook.aws.monitor_records import Milestone, MonitorRecords
from grant_webhook.connecting.secrets import secret_state
from grant_webhook.events.lifecycle import State
from grant_webhook.operations.deployment import Deployment

_OLDEST_SHOWN = 5

_Rank = tuple[bool, bool, datetime, str]


@dataclass
class Backlog:
    """What a destination has yet to take."""

    waiting: int = 0
    given_up: int = 0
    failure: str | None = None
    skipped: int = 0
    _ranked: list[tuple[_Rank, str, Owed]] = field(default_factory=list)  # Each with its message group, if it waits.
    _waiting: Counter[int] = field(default_factory=Counter)  # By the hash of each message group, to save memory.

    @property
    def oldest(self) -> list[Owed]:
        """The first of each resource that waits, with the refused ones on top. Then those that were given up on."""
        return [owed for _, _, owed in self._ranked]

    def add(self, owed: Owed, failure: str | None) -> None:
        delivery, group = owed.delivery, owed.delivery.id if owed.ending else owed.delivery.group
        if owed.ending:
            self.given_up += 1
        else:
            self.waiting += 1
            self._waiting[hash(group)] += 1
        self.failure = self.failure or failure
        rank = bool(owed.ending), not failure, delivery.published_at, delivery.event.metadata.version or ""
        firsts: dict[str, tuple[_Rank, str, Owed]] = {}
        for one in sorted([*self._ranked, (rank, group, owed)], key=lambda one: one[0]):
            firsts.setdefault(one[1], one)
        self._ranked = list(firsts.values())[:_OLDEST_SHOWN]

    def followers(self, owed: Owed) -> int:
        """How many wait behind one of `oldest`."""
        return 0 if owed.ending else self._waiting[hash(owed.delivery.group)] - 1


class Inspection:
    def __init__(self, deployment: Deployment, *, tidies: bool = False) -> None:
        """Only the monitor `tidies`: it stores what it has worked out, and removes the notices that are spent."""
        self.deployment = deployment
        self.stack = deployment.stack
        self.described = deployment.described
        self.now = self.stack.now()
        self.records = MonitorRecords(self.stack)
        self.dismissals = Dismissals(self.stack)
        self.tidies = tidies
        self.secret = cache(lambda source: secret_state(self.stack, self.described[source]))
        self.newest = cache(self._newest)

        # The finders add to these as they read, so that `status` need neither read a list twice nor hold it in memory.
        self.letter_counts = Counter[tuple[str, str, bool]]()  # By source, reason, and whether authentic.
        self.last_heard = defaultdict[str, dict[str, datetime]](dict)  # By source and outcome.
        self.backlogs = defaultdict[str, Backlog](Backlog)  # By destination.
        self.pending = 0
        self.pending_since = self.now

    def note_arrival(self, source: str, outcome: str, at: datetime) -> None:
        self.last_heard[source][outcome] = max(at, self.last_heard[source].get(outcome, at))

    def remembered(self, name: str) -> datetime | None:
        return self._milestones[name].at if name in self._milestones else None

    def remember(self, name: str, at: datetime) -> None:
        if self.tidies and at != self.remembered(name):
            self.records.milestones.put(Milestone(name, at))

    @cached_property
    def alarms(self) -> list[Alarm]:
        return firing_alarms(self.stack)

    @cached_property
    def healths(self) -> dict[str, Health]:
        return self.stack.deliveries.healths()

    @cached_property
    def topic(self) -> Topic | None:
        arn = self.deployment.outputs.get("AlarmTopicArn")
        return Topic(self.stack.aws, arn) if arn else None

    @cached_property
    def reaches_nobody(self) -> bool:
        return bool(self.topic and not self.deployment.is_local and not any(self.topic.subscribers().values()))

    @cached_property
    def _milestones(self) -> dict[str, Milestone]:
        return {milestone.key: milestone for milestone in self.records.milestones.all()}

    @cached_property
    def on_redrive_queue(self) -> int:
        return self.stack.queues.depth(self.stack.settings.redrive_queue_url)

    def _newest(self, source: str, state: State) -> datetime | None:
        """The arrival of a source's newest event in a settled state."""
        shards = self.stack.inbox.by_arrival(source, state, (None, None), newest_first=True, page_items=1)
        newest = filter(None, in_parallel(lambda shard: next(shard, None), shards))
        return max((event.metadata.arrived_at for event in newest), default=None)
