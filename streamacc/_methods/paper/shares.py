"""The agreement equations, solved once and for all.

Together they say only that each split has its observed frequency. What stays free is, for each
split, how much of that frequency has a given side wrong. With those masses as the unknowns, the
equations and e_A ≤ e_{A without i} hold by construction, and unseen splits drop out.
"""

from functools import cached_property

import numpy as np

from streamacc._methods.paper.joint import Cost, kernel, kernel_times, members
from streamacc._methods.paper.newton import AtMost, Minimum, Region, minimise
from streamacc._summaries.agreement import Splits
from streamacc._summaries.cells import Floats, Ints


def below_chance(classifiers: int, each: bool) -> AtMost:
    """The limit of 1/2 on each error rate, or on their mean."""
    weights = np.eye(classifiers) if each else np.full((1, classifiers), 1 / classifiers)
    return AtMost(weights, np.full(len(weights), 0.5))


class SideShares:
    """One window's unknowns: x(s) = q(side s), which leaves the rest of s to the other side."""

    def __init__(self, splits: Splits, each_better_than_chance: bool) -> None:
        width = len(splits.classifiers)
        self.splits = splits
        self.wrong = members(width)
        self.sides: Ints = splits.sides @ (1 << np.arange(width))
        self.others: Ints = self.sides ^ (2**width - 1)
        self.sets = np.concatenate([self.sides, self.others])
        self.weights = below_chance(width, each_better_than_chance).matrix
        at_zero = splits.frequencies @ self.wrong[self.others]
        limits = AtMost(self.weights @ -splits.signs.T, 0.5 - self.weights @ at_zero)
        self.region = Region(np.zeros(len(self.sides)), splits.frequencies, limits)

    def distribution(self, x: Floats) -> Floats:
        q = np.zeros(len(self.wrong))
        q[self.sides] = x
        q[self.others] = self.splits.frequencies - x
        return q

    def minimise(self, cost: Cost, shares: Floats) -> Minimum:
        start = shares * self.splits.frequencies
        return minimise(lambda x: _Local(self, cost, x), start, self.region)

    def shares(self, minimum: Minimum) -> Floats:
        return minimum.x / self.splits.frequencies

    def influence(self, cost: Cost, minimum: Minimum, readout: Floats) -> Floats:
        """How the readings Σ_z q(z)·readout(z) respond to each split's frequency.

        `readout` has a row for each of `sets`, and the result has one for each split.
        """
        u, v = minimum.adjoint(readout[: len(self.sides)] - readout[len(self.sides) :])
        sets, moved = self.sets, np.concatenate([u, -u])
        spread = np.zeros((u.shape[1], len(self.wrong)))
        spread[:, sets] = moved.T
        basis, core = cost(self.distribution(minimum.x)).low_rank(sets, exact=True)
        curved = 2 * kernel_times(spread)[:, sets].T + basis @ (core @ (basis.T @ moved))
        by_set = readout - curved - self.wrong[sets] @ (self.weights[minimum.last.binding].T @ v)
        shares = self.shares(minimum)[:, None]
        influence: Floats = shares * by_set[: len(u)] + (1 - shares) * by_set[len(u) :]
        return influence


class _Local:
    def __init__(self, space: SideShares, cost: Cost, x: Floats) -> None:
        self.space = space
        self.cost = cost(space.distribution(x))
        self.value = self.cost.value

    @cached_property
    def gradient(self) -> Floats:
        return self.cost.gradient[self.space.sides] - self.cost.gradient[self.space.others]

    def hessian(self, chosen: Ints, exact: bool) -> Floats:
        sides, others = self.space.sides[chosen], self.space.others[chosen]
        basis, core = self.cost.low_rank(np.concatenate([sides, others]), exact)
        basis = basis[: len(chosen)] - basis[len(chosen) :]
        across = kernel(sides, others)
        direct = kernel(sides, sides) + kernel(others, others) - across - across.T
        return 2 * direct + basis @ core @ basis.T
