"""What these methods share: their batches, the start of a search, and the solution.

A search may start from the last window's answer, if where it then ends can be believed.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Protocol

import numpy as np

from streamacc._methods.batches import grouped, padded
from streamacc._methods.contract import Options, Outcome, Problem, Refusal, Solution
from streamacc._methods.paper.newton import TOLERANCE, Minimum, Objective, minimise
from streamacc._methods.paper.quadratic import AtMost, Region, diagonals
from streamacc._methods.paper.views import Rows, View, votes
from streamacc._summaries.cells import ABSENT, Bools, Floats
from streamacc._summaries.table import aligned

_MOST_CURVATURES = 2**18  # entries in a batch's Hessians; larger problems gain nothing by company

_LARGEST_MOVE = 0.05  # of an error rate; after a larger one the last answer is no guide
_NEAR_CHANCE = 0.45
_CLEAR_OF_GUESSING = 0.15  # the distance from an error rate of 1/2
_TIED = 1e-13  # between two minima, so that rounding never chooses

_PREVALENCE_ROUNDS = 6
_SUREST = 300.0  # log odds, beyond which the odds would overflow


def outcomes(
    problems: Sequence[Problem],
    view: Callable[[Problem], View],
    solve: Callable[[list[View]], Iterable[Solution]],
    unknowns: Callable[[int], int] = lambda width: width,
) -> list[Outcome]:
    """Solves together the views that have as many classifiers. Taking a view may be refused."""
    seen = viewed(problems, view)
    views = [found for found in seen if isinstance(found, View)]
    solved: dict[View, Solution] = {}
    for batch in batches(views, lambda view: len(view.table.classifiers), unknowns):
        solved.update(zip(batch, solve(batch), strict=True))
    return [solved[found] if isinstance(found, View) else found for found in seen]


def viewed(problems: Sequence[Problem], view: Callable[[Problem], View]) -> list[View | Refusal]:
    seen: list[View | Refusal] = []
    for problem in problems:
        try:
            seen.append(view(problem))
        except Refusal as refusal:
            seen.append(refusal)
    return seen


def batches(
    views: Sequence[View], shape: Callable[[View], Hashable], unknowns: Callable[[int], int]
) -> Iterator[list[View]]:
    """`unknowns` says how many a method has for a number of classifiers."""
    for alike in grouped(views, shape):
        size = max(1, _MOST_CURVATURES // unknowns(len(alike[0].table.classifiers)) ** 2)
        yield from (alike[start : start + size] for start in range(0, len(alike), size))


def below_chance(rows: Rows, options: Options) -> AtMost:
    """The limit of 1/2 on each error rate, or on their mean."""
    width = rows.width
    weights = np.eye(width) if options.each_better_than_chance else np.full((1, width), 1 / width)
    return AtMost(weights, np.full((len(rows.views), len(weights)), 0.5))


def carried_errors(rows: Rows) -> Floats:
    """The last error rates, with NaN for newcomers."""
    errors = np.full((len(rows.views), rows.width), np.nan)
    for carried, view in zip(errors, rows.views, strict=True):
        if (previous := view.problem.previous) is None:
            continue
        if previous.classifiers == view.table.classifiers:
            carried[:] = previous.error
        else:
            known = dict(zip(previous.classifiers, previous.error.tolist(), strict=True))
            carried[:] = [known.get(name, np.nan) for name in view.table.classifiers]
    return errors


def last_states(rows: Rows) -> Iterator[object]:
    """Of the last solves, where those were of the same classifiers."""
    for view in rows.views:
        previous = view.problem.previous
        yield previous and previous.classifiers == view.table.classifiers and previous.state


def vote_weights(error: Floats, rows: Rows) -> Floats:
    """The log odds of each classifier, were errors independent. No vote is certain."""
    weights = np.log(((1 - error) * rows.examples + 1) / (error * rows.examples + 1))
    return np.where(np.isnan(error), 0, weights)


class Space(Protocol):
    """The unknowns of a batch."""

    region: Region

    def errors(self, x: Floats) -> Floats: ...

    def mirrored(self, x: Floats) -> Floats:
        """The point at which right and wrong are swapped."""


def search(
    space: Space,
    objective: Objective,
    cold: Floats,
    warm: Floats,
    carried: Floats,
    options: Options,
) -> tuple[Minimum, Bools]:
    """The minima, and which were reached from `warm`. `carried` are the last error rates."""
    minimum = minimise(objective, warm, space.region, np.isfinite(carried).sum(axis=1) >= 2)
    kept = minimum.converged & _believable(space.errors(minimum.x), carried, options)
    if not kept.all():
        minimum = minimum.unless(~kept, minimise(objective, cold, space.region, ~kept))
        # It may have set out the wrong way round.
        if (doubtful := space.errors(minimum.x).mean(axis=1) >= 0.5 - TOLERANCE).any():
            rival = minimise(objective, space.mirrored(minimum.x), space.region, doubtful)
            minimum = minimum.unless(rival.value < minimum.value - _TIED, rival)
    return minimum, kept


def _believable(errors: Floats, carried: Floats, options: Options) -> Bools:
    """Whether a warm search can stand in for a cold one.

    The problems are not convex. One rival optimum is the mirror image, in which the right are
    wrong, and it is pressed against the limit of chance. Others back one or two classifiers and
    call the rest guessers. A search that ends near either kind, or far from where it began, may
    have followed the last window there.
    """
    limited = errors.max(axis=1) if options.each_better_than_chance else errors.mean(axis=1)
    informed = (np.abs(errors - 0.5) > _CLEAR_OF_GUESSING).sum(axis=1)
    strayed = (np.abs(errors - carried) > _LARGEST_MOVE).any(axis=1)
    believable: Bools = (limited < _NEAR_CHANCE) & (informed >= 3) & ~strayed
    return believable


def solutions(
    rows: Rows,
    joint: Floats,
    stderr: Floats,
    end: Minimum | None = None,
    warm: Bools | None = None,
    states: Sequence[object] = (),
) -> list[Solution]:
    """From e_ij with e_i on the diagonal, how the search went, and what the next may start from.

    Each gets copies, so that a domain which falls quiet does not keep its whole batch in memory.
    """
    joint = np.clip(joint, 0, 1)
    error = diagonals(joint)
    posterior, examples = _posterior(rows, error), rows.examples[:, 0].tolist()
    return [
        Solution(
            classifiers=view.table.classifiers,
            error=error[n].copy(),
            stderr=stderr[n].copy(),
            posterior=posterior[n, : len(view.problem.table)].copy(),
            examples_used=examples[n],
            joint_error=joint[n].copy(),
            warnings=view.warnings,
            warm=warm is not None and bool(warm[n]),
            iterations=int(end.steps[n]) if end else 0,
            converged=not end or bool(end.converged[n]),
            state=states[n] if states else None,
        )
        for n, view in enumerate(rows.views)
    ]


def _posterior(rows: Rows, error: Floats) -> Floats:
    """For every row of the problems' own tables.

    These methods never tell the classes apart, so they give no posterior of their own. It is a
    vote weighted by the error rates, with the share of positives fitted to it.
    """
    tables = [(view.problem.table, view.table.classifiers) for view in rows.views]
    cells = padded(
        [aligned(table.classifiers, table.cells, used, ABSENT) for table, used in tables]
    )
    counts = padded([table.counts for table, _ in tables]).astype(np.float64)
    logits = (votes(cells) @ vote_weights(error, rows)[:, :, None])[:, :, 0]
    odds, examples = np.exp(logits.clip(-_SUREST, _SUREST)), counts.sum(axis=1)
    positive = odds / (1 + odds)
    for _ in range(_PREVALENCE_ROUNDS):
        positives = np.vecdot(counts, positive)
        positive = odds / (((examples - positives + 1) / (positives + 1))[:, None] + odds)
    return np.stack([1 - positive, positive], axis=2)
