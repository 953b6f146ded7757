"""Counts all the examples at hand, and can go through them again."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice

import numpy as np

from streamacc._config.config import Config
from streamacc._engine.dataset.doubts import doubts_of_found_classes
from streamacc._engine.dataset.repeats import NOT_OF_EXAMPLES
from streamacc._engine.dataset.scan import Scan
from streamacc._engine.estimating.assess import Subject
from streamacc._errors import InputError
from streamacc._examples.batch import TRUTH, Block, Column, Examples, Source
from streamacc._examples.classes import Survey, survey
from streamacc._examples.ids import Hashes
from streamacc._examples.names import warn_of_names
from streamacc._formats.rejection import Rejection
from streamacc._join.memory import MemoryJoin
from streamacc._results import Notice
from streamacc._summaries.cells import NO_OUTPUT, Cells, Ints, labels_of, without_bins
from streamacc._summaries.key import TableKey, linked_column
from streamacc._summaries.table import Table, aligned
from streamacc._summaries.tally import Tally

_MOST_WAITING_CELLS = 2**21

log = logging.getLogger(__name__)


def count_dataset(sources: Sequence[Source], config: Config) -> "Dataset":
    dataset = _with_repeats_joined(_with_classes_found(sources, config))
    dataset.announce(config)
    return dataset


def _with_repeats_joined(apart: "Dataset") -> "Dataset":
    if not apart.repeated:
        return apart
    joined = apart.joining(apart.repeated)
    unlike = {d for d in apart.repeated if joined.repeats[d].of_different_examples}
    if unlike:
        alike = {domain: ids for domain, ids in apart.repeated.items() if domain not in unlike}
        joined = apart.joining(alike) if alike else apart
    for domain in unlike:
        joined.warnings[domain] += (NOT_OF_EXAMPLES,)
    return joined


def _with_classes_found(sources: Sequence[Source], config: Config) -> "Dataset":
    """The first block nearly always shows every class, which saves a reading of the rest."""
    glimpse = survey(chain.from_iterable(islice(source(), 1) for source in sources), config)
    try:
        return Dataset(sources, glimpse)
    except InputError as error:
        cause = error.__cause__
        if not (isinstance(cause, Rejection) and cause.reason == "invalid_output"):
            raise
        failure = InputError(str(error))  # without the traceback, which holds all that was read
        del cause
    whole = survey(_blocks(sources), config)
    if whole.classes == glimpse.classes:
        raise failure
    return Dataset(sources, whole)


class Dataset:
    """`tables` has each domain's counts, and `linked` those of each family that `logic` needs.

    `labelled` has each domain's counts with the true labels as their first column, TRUTH.
    """

    def __init__(
        self,
        sources: Sequence[Source],
        surveyed: Survey,
        joined: Mapping[str, Hashes] | None = None,
    ) -> None:
        self.config = surveyed.config
        self._sources = sources
        self._surveyed = surveyed
        self._tallies: dict[TableKey, Tally] = {}
        self._with_truth: dict[TableKey, Tally] = {}
        self._links: dict[str, MemoryJoin] = defaultdict(MemoryJoin)
        self._waiting = 0
        self._joined = joined or {}
        self._doubts: Counter[str] = Counter()  # what was passed over, and how often
        scan = Scan(surveyed, joined)
        for examples in chain.from_iterable(scan.examples(_blocks(sources))):
            self._count(examples)
        for family, join in self._links.items():
            for _, rows in join.slices():
                columns = join.columns(rows)
                self._add(self._tallies, TableKey(family, linked=True), *_side_by_side(columns))
        self._settle()
        tables = {key: tally.table() for key, tally in sorted(self._tallies.items())}
        self.tables = {key.name: table for key, table in tables.items() if not key.linked}
        self.linked = {key.name: table for key, table in tables.items() if key.linked}
        self.labelled = {key.name: tally.table() for key, tally in self._with_truth.items()}
        self.repeated, self.repeats = scan.repeated(), scan.repeats
        self.warnings = {domain: self._warnings(domain, scan) for domain in self.tables}

    def joining(self, ids: Mapping[str, Hashes]) -> "Dataset":
        """The same input counted again, with the rows of each of these ids as one example."""
        return Dataset(self._sources, self._surveyed, ids)

    def announce(self, written: Config) -> None:
        self._surveyed.announce()
        if self.config.references:
            self.config.references.check(self.config, self.tables)
        if again := sum(repeats.again for repeats in self.repeats.values()):
            self._doubts["outputs repeat an id and a classifier; the first counts"] = again
        for doubt, count in self._doubts.items():
            log.warning("%s %s", f"{count:,}", doubt)
        warn_of_names(self.tables, written)

    def subjects(self) -> list[Subject]:
        return [Subject(d, table, warnings=self.warnings[d]) for d, table in self.tables.items()]

    def true_errors(self, domain: str) -> dict[str, float]:
        if (table := self.labelled.get(domain)) is None:
            return {}
        truth, outputs = np.split(table.labels, [1], axis=1)
        judged = (outputs >= 0) & (truth >= 0)
        wrong, seen = table.counts @ (judged & (outputs != truth)), table.counts @ judged
        rates = zip(table.classifiers[1:], wrong.tolist(), seen.tolist(), strict=True)
        return {name: mistakes / count for name, mistakes, count in rates if count}

    def examples(self) -> Iterator[list[Examples]]:
        """Read the input again."""
        return Scan(self._surveyed, self._joined).examples(_blocks(self._sources))

    def rows(self, examples: Examples) -> Ints:
        """Each example's row in its domain's table; -1 if it has no output."""
        return _rows(self.tables[examples.domain], examples.classifiers, examples.cells)

    def linked_rows(self, examples: Examples) -> Ints:
        """Each example's row in its family's linked table; -1 if it has no output."""
        family = self.config.family(examples.domain)
        join = self._links[family]
        return _rows(self.linked[family], *_side_by_side(join.columns(join.rows(examples.ids))))

    def _warnings(self, domain: str, scan: Scan) -> tuple[Notice, ...]:
        table, settings = self.tables[domain], self.config.domain(domain)
        warnings = self._tallies[TableKey(domain)].warnings + scan.repeats[domain].warnings
        if domain in self._surveyed.classes:
            warnings += tuple(doubts_of_found_classes(table, settings))
        return warnings

    def _count(self, examples: Examples) -> None:
        key, doubts = TableKey(examples.domain), self._doubts
        lacking = [None] * len(examples.cells)
        fields = self.config.settings(key).segments
        segments = {field: examples.segments.get(field, lacking) for field in fields}
        self._add(self._tallies, key, examples.classifiers, examples.cells, segments)
        if examples.truth is not None:
            cells = np.column_stack([examples.truth, examples.cells])
            self._add(self._with_truth, key, (TRUTH, *examples.classifiers), cells)
            classes = len(self.config.settings(key).class_names)
            if others := int((labels_of(examples.truth) >= classes).sum()):
                doubts["true labels are of a class that no classifier gave"] += others
        if self.config.is_linked(examples.domain) and (repeats := self._link(examples)):
            doubts["outputs repeat an id within a domain; logic links the first"] += repeats

    def _add(
        self,
        tallies: dict[TableKey, Tally],
        key: TableKey,
        names: tuple[str, ...],
        cells: Cells,
        segments: Mapping[str, Column] | None = None,
    ) -> None:
        if key not in tallies:
            tallies[key] = Tally(self.config.settings(key).max_binned, self.config.limits.patterns)
        tallies[key].add(names, cells, segments)
        self._waiting += cells.size
        if self._waiting > _MOST_WAITING_CELLS:
            self._settle()

    def _settle(self) -> None:
        """Past the limit a window gives up its oldest panes, but one pane has none to give up."""
        self._waiting, limit = 0, self.config.limits.patterns
        for tally in self._with_truth.values():
            tally.table()
        for key, tally in self._tallies.items():
            if len(tally.table()) > limit:
                raise InputError(
                    f'the {"family" if key.linked else "domain"} "{key.name}" has more distinct '
                    f"patterns of outputs than limits.patterns, {limit:,}; raise that, or use "
                    "fewer rows or classifiers"
                )

    def _link(self, examples: Examples) -> int:
        domain, keys = examples.domain, examples.keys
        if not all(keys):
            raise InputError(f'an example of "{domain}" has an empty id, so logic cannot link it')
        if not examples.classifiers:
            return 0
        join = self._links[self.config.family(domain)]
        rows = join.rows(keys)
        columns = zip(examples.classifiers, examples.cells.T, strict=True)
        return sum(join.put(linked_column(domain, name), rows, cells) for name, cells in columns)


def _blocks(sources: Sequence[Source]) -> Iterator[Block]:
    return chain.from_iterable(source() for source in sources)


def _side_by_side(columns: Mapping[str, Cells]) -> tuple[tuple[str, ...], Cells]:
    """A domain that lacks an example gave no output for it."""
    return tuple(columns), np.maximum(np.column_stack(list(columns.values())), NO_OUTPUT)


def _rows(table: Table, classifiers: Sequence[str], cells: Cells) -> Ints:
    cells = aligned(classifiers, cells, table.classifiers, NO_OUTPUT)
    return table.rows_of(without_bins(cells) if table.unbinned else cells)
