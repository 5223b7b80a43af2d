"""A quick set of seeds, and proof that they notice a fault which is planted in the product."""

import subprocess
import sys
from collections import Counter
from itertools import count

import pytest

from grant_webhook.attention import causes, problems, rejections
from grant_webhook.aws import inbox
from grant_webhook.aws.archive import Archive
from grant_webhook.aws.notices import NoticeKind, Notices
from grant_webhook.delivery import deliver
from grant_webhook.events import order
from grant_webhook.events.lifecycle import State
from grant_webhook.events.message import Message
from grant_webhook.gate import verdict
from grant_webhook.gate.auth.keys import Key
from grant_webhook.lambdas import dispatch
from grant_webhook.ledger import mistakes
from grant_webhook.pipeline import admit, publish, resource, settle
from grant_webhook.pipeline import dead_letters as keep
from grant_webhook.replay import release
from tests.promises.simulation import simulate
from tests.support import ROOT

QUICK_SEEDS = range(100)
PLANTED = []


def caught_as(breach, try_first=0):
    """`try_first` is a seed that has caught the fault. It only saves time: the others are tried after it."""
    return lambda fault: PLANTED.append(pytest.param(fault, breach, try_first, id=fault.__name__))


def lose_notices(plant, kind):
    add = Notices.add
    plant(Notices, "add", lambda notices, notice: notice.kind is kind or add(notices, notice))


def test_the_promises_hold_through_every_kind_of_trouble():
    total = Counter()
    for run in map(simulate, QUICK_SEEDS):
        assert not run.breaches, f"python -m tests.promises.simulation --seed {run.seed}"
        total.update(run.tally)
    assert all(total.values()), "The seeds no longer reach everything that is counted."


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(514, id="a release is run again, and its first run could not see an entry"),
        pytest.param(865, id="an event is withheld while a later one of its type is replayed"),
        pytest.param(960, id="a rejection is stored by a write that timed out"),
        pytest.param(1501, id="a release falls between a late event's send and its retry"),
        pytest.param(1819, id="a return's put never lands"),
        pytest.param(1852, id="a release sends the newest event of a type, and it is still late"),
        pytest.param(2783, id="a release follows two restarts, and only the first shows in the dates"),
        pytest.param(4156, id="a new event overtakes one that a release has freed"),
        pytest.param(4875, id="a mistake expires before its interrupted release is run again"),
        pytest.param(6799, id="a sender gives up on a state that has returned"),
    ],
)
def test_the_promises_hold_in_rare_trouble(seed):
    assert simulate(seed).breaches == []


def test_a_seed_gives_the_same_run_in_another_process():
    code = "from tests.promises.simulation import simulate; print(*(simulate(seed).history for seed in range(5)))"
    elsewhere = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).split()
    assert elsewhere == [simulate(seed).history for seed in range(5)]
    assert len(set(elsewhere)) == 5


@caught_as("wrong total")
def a_mistake_keeps_its_entry(plant):
    plant(mistakes.Entries, "stand_ins", lambda *_: [])


@caught_as("lost", try_first=11)
def no_turn_kept_for_a_retry(plant):
    plant(resource, "take_turns", lambda events, mark: order.take_turns(events, mark._replace(turns=())))


@caught_as("lost", try_first=11)
def ttl_set_while_pending(plant):
    add = inbox.Inbox.add

    def with_ttl(store, metadata, *content):
        holder = add(store, metadata, *content)
        if holder is None and metadata.ttl_seconds:
            expiry = {":at": int(metadata.arrived_at.timestamp()) + metadata.ttl_seconds}
            store.table.update(metadata.key._asdict(), "SET expires_at = :at", expiry)
        return holder

    plant(inbox.Inbox, "add", with_ttl)


@caught_as("lost", try_first=1)
def state_written_before_the_send(plant):
    send = settle.send

    def record_first(stack, catalog, event):
        settle.finish(stack, event, State.QUEUED)
        return send(stack, catalog, event)

    plant(settle, "send", record_first)


@caught_as("lost", try_first=10)
def no_schedule(plant):
    plant(dispatch, "sweep", lambda *_: None)


@caught_as("backwards")
def no_watermark(plant):
    plant(order, "turn_of", lambda *_: order.Turn.IN_ORDER)


@caught_as("overtaken", try_first=1)
def no_look_for_earlier_events(plant):
    plant(resource.Resource, "pending", lambda *_: ())


@caught_as("repeated")
def a_new_dedupe_id_for_each_send(plant):
    numbers = count()
    plant(settle, "digest", lambda *_: str(next(numbers)))


