"""The one way in for files of outputs, whatever their format."""

import csv
from collections.abc import Collection, Iterator
from operator import itemgetter
from pathlib import Path
from typing import Any

from streamacc._config.config import Config
from streamacc._config.spelling import as_number
from streamacc._examples.batch import Batch, Block
from streamacc._files.json_lines import JsonLines
from streamacc._files.table_file import table_blocks
from streamacc._files.text import Opener, open_bytes, open_text
from streamacc._formats.record import Record

_HEAD = 2**16


def read_blocks(
    path: Path,
    config: Config,
    ignore: Collection[str] = (),
    truth: str | None = None,
    opener: Opener = open_bytes,
) -> Iterator[Block]:
    """A file's examples in order, with their outputs as written."""
    csv.field_size_limit(config.limits.record_bytes)
    with open_text(path, config.limits.record_bytes, opener) as text:
        is_json = text.peek(_HEAD).lstrip().startswith("{")
        if is_json or {".json", ".jsonl", ".ndjson"}.intersection(path.suffixes):
            yield from JsonLines(text, config, ignore, truth)
        else:
            yield from table_blocks(text, config, ignore, truth)


def read_records(
    path: Path, config: Config, ignore: Collection[str] = ()
) -> Iterator[tuple[int, Record]]:
    """Each example with its line, as a record that is ready for JSON. Outputs are not checked.

    A row of a long file gives a record of `classifier` and `output`, and any other of `outputs`.
    """
    for block in read_blocks(path, config, ignore):
        yield from sorted(
            (pair for batch in block for pair in _records(batch, config)), key=itemgetter(0)
        )


def _records(batch: Batch, config: Config) -> Iterator[tuple[int, Record]]:
    as_text = config.domain(batch.domain).has_numerals
    for row, line in enumerate(batch.lines):
        identity = str(batch.ids[row]) or None
        outputs = batch.example(row)
        if not as_text:
            outputs = {name: _json_value(output) for name, output in outputs.items()}
        if not batch.partial:
            yield line, Record(batch.domain, identity, outputs=outputs)
        elif outputs:
            yield line, Record(batch.domain, identity, None, None, *outputs.popitem())


def _json_value(cell: Any) -> Any:
    if not isinstance(cell, str | float):
        return cell
    number = as_number(cell) if isinstance(cell, str) else float(cell)
    if cell == "" or number != number:
        return None
    if number is None or not abs(number) < 2**53:
        return str(cell)
    return int(number) if number.is_integer() else number
