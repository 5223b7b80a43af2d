"""The folder that `init` makes: the user's own files, the pin of this package, and two files that SAM needs."""

import json
import os
import re
import shutil
import subprocess
from collections.abc import Callable
from importlib.metadata import distribution
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from grant_webhook.build import VERSION
from grant_webhook.operations.errors import Failure, WrongCall

PIN_FILE = "requirements.txt"

_PACKAGE = "grant-webhook[console,local]"
_SHORT_COMMIT = 7
_ADDRESS = re.compile(r"[A-Za-z0-9._%+'&-]+@[A-Za-z0-9-]+(\.[A-Za-z0-9-]+)+")

_SKELETON = Path(__file__).with_name("skeleton")
# Written once, and then the user's to edit. Each has its name in the skeleton.
_COPIED = {
    "sources.toml": "sources.toml",
    "samconfig.toml": "samconfig.toml",
    "README.md": "README.md",
    ".gitignore": "gitignore",
    ".github/workflows/grant-webhook.yml": "workflow.yml",
}
# Written again for each release.
_GENERATED = {"template.yaml": Path(__file__).parent.with_name("template.yaml"), "Makefile": _SKELETON / "Makefile"}
_HEADER = "# Written by `grant-webhook template`. Do not edit it: the build checks it against the package.\n"


class Pin(NamedTuple):
    """The line of requirements.txt that says which release of this package a folder deploys."""

    requirement: str
    names: set[str]  # What a pin may call this release: a commit, its tag, a wheel, a folder's URL or a version.


def installed_pin() -> Pin:
    """Pins this package to wherever it was installed from, as the installer recorded that (PEP 610)."""
    return pin_of(json.loads(distribution("grant-webhook").read_text("direct_url.json") or "{}"))


def pin_of(origin: dict[str, Any]) -> Pin:
    if not origin:
        return Pin(f"{_PACKAGE}=={VERSION}", {VERSION})
    if not (vcs := origin.get("vcs_info")):
        # A wheel's name tells its release, wherever it lies. A folder's does not.
        name = origin["url"] if "dir_info" in origin else Path(origin["url"]).name
        return Pin(f"{_PACKAGE} @ {origin['url']}", {unquote(name)})
    commit, tag = vcs["commit_id"], vcs.get("requested_revision", "").rpartition("/")[2]
    names = {commit[:length] for length in range(_SHORT_COMMIT, len(commit) + 1)} | {tag or commit}
    url = origin["url"].replace("file:///", "file://localhost/")  # Python 3.11's pip refuses a git URL with no host.
    within = f"#subdirectory={origin['subdirectory']}" if "subdirectory" in origin else ""
    return Pin(f"{_PACKAGE} @ git+{url}@{commit}{within}", names)


def check_pin(folder: Path, installed: Pin) -> None:
    """Refuse to build with any release but the pinned one, as after a change of the pin with no install."""
    path = folder / PIN_FILE
    if not path.exists():
        raise Failure(f"There is no {path}. Create it with this line:\n{installed.requirement}")
    lines = re.sub(r"(^|\s)#.*", "", path.read_text(encoding="utf-8-sig"))
    pinned = " ".join(line for line in lines.splitlines() if re.search("grant[-_]webhook", line))
    if installed.names.isdisjoint(map(unquote, [*pinned.split(), *re.split(r"[\s@/#=;\[]", pinned)])):
        raise Failure(
            f"The grant-webhook that is installed is not the one that {PIN_FILE} pins.\n"
            f"To build the pinned one, run: pip install --force-reinstall -r {PIN_FILE}\n"
            f"To build the installed one, pin it: {installed.requirement}"
        )


def write_project(folder: Path, pin: Pin, alarm_email: Callable[[], str]) -> dict[str, bool]:
    """Write each file that is not there yet. Returns whether each was written, by its name."""
    for name in outdated_files(folder):
        if (folder / name).exists():
            raise Failure(
                f"Nothing was changed: {folder} already has another {name}. "
                "Choose a new folder or, to upgrade one that `init` made, run `grant-webhook template` in it."
            )
    files = {name: (_SKELETON / original).read_text(encoding="utf-8") for name, original in _COPIED.items()}
    files |= {PIN_FILE: f"{pin.requirement}\n"} | generated_files()
    is_new = {name: not os.path.lexists(folder / name) for name in files}
    if is_new["samconfig.toml"]:
        files["samconfig.toml"] = files["samconfig.toml"].replace("ALARM_EMAIL", _checked_address(alarm_email()))
    for name in filter(is_new.get, files):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(files[name], encoding="utf-8")
    if not repository_around(folder) and (git := shutil.which("git")):
        subprocess.run([git, "init", "--quiet", "--initial-branch=main", folder], check=False)  # noqa: S603
    return is_new


def repository_around(folder: Path) -> Path | None:
    """The top of the git repository that holds a folder, which may be the folder itself."""
    return next((place for place in (folder.resolve(), *folder.resolve().parents) if (place / ".git").exists()), None)


def _checked_address(text: str) -> str:
    if not _ADDRESS.fullmatch(address := text.strip()):
        raise WrongCall(f"Nothing was changed: {address!r} is not one address such as grants@example.org.")
    return address


def generated_files() -> dict[str, str]:
    """The text of each, by its name."""
    return {name: _HEADER + original.read_text(encoding="utf-8") for name, original in _GENERATED.items()}


def outdated_files(folder: Path) -> list[str]:
    return [name for name, text in generated_files().items() if _read(folder / name) != text]


def check_generated_files(folder: Path) -> None:
    if outdated := outdated_files(folder):
        raise Failure(
            f"{' and '.join(outdated)} must be as grant-webhook {VERSION} writes them.\n"
            "Run `grant-webhook template`, then build again."
        )


def refresh_generated_files(folder: Path) -> list[str]:
    """Rewrite those that differ from the package's, and return their names. A file of the user's own is refused."""
    if not (folder / "sources.toml").exists():
        raise Failure("There is no sources.toml here: run this in the folder that `grant-webhook init` made.")
    outdated = outdated_files(folder)
    for name in outdated:
        if (folder / name).exists() and _HEADER not in _read(folder / name):
            raise Failure(f"Nothing was changed: `grant-webhook init` did not write this {name}. Move it away first.")
    for name in outdated:
        (folder / name).write_text(generated_files()[name], encoding="utf-8")
    return outdated


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig", errors="replace") if path.exists() else ""