@caught_as("accepted twice")
def every_copy_is_told_it_won(plant):
    add = inbox.Inbox.add
    plant(inbox.Inbox, "add", lambda *arguments: add(*arguments) and None)


@caught_as("untraceable", try_first=1)
def a_differing_copy_is_not_archived(plant):
    plant(Archive, "put_duplicate", lambda *_: "nowhere")


@caught_as("out of date", try_first=1)
def no_state_returns(plant):
    plant(admit, "has_returned", lambda *_: False)


@caught_as("miscounted")
def every_copy_of_a_state_returns(plant):
    numbers, number_runs = count(2), admit.number_runs

    def always_new(*arguments, **options):
        runs, last = number_runs(*arguments, **options)
        return [run._replace(number=next(numbers)) for run in runs], last

    plant(admit, "number_runs", always_new)


@caught_as("backwards", try_first=1)
def no_tie_flag(plant):
    message_of = Message.of
    plant(Message, "of", lambda event: message_of(event._replace(tie=False)))


@caught_as("overtaken", try_first=35)
def a_large_batch_holds_nothing_back(plant):
    plant(publish, "batch_group", lambda source: "no such group")


@caught_as("out of date", try_first=3)
def a_release_sends_nothing(plant):
    plant(release, "requeue", lambda *_: ())


@caught_as("backwards")
def a_release_forgets_what_was_sent(plant):
    retracting = order.retracting
    plant(order, "retracting", lambda *arguments: retracting(*arguments)._replace(positions={}, trail=()))


@caught_as("lost", try_first=15)
def a_stale_delivery_is_not_kept(plant):
    store = keep.store
    plant(keep, "store", lambda stack, letter: letter.reason == "ERR_STALE_TIMESTAMP" or store(stack, letter))


@caught_as("not erased", try_first=24)
def a_resend_is_stored_after_an_erasure(plant):
    plant(Archive, "erased_among", lambda *_: set())


@caught_as("not erased", try_first=1)
def erasure_skips_the_archived_requests(plant):
    plant(Archive, "erase_request", lambda *_: None)


@caught_as("untraceable", try_first=1)
def erasure_takes_the_whole_batch(plant):
    erase_request = Archive.erase_request
    plant(Archive, "erase_request", lambda archive, key, _rest, erasure: erase_request(archive, key, None, erasure))


@caught_as("unreported")
def a_late_event_leaves_no_notice(plant):
    lose_notices(plant, NoticeKind.LATE)


@caught_as("unreported", try_first=96)
def a_spent_budget_leaves_no_notice(plant):
    lose_notices(plant, NoticeKind.NOT_KEPT)


@caught_as("unreported", try_first=4)
def dead_letters_are_no_problem(plant):
    plant(problems, "FINDERS", [one for one in problems.FINDERS if one is not rejections.from_dead_letters])


@caught_as("false alarm", try_first=66)
def a_retry_that_got_in_clears_nothing(plant):
    plant(rejections, "_may_clear", lambda _: False)


@caught_as("out of date")
def a_version_follows_the_arrival(plant):
    version_in = order.version_in
    plant(order, "version_in", lambda era, metadata: version_in(era._replace(order_by="none"), metadata))


@caught_as("new version", try_first=1)
def a_replay_gets_a_new_version(plant):
    numbers, message_of = count(1), Message.of

    def renumbered(event):
        message = message_of(event)
        return message.model_copy(update={"version": f"{int(message.version) + message.replay * next(numbers):060d}"})

    plant(Message, "of", renumbered)


@caught_as("out of date", try_first=3)
def a_restart_leaves_its_highest_event_behind(plant):
    releases = release._Release._releases
    plant(release._Release, "_releases", lambda *arguments: releases(*arguments)[:-1])


@caught_as("overwritten", try_first=4)
def a_crm_is_posted_an_older_version(plant):
    plant(deliver, "Claim", lambda *_: None)


@caught_as("unmended")
def the_advice_names_the_wrong_state(plant):
    wrong = causes.remedy("", "events replay --source {source} --state failed")
    held = problems.ADVICE[causes.Cause.WITHHELD]._replace(remedies=(wrong,))
    plant(problems, "ADVICE", problems.ADVICE | {causes.Cause.WITHHELD: held})


@caught_as("forgery")
def no_signature_check(plant):
    plant(verdict, "authenticate", lambda *_, **__: Key("key", "any"))


@pytest.mark.parametrize(("fault", "breach", "try_first"), PLANTED)
def test_a_planted_fault_is_caught(monkeypatch, fault, breach, try_first):
    fault(monkeypatch.setattr)
    runs = map(simulate, sorted(QUICK_SEEDS, key=lambda seed: seed != try_first))
    assert any(found.startswith(breach) for run in runs for found in run.breaches)
