"""What each path answers."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import NamedTuple, Protocol
from urllib.parse import parse_qsl

import msgspec

from streamacc._engine.board import DomainView
from streamacc._engine.telemetry import Totals
from streamacc._web.daemon_metrics import daemon_metrics
from streamacc._web.domain_metrics import domain_metrics
from streamacc._web.page import render_status


class Source(Protocol):
    """The daemon, as HTTP sees it. Each method is called from many threads, and must not block."""

    def views(self) -> Mapping[str, DomainView]:
        """A snapshot of the domains that this process owns."""

    def totals(self) -> Totals:
        """A snapshot of the process's counters."""

    def unhealthy(self) -> str | None:
        """Why the process should be restarted, or None."""

    def unready(self) -> str | None:
        """Why its estimates are not to be had yet, or None."""


class Response(NamedTuple):
    body: bytes
    content_type: str
    status: HTTPStatus = HTTPStatus.OK

    @classmethod
    def plain(cls, line: str, status: HTTPStatus = HTTPStatus.OK) -> "Response":
        return cls(f"{line}\n".encode(), "text/plain; charset=utf-8", status)


class Routes:
    def __init__(self, source: Source, detailed_metrics: bool) -> None:
        self._source = source
        self._detailed_metrics = detailed_metrics

    def answer(self, target: str) -> Response:
        path, _, query = target.partition("?")
        match path:
            case "/":
                return self._page(dict(parse_qsl(query)))
            case "/metrics":
                return self._metrics()
            case "/api/v1/estimates":
                return self._estimates()
            case "/-/healthy":
                return _probe(self._source.unhealthy())
            case "/-/ready":
                return _probe(self._source.unready())
        return Response.plain("not found", HTTPStatus.NOT_FOUND)

    def _page(self, query: Mapping[str, str]) -> Response:
        trouble = self._source.unhealthy() or self._source.unready()
        page = render_status(self._source.views(), trouble, query)
        return Response(page.encode(), "text/html; charset=utf-8")

    def _metrics(self) -> Response:
        domains = domain_metrics(self._source.views(), self._detailed_metrics)
        daemon = daemon_metrics(self._source.totals(), ready=self._source.unready() is None)
        return Response(domains + daemon, "text/plain; version=0.0.4; charset=utf-8")

    def _estimates(self) -> Response:
        views = self._source.views()
        estimates = [estimate for name in sorted(views) for estimate in views[name].estimates]
        return Response(msgspec.json.encode({"estimates": estimates}), "application/json")


def _probe(trouble: str | None) -> Response:
    if trouble is None:
        return Response.plain("ok")
    return Response.plain(trouble, HTTPStatus.SERVICE_UNAVAILABLE)
