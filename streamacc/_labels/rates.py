"""Rates of wrong outputs from a few labels, with the label-free model as a control variate.

For one group of outputs, let L be 1 where an output is wrong, m the model's chance of that, and
w = 1 / (the example's chance of being labelled). The estimate is

    mean_w(L) + λ · (mean of m over all examples − mean_w(m))

which is right on average however wrong the model is (prediction-powered inference). λ is fitted
to the labels, so a useless model is ignored. Normal intervals collapse when the labels show no
surprise, so ours is a score interval: a rate δ away is judged by the variance that the estimate
would have if that share of the labels were different. Without a model it is Wilson's interval.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from streamacc._summaries.cells import Bools, Floats, Ints

_PRIOR_LABELS = 1.0  # how many telling labels it takes to move λ halfway from its prior
_sum = partial(np.einsum, "eg->g")  # over the examples


@dataclass(frozen=True, eq=False)
class Rates:
    """One estimate for each group, whose variance δ away is variance + slope·δ − bend·δ²."""

    labels: Ints
    value: Floats
    variance: Floats
    slope_down: Floats
    slope_up: Floats
    bend: Floats

    def interval(self, z: float | Floats) -> tuple[Floats, Floats]:
        """The rates within z standard deviations; all of them, for a group with no labels."""

        def reach(slope: Floats) -> Floats:
            return np.where(self.labels > 0, score_reach(z, self.variance, slope, self.bend), 1)

        low, high = self.value - reach(self.slope_down), self.value + reach(self.slope_up)
        return np.clip(low, 0, 1), np.clip(high, 0, 1)

    def pooled(self, other: "Rates") -> "Rates":
        """Join the estimates of two independent samples, favouring the more precise."""
        mine, theirs = (np.square(np.subtract(*r.interval(2))) for r in (self, other))
        a = np.where(self.labels * other.labels > 0, ratio(theirs, mine + theirs), self.labels > 0)
        b = 1 - a
        return Rates(
            self.labels + other.labels,
            a * self.value + b * other.value,
            a * a * self.variance + b * b * other.variance,
            a * a * self.slope_down + b * b * other.slope_down,
            a * a * self.slope_up + b * b * other.slope_up,
            a * a * self.bend + b * b * other.bend,
        )


def wrong_rates(
    member: Bools,
    wrong: Floats,
    predicted: Floats,
    weights: Floats,
    unseen: Floats,
    expected: Floats,
    expected_variance: Floats,
    room: tuple[Floats, Floats] | None = None,
) -> Rates:
    """Estimate each group's rate. The first three arguments are labelled examples × groups.

    `wrong` is from 0 to 1. Another label could move it down and up by `room`, or else to the ends.
    `unseen` is 1 less each example's chance of being labelled: a census has no sampling noise.
    `expected` is the mean of `predicted` over all of a group's examples, labelled or not.
    """
    share = ratio(member * weights[:, None], weights @ member)
    noise = share * share * unseen[:, None]
    plain, modelled, bend = _sum(share * wrong), _sum(share * predicted), _sum(noise)

    x, y = predicted - modelled, wrong - plain
    typical = _PRIOR_LABELS * ratio(_sum(noise * share), _sum(share))
    spread, together = _sum(noise * x * x), _sum(noise * x * y)
    trust = np.clip(ratio(together + typical, spread + typical), 0, 1)
    residual = y - trust * x

    # A label pulls the fit towards itself, and so understates its own residual.
    leverage = share + ratio(noise * x * x, spread + typical)
    variance = _sum(noise * residual**2 / np.maximum(1 - leverage, 0.5))

    def slope(turned: Floats, way: int) -> Floats:
        """The variance gained for each unit of rate, as the labels turn so far that way."""
        mass, gain = _sum(share * turned), turned + 2 * way * residual
        return np.where(mass > 0, ratio(_sum(noise * turned * gain), mass), bend)

    down, up = room or (wrong, 1 - wrong)
    return Rates(
        labels=member.sum(axis=0),
        value=np.clip(plain + trust * (expected - modelled), 0, 1),
        variance=variance + trust**2 * expected_variance,
        slope_down=slope(down, -1),
        slope_up=slope(up, 1),
        bend=bend,
    )


def score_reach(z: float | Floats, variance: Floats, slope: Floats, bend: Floats) -> Floats:
    """The δ that is z standard deviations away, by the variance that holds there."""
    a, b, c = 1 + z * z * bend, z * z * slope, z * z * variance
    delta: Floats = (b + np.sqrt(b * b + 4 * a * c)) / (2 * a)
    return delta


def ratio(top: Floats, bottom: Floats) -> Floats:
    """The quotient, or 0 where there is nothing to divide by."""
    quotient: Floats = top / np.where(bottom > 0, bottom, np.inf)
    return quotient
