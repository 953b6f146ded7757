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

import numpy as np

from streamacc._summaries.cells import Bools, Floats, Ints

_PRIOR_LABELS = 1.0  # how many telling labels it takes to move λ halfway from its prior


@dataclass(frozen=True, eq=False)
class Rates:
    """One estimate for each group, whose variance δ away is variance + slope·δ − bend·δ²."""

    labels: Ints
    value: Floats
    variance: Floats
    slope_down: Floats
    slope_up: Floats
    bend: Floats

    def __getitem__(self, groups: int | slice) -> "Rates":
        return Rates(*(each[groups] for each in vars(self).values()))

    def interval(self, z: float | Floats) -> Floats:
        """The least and the most rate within z standard deviations; 0 and 1 with no labels."""
        reach = score_reach(z, self.variance, np.array([self.slope_down, self.slope_up]), self.bend)
        reach = np.where(self.labels > 0, reach, 1)
        reach[0] *= -1
        return (self.value + reach).clip(0, 1)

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
    """Estimate each group's rate. The first three arguments are groups × labelled examples.

    `wrong` is from 0 to 1. Another label could move it down and up by `room`, or else to the ends.
    `unseen` is 1 less each example's chance of being labelled: a census has no sampling noise.
    `expected` is the mean of `predicted` over all of a group's examples, labelled or not.
    """
    share = member * weights
    share *= ratio(1, share.sum(axis=-1, keepdims=True))
    noise = share * share * unseen
    plain, modelled, bend = np.vecdot(share, wrong), np.vecdot(share, predicted), noise.sum(axis=-1)

    x, y = predicted - modelled[..., None], wrong - plain[..., None]
    typical, noisy_x = _PRIOR_LABELS * np.vecdot(noise, share), noise * x
    each = ratio(1, np.vecdot(noisy_x, x) + typical)
    trust = ((np.vecdot(noisy_x, y) + typical) * each).clip(0, 1)
    residual = y - trust[..., None] * x

    # A label pulls the fit towards itself, and so understates its own residual.
    leverage = share + noisy_x * x * each[..., None]
    variance = np.vecdot(noise, residual**2 / np.maximum(1 - leverage, 0.5))

    def slope(turned: Floats, way: int) -> Floats:
        """The variance gained for each unit of rate, as the labels turn so far that way."""
        mass, gain = np.vecdot(share, turned), turned + 2 * way * residual
        return np.where(mass > 0, ratio(np.vecdot(noise * turned, gain), mass), bend)

    down, up = room or (wrong, 1 - wrong)
    return Rates(
        labels=member.sum(axis=-1),
        value=(plain + trust * (expected - modelled)).clip(0, 1),
        variance=variance + trust**2 * expected_variance,
        slope_down=slope(down, -1),
        slope_up=slope(up, 1),
        bend=bend,
    )


def score_reach(z: float | Floats, variance: Floats, slope: Floats, bend: Floats) -> Floats:
    """The δ that is z standard deviations away, by the variance that holds there."""
    a = 2 * (1 / (z * z) + bend)
    delta: Floats = (slope + np.sqrt(slope * slope + 2 * a * variance)) / a
    return delta


def ratio(top: Floats | float, bottom: Floats) -> Floats:
    """The quotient, or 0 where there is nothing to divide by."""
    quotient: Floats = top / np.where(bottom > 0, bottom, np.inf)
    return quotient
