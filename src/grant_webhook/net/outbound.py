"""The one HTTP client. A call ends in a fixed time, and follows no redirect. No error quotes the URL or the answer."""

import logging
import socket
import ssl
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from functools import cache
from http import HTTPStatus
from http.client import HTTPException, HTTPResponse
from threading import Timer
from typing import NamedTuple

from urllib3 import Retry
from urllib3.connection import HTTPConnection, HTTPSConnection
from urllib3.exceptions import HTTPError, LocationValueError, NameResolutionError, NewConnectionError
from urllib3.exceptions import TimeoutError as ConnectTimeout
from urllib3.util import parse_url

_CONNECT_SECONDS = 3  # For each of the host's addresses, and again for TLS.
_FAILURES = (OSError, HTTPError, HTTPException, ValueError)

# Its warning about a malformed answer quotes the URL, which may be a credential. Disabling the logger would not
# do, since a web server's logging set-up enables it again.
logging.getLogger("urllib3.connection").addFilter(lambda _record: False)


class Answer(NamedTuple):
    status: int
    body: bytes = b""
    is_whole: bool = True  # False if the body was too large or too slow, or broke off.
    retry_after_seconds: float = 0


class NoAnswer(OSError):
    """Its text is safe to log."""

    def __init__(self, cause: str, *, was_connected: bool) -> None:
        super().__init__(cause)
        self.was_connected = was_connected


class _FinalResponse(HTTPResponse):
    """Reads past an interim answer, such as 103 Early Hints. http.client and urllib3 have no option for that."""

    def begin(self) -> None:
        super().begin()
        while self.status < HTTPStatus.OK:
            self.headers = None  # type: ignore[assignment]
            super().begin()


def request(
    url: str,
    headers: Mapping[str, str],
    timeout_seconds: float,
    body: bytes | None = None,
    max_bytes: int = 64 * 1024,
    method: str = "POST",
) -> Answer:
    """With no body, it is a GET. A redirect or an error status is returned like any other answer."""
    deadline = time.monotonic() + timeout_seconds
    with _connected(url, timeout_seconds) as connection:
        # A server may refuse a large body, and hang up, before it has all been sent.
        with suppress(BrokenPipeError, ConnectionResetError, ssl.SSLEOFError):
            method, target = "GET" if body is None else method, parse_url(url).request_uri
            connection.request(method, target, body, headers, preload_content=False, decode_content=False)
        with connection.getresponse() as response:
            content, is_whole = b"", False
            with suppress(*_FAILURES):  # The status stands, whatever becomes of the body.
                content = response.read(max_bytes)
                is_whole = not response.read(1) and time.monotonic() < deadline
            return Answer(response.status, content, is_whole, _seconds(response.headers.get("Retry-After", "0")))


def check_connection(url: str, timeout_seconds: float) -> None:
    """Raise NoAnswer unless the host accepts a connection and has a valid certificate. Nothing is sent."""
    with _connected(url, timeout_seconds):
        pass


@contextmanager
def _connected(url: str, timeout_seconds: float) -> Iterator[HTTPConnection]:
    deadline, was_connected = time.monotonic() + timeout_seconds, False
    try:
        with closing(_connection(url)) as connection:
            # On a thread that can be left behind, since nothing bounds a look-up or a host's many addresses.
            pool = ThreadPoolExecutor(1)
            connecting = pool.submit(connection.connect)
            pool.shutdown(wait=False)
            connecting.result(timeout_seconds)
            was_connected = True
            connection.timeout, connection.response_class = timeout_seconds, _FinalResponse
            # The socket's own timeout would let an answer trickle in for ever.
            timer = Timer(deadline - time.monotonic(), _shut_down, [connection.sock])
            timer.start()
            try:
                yield connection
            finally:
                timer.cancel()
    except _FAILURES as error:
        cause = f"no answer in {timeout_seconds:g} s" if time.monotonic() >= deadline else _cause(error)
        raise NoAnswer(cause, was_connected=was_connected) from None


def _shut_down(connected: socket.socket) -> None:
    with suppress(OSError):
        socket.socket.shutdown(connected, socket.SHUT_RDWR)  # TLS's own method is not safe across threads.


def _connection(url: str) -> HTTPConnection:
    address = parse_url(url)
    if not address.host or address.scheme not in ("http", "https"):
        raise LocationValueError
    host = address.host.strip("[]")
    if address.scheme == "https":
        return HTTPSConnection(host, address.port or 443, timeout=_CONNECT_SECONDS, ssl_context=tls())
    return HTTPConnection(host, address.port or 80, timeout=_CONNECT_SECONDS)


@cache
def tls() -> ssl.SSLContext:
    """Reading the system's certificates is slow, so it is done once."""
    return ssl.create_default_context()


def _seconds(retry_after: str) -> float:
    try:
        return Retry().parse_retry_after(retry_after)
    except (HTTPError, ValueError):
        return 0


def _cause(error: Exception) -> str:
    match error:
        case LocationValueError():
            return "its URL is not a whole HTTP URL"
        case NameResolutionError():
            return "its host name was not found"
        case NewConnectionError():
            return "the connection was refused, or there is no route"
        case ConnectTimeout() | TimeoutError():
            return f"no connection in {_CONNECT_SECONDS} s"
        case ssl.SSLCertVerificationError():
            return f"its certificate is not trusted: {error.verify_message.partition(',')[0]}"
        case ssl.SSLError():
            return "TLS failed"
        case ConnectionError():
            return "it hung up without an answer"
    return f"its answer is not HTTP ({type(error).__name__})"
