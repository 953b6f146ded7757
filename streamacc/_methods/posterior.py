"""What follows from a posterior over each pattern's class: errors, alone and in pairs."""

import numpy as np

from streamacc._summaries.cells import Floats, Ints
from streamacc._summaries.table import Table

_NEGLIGIBLE = 1e-6  # a chance that stands for 0


def votes(labels: Ints, classes: int, weights: Floats | None = None) -> Floats:
    """How many classifiers gave each class, or how much weight: rows × classes."""
    each = np.ones(labels.shape[1]) if weights is None else weights
    return np.stack([(labels == label) @ each for label in range(classes)], axis=1)


def vote_shares(labels: Ints, classes: int) -> Floats:
    """Each class's share of each row's outputs: the posterior when there is no solution."""
    cast = votes(labels, classes)
    shares: Floats = cast / np.maximum(cast.sum(axis=1, keepdims=True), 1)
    return shares


def column_softmax(logs: Floats) -> tuple[Floats, Floats]:
    """Softmax and log-sum-exp down each column, at a tenth of the cost of scipy's two calls."""
    top = logs.max(axis=0)
    shares = np.exp(logs - top)
    total = shares.sum(axis=0)
    return shares / total, top + np.log(total)


def chance_wrong(labels: Ints, posterior: Floats) -> Floats:
    """The chance that each output is wrong, and 0 where there is none: patterns × classifiers."""
    right = np.take_along_axis(posterior, np.maximum(labels, 0), axis=1)
    return np.where(labels >= 0, 1 - right, 0.0)


def implied_error(table: Table, posterior: Floats) -> Floats:
    """Each classifier's expected error over what it answered; 0 if it answered nothing."""
    error: Floats = table.counts @ chance_wrong(table.labels, posterior)
    return error / np.maximum(table.answered, 1)


def binomial_stderr(rate: Floats, examples: Ints | Floats) -> Floats:
    """Agresti and Coull's: two made-up errors in four examples keep it from 0 at a rate of 0."""
    eased = (rate * examples + 2) / (examples + 4)
    stderr: Floats = np.sqrt(eased * (1 - eased) / (examples + 4))
    return stderr


def likeliest(posterior: Floats) -> tuple[Ints, Floats]:
    """Each row's label and confidence. A tie goes to the later class: the positive one of two."""
    labels = posterior.shape[1] - 1 - posterior[:, ::-1].argmax(axis=1)
    return labels, posterior.max(axis=1)


def implied_joint_error(labels: Ints, counts: Ints, posterior: Floats, overlap: Floats) -> Floats:
    """The chance that both of a pair are wrong, over the examples that both answered."""
    one_wrong = (chance_wrong(labels, posterior).T * counts) @ (labels >= 0).astype(np.float64)
    both_right = np.zeros_like(overlap)
    for label, chance in enumerate(posterior.T):
        rows = chance > _NEGLIGIBLE**2
        gave = (labels[rows] == label).astype(np.float64)
        both_right += (gave.T * (counts * chance)[rows]) @ gave
    both_wrong = one_wrong + one_wrong.T + both_right - overlap
    joint: Floats = np.clip(both_wrong / np.maximum(overlap, 1), 0, 1)
    return joint


def dependence(error: Floats, joint_error: Floats, overlap: Floats) -> float | None:
    """The mean over pairs of |e_ij / (e_i·e_j) − 1|, unless a rate is 0."""
    met = overlap > 0
    np.fill_diagonal(met, False)
    if not met.any() or error.min() < _NEGLIGIBLE:
        return None
    return float(np.abs(joint_error / (error[:, None] * error) - 1)[met].mean())


def error_correlation(error: Floats, joint_error: Floats) -> Floats:
    spread = np.sqrt(np.maximum(error * (1 - error), _NEGLIGIBLE))
    correlation: Floats = (joint_error - error[:, None] * error) / (spread[:, None] * spread)
    return correlation
