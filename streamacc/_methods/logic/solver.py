"""From a family to an outcome for each domain, by EM over the consistent assignments."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from streamacc._methods.bayes.flips import Flips, mean_rate, normalised, rate_variance
from streamacc._methods.contract import (
    Family,
    LinkedLabels,
    Options,
    Outcome,
    Problem,
    Refusal,
    Solution,
)
from streamacc._methods.logic.linking import LinkedEvidence, Tied, patterns_by_domain, tied_domains
from streamacc._methods.posterior import chance_wrong, implied_error
from streamacc._summaries.cells import Bools, Floats
from streamacc._summaries.table import EMPTY

MOST_CELLS = 20_000_000

_NO_CONSTRAINTS = "logic needs constraints between domains; list them under constraints, or use ee"
_NOTHING_LINKED = "logic links domains by example id, and no example in the window has one"

_TOLERANCE = 1e-6
_FEWEST_STEPS = 30
_MOST_STEPS = 2000
_CELLS_PER_FIT = 500_000_000


def solve(family: Family, options: Options) -> Sequence[Outcome]:
    if not family.constraints:
        return [Refusal("unsupported", _NO_CONSTRAINTS) for _ in family.problems]
    linked = family.linked or EMPTY
    named = {domain for constraint in family.constraints for domain in constraint.domains}
    problems = {problem.domain: problem for problem in family.problems}
    parts = patterns_by_domain(family.problems, linked)
    outcomes: dict[str, Outcome] = {}
    for tied in tied_domains(list(problems), family.constraints):
        evidence = LinkedEvidence([parts[domain] for domain in tied.domains], linked.counts)
        try:
            if not linked and named.intersection(tied.domains):
                raise Refusal("insufficient_data", _NOTHING_LINKED)
            solutions = _solve_tied(tied, [problems[domain] for domain in tied.domains], evidence)
            outcomes.update(zip(tied.domains, solutions, strict=True))
        except Refusal as refusal:
            outcomes.update(dict.fromkeys(tied.domains, refusal))
    return [outcomes[problem.domain] for problem in family.problems]


def _solve_tied(
    tied: Tied, problems: Sequence[Problem], evidence: LinkedEvidence
) -> Iterator[Solution]:
    assignments = tied.assignments()
    if len(problems) > 1 and evidence.domains_in_row.max() < 2:
        raise Refusal(
            "insufficient_data",
            f"among {tied}, no example id appears in two domains; "
            "give an example the same id in each",
        )
    if cells(evidence, assignments) > MOST_CELLS:
        raise Refusal(
            "unsupported",
            f"among {tied}, {len(evidence.counts):,} distinct linked patterns times "
            f"{len(assignments):,} combinations of labels is too many to fit; "
            "use a shorter window, or tie fewer domains together",
        )
    flips = Flips([part.patterns for part in evidence.parts], classes=2)
    fitted = fit(evidence, flips, assignments)
    for domain, (problem, part) in enumerate(zip(problems, evidence.parts, strict=True)):
        posterior = fitted.by_pattern[:, flips.patterns_of[domain]].T[part.of_own]
        labels = fitted.labels[domain, evidence.row_of_linked]
        positive = fitted.positive[domain, evidence.row_of_linked]
        yield Solution(
            classifiers=part.patterns.classifiers,
            error=implied_error(problem.table, posterior)[problem.table.answered > 0],
            stderr=stderr(evidence, domain, fitted.positive[domain]),
            posterior=posterior,
            examples_used=problem.table.examples,
            iterations=fitted.iterations,
            converged=fitted.converged,
            linked=LinkedLabels(labels.astype(np.int64), np.where(labels, positive, 1 - positive)),
        )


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
