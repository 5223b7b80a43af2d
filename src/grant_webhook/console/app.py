"""Routes to the pages, and keeps everyone else out."""

import hmac
from collections.abc import Callable
from secrets import token_hex

from starlette.applications import Starlette
from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from grant_webhook.aws.connection import AwsError
from grant_webhook.console import actions, pages
from grant_webhook.console.visit import Connection, Visit
from grant_webhook.operations.errors import Failure
from grant_webhook.sources.reader import SourcesError

_PAGES = {
    "/": pages.overview,
    "/problem": pages.problem,
    "/search": pages.search,
    "/events": pages.events,
    "/event": pages.event,
    "/timeline": pages.timeline,
    "/dead-letters": pages.dead_letters,
    "/dead-letter": pages.dead_letter,
    "/preview": actions.preview,
    "/preview-withheld": actions.preview_withheld,
    "/job": actions.job,
    "/event-body": pages.event_body,
    "/dead-letter-body": pages.dead_letter_body,
    "/skipped": pages.skipped_events,
    "/totals": pages.totals,
    "/export": pages.export,
    "/export.zip": pages.export_zip,
    "/style.css": pages.stylesheet,
}
_REFUSAL = "Use the address that `grant-webhook console` printed. It has a new one each time it starts."
_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; style-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    ),
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "cache-control": "no-store",
}


def create_console(connection: Connection, token: str) -> ASGIApp:
    routes = [_route("GET", path, page) for path, page in _PAGES.items()]
    routes.append(_route("POST", "/job", actions.confirm))  # Nothing else changes the stack.
    # Starlette also logs an error that only the handler of `Exception` takes.
    handlers = dict.fromkeys((AwsError, Failure, HTTPException, SourcesError, Exception), pages.trouble)
    app = Starlette(routes=[Mount(f"/{token}", routes=routes)], exception_handlers=handlers)
    app.state.connection, app.state.root = connection, f"/{token}/"
    app.state.offers, app.state.history = {}, []
    return _guarded(app, token)


def _route(method: str, path: str, page: Callable[[Visit], Response]) -> Route:
    return Route(path, lambda request: page(Visit(request)), methods=[method])


def _guarded(app: ASGIApp, token: str) -> ASGIApp:
    """The token is in the path. A cookie would also be sent to every other server on this machine."""

    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                # Despite no-store, Chrome's Back shows a page as it was left, unless a cookie has changed since.
                MutableHeaders(scope=message).update(_HEADERS | {"set-cookie": f"reply={token_hex(4)}; HttpOnly"})
            await send(message)

        answer = app if _is_the_user(scope, token) else PlainTextResponse(_REFUSAL, 403)
        await answer(scope, receive, send_with_headers)

    return guard


def _is_the_user(scope: Scope, token: str) -> bool:
    headers = Headers(scope=scope)
    offered = scope["path"].removeprefix("/").partition("/")[0]
    return (
        hmac.compare_digest(offered.encode(errors="replace"), token.encode())
        # Another name for this address means a web page that has rebound its own.
        and headers.get("host", "").partition(":")[0] in ("127.0.0.1", "localhost")
        and (scope["method"] == "GET" or headers.get("sec-fetch-site", "same-origin") == "same-origin")
    )
