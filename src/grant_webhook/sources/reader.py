"""Reads `sources.toml`, and names every mistake in it."""

import re
import tomllib
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar, get_args, get_origin

from pydantic import TypeAdapter, ValidationError

from grant_webhook.gate.source import DOCTOR, QUEUE, SOURCE_NAME, Destination, Probe, Source
from grant_webhook.sources.validation import destination_mistakes, source_mistakes
from grant_webhook.words import choose_from

T = TypeVar("T")

PRESETS = Path(__file__).with_name("presets")

_TABLES = {name: type(default) for name, default in Source._field_defaults.items() if hasattr(default, "_fields")}
_NAME_RULE = (
    "a name is up to 40 lower-case letters, digits, hyphens and underscores, and starts with a letter or digit."
)
_EXPECTED: dict[Any, str] = {
    str: "a string in quotes",
    str | None: "a string in quotes",
    int: "a whole number",
    int | None: "a whole number",
    bool: "true or false",
    tuple[str, ...]: "a string, or a list of strings",
    tuple[int, ...]: "a whole number, or a list of them",
    Probe.__annotations__["methods"]: '"GET", "HEAD", "POST", or a list of them',
    dict[str, str | bool | int]: "a table of strings, booleans and whole numbers",
    dict[str, str]: 'a table of strings, such as { "theirs" = "ours" }',
}
# A body of `doctor`'s is one event, or a batch under `events`.
_DOCTOR_TABLE: dict[str, Any] = {
    "own_queue": True,
    "auth": {"header": "X-Doctor-Signature", "signs": "{timestamp}.{body}"},
    "timestamp": {"header": "X-Doctor-Timestamp", "window_seconds": 300},
    "body": {"batch": "events || [@]"},
    "event": {"id": "id", "type": "type", "sequence": "sequence", "resource_id": "resource_id"},
    "order": {"by": "sequence"},
}
_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)
_described: dict[str, Source] = {}


class SourcesError(ValueError):
    def __init__(self, mistakes: Iterable[str]) -> None:
        self.mistakes = list(mistakes)
        super().__init__("\n".join(self.mistakes))


@cache
def preset_names() -> list[str]:
    return sorted(path.stem for path in PRESETS.glob("*.toml"))


@cache
def preset(name: str) -> Source:
    return describe(name, {"preset": name})


def described(table: str | Mapping[str, Any]) -> Source:
    """Return the source for a preset's name or a table. Each is read and checked only once."""
    if isinstance(table, str):
        return preset(table)
    key = repr(dict(table))
    if key not in _described:
        _described[key] = describe(table.get("preset", "custom"), table)
    return _described[key]


@cache
def doctor_source() -> Source:
    return describe("doctor", _DOCTOR_TABLE)._replace(name=DOCTOR)


class Configuration(NamedTuple):
    sources: Mapping[str, Source]
    destinations: Mapping[str, Destination]


def read_configuration(path: Path) -> Configuration:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise SourcesError([f"{path}: {error.strerror}."]) from None
    except UnicodeDecodeError:
        raise SourcesError([f"{path}: not UTF-8 text. Save it as UTF-8."]) from None
    try:
        return _configuration(text)
    except tomllib.TOMLDecodeError as error:
        raise SourcesError([f"{path}: not valid TOML: {error}.{_look_alike(text, str(error))}"]) from None


@lru_cache(maxsize=8)  # The console reads the file for each page.
def _configuration(text: str) -> Configuration:
    document = tomllib.loads(text)
    unknown = [key for key in document if key not in Configuration._fields]
    mistakes = [f"{key}: unknown table. Each source is [sources.NAME]." for key in unknown]
    tables, destination_tables = document.get("sources"), document.get("destinations", {})
    if not tables or not isinstance(tables, dict):
        raise SourcesError(mistakes or ['sources: there are none. Add [sources.NAME] and preset = "grant".'])
    if not isinstance(destination_tables, dict):
        raise SourcesError([*mistakes, "destinations: each destination is [destinations.NAME]."])
    sources = _each(describe, tables, mistakes)
    destinations = _each(describe_destination, destination_tables, mistakes)
    known = [QUEUE, *destination_tables]
    mistakes += [
        f'sources.{source.name}.to: there is no destination "{name}". {choose_from(name, known)}'
        for source in sources.values()
        for name in source.to
        if name not in known
    ]
    names = [*tables, *(alias for source in sources.values() for alias in source.aliases)]
    mistakes += [
        f'sources.{source.name}.aliases: "{alias}" is already the name or an alias of a source.'
        for source in sources.values()
        for alias in source.aliases
        if names.count(alias) > 1
    ]
    if mistakes:
        raise SourcesError(mistakes)
    return Configuration(sources, destinations)


