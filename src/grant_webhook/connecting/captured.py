"""Reads a request that someone saved: a Lambda event, a dead letter, or raw HTTP."""

import json
import re
from codecs import BOM_UTF8
from datetime import datetime
from email.utils import parsedate_to_datetime
from json import JSONDecodeError

from grant_webhook.aws.dead_letters import DeadLetter
from grant_webhook.aws.gateway import request_from_event
from grant_webhook.gate.request import Envelope, Request, fold_headers
from grant_webhook.gate.source import Source
from grant_webhook.gate.times import from_iso
from grant_webhook.sources.reader import PRESETS


def read_captured(saved: bytes, now: datetime) -> Request | Envelope | DeadLetter:
    """Read a saved request. Raises ValueError for anything else."""
    saved = saved.removeprefix(BOM_UTF8).lstrip()
    try:
        if not saved.startswith(b"{"):
            return read_http(saved, now)
        document = json.loads(saved)
        document = document.get("envelope") or document  # As `events show --json` writes it.
        if "request_ref" in document:
            raise ValueError("this dead letter only points to its request: save it with `dead-letters show --json`")
        if "reason" in document and document["request"]:
            return DeadLetter.from_json(document)
        return Envelope.from_json(document) if "request" in document else request_from_event(document)
    except (KeyError, TypeError, AttributeError, OverflowError, RecursionError, JSONDecodeError, UnicodeError):
        raise ValueError("the file is not a Lambda event, a dead letter or raw HTTP in UTF-8") from None


def read_http(saved: bytes, now: datetime) -> Request:
    """Read raw HTTP. It arrived at its `Date` header if it has one, and otherwise `now`."""
    head, *rest = re.split(rb"\r?\n\r?\n", saved, maxsplit=1)
    first_line, *lines = head.decode().splitlines() or [""]
    if not (start := re.fullmatch(r"([A-Z]+) ([^?\s]+)\??(\S*)(?: HTTP/\S+)?\s*", first_line)):
        raise ValueError("raw HTTP starts with a line such as `POST /webhooks/grant HTTP/1.1`")
    headers = fold_headers((name, value) for name, _, value in (line.partition(":") for line in lines))
    method, path, query = start.groups()
    body = b"".join(rest)
    if "content-length" in headers:  # Editors add a last newline.
        body = body[: int(headers["content-length"])]
    url = f"https://{headers.get('host', '')}{path}" if path.startswith("/") else path
    arrival = parsedate_to_datetime(headers["date"]) if "date" in headers else now
    return Request(body, headers, from_iso(arrival.isoformat()), method, url, query)


def sample(source: Source, now: datetime) -> Request | None:
    """Return an unsigned request of the kind that the source's preset describes."""
    return read_http((PRESETS / f"{source.preset}.http").read_bytes(), now) if source.preset else None
