"""Checks that send deliveries through the real URL, and follow each one to wherever it should end up."""

import gzip
import json
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, suppress
from datetime import timedelta
from http import HTTPStatus
from statistics import median
from typing import Any, NamedTuple

from grant_webhook.aws.archive import Gone
from grant_webhook.aws.audit_log import lines_about
from grant_webhook.aws.stack import Stack
from grant_webhook.doctor.check import CheckResult, NotChecked, Noted, eventually, run_checks
from grant_webhook.doctor.sender import Sender, StackReply
from grant_webhook.events.audit import Action
from grant_webhook.gate.limits import MAX_BODY_BYTES
from grant_webhook.gate.outcome import HTTP_STATUS, Outcome
from grant_webhook.gate.request import Request
from grant_webhook.gate.source import DOCTOR
from grant_webhook.operations.deployment import Deployment
from grant_webhook.operations.errors import Failure
from grant_webhook.pipeline.large_batch import MAX_EVENTS_IN_A_REPLY

# How long anything may take to show. A running function looks for a new key at most once a minute.
PATIENCE_SECONDS = 65
STREAM_PATIENCE_SECONDS = 600  # Lambda may take several minutes to start reading a new stream.

_KEY_RETRY_SECONDS = 5
_CLOCK_MARGIN = timedelta(minutes=5)
_QUOTE_HEAVY_BYTES = 2_900_000  # Lambda's event doubles each of these bytes, and may be 6 MB.
_NON_ASCII = "Fondation Générale, 基金会, 🎗"
_ODD_QUERY = "b=%2F%20+%7E&a=1&a=&c"  # Decoding it, sorting it or joining its repeats would show.
_READ_THE_LOG = "The stack's audit log has the function's error."


class _Queued(NamedTuple):
    message: dict[str, Any]
    at: float


def check_deliveries(deployment: Deployment, *, large: bool) -> Iterator[CheckResult]:
    with closing(Sender(deployment)) as sender:
        yield from run_checks(_Checks(deployment.stack, sender, large=large), essential=("accepted", "stream"))


