"""What the model reads in a cell: a class, a telling silence, or nothing.

Also how alike two classifiers' symbols are, before any model is fitted.
"""

from typing import NamedTuple

import numpy as np

from streamacc._methods.auto.arrays import TINY, Symbols, Windows, shares, votes
from streamacc._methods.auto.model import Structure, Tree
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


class Correlations(NamedTuple):
    """Matrices over pairs of classifiers, each taken on the examples that both answered."""

    overlap: Floats
    agreement: Floats
    correlation: Floats  # Pearson's, pooled over the symbols; 0 where it cannot be measured
    spread: Floats  # the product of the two standard deviations: 0.5 if two classes are even

    @classmethod
    def of(cls, symbols: Symbols, counts: Floats) -> "Correlations":
        present = (symbols >= 0).astype(np.float64)
        overlap = (present * counts) @ present.mT
        examples = np.maximum(overlap, 1)
        agreement, by_chance, variance = np.zeros((3, *overlap.shape))
        for symbol in range(int(symbols.max()) + 1):
            gave = (symbols == symbol).astype(np.float64)
            weighted = gave * counts
            share = weighted @ present.mT / examples
            agreement += weighted @ gave.mT / examples
            by_chance += share * share.mT
            variance += share * (1 - share)
        spread = np.sqrt(variance * variance.mT)
        measured = (spread > 0) & (overlap >= _LEAST_OVERLAP)
        correlation = np.divide(
            agreement - by_chance, spread, out=np.zeros_like(spread), where=measured
        )
        return cls(overlap, agreement, correlation.clip(-1, 1), spread)  # rounding can overshoot

    def only(self, domains: Ints) -> "Correlations":
        return Correlations(*(matrices[domains] for matrices in self))

    @property
    def examples(self) -> Floats:
        """What each overlap is worth in even classes: a rare output's correlation rests on few."""
        strength = np.abs(self.correlation)
        rarity = np.maximum(0.5 / np.maximum(self.spread, TINY) - 1, 0)
        worth: Floats = self.overlap / (1 + 4 * strength * (1 - strength) * rarity)
        return worth


