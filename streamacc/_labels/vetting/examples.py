"""The examples that late labels could have been of, in blocks of time.

Labels are compared with the examples of their own block. So their rate may change as it likes with
time, if it is the same for all the examples of one time.
"""

from collections.abc import Sequence

import numpy as np

from streamacc._labels.late.matching import Matches
from streamacc._labels.vetting.advice import Labelled, Origin
from streamacc._labels.vetting.mix import mix_of
from streamacc._labels.vetting.random import Expected, RandomSample
from streamacc._summaries.cells import Bools, Floats, Ints, coarse

_FEWEST_IN_BLOCK, _MOST_BLOCKS = 100, 500


class Examples:
    """Those of one time are in one block, so a file with no times is a single one."""

    def __init__(self, matches: Matches, classes: Sequence[str]) -> None:
        self.matches, self._classes = matches, classes
        self.labelled: Bools = matches.truth >= 0
        # A report that was withdrawn still came because it was positive.
        self.truth = np.where(self.labelled & matches.once_positive, 1, matches.truth)
        self.times = matches.examples.times
        starts = np.unique(self.times[:: max(_FEWEST_IN_BLOCK, len(self.times) // _MOST_BLOCKS)])
        self.block: Ints = np.searchsorted(starts, self.times, "right") - 1
        self.blocks = len(starts)

    def where(self, rows: Bools) -> "Examples":
        return Examples(self.matches[rows], self._classes)

    def by_block(self, rows: Bools | None = None) -> Floats:
        return np.bincount(self.block, rows, self.blocks).astype(np.float64)

    def labels(self, among: Bools | bool = True) -> Labelled:
        rows = self.matches.examples
        every = Labelled(rows.classifiers, coarse(rows.cells), self.truth, self.block)
        return every.where(self.labelled & among)

    def as_sample(self, origin: Origin, negatives: float = 0.0) -> RandomSample:
        """Their labels, taken for a random sample with at least that share of negatives."""
        patterns = coarse(self.matches.examples.cells)
        counts = mix_of(patterns, len(self._classes), blocks=(self.block, self.blocks))
        expected = Expected.among(counts, self.by_block(), negatives)
        return RandomSample(origin, self._classes, self.labels(), expected)
