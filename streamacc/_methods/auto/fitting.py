"""Fitting the model, by EM on counts, accelerated by SQUAREM (Varadhan and Roland, 2008).

Each domain takes strides of its own, and leaves the batch when it has settled.
"""

from collections.abc import Mapping
from itertools import permutations
from typing import NamedTuple

import numpy as np

from streamacc._methods.auto.arrays import TINY, shares, votes
from streamacc._methods.auto.model import Beliefs, Edges, Tree
from streamacc._methods.auto.symbols import Alphabet
from streamacc._summaries.cells import Bools, Floats, Ints

_TOLERANCE = 1e-5  # on the root of each share of the examples, so that rare entries settle too
_MOST_SWEEPS = 400
_LONGEST_LEAP = 5.0  # in the logarithm of any count
_LEAST_NOTICED = 0.25  # the share of a class's examples for which someone gives that class
_FEW_CLASSES = 5  # whose every order can be tried


class Fit(NamedTuple):
    model: Edges
    prior: Edges
    sweeps: Ints
    settled: Bools


def fit(tree: Tree, counts: Floats, alphabet: Alphabet, starts: Mapping[int, Floats]) -> Fit:
    """Each domain's most probable model, reached from the vote unless `starts` has a flat model."""
    cast = _votes_in(tree, len(alphabet.classes))
    by_vote = _tally_votes(tree, cast, counts)
    prior, examples = _made_up(by_vote, alphabet), counts.sum(axis=2)
    most_prevalent = (np.vecdot(cast[0] > 0, counts) + 1) / examples / _LEAST_NOTICED
    em = _EM(tree, counts, prior, prior.flat(), most_prevalent, _TOLERANCE * np.sqrt(examples))

    here = np.log(by_vote.flat() + em.prior)
    if warm := list(starts):
        models = np.ones_like(here)
        models[warm] = list(starts.values())
        last = prior.like(models)
        here[warm] = em.expected(last, tree.believe(last))[warm]
    logs, sweeps, settled = _climb(em, here)
    return Fit(em.model(_oriented(prior.like(np.exp(logs)), tree)), prior, sweeps, settled)


class _EM(NamedTuple):
    """Steps are in flat log counts, which stay valid however far they are extrapolated."""

    tree: Tree
    counts: Floats
    shape: Edges
    prior: Floats
    most_prevalent: Floats
    tolerance: Floats

    def only(self, domains: Ints) -> "_EM":
        own = (array[domains] for array in (self.prior, self.most_prevalent, self.tolerance))
        return _EM(self.tree.only(domains), self.counts[domains], self.shape, *own)

    def sweep(self, logs: Floats) -> Floats:
        model = self.model(self.shape.like(np.exp(logs)))
        return self.expected(model, self.tree.believe(model))

    def sweep_with_height(self, logs: Floats) -> tuple[Floats, Floats]:
        """The height is the log posterior of the model that the sweep starts from."""
        model = self.model(self.shape.like(np.exp(logs)))
        beliefs = self.tree.believe(model)
        height = np.vecdot(self.counts[:, 0], beliefs.log_marginal())
        return self.expected(model, beliefs), height + np.vecdot(self.prior, np.log(model.flat()))

    def expected(self, model: Edges, beliefs: Beliefs) -> Floats:
        return np.log(self.tree.expect(model, beliefs, self.counts).flat() + self.prior)

    def model(self, tallies: Edges) -> Edges:
        # Uncapped, a class that is hardly ever given would be used to explain the hard examples.
        classes, opinions, outputs = tallies.normalised(self.tree.pooled)
        capped = np.minimum(classes, self.most_prevalent)
        return Edges(capped / capped.sum(axis=1, keepdims=True), opinions, outputs)

    def settled(self, before: Floats, after: Floats) -> Bools:
        moved: Floats = np.abs(np.exp(after / 2) - np.exp(before / 2)).max(axis=1)
        return moved < self.tolerance[:, 0]


def _climb(em: _EM, here: Floats) -> tuple[Floats, Ints, Bools]:
    """Where each domain ends, after how many sweeps, and whether it settled there."""
    once = em.sweep(here)
    ends, sweeps, settled = once.copy(), np.ones(len(here), np.int64), em.settled(here, once)
    climbing, reach = np.arange(len(here)), np.full((len(here), 1), 4.0)
    while len(left := (~settled & (sweeps < _MOST_SWEEPS))[climbing].nonzero()[0]):
        if len(left) < len(climbing):
            em, climbing = em.only(left), climbing[left]
            here, once, reach = here[left], once[left], reach[left]
        twice, height = em.sweep_with_height(once)
        leap, stride = _extrapolated(here, once, twice, reach)
        here = em.sweep(leap)
        once, reached = em.sweep_with_height(here)
        further = np.where(stride == reach, 4 * reach, reach)
        if (fell := reached < height).any():
            here[fell], once[fell] = twice[fell], em.sweep(twice)[fell]
            further[fell] = np.maximum(reach[fell] / 4, 1)
        ends[climbing], settled[climbing], reach = once, em.settled(here, once), further
        sweeps[climbing] += 3 + fell
    return ends, sweeps, settled


