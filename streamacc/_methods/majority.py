"""`majority`: a classifier's error is its disagreement with the majority vote.

Ties are split evenly. This is the baseline of Platanios, Blum and Mitchell (UAI 2014). It
flatters every classifier, since each has a vote in its own verdict.
"""

from itertools import compress

import numpy as np

from streamacc._methods.contract import Options, Problem, Solution
from streamacc._methods.likeness import strangers
from streamacc._methods.posterior import binomial_stderr, implied_error, implied_joint_error, votes


def solve(problem: Problem, options: Options) -> Solution:
    table = problem.table
    tallies = votes(table.labels, problem.classes)
    winners = (tallies == tallies.max(axis=1, keepdims=True)).astype(np.float64)
    answered = table.answered
    heard = (answered > 0) & ~strangers(problem.pairs.overlap)
    verdicts = winners / winners.sum(axis=1, keepdims=True)
    error = implied_error(table, verdicts)[heard]
    joint = implied_joint_error(table.labels, table.counts, verdicts, problem.pairs.overlap)
    return Solution(
        classifiers=tuple(compress(table.classifiers, heard)),
        error=error,
        stderr=binomial_stderr(error, answered[heard]),
        posterior=tallies / tallies.sum(axis=1, keepdims=True),
        examples_used=table.examples,
        joint_error=joint[heard][:, heard],
    )
