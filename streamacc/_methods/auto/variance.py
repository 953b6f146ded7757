"""The sampling noise of the error rates, that of the fit included."""

import numpy as np

from streamacc._methods.auto.arrays import TINY, Symbols
from streamacc._methods.auto.model import Beliefs, Edges, Tree
from streamacc._summaries.cells import Floats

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
    # Whatever is said of a pattern is weighted by the root of its count, so that the product of
    # two such arrays is a sum over examples.
    symbols, root = _source_symbols(tree, beliefs), np.sqrt(counts)
    examples, width = counts.sum(axis=2, keepdims=True), int(symbols.max()) + 1
    by_class = _surprise(symbols, width, posterior * counts, tree.pooled)
    by_class *= (posterior * root)[:, :, None]
    scores = by_class.reshape(domains, -1, patterns)
    mean = scores @ root.mT / examples
    information = scores @ scores.mT
    information -= examples * mean * mean.mT
    made_up = prior.outputs[:, speakers, :width].reshape(domains, -1, classes)
    ridge = np.concatenate((made_up, prior.classes[:, None]), axis=1).mT + 1e-9 * examples
    information.reshape(domains, -1)[:, :: scores.shape[1] + 1] += ridge.reshape(domains, -1)

    gave = (tree.symbols[:, None] == np.arange(classes)[:, None, None]) * root[:, None]
    spoke, right = gave.sum(axis=1), np.einsum("dknp,dkp->dnp", gave, posterior)
    answered = np.maximum(spoke @ root.mT, 1)
    slope = (by_class @ (gave - right[:, None]).mT).reshape(domains, scores.shape[1], -1)
    response = np.linalg.solve(information, slope).mT
    direct = right - spoke * (right @ root.mT / answered)
    influence = (direct + response @ scores - response @ mean * root) / answered
    variance: Floats = np.vecdot(influence, influence) * affordable
    return variance


def _source_symbols(tree: Tree, beliefs: Beliefs) -> Symbols:
    opinions = [
        np.where((tree.symbols[:, group] >= 0).any(axis=1), opinion.argmax(axis=1), -1)[:, None]
        for group, opinion in zip(tree.groups, beliefs.opinions, strict=True)
    ]
    return np.concatenate((tree.symbols[:, tree.alone], *opinions), axis=1)


def _surprise(symbols: Symbols, width: int, mass: Floats, pooled: bool) -> Floats:
    """The gradient of log P(pattern, class) in that class's logits: classes × logits × patterns.

    The last logit is that of the class's prevalence, up to a constant.
    """
    (domains, sources, patterns), classes = symbols.shape, mass.shape[1]
    given = (symbols[:, :, None] == np.arange(width)[:, None]).astype(np.float64)
    draws = given.sum(axis=(1, 2) if pooled else 2, keepdims=True)
    by_class = mass[:, :, None, None]
    given, draws = given[:, None], draws[:, None]
    rates = np.vecdot(given, by_class) / (np.vecdot(draws, by_class) + TINY)
    surprise = np.empty((domains, classes, sources * width + 1, patterns))
    of_outputs = surprise[:, :, :-1].reshape(domains, classes, sources, width, patterns)
    np.multiply(draws, rates[..., None], out=of_outputs)  # in place, since this array is large
    np.subtract(given, of_outputs, out=of_outputs)
    surprise[:, :, -1] = 1
    return surprise
