"""The latest estimates of the domains that this process owns, for whoever displays them."""

import threading
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from streamacc._estimating.detail import Detail
from streamacc._estimating.headline import Headline, headlines
from streamacc._estimating.history import Point
from streamacc._results import Estimate


@dataclass(frozen=True)
class DomainView:
    estimates: tuple[Estimate, ...]  # one for each method, the leading one first
    history: Iterable[Point] = ()  # oldest first
    truth: Mapping[str, float] | None = None  # true errors, which only files can know
    detail: Detail | None = None  # likewise
    # The record of `calibrated`, where there are true labels and `methods` leaves it out.
    unlisted: Estimate | None = None

    @property
    def leading(self) -> Estimate:
        return self.estimates[0]

    @cached_property
    def headlines(self) -> dict[str, Headline]:
        return headlines(self.estimates)


class Board:
    """Safe to share between threads. A view never changes once it is on the board."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._views: dict[str, DomainView] = {}

    def snapshot(self) -> dict[str, DomainView]:
        with self._lock:
            return dict(self._views)

    def post(self, view: DomainView) -> None:
        with self._lock:
            self._views[view.leading.domain] = view

    def remove(self, domains: Iterable[str]) -> None:
        with self._lock:
            for domain in domains:
                self._views.pop(domain, None)
