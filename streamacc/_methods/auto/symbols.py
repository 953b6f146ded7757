"""What the model reads in a cell: a class, a telling silence, or nothing.

Also how alike two classifiers' symbols are, before any model is fitted.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streamacc._methods.auto.model import TINY, Tree
from streamacc._summaries.cells import (
    ABSENT,
    BIN_EDGES,
    CELLS_PER_CLASS,
    NO_OUTPUT,
    Bools,
    Cells,
    Floats,
    Ints,
    bins_of,
)
from streamacc._summaries.table import Table

_LEAST_OVERLAP = 30  # fewer shared examples say nothing about a pair

BINS = len(BIN_EDGES) + 2  # with bin 0, an output with no score
_OFTEN_SILENT = 0.1


@dataclass(frozen=True, eq=False)
class Correlations:
    """Matrices over pairs of classifiers, each taken on the examples that both answered."""

    overlap: Floats
    agreement: Floats
    correlation: Floats  # Pearson's, pooled over the symbols; 0 where it cannot be measured
    spread: Floats  # the product of the two standard deviations: 0.5 if two classes are even

    @classmethod
    def of(cls, symbols: Ints, counts: Floats) -> "Correlations":
        """Compare columns of symbols, where -1 is nothing."""
        present = (symbols >= 0).astype(np.float64)
        overlap = (present.T * counts) @ present
        examples = np.maximum(overlap, 1)
        agreement, by_chance, variance = np.zeros((3, *overlap.shape))
        for symbol in range(int(symbols.max()) + 1):
            gave = (symbols == symbol).astype(np.float64)
            weighted = gave.T * counts
            share = weighted @ present / examples
            agreement += weighted @ gave / examples
            by_chance += share * share.T
            variance += share * (1 - share)
        spread = np.sqrt(variance * variance.T)
        measured = (spread > 0) & (overlap >= _LEAST_OVERLAP)
        correlation = np.divide(
            agreement - by_chance, spread, out=np.zeros_like(spread), where=measured
        )
        return cls(overlap, agreement, correlation.clip(-1, 1), spread)  # rounding can overshoot

    @cached_property
    def examples(self) -> Floats:
        """What each overlap is worth in even classes: a rare output's correlation rests on few."""
        strength = np.abs(self.correlation)
        rarity = (0.5 / np.maximum(self.spread, 1e-12) - 1).clip(0)
        worth: Floats = self.overlap / (1 + 4 * strength * (1 - strength).clip(0) * rarity)
        return worth


def classes_given(table: Table) -> Ints:
    """The classes that someone gave. Nothing can be learnt of any other."""
    return np.flatnonzero(np.bincount(table.cells.ravel() // CELLS_PER_CLASS)[1:])


@dataclass(frozen=True, eq=False)
class Alphabet:
    """Symbol k is the k-th of `classes`, the symbol after those is silence, and -1 is nothing.

    In a domain made of sparse rules, the examples on which none fires are not in the table, and a
    long text fires many rules of every class. How many spoke is then no guide to the class, so the
    outputs are `pooled`: the model explains which ones spoke, and silence is not a symbol.
    """

    classes: Ints
    rules: Bools  # classifiers that give one class only, and so say all they know by firing
    telling: Bools  # classifiers whose choice to answer tells of the class
    pooled: bool

    @classmethod
    def of(cls, table: Table, classes: Ints, was_telling: Bools) -> "Alphabet":
        silent = table.cells == NO_OUTPUT
        ever_silent = silent.any(axis=0)
        if not ever_silent.any():
            return cls(classes, ever_silent, ever_silent, pooled=False)
        labels, answered = table.labels, table.answered
        rules = ever_silent & ((labels == labels.max(axis=0)) | (labels < 0)).all(axis=0)
        telling = _telling_silences(table, classes, rules, was_telling)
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


def _telling_silences(table: Table, classes: Ints, rules: Bools, was_telling: Bools) -> Bools:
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
