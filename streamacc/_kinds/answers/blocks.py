"""Sums over the blocks of equal answers, and posteriors over which block is right."""

from collections.abc import Callable

import numpy as np

from streamacc._methods.contract import Problem
from streamacc._summaries.cells import Floats, Ints

_CELLS_AT_ONCE = 60_000


def block_sums(blocks: Ints, amounts: Floats) -> Floats:
    """The sum of each block's classifiers' amounts: rows × blocks, with an empty block last."""
    rows, width = len(blocks), int(blocks.max(initial=0)) + 2
    slots = np.arange(rows)[:, None] * width + blocks % width
    sums = np.bincount(slots.ravel(), (amounts * (blocks >= 0)).ravel(), rows * width)
    return sums.reshape(rows, width).astype(np.float64)


def by_slices(problem: Problem, posterior_of: Callable[[Ints], Floats]) -> Floats:
    """Each pattern's posterior, with a column for every block there could be, and last for none."""
    blocks = problem.table.labels
    posterior, step = np.zeros((len(blocks), problem.classes)), _CELLS_AT_ONCE // blocks.shape[1]
    for first in range(0, len(blocks), step):
        found, rows = posterior_of(blocks[first : first + step]), posterior[first : first + step]
        rows[:, : found.shape[1] - 1], rows[:, -1] = found[:, :-1], found[:, -1]
    return posterior
