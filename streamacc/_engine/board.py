"""The latest estimates of the domains that this process owns, for whoever displays them."""

import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from streamacc._results import Estimate

_POINTS = 60


@dataclass(frozen=True, slots=True)
class Point:
    """The first method's figures at one moment. Both are empty while there were none."""

    time: datetime
    errors: Mapping[str, float]
    audited: Mapping[str, tuple[float, float]]  # the intervals


@dataclass(frozen=True, slots=True)
class DomainView:
    estimates: tuple[Estimate, ...]  # one for each method, the leading one first
    history: tuple[Point, ...] = ()  # oldest first, ending with the present
    truth: Mapping[str, float] | None = None  # true error rates, which only files can know


class Board:
    """Safe to share between threads. A view never changes once it is on the board."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._views: dict[str, DomainView] = {}

    def snapshot(self) -> dict[str, DomainView]:
        with self._lock:
            return dict(self._views)

    def post(self, estimates: Sequence[Estimate], span: float) -> None:
        """Show a domain's estimates, keeping a history of about `span` seconds."""
        first = estimates[0]
        intervals = {n: c.audited.interval for n, c in first.classifiers.items() if c.audited}
        with self._lock:
            history = view.history if (view := self._views.get(first.domain)) else ()
            # The newest point follows the present until it is a whole step past its neighbour.
            if len(history) > 1 and _seconds(history[-2], history[-1]) < span / _POINTS:
                history = history[:-1]
            history = (*history[-_POINTS:], Point(first.time, first.errors, intervals))
            self._views[first.domain] = DomainView(tuple(estimates), history)

    def remove(self, domains: Iterable[str]) -> None:
        with self._lock:
            for domain in domains:
                self._views.pop(domain, None)


def _seconds(earlier: Point, later: Point) -> float:
    return (later.time - earlier.time).total_seconds()
