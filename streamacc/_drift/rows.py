"""Weighted hard patterns, thinned at random to a bounded number without bias."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streamacc._counts.cells import ABSENT, Cells, Floats, Ints, cells_of, labels_of
from streamacc._counts.table import Table, aligned

_TRUTH = "\x00"  # no classifier has this name, and it sorts first
_NEGLIGIBLE = 1e-3  # of an example


@dataclass(frozen=True, eq=False)
class Rows:
    """A pattern has a row for each class that it may belong to, with that share of its count."""

    classifiers: tuple[str, ...]
    cells: Cells
    truth: Ints
    weight: Floats
    variance: Floats  # of the weight: as for a count, until thinning adds to it

    @classmethod
    def of(cls, table: Table, posterior: Floats | None = None) -> "Rows":
        """A hard table's rows. Without a posterior all are put in class 0."""
        if posterior is None:
            counts = table.counts.astype(np.float64)
            return cls(table.classifiers, table.cells, np.zeros_like(table.counts), counts, counts)
        mass = posterior * table.counts[:, None]
        rows, truth = np.nonzero(mass > _NEGLIGIBLE)
        return cls(
            table.classifiers, table.cells[rows], truth, mass[rows, truth], mass[rows, truth]
        )

    @classmethod
    def sum(cls, parts: Sequence["Rows"]) -> "Rows":
        names = tuple(sorted({name for part in parts for name in part.classifiers}))
        cells = np.concatenate([aligned(p.classifiers, p.cells, names, ABSENT) for p in parts])
        cells = np.column_stack([cells_of(np.concatenate([p.truth for p in parts])), cells])
        distinct = Table.of((_TRUTH, *names), cells)
        index = distinct.rows_of(cells)
        return cls(
            names,
            distinct.cells[:, 1:],
            labels_of(distinct.cells[:, 0]),
            np.bincount(index, np.concatenate([p.weight for p in parts])).astype(np.float64),
            np.bincount(index, np.concatenate([p.variance for p in parts])).astype(np.float64),
        )

    def thinned(self, most: int) -> "Rows":
        """Keep the heavy rows, and a sample of the light ones that is weighted to stand for all."""
        if len(self.weight) <= most:
            return self
        heaviest = np.sort(self.weight)[::-1]
        rest = np.cumsum(heaviest[::-1])[::-1]
        chance = np.minimum(1, self.weight * ((most - np.arange(len(rest))) / rest).max())
        rng = np.random.default_rng(int(rest[0]))
        order = rng.permutation(len(chance))
        passed = np.floor(np.cumsum(chance[order]) + rng.random())
        kept = np.sort(order[np.diff(passed, prepend=0) > 0])
        chance, weight = chance[kept], self.weight[kept] / chance[kept]
        variance = self.variance[kept] / chance + weight**2 * (1 - chance)
        return Rows(self.classifiers, self.cells[kept], self.truth[kept], weight, variance)

    def labels(self, classifiers: Sequence[str]) -> Ints:
        """Class numbers, with -1 for no output: classifiers × rows."""
        return labels_of(aligned(self.classifiers, self.cells, classifiers, ABSENT).T)
