"""The rows of several parts, end to end, for parts too unlike in length to be padded."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamacc._summaries.cells import Floats, Ints


class Ragged:
    """Rows are along the last axis of the arrays that it is given. A part may have none."""

    def __init__(self, sizes: Sequence[int] | Ints) -> None:
        self.sizes = np.asarray(sizes, np.int64)
        ends = self.sizes.cumsum()
        self.starts = ends - self.sizes
        self.slices = list(map(slice, self.starts.tolist(), ends.tolist()))

    @classmethod
    def of(cls, owner: Ints, parts: int) -> "Ragged":
        """From each row's part, in ascending order."""
        return cls(np.bincount(owner, minlength=parts))

    def __len__(self) -> int:
        return len(self.sizes)

    @property
    def owner(self) -> Ints:
        return self.spread(np.arange(len(self)))

    def spread(self, of_parts: NDArray[Any]) -> NDArray[Any]:
        """Gives each row its part's value."""
        return of_parts.repeat(self.sizes, axis=-1)

    def sums(self, values: Floats) -> Floats:
        return self._reduced(np.add, values)

    def maxima(self, values: Floats) -> Floats:
        return self._reduced(np.maximum, values)

    def products(self, left: Floats, right: Floats) -> Floats:
        """Each part's `left @ right.mT`, along a new first axis."""
        right = right.mT
        return np.array([left[..., rows] @ right[..., rows, :] for rows in self.slices])

    def transformed(self, matrices: Floats, values: Floats) -> Floats:
        """Each part's matrix times its own rows."""
        each = zip(matrices, self.slices, strict=True)
        return np.concatenate([matrix @ values[:, rows] for matrix, rows in each], axis=-1)

    def _reduced(self, operation: np.ufunc, values: Floats) -> Floats:
        reduced, some = np.zeros((*values.shape[:-1], len(self))), self.sizes > 0
        reduced[..., some] = operation.reduceat(values, self.starts[some], axis=-1)
        return reduced
