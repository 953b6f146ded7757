"""`mle`: the joint error rates under which the observed splits are likeliest.

The likelihood is greatest wherever each split has its observed frequency, whichever side of it is
wrong, so the answer depends on the start. We always start from the likeliest independent errors,
and keep their odds between the two sides of each split. A warm start would make the answer depend
on history, so there is none.
"""

from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np

from streamacc._methods.contract import Options, Outcome, Problem, Solution
from streamacc._methods.paper import fit
from streamacc._methods.paper.newton import minimise
from streamacc._methods.paper.quadratic import Region, block, diagonals
from streamacc._methods.paper.views import Rows, View, complete_rows
from streamacc._summaries.cells import Floats, Ints

_EDGE = 1e-7  # keeps the logarithms finite


def solve(problems: Sequence[Problem], options: Options) -> list[Outcome]:
    usable = partial(complete_rows, options=options)
    return fit.outcomes(problems, usable, partial(_solve_views, options=options))


def _solve_views(views: list[View], options: Options) -> list[Solution]:
    rows = Rows(views)
    by_vote = rows.mean(1 - rows.votes * np.sign(rows.votes.sum(axis=2, keepdims=True))) / 2
    edge = np.full_like(by_vote, _EDGE)
    region = Region(edge, 1 - edge, fit.below_chance(rows, options))
    minimum = minimise(partial(_IndependentFit, rows), np.clip(by_vote, 0.001, 0.999), region)
    e, at = minimum.x, _IndependentFit(rows, minimum.x, np.arange(len(views)))
    joint = np.zeros((len(views), rows.width, rows.width))
    for wrong, share in (rows.votes < 0, at.shares), (rows.votes > 0, 1 - at.shares):
        joint += (wrong.mT * (rows.frequencies * share)[:, None]) @ wrong.astype(np.float64)
    # These are equal already, unless the limit of chance has held a rate down.
    joint = np.minimum(joint, np.minimum(e[:, :, None], e[:, None]))
    u, _, _ = minimum.adjoint(np.eye(rows.width))
    return fit.solutions(rows, joint, rows.stderr(at.scores @ u), minimum)


class _IndependentFit:
    """−log L for each example, were errors independent with rates e."""

    def __init__(self, rows: Rows, e: Floats, among: Ints) -> None:
        self.votes, self.frequencies = rows.votes[among], rows.frequencies[among]
        self.e = e[:, None]
        # That the side which votes −1 is the wrong one.
        log_odds = (self.votes @ np.log((1 - e) / e)[:, :, None])[:, :, 0]
        either = np.logaddexp(log_odds / 2, -log_odds / 2)
        self.shares = np.exp(log_odds / 2 - either)
        self.value: Floats = -np.vecdot(self.frequencies, either) - np.log(e * (1 - e)).sum(1) / 2

    @cached_property
    def scores(self) -> Floats:
        """∂ log p(split) / ∂e."""
        wrong: Floats = 0.5 + (0.5 - self.shares[:, :, None]) * self.votes
        return (wrong - self.e) / (self.e * (1 - self.e))

    @cached_property
    def gradient(self) -> Floats:
        return -(self.frequencies[:, None] @ self.scores)[:, 0]

    def hessian(self, chosen: Ints, exact: bool) -> Floats:
        frequencies = self.frequencies
        signs = self.votes / (self.e * (1 - self.e))
        doubt = frequencies * self.shares * (1 - self.shares)
        hessian: Floats = -(signs.mT * doubt[:, None]) @ signs
        diagonals(hessian)[:] = (frequencies[:, None] @ self.scores**2)[:, 0]
        if not exact:
            curvatures, directions = np.linalg.eigh(hessian)
            hessian = (directions * np.abs(curvatures)[:, None]) @ directions.mT
        return block(hessian, chosen)
