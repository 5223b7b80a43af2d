"""The description of a sender: one class for each table of a source in `sources.toml`.

docs/sources.md says what each key means.
"""

import re
from typing import Literal, NamedTuple

from grant_webhook.gate.times import duration_seconds

# A name goes into a URL, a secret's name, a queue's name and a file's name.
SOURCE_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,39}")
# The source that `doctor` sends to. Every stack has it, and no listing, export, metric or destination shows it.
DOCTOR = "_doctor"
QUEUE = "queue"  # In a source's `to`, the events queue.


class Auth(NamedTuple):
    method: Literal["hmac", "token", "basic", "public_key", "certificate", "jwt"] = "hmac"
    header: str = ""
    query: str = ""
    field: str = ""
    prefix: str = ""
    position: int = 0
    separators: str = ",; "
    algorithm: Literal["sha1", "sha256", "sha512"] = "sha256"
    encoding: Literal["hex", "base64"] = "hex"
    signs: str = "{body}"
    key: Literal["text", "base64", "hex"] = "text"
    key_prefix: str = ""
    url: str = ""
    body_hash_query: str = ""
    certificate_header: str = ""
    key_urls: tuple[str, ...] = ()
    issuers: tuple[str, ...] = ()
    audience: str = ""
    claims: dict[str, str | bool | int] = {}  # noqa: RUF012 - never changed
    secret_claim: str = ""

    @property
    def signs_request(self) -> bool:
        """Whether the credential is a signature of `signs`. Such a credential is no secret, and is stored."""
        return self.method in ("hmac", "public_key", "certificate")

    @property
    def sends_secret(self) -> bool:
        """Whether the request carries the secret itself."""
        return self.method in ("token", "basic")

    @property
    def has_shared_secret(self) -> bool:
        """Whether the secret is enough to pass as the sender. Otherwise it is a public key, or an account's name."""
        return self.method == "hmac" or self.sends_secret

    @property
    def headers(self) -> str:
        """The header that holds the credential, or several written `A|B`."""
        return "Authorization" if self.method == "basic" else self.header


class Timestamp(NamedTuple):
    header: str = ""
    prefix: str = ""
    position: int = 0
    separators: str = ",; "
    format: Literal["seconds", "milliseconds", "iso8601"] = "seconds"
    window_seconds: int = 0  # Zero leaves it to the stack's setting.


class Body(NamedTuple):
    format: Literal["json", "form", "xml"] = "json"
    charset: str = ""
    brackets: bool = False
    lists: tuple[str, ...] = ()
    json_field: str = ""
    base64_field: str = ""
    batch: str = ""

    @property
    def quoted_field(self) -> str:
        """The path of JSON that is quoted in a string. In a form, `json_field` is the name of a field."""
        return "" if self.format == "form" else self.json_field


class EventRules(NamedTuple):
    id: tuple[str, ...] = ()
    type: tuple[str, ...] = ()
    occurred_at: tuple[str, ...] = ("arrival_time()",)
    sequence: tuple[str, ...] = ()
    resource_id: tuple[str, ...] = ()
    timezone: str = ""
    rename: dict[str, str] = {}  # noqa: RUF012 - never changed
    accept: tuple[str, ...] = ()
    when: str = ""
    varies: tuple[str, ...] = ()
    amend: bool = False


class Order(NamedTuple):
    by: Literal["sequence", "time", "none"] = "none"
    late: Literal["deliver", "withhold"] = "deliver"
    ties: tuple[str, ...] = ()
    consecutive: bool = False
    restarts: bool = True
    window_seconds: int | None = None  # None leaves it to the stack's setting.


class MoneyRules(NamedTuple):
    types: tuple[str, ...] = ()  # Empty feeds no ledger.
    when: str = ""
    unless: str = ""  # No preset sets it, so that a user can narrow a preset's `when` without copying it.
    id: tuple[str, ...] = ()
    date: tuple[str, ...] = ()
    currency: tuple[str, ...] = ()
    amount: tuple[str, ...] = ()
    refunded: tuple[str, ...] = ()
    unit: tuple[str, ...] = ()
    paid: str = ""


class Redact(NamedTuple):
    headers: tuple[str, ...] = ()
    query: tuple[str, ...] = ()
    fields: tuple[str, ...] = ()


class ReplyRules(NamedTuple):
    status: int = 0  # Zero leaves it to the outcome.
    body: str | None = None
    content_type: str = "text/plain"
    challenge: str = ""
    answer: str = ""
    allow_origins: tuple[str, ...] = ()


class Probe(NamedTuple):
    methods: tuple[Literal["GET", "HEAD", "POST"], ...] = ()
    body: str = ""
    echo: str = ""
    query: str = ""


class Source(NamedTuple):
    name: str
    preset: str = ""
    aliases: tuple[str, ...] = ()
    own_queue: bool = False
    to: tuple[str, ...] = ("queue",)
    expect_every: str = ""
    auth: Auth = Auth()
    timestamp: Timestamp = Timestamp()
    body: Body = Body()
    event: EventRules = EventRules()
    order: Order = Order()
    money: MoneyRules = MoneyRules()
    redact: Redact = Redact()
    reply: ReplyRules = ReplyRules()
    probe: Probe = Probe()

    @property
    def expect_seconds(self) -> int | None:
        """The longest silence that is normal for this sender, or None if any is."""
        return duration_seconds(self.expect_every)

    @property
    def signs_time(self) -> bool:
        """Whether the signature covers the time of sending, so that a captured request goes stale."""
        signs = self.auth.signs.lower()
        is_covered = "{timestamp}" in signs or f"{{header:{self.timestamp.header.lower()}}}" in signs
        return is_covered and self.auth.signs_request

    @property
    def signs_no_time(self) -> bool:
        """Whether there is a signature that covers no time, so that a captured request verifies for ever."""
        return self.auth.signs_request and not self.signs_time

    @property
    def replay_is_harmless(self) -> bool:
        """Whether a captured request is still stopped once its id has been forgotten."""
        return self.signs_time or (self.order.by == "sequence" and self.order.late == "withhold")


class OAuth(NamedTuple):
    token_url: str = ""
    client_id: str = ""
    scope: str = ""


class Destination(NamedTuple):
    name: str
    url: str = ""  # Empty if the URL is itself a credential, and is kept with the secret.
    types: tuple[str, ...] = ()  # Empty takes every type.
    secret_header: str = ""
    when: str = ""
    body: str = ""  # Empty posts the message itself.
    success: tuple[int, ...] = ()  # Beside every 2xx but 207.
    success_only: tuple[int, ...] = ()  # In place of those.
    method: Literal["POST", "PUT", "PATCH"] = "POST"
    headers: dict[str, str] = {}  # noqa: RUF012 - never changed
    form: bool = False
    record: str = ""  # Names the row that a message overwrites. See `delivery.records`.
    oauth: OAuth = OAuth()
