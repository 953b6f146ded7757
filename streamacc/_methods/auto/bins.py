"""Adding confidence bins to a model that was fitted to hard labels."""

import numpy as np

from streamacc._methods.auto.model import TINY, Edges, Tree
from streamacc._methods.auto.symbols import BINS
from streamacc._summaries.cells import Floats

_SWEEPS = 8  # these take nearly all that independent scores have to give
_TRUSTED, _DISTRUSTED = 0.05, 0.15  # the correlation of scores within a class


def with_bins(model: Edges, tree: Tree, counts: Floats, pooled: bool) -> Edges:
    """Extend a model of hard symbols to the binned ones of `tree`.

    The first sweep reads each bin's meaning off the hard posterior, which is safe. Further sweeps
    let the hidden class drift towards whatever moves the scores together, so they count only as
    far as the scores are independent within a class.
    """
    classifiers, symbols, classes = model.outputs.shape
    given = tree.tally([counts[None, :]] * (1 + len(tree.groups)))
    given = given.reshape(classifiers, symbols, BINS, 1) + TINY
    split = model.outputs[:, :, None, :] * given / given.sum(axis=2, keepdims=True)
    models = [model._replace(outputs=split.reshape(classifiers, -1, classes))]
    prior = classes * models[0].flat()  # a few made-up examples, to which bins make no difference
    for _ in range(_SWEEPS):
        beliefs = tree.believe(models[-1])
        expected = tree.expect(models[-1], beliefs, counts)
        models.append(expected.like(expected.flat() + prior).normalised(pooled))
    correlation = _score_correlation(tree, beliefs.posterior * counts)
    trust = np.interp(correlation, (_TRUSTED, _DISTRUSTED), (1, 0))
    first, last = models[1], models[-1]
    return last.like(trust * last.flat() + (1 - trust) * first.flat())


def _score_correlation(tree: Tree, masses: Floats) -> float:
    """The root mean square, over pairs of scorers, of their bins' correlation within a class."""
    bins = np.maximum(tree.symbols, 0) % BINS
    bins = bins[:, bins.any(axis=0)].astype(np.float64)
    scored = bins > 0
    together = np.zeros((bins.shape[1],) * 2)
    for mass in masses:
        surprise = bins - scored * (mass @ bins / (mass @ scored + TINY))
        together += (surprise.T * mass) @ surprise
    variance = together.diagonal() + TINY
    squares = together**2 / np.outer(variance, variance)
    np.fill_diagonal(squares, 0)
    return float(np.sqrt(squares.sum() / max(squares.size - len(squares), 1)))
