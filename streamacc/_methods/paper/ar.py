"""`ar`: the least dependent errors that explain every agreement rate.

Minimises D(e) = Σ_A (e_A − Π_{i ∈ A} e_i)² subject to the agreement equations. `ar-optimistic`
minimises ‖e‖² instead, which gives the smallest errors that explain them.

We depart from the paper in two ways. The joint rates must form a distribution, which is a little
stricter than e_A ≤ e_{A without i}. And only the mean error rate is held below 1/2, unless
`each_better_than_chance` asks for the paper's bound on each.
"""

from collections.abc import Sequence
from functools import partial

from streamacc._methods.contract import Options, Outcome, Problem, Refusal, Solution
from streamacc._methods.paper import fit
from streamacc._methods.paper.joint import Cost, Dependence, joint_errors
from streamacc._methods.paper.newton import Minimum
from streamacc._methods.paper.splits import SideMasses
from streamacc._methods.paper.views import Rows, View, complete_rows
from streamacc._summaries.cells import Bools, cells_of
from streamacc._summaries.table import Table

MOST_CLASSIFIERS = 16  # arrays have 2^N entries
MOST_SPLITS = 1024  # a step costs up to the cube of this; 11 classifiers cannot exceed it


def solve(problems: Sequence[Problem], options: Options, cost: Cost = Dependence) -> list[Outcome]:
    usable = partial(view, options=options)
    return fit.outcomes(problems, usable, partial(solve_views, options=options, cost=cost), sets)


def solve_views(views: list[View], options: Options, cost: Cost = Dependence) -> list[Solution]:
    space = SideMasses(Rows(views), options)
    return describe(space, cost, *space.search(cost))


def view(problem: Problem, options: Options) -> View:
    return within_limits(complete_rows(problem, options))


def within_limits(view: View) -> View:
    width = len(view.table.classifiers)
    if width > MOST_CLASSIFIERS or (len(view.table) > MOST_SPLITS and splits(view) > MOST_SPLITS):
        raise Refusal(
            "unsupported",
            f"{width} classifiers disagree in {splits(view):,} ways, and this method takes at most "
            f"{MOST_CLASSIFIERS} classifiers and {MOST_SPLITS:,} ways; use auto or ar-2",
        )
    return view


def sets(classifiers: int) -> int:
    return 1 << classifiers


def splits(view: View) -> int:
    """How many were seen."""
    table, labels = view.table, view.table.labels
    return len(Table.of(table.classifiers, cells_of(labels ^ labels[:, :1]), table.counts))


def describe(space: SideMasses, cost: Cost, minimum: Minimum, warm: Bools) -> list[Solution]:
    rows, q = space.rows, space.distribution(minimum.x)
    stderr = rows.stderr(space.influence(cost, minimum, space.wrong[space.sets]))
    return fit.solutions(rows, joint_errors(q), stderr, minimum, warm, space.states(minimum.x, q))
