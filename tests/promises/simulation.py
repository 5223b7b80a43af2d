"""Seeded runs of the real functions through faults and outages. A seed always gives the same run.

python -m tests.promises.simulation --deliveries 1000000
python -m tests.promises.simulation --seed 17
"""

import argparse
import gc
import sys
from collections import Counter
from contextlib import closing
from functools import partial
from hashlib import sha256
from itertools import count
from multiprocessing import Pool
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import NamedTuple

from grant_webhook.lookup.selection import Selection
from grant_webhook.records.export import export_events
from tests.model.clock import DAY, HOUR, MINUTE
from tests.model.destinations import DeliveringWorld
from tests.model.weather import Storm
from tests.model.world import World
from tests.promises.destinations.promises import delivery_breaches, recorded_as
from tests.promises.destinations.simulation import trouble_destinations
from tests.promises.evidence import Evidence
from tests.promises.promises import breaches_in, repeats
from tests.promises.restarts import Counting
from tests.promises.runbook import Operator, open_findings
from tests.promises.totals import Books
from tests.promises.traffic import BUSY_SECONDS, LARGE_BATCH, Traffic
from tests.promises.versions import (
    a_replay_rebuilds_a_lost_table,
    each_destination_ends_as_the_queue_does,
    the_crm_ends_as_the_queue_does,
)

PROCESSES = 2
SEEDS_A_ROUND = 100

_WithDestinations = partial(DeliveringWorld, has_upserts=True)


class Run(NamedTuple):
    seed: int
    breaches: list[str]
    tally: Counter
    history: str  # A digest of every write to the inbox and every message, with its time.


def simulate(seed):
    world, tally, breaches = (play_restarts if seed % 5 == 3 else play)(seed)
    history = [change[:2] for change in world.changes], [(one.sent_at, one.body) for one in world.cloud.events.accepted]
    return Run(seed, breaches, _tally(world) + tally, sha256(repr(history).encode()).hexdigest())


def play(seed, has_destinations=None):
    """The promises are checked twice: when the trouble has ended, and when the operator has mended what it left."""
    random = Random(seed)
    has_destinations = seed % 8 == 4 if has_destinations is None else has_destinations
    is_clean = random.random() < 0.1 and not has_destinations
    parameters = {
        "DedupeTtlSeconds": 0 if is_clean else random.choice((0, HOUR)),
        "HourlyBudgetRequests": 200 if is_clean else random.choice((5, 200)),
        "KeepRecords": random.choice(("true", "false")),
    }

    def check(**facts):
        evidence = Evidence(world, **facts)
        return evidence, breaches_in(evidence) + (delivery_breaches(evidence) if has_destinations else [])

    storm = partial(Storm, random=random, busy_seconds=BUSY_SECONDS)
    with (_WithDestinations if has_destinations else World)(storm, **parameters) as world:
        world.shrink_batches(in_a_reply=LARGE_BATCH - 1, a_step=random.choice((5, LARGE_BATCH)))
        operator = Operator(world, random)
        Traffic(world, random, is_clean).start()
        if has_destinations:
            trouble_destinations(world, random)
        if not is_clean:
            world.clock.spawn(operator.work)
        if random.random() < 0.3:
            world.clock.spawn(world.monitor, delay=random.uniform(0, 3 * BUSY_SECONDS))
        _wait_out_the_trouble(world)

        evidence, breaches = check(findings=open_findings(world), is_clean=is_clean)
        if not breaches:
            operator.erase_again(evidence.erasures_to_repeat())
            operator.mend()
            _send_what_was_skipped(world)
            evidence, breaches = check(is_mended=True)
        if not breaches:
            breaches = _check_copies(world, random, evidence.is_beyond_repair, Books(evidence))
    return world, _tally_of(evidence), breaches


def play_restarts(seed):
    """The operator follows the advice twice, since a sender can restart again after a release."""
    random, has_destinations = Random(seed), seed % 8 == 4
    storm = partial(Storm, random=random, busy_seconds=BUSY_SECONDS)
    with (_WithDestinations if has_destinations else World)(storm) as world:
        senders, operator, breaches = Counting(world, random), Operator(world, random), []
        if has_destinations:
            trouble_destinations(world, random)
        for _ in range(2):
            if not breaches:
                senders.go_on()
                _wait_out_the_trouble(world)
                senders.brief(operator)
                operator.mend()
                _send_what_was_skipped(world)
                breaches = senders.breaches()
        breaches = breaches or _check_copies(world, random, lambda _: False)
    commands = [command for _, command, _ in world.commands]
    tally = {
        "restarts released": sum("--restart" in command for command in commands),
        "amendments sent": sum("events amend" in command for command in commands),
    }
    return world, Counter(tally), breaches


