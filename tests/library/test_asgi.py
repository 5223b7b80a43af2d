import asyncio
import threading

import httpx
import pytest
from fastapi import FastAPI

from grant_webhook import asgi
from grant_webhook.aws.stack import replying_stack
from grant_webhook.gate.auth.keys import UnusableSecret
from grant_webhook.gate.limits import MAX_BODY_BYTES
from tests.support import award, signed


def post(served, url, request=None, peer="127.0.0.1", **options):
    async def call():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(served, client=(peer, 1))) as client:
            headers = (request.headers if request else {}) | options.pop("headers", {})
            return await client.post(url, **{"content": request and request.body, "headers": headers} | options)

    return asyncio.run(call())


@pytest.mark.parametrize(("mount", "path"), [(None, "/webhooks"), ("/webhooks", "/webhooks"), ("/in", "/in/webhooks")])
def test_it_runs_the_receive_flow_alone_or_mounted(app, mount, path):
    served = asgi.create_app()
    if mount:
        outer = FastAPI()
        outer.mount(mount, served)
        served = outer
    url = f"https://example.org{path}/square"  # Square signs the URL.
    body = b'{"event_id": "sq1", "type": "payment.updated", "created_at": "2027-01-03T09:30:00Z"}'
    square = app.source("square")
    request = signed(square._replace(auth=square.auth._replace(url=url)), body)
    assert [post(served, url, request).status_code for _ in range(2)] == [202, 200]
    assert [event["event_id"] for event in app.events()] == ["sq1"]


def test_plain_http_is_refused_except_on_loopback_or_behind_a_trusted_proxy(app):
    served = asgi.create_app(trusted_proxies=["192.0.2.0/28"])
    cases = {
        ("127.0.0.1", ""): True,
        ("127.0.0.1", "http"): False,
        ("192.0.2.1", "https"): True,
        ("192.0.2.1", "https, http"): False,
        ("192.0.2.1", ""): False,
        ("192.0.2.99", "https"): False,
    }
    request, url = signed(app.source("grant"), award()), "http://example.org/webhooks/grant"
    replies = {case: post(served, url, request, case[0], headers={"x-forwarded-proto": case[1]}) for case in cases}
    assert {case: reply.status_code != 403 for case, reply in replies.items()} == cases


def test_it_stops_reading_at_the_size_limit(app):
    chunks = iter(range(1000))

    async def endless():
        for _ in chunks:
            yield b" " * (MAX_BODY_BYTES // 4)

    assert post(asgi.create_app(), "https://example.org/webhooks/grant", content=endless()).status_code == 413
    assert next(chunks) == 7


def test_the_flow_runs_off_the_event_loops_thread(app, monkeypatch):
    threads, receive = [], asgi.receive
    monkeypatch.setattr(asgi, "receive", lambda *given: threads.append(threading.current_thread()) or receive(*given))
    post(asgi.create_app(), "https://example.org/webhooks/grant")
    assert threads[0] is not threading.current_thread()


def test_a_secret_in_the_environment_that_cannot_be_used_fails_the_start(app, monkeypatch):
    monkeypatch.setenv("WEBHOOK_SIGNING_SECRET", '{"one": "a", "two": "b"}')
    with pytest.raises(UnusableSecret, match="WEBHOOK_SIGNING_SECRET"):
        replying_stack(app.settings)
