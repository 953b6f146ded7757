"""What the model reads in a cell: a class, a telling silence, or nothing."""

from dataclasses import dataclass

import numpy as np

from streamacc._counts.cells import (
    BIN_EDGES,
    CELLS_PER_CLASS,
    NO_OUTPUT,
    Bools,
    Cells,
    Ints,
    bins_of,
)
from streamacc._counts.table import Table
from streamacc._estimators.auto.model import Tree
from streamacc._estimators.auto.silences import telling_silences

BINS = len(BIN_EDGES) + 2  # with bin 0, the hard label
_OFTEN_SILENT = 0.1


def classes_given(table: Table) -> Ints:
    """The classes that someone gave. Nothing can be learnt of any other."""
    seen = np.zeros(int(table.cells.max(initial=0)) // CELLS_PER_CLASS + 1, np.bool_)
    seen[table.cells // CELLS_PER_CLASS] = True
    return np.flatnonzero(seen[1:])


@dataclass(frozen=True, eq=False)
class Alphabet:
    """Symbol k is the k-th of `classes`, the symbol after those is silence, and -1 is nothing.

    In a domain made of sparse rules, the examples on which none fires are not in the table, and a
    long text fires many rules of every class. How many spoke is then no guide to the class, so the
    outputs are `pooled`: the model explains which ones spoke, and silence is not a symbol.
    """

    classes: Ints
    rules: Bools  # classifiers that give one class only, and so say all they know by firing
    telling: Bools  # classifiers whose choice to answer is evidence
    pooled: bool

    @classmethod
    def of(cls, table: Table, classes: Ints, was_telling: Bools) -> "Alphabet":
        silent = table.cells == NO_OUTPUT
        ever_silent = silent.any(axis=0)
        if not ever_silent.any():
            return cls(classes, ever_silent, ever_silent, pooled=False)
        labels, answered = table.labels, table.answered
        rules = ever_silent & ((labels == labels.max(axis=0)) | (labels < 0)).all(axis=0)
        telling = telling_silences(table, classes, rules, was_telling)
        unanswered = table.counts @ silent
        sparse = (unanswered >= _OFTEN_SILENT * (unanswered + answered)).all()
        pooled = bool(sparse and answered[telling].sum() > answered[~telling].sum())
        return cls(classes, rules, telling, pooled)

    @property
    def size(self) -> int:
        return len(self.classes) + 1

    @property
    def triggered(self) -> Bools:
        """Those that are alike by when they speak: rules, and any in a pool that fire together."""
        return self.rules | (self.pooled & ~self.telling)

    def verdicts(self, cells: Cells) -> Ints:
        """What classifiers are compared on: their classes, and the silence of the triggered."""
        return self._read(cells, self.triggered)

    def tree(self, cells: Cells, groups: list[Ints], binned: bool = False) -> Tree:
        """What the model explains. If `binned`, each symbol is split into BINS."""
        symbols = self._read(cells, self.telling & (not self.pooled))
        if binned:
            symbols = np.where(symbols < 0, -1, symbols * BINS + bins_of(cells))
        if self.pooled:  # a group is one draw from the pool: its first member that spoke
            for group in groups:
                members = symbols[:, group]
                symbols[:, group] = np.where((members >= 0).cumsum(axis=1) > 1, -1, members)
        return Tree(symbols, self.size * (BINS if binned else 1), [] if self.pooled else groups)

    def _read(self, cells: Cells, heard_silent: Bools) -> Ints:
        ranks = np.full(self.classes[-1] + 2, -1)
        ranks[self.classes + 1] = np.arange(len(self.classes))
        symbols = ranks[cells // CELLS_PER_CLASS]
        symbols[(cells == NO_OUTPUT) & heard_silent] = len(self.classes)
        return symbols
