"""Agreement rates and clique counts, which are sums over a table of patterns."""

from dataclasses import dataclass

import numpy as np

from streamacc._counts.cells import Floats, Ints
from streamacc._counts.table import Table


@dataclass(frozen=True)
class PairCounts:
    """For each pair of classifiers, the examples that both answered and that they agreed on."""

    overlap: Floats
    agreed: Floats

    @property
    def rates(self) -> Floats:
        """The agreement rates a_ij; NaN for a pair that never answered together."""
        undefined = np.full_like(self.agreed, np.nan)
        return np.divide(self.agreed, self.overlap, out=undefined, where=self.overlap > 0)


def pair_counts(table: Table) -> PairCounts:
    labels = table.labels
    weights = table.counts[:, None].astype(np.float64)

    def together(chosen: Floats) -> Floats:
        return (chosen * weights).T @ chosen

    overlap = together((labels >= 0).astype(np.float64))
    agreed = np.zeros_like(overlap)
    for label in range(int(labels.max(initial=-1)) + 1):
        agreed += together((labels == label).astype(np.float64))
    return PairCounts(overlap, agreed)


def class_counts(table: Table, classes: int) -> Ints:
    """How often each classifier gave each class: classifiers × classes."""
    labels = table.labels
    return np.stack([table.counts @ (labels == label) for label in range(classes)], axis=1)
