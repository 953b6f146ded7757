"""Cells of 64 bits, which carry a free answer or a real value from the decoder to the tally.

ABSENT and NO_OUTPUT mean what they mean in any cell, so joins and samples need not know more.
An answer's cell is its digest. A value's is its bits inverted, which makes both of those a NaN.
"""

from collections.abc import Iterable, Sequence
from hashlib import blake2b
from typing import Self

import numpy as np

from streamacc._summaries.cells import (
    ALSO_RIGHT_BIN,
    CELLS_PER_CLASS,
    NO_OUTPUT,
    PROSE_BIN,
    Bools,
    Cells,
    Floats,
    bins_of,
    cells_of,
    has_output,
)

PROSE_LENGTH = 100  # characters
ALSO_RIGHT = np.uint64(2**63)  # above any digest: marks an answer that its example's label accepts


class Label(int):
    """The cell of a true answer as it is written, with those of the others that it accepts."""

    also: tuple[int, ...]

    def __new__(cls, cell: int, also: Iterable[int]) -> Self:
        label = super().__new__(cls, cell)
        label.also = tuple(sorted(also))
        return label


def is_right(answers: Cells, truth: Cells) -> Bools:
    """Of wide cells, or of the patterns of a table that has the truth among its columns."""
    wide = answers.dtype.itemsize == ALSO_RIGHT.itemsize
    marked = answers >= ALSO_RIGHT if wide else bins_of(answers) == ALSO_RIGHT_BIN
    right: Bools = marked | (answers == truth[:, None])
    return right


def answer_cell(answer: str) -> int:
    """The lowest bit marks prose."""
    digest = blake2b(answer.encode(errors="surrogatepass"), digest_size=7).digest()
    return (int.from_bytes(digest) + CELLS_PER_CLASS) * 2 + (len(answer) > PROSE_LENGTH)


def partitions(classifiers: Sequence[str], answers: Cells) -> Cells:
    """Who agrees with whom. Equal answers form a block, whose number takes the place of a class.

    Blocks are numbered as they first appear among the classifiers in order of name, so that a
    partition has one pattern, whatever the answers were.
    """
    answered = has_output(answers)
    blocks, opened = np.full(answers.shape, -1), np.zeros(len(answers), np.int64)
    for column in sorted(range(len(classifiers)), key=classifiers.__getitem__):
        opens = answered[:, column] & (blocks[:, column] < 0)
        members = (answers == answers[:, column, None]) & opens[:, None]
        blocks = np.where(members, opened[:, None], blocks)
        opened += opens
    return np.where(answered, cells_of(blocks) + PROSE_BIN * (answers % 2), answers).astype("u2")


def value_cells(values: Floats) -> Cells:
    return np.where(np.isnan(values), np.uint64(NO_OUTPUT), ~values.view(np.uint64))


def values_of(cells: Cells) -> Floats:
    """NaN where there is no output."""
    return (~cells).view(np.float64)
