"""Files that each hold one model's outputs, which are joined into one domain."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path

from streamacc._config.config import Config
from streamacc._errors import InputError
from streamacc._files.roles import ID, INDEX, OUTPUT, ReadOptions
from streamacc._files.text import stem_of
from streamacc._records.batch import Batch, Block, Source, id_keys

Read = Callable[[Path, ReadOptions], Iterator[Block]]

log = logging.getLogger(__name__)


def joined_sources(
    files: Sequence[tuple[Path, ReadOptions]], config: Config, read: Read
) -> list[Source] | None:
    """None unless the files are too narrow to stand alone, and each is of other classifiers."""
    if len(files) < 2 or any(stem_of(path) in config.domains for path, _ in files):
        return None
    heads = []
    for path, options in files:
        head = list(chain.from_iterable(islice(read(path, options), 1)))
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
    shared = Path(*_common_parts(paths)).name or "default"
    log.info("joining %d files by example, since each holds other classifiers", len(files))
    by_row = not all(batch.identified for head in heads for batch in head)
    if by_row and any(batch.identified for head in heads for batch in head):
        raise InputError(f"only some of {_listing(paths)} have an id column; they need it to join")
    lengths: dict[Path, int] = {}
    return [
        _ModelFile(read, path, _joining(options, by_row, shared), name, lengths if by_row else None)
        for (path, options), name in zip(files, names, strict=True)
    ]


@dataclass(frozen=True)
class _ModelFile:
    read: Read
    path: Path
    options: ReadOptions
    name: str | None  # in place of its column's
    lengths: dict[Path, int] | None  # of the files that are joined row by row

    def __call__(self) -> Iterator[Block]:
        rows, by_row = 0, False
        for block in self.read(self.path, self.options):
            for batch in block:
                rows, by_row = max(rows, _end(batch)), not batch.identified
            yield list(map(self._partial, block))
        if by_row and self.lengths is not None:
            self.lengths[self.path] = rows
            if len(set(self.lengths.values())) > 1:
                listing = ", ".join(f"{path} has {n:,}" for path, n in self.lengths.items())
                raise InputError(f"files with no id are joined row by row, but {listing}; add ids")

    def _partial(self, batch: Batch) -> Batch:
        outputs = {self.name or name: column for name, column in batch.outputs.items()}
        return replace(batch, outputs=outputs, partial=True)


def _end(batch: Batch) -> int:
    return 0 if batch.identified else int(batch.ids[-1]) + 1


def _joining(options: ReadOptions, by_row: bool, domain: str) -> ReadOptions:
    """A row index, if the files have one, does better than the order of their rows."""
    options = replace(options, domain=options.domain or domain)
    return (
        replace(options, columns={ID: INDEX, **options.columns}, lenient=True)
        if by_row
        else options
    )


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


def _common_parts(paths: Sequence[Path]) -> Iterator[str]:
    for parts in zip(*(path.resolve().parent.parts for path in paths), strict=False):
        if len(set(parts)) > 1:
            return
        yield parts[0]


def _listing(paths: Sequence[Path]) -> str:
    return ", ".join(map(str, paths[:5])) + ", …" * (len(paths) > 5)
