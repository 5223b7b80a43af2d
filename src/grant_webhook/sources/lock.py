"""`sources.lock` records how each source names, orders and counts its events, and refuses an edit that breaks that."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from grant_webhook.gate.mapping.expressions import functions_called, syntax_tree
from grant_webhook.gate.source import Source
from grant_webhook.sources.reader import SourcesError, read_configuration

Rules = dict[str, Any]  # By key, as sources.toml writes it.

_ABOUT = "Written by grant-webhook, to catch edits of sources.toml that would break dedupe, order or totals. Commit it."
_LISTS_OF_ALTERNATIVES = ("event.id", "event.sequence", "event.resource_id")
_ORDER_KEYS = ("order.by", "event.sequence", "event.resource_id")
_ACCEPT = (
    "If nothing has been delivered yet, or once the sender has nothing left to retry and nothing is pending, "
    "run `grant-webhook check --accept-changes`."
)
_OLD_ROWS = (
    "your application may keep rows that no message will change again. "
    "Accept this and deploy it. Then delete the source's rows from that ledger, and replay the source"
)


def check_lock(path: Path, sources: Mapping[str, Source]) -> None:
    """Raise a SourcesError if the sources differ unsafely from the lock beside `path`. No lock allows anything."""
    recorded = _read(path)
    removed = {name: rules.get("event.id") for name, rules in recorded.items() if name not in sources}
    mistakes: list[str] = []
    for name, source in sources.items():
        if name in recorded:
            mistakes += (f"sources.{name}.{change}" for change in _changed_rules(recorded[name], _rules(source)))
        elif old := next((old for old, ids in removed.items() if ids == list(source.event.id)), None):
            mistakes.append(
                f"sources.{name}: looks like {old} under a new name, so its earlier events would be admitted again. "
                f'To change only the URL, keep [sources.{old}] and add aliases = ["{name}"].'
            )
    if mistakes:
        is_only_money = all(_OLD_ROWS in mistake for mistake in mistakes)
        raise SourcesError(
            [*mistakes, "To accept it, run `grant-webhook check --accept-changes`." if is_only_money else _ACCEPT]
        )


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
    if "hash" in functions_called(*event.id):
        # These shape what is hashed.
        rules |= {"event.varies": sorted(event.varies), "redact.fields": sorted(source.redact.fields)}
        rules |= {"body.brackets": source.body.brackets, "body.lists": sorted(source.body.lists)}
        rules |= {"body.json_field": source.body.json_field, "body.base64_field": source.body.base64_field}
    money = source.money
    rules["money.types"] = sorted(money.types)
    if money.types:
        rules |= {"money.id": list(money.id), "money.when": money.when, "money.unless": money.unless}
    return rules


def _changed_rules(recorded: Rules, present: Rules) -> Iterator[str]:
    for key, was in recorded.items():
        now: Any = present.get(key, was)
        if key == "money.types":  # A new type only adds rows.
            is_safe = set(was) <= set(now)
        elif key in _LISTS_OF_ALTERNATIVES or (key == "money.id" and was):
            # One added at the end is tried only for events that the others cannot read.
            is_safe = list(map(syntax_tree, now[: len(was)])) == list(map(syntax_tree, was))
        else:
            is_safe = now == was or (key == "order.by" and was == "none")
        if not is_safe:
            harm = "an old event could go out unflagged" if key in _ORDER_KEYS else "a retry would pass as a new event"
            harm = _OLD_ROWS if key.startswith("money.") else harm
            yield f"{key}: was {json.dumps(was)}, and is now {json.dumps(now)}, so {harm}."
