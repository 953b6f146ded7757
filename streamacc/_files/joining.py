"""Files that each hold one model's outputs, or only true labels, are joined into one domain."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import chain, islice
from os.path import commonpath
from pathlib import Path
from typing import TypeAlias

from streamacc._config.config import Config
from streamacc._errors import InputError
from streamacc._files.outputs import without_truths
from streamacc._files.rows import ID, INDEX, OUTPUT, ReadOptions
from streamacc._files.text import stem_of
from streamacc._records.batch import Batch, Batches, Rereadable, id_keys

log = logging.getLogger(__name__)

Read: TypeAlias = Callable[[Path, ReadOptions], Iterator[Batches]]

_RETRIED = 0.1  # the share of a model's ids that may have a second, different output
_TIME_OF_RUN = re.compile(r"\d{4}-\d\d-\d\dT[\d.-]+")  # as lm-eval dates its files


def sources_of(
    files: Mapping[Path, ReadOptions], read: Read, config: Config, domain: str | None
) -> list[Rereadable]:
    """`domain` is the one that was asked for, if any."""

    @cache
    def head(path: Path) -> list[Batch]:
        return _head(partial(read, path, files[path]))

    named = [path for path, own in files.items() if len(files) > 1 and own.domain == domain]
    labels = [path for path in named if _only_labels(head(path))]
    rest = {path: own for path, own in files.items() if path not in labels}
    sources = _joined(rest, read, head, domain, config) or [
        partial(read, path, own) for path, own in rest.items()
    ]
    if not labels:
        return sources
    # They join the outputs by id, so they need the outputs' domain.
    outputs = list(chain.from_iterable(map(_head, sources)))
    if not all(batch.identified for batch in chain(outputs, *map(head, labels))):
        raise InputError(f"{_listing(labels)}: to join its labels, every file needs an id column")
    domain = outputs[0].domain if len({batch.domain for batch in outputs}) == 1 else None
    return sources + [partial(read, path, replace(files[path], domain=domain)) for path in labels]


def _head(source: Rereadable) -> list[Batch]:
    return list(chain.from_iterable(islice(source(), 1)))


def _only_labels(head: Sequence[Batch]) -> bool:
    return bool(head) and all(batch.truth is not None and not batch.outputs for batch in head)


def _joined(
    files: Mapping[Path, ReadOptions],
    read: Read,
    head_of: Callable[[Path], list[Batch]],
    domain: str | None,
    config: Config,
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
        source = partial(read, path, options)
        joined.append(partial(_model_file, path, source, name, lengths, options.truth, config))
    return joined


def _model_file(
    path: Path,
    source: Rereadable,
    name: str | None,
    lengths: dict[Path, int] | None,
    truth: str | None,
    config: Config,
) -> Iterator[Batches]:
    """`name` stands in for its column's. `lengths` are of the files that are joined row by row."""
    rows, by_row = 0, False
    for block in source():
        # A row index numbers the rows, as those of any other file, and so identifies none.
        batches = block if lengths is None else [replace(b, identified=False) for b in block]
        if lengths is not None:
            for batch in block:
                by_row = not batch.identified
                rows = max(rows, int(batch.ids[-1]) + 1 if by_row else 0)
        named = ((b, {name or n: column for n, column in b.outputs.items()}) for b in batches)
        yield [without_truths(replace(b, outputs=o, partial=True), truth, config) for b, o in named]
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
    undated = {_TIME_OF_RUN.sub("", stem) for stem in stems}
    names = stems if len(undated) == len(paths) or len(set(folders)) == 1 else folders
    if len(set(names)) == len(paths):
        return names
    raise InputError(
        f"{_listing(paths)} seem to be of different models; give one file for each, named after it"
    )


def _listing(paths: Sequence[Path]) -> str:
    return ", ".join(map(str, paths[:5])) + ", …" * (len(paths) > 5)
