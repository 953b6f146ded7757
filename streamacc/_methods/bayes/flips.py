"""The model that `ee`, `cee`, `hcee` and `logic` share: classifiers flip true labels independently.

Classifier j is wrong with chance e_j ~ Beta(PRIOR_WRONG, PRIOR_RIGHT), whatever the true class
and whatever the others say. The source has two classes and no gaps. Here a missing output says
nothing, and a wrong one falls evenly on the other classes that anyone has given in the domain.
"""

from collections.abc import Sequence
from itertools import compress

import numpy as np
from scipy import sparse
from scipy.special import betaln

from streamacc._methods.ragged import Ragged
from streamacc._summaries.cells import Bools, Floats, Ints
from streamacc._summaries.table import Table

# Lopsided, because swapping two classes and turning each e into 1 − e fits the counts as well.
PRIOR_WRONG = 1.0
PRIOR_RIGHT = 10.0


class Flips:
    """Several domains' hard patterns end to end, so that one array operation serves them all.

    A rate is one classifier's error in one domain. Arrays over classes and patterns have the
    classes first, since numpy sums long rows much faster than short ones.
    """

    def __init__(self, tables: Sequence[Table], classes: int) -> None:
        heard = [(table, table.answered > 0) for table in tables]
        labels = [table.labels[:, kept] for table, kept in heard]
        self.classes = classes
        self.classifiers = [tuple(compress(table.classifiers, kept)) for table, kept in heard]
        self.patterns_of, self.domain_of_pattern = _spans([len(table) for table in tables])
        self.rates_of, self.domain_of_rate = _spans([len(names) for names in self.classifiers])
        self.counts = np.concatenate([table.counts for table in tables])
        self.possible = np.column_stack([_possible(given, classes) for given in labels])
        self._first_patterns = np.array([span.start for span in self.patterns_of])
        self._log_wrong_classes = np.log(self.possible.sum(axis=0) - 1)[self.domain_of_rate]
        self._gave = self._indicators(labels)
        self._given_by = self._gave.T
        self.answered: Floats = self._given_by @ np.tile(self.counts, classes)

    def _indicators(self, labels: Sequence[Ints]) -> sparse.csr_array:
        """1 where a classifier gave a class in a pattern: (classes × patterns) × rates."""
        rows, columns = [], []
        for given, patterns, rates in zip(labels, self.patterns_of, self.rates_of, strict=True):
            pattern, classifier = np.nonzero(given >= 0)
            row = given[pattern, classifier] * len(self.counts) + patterns.start + pattern
            rows.append(row.astype(np.int32))
            columns.append((rates.start + classifier).astype(np.int32))
        where = np.concatenate(rows), np.concatenate(columns)
        shape = self.classes * len(self.counts), len(self.domain_of_rate)
        return sparse.csr_array((np.ones(len(where[0])), where), shape)

    def vote(self) -> Floats:
        """Each class's share of each pattern's outputs."""
        votes: Floats = self._gave.sum(axis=1).reshape(self.classes, -1)
        votes /= votes.sum(axis=0)
        return votes

    def log_likelihood(self, error: Floats) -> Floats:
        """log P(pattern | class), up to a constant for each pattern."""
        weight = np.log((1 - error) / error) + self._log_wrong_classes
        support: Floats = self._gave @ weight
        return support.reshape(self.classes, -1)

    def posterior(self, error: Floats, prevalence: Floats) -> Floats:
        """P(class | pattern), given each domain's prevalence: classes × domains, in any scale."""
        with np.errstate(divide="ignore"):
            log_prior = np.log(prevalence).take(self.domain_of_pattern, axis=1)
        return normalised(self.log_likelihood(error) + log_prior)

    def wrong(self, examples: Floats | Ints) -> Floats:
        """The wrong outputs behind each rate, if each pattern has so many examples of a class."""
        right: Floats = self._given_by @ examples.ravel()
        return np.maximum(self.answered - right, 0)

    def class_totals(self, examples: Floats | Ints) -> Floats:
        """Each domain's examples of each class, plus the one that a flat prior adds."""
        totals: Floats = np.add.reduceat(examples, self._first_patterns, axis=1)
        return totals + self.possible


def normalised(log_weights: Floats) -> Floats:
    """Probabilities along the first axis: scipy's softmax, without its cost for each call."""
    weights: Floats = np.exp(log_weights - log_weights.max(axis=0))
    weights /= weights.sum(axis=0)
    return weights


def mean_rate(wrong: Floats, answered: Floats) -> Floats:
    """The posterior mean of a rate, given the true labels."""
    return (PRIOR_WRONG + wrong) / (PRIOR_WRONG + PRIOR_RIGHT + answered)


def rate_variance(wrong: Floats, answered: Floats) -> Floats:
    """The posterior variance of a rate, given the true labels."""
    mean = mean_rate(wrong, answered)
    return mean * (1 - mean) / (PRIOR_WRONG + PRIOR_RIGHT + answered + 1)


def log_marginal(wrong: Floats, right: Floats) -> Floats:
    """log P(so many wrong and right outputs) with their one rate integrated out, + a constant."""
    log_beta: Floats = betaln(PRIOR_WRONG + wrong, PRIOR_RIGHT + right)
    return log_beta


def _possible(labels: Ints, classes: int) -> Bools:
    given = np.bincount(labels[labels >= 0], minlength=classes) > 0
    return given if given.sum() > 1 else np.ones(classes, np.bool_)


def _spans(lengths: Sequence[int]) -> tuple[list[slice], Ints]:
    """For runs of these lengths laid end to end: where each lies, and each place's run."""
    runs = Ragged(lengths)
    return runs.slices, runs.owner
