"""Decodes batches into cells, with the stream's own readers and limits."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from streamacc._config.config import Config
from streamacc._examples.batch import Batch, Block, Column
from streamacc._examples.decoder import Decoder
from streamacc._examples.outputs import OutputReader
from streamacc._formats.record import checked_name
from streamacc._formats.rejection import Rejection
from streamacc._join.memory import Join
from streamacc._summaries.cells import ABSENT, NO_OUTPUT, Cells, bins_of, cell_of, has_output

_TRUTH = ""  # the truth's name among the columns, which no classifier can have


@dataclass(frozen=True, eq=False)
class Examples:
    """Whole examples of one domain."""

    domain: str
    order: Sequence[int]  # sorts the examples of a block as they were written
    ids: Column
    classifiers: tuple[str, ...]
    cells: Cells
    truth: Cells | None

    @property
    def keys(self) -> list[str]:
        return id_keys(self.ids)


def id_keys(ids: Column) -> list[str]:
    """The ids as they are compared: 17 and "17" are the same."""
    try:
        return list(map(str.strip, ids))
    except TypeError:
        return [str(identity).strip() for identity in ids]


class BlockDecoder:
    """For one reading of the input. `open_ended` domains may have true classes that none gave."""

    def __init__(self, config: Config, open_ended: Collection[str] = ()) -> None:
        self.doubts: Counter[str] = Counter()  # what was passed over, and how often
        self._config = config
        self._open_ended = open_ended
        self._readers: dict[str, Decoder] = {}
        self._joins: dict[str, Join] = {}

    def examples(self, blocks: Iterable[Block]) -> Iterator[list[Examples]]:
        """A list for each block. Examples that had to be joined come last."""
        for block in blocks:
            for batch in block:
                if batch.partial:
                    self._join(batch)
            yield [self._whole(batch) for batch in block if not batch.partial]
        for domain, join in self._joins.items():
            for ids, cells in join.slices():
                columns = dict(zip(join.names, cells.T, strict=True))
                yield [self._assembled(domain, range(len(ids)), ids, columns)]

    def _whole(self, batch: Batch) -> Examples:
        return self._assembled(batch.domain, batch.lines, batch.ids, self._columns(batch))

    def _join(self, batch: Batch) -> None:
        columns, keys = self._columns(batch), id_keys(batch.ids)
        if not all(keys):
            raise batch.error(keys.index(""), "the id is empty, so this output cannot be joined")
        if not columns:
            return
        join = self._joins.setdefault(batch.domain, Join())
        rows = join.rows(keys)
        for name, cells in columns.items():
            if name == _TRUTH:  # it may be written in any one of the example's rows
                join.put(name, rows[has_output(cells)], cells[has_output(cells)])
            elif repeats := join.put(name, rows, cells):
                self.doubts["outputs repeat an id and a classifier; the first counts"] += repeats

    def _assembled(
        self, domain: str, order: Sequence[int], ids: Column, columns: dict[str, Cells]
    ) -> Examples:
        truth = columns.pop(_TRUTH, None)
        layout = self._readers[domain].layout(tuple(columns))
        cells = layout.rows(dict.fromkeys(columns), len(ids))  # what each one's silence stands for
        for index, column in enumerate(columns.values()):
            np.copyto(cells[:, index], column, where=column != ABSENT)
        return Examples(domain, order, ids, layout.classifiers, cells, truth)

    def _columns(self, batch: Batch) -> dict[str, Cells]:
        try:
            readers = self._reader(batch.domain).layout(tuple(batch.outputs)).readers
        except Rejection as rejection:
            raise batch.error(0, rejection.detail) from None
        columns = {}
        for (name, column), reader in zip(batch.outputs.items(), readers, strict=True):
            try:
                columns[name] = reader.read_all(column)
            except Rejection as rejection:
                row = next(row for row, value in enumerate(column) if not reader.accepts(value))
                raise batch.error(row, rejection.detail, name) from rejection
        if batch.truth is not None:
            columns[_TRUTH] = self._truth(batch, batch.truth)
        return columns

    def _reader(self, domain: str) -> Decoder:
        if domain not in self._readers:
            limits = self._config.limits
            checked_name(domain, "domain", limits.name_length)
            if len(self._readers) >= limits.domains:
                raise Rejection("too_many_domains", f"over limits.domains, {limits.domains:,}")
            self._readers[domain] = Decoder(self._config, domain)
        return self._readers[domain]

    def _truth(self, batch: Batch, column: Column) -> Cells:
        settings = self._config.domain(batch.domain)
        reader = OutputReader(settings, _TRUTH)
        try:
            cells = reader.read_all(column)
            if not bins_of(cells).any():
                return cells
        except Rejection:
            pass
        cells = np.empty(len(column), np.uint16)
        for row, value in enumerate(column):
            if (label := reader.label(value)) is not None:
                cells[row] = cell_of(label) if label >= 0 else NO_OUTPUT
            elif batch.domain in self._open_ended:
                cells[row] = cell_of(len(settings.class_names))
                self.doubts["true labels are of a class that no classifier gave"] += 1
            else:
                listing = ", ".join(settings.class_names)
                problem = f"the true label {value!r} is not one of the classes: {listing}"
                raise batch.error(row, problem) from Rejection("invalid_output", problem)
        return cells
