"""Examples and labels, sampled by a hash of their id so that the two samples meet.

An id's hash is its ticket, and gives it a rank that reaches n with probability 2^(−n/8). A sample
is all the rows whose rank is at least some level, which rises when the sample outgrows its size.
So whoever sees an example or its label decides alike, and merging a sample twice changes nothing.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from streamacc._config.monitors import TruthSettings
from streamacc._labels.evidence import tickets_of
from streamacc._summaries.cells import ABSENT, Bools, Cells, Floats, Ints, labels_of
from streamacc._summaries.segments import Tags, joined_tags, read_tags, stored_tags
from streamacc._summaries.table import aligned
from streamacc._wire.monitors import StoredRows

LABEL = ("label",)  # the one column of a row that is a label

_LEVELS_PER_HALVING = 8
# Where positives are reported they are mostly rare, and precision is learnt from flagged examples.
_FLAGGED_HALVINGS = 4
_PAGE_BYTES = 16_000


@dataclass(frozen=True, eq=False)
class Rows:
    """In order of arrival, so that new rows change only the last page."""

    classifiers: tuple[str, ...]
    tickets: NDArray[np.uint64]
    times: Floats
    cells: Cells
    segments: Mapping[str, Tags] = field(default_factory=dict)

    @classmethod
    def of(
        cls, classifiers: Sequence[str], ids: Sequence[str], time: float, cells: Cells
    ) -> "Rows":
        return cls(tuple(classifiers), tickets_of(ids), np.full(len(ids), time), cells)

    @classmethod
    def read(cls, page: StoredRows) -> "Rows":
        tickets, times = np.frombuffer(page.tickets, "<u8"), np.frombuffer(page.times, "<f8")
        cells = np.frombuffer(page.cells, "<u2").reshape(len(tickets), len(page.classifiers))
        return cls(page.classifiers, tickets, times, cells, read_tags(page.segments))

    @classmethod
    def merged(cls, parts: Sequence["Rows"], latest: bool) -> "Rows":
        """One row for each ticket: the latest, or else the earliest."""
        parts = [part for part in parts if len(part)] or [NO_ROWS]
        names = tuple(sorted({name for part in parts for name in part.classifiers}))
        tickets = np.concatenate([part.tickets for part in parts])
        times = np.concatenate([part.times for part in parts])
        cells = np.concatenate([aligned(p.classifiers, p.cells, names, ABSENT) for p in parts])
        order = np.argsort(times, kind="stable")[:: -1 if latest else 1]
        _, firsts = np.unique(tickets[order], return_index=True)
        tags = joined_tags([(part.segments, len(part)) for part in parts])
        return cls(names, tickets, times, cells, tags)[np.sort(order[firsts])]

    def __len__(self) -> int:
        return len(self.tickets)

    def __getitem__(self, chosen: Bools | Ints | slice) -> "Rows":
        columns = self.tickets[chosen], self.times[chosen], self.cells[chosen]
        return Rows(self.classifiers, *columns, {f: t[chosen] for f, t in self.segments.items()})

    def without_departed(self) -> "Rows":
        """Without the columns of classifiers and fields that no row knows."""
        known = np.flatnonzero((self.cells != ABSENT).any(axis=0))
        names = tuple(self.classifiers[column] for column in known.tolist())
        tags = {name: each for name, each in self.segments.items() if each.any()}
        return Rows(names, self.tickets, self.times, self.cells[:, known], tags)

    def pages(self) -> Iterator[StoredRows]:
        names_bytes = sum(map(len, self.classifiers))
        size = max(_PAGE_BYTES, 4 * names_bytes) // (
            16 + 2 * len(self.classifiers) + 4 * len(self.segments)
        )
        for start in range(0, len(self), size):
            page = self[start : start + size]
            arrays = page.tickets.astype("<u8"), page.times.astype("<f8"), page.cells.astype("<u2")
            tickets, times, cells = (array.tobytes() for array in arrays)
            yield StoredRows(self.classifiers, tickets, times, cells, stored_tags(page.segments))


NO_ROWS = Rows((), np.empty(0, np.uint64), np.empty(0), np.empty((0, 0), np.uint16))


@dataclass(frozen=True)
class Ranking:
    """How one kind of row is sampled: a domain's examples, or its labels."""

    settings: TruthSettings
    labels: bool

    @property
    def size(self) -> int:
        """Labels have room for as many again, which wait for their examples."""
        return self.settings.sample * (2 if self.labels else 1)

    def ranks(self, rows: Rows) -> Ints:
        return plain_ranks(rows) + self._head_start(rows)

    def chances(self, rows: Rows, levels: Ints) -> Floats:
        """That each row had of reaching its level."""
        halvings = np.maximum(levels - self._head_start(rows), 0) / _LEVELS_PER_HALVING
        chances: Floats = np.exp2(-halvings)
        return chances

    def level_to_fit(self, ranks: Ints) -> int:
        """The lowest level that leaves no more rows than there is room for."""
        excess = len(ranks) - self.size
        return int(np.partition(ranks, excess - 1)[excess - 1]) + 1 if excess > 0 else 0

    def _head_start(self, rows: Rows) -> Ints:
        """Any label may be that of a flagged example."""
        if not self.settings.only_positives:
            return np.zeros(len(rows), np.int64)
        flagged = (labels_of(rows.cells) == 1).any(axis=1) | self.labels
        return np.where(flagged, _FLAGGED_HALVINGS * _LEVELS_PER_HALVING, 0)


def plain_ranks(rows: Rows) -> Ints:
    halvings = 64 - np.log2(rows.tickets.astype(np.float64) + 1)
    ranks: Ints = (_LEVELS_PER_HALVING * halvings).astype(np.int64)
    return ranks
