"""The one running count of patterns, for a pane of a stream, a file or an array."""

import math
from collections.abc import Iterable

import numpy as np

from streamacc._results import Notice
from streamacc._summaries.cells import NO_OUTPUT, Cells, without_bins
from streamacc._summaries.table import EMPTY, Table

BINS_GIVEN_UP = Notice("pattern_limit", "Over limits.patterns, scores are counted as hard labels.")


class Tally:
    """Rows wait to be counted many at a time, since merging tables has a fixed cost."""

    __slots__ = ("_max_binned", "_most_patterns", "_table", "_waiting", "warnings")

    def __init__(self, max_binned: int, most_patterns: float = math.inf) -> None:
        self.warnings: tuple[Notice, ...] = ()
        self._max_binned = max_binned
        self._most_patterns = most_patterns
        self._table = EMPTY
        self._waiting: dict[tuple[str, ...], list[Cells]] = {}

    def add(self, classifiers: tuple[str, ...], cells: Cells) -> None:
        kept = without_bins(cells) if self._table.unbinned else cells
        self._waiting.setdefault(classifiers, []).append(kept)

    def merge(self, tables: Iterable[Table]) -> None:
        """A classifier that some of the examples do not name was silent on those."""
        named = [table for table in (self._table, *tables) if table.classifiers]
        self._table = Table.sum(named, NO_OUTPUT).binned_up_to(self._max_binned)
        if len(self._table) > self._most_patterns and self._table.scorers:
            self._table, self.warnings = self._table.with_bins_dropped(), (BINS_GIVEN_UP,)

    def table(self) -> Table:
        """All that has been added."""
        if self._waiting:
            waiting, self._waiting = self._waiting, {}
            self.merge(Table.of(names, np.concatenate(rows)) for names, rows in waiting.items())
        return self._table
