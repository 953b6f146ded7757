"""EM over the consistent assignments of some tied domains."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from streamacc._methods.bayes.flips import Flips, mean_rate, normalised, rate_variance
from streamacc._methods.logic.evidence import LinkedEvidence
from streamacc._methods.posterior import chance_wrong
from streamacc._summaries.cells import Bools, Floats

_TOLERANCE = 1e-6
_FEWEST_STEPS = 30
_MOST_STEPS = 2000
_CELLS_PER_FIT = 500_000_000


@dataclass(frozen=True, eq=False)
class LinkedFit:
    positive: Floats  # P(yes | row): domains × rows
    by_pattern: Floats  # P(class | pattern), averaged over the pattern's examples
    labels: Bools  # one consistent assignment for each row: domains × rows
    iterations: int
    converged: bool


def cells(evidence: LinkedEvidence, assignments: Bools) -> int:
    """What one step costs."""
    return len(evidence.counts) * max(len(assignments), len(evidence.parts))


def fit(evidence: LinkedEvidence, flips: Flips, assignments: Bools) -> LinkedFit:
    """Climb from the vote every time, so that the same counts always give the same answer."""
    says_yes = sparse.csr_array(assignments, dtype=np.float64)
    examples = flips.counts
    error = mean_rate(flips.wrong(flips.vote() * examples), flips.answered)
    prevalence = np.ones(len(assignments))
    affordable = _CELLS_PER_FIT // cells(evidence, assignments)
    steps, moved = 0, np.inf
    while moved > _TOLERANCE and steps < min(max(affordable, _FEWEST_STEPS), _MOST_STEPS):
        no, yes = flips.log_likelihood(error)
        log_odds = evidence.spread([yes[span] - no[span] for span in flips.patterns_of])
        posterior = normalised(says_yes @ log_odds + np.log(prevalence)[:, None])
        positive = says_yes.T @ posterior

        positives = evidence.gathered(positive)
        by_class = np.stack([examples - positives, positives])
        previous, error = error, mean_rate(flips.wrong(by_class), flips.answered)
        prevalence = posterior @ evidence.counts + 1 / len(assignments)
        steps, moved = steps + 1, np.abs(error - previous).max()

    # The assignment with the fewest wrong labels in expectation; a tie goes to the positive.
    gains = (says_yes @ (2 * positive - 1))[::-1]
    return LinkedFit(
        positive=positive.clip(0, 1),
        by_pattern=(by_class / examples).clip(0, 1),
        labels=assignments[::-1][gains.argmax(axis=0)].T,
        iterations=steps,
        converged=bool(moved <= _TOLERANCE),
    )


def stderr(evidence: LinkedEvidence, domain: int, positive: Floats) -> Floats:
    """The sampling noise in one domain's rates, from the spread of the examples' scores.

    Its prevalence counts as unknown and the other domains' rates as known, so the cost is linear.
    """
    rows, patterns = evidence.domain_rows[domain]
    labels = evidence.parts[domain].patterns.labels[patterns]
    counts, positive = evidence.counts[rows], positive[rows]
    # The prevalence is the last column: one more rate, with every example as its trial.
    events = chance_wrong(labels, np.column_stack([1 - positive, positive]))
    events = np.column_stack([events, positive])
    trials = np.column_stack([labels >= 0, np.ones(len(rows))])
    rate = mean_rate(counts @ events, counts @ trials)
    scores = (events - rate * trials) / (rate * (1 - rate))
    before_any_example = np.zeros(len(rate))
    prior = np.diag(1 / rate_variance(before_any_example, before_any_example))
    variance = np.linalg.inv((scores.T * counts) @ scores + prior).diagonal()
    with_true_labels = rate_variance(counts @ events, counts @ trials)
    return np.sqrt(np.maximum(variance, with_true_labels)[:-1])
