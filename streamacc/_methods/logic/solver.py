"""From a family to an outcome for each of its domains."""

from collections.abc import Iterator, Sequence

import numpy as np

from streamacc._methods.bayes.flips import Flips
from streamacc._methods.contract import (
    Family,
    LinkedLabels,
    Options,
    Outcome,
    Problem,
    Refusal,
    Solution,
)
from streamacc._methods.logic.assignments import Tied, tied_domains
from streamacc._methods.logic.evidence import LinkedEvidence, patterns_by_domain
from streamacc._methods.logic.fit import cells, fit, stderr
from streamacc._methods.posterior import implied_error
from streamacc._summaries.table import EMPTY

MOST_CELLS = 20_000_000

_NO_CONSTRAINTS = "logic needs constraints between domains; list them under constraints, or use ee"
_NOTHING_LINKED = "logic links domains by example id, and no example in the window has one"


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
