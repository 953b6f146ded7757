"""From a fitted model to each pattern's likelihood, and so to its posterior.

Two things are added to a model that was fitted to hard outputs. One is the confidence bins. The
other is what the way in which a group splits says of the class, beyond the group's opinion. In the
tree, members know the class only through their shared opinion. Loosely related members also know
some of it on their own, so each split that a group often shows earns a correction.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from streamacc._methods.auto.model import TINY, Beliefs, Edges, Tree
from streamacc._methods.auto.symbols import BINS, Alphabet
from streamacc._methods.posterior import column_softmax
from streamacc._summaries.cells import Cells, Floats, Ints, without_bins
from streamacc._summaries.table import Table, thinned

_SPLIT_SWEEPS = 8
_MADE_UP = 10  # examples of each split that bear the tree out, so that a rare one stays as it is

_BALANCING_ROUNDS = 30
_MOST_WORK = 10_000_000  # patterns × classifiers × classes, in one sweep
_MOST_PATTERNS = 50_000
_FEWEST_PATTERNS = 2_000

_BIN_SWEEPS = 8  # these take nearly all that independent scores have to give
_TRUSTED, _DISTRUSTED = 0.05, 0.15  # the correlation of scores within a class


@dataclass(frozen=True, eq=False)
class _SplitCorrection:
    members: Ints
    splits: Table
    logs: Floats  # classes × splits, then a 0 for any other split

    def logs_of(self, cells: Cells) -> Floats:
        return self.logs[:, self.splits.rows_of(without_bins(cells[:, self.members]))]


def corrections(
    table: Table, groups: list[Ints], beliefs: Beliefs, prevalence: Floats
) -> list[_SplitCorrection]:
    """Go on with EM from the tree's fit to a hard table, with each group's splits set free."""
    if not groups:
        return []
    splits = [table.select([table.classifiers[member] for member in group]) for group in groups]
    rows = [own.rows_of(table.cells[:, group]) for own, group in zip(splits, groups, strict=True)]
    by_tree = [
        _by_split(row, message * prevalence[:, None] / (prevalence @ message) * table.counts)
        for row, message in zip(rows, beliefs.messages, strict=True)
    ]
    posterior, uncorrected = beliefs.posterior, beliefs.log_likelihood + np.log(prevalence)[:, None]
    for _ in range(_SPLIT_SWEEPS):
        mass = posterior * table.counts
        mass *= (prevalence * table.examples / (mass.sum(axis=1) + TINY))[:, None]
        logs = [_log_ratio(_by_split(row, mass), e) for row, e in zip(rows, by_tree, strict=True)]
        added = sum(log[:, row] for log, row in zip(logs, rows, strict=True))
        posterior, _ = column_softmax(uncorrected + added)
    return list(map(_SplitCorrection, groups, splits, logs))


def _by_split(rows: Ints, mass: Floats) -> Floats:
    """Sum the patterns of each split. Row -1, on which the whole group is silent, is left out."""
    return np.array([np.bincount(rows + 1, own)[1:] for own in mass], np.float64) + TINY


def _log_ratio(observed: Floats, expected: Floats) -> Floats:
    made_up = _MADE_UP * expected / expected.sum(axis=0)
    logs = np.log((observed + made_up) / (expected + made_up))
    return np.column_stack((logs, np.zeros(len(logs))))


@dataclass(frozen=True, eq=False)
class Likelihoods:
    """How likely a model finds each pattern of a table, under each class."""

    table: Table
    logs: Floats
    prevalence: Floats
    classes: Ints  # which of the domain's classes the model's are

    @classmethod
    def of(cls, table: Table, model: Edges, alphabet: Alphabet, groups: list[Ints]) -> Self:
        """Apply a model of hard symbols to a table of any size, with its bins if it has any."""
        at_once, binned = patterns_at_once(table, len(alphabet.classes)), table.scorers > 0
        if binned:
            sample = thinned(table, at_once)
            tree = alphabet.tree(sample.cells, groups, binned)
            model = _with_bins(model, tree, sample.counts.astype(np.float64), alphabet.pooled)
        parts = (table.cells[first : first + at_once] for first in range(0, len(table), at_once))
        logs = [alphabet.tree(p, groups, binned).believe(model).log_likelihood for p in parts]
        return cls(table, np.concatenate(logs, axis=1), model.classes, alphabet.classes)

    def corrected(self, corrections: list[_SplitCorrection]) -> Self:
        added = sum(correction.logs_of(self.table.cells) for correction in corrections)
        return replace(self, logs=self.logs + added)

    @cached_property
    def untempered(self) -> Floats:
        """The posterior, as the model's classes × patterns."""
        return column_softmax(self.logs + np.log(self.prevalence)[:, None])[0]

    def posterior(self, temperature: float, classes: int) -> Floats:
        """Patterns × the domain's classes, with the log-likelihood divided by the temperature."""
        known = self.untempered
        if temperature > 1:
            softened, _ = column_softmax(self.logs / temperature + np.log(self.prevalence)[:, None])
            known = _balanced(softened, known, self.table.counts.astype(np.float64))
        posterior = np.zeros((len(self.table), classes))
        posterior[:, self.classes] = known.T
        return posterior


def _balanced(softened: Floats, original: Floats, counts: Floats) -> Floats:
    """Give each class back its share of the examples, which softening hands to the commonest."""
    wanted = original @ counts + TINY
    scale = np.ones(len(wanted))
    for _ in range(_BALANCING_ROUNDS):
        scale = wanted / (softened @ (counts / (scale @ softened)) + TINY)
    return softened * scale[:, None] / (scale @ softened)


def patterns_at_once(table: Table, classes: int) -> int:
    affordable = _MOST_WORK // (len(table.classifiers) * classes)
    return min(max(affordable, _FEWEST_PATTERNS), _MOST_PATTERNS)


def _with_bins(model: Edges, tree: Tree, counts: Floats, pooled: bool) -> Edges:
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
    for _ in range(_BIN_SWEEPS):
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
