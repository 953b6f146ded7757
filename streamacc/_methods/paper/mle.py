"""`mle`: the joint error rates under which the observed splits are likeliest.

The likelihood is greatest wherever each split has its observed frequency, whichever side of it is
wrong, so the answer depends on the start. We always start from the likeliest independent errors,
and keep their odds between the two sides of each split. A warm start would make the answer depend
on history, so there is none.
"""

from functools import cached_property

import numpy as np
from scipy.special import expit

from streamacc._methods.contract import Options, Problem, Solution
from streamacc._methods.paper import fit
from streamacc._methods.paper.joint import below_chance
from streamacc._methods.paper.newton import Region, minimise
from streamacc._summaries.agreement import Splits
from streamacc._summaries.cells import Floats, Ints

_EDGE = 1e-7  # keeps the logarithms finite


def solve(problem: Problem, options: Options) -> Solution:
    splits, warnings = fit.complete_rows(problem, options)
    width = len(splits.classifiers)
    limits = below_chance(width, options.each_better_than_chance)
    region = Region(np.full(width, _EDGE), np.full(width, 1 - _EDGE), limits)
    by_vote = 0.5 + (splits.frequencies * (0.5 - fit.majority_shares(splits))) @ splits.signs
    minimum = minimise(lambda e: _IndependentFit(splits, e), np.clip(by_vote, 0.001, 0.999), region)
    at = _IndependentFit(splits, minimum.x)
    sides, others = splits.sides.astype(np.float64), 1.0 - splits.sides
    joint = (sides.T * (splits.frequencies * at.shares)) @ sides
    joint += (others.T * (splits.frequencies * (1 - at.shares))) @ others
    # These are equal already, unless the limit of chance has held a rate down.
    joint = np.minimum(joint, np.minimum(minimum.x[:, None], minimum.x))
    u, _ = minimum.adjoint(np.eye(width))
    stderr = fit.sampling_stderr(at.scores @ u, splits.counts)
    return fit.searched(fit.solution(problem, splits, joint, stderr, warnings), minimum)


class _IndependentFit:
    """−log L for each example, were errors independent with rates e."""

    def __init__(self, splits: Splits, e: Floats) -> None:
        self.splits, self.e = splits, e
        log_odds = splits.signs @ np.log((1 - e) / e)  # that the marked side is the wrong one
        self.shares = expit(log_odds)
        log_p = np.logaddexp(log_odds / 2, -log_odds / 2) + np.log(e * (1 - e)).sum() / 2
        self.value = -float(splits.frequencies @ log_p)

    @cached_property
    def scores(self) -> Floats:
        """∂ log p(split) / ∂e."""
        wrong: Floats = 0.5 + (0.5 - self.shares[:, None]) * self.splits.signs
        return (wrong - self.e) / (self.e * (1 - self.e))

    @cached_property
    def gradient(self) -> Floats:
        return -self.splits.frequencies @ self.scores

    def hessian(self, chosen: Ints, exact: bool) -> Floats:
        frequencies, scores = self.splits.frequencies, self.scores[:, chosen]
        signs = (self.splits.signs / (self.e * (1 - self.e)))[:, chosen]
        hessian: Floats = -(signs.T * (frequencies * self.shares * (1 - self.shares))) @ signs
        np.fill_diagonal(hessian, frequencies @ scores**2)
        if not exact:
            curvatures, directions = np.linalg.eigh(hessian)
            hessian = (directions * np.abs(curvatures)) @ directions.T
        return hessian
