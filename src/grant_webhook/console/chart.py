"""Lays out outcomes over time as stacked bars, for a template to draw."""

from collections import Counter
from datetime import datetime
from itertools import accumulate
from math import ceil
from typing import NamedTuple

from grant_webhook.gate.outcome import Outcome

# Bottom to top. Eleven outcomes are too many colours.
BANDS = {
    "accepted": (Outcome.ACCEPTED,),
    "duplicate": (Outcome.DUPLICATE,),
    "ignored": (Outcome.IGNORED,),
    "invalid": (Outcome.ERR_MALFORMED_JSON, Outcome.ERR_CONTRACT_VIOLATION, Outcome.ERR_TOO_LARGE),
    "unauthenticated": (Outcome.ERR_BAD_SIGNATURE, Outcome.ERR_STALE_TIMESTAMP, Outcome.ERR_UNKNOWN_SOURCE),
    "unavailable": (Outcome.ERR_UNAVAILABLE,),
}


class Block(NamedTuple):
    band: str
    total: int
    y: int  # Its upper edge, in deliveries below the top of the scale.


class Chart(NamedTuple):
    bars: dict[datetime, list[Block]]
    top: int  # The count at the top of the scale.
    totals: dict[str, int]


def lay_out(activity: dict[datetime, Counter[str]]) -> Chart:
    banded = {at: {band: sum(counts[one] for one in BANDS[band]) for band in BANDS} for at, counts in activity.items()}
    tallest = max(sum(bands.values()) for bands in banded.values())
    unit = 2 * 10 ** max(0, len(str(tallest)) - 2)  # Even, so that the middle of the scale is a whole number.
    top = max(1, ceil(tallest / unit)) * unit
    bars = {}
    for at, bands in banded.items():
        heights = zip(bands.items(), accumulate(bands.values()), strict=True)
        bars[at] = [Block(band, total, top - height) for (band, total), height in heights if total]
    return Chart(bars, top, {band: sum(bands[band] for bands in banded.values()) for band in BANDS})
