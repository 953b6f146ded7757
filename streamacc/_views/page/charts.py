"""Lays out errors over time, and who agrees with whom."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from itertools import groupby
from typing import NamedTuple, TypeVar

import numpy as np

from streamacc._estimating.board import DomainView
from streamacc._estimating.history import Point
from streamacc._kinds import kind_named
from streamacc._summaries.cells import Floats
from streamacc._units import DAY, HOUR, MINUTE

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

    def __init__(self, points: Sequence[Point], names: Sequence[str], shares: bool) -> None:
        """Draws the first few of `names`, and then those that have left, such as an old version.

        The points are at two times at least.
        """
        self.start = points[0].time
        self._start, self._end = points[0].time.timestamp(), points[-1].time.timestamp()
        known = {name for point in points for name in (*point.errors, *point.truth)}
        wanted = [name for name in names if name in known] + sorted(known.difference(names))
        drawn = sorted(wanted[:_MOST_LINES])  # colours go by name, to hold still as ranks change
        self.left_out = len(wanted) - len(drawn)
        step, self._top = _axis(points, drawn)
        levels = (step * n for n in range(round(self._top / step) + 1))
        self.levels = [(self.y(v), f"{100 * v:.3g}%" if shares else f"{v:,.6g}") for v in levels]
        self.ticks = list(self._ticks())
        self.lines = [self._line(points, name) for name in drawn]
        self.colours = {name: number for number, name in enumerate(drawn)}

    @classmethod
    def of(
        cls, view: DomainView, names: Sequence[str], points: Sequence[Point]
    ) -> "HistoryChart | None":
        if not points or points[0].time >= points[-1].time:
            return None
        chart = cls(points, names, kind_named(view.leading.kind).right_or_wrong)
        return chart if chart.lines else None

    def x(self, time: datetime) -> float:
        return round(100 * (time.timestamp() - self._start) / (self._end - self._start), 2)

    def y(self, error: float) -> float:
        return round(100 * (1 - min(1, error / self._top)), 2)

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


def _axis(points: Sequence[Point], names: Sequence[str]) -> tuple[float, float]:
    """A round step, and the top. The wide intervals of the first labels may run off it."""
    errors = [
        f[n] for point in points for f in (point.errors, point.truth) for n in names if n in f
    ]
    highs = [point.intervals[n][1] for point in points for n in names if n in point.intervals]
    highest = max(errors, default=0) or 0.01
    highest = min(max([highest, *highs]), 1.3 * highest)
    unit = 10 ** math.floor(math.log10(highest / 5))
    step = next(unit * n for n in (1, 2, 5, 10, 20) if 5 * unit * n >= highest)
    return step, step * math.ceil(highest / step - 1e-6)


def _stretches(
    points: Sequence[Point], name: str, figures: Callable[[Point], Mapping[str, _Drawn]]
) -> Iterator[list[tuple[datetime, _Drawn]]]:
    """The unbroken runs of points at which a classifier has a figure."""
    for known, run in groupby(points, lambda point: name in figures(point)):
        if known:
            yield [(point.time, figures(point)[name]) for point in run]


_MOST_NUMBERED = 12  # beyond that, cells are too small to hold numbers
_MOST_ROWS = 120
_SHADES = 10


class AgreementMap:
    def __init__(self, names: Sequence[str], agreement: Floats, left_out: int) -> None:
        self.names, self.left_out = names, left_out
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
        return cls(shown, agreement[np.ix_(order, order)], len(names) - len(shown))

    def cell(self, row: int, column: int) -> tuple[float, float] | None:
        """The agreement, and its shade from 0 to 1."""
        share = float(self._agreement[row, column])
        return None if np.isnan(share) else (share, round(float(self._heat[row, column]), 2))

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
