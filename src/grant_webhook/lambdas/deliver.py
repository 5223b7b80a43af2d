"""The deliveries queue calls this with events that a destination has yet to take."""

from functools import partial
from typing import Any

from grant_webhook.delivery.deliver import deliver
from grant_webhook.lambdas import wiring
from grant_webhook.lambdas.batch import handle_in_parts


def handler(event: dict[str, Any], _context: object) -> dict[str, Any]:
    handle = partial(deliver, wiring.for_background(), wiring.catalog(), is_local=bool(wiring.local_endpoint()))
    return handle_in_parts(
        event, _destination, handle, lambda part: [{"source": None, "destination": _destination(part[0].group)}]
    )


def _destination(group: str) -> str:
    return group.partition("/")[0]
