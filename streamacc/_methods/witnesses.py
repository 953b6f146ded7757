"""Keeps derived classifiers out of a fit, and then judges them by it."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from streamacc._methods.contract import Problem, Solution
from streamacc._methods.derived import find_derived
from streamacc._methods.posterior import binomial_stderr, implied_error
from streamacc._results import Notice
from streamacc._summaries.cells import has_output
from streamacc._summaries.table import Table

_DECLARED = (
    "This is computed from the other classifiers, so it is judged by them and has no say in "
    "their estimates."
)
_FOUND = (
    "This follows from the other classifiers' outputs, as a vote or a mean does, so it is judged "
    "by them and has no say in their estimates. List it under `derived`."
)


class Witnesses:
    """`problem` is the whole one without the classifiers that are computed from the others."""

    def __init__(self, whole: Problem, declared: Collection[str], earlier: Collection[str]) -> None:
        """`earlier` were derived in the last window."""
        self.problem = self._whole = whole
        self.warnings: tuple[Notice, ...] = ()
        if declared:
            self._set_aside(tuple(declared), _DECLARED)
        while found := find_derived(self.problem, earlier):
            self._set_aside((found,), _FOUND)

    def judge(self, solution: Solution) -> Solution:
        """A solution of `problem` as one of the whole, in which every classifier has a rate."""
        if self.problem is self._whole:
            return solution
        whole, heard = self._whole.table, self.problem.table
        rows = heard.rows_of(whole.cells[:, np.isin(whole.classifiers, heard.classifiers)])
        prevalence = heard.counts @ solution.posterior / heard.examples
        posterior = np.vstack([solution.posterior, prevalence])[rows]
        judged = Table(whole.classifiers, whole.cells, whole.counts * (rows >= 0))
        answered = np.maximum(judged.answered, 1)
        fitted = np.isin(whole.classifiers, solution.classifiers)
        error = implied_error(judged, posterior).clip(0, 1)
        error[fitted] = solution.error
        # The fit's own noise adds to a derived classifier's as it does to the others'.
        stderr = binomial_stderr(error, answered)
        stderr *= max(1, solution.stderr.sum() / stderr[fitted].sum())
        stderr[fitted] = solution.stderr
        derived = ~np.isin(whole.classifiers, heard.classifiers)
        kept = fitted | derived & has_output(whole.cells[rows >= 0]).any(axis=0)
        return replace(
            solution,
            classifiers=tuple(np.array(whole.classifiers, object)[kept]),
            error=error[kept],
            stderr=stderr[kept].clip(0, 0.5),
            posterior=posterior,
            joint_error=None,
            of_witnesses=solution,
        )

    def _set_aside(self, names: tuple[str, ...], message: str) -> None:
        table = self.problem.table
        rest = [name for name in table.classifiers if name not in names]
        self.problem = replace(self.problem, table=table.select(rest))
        self.warnings += (Notice("derived_classifier", message, names),)
