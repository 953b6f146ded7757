"""Cuts a classifier's scores by their rank, where nearly all lie in one bin of the patterns.

Labels that go to the highest scores of a model that stays under 0.02 would otherwise look random.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from streamacc._summaries.cells import BIN_EDGES, Cells, Floats, Ints, bins_of, sums_by
from streamacc._summaries.scores import CELL_OF_STEP, LOWEST_SCORE, STEPS, Steps

_CROWDED = 0.95  # the share of the scores in one bin
_RANKS = np.array([0.01, 0.05, 0.2, 0.5, 0.8, 0.9, 0.95, 0.98, 0.995])  # as many as BIN_EDGES
_BIN_OF_STEP = bins_of(CELL_OF_STEP)


@dataclass(frozen=True, eq=False)
class Bands:
    """They take the place of the bins, for the columns that have `edges`."""

    edges: Mapping[int, Floats] = field(default_factory=dict)

    @classmethod
    def of(cls, outputs: Mapping[int, Floats]) -> Self:
        """From each column's outputs by step."""
        edges = {}
        for column, by_step in outputs.items():
            scores = by_step * (_BIN_OF_STEP > 0)
            if np.bincount(_BIN_OF_STEP, scores).max() > _CROWDED * scores.sum():
                edges[column] = LOWEST_SCORE[scores.cumsum().searchsorted(_RANKS * scores.sum())]
        return cls(edges)

    @classmethod
    def among(cls, steps: Steps) -> Self:
        return cls.of(
            {at: sums_by(own, np.ones(len(own)), STEPS) for at, own in enumerate(steps.T)}
        )

    def patterns(self, cells: Cells, steps: Steps) -> Cells:
        """These coarse cells, with bands for bins."""
        cells = cells.copy()
        for column in self.edges:
            own = cells[:, column]
            cells[:, column] = own - bins_of(own) + self._of_step(column)[steps[:, column]]
        return cells

    def counts(self, column: int, outputs: Floats) -> Floats:
        """Of these outputs by step, in each band."""
        return sums_by(self._of_step(column), outputs, len(_RANKS) + 2)[1:]

    def bounds(self, column: int) -> tuple[float, ...]:
        return 0, *self.edges.get(column, BIN_EDGES), 1

    def _of_step(self, column: int) -> Ints:
        """From 1, as bins are, or 0 for what is no score."""
        band: Ints = 1 + np.searchsorted(self.edges[column], LOWEST_SCORE, "right")
        return band * (_BIN_OF_STEP > 0)
