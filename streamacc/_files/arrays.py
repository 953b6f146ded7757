"""Reads tables that are already in memory: arrays, mappings of columns, and data frames."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from streamacc._errors import InputError
from streamacc._examples.batch import DOMAIN, ID, TIMESTAMP, Batch, Block, Column

_ROWS = 2**16
_SHAPES = "a data frame, a mapping from classifiers to columns, or rows of examples × classifiers"


class Arrays:
    """One domain's table. As in a file, the columns id, domain and timestamp are no classifiers."""

    def __init__(self, table: Any, domain: str | None, unnamed: str) -> None:
        self._outputs = _columns(table)
        lengths = {name: len(column) for name, column in self._outputs.items()}
        if len(set(lengths.values())) > 1:
            listing = ", ".join(f"{name} has {length:,}" for name, length in lengths.items())
            raise InputError(f"the columns differ in length: {listing}; None is no output")
        self.length = max(lengths.values(), default=0)
        self._ids = self._outputs.pop(ID, range(self.length))
        self._outputs.pop(TIMESTAMP, None)
        named = set(map(str, self._outputs.pop(DOMAIN, ())))
        if len(named) > 1:
            raise InputError(
                f"the column {DOMAIN} names {len(named):,} domains; "
                "give estimate_domains or label_domains a table for each"
            )
        self.domain = next(iter(named), unnamed) if domain is None else domain

    def __call__(self) -> Iterator[Block]:
        for start in range(0, max(1, self.length), _ROWS):
            rows = slice(start, start + _ROWS)
            outputs = {name: column[rows] for name, column in self._outputs.items()}
            yield [Batch(None, range(self.length)[rows], self.domain, self._ids[rows], outputs)]


def _columns(table: Any) -> dict[str, Column]:
    if isinstance(table, Mapping):
        named = list(table.items())
    elif hasattr(table, "columns"):
        named = [(name, table[name]) for name in getattr(table, "column_names", table.columns)]
    elif isinstance(table, np.ndarray) and table.dtype.names:
        named = [(name, table[name]) for name in table.dtype.names]
    elif isinstance(table, Sequence) and all(isinstance(row, Mapping) for row in table):
        names = dict.fromkeys(name for row in table for name in row)
        named = [(name, [row.get(name) for row in table]) for name in names]
    else:
        array = np.array(table, object) if isinstance(table, Sequence) else np.asanyarray(table)
        if array.ndim not in (2, 3):
            shape = f" of shape {array.shape}" if array.ndim else ""
            raise InputError(f"expected {_SHAPES}, not a {type(table).__name__}{shape}")
        named = list(enumerate(array.swapaxes(0, 1)))
    if len({str(name) for name, _ in named}) < len(named):
        raise InputError("two columns have the same name; name each differently")
    return {str(name): _column(str(name), column) for name, column in named}


def _column(name: str, values: Any) -> Column:
    """Numbers stay an array, which is read at once; all else becomes a list of plain values."""
    if isinstance(values, str | bytes | Mapping) or not hasattr(values, "__len__"):
        raise InputError(f'"{name}" is a single value, not a column; expected {_SHAPES}')
    if isinstance(values, Sequence):
        return list(values)
    if isinstance(values, np.ma.MaskedArray):
        return list(values.tolist())
    array = np.asarray(values)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim == 1 and array.dtype.kind in "iufb":
        return array
    if hasattr(values, "isna"):  # pandas has missing values of its own
        array = array.astype(object)
        array[np.asarray(values.isna()).reshape(array.shape)] = None
    return list(array.tolist())
