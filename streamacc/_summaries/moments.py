"""The summary of real values: for each pair of predictors, the moments of the gap between them.

A gap is taken before anything is squared, and its powers are summed about its own mean. So no
digits are lost to an offset, whether all the predictors have it or only one. Summaries merge by
the formulas of Pébay (Sandia report 2008-6212), and are never subtracted.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from streamacc._summaries.cells import Floats, pairs_among

MOST_PREDICTORS = 100  # so that a summary fits in one Kafka record
TERMS = 5
_GAPS_AT_ONCE = 2**18


@dataclass(frozen=True, eq=False, slots=True)
class Moments:
    """Entry i, j is of x_i − x_j, over the examples that both answered. Entry i, i is of x_i."""

    classifiers: tuple[str, ...]  # sorted
    terms: Floats  # the count, the mean, and the sums of 2nd, 3rd and 4th powers about the mean

    @classmethod
    def of(
        cls, classifiers: Sequence[str], values: Floats, weights: Floats | None = None
    ) -> "Moments":
        """Summarise examples × classifiers, where NaN is no output."""
        order = sorted(range(len(classifiers)), key=classifiers.__getitem__)
        weights = np.ones(len(values)) if weights is None else weights
        step = max(1, _GAPS_AT_ONCE // max(1, len(order)) ** 2)
        parts = [
            _upper_terms(values[row : row + step].T[order], weights[row : row + step])
            for row in range(0, max(1, len(values)), step)
        ]
        return cls.from_upper(tuple(sorted(classifiers)), _merged(np.stack(parts)))

    @classmethod
    def from_upper(cls, classifiers: tuple[str, ...], upper: Floats) -> "Moments":
        """The inverse of `upper`."""
        i, j = np.triu_indices(len(classifiers))
        terms = np.empty((TERMS, len(classifiers), len(classifiers)))
        terms[:, j, i] = upper * np.array([1, -1, 1, -1, 1])[:, None]  # odd powers change sign
        terms[:, i, j] = upper
        return cls(classifiers, terms)

    @classmethod
    def sum(cls, parts: Iterable["Moments"]) -> "Moments":
        parts = list(parts)
        names = tuple(sorted({name for part in parts for name in part.classifiers}))
        return cls(names, _merged(np.stack([part.select(names).terms for part in parts])))

    def select(self, classifiers: Sequence[str]) -> "Moments":
        """The summary of just these predictors; those that it lacks answered nothing."""
        names = tuple(sorted(classifiers))
        return Moments(names, pairs_among(self.classifiers, self.terms, names))

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Moments)
            and self.classifiers == other.classifiers
            and np.array_equal(self.terms, other.terms)
        )

    @property
    def upper(self) -> Floats:
        """The terms of each pair once."""
        i, j = np.triu_indices(len(self.classifiers))
        return self.terms[:, i, j]

    @property
    def count(self) -> Floats:
        count: Floats = self.terms[0]
        return count

    @property
    def mean(self) -> Floats:
        mean: Floats = self.terms[1]
        return mean

    def central(self, power: int) -> Floats:
        """The mean 2nd, 3rd or 4th power about the mean; 0 for a pair that never met."""
        return _per(self.terms[power], self.count)

    @property
    def kurtosis(self) -> Floats:
        """0 for a gap that never varies."""
        return _per(self.central(4), self.central(2) ** 2)

    @property
    def mean_square(self) -> Floats:
        return self.central(2) + self.mean**2

    @property
    def mean_square_variance(self) -> Floats:
        """The sampling variance of `mean_square`."""
        mean, variance = self.mean, self.central(2)
        spread = self.central(4) - variance**2 + 4 * mean * (self.central(3) + mean * variance)
        return _per(np.maximum(spread, 0), self.count)


def _upper_terms(columns: Floats, weights: Floats) -> Floats:
    i, j = np.triu_indices(len(columns))
    gaps = columns[i] - columns[j]
    gaps[i == j] = columns
    met = ~np.isnan(gaps)
    gaps[~met] = 0
    count = met @ weights
    mean = _per(gaps @ weights, count)
    mean += _per((gaps - mean[:, None]) * met @ weights, count)  # mends the first pass's rounding
    apart = (gaps - mean[:, None]) * met
    square = apart * apart
    return np.stack([count, mean, square @ weights, square * apart @ weights, square**2 @ weights])


def _merged(parts: Floats) -> Floats:
    """Add terms along the first axis, moving each part's sums to the common mean."""
    n, means, m2, m3, m4 = np.moveaxis(parts, 1, 0)
    count = n.sum(axis=0)
    mean = _per((n * means).sum(axis=0), count)
    mean += _per((n * (means - mean)).sum(axis=0), count)
    d = means - mean
    moved = (
        m2 + d * d * n,
        m3 + d * (3 * m2 + d * d * n),
        m4 + d * (4 * m3 + d * (6 * m2 + d * d * n)),
    )
    return np.stack([count, mean, *(sums.sum(axis=0) for sums in moved)])


def _per(total: Floats, count: Floats) -> Floats:
    return total / np.where(count > 0, count, np.inf)
