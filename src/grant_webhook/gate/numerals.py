"""Reads numbers as people write them, such as `$1,250.00` and `1.250,00`."""

import re
import unicodedata
from enum import StrEnum


class DecimalMark(StrEnum):
    POINT = "point"
    COMMA = "comma"


_DECORATION = r"[\s'\u2019$€£¥]"
_NUMBERS = {
    DecimalMark.POINT: r"(?:\+|(-))?(\d+|[1-9]\d{0,2}(?:,\d{2,3})*,\d{3})(?:\.(\d+))?",
    DecimalMark.COMMA: r"(?:\+|(-))?(\d+|[1-9]\d{0,2}(?:\.\d{3})+)(?:,(\d+))?",
}


def readings_of(text: str) -> dict[DecimalMark, str]:
    """The number that a text is under each decimal mark that fits it. `1,250` has two readings, which differ."""
    text = re.sub(_DECORATION, "", unicodedata.normalize("NFKC", text)).replace("\u2212", "-")
    text = re.sub(r"^\((.*)\)$|^(.*)-$", r"-\1\2", text)  # Accountants write a negative amount in these ways.
    readings = {}
    for mark, pattern in _NUMBERS.items():
        if found := re.fullmatch(pattern, text):
            sign, whole, fraction = found.groups("")
            digits = re.sub(r"\D", "", whole).lstrip("0") or "0"
            readings[mark] = f"{sign}{digits}.{fraction}".removesuffix(".")
    return readings
