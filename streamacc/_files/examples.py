"""The one way in for files and folders, whatever their format.

Arrow is imported only once a table is read, so that a daemon that reads none does not carry it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

from streamacc._config.config import Config
from streamacc._files.folders import files_of
from streamacc._files.joining import sources_of
from streamacc._files.objects import (
    RecordFile,
    flat_batches,
    json_objects,
    mapping_advice,
    mapping_for,
    record_reader,
)
from streamacc._files.outputs import without_truths
from streamacc._files.rows import AS_WRITTEN, ReadOptions
from streamacc._files.text import Opener, Text, name_of, open_bytes, opened, stem_of
from streamacc._records.batch import Batches, Rereadable

_HEAD_CHARACTERS = 2**16
_HEAD_ROWS = 1000


def read_files(
    paths: Sequence[Path], config: Config, options: ReadOptions, opener: Opener = open_bytes
) -> list[Rereadable]:
    """The examples of files and folders, which can be read any number of times."""

    def read(path: Path, own: ReadOptions) -> Iterator[Batches]:
        return read_batches(path, config, own, opener)

    return sources_of(dict(files_of(paths, options)), read, config, options.domain)


def read_batches(
    path: Path, config: Config, options: ReadOptions = AS_WRITTEN, opener: Opener = open_bytes
) -> Iterator[Batches]:
    """A file's examples in order, with their outputs as written."""
    domain = options.domain or stem_of(path)
    options = replace(options, domain=domain, topic=options.topic or domain)
    with opened(path, opener) as file:
        for batches in _batches(path, file, config, options):
            yield [without_truths(batch, options.truth, config) for batch in batches]


def _batches(
    path: Path, file: IO[bytes], config: Config, options: ReadOptions
) -> Iterator[Batches]:
    if _is_parquet(path, file):
        return _parquet_batches(name_of(path), file, config, options)
    text = Text(path, file, options.encoding, config.limits.record_bytes)
    if not _is_json(path, text):
        from streamacc._files.csv_file import csv_batches

        return csv_batches(text, config, options)
    first = list(islice(rest := json_objects(text), _HEAD_ROWS))
    head, objects = [value for _, value in first], chain(first, rest)
    if to_records := record_reader(head, config, options):
        return RecordFile(text.name, text.unit, config, options).batches(objects, to_records)
    options = replace(options, advice=mapping_advice(head, config, options))
    return flat_batches(text, objects, config, options)


def read_cells(
    path: Path, config: Config, encoding: str = "utf-8"
) -> tuple[dict[int, dict[str, str]], str | None]:
    """A small table's rows by line, as text by column name; and its delimiter, if it has one."""
    with opened(path) as file:
        if _is_parquet(path, file):
            from streamacc._files.parquet_file import ParquetFile

            objects = ParquetFile(name_of(path), file).objects()
        elif _is_json(path, text := Text(path, file, encoding, config.limits.record_bytes)):
            objects = json_objects(text)
        else:
            from streamacc._files.csv_file import csv_cells
            from streamacc._files.csv_rows import read_header

            header = read_header(text)
            return dict(csv_cells(text, header)), header.delimiter
        return {
            line: {name: "" if v is None or v != v else str(v) for name, v in values.items()}
            for line, values in objects
        }, None


def _parquet_batches(
    name: str, file: IO[bytes], config: Config, options: ReadOptions
) -> Iterator[Batches]:
    from streamacc._files.parquet_file import ParquetFile

    table = ParquetFile(name, file)
    rows = _HEAD_ROWS if config.inputs or "outputs" in table.names else 0
    head = [value for _, value in islice(table.objects(), rows)]
    choose = record_reader if "outputs" in table.names else mapping_for
    if to_records := choose(head, config, options):
        return RecordFile(name, "row", config, options).batches(table.objects(), to_records)
    return table.batches(config, replace(options, advice=mapping_advice(head, config, options)))


def _is_parquet(path: Path, file: Any) -> bool:
    return path.suffix == ".parquet" or bool(file.peek(4)[:5] == b"PAR1\x15")


def _is_json(path: Path, text: Text) -> bool:
    named = {".json", ".jsonl", ".ndjson"}.intersection(path.suffixes)
    return text.peek(_HEAD_CHARACTERS).lstrip().startswith("{") or text.is_array or bool(named)
