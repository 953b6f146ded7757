"""`logic`: constraints between domains expose errors even where a domain's classifiers agree.

An example's hidden label is an assignment of yes or no to all the domains that constraints tie
together. It ranges over the assignments that break none, each with a prevalence of its own.
Given the assignment, every classifier flips its domain's label independently, at one rate for
both classes. A domain without a record for an example says nothing of it, and a domain that is
tied to no other is fitted alone.

The idea is from Platanios's talk "Co-Training and Estimating Accuracy from Unlabeled Data". Here
the constraints are hard, and the fit is by EM on counts.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from streamacc._methods.bayes.flips import Flips, mean_rate, normalised, rate_variance
from streamacc._methods.contract import (
    Constraint,
    Family,
    LinkedLabels,
    Options,
    Outcome,
    Problem,
    Refusal,
    Solution,
)
from streamacc._methods.posterior import chance_wrong, implied_error
from streamacc._summaries.cells import NO_OUTPUT, Bools, Cells, Floats, Ints, cells_of, labels_of
from streamacc._summaries.key import split_column
from streamacc._summaries.table import EMPTY, Table, aligned

_MOST_ASSIGNMENTS = 4096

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
    parts = _patterns_by_domain(family.problems, linked)
    outcomes: dict[str, Outcome] = {}
    for tied in tied_domains(list(problems), family.constraints):
        joined = _JoinedRows([parts[domain] for domain in tied.domains], linked.counts)
        try:
            if not linked and named.intersection(tied.domains):
                raise Refusal("insufficient_data", _NOTHING_LINKED)
            solutions = _solve_tied(tied, [problems[domain] for domain in tied.domains], joined)
            outcomes.update(zip(tied.domains, solutions, strict=True))
        except Refusal as refusal:
            outcomes.update(dict.fromkeys(tied.domains, refusal))
    return [outcomes[problem.domain] for problem in family.problems]


@dataclass(frozen=True, eq=False)
class _Tied:
    """Domains that constrain one another, and no other. Both matrices are domains × domains."""

    domains: tuple[str, ...]
    implies: Bools
    excludes: Bools  # a domain that excludes itself can never be positive

    def assignments(self) -> Bools:
        """Every consistent labelling: assignments × domains.

        The relations are closed, so each labelling of the first few domains extends to them all,
        and the count only grows: we can refuse as soon as it passes the limit.
        """
        found = np.zeros((1, 0), np.bool_)
        for new in range(len(self.domains)):
            may_be_no = ~found[:, self.implies[:new, new]].any(axis=1)
            may_be_yes = (
                found[:, self.implies[new, :new]].all(axis=1)
                & ~found[:, self.excludes[new, :new]].any(axis=1)
                & ~self.excludes[new, new]
            )
            labels = np.repeat([False, True], [may_be_no.sum(), may_be_yes.sum()])
            found = np.column_stack([np.vstack([found[may_be_no], found[may_be_yes]]), labels])
            if len(found) > _MOST_ASSIGNMENTS:
                raise Refusal(
                    "unsupported",
                    f"the constraints on {self} allow more than {_MOST_ASSIGNMENTS:,} combinations "
                    "of labels; add excludes where they hold, or tie fewer domains together",
                )
        return found

    def __str__(self) -> str:
        return f"{self.domains[0]} and the {len(self.domains) - 1} tied to it"


def tied_domains(domains: Sequence[str], constraints: Sequence[Constraint]) -> Iterator[_Tied]:
    """Split the domains into sets that can be labelled apart.

    Constraints still act through a domain that is not given: if a bird is an animal and no
    animal is a city, then no bird is a city, whether or not anyone classifies animals.
    """
    given = sorted(domains)
    names = dict.fromkeys([*given, *(name for rule in constraints for name in rule.domains)])
    number = {name: index for index, name in enumerate(names)}

    def numbered(relation: str) -> list[list[int]]:
        return [[number[d] for d in c.domains] for c in constraints if c.relation == relation]

    reach = _closure(numbered("implies"), len(number))[: len(given)]
    rivals = [(a, b) for rule in numbered("excludes") for a in rule for b in rule if a != b]
    excludes = reach @ _relation(rivals, len(number)) @ reach.T
    implies = reach[:, : len(given)]
    sets, set_of = connected_components(implies + excludes, directed=False)
    for index in range(sets):
        members = np.flatnonzero(set_of == index)
        among = (relation[members][:, members].toarray() for relation in (implies, excludes))
        yield _Tied(tuple(given[member] for member in members), *among)


def _relation(pairs: Sequence[Sequence[int]], size: int) -> sparse.csr_array:
    rows, columns = np.array(pairs, np.int64).reshape(-1, 2).T
    return sparse.csr_array((np.ones(len(rows), np.bool_), (rows, columns)), (size, size))


def _closure(pairs: Sequence[Sequence[int]], size: int) -> sparse.csr_array:
    """What each domain implies in any number of steps, itself included."""
    reach = _relation([*pairs, *((index, index) for index in range(size))], size)
    while (further := reach @ reach).nnz > reach.nnz:
        reach = further
    return reach


@dataclass(frozen=True, eq=False)
class _DomainPatterns:
    """One domain's hard patterns, from its own table and from the linked one."""

    patterns: Table
    of_own: Ints  # the pattern of each row of its own table
    of_linked: Ints  # and of each row of the linked table; -1 where the domain gave no output
    unlinked: Ints  # each pattern's examples that the linked table lacks


