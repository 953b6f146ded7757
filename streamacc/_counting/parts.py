"""One run's count of one pane of one table, while it can still grow."""

from array import array
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import starmap

import numpy as np

from streamacc._kinds.decoder import Decoder, Layout
from streamacc._kinds.tally import Tally
from streamacc._records.batch import Examples
from streamacc._summaries.cells import coarse
from streamacc._summaries.segments import SegmentKey
from streamacc._summaries.table import Table
from streamacc._wire.framing import MOST_BYTES, pattern_bytes, score_bytes, segment_bytes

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
    examples: int = 0
    sealed: bool = False

    def count_new(self, decoder: Decoder) -> list[Examples]:
        """Tally the examples that came since the last call, and give them."""
        singles = ((layout.classifiers, rows) for layout, rows in self.buffers.items())
        new = [*self.batches, *(rows.examples(decoder, names) for names, rows in singles if names)]
        self.buffers, self.batches = {}, []
        for examples in decoder.watched(new):
            if decoder.key.linked:
                self.tally.add(examples.classifiers, coarse(examples.cells))
            else:
                segments = examples.values_of(decoder.settings.segments)
                self.tally.add(examples.classifiers, examples.cells, segments)
        if new and decoder.not_exclusive(sum(len(examples.cells) for examples in new)):
            self.not_exclusive = True
        return new

    def measure(self) -> int:
        """Note its size, and give the examples that it has gained since the last call."""
        table, before = self.tally.table(), self.examples
        self.examples, self.sealed = table.examples, _is_full(table)
        return self.examples - before


def _is_full(table: Table) -> bool:
    """Score counts soon stop growing, so a new part would only repeat them."""
    size = _stored_bytes(table)
    if size <= _SEALED_BYTES or size > MOST_BYTES:
        return size > MOST_BYTES
    return size - sum(map(score_bytes, (table, *table.segments.values()))) > _SEALED_BYTES


def _by_field(names: tuple[str, ...], values: list[str | None]) -> dict[str, list[str | None]]:
    return {name: values[index :: len(names)] for index, name in enumerate(names)}


def slices(table: Table) -> Iterator[Table]:
    """The table in pieces that each fit a record; more than one only if its part is sealed."""
    if len(table) and _stored_bytes(table) <= MOST_BYTES:
        yield table
        return
    yield from _own_slices(table)
    no_rows = _blank(table)
    held: dict[SegmentKey, Table] = {}
    size = 0
    for key, segment in table.segments.items():
        for piece in _own_slices(segment):
            if key in held or (held and size + segment_bytes(key, piece) > MOST_BYTES):
                yield replace(no_rows, segments=held)
                held, size = {}, 0
            held[key] = piece
            size += segment_bytes(key, piece)
    if held:
        yield replace(no_rows, segments=held)


def _own_slices(table: Table) -> Iterator[Table]:
    """Without its segments. Scores go first, so that no row is taken for a bare label meanwhile."""
    if _own_bytes(table) <= MOST_BYTES:
        yield from [replace(table, segments={})] if len(table) else []
        return
    blank = _blank(table)
    if scores := table.scores:
        step = MOST_BYTES * len(scores) // scores.nbytes
        for start in range(0, len(scores), step):
            yield replace(blank, scores=scores[start : start + step])
    step = max(1, MOST_BYTES // pattern_bytes(table))
    for start in range(0, len(table), step):
        rows, moments = slice(start, start + step), None if start else table.moments
        yield replace(blank, cells=table.cells[rows], counts=table.counts[rows], moments=moments)


def _blank(table: Table) -> Table:
    cells, counts, scores = table.cells[:0], table.counts[:0], table.scores and table.scores[:0]
    return replace(table, cells=cells, counts=counts, moments=None, segments={}, scores=scores)


def _own_bytes(table: Table) -> int:
    return len(table) * pattern_bytes(table) + score_bytes(table)


def _stored_bytes(table: Table) -> int:
    return _own_bytes(table) + sum(starmap(segment_bytes, table.segments.items()))
