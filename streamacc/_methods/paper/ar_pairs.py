"""`ar-2`: `ar` on pairs alone.

The pair equation gives e_ij = (e_i + e_j − d_ij) / 2, where d_ij = 1 − a_ij, which leaves N
unknowns. With u = 1 − 2e and r = 1 − 2d, the dependence e_ij − e_i·e_j is (r_ij − u_i·u_j) / 4.

The paper has no missing outputs. We take each pair's agreement over the examples that both
answered, weight the pair by their number, and loosen its limits by the share that only one did.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streamacc._methods.contract import Options, Problem, Solution
from streamacc._methods.paper import fit
from streamacc._methods.paper.joint import below_chance
from streamacc._methods.paper.newton import AtMost, Minimum, Region, minimise
from streamacc._summaries.cells import Floats, Ints


def solve(problem: Problem, options: Options) -> Solution:
    pairs = fit.overlaps(problem)
    width, each = len(pairs.r), options.each_better_than_chance
    weights = pairs.overlap / pairs.overlap.max()
    limits = _PairLimits.of(pairs, below_chance(width, each))
    region = Region(np.zeros(width), np.ones(width), limits)

    def descend(e: Floats) -> tuple[Minimum, Floats, Floats]:
        minimum = minimise(lambda e: _PairDependence(pairs.r, weights, e), e, region)
        return minimum, minimum.x, 1 - minimum.x

    cold = _first_guess(pairs.r, weights)
    carried = fit.carried_errors(problem.previous, pairs.table.classifiers)
    resumed = None if carried is None else (np.where(np.isnan(carried), cold, carried), carried)
    minimum, warm = fit.search(descend, cold, resumed, options)
    stderr = fit.sampling_stderr(_influence(pairs, weights, limits, minimum), pairs.table.counts)
    joint = pairs.joint_errors(minimum.x)
    found = fit.solution(problem, pairs.table, joint, stderr, pairs.warnings)
    return fit.searched(found, minimum, warm)


def _first_guess(r: Floats, weights: Floats) -> Floats:
    """Under independence r = u·uᵀ off the diagonal, so u is near r's leading eigenvector."""
    leading = np.linalg.eigh(weights * r)[1][:, -1]
    signs = np.where(leading < 0, -1.0, 1.0)
    reach = weights.sum(axis=1)
    u: Floats = signs * np.sqrt((weights * np.abs(r)).sum(axis=1) / reach)
    return np.clip((1 - (u if u.sum() >= 0 else -u)) / 2, 0.001, 0.999)


class _PairDependence:
    """Σ_{i<j} w_ij·(e_ij − e_i·e_j)², around one e."""

    def __init__(self, r: Floats, weights: Floats, e: Floats) -> None:
        self.weights, self.u = weights, 1 - 2 * e
        gaps = (r - self.u[:, None] * self.u) / 4
        self.weighted = weights * gaps
        self.value = float((self.weighted * gaps).sum()) / 2

    @cached_property
    def gradient(self) -> Floats:
        return self.weighted @ self.u

    def hessian(self, chosen: Ints, exact: bool) -> Floats:
        u = self.u
        hessian = (self.weights * u[:, None] * u + np.diag(self.weights @ u**2)) / 2
        return (hessian - 2 * exact * self.weighted)[np.ix_(chosen, chosen)]


@dataclass(frozen=True, eq=False)
class _PairLimits:
    """The four cells of each pair's table of errors are not negative; then the limit of chance.

    For signs s and t, a cell's limit is s·u_i + t·u_j − s·t·r_ij ≤ 1.
    """

    i: Ints
    j: Ints
    s: Floats
    t: Floats
    bound: Floats
    chance: AtMost

    @classmethod
    def of(cls, pairs: fit.Overlaps, chance: AtMost) -> "_PairLimits":
        i, j = np.tile(np.triu(pairs.overlap).nonzero(), 4)
        s, t = np.repeat([[1.0, 1, -1, -1], [1, -1, 1, -1]], len(i) // 4, axis=1)
        answered = pairs.table.answered
        unshared = 2 - pairs.overlap[i, j] * (1 / answered[i] + 1 / answered[j])
        return cls(i, j, s, t, 1 + s * t * pairs.r[i, j] + 2 * unshared, chance)

    def excess(self, x: Floats) -> Floats:
        u = 1 - 2 * x
        cells = self.s * u[self.i] + self.t * u[self.j] - self.bound
        return np.concatenate([cells, self.chance.excess(x)])

    def normals(self, chosen: Ints) -> Floats:
        normals = np.zeros((len(chosen), self.chance.matrix.shape[1]))
        of_pair = chosen < len(self.i)
        rows, cells = of_pair.nonzero()[0], chosen[of_pair]
        normals[rows, self.i[cells]] = -2 * self.s[cells]
        normals[rows, self.j[cells]] = -2 * self.t[cells]
        normals[~of_pair] = self.chance.normals(chosen[~of_pair] - len(self.i))
        return normals


def _influence(
    pairs: fit.Overlaps, weights: Floats, limits: _PairLimits, minimum: Minimum
) -> Floats:
    """A row moves each r_ij, and through them the gradient and the limits that bind."""
    by_gradient, by_excess = minimum.adjoint(np.eye(len(weights)))
    cast = fit.votes(pairs.table.labels)
    present = np.abs(cast)
    pull = weights * pairs.leverage * (1 - 2 * minimum.x) / 4
    gradient = cast * (cast @ pull.T) - present * (present @ (pull * pairs.r).T)
    of_pair = minimum.last.binding < len(limits.i)
    cells = minimum.last.binding[of_pair]
    excess = -limits.s[cells] * limits.t[cells] * pairs.pull(cast, limits.i[cells], limits.j[cells])
    return -gradient @ by_gradient - excess @ by_excess[of_pair]
