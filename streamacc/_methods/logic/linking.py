"""Which domains the constraints tie together, their assignments that break none, and their rows.

Each example of some tied domains is counted once: joined where ids allow, or else alone.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from streamacc._methods.contract import Constraint, Problem, Refusal
from streamacc._summaries.cells import NO_OUTPUT, Bools, Cells, Floats, Ints, cells_of, labels_of
from streamacc._summaries.key import split_column
from streamacc._summaries.table import Table, aligned

MOST_ASSIGNMENTS = 4096


@dataclass(frozen=True, eq=False)
class Tied:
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
            if len(found) > MOST_ASSIGNMENTS:
                raise Refusal(
                    "unsupported",
                    f"the constraints on {self} allow more than {MOST_ASSIGNMENTS:,} combinations "
                    "of labels; add excludes where they hold, or tie fewer domains together",
                )
        return found

    def __str__(self) -> str:
        return f"{self.domains[0]} and the {len(self.domains) - 1} tied to it"


def tied_domains(domains: Sequence[str], constraints: Sequence[Constraint]) -> Iterator[Tied]:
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
        yield Tied(
            tuple(given[member] for member in members),
            implies[members][:, members].toarray(),
            excludes[members][:, members].toarray(),
        )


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
class DomainPatterns:
    """One domain's hard patterns, from its own table and from the linked one."""

    patterns: Table
    of_own: Ints  # the pattern of each row of its own table
    of_linked: Ints  # and of each row of the linked table; -1 where the domain gave no output
    unlinked: Ints  # each pattern's examples that the linked table lacks


class DomainRows(NamedTuple):
    """The rows in which one domain has a pattern, and which it has."""

    rows: Ints
    patterns: Ints


def patterns_by_domain(problems: Sequence[Problem], linked: Table) -> dict[str, DomainPatterns]:
    columns: dict[str, dict[str, int]] = defaultdict(dict)
    for index, column in enumerate(linked.classifiers):
        domain, classifier = split_column(column)
        columns[domain][classifier] = index
    return {p.domain: _domain_patterns(p.table, linked, columns[p.domain]) for p in problems}


def _domain_patterns(own: Table, linked: Table, columns: dict[str, int]) -> DomainPatterns:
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
    return DomainPatterns(replace(patterns, counts=counts), of_own, of_linked, counts - in_linked)


def _plain(cells: Cells) -> Cells:
    """Cells without bins and with one kind of silence, so that both tables write them alike."""
    return cells_of(labels_of(cells))


class LinkedEvidence:
    """Distinct rows, each with one pattern or none from every domain, and their counts.

    The rows of the linked table come first. Each pattern's unlinked examples follow, as a row in
    which the other domains are silent.
    """

    def __init__(self, parts: Sequence[DomainPatterns], linked_counts: Ints) -> None:
        self.parts = parts
        first, self.row_of_linked = _distinct_rows(parts)
        counts = np.bincount(self.row_of_linked, linked_counts).astype(np.float64)
        self.domain_rows: list[DomainRows] = []
        for part in parts:
            joined, alone = part.of_linked[first], np.flatnonzero(part.unlinked)
            present = np.flatnonzero(joined >= 0)
            rows = np.append(present, len(counts) + np.arange(len(alone)))
            self.domain_rows.append(DomainRows(rows, np.append(joined[present], alone)))
            counts = np.append(counts, part.unlinked[alone])
        rows = np.concatenate([domain_rows.rows for domain_rows in self.domain_rows])
        self.domains_in_row = np.bincount(rows, minlength=len(counts))
        self.counts: Floats = counts * (self.domains_in_row > 0)

    def spread(self, by_pattern: Sequence[Floats]) -> Floats:
        """Each domain's values for its patterns, laid over the rows: domains × rows."""
        by_row = np.zeros((len(self.parts), len(self.counts)))
        for domain, (rows, patterns) in enumerate(self.domain_rows):
            by_row[domain, rows] = by_pattern[domain][patterns]
        return by_row

    def gathered(self, by_row: Floats) -> Floats:
        """The sum of such values over each pattern's examples, with the domains end to end."""
        sums = [
            np.bincount(patterns, by_row[domain, rows] * self.counts[rows])
            for domain, (rows, patterns) in enumerate(self.domain_rows)
        ]
        return np.concatenate(sums, dtype=np.float64)


def _distinct_rows(parts: Sequence[DomainPatterns]) -> tuple[Ints, Ints]:
    """Among linked rows that these domains cannot tell apart: the first, and each row's group."""
    group = np.zeros(len(parts[0].of_linked), np.int64)
    for part in parts:
        keys = group * (len(part.patterns) + 1) + part.of_linked
        _, first, group = np.unique(keys, return_index=True, return_inverse=True)
    return first, group
