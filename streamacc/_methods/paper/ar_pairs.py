"""`ar-2`: `ar` on pairs alone.

The pair equation gives e_ij = (e_i + e_j − d_ij) / 2, where d_ij = 1 − a_ij, which leaves N
unknowns. With u = 1 − 2e and r = 1 − 2d, the dependence e_ij − e_i·e_j is (r_ij − u_i·u_j) / 4.

The paper has no missing outputs. We take each pair's agreement over the examples that both
answered, weight the pair by their number, and loosen its limits by the share that only one did.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from streamacc._methods.contract import Options, Outcome, Problem, Solution
from streamacc._methods.paper import fit
from streamacc._methods.paper.joint import outer
from streamacc._methods.paper.newton import Minimum
from streamacc._methods.paper.quadratic import AtMost, Region, block, diagonals
from streamacc._methods.paper.views import Overlaps, View, overlapping
from streamacc._summaries.cells import Bools, Floats, Ints


def solve(problems: Sequence[Problem], options: Options) -> list[Outcome]:
    return fit.outcomes(problems, overlapping, partial(_solve_views, options=options))


def _solve_views(views: list[View], options: Options) -> list[Solution]:
    pairs = Overlaps(views)
    space, carried = _Rates(pairs, options), fit.carried_errors(pairs)
    cold = space.first_guess()
    resumed = np.where(np.isnan(carried), cold, carried)
    objective = partial(_PairDependence, space)
    minimum, warm = fit.search(space, objective, cold, resumed, carried, options)
    stderr = pairs.stderr(space.influence(minimum))
    return fit.solutions(pairs, pairs.joint_errors(minimum.x), stderr, minimum, warm)


class _Rates:
    """A batch's unknowns, which are the error rates themselves."""

    def __init__(self, pairs: Overlaps, options: Options) -> None:
        self.pairs = pairs
        self.weights: Floats = pairs.overlap / pairs.overlap.max(axis=(1, 2), keepdims=True)
        self.limits = _PairLimits.of(pairs, fit.below_chance(pairs, options))
        zero = np.zeros_like(pairs.answered)
        self.region = Region(zero, 1 - zero, self.limits)

    def errors(self, x: Floats) -> Floats:
        return x

    def mirrored(self, x: Floats) -> Floats:
        return 1 - x

    def first_guess(self) -> Floats:
        """Under independence r = u·uᵀ off the diagonal, so u is near r's leading eigenvector."""
        r, weights = self.pairs.r, self.weights
        signs = np.where(np.linalg.eigh(weights * r)[1][:, :, -1] < 0, -1.0, 1.0)
        u = signs * np.sqrt((weights * np.abs(r)).sum(axis=2) / weights.sum(axis=2))
        guess: Floats = (1 - np.where(u.sum(axis=1, keepdims=True) >= 0, u, -u)) / 2
        return guess.clip(0.001, 0.999)

    def influence(self, minimum: Minimum) -> Floats:
        """A row moves each r_ij, and through them the gradient and the limits that bind."""
        pairs, limits, cast = self.pairs, self.limits, self.pairs.votes
        by_gradient, by_excess, binding = minimum.adjoint(np.eye(pairs.width))
        present = np.abs(cast)
        pull = self.weights * pairs.leverage * (1 - 2 * minimum.x[:, None]) / 4
        gradient = cast * (cast @ pull.mT) - present * (present @ (pull * pairs.r).mT)
        of_pair = binding < len(limits.i)
        cells = binding * of_pair
        signs = -limits.s[cells] * limits.t[cells] * of_pair
        excess = signs[:, None] * pairs.pull(limits.i[cells], limits.j[cells])
        influence: Floats = -gradient @ by_gradient - excess @ by_excess
        return influence


class _PairDependence:
    """Σ_{i<j} w_ij·(e_ij − e_i·e_j)², around one e."""

    def __init__(self, space: _Rates, e: Floats, among: Ints) -> None:
        self.weights, self.u = space.weights[among], 1 - 2 * e
        gaps = (space.pairs.r[among] - outer(self.u, self.u)) / 4
        self.weighted: Floats = self.weights * gaps
        self.value: Floats = (self.weighted * gaps).sum(axis=(1, 2)) / 2

    @cached_property
    def gradient(self) -> Floats:
        gradient: Floats = np.vecdot(self.weighted, self.u[:, None])
        return gradient

    def hessian(self, chosen: Ints, exact: bool) -> Floats:
        hessian = self.weights * outer(self.u, self.u) / 2 - 2 * exact * self.weighted
        diagonals(hessian)[:] = np.vecdot(self.weights, self.u[:, None] ** 2) / 2
        return block(hessian, chosen)


@dataclass(frozen=True, eq=False)
class _PairLimits:
    """The four cells of each pair's table of errors are not negative; then the limit of chance.

    For signs s and t, a cell's limit is s·u_i + t·u_j − s·t·r_ij ≤ 1. Of a pair that never met, it
    is loosened too far to bind.
    """

    i: Ints
    j: Ints
    s: Floats
    t: Floats
    bound: Floats
    chance: AtMost

    @classmethod
    def of(cls, pairs: Overlaps, chance: AtMost) -> "_PairLimits":
        i, j = np.tile(np.triu(pairs.overlap.any(axis=0)).nonzero(), 4)
        s, t = np.repeat([[1.0, 1, -1, -1], [1, -1, 1, -1]], len(i) // 4, axis=1)
        shares = pairs.overlap / pairs.answered[:, None]
        unshared = 2 - shares[:, i, j] - shares[:, j, i]
        return cls(i, j, s, t, 1 + s * t * pairs.r[:, i, j] + 2 * unshared, chance)

    def among(self, problems: Ints | Bools) -> "_PairLimits":
        return replace(self, bound=self.bound[problems], chance=self.chance.among(problems))

    def excess(self, x: Floats) -> Floats:
        u = 1 - 2 * x
        cells = self.s * u.take(self.i, axis=1) + self.t * u.take(self.j, axis=1) - self.bound
        return np.concatenate([cells, self.chance.excess(x)], axis=1)

    def normals(self, chosen: Ints, unknowns: Ints) -> Floats:
        of_pair = chosen < len(self.i)
        cells, unknown = (chosen * of_pair)[:, :, None], unknowns[:, None]
        by_u = self.s[cells] * (self.i[cells] == unknown)
        by_u += self.t[cells] * (self.j[cells] == unknown)
        by_chance = self.chance.normals((chosen - len(self.i)) * ~of_pair, unknowns)
        return np.where(of_pair[:, :, None], -2 * by_u, by_chance)

    def force(self, multipliers: Floats) -> Floats:
        force = self.chance.force(multipliers[:, len(self.i) :])
        problems, cells = multipliers[:, : len(self.i)].nonzero()
        for ends, signs in (self.i, self.s), (self.j, self.t):
            pushes = -2 * signs[cells] * multipliers[problems, cells]
            np.add.at(force, (problems, ends[cells]), pushes)
        return force
