"""Fills the templates. Whatever a sender wrote is shown as text, with its invisible characters spelled out."""

import shlex
from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import datetime, tzinfo
from functools import cache
from pathlib import Path
from urllib.parse import urlencode

import jiter
from jinja2 import Environment, FileSystemLoader

from grant_webhook.gate.formats.json import leaves
from grant_webhook.gate.times import from_iso
from grant_webhook.operations.plan import Effect, Step
from grant_webhook.words import harmless, plural

TEMPLATES = Path(__file__).with_name("templates")

_BODY_CHARACTERS_SHOWN = 100_000


def link(page: str, query: Mapping[str, object] | None = None, /, **more: object) -> str:
    """A page's relative address. Parameters that are empty are left out."""
    given = {name: value for name, value in {**(query or {}), **more}.items() if value}
    return f"{page}?{urlencode(given)}" if given else page


def _visible(value: object) -> object:
    """Spell out a character that could hide or reverse the text around it. This is applied to all that is printed.

    A form's value must come back unchanged, so templates pass it through `escape`, whose result is left alone.
    """
    if type(value) is not str or value.isprintable():
        return "" if value is None else value
    return harmless(value.replace("\r\n", "\n"), but="\n\t")


def _short(text: str, length: int = 40) -> str:
    """Cut the middle out of a long name, since ids often differ only at their end."""
    return text if len(text) <= length else f"{text[: length - 13]}…{text[-12:]}"


def _as_text(body: bytes) -> str:
    text = body.decode(errors="backslashreplace")
    if len(text) <= _BODY_CHARACTERS_SHOWN:
        return text
    return f"{text[:_BODY_CHARACTERS_SHOWN]}\n… The rest is too long for a page. The download has it all."


def _indented(payload: bytes) -> bytes:
    """A payload that is too long or too deep to lay out is left as it is."""
    if len(payload) > _BODY_CHARACTERS_SHOWN:
        return payload
    try:
        return jiter.to_json(jiter.from_json(payload, float_mode="lossless-float"), indent=2)
    except (ValueError, RecursionError):
        return payload


def _tally(steps: Iterable[Step]) -> list[tuple[Effect, int]]:
    """How many steps have each effect, with what was sent first."""
    counts = Counter(step.effect for step in steps)
    return [(effect, counts[effect]) for effect in Effect if counts[effect]]


@cache
def environment(zone: tzinfo) -> Environment:
    def when(moment: str | datetime, form: str = "%Y-%m-%d %H:%M:%S") -> str:
        return (from_iso(moment) if isinstance(moment, str) else moment).astimezone(zone).strftime(form)

    jinja = Environment(
        loader=FileSystemLoader(TEMPLATES), autoescape=True, trim_blocks=True, lstrip_blocks=True, finalize=_visible
    )
    jinja.filters |= {
        "when": when,
        "short": _short,
        "as_text": _as_text,
        "indented": _indented,
        "tally": _tally,
        "plural": plural,
        "for_shell": shlex.quote,
    }
    jinja.globals |= {"link": link, "leaves": leaves, "zone": str(zone)}
    return jinja
