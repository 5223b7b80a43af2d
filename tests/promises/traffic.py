"""The senders of one seed. They retry, repeat, reorder, give up, make mistakes and have wrong clocks."""

from contextlib import contextmanager

from tests.model.clock import DAY, HOUR, MINUTE, START
from tests.promises import old_release
from tests.promises.deliveries import BANK_EPOCH, MISTAKE, batch, forgery, grant, malformed, paying, payment, plan, scan

BUSY_SECONDS = 10 * MINUTE
RETRY_WAITS = (2, 20, 2 * MINUTE, 20 * MINUTE, 5 * HOUR, DAY, 2 * DAY)
LARGE_BATCH = 12  # The simulation lowers the limit to match.

_BANK_NOW = int(START.timestamp()) - BANK_EPOCH


def send_until_answered(world, delivery, waits=RETRY_WAITS, stop_below=500):
    """Some senders retry only a 5xx, and others whatever is not a 2xx."""
    for wait in (0, *waits):
        world.clock.sleep(wait)
        if (status := world.post(delivery)) and status < stop_below:
            return status
    return None


def in_another_request(event, random):
    """A request that brings an event again, and differs from each that brought it before."""
    if event.source == "bank":
        company = payment(f"{event.id}-company", event.position, None)
        return batch(event, company, unsound=[{}] * random.randint(0, 1))
    return grant(event.position, event.resource, event.source, random.random() < 0.3, id=event.id, note="resent")


