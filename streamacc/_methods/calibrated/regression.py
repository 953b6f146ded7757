"""A ridge logistic regression of the class on the classifiers' outputs.

    logit[k] = bias[k] + Σ_j (confusion_j[label_j, k] + trust_j[cell_j] if label_j = k)

A cell's trust is a line in its confidence, with a small free term for each bin and each class.
Unlike naive Bayes this does not count twice the evidence that classifiers share, and on the
examples that it was fitted to it gives back each classifier's error.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import block_diag, csr_array, hstack, vstack

from streamacc._methods.calibrated.stated_logits import confidence
from streamacc._methods.posterior import column_softmax
from streamacc._summaries.cells import (
    CELLS_PER_CLASS,
    NO_OUTPUT,
    Bools,
    Cells,
    Floats,
    Ints,
    labels_of,
    sums_by,
)

# Standard deviations of the priors. Those of one classifier shrink as more share the evidence.
_BIAS, _VOTE, _SLOPE = 5.0, 3.0, 1.0
_BIN, _CLASS, _CONFUSION = 0.3, 0.5, 0.7
_MOST_CONFUSED = 50  # outputs that get a row of confusions each; rarer ones share one


@dataclass(frozen=True, eq=False)
class Regression:
    bias: Floats
    trust: Floats  # classifiers × cells
    confusion: Floats  # classifiers × classes × rows
    row_of: Ints  # each cell's row of confusions
    mean_logits: Floats  # over the examples that it was fitted to

    @classmethod
    def fit(cls, cells: Cells, scored: Bools, truths: Floats) -> "Regression":
        """`truths` counts each pattern's examples of each class: classes × patterns."""
        classes, width = len(truths), cells.shape[1]
        counts, row_of = truths.sum(axis=0), _confusion_rows(cells, classes)
        rows, share = int(row_of.max()) + 1, max(width, 1) ** -0.5
        terms = _trust_terms(scored, classes)
        design = _trust_design(cells, classes) @ terms
        gave = _one_hot(row_of[cells], rows)
        gave = hstack([_CONFUSION * share * gave, np.full((len(cells), 1), _BIAS)], format="csr")
        design_t, gave_t, cut = design.T.tocsr(), gave.T.tocsr(), terms.shape[1]

        # Dividing by the root of each term's curvature saves most of the solver's steps.
        typical = 0.1 * counts
        curvature = design_t.power(2) @ np.tile(typical, classes), gave_t.power(2) @ typical
        scale = (1 + np.concatenate([curvature[0], np.repeat(curvature[1], classes)])) ** -0.5

        def logits_at(weights: Floats) -> Floats:
            logits: Floats = (design @ weights[:cut]).reshape(classes, -1)
            logits += (gave @ weights[cut:].reshape(-1, classes)).T
            return logits

        def loss(scaled: Floats) -> tuple[float, Floats]:
            weights = scaled * scale
            logits = logits_at(weights)
            chances, totals = column_softmax(logits)
            excess = chances * counts - truths
            slope = np.concatenate([design_t @ excess.ravel(), gave_t @ excess.T], axis=None)
            value = counts @ totals - np.vdot(truths, logits) + weights @ weights / 2
            return float(value), (slope + weights) * scale

        options = {"maxiter": 300, "ftol": 1e-8, "gtol": 1e-2}
        found = minimize(loss, np.zeros(len(scale)), jac=True, method="L-BFGS-B", options=options)
        weights = found.x * scale
        by_class = weights[cut:].reshape(-1, classes)
        confusion = _CONFUSION * share * by_class[:-1].reshape(width, rows, classes)
        trust = (terms @ weights[:cut]).reshape(width, (classes + 1) * CELLS_PER_CLASS)
        mean = logits_at(weights) @ counts / counts.sum()
        return cls(_BIAS * by_class[-1], trust, confusion.transpose(0, 2, 1).copy(), row_of, mean)

    def logits(self, cells: Cells) -> Floats:
        given, (patterns, width) = np.ascontiguousarray(cells.T, np.int64), cells.shape
        # The first row takes the trust of no output.
        slots = given // CELLS_PER_CLASS * patterns + np.arange(patterns)
        trust = self.trust[np.arange(width)[:, None], given]
        shape = 1 + len(self.bias), patterns
        trusted = sums_by(slots.ravel(), trust.ravel(), shape[0] * patterns).reshape(shape)
        logits = trusted[1:] + self.bias[:, None]
        for rows, confusion in zip(self.row_of.take(given), self.confusion, strict=True):
            logits += confusion.take(rows, axis=1)
        return logits


def _trust_terms(scored: Bools, classes: int) -> csr_array:
    """From weights, each with a standard normal prior, to the trust of every classifier's cells."""
    label, bins = np.divmod(np.arange((classes + 1) * CELLS_PER_CLASS), CELLS_PER_CLASS)
    if not len(scored):
        return csr_array((0, 0))
    answered = (label > 0)[:, None]
    if classes == 2:  # a bin is not the same on either side of the threshold
        bins = bins + CELLS_PER_CLASS * (label == 2)
    by_bin = _one_hot(bins[:, None], int(bins.max()) + 1).multiply(answered)
    by_class = _one_hot(label[:, None], classes + 1).multiply(answered)
    share, common, own = len(scored) ** -0.5, [], []
    for scores in scored:
        line = csr_array(np.column_stack([_VOTE * answered, _SLOPE * scores * confidence(classes)]))
        common.append(share**2 * line)
        own.append(share * hstack([share * line, _BIN * scores * by_bin, _CLASS * by_class]))
    return hstack([vstack(common), block_diag(own)], format="csr")


def _trust_design(cells: Cells, classes: int) -> csr_array:
    """From every classifier's trust in each cell to the flattened logits."""
    labels, each = labels_of(cells), (classes + 1) * CELLS_PER_CLASS
    pattern, column = (labels >= 0).nonzero()
    places = labels[pattern, column] * len(cells) + pattern, column * each + cells[pattern, column]
    return csr_array((np.ones(len(pattern)), places), (classes * len(cells), cells.shape[1] * each))


def _confusion_rows(cells: Cells, classes: int) -> Ints:
    """A row for silence, and one for each of the commonest labels. The rest share row 0."""
    given = np.bincount(cells.ravel() // CELLS_PER_CLASS, minlength=classes + 1)[1:]
    commonest = np.argsort(-given, kind="stable")[:_MOST_CONFUSED]
    by_label = np.zeros(classes + 1, np.int64)
    by_label[commonest + 1] = 2 + np.arange(len(commonest))
    row_of = np.repeat(by_label, CELLS_PER_CLASS)
    row_of[NO_OUTPUT] = 1
    return row_of


def _one_hot(symbols: Ints, size: int) -> csr_array:
    """Patterns × (columns · size), with a 1 for each column's symbol."""
    patterns, width = symbols.shape
    places = (symbols + size * np.arange(width)).ravel()
    starts = width * np.arange(patterns + 1)
    return csr_array((np.ones(len(places)), places, starts), (patterns, width * size))
