"""What every solution is held to, whichever method found it: a least noise, and warnings.

A method's own standard error follows the slope of the estimate, and there is none at an error rate
of 0. So it is raised to the least that the counts allow.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from streamacc._methods.contract import Problem, Solution
from streamacc._methods.likeness import naming
from streamacc._methods.posterior import binomial_stderr
from streamacc._results import Notice
from streamacc._summaries.cells import Floats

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


def with_least_noise(solution: Solution, problem: Problem) -> Solution:
    """No rate is known better than from true labels, nor one near 0 than its witnesses allow.

    With t the witnesses' correlations with the truth and s = t² / (1 − t²), a flawless classifier's
    estimate has the variance 1 / (16 n Σ s_k s_l), over their pairs and its n examples.
    """
    columns = np.flatnonzero(np.isin(problem.table.classifiers, solution.classifiers))
    overlap = problem.pairs.overlap[columns[:, None], columns]
    answered, error = np.maximum(overlap.diagonal(), 1), solution.error
    stderr = np.maximum(solution.stderr, binomial_stderr(error, answered))
    if (near_zero := error < 1.5 * stderr).any():
        t = (1 - error * problem.classes / (problem.classes - 1)).clip(-_SUREST, _SUREST)
        s, shares = t**2 / (1 - t**2), overlap / answered[:, None] - np.eye(len(error))
        pairs = ((shares @ s) ** 2 - shares**2 @ s**2) / 2
        unchecked = 1 / np.sqrt(16 * (problem.classes - 1) * answered * pairs.clip(0) + 4)
        stderr = np.where(near_zero, np.maximum(stderr, unchecked), stderr)
    return replace(solution, stderr=stderr)


def solution_warnings(solution: Solution, classes: int, overlap: Floats) -> Iterator[Notice]:
    """`overlap` counts the examples that each pair of the solution's classifiers both answered."""
    error, guessing = solution.error, 1 - 1 / classes
    worse = error - 3 * solution.stderr > guessing
    yield from naming("worse_than_chance", _WORSE_THAN_CHANCE, solution.classifiers, worse)
    by_agreement = solution.basis in (None, ("agreement",))
    if by_agreement and error.mean() > _NEAR_CHANCE * guessing:
        yield Notice("weakly_identified", _MIRRORED)
    elif (solution.stderr >= _NOISY).mean() > 0.5:
        yield Notice("weakly_identified", _TOO_NOISY)
    if solution.joint_error is not None and not solution.models_classes:
        gaps = solution.joint_error - error[:, None] * error
        np.fill_diagonal(gaps, 0)
        noise = 3 * 0.25 / np.sqrt(np.maximum(overlap, 1))  # three standard errors at their largest
        unexplained = (np.maximum(gaps - _TOGETHER, _APART - gaps) - noise).max(axis=1) > 0
        yield from naming("poor_fit", _POOR_FIT, solution.classifiers, unexplained)
    if not solution.converged:
        yield Notice("not_converged", _NOT_CONVERGED)
