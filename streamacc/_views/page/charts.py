"""Lays out figures over time, what thresholds would give, and who agrees with whom."""

import math
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from itertools import groupby
from typing import NamedTuple, TypeVar

import numpy as np

from streamacc._estimating.board import DomainView
from streamacc._estimating.figures import charted, judged_by
from streamacc._estimating.history import WHOLE, Point
from streamacc._estimating.thresholds import Choice
from streamacc._kinds import kind_named
from streamacc._metrics import Metric
from streamacc._results import Pair, Threshold
from streamacc._summaries.cells import Floats
from streamacc._units import DAY, HOUR, MINUTE
from streamacc._views import thresholds, wording
from streamacc._views.grids import figure_column

_MOST_LINES = 8  # the style sheet has this many colours
_MOST_TICKS = 8
_TIME_STEPS = (
    *(1, 2, 5, 10, 15, 30),
    *(MINUTE * n for n in (1, 2, 5, 10, 15, 30)),
    *(HOUR * n for n in (1, 2, 3, 6, 12)),
    *(DAY * n for n in (1, 2, 7, 14, 28, 91, 182, 364)),
)

_Drawn = TypeVar("_Drawn")


class Line(NamedTuple):
    """One classifier's shapes, each as SVG's `points`, and broken where it had no figure."""

    name: str
    errors: list[str]
    intervals: list[str]
    truth: list[str]


class HistoryChart:
    """Coordinates run from 0 to 100, so the chart fits any screen."""

    def __init__(
        self,
        view: DomainView,
        points: Sequence[Point],
        wanted: Sequence[str],
        measure: str,
        shares: bool,
    ) -> None:
        """Draws the first few that are `wanted`. The points are at two times at least."""
        self.start, self.measure, self.of_domain = points[0].time, measure, WHOLE in wanted
        self._start, self._end = points[0].time.timestamp(), points[-1].time.timestamp()
        drawn = sorted(wanted[:_MOST_LINES])
        self.left_out = len(wanted) - len(drawn)
        levels = _levels(points, drawn)
        self._bottom, self._top = levels[0], levels[-1]
        self.levels = [(self.y(v), f"{100 * v:.3g}%" if shares else f"{v:,.6g}") for v in levels]
        self.ticks = list(self._ticks())
        self.lines = [self._line(points, name) for name in drawn]
        self.colours = _colours(drawn, view.history)

    @classmethod
    def of(
        cls, view: DomainView, names: Sequence[str], points: Sequence[Point]
    ) -> "HistoryChart | None":
        """Of these classifiers, and then of those that have left, such as an old version."""
        known = _drawable(points) - {WHOLE}
        wanted = [name for name in names if name in known] + sorted(known.difference(names))
        if metric := charted(view.leading):
            measure, shares = metric.title, metric.is_share
        else:
            measure = figure_column([*view.headlines.values()], view.leading).heading or "error"
            shares = kind_named(view.leading.kind).right_or_wrong
        return cls(view, points, wanted, measure, shares) if wanted else None

    @classmethod
    def of_whole(cls, view: DomainView, points: Sequence[Point]) -> "HistoryChart | None":
        """Of a domain whose `metric` is of no classifier."""
        metric = judged_by(view.leading)
        if metric is None or WHOLE not in _drawable(points):
            return None
        return cls(
            view, points, [WHOLE], wording.metric_title(metric, view.leading), metric.is_share
        )

    def x(self, time: datetime) -> float:
        return round(100 * (time.timestamp() - self._start) / (self._end - self._start), 2)

    def y(self, value: float) -> float:
        return _down((value - self._bottom) / (self._top - self._bottom))

    def _line(self, points: Sequence[Point], name: str) -> Line:
        def path(places: Sequence[tuple[datetime, float]]) -> str:
            doubled = [places[0], *places]  # so that a lone point makes a dot
            return " ".join(f"{self.x(time)},{self.y(value)}" for time, value in doubled)

        bands = [
            path([(t, high) for t, (_, high) in run] + [(t, low) for t, (low, _) in run[::-1]])
            for run in _stretches(points, name, lambda point: point.intervals)
        ]
        errors = [path(run) for run in _stretches(points, name, lambda point: point.errors)]
        truth = [path(run) for run in _stretches(points, name, lambda point: point.truth)]
        return Line(name, errors, bands, truth)

    def _ticks(self) -> Iterator[tuple[float, str]]:
        """At round times."""
        least = (self._end - self._start) / _MOST_TICKS
        step = next((step for step in _TIME_STEPS if step >= least), least)
        for number in range(math.ceil(self._start / step), math.floor(self._end / step) + 1):
            time = datetime.fromtimestamp(number * step, UTC)
            if step > 14 * DAY:
                yield self.x(time), f"{time:%Y-%m-%d}"
            elif number * step % DAY == 0:
                yield self.x(time), f"{time:%b %d}"
            else:
                yield self.x(time), f"{time:%H:%M:%S}" if step < MINUTE else f"{time:%H:%M}"


