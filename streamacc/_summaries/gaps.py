"""How far apart each pair's outputs lie: what answers and values have in place of classes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streamacc._summaries.agreement import pair_counts
from streamacc._summaries.cells import Bools, Floats
from streamacc._summaries.moments import Moments
from streamacc._summaries.table import Table


@dataclass(frozen=True, eq=False)
class Gaps:
    """Classifiers × classifiers. The gap between two answers is 0 if they are equal, else 1."""

    classifiers: tuple[str, ...]
    overlap: Floats
    rms: Floats  # the root of the mean squared gap
    stderr: Floats  # of `rms`

    @classmethod
    def of(cls, table: Table) -> "Gaps":
        if table.moments is not None:
            return cls.of_values(table.moments)
        pairs = pair_counts(table)
        overlap = np.maximum(pairs.overlap, 1)
        rms = np.sqrt((pairs.overlap - pairs.agreed) / overlap)
        return cls(table.classifiers, pairs.overlap, rms, np.sqrt(pairs.agreed + 1) / (2 * overlap))

    @classmethod
    def of_values(cls, moments: Moments) -> "Gaps":
        rms = np.sqrt(moments.mean_square)
        stderr = np.sqrt(moments.mean_square_variance) / np.where(rms > 0, 2 * rms, 1)
        return cls(moments.classifiers, moments.count, rms, stderr)

    def select(self, classifiers: Sequence[str]) -> "Gaps":
        """The gaps of just these classifiers; those that it lacks met nobody."""
        column = {name: index for index, name in enumerate(self.classifiers)}
        kept = np.array([column.get(name, -1) for name in classifiers], np.int64)
        arrays = (
            np.pad(a, (0, 1))[kept[:, None], kept] for a in (self.overlap, self.rms, self.stderr)
        )
        return Gaps(tuple(classifiers), *arrays)


def median_where(values: Floats, kept: Bools, axis: int) -> Floats:
    """The median of the values that are kept, or 0 where none is."""
    otherwise = np.where(kept.any(axis=axis, keepdims=True), np.nan, 0)
    median: Floats = np.nanmedian(np.where(kept, values, otherwise), axis=axis)
    return median
