"""A domain's labelled validation set, as counts."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streamacc._summaries.agreement import PairCounts, pair_counts
from streamacc._summaries.cells import Ints, labels_of
from streamacc._summaries.table import Table


@dataclass(frozen=True, eq=False)
class Reference:
    labelled: Table  # its first column is the true class, which every example has
    classes: int

    @cached_property
    def table(self) -> Table:
        """The outputs alone."""
        return self.labelled.select(self.labelled.classifiers[1:])

    @cached_property
    def truths(self) -> Ints:
        """How many examples of each true class got each of the table's patterns."""
        truths = np.zeros((len(self.table), self.classes), np.int64)
        if len(self.table):
            cells = self.labelled.cells
            rows = self.table.rows_of(cells[:, 1:])
            truths[rows[rows >= 0], labels_of(cells[rows >= 0, 0])] = self.labelled.counts[
                rows >= 0
            ]
        return truths

    @cached_property
    def class_counts(self) -> Ints:
        counts: Ints = self.truths.sum(axis=0)
        return counts

    @cached_property
    def answered(self) -> dict[str, int]:
        """How many examples each classifier gave an output for."""
        return dict(zip(self.table.classifiers, self.table.answered.tolist(), strict=True))

    @cached_property
    def pairs(self) -> PairCounts:
        return pair_counts(self.table)
