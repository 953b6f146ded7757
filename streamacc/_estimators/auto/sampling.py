"""Bounding the work on tables with very many patterns."""

import numpy as np

from streamacc._counts.table import Table

_MOST_WORK = 10_000_000  # patterns × classifiers × classes, in one sweep
_MOST_PATTERNS = 50_000
_FEWEST_PATTERNS = 2_000


def patterns_at_once(table: Table, classes: int) -> int:
    affordable = _MOST_WORK // (len(table.classifiers) * classes)
    return min(max(affordable, _FEWEST_PATTERNS), _MOST_PATTERNS)


def thinned(table: Table, patterns: int) -> Table:
    """Every n-th example in the table's order, for an n that leaves at most so many patterns."""
    if len(table) <= patterns:
        return table
    ends, step = table.counts.cumsum(), -(-len(table) // patterns)
    while np.count_nonzero(picks := np.diff(ends // step, prepend=0)) > patterns:
        step *= 2
    kept = picks > 0
    return Table(table.classifiers, table.cells[kept], picks[kept])
