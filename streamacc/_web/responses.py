"""An answer to an HTTP request, and how a WSGI app sends it."""

import gzip
import logging
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from http import HTTPStatus
from wsgiref.types import StartResponse, WSGIEnvironment

log = logging.getLogger(__name__)

_WORTH_COMPRESSING = 10_000  # bytes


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
