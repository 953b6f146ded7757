"""A file's examples, cut into periods by their times."""

from dataclasses import dataclass, replace

import numpy as np

from streamacc._config.config import Config
from streamacc._dataset.totals import DatasetTotals
from streamacc._errors import InputError
from streamacc._records.batch import Examples, taken
from streamacc._summaries.cells import (
    Floats,
    Ints,
)
from streamacc._units import DAY

_MOST_WAITING_CELLS = 2**24  # of all periods together
_MOST_PERIODS = 10_000
_FIRST_MONDAY = 4 * DAY


@dataclass(frozen=True)
class Every:
    """Periods of so many seconds or calendar months, counted from 1970. Weeks start on Monday."""

    length: float
    in_months: bool = False

    def numbers(self, times: Floats) -> Ints:
        if self.in_months:
            times = times.astype("M8[s]").astype("M8[M]").astype(np.float64)
        return np.floor((times - self._origin) / self.length).astype(np.int64)

    def start(self, number: int) -> float:
        start = self._origin + number * self.length
        if self.in_months:
            return float(np.datetime64(int(start), "M").astype("M8[s]").astype(int))
        return start

    @property
    def _origin(self) -> float:
        return 0 if self.length % (7 * DAY) else _FIRST_MONDAY


class Periods:
    """Those that have examples."""

    def __init__(self, config: Config, every: Every) -> None:
        self._config, self._every = config, every
        self.totals: dict[int, DatasetTotals] = {}
        self._waiting = 0

    def add(self, examples: Examples) -> None:
        if examples.times is None or not len(examples.cells):
            return
        numbers = self._every.numbers(examples.times)
        order = np.argsort(numbers, kind="stable")
        for rows in np.split(order, 1 + np.flatnonzero(np.diff(numbers[order]))):
            self._totals_of(int(numbers[rows[0]])).add(_some(examples, rows))
        self._waiting += examples.cells.size
        if self._waiting > _MOST_WAITING_CELLS:
            self._waiting = 0
            for totals in self.totals.values():
                totals.settle()

    def _totals_of(self, number: int) -> DatasetTotals:
        if number not in self.totals:
            if len(self.totals) >= _MOST_PERIODS:
                raise InputError(f"--every: over {_MOST_PERIODS:,} periods; choose a longer one")
            period = self._every.start(number), self._every.start(number + 1)
            self.totals[number] = DatasetTotals(self._config, period)
        return self.totals[number]


def _some(examples: Examples, rows: Ints) -> Examples:
    """With only what is counted."""
    return replace(
        examples,
        cells=examples.cells.take(rows, axis=0),
        ids=taken(examples.ids, rows),
        truth=None if examples.truth is None else examples.truth[rows],
        segments={field: taken(column, rows) for field, column in examples.segments.items()},
        order=(),
        context={},
        times=None,
    )