class Traffic:
    def __init__(self, world, random, is_clean=False):
        """Clean traffic has retries, copies, stale echoes and scanners, and nothing that needs attention."""
        self._is_clean = is_clean
        self._world = world
        self._random = random
        self._shuffle_seconds = random.choice((0, 3, 10, 60, 5 * MINUTE))
        self._repeat_rate = random.choice((0.1, 0.3, 0.6))
        self._stale_rate = 0 if is_clean else random.choice((0, 0, 0.1))
        self._is_upgraded = random.random() < 0.2

    def start(self):
        random, clock = self._random, self._world.clock
        for number in range(random.randint(2, 10)):
            source = random.choice(("grant", "grant", "grant", "flagging", "changing", "bank", "bank", "plans"))
            at, pace = random.uniform(0, BUSY_SECONDS * 0.8), random.choice((0.1, 2, 10))
            if source == "plans":
                clock.spawn(self._change_a_plan, f"PLAN-{number}", random.choice((pace, pace, HOUR)), delay=at)
            elif source == "bank":
                self._report_payments(f"PM-{number}", at, pace)
            else:
                self._report_an_award(source, f"AWD-{number}", at, pace)
        for number in range(random.randint(0, 8)):
            stranger = scan if self._is_clean else random.choice((forgery, forgery, scan, malformed))
            self._dispatch(stranger(number), random.uniform(0, BUSY_SECONDS))
        if not self._is_clean and random.random() < 0.25:
            source = random.choice(("grant", "bank", "plans"))
            clock.after(random.uniform(0, BUSY_SECONDS), self._world.rotated.update, {source: "rotated early"})

    def _report_an_award(self, source, resource, at, pace):
        random, history = self._random, list(self._awards(source, resource))
        if self._is_upgraded and source != "changing":
            self._leave_to_the_old_release(history)
            at = 0
        for delivery in history:
            at += random.expovariate(1 / pace)
            behind = random.choice((10, -10)) * MINUTE * (random.random() < self._stale_rate)
            self._dispatch(delivery._replace(clock_behind=behind), at + random.uniform(0, self._shuffle_seconds))

    def _awards(self, source, resource):
        random = self._random
        for sequence in range(1, random.randint(2, 20)):
            oddity = 1 if self._is_clean else random.random()
            kind = paying(sequence, resource) if 0.7 < oddity < 0.95 else {}
            yield grant(sequence, resource, source, **{"type": "deadline_updated"} if 0.5 < oddity < 0.7 else kind)
            if oddity < 0.03:
                yield grant(sequence, resource, source, note="the same id, and another body")
            elif oddity < 0.06:
                yield grant(sequence, resource, source, id=f"twin_{resource}_{sequence}")
            elif oddity < 0.1:
                yield grant(sequence, resource, source, ignored=True)
            elif oddity < 0.12 and source != "changing":
                kind = paying(sequence + 1, resource) if oddity < 0.11 else {}
                yield grant(MISTAKE, resource, source, created=BANK_EPOCH + sequence, **kind)

    def _leave_to_the_old_release(self, history):
        """Some of the award's first events are pending at the upgrade. Their sender may send them again."""
        random, world = self._random, self._world
        distinct = {one.events[0].id: one for one in history[:6] if not one.events[0].ignored}
        accepted = random.sample(list(distinct.values()), random.randint(1, len(distinct)))
        with _stream_already_read(world):
            for delivery in accepted:
                due_in = random.uniform(0, old_release.DELAY_SECONDS) if random.random() < 0.9 else None
                old_release.accept(world, delivery, due_in)
        if random.random() < 0.3:
            lowest = min((delivery.events[0] for delivery in accepted), key=lambda event: event.position)
            if lowest.position == 1:
                old_release.crash_after_the_watermark(world, lowest)

    def _report_payments(self, resource, at, pace):
        """Batches overlap, and many events share a second. A large batch has later events close behind it."""
        random, numbers, previous = self._random, iter(range(1000)), []

        def new(second):
            is_future = not self._is_clean and random.random() < 0.02
            about = resource if random.random() < 0.9 else None
            second = _BANK_NOW + int(second) + is_future * 3653 * DAY
            return payment(f"EV-{resource}-{next(numbers)}", second, about, random.random() < 0.1)

        if random.random() < 0.25:
            self._dispatch(batch(*(new(at - random.uniform(0, 30)) for _ in range(LARGE_BATCH))), at)
        for _ in range(random.randint(1, 8)):
            at += random.expovariate(1 / pace)
            events = [new(at - random.randint(0, 1)) for _ in range(random.randint(1, 4))]
            chosen, previous = events + previous[: random.randint(0, 1)], events
            self._dispatch(batch(*random.sample(chosen, len(chosen))), at + random.uniform(0, self._shuffle_seconds))

    def _change_a_plan(self, resource, pace):
        """This sender has no ids and no times, so it waits for each 2xx before it reports the next change."""
        world, random, status, captured = self._world, self._random, None, None
        for change in range(random.randint(2, 10)):
            status = random.choice([other for other in ("active", "paused", "overdue") if other != status])
            delivery, changed_at = plan(status, change, resource), world.clock.seconds
            for _ in range(1 + (random.random() < self._repeat_rate)):
                if not send_until_answered(world, delivery, stop_below=300):
                    return
            # A stranger sends the previous request again, while it is fresh. Signed times are in whole seconds.
            if (
                captured
                and world.clock.seconds - 4 * MINUTE < captured.sent_at < changed_at - 1
                and random.random() < 0.2
            ):
                world.post(captured.delivery, signed_seconds_ago=world.clock.seconds - captured.sent_at)
            captured = next(answer for answer in reversed(world.answers) if answer.delivery is delivery)
            world.clock.sleep(random.expovariate(1 / pace))

    def _dispatch(self, delivery, at):
        """A copy can race the first, come after a lost reply, or be a capture that is played days later."""
        random, delay = self._random, 0
        while True:
            waits = RETRY_WAITS[: random.choice((0, 2, 4, len(RETRY_WAITS)))]
            waits = RETRY_WAITS * 3 if self._is_clean and delivery.events else waits
            stop_below = 300 if delivery.events and len(waits) < len(RETRY_WAITS) else 500
            self._world.clock.spawn(send_until_answered, self._world, delivery, waits, stop_below, delay=at + delay)
            if random.random() > self._repeat_rate:
                return
            delay = random.choice((0, 0, 0.01, 5, MINUTE, HOUR, 3 * DAY)) * random.random()


@contextmanager
def _stream_already_read(world):
    stream = world.cloud.inbox.watchers.pop(0)
    yield
    world.cloud.inbox.watchers.insert(0, stream)
