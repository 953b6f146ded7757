"""Working on many small things at once, as arrays with a leading axis.

On a table of a few dozen patterns, a numpy call costs the same for one domain as for a hundred.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_Array = TypeVar("_Array", bound=NDArray[Any])


def grouped(items: Iterable[_Item], key: Callable[[_Item], Hashable]) -> list[list[_Item]]:
    groups: dict[Hashable, list[_Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def by_shape(
    items: Sequence[_Item],
    shape: Callable[[_Item], Hashable],
    work: Callable[[list[_Item]], Iterable[_Result]],
) -> list[_Result]:
    """Gives `work` the items of each shape together. The results are in the order of the items."""
    results: dict[int, _Result] = {}
    for places in grouped(range(len(items)), lambda place: shape(items[place])):
        results |= zip(places, work([items[place] for place in places]), strict=True)
    return [results[place] for place in range(len(items))]


def padded(arrays: Sequence[_Array], fill: float = 0) -> _Array:
    """Stacks arrays that differ only in length, filling up the shorter ones at their ends."""
    lengths = np.array([len(array) for array in arrays])
    rows = np.concatenate(arrays)
    stack: Any = np.full((len(arrays), lengths.max(), *rows.shape[1:]), fill, rows.dtype)
    stack[np.arange(stack.shape[1]) < lengths[:, None]] = rows
    return stack  # type: ignore[no-any-return]
