"""Whatever was accepted can be read again, and the audit trail says who sent it."""

from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest

from grant_webhook.consumer import read_message
from grant_webhook.gate.request import Request
from tests.replay.steps import minutes_ago
from tests.support import award

FIRST = "evt_AWD-7781_1"
# Of each list, the first value that is accepted is tried.
ODD_VALUES = {
    "lists at the limit of nesting": ["[" * depth + "7" + "]" * depth for depth in range(200, 180, -1)],
    "objects at the limit of nesting": ['{"a":' * depth + "7" + "}" * depth for depth in range(200, 180, -1)],
    "a huge exponent": ["1e9999999999999999999"],
    "a tiny exponent": ["1e-9999999999999999999"],
    "an integer at the limit of digits": ["7" * 4300],
}


@pytest.mark.parametrize("values", ODD_VALUES.values(), ids=ODD_VALUES)
def test_an_odd_value_is_shown_exported_searched_read_by_the_consumer_kit_and_erased(app, run, tmp_path, values):
    bodies = (award(1, donor="a donor")[:-1] + b', "odd": %b}' % value.encode() for value in values)
    assert any(app.send(body).status == 202 for body in bodies)
    app.local.pump.settle()
    for form in ("csv", "jsonl"):
        assert run("events", "export", tmp_path / form, "--format", form).err == ""
        assert "a donor" in (tmp_path / form / f"events.{form}").read_text()
    for form in ([], ["--json"], ["--raw"], ["--as-event"]):
        ran = run("events", "show", FIRST, *form)
        assert ran.code == 0, ran.err
    assert FIRST in run("events", "list", "--containing", "a donor").out
    (body,) = app.local.take(app.settings.events_queue_url)
    assert read_message(body).payload["donor"] == "a donor"
    assert run("events", "erase", "--containing", "a donor", "--even-undelivered", "--yes").code == 0


@pytest.fixture
def gateway(app):
    """The address of a server that hands each request to the stack."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            headers = {name.lower(): value for name, value in self.headers.items()}
            reply = app.local.post("grant", Request(body, headers, minutes_ago(0)))
            self.send_response_only(reply["statusCode"])
            self.end_headers()
            self.wfile.write(reply["body"].encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/webhooks/grant"
        server.shutdown()


def test_the_audit_trail_says_who_sent_an_event_to_a_deployed_stack(app, run, gateway, as_deployed, sources_file):
    as_deployed(WebhookUrl=gateway)
    (body := sources_file.with_name("body.json")).write_bytes(award(1))
    assert run("send", "grant", body, "--sources", sources_file, "--yes").code == 0
    assert len(app.events()) == 1
    app.audit_lines()
    callers = [step["caller"] for step in run("audit", FIRST, "--json").json if "caller" in step]
    assert callers[:1] == [app.stack.aws.call("sts", "GetCallerIdentity")["Arn"]]
