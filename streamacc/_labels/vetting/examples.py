"""The examples that late labels could have been of, in blocks of time.

Labels are compared with the examples of their own block. So their rate may change as it likes with
time, if it is the same for all the examples of one time.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from streamacc._labels.late.matching import Matches
from streamacc._labels.vetting.advice import Labelled, Origin
from streamacc._labels.vetting.bands import Bands
from streamacc._labels.vetting.mix import mix_of
from streamacc._labels.vetting.random import Expected, RandomSample
from streamacc._summaries.cells import Bools, Cells, Floats, Ints, coarse
from streamacc._summaries.scores import has_steps, steps_of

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
        every = Labelled(self.matches.examples.classifiers, self._patterns, self.truth, self.block)
        return every.where(self.labelled & among)

    def as_sample(self, origin: Origin, negatives: float = 0.0) -> RandomSample:
        """Their labels, taken for a random sample with at least that share of negatives."""
        counts = mix_of(self._patterns, len(self._classes), blocks=(self.block, self.blocks))
        expected = Expected.among(counts, self.by_block(), negatives)
        return RandomSample(origin, self._classes, self.labels(), expected, self._bands)

    @cached_property
    def _bands(self) -> Bands:
        cells = self.matches.examples.cells
        return Bands.among(steps_of(cells)) if has_steps(cells) else Bands()

    @cached_property
    def _patterns(self) -> Cells:
        cells = self.matches.examples.cells
        if not self._bands.edges:
            return coarse(cells)
        return self._bands.patterns(coarse(cells), steps_of(cells))
