"""The one way in for files, whatever their format.

Arrow is imported only once a table is read, so that a daemon that reads none does not carry it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

from streamacc._config.config import Config
from streamacc._files.folders import files_of
from streamacc._files.json_lines import flat_blocks, json_objects
from streamacc._files.model_files import joined_sources
from streamacc._files.records import RecordFile, mapping_for, record_reader
from streamacc._files.roles import AS_WRITTEN, ReadOptions
from streamacc._files.text import Opener, Text, name_of, open_bytes, opened, stem_of
from streamacc._records.batch import Block, Source

_HEAD_CHARACTERS = 2**16
_HEAD_ROWS = 1000  # a mapping's filter may pass over many


def sources_of(
    paths: Sequence[Path], config: Config, options: ReadOptions, opener: Opener = open_bytes
) -> list[Source]:
    """The examples of files and folders, which can be read any number of times."""

    def read(path: Path, options: ReadOptions) -> Iterator[Block]:
        return read_blocks(path, config, options, opener)

    files = files_of(paths, options)
    return joined_sources(files, config, read) or [partial(read, *file) for file in files]


def read_blocks(
    path: Path, config: Config, options: ReadOptions = AS_WRITTEN, opener: Opener = open_bytes
) -> Iterator[Block]:
    """A file's examples in order, with their outputs as written."""
    name, options = name_of(path), replace(options, domain=options.domain or stem_of(path))
    with opened(path, opener) as file:
        if _is_parquet(path, file):
            yield from _parquet_blocks(name, file, config, options)
            return
        text = Text(path, file, options.encoding, config.limits.record_bytes)
        if not _is_json(path, text):
            from streamacc._files.csv_file import csv_blocks

            yield from csv_blocks(text, config, options)
            return
        head = list(islice(rest := json_objects(text), _HEAD_ROWS))
        if to_records := record_reader([value for _, value in head], config, options):
            records = RecordFile(name, "line", config, options)
            yield from records.blocks(chain(head, rest), to_records)
        else:
            yield from flat_blocks(name, chain(head, rest), config, options)


def read_cells(
    path: Path, config: Config, encoding: str = "utf-8"
) -> Iterator[tuple[int, dict[str, str]]]:
    """The rows of a small table such as a sheet, each with its line, as text by column name."""
    with opened(path) as file:
        if _is_parquet(path, file):
            from streamacc._files.parquet_file import ParquetFile

            objects = ParquetFile(name_of(path), file).objects()
        elif _is_json(path, text := Text(path, file, encoding, config.limits.record_bytes)):
            objects = json_objects(text)
        else:
            from streamacc._files.csv_file import csv_cells

            objects = csv_cells(text, config)
        for line, values in objects:
            yield line, {name: _as_text(value) for name, value in values.items()}


def _parquet_blocks(
    name: str, file: IO[bytes], config: Config, options: ReadOptions
) -> Iterator[Block]:
    from streamacc._files.parquet_file import ParquetFile

    table = ParquetFile(name, file)
    rows = _HEAD_ROWS if config.inputs or "outputs" in table.names else 0
    head = [value for _, value in islice(table.objects(), rows)]
    choose = record_reader if "outputs" in table.names else mapping_for
    if to_records := choose(head, config, options):
        return RecordFile(name, "row", config, options).blocks(table.objects(), to_records)
    return table.blocks(config, options)


def _is_parquet(path: Path, file: Any) -> bool:
    return path.suffix == ".parquet" or bool(file.peek(4)[:5] == b"PAR1\x15")


def _is_json(path: Path, text: Text) -> bool:
    named = {".json", ".jsonl", ".ndjson"}.intersection(path.suffixes)
    return text.peek(_HEAD_CHARACTERS).lstrip().startswith("{") or bool(named)


def _as_text(value: Any) -> str:
    return "" if value is None or value != value else str(value)
