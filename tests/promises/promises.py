"""The promises of docs/guarantees.md, as checks on a world that has settled. Each yields the breaches that it finds."""

import json
from collections import Counter, defaultdict
from itertools import groupby, pairwise

from tests.model.clock import HOUR
from tests.model.world import ACCOUNT_CONCURRENCY
from tests.promises import old_release, versions
from tests.promises.attention import (
    clean_traffic_raises_nothing,
    the_advice_mends_every_problem,
    what_is_missing_is_named,
)
from tests.promises.deliveries import FORGED, MISTAKE
from tests.promises.evidence import Evidence, sender_id

_WITHHOLDING = ("grant", "changing")
_ERASED = b'{"format":1,"erased":'


def breaches(world, is_mended=False):
    return breaches_in(Evidence(world, is_mended))


def breaches_in(evidence):
    checks = {
        "forgery": only_the_authentic_get_in,
        "lost": an_owed_event_arrives,
        "accepted twice": one_copy_wins,
        "miscounted": each_change_of_state_is_one_event,
        "backwards": order_never_falls,
        "overtaken": an_event_in_time_goes_first,
        "repeated": each_goes_once,
        "out of date": the_application_ends_on_the_last_state,
        "unstable": lambda evidence: versions.the_order_of_arrival_does_not_matter(evidence.world),
        "shared version": lambda evidence: versions.a_version_belongs_to_one_event(evidence.world),
        "new version": only_a_correction_changes_a_version,
        "unmended": the_advice_mends_every_problem,
        "unreported": what_is_missing_is_named,
        "false alarm": clean_traffic_raises_nothing,
        "untraceable": each_decision_is_on_record,
        "not erased": what_was_erased_is_gone,
        "no room": the_reply_has_room,
        "unsound": the_product_meets_no_surprise,
    }
    return [f"{name}: {detail}" for name, check in checks.items() for detail in check(evidence)]


def repeats(evidence):
    """Each message that went twice, as its first and its second sending."""
    pairs = (pair for sent in evidence.sent_by_name.values() for pair in pairwise(sent))
    return [(first, second) for first, second in pairs if first.message.dedupe_id == second.message.dedupe_id]


