"""What each path of the daemon answers. All is made from snapshots, so nothing waits on a solve."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, datetime
from http import HTTPStatus
from typing import Protocol
from urllib.parse import parse_qsl
from wsgiref.types import StartResponse, WSGIEnvironment

import msgspec

from streamacc._estimating.board import DomainView, Silence
from streamacc._telemetry import Totals
from streamacc._views.page.status import render_status
from streamacc._views.scrape import daemon_metrics, domain_metrics
from streamacc._web.server import MOST_CONNECTIONS, Response, guarded

MOST_REQUESTS = MOST_CONNECTIONS // 2  # the other connections are left for probes
_CHEAP_SECONDS = 0.1
_REST = 4  # times the CPU time that an answer took to make


class Inspectable(Protocol):
    """The daemon, as HTTP sees it. Each method is called from many threads, and must not block."""

    def views(self) -> Mapping[str, DomainView]:
        """A snapshot of the domains that this process owns."""

    def silent(self) -> Mapping[str, Silence]:
        """A snapshot of those whose traffic has stopped."""

    def totals(self) -> Totals:
        """A snapshot of the process's counters."""

    def unhealthy(self) -> str | None:
        """Why the process should be restarted, or None."""

    def unready(self) -> str | None:
        """Why its estimates are not to be had yet, or None."""


class Routes:
    """The daemon's WSGI app."""

    def __init__(
        self, daemon: Inspectable, detailed_metrics: bool, clock: Callable[[], float] = time.time
    ) -> None:
        self._daemon = daemon
        self._detailed_metrics = detailed_metrics
        self._clock = clock
        self._places = threading.Semaphore(MOST_REQUESTS)
        self._rendering = threading.Lock()  # pages take turns, which leaves time for probes
        self._scrape, self._records = _Shared(self._metrics), _Shared(self._estimates)

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterator[bytes]:
        path, query = environ["PATH_INFO"], environ["QUERY_STRING"]
        placed = not path.startswith("/-/") and self._places.acquire(blocking=False)
        try:
            if environ["REQUEST_METHOD"] not in ("GET", "HEAD"):
                response = Response.plain("only GET and HEAD work", HTTPStatus.NOT_IMPLEMENTED)
            elif placed or path.startswith("/-/"):
                response = guarded(lambda: self.answer(path, query))
            else:
                refusal = f"over the limit of {MOST_REQUESTS} requests at once; try again"
                response = Response.plain(refusal, HTTPStatus.SERVICE_UNAVAILABLE)
            yield from response(environ, start_response)
        finally:
            if placed:
                self._places.release()

    def answer(self, path: str, query: str = "") -> Response:
        match path:
            case "/":
                return self._page(dict(parse_qsl(query)))
            case "/metrics":
                return self._scrape.get()
            case "/api/v1/estimates":
                return self._records.get()
            case "/-/healthy":
                return _probe(self._daemon.unhealthy())
            case "/-/ready":
                return _probe(self._daemon.unready())
        return Response.plain("not found", HTTPStatus.NOT_FOUND)

    def _page(self, query: Mapping[str, str]) -> Response:
        with self._rendering:
            trouble = self._daemon.unhealthy() or self._daemon.unready()
            now = datetime.fromtimestamp(self._clock(), UTC)
            views, silent = self._daemon.views(), self._daemon.silent()
            return Response.html(render_status(views, silent, trouble, query, now))

    def _metrics(self) -> Response:
        domains = domain_metrics(self._daemon.views(), self._detailed_metrics)
        daemon = daemon_metrics(self._daemon.totals(), ready=self._daemon.unready() is None)
        return Response(b"".join([*domains, daemon]), "text/plain; version=0.0.4; charset=utf-8")

    def _estimates(self) -> Response:
        views = self._daemon.views()
        estimates = [estimate for name in sorted(views) for estimate in views[name].estimates]
        return Response(msgspec.json.encode({"estimates": estimates}), "application/json")


class _Shared:
    """One answer for all who ask while it is being made, and for a while after if it was dear.

    So however many clients ask, a dear answer takes at most a fifth of a core.
    """

    def __init__(self, make: Callable[[], Response]) -> None:
        self._make = make
        self._lock = threading.Lock()
        self._latest: Response | None = None
        self._good_until = 0.0

    def get(self) -> Response:
        asked = time.monotonic()
        with self._lock:
            if self._latest is None or asked >= self._good_until:
                self._latest = None  # frees its memory for the next
                started = time.thread_time()
                self._latest = self._make()
                cost = time.thread_time() - started
                self._good_until = time.monotonic() + (_REST * cost if cost > _CHEAP_SECONDS else 0)
            return self._latest


def _probe(trouble: str | None) -> Response:
    if trouble is None:
        return Response.plain("ok")
    return Response.plain(trouble, HTTPStatus.SERVICE_UNAVAILABLE)
