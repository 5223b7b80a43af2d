import gzip
import json
import tracemalloc
from base64 import b64encode
from urllib.parse import urlencode

import pytest

from grant_webhook.gate.auth.keys import Key
from grant_webhook.gate.auth.verification import sign
from grant_webhook.gate.request import Request
from grant_webhook.gate.times import now
from grant_webhook.gate.verdict import judge, judge_again
from grant_webhook.sources.reader import preset
from tests.gate.trial import SECRET, outcome, source, verdict
from tests.sources.vendors import ARRIVAL

TOKEN = "tok-8841"  # Too short to be sought by value.
AUTH = 'auth = { method = "token", field = "state" }\n'
BATCH = AUTH + 'body.batch = "value"'
EVENT = json.dumps({"id": 1, "type": "a", "state": TOKEN})
BODIES = {
    "json": (AUTH, EVENT.encode()),
    "gzip": (AUTH, gzip.compress(EVENT.encode())),
    "form": (AUTH + 'body.format = "form"', f"id=1&type=a&state={TOKEN}".encode()),
    "json in a form": (AUTH + 'body = { format = "form", json_field = "data" }', urlencode({"data": EVENT}).encode()),
    "xml": (
        AUTH + 'body = { format = "xml", batch = "e" }',
        f"<e><id>1</id><type>a</type><state>{TOKEN}</state></e>".encode(),
    ),
    "base64": (
        AUTH + 'body = { base64_field = "data", batch = "data" }',
        b'{"data": "%b"}' % b64encode(EVENT.encode()),
    ),
    "beside a batch": (BATCH, json.dumps({"state": TOKEN, "value": [{"id": 1, "type": "a"}]}).encode()),
}


def batch(*states, secrets=(TOKEN,)):
    body = json.dumps({"value": [{"id": 1, "type": "a", "state": state} for state in states]})
    return outcome(verdict(BATCH, {}, body.encode(), secrets))


@pytest.mark.parametrize(("toml", "body"), BODIES.values(), ids=BODIES)
def test_the_token_is_the_credential_and_is_not_stored(toml, body):
    passed = verdict(toml, {}, body, [TOKEN])
    assert TOKEN.encode() not in passed.events[0].payload + passed.envelope.request.body
    assert "field:state" in passed.envelope.removed


@pytest.mark.parametrize(("toml", "body"), BODIES.values(), ids=BODIES)
def test_a_token_that_came_early_is_recovered_by_its_hash(toml, body):
    rejected = verdict(toml, {}, body, ["an older token"])
    assert rejected.outcome == "ERR_BAD_SIGNATURE"
    assert rejected.original is None
    assert TOKEN.encode() not in rejected.envelope.request.body
    assert outcome(judge_again(source(toml), rejected.envelope, [Key("new", TOKEN)], 300)) == "Passed"


@pytest.mark.parametrize(("toml", "body"), BODIES.values(), ids=BODIES)
def test_signing_puts_the_token_in_its_place(toml, body):
    signed = sign(source(toml), Request(body, {}, ARRIVAL), "another")
    assert outcome(judge(source(toml), signed, [Key("k", "another")], 300)) == "Passed"


@pytest.mark.parametrize("states", [(), (None,), (TOKEN, "wrong"), (TOKEN, None), (TOKEN, ""), ([TOKEN],), (True,)])
def test_every_event_of_a_batch_must_have_the_token(states):
    assert batch(*states) == "ERR_BAD_SIGNATURE"


def test_a_batch_may_mix_live_tokens_during_a_rotation():
    assert batch(TOKEN, "older", secrets=(TOKEN, "older")) == "Passed"


def test_a_body_that_cannot_be_read_is_refused_for_that_cause():
    rejected = verdict('auth = { method = "token", field = "secret" }', {}, b'{"secret": "%b",}' % SECRET.encode())
    assert rejected.outcome == "ERR_BAD_SIGNATURE"
    assert rejected.detail.startswith("secret cannot be read: the body is not UTF-8 JSON: trailing comma")
    assert SECRET.encode() not in rejected.envelope.request.body


def test_a_long_list_from_a_stranger_takes_little_more_memory_than_its_parse():
    source, body = preset("raisely"), b"[%b0]" % (b"0," * 500_000)
    tracemalloc.start()
    verdict = judge(source, Request(body, {}, now()), [Key("key", "a secret of some length")], 300)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert verdict.outcome == "ERR_BAD_SIGNATURE"
    assert peak < 15 * len(body)