def _patterns_by_domain(problems: Sequence[Problem], linked: Table) -> dict[str, _DomainPatterns]:
    columns: dict[str, dict[str, int]] = defaultdict(dict)
    for index, column in enumerate(linked.classifiers):
        domain, classifier = split_column(column)
        columns[domain][classifier] = index
    return {p.domain: _domain_patterns(p.table, linked, columns[p.domain]) for p in problems}


def _domain_patterns(own: Table, linked: Table, columns: dict[str, int]) -> _DomainPatterns:
    heard = own.answered > 0
    names = list(compress(own.classifiers, heard))
    own_cells = _plain(own.cells[:, heard])
    its_columns = linked.cells[:, list(columns.values())]
    cells = _plain(aligned(list(columns), its_columns, names, NO_OUTPUT))
    present = (cells != NO_OUTPUT).any(axis=1)
    patterns = Table.of(names, np.concatenate([own_cells, cells[present]]))
    of_own, of_linked = patterns.rows_of(own_cells), np.full(len(linked), -1)
    of_linked[present] = patterns.rows_of(cells[present])
    in_own, in_linked = np.zeros((2, len(patterns)), np.int64)
    np.add.at(in_own, of_own, own.counts)
    np.add.at(in_linked, of_linked[present], linked.counts[present])
    counts = np.maximum(in_own, in_linked)  # the two windows need not end at the same example
    return _DomainPatterns(replace(patterns, counts=counts), of_own, of_linked, counts - in_linked)


def _plain(cells: Cells) -> Cells:
    """Cells without bins and with one kind of silence, so that both tables write them alike."""
    return cells_of(labels_of(cells))


class _JoinedRows:
    """Distinct rows, each with one pattern or none from every domain, and their counts.

    Each example counts once: joined where ids allow, or else alone. The rows of the linked table
    come first. Each pattern's unlinked examples follow, as a row in which the others are silent.
    """

    def __init__(self, parts: Sequence[_DomainPatterns], linked_counts: Ints) -> None:
        self.parts = parts
        group = np.zeros(len(linked_counts), np.int64)  # rows that these domains cannot tell apart
        for part in parts:
            keys = group * (len(part.patterns) + 1) + part.of_linked
            _, first, group = np.unique(keys, return_index=True, return_inverse=True)
        self.row_of_linked = group
        counts = np.bincount(self.row_of_linked, linked_counts).astype(np.float64)
        self.domain_rows: list[tuple[Ints, Ints]] = []  # where each has a pattern, and which
        for part in parts:
            linked, alone = part.of_linked[first], np.flatnonzero(part.unlinked)
            present = np.flatnonzero(linked >= 0)
            rows = np.append(present, len(counts) + np.arange(len(alone)))
            self.domain_rows.append((rows, np.append(linked[present], alone)))
            counts = np.append(counts, part.unlinked[alone])
        rows = np.concatenate([rows for rows, _ in self.domain_rows])
        self.domains_in_row = np.bincount(rows, minlength=len(counts))
        self.counts: Floats = counts * (self.domains_in_row > 0)


@dataclass(frozen=True, eq=False)
class _LinkedFit:
    positive: Floats  # P(yes | row): domains × rows
    by_pattern: Floats  # P(class | pattern), averaged over the pattern's examples
    labels: Bools  # one consistent assignment for each row: domains × rows
    iterations: int
    converged: bool


