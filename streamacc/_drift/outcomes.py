"""What one classifier did with the examples of each true class, and whether that has changed.

Given the class, outcomes do not depend on how common each class is. So two periods can be compared
at any one mix of classes, and positives that have become rarer blame no model.
"""

import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import nnls
from scipy.special import rel_entr

from streamacc._summaries.cells import Floats, Ints
from streamacc._summaries.table import Table

_TINY = 1e-12


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Weighted examples, as true classes × outcomes. A leading axis may hold several periods."""

    weight: Floats
    squares: Floats  # of the weights, which tell how many examples they are worth

    @classmethod
    def counted(
        cls, shape: tuple[int, ...], places: tuple[Ints, ...], weight: Floats, squares: Floats
    ) -> "Outcomes":
        flat, size = np.ravel_multi_index(places, shape), int(np.prod(shape))
        sums = np.array([np.bincount(flat, each, size) for each in (weight, squares)], np.float64)
        return cls(*sums.reshape(2, *shape))

    @classmethod
    def of_outputs(cls, table: Table, truths: Floats | Ints, classifier: str) -> "Outcomes":
        """`truths` has each pattern's examples of each class. The outcome is the class given."""
        said = table.labels[:, table.classifiers.index(classifier)]
        weight = truths.T @ (said[:, None] == np.arange(truths.shape[1])).astype(np.float64)
        return cls(weight, weight)

    @classmethod
    def unpacked(cls, stored: bytes, shape: tuple[int, int]) -> "Outcomes":
        if not stored:
            return cls(np.zeros(shape), np.zeros(shape))
        return cls(*np.frombuffer(zlib.decompress(stored), "<f4").reshape(2, *shape).astype(float))

    @classmethod
    def joined(cls, *parts: "Outcomes") -> "Outcomes":
        return cls(*map(np.concatenate, zip(*((p.weight, p.squares) for p in parts), strict=True)))

    def packed(self) -> bytes:
        return zlib.compress(np.array([self.weight, self.squares], "<f4").tobytes())

    def __add__(self, other: "Outcomes") -> "Outcomes":
        return Outcomes(self.weight + other.weight, self.squares + other.squares)

    def __getitem__(self, periods: Any) -> "Outcomes":
        return Outcomes(self.weight[periods], self.squares[periods])

    def repeated(self, periods: int) -> "Outcomes":
        return self[None][[0] * periods]

    def scaled(self, factor: float) -> "Outcomes":
        return Outcomes(self.weight * factor, self.squares * factor**2)

    @property
    def examples(self) -> Floats:
        """How many of each class they are worth, by Kish's formula."""
        worth: Floats = self.weight.sum(axis=-1) ** 2 / self.squares.sum(axis=-1).clip(_TINY)
        return worth

    @property
    def by_class(self) -> Floats:
        """Each class's share of each outcome."""
        return _shares(self.weight)

    def at(self, mix: Floats) -> Floats:
        """The table that they would be with so many examples of each class."""
        return self.by_class * mix[..., None]

    def explaining(self, outputs: Floats) -> Floats:
        """Two tables for the mix of classes that comes nearest to giving these outputs.

        A reference cannot tell that positives have become rarer, and blames the model for part of
        it. The first table is the truth at that mix, and the second is what a reference that
        followed none of the change would make of it. Its real figures lie between the two.
        """
        noise = np.sqrt(outputs + 1)
        true = self.at(nnls((self.by_class / noise).T, outputs / noise)[0])
        return np.array([true, _shares(self.weight.T).T * true.sum(axis=0)])


def surety(before: Outcomes, after: Outcomes, mix: Floats, loss: Floats) -> Floats:
    """In standard errors, how clearly the mean loss has risen in each period, at this mix.

    The means are taken for binomial shares, out of as many examples as would be as noisy. The root
    of their likelihood ratio stays near normal far into the tail, where a plain z does not.
    """
    loss = loss - loss.min(axis=1, keepdims=True)
    reach, sizes = loss.max(axis=1), np.array([before.examples, after.examples])
    loss = loss / reach[:, None].clip(_TINY)
    bearing = _shares(mix * reach * (sizes > 0).all(axis=0))  # of each class on the mean
    shares = np.array([before.by_class, after.by_class])
    pooled = _shares((shares * sizes[..., None]).sum(axis=0))
    spread = pooled * (loss - (pooled * loss).sum(axis=-1, keepdims=True)) ** 2
    totals = np.array([before.weight, after.weight]).sum(axis=-1).clip(_TINY)
    noise = np.maximum(
        spread.sum(axis=-1) / sizes.clip(_TINY),
        (spread * _weights_of_one(before, after)).sum(axis=-1) / totals,
    )
    variances = (bearing**2 * noise).sum(axis=-1).clip(_TINY)
    means = (bearing * (shares * loss).sum(axis=-1)).sum(axis=-1).clip(0, 1)

    common = np.average(means, axis=0, weights=1 / variances)
    trials = common * (1 - common) / variances
    # However heavy its weight, one example is one event.
    for side, outcomes in enumerate((before, after)):
        each = (bearing / outcomes.weight.sum(axis=-1).clip(_TINY))[..., None]
        for events, mean in (loss, means[side]), (1 - loss, 1 - means[side]):
            squares = ((each * events) ** 2 * outcomes.squares).sum(axis=(-2, -1))
            trials[side] = np.minimum(trials[side], (mean + _TINY) / (squares + _TINY**2))
    common = np.average(means, axis=0, weights=trials + _TINY).clip(_TINY, 1 - _TINY)
    divergence = rel_entr(means, common) + rel_entr(1 - means, 1 - common)
    root = np.sqrt(2 * (trials * divergence).sum(axis=0).clip(0))
    z: Floats = np.sign(means[1] - means[0]) * root
    return z


def _weights_of_one(before: Outcomes, after: Outcomes) -> Floats:
    """What one example of each class and outcome weighs on either side, even if none has come.

    Examples are sampled by their outputs, so the other classes show that. The other side shows
    what a class adds to it, as when only some positives are reported.
    """
    weight, squares = np.array([[each.weight, each.squares] for each in (before, after)]).swapaxes(
        0, 1
    )
    own = squares / weight.clip(_TINY)
    usual = squares.sum(axis=-2, keepdims=True) / weight.sum(axis=-2, keepdims=True).clip(_TINY)
    beyond = (own / usual.clip(_TINY) * (weight > 0))[::-1].clip(1)
    weights: Floats = np.where(weight > 0, np.maximum(own, usual), usual * beyond)
    return weights


def surety_above(limit: float, after: Outcomes, mix: Floats, loss: Floats) -> Floats:
    """The same, against a mean loss that is known."""
    loss, sizes = loss - loss.min(axis=1, keepdims=True), after.examples
    bearing = _shares(mix * (sizes > 0))
    mean = (bearing * (after.by_class * loss / loss.max()).sum(axis=-1)).sum(axis=-1).clip(0, 1)
    trials = 1 / (bearing**2 / sizes.clip(_TINY)).sum(axis=-1).clip(_TINY)
    limit = min(max(limit, _TINY), 1 - _TINY)
    divergence = rel_entr(mean, limit) + rel_entr(1 - mean, 1 - limit)
    z: Floats = np.sign(mean - limit) * np.sqrt(2 * trials * divergence.clip(0))
    return z


def _shares(amounts: Floats) -> Floats:
    shares: Floats = amounts / amounts.sum(axis=-1, keepdims=True).clip(_TINY)
    return shares
