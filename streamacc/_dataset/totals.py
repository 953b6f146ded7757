"""The counts of some examples, by domain: all of a file's, or those of one period."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from streamacc._config.config import Config
from streamacc._config.domain import unversioned
from streamacc._counting.join.memory import MemoryJoin
from streamacc._errors import InputError
from streamacc._estimating.assess import DomainWindow
from streamacc._kinds import KINDS
from streamacc._kinds.tally import Tally
from streamacc._methods.evidence import UNUSABLE_LABELS, having_habits
from streamacc._records.attributes import tags_of
from streamacc._records.batch import TRUTH, Coded, Examples
from streamacc._results import Notice
from streamacc._summaries.cells import (
    ALSO_RIGHT_BIN,
    NO_OUTPUT,
    Cells,
    Ints,
    bins_of,
    coarse,
    labels_of,
    without_bins,
)
from streamacc._summaries.key import TableKey, linked_column
from streamacc._summaries.segments import Tags
from streamacc._summaries.table import Table, aligned

_MOST_WAITING_CELLS = 2**21


class DatasetTotals:
    """Once finished, `tables` has each domain's counts, and `linked` those that `logic` needs.

    `labelled` has each domain's counts with the true labels as their first column, TRUTH.
    """

    def __init__(self, config: Config, period: tuple[float, float] | None = None) -> None:
        self.config, self.period = config, period
        self.doubts: Counter[str] = Counter()  # what was passed over, and how often
        self.tables: dict[str, Table] = {}
        self.linked: dict[str, Table] = {}
        self.labelled: dict[str, Table] = {}
        self.warnings: dict[str, tuple[Notice, ...]] = {}
        self._tallies: dict[TableKey, Tally] = {}
        self._with_truth: dict[TableKey, Tally] = {}
        self._links: dict[str, MemoryJoin] = defaultdict(MemoryJoin)
        self._waiting = 0

    def add(self, examples: Examples) -> None:
        key, doubts = TableKey(examples.domain), self.doubts
        segments = examples.values_of(self.config.settings(key).segments)
        self._add(self._tallies, key, examples.classifiers, examples.cells, segments)
        if examples.truth is not None:
            cells = np.column_stack([examples.truth, examples.cells])
            self._add(self._with_truth, key, (TRUTH, *examples.classifiers), cells, segments)
            classes = len(self.config.settings(key).class_names)
            if others := classes and int((labels_of(examples.truth) >= classes).sum()):
                doubts["true labels are of a class that no classifier gave"] += others
        if self.config.is_linked(examples.domain) and (repeats := self._link(examples)):
            doubts["outputs repeat an id within a domain; logic links the first"] += repeats

    def settle(self) -> None:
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

    def finish(self) -> None:
        for family, join in self._links.items():
            for _, rows in join.slices():
                columns = join.columns(rows)
                self._add(self._tallies, TableKey(family, linked=True), *_side_by_side(columns))
        self.settle()
        tables = {key: tally.table() for key, tally in sorted(self._tallies.items())}
        self.tables = {key.name: table for key, table in tables.items() if not key.linked}
        self.linked = {key.name: table for key, table in tables.items() if key.linked}
        self.labelled = {key.name: tally.table() for key, tally in self._with_truth.items()}
        self.warnings = {name: self._tallies[TableKey(name)].warnings for name in self.tables}

    def windows(self) -> list[DomainWindow]:
        names = {name for table in self.tables.values() for name in table.classifiers}
        names |= set(map(unversioned, names))
        return [
            DomainWindow(domain, table, warnings=self.warnings[domain], elsewhere=names)
            for domain, table in self.tables.items()
        ]

    def true_errors(self, domain: str, segment: Table | None = None) -> dict[str, float]:
        """Of the domain, or of one segment of its `labelled` table."""
        if (table := self.labelled.get(domain) if segment is None else segment) is None:
            return {}
        for notice in self.warnings[domain]:
            if notice.code == UNUSABLE_LABELS:
                raise InputError(f"{domain}: {notice.message}")
        if (moments := table.moments) is not None:
            found = zip(table.classifiers, moments.mean_square[0], moments.count[0], strict=True)
            return {name: math.sqrt(square) for name, square, count in found if count and name}
        truth, outputs = np.split(table.labels, [1], axis=1)
        judged = (outputs >= 0) & (truth >= 0)
        right = (outputs == truth) | (bins_of(table.cells[:, 1:]) == ALSO_RIGHT_BIN)
        wrong, seen = table.counts @ (judged & ~right), table.counts @ judged
        habits = having_habits(self.warnings[domain])
        rates = zip(table.classifiers[1:], wrong.tolist(), seen.tolist(), strict=True)
        return {
            name: mistakes / count
            for name, mistakes, count in rates
            if count and name not in habits
        }

    def cells(self, examples: Examples) -> Cells:
        """In the order of their table's classifiers."""
        names = self.tables[examples.domain].classifiers
        return aligned(examples.classifiers, examples.cells, names, NO_OUTPUT)

    def tags(self, examples: Examples) -> dict[str, Tags]:
        return tags_of(examples.values_of(self.config.domain(examples.domain).segments))

    def rows(self, examples: Examples) -> Ints:
        """Each example's row in its domain's table; -1 if it has no output."""
        names, kind = examples.classifiers, KINDS[self.config.domain(examples.domain).kind]
        return _rows(self.tables[examples.domain], names, kind.patterns(names, examples.cells))

    def linked_rows(self, examples: Examples) -> Ints:
        """Each example's row in its family's linked table; -1 if it has no output."""
        family = self.config.family(examples.domain)
        join = self._links[family]
        return _rows(self.linked[family], *_side_by_side(join.columns(join.rows(examples.ids))))

    def _add(
        self,
        tallies: dict[TableKey, Tally],
        key: TableKey,
        names: tuple[str, ...],
        cells: Cells,
        segments: Mapping[str, Coded] | None = None,
    ) -> None:
        if key not in tallies:
            settings = self.config.settings(key)
            kind, most = KINDS[settings.kind], self.config.limits.patterns
            tallies[key] = kind.tally(settings.max_binned, most)
        tallies[key].add(names, cells, segments)
        self._waiting += cells.size
        if self._waiting > _MOST_WAITING_CELLS:
            self.settle()

    def _link(self, examples: Examples) -> int:
        domain, keys = examples.domain, examples.keys
        if not all(keys):
            raise InputError(f'an example of "{domain}" has an empty id, so logic cannot link it')
        if not examples.classifiers:
            return 0
        join = self._links[self.config.family(domain)]
        rows = join.rows(keys)
        columns = zip(examples.classifiers, coarse(examples.cells).T, strict=True)
        return sum(join.put(linked_column(domain, name), rows, cells) for name, cells in columns)


def _side_by_side(columns: Mapping[str, Cells]) -> tuple[tuple[str, ...], Cells]:
    """A domain that lacks an example gave no output for it."""
    return tuple(columns), np.maximum(np.column_stack(list(columns.values())), NO_OUTPUT)


def _rows(table: Table, classifiers: Sequence[str], cells: Cells) -> Ints:
    cells = aligned(classifiers, cells, table.classifiers, NO_OUTPUT)
    return table.rows_of(without_bins(cells) if table.unbinned else cells)
