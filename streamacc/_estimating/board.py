"""What an owner has to show: views for whoever displays them, and records for the topics."""

import threading
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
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
from streamacc._telemetry import Durations, Telemetry
from streamacc._wire.published import AuditRequest
from streamacc._wire.state import State, StateKey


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


@dataclass(slots=True)
class Publication:
    """It holds one value for each key, so merging into an unsent one keeps memory bounded."""

    estimates: dict[tuple[str, str], Estimate | None] = field(default_factory=dict)
    state: dict[StateKey, State | None] = field(default_factory=dict)
    requests: list[AuditRequest] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.estimates or self.state or self.requests)

    def merge(self, later: "Publication") -> None:
        self.estimates |= later.estimates
        self.state |= later.state
        self.requests += later.requests


@dataclass(slots=True)
class Refresh(Publication):
    """The outcome of refreshing one family, with what only this process needs to know of it."""

    shown: dict[str, DomainView | None] = field(default_factory=dict)  # None: no longer shown
    solves: list[tuple[str, float]] = field(default_factory=list)  # methods and seconds
    answers: Counter[str] = field(default_factory=Counter)  # by outcome

    def record_in(self, board: Board, telemetry: Telemetry) -> None:
        for domain, view in self.shown.items():
            if view:
                board.post(view)
            else:
                board.remove([domain])
        with telemetry as totals:
            totals.audit_answers.update(self.answers)
            for method, seconds in self.solves:
                totals.solves.setdefault(method, Durations()).observe(seconds)
