"""The sampling noise of the error rates, with that of the fitted model included."""

import numpy as np

from streamacc._methods.auto.model import TINY, Beliefs, Edges, Tree
from streamacc._summaries.cells import Floats, Ints

_MOST_WORK = 2e9  # patterns × parameters²
_MOST_PARAMETERS = 1000


def fit_variance(
    tree: Tree, beliefs: Beliefs, counts: Floats, prior: Edges, pooled: bool
) -> Floats:
    """Each error rate's variance by the delta method, with a group as one classifier.

    An example moves an error rate directly, and through the parameters that it moves. Past the
    limits above this gives 0, which leaves the binomial variance: so many classifiers or classes
    leave little doubt about the true class.
    """
    posterior, classes = beliefs.posterior, len(beliefs.posterior)
    parameters = (len(tree.alone) + len(tree.groups)) * tree.width * classes
    if parameters > _MOST_PARAMETERS or len(counts) * parameters**2 > _MOST_WORK:
        return np.zeros(tree.symbols.shape[1])
    surprise = _surprise(_source_symbols(tree, beliefs), tree.width, posterior * counts, pooled)
    speakers = [*tree.alone, *(group[0] for group in tree.groups)]
    ridge = np.column_stack((prior.outputs[speakers].reshape(-1, classes).T, prior.classes))
    scores = np.concatenate(posterior[:, :, None] * surprise, axis=1)
    scores -= counts @ scores / counts.sum()
    information = (scores.T * counts) @ scores + np.diag(ridge.ravel() + 1e-9 * counts.sum())

    gave = tree.symbols == np.arange(classes)[:, None, None]
    spoke = gave.any(axis=0)
    answered = np.maximum(counts @ spoke, 1)
    right = (gave * posterior[:, :, None]).sum(axis=0)
    pull = (gave - right) * (posterior * counts)[:, :, None]
    slope = np.concatenate(surprise.transpose(0, 2, 1) @ pull)
    direct = right - spoke * (counts @ right / answered)
    influence = direct + scores @ np.linalg.solve(information, slope)
    variance: Floats = counts @ influence**2 / answered**2
    return variance


def _source_symbols(tree: Tree, beliefs: Beliefs) -> Ints:
    opinions = [
        np.where((tree.symbols[:, group] >= 0).any(axis=1), opinion.argmax(axis=0), -1)
        for group, opinion in zip(tree.groups, beliefs.opinions, strict=True)
    ]
    return np.column_stack((tree.symbols[:, tree.alone], *opinions))


def _surprise(symbols: Ints, width: int, mass: Floats, pooled: bool) -> Floats:
    """The gradient of log P(pattern, class) in that class's logits: classes × patterns × logits.

    The last logit is that of the class's prevalence, up to a constant.
    """
    given = (symbols[:, :, None] == np.arange(width)).astype(np.float64)
    draws = np.broadcast_to(given.sum(axis=(1, 2) if pooled else 2, keepdims=True), given.shape)
    given, draws = given.reshape(len(given), -1), draws.reshape(len(given), -1)
    rates = mass @ given / (mass @ draws + TINY)
    surprise = np.ones((len(mass), len(given), given.shape[1] + 1))
    surprise[:, :, :-1] = given - draws * rates[:, None, :]
    return surprise
