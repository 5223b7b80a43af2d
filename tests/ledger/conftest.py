import csv
from collections import Counter
from decimal import Decimal
from typing import NamedTuple

import pytest

from grant_webhook.lambdas import wiring
from tests.mending.conftest import office  # noqa: F401
from tests.promises.consumer import store
from tests.records.conftest import export  # noqa: F401
from tests.replay.conftest import as_deployed  # noqa: F401

PRESETS = ("donorbox", "grant", "stripe")


@pytest.fixture
def presets():
    """Only a few, since an export lists each state of each source."""
    return PRESETS


@pytest.fixture
def sources_file(tmp_path, monkeypatch, presets, crm):
    monkeypatch.chdir(tmp_path)
    path = tmp_path / "sources.toml"
    tables = "".join(f'[sources.{name}]\npreset = "{name}"\n' for name in presets)
    path.write_text(f'[destinations.crm]\nurl = "{crm.url}"\n{tables}')
    return path


@pytest.fixture
def in_los_angeles(app, monkeypatch, as_deployed):  # noqa: F811
    monkeypatch.setenv("WEBHOOK_TIME_ZONE", "America/Los_Angeles")
    wiring.forget()
    as_deployed(TimeZone="America/Los_Angeles")


class Books(NamedTuple):
    rows: list[dict]  # Of ledger.csv.
    caveats: list[dict]
    page: str
    out: str

    @property
    def nets(self):
        return {row["id"].removeprefix("'"): Decimal(row["net"]) for row in self.rows}

    def totals(self, by="source"):
        totals = Counter()
        for row in self.rows:
            totals[row[by]] += Decimal(row["net"])
        return dict(totals)

    def named(self, words):
        """What the caveats name under the heading that has these words."""
        found = [row["event_id"] or row["source"] for row in self.caveats if words in row["why"]]
        assert all(name in self.page and name in self.out for name in found)
        return sorted(found)


@pytest.fixture
def books(export):  # noqa: F811
    def books(*options, code=0):
        exported = export(*options, code=code)
        sheets = ((exported.folder / name).read_text("utf-8-sig") for name in ("ledger.csv", "caveats.csv"))
        return Books(*(list(csv.DictReader(text.splitlines())) for text in sheets), exported.page, exported.out)

    return books


def nets(messages):
    """The ledger of the manual's handler, which must not depend on the order of the messages."""
    assert store(messages).entries == store(messages[::-1] + messages[::2]).entries
    return {entry_id: net for (_, entry_id), net in store(messages).entries.items()}
