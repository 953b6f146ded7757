"""A table in a third of the memory, for the many panes that hold only a few plain examples."""

from collections.abc import Sequence
from typing import TypeAlias

import msgspec
import numpy as np

from streamacc._summaries.cells import Cells
from streamacc._summaries.table import Table


class SmallTable(msgspec.Struct, frozen=True, eq=False, gc=False):
    """Patterns with a byte for each count, and no scores, moments or segments."""

    classifiers: tuple[str, ...]
    cells: Cells
    counts: bytes

    def __len__(self) -> int:
        return len(self.counts)

    @property
    def examples(self) -> int:
        return sum(self.counts)


AnyTable: TypeAlias = Table | SmallTable


def in_full(table: AnyTable) -> Table:
    if isinstance(table, Table):
        return table
    counts = np.frombuffer(table.counts, np.uint8).astype(np.int64)
    return Table(table.classifiers, table.cells, counts)


def summed(tables: Sequence[AnyTable]) -> Table:
    """As `Table.sum`. Small ones are laid end to end, which spares making a Table of each."""
    full: list[Table] = []
    small: dict[tuple[str, ...], list[SmallTable]] = {}
    for table in tables:
        if isinstance(table, Table):
            full.append(table)
        else:
            small.setdefault(table.classifiers, []).append(table)
    for names, alike in small.items():
        cells, counts = [table.cells for table in alike], [table.counts for table in alike]
        rows = in_full(SmallTable(names, np.concatenate(cells), b"".join(counts)))
        if len(alike) == len(tables):  # a sum of one table would leave its rows as they are
            return Table.of(names, rows.cells, rows.counts)
        full.append(rows)
    return Table.sum(full)