def only_the_authentic_get_in(evidence):
    cloud = evidence.world.cloud
    yield from (f"answered {delivery.body}" for delivery in evidence.acknowledged if delivery.secret)
    yield from (f"stored {name}" for name in evidence.lives if FORGED in name[0])
    yield from (f"archived {key}" for key, body in cloud.archive.objects.items() if FORGED.encode() in body)
    # Requests with no signature at all have a budget of their own.
    kept = Counter(b"x-grant-signature" in body for body in cloud.letters.objects.values() if FORGED.encode() in body)
    budget = (1 + evidence.world.clock.seconds // HOUR) * evidence.world.blueprint.settings.hourly_budget_requests
    yield from (f"kept {count}, which is over the budget" for count in kept.values() if count > budget)


def an_owed_event_arrives(evidence):
    """It may be withheld only if something at least as high has had its turn."""
    world, highest = evidence.world, defaultdict(int)
    yield from (f"{key} is still pending" for key in world.pending())
    for event in evidence.offered.values():
        if event.name in evidence.sent_by_name or evidence.is_erased(event):
            highest[event.source, event.resource] = max(highest[event.source, event.resource], event.position)
    for event in evidence.owed:
        if event.ignored or event.name in evidence.sent_by_name or evidence.is_erased(event):
            continue
        state = evidence.state(event.name)
        is_withheld = state == "superseded" and event.source in _WITHHOLDING
        if not (is_withheld and highest[event.source, event.resource] >= event.position):
            yield f"{event.name} is owed, is {state}, and was never sent"

    for name, life in evidence.lives.items():
        sendings = sum(state in ("queued", "abandoned") for state in life.receipts.values())
        if sendings > len({one.message.dedupe_id for one in evidence.sent_by_name.get(name, ())}):
            yield f"{name} is recorded as sent more often than it was"

    payloads = defaultdict(list)
    for event in (event for delivery in evidence.deliveries for event in delivery.events):
        removed = {"access_code": None} if "access_code" in event.payload else {}
        payloads[event.name].append(event.payload | removed)
    for _, body, event in evidence.sent:
        if body["payload"] is None and evidence.is_erased(event):
            continue
        payload = body["payload"] or json.loads(world.cloud.archive.objects[body["payload_ref"].split("/", 3)[3]])
        if payload not in payloads[event.name]:
            yield f"the payload of {event.name}"


def one_copy_wins(evidence):
    admissions = Counter()
    for (event_id, source), life in evidence.lives.items():
        admissions[sender_id(event_id, source), source] += life.admissions
    singles = (one for one in evidence.world.answers if one.status == 202 and len(one.delivery.events) == 1)
    wins = Counter(answer.delivery.events[0].name for answer in singles)
    yield from (str(name) for name, count in wins.items() if count > admissions[name])


def each_change_of_state_is_one_event(evidence):
    """For a sender with no ids."""
    for resource, (acknowledged, attempted) in _plan_histories(evidence).items():
        lives = [life for life in evidence.lives.values() if life.facts["resource_id"] == resource]
        stored = sum(life.admissions for life in lives)
        if not len(acknowledged) <= stored <= len(attempted):
            yield f"{resource} changed {len(acknowledged)} times, and has {stored} events"


def order_never_falls(evidence):
    """Events share a position only where that is a time, and the message then says so."""
    last, unflagged = {}, [one for one in evidence.sent if not one.is_flagged and one.event.resource is not None]
    for sent in (one for one in unflagged if one.event.source != "plans" and one.event.position != MISTAKE):
        event = sent.event
        if before := last.get((event.source, event.resource)):
            may_tie = sent.body.get("tie") or sent.message.dedupe_id == before.message.dedupe_id
            if event.position < before.event.position or (event.position == before.event.position and not may_tie):
                yield f"{event.id} went after {before.event.id}"
        last[event.source, event.resource] = sent
    for resource, (_, attempted) in _plan_histories(evidence).items():
        remaining = iter(attempted)
        states = [state for state, _ in groupby(one.event.id for one in unflagged if one.event.resource == resource)]
        if not all(state in remaining for state in states):
            yield f"{resource} went through states that its sender did not"


def an_event_in_time_goes_first(evidence):
    """An event is in time if an index showed it, or its large batch, before the window of any higher one closed."""
    shown_at, window = _first_shown(evidence), evidence.world.blueprint.settings.reorder_window_seconds

    def may_go_before(other, event):
        own, others = evidence.lives[event.name], evidence.lives[other.name]
        if other.position == event.position:
            return other.id != event.id and event.source != "bank"
        has_another_order = others.facts["order_by"] != own.facts["order_by"]
        # What the old release left had begun its window before the run began.
        window_left = 0 if old_release.has_stored(other, others) else window
        is_due = others.stored_at <= shown_at[event.name] - window_left
        return other.position > event.position and (is_due or has_another_order)

    stored = defaultdict(list)
    for event in evidence.offered.values():
        if event.name in evidence.lives and not event.ignored and event.source != "plans":
            stored[event.source, event.resource].append(event)
    for events in stored.values():
        for event in events:
            had_its_turn = not all(one.is_flagged for one in evidence.sent_by_name.get(event.name, ()))
            if not (had_its_turn or evidence.is_erased(event) or any(may_go_before(one, event) for one in events)):
                yield f"{event.name} was in time, and did not go in its turn"


def each_goes_once(evidence):
    """The exception is the same message again, after its sender was cut off and SQS had forgotten it."""
    for name, sent in evidence.sent_by_name.items():
        life = evidence.lives.get(name)
        as_news = {one.message.dedupe_id for one in sent if not one.body["replay"]}
        as_any = {one.message.dedupe_id for one in sent}
        if life is None or len(as_news) > life.admissions + life.releases or len(as_any) > len(life.receipts):
            yield f"{name} went as different messages"
    for first, _ in repeats(evidence):
        if not first.message.sender.was_disturbed:
            yield f"{first.event.name} went again, though nothing had failed"


def only_a_correction_changes_a_version(evidence):
    """An id that has expired is a new event when it comes again."""

    def is_excused(message):
        life = evidence.lives[message["event_id"], message["source"]]
        return life.admissions > 1 or (message["source"], message["resource_id"]) in evidence.mistaken

    return versions.only_a_correction_changes_a_version(evidence.world, is_excused)


def the_application_ends_on_the_last_state(evidence):
    return _wrong_endings(evidence, evidence.tables.states)


def _wrong_endings(evidence, held):
    """Before the operator has mended all, this holds only for a resource that needs no mending."""
    for resource, (acknowledged, attempted) in _plan_histories(evidence).items():
        if acknowledged and not _is_excused(evidence, "plans", resource):
            state = sender_id(held.get(("plans", resource), ""), "plans")
            if state not in attempted[len(acknowledged) - 1 :]:
                yield f"{resource} ends on {held.get(('plans', resource))}, not on {acknowledged[-1]}"

    last = {}
    for event in (evidence.offered[event.name] for event in evidence.owed):
        if event.source != "plans" and event.resource and not event.ignored and event.position != MISTAKE:
            last[event.source, event.resource] = max(last.get((event.source, event.resource), 0), event.position)
    for (source, resource), position in last.items():
        event = evidence.offered.get((held.get((source, resource)), source))
        is_wrong = event is None or event.position < position or event.position == MISTAKE
        if is_wrong and not _is_excused(evidence, source, resource, position):
            yield f"{resource} ends on {held.get((source, resource))}, not on {position}"


def each_decision_is_on_record(evidence):
    """A request that held an erased event is rewritten, so for it the check is that the other events stay."""
    archive, bodies, outcomes = evidence.world.cloud.archive.objects, defaultdict(set), defaultdict(set)
    for key, stored in archive.items():
        if key.startswith("events/") and not stored.startswith(_ERASED):
            record = json.loads(stored)
            facts = record["event"]
            request = archive.get("requests/{source}/{fingerprint}.json".format(**facts), b"{}")
            envelope = record["envelope"] or json.loads(request)
            name = sender_id(facts["event_id"], facts["source"]), facts["source"]
            bodies[name].add(envelope.get("request", {}).get("body", ""))
    for line in evidence.world.log:
        outcomes[line.get("event_id"), line["source"]].add(line["outcome"])

    for delivery in evidence.acknowledged:
        is_rewritten = any(map(evidence.is_erased, delivery.events)) or b"access_code" in delivery.body
        for event in (event for event in delivery.events if not evidence.is_erased(event)):
            kept = bodies[event.id, event.source]
            if not (any(event.donor in body for body in kept) if is_rewritten else delivery.body.decode() in kept):
                yield f"a body that brought {event.name} is not in the archive"
            logged, life = outcomes[event.id, event.source], evidence.lives.get(event.name)
            if life and event.source != "plans":
                # A change that is not `publish`'s is logged after its write, so a crash can leave it on the item alone.
                on_record = logged | (life.steps & {"ABANDONED", "RETRACTED", "READMITTED"})
                fate = "ARCHIVED" if life.state == "ignored" else life.state.upper()
                if fate not in on_record or not logged & {"ACCEPTED", "DUPLICATE", "IGNORED"}:
                    yield f"the log has only {sorted(logged)} for {event.name}"


def what_was_erased_is_gone(evidence):
    """Messages that were sent before the erasure, or by a function that was already running, are out of its reach."""
    world, cloud = evidence.world, evidence.world.cloud
    for (event_id, source_key), life in evidence.lives.items():
        source, _, kind = source_key.partition("#")
        if life.state == "erased" and kind != "batch" and (event_id, source) not in world.erasures:
            yield f"nobody asked to erase {event_id}"
    if not world.erasures:
        return
    stores = {f"{key}": str(item) for table in cloud.tables.values() for key, item in table.items.items()}
    stores |= {key: str(versions) for bucket in cloud.buckets.values() for key, versions in bucket.versions.items()}
    stores |= {"the dead-letter queue": str(cloud.dead_letters.held()), "the log": str(world.log)}
    unfinished, grace = evidence.erasures_to_repeat(), world.blueprint.functions["publish"]["Timeout"]
    for event in {one.donor: one for one in evidence.offered.values() if evidence.is_erased(one)}.values():
        name = event.id, event.source
        if name in unfinished:
            yield from [f"{name} could not be erased"] * evidence.is_mended
            continue
        yield from (f"{name} is in {place}" for place, text in stores.items() if event.donor in text)
        if any(one.message.sent_at > world.erasures[name][1] + grace for one in evidence.sent_by_name.get(name, ())):
            yield f"{name} was sent afterwards"


def the_reply_has_room(evidence):
    if evidence.world.most_in_background >= ACCOUNT_CONCURRENCY:
        yield "other functions took all of a new account's concurrency"


def the_product_meets_no_surprise(evidence):
    yield from evidence.world.over_limit
    yield from (f"{line['detail']} at {line['frames'][-1]}" for line in evidence.world.log if "frames" in line)


def _plan_histories(evidence):
    """For each plan: the ids of the changes that were acknowledged, and of all that were attempted, in order."""
    acknowledged, attempted = defaultdict(dict), defaultdict(dict)
    for answer in evidence.world.answers:
        for event in answer.delivery.events * (answer.delivery.source == "plans"):
            attempted[event.resource][event.position] = event.id
            if answer.is_2xx:
                acknowledged[event.resource][event.position] = event.id
    return {name: (list(acknowledged[name].values()), list(ids.values())) for name, ids in attempted.items()}


def _first_shown(evidence):
    """A large batch stands in for its events, if the index showed them within a window of the batch's last step."""
    indexed_at = evidence.world.cloud.inbox.first_indexed_at
    shown_at, window = dict(indexed_at), evidence.world.blueprint.settings.reorder_window_seconds
    batches = {life.facts["body_sha256"]: key for key, life in evidence.lives.items() if key[1].endswith("#batch")}
    for name, life in evidence.lives.items():
        key = batches.get(life.facts["body_sha256"])
        if (
            key
            and evidence.lives[key].stored_at <= life.stored_at
            and indexed_at[name] < evidence.lives[key].pending_since + window
        ):
            shown_at[name] = min(indexed_at[name], indexed_at[key])
    return shown_at


def _is_excused(evidence, source, resource, position=0):
    """Whether the last state is erased, is waiting for the operator, or was waiting until its id expired."""
    events = [one for one in evidence.offered.values() if (one.source, one.resource) == (source, resource)]
    if any(evidence.is_erased(event) and event.position >= position for event in events):
        return True
    lives = [life for life in evidence.lives.values() if life.facts["resource_id"] == resource]
    given_up = evidence.world.cloud.events.given_up
    needs_the_operator = (
        any(event.position == MISTAKE for event in events)
        or any("held" in life.receipts.values() for life in lives)
        or any(one.message in given_up for one in evidence.sent if one.event.resource == resource)
    )
    return needs_the_operator and (not evidence.is_mended or any(life.expiries for life in lives))
