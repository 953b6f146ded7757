"""What the model reads in a cell: a class, a telling silence, or nothing."""

from dataclasses import dataclass

import numpy as np

from streamacc._methods.auto.correlations import Correlations
from streamacc._methods.auto.model import TINY, Tree
from streamacc._summaries.cells import (
    ABSENT,
    BIN_EDGES,
    CELLS_PER_CLASS,
    NO_OUTPUT,
    Bools,
    Cells,
    Ints,
    bins_of,
)
from streamacc._summaries.table import Table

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
    def thin(self) -> bool:
        """Whether sparse rules share out many classes, and so meet too seldom to fit them all."""
        return self.pooled and len(self.classes) > 2 and self.rules.mean() > 0.5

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


_SILENT_TOGETHER = 0.2  # silences correlated beyond this mark an outage or a batch, not a class
_SHIFTED = 0.07  # in standard deviations of the class
_SURE = 2.0  # standard errors
_LEEWAY = 1.5  # for a silence that was telling in the last window


def telling_silences(table: Table, classes: Ints, rules: Bools, was_telling: Bools) -> Bools:
    """A rule's silence always tells. Others' must be their own, and be seen to follow the class.

    Otherwise the batches in which work is handed out, or an outage, would pass for classes.
    """
    silent = table.cells == NO_OUTPUT
    silences = np.where(table.cells == ABSENT, -1, silent)
    together = np.abs(Correlations.of(silences, table.counts.astype(np.float64)).correlation)
    np.fill_diagonal(together, 0)
    apart = together.max(axis=1) < _SILENT_TOGETHER * np.where(was_telling, _LEEWAY, 1)
    choosers = silent.any(axis=0) & apart & ~rules
    needed = _SHIFTED / (_LEEWAY if was_telling[choosers].any() else 1)
    return rules | choosers if _shift(table, classes, choosers) > needed else rules


def _shift(table: Table, classes: Ints, choosers: Bools) -> float:
    """How far the others' outputs surely differ, between a chooser's answers and its silences."""
    labels, counts = table.labels, table.counts.astype(np.float64)
    spoke, silent = labels[:, choosers] >= 0, table.cells[:, choosers] == NO_OUTPUT
    beside, without = np.empty((2, len(classes), choosers.sum()))
    for row, label in enumerate(classes):
        gave = labels == label
        votes = counts * gave.sum(axis=1)
        beside[row], without[row] = votes @ spoke - counts @ gave[:, choosers], votes @ silent

    checked = counts * ((labels >= 0).sum(axis=1) > 1) @ spoke
    examples = 1 / (1 / (checked + TINY) + 1 / (counts @ silent))
    usual = (beside + without + TINY) / (beside + without + TINY).sum(axis=0)
    gaps = beside / (beside.sum(axis=0) + TINY) - without / (without.sum(axis=0) + TINY)
    chi_squared = examples @ (gaps**2 / usual).sum(axis=0)
    freedom = choosers.sum() * (len(classes) - 1)
    excess = max(chi_squared - freedom - _SURE * np.sqrt(2 * freedom), 0)
    return float(np.sqrt(excess / (examples.sum() + TINY)))
