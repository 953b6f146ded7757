"""Which rows a sample keeps.

An id's hash is its ticket, and gives it a rank that reaches n with probability 2^(−n/8). A sample
is all the rows whose rank is at least some level, which rises when the sample outgrows its size.
So whoever sees an example or its label decides alike, and merging a sample twice changes nothing.
"""

from dataclasses import dataclass

import numpy as np

from streamacc._config.monitors import TruthSettings
from streamacc._labels.rows import Rows
from streamacc._summaries.cells import Floats, Ints, labels_of

LEVELS_PER_HALVING = 8
# Where positives are reported they are mostly rare, and precision is learnt from flagged examples.
HEAD_START = 4 * LEVELS_PER_HALVING
YOUNG = 1 / 12  # of `within`: examples up to this age, or in the window, are kept alike
_FRESH = 2  # windows, for which examples are kept alike once their labels are due
_SPARE = 1 / 16  # of the size, which thinning by age frees, since it rewrites every page


@dataclass(frozen=True)
class Ranking:
    """How one kind of row is sampled: a domain's examples, or its labels."""

    settings: TruthSettings
    labels: bool

    @property
    def size(self) -> int:
        """Labels have room for as many again, which wait for their examples."""
        return self.settings.sample_size * (2 if self.labels else 1)

    def ranks(self, rows: Rows) -> Ints:
        return plain_ranks(rows) + self._head_start(rows)

    def level_to_fit(self, ranks: Ints) -> int:
        """The lowest level that leaves no more rows than there is room for."""
        excess = len(ranks) - self.size
        return int(np.partition(ranks, excess - 1)[excess - 1]) + 1 if excess > 0 else 0

    def levels_to_fit(
        self, ranks: Ints, times: Floats, window: float, ahead: float
    ) -> dict[int, float]:
        """Each with the time up to which it holds. The lowest holds for a while `ahead`."""
        if len(ranks) <= self.size:
            return {}
        latest = float(times.max())
        ends = latest - self._thinning_ages(window, latest - float(times.min()))
        if self.labels or not len(ends):
            return {self.level_to_fit(ranks): latest + ahead}
        by_age = dict(enumerate([latest + ahead, *ends.tolist()]))
        excess = len(ranks) - int(self.size * (1 - _SPARE))
        least = int(np.partition(ranks - levels_at(times, by_age), excess - 1)[excess - 1]) + 1
        return {least + step: end for step, end in by_age.items() if least + step > 0}

    def _thinning_ages(self, window: float, oldest: float) -> Floats:
        """At each the level is one higher, so that chances are in inverse proportion to age.

        The examples whose labels have just fallen due tell most of the present. So do the younger
        ones, where reports count as they come.
        """
        ages = _ages_between(self.settings.longest + _FRESH * window, oldest)
        if not self.settings.only_positives:
            return ages
        within = self.settings.within
        return np.append(_ages_between(max(window, YOUNG * within), min(within, oldest)), ages)

    def _head_start(self, rows: Rows) -> Ints:
        """Any label may be that of a flagged example."""
        if not self.settings.favours_flagged:
            return np.zeros(len(rows), np.int64)
        flagged = (labels_of(rows.cells) == 1).any(axis=1) | self.labels
        return np.where(flagged, HEAD_START, 0)


def _ages_between(least: float, most: float) -> Floats:
    doublings = np.arange(0, np.log2(max(1, most / least)), 1 / LEVELS_PER_HALVING)
    ages: Floats = least * np.exp2(doublings)
    return ages


def plain_ranks(rows: Rows) -> Ints:
    halvings = 64 - np.log2(rows.tickets.astype(np.float64) + 1)
    ranks: Ints = (LEVELS_PER_HALVING * halvings).astype(np.int64)
    return ranks


def levels_at(times: Floats, until: dict[int, float]) -> Ints:
    """The highest level that holds at each time."""
    ends = sorted(until, key=until.__getitem__)
    highest = np.maximum.accumulate([0, *reversed(ends)])[::-1]
    levels: Ints = highest[np.searchsorted([until[level] for level in ends], times)]
    return levels
