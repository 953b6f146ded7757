"""`ar`: the least dependent errors that explain every agreement rate.

Minimises D(e) = Σ_A (e_A − Π_{i ∈ A} e_i)² subject to the agreement equations. `ar-optimistic`
minimises ‖e‖² instead, which gives the smallest errors that explain them.

We depart from the paper in two ways. The joint rates must form a distribution, which is a little
stricter than e_A ≤ e_{A without i}. And only the mean error rate is held below 1/2, unless
`each_better_than_chance` asks for the paper's bound on each.
"""

from streamacc._methods.contract import Options, Problem, Refusal, Solution
from streamacc._methods.paper.fit import (
    Fit,
    SplitState,
    believable,
    carried_errors,
    carried_shares,
    majority_shares,
    or_mirrored,
    sampling_stderr,
)
from streamacc._methods.paper.joint import Cost, Dependence, SideShares, Size, joint_errors
from streamacc._methods.paper.newton import Minimum
from streamacc._methods.paper.window import complete_rows
from streamacc._summaries.agreement import Splits

MOST_CLASSIFIERS = 16  # arrays have 2^N entries
MOST_SPLITS = 1024  # a step costs up to the cube of this; 11 classifiers cannot exceed it


def solve(problem: Problem, options: Options, cost: Cost = Dependence) -> Solution:
    rows = complete_rows(problem, options)
    space = unknowns(rows.splits, options)
    minimum, warm = search(space, cost, problem.previous, options)
    return describe(space, cost, minimum, warm).solution(problem, rows.warnings)


def solve_optimistic(problem: Problem, options: Options) -> Solution:
    return solve(problem, options, Size)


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
    carried = carried_errors(previous, space.splits.classifiers)
    if previous is not None and carried is not None:
        minimum = space.minimise(cost, carried_shares(previous, carried, space))
        errors = space.distribution(minimum.x) @ space.wrong
        if believable(minimum, errors, carried, options.each_better_than_chance):
            return minimum, True
    cold = space.minimise(cost, majority_shares(space.splits))
    errors = space.distribution(cold.x) @ space.wrong
    return or_mirrored(cold, errors, lambda: space.minimise(cost, 1 - space.shares(cold))), False


def describe(space: SideShares, cost: Cost, minimum: Minimum, warm: bool) -> Fit:
    q = space.distribution(minimum.x)
    influence = space.influence(cost, minimum, space.wrong[space.sets])
    return Fit(
        classifiers=space.splits.classifiers,
        joint=joint_errors(q),
        stderr=sampling_stderr(influence, space.splits.counts),
        examples=space.splits.examples,
        warm=warm,
        steps=minimum.steps,
        converged=minimum.converged,
        state=SplitState(space.sides, space.shares(minimum), q),
    )
