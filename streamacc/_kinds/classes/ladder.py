"""From a binary domain's scores to their cells, quickly: this is done for every output."""

import math

import numpy as np

from streamacc._summaries.cells import Cells, Floats, Ints
from streamacc._summaries.scores import CELL_OF_STEP, EDGES, STEPS, with_steps

# By the number of edges that a score has reached, and then by label. 0 off either end.
_CELLS = np.pad(with_steps(CELL_OF_STEP, np.arange(STEPS, dtype=np.uint16))[2:-1], (2, 4))
CELLS_BY_LABEL: tuple[tuple[int, ...], ...]
CELLS_BY_LABEL = tuple(_CELLS[0::2].tolist()), tuple(_CELLS[1::2].tolist())
_EDGES = np.array([*EDGES, math.nextafter(1, 2), math.nan])  # only NaN reaches the last

# A double's leading bits ascend with it. They cut the usual scores into buckets under 1% wide.
_DROPPED_BITS = 45
_FIRST, _LAST = np.array([2.0**-24, 1.0]).view(np.int64) >> _DROPPED_BITS
_BUCKETS = (np.arange(_FIRST, _LAST + 1) << _DROPPED_BITS).view(np.float64)
_REACHED_BY_BUCKET = np.append(0, _EDGES.searchsorted(_BUCKETS[1:], "right"))
_MANY = 200


def scored_cells(scores: Floats, threshold: float) -> Cells:
    """With 0 for a number that is no score."""
    reached = _searched(scores) if len(scores) < _MANY else _looked_up(scores)
    reached += reached
    reached += scores >= threshold
    cells: Cells = _CELLS.take(reached)
    return cells


def _searched(scores: Floats) -> Ints:
    return _EDGES.searchsorted(scores, "right")


def _looked_up(scores: Floats) -> Ints:
    """Several times as quick. Only a score past two edges in its bucket needs the search."""
    buckets = scores.view(np.int64) >> _DROPPED_BITS
    buckets -= _FIRST
    reached: Ints = _REACHED_BY_BUCKET.take(buckets, mode="clip")
    reached += scores >= _EDGES.take(reached)
    (further,) = (scores >= _EDGES.take(reached)).nonzero()
    if len(further):
        reached[further] = _searched(scores[further])
    return reached
