"""What the agreement equations leave free in a joint distribution of errors.

An example *splits* the classifiers into a *side*, which lacks the first of them, and the *others*.
One of the two is wrong. The equations say only that each split has its observed frequency. What
stays free is, for each split, how much of that frequency has the side wrong. With those masses as
the unknowns, the equations and e_A ≤ e_{A without i} hold by construction, and unseen splits drop
out.
"""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from streamacc._methods.contract import Options
from streamacc._methods.paper import fit
from streamacc._methods.paper.joint import Cost, kernel, kernel_times, members
from streamacc._methods.paper.newton import Minimum, Objective
from streamacc._methods.paper.quadratic import AtMost, Region, each
from streamacc._methods.paper.views import Rows
from streamacc._summaries.cells import Bools, Floats, Ints


@dataclass(frozen=True, eq=False, slots=True)
class SplitState:
    sides: Ints
    shares: Floats  # of each split's examples, in which its side is wrong; NaN if it has none
    distribution: Floats  # the fitted q, of which every joint error rate is a sum


class SideMasses:
    """A batch's unknowns: x(s) = q(side s), for each split that any of its domains has seen."""

    def __init__(self, rows: Rows, options: Options) -> None:
        self.rows, self.options, self.wrong = rows, options, members(rows.width)
        side_of_row = (rows.votes != rows.votes[:, :, :1]) @ (1 << np.arange(rows.width))
        seen = np.bincount(side_of_row.ravel()) > 0
        self.split_of_row: Ints = (seen.cumsum() - 1)[side_of_row]
        self.sides: Ints = np.flatnonzero(seen)
        self.others: Ints = self.sides ^ (len(self.wrong) - 1)
        self.sets = np.concatenate([self.sides, self.others])
        self.signs: Floats = 1 - 2 * self.wrong[self.sides]  # −1 for the side
        counts = np.zeros((len(rows.views), len(self.sides)))
        np.add.at(counts, (each(counts), self.split_of_row), rows.counts.astype(np.float64))
        self.frequencies: Floats = counts / rows.examples
        self.chance = fit.below_chance(rows, options).matrix
        self._errors_at_zero: Floats = self.frequencies @ self.wrong[self.others]
        limits = AtMost(self.chance @ -self.signs.T, 0.5 - self._errors_at_zero @ self.chance.T)
        self.region = Region(np.zeros_like(counts), self.frequencies, limits)

    def distribution(self, x: Floats, among: Ints | slice = np.s_[:]) -> Floats:
        q = np.zeros((len(x), len(self.wrong)))
        q[:, self.sides], q[:, self.others] = x, self.frequencies[among] - x
        return q

    def errors(self, x: Floats) -> Floats:
        return self._errors_at_zero - x @ self.signs

    def mirrored(self, x: Floats) -> Floats:
        return self.frequencies - x

    def objective(self, cost: Cost) -> Objective:
        return partial(_CostOfMasses, self, cost)

    def search(self, cost: Cost) -> tuple[Minimum, Bools]:
        """The minima, and which were reached from the previous solutions.

        From nothing, the smaller part of each split is the wrong one. Otherwise the last shares
        stand, and a vote weighted by the last error rates settles any other split.
        """
        cold = self.frequencies * (1 + np.sign(self.signs.sum(axis=1))) / 2
        carried = fit.carried_errors(self.rows)
        by_side = np.full((len(cold), len(self.wrong)), np.nan)
        for shares, state in zip(by_side, fit.last_states(self.rows), strict=True):
            if isinstance(state, SplitState):
                shares[state.sides] = state.shares
        last = by_side[:, self.sides]
        outvoted = fit.vote_weights(carried, self.rows) @ self.signs.T > 0
        warm = self.frequencies * np.where(np.isnan(last), outvoted, last)
        return fit.search(self, self.objective(cost), cold, warm, carried, self.options)

    def states(self, x: Floats, q: Floats) -> list[SplitState]:
        shares = x / np.where(self.frequencies > 0, self.frequencies, np.nan)
        return [SplitState(self.sides, s.copy(), d.copy()) for s, d in zip(shares, q, strict=True)]

    def influence(self, cost: Cost, minimum: Minimum, readout: Floats) -> Floats:
        """How the readings Σ_z q(z)·readout(z) respond to each row's share of the examples.

        `readout` has a row for each of `sets`, and the domains may share it.
        """
        splits, sets = len(self.sides), self.sets
        u, v, limits = minimum.adjoint(readout[..., :splits, :] - readout[..., splits:, :])
        moved = np.concatenate([u, -u], axis=1)
        spread = np.zeros((len(u), u.shape[2], len(self.wrong)))
        spread[:, :, sets] = moved.mT
        at = cost(self.distribution(minimum.x))
        basis, core = at.low_rank(np.tile(sets, (len(u), 1)), exact=True)
        curved = 2 * kernel_times(spread)[:, :, sets].mT + basis @ (core @ (basis.mT @ moved))
        by_set = readout - curved - self.wrong[sets] @ (self.chance[limits].mT @ v)
        shares = (minimum.x / np.where(self.frequencies > 0, self.frequencies, 1))[:, :, None]
        by_split: Floats = shares * by_set[:, :splits] + (1 - shares) * by_set[:, splits:]
        return by_split[each(u), self.split_of_row]


class _CostOfMasses:
    def __init__(self, space: SideMasses, cost: Cost, x: Floats, among: Ints) -> None:
        self.space = space
        self.cost = cost(space.distribution(x, among))
        self.value = self.cost.value

    @cached_property
    def gradient(self) -> Floats:
        return self.cost.gradient[:, self.space.sides] - self.cost.gradient[:, self.space.others]

    def hessian(self, chosen: Ints, exact: bool) -> Floats:
        sides, others = self.space.sides[chosen], self.space.others[chosen]
        basis, core = self.cost.low_rank(np.concatenate([sides, others], axis=1), exact)
        basis = basis[:, : chosen.shape[1]] - basis[:, chosen.shape[1] :]
        across = kernel(sides, others)
        hessian: Floats = basis @ core @ basis.mT
        hessian += 2 * (kernel(sides, sides) + kernel(others, others) - across - across.mT)
        return hessian
