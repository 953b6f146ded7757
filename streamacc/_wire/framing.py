"""How everything that we store is written: a version byte, then MessagePack."""

from collections.abc import Callable, Hashable
from functools import cache, lru_cache
from math import comb
from typing import Any, Literal, TypeVar
from zlib import crc32

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamacc._errors import StreamaccError
from streamacc._summaries.cells import Cells
from streamacc._summaries.key import TableKey
from streamacc._summaries.moments import TERMS, Moments
from streamacc._summaries.scores import ScoreCounts
from streamacc._summaries.segments import SegmentKey
from streamacc._summaries.small import AnyTable, SmallTable
from streamacc._summaries.table import NO_SEGMENTS, Table

VERSION = 1
MOST_BYTES = 500_000  # of a payload, which leaves room under Kafka's default limit of 1 MB
_LINKED = "\x1f"
_MOST_SHARED_BYTES = 512  # small tables often have the very same patterns
_MOST_SHARED_NAMES = 2**14
_CELL, _WHOLE, _REAL = np.dtype("<u2"), np.dtype("<i8"), np.dtype("<f8")

H = TypeVar("H", bound=Hashable)


class FormatError(StreamaccError):
    """What is stored was not written by this release or an earlier one."""


def pack(value: object) -> bytes:
    return bytes([VERSION]) + msgspec.msgpack.encode(value)


def unpack(data: bytes | None, shape: Any) -> Any:
    if not data or data[0] != VERSION:
        raise FormatError(f"a stored record is not in format {VERSION}; upgrade this instance")
    try:
        return _decoder(shape)(memoryview(data)[1:])
    except (ValueError, RecursionError) as error:  # text that is not UTF-8 is no DecodeError
        raise FormatError(f"a stored record is damaged: {error}") from None


@cache
def _decoder(shape: Any) -> Callable[[memoryview], Any]:
    return msgspec.msgpack.Decoder(shape).decode


def key_of(*parts: str | int) -> bytes:
    """Keys are JSON arrays, so that ordinary Kafka tools can show them."""
    return msgspec.json.encode(parts)


def partition_of(name: str, partitions: int) -> int:
    """Fixed for good: instances of different releases must agree on it."""
    return crc32(name.encode()) % partitions


def stored_name(key: TableKey) -> str:
    """Format 1 writes a table's key as one string, with a mark that no name can hold if linked."""
    return _LINKED + key.name if key.linked else key.name


@lru_cache(maxsize=_MOST_SHARED_NAMES)
def table_key(name: str) -> TableKey:
    return TableKey(name.removeprefix(_LINKED), linked=name.startswith(_LINKED))


