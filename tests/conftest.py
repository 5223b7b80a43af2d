import io
import json
import os
import signal
import socket
import subprocess
import sys
import time
from datetime import timedelta
from decimal import Decimal
from typing import NamedTuple
from unittest.mock import patch

import pytest
import time_machine

from grant_webhook.aws.template import load_template
from grant_webhook.cli.main import main
from grant_webhook.local.stack import local_stack
from grant_webhook.sources.reader import preset_names
from tests.delivery.application import Application, running
from tests.iam import EVALUATOR, Judge, evaluator
from tests.model.local import model_stack
from tests.support import ROOT, Harness, needs


def pytest_addoption(parser):
    parser.addoption("--moto", action="store_true", help="Run every test of a stack on moto, and not on the model.")


def pytest_configure():
    """No test, and nothing that a test starts, can reach a real account."""
    for name in [name for name in os.environ if name.startswith(("AWS_", "WEBHOOK_"))]:
        del os.environ[name]
    os.environ.update(
        AWS_ACCESS_KEY_ID="testing",
        AWS_SECRET_ACCESS_KEY="testing",
        AWS_DEFAULT_REGION="us-east-1",
        AWS_ENDPOINT_URL="http://127.0.0.1:9",
        AWS_CONFIG_FILE=os.devnull,
        AWS_SHARED_CREDENTIALS_FILE=os.devnull,
        AWS_EC2_METADATA_DISABLED="true",
        SAM_CLI_TELEMETRY="0",
    )
    # A background job ignores Ctrl-C, and so would the commands that the tests start and interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def _only_loopback():
    """Some presets name a vendor's key server. No test may look it up, let alone call it."""
    look_up = socket.getaddrinfo

    def look_up_loopback(host, *arguments, **options):
        if host not in ("127.0.0.1", "localhost", "::1"):
            pytest.fail(f"A test tried to reach {host}.")
        return look_up(host, *arguments, **options)

    with patch.object(socket, "getaddrinfo", look_up_loopback):
        yield


@pytest.fixture(autouse=True)
def _own_environment():
    """A variable that `monkeypatch` puts back after a local stack has ended would reach later tests."""
    with patch.dict(os.environ):
        yield


@pytest.fixture
def sources_file(tmp_path):
    """Every preset under its own name, and two more sources like `grant`."""
    path = tmp_path / "sources.toml"
    presets = {name: name for name in preset_names()} | {"other": "grant", "private": "grant"}
    tables = "".join(f'[sources.{name}]\npreset = "{preset}"\n' for name, preset in presets.items())
    path.write_text(tables + "own_queue = true\n")
    return path


@pytest.fixture
def app(request, sources_file):
    """The real handlers, on the model or on moto. Nothing moves past the inbox until a test asks for `events()`."""
    lines = []
    is_on_moto = request.node.get_closest_marker("moto") or request.config.getoption("moto")
    start = local_stack if is_on_moto else model_stack
    with start(sources_file, on_line=lines.append, ReorderWindowSeconds=0) as local:
        yield Harness(local, lines)


@pytest.fixture
def wait():
    """Lets time pass at once, for the product and the model alike. It takes the arguments of `timedelta`."""
    with time_machine.travel(time.time()) as traveller:
        yield lambda **span: traveller.shift(timedelta(**span))


class Ran(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out, parse_float=Decimal)


@pytest.fixture
def run(capsys, monkeypatch):
    """The command, in this process. With `app`, it finds that stack as it would a deployed one."""

    def run(*arguments, stdin=""):
        capsys.readouterr()
        monkeypatch.setattr(sys, "stdin", io.StringIO(stdin))
        with pytest.raises(SystemExit) as exited:
            main([str(argument) for argument in arguments])
        return Ran(exited.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def crm():
    """An application on loopback, for a destination to post to."""
    with running(Application()) as application:
        yield application


@pytest.fixture(scope="session")
def transformed():
    """The template as CloudFormation gets it, with the resources that SAM adds."""
    python = ROOT / ".venv/sam/bin/python"
    needs(python.exists(), "SAM, which `make test-all` installs")
    command = [python, ROOT / "tests/deployment/sam_transform.py"]
    return json.loads(subprocess.check_output(command, input=json.dumps(load_template()), text=True))


@pytest.fixture(scope="session")
def judge(transformed):
    needs(EVALUATOR.with_name(".ready").exists(), "Node.js, with which `make test-all` installs the IAM evaluator")
    with evaluator() as decide:
        yield Judge(transformed, decide)
