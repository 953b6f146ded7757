"""Serves a WSGI app from a thread, with a limit on connections; and the answers that it sends."""

import gzip
import logging
import socket
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http import HTTPStatus
from io import StringIO
from socketserver import TCPServer, ThreadingMixIn
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from streamacc._errors import ConfigError

log = logging.getLogger(__name__)

_WORTH_COMPRESSING = 10_000  # bytes
MOST_CONNECTIONS = 128
_PATIENCE = 30  # seconds, for each part of a request to come, and for a whole answer to be taken
_REFUSAL = (
    b"HTTP/1.0 503 Service Unavailable\r\nContent-Type: text/plain\r\nRetry-After: 1\r\n\r\n"
    b"over the limit of %d connections; try again\n" % MOST_CONNECTIONS
)


@dataclass
class Response:
    """It is itself a WSGI app, which may answer many requests."""

    body: bytes
    content_type: str
    status: HTTPStatus = HTTPStatus.OK
    headers: Mapping[str, str] = field(default_factory=dict)
    _gzipped: bytes | None = field(default=None, init=False)
    _compressing: threading.Lock = field(default_factory=threading.Lock, init=False)

    @classmethod
    def plain(cls, line: str, status: HTTPStatus = HTTPStatus.OK) -> "Response":
        return cls(f"{line}\n".encode(), "text/plain; charset=utf-8", status)

    @classmethod
    def html(cls, page: str) -> "Response":
        return cls(page.encode(), "text/html; charset=utf-8")

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> list[bytes]:
        body, headers = self.body, dict(self.headers)
        if len(body) > _WORTH_COMPRESSING and "gzip" in environ.get("HTTP_ACCEPT_ENCODING", ""):
            body, headers["Content-Encoding"] = self._compressed(), "gzip"
        headers |= {
            "Content-Type": self.content_type,
            "Content-Length": str(len(body)),
            "Cache-Control": "no-store",
            "X-Content-Type-Options": "nosniff",
            "Server": "streamacc",
        }
        start_response(f"{self.status.value} {self.status.phrase}", list(headers.items()))
        return [] if environ["REQUEST_METHOD"] == "HEAD" else [body]

    def _compressed(self) -> bytes:
        with self._compressing:
            if self._gzipped is None:
                self._gzipped = gzip.compress(self.body, compresslevel=1)
            return self._gzipped


def guarded(answer: Callable[[], Response]) -> Response:
    """The answer, or a 500 with the fault in the log."""
    try:
        return answer()
    except Exception:
        log.exception("could not answer an HTTP request")
        return Response.plain("failed; see the log", HTTPStatus.INTERNAL_SERVER_ERROR)


@contextmanager
def serving(app: WSGIApplication, host: str, port: int, remedy: str) -> Iterator[int]:
    """Serve until the block ends. Yields the port, which is chosen if 0 was asked for.

    `remedy` tells the user how to choose another address, should this one be taken.
    """
    try:
        server = _Server(host, port)
    except (OSError, UnicodeError) as error:
        raise ConfigError(f"cannot listen on {host}:{port} ({error}); {remedy}") from None
    server.set_app(app)
    with server:
        thread = threading.Thread(target=server.serve_forever, args=(0.1,), name="http")
        thread.start()
        try:
            yield server.server_port
        finally:
            server.shutdown()
            thread.join()


class _Server(ThreadingMixIn, WSGIServer):
    daemon_threads = True  # a slow client must not hold up an exit
    request_queue_size = 4 * MOST_CONNECTIONS

    def __init__(self, host: str, port: int) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self._lock = threading.Lock()
        self._has_asked: dict[socket.socket, bool] = {}  # the open connections, oldest first
        super().__init__((host, port), _Handler)

    def server_bind(self) -> None:
        """As the base class's, without asking DNS for our own name."""
        TCPServer.server_bind(self)
        self.server_name, self.server_port = self.socket.getsockname()[:2]
        self.setup_environ()

    def verify_request(self, request: Any, client_address: object) -> bool:
        """At the limit, a client that has asked nothing gives way, so none can starve a probe."""
        with self._lock:
            if len(self._has_asked) >= MOST_CONNECTIONS:
                refused = next((c for c, asked in self._has_asked.items() if not asked), request)
                _refuse(refused)
                if refused is request:
                    return False
                del self._has_asked[refused]
            self._has_asked[request] = False
        return True

    def note_request(self, connection: socket.socket) -> bool:
        """False if the connection has already been refused."""
        with self._lock:
            if is_open := connection in self._has_asked:
                self._has_asked[connection] = True
            return is_open

    def shutdown_request(self, request: Any) -> None:
        with self._lock:
            self._has_asked.pop(request, None)
        super().shutdown_request(request)

    def handle_error(self, request: object, client_address: object) -> None:
        log.debug("an HTTP client went away: %s", sys.exception())


class _Handler(WSGIRequestHandler):
    server: _Server
    timeout = _PATIENCE

    def parse_request(self) -> bool:
        return super().parse_request() and self.server.note_request(self.connection)

    def get_stderr(self) -> "_DebugLog":
        return _DebugLog()

    def log_message(self, format: str, *args: Any) -> None:  # noqa: A002 - the base class's name
        """Probes and scrapes come every few seconds, and would drown the log."""


class _DebugLog(StringIO):
    """Takes wsgiref's tracebacks. Apps log their own faults, so these are of clients that stall."""

    def write(self, text: str) -> int:
        log.debug("%s", text.rstrip())
        return len(text)


def _refuse(connection: socket.socket) -> None:
    with suppress(OSError):
        connection.send(_REFUSAL)
        connection.shutdown(socket.SHUT_RDWR)
