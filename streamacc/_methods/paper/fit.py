"""What these methods share: their view of a window, the start of a search, and the solution.

Some see a window pair by pair. The others need complete rows, and cannot use one with a gap.
A search may start from the last window's answer, if where it then ends can be believed.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np
from scipy.special import expit

from streamacc._methods.checks import screen
from streamacc._methods.contract import Options, Problem, Refusal, Solution
from streamacc._methods.likeness import in_triangles, naming
from streamacc._methods.paper.newton import TOLERANCE, Minimum
from streamacc._results import Notice
from streamacc._summaries.agreement import Splits, split_counts
from streamacc._summaries.cells import Floats, Ints, has_output, labels_of
from streamacc._summaries.table import Table, aligned

_SLIVER = 0.1  # a smaller share of the window is unlikely to stand for the rest of it
_WAY_OUT = "auto and ar-2 can use rows in which outputs are missing"

_LARGEST_MOVE = 0.05  # of an error rate; after a larger one the last answer is no guide
_NEAR_CHANCE = 0.45
_CLEAR_OF_GUESSING = 0.15  # the distance from an error rate of 1/2

_PREVALENCE_ROUNDS = 6

Warnings = tuple[Notice, ...]
# From a start to a minimum, its error rates, and the start at which right and wrong are swapped.
Descent = Callable[[Floats], tuple[Minimum, Floats, Floats]]


def complete_rows(problem: Problem, options: Options) -> tuple[Splits, Warnings]:
    """Leave out classifiers of low coverage, and more while the complete rows are a sliver."""
    table = problem.hard
    present = has_output(table.cells)
    if present.all():
        return split_counts(table), ()
    answered = table.answered
    by_coverage = np.argsort(-answered, kind="stable")
    complete = table.counts @ np.logical_and.accumulate(present[:, by_coverage], axis=1)
    covering = answered[by_coverage] >= options.min_coverage * table.examples
    needed = max(1, options.min_examples, _SLIVER * table.examples)
    kept = sorted(table.classifiers[i] for i in by_coverage[covering & (complete >= needed)])
    if covering.sum() < 3:
        reason = f"fewer than three classifiers answer {options.min_coverage:.0%} of the examples"
        raise Refusal("unsupported", f"{reason} (min_coverage); {_WAY_OUT}")
    if len(kept) < 3:
        reason = f"only {complete[2]:,} examples have outputs from the three fullest classifiers"
        raise Refusal("insufficient_data", f"{reason}; {_WAY_OUT}")
    left_out = tuple(name for name in table.classifiers if name not in kept)
    if not left_out:
        return split_counts(table), ()
    rest = Problem(problem.domain, table.select(kept), groups=problem.groups)
    if refusal := screen(rest, options).refusal:
        reason = f"without the classifiers of low coverage, {refusal.reason}"
        raise Refusal(refusal.status, f"{reason}; {_WAY_OUT}")
    message = f"Left out, since too few examples have an output from them; {_WAY_OUT}."
    return split_counts(rest.table), (Notice("low_coverage", message, left_out),)


@dataclass(frozen=True, eq=False)
class Overlaps:
    table: Table
    overlap: Floats  # the examples that both of a pair answered; 0 on the diagonal
    r: Floats  # 2·a_ij − 1; 0 where there is no overlap
    warnings: Warnings

    @cached_property
    def leverage(self) -> Floats:
        """How much more an example weighs in r_ij than in the window."""
        return self.table.examples / np.maximum(self.overlap, 1)

    def pull(self, votes: Floats, i: Ints, j: Ints) -> Floats:
        """How each r_ij responds to each row's share of the examples: rows × pairs."""
        agreed = votes[:, i] * votes[:, j]
        return (agreed - np.abs(agreed) * self.r[i, j]) * self.leverage[i, j]

    def joint_errors(self, e: Floats) -> Floats:
        """e_ij by the pair equation, kept possible; e_i·e_j for a pair that never met."""
        joint = np.where(self.overlap > 0, (e[:, None] + e) / 2 - (1 - self.r) / 4, e[:, None] * e)
        joint = np.clip(joint, 0, np.minimum(e[:, None], e))
        np.fill_diagonal(joint, e)
        return joint


def overlaps(problem: Problem) -> Overlaps:
    """Leaves out classifiers that are in no triple whose three pairs have all answered together."""
    table, pairs = problem.hard, problem.pairs
    overlap = pairs.overlap - np.diag(pairs.overlap.diagonal())
    kept = in_triangles(overlap > 0).sum(axis=1) > 0
    if not kept.any():
        raise Refusal("unidentifiable", "no three classifiers have examples in common pair by pair")
    message = "Left out, since they share no examples with two other classifiers."
    warnings = naming("low_coverage", message, table.classifiers, ~kept)
    r = (2 * pairs.agreed - overlap) / np.maximum(overlap, 1) * (overlap > 0)
    rest, among = table.select(list(compress(table.classifiers, kept))), np.ix_(kept, kept)
    return Overlaps(rest, overlap[among], r[among], warnings)


