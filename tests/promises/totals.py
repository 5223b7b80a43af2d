"""The totals, worked out from what the senders meant, against those of each application and of the export."""

from collections import Counter, defaultdict
from decimal import Decimal

from tests.promises.consumer import store
from tests.promises.deliveries import MISTAKE
from tests.promises.versions import inboxes


class Books:
    """Each entry stands as the last of its events says, of those that were stored and were no mistake."""

    def __init__(self, evidence):
        self._evidence, self._events = evidence, defaultdict(list)
        for event in (evidence.ranked(event) for one in evidence.deliveries for event in one.events):
            if event.entry_id and event.name in evidence.lives and event.position != MISTAKE:
                self._events[event.source, event.entry_id].append(event)
        self.nets = {key: max(events, key=lambda one: one.position).net for key, events in self._events.items()}

    def each_application_agrees(self):
        """An event that was erased before it arrived reaches a ledger only by a replay."""
        erased = {key for key, events in self._events.items() if any(map(self._evidence.is_erased, events))}
        for name, messages in inboxes(self._evidence.world).items():
            yield from (f"{name} {wrong}" for wrong in self.differences(messages, but=erased))

    def differences(self, messages, but=()):
        found = store(messages).entries
        for key in sorted((found.keys() | self.nets.keys()) - set(but)):
            if found.get(key, 0) != self.nets.get(key, 0):
                yield f"has {found.get(key)} for {key}, not {self.nets.get(key)}"

    def the_export_agrees(self, report):
        expected = Counter()
        for (source, _), net in self.nets.items():
            expected[source] += Decimal(net)
        found = Counter({total.source: total.net for total in report.ledger.totals if total.month == "all"})
        if +found != +expected:
            yield f"the export has {dict(found)}, not {dict(expected)}"
