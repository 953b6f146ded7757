"""Serves the routes from a thread. Answers are made from snapshots, so none waits on a solve."""

import gzip
import logging
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any

from streamacc._config.sections import HttpSettings
from streamacc._errors import ConfigError
from streamacc._web.routes import Response, Routes, Source

__all__ = ["Source", "serving"]

log = logging.getLogger(__name__)

_WORTH_COMPRESSING = 10_000  # bytes


@contextmanager
def serving(settings: HttpSettings, source: Source) -> Iterator[int]:
    """Serve `source` until the block ends. Yields the port, which is chosen if 0 was asked for."""
    try:
        server = _Server(settings, Routes(source, settings.detailed_metrics))
    except (OSError, UnicodeError) as error:
        raise ConfigError(
            f"cannot listen on {settings.host}:{settings.port} ({error}); "
            "set http.port to a free port, and http.host to an address of this machine"
        ) from None
    with server:
        thread = threading.Thread(target=server.serve_forever, args=(0.1,), name="http")
        thread.start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()
            thread.join()


class _Server(ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True  # a slow client must not hold up an exit
    request_queue_size = 128

    def __init__(self, settings: HttpSettings, routes: Routes) -> None:
        self.routes = routes
        self.address_family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
        super().__init__((settings.host, settings.port), _Handler)

    def handle_error(self, request: object, client_address: object) -> None:
        log.debug("an HTTP client went away: %s", sys.exception())


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 30

    def do_GET(self) -> None:
        try:
            response = self.server.routes.answer(self.path)
        except Exception:
            log.exception("could not answer an HTTP request")
            response = Response.plain("failed; see the log", HTTPStatus.INTERNAL_SERVER_ERROR)
        body = response.body
        self.send_response(response.status)
        if len(body) > _WORTH_COMPRESSING and "gzip" in self.headers.get("Accept-Encoding", ""):
            body = gzip.compress(body, compresslevel=1)
            self.send_header("Content-Encoding", "gzip")
        self.send_header("Content-Type", response.content_type)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def version_string(self) -> str:
        return "streamacc"

    def log_message(self, format: str, *args: Any) -> None:  # noqa: A002 - the base class's name
        """Probes and scrapes come every few seconds, and would drown the log."""
