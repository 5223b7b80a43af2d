"""The receive flow as an ASGI app, for teams that run containers.

Serve it with `uvicorn --factory grant_webhook.asgi:create_app`, or mount it in FastAPI or Starlette.
"""

import asyncio
import os
from collections.abc import Awaitable, Callable, Iterable, MutableMapping
from concurrent.futures import ThreadPoolExecutor
from ipaddress import ip_address, ip_network
from pathlib import Path
from typing import Any

from grant_webhook.aws.audit_log import print_audit_lines
from grant_webhook.aws.connection import MAX_PARALLEL_CALLS, Aws, AwsError
from grant_webhook.aws.settings import DEFAULT_STACK, Settings
from grant_webhook.aws.stack import Stack, replying_stack, stack_outputs
from grant_webhook.gate.limits import MAX_VERIFIED_BYTES
from grant_webhook.gate.outcome import Reply, text_reply
from grant_webhook.gate.request import Request, fold_headers, printable
from grant_webhook.pipeline.receive import receive
from grant_webhook.sources.catalog import Catalog

__all__ = ["WebhookApp", "create_app"]

_METHODS = ("POST", "OPTIONS", "GET", "HEAD")

Scope = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[MutableMapping[str, Any]]]
Send = Callable[[MutableMapping[str, Any]], Awaitable[None]]


def create_app(
    stack: str | None = None, sources: str | Path | None = None, trusted_proxies: Iterable[str] | None = None
) -> "WebhookApp":
    """Build the app for a deployed stack. Each argument defaults to its variable, such as `WEBHOOK_STACK`."""
    name = stack or os.environ.get("WEBHOOK_STACK", DEFAULT_STACK)
    try:
        settings = Settings.from_outputs(stack_outputs(Aws(), name))
    except AwsError as error:
        advice = "check its name, AWS_REGION and the role"
        raise RuntimeError(f"The stack {name} cannot be read: {advice} ({error}).") from None
    catalog = Catalog(Path(sources or os.environ.get("WEBHOOK_SOURCES", "sources.toml")))
    _ = catalog.all  # A bad file fails the start, never a delivery.
    if trusted_proxies is None:
        trusted_proxies = os.environ.get("WEBHOOK_TRUSTED_PROXIES", "").replace(",", " ").split()
    print_audit_lines(settings.stack)
    return WebhookApp(replying_stack(settings), catalog, trusted_proxies)


class WebhookApp:
    def __init__(self, stack: Stack, catalog: Catalog, trusted_proxies: Iterable[str] = ()) -> None:
        self._stack = stack
        self._catalog = catalog
        self._proxies = [ip_network(proxy) for proxy in trusted_proxies]
        self._threads = ThreadPoolExecutor(MAX_PARALLEL_CALLS)  # The SDK blocks, and the event loop must not.

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not (reply := await self._answer(scope, receive)):
            return
        headers = [(name.encode(), value.encode()) for name, value in reply.headers.items()]
        await send({"type": "http.response.start", "status": reply.status, "headers": headers})
        await send({"type": "http.response.body", "body": b"" if scope["method"] == "HEAD" else reply.body.encode()})

    async def _answer(self, scope: Scope, next_message: Receive) -> Reply | None:
        received_at, headers = self._stack.now(), fold_headers(scope["headers"])
        route = scope["path"].removeprefix(scope.get("root_path", ""))
        if route == "/health":
            return text_reply(200, "ok")
        # Mounted at /webhooks, the app is left with only the source's name.
        folder, _, source = route.rpartition("/")
        if folder != "/webhooks" and (folder or not scope.get("root_path")):
            return text_reply(404, "Deliveries go to /webhooks/{source}.")
        if scope["method"] not in _METHODS:
            return Reply(405, {"allow": ", ".join(_METHODS)})
        if not (scheme := self._scheme(scope, headers)):
            return text_reply(403, "HTTPS is required.")
        if (body := await _read_body(next_message)) is None:
            return None
        url = printable(f"{scheme}://{headers.get('host', '')}{scope['path']}")
        request = Request(body, headers, received_at, scope["method"], url, printable(scope["query_string"]))
        return await asyncio.get_running_loop().run_in_executor(
            self._threads, receive, self._stack, self._catalog, printable(source), request
        )

    def _scheme(self, scope: Scope, headers: dict[str, str]) -> str | None:
        """Return the scheme that the sender used, or None if its request crossed a network in the clear."""
        if scope["scheme"] == "https":
            return "https"
        try:
            peer = ip_address((scope.get("client") or ("",))[0])
        except ValueError:
            return None
        # The nearest proxy writes last. Anything before that is the caller's own claim.
        forwarded = headers.get("x-forwarded-proto", "").rpartition(",")[2].strip().lower()
        if forwarded == "https" and (peer.is_loopback or any(peer in proxy for proxy in self._proxies)):
            return "https"
        return "http" if peer.is_loopback and not forwarded else None


async def _read_body(next_message: Receive) -> bytes | None:
    """Read no more than the gate can verify. Return None if the sender hung up."""
    body = bytearray()
    while len(body) <= MAX_VERIFIED_BYTES:
        message = await next_message()
        if message["type"] == "http.disconnect":
            return None
        body += message.get("body", b"")
        if not message.get("more_body"):
            break
    return bytes(body)
