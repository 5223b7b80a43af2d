"""An application with the handlers of docs/consuming.md."""

import sqlite3
from contextlib import closing
from decimal import Decimal
from types import SimpleNamespace
from typing import NamedTuple

from tests.support import defined_in

keep_state = defined_in("docs/consuming.md", "keep_state")
keep_entry = defined_in("docs/consuming.md", "keep_entry")


class Tables(NamedTuple):
    states: dict  # The event's id, by source and resource.
    states_by_type: dict  # The same, by source, resource and type.
    ledger: dict  # The amount, by source and event, as 0.3.0's manual had an application keep it.
    entries: dict  # The net, by source and entry.


def store(messages):
    """What the manual's handlers make of some messages."""
    payments = {}
    with closing(sqlite3.connect(":memory:")) as database:
        for body in messages:
            message = SimpleNamespace(**{"amends": None, "version": None} | body | {"payload": body["payload"] or {}})
            if "amount" in message.payload:
                key, row = (
                    (message.source, message.amends or message.event_id),
                    (message.version or "", message.payload),
                )
                payments[key] = max(row, payments.get(key, row), key=lambda one: one[0])
            if "money" in body:
                message.money = SimpleNamespace(**body["money"])
                keep_entry(database, message)
            if message.resource_id is not None:
                keep_state(database, message)
                message.source += f" {message.event_type}"
                keep_state(database, message)
        tables = {name for (name,) in database.execute("SELECT name FROM sqlite_schema")}
        states = list(database.execute("SELECT source, award, event_id FROM awards")) if "awards" in tables else ()
        entries = database.execute("SELECT source, id, net FROM ledger") if "ledger" in tables else ()
        return Tables(
            {(source, award): event for source, award, event in states if " " not in source},
            {(source.split()[0], award, source.split()[1]): event for source, award, event in states if " " in source},
            {key: str(payload["amount"]) for key, (_, payload) in payments.items()},
            {(source, entry): Decimal(net) for source, entry, net in entries},
        )
