"""What a settled world shows, arranged for the checks. It reads the stores, and uses no code of the product."""

import json
from collections import Counter, defaultdict
from datetime import datetime
from functools import cached_property
from hashlib import sha256
from typing import NamedTuple

from tests.model.clock import START
from tests.model.sqs import Message
from tests.promises.consumer import store
from tests.promises.deliveries import BANK_EPOCH, FORGED, MISTAKE, Event

REPLAY_WINDOW_SECONDS = 300
STAND_IN = "entry-"  # How the id of a `ledger_entry` begins. No sender means one, so `totals` checks them.


class Sent(NamedTuple):
    message: Message
    body: dict
    event: Event

    @property
    def is_flagged(self):
        return self.body["late"] or self.body["replay"]


class Life:
    """All that was written to one key of the inbox. After an expiry, a key can be taken again."""

    def __init__(self, item):
        self.facts = json.loads(item["facts"]["S"])
        self.stored_at = (datetime.fromisoformat(item["shelved_at"]["S"]) - START).total_seconds()
        self.admissions = self.expiries = self.releases = 0
        self.receipts = {}  # The last state that each one had.
        self.item = self.state = self.changed_at = self.pending_since = None

    def add(self, seconds, old, new):
        if new is None:
            self.expiries += 1
            return
        self.item, self.state, self.changed_at = new, new["event_state"]["S"], seconds
        if self.state == "pending":
            self.pending_since = (datetime.fromisoformat(new["shelved_at"]["S"]) - START).total_seconds()
        self.admissions += old is None
        self.releases += old is not None and old["receipt"] != new["receipt"] and new["publish_mode"]["S"] == "release"
        self.receipts[new["receipt"]["S"]] = self.state

    @property
    def steps(self):
        return {json.loads(step["S"])["outcome"] for step in self.item.get("history", {"L": []})["L"]}


class Evidence:
    def __init__(self, world, is_mended=False, findings=None, is_clean=False):
        """Once the operator has mended all, a genuine delivery is owed even if it was rejected.

        `findings` are the open ones of the list of problems, if the operator has looked.
        """
        self.findings = findings
        self.is_clean = is_clean
        self.world = world
        self.is_mended = is_mended
        self.lives = {}
        for seconds, key, old, new in world.changes:
            if key[0].startswith(STAND_IN):
                continue
            if key not in self.lives:
                self.lives[key] = Life(new)
            self.lives[key].add(seconds, old, new)

        self.deliveries = list({answer.delivery.body: answer.delivery for answer in world.answers}.values())
        self.acknowledged = list({one.delivery.body: one.delivery for one in world.answers if one.is_2xx}.values())
        self.offered = {event.name: self.ranked(event) for one in self.deliveries for event in one.events}
        self.owed = [event for delivery in (*self.acknowledged, *self._recoverable()) for event in delivery.events]

        self.sent, self.sent_by_name = [], defaultdict(list)
        for message in world.cloud.events.accepted:
            body = json.loads(message.body)
            if FORGED not in body["event_id"] and body["event_type"] != "ledger_entry":
                name = body["event_id"], body["source"]
                self.sent.append(Sent(message, body, self.offered[sender_id(*name), body["source"]]))
                self.sent_by_name[name].append(self.sent[-1])
        read = [one.body for one in self.sent if one.message not in world.cloud.events.given_up]
        self.tables = store(read)
        self.mistaken = {(one.source, one.resource) for one in self.offered.values() if one.position == MISTAKE}

    def is_beyond_repair(self, message):
        """Whether an event of its resource is erased, retracted or expired, so that nobody can send it again."""
        return (message["source"], message["resource_id"] or message["event_id"]) in self._beyond_repair

    @cached_property
    def _beyond_repair(self):
        gone = (life.facts for life in self.lives.values() if life.expiries or life.state in ("erased", "retracted"))
        return {(facts["source"], facts["resource_id"] or facts["event_id"]) for facts in gone}

    def is_erased(self, event):
        """Whether the operator has at least begun to erase it."""
        return (event.id, event.source) in self.world.erasures

    def state(self, name):
        return self.lives[name].state if name in self.lives else None

    def erasures_to_repeat(self):
        """Those that broke off, and those that could not know of a copy: one in flight, unverified or answered 503."""
        again = {name for name, (_, ended) in self.world.erasures.items() if ended is None}
        for answer in self.world.answers:
            for name in {(event.id, event.source) for event in answer.delivery.events} & self.world.erasures.keys():
                started, ended = self.world.erasures[name]
                is_unknown = not answer.is_2xx and (answer.is_rotated or answer.status != 401)
                if answer.answered_at > started and (is_unknown or answer.sent_at < (ended or 0)):
                    again.add(name)
        return again

    def ranked(self, event):
        """A time in the future ranks as the event's arrival."""
        if event.source == "bank" and event.name in self.lives:
            arrival = datetime.fromisoformat(self.lives[event.name].facts["received_at"]).timestamp() - BANK_EPOCH
            if event.position > arrival + REPLAY_WINDOW_SECONDS:
                return event._replace(position=arrival)
        return event

    def _recoverable(self):
        """What got a 401, or is known to be a dead letter. The exceptions are those of docs/guarantees.md."""
        if not self.is_mended:
            return []
        logged = Counter((line["outcome"], line.get("body_sha256")) for line in self.world.log)
        recoverable = []
        for answer in self.world.answers:
            delivery = answer.delivery
            if delivery.events and not answer.is_2xx and not any(map(self.is_erased, delivery.events)):
                body_sha256 = sha256(delivery.body).hexdigest()
                is_reported_lost = answer.is_rotated and logged["NOT_KEPT", body_sha256]  # Over the budget.
                if logged["DEAD_LETTERED", body_sha256] or (answer.status == 401 and not is_reported_lost):
                    recoverable.append(delivery)
        return recoverable


def sender_id(event_id, source):
    """A state that has returned has a suffix of ours on its id."""
    return event_id.partition(":")[0] if source == "plans" else event_id
