"""The report on files. It asks "which classifier is best, and how sure is that?"."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from statistics import fmean
from typing import NamedTuple

from streamacc._estimating.board import DomainView
from streamacc._estimating.figures import basis_of, judged_by
from streamacc._estimating.truth import Outcomes
from streamacc._views import verdicts
from streamacc._views.conditions import notes
from streamacc._views.page.charts import AgreementMap, HistoryChart, ThresholdChart
from streamacc._views.page.rendering import render


def render_report(views: Mapping[str, DomainView], warnings: Sequence[str] = ()) -> str:
    """Every domain, in a file that needs no server. The warnings are about the input."""
    by_error = not any(judged_by(view.leading) for view in views.values())
    sections = list(map(_Section, views.values()))
    return render("report.html", sections=sections, warnings=warnings, by_error=by_error)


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
        self.whole_chart = HistoryChart.of_whole(view, list(view.history))
        self.curves = ThresholdChart.each(view, self.names)
        self.whole = view.true_domain_headline or view.domain_headline
        self.verdicts = verdicts.of_segments(view.leading) + verdicts.of_challengers(view.leading)
        drawn = *self.ranked.values(), *view.headlines.values()
        self._longest = max((max((f.value, *(f.interval or ()))) for f in drawn), default=0)

    @property
    def verdicts_lead(self) -> bool:
        """They answer what was asked, unless none is decided or the true labels say more."""
        leading = self.view.leading
        found = (each.versus for each in leading.classifiers.values())
        decided = any(versus and versus.verdict != "undecided" for versus in found)
        compares = any(segment.versus for segment in leading.segments or ())
        return compares or (decided and not (self.view.truth or self.whole))

    def length(self, value: float) -> float:
        """Of a bar, in percent of the longest."""
        return round(100 * value / self._longest, 1) if value > 0 else 0

    @cached_property
    def rivals(self) -> list[str]:
        """The others whose intervals reach into that of the best."""
        if self.best is None or self.best.interval is None or self.best.exact:
            return []
        low, high = self.best.interval
        others = [
            (name, each.interval) for name, each in self.ranked.items() if each is not self.best
        ]
        return [name for name, ends in others if ends and ends[0] <= high and ends[1] >= low]

    @cached_property
    def miss(self) -> _Miss | None:
        truth = {name: figure.badness for name, figure in self.view.true_headlines.items()}
        found = {name: h.badness for name, h in self.view.headlines.items() if name in truth}
        if not found:
            return None
        pick = min(found, key=lambda name: (found[name], truth[name]))
        gap = fmean(abs(estimated - truth[name]) for name, estimated in found.items())
        return _Miss(gap, pick, 1 + sum(other < truth[pick] for other in truth.values()))

    @cached_property
    def confusion(self) -> Mapping[str, Outcomes]:
        """The true matrices; or the leading method's, unless better evidence has overruled it."""
        if (detail := self.view.detail) is None:
            return {}
        if self.view.true_metrics:
            return self.view.true_metrics.outcomes
        basis = basis_of(self.view.leading)
        overruled = any(headline.basis != basis for headline in self.view.headlines.values())
        return {} if overruled else detail.estimated_confusion

    def row_shares(self, name: str, truth: int) -> dict[int, float]:
        """What became of the examples of one true class, by output."""
        row = {output: n for (true, output), n in self.confusion[name].items() if true == truth}
        return {output: n / sum(row.values()) for output, n in row.items()}

    def commonest_mistakes(self, name: str) -> list[tuple[tuple[int, int], float]]:
        mistakes = [(pair, n) for pair, n in self.confusion[name].items() if pair[0] != pair[1]]
        return sorted(mistakes, key=lambda mistake: -mistake[1])[:5]
