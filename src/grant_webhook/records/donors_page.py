"""The page of an export that answers a person who has asked what is held about them. It has no JSON and no hashes."""

import re
from collections.abc import Iterator
from datetime import datetime, tzinfo
from typing import Any

from grant_webhook.events.entry import Entry
from grant_webhook.events.event import EventMetadata
from grant_webhook.gate.formats.json import leaves
from grant_webhook.gate.times import from_iso
from grant_webhook.words import harmless, plural

DONORS_PAGE = "DONOR.txt"

_OPENING = """\
WHAT WE HOLD ABOUT YOU

Payment services and funders send us a notice whenever a gift is made or changes. On {now:%d %B %Y} we held {notices}
about you. Each is below, with everything that it says. One gift can have several notices.
"""


def donors_page(sections: list[str], now: datetime) -> str:
    return "\n".join([_OPENING.format(now=now, notices=plural(len(sections), "notice")), *sections])


def section(metadata: EventMetadata, document: Any, entry: Entry | None, zone: tzinfo) -> str:
    day = from_iso(metadata.occurred_at).astimezone(zone)
    lines = [f"{day:%d %B %Y}, from {metadata.source}: {_in_words(metadata.event_type)}"]
    if entry:
        refund = f", of which {entry.refunded:,f} was refunded" if entry.refunded else ""
        lines.append(f"    Our books have this as {entry.amount:,f} {entry.currency}{refund}.")
    lines += _fields(document)
    return "".join(f"{harmless(line)}\n" for line in lines)


def _fields(document: Any) -> Iterator[str]:
    for path, value in leaves(document):
        if value not in (None, "", [], {}):
            label = " > ".join(str(int(name) + 1) if name.isdecimal() else _in_words(name) for name in path)
            yield f"    {label}: {('yes' if value else 'no') if isinstance(value, bool) else value}"


def _in_words(name: str) -> str:
    return re.sub(r"[_.]|(?<=[a-z])(?=[A-Z])", " ", name).capitalize()
