"""The folders that a user deploys from, in which SAM runs as it would for that user."""

import json
import os
import platform
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.support import ROOT

RELEASES = {"0.1.0": "b8b5caa", "0.2.0": "1f41199", "0.3.0": "f243d6c"}
PROGRAMS = Path(sys.executable).parent
UV = ROOT / ".venv/uv/bin/uv"

_NOT_COPIED = shutil.ignore_patterns(".*", "__pycache__", "bench", "dist", "docs", "tests", "sources.lock")


def copy_project(folder):
    shutil.copytree(ROOT, folder, symlinks=True, ignore=_NOT_COPIED, dirs_exist_ok=True)


def run(*command, cwd=None, check=True, **variables):
    # A running local stack sets the functions' variables, and SAM would prefer those to the template's.
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("WEBHOOK_", "AWS_CA_"))}
    environment = inherited | {name: str(value) for name, value in variables.items()}
    options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": 900}
    done = subprocess.run(command, cwd=cwd, env=environment, check=False, **options)
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


def without_docker(folder):
    return {"DOCKER_HOST": f"unix://{folder}/no-docker"}


class Project:
    def __init__(self, folder, sources, **variables):
        self.folder = folder
        self.sources = folder / "sources.toml"
        self.sources.write_text(sources)
        self.zipped_bundle = None
        settings = folder / ".sam-settings"
        settings.mkdir()
        # Otherwise SAM asks the internet for its newest version.
        (settings / "metadata.json").write_text(json.dumps({"lastVersionCheck": time.time()}))
        self._variables = without_docker(folder) | variables
        self._variables |= {
            "__SAM_CLI_APP_DIR": settings,
            "SAM_CLI_POLL_DELAY": "0.2",
            "LAMBDA_ARCH": platform.machine(),  # What is built has to run here.
        }

    @classmethod
    def clone(cls, folder, sources):
        copy_project(folder)
        return cls._sharing_environments(folder, sources)

    @classmethod
    def released_clone(cls, version, folder, sources):
        folder.mkdir()
        archive = folder / "released.tar"
        if run("git", "-C", ROOT, "archive", "--output", archive, RELEASES[version], check=False).returncode:
            pytest.skip(f"needs the source of {version}, which a shallow clone lacks")
        run("tar", "-xf", archive, cwd=folder)
        return cls._sharing_environments(folder, sources)

    @classmethod
    def from_init(cls, folder, sources, programs=PROGRAMS, **variables):
        """`programs` is the folder that holds the installed `grant-webhook`."""
        run(programs / "grant-webhook", "init", folder, "--alarm-email", "grants@example.org", **variables)
        return cls(folder, sources, PATH=f"{programs}:{os.environ['PATH']}", **variables)

    @classmethod
    def _sharing_environments(cls, folder, sources):
        (folder / ".venv").symlink_to(ROOT / ".venv")
        os.utime(folder / "tooling/functions.txt", (0, 0))  # Otherwise make could install into the shared .venv.
        return cls(folder, sources)

    def sam(self, *arguments, program=("sam",), cwd=None, **options):
        name, *first = program
        command = (ROOT / ".venv/sam/bin" / name, *first, *arguments)
        return run(*command, cwd=cwd or self.folder, **self._variables | options)

    def zip_bundle(self):
        """The functions' bundles are the same. This spares each deploy from zipping every one of them again."""
        self.zipped_bundle = shutil.make_archive(self.folder / ".aws-sam/bundle", "zip", self.bundle("ReceiveFunction"))

    def bundle(self, function):
        return self.folder / ".aws-sam/build" / function
