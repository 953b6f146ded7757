"""The tables of many domains as one array.

Throughout `auto`, an array's first axis is the domain, and comments name only the others. Patterns
come last, since numpy is quickest along a long last axis.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from streamacc._summaries.cells import ABSENT, Cells, Floats, Ints
from streamacc._summaries.table import Table

Symbols: TypeAlias = NDArray[np.int32]  # classifiers × patterns; -1 is nothing

TINY = 1e-12  # stands for a count of 0, whose logarithm must stay finite


class Windows(NamedTuple):
    """A shorter table ends in patterns that have no output and no examples."""

    cells: Cells  # classifiers × patterns
    counts: Floats  # 1 × patterns

    @classmethod
    def of(cls, tables: Sequence[Table]) -> "Windows":
        length = padded_length(max(map(len, tables)))
        cells = np.full((len(tables), len(tables[0].classifiers), length), ABSENT, np.uint16)
        counts = np.zeros((len(tables), 1, length))
        for domain, table in enumerate(tables):
            cells[domain, :, : len(table)] = table.cells.T
            counts[domain, 0, : len(table)] = table.counts
        return cls(cells, counts)

    def only(self, domains: Ints) -> "Windows":
        return Windows(self.cells[domains], self.counts[domains])


def padded_length(patterns: int) -> int:
    """The next multiple of a step near 2√patterns.

    Only tables of one padded length are fitted together, so each is padded as it would be alone and
    its sums round alike. On a flat likelihood, a long fit would magnify the least difference.
    """
    step = max(16, 2 << patterns.bit_length() // 2)
    return -(-patterns // step) * step


def outer(left: NDArray[Any], right: NDArray[Any]) -> NDArray[Any]:
    pairs: NDArray[Any] = left[:, :, None] * right[:, None, :]
    return pairs


def diagonal(pairs: Floats) -> Floats:
    return pairs.diagonal(axis1=1, axis2=2)


def total(pairs: Floats, weights: Floats) -> Floats:
    """Each domain's weighted sum over all pairs."""
    sums: Floats = np.vecdot(pairs.reshape(len(pairs), -1), weights.reshape(len(pairs), -1))
    return sums


def votes(symbols: Symbols, classes: int) -> Floats:
    """How many classifiers gave each class: classes × patterns."""
    cast = [(symbols == label).sum(axis=1, dtype=np.float64) for label in range(classes)]
    return np.stack(cast, axis=1)


def shares(cast: Floats) -> Floats:
    cast_in_all: Floats = cast.sum(axis=1, keepdims=True)
    return cast / np.maximum(cast_in_all, TINY)


def softmax(logs: Floats) -> Floats:
    """Over the classes. It spares the logarithm of `column_softmax`, a third of the cost."""
    chances: Floats = logs - logs.max(axis=1, keepdims=True)
    np.exp(chances, out=chances)
    chances /= chances.sum(axis=1, keepdims=True)
    return chances
