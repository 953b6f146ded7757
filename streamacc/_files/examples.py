"""The one way in for files and folders, whatever their format.

Files that each hold one model's outputs are joined into one domain.

Arrow is imported only once a table is read, so that a daemon that reads none does not carry it.
"""

import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from os.path import commonpath
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote

from streamacc._config.config import Config
from streamacc._errors import InputError
from streamacc._files.objects import (
    RecordFile,
    flat_batches,
    json_objects,
    mapping_for,
    record_reader,
)
from streamacc._files.rows import AS_WRITTEN, ID, INDEX, OUTPUT, ReadOptions
from streamacc._files.text import Opener, Text, name_of, open_bytes, opened, stem_of
from streamacc._records.batch import Batch, Batches, Rereadable, id_keys

log = logging.getLogger(__name__)

_HEAD_CHARACTERS = 2**16
_HEAD_ROWS = 1000  # a mapping's filter may pass over many

_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet", ".pq")
_SERIAL = re.compile(r"[0-9a-f]{4,}(?![a-z])|[\d\W_]+")  # numbers, dates and UUIDs


def read_files(
    paths: Sequence[Path], config: Config, options: ReadOptions, opener: Opener = open_bytes
) -> list[Rereadable]:
    """The examples of files and folders, which can be read any number of times."""
    files = _files_of(paths, options)
    apart: list[Rereadable] = [
        partial(read_batches, path, config, own, opener) for path, own in files
    ]
    return _joined(files, config, opener) or apart


def read_batches(
    path: Path, config: Config, options: ReadOptions = AS_WRITTEN, opener: Opener = open_bytes
) -> Iterator[Batches]:
    """A file's examples in order, with their outputs as written."""
    name, options = name_of(path), replace(options, domain=options.domain or stem_of(path))
    with opened(path, opener) as file:
        if _is_parquet(path, file):
            yield from _parquet_batches(name, file, config, options)
            return
        text = Text(path, file, options.encoding, config.limits.record_bytes)
        if not _is_json(path, text):
            from streamacc._files.csv_file import csv_batches

            yield from csv_batches(text, config, options)
            return
        head = list(islice(rest := json_objects(text), _HEAD_ROWS))
        if to_records := record_reader([value for _, value in head], config, options):
            records = RecordFile(name, "line", config, options)
            yield from records.batches(chain(head, rest), to_records)
        else:
            yield from flat_batches(name, chain(head, rest), config, options)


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
            yield line, {name: "" if v is None or v != v else str(v) for name, v in values.items()}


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
    return table.batches(config, options)


def _is_parquet(path: Path, file: Any) -> bool:
    return path.suffix == ".parquet" or bool(file.peek(4)[:5] == b"PAR1\x15")


def _is_json(path: Path, text: Text) -> bool:
    named = {".json", ".jsonl", ".ndjson"}.intersection(path.suffixes)
    return text.peek(_HEAD_CHARACTERS).lstrip().startswith("{") or bool(named)


def _files_of(paths: Sequence[Path], options: ReadOptions) -> list[tuple[Path, ReadOptions]]:
    """Each file, with the options for it."""
    files = [
        found
        for path in paths
        for found in (_in_folder(path, options) if path.is_dir() else [(path, options)])
    ]
    seen = set()
    for path, _ in files:
        if path.resolve() in seen:
            raise InputError(f"{path} is given twice, which would count its examples twice")
        seen.add(path.resolve())
    return files


def _in_folder(folder: Path, options: ReadOptions) -> Iterator[tuple[Path, ReadOptions]]:
    paths = sorted(path for path in folder.rglob("*") if _holds_rows(path, folder))
    if not paths:
        raise InputError(f"{folder} holds no file whose name ends in {', '.join(_SUFFIXES)}")
    stems = list(map(stem_of, paths))
    numbered = all(any(map(str.isdigit, stem)) for stem in stems)
    in_parts = numbered and len({_SERIAL.sub("", stem) for stem in stems}) == 1
    for path in paths:
        between = path.relative_to(folder).parts[:-1]
        constants = dict(unquote(part).split("=", 1) for part in between if "=" in part)
        named = [part for part in between if "=" not in part and _SERIAL.sub("", part)]
        domain = [folder.resolve().name, *named][-1] if in_parts else None
        yield path, replace(options, domain=options.domain or domain, constants=constants)


