"""The manual's recipes for Slack and Teams, against a server on loopback that keeps each vendor's documented rules."""

import json

import pytest
from slack_sdk.models.blocks import Block

from tests.support import ROOT, code_blocks

NOTE = "<!channel> <at>everyone</at> [click](https://example.invalid) *now*"


@pytest.fixture
def sources_file(sources_file):
    recipes = [text for text in code_blocks("docs/delivering.md", "toml") if "!replay" in text]
    sources_file.write_text("\n".join(recipes))
    return sources_file


def text_in_slack(message):
    """Slack parses mentions in the top-level `text` and in `mrkdwn`, but not in `plain_text`."""
    assert message["text"] == "A large gift"
    (block,) = message["blocks"]
    Block.parse(block).validate_json()  # This has the limit of 3,000 characters.
    assert block["text"]["type"] == "plain_text"
    return block["text"]["text"]


def text_in_teams(message):
    """A `TextRun` has no Markdown, and a mention needs an entry under `msteams`. A message has at most 28 KB."""
    (attachment,) = message["attachments"]
    assert (message["type"], attachment["contentType"]) == ("message", "application/vnd.microsoft.card.adaptive")
    card = attachment["content"]
    assert (card["type"], card["version"], "msteams" in card) == ("AdaptiveCard", "1.2", False)
    ((run,),) = (block["inlines"] for block in card["body"] if block["type"] == "RichTextBlock")
    assert run["type"] == "TextRun"
    assert len(json.dumps(message, ensure_ascii=False).encode()) < 28_000
    return run["text"]


def charge(number, **fields):
    event = json.loads((ROOT / "src/grant_webhook/sources/presets/stripe.http").read_text().partition("\n\n")[2])
    event["data"]["object"] |= {"id": f"ch_{number}", "amount": 100_000} | fields
    return json.dumps(event | {"id": f"evt_{number}", "livemode": True}).encode()


def test_a_large_gift_is_one_notice_in_each_and_its_id_stays_text(app, run, crm):
    for name in ("slack", "teams"):
        assert run("secret", "set", "--destination", name, "--url", "--yes", stdin=f"{crm.url}/{name}").code == 0
    notes = [{"id": NOTE}, {"amount": 150_050}, {"id": "\N{SNOWMAN}" * 256}, {"amount": 99_999}, {"status": "failed"}]
    for number, fields in enumerate(notes):
        assert app.send(charge(number, **fields), "stripe").outcome == "ACCEPTED"
        app.events()
    assert run("events", "replay", "--since", "1d", "--yes").code == 0
    app.events()
    for name, text_in in (("slack", text_in_slack), ("teams", text_in_teams)):
        texts = [text_in(json.loads(call.body)) for call in crm.calls if call.path.endswith(name)]
        assert texts[:2] == [
            f"A large gift: 1000.00 USD from stripe - {NOTE} - charge.succeeded",
            "A large gift: 1500.50 USD from stripe - ch_1 - charge.succeeded",
        ]
        assert len(texts) == 3
    assert "stripe/undelivered" not in app.problems()
