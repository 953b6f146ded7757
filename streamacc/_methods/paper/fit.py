"""From fitted error rates to a solution: their sampling noise, and a label for each pattern."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from streamacc._methods.contract import Problem, Solution
from streamacc._results import Notice
from streamacc._summaries.cells import Floats, Ints, labels_of
from streamacc._summaries.table import aligned

_PREVALENCE_ROUNDS = 6


@dataclass(frozen=True, eq=False, kw_only=True)
class Fit:
    classifiers: tuple[str, ...]
    joint: Floats  # e_ij, with e_i on the diagonal
    stderr: Floats
    examples: int
    warm: bool = False
    steps: int = 0
    converged: bool = True
    state: object = None

    def solution(self, problem: Problem, warnings: tuple[Notice, ...] = ()) -> Solution:
        joint = np.clip(self.joint, 0, 1)
        error = joint.diagonal().copy()
        return Solution(
            classifiers=self.classifiers,
            error=error,
            stderr=self.stderr,
            posterior=self._posterior(problem, error),
            examples_used=self.examples,
            joint_error=joint,
            warnings=warnings,
            warm=self.warm,
            iterations=self.steps,
            converged=self.converged,
            state=self.state,
        )

    def _posterior(self, problem: Problem, error: Floats) -> Floats:
        """A vote weighted by the error rates, with the share of positives fitted to it.

        These methods never tell the classes apart, so they give no posterior of their own.
        """
        table = problem.table
        labels = labels_of(aligned(table.classifiers, table.cells, self.classifiers, 0))
        evidence = votes(labels) @ log_odds(error, self.examples)
        positive, examples = expit(evidence), table.examples
        for _ in range(_PREVALENCE_ROUNDS):
            positives = table.counts @ positive
            positive = expit(evidence + np.log((positives + 1) / (examples - positives + 1)))
        return np.column_stack([1 - positive, positive])


def votes(labels: Ints) -> Floats:
    """+1 for class 1, −1 for class 0, and 0 for no output."""
    return np.where(labels < 0, 0.0, 2.0 * labels - 1)


def log_odds(error: Floats, examples: int) -> Floats:
    """The weight of each classifier's vote, were errors independent. No vote is certain."""
    return np.log(((1 - error) * examples + 1) / (error * examples + 1))


def sampling_stderr(influence: Floats, counts: Ints) -> Floats:
    """The delta method, given each rate's response to each row's share of the examples.

    One example's worth is added, so that a rate which rests at 0 does not look certain.
    """
    examples = float(counts.sum())
    centred = influence - counts @ influence / examples
    stderr: Floats = np.minimum(np.sqrt(counts @ centred**2 + 1) / examples, 0.5)
    return stderr
