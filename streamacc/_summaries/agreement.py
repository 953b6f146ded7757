"""How classifiers agree, as sums over a table: pair by pair, and in gaps."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streamacc._summaries.cells import Bools, Floats, Ints, pairs_among
from streamacc._summaries.moments import Moments
from streamacc._summaries.table import Table


@dataclass(frozen=True)
class PairCounts:
    """For each pair of classifiers, the examples that both answered and that they agreed on."""

    overlap: Floats
    agreed: Floats

    @property
    def rates(self) -> Floats:
        """The agreement rates a_ij; NaN for a pair that never answered together."""
        undefined = np.full_like(self.agreed, np.nan)
        return np.divide(self.agreed, self.overlap, out=undefined, where=self.overlap > 0)


def pair_counts(labels: Ints, counts: Ints | Floats) -> PairCounts:
    """It also takes stacks of tables."""
    weights = counts[..., None].astype(np.float64)

    def together(chosen: Floats) -> Floats:
        return (chosen * weights).mT @ chosen

    overlap = together((labels >= 0).astype(np.float64))
    agreed = np.zeros_like(overlap)
    for label in range(int(labels.max(initial=-1)) + 1):
        agreed += together((labels == label).astype(np.float64))
    return PairCounts(overlap, agreed)


def pair_kappas(
    labels: Ints, counts: Floats, pairs: PairCounts, values: Sequence[float] = ()
) -> Floats:
    """Cohen's kappa on the examples that both answered; NaN if both gave one and the same class.

    With the classes' `values`, it is weighted by squared distance. It also takes stacks of tables.
    """
    overlap, answered = pairs.overlap, (labels >= 0) * counts[..., None]
    if values:
        ratings = (np.array(values) - values[0])[labels] * (labels >= 0)
        sums, squares = ratings.mT @ answered, (ratings**2).mT @ answered
        seen = squares + squares.mT - 2 * (ratings * answered).mT @ ratings
        by_chance = overlap * (squares + squares.mT) - 2 * sums * sums.mT
    else:
        given = ((labels == label).mT @ answered for label in np.unique(labels[labels >= 0]))
        seen, by_chance = overlap - pairs.agreed, overlap**2 - sum(g * g.mT for g in given)
    kappas: Floats = 1 - seen * overlap / np.where(by_chance > 1e-9 * overlap, by_chance, np.nan)
    return kappas.clip(-1, 1)


def class_counts(labels: Ints, counts: Ints, classes: int) -> Ints:
    """How often each classifier gave each class: tables × classifiers × classes."""
    return np.stack([(counts[:, None] @ (labels == k))[:, 0] for k in range(classes)], axis=2)


@dataclass(frozen=True, eq=False)
class Gaps:
    """Classifiers × classifiers. The gap between two answers is 0 if they are equal, else 1."""

    classifiers: tuple[str, ...]
    overlap: Floats
    rms: Floats  # the root of the mean squared gap
    stderr: Floats  # of `rms`

    @classmethod
    def of(cls, table: Table) -> "Gaps":
        if table.moments is not None:
            return cls.of_values(table.moments)
        pairs = pair_counts(table.labels, table.counts)
        overlap = np.maximum(pairs.overlap, 1)
        rms = np.sqrt((pairs.overlap - pairs.agreed) / overlap)
        return cls(table.classifiers, pairs.overlap, rms, np.sqrt(pairs.agreed + 1) / (2 * overlap))

    @classmethod
    def of_values(cls, moments: Moments) -> "Gaps":
        rms = np.sqrt(moments.mean_square)
        stderr = np.sqrt(moments.mean_square_variance) / np.where(rms > 0, 2 * rms, 1)
        return cls(moments.classifiers, moments.count, rms, stderr)

    def select(self, classifiers: Sequence[str]) -> "Gaps":
        """The gaps of just these classifiers; those that it lacks met nobody."""
        arrays = np.array([self.overlap, self.rms, self.stderr])
        return Gaps(tuple(classifiers), *pairs_among(self.classifiers, arrays, classifiers))


def median_where(values: Floats, kept: Bools, axis: int) -> Floats:
    """The median of the values that are kept, or 0 where none is."""
    otherwise = np.where(kept.any(axis=axis, keepdims=True), np.nan, 0)
    return np.nanmedian(np.where(kept, values, otherwise), axis=axis)
