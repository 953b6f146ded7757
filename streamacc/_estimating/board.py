"""What an owner has to show: views for whoever displays them, and records for the topics."""

import threading
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cached_property
from math import inf
from typing import NamedTuple

from streamacc._estimating import figures
from streamacc._estimating.detail import Detail
from streamacc._estimating.figures import Figure
from streamacc._estimating.history import WHOLE, Point
from streamacc._estimating.thresholds import Thresholds
from streamacc._estimating.truth import Known, LabelCounts, Truth
from streamacc._metrics import Metric
from streamacc._results import Estimate, Segment
from streamacc._summaries.segments import SegmentKey
from streamacc._telemetry import Durations, Telemetry
from streamacc._wire.published import AuditRequest
from streamacc._wire.state import State, StateKey

_SILENCE_KEPT = timedelta(days=1)
_MOST_SILENT = 1000


@dataclass(frozen=True)
class DomainView:
    estimates: tuple[Estimate, ...]  # one for each method, the leading one first
    history: Iterable[Point] = ()  # oldest first
    truth: Mapping[str, float] | None = None  # true errors, which only files can know
    detail: Detail | None = None  # likewise
    # The record of `calibrated`, where there are true labels and `methods` leaves it out.
    unlisted: Estimate | None = None
    thresholds: Thresholds | None = None
    true_metrics: Truth | None = None  # beside `truth`, for classes
    true_labels: LabelCounts | None = None
    true_segments: Mapping[SegmentKey, Known] = field(default_factory=dict)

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
    def metric(self) -> Metric | None:
        """What the classifiers are judged by; None for their error, and while none has that."""
        wanted = figures.judged_by(self.leading)
        if wanted is None or figures.of_classifiers(self.records, wanted):
            return wanted
        true = (figures.of_metric(self.true_figures(name), wanted) for name in self.truth or ())
        return wanted if any(true) else None

    @cached_property
    def headlines(self) -> dict[str, Figure]:
        return figures.of_classifiers(self.records, self.metric)

    @cached_property
    def domain_headline(self) -> Figure | None:
        return figures.domain_headline(self.records)

    @cached_property
    def true_headlines(self) -> dict[str, Figure]:
        each = ((n, figures.of_metric(self.true_figures(n), self.metric)) for n in self.truth or ())
        return {name: figure for name, figure in each if figure}

    @property
    def true_domain_headline(self) -> Figure | None:
        metric = figures.judged_by(self.leading)
        return figures.of_metric(self.true_figures(None), metric) if metric else None

    def true_figures(self, classifier: str | None, segment: Segment | None = None) -> list[Figure]:
        """Of a classifier, or else of the domain or the segment as a whole."""
        whole = Known(self.truth or {}, self.true_metrics, self.true_labels)
        known = self.true_segments.get(figures.key_of(segment)) if segment else whole
        return known.figures(self.leading, classifier, segment) if known else []

    def ranking(self) -> dict[str, Figure | None]:
        """The classifiers, best first: by the truth where a file has it, or else by headline."""
        known = self.headlines | self.true_headlines
        found = {name: known.get(name) for name in sorted(self.leading.classifiers)}
        return dict(sorted(found.items(), key=lambda each: each[1].badness if each[1] else inf))

    def point(self) -> Point:
        """For a chart of a file's periods. It lies at the start, by which a period is known."""
        charted = self.metric == figures.charted(self.leading)
        truth = {name: figure.value for name, figure in self.true_headlines.items() if charted}
        if whole := self.true_domain_headline:
            truth[WHOLE] = whole.value
        point = Point.of(self.records, truth)
        return replace(point, time=self.leading.window.start or point.time)


class Silence(NamedTuple):
    """A domain whose traffic has stopped."""

    last: DomainView  # that had figures
    since: datetime  # when its window was empty


class Board:
    """Safe to share between threads. A view never changes once it is on the board."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._views: dict[str, DomainView] = {}
        self._last_with_figures: dict[str, DomainView] = {}
        self._silent: dict[str, Silence] = {}  # the oldest first

    def snapshot(self) -> dict[str, DomainView]:
        with self._lock:
            return dict(self._views)

    def silent(self) -> dict[str, Silence]:
        with self._lock:
            return dict(self._silent)

    def post(self, view: DomainView) -> None:
        domain = view.leading.domain
        drifts = (each.drift for each in view.leading.classifiers.values())
        tells = any(r.status == "ok" for r in view.records) or any(d and d.degraded for d in drifts)
        with self._lock:
            self._views[domain] = view
            if silence := self._silent.pop(domain, None):
                self._last_with_figures[domain] = silence.last
            if tells:
                self._last_with_figures[domain] = view
            self._forget_silent(before=view.leading.time - _SILENCE_KEPT)

    def withdraw(self, domain: str) -> None:
        """Its window is empty. Whoever follows an alert to its page is still owed the alarm."""
        with self._lock:
            empty, last = self._views.pop(domain, None), self._last_with_figures.pop(domain, None)
            if empty and last:
                self._silent[domain] = Silence(last, empty.leading.time)
                self._forget_silent(before=empty.leading.time - _SILENCE_KEPT)

    def remove(self, domains: Iterable[str]) -> None:
        """They are another instance's."""
        with self._lock:
            for domain in domains:
                for held in self._views, self._last_with_figures, self._silent:
                    held.pop(domain, None)

    def _forget_silent(self, before: datetime) -> None:
        while self._silent:
            domain, oldest = next(iter(self._silent.items()))
            if oldest.since >= before and len(self._silent) <= _MOST_SILENT:
                return
            del self._silent[domain]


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
    """The outcome of refreshing some families, with what only this process needs to know of it."""

    shown: dict[str, DomainView | None] = field(default_factory=dict)  # None: no longer shown
    solves: list[tuple[str, float]] = field(default_factory=list)  # methods and seconds
    seconds: dict[str, float] = field(default_factory=lambda: defaultdict(float))  # by family
    answers: Counter[str] = field(default_factory=Counter)  # by outcome

    def record_in(self, board: Board, telemetry: Telemetry) -> None:
        for domain, view in self.shown.items():
            if view:
                board.post(view)
            else:
                board.withdraw(domain)
        with telemetry as totals:
            totals.audit_answers.update(self.answers)
            for method, seconds in self.solves:
                totals.solves.setdefault(method, Durations()).observe(seconds)
