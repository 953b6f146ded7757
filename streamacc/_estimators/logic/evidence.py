"""The examples of some tied domains, each counted once: joined where ids allow, or else alone."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from streamacc._estimators.contract import Problem
from streamacc._summaries.cells import NO_OUTPUT, Cells, Floats, Ints, cells_of, labels_of
from streamacc._summaries.key import split_column
from streamacc._summaries.table import Table, aligned


@dataclass(frozen=True, eq=False)
class Share:
    """One domain's hard patterns, from its own table and from the linked one."""

    patterns: Table
    of_own: Ints  # the pattern of each row of its own table
    of_linked: Ints  # and of each row of the linked table; -1 where the domain gave no output
    unlinked: Ints  # each pattern's examples that the linked table lacks


class Records(NamedTuple):
    """The rows in which one domain has a pattern, and which it has."""

    rows: Ints
    patterns: Ints


def shares_of(problems: Sequence[Problem], linked: Table) -> dict[str, Share]:
    columns: dict[str, dict[str, int]] = defaultdict(dict)
    for index, column in enumerate(linked.classifiers):
        domain, classifier = split_column(column)
        columns[domain][classifier] = index
    return {p.domain: _share(p.table, linked, columns[p.domain]) for p in problems}


def _share(own: Table, linked: Table, columns: dict[str, int]) -> Share:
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
    return Share(replace(patterns, counts=counts), of_own, of_linked, counts - in_linked)


def _plain(cells: Cells) -> Cells:
    """Cells without bins and with one kind of silence, so that both tables write them alike."""
    return cells_of(labels_of(cells))


class Evidence:
    """Distinct rows, each with one pattern or none from every domain, and their counts.

    The rows of the linked table come first. Each pattern's unlinked examples follow, as a row in
    which the other domains are silent.
    """

    def __init__(self, shares: Sequence[Share], linked_counts: Ints) -> None:
        self.shares = shares
        first, self.row_of_linked = _distinct_rows(shares)
        counts = np.bincount(self.row_of_linked, linked_counts).astype(np.float64)
        self.records: list[Records] = []
        for share in shares:
            joined, alone = share.of_linked[first], np.flatnonzero(share.unlinked)
            present = np.flatnonzero(joined >= 0)
            rows = np.append(present, len(counts) + np.arange(len(alone)))
            self.records.append(Records(rows, np.append(joined[present], alone)))
            counts = np.append(counts, share.unlinked[alone])
        rows = np.concatenate([records.rows for records in self.records])
        self.domains_in_row = np.bincount(rows, minlength=len(counts))
        self.counts: Floats = counts * (self.domains_in_row > 0)

    def spread(self, by_pattern: Sequence[Floats]) -> Floats:
        """Each domain's values for its patterns, laid over the rows: domains × rows."""
        by_row = np.zeros((len(self.shares), len(self.counts)))
        for domain, (rows, patterns) in enumerate(self.records):
            by_row[domain, rows] = by_pattern[domain][patterns]
        return by_row

    def gathered(self, by_row: Floats) -> Floats:
        """The sum of such values over each pattern's examples, with the domains end to end."""
        sums = [
            np.bincount(patterns, by_row[domain, rows] * self.counts[rows])
            for domain, (rows, patterns) in enumerate(self.records)
        ]
        return np.concatenate(sums, dtype=np.float64)


def _distinct_rows(shares: Sequence[Share]) -> tuple[Ints, Ints]:
    """Among linked rows that these domains cannot tell apart: the first, and each row's group."""
    group = np.zeros(len(shares[0].of_linked), np.int64)
    for share in shares:
        keys = group * (len(share.patterns) + 1) + share.of_linked
        _, first, group = np.unique(keys, return_index=True, return_inverse=True)
    return first, group
