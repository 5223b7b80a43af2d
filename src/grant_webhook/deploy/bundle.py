"""Builds the bundle: the code, libraries and sources that every function runs. `sam build` calls this through make.

SAM's own builder strips bytecode, and Lambda's disk is read-only, so every cold start would compile every import.
This one ships bytecode, and leaves out what no function loads.
"""

import fcntl
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path

from grant_webhook.build import VERSION, code_digest, save_build
from grant_webhook.deploy import sdk_data
from grant_webhook.deploy.project import check_generated_files, check_pin, installed_pin, repository_around
from grant_webhook.operations.errors import Failure
from grant_webhook.sources.catalog import Catalog
from grant_webhook.sources.lock import lock_path, update_lock
from grant_webhook.sources.reader import SourcesError

LAMBDA_PYTHON = "3.13"
UV_VERSION = "0.14.0"
VARIABLE = "WEBHOOK_BUILD_SOURCES"

_PACKAGE = Path(__file__).resolve().parent.parent
_NOT_IN_FUNCTIONS = ("__pycache__", "cli", "console", "local", "deploy", "doctor", "*.http", "*.yaml")
# Their libraries try to import these at start-up, which on Lambda always fails. Without them, it fails sooner.
_FAIL_TO_IMPORT = ("dateutil/tz/win.py", "urllib3/contrib/pyopenssl.py")
_STAMP = "built-from"  # A digest of all that went into a bundle. It is written last, so it also marks a whole one.


def build(artifacts: Path) -> str:
    """Fill one function's folder from the working folder. Returns a sentence that says what was shipped."""
    folder, artifacts = Path.cwd(), artifacts.absolute()
    is_clone = (folder / "src/grant_webhook").resolve() == _PACKAGE
    if not is_clone:
        check_pin(folder, installed_pin())
        check_generated_files(folder)
    sources = sources_to_ship(folder, _where_sam_runs(artifacts), is_clone=is_clone)
    artifacts.mkdir(parents=True, exist_ok=True)
    try:
        with _one_at_a_time(artifacts.parent):
            is_lock_new = update_lock(sources)
            _fill(artifacts, sources, os.environ.get("LAMBDA_ARCH", "aarch64"))
    except SourcesError as error:
        raise Failure(f"{sources} has mistakes:\n{error}") from None
    names = ", ".join(Catalog(sources).all)
    note = f" It updated {lock_path(sources).name}: commit that." if is_lock_new else ""
    return f"Built grant-webhook {VERSION} with the sources in {sources}: {names}.{note}"


def _where_sam_runs(artifacts: Path) -> Path:
    """SAM builds into .aws-sam there, unless it is given --build-dir. The Makefile passes on the shell's folder."""
    default = (parent.parent for parent in artifacts.parents if parent.name == ".aws-sam")
    return next(default, Path(os.environ.get("SAM_CALLED_FROM") or Path.cwd()))


def _fill(artifacts: Path, sources: Path, architecture: str) -> None:
    """The functions' bundles are all the same, so the first is built and the others copy it."""
    content = sources.read_bytes()
    stamp = sha256(f"{code_digest()} {architecture} ".encode() + content).hexdigest()
    built = [path.parent for path in artifacts.parent.glob(f"*/{_STAMP}") if path.read_text() == stamp]
    if artifacts in built:
        return
    _empty_earlier_bundle(artifacts)
    if built:
        shutil.copytree(built[0], artifacts, ignore=shutil.ignore_patterns(_STAMP), dirs_exist_ok=True)
    else:
        _assemble(artifacts, content, architecture)
    (artifacts / _STAMP).write_text(stamp)


def _empty_earlier_bundle(artifacts: Path) -> None:
    """SAM leaves one in place when it is asked for a single function. Any other content is not ours to delete."""
    if (artifacts / "grant_webhook/lambdas").is_dir() and (artifacts / "compiled-sources").is_dir():
        shutil.rmtree(artifacts)
        artifacts.mkdir()
    if any(artifacts.iterdir()):
        raise Failure(f"{artifacts} is not empty: delete it, and build again.")


