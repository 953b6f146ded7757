"""How everything that we store is written: a version byte, then MessagePack."""

from functools import lru_cache
from typing import Any
from zlib import crc32

import msgspec
import numpy as np

from streamacc._errors import StreamaccError
from streamacc._summaries.key import TableKey
from streamacc._summaries.segments import SegmentKey
from streamacc._summaries.table import Table

VERSION = 1
MOST_BYTES = 500_000  # of a payload, which leaves room under Kafka's default limit of 1 MB
_LINKED = "\x1f"


class FormatError(StreamaccError):
    """What is stored was not written by this release or an earlier one."""


def pack(value: object) -> bytes:
    return bytes([VERSION]) + msgspec.msgpack.encode(value)


def unpack(data: bytes | None, shape: Any) -> Any:
    if not data or data[0] != VERSION:
        raise FormatError(f"a stored record is not in format {VERSION}; upgrade this instance")
    try:
        return msgspec.msgpack.decode(memoryview(data)[1:], type=shape)
    except (ValueError, RecursionError) as error:  # text that is not UTF-8 is no DecodeError
        raise FormatError(f"a stored record is damaged: {error}") from None


def key_of(*parts: str | int) -> bytes:
    """Keys are JSON arrays, so that ordinary Kafka tools can show them."""
    return msgspec.json.encode(parts)


def partition_of(name: str, partitions: int) -> int:
    """Fixed for good: instances of different releases must agree on it."""
    return crc32(name.encode()) % partitions


def stored_name(key: TableKey) -> str:
    """Format 1 writes a table's key as one string, with a mark that no name can hold if linked."""
    return _LINKED + key.name if key.linked else key.name


def table_key(name: str) -> TableKey:
    return TableKey(name.removeprefix(_LINKED), linked=name.startswith(_LINKED))


class StoredTable(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """A table, with its arrays in little-endian order."""

    classifiers: tuple[str, ...]
    cells: bytes
    counts: bytes
    unbinned: bool = False
    segments: "tuple[tuple[SegmentKey, StoredTable], ...]" = ()

    def __post_init__(self) -> None:
        patterns, rest = divmod(len(self.counts), 8)
        if rest or len(self.cells) != 2 * patterns * len(self.classifiers):
            raise ValueError("the cells and counts of a table differ in length")

    @classmethod
    def of(cls, table: Table) -> "StoredTable":
        cells, counts = table.cells.astype("<u2"), table.counts.astype("<i8")
        segments = tuple((key, cls.of(part)) for key, part in table.segments.items())
        return cls(table.classifiers, cells.tobytes(), counts.tobytes(), table.unbinned, segments)

    def table(self) -> Table:
        counts = np.frombuffer(self.counts, "<i8")
        cells = np.ndarray((len(counts), len(self.classifiers)), "<u2", self.cells)
        segments = {key: part.table() for key, part in self.segments}
        return Table(_shared(self.classifiers), cells, counts, self.unbinned, segments=segments)


def pattern_bytes(table: Table) -> int:
    """What one pattern takes in a StoredTable."""
    return 2 * len(table.classifiers) + 8


def segment_bytes(key: SegmentKey, table: Table) -> int:
    """About what one segment takes in a StoredTable."""
    return (
        len(msgspec.msgpack.encode((key, table.classifiers)))
        + 50
        + len(table) * pattern_bytes(table)
    )


@lru_cache(maxsize=2**14)
def _shared(names: tuple[str, ...]) -> tuple[str, ...]:
    """Every pane of a domain repeats its names; one copy will do."""
    return names
