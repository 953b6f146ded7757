"""The least standard error that the counts allow, whatever a method's own formula gives.

Those formulas follow the slope of the estimate, and there is none at an error rate of 0.
"""

from dataclasses import replace

import numpy as np

from streamacc._methods.contract import Problem, Solution
from streamacc._methods.posterior import binomial_stderr

_SUREST = 0.995  # a correlation with the truth; at 1 a witness would settle everything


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
