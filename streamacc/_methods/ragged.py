"""The rows of several parts, end to end, for parts too unlike in length to be padded."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from streamacc._methods.batches import by_shape
from streamacc._summaries.cells import Floats, Ints

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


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


def in_batches(
    items: Sequence[_Item],
    shape: Callable[[_Item], Hashable],
    load: Callable[[_Item], float],
    work: Callable[[list[_Item]], Iterable[_Result]],
) -> list[_Result]:
    """As `by_shape`, where each item takes up a share of a batch: its `load`."""
    loads, keys = dict[Hashable, float](), []
    full = Counter[Hashable]()
    for item in items:
        own, more = shape(item), load(item)
        loads[own] = loads.get(own, 0) + more
        if loads[own] > 1:
            loads[own], full[own] = more, full[own] + 1
        keys.append((own, full[own]))
    return by_shape(range(len(items)), keys.__getitem__, lambda at: work([items[n] for n in at]))
