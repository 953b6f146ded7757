"""The join of examples that are all at hand, on columns of cells."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamacc._examples.batch import Examples
from streamacc._summaries.cells import ABSENT, Cells, Floats, Ints

_SLICE = 2**16


class MemoryJoin:
    """A row for each id and a column for each name. A cell is ABSENT until it is put."""

    def __init__(self) -> None:
        self._rows: dict[str, int] = defaultdict(count().__next__)
        self._columns: dict[str, Cells] = {}
        self._attributes: dict[tuple[str, str], NDArray[Any]] = {}
        self._times = np.empty(0)

    def rows(self, ids: Sequence[str]) -> Ints:
        return np.fromiter(map(self._rows.__getitem__, ids), np.int64, len(ids))

    def put(self, name: str, rows: Ints, cells: Cells) -> int:
        """Returns how many of the cells were duplicates."""
        self._columns.setdefault(name, cells[:0])
        column = self._column(name)
        free = np.flatnonzero(column[rows] == ABSENT)
        distinct, first = np.unique(rows[free], return_index=True)
        column[distinct] = cells[free[first]]
        return len(rows) - len(distinct)

    def describe(self, rows: Ints, examples: Examples) -> None:
        """An example has the earliest time of its pieces, and the first value of each field."""
        if examples.times is not None:
            self._times = self._grown(self._times, np.inf)
            np.minimum.at(self._times, rows, examples.times)
        for kind, fields in ("segments", examples.segments), ("context", examples.context):
            for name, column in fields.items():
                held = self._attributes.get((kind, name), np.empty(0, object))
                held = self._attributes[kind, name] = self._grown(held, "")
                values = np.array([value or "" for value in column], object)
                free = np.flatnonzero((held[rows] == "") & (values != ""))[::-1]
                held[rows[free]] = values[free]

    def attributes(self, kind: str, rows: slice) -> dict[str, list[str | None]]:
        return {
            name: [value or None for value in self._grown(held, "")[rows]]
            for (of_kind, name), held in self._attributes.items()
            if of_kind == kind
        }

    def times(self, rows: slice) -> Floats | None:
        return self._times[rows] if len(self._times) else None

    def columns(self, rows: Ints | slice) -> dict[str, Cells]:
        return {name: self._column(name)[rows] for name in self._columns}

    def slices(self) -> Iterator[tuple[list[str], slice]]:
        """All the ids with their rows, in the order in which they first came."""
        ids = list(self._rows)
        for start in range(0, len(ids), _SLICE):
            rows = slice(start, min(start + _SLICE, len(ids)))
            yield ids[rows], rows

    def _column(self, name: str) -> Cells:
        column = self._columns[name] = self._grown(self._columns[name], ABSENT)
        return column

    def _grown(self, column: NDArray[Any], blank: object) -> NDArray[Any]:
        if len(column) >= len(self._rows):
            return column
        room = np.full(len(self._rows) * 3 // 2 - len(column), blank, column.dtype)
        return np.concatenate([column, room])
