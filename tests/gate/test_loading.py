"""A source loads only the method and the format that it uses, so that a cold start pays for nothing else."""

import pickle
import subprocess
import sys

import pytest

from grant_webhook.sources.reader import preset
from tests.promises.fuzz_requests import sample_of
from tests.sources.senders import SECRETS, as_sent

JUDGE_ONE = """
import pickle, sys
from grant_webhook.gate.auth.keys import Key
from grant_webhook.gate.verdict import judge

source, request, secret = pickle.load(sys.stdin.buffer)
assert judge(source, request, [Key("key-1", secret)], 300).events
print(*{name.removeprefix("grant_webhook.gate.") for name in sys.modules})
"""
OPTIONAL = {"cryptography", "jwt", "pyexpat", "formats.form", "formats.multipart"}


@pytest.mark.parametrize(
    ("name", "expected"),
    [("stripe", set()), ("salesforce", {"pyexpat"}), ("sendgrid", {"cryptography"})],
)
def test_a_delivery_loads_only_what_its_source_uses(name, expected):
    given = pickle.dumps((preset(name), as_sent(name, *sample_of(name)[:2]), SECRETS[name]))
    loaded = subprocess.check_output([sys.executable, "-c", JUDGE_ONE], input=given).decode().split()
    assert OPTIONAL.intersection(loaded) == expected