def _colours(names: Sequence[str], history: Iterable[Point]) -> dict[str, int]:
    """Each name has a colour of its own, and where two want the same the newcomer gives way."""
    by_age = dict.fromkeys(name for point in history for name in sorted(point.errors))
    colours: dict[str, int] = {}
    for name in dict.fromkeys([*(name for name in by_age if name in names), *names]):
        first = zlib.crc32(name.encode(errors="surrogatepass"))
        choices = ((first + step) % _MOST_LINES for step in range(_MOST_LINES))
        colours[name] = next(each for each in choices if each not in colours.values())
    return colours


def _drawable(points: Sequence[Point]) -> set[str]:
    if not points or points[0].time >= points[-1].time:
        return set()
    return {name for point in points for name in (*point.errors, *point.truth)}


def _down(height: float) -> float:
    """From the top of a chart, which a line may not leave."""
    return round(100 * (1 - min(1, max(height, 0))), 2)


def _levels(points: Sequence[Point], names: Sequence[str]) -> list[float]:
    """The wide intervals of the first labels may run off them."""
    values = [
        f[n] for point in points for f in (point.errors, point.truth) for n in names if n in f
    ]
    highs = [point.intervals[n][1] for point in points for n in names if n in point.intervals]
    highest = max([0, *values]) or 0.01
    return _round_levels(min([0, *values]), min(max([highest, *highs]), 1.3 * highest))


def _round_levels(low: float, high: float) -> list[float]:
    unit = 10 ** math.floor(math.log10((high - low) / 5))
    step = next(unit * n for n in (1, 2, 5, 10, 20) if 5 * unit * n >= high - low)
    return [step * n for n in range(math.floor(low / step), math.ceil(high / step - 1e-6) + 1)]


def _stretches(
    points: Sequence[Point], name: str, figures: Callable[[Point], Mapping[str, _Drawn]]
) -> Iterator[list[tuple[datetime, _Drawn]]]:
    """The unbroken runs of points at which a classifier has a figure."""
    for known, run in groupby(points, lambda point: name in figures(point)):
        if known:
            yield [(point.time, figures(point)[name]) for point in run]


_THRESHOLD_TICKS = 7
_MOST_CURVES = 12
_COSTS_DRAWN = 4  # times the least, past which a threshold is out of the question


class ThresholdChart:
    """Thresholds run across, spaced by `thresholds.places`. Cost has its own axis."""

    def __init__(self, name: str, choice: Choice, criterion: Metric) -> None:
        self.name, self.advice = name, thresholds.advice(choice, criterion)
        self.grid, rows = thresholds.grid(choice), thresholds.every(choice)
        self._x = dict(zip(rows, (100 * thresholds.places(rows)).round(2).tolist(), strict=True))
        self.best, self.now = self._x[choice.best], self._x[choice.now]
        ticks = (rows[at] for at in thresholds.spread_out(rows, _THRESHOLD_TICKS))
        self.ticks = list(self._apart(ticks))
        self.costs: list[tuple[float, str]] = []
        self.lines = {title: self._line(title, 1) for title in ("precision", "recall")}
        if choice.best.cost is None:
            self.lines["F1"] = self._line("f1", 1)
            return
        dearest = max(row.cost or 0 for row in rows)
        drawn = max(_COSTS_DRAWN * choice.best.cost, choice.now.cost or 0) or dearest
        levels = _round_levels(0, min(drawn, dearest) or 1)
        self.costs = [(_down(level / levels[-1]), f"{level:,.6g}") for level in levels]
        self.lines["cost"] = self._line("cost", levels[-1])

    @classmethod
    def each(cls, view: DomainView, names: Sequence[str]) -> "list[ThresholdChart]":
        """Of the first few that have thresholds."""
        if (found := view.thresholds) is None:
            return []
        scorers = sorted(found.classifiers, key=list(names).index)[:_MOST_CURVES]
        return [cls(name, found.choice(name), found.criterion) for name in scorers]

    def _line(self, metric: str, top: float) -> str:
        """It may run above the chart, which cuts it off."""
        values = ((x, getattr(row, metric)) for row, x in self._x.items())
        return " ".join(f"{x},{100 * (1 - v / top):.2f}" for x, v in values if v is not None)

    def _apart(self, rows: Iterable[Threshold]) -> Iterator[tuple[float, str]]:
        """Those whose numbers have room."""
        free = -math.inf
        for row in rows:
            text = thresholds.written(row)
            if self._x[row] - len(text) >= free:
                free = self._x[row] + len(text)
                yield self._x[row], text


