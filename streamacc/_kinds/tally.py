"""The one running count of patterns, for a pane of a stream, a file or an array."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from streamacc._records.attributes import by_segment
from streamacc._records.batch import Coded
from streamacc._results import Notice
from streamacc._summaries.cells import NO_OUTPUT, Cells, without_bins
from streamacc._summaries.rows import spans
from streamacc._summaries.segments import MOST_BINNED, SegmentKey
from streamacc._summaries.table import EMPTY, Table

BINS_GIVEN_UP = Notice("pattern_limit", "Over limits.patterns, scores are counted as hard labels.")

Count = Callable[[Sequence[str], Cells, Sequence[int], None], list[Table]]  # as `Table.of_runs`
_Fields = Mapping[str, Coded]
_Rows = list[tuple[Cells, _Fields]]


class Tally:
    """Rows wait to be counted many at a time, since merging tables has a fixed cost."""

    __slots__ = ("_count", "_max_binned", "_most_patterns", "_table", "_waiting", "warnings")

    def __init__(
        self, max_binned: int, most_patterns: float = math.inf, count: Count = Table.of_runs
    ) -> None:
        self._count, self._max_binned, self._most_patterns = count, max_binned, most_patterns
        self.warnings: tuple[Notice, ...] = ()
        self._table = EMPTY
        self._waiting: dict[tuple[str, ...], _Rows] = {}

    def add(self, names: tuple[str, ...], cells: Cells, segments: _Fields | None = None) -> None:
        """`segments` has each example's value of the same fields at every call."""
        kept = without_bins(cells) if self._table.unbinned else cells
        self._waiting.setdefault(names, []).append((kept, segments or {}))

    def merge(self, tables: Iterable[Table]) -> None:
        self._merge({self: list(tables)})

    def table(self) -> Table:
        """All that has been added."""
        if self._waiting:
            self.count_waiting([self])
        return self._table

    @classmethod
    def count_waiting(cls, tallies: Iterable["Tally"]) -> None:
        """Those with rows of the same classifiers share that cost."""
        alike: dict[tuple[Count, tuple[str, ...]], dict[Tally, _Rows]] = defaultdict(dict)
        for tally in tallies:
            for names, rows in tally._waiting.items():
                alike[tally._count, names][tally] = rows
            tally._waiting = {}
        new: dict[Tally, list[Table]] = defaultdict(list)
        # In an order that no neighbour sways, since moments are rounded as they are added.
        for (count, names), waiting in sorted(alike.items(), key=lambda each: each[0][1]):
            cells = np.concatenate([cells for rows in waiting.values() for cells, _ in rows])
            sizes = [sum(len(cells) for cells, _ in rows) for rows in waiting.values()]
            counted = zip(
                waiting.items(), count(names, cells, sizes, None), spans(sizes), strict=True
            )
            for (tally, rows), table, own in counted:
                new[tally].append(tally._segmented(table, names, cells[own], rows))
        cls._merge(new)

    @staticmethod
    def _merge(new: Mapping["Tally", list[Table]]) -> None:
        """A classifier that some of the examples do not name was silent on those."""
        named = {
            tally: [table for table in (tally._table, *tables) if table.classifiers]
            for tally, tables in new.items()
        }
        for tally, summed in Table.sums(named, NO_OUTPUT).items():
            tally._table = table = summed.binned_up_to(tally._max_binned)
            if len(table) > tally._most_patterns and table.scorers:
                tally._table, tally.warnings = table.with_bins_dropped(), (BINS_GIVEN_UP,)

    def _segmented(self, table: Table, names: tuple[str, ...], cells: Cells, rows: _Rows) -> Table:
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
