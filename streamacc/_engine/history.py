"""The headline figures of a domain over time."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from math import isnan

import numpy as np
from numpy.typing import NDArray

from streamacc._engine.headline import headlines
from streamacc._results import Estimate
from streamacc._summaries.cells import Floats
from streamacc._units import DAY

_MOST_CLASSIFIERS = 64
_STEPS_OF_AGE = 16  # a point stands for a sixteenth to an eighth of its age
_LONGEST_STEP = 1024.0  # seconds; steps are powers of two, so that each holds whole shorter ones


@dataclass(frozen=True, slots=True)
class Point:
    """The headline figures at one moment. There are none while the domain had no estimate."""

    time: datetime
    errors: Mapping[str, float]
    intervals: Mapping[str, tuple[float, float]]
    truth: Mapping[str, float] = field(default_factory=dict)  # which only files can know

    @classmethod
    def of(cls, estimates: Sequence[Estimate], truth: Mapping[str, float] | None = None) -> "Point":
        found = headlines(estimates)
        return cls(
            estimates[0].window.end or estimates[0].time,
            {name: headline.error for name, headline in found.items()},
            {name: headline.interval for name, headline in found.items() if headline.interval},
            truth or {},
        )


@dataclass(frozen=True, slots=True, eq=False)
class History:
    """The last day's points, in arrays, since a daemon keeps one for each of 10,000 domains.

    Points thin out as they age, so that both the last minute and the whole day can be drawn
    from under 200 of them, whatever the window.
    """

    classifiers: tuple[str, ...] = ()
    times: Floats = field(default_factory=lambda: np.empty(0))
    # Points × classifiers × the error, and then its interval once any has one. NaN is unknown.
    figures: NDArray[np.float32] = field(default_factory=lambda: np.empty((0, 0, 1), np.float32))

    def __iter__(self) -> Iterator[Point]:
        for time, rows in zip(self.times.tolist(), self.figures.tolist(), strict=True):
            named = list(zip(self.classifiers, rows, strict=True))
            errors = {name: row[0] for name, row in named if _known(row[:1])}
            intervals = {name: (row[1], row[2]) for name, row in named if _known(row[1:])}
            yield Point(datetime.fromtimestamp(time, UTC), errors, intervals)

    def extended(self, point: Point) -> "History":
        now, past = point.time.timestamp(), self._fitted_to(point)
        times, figures = past.times, past.figures
        unknown = np.full((1, *figures.shape[1:]), np.nan, np.float32)
        if len(times) and now - times[-1] > 2 * _LONGEST_STEP:  # nobody was watching
            times = np.append(times, times[-1] + _LONGEST_STEP)
            figures = np.concatenate([figures, unknown])
        latest = unknown.copy()
        for row, name in zip(latest[0], past.classifiers, strict=True):
            row[0] = point.errors.get(name, np.nan)
            if name in point.intervals:
                row[1:] = point.intervals[name]
        kept = _spaced(times, now)
        return History(
            past.classifiers, np.append(times[kept], now), np.concatenate([figures[kept], latest])
        )

    def _fitted_to(self, point: Point) -> "History":
        """With room for the point's figures. The worst classifiers have first claim on it."""
        width = 3 if point.intervals else self.figures.shape[2]
        if point.errors.keys() <= set(self.classifiers) and width == self.figures.shape[2]:
            return self
        drawn = np.isfinite(self.figures[:, :, 0]).sum(axis=0)
        columns = {name: j for j, name in enumerate(self.classifiers) if drawn[j]}
        worst_first = sorted(point.errors, key=lambda name: -point.errors[name])
        names = tuple(dict.fromkeys([*worst_first, *columns]))[:_MOST_CLASSIFIERS]
        figures = np.full((len(self.times), len(names), width), np.nan, np.float32)
        for j, name in enumerate(names):
            if name in columns:
                figures[:, j, : self.figures.shape[2]] = self.figures[:, columns[name]]
        return History(names, self.times, figures)


def _spaced(times: Floats, now: float) -> NDArray[np.bool_]:
    """Keeps the first point of each step. A clock that was set back drops the points ahead."""
    ages = now - times
    steps = np.exp2(np.ceil(np.log2(np.clip(ages / _STEPS_OF_AGE, 1e-3, _LONGEST_STEP))))
    kept = (ages > 0) & (ages <= DAY)
    kept[1:] &= times[1:] // steps[1:] != times[:-1] // steps[1:]
    return kept


def _known(values: list[float]) -> bool:
    return bool(values) and not isnan(values[0])
