"""Identifies what a build holds: this package's version and code, and each table of sources.toml.

The build saves it beside sources.toml, the sweep stores it, and `status` compares it with the files at hand.
"""

import json
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import TypedDict

VERSION = "0.4.0"

_FILE_NAME = "release.json"
_PACKAGE = Path(__file__).parent
_CODE = ("**/*.py", "sources/presets/*.toml", "template.yaml", "deploy/functions.txt")


class Build(TypedDict):
    version: str
    code: str  # A digest, since two commits can have one version.
    tables: dict[str, str]  # A digest for each name such as `sources.grant`.


def build_of(sources: Path) -> Build:
    """What a build of this valid sources.toml would hold. Comments, spacing and the order of keys do not count."""
    import tomllib  # noqa: PLC0415 - no function parses TOML

    document = tomllib.loads(sources.read_text(encoding="utf-8-sig"))
    tables = {
        f"{kind}.{name}": _digest(json.dumps(table, sort_keys=True, default=str).encode())
        for kind, named in document.items()
        for name, table in named.items()
    }
    return Build(version=VERSION, code=code_digest(), tables=tables)


def code_digest() -> str:
    paths = sorted(path for pattern in _CODE for path in _PACKAGE.glob(pattern))
    return _digest(b"\0".join(path.read_bytes() for path in paths))


def save_build(sources: Path) -> None:
    sources.with_name(_FILE_NAME).write_text(json.dumps(build_of(sources)), encoding="utf-8")


@cache
def saved_build(sources: Path) -> Build | None:
    """What the build saved beside this sources.toml, or None outside a build."""
    path = sources.with_name(_FILE_NAME)
    return json.loads(path.read_bytes()) if path.exists() else None


def _digest(content: bytes) -> str:
    return sha256(content).hexdigest()[:12]