def _assemble(bundle: Path, sources: bytes, architecture: str) -> None:
    (bundle / "sources.toml").write_bytes(sources)
    Catalog(bundle / "sources.toml").compile()
    save_build(bundle / "sources.toml")
    shutil.copytree(_PACKAGE, bundle / "grant_webhook", ignore=shutil.ignore_patterns(*_NOT_IN_FUNCTIONS))

    uv = os.environ.get("UV") or _own_uv(Path(".aws-sam", f"uv-{UV_VERSION}").absolute())
    lambdas = ("--python-version", LAMBDA_PYTHON, "--python-platform", f"{architecture}-manylinux_2_34")
    wheels = ("--only-binary", ":all:", "--link-mode", "copy", "-r", _PACKAGE / "deploy/functions.txt")
    install = ("pip", "install", "--quiet", "--python", sys.executable, "--target", bundle)
    _run("install the functions' libraries", uv, *install, *lambdas, *wheels)
    shutil.rmtree(bundle / "bin", ignore_errors=True)  # Scripts, which name this machine's Python.
    for module in _FAIL_TO_IMPORT:
        (bundle / module).unlink(missing_ok=True)
    sdk_data.trim(bundle / "botocore/data", sdk_data.USED_BY_FUNCTIONS)
    (bundle / sdk_data.ROOTS_FILE).write_text(sdk_data.amazon_roots(bundle / "botocore"))

    # Packaging changes file times, so the bytecode must not depend on them.
    options = ("-q", "-f", "-j0", "-d", "/var/task", "--invalidation-mode", "unchecked-hash")
    python = sys.executable if sys.version.startswith(f"{LAMBDA_PYTHON}.") else LAMBDA_PYTHON
    with_python = ("run", "--quiet", "--no-project", "--python", python, "python", "-I")
    _run(f"compile them with Python {LAMBDA_PYTHON}", uv, *with_python, "-m", "compileall", *options, bundle)


def _own_uv(environment: Path) -> Path:
    """uv installs wheels for another machine, and fetches Lambda's Python where that is missing."""
    if not (environment / "bin/uv").exists():
        _run("install uv", sys.executable, "-m", "venv", environment)
        _run("install uv", environment / "bin/pip", "install", "--quiet", f"uv=={UV_VERSION}")
    return environment / "bin/uv"


def _run(step: str, *command: str | Path) -> None:
    if subprocess.run(command, stdout=sys.stderr, check=False).returncode:  # noqa: S603
        raise Failure(f"The build could not {step}. The reason is above.")


@contextmanager
def _one_at_a_time(folder: Path) -> Iterator[None]:
    """For `sam build --parallel`."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def sources_to_ship(folder: Path, caller: Path, *, is_clone: bool) -> Path:
    """`folder` holds the template, and `caller` is where `sam build` was run."""
    if named := os.environ.get(VARIABLE):
        return _existing(caller / named)
    own = _existing(folder / "sources.toml")
    host = repository_around(folder.parent) if is_clone else None  # A repository of the user's that holds our clone.
    places = [caller, *(parent for parent in folder.parents if host and parent.is_relative_to(host))]
    others = (place / "sources.toml" for place in places)
    rival = next((path for path in others if path.is_file() and path.read_bytes() != own.read_bytes()), None)
    if rival:
        raise Failure(f"Both {own} and {rival} could be meant. Name one:\n{VARIABLE}={rival} sam build ...")
    if host and (folder / ".git").is_file():
        raise Failure(
            f"{own} is in a submodule, so it may be only our example. Name the file to ship:\n"
            f"{VARIABLE}=path/to/sources.toml sam build ..."
        )
    return own


def _existing(path: Path) -> Path:
    if not path.is_file():
        raise Failure(f"There is no {path} to ship.")
    return path.resolve()


if __name__ == "__main__":  # A clone builds without the command line's libraries.
    try:
        print(build(Path(sys.argv[1])))
    except Failure as failure:
        sys.exit(str(failure))
