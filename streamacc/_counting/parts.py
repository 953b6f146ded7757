"""One run's count of one pane of one table, while it can still grow."""

from array import array
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import starmap

import numpy as np

from streamacc._kinds.decoder import Decoder, Layout
from streamacc._kinds.tally import Tally
from streamacc._records.batch import Examples
from streamacc._summaries.segments import SegmentKey
from streamacc._summaries.table import Table
from streamacc._wire.framing import MOST_BYTES, pattern_bytes, segment_bytes

# Every commit writes an open part again, whole. Past this size it is cheaper to start another.
_SEALED_BYTES = 128_000


class RowBuffer:
    """Single examples of one layout since the last commit. Counting them in bulk is the speed."""

    __slots__ = ("cells", "context", "ids", "segments")

    def __init__(self, layout: Layout) -> None:
        self.cells: array[int] = array(layout.cell.char)
        self.ids: list[str | None] = []
        self.segments: list[str | None] = []  # row after row, as the cells are
        self.context: list[str | None] = []

    def examples(self, decoder: Decoder, classifiers: tuple[str, ...]) -> Examples:
        cells = np.frombuffer(self.cells, decoder.kind.cell).reshape(-1, len(classifiers))
        segments = _by_field(decoder.settings.segments, self.segments)
        context = _by_field(decoder.settings.audit.context, self.context)
        return Examples(decoder.key.name, classifiers, cells, self.ids, (), None, segments, context)


@dataclass(eq=False, slots=True)
class OpenPart:
    """It is written under its number at each commit that changes it."""

    number: int
    tally: Tally
    buffers: dict[Layout, RowBuffer] = field(default_factory=dict)
    batches: list[Examples] = field(default_factory=list)
    closed_early: int = 0
    closed_alone: int = 0
    not_exclusive: bool = False
    written: float = 0.0

    def count_new(self, decoder: Decoder) -> list[Examples]:
        """Tally the examples that came since the last call, and give them."""
        singles = ((layout.classifiers, rows) for layout, rows in self.buffers.items())
        new = [*self.batches, *(rows.examples(decoder, names) for names, rows in singles if names)]
        self.buffers, self.batches = {}, []
        for examples in decoder.watched(new):
            fields = () if decoder.key.linked else decoder.settings.segments
            self.tally.add(examples.classifiers, examples.cells, examples.values_of(fields))
        if new and decoder.not_exclusive(sum(len(examples.cells) for examples in new)):
            self.not_exclusive = True
        return new

    @property
    def sealed(self) -> bool:
        return _stored_bytes(self.tally.table()) > _SEALED_BYTES


def _by_field(names: tuple[str, ...], values: list[str | None]) -> dict[str, list[str | None]]:
    return {name: values[index :: len(names)] for index, name in enumerate(names)}


def slices(table: Table) -> Iterator[Table]:
    """The table in pieces that each fit a record; more than one only if its part is sealed."""
    if len(table) and _stored_bytes(table) <= MOST_BYTES:
        yield table
        return
    yield from _slices_of_rows(table)
    no_rows = replace(table, cells=table.cells[:0], counts=table.counts[:0], moments=None)
    held: dict[SegmentKey, Table] = {}
    size = 0
    for key, segment in table.segments.items():
        for piece in _slices_of_rows(segment):
            if key in held or (held and size + segment_bytes(key, piece) > MOST_BYTES):
                yield replace(no_rows, segments=held)
                held, size = {}, 0
            held[key] = piece
            size += segment_bytes(key, piece)
    if held:
        yield replace(no_rows, segments=held)


def _slices_of_rows(table: Table) -> Iterator[Table]:
    step = max(1, MOST_BYTES // pattern_bytes(table))
    for start in range(0, len(table), step):
        rows = slice(start, start + step)
        own = replace(table, cells=table.cells[rows], counts=table.counts[rows], segments={})
        yield replace(own, moments=None) if start else own


def _stored_bytes(table: Table) -> int:
    return len(table) * pattern_bytes(table) + sum(starmap(segment_bytes, table.segments.items()))
