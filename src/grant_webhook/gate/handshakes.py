"""Answers the requests with which a sender tests a URL: unsigned probes, and signed challenges."""

import re
from typing import Any
from urllib.parse import unquote_plus

import jiter

from grant_webhook.gate.auth.credentials import encoded
from grant_webhook.gate.auth.keys import Key
from grant_webhook.gate.auth.methods import mac
from grant_webhook.gate.limits import MAX_PROBE_BYTES
from grant_webhook.gate.mapping.expressions import Evaluator
from grant_webhook.gate.outcome import Outcome, Reply, reply_to, text_reply
from grant_webhook.gate.request import Request
from grant_webhook.gate.source import Probe, Source


def answer_probe(probe: Probe, request: Request) -> Reply | None:
    if probe.query and not re.search(probe.query, unquote_plus(request.query[: 2 * MAX_PROBE_BYTES])):
        return None
    if request.body:
        is_short = probe.body and len(request.body) <= MAX_PROBE_BYTES
        is_ping = is_short and re.fullmatch(probe.body, request.body.decode(errors="replace").strip())
        return text_reply(200, "") if is_ping else None
    if probe.echo and request.method in ("GET", "POST"):
        for name, _, value in (pair.partition("=") for pair in request.query.split("&")):
            if unquote_plus(name) == probe.echo and 0 < len(value) <= MAX_PROBE_BYTES:
                return text_reply(200, unquote_plus(value))
    return text_reply(200, "") if request.method in probe.methods else None


def answer_preflight(source: Source, request: Request) -> Reply | None:
    """Grant the OPTIONS request with which CloudEvents asks whether it may deliver."""
    if request.method != "OPTIONS":
        return None
    origin = (request.header("webhook-request-origin") or "").lower()
    if origin not in map(str.lower, source.reply.allow_origins):
        return None
    return Reply(200, {"webhook-allowed-origin": origin, "webhook-allowed-rate": "*", "allow": "POST"})


def answer_challenge(source: Source, request: Request, body: Any, key: Key | None) -> Reply | None:
    """Return the reply if this is a challenge. Send it only if the request is authentic and fresh."""

    def hmac_of(text: str) -> str | None:
        return encoded(source.auth, mac(source.auth, key.secret, text.encode())) if key else None

    rules, evaluator = source.reply, Evaluator(request, body, source.event, hmac_of)
    challenge = evaluator.first([rules.challenge], body)
    if not rules.answer:
        if challenge == "":  # There is nothing to echo, so it is answered as an event would be.
            return reply_to(Outcome.HANDSHAKE, rules=rules._replace(body=rules.body or ""))
        return text_reply(200, challenge) if isinstance(challenge, str) else None
    if not challenge:
        return None
    answer = jiter.to_json(evaluator.first([rules.answer], body)).decode()
    return Reply(200, {"content-type": "application/json"}, answer)
