"""`ar`: the least dependent errors that explain every agreement rate.

Minimises D(e) = Σ_A (e_A − Π_{i ∈ A} e_i)² subject to the agreement equations. `ar-optimistic`
minimises ‖e‖² instead, which gives the smallest errors that explain them.

We depart from the paper in two ways. The joint rates must form a distribution, which is a little
stricter than e_A ≤ e_{A without i}. And only the mean error rate is held below 1/2, unless
`each_better_than_chance` asks for the paper's bound on each.
"""

from dataclasses import replace

import numpy as np

from streamacc._methods.contract import Options, Problem, Refusal, Solution
from streamacc._methods.paper import fit
from streamacc._methods.paper.joint import Cost, Dependence, SideShares, joint_errors
from streamacc._methods.paper.newton import Minimum
from streamacc._summaries.agreement import Splits
from streamacc._summaries.cells import Floats

MOST_CLASSIFIERS = 16  # arrays have 2^N entries
MOST_SPLITS = 1024  # a step costs up to the cube of this; 11 classifiers cannot exceed it


def solve(problem: Problem, options: Options, cost: Cost = Dependence) -> Solution:
    splits, warnings = fit.complete_rows(problem, options)
    space = unknowns(splits, options)
    minimum, warm = search(space, cost, problem.previous, options)
    return replace(describe(problem, space, cost, minimum, warnings), warm=warm)


def unknowns(splits: Splits, options: Options) -> SideShares:
    width, seen = len(splits.classifiers), len(splits.counts)
    if width > MOST_CLASSIFIERS or seen > MOST_SPLITS:
        raise Refusal(
            "unsupported",
            f"{width} classifiers disagree in {seen:,} ways, and this method takes at most "
            f"{MOST_CLASSIFIERS} classifiers and {MOST_SPLITS:,} ways; use auto or ar-2",
        )
    return SideShares(splits, options.each_better_than_chance)


def search(
    space: SideShares, cost: Cost, previous: Solution | None, options: Options
) -> tuple[Minimum, bool]:
    """The minimum, and whether it was reached from the previous solution."""

    def descend(shares: Floats) -> tuple[Minimum, Floats, Floats]:
        minimum = space.minimise(cost, shares)
        return minimum, space.distribution(minimum.x) @ space.wrong, 1 - space.shares(minimum)

    warm = None
    if previous and (carried := fit.carried_errors(previous, space.splits.classifiers)) is not None:
        # The last shares, if they are for these classifiers. A vote settles the other splits.
        by_side, last = np.zeros(len(space.wrong)), previous.state
        by_side[space.sides] = fit.voted_shares(space.splits, carried)
        if isinstance(last, fit.SplitState) and previous.classifiers == space.splits.classifiers:
            by_side[last.sides] = last.shares
        warm = by_side[space.sides], carried
    return fit.search(descend, fit.majority_shares(space.splits), warm, options)


def describe(
    problem: Problem, space: SideShares, cost: Cost, minimum: Minimum, warnings: fit.Warnings
) -> Solution:
    q = space.distribution(minimum.x)
    influence = space.influence(cost, minimum, space.wrong[space.sets])
    stderr = fit.sampling_stderr(influence, space.splits.counts)
    found = fit.solution(problem, space.splits, joint_errors(q), stderr, warnings)
    return fit.searched(found, minimum, state=fit.SplitState(space.sides, space.shares(minimum), q))
