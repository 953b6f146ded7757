"""Working on many small things at once, as arrays with a leading axis.

On a table of a few dozen patterns, a numpy call costs the same for one domain as for a hundred.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from streamacc._metrics import MetricTable, Ranking
from streamacc._summaries.cells import Floats, Ints, labels_of
from streamacc._summaries.table import Table

_FEW_PATTERNS = 32  # below which it costs nothing to pad a table
_MOST_CELLS = 100_000  # in a stack; larger arrays leave the processor's cache and gain nothing
_OF_SCALE = {"costs", "values", "lowest"}  # what the metrics read of no one table, or not at all

_Item = TypeVar("_Item")
_Table = TypeVar("_Table", bound=MetricTable)
_Result = TypeVar("_Result")
_Array = TypeVar("_Array", bound=NDArray[Any])


def grouped(items: Iterable[_Item], key: Callable[[_Item], Hashable]) -> list[list[_Item]]:
    groups: dict[Hashable, list[_Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def batched(items: Iterable[_Item], load: Callable[[_Item], float]) -> Iterator[list[_Item]]:
    """Runs of items whose loads add up to at most 1. A heavier item is by itself."""
    batch, total = list[_Item](), 0.0
    for item in items:
        total += (more := load(item))
        if batch and total > 1:
            yield batch
            batch, total = [], more
        batch.append(item)
    if batch:
        yield batch


def by_shape(
    items: Sequence[_Item],
    shape: Callable[[_Item], Hashable],
    work: Callable[[list[_Item]], Iterable[_Result]],
) -> list[_Result]:
    """Gives `work` the items of each shape together. The results are in the order of the items."""
    return _in_order(items, grouped(range(len(items)), lambda at: shape(items[at])), work)


def in_batches(
    items: Sequence[_Item],
    shape: Callable[[_Item], Hashable],
    load: Callable[[_Item], float],
    work: Callable[[list[_Item]], Iterable[_Result]],
) -> list[_Result]:
    """As `by_shape`, where each item takes up a share of a batch: its `load`."""
    alike = grouped(range(len(items)), lambda at: shape(items[at]))
    batches = (batch for places in alike for batch in batched(places, lambda at: load(items[at])))
    return _in_order(items, batches, work)


def stackable(
    items: Iterable[_Item],
    table: Callable[[_Item], Table],
    kind: Callable[[_Item], Hashable],
    room: Callable[[_Item], int] = lambda _: 0,
) -> Iterator[list[_Item]]:
    """Items of one kind whose tables are so alike that padding them at most doubles any.

    `room` is the size of the largest array that the work needs for one, if that is not its table.
    """

    def shape(item: _Item) -> Hashable:
        patterns, classifiers = table(item).cells.shape
        return kind(item), classifiers, (max(0, patterns - 1) // _FEW_PATTERNS).bit_length()

    for alike in grouped(items, shape):
        size = max(1, _MOST_CELLS // max(1, table(alike[0]).cells.size, room(alike[0])))
        yield from (alike[start : start + size] for start in range(0, len(alike), size))


def in_stacks(
    items: Sequence[_Item],
    table: Callable[[_Item], Table],
    kind: Callable[[_Item], Hashable],
    work: Callable[[list[_Item]], Iterable[_Result]],
    room: Callable[[_Item], int] = lambda _: 0,
) -> list[_Result]:
    """As `by_shape`, for items that are `stackable`."""
    stacks = stackable(
        range(len(items)),
        lambda at: table(items[at]),
        lambda at: kind(items[at]),
        lambda at: room(items[at]),
    )
    return _in_order(items, stacks, work)


def _in_order(
    items: Sequence[_Item],
    groups: Iterable[list[int]],
    work: Callable[[list[_Item]], Iterable[_Result]],
) -> list[_Result]:
    results: dict[int, _Result] = {}
    for places in groups:
        results |= zip(places, work([items[place] for place in places]), strict=True)
    return [results[place] for place in range(len(items))]


class Stack(NamedTuple):
    """Tables of one width. The patterns that pad them have no outputs and no examples."""

    labels: Ints  # tables × patterns × classifiers
    counts: Floats

    @classmethod
    def of(cls, tables: Sequence[Table]) -> "Stack":
        cells, counts = padded([t.cells for t in tables]), padded([t.counts for t in tables])
        return cls(labels_of(cells), counts.astype(np.float64))


def stacked(tables: Sequence[_Table]) -> _Table:
    """Tables for the metrics, of one type and scale, as one with a leading axis."""
    first, joined = tables[0], dict[str, Any]()
    for name in vars(first).keys() - _OF_SCALE:
        arrays = [getattr(table, name) for table in tables]
        if isinstance(first, Ranking):  # each has as many columns as it has scores
            shapes = (table.outputs.shape for table in cast("list[Ranking]", tables))
            joined[name] = padded([a.T for a in map(np.broadcast_to, arrays, shapes)]).mT
        else:
            joined[name] = np.array(arrays)
    return replace(first, **joined)


def unstacked(table: _Table) -> list[_Table]:
    shared = {name: value for name, value in vars(table).items() if name in _OF_SCALE}
    own = {name: value for name, value in vars(table).items() if name not in _OF_SCALE}
    rows = zip(*own.values(), strict=True)
    return [type(table)(**dict(zip(own, row, strict=True)), **shared) for row in rows]


def padded(arrays: Sequence[_Array], fill: float = 0) -> _Array:
    """Stacks arrays that differ only in length, filling up the shorter ones at their ends."""
    lengths = np.array([len(array) for array in arrays])
    rows = np.concatenate(arrays)
    stack: Any = np.full((len(arrays), lengths.max(), *rows.shape[1:]), fill, rows.dtype)
    stack[np.arange(stack.shape[1]) < lengths[:, None]] = rows
    return stack  # type: ignore[no-any-return]
