"""What the reference says of some classifiers' outputs. Each regression is fitted only once."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np

from streamacc._methods.calibrated.regression import Regression
from streamacc._methods.posterior import column_softmax
from streamacc._summaries.cells import (
    ABSENT,
    Bools,
    Cells,
    Floats,
    Ints,
    bins_of,
    cells_of,
    has_output,
    labels_of,
)
from streamacc._summaries.reference import Reference, once_per_reference
from streamacc._summaries.table import Table, aligned

_STEADY = 0.9  # a classifier with this coverage in the reference has no record of its silences
_MOST_SUBSETS = 16
_RARE_SUBSET = 0.005


@dataclass(frozen=True, eq=False)
class Calibration:
    """The reference, read for these classifiers only. Cells are given in their order."""

    reference: Reference
    classifiers: tuple[str, ...]
    scored: tuple[bool, ...]  # those that have scores both here and in the window

    def among(self, kept: Bools) -> "Calibration":
        names, scored = tuple(compress(self.classifiers, kept)), tuple(compress(self.scored, kept))
        return Calibration(self.reference, names, scored)

    def logits(self, cells: Cells, counts: Ints) -> Floats:
        """Where some are silent, the others' weights are those that they would have alone."""
        cells = _as_fitted(cells, self.scored)
        logits = self.regression.logits(cells)
        for rows, heard in self._subsets(cells, counts):
            logits[:, rows] = self.among(heard).regression.logits(cells[rows][:, heard])
        return logits

    def would_say(self, other: str, cells: Cells, labels: Ints) -> Floats:
        """The chance that `other` would have given each label: true classes × patterns."""
        regression = _of_outputs(self.reference, self.classifiers, self.scored, other)
        classes = len(regression.bias)
        unknown = np.full((len(cells), 1), ABSENT, np.uint16)
        beside, _ = column_softmax(
            regression.logits(np.hstack([_as_fitted(cells, self.scored), unknown]))
        )
        truths = np.full((classes + 1, cells.shape[1] + 1), ABSENT, np.uint16)
        truths[:-1, -1] = cells_of(np.arange(classes))
        shifts = regression.logits(truths)
        factors, _ = column_softmax(shifts[:, :-1] - shifts[:, -1:])  # labels × true classes
        chances: Floats = factors[labels].T * beside[labels, np.arange(len(cells))]
        return chances / (factors.T @ beside)

    @cached_property
    def regression(self) -> Regression:
        """Of the class."""
        return _of_class(self.reference, self.classifiers, self.scored)

    def _subsets(self, cells: Cells, counts: Ints) -> Iterator[tuple[Bools, Bools]]:
        """The commonest ways for steady classifiers to be silent: the rows, and who is left."""
        if np.count_nonzero(spoke := has_output(cells)) == spoke.size:
            return
        enough = _STEADY * self.reference.examples
        steady = np.array([self.reference.answered[name] >= enough for name in self.classifiers])
        if (heard := spoke | ~steady).all():
            return
        keys = np.ascontiguousarray(heard).view(f"S{heard.shape[1]}").ravel()
        _, first, subset = np.unique(keys, return_index=True, return_inverse=True)
        examples = np.bincount(subset, counts) * ~heard[first].all(axis=1)
        for index in np.argsort(-examples, kind="stable")[:_MOST_SUBSETS]:
            if examples[index] > _RARE_SUBSET * counts.sum():
                yield subset == index, heard[first[index]]


def _as_fitted(cells: Cells, scored: tuple[bool, ...]) -> Cells:
    return cells if all(scored) else cells - bins_of(cells) * np.logical_not(scored)


@once_per_reference
def _of_class(reference: Reference, names: tuple[str, ...], scored: tuple[bool, ...]) -> Regression:
    cells = aligned(reference.table.classifiers, reference.table.cells, names, ABSENT)
    return _merged_fit(cells, scored, reference.truths)


@once_per_reference
def _of_outputs(
    reference: Reference, names: tuple[str, ...], scored: tuple[bool, ...], other: str
) -> Regression:
    """Of the label that `other` gave, on these classifiers' outputs and the true class."""
    table, truths = reference.table, reference.truths
    said = labels_of(table.cells[:, table.classifiers.index(other)])
    rows, truth = (truths * (said >= 0)[:, None]).nonzero()
    outputs = np.zeros((len(rows), truths.shape[1]), truths.dtype)
    outputs[np.arange(len(rows)), said[rows]] = truths[rows, truth]
    cells = aligned(table.classifiers, table.cells[rows], names, ABSENT)
    return _merged_fit(np.column_stack([cells, cells_of(truth)]), (*scored, False), outputs)


def _merged_fit(cells: Cells, scored: tuple[bool, ...], targets: Ints) -> Regression:
    """Fit to distinct patterns, of which there are far fewer once some columns are gone."""
    # With a label in front, a pattern of silences is kept too.
    marked = np.column_stack([cells_of(np.zeros(len(cells), np.int64)), _as_fitted(cells, scored)])
    table = Table.of([f"{column:05}" for column in range(marked.shape[1])], marked)
    merged = np.zeros((len(table), targets.shape[1]))
    np.add.at(merged, table.rows_of(marked), targets)
    return Regression.fit(
        table.cells[:, 1:], np.array(scored, bool), np.ascontiguousarray(merged.T)
    )
