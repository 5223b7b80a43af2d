"""The real `receive` handler over an AWS that answers at once, and what must hold for any request to it."""

import json
import logging
import os
import re
from base64 import b64encode
from collections import defaultdict
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch
from urllib.parse import unquote

from grant_webhook.aws.audit_log import AuditFormatter
from grant_webhook.aws.connection import Aws, AwsError
from grant_webhook.aws.gateway import event_from_request
from grant_webhook.aws.template import Resolver, load_template
from grant_webhook.events import audit
from grant_webhook.lambdas import receive, wiring
from tests.sources.vendors import KEY, STAMPING, VENDORS

# Two senders retry without signing again.
WINDOW_SECONDS = defaultdict(lambda: 300, zoom=5400, sendgrid=90000)


class InstantAws:
    """Remembers the latest ids, so that duplicates happen, and nothing else."""

    def __init__(self):
        self.items = {}

    def __call__(self, _service, operation, **parameters):
        if operation == "GetSecretValue":
            return {"SecretString": VENDORS[parameters["SecretId"].split("/")[1]].secret, "VersionId": "version-1"}
        if operation == "BatchGetItem":
            return {"Responses": dict.fromkeys(parameters["RequestItems"], ()), "UnprocessedKeys": {}}
        if operation == "PutItem" and "source_key" in parameters["Item"]:
            if len(self.items) > 2000:
                self.items.clear()
            item = parameters["Item"]
            holder = self.items.setdefault((item["event_id"]["S"], item["source_key"]["S"]), item)
            if holder is not item:
                raise AwsError("dynamodb", operation, "ConditionalCheckFailedException", {"Item": holder})
        return {}


class StrictLog(logging.Handler):
    """Logging would swallow a line that cannot be written. This lets it fail the request."""

    last_line = ""

    def emit(self, record):
        StrictLog.last_line = self.format(record)
        assert KEY not in StrictLog.last_line.encode()


@contextmanager
def instant_stack(**variables):
    """Every preset under its own name."""
    log = StrictLog()
    log.setFormatter(AuditFormatter("fuzz"))
    environment = Resolver(load_template(), "fuzz", "us-east-1", "123456789012").environment() | variables
    with TemporaryDirectory() as folder:
        sources = Path(folder, "sources.toml")
        sources.write_text("".join(f'[sources.{name}]\npreset = "{name}"\n' for name in VENDORS))
        environment |= {"WEBHOOK_SOURCES": str(sources), "WEBHOOK_LOCAL_ENDPOINT": "http://127.0.0.1:9"}
        level = audit.logger.level
        with (
            patch.dict(os.environ, environment),
            patch.object(Aws, "call", InstantAws()),
            patch.multiple(audit.logger, handlers=[log], propagate=False),
        ):
            audit.logger.setLevel(logging.INFO)
            wiring.forget()
            try:
                yield
            finally:
                audit.logger.setLevel(level)
                wiring.forget()


def status_of(name, request):
    """Fails on a 5xx, since that is how the handler reports an exception, and on a forgery let in."""
    # As a body of a binary type arrives, so that every byte reaches the gate.
    event = event_from_request(name, request) | {"body": b64encode(request.body).decode(), "isBase64Encoded": True}
    reply = receive.handler(event, None)
    status = reply["statusCode"]
    assert status in (200, 202, 204, 400, 401, 422), StrictLog.last_line
    if status == 401:
        assert set(json.loads(reply["body"])) == {"outcome", "event_id"}
    else:
        assert could_be_genuine(name, request)
    return status


def could_be_genuine(name, request):
    """Whether the request holds, in any layout, proof of the key for this body and a fresh time."""
    vendor, headers = VENDORS[name], request.headers
    credential = headers.get(vendor.header, "") if vendor.header else unquote(request.query)
    if vendor.value == "{token}":
        return KEY.decode() in credential
    times = [""]
    if name in STAMPING:
        words = re.split(r'[,;="\s]', headers.get(vendor.time_header or vendor.header, ""))
        times = [word for word in words if _is_fresh(name, word, request.received_at)]
    message_id = headers.get(vendor.id_header, "").strip()
    url = f"{request.url}?{request.query}" if request.query else request.url
    macs = [
        vendor.mac(request.body, time, one_id, url)
        for time in times
        for one_id in {message_id, message_id.split(",")[0].strip()}  # A proxy may repeat the header.
    ]
    if "{hex}" in vendor.value:
        return any(mac.hex() in "".join(credential.lower().split()) for mac in macs)
    # The last character has spare bits, so it has several spellings.
    return any(b64encode(mac).decode()[:42] in credential.replace("-", "+").replace("_", "/") for mac in macs)


def _is_fresh(name, word, arrival):
    try:
        if re.fullmatch(r"[0-9.]+", word):
            return abs(float(word) - arrival.timestamp()) <= WINDOW_SECONDS[name]
        stamped = datetime.fromisoformat(word.upper())
        return abs((stamped.replace(tzinfo=stamped.tzinfo or UTC) - arrival).total_seconds()) <= WINDOW_SECONDS[name]
    except ValueError:
        return False
