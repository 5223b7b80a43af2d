"""The copy of sources.toml that a local stack runs on. It follows each edit that has no mistake."""

import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import tomli_w

from grant_webhook.delivery.endpoint import out_of_reach
from grant_webhook.operations.errors import WrongCall
from grant_webhook.sources.reader import Configuration, read_configuration
from grant_webhook.sources.validation import url_mistake

_DESTINATION = "app"


class SourcesInForce:
    def __init__(self, original: Path, path: Path, forward_to: str | None) -> None:
        self.original = original
        self.path = path
        self._forward_to = forward_to
        self._seen = self._judged = self._read()  # The file at the last look, and when it was last validated.
        self._copy()

    def follow(self) -> bool:
        """Take up an edit, and say whether there was one. Raises SourcesError, once, for one with a mistake."""
        before, self._seen = self._seen, self._read()
        # An editor may empty a file before it writes it, so an edit counts only when two looks agree.
        if self._seen != before or self._seen == self._judged:
            return False
        self._judged = self._seen
        self._copy()
        return True

    def _read(self) -> bytes | None:
        try:
            return self.original.read_bytes()
        except OSError:
            return None

    def _copy(self) -> None:
        configuration = read_configuration(self.original)  # So that a mistake is reported in the user's own file.
        document = tomllib.loads(self.original.read_text(encoding="utf-8-sig"))
        if self._forward_to:
            _forward(document, configuration, self._forward_to)
        draft = self.path.with_suffix(".draft")
        draft.write_text(f"# A copy. Edit {str(self.original)!r}.\n{tomli_w.dumps(document)}", encoding="utf-8")
        draft.replace(self.path)


def _forward(document: dict[str, Any], configuration: Configuration, url: str) -> None:
    """Send every source's events to the URL. A destination with a `body`, such as Slack, keeps its own URL."""
    applications = {name for name, destination in configuration.destinations.items() if not destination.body}
    for name, source in configuration.sources.items():
        if applications.isdisjoint(source.to):
            document["sources"][name]["to"] = list(dict.fromkeys([_DESTINATION, *source.to]))
            document.setdefault("destinations", {}).setdefault(_DESTINATION, {})["url"] = url
    for name in applications:
        document["destinations"][name]["url"] = url


@contextmanager
def in_force(original: Path, forward_to: str | None) -> Iterator[SourcesInForce]:
    if forward_to and (url_mistake(forward_to) or out_of_reach(forward_to, is_local=True)):
        raise WrongCall("--forward-to takes a whole URL on this machine, such as http://localhost:8000/hooks.")
    with TemporaryDirectory(prefix="grant-webhook-") as folder:
        yield SourcesInForce(original.resolve(), Path(folder, f"copy-of-{original.name}"), forward_to)
