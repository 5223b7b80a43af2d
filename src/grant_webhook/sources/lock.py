"""`sources.lock` records how each source names and orders its events, and refuses an edit that would break either."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from grant_webhook.gate.mapping.expressions import calls, syntax_tree
from grant_webhook.gate.source import Source
from grant_webhook.sources.reader import SourcesError, read_configuration

Rules = dict[str, Any]  # By key, as sources.toml writes it.

_ABOUT = "Written by grant-webhook, to catch edits of sources.toml that would break dedupe or order. Commit it."
_LISTS_OF_ALTERNATIVES = ("event.id", "event.sequence", "event.resource_id")
_ORDER_KEYS = ("order.by", "event.sequence", "event.resource_id")
_ACCEPT = (
    "If nothing has been delivered yet, or once the sender has nothing left to retry and nothing is pending, "
    "run `grant-webhook check --accept-changes`."
)


def check_lock(path: Path, sources: Mapping[str, Source]) -> None:
    """Raise a SourcesError if the sources differ unsafely from the lock beside `path`. No lock allows anything."""
    if mistakes := list(_unsafe_changes(_read(path), {name: _rules(source) for name, source in sources.items()})):
        raise SourcesError([*mistakes, _ACCEPT])


def update_lock(path: Path, *, accept_changes: bool = False) -> bool:
    """Check the sources file at `path` against its lock, and record it. Return whether the lock changed."""
    sources = read_configuration(path).sources
    if not accept_changes:
        check_lock(path, sources)
    # A source that was removed stays, since its ids are still stored, and it may come back under another name.
    recorded = ({} if accept_changes else _read(path)) | {name: _rules(source) for name, source in sources.items()}
    text = json.dumps({"about": _ABOUT, "format": 1, "sources": recorded}, indent=2, sort_keys=True) + "\n"
    lock = lock_path(path)
    if lock.exists() and lock.read_text(encoding="utf-8", errors="replace") == text:
        return False
    lock.write_text(text, encoding="utf-8")
    return True


def lock_path(path: Path) -> Path:
    return path.with_suffix(".lock")


def _read(path: Path) -> dict[str, Rules]:
    try:
        return {name: dict(rules) for name, rules in json.loads(lock_path(path).read_bytes())["sources"].items()}
    except FileNotFoundError:
        return {}
    except (ValueError, LookupError, TypeError, AttributeError):
        advice = "Restore it from version control, or write it afresh with `grant-webhook check --accept-changes`."
        raise SourcesError([f"{lock_path(path)}: damaged, perhaps by a merge. {advice}"]) from None


def _rules(source: Source) -> Rules:
    event = source.event
    rules: Rules = {"event.id": list(event.id), "order.by": source.order.by}
    if source.order.by != "none":
        rules["event.resource_id"] = list(event.resource_id)
    if source.order.by == "sequence":
        rules["event.sequence"] = list(event.sequence)
    if any(call["value"] == "hash" for text in event.id for call in calls(syntax_tree(text))):
        # These shape what is hashed.
        rules |= {"event.varies": sorted(event.varies), "redact.fields": sorted(source.redact.fields)}
        rules |= {"body.brackets": source.body.brackets, "body.lists": sorted(source.body.lists)}
        rules |= {"body.json_field": source.body.json_field, "body.base64_field": source.body.base64_field}
    return rules


def _unsafe_changes(recorded: dict[str, Rules], present: dict[str, Rules]) -> Iterator[str]:
    removed = {name: rules for name, rules in recorded.items() if name not in present}
    for name, rules in present.items():
        if name in recorded:
            yield from (f"sources.{name}.{change}" for change in _changed_rules(recorded[name], rules))
        elif old := next((old for old, was in removed.items() if was.get("event.id") == rules["event.id"]), None):
            yield (
                f"sources.{name}: looks like {old} under a new name, so its earlier events would be admitted again. "
                f'To change only the URL, keep [sources.{old}] and add aliases = ["{name}"].'
            )


def _changed_rules(recorded: Rules, present: Rules) -> Iterator[str]:
    for key, was in recorded.items():
        if key not in present or (key, was) == ("order.by", "none"):
            continue
        if key in _LISTS_OF_ALTERNATIVES and _is_extended(was, present[key]):
            continue
        if present[key] != was:
            harm = "an old event could go out unflagged" if key in _ORDER_KEYS else "a retry would pass as a new event"
            yield f"{key}: was {json.dumps(was)}, and is now {json.dumps(present[key])}, so {harm}."


def _is_extended(was: list[str], now: list[str]) -> bool:
    """An alternative at the end is tried only for events that the others could not read."""
    return list(map(syntax_tree, now[: len(was)])) == list(map(syntax_tree, was))
