"""`map`: the likelihood of the splits, with a prior against dependent errors.

Minimises −log L + λ·D(e), where a split's probability is q(one side) + q(the other). `ar` is its
limit for many examples, so the two differ only for small windows or a large λ. It departs from the
paper as `ar` does. The search finds that limit first, warm if it can, and goes on from there.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from streamacc._methods.contract import Options, Outcome, Problem, Solution
from streamacc._methods.paper import ar, fit, mle
from streamacc._methods.paper.joint import Dependence, joint_errors, kernel
from streamacc._methods.paper.newton import Minimum, minimise
from streamacc._methods.paper.quadratic import AtMost, Region, each
from streamacc._methods.paper.splits import SideMasses
from streamacc._methods.paper.views import Rows, View
from streamacc._summaries.cells import Floats, Ints

# For each example. A fainter prior would be lost in rounding, and moves no rate by 0.00001.
FAINTEST_PRIOR = 1e-5


def solve(problems: Sequence[Problem], options: Options) -> list[Outcome]:
    if options.prior_weight == 0:
        return mle.solve(problems, options)
    usable = partial(ar.view, options=options)
    return fit.outcomes(problems, usable, partial(_solve_views, options=options), ar.sets)


def _solve_views(views: list[View], options: Options) -> list[Solution]:
    rows = Rows(views)
    space = SideMasses(rows, options)
    limit, warm = space.search(Dependence)
    minimum = _descend(space, space.distribution(limit.x), options)
    q, (u, _, _) = minimum.x, minimum.adjoint(space.wrong)
    own, sides = each(q), space.sides[space.split_of_row]
    p = np.where(rows.counts > 0, q[own, sides] + q[own, ~sides], 1)
    stderr = rows.stderr((u[own, sides] + u[own, ~sides]) / p[:, :, None])
    both = replace(minimum, steps=limit.steps + minimum.steps)
    return fit.solutions(rows, joint_errors(q), stderr, both, warm, space.states(limit.x, q))


def _descend(space: SideMasses, start: Floats, options: Options) -> Minimum:
    weight = np.maximum(options.prior_weight / space.rows.examples, FAINTEST_PRIOR)
    # Σq ≤ 1 is as good as Σq = 1, since any mass to spare can go to the empty set at no cost.
    limits = np.vstack([np.ones(len(space.wrong)), space.chance @ space.wrong.T - 0.5])
    total = AtMost(limits, np.tile(np.eye(len(limits))[0], (len(start), 1)))
    region = Region(np.zeros_like(start), np.full_like(start, np.inf), total)
    return minimise(partial(_Posterior, space, weight), start, region)


class _Posterior:
    """The objective for each example, around one q."""

    def __init__(self, space: SideMasses, weights: Floats, q: Floats, among: Ints) -> None:
        self.space, self.frequencies, self.weight = space, space.frequencies[among], weights[among]
        self.prior = Dependence(q)
        p = np.where(self.frequencies > 0, q[:, space.sides] + q[:, space.others], 1)
        self.p = np.where(p > 0, p, 1)
        value = self.weight[:, 0] * self.prior.value - np.vecdot(self.frequencies, np.log(self.p))
        self.value = np.where(p.min(axis=1) > 0, value, np.inf)

    @cached_property
    def gradient(self) -> Floats:
        return self.weight * self.prior.gradient - self._by_set(1)

    def hessian(self, chosen: Ints, exact: bool) -> Floats:
        basis, core = self.prior.low_rank(chosen, exact)
        hessian: Floats = basis @ (core / 2) @ basis.mT
        hessian += kernel(chosen, chosen)
        hessian *= 2 * self.weight[:, :, None]
        # The likelihood ties each set only to itself and to the rest of its split.
        splits = np.minimum(chosen, self.prior.q.shape[1] - 1 - chosen).astype(np.uint16)
        tied = np.flatnonzero(splits[:, :, None] == splits[:, None])
        hessian.flat[tied] += self._by_set(2)[each(chosen), chosen].flat[tied // chosen.shape[1]]
        return hessian

    def _by_set(self, power: int) -> Floats:
        """f / p^power of each set's split."""
        space, by_set = self.space, np.zeros_like(self.prior.q)
        by_set[:, space.sides] = by_set[:, space.others] = self.frequencies / self.p**power
        return by_set