def _wait_out_the_trouble(world):
    while world.clock.tasks or any(world.clock.seconds < outage.end for outage in world.weather.outages):
        world.clock.sleep(MINUTE + world.weather.retry_lag())
    world.settle()


def _send_what_was_skipped(world):
    """A skip is no problem, so no advice leads to this."""
    for to in world.catalog.destinations if isinstance(world, DeliveringWorld) else ():
        for event_id, source in sorted(recorded_as(world, to, "skipped")):
            world.type_in(f"grant-webhook events replay --to {to} --source {source} {event_id}")
            world.settle()


def _check_copies(world, random, is_excused, books=None):
    breaches = [f"astray: {one}" for one in each_destination_ends_as_the_queue_does(world, is_excused)]
    if isinstance(world, DeliveringWorld):
        breaches += (f"overwritten: {one}" for one in the_crm_ends_as_the_queue_does(world, is_excused))
    breaches += (f"wrong total: {one}" for one in (books.each_application_agrees() if books else ()))
    if random.random() < 0.2:
        breaches += (f"not rebuilt: {one}" for one in a_replay_rebuilds_a_lost_table(world, is_excused, books))
    if random.random() < 0.3:
        with TemporaryDirectory() as folder:
            report = world.look(lambda deployment: export_events(deployment, Selection(), Path(folder, "export"))).reply
        breaches += (f"taken for tampering: {finding}" for finding in report.discrepancies)
        breaches += (f"wrong total: {one}" for one in (books.the_export_agrees(report) if books else ()))
    return breaches


def _tally(world):
    statuses = Counter(answer.status and answer.status // 100 for answer in world.answers)
    messages, outages = world.messages(), world.weather.all_outages
    return Counter(
        {
            "seeds": 1,
            "deliveries": len(world.answers),
            "answered 2xx": statuses[2],
            "answered 4xx": statuses[4],
            "answered 503": statuses[5],
            "not answered": statuses[None],
            "signed with a secret that was rotated early": sum(answer.is_rotated for answer in world.answers),
            "signed by a wrong clock": sum(bool(answer.delivery.clock_behind) for answer in world.answers),
            "failed attempts at a call": world.faults,
            "outages": len(outages),
            "outages of three days": sum(outage.end - outage.start > DAY for outage in outages),
            "events stored": sum(not (old or key[1].endswith("#batch")) for _, key, old, _ in world.changes),
            "runs of the monitor": sum(line["outcome"] == "MONITORED" for line in world.log),
            "commands run as printed": len(world.commands),
            "erasures": len(world.erasures),
            "messages": len(messages),
            "flagged late": sum(message["late"] for message in messages),
            "flagged replay": sum(message["replay"] for message in messages),
            "messages with money": sum("money" in message for message in messages),
            "entries with no event": sum(message["event_type"] == "ledger_entry" for message in messages),
            "flagged tie": sum("tie" in message for message in messages),
            "requests to destinations": sum(len(one.requests) for one in getattr(world, "applications", {}).values()),
            "deliveries outranked at a CRM": sum(line["outcome"] == "DELIVERY_OUTRANKED" for line in world.log),
            "deliveries given up": sum(line["outcome"] == "DELIVERY_GIVEN_UP" for line in world.log),
        }
    )


def _tally_of(evidence):
    lives = evidence.lives
    states = Counter(state for life in lives.values() for state in set(life.receipts.values()))
    return Counter(
        {
            "ids expired": sum(life.expiries for life in lives.values()),
            "states that returned": sum(key[1] == "plans" and ":" in key[0] for key in lives),
            "large batches": states["split"],
            "superseded": states["superseded"],
            "mistakes released": states["retracted"],
            "allowed repeats": len(repeats(evidence)),
        }
    )


def _runs(first_seed):
    """A run's objects live until it ends, so looking often for garbage is wasted."""
    with Pool(PROCESSES, gc.set_threshold, [100_000]) as pool:
        for start in count(first_seed, SEEDS_A_ROUND):
            yield from pool.imap(simulate, range(start, start + SEEDS_A_ROUND))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    parser.add_argument("--deliveries", type=int, default=1, help="go on to the next seed until so many are made")
    options = parser.parse_args()
    total = Counter()
    with closing(_runs(options.seed)) as runs:
        for run in runs:
            total.update(run.tally, breaches=len(run.breaches))
            for breach in run.breaches:
                print(f"seed {run.seed}: {breach}", flush=True)
            if total["deliveries"] >= options.deliveries:
                break
            if total["seeds"] % (5 * SEEDS_A_ROUND) == 0:
                print(f"{total['deliveries']:,} deliveries so far", file=sys.stderr)
    for name, number in total.items():
        print(f"{number:>12,}  {name}")
    return 1 if total["breaches"] else 0


if __name__ == "__main__":
    sys.exit(main())