def _holds_rows(path: Path, folder: Path) -> bool:
    """Names that start with a dot or an underscore are a writer's own notes, such as _SUCCESS."""
    hidden = any(part.startswith((".", "_")) for part in path.relative_to(folder).parts)
    return (
        not hidden and path.name.lower().removesuffix(".gz").endswith(_SUFFIXES) and path.is_file()
    )


def _joined(
    files: Sequence[tuple[Path, ReadOptions]], config: Config, opener: Opener
) -> list[Rereadable] | None:
    """None unless the files are too narrow to stand alone, and each is of other classifiers."""
    if len(files) < 2 or any(stem_of(path) in config.domains for path, _ in files):
        return None
    heads = []
    for path, options in files:
        head = list(chain.from_iterable(islice(read_batches(path, config, options, opener), 1)))
        if len(_classifiers(head)) not in (1, 2):
            return None
        heads.append(head)
    paths, columns = [path for path, _ in files], list(map(_classifiers, heads))
    distinct = max(Counter(chain.from_iterable(columns)).values()) == 1
    if distinct and (max(map(len, columns)) == 1 or _share_ids(heads)):
        names: Sequence[str | None] = [None] * len(files)
    elif _one_output_each(heads, files[0][1]):
        names = _model_names(paths)
    else:
        return None
    shared = Path(commonpath([path.resolve().parent for path in paths])).name or "default"
    log.info("joining %d files by example, since each holds other classifiers", len(files))
    by_row = not all(batch.identified for head in heads for batch in head)
    if by_row and any(batch.identified for head in heads for batch in head):
        raise InputError(f"only some of {_listing(paths)} have an id column; they need it to join")
    lengths: dict[Path, int] | None = {} if by_row else None
    joined: list[Rereadable] = []
    for (path, options), name in zip(files, names, strict=True):
        options = replace(options, domain=options.domain or shared)
        if by_row:  # a row index, if the files have one, does better than the order of their rows
            options = replace(options, columns={ID: INDEX, **options.columns}, lenient=True)
        read = partial(read_batches, path, config, options, opener)
        joined.append(partial(_model_file, path, read, name, lengths))
    return joined


def _model_file(
    path: Path, read: Rereadable, name: str | None, lengths: dict[Path, int] | None
) -> Iterator[Batches]:
    """`name` stands in for its column's. `lengths` are of the files that are joined row by row."""
    rows, by_row = 0, False
    for block in read():
        # A row index numbers the rows, as those of any other file, and so identifies none.
        batches = block if lengths is None else [replace(b, identified=False) for b in block]
        if lengths is not None:
            for batch in block:
                by_row = not batch.identified
                rows = max(rows, int(batch.ids[-1]) + 1 if by_row else 0)
        yield [
            replace(b, outputs={name or n: column for n, column in b.outputs.items()}, partial=True)
            for b in batches
        ]
    if by_row and lengths is not None:
        lengths[path] = rows
        if len(set(lengths.values())) > 1:
            listing = ", ".join(f"{file} has {length:,}" for file, length in lengths.items())
            raise InputError(f"files with no id are joined row by row, but {listing}; add ids")


def _classifiers(head: Sequence[Batch]) -> set[str]:
    return {name for batch in head for name in batch.outputs}


def _one_output_each(heads: Sequence[Sequence[Batch]], options: ReadOptions) -> bool:
    """Whether files with the same one column are of several models, and not one model's parts."""
    names = set().union(*map(_classifiers, heads))
    if len(names) > 1 or any(batch.partial for head in heads for batch in head):
        return False
    plain = OUTPUT in options.columns or names == {OUTPUT}
    if all(batch.identified for head in heads for batch in head):
        return (plain or len(heads) > 2) and _share_ids(heads)
    return plain and options.domain is None


def _share_ids(heads: Sequence[Sequence[Batch]]) -> bool:
    ids = [{key for b in head if b.identified for key in id_keys(b.ids)} for head in heads]
    return len(set().union(*ids)) < sum(map(len, ids))


def _model_names(paths: Sequence[Path]) -> list[str]:
    """The files' names; or their folders', as in bert/test.csv and rules/test.csv."""
    for names in list(map(stem_of, paths)), [path.resolve().parent.name for path in paths]:
        if len(set(names)) == len(paths):
            return names
    raise InputError(f"{_listing(paths)} seem to be of different models; name each after its own")


def _listing(paths: Sequence[Path]) -> str:
    return ", ".join(map(str, paths[:5])) + ", …" * (len(paths) > 5)
