"""Examples as columns, in the form in which they are sampled, remembered and labelled."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from streamacc._summaries.cells import ABSENT, Bools, Cells, Floats, Ints
from streamacc._summaries.scores import stored_steps, with_stored_steps
from streamacc._summaries.segments import Tags, joined_tags, read_tags, stored_tags
from streamacc._summaries.table import aligned
from streamacc._wire.monitors import StoredRows

_PAGE_BYTES = 16_000


@dataclass(frozen=True, eq=False)
class Rows:
    classifiers: tuple[str, ...]
    tickets: NDArray[np.uint64]  # by which they are sampled: hashes of their ids, or random
    times: Floats
    cells: Cells  # as they were decoded, with their steps
    segments: Mapping[str, Tags] = field(default_factory=dict)

    @classmethod
    def read(cls, page: StoredRows) -> "Rows":
        tickets, times = np.frombuffer(page.tickets, "<u8"), np.frombuffer(page.times, "<f8")
        cells = np.frombuffer(page.cells, "<u2").reshape(len(tickets), len(page.classifiers))
        cells = with_stored_steps(cells, page.steps)
        return cls(page.classifiers, tickets, times, cells, read_tags(page.segments))

    @classmethod
    def joined(cls, parts: Sequence["Rows"]) -> "Rows":
        names = tuple(sorted(set().union(*{part.classifiers for part in parts})))
        tickets = np.concatenate([part.tickets for part in parts])
        times = np.concatenate([part.times for part in parts])
        cells = np.concatenate([aligned(p.classifiers, p.cells, names, ABSENT) for p in parts])
        return cls(names, tickets, times, cells, joined_tags([(p.segments, len(p)) for p in parts]))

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
        size = rows_per_page(self.classifiers, len(self.segments))
        for start in range(0, len(self), size):
            page = self[start : start + size]
            arrays = page.tickets.astype("<u8"), page.times.astype("<f8"), page.cells.astype("<u2")
            tickets, times, cells = (array.tobytes() for array in arrays)
            tags, steps = stored_tags(page.segments), stored_steps(page.cells)
            yield StoredRows(self.classifiers, tickets, times, cells, tags, steps)


NO_ROWS = Rows((), np.empty(0, np.uint64), np.empty(0), np.empty((0, 0), np.uint16))


def rows_per_page(classifiers: Collection[str], fields: int) -> int:
    room = max(_PAGE_BYTES, 4 * sum(map(len, classifiers)))
    return room // (16 + 2 * len(classifiers) + 4 * fields)


def tickets_of(ids: Sequence[str]) -> NDArray[np.uint64]:
    return np.fromiter(map(xxh3_64_intdigest, map(str.encode, ids)), np.uint64, len(ids))
