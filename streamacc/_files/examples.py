"""The one way in for files and folders, whatever their format.

Files that each hold one model's outputs are joined into one domain.

Arrow is imported only once a table is read, so that a daemon that reads none does not carry it.
"""

import logging
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import chain, islice
from os.path import commonpath
from pathlib import Path
from typing import IO, Any

from streamacc._config.config import Config
from streamacc._errors import InputError
from streamacc._files.folders import files_of
from streamacc._files.objects import (
    RecordFile,
    flat_batches,
    json_objects,
    mapping_advice,
    mapping_for,
    record_reader,
)
from streamacc._files.outputs import without_truths
from streamacc._files.rows import AS_WRITTEN, ID, INDEX, OUTPUT, ReadOptions
from streamacc._files.text import Opener, Text, name_of, open_bytes, opened, stem_of
from streamacc._records.batch import Batch, Batches, Rereadable, id_keys

log = logging.getLogger(__name__)

_HEAD_CHARACTERS = 2**16
_HEAD_ROWS = 1000
_RETRIED = 0.1  # the share of a model's ids that may have a second, different output

_TIME_OF_RUN = re.compile(r"\d{4}-\d\d-\d\dT[\d.-]+")


def read_files(
    paths: Sequence[Path], config: Config, options: ReadOptions, opener: Opener = open_bytes
) -> list[Rereadable]:
    """The examples of files and folders, which can be read any number of times."""

    @cache
    def head(path: Path) -> list[Batch]:
        return [*chain.from_iterable(islice(read_batches(path, config, files[path], opener), 1))]

    files = dict(files_of(paths, options))
    named = [path for path, own in files.items() if len(files) > 1 and own.domain == options.domain]
    labels = [path for path in named if _only_labels(head(path))]
    rest = {path: own for path, own in files.items() if path not in labels}
    sources = _joined(rest, head, options.domain, config, opener) or [
        partial(read_batches, path, config, own, opener) for path, own in rest.items()
    ]
    if labels:  # they join the outputs by id, so they need the outputs' domain
        heads = [b for source in sources for block in islice(source(), 1) for b in block]
        if not all(batch.identified for batch in chain(heads, *map(head, labels))):
            raise InputError(
                f"{_listing(labels)}: to join its labels, every file needs an id column"
            )
        domain = heads[0].domain if len({batch.domain for batch in heads}) == 1 else None
        for path in labels:
            own = replace(files[path], domain=domain)
            sources.append(partial(read_batches, path, config, own, opener))
    return sources


def read_batches(
    path: Path, config: Config, options: ReadOptions = AS_WRITTEN, opener: Opener = open_bytes
) -> Iterator[Batches]:
    """A file's examples in order, with their outputs as written."""
    domain = options.domain or stem_of(path)
    options = replace(options, domain=domain, topic=options.topic or domain)
    with opened(path, opener) as file:
        for batches in _batches(path, file, config, options):
            yield [
                without_truths(batch, options.truth, options.columns.values()) for batch in batches
            ]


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
    return table.batches(config, replace(options, advice=mapping_advice(head, config, options)))


def _is_parquet(path: Path, file: Any) -> bool:
    return path.suffix == ".parquet" or bool(file.peek(4)[:5] == b"PAR1\x15")


def _is_json(path: Path, text: Text) -> bool:
    named = {".json", ".jsonl", ".ndjson"}.intersection(path.suffixes)
    return text.peek(_HEAD_CHARACTERS).lstrip().startswith("{") or text.is_array or bool(named)


def _only_labels(head: Sequence[Batch]) -> bool:
    return bool(head) and all(batch.truth is not None and not batch.outputs for batch in head)


