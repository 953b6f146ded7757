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

    def _head_start(self, rows: Rows) -> Ints:
        """Any label may be that of a flagged example."""
        if not self.settings.favours_flagged:
            return np.zeros(len(rows), np.int64)
        flagged = (labels_of(rows.cells) == 1).any(axis=1) | self.labels
        return np.where(flagged, HEAD_START, 0)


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