def classes_given(table: Table) -> tuple[int, ...]:
    """The classes that someone gave. Nothing can be learnt of any other."""
    return tuple(np.bincount(table.cells.ravel() // CELLS_PER_CLASS)[1:].nonzero()[0].tolist())


def labels_among(classes: tuple[int, ...], cells: Cells) -> Symbols:
    """The place of each output among these classes, and -1 where there is no output."""
    ranks = np.full(classes[-1] + 2, -1, np.int32)
    ranks[np.add(classes, 1)] = np.arange(len(classes))
    return ranks.take(cells // CELLS_PER_CLASS)


class Alphabet(NamedTuple):
    """Symbol k is the k-th of `classes`, the symbol after those is silence, and -1 is nothing.

    In a domain made of sparse rules, the examples on which none fires are not in the table, and a
    long text fires many rules of every class. How many spoke is then no guide to the class, so the
    outputs are `pooled`: the model explains which ones spoke, and silence is not a symbol.
    """

    classes: tuple[int, ...]  # the same for every domain
    rules: Bools  # classifiers that give one class only, and so say all they know by firing
    telling: Bools  # classifiers whose choice to answer tells of the class
    pooled: Bools

    @classmethod
    def of(cls, windows: Windows, classes: tuple[int, ...], was_telling: Bools) -> "Alphabet":
        silent = windows.cells == NO_OUTPUT
        ever_silent = silent.any(axis=2)
        if not ever_silent.any():
            return cls(classes, ever_silent, ever_silent, np.zeros(len(silent), np.bool_))
        labels = labels_among(classes, windows.cells)
        one_class = ((labels == labels.max(axis=2, keepdims=True)) | (labels < 0)).all(axis=2)
        rules = ever_silent & one_class
        choosers = _apart(windows, was_telling) & ever_silent & ~rules
        needed = _SHIFTED / np.where((was_telling & choosers).any(axis=1), _LEEWAY, 1)
        shifted = _shift(windows, labels, len(classes), choosers) > needed
        telling = rules | choosers & shifted[:, None]

        answered, unanswered = (
            np.vecdot(labels >= 0, windows.counts),
            np.vecdot(silent, windows.counts),
        )
        sparse = (unanswered >= _OFTEN_SILENT * (unanswered + answered)).all(axis=1)
        pooled = sparse & (np.vecdot(answered, telling) > np.vecdot(answered, ~telling))
        return cls(classes, rules, telling, pooled)

    def only(self, domains: Ints) -> "Alphabet":
        return Alphabet(
            self.classes, self.rules[domains], self.telling[domains], self.pooled[domains]
        )

    @property
    def size(self) -> int:
        return len(self.classes) + 1

    @property
    def thin(self) -> Bools:
        """Whether sparse rules share out many classes, and so meet too seldom to fit them all."""
        mostly_rules = 2 * self.rules.sum(axis=1) > self.rules.shape[1]
        thin: Bools = self.pooled & mostly_rules & (len(self.classes) > 2)
        return thin

    @property
    def triggered(self) -> Bools:
        """Those that are alike by when they speak: rules, and any in a pool that fire together."""
        return self.rules | (self.pooled[:, None] & ~self.telling)

    def verdicts(self, cells: Cells) -> Symbols:
        """What classifiers are compared on: their classes, and the silence of the triggered."""
        return self._read(cells, self.triggered)

    def tree(self, cells: Cells, structure: Structure, binned: bool = False) -> Tree:
        """What the model explains. If `binned`, each symbol is split into BINS."""
        symbols = self._read(cells, self.telling & (not structure.pooled))
        if binned:
            symbols = np.maximum(symbols * BINS + bins_of(cells), -1)
        if structure.pooled:  # a group is one draw from the pool: its first member that spoke
            for group in structure.groups:
                members = symbols[:, group]
                symbols[:, group] = np.where((members >= 0).cumsum(axis=1) > 1, -1, members)
        return Tree(symbols, self.size * (BINS if binned else 1), structure)

    def _read(self, cells: Cells, heard_silent: Bools) -> Symbols:
        symbols = labels_among(self.classes, cells)
        symbols[(cells == NO_OUTPUT) & heard_silent[:, :, None]] = len(self.classes)
        return symbols


# A rule's silence always tells. Others' must be their own, and be seen to follow the class.
# Otherwise the batches in which work is handed out, or an outage, would pass for classes.
_SILENT_TOGETHER = 0.2  # a correlation of silences
_SHIFTED = 0.07  # in standard deviations of the class
_SURE = 2.0  # standard errors
_LEEWAY = 1.5  # for a silence that was telling in the last window


def _apart(windows: Windows, was_telling: Bools) -> Bools:
    """The classifiers whose silences do not follow any other's."""
    silences = np.where(windows.cells == ABSENT, -1, windows.cells == NO_OUTPUT)
    together = np.abs(Correlations.of(silences, windows.counts).correlation)
    together *= 1 - np.eye(together.shape[1])
    apart: Bools = together.max(axis=2) < _SILENT_TOGETHER * np.where(was_telling, _LEEWAY, 1)
    return apart


def _shift(windows: Windows, labels: Symbols, classes: int, choosers: Bools) -> Floats:
    """How far the others' outputs surely differ, between a chooser's answers and its silences."""
    counts, cast = windows.counts, votes(labels, classes)
    spoke, silent = (
        (labels >= 0).astype(np.float64),
        (windows.cells == NO_OUTPUT).astype(np.float64),
    )
    own = np.stack([np.vecdot(labels == label, counts) for label in range(classes)], axis=1)
    beside, without = cast * counts @ spoke.mT - own, cast * counts @ silent.mT

    checked = np.vecdot(spoke, counts * (cast.sum(axis=1, keepdims=True) > 1))
    examples = choosers / (1 / (checked + TINY) + 1 / (np.vecdot(silent, counts) + TINY))
    usual, gaps = shares(beside + without + TINY), shares(beside) - shares(without)
    chi_squared = np.vecdot(examples, (gaps**2 / usual).sum(axis=1))
    freedom = choosers.sum(axis=1) * (classes - 1)
    excess = np.maximum(chi_squared - freedom - _SURE * np.sqrt(2 * freedom), 0)
    shift: Floats = np.sqrt(excess / (examples.sum(axis=1) + TINY))
    return shift
