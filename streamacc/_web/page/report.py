"""The report on files. It asks "which classifier is best, and how sure is that?"."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from statistics import fmean
from typing import NamedTuple

from streamacc._estimating.board import DomainView
from streamacc._estimating.detail import Confusion
from streamacc._views.columns import best_first, best_known
from streamacc._views.notes import notes
from streamacc._web.page.agreement_map import AgreementMap
from streamacc._web.page.history_chart import HistoryChart
from streamacc._web.page.rendering import render


def render_report(views: Mapping[str, DomainView], warnings: Sequence[str] = ()) -> str:
    """Every domain, in a file that needs no server. The warnings are about the input."""
    return render("report.html", sections=list(map(_Section, views.values())), warnings=warnings)


class _Miss(NamedTuple):
    """How the headline figures fared against the truth."""

    gap: float
    pick: str  # the classifier that they rank first
    rank: int  # its true place, from 1


class _Section:
    def __init__(self, view: DomainView) -> None:
        self.view, self.names, self.errors = view, best_first(view), best_known(view)
        self.notes = notes(view.estimates)
        self.best = next((name for name in self.names if name in self.errors), None)
        self.is_true = self.best in (view.truth or {})
        self.agreement = AgreementMap.of(view, self.names, grouped=True)
        self.chart = HistoryChart.of(list(view.history), self.names, view.leading.kind == "values")

    @cached_property
    def longest_bar(self) -> float:
        ends = (max((h.error, *(h.interval or ()))) for h in self.view.headlines.values())
        return max((*self.errors.values(), *ends), default=0) or 1

    @cached_property
    def rivals(self) -> list[str]:
        """The others whose intervals reach into that of the best."""
        intervals = {n: h.interval for n, h in self.view.headlines.items() if h.interval}
        if self.best not in intervals:
            return []
        reach = intervals[self.best][1]
        return [n for n in self.names[1:] if n in intervals and intervals[n][0] <= reach]

    @cached_property
    def miss(self) -> _Miss | None:
        truth = self.view.truth or {}
        errors = {n: h.error for n, h in self.view.headlines.items() if n in truth}
        if not errors:
            return None
        pick = min(errors, key=lambda name: (errors[name], truth[name]))
        gap = fmean(abs(error - truth[name]) for name, error in errors.items())
        return _Miss(gap, pick, 1 + sum(error < truth[pick] for error in truth.values()))

    @cached_property
    def confusion(self) -> Mapping[str, Confusion]:
        """The true matrices; or the estimated ones, unless labels have overruled the estimate."""
        if (detail := self.view.detail) is None or self.view.leading.kind is not None:
            return {}
        overruled = any(w.code == "audit_contradicts_estimate" for w in self.view.leading.warnings)
        return detail.true_confusion or ({} if overruled else detail.estimated_confusion)

    def row_shares(self, name: str, truth: int) -> dict[int, float]:
        """What became of the examples of one true class, by output."""
        row = {output: n for (true, output), n in self.confusion[name].items() if true == truth}
        return {output: n / sum(row.values()) for output, n in row.items()}

    def commonest_mistakes(self, name: str) -> list[tuple[tuple[int, int], float]]:
        mistakes = [(pair, n) for pair, n in self.confusion[name].items() if pair[0] != pair[1]]
        return sorted(mistakes, key=lambda mistake: -mistake[1])[:5]
