"""Fitting the model, and the sampling noise that this adds to the error rates.

The fit is EM on counts, accelerated by SQUAREM (Varadhan and Roland, 2008).
"""

import numpy as np
from scipy.optimize import linear_sum_assignment

from streamacc._methods.auto.model import TINY, Beliefs, Edges, Tree
from streamacc._methods.auto.symbols import Alphabet
from streamacc._methods.posterior import votes
from streamacc._summaries.cells import Floats, Ints

_TOLERANCE = 1e-5  # on the root of each share of the examples, so that rare entries settle too
_MOST_SWEEPS = 400
_LONGEST_LEAP = 5.0  # in the logarithm of any count
_LEAST_NOTICED = 0.25  # the share of a class's examples for which someone gives that class

_MOST_WORK = 2e9  # patterns × parameters²
_MOST_PARAMETERS = 1000


class Fitter:
    """Finds the most probable model of one table of hard symbols."""

    def __init__(self, tree: Tree, counts: Floats, alphabet: Alphabet) -> None:
        self._tree, self._counts, self._pooled = tree, counts, alphabet.pooled
        cast = _votes_in(tree, len(alphabet.classes))
        self._by_vote = _tally_votes(tree, cast, counts)
        self.prior = _made_up(self._by_vote, alphabet)
        self._flat_prior = self.prior.flat()
        self._most_prevalent = ((cast[0] > 0) @ counts + 1) / counts.sum() / _LEAST_NOTICED
        self._tolerance = _TOLERANCE * np.sqrt(counts.sum())

    def fit(self, start: Edges | None) -> tuple[Edges, int, bool]:
        """The model reached from another or from the vote, the sweeps, and whether it settled."""
        # Steps are in log counts, which stay valid.
        if start is None:
            here = np.log(self._by_vote.flat() + self._flat_prior)
        else:
            here, _ = self._sweep_from(start)
        (once, _), sweeps, reach = self._sweep(here), 1, 4.0
        while not (settled := self._settled(here, once)) and sweeps < _MOST_SWEEPS:
            twice, height = self._sweep(once)
            leap, stride = _extrapolated(here, once, twice, reach)
            here, _ = self._sweep(leap)
            once, reached = self._sweep(here)
            sweeps += 3
            if reached < height:
                here, (once, _), reach = twice, self._sweep(twice), max(reach / 4, 1.0)
                sweeps += 1
            elif stride == reach:
                reach *= 4
        tallies = _oriented(self.prior.like(np.exp(once)), self._tree)
        return self._model(tallies), sweeps, settled

    def _sweep(self, logs: Floats) -> tuple[Floats, float]:
        return self._sweep_from(self._model(self.prior.like(np.exp(logs))))

    def _sweep_from(self, model: Edges) -> tuple[Floats, float]:
        """The log counts that a model expects, and its own log posterior."""
        beliefs = self._tree.believe(model)
        expected = self._tree.expect(model, beliefs, self._counts)
        height = self._counts @ beliefs.log_marginal + self._flat_prior @ np.log(model.flat())
        return np.log(expected.flat() + self._flat_prior), float(height)

    def _model(self, tallies: Edges) -> Edges:
        # Uncapped, a class that is hardly ever given would be used to explain the hard examples.
        classes, opinions, outputs = tallies.normalised(self._pooled)
        capped = np.minimum(classes, self._most_prevalent)
        return Edges(capped / capped.sum(), opinions, outputs)

    def _settled(self, before: Floats, after: Floats) -> bool:
        return bool(np.abs(np.exp(after / 2) - np.exp(before / 2)).max() < self._tolerance)


def _extrapolated(here: Floats, once: Floats, twice: Floats, reach: float) -> tuple[Floats, float]:
    """Where two EM steps are heading, and the stride taken to get there."""
    step, bend, weight = once - here, twice - 2 * once + here, np.exp(once / 2)
    stride = float(np.sqrt(step**2 @ weight / (bend**2 @ weight + TINY**2)))
    stride = min(max(stride, 1.0), reach)
    beyond = here + 2 * stride * step + stride**2 * bend - twice
    return twice + beyond.clip(-_LONGEST_LEAP, _LONGEST_LEAP), stride


def _oriented(tallies: Edges, tree: Tree) -> Edges:
    """Name the hidden classes, which fit as well in any order, so that the sources err least."""
    classes = len(tallies.classes)
    agreed = tallies.outputs[tree.alone, :classes].sum(axis=0)
    for group, link in zip(tree.groups, tallies.opinions, strict=True):
        said = tallies.outputs[group, :classes].mean(axis=0)
        agreed += said @ (link / link.sum(axis=1, keepdims=True))
    _, order = linear_sum_assignment(agreed, maximize=True)
    outputs = tallies.outputs.copy()
    outputs[tree.alone] = outputs[tree.alone][:, :, order]
    return Edges(tallies.classes[order], tallies.opinions[:, :, order], outputs)


_RULE_PRECISION = 0.95
_RULE_WEIGHT, _THIN_RULE_WEIGHT = 0.2, 1.0  # made-up firings for each real one


def _votes_in(tree: Tree, classes: int) -> list[Floats]:
    """Each pattern's shares of the overall vote, then of each group's, in which that has a say."""

    def among(voters: Ints) -> Floats:
        return votes(tree.symbols[:, voters], classes).T

    def shares(cast: Floats) -> Floats:
        total: Floats = np.maximum(cast.sum(axis=0), TINY)
        return cast / total

    overall = shares(among(tree.alone) + sum(shares(among(group)) for group in tree.groups))
    return [overall, *(shares(among(group) + overall) for group in tree.groups)]


def _tally_votes(tree: Tree, cast: list[Floats], counts: Floats) -> Edges:
    """The counts on each edge, were the vote the posterior."""
    masses = [shares * counts for shares in cast]
    classes = len(cast[0])
    links = np.array([own @ masses[0].T for own in cast[1:]]).reshape(-1, classes, classes)
    return Edges(masses[0].sum(axis=1), links, tree.tally(masses))


def _made_up(by_vote: Edges, alphabet: Alphabet) -> Edges:
    """One example for each column of each confusion matrix, spread evenly; more for rules.

    Sparse rules overlap too little to check each other, and their topics would pass for classes.
    So there we lean, however large the window, on rules being written to be precise.
    """
    classes = len(by_vote.classes)
    given = by_vote.outputs.sum(axis=2, keepdims=True)
    # A symbol that a classifier never gives would otherwise weigh against rare classes.
    outputs = np.where(given > 0, np.full(classes, 1 / classes), TINY)
    prevalence = np.full(classes, 1 / classes)
    if alphabet.pooled:
        odds = _RULE_PRECISION / (1 - _RULE_PRECISION) * (classes - 1)
        firing = np.where(np.eye(alphabet.size, classes), odds, 1) * (by_vote.classes + TINY)
        weight = _THIN_RULE_WEIGHT if alphabet.thin else _RULE_WEIGHT
        firings = weight * given * alphabet.rules[:, None, None]
        outputs += firings * firing / firing.sum(axis=1, keepdims=True)
        prevalence += by_vote.classes * firings.sum() / given.sum()
    return Edges(prevalence, np.full(by_vote.opinions.shape, 1 / classes), outputs)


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
