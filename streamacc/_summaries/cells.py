"""One classifier's output on one example, as a small integer.

A cell is ABSENT, NO_OUTPUT, or (class + 1) * 16 + bin. Bin 0 is a hard label, and bins 1 to 10
place a score among BIN_EDGES. In a binary domain class 1 is the positive one, and the score is
that of class 1; with more classes it is that of the class given. Cells are stored, so this
layout is part of the counts format.
"""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Cells: TypeAlias = NDArray[np.unsignedinteger[Any]]  # of 16 bits, but see scores.py and wide.py
Ints: TypeAlias = NDArray[np.int64]
Floats: TypeAlias = NDArray[np.float64]
Bools: TypeAlias = NDArray[np.bool_]

ABSENT = 0  # the classifier was not deployed, so its silence says nothing
NO_OUTPUT = 1
CELLS_PER_CLASS = 16
PROSE_BIN = 15  # no score, but the mark of a free answer that is too long to match
ALSO_RIGHT_BIN = 14  # beside a true answer, the mark of another that it accepts
MOST_CLASSES = 2**16 // CELLS_PER_CLASS - 1
BIN_EDGES = tuple(1 / (1 + math.exp(-logit)) for logit in range(-4, 5))


def cell_of(label: int, confidence_bin: int = 0) -> int:
    return (label + 1) * CELLS_PER_CLASS + confidence_bin


def cells_of(labels: Ints) -> Cells:
    """Hard cells for class numbers, where -1 is no output."""
    return np.where(labels < 0, NO_OUTPUT, (labels + 1) * CELLS_PER_CLASS).astype(np.uint16)


def is_fine(cells: Cells) -> bool:
    """Whether they are as the decoder gives those of classes, with room for a score's step."""
    return cells.itemsize == np.dtype(np.uint32).itemsize


def coarse(cells: Cells) -> Cells:
    """Without their steps."""
    return cells.astype(np.uint16) if is_fine(cells) else cells


def labels_of(cells: Cells) -> Ints:
    """Class numbers, with -1 where there is no output."""
    return (coarse(cells) // CELLS_PER_CLASS).astype(np.int64) - 1


def has_output(cells: Cells) -> Bools:
    return cells >= CELLS_PER_CLASS


def bins_of(cells: Cells) -> Cells:
    """Confidence bins, with 0 for a hard label and for no output."""
    return ((cells & (CELLS_PER_CLASS - 1)) * has_output(cells)).astype(np.uint16, copy=False)


def without_bins(cells: Cells) -> Cells:
    return cells - bins_of(cells)


def sums_by(group: Ints | Cells, amounts: Floats, groups: int = 0) -> Floats:
    return np.bincount(group, amounts, groups).astype(np.float64, copy=False)


def places(names: Sequence[str], wanted: Sequence[str]) -> Ints:
    """Where each wanted name stands among the names; -1 if nowhere."""
    place = {name: index for index, name in enumerate(names)}
    return np.array([place.get(name, -1) for name in wanted], np.int64)


def pairs_among(names: Sequence[str], pairs: Floats, wanted: Sequence[str]) -> Floats:
    """Rearrange the last two axes from `names` to `wanted`, with 0 for a name that is lacking."""
    if tuple(names) == tuple(wanted):
        return pairs
    kept = places(names, wanted)
    return np.pad(pairs, [(0, 0)] * (pairs.ndim - 2) + [(0, 1)] * 2)[..., kept[:, None], kept]