def _each(read: Callable[[str, Any], T], tables: dict[str, Any], mistakes: list[str]) -> dict[str, T]:
    """Read every table. Those that cannot be read add to `mistakes`."""
    described = {}
    for name, table in tables.items():
        try:
            described[name] = read(name, table)
        except SourcesError as error:
            mistakes += error.mistakes
    return described


def describe_destination(name: str, table: dict[str, Any]) -> Destination:
    where = f"destinations.{name}"
    if not isinstance(table, dict):
        raise SourcesError([f"{where}: must be a table. Put it under [destinations.NAME]."])
    mistakes: list[str] = []
    destination = Destination(name, **_checked(Destination, table, f"{where}.", mistakes))
    mistakes += [f"{where}.{mistake}" for mistake in destination_mistakes(destination)]
    if name == QUEUE:
        mistakes.append(f'{where}: "{QUEUE}" stands for the events queue. Choose another name.')
    elif not SOURCE_NAME.fullmatch(name):
        mistakes.append(f"{where}: {_NAME_RULE}")
    if mistakes:
        raise SourcesError(mistakes)
    return destination


def describe(name: str, table: Mapping[str, Any]) -> Source:
    """Build a source from its table, whose keys override those of its preset one by one."""
    where = f"sources.{name}"
    if not isinstance(table, Mapping):
        raise SourcesError([f"{where}: must be a table. Put it under [sources.NAME]."])
    base_name = table.get("preset")
    if base_name is not None and base_name not in preset_names():
        raise SourcesError([f"{where}.preset: unknown preset. {choose_from(base_name, preset_names())}"])
    base = _preset_file(base_name) if base_name else {}

    mistakes: list[str] = []
    values = _checked(Source, {key: value for key, value in table.items() if key not in _TABLES}, "", mistakes)
    for key, kind in _TABLES.items():
        if not isinstance(table.get(key, {}), dict):
            mistakes.append(f"{key}: must be a table. Write [{where}.{key}].")
        values[key] = kind(**_checked(kind, base.get(key, {}) | _own(table, key), f"{key}.", mistakes))
    source = Source(name, **values)
    if not source.event.resource_id and source.order.by == "time" and "by" not in _own(table, "order"):
        source = source._replace(order=source.order._replace(by="none"))  # The preset's order needed it.
    mistakes = [f"{where}.{mistake}" for mistake in [*mistakes, *source_mistakes(source)]]
    if not SOURCE_NAME.fullmatch(name):
        mistakes.insert(0, f"{where}: {_NAME_RULE}")
    if mistakes:
        raise SourcesError(mistakes)
    return source


def _own(table: Mapping[str, Any], key: str) -> dict[str, Any]:
    return own if isinstance(own := table.get(key), dict) else {}


@cache
def _preset_file(name: str) -> dict[str, Any]:
    return tomllib.loads((PRESETS / f"{name}.toml").read_text(encoding="utf-8"))


def _look_alike(text: str, error: str) -> str:
    """Name a character that pasting has put in place of a space or a quote, since an editor may not show it."""
    place = re.search(r"line (\d+), column (\d+)", error)
    character = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :][:1] if place else ""
    if character.isascii():
        return ""
    return f" That is a {unicodedata.name(character, 'special character').lower()}: type it again in plain text."


def _checked(kind: type, table: dict[str, Any], where: str, mistakes: list[str]) -> dict[str, Any]:
    """Return the table's sound values. The others add to `mistakes`."""
    types = {key: expected for key, expected in kind.__annotations__.items() if key != "name"}
    values = {}
    for key, value in table.items():
        if key not in types:
            homes = [name for name, other in _TABLES.items() if key in other.__annotations__]
            hint = f" There is a {key} under {' and '.join(homes)}." if homes else ""
            mistakes.append(f"{where}{key}: unknown key.{hint} {choose_from(key, types)}")
            continue
        is_lone_item = not isinstance(value, list | tuple | set) and get_origin(types[key]) is tuple
        try:
            # Leniently, `window_seconds = true` would be one second.
            strict = isinstance(value, bool)
            values[key] = _adapter(types[key]).validate_python([value] if is_lone_item else value, strict=strict)
        except ValidationError:
            if get_origin(types[key]) is Literal:
                mistakes.append(f"{where}{key}: unknown value. {choose_from(value, get_args(types[key]))}")
            else:
                mistakes.append(f"{where}{key}: must be {_EXPECTED[types[key]]}.")
    return values


class About(NamedTuple):
    sender: str
    url: str  # Where the sender takes the URL.
    secret: str  # Where the secret comes from.
    checked: str  # What the description was checked against.
    note: str = ""
    line: str = ""  # For sources.toml. The note ends by saying what it does.


def about(preset_name: str) -> About:
    return About(**{key: " ".join(text.split()) for key, text in _preset_file(preset_name)["about"].items()})
