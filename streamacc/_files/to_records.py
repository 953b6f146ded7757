"""Turns the examples of files into the stream's records, for `send`."""

from collections.abc import Iterable, Iterator, Mapping
from operator import itemgetter
from typing import Any

from msgspec.structs import replace

from streamacc._config.config import Config
from streamacc._config.spelling import as_number
from streamacc._records.batch import Batch, Block
from streamacc._records.columns import Column, listed
from streamacc._records.record import Record


def records_of(blocks: Iterable[Block], config: Config) -> Iterator[tuple[Batch, int, Record]]:
    """Each example in order, with its batch and row, ready for JSON. Outputs are not checked.

    A row of a long file gives a record of `classifier` and `output`, and any other of `outputs`.
    """
    for block in blocks:
        found = [
            (batch.lines[row], batch, row, record)
            for batch in block
            for row, record in _records(batch, config)
        ]
        for _, batch, row, record in sorted(found, key=itemgetter(0)):
            yield batch, row, record


def _records(batch: Batch, config: Config) -> Iterator[tuple[int, Record]]:
    columns = {name: listed(column) for name, column in batch.outputs.items()}
    if not config.domain(batch.domain).has_numerals:
        columns = {name: list(map(_json_value, column)) for name, column in columns.items()}
    for row, identity in enumerate(batch.ids):
        outputs = {name: column[row] for name, column in columns.items()}
        record = Record(batch.domain, str(identity) or None)
        record.segments, record.context = _fields(batch.segments, row), _fields(batch.context, row)
        if not batch.partial:
            yield row, replace(record, outputs=outputs)
            continue
        for classifier, output in outputs.items():
            yield row, replace(record, classifier=classifier, output=output)


def _fields(columns: Mapping[str, Column], row: int) -> dict[str, Any] | None:
    return {name: column[row] for name, column in columns.items()} or None


def _json_value(cell: Any) -> Any:
    if not isinstance(cell, str | float):
        return cell
    number = as_number(cell) if isinstance(cell, str) else float(cell)
    if cell == "" or number != number:
        return None
    if number is None or not abs(number) < 2**53:
        return str(cell)
    return int(number) if number.is_integer() else number
