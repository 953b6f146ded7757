"""Remembered rows in pages, each with its own classifiers, so that versions add no columns."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamacc._labels.reading import translation
from streamacc._labels.rows import NO_ROWS, Rows, rows_per_page
from streamacc._summaries.cells import ABSENT, Bools
from streamacc._summaries.table import aligned
from streamacc._wire.monitors import RowsPage


class Pages:
    """Each page comes with its reading."""

    def __init__(self, pages: Sequence[tuple[str, Rows]]) -> None:
        self._pages = sorted((page for page in pages if len(page[1])), key=itemgetter(0))
        self.tickets = self.column(lambda rows: rows.tickets)
        self.times = self.column(lambda rows: rows.times)

    def __len__(self) -> int:
        return len(self.tickets)

    def __getitem__(self, kept: Bools) -> "Pages":
        if kept.all():
            return self
        each = np.split(kept, np.cumsum([len(rows) for _, rows in self._pages])[:-1])
        return Pages([(r, rows[own]) for (r, rows), own in zip(self._pages, each, strict=True)])

    def column(self, of: Callable[[Rows], NDArray[Any]]) -> NDArray[Any]:
        return np.concatenate([of(NO_ROWS), *(of(rows) for _, rows in self._pages)])

    def distinct(self, latest: bool) -> "Pages":
        """A page may come again. Of its rows' copies, the first stands or the latest."""
        order = np.lexsort((self.times, self.tickets))
        same = (np.diff(self.tickets[order]) == 0) & (np.diff(self.times[order]) == 0)
        kept = np.ones(len(self), bool)
        kept[(order[:-1] if latest else order[1:])[same]] = False
        return self[kept]

    def outputs(self, classifiers: tuple[str, ...], today: str) -> Rows:
        """What these classifiers said, as far as it holds under today's reading."""
        parts = [NO_ROWS]
        for reading, rows in self._pages:
            cells = aligned(rows.classifiers, rows.cells, classifiers, ABSENT)
            cells = translation(reading, today).cells(classifiers, cells)
            parts.append(replace(rows, classifiers=classifiers, cells=cells))
        return Rows.joined(parts)

    def labels(self, today: str) -> Rows:
        """The true labels that hold under today's reading."""
        parts = [NO_ROWS]
        for reading, rows in self._pages:
            if (change := translation(reading, today)).holds:
                parts.append(replace(rows, cells=change.renumbered(rows.cells)))
        return Rows.joined(parts)

    def stored(self) -> Iterator[RowsPage]:
        """Neighbours are joined while they fit in a page, so new rows change only the last."""
        for reading, pages in groupby(self._pages, itemgetter(0)):
            groups, names, size = [list[Rows]()], set[str](), 0
            for rows in (rows.without_departed() for _, rows in pages):
                names, size = names.union(rows.classifiers), size + len(rows)
                if groups[-1] and size > rows_per_page(names, len(rows.segments)):
                    groups.append([])
                    names, size = set(rows.classifiers), len(rows)
                groups[-1].append(rows)
            for group in groups:
                yield from (RowsPage(page, reading) for page in Rows.joined(group).pages())
