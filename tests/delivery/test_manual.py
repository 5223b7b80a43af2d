"""The examples in docs/delivering.md."""

import pytest
from werkzeug.serving import make_server

from grant_webhook.local.stack import LOCAL_SIGNING_KEY
from grant_webhook.sources.reader import read_configuration
from tests.delivery.application import running
from tests.support import award, code_blocks

PAGE = "docs/delivering.md"


@pytest.fixture
def crm(monkeypatch):
    """The manual's view takes the place of the usual application."""
    monkeypatch.setenv("GRANTS_SECRET", LOCAL_SIGNING_KEY)
    code, _ = code_blocks(PAGE, "python")
    exec(code, names := {"__name__": "view"})
    server = make_server("127.0.0.1", 0, names["app"])
    server.url = f"http://127.0.0.1:{server.port}/hooks/grants"
    with running(server):
        yield server


def test_the_view_takes_a_delivery_and_refuses_one_signed_with_another_secret(app, run, capsys):
    app.send(award(1, amount=250))
    app.events()
    assert "'amount': 250" in capsys.readouterr().out
    run("secret", "set", "--destination", "crm", "--generate", "--yes")
    app.send(award(2))
    app.events()
    assert [line["status"] for line in app.audit_lines() if "attempt" in line] == [204, 401]


@pytest.mark.parametrize("text", code_blocks(PAGE, "toml"), ids=lambda text: text.split()[0])
def test_each_configuration_is_valid(tmp_path, text):
    (tmp_path / "sources.toml").write_text(text if "[sources." in text else f'{text}[sources.a]\npreset = "grant"')
    assert read_configuration(tmp_path / "sources.toml").destinations
