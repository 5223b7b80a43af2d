"""What docs/consuming.md promises to an application that keeps the message with the highest version."""

import json
from collections import defaultdict
from random import Random

from tests.promises.consumer import store


def inboxes(world):
    """The messages that each application has taken, by its name."""
    queue = world.cloud.events
    taken = {"the queue": [json.loads(one.body) for one in queue.accepted if one not in queue.given_up]}
    for name, application in getattr(world, "applications", {}).items():
        taken[name] = [request.message for request in application.requests if request.is_taken]
    return taken


def the_order_of_arrival_does_not_matter(world):
    random = Random(0)
    for name, messages in inboxes(world).items():
        again = messages + random.choices(messages, k=len(messages))
        random.shuffle(again)
        if not store(messages) == store(again) == store(messages + again):
            yield f"{name} ends otherwise when its messages are shuffled and repeated"


def a_version_belongs_to_one_event(world):
    events = defaultdict(set)
    for message in _senders_events(world):
        version = message["version"]
        if not (version.isdecimal() and len(version) == 60):
            yield f"{message['event_id']} has the version {version}"
        for key in (message["resource_id"], message.get("amends") or message["event_id"]):
            events[message["source"], key or message["event_id"], version].add(message["event_id"])
    yield from (f"{sorted(ids)} share a version" for ids in events.values() if len(ids) > 1)


def only_a_correction_changes_a_version(world, is_excused):
    versions = defaultdict(set)
    for message in _senders_events(world):
        if not is_excused(message):
            versions[message["source"], message["event_id"]].add(message["version"])
    yield from (f"{name} went with several versions" for name, seen in versions.items() if len(seen) > 1)


def each_destination_ends_as_the_queue_does(world, is_excused):
    """Once the operator has mended all."""
    queue, *others = ((name, _tables(messages, is_excused)) for name, messages in inboxes(world).items())
    for name, tables in others:
        yield from (f"{name} {difference}" for difference in _differences(queue[1], tables))


def the_crm_ends_as_the_queue_does(world, is_excused):
    """The CRM only overwrites. An entry is excused if any of its messages is."""
    messages = [one for one in inboxes(world)["the queue"] if "money" in one]
    excused = {(one["source"], one["money"]["id"]) for one in world.messages() if "money" in one and is_excused(one)}
    expected, found = store(messages).entries, world.upserts.entries
    for key in sorted((expected.keys() | found.keys()) - excused):
        if expected.get(key) != found.get(key):
            yield f"the CRM has {found.get(key)} for {key}, not {expected.get(key)}"


def a_replay_rebuilds_a_lost_table(world, is_excused, books=None):
    """It sends messages, so it is the last check."""
    before, count = inboxes(world)["the queue"], len(world.cloud.events.accepted)
    world.type_in("grant-webhook events replay --to queue --since 2000-01-01")
    world.settle()
    replayed = world.messages()[count:]
    sent = {message["event_id"] for message in before}
    again = (message for message in replayed if message["event_id"] in sent)
    yield from _differences(_tables(before, is_excused), _tables(again, is_excused))
    yield from books.differences(replayed) if books else ()


def _senders_events(world):
    """A `ledger_entry` has the version of the event that it stands for."""
    return (one for messages in inboxes(world).values() for one in messages if one["event_type"] != "ledger_entry")


def _tables(messages, is_excused):
    return store(message for message in messages if not is_excused(message))


def _differences(expected, found):
    for table, rows, other_rows in zip(expected._fields, expected, found, strict=True):
        for key in sorted(rows.keys() | other_rows.keys()):
            if rows.get(key) != other_rows.get(key):
                yield f"has {other_rows.get(key)} in {table} for {key}, not {rows.get(key)}"
