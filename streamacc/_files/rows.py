"""A run of a table's rows, from a file of any format or from memory, becomes batches."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

import numpy as np

from streamacc._config.config import Config
from streamacc._config.spelling import as_number
from streamacc._files.roles import ReadOptions, Roles
from streamacc._records.attributes import Fields
from streamacc._records.batch import Batch, Block, id_keys
from streamacc._records.columns import Coded, Column, Texts, coded, listed
from streamacc._records.record import epoch_seconds
from streamacc._records.rejection import Rejection
from streamacc._summaries.cells import Floats

_LATEST = 1e11  # seconds since 1970; a larger number is in milliseconds or less


@dataclass(frozen=True)
class TableRows:
    file: str | None
    lines: Column
    numbers: Column  # each row's number among the rows, from 0
    columns: Mapping[str, Column]
    unit: str = "line"


def block_of(rows: TableRows, roles: Roles, config: Config, options: ReadOptions) -> Block:
    """A batch for each domain, and in a long table for each of its classifiers."""
    same = np.zeros(len(rows.lines), np.uint8)
    columns = {name: Coded([value], same) for name, value in options.constants.items()}
    table = {**columns, **rows.columns}
    whole = Batch(
        rows.file,
        rows.lines,
        options.domain or "",
        rows.numbers if roles.id is None else _ids(table[roles.id]),
        {name: table[name] for name in roles.outputs},
        None if roles.truth is None else table[roles.truth],
        segments={field: table[name] for field, name in roles.segments.items()},
        context={field: table[name] for field, name in roles.context.items()},
        identified=roles.id is not None,
        unit=rows.unit,
    )
    if roles.timestamp is not None:
        whole = replace(whole, times=_times(whole, table[roles.timestamp]))
    if roles.domain is None and roles.classifier is None:
        return [_described(whole, config)]
    domains = Coded([whole.domain], same) if roles.domain is None else _names(table[roles.domain])
    classifiers = None if roles.classifier is None else _names(table[roles.classifier])
    batches = _split(whole, domains, classifiers)
    return [_described(b, config) for b in batches if not _is_ignored(b, options)]


def seconds_of(timestamp: Any) -> float:
    """The time in a cell: a date, or seconds or any thousandth part of them since 1970."""
    number = as_number(str(timestamp))
    while number is not None and _LATEST <= number < 1e20:
        number /= 1000
    written = timestamp.isoformat() if isinstance(timestamp, date) else str(timestamp)
    return epoch_seconds(written if number is None else number)


def _split(whole: Batch, domains: Coded, classifiers: Coded | None) -> Iterator[Batch]:
    keys = domains.codes.astype(np.int64)
    if classifiers is not None:
        keys = keys * len(classifiers.distinct) + classifiers.codes
    keys = keys.astype(np.min_scalar_type(keys.max(initial=0)))  # small ones sort far quicker
    order = np.argsort(keys, kind="stable")
    for rows in np.split(order, 1 + np.flatnonzero(np.diff(keys[order]))) if len(keys) else ():
        batch = whole.take(rows)
        if classifiers is None:  # a column may belong to other domains only
            outputs = {name: column for name, column in batch.outputs.items() if holds_any(column)}
        else:
            outputs = dict(zip([classifiers[rows[0]]], batch.outputs.values(), strict=True))
        partial = classifiers is not None
        yield replace(batch, domain=domains[rows[0]], outputs=outputs, partial=partial)


def _described(batch: Batch, config: Config) -> Batch:
    """With the segments and the context that its domain's settings name, as text."""
    if not (batch.segments or batch.context):
        return batch

    def texts(fields: Fields, columns: Mapping[str, Column]) -> dict[str, Column]:
        plain = {name: columns.get(name, [None] * len(batch)) for name in fields.names}
        return {name: fields.column(column) for name, column in plain.items()}

    segments, context = Fields.of(config.domain(batch.domain))
    return replace(
        batch, segments=texts(segments, batch.segments), context=texts(context, batch.context)
    )


def holds_any(column: Column) -> bool:
    if isinstance(column, np.ndarray):
        return column.dtype.kind != "f" or not np.isnan(column).all()
    values = column.distinct if isinstance(column, Coded) else column
    return any(value is not None and not (isinstance(value, str) and not value) for value in values)


def _is_ignored(batch: Batch, options: ReadOptions) -> bool:
    return batch.partial and next(iter(batch.outputs)) in options.ignore


def _names(column: Column) -> Coded:
    if isinstance(column, Coded):
        return Coded(list(map(_name, column.distinct)), column.codes)
    return coded(list(map(_name, listed(column))))


def keys_of(ids: Column) -> list[str]:
    """A table's ids as its examples come to have them."""
    return id_keys(_ids(ids))


def _ids(column: Column) -> Column:
    """Where a frame has made floats of whole numbers, 17.0 is still the id 17."""
    whole = isinstance(column, np.ndarray) and column.dtype.kind != "f"
    return column if whole or isinstance(column, Texts) else list(map(_name, listed(column)))


def _name(value: Any) -> str:
    if isinstance(value, float) and (value != value or value.is_integer()):
        return "" if value != value else str(int(value))
    return "" if value is None else str(value)


def _times(batch: Batch, column: Column) -> Floats:
    if isinstance(column, np.ndarray) and column.dtype.kind in "iuf":
        seconds = column.astype(np.float64)
        while (fine := (seconds >= _LATEST) & (seconds < 1e20)).any():
            seconds[fine] /= 1000
        if ((seconds >= 0) & (seconds < _LATEST)).all():
            return seconds
    times = np.empty(len(column))
    for row, timestamp in enumerate(listed(column)):
        try:
            times[row] = seconds_of(timestamp)
        except Rejection:
            problem = "write it as 2026-01-05, 2026-01-05T10:00:00Z, or seconds since 1970"
            raise batch.error(row, f"{timestamp!r} is not a timestamp; {problem}") from None
    return times
