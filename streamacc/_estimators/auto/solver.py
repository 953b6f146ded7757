"""Dawid and Skene's model, fitted by EM on counts: an error rate for each classifier and class."""

import numpy as np
from scipy.special import softmax

from streamacc._estimators.contract import Options, Problem, Solution
from streamacc._estimators.majority import votes
from streamacc._estimators.posterior import binomial_stderr, implied_error

_MOST_SWEEPS = 100
_TOLERANCE = 1e-5


def solve(problem: Problem, options: Options) -> Solution:
    table, classes = problem.table, problem.classes
    given = [np.unique(column, return_inverse=True) for column in table.labels.T]
    tallies = votes(table, classes)
    posterior = tallies / tallies.sum(axis=1, keepdims=True)
    sweeps, change = 0, 1.0
    while change > _TOLERANCE and sweeps < _MOST_SWEEPS:
        mass = posterior * table.counts[:, None]
        evidence = np.tile(np.log(mass.sum(axis=0) + 0.5), (len(table), 1))
        for labels, index in given:
            seen = np.stack([np.bincount(index, column) for column in mass.T], axis=1) + 0.5
            spoke = labels >= 0
            if spoke.any():
                evidence += (np.log(seen / seen[spoke].sum(axis=0)) * spoke[:, None])[index]
        before, posterior = posterior, softmax(evidence, axis=1)
        change = float(table.counts @ np.abs(posterior - before).max(axis=1)) / table.examples
        sweeps += 1
    heard = table.answered > 0
    error = implied_error(table, posterior)[heard]
    return Solution(
        classifiers=tuple(n for n, kept in zip(table.classifiers, heard, strict=True) if kept),
        error=error,
        stderr=binomial_stderr(error, table.answered[heard]),
        posterior=posterior,
        examples_used=table.examples,
        models_classes=True,
        iterations=sweeps,
    )
