"""Counts, suggestions and a sender's text, as they are written for a person to read."""

from collections.abc import Collection
from difflib import get_close_matches


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def choose_from(given: object, allowed: Collection[str]) -> str:
    """Suggest what was meant by an unknown name."""
    nearest = get_close_matches(str(given).lower(), allowed, n=1)
    guess = f'Did you mean "{nearest[0]}"? ' if nearest else ""
    return f"{guess}Allowed: {', '.join(allowed)}."


def harmless(text: str, but: str = "") -> str:
    """Spell out each character that could fake a line, hide text or move a terminal's cursor, `but` these."""
    if text.isprintable():
        return text
    return text.translate({ord(one): ascii(one)[1:-1] for one in set(text) - set(but) if not one.isprintable()})
