"""Columns that hold many values with no Python object for each, and what any column can do."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from streamacc._summaries.cells import Ints

Column: TypeAlias = Sequence[Any] | np.ndarray[Any, Any]


@dataclass(frozen=True, eq=False)
class Coded(Sequence[Any]):
    """A column of few values, each of which occurs. Only those need be decoded."""

    distinct: Sequence[Any]
    codes: NDArray[np.integer[Any]]

    @classmethod
    def among(cls, values: Sequence[Any], codes: NDArray[np.integer[Any]]) -> "Coded":
        """From codes for values of which some may not occur."""
        present = np.bincount(codes) > 0
        distinct = [values[code] for code in np.flatnonzero(present).tolist()]
        return cls(distinct, codes if present.all() else (present.cumsum() - 1).take(codes))

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, row: Any) -> Any:
        if isinstance(row, slice):
            return taken(self, np.arange(*row.indices(len(self))))
        return self.distinct[self.codes[row]]

    def __iter__(self) -> Iterator[Any]:
        return map(self.distinct.__getitem__, self.codes.tolist())


@dataclass(frozen=True, eq=False)
class Texts(Sequence[str]):
    """A column of trimmed texts, mostly different, as spans of one run of UTF-8."""

    utf8: bytes
    starts: NDArray[np.integer[Any]]
    ends: NDArray[np.integer[Any]]

    @classmethod
    def of(cls, texts: Sequence[str]) -> "Texts":
        encoded = [text.encode(errors="replace") for text in texts]
        offsets = np.cumsum([0, *map(len, encoded)])
        return cls(b"".join(encoded), offsets[:-1], offsets[1:])

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, row: Any) -> Any:
        if isinstance(row, slice):
            return Texts(self.utf8, self.starts[row], self.ends[row])
        return self.utf8[self.starts[row] : self.ends[row]].decode()

    def __iter__(self) -> Iterator[str]:
        spans = map(slice, self.starts.tolist(), self.ends.tolist())
        return map(bytes.decode, map(self.utf8.__getitem__, spans))

    def compact(self) -> "Texts":
        """The same, without the bytes of any other rows."""
        lengths = self.ends - self.starts
        offsets = np.concatenate([[0], lengths.cumsum()]).astype(np.uint32)
        places = np.repeat(self.starts - offsets[:-1], lengths) + np.arange(offsets[-1])
        utf8 = np.frombuffer(self.utf8, np.uint8).take(places).tobytes()
        return Texts(utf8, offsets[:-1], offsets[1:])


def listed(column: Column) -> Sequence[Any]:
    """A column of Python's own values."""
    return column.tolist() if isinstance(column, np.ndarray) else column


def coded(column: Column) -> Coded:
    """A column of hashable values, by their numbers."""
    if isinstance(column, Coded):
        return column
    values = listed(column)
    numbers: dict[Any, int] = defaultdict(count().__next__)
    codes = np.fromiter(map(numbers.__getitem__, values), np.int64, len(values))
    return Coded(list(numbers), codes)


def taken(column: Column, rows: Ints) -> Column:
    """These rows of a column, in this order."""
    if isinstance(column, np.ndarray):
        return column[rows]
    if isinstance(column, range):
        return column.start + column.step * rows
    if isinstance(column, Texts):
        return Texts(column.utf8, column.starts[rows], column.ends[rows])
    if isinstance(column, Coded):
        return Coded.among(column.distinct, column.codes[rows])
    return list(map(column.__getitem__, rows.tolist()))
