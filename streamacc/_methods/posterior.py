"""What follows from a posterior over each pattern's class: errors, and each example's label."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streamacc._summaries.cells import NO_OUTPUT, Cells, Floats, Ints, labels_of, without_bins
from streamacc._summaries.table import Table, aligned

_NEGLIGIBLE = 1e-6  # a chance that stands for 0

_FLOOR = 1e-4  # no classifier and no class is taken to be certain


def votes(labels: Ints, classes: int, weights: Floats | None = None) -> Floats:
    """How many classifiers gave each class, or how much weight: rows × classes."""
    each = np.ones(labels.shape[-1]) if weights is None else weights
    return np.stack([(labels == label) @ each for label in range(classes)], axis=-1)


def vote_shares(labels: Ints, classes: int) -> Floats:
    """Each class's share of each row's outputs: the posterior when there is no solution."""
    cast = votes(labels, classes)
    shares: Floats = cast / np.maximum(cast.sum(axis=1, keepdims=True), 1)
    return shares


def column_softmax(logs: Floats) -> tuple[Floats, Floats]:
    """Softmax and log-sum-exp down each column, at a tenth of the cost of scipy's two calls."""
    top = logs.max(axis=-2, keepdims=True)
    shares = np.exp(logs - top)
    total = shares.sum(axis=-2, keepdims=True)
    return shares / total, (top + np.log(total))[..., 0, :]


def chance_wrong(labels: Ints, posterior: Floats) -> Floats:
    """The chance that each output is wrong, and 0 where there is none: patterns × classifiers."""
    return np.where(labels >= 0, 1 - of_outputs(labels, posterior), 0.0)


def of_outputs(labels: Ints, by_class: Floats) -> Floats:
    """Each pattern's value for the class that each classifier gave, and any for no output."""
    firsts = np.arange(0, by_class.size, by_class.shape[-1]).reshape(*by_class.shape[:-1], 1)
    return by_class.take(firsts + np.maximum(labels, 0))


def implied_error(table: Table, posterior: Floats) -> Floats:
    """Each classifier's expected error over what it answered; 0 if it answered nothing."""
    error: Floats = table.counts @ chance_wrong(table.labels, posterior)
    return error / np.maximum(table.answered, 1)


def binomial_stderr(rate: Floats, examples: Ints | Floats) -> Floats:
    """Agresti and Coull's: two made-up errors in four examples keep it from 0 at a rate of 0."""
    eased = (rate * examples + 2) / (examples + 4)
    return np.sqrt(eased * (1 - eased) / (examples + 4))


def likeliest(posterior: Floats) -> tuple[Ints, Floats]:
    """Each row's label and confidence. A tie goes to the later class: the positive one of two."""
    labels = posterior.shape[1] - 1 - posterior[:, ::-1].argmax(axis=1)
    return labels, posterior.max(axis=1)


def implied_joint_error(
    labels: Ints, counts: Ints | Floats, posterior: Floats, overlap: Floats
) -> Floats:
    """The chance that both of a pair are wrong, over the examples that both answered.

    This and the next two also take stacks of tables.
    """
    weighted = chance_wrong(labels, posterior) * counts[..., None]
    one_wrong = weighted.mT @ (labels >= 0).astype(np.float64)
    both_right = np.zeros_like(overlap)
    for label, chance in enumerate(np.moveaxis(posterior, -1, 0)):
        rows = (chance > _NEGLIGIBLE**2).reshape(-1, chance.shape[-1]).any(axis=0)
        gave = (labels[..., rows, :] == label).astype(np.float64)
        both_right += (gave * (counts * chance)[..., rows, None]).mT @ gave
    both_wrong = one_wrong + one_wrong.mT + both_right - overlap
    return np.clip(both_wrong / np.maximum(overlap, 1), 0, 1)


def dependence(error: Floats, joint_error: Floats, overlap: Floats) -> Floats:
    """The mean over pairs of |e_ij / (e_i·e_j) − 1|; NaN if a rate is 0, or no two have met."""
    met = (overlap > 0) & ~np.eye(error.shape[-1], dtype=np.bool_)
    rates = np.where(error < _NEGLIGIBLE, np.nan, error)
    gaps = np.abs(joint_error / (rates[..., None] * rates[..., None, :]) - 1)
    pairs = met.sum(axis=(-2, -1))
    mean: Floats = (gaps * met).sum(axis=(-2, -1)) / np.where(pairs > 0, pairs, np.nan)
    return mean


def error_correlation(error: Floats, joint_error: Floats) -> Floats:
    spread: Floats = np.sqrt(np.maximum(error * (1 - error), _NEGLIGIBLE))
    excess = joint_error - error[..., None] * error[..., None, :]
    return excess / (spread[..., None] * spread[..., None, :])


@dataclass(frozen=True, eq=False)
class Labeller:
    """Combines an example's outputs into one label, by a solution that may never have seen them.

    A pattern that was in the window gets the method's own posterior. Any other gets naive Bayes,
    fitted to those posteriors, so that every method labels every example in the same way.
    """

    table: Table
    known: Floats  # the posterior of each of the table's patterns
    prevalence: Floats
    error: Floats

    @classmethod
    def fit(cls, table: Table, posterior: Floats, most_patterns: int | None = None) -> "Labeller":
        """Keep the commonest `most_patterns` exactly."""
        prevalence = table.counts @ posterior / table.examples
        chance = 1 - 1 / posterior.shape[1]
        error = np.where(table.answered > 0, implied_error(table, posterior), chance)
        kept: slice | Ints = slice(None)
        if most_patterns is not None:
            kept = np.sort(np.argsort(-table.counts, kind="stable")[:most_patterns])
        common = Table(table.classifiers, table.cells[kept], table.counts[kept])
        return cls(common, posterior[kept], prevalence, error)

    @classmethod
    def pooled(cls, table: Table, posterior: Floats, coarser: Cells) -> "Labeller":
        """For the table's rows written more coarsely: each gets the mean of those behind it."""
        merged = Table.of(table.classifiers, coarser, table.counts)
        mass = np.zeros((len(merged), posterior.shape[1]))
        np.add.at(mass, merged.rows_of(coarser), posterior * table.counts[:, None])
        return cls.fit(merged, mass / merged.counts[:, None])

    def posterior(self, classifiers: Sequence[str], cells: Cells) -> Floats:
        """P(class | outputs) for each row of cells."""
        cells = aligned(classifiers, cells, self.table.classifiers, NO_OUTPUT)
        rows = self.table.rows_of(cells)
        if (rows >= 0).all():
            return self.known.take(rows, axis=0)
        # The window may have dropped its bins.
        rows = np.where(rows < 0, self.table.rows_of(without_bins(cells)), rows)
        posterior = np.empty((len(cells), len(self.prevalence)))
        posterior[rows >= 0] = self.known[rows[rows >= 0]]
        posterior[rows < 0] = self._naive_bayes(cells[rows < 0])
        return posterior

    def _naive_bayes(self, cells: Cells) -> Floats:
        classes = len(self.prevalence)
        error = np.clip(self.error, _FLOOR, 1 - _FLOOR)
        weight = np.log((1 - error) * (classes - 1) / error)
        support = votes(labels_of(cells), classes, weight)
        return column_softmax((support + np.log(self.prevalence + _FLOOR)).T)[0].T
