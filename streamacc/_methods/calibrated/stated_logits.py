"""The confidence that outputs state, as logits, before any calibration."""

from functools import cache

import numpy as np

from streamacc._summaries.cells import (
    BIN_EDGES,
    CELLS_PER_CLASS,
    Cells,
    Floats,
    bins_of,
    has_output,
    labels_of,
)
from streamacc._summaries.table import Table

_CERTAIN = 5.5  # the logit of a score of exactly 1, which is stored as a plain label
_PLAIN_ACCURACY = 0.85  # of a label with no score
# A threshold far from a half may mean that the scores are no chances, so the label counts too.
_LEAST_CLAIM = -0.5


@cache
def confidence(classes: int) -> Floats:
    """For each cell of a classifier that scores, the logit that it gives to its own label."""
    cells = np.arange((classes + 1) * CELLS_PER_CLASS, dtype=np.uint16)
    logit = bins_of(cells) - (len(BIN_EDGES) + 2) / 2
    if classes == 2:  # the score is that of the positive class
        logit = np.where(labels_of(cells) == 0, -logit, logit)
    claimed: Floats = np.where(bins_of(cells) > 0, logit, _CERTAIN) + np.log(classes - 1)
    return claimed * has_output(cells)


def votes_and_confidences(cells: Cells, classes: int) -> Floats:
    """Two terms for each classifier, on the class that it gave: terms × classes × patterns."""
    votes = labels_of(cells).T[:, None, :] == np.arange(classes)[:, None]
    return np.concatenate([votes, votes * confidence(classes)[cells].T[:, None, :]])


class StatedLogits:
    """Takes outputs at their word, and all of an example's together as one opinion."""

    def __init__(self, table: Table, classes: int) -> None:
        self._classes = classes
        self._trust = np.tile(confidence(classes).clip(_LEAST_CLAIM), (len(table.classifiers), 1))
        for column in np.flatnonzero(~bins_of(table.cells).any(axis=0)).tolist():
            self.set_accuracy(column, _PLAIN_ACCURACY)

    def set_accuracy(self, column: int, accuracy: float) -> None:
        """Give all of a classifier's outputs one chance of being right."""
        odds = (self._classes - 1) * max(accuracy, 1e-6) / (1 - accuracy)
        self._trust[column, CELLS_PER_CLASS:] = np.log(odds)

    def logits(self, cells: Cells) -> Floats:
        logits, patterns = np.zeros((self._classes, len(cells))), np.arange(len(cells))
        for column, trust in zip(cells.T, self._trust, strict=True):
            logits[labels_of(column), patterns] += trust[column]
        mean: Floats = logits / np.maximum(has_output(cells).sum(axis=1), 1)
        return mean