def _joined(
    files: Mapping[Path, ReadOptions],
    head_of: Callable[[Path], list[Batch]],
    domain: str | None,
    config: Config,
    opener: Opener,
) -> list[Rereadable] | None:
    """None unless the files are too narrow to stand alone, and each is of other classifiers."""
    paths = list(files)
    if len(files) < 2 or any(stem_of(path) in config.domains for path in paths):
        return None
    if any(len(_classifiers(head_of(path))) not in (1, 2) for path in paths):
        return None
    heads = list(map(head_of, paths))
    columns = list(map(_classifiers, heads))
    distinct = max(Counter(chain.from_iterable(columns)).values()) == 1
    if distinct and (max(map(len, columns)) == 1 or _share_ids(heads)):
        names: Sequence[str | None] = [None] * len(files)
    elif _one_output_each(heads, list(files.values()), config):
        for head in heads:
            _check_one_row_each(head)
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
    for (path, options), name in zip(files.items(), names, strict=True):
        options = replace(options, domain=domain or shared, topic=options.domain or stem_of(path))
        if by_row:  # a row index, if the files have one, does better than the order of their rows
            options = replace(options, columns={ID: INDEX, **options.columns}, lenient=True)
        read = partial(read_batches, path, config, options, opener)
        joined.append(partial(_model_file, path, read, name, lengths, options.truth))
    return joined


def _model_file(
    path: Path,
    read: Rereadable,
    name: str | None,
    lengths: dict[Path, int] | None,
    truth: str | None,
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
        named = ((b, {name or n: column for n, column in b.outputs.items()}) for b in batches)
        yield [without_truths(replace(b, outputs=o, partial=True), truth) for b, o in named]
    if by_row and lengths is not None:
        lengths[path] = rows
        if len(set(lengths.values())) > 1:
            listing = ", ".join(f"{file} has {length:,}" for file, length in lengths.items())
            raise InputError(f"files with no id are joined row by row, but {listing}; add ids")


def _classifiers(head: Sequence[Batch]) -> set[str]:
    return {name for batch in head for name in batch.outputs}


def _one_output_each(
    heads: Sequence[Sequence[Batch]], options: Sequence[ReadOptions], config: Config
) -> bool:
    """Whether files with the same one column are of several models, and not one model's parts."""
    name, *others = set().union(*map(_classifiers, heads))
    if others:
        return False
    if any(batch.partial for head in heads for batch in head):  # as by `classifier: topic`
        return name in config.kafka.input_topics and _share_ids(heads)
    plain = OUTPUT in options[0].columns or name == OUTPUT
    if all(batch.identified for head in heads for batch in head):
        many = len(heads) > 2 and len({each.domain for each in options}) == 1
        return (plain or many) and _share_ids(heads)
    return plain and options[0].domain is None


def _check_one_row_each(head: Sequence[Batch]) -> None:
    """A log may have a row for each way of reading an answer, and none of them is the first."""
    for batch in head:
        (column,), ids = batch.outputs.values() or [[None] * len(batch)], id_keys(batch.ids)
        if len(set(zip(ids, map(str, column), strict=True))) > (1 + _RETRIED) * len(set(ids)):
            raise InputError(
                f"{batch.file} has several different outputs for many ids; keep one row for each, "
                "as a mapping under `inputs` does with its `filter`"
            )


def _share_ids(heads: Sequence[Sequence[Batch]]) -> bool:
    ids = [{key for b in head if b.identified for key in id_keys(b.ids)} for head in heads]
    return len(set().union(*ids)) < sum(map(len, ids))


def _model_names(paths: Sequence[Path]) -> list[str]:
    """The files' names; or their folders', as in bert/test.csv and rules/test.csv."""
    stems, folders = list(map(stem_of, paths)), [path.resolve().parent.name for path in paths]
    undated = [_TIME_OF_RUN.sub("", stem) for stem in stems]
    for names in (
        stems if len(set(undated)) == len(paths) or len(set(folders)) == 1 else [],
        folders,
    ):
        if len(set(names)) == len(paths):
            return names
    raise InputError(
        f"{_listing(paths)} seem to be of different models; give one file for each, named after it"
    )


def _listing(paths: Sequence[Path]) -> str:
    return ", ".join(map(str, paths[:5])) + ", …" * (len(paths) > 5)
