"""Examples of one domain, by column: a `Batch` as written, and `Examples` once decoded.

`Coded` and `Texts` are columns that hold many values with no Python object for each.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from itertools import count
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from streamacc._errors import InputError
from streamacc._records.rejection import Rejection
from streamacc._summaries.cells import Cells, Floats, Ints

Column: TypeAlias = Sequence[Any] | np.ndarray[Any, Any]

TRUTH = ""  # the true label's name among columns of cells, which no classifier can have
_AS_FLOAT = re.compile(r"-?(0|[1-9]\d*)\.0+|-?\d(\.\d+)?e\+\d\d", re.ASCII)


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


@dataclass(frozen=True, eq=False)
class Batch:
    file: str | None  # None for arrays and records
    lines: Column  # where each example stands in the file, or else its row
    domain: str
    ids: Column
    outputs: Mapping[str, Column]
    truth: Column | None = None
    partial: bool = False  # whether other batches hold more outputs for the same ids
    segments: Mapping[str, Column] = field(default_factory=dict)  # by field
    context: Mapping[str, Column] = field(default_factory=dict)
    times: Floats | None = None  # only for files that are cut into periods
    identified: bool = False  # whether the ids were written in the input, and are not row numbers
    unit: str = "line"  # what `lines` counts in a file
    advice: str = ""  # the likelier way out, should an output not be understood

    def __len__(self) -> int:
        return len(self.lines)

    def example(self, row: int) -> dict[str, Any]:
        """One example's outputs by classifier."""
        return {name: column[row] for name, column in self.outputs.items()}

    def take(self, rows: Ints) -> "Batch":
        def of_each(columns: Mapping[str, Column]) -> dict[str, Column]:
            return {name: taken(column, rows) for name, column in columns.items()}

        return replace(
            self,
            lines=taken(self.lines, rows),
            ids=taken(self.ids, rows),
            outputs=of_each(self.outputs),
            truth=None if self.truth is None else taken(self.truth, rows),
            segments=of_each(self.segments),
            context=of_each(self.context),
            times=None if self.times is None else self.times[rows],
        )

    def error(self, row: int, problem: str, column: str | None = None) -> InputError:
        """Name a `column` if the cause may be that it is no classifier at all."""
        place = f"{self.file}, {self.unit}" if self.file else "row"
        if column is not None and self.advice:
            problem += f". {self.advice}"
        elif column is not None:
            way_out = f'pass --ignore "{column}"' if self.file else "leave it out"
            role = f'--column "id={column}"' if self.file else f'columns={{"id": "{column}"}}'
            roles = "--column" if self.file else "`columns`"
            problem += (
                f'. If "{column}" is not a classifier, {way_out}, or name it the id, timestamp or '
                f"domain, as in {role}; if each row is one output, name its id, classifier and "
                f"output with {roles}"
            )
        return InputError(f"{place} {self.lines[row]}: {problem}")


Batches: TypeAlias = Sequence[Batch]  # those of a run of lines, in which domains may alternate
Rereadable: TypeAlias = Callable[[], Iterable[Batches]]  # each call starts from the top


@dataclass(frozen=True, eq=False)
class Examples:
    domain: str
    classifiers: tuple[str, ...]
    cells: Cells  # examples × classifiers
    ids: Column  # a stream keeps them only where they are needed
    order: Column = ()  # sorts the examples of a run of lines as they were written
    truth: Cells | None = None
    segments: Mapping[str, Column] = field(default_factory=dict)  # by field
    context: Mapping[str, Column] = field(default_factory=dict)
    times: Floats | None = None  # only for files that are cut into periods

    @property
    def keys(self) -> list[str]:
        return id_keys(self.ids)

    def take(self, rows: Ints) -> "Examples":
        """These rows, of what a stream keeps."""
        segments, context = (
            {name: taken(column, rows) for name, column in columns.items()}
            for columns in (self.segments, self.context)
        )
        kept = self.domain, self.classifiers, self.cells[rows], taken(self.ids, rows)
        return Examples(*kept, segments=segments, context=context)

    def values_of(self, fields: Iterable[str]) -> dict[str, Coded]:
        """These fields of `segments`, with None throughout for one that is lacking."""
        given, size = self.segments, len(self.cells)
        return {name: coded(given[name] if name in given else [None] * size) for name in fields}


def id_key(example_id: object) -> str:
    """An id as it is compared: 17, "17 ", 17.0 and "1.7e+01" are one example."""
    text = str(example_id).strip()
    if ("." in text or "+" in text) and _AS_FLOAT.fullmatch(text):
        number = Decimal(text)
        if abs(number) < 2**53 and number == int(number):
            return str(int(number))
    return text


def id_keys(ids: Column) -> list[str]:
    return list(map(id_key, listed(ids)))


def checked_id(example_id: object, longest: int) -> str:
    """One id as `id_key` gives it, if it is fit to be stored."""
    text = id_key(example_id)
    if type(example_id) is float and not text.lstrip("-").isdecimal():
        raise Rejection("invalid_record", "an id is text or a whole number", example_id)
    if not 0 < len(text) <= longest:
        raise Rejection("invalid_record", f"an id is 1 to limits.name_length, {longest}, long")
    return text
