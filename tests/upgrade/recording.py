"""What the scripts that record a release share. It imports only modules that 0.2.0 and 0.3.0 both have."""

import gzip
import io
import json
from contextlib import redirect_stderr, redirect_stdout, suppress
from datetime import timedelta
from pathlib import Path

from grant_webhook.cli.main import main
from grant_webhook.gate.request import Request
from grant_webhook.gate.times import now
from grant_webhook.lambdas import wiring

HERE = Path(__file__).parent.resolve()
TABLES = ("inbox_table", "marks_table", "budgets_table", "notices_table")
QUEUES = ("work_queue_url", "events_queue_url", "deliveries_queue_url", "dead_letter_queue_url")


def award(award_id, sequence, day=1, **fields):
    event = {"id": f"{award_id}-{sequence}", "type": "award_status_changed", "created": f"2026-02-{day:02}T08:00:00Z"}
    return json.dumps(event | {"sequence": sequence, "award_id": award_id} | fields).encode()


def command(*arguments):
    out = io.StringIO()
    with redirect_stdout(out), redirect_stderr(io.StringIO()), suppress(SystemExit):
        main(list(arguments))
    return out.getvalue()


class Stack:
    def __init__(self, local, clock, sign, local_secret):
        self.local, self.clock = local, clock
        self._sign, self._local_secret = sign, local_secret
        self.call, self.settings = local.stack.aws.call, local.stack.settings
        self.posted = []  # What the destination was offered. It takes nothing.

    def post(self, source, body, status=202, secret=None, headers=()):
        described = wiring.catalog().get(source)
        request = Request(body, dict(headers), now(), "POST", f"https://example.org/webhooks/{source}")
        reply = self.local.post(source, self._sign(described, request, secret or self._local_secret(described)))
        assert reply["statusCode"] == status, reply

    def send(self, source, *bodies, **options):
        for body in bodies:
            self.post(source, body, **options)
            self.wait(minutes=1)

    def operate(self, *arguments):
        assert "Done: " in (said := command(*arguments, "--yes")), said
        self.wait(minutes=1)

    def wait(self, **duration):
        self.local.pump.settle()
        self.local.log.flush()
        self.clock.shift(timedelta(**duration))

    def take(self, url):
        messages = []
        while batch := self.call("sqs", "ReceiveMessage", QueueUrl=url, AttributeNames=["All"]).get("Messages"):
            fifo = {name: value for name, value in batch[0]["Attributes"].items() if name.startswith("Message")}
            messages.append({"MessageBody": batch[0]["Body"], **fifo})
            self.call("sqs", "DeleteMessage", QueueUrl=url, ReceiptHandle=batch[0]["ReceiptHandle"])
        return messages


def what_is_stored(stack):
    call, settings = stack.call, stack.settings._asdict()
    stack.local.log.flush()
    lines = call("logs", "FilterLogEvents", logGroupName=settings["audit_log_group"])["events"]
    shown = {kind: json.loads(command(kind, "list", "--json")) for kind in ("events", "problems", "dead-letters")}
    buckets = {name: objects_in(call, settings[name]) for name in ("archive_bucket", "dead_letter_bucket")}
    return {
        "recorded_at": now().isoformat(),
        "tables": {name: call("dynamodb", "Scan", TableName=settings[name])["Items"] for name in TABLES},
        "buckets": {name: {key: body for key, body, _ in objects} for name, objects in buckets.items()},
        "stored_at": {key: at for objects in buckets.values() for key, _, at in objects},
        "queues": {name: stack.take(settings[name]) for name in QUEUES},
        "secrets": [],
        "log": [line["message"] for line in lines],
        "posted": stack.posted,
        "shown": shown,
    }


def objects_in(call, bucket):
    def read(key):
        return call("s3", "GetObject", Bucket=bucket, Key=key)["Body"].decode()

    listed = call("s3", "ListObjectsV2", Bucket=bucket).get("Contents", ())
    return [(one["Key"], read(one["Key"]), one["LastModified"].isoformat()) for one in listed]


def save(release, stored):
    (HERE / f"{release}.json.gz").write_bytes(gzip.compress(json.dumps(stored, indent=1).encode(), mtime=0))
