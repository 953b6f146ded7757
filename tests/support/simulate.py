"""Seeded classifiers with known error rates.

    sample = simulate([0.1, 0.2, 0.3], examples=5000, seed=1)
    sample.problem, sample.table, sample.truth, sample.true_errors()

Classifiers are named c00, c01, ... in the order given, which is also the table's order.
"""

import numpy as np

from benchmarks.datasets import Labelled
from streamacc._summaries.cells import cells_of, labels_of
from streamacc._summaries.table import Table


def names(count):
    return tuple(f"c{i:0{max(2, len(str(count - 1)))}}" for i in range(count))


def simulate(
    errors,
    examples=20_000,
    *,
    seed=0,
    classes=2,
    prevalence=None,
    coverage=1.0,
    shared=0.0,
    truth=None,
    domain="simulated",
):
    """Classifiers that err at the given rates, whatever the true class.

    `prevalence` is the share of class 1 in a binary domain; classes are even without it.
    `coverage` is each classifier's chance of answering. `shared` is its chance of using a draw
    common to all, which makes errors coincide and leaves their rates alone. Both take one number
    for all classifiers or one for each.
    """
    rng = np.random.default_rng(seed)
    shape = (examples, len(errors))
    shares = None if prevalence is None else [1 - prevalence, prevalence]
    truth = rng.choice(classes, examples, p=shares) if truth is None else truth
    draws = np.where(rng.random(shape) < shared, rng.random((examples, 1)), rng.random(shape))
    slips = (draws < np.asarray(errors)) * rng.integers(1, classes, shape)
    labels = np.where(rng.random(shape) < coverage, (truth[:, None] + slips) % classes, -1)
    return Labelled(domain, names(len(errors)), cells_of(labels), truth, classes)


def with_classifier(sample, name, labels):
    """The sample with one more classifier. `labels` is one class or one a row; -1 is no output."""
    column = cells_of(np.broadcast_to(labels, len(sample.truth)).astype(np.int64))
    classifiers = (*sample.classifiers, name)
    cells = np.column_stack([sample.cells, column])[:, np.argsort(classifiers)]
    return Labelled(sample.name, tuple(sorted(classifiers)), cells, sample.truth, sample.classes)


def with_copy(sample, original, name, flipped=0.0, seed=0):
    """The sample with a copy of one classifier, a share of whose outputs are changed."""
    labels = labels_of(sample.cells[:, sample.classifiers.index(original)])
    flips = np.random.default_rng([seed, *name.encode()]).random(len(labels)) < flipped
    changed = np.where(labels < 0, -1, (labels + flips) % sample.classes)
    return with_classifier(sample, name, changed)


def table_of(counts):
    """A table from patterns written out, such as {"10-": 5}, where - is no output."""
    labels = np.array([[-1 if mark == "-" else int(mark) for mark in row] for row in counts])
    cells = cells_of(labels)
    return Table.of(names(labels.shape[1]), cells, np.array(list(counts.values()), np.int64))