_MOST_NUMBERED = 12  # beyond that, cells are too small to hold numbers
_MOST_ROWS = 120
_SHADES = 10


class AgreementMap:
    def __init__(
        self, names: Sequence[str], agreement: Floats, left_out: int, pairs: Sequence[Pair]
    ) -> None:
        self.names, self.left_out = names, left_out
        self.kappas = {frozenset(p.classifiers): p.kappa for p in pairs if p.kappa is not None}
        self.numbered = len(names) <= _MOST_NUMBERED
        known = np.sort(agreement[~np.isnan(agreement)])
        self.lowest, self.highest = float(known[0]), float(known[-1])
        if self.numbered:  # on a scale that makes trifles look like trifles
            heat = 1 - (self.highest - agreement) / max(self.highest - self.lowest, 0.05)
        else:  # by rank, or one odd classifier would leave the rest all one shade
            heat = (np.searchsorted(known, agreement) / len(known)) ** 2
        self._agreement, self._heat = agreement, np.where(np.isnan(agreement), np.nan, heat)

    @classmethod
    def of(cls, view: DomainView, names: Sequence[str], grouped: bool) -> "AgreementMap | None":
        """Of the first of `names`; in the order of their names, or with alike ones together."""
        if not kind_named(view.leading.kind).right_or_wrong:
            return None
        wanted = sorted(names[: _MOST_ROWS if grouped else _MOST_NUMBERED])
        agreement = _agreement(view, wanted)
        order = np.flatnonzero(~np.isnan(agreement).all(axis=0))
        if not len(order):
            return None
        if grouped:
            order = order[_alike_together(agreement[np.ix_(order, order)])]
        shown = [wanted[j] for j in order]
        return cls(
            shown, agreement[np.ix_(order, order)], len(names) - len(shown), view.leading.pairs
        )

    def cell(self, row: int, column: int) -> tuple[float, float] | None:
        """The agreement, and its shade from 0 to 1."""
        share = float(self._agreement[row, column])
        return None if np.isnan(share) else (share, round(float(self._heat[row, column]), 2))

    def kappa(self, row: int, column: int) -> float | None:
        return self.kappas.get(frozenset((self.names[row], self.names[column])))

    def paths(self) -> list[tuple[float, str]]:
        """One SVG path for all the cells of each shade."""
        shades = np.floor(self._heat * _SHADES)
        np.fill_diagonal(shades, _SHADES - 1)
        return [
            (n / (_SHADES - 1), "".join(f"M{x} {y}h1v1h-1z" for y, x in np.argwhere(shades == n)))
            for n in range(_SHADES)
        ]


def _agreement(view: DomainView, names: Sequence[str]) -> Floats:
    if view.detail:  # a record holds only some of the pairs
        columns = [view.detail.classifiers.index(name) for name in names]
        agreement = view.detail.agreement[np.ix_(columns, columns)]
    else:
        place = {name: j for j, name in enumerate(names)}
        agreement = np.full((len(names), len(names)), np.nan)
        for pair in view.leading.pairs:
            if place.keys() >= set(pair.classifiers):
                i, j = (place[name] for name in pair.classifiers)
                agreement[i, j] = agreement[j, i] = pair.agreement
    np.fill_diagonal(agreement, np.nan)
    return agreement


def _alike_together(agreement: Floats) -> list[int]:
    """The leaves of a clustering by disagreement. Pairs that never met count as the furthest."""
    from scipy.cluster.hierarchy import leaves_list, linkage  # slow to import; the daemon need not

    distance = 1 - np.nan_to_num(agreement, nan=np.nanmin(agreement))
    pairs = distance[np.triu_indices(len(distance), 1)].clip(0)
    return list(leaves_list(linkage(pairs, "average", optimal_ordering=True)))
