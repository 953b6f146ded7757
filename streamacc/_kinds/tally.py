"""The one running count of patterns, for a pane of a stream, a file or an array."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from streamacc._records.attributes import by_segment
from streamacc._records.batch import Coded
from streamacc._results import Notice
from streamacc._summaries.cells import NO_OUTPUT, Cells, without_bins
from streamacc._summaries.segments import MOST_BINNED, SegmentKey
from streamacc._summaries.table import EMPTY, Table

BINS_GIVEN_UP = Notice("pattern_limit", "Over limits.patterns, scores are counted as hard labels.")

Count = Callable[[Sequence[str], Cells, Sequence[int], None], list[Table]]  # as `Table.of_runs`
_Fields = Mapping[str, Coded]


class Tally:
    """Rows wait to be counted many at a time, since merging tables has a fixed cost."""

    __slots__ = ("_count", "_max_binned", "_most_patterns", "_table", "_waiting", "warnings")

    def __init__(
        self, max_binned: int, most_patterns: float = math.inf, count: Count = Table.of_runs
    ) -> None:
        self._count, self._max_binned, self._most_patterns = count, max_binned, most_patterns
        self.warnings: tuple[Notice, ...] = ()
        self._table = EMPTY
        self._waiting: dict[tuple[str, ...], list[tuple[Cells, _Fields]]] = {}

    def add(self, names: tuple[str, ...], cells: Cells, segments: _Fields | None = None) -> None:
        """`segments` has each example's value of the same fields at every call."""
        kept = without_bins(cells) if self._table.unbinned else cells
        self._waiting.setdefault(names, []).append((kept, segments or {}))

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
            self.merge(self._counted(names, rows) for names, rows in waiting.items())
        return self._table

    def _counted(self, names: tuple[str, ...], rows: list[tuple[Cells, _Fields]]) -> Table:
        cells = np.concatenate([cells for cells, _ in rows])
        (table,) = self._count(names, cells, [len(cells)], None)
        if not (fields := rows[0][1]):
            return table
        if table.scorers > MOST_BINNED:
            cells = without_bins(cells)
        segments: dict[SegmentKey, Table] = {}
        for field in fields:
            sizes, order = by_segment(field, [values[field] for _, values in rows])
            tables = self._count(names, cells.take(order, axis=0), list(sizes.values()), None)
            segments.update(zip(sizes, tables, strict=True))
            if (pool := SegmentKey(field, None, pooled=True)) in sizes:
                # None of its values is larger than one that is apart.
                least = min(size for key, size in sizes.items() if key.value or key.pooled)
                segments[pool] = replace(segments[pool], missed=least)
        return table.with_segments(segments)