def _fit(joined: _JoinedRows, flips: Flips, assignments: Bools, affordable: int) -> _LinkedFit:
    """Climb from the vote every time, so that the same counts always give the same answer."""
    says_yes = sparse.csr_array(assignments, dtype=np.float64)
    # Each place where a domain has a pattern in a row; patterns are numbered as in `flips`.
    row, pattern = map(np.concatenate, zip(*joined.domain_rows, strict=True))
    domain = np.repeat(np.arange(len(joined.parts)), [len(rows) for rows, _ in joined.domain_rows])
    pattern += np.array([span.start for span in flips.patterns_of])[domain]
    log_odds = np.zeros((len(joined.parts), len(joined.counts)))
    examples = flips.counts
    error = mean_rate(flips.wrong(flips.vote() * examples), flips.answered)
    prevalence = np.ones(len(assignments))
    steps, moved = 0, np.inf
    while moved > _TOLERANCE and steps < min(max(affordable, _FEWEST_STEPS), _MOST_STEPS):
        no, yes = flips.log_likelihood(error)
        log_odds[domain, row] = (yes - no)[pattern]
        posterior = normalised(says_yes @ log_odds + np.log(prevalence)[:, None])
        positive = says_yes.T @ posterior

        positives = np.bincount(pattern, positive[domain, row] * joined.counts[row])
        by_class = np.stack([examples - positives, positives])
        previous, error = error, mean_rate(flips.wrong(by_class), flips.answered)
        prevalence = posterior @ joined.counts + 1 / len(assignments)
        steps, moved = steps + 1, np.abs(error - previous).max()

    # The assignment with the fewest wrong labels in expectation; a tie goes to the positive.
    gains = (says_yes @ (2 * positive - 1))[::-1]
    labels = assignments[::-1][gains.argmax(axis=0)].T
    by_pattern = (by_class / examples).clip(0, 1)
    return _LinkedFit(positive.clip(0, 1), by_pattern, labels, steps, bool(moved <= _TOLERANCE))


def _stderr(joined: _JoinedRows, domain: int, positive: Floats) -> Floats:
    """The sampling noise in one domain's rates, from the spread of the examples' scores.

    Its prevalence counts as unknown and the other domains' rates as known, so the cost is linear.
    """
    rows, patterns = joined.domain_rows[domain]
    labels = joined.parts[domain].patterns.labels[patterns]
    counts, positive = joined.counts[rows], positive[rows]
    # The prevalence is the last column: one more rate, with every example as its trial.
    events = chance_wrong(labels, np.column_stack([1 - positive, positive]))
    events = np.column_stack([events, positive])
    trials = np.column_stack([labels >= 0, np.ones(len(rows))])
    rate = mean_rate(counts @ events, counts @ trials)
    scores = (events - rate * trials) / (rate * (1 - rate))
    prior = np.diag(1 / rate_variance(*np.zeros((2, len(rate)))))  # as before any example
    variance = np.linalg.inv((scores.T * counts) @ scores + prior).diagonal()
    with_true_labels = rate_variance(counts @ events, counts @ trials)
    return np.sqrt(np.maximum(variance, with_true_labels)[:-1])


def _solve_tied(
    tied: _Tied, problems: Sequence[Problem], joined: _JoinedRows
) -> Iterator[Solution]:
    assignments = tied.assignments()
    if len(problems) > 1 and joined.domains_in_row.max() < 2:
        reason = f"among {tied}, no example id appears in two domains"
        raise Refusal("insufficient_data", f"{reason}; give an example the same id in each")
    if (step_cells := len(joined.counts) * max(len(assignments), len(problems))) > MOST_CELLS:
        raise Refusal(
            "unsupported",
            f"among {tied}, {len(joined.counts):,} distinct linked patterns times "
            f"{len(assignments):,} combinations of labels is too many to fit; "
            "use a shorter window, or tie fewer domains together",
        )
    flips = Flips([part.patterns for part in joined.parts], classes=2)
    fitted = _fit(joined, flips, assignments, _CELLS_PER_FIT // step_cells)
    for domain, (problem, part) in enumerate(zip(problems, joined.parts, strict=True)):
        posterior = fitted.by_pattern[:, flips.patterns_of[domain]].T[part.of_own]
        labels = fitted.labels[domain, joined.row_of_linked]
        positive = fitted.positive[domain, joined.row_of_linked]
        yield Solution(
            classifiers=part.patterns.classifiers,
            error=implied_error(problem.table, posterior)[problem.table.answered > 0],
            stderr=_stderr(joined, domain, fitted.positive[domain]),
            posterior=posterior,
            examples_used=problem.table.examples,
            iterations=fitted.iterations,
            converged=fitted.converged,
            linked=LinkedLabels(labels.astype(np.int64), np.where(labels, positive, 1 - positive)),
        )
