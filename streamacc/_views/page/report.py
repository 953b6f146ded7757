"""The report on files. It asks "which classifier is best, and how sure is that?"."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from math import isclose
from statistics import fmean
from typing import NamedTuple

from streamacc._estimating.board import DomainView
from streamacc._estimating.figures import basis_of, judged_by
from streamacc._estimating.truth import Outcomes
from streamacc._views import breaches, faults, grids, outliers, verdicts, wording
from streamacc._views.conditions import Note, notes
from streamacc._views.grids import Grid, GridCell, GridColumn
from streamacc._views.page.charts import AgreementMap, HistoryChart, ThresholdChart
from streamacc._views.page.rendering import render
from streamacc._views.wording import Sentence

_MOST_IN_PERIODS = 8  # classifiers in the table of periods


def render_report(
    views: Mapping[str, DomainView],
    warnings: Sequence[str] = (),
    periods: Mapping[str, Sequence[DomainView]] | None = None,
) -> str:
    """Every domain, in a file that needs no server. The warnings are about the input."""
    by_error = not any(judged_by(view.leading) for view in views.values())
    sections = [_Section(view, (periods or {}).get(domain, ())) for domain, view in views.items()]
    return render("report.html", sections=sections, warnings=warnings, by_error=by_error)


class _Miss(NamedTuple):
    """How the headline figures fared against the truth."""

    gap: float
    pick: str  # the classifier that they rank first
    rank: int  # its true place, from 1


class _Section:
    def __init__(self, view: DomainView, periods: Sequence[DomainView]) -> None:
        """`view` is of all the examples, also where they are cut into `periods`."""
        if periods:
            view = replace(view, history=tuple(period.point() for period in periods))
        self.periods = periods
        ranking = view.ranking()
        self.view, self.names, self.notes = view, list(ranking), notes(view)
        self.ranked = {name: figure for name, figure in ranking.items() if figure}
        self.best = next(iter(self.ranked.values()), None)
        self.agreement = AgreementMap.of(view, self.names, grouped=True)
        self.chart = HistoryChart.of(view, self.names, list(view.history))
        self.whole_chart = HistoryChart.of_whole(view, list(view.history))
        self.curves = ThresholdChart.each(view, self.names)
        self.whole = view.true_domain_headline or view.domain_headline
        self.missed = faults.of_objectives(view)
        self.odd_segments, self._odd_periods = (
            outliers.among_segments(view),
            outliers.among_periods(periods),
        )
        drawn = *self.ranked.values(), *view.headlines.values()
        self._longest = max((max((f.value, *(f.interval or ()))) for f in drawn), default=0)

    @property
    def verdicts_lead(self) -> bool:
        """They answer what was asked, unless a column of true labels says more."""
        return bool(verdicts.decision(self.view.leading)) and not self.view.truth

    @cached_property
    def bad_periods(self) -> list[Sentence]:
        return outliers.of_periods_in_words(self._odd_periods, self.periods)

    @cached_property
    def bad_segments(self) -> list[Sentence]:
        """But for those that are bad only through their bad periods."""
        said = {outlier.place for outlier in self._odd_periods}
        found = [outlier for outlier in self.odd_segments if outlier.place not in said]
        return outliers.of_segments_in_words(found, self.view.leading)

    @property
    def marked_segments(self) -> list[outliers.Outlier]:
        return self.odd_segments + self._odd_periods

    def period_notes(self) -> list[tuple[Note, list[str]]]:
        """The periods' warnings, each in its last wording and with the periods that have it."""
        names = wording.period_names([view.leading.window for view in self.periods])
        last, times = dict[str, Note](), dict[str, dict[str, None]]()
        for view in self.periods:
            for note in notes(view):
                last[note.notice.code] = note
                times.setdefault(note.notice.code, {})[names[view.leading.window.start]] = None
        everywhere = {n.notice.code for n in self.notes} & {
            code for code, each in times.items() if len(each) == len(self.periods)
        }
        return [(note, list(times[code])) for code, note in last.items() if code not in everywhere]

    def period_grid(self) -> tuple[Grid, list[bool]]:
        """With whether each period stands out."""
        periods, odd = self.periods, {figure.start for figure, _ in self._odd_periods}
        windows = [view.leading.window for view in periods]
        columns = list(grids.wholes_over_time(periods))
        for name in self.names[:_MOST_IN_PERIODS]:
            columns += grids.headlines_over_time(periods, name, self.view.metric)
        columns.append(grids.count_column("examples", [window.examples for window in windows]))
        missed = (", ".join(map(breaches.name, breaches.distinct(v.leading)[:3])) for v in periods)
        columns.append(GridColumn("missed", "", [GridCell(m) if m else None for m in missed]))
        grid = Grid("From (UTC)", wording.starts(windows), [c for c in columns if any(c.cells)])
        return grid, [window.start in odd for window in windows]

    def length(self, value: float) -> float:
        """Of a bar, in percent of the longest."""
        return round(100 * value / self._longest, 1) if value > 0 else 0

    @cached_property
    def tied(self) -> list[str]:
        """Those whose figure is the best, if that is several."""
        best = self.best.value if self.best else None
        found = [n for n, f in self.ranked.items() if best is not None and isclose(f.value, best)]
        return found if found[1:] else []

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

    @property
    def is_sure(self) -> bool:
        """Of the order. Some true labels, for a metric that gets no interval, cannot make it so."""
        if self.best is None or self.best.basis not in ("truth", "labels", "audit"):
            return False
        return not self.rivals and (self.best.interval is not None or not self.best.labels)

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
