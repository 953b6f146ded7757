"""One run's count of one pane of one domain."""

from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from streamacc._examples.decoder import Layout
from streamacc._summaries.cells import NO_OUTPUT, Cells
from streamacc._summaries.table import EMPTY, Table
from streamacc._wire.framing import MOST_BYTES, pattern_bytes

# Every commit writes an open part again, whole. Past this size it is cheaper to start another.
_SEALED_BYTES = 128_000


class RowBuffer:
    """Examples of one layout since the last commit. Sorting them in bulk is what makes it fast."""

    __slots__ = ("cells", "ids")

    def __init__(self) -> None:
        self.cells = array("H")
        self.ids: list[str | None] = []  # only where they are needed


@dataclass(frozen=True, slots=True)
class Batch:
    classifiers: tuple[str, ...]
    cells: Cells
    ids: Sequence[str | None]


class Tally:
    """A part that is still open. It is written under its number at each commit that changes it."""

    __slots__ = ("closed_early", "number", "rows", "table", "written")

    def __init__(self, number: int) -> None:
        self.number = number
        self.rows: dict[Layout, RowBuffer] = {}
        self.table = EMPTY
        self.closed_early = 0
        self.written = 0.0

    def take_batches(self) -> list[Batch]:
        rows, self.rows = self.rows, {}
        batches = []
        for layout, held in rows.items():
            if layout.classifiers:
                cells = np.frombuffer(held.cells, np.uint16).reshape(-1, len(layout.classifiers))
                batches.append(Batch(layout.classifiers, cells, held.ids))
        return batches

    def add(self, batches: Sequence[Batch], max_binned: int) -> int:
        """Count the batches, and say how many examples in them had an output."""
        before = self.table.examples
        tables = [Table.of(batch.classifiers, batch.cells) for batch in batches]
        earlier = [self.table] if self.table.classifiers else []
        self.table = Table.sum(earlier + tables, NO_OUTPUT).binned_up_to(max_binned)
        return self.table.examples - before

    @property
    def sealed(self) -> bool:
        return len(self.table) * pattern_bytes(self.table) > _SEALED_BYTES

    def slices(self) -> Iterator[Table]:
        """The table in pieces that each fit a record; more than one only if it is sealed."""
        table = self.table
        step = max(1, MOST_BYTES // pattern_bytes(table))
        for start in range(0, len(table), step):
            rows = slice(start, start + step)
            yield Table(table.classifiers, table.cells[rows], table.counts[rows])
