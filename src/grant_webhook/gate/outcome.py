"""What can become of a delivery, and the reply that tells its sender."""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

import jiter

from grant_webhook.gate.source import ReplyRules


class Outcome(StrEnum):
    ACCEPTED = "ACCEPTED"
    DUPLICATE = "DUPLICATE"
    IGNORED = "IGNORED"
    HANDSHAKE = "HANDSHAKE"
    ERR_BAD_SIGNATURE = "ERR_BAD_SIGNATURE"
    ERR_STALE_TIMESTAMP = "ERR_STALE_TIMESTAMP"
    ERR_MALFORMED_JSON = "ERR_MALFORMED_JSON"
    ERR_CONTRACT_VIOLATION = "ERR_CONTRACT_VIOLATION"
    ERR_UNKNOWN_SOURCE = "ERR_UNKNOWN_SOURCE"
    ERR_TOO_LARGE = "ERR_TOO_LARGE"
    ERR_UNAVAILABLE = "ERR_UNAVAILABLE"


HTTP_STATUS = {
    Outcome.ACCEPTED: 202,
    Outcome.DUPLICATE: 200,
    Outcome.IGNORED: 204,
    Outcome.HANDSHAKE: 200,
    Outcome.ERR_BAD_SIGNATURE: 401,
    Outcome.ERR_STALE_TIMESTAMP: 401,
    Outcome.ERR_MALFORMED_JSON: 400,
    Outcome.ERR_CONTRACT_VIOLATION: 422,
    Outcome.ERR_UNKNOWN_SOURCE: 404,
    Outcome.ERR_TOO_LARGE: 413,
    Outcome.ERR_UNAVAILABLE: 503,
}
RETRY_AFTER_SECONDS = 60  # By then a newly set secret has been read.

_NO_CONTENT = 204
_FIRST_ERROR = 400
# A delivery whose events had several outcomes is answered with the first of these.
_PRECEDENCE = (Outcome.ERR_UNAVAILABLE, Outcome.ACCEPTED, Outcome.DUPLICATE, Outcome.IGNORED)


class Refusal(ValueError):
    """A check failed. The detail names the cause and never quotes the sender's text."""

    def __init__(self, outcome: Outcome, detail: str, event_id: str | None = None) -> None:
        super().__init__(f"{outcome}: {detail}")
        self.outcome = outcome
        self.detail = detail
        self.event_id = event_id


class Violation(Refusal):
    """An event does not fit a key of its source, such as `event.id`."""

    def __init__(self, key: str, cause: str, *, is_absent: bool = False) -> None:
        super().__init__(Outcome.ERR_CONTRACT_VIOLATION, f"{cause}: see {key} in sources.toml")
        self.key = key
        self.cause = cause
        self.is_absent = is_absent  # The key found nothing, as opposed to a value that it cannot take.


class Mismatch(Refusal):
    """The credential is well formed but wrong. A rotated secret looks like this, and a passing scanner does not."""


class NoSecret(Refusal):
    """The source has no secret that can be used."""


class KeysUnavailable(Refusal):
    """The sender's public keys could not be fetched."""


def bad_signature(detail: str | None = None) -> Refusal:
    if detail is None:
        return Mismatch(Outcome.ERR_BAD_SIGNATURE, "the signature or token matches no live secret")
    return Refusal(Outcome.ERR_BAD_SIGNATURE, detail)


def keys_unavailable(cause: object) -> Refusal:
    return KeysUnavailable(Outcome.ERR_UNAVAILABLE, f"the sender's public keys could not be fetched: {cause}")


class Reply(NamedTuple):
    status: int
    headers: dict[str, str]
    body: str = ""


def text_reply(status: int, text: str, content_type: str = "text/plain") -> Reply:
    # A challenge is the sender's text: no browser may take it for a page.
    return Reply(status, {"content-type": f"{content_type}; charset=utf-8", "x-content-type-options": "nosniff"}, text)


def reply_to(
    outcome: Outcome, event_id: str | None = None, detail: str | None = None, rules: ReplyRules | None = None
) -> Reply:
    """Build the reply. `rules` reshape a success, for a sender that insists on its own status or body."""
    status = HTTP_STATUS[outcome]
    if rules and status < _FIRST_ERROR:
        status = rules.status or status
        # A 204 has no body, but one sender still wants its content type.
        if rules.body is not None and (status != _NO_CONTENT or rules.content_type != "text/plain"):
            return text_reply(status, "" if status == _NO_CONTENT else rules.body, rules.content_type)
    if status == _NO_CONTENT:
        return Reply(status, {})
    headers = {"content-type": "application/json"}
    if outcome is Outcome.ERR_UNAVAILABLE:
        headers["retry-after"] = str(RETRY_AFTER_SECONDS)
    body = {"outcome": outcome, "event_id": event_id} | ({"detail": detail} if detail else {})
    return Reply(status, headers, jiter.to_json(body).decode())


def batch_reply(
    event_ids: Sequence[str], outcomes: list[Outcome], detail: str | None, rules: ReplyRules
) -> tuple[Outcome, str, Reply]:
    """Answer a delivery of one event or many, by its gravest outcome. `detail` is about any event that did not map."""
    outcome = min(outcomes, key=_PRECEDENCE.index)
    event_id = event_ids[outcomes.index(outcome)]
    return outcome, event_id, reply_to(outcome, event_id, None if outcome is Outcome.ERR_UNAVAILABLE else detail, rules)