def _extrapolated(
    here: Floats, once: Floats, twice: Floats, reach: Floats
) -> tuple[Floats, Floats]:
    """Where two EM steps are heading, and the stride taken to get there."""
    step, bend, weight = once - here, twice - 2 * once + here, np.exp(once / 2)
    stride = np.sqrt(np.vecdot(step**2, weight) / (np.vecdot(bend**2, weight) + TINY**2))
    stride = stride[:, None].clip(1, reach)
    beyond = here + 2 * stride * step + stride**2 * bend - twice
    return twice + beyond.clip(-_LONGEST_LEAP, _LONGEST_LEAP), stride


def _oriented(tallies: Edges, tree: Tree) -> Edges:
    """Name the hidden classes, which fit as well in any order, so that the sources err least."""
    classes = tallies.classes.shape[1]
    agreed = tallies.outputs[:, tree.alone, :classes].sum(axis=1)
    for group, link in zip(tree.groups, tallies.opinions.swapaxes(0, 1), strict=True):
        said = tallies.outputs[:, group, :classes].mean(axis=1)
        agreed += said @ (link / link.sum(axis=2, keepdims=True))
    orders = _best_orders(agreed)
    named = Edges(*(edges.copy() for edges in tallies))
    for domain in (orders != np.arange(classes)).any(axis=1).nonzero()[0]:
        prevalence, opinions, outputs = (edges[domain] for edges in named)
        order = orders[domain]
        prevalence[:], opinions[:] = prevalence[order], opinions[:, :, order]
        outputs[tree.alone] = outputs[tree.alone][:, :, order]
    return named


def _best_orders(agreed: Floats) -> Ints:
    """For each matrix, the order of its columns that gives the largest trace."""
    classes = range(agreed.shape[1])
    if len(classes) <= _FEW_CLASSES:
        orders = np.array(list(permutations(classes)))
        best: Ints = orders[agreed[:, classes, orders].sum(axis=2).argmax(axis=1)]
        return best
    from scipy.optimize import linear_sum_assignment  # slow to import

    return np.array([linear_sum_assignment(matrix, maximize=True)[1] for matrix in agreed])


_RULE_PRECISION = 0.95
_RULE_WEIGHT, _THIN_RULE_WEIGHT = 0.2, 1.0  # made-up firings for each real one


def _votes_in(tree: Tree, classes: int) -> list[Floats]:
    """Each pattern's shares of the overall vote, then of each group's, in which that has a say."""
    alone, *groups = (
        votes(tree.symbols[:, nodes], classes) for nodes in (tree.alone, *tree.groups)
    )
    overall = shares(alone + sum(map(shares, groups)))
    return [overall, *(shares(group + overall) for group in groups)]


def _tally_votes(tree: Tree, cast: list[Floats], counts: Floats) -> Edges:
    """The counts on each edge, were the vote the posterior."""
    masses = [own * counts for own in cast]
    links = np.stack(cast, axis=1)[:, 1:] @ masses[0].mT[:, None]
    return Edges(masses[0].sum(axis=2), links, tree.tally(masses))


def _made_up(by_vote: Edges, alphabet: Alphabet) -> Edges:
    """One example for each column of each confusion matrix, spread evenly; more for rules.

    Sparse rules overlap too little to check each other, and their topics would pass for classes.
    So there we lean, however large the window, on rules being written to be precise.
    """
    classes = len(alphabet.classes)
    given = by_vote.outputs.sum(axis=3, keepdims=True)
    # A symbol that a classifier never gives would otherwise weigh against rare classes.
    outputs = np.where(given > 0, np.full(classes, 1 / classes), TINY)
    prevalence = np.full(by_vote.classes.shape, 1 / classes)
    if alphabet.pooled.any():
        odds = _RULE_PRECISION / (1 - _RULE_PRECISION) * (classes - 1)
        firing = np.where(np.eye(alphabet.size, classes), odds, 1) * (
            by_vote.classes[:, None] + TINY
        )
        weight = np.where(alphabet.thin, _THIN_RULE_WEIGHT, _RULE_WEIGHT) * alphabet.pooled
        firings = given * (weight[:, None] * alphabet.rules)[:, :, None, None]
        outputs += firings * (firing / firing.sum(axis=2, keepdims=True))[:, None]
        prevalence += by_vote.classes * firings.sum(axis=(1, 2)) / given.sum(axis=(1, 2))
    return Edges(prevalence, np.full(by_vote.opinions.shape, 1 / classes), outputs)
