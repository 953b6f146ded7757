"""Late labels that came as bare numbers keep them, since only their owner sees them together.

A number travels as its row's tag, which every release stores and passes on.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from streamacc._kinds.classes.ratings import PeoplesRatings
from streamacc._labels.rows import Rows
from streamacc._records.floats import widened
from streamacc._summaries.cells import cells_of, labels_of
from streamacc._summaries.segments import Tags

_FIELD = "number"


def number_tags(numbers: Sequence[float | None]) -> dict[str, Tags]:
    """The bits of a 32-bit float, inverted, so that a row with no tag reads as NaN."""
    floats = np.array(numbers, np.float32)
    tags = np.where(np.isnan(floats), np.uint32(0), ~floats.view(np.uint32))
    return {_FIELD: tags} if tags.any() else {}


def with_ratings_settled(labels: Rows, ratings: PeoplesRatings | None) -> Rows:
    """Raises DoubtfulRatings."""
    if ratings is None or _FIELD not in labels.segments:
        return labels
    numbers = widened((~labels.segments[_FIELD]).view(np.float32))
    classes = ratings.settled(labels_of(labels.cells).ravel(), numbers)
    return replace(labels, cells=cells_of(classes[:, None]))[classes >= 0]
