"""The sampling noise of the error rates, that of the fit included."""

import numpy as np

from streamacc._methods.auto.arrays import TINY
from streamacc._methods.auto.model import Beliefs, Edges, Tree
from streamacc._summaries.cells import Floats, Ints

_MOST_WORK = 2e9  # patterns × parameters²
MOST_PARAMETERS = 1000


def fit_variance(tree: Tree, beliefs: Beliefs, counts: Floats, prior: Edges) -> Floats:
    """Each error rate's variance by the delta method, with a group as one classifier.

    An example moves an error rate directly, and through the parameters that it moves. Past the
    limits above this gives 0, which leaves the binomial variance: so many classifiers or classes
    leave little doubt about the true class.
    """
    posterior = beliefs.posterior
    domains, classes, patterns = posterior.shape
    speakers = [*tree.alone, *(group[0] for group in tree.groups)]
    parameters = len(speakers) * tree.width * classes
    affordable = (counts > 0).sum(axis=2) * parameters**2 <= _MOST_WORK
    if parameters > MOST_PARAMETERS or not affordable.any():
        return np.zeros(tree.symbols.shape[:2])
    symbols, mass = _source_symbols(tree, beliefs), posterior * counts
    examples, width = counts.sum(axis=2, keepdims=True), int(symbols.max()) + 1
    surprise = _surprise(symbols, width, mass, tree.pooled)
    scores = (posterior[:, :, None] * surprise).reshape(domains, -1, patterns)
    scores -= scores @ counts.mT / examples
    information = (scores * counts) @ scores.mT
    made_up = prior.outputs[:, speakers, :width].reshape(domains, -1, classes)
    ridge = np.concatenate((made_up, prior.classes[:, None]), axis=1).mT + 1e-9 * examples
    information.reshape(domains, -1)[:, :: scores.shape[1] + 1] += ridge.reshape(domains, -1)

    gave = tree.symbols[:, None] == np.arange(classes)[:, None, None]
    spoke = gave.any(axis=1)
    answered = np.maximum(spoke @ counts.mT, 1)
    right = (gave * posterior[:, :, None]).sum(axis=1)
    pull = (gave - right[:, None]) * mass[:, :, None]
    slope = (surprise @ pull.mT).reshape(domains, scores.shape[1], -1)
    direct = right - spoke * (right @ counts.mT / answered)
    influence = direct + np.linalg.solve(information, slope).mT @ scores
    variance: Floats = np.vecdot((influence / answered) ** 2, counts) * affordable
    return variance


def _source_symbols(tree: Tree, beliefs: Beliefs) -> Ints:
    opinions = [
        np.where((tree.symbols[:, group] >= 0).any(axis=1), opinion.argmax(axis=1), -1)[:, None]
        for group, opinion in zip(tree.groups, beliefs.opinions, strict=True)
    ]
    return np.concatenate((tree.symbols[:, tree.alone], *opinions), axis=1)


def _surprise(symbols: Ints, width: int, mass: Floats, pooled: bool) -> Floats:
    """The gradient of log P(pattern, class) in that class's logits: classes × logits × patterns.

    The last logit is that of the class's prevalence, up to a constant.
    """
    domains, classes, patterns = mass.shape
    given = (symbols[:, :, None] == np.arange(width)[:, None]).astype(np.float64)
    draws = np.broadcast_to(given.sum(axis=(1, 2) if pooled else 2, keepdims=True), given.shape)
    given, draws = given.reshape(domains, -1, patterns), draws.reshape(domains, -1, patterns)
    rates = mass @ given.mT / (mass @ draws.mT + TINY)
    surprise = np.ones((domains, classes, given.shape[1] + 1, patterns))
    surprise[:, :, :-1] = given[:, None] - draws[:, None] * rates[:, :, :, None]
    return surprise
