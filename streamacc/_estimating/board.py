"""The latest estimates of the domains that this process owns, for whoever displays them."""

import threading
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from math import inf
from types import SimpleNamespace

from streamacc._estimating import figures
from streamacc._estimating.detail import Detail
from streamacc._estimating.figures import Figure
from streamacc._estimating.history import Point
from streamacc._kinds import kind_named
from streamacc._metrics import error, rmse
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

    @property
    def records(self) -> tuple[Estimate, ...]:
        """All that a figure may be taken from."""
        return (*self.estimates, self.unlisted) if self.unlisted else self.estimates

    @property
    def cited(self) -> tuple[Estimate, ...]:
        """The records that people are told of: the unlisted one only if a headline is its."""
        unlisted = self.unlisted and self.unlisted.method
        used = unlisted and any(h.method == unlisted for h in self.headlines.values())
        return self.records if used else self.estimates

    @cached_property
    def headlines(self) -> dict[str, Figure]:
        return figures.headlines(self.records)

    def true_figures(self, classifier: str) -> list[Figure]:
        if not self.truth or classifier not in self.truth:
            return []
        metric = error if kind_named(self.leading.kind).right_or_wrong else rmse
        values = dict(self.detail.true_metrics.get(classifier, {})) if self.detail else {}
        values[metric.__name__] = self.truth[classifier]
        return figures.true(self.leading, classifier, SimpleNamespace(**values))

    def ranking(self) -> dict[str, Figure | None]:
        """The classifiers, best first: by the truth where a file has it, or else by headline."""
        found = {
            name: next(iter(self.true_figures(name)), self.headlines.get(name))
            for name in sorted(self.leading.classifiers)
        }
        return dict(sorted(found.items(), key=lambda each: each[1].value if each[1] else inf))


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
