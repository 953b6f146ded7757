"""`map`: the likelihood of the splits, with a prior against dependent errors.

Minimises −log L + λ·D(e), where a split's probability is q(one side) + q(the other). `ar` is its
limit for many examples, so the two differ only for small windows or a large λ. It departs from the
paper as `ar` does. The search finds that limit first, warm if it can, and goes on from there.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from streamacc._methods.contract import Options, Problem, Solution
from streamacc._methods.paper import ar, fit, mle
from streamacc._methods.paper.joint import Dependence, SideShares, joint_errors, kernel
from streamacc._methods.paper.newton import AtMost, Minimum, Region, minimise
from streamacc._summaries.cells import Floats, Ints

# For each example. A fainter prior would be lost in rounding, and moves no rate by 0.00001.
FAINTEST_PRIOR = 1e-5


def solve(problem: Problem, options: Options) -> Solution:
    if options.prior_weight == 0:
        return mle.solve(problem, options)
    splits, warnings = fit.complete_rows(problem, options)
    space = ar.unknowns(splits, options)
    limit, warm = ar.search(space, Dependence, problem.previous, options)
    minimum = _descend(space, space.distribution(limit.x), options)
    q = minimum.x
    u, _ = minimum.adjoint(space.wrong)
    influence = (u[space.sides] + u[space.others]) / (q[space.sides] + q[space.others])[:, None]
    stderr = fit.sampling_stderr(influence, splits.counts)
    found = fit.solution(problem, splits, joint_errors(q), stderr, warnings)
    both = replace(minimum, steps=limit.steps + minimum.steps)
    return fit.searched(found, both, warm, fit.SplitState(space.sides, space.shares(limit), q))


def _descend(space: SideShares, start: Floats, options: Options) -> Minimum:
    sets = len(space.wrong)
    weight = max(options.prior_weight / space.splits.examples, FAINTEST_PRIOR)
    # Σq ≤ 1 is as good as Σq = 1, since any mass to spare can go to the empty set at no cost.
    limits = np.vstack([np.ones(sets), space.weights @ (space.wrong.T - 0.5)])
    total = AtMost(limits, np.eye(len(limits))[0])
    region = Region(np.zeros(sets), np.full(sets, np.inf), total)
    return minimise(lambda q: _Posterior(space, weight, q), start, region)


class _Posterior:
    """The objective for each example, around one q."""

    def __init__(self, space: SideShares, weight: float, q: Floats) -> None:
        self.space, self.weight = space, weight
        self.prior = Dependence(q)
        self.p = q[space.sides] + q[space.others]
        self.value = np.inf
        if self.p.min() > 0:
            frequencies = space.splits.frequencies
            self.value = weight * self.prior.value - float(frequencies @ np.log(self.p))

    @cached_property
    def gradient(self) -> Floats:
        return self.weight * self.prior.gradient - self._by_set(1)

    def hessian(self, chosen: Ints, exact: bool) -> Floats:
        basis, core = self.prior.low_rank(chosen, exact)
        hessian = 2 * self.weight * kernel(chosen, chosen) + basis @ (self.weight * core @ basis.T)
        splits = np.minimum(chosen, len(self.space.wrong) - 1 - chosen)
        rows, columns = (splits[:, None] == splits).nonzero()
        hessian[rows, columns] += self._by_set(2)[chosen[rows]]
        return hessian

    def _by_set(self, power: int) -> Floats:
        """f / p^power of each set's split."""
        space, by_set = self.space, np.zeros(len(self.space.wrong))
        by_set[space.sides] = by_set[space.others] = space.splits.frequencies / self.p**power
        return by_set
