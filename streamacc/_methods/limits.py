"""How sure a sample of examples makes it that a metric is beyond a limit.

A metric is taken to move by the sum of its examples' influences x, which add up to 0. The empirical
likelihood ratio (Owen, 1988) that traffic like them has it `gap` further on is then, in its dual,

    L = max over 0 ≤ λ < 1/step of  λ·gap + Σ log(1 − λ·x) − λ²·variance/2

and √(2L) is a number of standard errors. Unlike a normal approximation, that holds for rare
mistakes and at a recall of 0. `step` is the most that one more example could do for the metric, as
in Honda and Takemura (COLT 2010), and `variance` is any further noise.

The example that counts most against the metric is left out, so nothing rests on one label.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from streamacc._methods.confusion import confusion
from streamacc._methods.influence import Slopes, ranking_influence
from streamacc._metrics import Metric, Mistakes, Ranking, Scale
from streamacc._special import minimize_scalar
from streamacc._summaries.cells import Floats, Ints

_TINY = 1e-12
_EASED = 1e-6  # of the examples


@dataclass(frozen=True, eq=False)
class Sample:
    """Examples as one classifier answered them. Each row holds `count` that are alike."""

    metric: Metric
    said: Ints  # a class; or, for a metric that ranks, a score's place from the highest down
    truths: Floats  # what each counts as: rows × classes
    count: Floats
    weight: Floats  # the examples that each stands for
    scale: Scale = Scale()
    chance: float = 1.0  # that a positive is known as one

    def of_class(self, number: int | None) -> "Sample":
        """The same with two classes, where that will do: a metric by class reads the second."""
        if number is not None:
            said, own = self.said == number, self.truths[:, number]
        elif self.metric.reads is Mistakes and self.truths.shape[1] > 2:
            said, own = np.ones_like(self.said), self.truths[np.arange(len(self.said)), self.said]
        else:
            return self
        truths = np.column_stack([1 - own, own])
        return replace(self, said=said.astype(np.int64), truths=truths, scale=Scale())

    @property
    def value(self) -> float:
        """NaN where the metric is not defined."""
        return self._measured[0]

    @property
    def luck_of_outputs(self) -> float:
        """The variance that comes of which rows the examples fell in."""
        return float(self.count @ self._moves**2)

    @property
    def luck_of_classes(self) -> float:
        """The further variance, if each example's class is drawn by its row of `truths`."""
        squares = (self.truths * self._influence[self.said] ** 2).sum(axis=1) * self.weight**2
        return max(0.0, float(self.count @ squares) - self.luck_of_outputs)

    def moved_by(self, shares: Floats) -> Floats:
        """If each row's positives grew by a share of themselves: one for each column of those."""
        if not shares.any():
            return np.zeros(1)
        slopes = np.diff(self._influence[self.said, :2])[:, 0]
        moves: Floats = (self.count * self.weight * self.truths[:, 1] * slopes) @ shares
        return moves

    def sureness(self, gap: float, variance: float = 0.0) -> float:
        """In standard errors, that the metric of such traffic is not `gap` above its value here."""
        if not (np.isfinite(self.value) and gap):
            return 0.0
        moves, influence = np.sign(gap) * self._moves, np.sign(gap) * self._influence
        by_class = np.where(self.truths > 0, influence.max(axis=0), 0).max(axis=1)
        by_output = influence.max(axis=1)[self.said] / self.chance
        step = max((self.weight * np.maximum(by_class, by_output)).max(), moves.max(), _TINY)
        moves, row = np.unique(moves, return_inverse=True)
        count = np.bincount(row, self.count)
        count -= np.diff(np.minimum(count.cumsum(), 1), prepend=0) * (moves < 0)

        def loss(log_share: float) -> float:
            tilt = np.exp(log_share) / step
            ratio = tilt * abs(gap) + count @ np.log1p(-tilt * moves) - tilt**2 * variance / 2
            return -float(ratio)

        best = minimize_scalar(loss, bounds=(-30, 0), method="bounded", options={"xatol": 0.01})
        return float(np.sqrt(max(0, -2 * best.fun)))

    @property
    def _influence(self) -> Floats:
        """Of one more example: outputs × classes."""
        return self._measured[1]

    @cached_property
    def _moves(self) -> Floats:
        moves: Floats = self.weight * (self.truths * self._influence[self.said]).sum(axis=1)
        return moves

    @cached_property
    def _measured(self) -> tuple[float, Floats]:
        metric, classes = self.metric, self.truths.shape[1]
        outputs = np.arange(self.said.max() + 1 if metric.reads is Ranking else classes)
        cells = np.zeros((len(outputs), classes))
        np.add.at(cells, self.said, self.truths * (self.count * self.weight)[:, None])
        if metric.reads is Ranking:
            counts = cells.sum(axis=1), cells[:, 1]
            return float(metric.of(Ranking(*counts))), ranking_influence(metric, *counts)
        # A figure is eased off its bounds, at which it would not move.
        table = confusion(outputs[:, None], cells.clip(0), self.scale)
        eased = confusion(outputs[:, None], cells.clip(0) + _EASED * cells.sum(), self.scale)
        value = metric.of(table).ravel()[-1]
        return float(value), Slopes(metric, eased).influence(0, outputs)
