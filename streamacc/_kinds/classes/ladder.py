"""From a binary domain's scores to their cells, quickly: this is done for every output."""

import math

import numpy as np

from streamacc._summaries.cells import Cells, Floats
from streamacc._summaries.scores import CELL_OF_STEP, EDGES, STEPS, with_steps

# By the number of edges that a score has reached, and then by label. 0 off either end.
_CELLS = np.pad(with_steps(CELL_OF_STEP, np.arange(STEPS, dtype=np.uint16))[2:-1], 2)
CELLS_BY_LABEL = tuple(_CELLS[0::2].tolist()), tuple(_CELLS[1::2].tolist())
_EDGES = np.array([*EDGES, math.nextafter(1, 2), math.nan])  # no score reaches the last

# A double's leading bits ascend with it. They cut the usual scores into buckets under 1% wide.
_DROPPED_BITS = 45
_FIRST, _LAST = np.array([2.0**-24, 1.0]).view(np.int64) >> _DROPPED_BITS
_BUCKETS = (np.arange(_FIRST, _LAST + 1) << _DROPPED_BITS).view(np.float64)
_REACHED_BY_BUCKET = np.append(0, _EDGES.searchsorted(_BUCKETS[1:], "right"))


def scored_cells(scores: Floats, threshold: float) -> Cells:
    """With 0 for a number that is no score.

    A search takes several times as long, so it is left for those past two edges in their bucket.
    """
    buckets = (scores.view(np.int64) >> _DROPPED_BITS) - _FIRST
    reached = _REACHED_BY_BUCKET.take(buckets, mode="clip")
    reached += scores >= _EDGES.take(reached)
    (further,) = (scores >= _EDGES.take(reached)).nonzero()
    reached[further] = _EDGES.searchsorted(scores[further], "right")
    cells: Cells = _CELLS.take(2 * reached + (scores >= threshold))
    return cells
