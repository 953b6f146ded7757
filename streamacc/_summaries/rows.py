"""Sorts rows of cells, and adds up the equal ones.

A small table costs little more than numpy's fixed price for each call. So the rows of many tables,
such as the segments of one, come end to end as *runs* of given sizes, and are sorted at once.
"""

from collections.abc import Sequence
from itertools import accumulate, pairwise, starmap
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamacc._summaries.cells import Cells, Ints, has_output

_CELLS_PER_WORD = 4
_MANY_ROWS = 2000


def spans(sizes: Sequence[int]) -> list[slice]:
    """Where each run lies."""
    return list(starmap(slice, pairwise(accumulate(sizes, initial=0))))


def distinct(cells: Cells, counts: Ints | None, sizes: Sequence[int]) -> list[tuple[Cells, Ints]]:
    """Each run's patterns in order, and their counts; but none with no output or a count of 0."""
    if counts is None:
        cells, counts, sizes = _counted(cells, sizes)
    if cells.size == 0:
        return [(cells[:0], counts[:0])] * len(sizes)
    keys, opens = row_keys(cells), np.zeros(len(cells) + 1, bool)
    order, bounds = keys.argsort(), np.fromiter(accumulate(sizes, initial=0), np.int64)
    if len(sizes) > 1:
        run = np.arange(len(sizes), dtype=np.min_scalar_type(len(sizes))).repeat(sizes)
        order = order[run[order].argsort(kind="stable")]
    keys = keys[order]
    np.not_equal(keys[1:], keys[:-1], out=opens[1:-1])
    opens[bounds] = True
    (starts,) = opens[:-1].nonzero()
    cells, counts = cells.take(order[starts], axis=0), np.add.reduceat(counts[order], starts)
    answered = has_output(cells)
    if np.count_nonzero(answered) < cells.size or np.count_nonzero(counts) < len(counts):
        kept = answered.any(axis=1) & (counts != 0)
        cells, counts, starts = cells[kept], counts[kept], starts[kept]
    if len(sizes) == 1:
        return [(cells, counts)]
    ends = starts.searchsorted(bounds).tolist()
    # Copies, since a view would keep all the other runs for as long as it is kept.
    return [(cells[a:b].copy(), counts[a:b].copy()) for a, b in pairwise(ends)]


def row_keys(cells: Cells) -> NDArray[Any]:
    """One sortable value for each row; a machine word where it fits, which sorts much faster."""
    rows, width = cells.shape
    if width > _CELLS_PER_WORD:
        return np.ascontiguousarray(cells, "<u2").view(f"S{2 * width}").reshape(rows)
    word = np.zeros((rows, _CELLS_PER_WORD), "<u2")
    word[:, :width] = cells
    return word.view("<u8").reshape(rows)


def _counted(cells: Cells, sizes: Sequence[int]) -> tuple[Cells, Ints, Sequence[int]]:
    """Single examples, as rows with counts."""
    if max(sizes, default=0) < _MANY_ROWS:
        return cells, np.ones(len(cells), np.int64), sizes
    rows, counts = zip(*(_tallied(cells[span]) for span in spans(sizes)), strict=True)
    return np.concatenate(rows), np.concatenate(counts), list(map(len, counts))


def _tallied(cells: Cells) -> tuple[Cells, Ints]:
    """Many rows as few, where each can be sorted as one number, which is far quicker."""
    if len(cells) >= _MANY_ROWS and cells.size:
        if cells.shape[1] <= _CELLS_PER_WORD:
            words, counts = np.unique(row_keys(cells), return_counts=True)
            return words.view("<u2").reshape(-1, _CELLS_PER_WORD)[:, : cells.shape[1]], counts
        digits = np.flatnonzero(np.bincount(cells.ravel()))
        if len(digits) ** cells.shape[1] < 2**63:
            digit_of = np.zeros(digits[-1] + 1, np.int64)
            digit_of[digits] = np.arange(len(digits))
            places = len(digits) ** np.arange(cells.shape[1])
            numbers, counts = np.unique(digit_of.take(cells) @ places, return_counts=True)
            return digits[numbers[:, None] // places % len(digits)].astype(np.uint16), counts
    return cells, np.ones(len(cells), np.int64)
