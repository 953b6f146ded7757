"""A joint distribution of errors: its costs, and what the agreement equations leave free in it.

q(z) is the chance that exactly the set z of classifiers is wrong, with z written as a bit mask.
Then e_A = Σ_{z ⊇ A} q(z), and Σ_A e_A² = qᵀKq with K(z, z′) = 2^|z ∩ z′|. Every cost here has the
Hessian 2K plus a part of low rank.

The agreement equations say only that each split has its observed frequency. What stays free is, for
each split, how much of that frequency has a given side wrong. With those masses as the unknowns,
the equations and e_A ≤ e_{A without i} hold by construction, and unseen splits drop out.
"""

from collections.abc import Callable
from functools import cache, cached_property
from typing import TypeAlias

import numpy as np

from streamacc._methods.paper.newton import AtMost, Minimum, Region, minimise
from streamacc._summaries.agreement import Splits
from streamacc._summaries.cells import Floats, Ints


@cache
def members(classifiers: int) -> Floats:
    """Who is in each set: 2^N × N."""
    return (np.arange(2**classifiers)[:, None] >> np.arange(classifiers) & 1).astype(np.float64)


def kernel(rows: Ints, columns: Ints) -> Floats:
    """A block of K."""
    shared = np.bitwise_count(rows.astype(np.uint16)[:, None] & columns.astype(np.uint16))
    block: Floats = np.left_shift(1, shared, dtype=np.int32).astype(np.float64)
    return block


@cache
def _whole_kernel(classifiers: int) -> Floats:
    sets = np.arange(2**classifiers)
    return kernel(sets, sets)


def _kernel_times(q: Floats) -> Floats:
    """K·q along the last axis. K is the Kronecker product of the kernels of any two halves."""
    classifiers = q.shape[-1].bit_length() - 1
    high, low = _whole_kernel(classifiers // 2), _whole_kernel(classifiers - classifiers // 2)
    return (high @ q.reshape(*q.shape[:-1], len(high), len(low)) @ low).reshape(q.shape)


def joint_errors(q: Floats) -> Floats:
    """e_ij, with e_i on the diagonal."""
    sets = q.nonzero()[0]
    wrong = members(len(q).bit_length() - 1)[sets]
    return (wrong.T * q[sets]) @ wrong


class Size:
    """‖e‖² = Σ_A e_A², at one q."""

    def __init__(self, q: Floats) -> None:
        self.q = q
        self.wrong = members(len(q).bit_length() - 1)
        self.smoothed = _kernel_times(q)
        self.value = float(q @ self.smoothed)

    @cached_property
    def gradient(self) -> Floats:
        return 2 * self.smoothed

    def low_rank(self, sets: Ints, exact: bool) -> tuple[Floats, Floats]:
        """(U, C), such that the Hessian over these sets is 2K + U·C·Uᵀ."""
        return np.empty((len(sets), 0)), np.empty((0, 0))


class Dependence(Size):
    """D = Σ_A (e_A − Π_{i ∈ A} e_i)² = qᵀKq − 2·Σ_z q(z)·k(z) + c.

    Here k(z) = Π_{i ∈ z} (1 + e_i) and c = Π_i (1 + e_i²).
    """

    def __init__(self, q: Floats) -> None:
        super().__init__(q)
        self.e = e = q @ self.wrong
        self.k = np.exp(self.wrong @ np.log1p(e))
        self.c = float(np.prod(1 + e * e))
        self.value += self.c - 2 * float(q @ self.k)

    @cached_property
    def gradient(self) -> Floats:
        e = self.e
        by_rate = self.c * e / (1 + e * e) - (self.q * self.k) @ self.wrong / (1 + e)
        return 2 * (self.smoothed - self.k + self.wrong @ by_rate)

    def low_rank(self, sets: Ints, exact: bool) -> tuple[Floats, Floats]:
        e, n = self.e, len(self.e)
        tilt = e / (1 + e * e)
        by_rates = self.c * tilt[:, None] * tilt  # Gauss-Newton's share of the curvature
        if exact:
            by_rates = 2 * by_rates - joint_errors(self.q * self.k) / ((1 + e)[:, None] * (1 + e))
        by_rates.flat[:: n + 1] = self.c / (1 + e * e)
        core = -2 * (np.eye(2 * n, k=n) + np.eye(2 * n, k=-n))
        core[:n, :n] = 2 * by_rates
        wrong = self.wrong[sets]
        return np.hstack([wrong, wrong * self.k[sets, None] / (1 + e)]), core


Cost: TypeAlias = Callable[[Floats], Size]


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
        return minimise(lambda x: _CostOfShares(self, cost, x), start, self.region)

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
        curved = 2 * _kernel_times(spread)[:, sets].T + basis @ (core @ (basis.T @ moved))
        by_set = readout - curved - self.wrong[sets] @ (self.weights[minimum.last.binding].T @ v)
        shares = self.shares(minimum)[:, None]
        influence: Floats = shares * by_set[: len(u)] + (1 - shares) * by_set[len(u) :]
        return influence


class _CostOfShares:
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
