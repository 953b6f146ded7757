"""`ar-M`: `ar` on sets of at most M classifiers.

Let σ_i be −1 when classifier i is wrong and +1 otherwise, and μ_A the mean of Π_{i ∈ A} σ_i. Then
e_A = 2^−|A| · Σ_{I ⊆ A} (−1)^|I| μ_I. The agreement equations say just that μ_A is observed when
|A| is even, so the unknowns are the μ_A of odd sets. The limits are the paper's:
0 ≤ e_A ≤ e_{A without i}.
"""

from collections.abc import Sequence
from functools import cached_property, partial
from itertools import combinations
from math import comb

import numpy as np

from streamacc._methods.contract import Options, Outcome, Problem, Refusal, Solution
from streamacc._methods.paper import ar, fit
from streamacc._methods.paper.newton import Minimum
from streamacc._methods.paper.quadratic import AtMost, Region, block, diagonals
from streamacc._methods.paper.views import Rows, View, complete_rows
from streamacc._summaries.cells import Floats, Ints

MOST_SETS = 1024  # 11 classifiers at order 5, or 18 at order 3


def solve(order: int, problems: Sequence[Problem], options: Options) -> list[Outcome]:
    def sets(width: int) -> int:
        return sum(comb(width, size) for size in range(1, min(order, width) + 1))

    def usable(problem: Problem) -> View:
        view = complete_rows(problem, options)
        if order >= (width := len(view.table.classifiers)):
            return ar.within_limits(view)
        if sets(width) > MOST_SETS:
            raise Refusal(
                "unsupported",
                f"{width} classifiers form {sets(width):,} sets of up to {order}, and this method "
                f"takes at most {MOST_SETS:,}; use auto, ar or ar-2",
            )
        return view

    return fit.outcomes(problems, usable, partial(_solve_views, order, options=options), sets)


def _solve_views(order: int, views: list[View], options: Options) -> list[Solution]:
    if order >= len(views[0].table.classifiers):
        return ar.solve_views(views, options)
    rows = Rows(views)
    space, carried = _OddMoments(rows, order, options), fit.carried_errors(rows)
    cold = space.by_vote(np.ones_like(carried))
    resumed = space.by_vote(fit.vote_weights(carried, rows))
    for n, state in enumerate(fit.last_states(rows)):
        if isinstance(state, np.ndarray):
            resumed[n] = state
    objective = partial(_SetDependence, space)
    minimum, warm = fit.search(space, objective, cold, resumed, carried, options)

    e = space.errors(minimum.x)
    agreement = (1 + (rows.votes.mT * rows.frequencies[:, None]) @ rows.votes) / 2
    joint = (e[:, :, None] + e[:, None] - 1 + agreement) / 2
    stderr = rows.stderr(space.influence(minimum))
    return fit.solutions(rows, joint, stderr, minimum, warm, [x.copy() for x in minimum.x])


class _OddMoments:
    """A batch's unknowns. Sets are ordered by size, so the first N are the single ones."""

    def __init__(self, rows: Rows, order: int, options: Options) -> None:
        self.rows, self.width = rows, rows.width
        sets = [a for n in range(1, order + 1) for a in combinations(range(self.width), n)]
        self.members = np.array([[i in a for i in range(self.width)] for a in sets], np.float64)
        sizes = self.members.sum(axis=1)
        odd = sizes % 2 == 1
        within = self.members @ self.members.T == sizes  # [A, I]: whether I ⊆ A
        to_rates = within * (-1.0) ** sizes / 2 ** sizes[:, None]
        self.by_odd, self.by_even = to_rates[:, odd], to_rates[:, ~odd]
        # Π σ_i, if those who vote −1 are wrong.
        self.odd_products, self.even_products = (
            1.0 - 2 * (((rows.votes < 0) @ self.members[chosen].T).astype(np.int8) & 1)
            for chosen in (odd, ~odd)
        )
        self.known = 2**-sizes + rows.mean(self.even_products) @ self.by_even.T

        larger, smaller = (within & (sizes[:, None] == sizes + 1)).nonzero()
        chance = fit.below_chance(rows, options)

        def limited(rates: Floats) -> Floats:
            largest = rates[sizes == order]
            singles = chance.matrix @ rates[: self.width]
            return np.concatenate([rates[larger] - rates[smaller], -largest, singles])

        bound = -limited(self.known.T).T
        bound[:, -len(chance.matrix) :] += chance.bound
        self.limits_by_even = limited(self.by_even)
        reach = np.tile(np.where(sizes == 1, 1.0, np.inf)[odd], (len(bound), 1))
        self.region = Region(-reach, reach, AtMost(limited(self.by_odd), bound))

    def by_vote(self, weights: Floats) -> Floats:
        """The odd moments if the side that loses a vote is the wrong one."""
        verdicts = np.sign(self.rows.votes @ weights[:, :, None])
        x = self.rows.mean(verdicts * self.odd_products)
        return np.clip(x, self.region.lower, self.region.upper)

    def errors(self, x: Floats) -> Floats:
        return (1 - x[:, : self.width]) / 2

    def mirrored(self, x: Floats) -> Floats:
        return -x

    def influence(self, minimum: Minimum) -> Floats:
        u, v, limits = minimum.adjoint(self.by_odd[: self.width].T)
        jacobian = _SetDependence(self, minimum.x, np.arange(len(u))).jacobian
        by_gradient = 2 * self.by_even.T @ (jacobian @ u)
        influence: Floats = -self.even_products @ (by_gradient + self.limits_by_even[limits].mT @ v)
        return influence


class _SetDependence:
    """Σ_A (e_A − Π e_i)², around one point."""

    def __init__(self, space: _OddMoments, x: Floats, among: Ints) -> None:
        self.space = space
        self.e = np.maximum(space.errors(x), 1e-30)
        self.products = np.exp(np.log(self.e) @ space.members.T)
        self.gaps = space.known[among] + x @ space.by_odd.T - self.products
        self.value: Floats = np.vecdot(self.gaps, self.gaps)

    @cached_property
    def _scaled(self) -> Floats:
        return self.space.members / self.e[:, None]

    @cached_property
    def jacobian(self) -> Floats:
        """Of the gaps. The first N unknowns are μ_i = 1 − 2·e_i."""
        jacobian: Floats = np.tile(self.space.by_odd, (len(self.e), 1, 1))
        jacobian[:, :, : self.space.width] += self._scaled * self.products[:, :, None] / 2
        return jacobian

    @cached_property
    def gradient(self) -> Floats:
        gradient: Floats = 2 * (self.gaps[:, None] @ self.jacobian)[:, 0]
        return gradient

    def hessian(self, chosen: Ints, exact: bool) -> Floats:
        hessian, singles = 2 * self.jacobian.mT @ self.jacobian, slice(self.space.width)
        if exact:
            bend = (self._scaled.mT * (self.gaps * self.products)[:, None]) @ self._scaled / 2
            diagonals(bend)[:] = 0
            hessian[:, singles, singles] -= bend
        return block(hessian, chosen)
