"""The examples of some tied domains, each counted once: joined where ids allow, or else alone."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from streamacc._methods.contract import Problem
from streamacc._summaries.cells import NO_OUTPUT, Cells, Floats, Ints, cells_of, labels_of
from streamacc._summaries.key import split_column
from streamacc._summaries.table import Table, aligned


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