class StoredScores(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """A table's score counts. Each array is little-endian, of the type that stands before it."""

    place_type: Literal["u1", "u2", "u4"]
    places: bytes
    count_type: Literal["u1", "u2", "u4", "u8", "f8"]
    counts: bytes

    def __post_init__(self) -> None:
        held, rest = divmod(len(self.places), int(self.place_type[1]))
        if rest or len(self.counts) != held * int(self.count_type[1]):
            raise ValueError("the places and counts of a table's scores differ in length")

    @classmethod
    def of(cls, scores: ScoreCounts) -> "StoredScores":
        return cls(*_typed(scores.places), *_typed(scores.counts))

    def scores(self, classifiers: tuple[str, ...]) -> ScoreCounts:
        places = np.frombuffer(self.places, _little_endian(self.place_type))
        counts = np.frombuffer(self.counts, _little_endian(self.count_type))
        return ScoreCounts(classifiers, places, counts)


def _typed(array: NDArray[Any]) -> tuple[Any, bytes]:
    name = _name_of(array.dtype)
    return name, np.asarray(array, _little_endian(name)).tobytes()


@cache
def _name_of(dtype: np.dtype[Any]) -> str:
    return f"{dtype.kind}{dtype.itemsize}"


@cache
def _little_endian(name: str) -> np.dtype[Any]:
    return np.dtype(f"<{name}")


class StoredTable(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """A table, with its arrays in little-endian order."""

    classifiers: tuple[str, ...]
    cells: bytes
    counts: bytes
    unbinned: bool = False
    segments: "tuple[tuple[SegmentKey, StoredTable], ...]" = ()
    moments: bytes = b""  # of real values: doubles, terms × the upper triangle of the pairs
    missed: int = 0
    weighted: bool = False  # if so its counts are doubles, as only a reference's can be
    scores: StoredScores | None = None  # 1.0.0 and 1.1.0 kept none

    def __post_init__(self) -> None:
        patterns, rest = divmod(len(self.counts), 8)
        if rest or len(self.cells) != 2 * patterns * len(self.classifiers):
            raise ValueError("the cells and counts of a table differ in length")
        if self.moments and len(self.moments) != _moment_bytes(len(self.classifiers)):
            raise ValueError("the moments of a table do not fit its classifiers")

    @classmethod
    def of(cls, table: Table) -> "StoredTable":
        weighted = table.counts.dtype.kind == "f"
        cells = np.asarray(table.cells, _CELL)
        counts = np.asarray(table.counts, _REAL if weighted else _WHOLE)
        parts = table.segments
        segments = tuple(zip(parts, map(cls.of, parts.values()), strict=True)) if parts else ()
        moments = table.moments.upper.astype("<f8").tobytes() if table.moments else b""
        scores = None
        if table.scores is not None and table.scores.complete:
            scores = StoredScores.of(table.scores)
        rest = table.unbinned, segments, moments, table.missed, weighted, scores
        return cls(table.classifiers, cells.tobytes(), counts.tobytes(), *rest)

    def table(self) -> Table:
        """An owner holds a table for each pane of each domain, so it shares all that it can."""
        names = shared(self.classifiers)
        counts: NDArray[Any] = np.frombuffer(self.counts, _REAL if self.weighted else _WHOLE).copy()
        unpacked = _shared_cells if len(self.cells) <= _MOST_SHARED_BYTES else _cells
        cells = unpacked(self.cells, len(counts), len(names))
        segments, moments = NO_SEGMENTS, None
        if self.segments:
            segments = {shared(key): part.table() for key, part in self.segments}
        if self.moments:
            moments = Moments.from_upper(
                names, np.frombuffer(self.moments, "<f8").reshape(TERMS, -1)
            )
        scores = self.scores.scores(names) if self.scores else None
        return Table(names, cells, counts, self.unbinned, moments, segments, self.missed, scores)

    def compact(self) -> AnyTable:
        """In whichever form takes less memory."""
        more = self.scores or self.segments or self.moments or self.unbinned or self.missed
        lowest_bytes = self.counts[::8]
        small = len(self.cells) <= _MOST_SHARED_BYTES and sum(lowest_bytes) == sum(self.counts)
        if more or self.weighted or not small:
            return self.table()
        cells = _shared_cells(self.cells, len(lowest_bytes), len(self.classifiers))
        return SmallTable(shared(self.classifiers), cells, lowest_bytes)


def pattern_bytes(table: Table) -> int:
    """What one pattern takes in a StoredTable."""
    return 2 * len(table.classifiers) + 8


def score_bytes(table: Table) -> int:
    return 0 if table.scores is None else 25 + table.scores.nbytes


def segment_bytes(key: SegmentKey, table: Table) -> int:
    """About what one segment takes in a StoredTable."""
    return (
        len(msgspec.msgpack.encode((key, table.classifiers)))
        + 50
        + score_bytes(table)
        + len(table.counts) * pattern_bytes(table)
        + (_moment_bytes(len(table.classifiers)) if table.moments else 0)
    )


def _moment_bytes(classifiers: int) -> int:
    return 8 * TERMS * comb(classifiers + 1, 2)


@lru_cache(maxsize=_MOST_SHARED_NAMES)
def shared(value: H) -> H:
    """One copy of a name that many messages repeat."""
    return value


def _cells(stored: bytes, patterns: int, classifiers: int) -> Cells:
    return np.ndarray((patterns, classifiers), _CELL, stored)


_shared_cells = lru_cache(maxsize=2**12)(_cells)
