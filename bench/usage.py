"""Counts what one delivery uses, and one idle sweep, in the units that AWS bills."""

import io
import logging
from collections import Counter
from collections.abc import Callable
from math import ceil
from typing import Any

from bench.deliveries import KB, award, signed
from bench.functions import TEMPLATE
from bench.meter import Call, metered
from grant_webhook.attention.monitor import monitor
from grant_webhook.aws.audit_log import send_audit_lines_to
from grant_webhook.aws.inbox import event_of
from grant_webhook.aws.stack import Stack
from grant_webhook.aws.table import Item, decode
from grant_webhook.events.event import EventKey
from grant_webhook.operations.deployment import Deployment
from grant_webhook.pipeline.dispatch import dispatch, sweep
from grant_webhook.pipeline.publish import publish
from grant_webhook.pipeline.receive import receive

Usage = dict[str, float]

GB = 2**30
WHOLE_CPU_MEGABYTES = 1769

# Assumed, since they cannot be measured away from AWS.
WAIT_SECONDS = {"s3": 0.03, "dynamodb": 0.01, "sqs": 0.02}
OTHER_WAIT_SECONDS = 0.05
LAMBDA_LOG_BYTES = 350  # Its START, END and REPORT lines.

_ITEM_OVERHEAD_BYTES = 100
_LINE_OVERHEAD_BYTES = 26


def of_a_delivery(target: Deployment) -> Usage:
    """A 1 KB event of a new resource, which waits its reorder window, with no batching anywhere: the dearest way."""
    _deliver(target, 1)  # The first also pays for the secret and the clients.
    return _deliver(target, 2)


def of_a_forgery(target: Deployment) -> Usage:
    """One past the hour's budget, as nearly all of a flood is."""
    stack = Stack(target.stack.settings._replace(hourly_budget_requests=0), target.stack.aws)
    genuine = signed("grant", award(3))

    def forge(number: int) -> Usage:
        request = genuine._replace(body=award(number))
        return _invoke(stack, "ReceiveFunction", lambda: receive(stack, target.catalog, "grant", request))

    for number in (4, 5):  # The first ones read the secret again, and leave a notice.
        forge(number)
    return total(forge(6), {"gateway requests": 1})


def of_a_sweep(stack: Stack) -> Usage:
    return _invoke(stack, "DispatchFunction", lambda: sweep(stack))


def of_a_monitor_run(target: Deployment) -> Usage:
    monitor(target)  # The first also reads what an upgraded stack holds.
    return _invoke(target.stack, "MonitorFunction", lambda: monitor(target))


def total(*usages: Usage) -> Usage:
    return {name: sum(usage.get(name, 0) for usage in usages) for usage in usages for name in usage}


def _deliver(target: Deployment, number: int) -> Usage:
    stack, key = target.stack, EventKey.of("grant", f"evt_{number:08d}")

    def stored(table: str) -> Item:
        items: list[Item] = stack.aws.call("dynamodb", "Scan", TableName=table)["Items"]
        return next(item for item in items if item.get("event_id", {"S": key.event_id})["S"] == key.event_id)

    request = signed("grant", award(number))
    receiving = _invoke(stack, "ReceiveFunction", lambda: receive(stack, target.catalog, "grant", request))
    pending = stored(stack.settings.inbox_table)
    dispatching = _invoke(stack, "DispatchFunction", lambda: dispatch(stack, [event_of(decode(pending))]))
    group = decode(pending)["group_id"]
    # The first look finds that it must wait. The stack that we meter has no reorder window, so give this one.
    patient = Stack(stack.settings._replace(reorder_window_seconds=180), stack.aws)
    waiting = _invoke(stack, "PublishFunction", lambda: publish(patient, target.catalog, [key], group, stack.now()))
    publishing = _invoke(stack, "PublishFunction", lambda: publish(stack, target.catalog, [key], group, stack.now()))
    settled, mark = stored(stack.settings.inbox_table), stored(stack.settings.marks_table)
    assert settled["event_state"]["S"] == "queued"

    before, after = _in_indexes(pending), _in_indexes(settled)
    # An update is billed by the larger of its two items. It moves each index entry: a delete and a put.
    written = [pending, max(pending, settled, key=_size), mark, *before, *before, *after]
    return total(
        receiving,
        dispatching,
        waiting,
        publishing,
        {
            "gateway requests": 1,
            "SQS requests": 4,  # The work message is received, hidden, received and deleted.
            "write units": sum(ceil(_size(item) / KB) for item in written),
            "inbox GB": sum(_size(item) + _ITEM_OVERHEAD_BYTES for item in (settled, *after)) / GB,
            "marks GB": (_size(mark) + _ITEM_OVERHEAD_BYTES) / GB,
            "backed-up inbox GB": (_size(settled) + _ITEM_OVERHEAD_BYTES) / GB,
        },
    )


def _invoke(stack: Stack, function: str, work: Callable[[], object]) -> Usage:
    log = io.StringIO()
    send_audit_lines_to(logging.StreamHandler(log), stack.settings.stack)
    with metered() as reading:
        work()
    calls, lines = reading.calls, log.getvalue().splitlines()
    megabytes = TEMPLATE.template["Resources"][function]["Properties"]["MemorySize"]
    waits = sum(
        call.request.get("WaitTimeSeconds", WAIT_SECONDS.get(call.service, OTHER_WAIT_SECONDS)) for call in calls
    )
    seconds = waits + reading.cpu_seconds * max(1, WHOLE_CPU_MEGABYTES / megabytes)
    made = Counter(call.operation for call in calls)
    return {
        "Lambda requests": 1,
        "Lambda seconds": seconds,
        "Lambda GB-seconds": seconds * megabytes / KB,
        "AWS calls": len(calls),
        "read units": sum(map(_read_units, calls)),
        "SQS requests": sum(call.service == "sqs" for call in calls),
        "S3 puts and lists": made["PutObject"] + made["ListObjectsV2"],
        "secret reads": made["GetSecretValue"],
        "KMS requests": made["GetSecretValue"],
        "archive GB": sum(len(call.request.get("Body", "")) for call in calls) / GB,
        "log GB": (LAMBDA_LOG_BYTES + sum(len(line) + _LINE_OVERHEAD_BYTES for line in lines)) / GB,
    }


def _read_units(call: Call) -> float:
    """Each item is under 4 KB. Reading an index costs half."""
    if call.operation == "BatchGetItem":
        return sum(len(wanted["Keys"]) for wanted in call.request["RequestItems"].values())
    return 0.5 if "IndexName" in call.request else call.operation in ("GetItem", "Query")


def _in_indexes(item: Item) -> list[Item]:
    table = TEMPLATE.template["Resources"]["Inbox"]["Properties"]
    entries = []
    for index in table["GlobalSecondaryIndexes"]:
        keys = [key["AttributeName"] for key in table["KeySchema"] + index["KeySchema"]]
        projected = keys + index["Projection"].get("NonKeyAttributes", [])
        entries.append({name: value for name, value in item.items() if name in projected})
    return entries


def _size(item: Item) -> int:
    return sum(len(name) + _value_size(value) for name, value in item.items())


def _value_size(value: dict[str, Any]) -> int:
    match value:
        case {"S": text}:
            return len(text.encode())
        case {"N": digits}:
            return ceil(len(digits) / 2) + 1
        case {"L": elements}:
            return 3 + sum(_value_size(element) + 1 for element in elements)
    return 1
