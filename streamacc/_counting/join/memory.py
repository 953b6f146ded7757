"""The join of examples that are all at hand, on columns of cells."""

from array import array
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamacc._records.batch import Column, Examples, Texts
from streamacc._records.ids import Hashes, IdIndex, id_hashes, id_texts
from streamacc._summaries.cells import ABSENT, Cells, Floats, Ints

_SLICE_CELLS = 2**21


class MemoryJoin:
    """A row for each id and a column for each name. A cell is ABSENT until it is put."""

    def __init__(self) -> None:
        self._rows = IdIndex()
        self._utf8, self._ends = bytearray(), array("q", [0])  # the ids, row after row
        self._columns: dict[str, Cells] = {}
        self._attributes: dict[tuple[str, str], NDArray[Any]] = {}
        self._times = np.empty(0)

    @property
    def hashes(self) -> Hashes:
        return self._rows.hashes

    def rows(self, ids: Column) -> Ints:
        texts = id_texts(ids)
        rows, first = self._rows.numbers(id_hashes(texts))
        new = Texts(texts.utf8, texts.starts[first], texts.ends[first]).compact()
        self._ends.frombytes((new.ends.astype(np.int64) + len(self._utf8)).tobytes())
        self._utf8 += new.utf8
        return rows

    def put(self, name: str, rows: Ints, cells: Cells) -> int:
        """Returns how many of the cells were duplicates."""
        self._columns.setdefault(name, cells[:0])
        column = self._column(name)
        free = np.flatnonzero(column[rows] == ABSENT)
        if (np.diff(rows[free]) <= 0).any():  # rows that rise are distinct, with no need to sort
            free = free[np.unique(rows[free], return_index=True)[1]]
        column[rows[free]] = cells[free]
        return len(rows) - len(free)

    def cells(self, name: str, rows: Ints | slice) -> Cells:
        return self._column(name)[rows]

    def describe(self, rows: Ints, examples: Examples) -> int:
        """An example has the earliest time of its pieces, and the first value of each field.

        Returns how many of the pieces name another segment than their example has.
        """
        elsewhere = np.zeros(len(rows), np.bool_)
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
                if kind == "segments":
                    elsewhere |= (values != "") & (values != held[rows])
        return int(elsewhere.sum())

    def attributes(self, kind: str, rows: slice) -> dict[str, list[str | None]]:
        return {
            name: [value or None for value in self._grown(held, "")[rows]]
            for (of_kind, name), held in self._attributes.items()
            if of_kind == kind
        }

    def times(self, rows: slice) -> Floats | None:
        return self._times[rows] if len(self._times) else None

    def columns(self, rows: Ints | slice) -> dict[str, Cells]:
        return {name: self.cells(name, rows) for name in self._columns}

    def slices(self) -> Iterator[tuple[Texts, slice]]:
        """All the ids with their rows, in the order in which they first came."""
        step = max(1, _SLICE_CELLS // max(len(self._columns), 32))
        for start in range(0, len(self._rows), step):
            bounds = np.array(self._ends[start : start + step + 1])
            utf8, bounds = bytes(self._utf8[bounds[0] : bounds[-1]]), bounds - bounds[0]
            yield Texts(utf8, bounds[:-1], bounds[1:]), slice(start, start + len(bounds) - 1)

    def _column(self, name: str) -> Cells:
        column = self._columns[name] = self._grown(self._columns[name], ABSENT)
        return column

    def _grown(self, column: NDArray[Any], blank: object) -> NDArray[Any]:
        if len(column) >= len(self._rows):
            return column
        room = np.full(len(self._rows) * 3 // 2 - len(column), blank, column.dtype)
        return np.concatenate([column, room])
