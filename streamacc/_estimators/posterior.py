"""What follows from a posterior over each pattern's true class."""

import numpy as np

from streamacc._counts.cells import Floats, Ints
from streamacc._counts.table import Table


def chance_wrong(labels: Ints, posterior: Floats) -> Floats:
    """The chance that each output is wrong, and 0 where there is none: patterns × classifiers."""
    right = np.take_along_axis(posterior, np.maximum(labels, 0), axis=1)
    return np.where(labels >= 0, 1 - right, 0.0)


def implied_error(table: Table, posterior: Floats) -> Floats:
    """Each classifier's expected error over what it answered; 0 if it answered nothing."""
    error: Floats = table.counts @ chance_wrong(table.labels, posterior)
    return error / np.maximum(table.answered, 1)


def binomial_stderr(rate: Floats, examples: Ints) -> Floats:
    stderr: Floats = np.sqrt(rate * (1 - rate) / examples)
    return stderr


def likeliest(posterior: Floats) -> tuple[Ints, Floats]:
    """Each row's label and confidence. A tie goes to the later class: the positive one of two."""
    labels = posterior.shape[1] - 1 - posterior[:, ::-1].argmax(axis=1)
    return labels, posterior.max(axis=1)