@dataclass(frozen=True, eq=False)
class SplitState:
    """For each split seen, the share of its examples in which the marked side is wrong."""

    sides: Ints
    shares: Floats
    distribution: Floats  # the fitted q, of which every joint error rate is a sum


def majority_shares(splits: Splits) -> Floats:
    """The smaller side of each split is the wrong one."""
    shares: Floats = (1 + np.sign(splits.signs.sum(axis=1))) / 2
    return shares


def carried_errors(previous: Solution | None, classifiers: tuple[str, ...]) -> Floats | None:
    """The last error rates, with NaN for newcomers; None if too few classifiers remain."""
    if previous is None:
        return None
    known = dict(zip(previous.classifiers, previous.error.tolist(), strict=True))
    errors = np.array([known.get(name, np.nan) for name in classifiers])
    return errors if np.isfinite(errors).sum() >= 2 else None


def voted_shares(splits: Splits, carried: Floats) -> Floats:
    """The side that loses a vote weighted by the last error rates is the wrong one."""
    weights = _log_odds(np.where(np.isnan(carried), 0.5, carried), splits.examples)
    return (splits.signs @ weights > 0).astype(np.float64)


def search(
    descend: Descent, cold: Floats, warm: tuple[Floats, Floats] | None, options: Options
) -> tuple[Minimum, bool]:
    """The minimum, and whether it was reached from `warm`: a start, and the last error rates."""
    if warm is not None:
        minimum, errors, _ = descend(warm[0])
        if minimum.converged and _believable(errors, warm[1], options.each_better_than_chance):
            return minimum, True
    minimum, errors, mirrored = descend(cold)
    if errors.mean() >= 0.5 - TOLERANCE:  # it may have set out the wrong way round
        minimum = min(minimum, descend(mirrored)[0], key=lambda found: found.value)
    return minimum, False


def _believable(errors: Floats, carried: Floats, each: bool) -> bool:
    """Whether a warm search can stand in for a cold one.

    The problems are not convex. One rival optimum is the mirror image, in which the right are
    wrong, and it is pressed against the limit of chance. Others back one or two classifiers and
    call the rest guessers. A search that ends near either kind, or far from where it began, may
    have followed the last window there.
    """
    limited = errors.max() if each else errors.mean()
    informed = (np.abs(errors - 0.5) > _CLEAR_OF_GUESSING).sum()
    strayed = (np.abs(errors - carried) > _LARGEST_MOVE).any()
    return bool(limited < _NEAR_CHANCE and informed >= 3 and not strayed)


def solution(
    problem: Problem, rows: Splits | Table, joint: Floats, stderr: Floats, warnings: Warnings
) -> Solution:
    """For the classifiers of `rows`, from e_ij with e_i on the diagonal.

    These methods never tell the classes apart, so they give no posterior of their own. It is a
    vote weighted by the error rates, with the share of positives fitted to it.
    """
    table, joint = problem.table, np.clip(joint, 0, 1)
    error = joint.diagonal().copy()
    labels = labels_of(aligned(table.classifiers, table.cells, rows.classifiers, 0))
    logits = votes(labels) @ _log_odds(error, rows.examples)
    positive, examples = expit(logits), table.examples
    for _ in range(_PREVALENCE_ROUNDS):
        positives = table.counts @ positive
        positive = expit(logits + np.log((positives + 1) / (examples - positives + 1)))
    return Solution(
        classifiers=rows.classifiers,
        error=error,
        stderr=stderr,
        posterior=np.column_stack([1 - positive, positive]),
        examples_used=rows.examples,
        joint_error=joint,
        warnings=warnings,
    )


def searched(found: Solution, end: Minimum, warm: bool = False, state: object = None) -> Solution:
    """The solution, with how its search went and what the next may start from."""
    return replace(found, iterations=end.steps, converged=end.converged, warm=warm, state=state)


def votes(labels: Ints) -> Floats:
    """+1 for class 1, −1 for class 0, and 0 for no output."""
    return np.where(labels < 0, 0.0, 2.0 * labels - 1)


def _log_odds(error: Floats, examples: int) -> Floats:
    """The weight of each classifier's vote, were errors independent. No vote is certain."""
    return np.log(((1 - error) * examples + 1) / (error * examples + 1))


def sampling_stderr(influence: Floats, counts: Ints) -> Floats:
    """The delta method, given each rate's response to each row's share of the examples.

    One example's worth is added, so that a rate which rests at 0 does not look certain.
    """
    examples = float(counts.sum())
    centred = influence - counts @ influence / examples
    return np.minimum(np.sqrt(counts @ centred**2 + 1) / examples, 0.5)
