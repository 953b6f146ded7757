"""Makes few rows of a feed of reports, where nearly every example is one silence of many."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from streamacc._labels.sample import DrawnLabels
from streamacc._summaries.cells import Floats

_YOUNGEST = 1 / 16  # of `within`: ages up to this are told apart evenly, and then by their ratio
_AGES_PER_DOUBLING = 4
_CHANCE_STEP = 0.05
_MOST_ROWS = 10_000


def merged(labels: DrawnLabels, within: float, edges: Floats) -> DrawnLabels:
    """One row for the examples that are alike in all but their exact age. They come oldest first.

    If the silences still take too many rows, the small ones are sampled. Every report is kept.
    """
    _, first, row, count = np.unique(_keys(labels, within, edges), True, True, True)

    def mean(values: Floats) -> Floats:
        means: Floats = np.bincount(row, values) / count
        return means

    rows = labels[first]
    least = len(labels) / _MOST_ROWS if len(rows) > _MOST_ROWS else 1
    sampled = (rows.truth == 0) & (count < least)
    luck = (rows.tickets % 2**20 + 0.5) / 2**20  # the high bits chose the sample
    return replace(
        rows,
        count=np.where(sampled, least, count).astype(np.float64),
        weight=mean(labels.weight),
        chance=mean(labels.chance),
        doubt=np.column_stack([mean(each) for each in labels.doubt.T]),
        tickets=~rows.tickets,  # those of no example, since a row is of many
    )[~sampled | (luck * least < count)]


def _keys(labels: DrawnLabels, within: float, edges: Floats) -> NDArray[np.uint64]:
    """Hashes, which are the same for the examples of one row."""
    age = (labels.time[-1] - labels.time) / (_YOUNGEST * within)
    stage = (_AGES_PER_DOUBLING * np.log2(1 + age)).astype(np.int64)
    chance = (labels.chance / _CHANCE_STEP + 1e-9).astype(np.int64)
    key = np.zeros(len(labels), np.uint64)
    times = stage, np.searchsorted(edges, labels.time), chance
    for column in labels.truth, *times, *labels.cells.T, *labels.steps.T, *labels.segments.values():
        key = (key ^ key >> 29) * np.uint64(0x9E3779B97F4A7C15) + column.astype(np.uint64)
    return key
