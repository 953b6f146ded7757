"""Cuts examples into periods by their times, as a stream is cut into panes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from streamacc._config.config import Config
from streamacc._dataset.totals import MOST_WAITING_CELLS, DatasetTotals
from streamacc._errors import InputError
from streamacc._records.batch import Examples, taken
from streamacc._summaries.cells import Ints

MOST_PERIODS = 10_000


@dataclass(frozen=True)
class CountedPeriod:
    start: float
    end: float
    totals: DatasetTotals


class Periods:
    """Those that have examples. Each begins at a whole multiple of `every` from the epoch."""

    def __init__(self, config: Config, every: float) -> None:
        self._config, self._every = config, every
        self._totals: dict[int, DatasetTotals] = {}
        self._waiting = 0

    def add(self, examples: Examples) -> None:
        if examples.times is None or not len(examples.cells):
            return
        numbers = np.floor(examples.times / self._every).astype(np.int64)
        order = np.argsort(numbers, kind="stable")
        for rows in np.split(order, 1 + np.flatnonzero(np.diff(numbers[order]))):
            self._totals_of(int(numbers[rows[0]])).add(_some(examples, rows))
        self._waiting += examples.cells.size
        if self._waiting > 8 * MOST_WAITING_CELLS:
            self._waiting = 0
            for totals in self._totals.values():
                totals.settle()

    def finished(self) -> Iterator[CountedPeriod]:
        """In order of time."""
        for number, totals in sorted(self._totals.items()):
            totals.finish()
            yield CountedPeriod(number * self._every, (number + 1) * self._every, totals)

    def _totals_of(self, number: int) -> DatasetTotals:
        if number not in self._totals:
            if len(self._totals) >= MOST_PERIODS:
                raise InputError(f"--every: over {MOST_PERIODS:,} periods; choose a longer one")
            self._totals[number] = DatasetTotals(self._config)
        return self._totals[number]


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
