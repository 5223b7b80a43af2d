"""Checks that the list of problems names all that the consumer lacks, and nothing else."""

import json
from collections import defaultdict
from datetime import timedelta
from hashlib import sha256

from tests.model.clock import START
from tests.promises.evidence import sender_id
from tests.promises.runbook import problems_of


def what_is_missing_is_named(evidence):
    """A delivery that got a 5xx and is kept nowhere is left to its sender's retry, and to the alarm on 5xx."""
    if evidence.findings is None:
        return
    named, echoes_below = _named(evidence), _latest_sent(evidence)
    kept = {line.get("body_sha256") for line in evidence.world.log if line["outcome"] == "DEAD_LETTERED"}
    answers = (answer for answer in evidence.world.answers if answer.delivery.events)
    heard = [one for one in answers if one.is_2xx or one.status == 401 or sha256(one.delivery.body).hexdigest() in kept]
    arrivals = defaultdict(list)
    for answer in heard:
        for event in answer.delivery.events:
            arrivals[event.name if event.source != "plans" else event.resource].append((answer, event))

    for copies in arrivals.values():
        event = max((event for _, event in copies), key=lambda event: event.position)
        if event.ignored or evidence.is_erased(event):
            continue
        times = [answer.answered_at for answer, one in copies if one.position == event.position]
        if _is_lacking(evidence, event, echoes_below):
            if not (named & _names_of(event) or _is_in_a_lost_span(evidence, event, times)):
                yield f"{event.name}, which is {evidence.state(event.name)}"
        elif _has_unsent_version(evidence, event, copies) and ("differs", event.source, event.id) not in named:
            yield f"another version of {event.name}"


def the_advice_mends_every_problem(evidence):
    """Its commands have been run as they were printed."""
    if evidence.is_mended:
        yield from (f"{one.id}: {one.sentence} {one.remedies}" for one in problems_of(evidence.world))


def clean_traffic_raises_nothing(evidence):
    """Traffic is clean only as far as its senders retry until they get a 2xx."""
    if not evidence.is_clean:
        return
    last = {(event.source, event.id): answer for answer in evidence.world.answers for event in answer.delivery.events}
    given_up = {name for name, answer in last.items() if not answer.is_2xx}
    for finding in evidence.findings:
        if not any((finding.source, sender_id(one, finding.source)) in given_up for one in finding.event_ids):
            yield f"{finding.source}/{finding.cause} about {finding.event_ids}"


def _is_lacking(evidence, event, echoes_below):
    """A stale echo is no loss: an event of its type and resource that is at least as recent has been sent as news."""
    if event.source == "plans":  # Only its last change counts, since each replaces the one before.
        held = evidence.tables.states.get(("plans", event.resource))
        changes = (one for answer in evidence.world.answers for one in answer.delivery.events)
        is_last = all(one.position <= event.position for one in changes if one.resource == event.resource)
        return is_last and (held is None or sender_id(held, "plans") != event.id)
    is_outdated = event.resource and echoes_below[event.source, event.resource, event.type] >= _time(evidence, event)
    given_up = evidence.world.cloud.events.given_up
    return not (is_outdated or any(one.message not in given_up for one in evidence.sent_by_name.get(event.name, ())))


def _has_unsent_version(evidence, event, copies):
    life = evidence.lives.get(event.name)
    versions = {json.dumps(one.payload) for answer, one in copies if answer.is_2xx}
    return event.source != "plans" and life is not None and not life.expiries and len(versions) > 1


def _latest_sent(evidence):
    latest = defaultdict(lambda: -1)
    for _, body, event in (one for one in evidence.sent if not one.is_flagged and one.event.source != "plans"):
        kind = event.source, event.resource, body["event_type"]
        latest[kind] = max(latest[kind], _time(evidence, event._replace(payload=body["payload"] or event.payload)))
    return latest


def _time(evidence, event):
    """A mistaken sequence still has its true time."""
    return event.payload.get("created") or evidence.offered[event.name].position


def _names_of(event):
    return {
        ("resource", event.source, event.resource) if event.source == "plans" else ("event", event.source, event.id)
    }


def _named(evidence):
    """A finding names events, or a dead letter that holds them. One that is on the redrive queue can be read there."""
    named, cloud = set(), evidence.world.cloud
    letters = {key.rpartition("/")[2].removesuffix(".json"): body for key, body in cloud.letters.objects.items()}
    for finding in evidence.findings:
        ids = list(finding.event_ids)
        if finding.dead_letter:
            text = letters[finding.dead_letter].decode()
            ids += (event.id for event in evidence.offered.values() if event.donor in text)
        kind = "differs" if finding.cause == "differs" else "event"
        named.update((kind, finding.source, event_id) for event_id in ids)
        named.update(("resource", finding.source, resource) for resource in finding.resources)
        if finding.cause == "redrive":
            for body in (json.loads(message.body) for message in cloud.redrive.held()):
                named |= {
                    ("event", body["source"], body["event_id"]),
                    ("resource", body["source"], body["resource_id"]),
                }
    return named


def _is_in_a_lost_span(evidence, event, times):
    """A span starts when the first request is refused, which others of that moment can precede by a reply's time."""
    spans = [one for one in evidence.findings if one.cause == "not-kept" and one.source == event.source]
    moments = [START + timedelta(seconds=seconds) for seconds in times]
    slack = timedelta(seconds=evidence.world.blueprint.settings.reply_deadline_seconds)
    return any(span.at - slack <= moment <= span.until + slack for span in spans for moment in moments)
