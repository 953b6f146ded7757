"""`ar-M`: `ar` on sets of at most M classifiers.

Let σ_i be −1 when classifier i is wrong and +1 otherwise, and μ_A the mean of Π_{i ∈ A} σ_i. Then
e_A = 2^−|A| · Σ_{I ⊆ A} (−1)^|I| μ_I. The agreement equations say just that μ_A is observed when
|A| is even, so the unknowns are the μ_A of odd sets. The limits are the paper's:
0 ≤ e_A ≤ e_{A without i}.
"""

from functools import cached_property
from itertools import combinations
from math import comb

import numpy as np

from streamacc._methods.contract import Options, Problem, Refusal, Solution
from streamacc._methods.paper import ar, fit
from streamacc._methods.paper.joint import below_chance
from streamacc._methods.paper.newton import AtMost, Minimum, Region, minimise
from streamacc._summaries.agreement import Splits
from streamacc._summaries.cells import Floats, Ints

MOST_SETS = 1024  # 11 classifiers at order 5, or 18 at order 3


def solve(order: int, problem: Problem, options: Options) -> Solution:
    splits, warnings = fit.complete_rows(problem, options)
    if order >= (width := len(splits.classifiers)):
        return ar.solve(problem, options)
    sets = sum(comb(width, size) for size in range(1, order + 1))
    if sets > MOST_SETS:
        raise Refusal(
            "unsupported",
            f"{width} classifiers form {sets:,} sets of up to {order}, and this method takes at "
            f"most {MOST_SETS:,}; use auto, ar or ar-2",
        )
    space = _OddMoments(splits, order, options.each_better_than_chance)
    previous, resumed = problem.previous, None
    if previous and (carried := fit.carried_errors(previous, splits.classifiers)) is not None:
        start = previous.state
        if not isinstance(start, np.ndarray) or previous.classifiers != splits.classifiers:
            start = space.moments(fit.voted_shares(splits, carried))
        resumed = start, carried
    cold = space.moments(fit.majority_shares(splits))
    minimum, warm = fit.search(space.descend, cold, resumed, options)

    e = space.rates(minimum.x)[:width]
    joint = (e[:, None] + e - 1 + splits.agreement) / 2
    stderr = fit.sampling_stderr(space.influence(minimum), splits.counts)
    found = fit.solution(problem, splits, joint, stderr, warnings)
    return fit.searched(found, minimum, warm, minimum.x)


class _OddMoments:
    """One window's unknowns. Sets are ordered by size, so the first N are the single ones."""

    def __init__(self, splits: Splits, order: int, each_better_than_chance: bool) -> None:
        self.splits, self.width = splits, len(splits.classifiers)
        sets = [a for n in range(1, order + 1) for a in combinations(range(self.width), n)]
        self.members = np.array([[i in a for i in range(self.width)] for a in sets], np.float64)
        sizes = self.members.sum(axis=1)
        self.odd = sizes % 2 == 1
        within = self.members @ self.members.T == sizes  # [A, I]: whether I ⊆ A
        to_rates = within * (-1.0) ** sizes / 2 ** sizes[:, None]
        self.by_odd, self.by_even = to_rates[:, self.odd], to_rates[:, ~self.odd]
        self.products = 1 - 2 * (splits.sides @ self.members.T % 2)  # Π σ_i, if the side is wrong
        self.known = 2**-sizes + self.by_even @ (splits.frequencies @ self.products[:, ~self.odd])

        larger, smaller = (within & (sizes[:, None] == sizes + 1)).nonzero()
        chance = below_chance(self.width, each_better_than_chance)

        def limited(rates: Floats) -> Floats:
            largest = rates[sizes == order]
            singles = chance.matrix @ rates[: self.width]
            return np.concatenate([rates[larger] - rates[smaller], -largest, singles])

        bound = -limited(self.known)
        bound[-len(chance.bound) :] += chance.bound
        self.limits_by_even = limited(self.by_even)
        reach = np.where(sizes == 1, 1.0, np.inf)[self.odd]
        self.region = Region(-reach, reach, AtMost(limited(self.by_odd), bound))

    def moments(self, shares: Floats) -> Floats:
        """The odd moments if each split's marked side is wrong in this share of its examples."""
        x: Floats = (self.splits.frequencies * (2 * shares - 1)) @ self.products[:, self.odd]
        return np.clip(x, self.region.lower, self.region.upper)

    def rates(self, x: Floats) -> Floats:
        rates: Floats = self.known + self.by_odd @ x
        return rates

    def descend(self, start: Floats) -> tuple[Minimum, Floats, Floats]:
        minimum = minimise(lambda x: _SetDependence(self, x), start, self.region)
        return minimum, self.rates(minimum.x)[: self.width], -minimum.x

    def influence(self, minimum: Minimum) -> Floats:
        u, v = minimum.adjoint(self.by_odd[: self.width].T)
        by_gradient = 2 * self.by_even.T @ (_SetDependence(self, minimum.x).jacobian @ u)
        by_limits = self.limits_by_even[minimum.last.binding].T @ v
        influence: Floats = -self.products[:, ~self.odd] @ (by_gradient + by_limits)
        return influence


class _SetDependence:
    """Σ_A (e_A − Π e_i)², around one point."""

    def __init__(self, space: _OddMoments, x: Floats) -> None:
        self.space = space
        rates = space.rates(x)
        self.e = np.maximum(rates[: space.width], 1e-30)
        self.products = np.exp(space.members @ np.log(self.e))
        self.gaps = rates - self.products
        self.value = float(self.gaps @ self.gaps)

    @cached_property
    def jacobian(self) -> Floats:
        """Of the gaps. The first N unknowns are μ_i = 1 − 2·e_i."""
        jacobian: Floats = self.space.by_odd.copy()
        jacobian[:, : len(self.e)] += self.space.members * self.products[:, None] / (2 * self.e)
        return jacobian

    @cached_property
    def gradient(self) -> Floats:
        return 2 * self.gaps @ self.jacobian

    def hessian(self, chosen: Ints, exact: bool) -> Floats:
        hessian = 2 * self.jacobian.T @ self.jacobian
        if exact:
            scaled = self.space.members / self.e
            bend = (scaled.T * (self.gaps * self.products)) @ scaled / 2
            np.fill_diagonal(bend, 0)
            hessian[: len(bend), : len(bend)] -= bend
        return hessian[np.ix_(chosen, chosen)]
