"""A funder who does only what docs/for-a-funder.md says gets the replies that it lists."""

import re
import time

import pytest

from grant_webhook.gate.request import Request
from grant_webhook.gate.times import now
from tests.support import ROOT, code_blocks

PAGE = "docs/for-a-funder.md"
BODY, SIGNATURE = (code_blocks(PAGE, kind)[0].strip() for kind in ("json", "text"))


@pytest.fixture
def post(app, run):
    text = (ROOT / PAGE).read_text()
    run("secret", "set", "grant", "--yes", stdin=re.search(r"the secret `(.*?)`", text)[1])
    names = [name.lower() for name in re.findall(r"(?m)^\| `([A-Z][\w-]+)` \|", text)]

    def post(body=BODY, seconds_ago=0):
        values = "application/json", SIGNATURE, str(int(time.time()) - seconds_ago)
        return app.post(Request(body.encode(), dict(zip(names, values, strict=True)), now())).status

    return post


def test_its_worked_signature_is_accepted_once_and_the_payment_is_counted(app, post):
    assert (post(seconds_ago=290), post()) == (202, 200)
    assert [message["money"]["net"] for message in app.events()] == [25000]


def test_another_body_or_an_old_timestamp_is_refused(post):
    assert (post(BODY + "\n"), post(seconds_ago=310)) == (401, 401)
