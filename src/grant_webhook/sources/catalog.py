"""Finds a source by name at run time.

The build compiles `sources.toml` to one small file a source, much as Python compiles a module.
A function then loads only the source that is called, and neither a TOML parser nor pydantic.
"""

import pickle
from collections.abc import Mapping
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Any

from grant_webhook.gate.source import DOCTOR, SOURCE_NAME, Destination, Source

if TYPE_CHECKING:
    from grant_webhook.sources.reader import Configuration

_DESTINATIONS = "_destinations"  # No source's name starts with an underscore.


class Catalog:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._loaded: dict[str, Source] = {}

    def get(self, name: str) -> Source | None:
        if name not in self._loaded and (name == DOCTOR or SOURCE_NAME.fullmatch(name)):
            if not self._compiled.is_dir():
                return self._every_source.get(name)
            if (self._compiled / name).exists():
                self._loaded[name] = self._load(name)
        return self._loaded.get(name)

    def destination(self, name: str) -> Destination | None:
        return self.destinations.get(name)

    @cached_property
    def all(self) -> Mapping[str, Source]:
        """The sources that the file describes."""
        return self._configuration.sources

    @cached_property
    def destinations(self) -> Mapping[str, Destination]:
        return self._load(_DESTINATIONS) if self._compiled.is_dir() else self._configuration.destinations

    def compile(self) -> None:
        from grant_webhook.sources.lock import check_lock  # noqa: PLC0415 - see the module's docstring

        check_lock(self.path, self.all)
        compiled = {**self._every_source, _DESTINATIONS: self._configuration.destinations}
        self._compiled.mkdir(parents=True, exist_ok=True)
        for name, value in compiled.items():
            (self._compiled / name).write_bytes(pickle.dumps(value))

    @cached_property
    def _every_source(self) -> Mapping[str, Source]:
        from grant_webhook.sources.reader import doctor_source  # noqa: PLC0415 - see the module's docstring

        aliases = {alias: source for source in self.all.values() for alias in source.aliases}
        return {**self.all, **aliases, DOCTOR: doctor_source()}

    def _load(self, name: str) -> Any:
        return pickle.loads((self._compiled / name).read_bytes())  # noqa: S301 - our own build

    @cached_property
    def _configuration(self) -> "Configuration":
        from grant_webhook.sources.reader import read_configuration  # noqa: PLC0415 - see the module's docstring

        return read_configuration(self.path)

    @cached_property
    def _compiled(self) -> Path:
        """The folder is named for the file's content, so that an edit is never answered from an older build."""
        return self.path.with_name("compiled-sources") / sha256(self.path.read_bytes()).hexdigest()[:16]
