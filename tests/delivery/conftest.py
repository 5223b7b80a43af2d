from datetime import timedelta

import pytest

from grant_webhook.aws import deliveries
from grant_webhook.delivery import backoff

SOURCES = """
[destinations.crm]
url = "{crm}"

[destinations.hook]
types = "deadline_updated"
secret_header = "Authorization"

[sources.grant]
preset = "grant"
to = ["crm", "queue"]

[sources.hooked]
preset = "grant"
to = "hook"

[sources.private]
preset = "grant"
"""


@pytest.fixture
def sources_file(tmp_path, monkeypatch, crm):
    monkeypatch.chdir(tmp_path)
    path = tmp_path / "sources.toml"
    path.write_text(SOURCES.format(crm=crm.url))
    return path


@pytest.fixture
def no_retries(monkeypatch):
    """A delivery is given up on at its first failure."""
    monkeypatch.setattr(deliveries, "RETRY_PERIOD", timedelta())


@pytest.fixture
def quick_retries(monkeypatch):
    monkeypatch.setattr(backoff, "retry_wait", lambda *_: 1)
