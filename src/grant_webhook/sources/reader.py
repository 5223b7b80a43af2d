"""Reads `sources.toml`, and names every mistake in it."""

import re
import tomllib
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar, get_args, get_origin

from pydantic import TypeAdapter, ValidationError

from grant_webhook.gate.source import DOCTOR, QUEUE, SOURCE_NAME, Destination, OAuth, Probe, Source
from grant_webhook.sources.validation import destination_mistakes, source_mistakes
from grant_webhook.words import choose_from

T = TypeVar("T", bound=NamedTuple)

PRESETS = Path(__file__).with_name("presets")

_TABLES = {name: type(default) for name, default in Source._field_defaults.items() if hasattr(default, "_fields")}
_NAME_RULE = "a name is up to 40 lower-case letters, digits, hyphens and underscores. A letter or digit comes first."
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
    return describe(DOCTOR, _DOCTOR_TABLE)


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
    others = [key for key in document if key not in Configuration._fields]
    mistakes = [f"{key}: unknown table. Each source is [sources.NAME]." for key in others]
    tables, destination_tables = document.get("sources"), document.get("destinations", {})
    if not tables or not isinstance(tables, dict):
        raise SourcesError(mistakes or ['sources: there are none. Add [sources.NAME] and preset = "grant".'])
    if not isinstance(destination_tables, dict):
        raise SourcesError([*mistakes, "destinations: each destination is [destinations.NAME]."])
    sources = {name: _source(name, table, mistakes) for name, table in _tables("sources", tables, mistakes)}
    destinations = {}
    for name, table in _tables("destinations", destination_tables, mistakes):
        destinations[name] = _with_keys(Destination(name), table, f"destinations.{name}", mistakes)
        mistakes += [f"destinations.{name}.{mistake}" for mistake in destination_mistakes(destinations[name])]
    known = [QUEUE, *destination_tables]
    names = [*tables, *(alias for source in sources.values() for alias in source.aliases)]
    for name, source in sources.items():
        absent = [one for one in source.to if one not in known]
        mistakes += [f'sources.{name}.to: there is no destination "{one}". {choose_from(one, known)}' for one in absent]
        taken = [alias for alias in source.aliases if names.count(alias) > 1]
        mistakes += [f'sources.{name}.aliases: "{one}" is already the name or an alias of a source.' for one in taken]
    if QUEUE in destination_tables:
        mistakes.append(f'destinations.{QUEUE}: "{QUEUE}" stands for the events queue. Choose another name.')
    if mistakes:
        raise SourcesError(mistakes)
    return Configuration(sources, destinations)


def _tables(section: str, tables: dict[str, Any], mistakes: list[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each table of a section, after its name. Anything else there adds to `mistakes`, as does an invalid name."""
    for name, table in tables.items():
        if not SOURCE_NAME.fullmatch(name):
            mistakes.append(f"{section}.{name}: {_NAME_RULE}")
        if isinstance(table, dict):
            yield name, table
        else:
            mistakes.append(f"{section}.{name}: must be a table. Put it under [{section}.NAME].")


def describe(name: str, table: Mapping[str, Any]) -> Source:
    mistakes: list[str] = []
    source = _source(name, table, mistakes)
    if mistakes:
        raise SourcesError(mistakes)
    return source


def _source(name: str, table: Mapping[str, Any], mistakes: list[str]) -> Source:
    """Build a source from its table, whose keys override those of its preset one by one."""
    source, where = Source(name), f"sources.{name}"
    if (base := table.get("preset")) is not None:
        if base not in preset_names():
            mistakes.append(f"{where}.preset: unknown preset. {choose_from(base, preset_names())}")
            return source
        source = _with_keys(source, {key: _preset_file(base).get(key, {}) for key in _TABLES}, where, mistakes)
    source = _with_keys(source, table, where, mistakes)
    states_order = isinstance(table.get("order"), dict) and "by" in table["order"]
    if source.order.by == "time" and not source.event.resource_id and not states_order:
        source = source._replace(order=source.order._replace(by="none"))  # The preset's order needed a resource.
    mistakes += [f"{where}.{mistake}" for mistake in source_mistakes(source)]
    return source


def _with_keys(base: T, table: Mapping[str, Any], where: str, mistakes: list[str]) -> T:
    """Return a named tuple with the table's valid values in place of its own. The others add to `mistakes`."""
    types = {key: kind for key, kind in type(base).__annotations__.items() if key != "name"}
    values = {}
    for key, value in table.items():
        kind, place = types.get(key), f"{where}.{key}"
        if isinstance(base, OAuth) and key == "client_secret":
            mistakes.append(f"{place}: keep it out of this file. Store it with `secret set --client-secret`.")
        elif kind is None:
            homes = [name for name, other in _TABLES.items() if key in other.__annotations__]
            hint = f" There is a {key} under {' and '.join(homes)}." if homes else ""
            mistakes.append(f"{place}: unknown key.{hint} {choose_from(key, types)}")
        elif kind in (*_TABLES.values(), OAuth) and isinstance(value, dict):
            values[key] = _with_keys(getattr(base, key), value, place, mistakes)
        elif kind in (*_TABLES.values(), OAuth):
            mistakes.append(f"{place}: must be a table. Write [{place}].")
        else:
            is_lone_item = get_origin(kind) is tuple and not isinstance(value, list | tuple | set)
            is_strict = isinstance(value, bool)  # Leniently, `window_seconds = true` would be one second.
            try:
                values[key] = _adapter(kind).validate_python([value] if is_lone_item else value, strict=is_strict)
            except ValidationError:
                if get_origin(kind) is Literal:
                    mistakes.append(f"{place}: unknown value. {choose_from(value, get_args(kind))}")
                else:
                    mistakes.append(f"{place}: must be {_EXPECTED[kind]}.")
    return base._replace(**values)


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


class About(NamedTuple):
    sender: str
    url: str  # Where the sender takes the URL.
    secret: str  # Where the secret comes from.
    checked: str  # What the description was checked against.
    note: str = ""
    line: str = ""  # For sources.toml. The note ends by saying what it does.


def about(preset_name: str) -> About:
    return About(**{key: " ".join(text.split()) for key, text in _preset_file(preset_name)["about"].items()})


class Layout(NamedTuple):
    """How a sender writes its statement."""

    columns: Mapping[str, str] = {}  # The field that each gives, as --column would.
    conditions: Mapping[str, str] = {}  # By field. Each reads the row, whose names are in lower case with underscores.
    resource_id: str = ""  # An expression over the fields.
    timezone: str = ""


def statement_layout(preset_name: str) -> Layout:
    return Layout(**_preset_file(preset_name).get("statement", {})) if preset_name else Layout()
