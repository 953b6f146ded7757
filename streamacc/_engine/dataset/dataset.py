"""Counts all the examples at hand, and can go through them again."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice

from streamacc._config.config import Config
from streamacc._engine.dataset.decode import BlockDecoder, Examples
from streamacc._engine.dataset.tally import Tally
from streamacc._errors import InputError
from streamacc._examples.batch import Block, Source
from streamacc._examples.classes import Survey, survey
from streamacc._examples.names import warn_of_names
from streamacc._formats.rejection import Rejection
from streamacc._join.memory import Join
from streamacc._summaries.cells import NO_OUTPUT, Cells, Ints, without_bins
from streamacc._summaries.key import linked_column
from streamacc._summaries.table import Table, aligned

_MOST_WAITING_CELLS = 2**21

log = logging.getLogger(__name__)


def count_dataset(sources: Sequence[Source], config: Config) -> "Dataset":
    dataset = _with_classes_found(sources, config)
    warn_of_names(dataset.tables, config)
    return dataset


def _with_classes_found(sources: Sequence[Source], config: Config) -> "Dataset":
    """The first block nearly always shows every class, which saves a reading of the rest."""
    glimpse = survey(chain.from_iterable(islice(source(), 1) for source in sources), config)
    try:
        return Dataset(sources, glimpse)
    except InputError as error:
        if not isinstance(error.__cause__, Rejection):
            raise
        failure = InputError(str(error))  # without the traceback, which holds all that was read
    whole = survey(_blocks(sources), config)
    if whole.classes == glimpse.classes:
        raise failure
    return Dataset(sources, whole)


class Dataset:
    """`tables` has each domain's counts, and `linked` those of each family that `logic` needs."""

    def __init__(self, sources: Sequence[Source], surveyed: Survey) -> None:
        self.config = surveyed.config
        self._sources = sources
        self._tallies: dict[str, Tally] = {}
        self._joins: dict[str, Join] = {}
        decoder = BlockDecoder(self.config, surveyed.classes)
        self._open_ended = surveyed.classes
        self._count(chain.from_iterable(decoder.examples(_blocks(sources))), decoder.doubts)
        self.tables = {domain: tally.table() for domain, tally in sorted(self._tallies.items())}
        self.truth = {domain: tally.true_errors() for domain, tally in self._tallies.items()}
        self.linked = {family: self._linked_table(family) for family in self._joins}

        surveyed.announce()
        for doubt, count in decoder.doubts.items():
            log.warning("%s %s", f"{count:,}", doubt)
        for domain in (domain for domain, tally in self._tallies.items() if tally.crowded):
            log.warning("%s is over limits.patterns, so its scores count as plain labels", domain)

    def examples(self) -> Iterator[list[Examples]]:
        """Read the input again."""
        return BlockDecoder(self.config, self._open_ended).examples(_blocks(self._sources))

    def rows(self, examples: Examples) -> Ints:
        """Each example's row in its domain's table; -1 if it has no output."""
        return _rows(self.tables[examples.domain], examples.classifiers, examples.cells)

    def linked_rows(self, examples: Examples) -> Ints:
        """Each example's row in its family's linked table; -1 if it has no output."""
        family = self.config.family(examples.domain)
        join = self._joins[family]
        return _rows(self.linked[family], join.names, join.cells(join.rows(examples.keys)))

    def _count(self, everything: Iterator[Examples], doubts: Counter[str]) -> None:
        waiting = 0
        for examples in everything:
            domain = examples.domain
            if domain not in self._tallies:
                self._tallies[domain] = self._new_tally(f'the domain "{domain}"', domain)
            self._tallies[domain].add(examples.classifiers, examples.cells, examples.truth)
            if self.config.is_linked(domain) and (repeats := self._link(examples)):
                doubts["outputs repeat an id within a domain; logic links the first"] += repeats
            if (waiting := waiting + examples.cells.size) > _MOST_WAITING_CELLS:
                waiting = 0
                for tally in self._tallies.values():
                    tally.table()

    def _new_tally(self, name: str, domain: str) -> Tally:
        return Tally(name, self.config.domain(domain).max_binned, self.config.limits.patterns)

    def _link(self, examples: Examples) -> int:
        domain, keys = examples.domain, examples.keys
        if not all(keys):
            raise InputError(f'an example of "{domain}" has an empty id, so logic cannot link it')
        if not examples.classifiers:
            return 0
        join = self._joins.setdefault(self.config.family(domain), Join())
        rows = join.rows(keys)
        columns = zip(examples.classifiers, examples.cells.T, strict=True)
        return sum(join.put(linked_column(domain, name), rows, cells) for name, cells in columns)

    def _linked_table(self, family: str) -> Table:
        join = self._joins[family]
        tally = self._new_tally(f'the family "{family}"', self.config.linked_domains(family)[0])
        for _, cells in join.slices():
            tally.add(join.names, cells)
            tally.table()
        return tally.table()


def _blocks(sources: Sequence[Source]) -> Iterator[Block]:
    return chain.from_iterable(source() for source in sources)


def _rows(table: Table, classifiers: Sequence[str], cells: Cells) -> Ints:
    cells = aligned(classifiers, cells, table.classifiers, NO_OUTPUT)
    rows = table.rows_of(cells)
    # Where the table has dropped its bins, an example with a score is not found as it is.
    lost = rows < 0
    rows[lost] = table.rows_of(without_bins(cells[lost]))
    return rows
