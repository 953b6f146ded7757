"""Clique counts: how many examples divided the classifiers in each way.

With two classes an example splits the classifiers into at most two cliques of equal output, and
exactly one of the two is wrong. Every agreement rate is a sum of these counts.
"""

from dataclasses import dataclass
from functools import cached_property

from streamacc._counts.cells import Bools, Floats, Ints, cells_of, has_output
from streamacc._counts.table import Table


@dataclass(frozen=True, eq=False)
class Splits:
    """The splits that were seen. `sides` marks the clique that opposes the first classifier."""

    classifiers: tuple[str, ...]
    sides: Bools  # splits × classifiers
    counts: Ints

    @cached_property
    def examples(self) -> int:
        return int(self.counts.sum())

    @cached_property
    def frequencies(self) -> Floats:
        return self.counts / self.examples

    @cached_property
    def signs(self) -> Floats:
        """+1 for those who side with the first classifier, −1 for the others."""
        return 1.0 - 2.0 * self.sides

    @cached_property
    def agreement(self) -> Floats:
        """The agreement rates a_ij."""
        return (1 + (self.signs.T * self.frequencies) @ self.signs) / 2


def split_counts(table: Table) -> Splits:
    """The splits of a binary table's rows, leaving out those in which any output is missing."""
    complete = has_output(table.cells).all(axis=1)
    labels = table.labels[complete]
    merged = Table.of(table.classifiers, cells_of(labels ^ labels[:, :1]), table.counts[complete])
    return Splits(table.classifiers, merged.labels == 1, merged.counts)
