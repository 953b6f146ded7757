"""Lays out errors over time. Coordinates run from 0 to 100, so the chart fits any screen."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from itertools import groupby
from typing import NamedTuple, TypeVar

from streamacc._estimating.history import Point
from streamacc._units import DAY, HOUR, MINUTE

_MOST_LINES = 8  # the style sheet has this many colours
_MOST_TICKS = 8
_TIME_STEPS = (
    *(1, 2, 5, 10, 15, 30),
    *(MINUTE * n for n in (1, 2, 5, 10, 15, 30)),
    *(HOUR * n for n in (1, 2, 3, 6, 12)),
    *(DAY * n for n in (1, 2, 7, 14, 28, 91, 182, 364)),
)

_Figure = TypeVar("_Figure")


class Line(NamedTuple):
    """One classifier's shapes, each as SVG's `points`, and broken where it had no figure."""

    name: str
    errors: list[str]
    intervals: list[str]
    truth: list[str]


class HistoryChart:
    def __init__(self, points: Sequence[Point], names: Sequence[str], real: bool) -> None:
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
        self.levels = [(self.y(v), f"{v:,.6g}" if real else f"{100 * v:.3g}%") for v in levels]
        self.ticks = list(self._ticks())
        self.lines = [self._line(points, name) for name in drawn]
        self.colours = {name: number for number, name in enumerate(drawn)}

    @classmethod
    def of(cls, points: Sequence[Point], names: Sequence[str], real: bool) -> "HistoryChart | None":
        if not points or points[0].time >= points[-1].time:
            return None
        chart = cls(points, names, real)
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
    points: Sequence[Point], name: str, figures: Callable[[Point], Mapping[str, _Figure]]
) -> Iterator[list[tuple[datetime, _Figure]]]:
    """The unbroken runs of points at which a classifier has a figure."""
    for known, run in groupby(points, lambda point: name in figures(point)):
        if known:
            yield [(point.time, figures(point)[name]) for point in run]
