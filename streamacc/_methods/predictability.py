"""How well the others' outputs predict a classifier's, beside what independent errors allow.

Arrays are problems × patterns (× the other classifiers).
"""

from collections.abc import Sequence

import numpy as np

from streamacc._methods.batches import grouped, padded
from streamacc._methods.contract import Problem
from streamacc._methods.posterior import column_softmax
from streamacc._summaries.cells import BIN_EDGES, Bools, Cells, Floats, Ints, bins_of, labels_of
from streamacc._summaries.table import thinned

_MOST_WORK = 60_000  # patterns × classifiers × classes
_MOST_STEPS = 12
_SETTLED = 0.85  # where a model can be exact, each step leaves far less of the loss than this
_MIDDLES = 1 / (1 + np.exp(5.5 - np.arange(len(BIN_EDGES) + 2)))  # the score amid each bin


def log_losses(problems: Sequence[Problem], column: Ints, wanted: Bools) -> Floats:
    """Of predicting one column of each problem, or NaN where there is nothing to predict.

    The rows are the loss that is expected, its standard error, and what a logistic model leaves.
    """
    width, classes = len(problems[0].table.classifiers), problems[0].classes
    tables = [thinned(p.table, max(_MOST_WORK // width // classes, 500)) for p in problems]
    cells, own = padded([table.cells for table in tables]), np.arange(len(problems))[:, None]
    labels = labels_of(cells.mT[own[:, 0], column])
    counts = padded([table.counts for table in tables]) * (labels >= 0).astype(np.float64)
    rest = np.arange(width - 1) + (np.arange(width - 1) >= column[:, None])
    others = cells.mT[own, rest].mT * (labels >= 0)[:, :, None]

    given = np.zeros((len(problems), classes + 1), np.bool_)
    given[own, labels] = True
    given = given[:, :classes]
    said = (given.cumsum(axis=1) - 1).clip(0)[own, labels.clip(0)]  # among the classes that it gave
    scorers = bins_of(others).max(axis=1, initial=0) > 0
    shapes = np.column_stack([given.sum(axis=1), scorers.sum(axis=1)]).tolist()
    losses = np.full((3, len(problems)), np.nan)
    predictable = np.flatnonzero(wanted & (given.sum(axis=1) > 1)).tolist()
    for alike in map(np.array, grouped(predictable, lambda at: tuple(shapes[at]))):
        support = _support(others[alike], _places(given[alike]), scorers[alike], classes == 2)
        losses[:2, alike] = _expected_loss(others[alike], said[alike], counts[alike])
        by_luck = support.shape[3] / 2  # what a fit gains
        losses[2, alike] = _loss_left(support, said[alike], counts[alike]) + by_luck
    return losses


def _places(marks: Bools) -> Ints:
    """Of each row's marks, of which all have as many."""
    return marks.nonzero()[1].reshape(len(marks), -1)


def _expected_loss(cells: Cells, said: Ints, counts: Floats) -> tuple[Floats, Floats]:
    """The total entropy of naive Bayes's posterior, and the standard error of its log loss."""
    problems, _, width = cells.shape
    own, classes = np.arange(problems)[:, None], said.max() + 1
    totals = np.bincount((own * classes + said).ravel(), counts.ravel()).reshape(problems, 1, -1)
    kinds = np.cumsum(np.bincount(cells.ravel()) > 0)
    slots = kinds[cells.mT] - 1 + kinds[-1] * np.arange(problems * width).reshape(problems, -1, 1)
    places, weights = slots * classes + said[:, None], np.repeat(counts, width, axis=0)
    together = np.bincount(places.ravel(), weights.ravel(), problems * width * kinds[-1] * classes)
    together = together.reshape(problems, -1, classes)
    made_up = together.sum(axis=2, keepdims=True) / totals.sum(axis=2, keepdims=True) + 1e-12
    likelihood = np.log((together + made_up) / (totals + 1)).reshape(-1, classes)
    logs = np.ascontiguousarray((likelihood.take(slots, axis=0).sum(axis=1) + np.log(totals)).mT)
    posterior, total = column_softmax(logs)
    logs -= total[:, None]
    weighted = posterior * logs
    entropy = -weighted.sum(axis=1)
    variance = (weighted * logs).sum(axis=1) - entropy**2
    return np.vecdot(counts, entropy), np.sqrt(np.vecdot(counts, variance) + 1)


def _support(cells: Cells, classes: Ints, scorers: Bools, binary: bool) -> Floats:
    """What speaks for each class: problems × classes × patterns × (intercepts, labels, scores)."""
    gave = labels_of(cells)[:, None] == classes[:, :, None, None]
    count = classes.shape[1]
    intercepts = np.broadcast_to(np.eye(count)[:, None, 1:], (*gave.shape[:3], count - 1))
    scoring = np.take_along_axis(cells, _places(scorers)[:, None], axis=2)[:, None]
    scores = _MIDDLES[bins_of(scoring)] * (bins_of(scoring) > 0)
    scored = (1 if binary else labels_of(scoring)) == classes[:, :, None, None]
    return np.concatenate([intercepts, gave, scores * scored], axis=3)


def _loss_left(support: Floats, said: Ints, counts: Floats) -> Floats:
    """The log loss of a conditional logit, fitted by Newton's method."""
    problems, classes, patterns, size = support.shape
    observed = (said[:, None] == np.arange(classes)[:, None]) * counts[:, None]
    least, going = np.full(problems, np.inf), np.arange(problems)
    weights, ridge = np.zeros((problems, size, 1)), 1e-3 * np.eye(size)
    for _ in range(_MOST_STEPS):
        flat = support.reshape(len(going), -1, size)
        logits = (flat @ weights).reshape(-1, classes, patterns)
        chances, total = column_softmax(logits)
        loss = np.vecdot(counts, total) - (observed * logits).sum(axis=(1, 2))
        falling = loss <= _SETTLED * least[going]
        least[going] = np.minimum(loss, least[going])
        if not falling.any():
            break
        expected = chances * counts[:, None]
        mean = np.einsum("bcp,bcps->bps", chances, support)
        curvature = (flat * expected.reshape(len(going), -1, 1)).mT @ flat
        curvature -= (mean * counts[:, :, None]).mT @ mean
        slope = flat.mT @ (observed - expected).reshape(len(going), -1, 1)
        weights += np.linalg.solve(curvature + ridge, slope)
        if not falling.all():
            going, support, weights = going[falling], support[falling], weights[falling]
            observed, counts = observed[falling], counts[falling]
    return least