class _Checks:
    """Each run has ids of its own, so nothing from an earlier run can pass a check."""

    def __init__(self, stack: Stack, sender: Sender, *, large: bool) -> None:
        self._stack = stack
        self._sender = sender
        self._may_send_large = large
        self._run = stack.new_id()
        self._began_at = stack.now()
        self._first = self._event("first", 1)
        self._reply_seconds: list[float] = []  # Of the accepted deliveries that hold one small event.
        self._accepted: dict[str, bytes] = {}  # The body that brought each event, by the event's id.
        self._rejected: dict[bytes, Outcome] = {}
        self._queued: defaultdict[str, list[_Queued]] = defaultdict(list)

    def accepted(self) -> str:
        self._sender.store_key()
        answers = []

        def knows_the_key() -> bool:
            answers.append(self._sender.post(_encode(self._first)))
            return answers[-1].outcome not in (Outcome.ERR_BAD_SIGNATURE, Outcome.ERR_UNKNOWN_SOURCE)

        if not eventually(knows_the_key, PATIENCE_SECONDS, min(_KEY_RETRY_SECONDS, PATIENCE_SECONDS)):
            raise Failure(
                f"A correctly signed delivery got {answers[-1]}, so the receive function cannot read a new secret. "
                "Check its role, and that no other `doctor` is running."
            )
        self._reply_seconds.append(answers[0].seconds)
        self._accepted[self._first["id"]] = _encode(self._first)
        return f"{_expect(answers[-1], Outcome.ACCEPTED)} at {self._sender.url}"

    def duplicate(self) -> str:
        return _expect(self._sender.post(_encode(self._first)), Outcome.DUPLICATE)

    def forged(self) -> str:
        return self._reject(_encode(self._event("forged", 1)), Outcome.ERR_BAD_SIGNATURE, is_forged=True)

    def stale(self) -> str:
        return self._reject(_encode(self._event("stale", 1)), Outcome.ERR_STALE_TIMESTAMP, age=timedelta(hours=1))

    def malformed(self) -> str:
        return self._reject(_encode(self._event("malformed", 1))[:-1], Outcome.ERR_MALFORMED_JSON)

    def gzip_body(self) -> str:
        """AWS does not say whether the gateway keeps bytes that are not UTF-8 under a text's content type."""
        event = self._event("gzip", 1)
        answer = self._sender.post(gzip.compress(_encode(event)))
        if answer.outcome == Outcome.ERR_BAD_SIGNATURE:
            raise Noted("The gateway damages gzip under application/json. Such a sender needs another content type.")
        _expect(answer, Outcome.ACCEPTED)
        self._accepted[event["id"]] = _encode(event)  # It is kept inflated.
        return "Under application/json, it arrives intact."

    def dead_letters(self) -> str:
        """This also removes them, and any that an earlier run left."""
        store, kept = self._stack.dead_letters, {}
        for _, letter in store.read(store.listing(DOCTOR)):
            kept[letter.envelope.request.body if letter.envelope else b""] = letter.reason
            store.remove(letter)
        if not self._rejected:
            raise NotChecked("No delivery was rejected.")
        if lost := [reason for body, reason in self._rejected.items() if kept.get(body) != reason]:
            raise Failure(f"No dead letter was kept for {', '.join(lost)}. Look for NOT_KEPT in the audit log.")
        return "Each rejected delivery was kept, with its reason."

    def stream(self) -> str:
        """Only the stream can bring the event, since the sweep passes over the reserved source."""
        if not self._await([self._first["id"]], STREAM_PATIENCE_SECONDS):
            raise Failure(
                f"The event did not reach the queue in {STREAM_PATIENCE_SECONDS // 60} minutes. "
                "Check that the triggers of the dispatch and publish functions are enabled, and read the audit log."
            )
        return "The event came by the table's stream."

    def order(self) -> str:
        window = self._stack.settings.reorder_window_seconds
        if not window:
            raise NotChecked("ReorderWindowSeconds is 0, so no event waits for an earlier one.")
        earlier, later = self._event("order", 11), self._event("order", 12)
        began = time.monotonic()
        self._send(later)
        self._send(earlier)
        took = time.monotonic() - began
        first, second = self._follow(earlier, later)
        if first.at < second.at and not first.message["late"]:
            return "Sent as 12, 11 and queued as 11, 12."
        if took > window:
            raise NotChecked(f"Sending two events took {took:.0f} s, which is longer than the reorder window.")
        raise Failure("Events sent as 12, 11 were not queued as 11, 12. Deploy again, or raise ReorderWindowSeconds.")

    def batch(self) -> str:
        return self._batch("batch", 3)

    def non_ascii_body(self) -> str:
        return self._round_trip("non-ascii", _NON_ASCII)

    def query_string(self) -> str:
        event = self._event("query", 1)
        self._send(event, query=_ODD_QUERY)
        self._follow(event)
        if (archived := self._archived(event["id"])) is None:
            raise NotChecked("The archive, which would show it, lacks the request.")
        if archived.query != _ODD_QUERY:
            raise Noted(
                f"The gateway turned ?{_ODD_QUERY} into ?{archived.query}. "
                "For a sender that signs a URL with a query string, set auth.url."
            )
        return "It arrives exactly as it was sent."

    def large_body(self) -> str:
        self._needs_large()
        return self._round_trip("large", "x" * (MAX_BODY_BYTES - 1000))

    def quote_heavy_body(self) -> str:
        self._needs_large()
        return self._round_trip("quotes", '"' * (_QUOTE_HEAVY_BYTES // len(r"\"")))

    def large_batch(self) -> str:
        self._needs_large()
        return self._batch("large-batch", MAX_EVENTS_IN_A_REPLY + 1)

    def speed(self) -> str:
        """This event is next in its resource's sequence, so it has nothing to wait for."""
        event, began = self._event("first", 2), time.monotonic()
        self._send(event)
        (queued,) = self._follow(event)
        first, *later = self._reply_seconds
        seen = (
            f"First reply {first * 1000:.0f} ms (cold, unless the stack was in use), "
            f"warm {median(later) * 1000:.0f} ms, to the queue {(queued.at - began) * 1000:.0f} ms. "
            "Each includes the way from this machine."
        )
        if first > (deadline := self._stack.settings.reply_deadline_seconds):
            raise Noted(f"{seen} A first reply should take under {deadline} s, since some senders wait only five.")
        return seen

    def queue(self) -> str:
        self._take_messages()
        if repeated := [name for name, messages in self._queued.items() if len(messages) > 1]:
            raise Failure(f"{', '.join(repeated)} reached the queue twice. Run this again, and report it if it recurs.")
        if refused := self._queued.keys() - self._accepted.keys():
            raise Failure(f"{', '.join(refused)} should have been refused, and reached the queue. Deploy again.")
        return f"{len(self._queued)} events came once each, and nothing else."

    def archive(self) -> str:
        for event_id in self._queued.keys() & self._accepted.keys():
            if not (archived := self._archived(event_id)) or archived.body != self._accepted[event_id]:
                raise Failure(f"The archive lacks the bytes that brought {event_id}. {_READ_THE_LOG}")
        return "It holds the exact bytes that brought each event."

    def audit_log(self) -> str:
        def missing() -> set[str]:
            span = self._began_at - _CLOCK_MARGIN, self._stack.now() + _CLOCK_MARGIN
            logged = {line["outcome"] for line in lines_about(self._stack, self._first["id"], *span)}
            return {one for one in (Outcome.ACCEPTED, Outcome.DUPLICATE, Action.QUEUED) if one not in logged}

        if not eventually(lambda: not missing(), PATIENCE_SECONDS):
            raise Failure(
                f"The log has no {' or '.join(sorted(missing()))} line for {self._first['id']}. "
                "Check that the functions may write to it, and that their log level is not above INFO."
            )
        return "It has the first event's ACCEPTED, DUPLICATE and QUEUED lines."

    def _needs_large(self) -> None:
        if not self._may_send_large:
            raise NotChecked("Pass --large. The archive keeps what that sends, about 17 MB, for the retention period.")

    def _event(self, resource: str, sequence: int, note: str = "") -> dict[str, Any]:
        resource_id = f"{self._run}-{resource}"
        ids = {"id": f"{resource_id}-{sequence}", "resource_id": resource_id}
        return ids | {"type": "test", "sequence": sequence, "note": note}

    def _send(self, *events: dict[str, Any], query: str = "") -> None:
        body = _encode(events[0] if len(events) == 1 else {"events": events})
        answer = self._sender.post(body, query=query)
        _expect(answer, Outcome.ACCEPTED)
        self._accepted |= {event["id"]: body for event in events}
        if len(events) == 1 and not events[0]["note"]:
            self._reply_seconds.append(answer.seconds)

    def _reject(self, body: bytes, outcome: Outcome, **flaw: Any) -> str:
        told = _expect(self._sender.post(body, **flaw), outcome)
        self._rejected[body] = outcome
        return told

    def _batch(self, resource: str, size: int) -> str:
        events = [self._event(resource, sequence) for sequence in range(1, size + 1)]
        self._send(*events)
        self._follow(*events)
        return f"One delivery became {size} messages."

    def _round_trip(self, resource: str, note: str) -> str:
        event = self._event(resource, 1, note)
        self._send(event)
        self._follow(event)
        return f"{len(_encode(event)):,} bytes came through unchanged."

    def _follow(self, *events: dict[str, Any]) -> list[_Queued]:
        """Wait for each event's message, and compare its payload with what was sent."""
        seconds = self._stack.settings.reorder_window_seconds + PATIENCE_SECONDS
        if not self._await([event["id"] for event in events], seconds):
            raise Failure(f"The delivery was accepted, but did not all reach the queue. {_READ_THE_LOG}")
        messages = [self._queued[event["id"]][0] for event in events]
        if [self._payload(queued.message) for queued in messages] != list(events):
            raise Failure("A payload changed on its way to the queue. Look for a proxy in front of the URL.")
        return messages

    def _await(self, event_ids: list[str], seconds: float) -> bool:
        def have_come() -> bool:
            if set(event_ids) - self._queued.keys():
                self._take_messages()
            return all(event_id in self._queued for event_id in event_ids)

        return eventually(have_come, seconds, pause_seconds=0)

    def _take_messages(self) -> None:
        """Take what is on the reserved source's queue. This waits a moment if there is nothing."""
        url = self._stack.queues.own_queue_url(DOCTOR)
        for one in self._stack.queues.receive(url):
            message = json.loads(one.body)
            if message["event_id"].startswith(self._run):
                self._queued[message["event_id"]].append(_Queued(message, time.monotonic()))
            self._stack.queues.delete(url, one)

    def _payload(self, message: dict[str, Any]) -> Any:
        if not (address := message.get("payload_ref")):
            return message["payload"]
        archive = self._stack.archive
        return json.loads(archive.bucket.get(address.removeprefix(archive.bucket.address(""))) or "null")

    def _archived(self, event_id: str) -> Request | None:
        with suppress(Gone):
            for _, metadata, content in self._stack.archive.records(DOCTOR, event_id):
                return self._stack.archive.envelope(metadata, content).request
        return None


def _encode(document: dict[str, Any]) -> bytes:
    return json.dumps(document, ensure_ascii=False).encode()


def _expect(answer: StackReply, outcome: Outcome) -> str:
    if (answer.status, answer.outcome) == (HTTP_STATUS[outcome], outcome):
        return str(answer)
    remedy = _READ_THE_LOG
    if answer.status == HTTPStatus.TOO_MANY_REQUESTS:
        remedy = "The route is throttled: raise RequestsPerSecond."
    elif answer.outcome == Outcome.ERR_STALE_TIMESTAMP:
        remedy = "Check this machine's clock."
    elif answer.status < HTTPStatus.INTERNAL_SERVER_ERROR:
        remedy = "Look for a proxy in front of the URL, and deploy again."
    raise Failure(f"Expected {HTTP_STATUS[outcome]} {outcome}, and got {answer}. {remedy}")
