"""What the counts say of any method's solution: the least noise it can have, and its warnings."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from streamacc._methods.batches import by_shape
from streamacc._methods.contract import Problem, Solution
from streamacc._methods.likeness import naming
from streamacc._methods.posterior import binomial_stderr
from streamacc._results import Notice
from streamacc._summaries.cells import Floats, pairs_among

_SUREST = 0.995  # a correlation with the truth; at 1 a witness would settle everything

_NEAR_CHANCE = 0.9  # of the error of guessing
_NOISY = 0.1  # a stderr at which an error rate says little
# Limits on e_ij − e_i·e_j. The first puts a pair's agreement 5 points off. Votes favour errors
# that never coincide, and reach the second even on three independent classifiers.
_TOGETHER, _APART = 0.025, -1 / 16

_WORSE_THAN_CHANCE = (
    "Wrong more often than guessing would be. Check for swapped classes or a wrong threshold."
)
_MIRRORED = (
    "These classifiers are near chance on average, so the counts barely tell the right ones from "
    "the wrong ones."
)
_TOO_NOISY = "Sampling noise alone moves most of these error rates by 10 points or more."
_POOR_FIT = (
    "Nearly independent errors do not explain how these agree, and this method relies on them."
)
_NOT_CONVERGED = "The solver stopped at its limit before it had settled, so the rates are rough."

Solved: TypeAlias = tuple[Problem, Solution]


def with_least_noise(solved: Sequence[Solved]) -> list[Solution]:
    """No rate is known better than from true labels, nor one near 0 than its witnesses allow.

    A method's own standard error follows the slope of the estimate, and there is none at 0.
    With t the witnesses' correlations with the truth and s = t² / (1 − t²), a flawless classifier's
    estimate has the variance 1 / (16 n Σ s_k s_l), over their pairs and its n examples.
    """
    return by_shape(solved, _shape, _with_least_noise)


def solution_warnings(solved: Sequence[Solved]) -> list[tuple[Notice, ...]]:
    return by_shape(solved, _shape, _warnings)


def _shape(solved: Solved) -> Hashable:
    problem, solution = solved
    return problem.classes, len(solution.classifiers), _relies_on_independence(solution)


def _relies_on_independence(solution: Solution) -> bool:
    return solution.joint_error is not None and not solution.models_classes


def _figures(solved: Sequence[Solved]) -> tuple[Floats, Floats]:
    return np.array([s.error for _, s in solved]), np.array([s.stderr for _, s in solved])


def _overlaps(solved: Sequence[Solved]) -> Floats:
    """The examples that each pair of a solution's classifiers both answered."""
    return np.array(
        [pairs_among(p.table.classifiers, p.pairs.overlap, s.classifiers) for p, s in solved]
    )


def _with_least_noise(solved: Sequence[Solved]) -> list[Solution]:
    classes, (error, stderr), overlap = solved[0][0].classes, _figures(solved), _overlaps(solved)
    answered = np.maximum(overlap.diagonal(0, 1, 2), 1)
    least = np.maximum(stderr, binomial_stderr(error, answered))
    if (near_zero := error < 1.5 * least).any():
        t = (1 - error * classes / (classes - 1)).clip(-_SUREST, _SUREST)[:, None]
        s, shares = t**2 / (1 - t**2), overlap / answered[:, :, None] - np.eye(error.shape[1])
        pairs = (np.vecdot(shares, s) ** 2 - np.vecdot(shares**2, s**2)) / 2
        unchecked = 1 / np.sqrt(16 * (classes - 1) * answered * pairs.clip(0) + 4)
        least = np.where(near_zero, np.maximum(least, unchecked), least)
    raised = (least > stderr).sum(axis=1).tolist()
    return [
        replace(solution, stderr=least[at].copy()) if raised[at] else solution
        for at, (_, solution) in enumerate(solved)
    ]


def _warnings(solved: Sequence[Solved]) -> Iterator[tuple[Notice, ...]]:
    (first, example), (error, stderr) = solved[0], _figures(solved)
    guessing = 1 - 1 / first.classes
    worse, unexplained = error - 3 * stderr > guessing, np.zeros(error.shape, np.bool_)
    mirrored = error.mean(axis=1) > _NEAR_CHANCE * guessing
    noisy = (stderr >= _NOISY).mean(axis=1) > 0.5
    if _relies_on_independence(example):
        gaps = np.array([s.joint_error for _, s in solved]) - error[:, :, None] * error[:, None]
        gaps *= ~np.eye(error.shape[1], dtype=bool)
        noise = 3 * 0.25 / np.sqrt(np.maximum(_overlaps(solved), 1))  # 3 stderr at their largest
        unexplained = (np.maximum(gaps - _TOGETHER, _APART - gaps) - noise).max(axis=2) > 0
    doubtful = mirrored | noisy | (worse | unexplained).any(axis=1)

    for at, (_, solution) in enumerate(solved):
        names, warnings = solution.classifiers, list[Notice]()
        if doubtful[at]:
            warnings += naming("worse_than_chance", _WORSE_THAN_CHANCE, names, worse[at])
            if mirrored[at] and solution.basis == ("agreement",):
                warnings.append(Notice("weakly_identified", _MIRRORED))
            elif noisy[at]:
                warnings.append(Notice("weakly_identified", _TOO_NOISY))
            warnings += naming("poor_fit", _POOR_FIT, names, unexplained[at])
        if not solution.converged:
            warnings.append(Notice("not_converged", _NOT_CONVERGED))
        yield tuple(warnings)
