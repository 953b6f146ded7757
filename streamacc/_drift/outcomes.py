"""What one classifier did with the examples of each true class, and whether that has changed.

Given the class, outcomes do not depend on how common each class is. So two periods can be compared
at any one mix of classes, and positives that have become rarer blame no model.
"""

import math
import zlib
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from streamacc._deferred import deferred
from streamacc._special import rel_entr
from streamacc._summaries.cells import Floats, Ints

nnls = deferred("scipy.optimize:nnls")

_TINY = 1e-12


class Outcomes(msgspec.Struct, frozen=True, eq=False):
    """Weighted examples, as true classes × outcomes. Leading axes are of rows and of periods."""

    weight: Floats
    squares: Floats  # of the weights, which tell how many examples they are worth
    # Of the newest examples: the variance of the negatives, among which are unreported positives.
    luck: Floats | None = None

    @classmethod
    def of_outputs(cls, said: Ints, truths: Floats | Ints) -> "Outcomes":
        """`truths` has each pattern's examples of each class. The outcome is the class `said`."""
        weight = truths.T @ (said[:, None] == np.arange(truths.shape[1])).astype(np.float64)
        return cls(weight, weight)

    @classmethod
    def unpacked(cls, stored: bytes, shape: tuple[int, ...]) -> "Outcomes":
        return cls.each_unpacked([stored], shape)[0]

    @classmethod
    def each_unpacked(cls, stored: Sequence[bytes], shape: tuple[int, ...]) -> "Outcomes":
        """With a row for each, which is all 0 where nothing is stored."""
        nothing = bytes(8 * math.prod(shape))
        numbers = b"".join([zlib.decompress(each) if each else nothing for each in stored])
        both = np.frombuffer(numbers, "<f4").reshape(len(stored), 2, *shape).astype(float)
        return cls(both[:, 0], both[:, 1])

    @classmethod
    def joined(cls, *parts: "Outcomes") -> "Outcomes":
        """With the periods of them all."""
        weight = np.concatenate([part.weight for part in parts], axis=-3)
        return cls(weight, np.concatenate([part.squares for part in parts], axis=-3))

    def packed(self) -> bytes:
        deflater = zlib.compressobj(wbits=12, memLevel=4)  # larger tables take longer to set up
        return (
            deflater.compress(np.array([self.weight, self.squares], "<f4").tobytes())
            + deflater.flush()
        )

    def __add__(self, other: "Outcomes") -> "Outcomes":
        return Outcomes(self.weight + other.weight, self.squares + other.squares)

    def __getitem__(self, rows: Any) -> "Outcomes":
        luck = None if self.luck is None else self.luck[rows]
        return Outcomes(self.weight[rows], self.squares[rows], luck)

    def scaled(self, factor: float) -> "Outcomes":
        return Outcomes(self.weight * factor, self.squares * factor**2)

    @property
    def examples(self) -> Floats:
        """How many of each class they are worth, by Kish's formula."""
        return total(self.weight) ** 2 / _positive(total(self.squares))

    @property
    def size(self) -> Floats:
        """The same, of all the classes."""
        return total(self.examples)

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
    both = Outcomes(
        np.array([before.weight, after.weight]), np.array([before.squares, after.squares])
    )
    loss = loss - loss.min(axis=-1, keepdims=True)
    reach, sizes, shares = loss.max(axis=-1), both.examples, both.by_class
    loss = loss / _positive(reach)[..., None]
    bearing = _shares(mix * reach * (sizes > 0).all(axis=0))  # of each class on the mean
    pooled = _shares((shares * sizes[..., None]).sum(axis=0))
    spread = pooled * (loss - total(pooled * loss)[..., None]) ** 2
    totals = _positive(total(both.weight))
    noise = np.maximum(
        total(spread) / _positive(sizes), total(spread * _weights_of_one(both)) / totals
    )
    variances = _positive(total(bearing**2 * noise))
    means = total(bearing * total(shares * loss)).clip(0, 1)

    common = _mean_of_sides(means, 1 / variances)
    trials = common * (1 - common) / variances
    # However heavy its weight, one example is one event.
    for events, mean in (loss, means), (1 - loss, 1 - means):
        squares = total((bearing / totals) ** 2 * total(events**2 * both.squares))
        trials = np.minimum(trials, (mean + _TINY) / (squares + _TINY**2))
    common = _mean_of_sides(means, trials + _TINY).clip(_TINY, 1 - _TINY)
    divergence = rel_entr(means, common) + rel_entr(1 - means, 1 - common)
    root = np.sqrt(2 * np.maximum((trials * divergence).sum(axis=0), 0))
    if after.luck is not None:
        moves = (loss - total(shares[1] * loss)[..., None]) * (bearing / totals[1])[..., None]
        luck = total(after.luck * moves**2)[..., 0]
        root /= np.sqrt(1 + luck * root**2 / ((means[1] - means[0]) ** 2 + _TINY**2))
    z: Floats = np.sign(means[1] - means[0]) * root
    return z


def _weights_of_one(both: Outcomes) -> Floats:
    """What one example of each class and outcome weighs on either side, even if none has come.

    Examples are sampled by their outputs, so the other classes show that. The other side shows
    what a class adds to it, as when only some positives are reported.
    """
    weight, squares = both.weight, both.squares
    own = squares / _positive(weight)
    usual = (total(squares.mT) / _positive(total(weight.mT)))[..., None, :]
    beyond = np.maximum((own / _positive(usual) * (weight > 0))[::-1], 1)
    weights: Floats = np.where(weight > 0, np.maximum(own, usual), usual * beyond)
    return weights


def surety_above(limit: Floats, after: Outcomes, mix: Floats, loss: Floats) -> Floats:
    """The same, against a mean loss that is known."""
    loss, sizes = loss - loss.min(axis=-1, keepdims=True), after.examples
    loss = loss / loss.max(axis=(-2, -1), keepdims=True)
    bearing = _shares(mix * (sizes > 0))
    mean = total(bearing * total(after.by_class * loss)).clip(0, 1)
    trials = 1 / _positive(total(bearing**2 / _positive(sizes)))
    limit = limit.clip(_TINY, 1 - _TINY)
    divergence = rel_entr(mean, limit) + rel_entr(1 - mean, 1 - limit)
    z: Floats = np.sign(mean - limit) * np.sqrt(2 * trials * divergence.clip(0))
    return z


def _mean_of_sides(values: Floats, weights: Floats) -> Floats:
    mean: Floats = (values[0] * weights[0] + values[1] * weights[1]) / (weights[0] + weights[1])
    return mean


def total(amounts: Floats) -> Floats:
    """Along the last axis, which is so short that `sum` takes several times as long."""
    summed: Floats = np.einsum("...k->...", amounts)
    return summed


def _positive(amounts: Floats) -> Floats:
    return np.maximum(amounts, _TINY)


def _shares(amounts: Floats) -> Floats:
    return amounts / _positive(total(amounts))[..., None]
