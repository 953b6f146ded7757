"""The report on files. It asks "which classifier is best, and how sure is that?"."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from statistics import fmean
from typing import NamedTuple

from streamacc._estimating.board import DomainView
from streamacc._estimating.detail import Outcomes
from streamacc._estimating.figures import basis_of
from streamacc._views.conditions import notes
from streamacc._views.page.charts import AgreementMap, HistoryChart
from streamacc._views.page.rendering import render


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
        ranking = view.ranking()
        self.view, self.names, self.notes = view, list(ranking), notes(view)
        self.ranked = {name: figure for name, figure in ranking.items() if figure}
        self.best = next(iter(self.ranked.values()), None)
        self.agreement = AgreementMap.of(view, self.names, grouped=True)
        self.chart = HistoryChart.of(view, self.names, list(view.history))
        drawn = *self.ranked.values(), *view.headlines.values()
        self.longest_bar = max((max((f.value, *(f.interval or ()))) for f in drawn), default=0) or 1

    @cached_property
    def rivals(self) -> list[str]:
        """The others whose intervals reach into that of the best."""
        if self.best is None or self.best.interval is None or self.best.exact:
            return []
        reach, others = self.best.interval[1], list(self.ranked.items())[1:]
        return [name for name, other in others if other.interval and other.interval[0] <= reach]

    @cached_property
    def miss(self) -> _Miss | None:
        truth = self.view.truth or {}
        errors = {n: h.value for n, h in self.view.headlines.items() if n in truth}
        if not errors:
            return None
        pick = min(errors, key=lambda name: (errors[name], truth[name]))
        gap = fmean(abs(error - truth[name]) for name, error in errors.items())
        return _Miss(gap, pick, 1 + sum(error < truth[pick] for error in truth.values()))

    @cached_property
    def confusion(self) -> Mapping[str, Outcomes]:
        """The true matrices; or the leading method's, unless better evidence has overruled it."""
        if (detail := self.view.detail) is None:
            return {}
        basis = basis_of(self.view.leading)
        overruled = any(headline.basis != basis for headline in self.view.headlines.values())
        return detail.true_confusion or ({} if overruled else detail.estimated_confusion)

    def row_shares(self, name: str, truth: int) -> dict[int, float]:
        """What became of the examples of one true class, by output."""
        row = {output: n for (true, output), n in self.confusion[name].items() if true == truth}
        return {output: n / sum(row.values()) for output, n in row.items()}

    def commonest_mistakes(self, name: str) -> list[tuple[tuple[int, int], float]]:
        mistakes = [(pair, n) for pair, n in self.confusion[name].items() if pair[0] != pair[1]]
        return sorted(mistakes, key=lambda mistake: -mistake[1])[:5]
