"""What we believe before fitting, as counts: the vote to start from, and made-up examples."""

import numpy as np

from streamacc._counts.cells import Floats, Ints
from streamacc._estimators.auto.model import TINY, Edges, Tree
from streamacc._estimators.auto.symbols import Alphabet

_RULE_PRECISION = 0.95
_RULE_WEIGHT = 0.2  # made-up firings for each real one


def votes_in(tree: Tree, classes: int) -> list[Floats]:
    """Each pattern's shares of the overall vote, then of each group's, in which that has a say."""

    def among(voters: Ints) -> Floats:
        chosen = tree.symbols[:, voters]
        return np.stack([(chosen == k).sum(axis=1) for k in range(classes)]).astype(np.float64)

    def shares(votes: Floats) -> Floats:
        total: Floats = np.maximum(votes.sum(axis=0), TINY)
        return votes / total

    overall = shares(among(tree.alone) + sum(shares(among(group)) for group in tree.groups))
    return [overall, *(shares(among(group) + overall) for group in tree.groups)]


def tally_votes(tree: Tree, votes: list[Floats], counts: Floats) -> Edges:
    """The counts on each edge, were the vote the posterior."""
    masses = [shares * counts for shares in votes]
    classes = len(votes[0])
    links = np.array([own @ masses[0].T for own in votes[1:]]).reshape(-1, classes, classes)
    return Edges(masses[0].sum(axis=1), links, tree.tally(masses))


def made_up(by_vote: Edges, alphabet: Alphabet) -> Edges:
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
        firings = _RULE_WEIGHT * given * alphabet.rules[:, None, None]
        outputs += firings * firing / firing.sum(axis=1, keepdims=True)
        prevalence += by_vote.classes * firings.sum() / given.sum()
    return Edges(prevalence, np.full(by_vote.opinions.shape, 1 / classes), outputs)
