"""Senders that start to count again, leave out dates, and change what they have sent. Each retries until a 2xx."""

from itertools import count

from grant_webhook.events.order import age
from grant_webhook.lookup.events import find
from grant_webhook.lookup.selection import Selection
from tests.model.clock import DAY, HOUR, MINUTE
from tests.promises import versions
from tests.promises.consumer import store
from tests.promises.deliveries import grant
from tests.promises.runbook import problems_of
from tests.promises.traffic import RETRY_WAITS, send_until_answered

# For each habit, the share of events that have their true time. The others have none, or one date for all.
DATED = {"dated": 1, "mixed": 0.5, "undated": 0, "one date": 0}


class Counting:
    def __init__(self, world, random):
        self._world, self._random = world, random
        self.awards = [_Award(world, random, f"AWD-{number}") for number in range(random.randint(2, 6))]
        for source in ("grant", "flagging"):
            world.redeploy(source, 'event.occurred_at = ["created", "arrival_time()"]')

    def go_on(self):
        for award in self.awards:
            self._world.clock.spawn(award.go_on, delay=self._random.uniform(0, 5 * MINUTE))

    def brief(self, operator):
        """What the senders say when they are asked."""
        restarted = {award.name: award for award in self.awards if award.has_restarted}
        operator.first_of_new_sequence = lambda name: (
            restarted[name].first_of_new_sequence() if name in restarted else None
        )
        operator.real_changes = {name for award in self.awards for name in award.changed}

    def breaches(self):
        """Once the operator has followed the advice."""
        world = self._world
        released = " ".join(command + " " for _, command, _ in world.commands if "events release" in command)
        checks = {
            "out of date": self._each_award_ends_on_its_last_event(),
            "miscounted": self._a_ledger_has_each_payment_once(),
            "wrong total": self._each_payment_has_its_entry(),
            "unmended": (f"{one.id}: {one.remedies}" for one in problems_of(world)),
            "unstable": versions.the_order_of_arrival_does_not_matter(world),
            "shared version": versions.a_version_belongs_to_one_event(world),
            "new version": versions.only_a_correction_changes_a_version(
                world, lambda message: f" {message['resource_id']} " in released
            ),
            "unsound": (f"{line['detail']} at {line['frames'][-1]}" for line in world.log if "frames" in line),
        }
        return [f"{name}: {detail}" for name, details in checks.items() for detail in details]

    def _each_award_ends_on_its_last_event(self):
        for name, messages in versions.inboxes(self._world).items():
            states, payloads = store(messages).states, {one["event_id"]: one["payload"] for one in messages}
            for award in self.awards:
                held = payloads.get(states.get((award.source, award.name)))
                if held != award.history[-1].payload and not award.is_order_lost:
                    yield f"{name} has {held and held['id']} for {award}, not {award.history[-1].id}"

    def _a_ledger_has_each_payment_once(self):
        awards = [award for award in self.awards if award.source == "flagging"]  # It delivers late events.
        expected = {event.name[::-1]: str(event.payload["amount"]) for award in awards for event in award.history}
        for name, messages in versions.inboxes(self._world).items():
            ledger = store(one for one in messages if one["source"] == "flagging").ledger
            wrong = (key for key in expected.keys() | ledger.keys() if expected.get(key) != ledger.get(key))
            yield from (f"{name} has {ledger.get(key)} for {key}, not {expected.get(key)}" for key in sorted(wrong))

    def _each_payment_has_its_entry(self):
        paid = (event for award in self.awards for event in award.history if event.entry_id)
        expected = {(event.source, event.id): event.payload["amount"] for event in paid}
        for name, messages in versions.inboxes(self._world).items():
            if (entries := store(messages).entries) != expected:
                yield f"{name} differs in {sorted(entries.items() ^ expected.items())}"


class _Award:
    def __init__(self, world, random, name):
        self._world, self._random = world, random
        self.name, self.source = name, random.choice(("grant", "flagging"))
        self.history, self.changed, self.has_restarted, self.is_order_lost = [], [], False, False
        self._habit, self._slowness = random.choice(list(DATED)), random.choice((0, 10, 5 * MINUTE))
        self._sequences, self._in_flight, self._restarted_at = count(1), 0, 0
        self._first_date = int(world.clock.now().timestamp())

    def __str__(self):
        return f"{self.name} ({self._habit})"

    def first_of_new_sequence(self):
        """Of its events, the one that the timeline has first."""
        ending = self._world.look(lambda one: list(find(one.stack, Selection(source=self.source, resource=self.name))))
        new = {event.id for event in self.history[self._restarted_at :]}
        return min((one.metadata for one in ending.reply if one.key.event_id in new), key=age).event_id

    def go_on(self):
        random = self._random
        self._report(random.randint(2, 7))
        self.has_restarted = random.random() < 0.6
        if self.has_restarted:
            # Only a date can tell a slow event of the old sequence from one of the new.
            self._pause(until_all_are_in=self._habit != "dated")
            self._sequences, self._restarted_at = count(1), len(self.history)
            self._report(random.randint(1, 9))
        if random.random() < 0.3:
            self._pause(until_all_are_in=True)
            self._change(random.randrange(len(self.history)))

    def _report(self, events):
        world, random = self._world, self._random
        for _ in range(events):
            world.clock.sleep(1 + random.expovariate(1 / 20))
            created = self._first_date if self._habit == "one date" else None
            created = int(world.clock.now().timestamp()) if random.random() < DATED[self._habit] else created
            fields = {"id": f"{self.name}-{len(self.history)}", "created": created, "amount": random.randint(1, 999)}
            fields |= {"type": "payment_made", "currency": "USD"} if fields["amount"] % 3 == 0 else {}
            delivery = grant(next(self._sequences), self.name, self.source, **fields)
            self.history += delivery.events
            for _ in range(random.choice((1, 1, 2))):
                self._in_flight += 1
                world.clock.spawn(self._send, delivery, delay=random.uniform(0, self._slowness))

    def _change(self, index):
        event = self.history[index]
        fields = {"created": None} | event.payload | {"amount": event.payload["amount"] + 1000}
        delivery = grant(fields.pop("sequence"), fields.pop("award_id"), self.source, **fields)
        self.history[index] = delivery.events[0]
        self.changed.append(event.id)
        self._in_flight += 1
        self._send(delivery)

    def _send(self, delivery):
        sent_at = self._world.clock.seconds
        send_until_answered(self._world, delivery, RETRY_WAITS * 5, stop_below=300)
        # An event with no date ranks as its arrival, so after a long delay nothing says which sequence it is of.
        self.is_order_lost |= self._habit != "dated" and self._world.clock.seconds - sent_at > 20 * MINUTE
        self._in_flight -= 1

    def _pause(self, until_all_are_in):
        while self._in_flight and until_all_are_in:
            self._world.clock.sleep(HOUR)
        self._world.clock.sleep(self._random.choice((MINUTE, 2 * HOUR, DAY + HOUR)))
