"""Reads tables that are already in memory: arrays, mappings of columns, and data frames."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from streamacc._config.config import Config
from streamacc._errors import InputError
from streamacc._files.outputs import without_truths
from streamacc._files.rows import ROLES, ReadOptions, TableRows, batches_of, find_roles, keys_of
from streamacc._records.batch import Batch, Batches, Column, listed
from streamacc._records.floats import widened

_ROWS = 2**16
_UNNAMED = "default"
_SHAPES = "a data frame, a mapping from classifiers to columns, or rows of examples × classifiers"


class Arrays:
    """One domain's table, wide or long, whose columns have the roles that they have in a file."""

    def __init__(self, table: Any, config: Config, options: ReadOptions) -> None:
        self._config = config
        self._columns = columns_of(table, {*ROLES, *options.columns.values()})
        lengths = {name: len(column) for name, column in self._columns.items()}
        if len(set(lengths.values())) > 1:
            listing = ", ".join(f"{name} has {length:,}" for name, length in lengths.items())
            raise InputError(f"the columns differ in length: {listing}; None is no output")
        self.length = max(lengths.values(), default=0)
        self.domain = options.domain or _UNNAMED
        self._roles = find_roles(list(lengths), config, options, None) if lengths else None
        if self._roles and self._roles.domain:
            named = set(map(str, listed(self._columns[self._roles.domain])))
            if len(named) > 1:
                raise InputError(
                    f"the column {self._roles.domain} names {len(named):,} domains; "
                    "give estimate_domains or label_domains a table for each"
                )
            self.domain = options.domain or next(iter(named), _UNNAMED)
            self._roles = replace(self._roles, domain=None)
        self._options = replace(options, domain=self.domain)

    @property
    def ids(self) -> list[Any] | None:
        """Each row's id as it was given; in a long table, each example's, as they first come."""
        if self._roles is None or self._roles.id is None:
            return None
        ids = list(listed(self._columns[self._roles.id]))
        if not self._roles.classifier:
            return ids
        return list(dict(zip(keys_of(ids), ids, strict=True)).values())

    def __call__(self) -> Iterator[Batches]:
        if self._roles is None or (self._roles.classifier and not self.length):
            yield [Batch(None, (), self.domain, (), {})]
            return
        for start in range(0, max(1, self.length), _ROWS):
            part = slice(start, start + _ROWS)
            columns = {name: self._columns[name][part] for name in self._roles.names}
            rows = TableRows(None, range(self.length)[part], range(self.length)[part], columns)
            batches = batches_of(rows, self._roles, self._config, self._options)
            yield [without_truths(batch, None, self._config) for batch in batches]


def columns_of(table: Any, roles: set[str]) -> dict[str, Column]:
    if isinstance(table, Mapping):
        named = list(_aligned(table).items())
    elif hasattr(table, "collect") and not hasattr(table, "__len__"):
        raise InputError(f"a {type(table).__name__} holds no rows yet; call its collect() first")
    elif hasattr(table, "columns"):
        names = getattr(table, "column_names", table.columns)
        named = [(name, table[name]) for name in names]
        levels = set(getattr(getattr(table, "index", None), "names", ())) - set(names)
        named += [(name, table.index.get_level_values(name)) for name in levels & roles]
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


def _aligned(table: Mapping[Any, Any]) -> Mapping[Any, Any]:
    """Columns that carry an index, as pandas' do, are matched by it and not by position."""
    indexes = [column.index for column in table.values() if hasattr(column, "reindex")]
    if all(index.equals(indexes[0]) for index in indexes):
        return table
    labels = reduce(lambda left, right: left.union(right, sort=False), indexes)
    lengths = set(map(len, indexes))
    # Beside the rows picked from a frame, the index 0, 1, 2, … of a new column only counts them.
    picked = [index for index in indexes if not np.array_equal(index, np.arange(len(index)))]
    alike = all(index.equals(picked[0]) for index in picked)
    if len(lengths) == 1 and alike and not (picked[0].is_unique and lengths == {len(labels)}):
        return table
    if len(indexes) < len(table) or not all(index.is_unique for index in indexes):
        raise InputError(
            "the columns' indexes differ, and they cannot be matched by them; give each column an "
            "index of distinct ids, or call to_numpy() on each to match them by position"
        )
    return {name: column.reindex(labels) for name, column in table.items()}


def _column(name: str, values: Any) -> Column:
    """Numbers stay an array, which is read at once; all else becomes plain values."""
    if isinstance(values, str | bytes | Mapping) or not hasattr(values, "__len__"):
        raise InputError(f'"{name}" is a single value, not a column; expected {_SHAPES}')
    if isinstance(values, Sequence):
        if {np.float16, np.float32}.isdisjoint(map(type, values)):
            return list(values)
        return [float(str(value)) if isinstance(value, np.floating) else value for value in values]
    if isinstance(values, np.ma.MaskedArray):
        return list(np.ma.array(widened(values.data), mask=values.mask).tolist())
    is_pandas = hasattr(values, "isna")
    if not is_pandas and {"__arrow_c_stream__", "__arrow_c_array__"}.intersection(dir(values)):
        from streamacc._files.arrow_columns import imported  # Arrow is slow to import

        return imported(values)
    array = widened(np.asarray(values))
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim == 1 and array.dtype.kind in "iufb":
        return array
    if is_pandas:  # it has missing values of its own
        array = array.astype(object)
        array[np.asarray(values.isna()).reshape(array.shape)] = None
    return list(array.tolist())
