"""The join of examples that are all at hand, on columns of cells."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import count

import numpy as np

from streamacc._summaries.cells import ABSENT, Cells, Ints

_SLICE = 2**16


class MemoryJoin:
    """A row for each id and a column for each name. A cell is ABSENT until it is put."""

    def __init__(self) -> None:
        self._rows: dict[str, int] = defaultdict(count().__next__)
        self._columns: dict[str, Cells] = {}

    def rows(self, ids: Sequence[str]) -> Ints:
        return np.fromiter(map(self._rows.__getitem__, ids), np.int64, len(ids))

    def put(self, name: str, rows: Ints, cells: Cells) -> int:
        """Returns how many of the cells were duplicates."""
        column = self._column(name)
        free = np.flatnonzero(column[rows] == ABSENT)
        distinct, first = np.unique(rows[free], return_index=True)
        column[distinct] = cells[free[first]]
        return len(rows) - len(distinct)

    def columns(self, rows: Ints | slice) -> dict[str, Cells]:
        return {name: self._column(name)[rows] for name in self._columns}

    def slices(self) -> Iterator[tuple[list[str], dict[str, Cells]]]:
        """All the ids with their cells, in the order in which they first came."""
        ids = list(self._rows)
        for start in range(0, len(ids), _SLICE):
            rows = slice(start, min(start + _SLICE, len(ids)))
            yield ids[rows], self.columns(rows)

    def _column(self, name: str) -> Cells:
        column = self._columns.get(name, np.empty(0, np.uint16))
        if len(column) < len(self._rows):
            room = np.full(len(self._rows) * 3 // 2 - len(column), ABSENT, np.uint16)
            column = self._columns[name] = np.concatenate([column, room])
        return column
