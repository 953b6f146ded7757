"""Vets a file's labels that stand for all its examples, though they are of only some.

Each period of `--every` may have its own rate of labels.
"""

from collections.abc import Iterator
from functools import reduce

import numpy as np

from streamacc._dataset.dataset import Dataset
from streamacc._dataset.totals import DatasetTotals
from streamacc._kinds import KINDS
from streamacc._labels.audit.sheet import LABELLED, SheetRows
from streamacc._labels.vetting.advice import Labelled, Origin
from streamacc._labels.vetting.bands import Bands
from streamacc._labels.vetting.blanks import left_blank
from streamacc._labels.vetting.claims import PROOF_ONCE
from streamacc._labels.vetting.mix import FIRST_BIN, FIRST_CLASS, mix_of
from streamacc._labels.vetting.random import Expected, RandomSample
from streamacc._results import Notice
from streamacc._summaries.cells import (
    ABSENT,
    Bools,
    Cells,
    Floats,
    Ints,
    cell_of,
    has_output,
    labels_of,
)
from streamacc._summaries.table import EMPTY, Table, aligned
from streamacc._summaries.wide import values_of
from streamacc._wire.monitors import UNANSWERED

_GOLD = Origin("Labels with no probability must be a random sample")
_TRUTH = Origin(
    "A column of true labels that has gaps must be a random sample",
    "give them with --gold, and set",
)
_MOST_LABELS = 100_000  # of a column that are looked at
_VALUE_EDGES = np.array([-2, -1, -0.5, 0, 0.5, 1, 2])  # in standard deviations from the mean


def vetted_sheet(dataset: Dataset, domain: str, rows: SheetRows) -> SheetRows:
    """Without an audit's labels, or those that have no probability, if they are not random."""
    file, asked = _File(dataset, domain, by_rank=True), rows.probability > 0
    done, blank = rows[asked].labels, rows[asked & (rows.status == UNANSWERED)]
    classes = dataset.config.domain(domain).class_names
    if notice := left_blank(classes, done, lambda: blank.cells, PROOF_ONCE, shuffled=True):
        dataset.warn(domain, notice)
        rows, asked = rows[~asked], asked[~asked]
    if not (own := rows[~asked & (rows.status == LABELLED) & has_output(rows.cells).any(axis=1)]):
        return rows
    drawn, blocks = file.banded(rows[asked]), file.blocks(rows.time[asked])
    examples = file.mix() - file.mix_of(drawn, blocks)
    labels = file.banded(own), own.truth, file.blocks(own.time)
    if notice := file.refusal(_GOLD, examples, *labels):
        dataset.warn(domain, notice)
    return rows[asked] if notice else rows


def vet_truth(dataset: Dataset) -> None:
    """Forget the true labels in each domain's own column, if they are not random."""
    for domain in [domain for domain in dataset.labelled if len(dataset.tables[domain])]:
        labelled, file = dataset.labelled[domain], _File(dataset, domain)
        if not 0 < labelled.answered[0] < dataset.tables[domain].examples:
            continue
        patterns, truth, blocks = map(np.concatenate, zip(*file.column(), strict=True))
        if notice := file.refusal(_TRUTH, file.mix(), patterns, truth, blocks):
            dataset.warn(domain, notice)
            for totals in dataset, *dataset.periods:
                totals.labelled.pop(domain, None)


class _File:
    """One domain of it. Its tables say nothing of real values, so those are read again."""

    def __init__(self, dataset: Dataset, domain: str, by_rank: bool = False) -> None:
        """Its scores can be cut `by_rank` only if the labels have theirs, as a column's do not."""
        self._dataset, self._domain, self._table = dataset, domain, dataset.tables[domain]
        settings = dataset.config.domain(domain)
        self._kind, self._classes = KINDS[settings.kind], settings.class_names
        self._parts: list[DatasetTotals] = dataset.periods or [dataset]
        self._ends = [totals.period[1] for totals in dataset.periods if totals.period][:-1]
        scores = self._table.score_counts() if by_rank else {}
        self._bands = Bands.of({self._table.classifiers.index(n): own for n, own in scores.items()})

    def refusal(
        self, origin: Origin, counts: Floats, patterns: Cells, truth: Ints, blocks: Ints
    ) -> Notice | None:
        sizes = [totals.tables.get(self._domain, EMPTY).examples for totals in self._parts]
        expected = Expected.among(counts, np.array(sizes, np.float64))
        labels = Labelled(self._table.classifiers, patterns, truth, blocks)
        sample = RandomSample(origin, self._classes, labels, expected, self._bands)
        refuted = sample.refuted(0, PROOF_ONCE)
        return refuted.notice if refuted else None

    def blocks(self, times: Floats) -> Ints:
        return np.searchsorted(self._ends, times, "right")

    def patterns(self, cells: Cells) -> Cells:
        patterns = self._kind.patterns(self._table.classifiers, cells)
        if (moments := self._table.moments) is None:
            return patterns
        spread = np.sqrt(moments.central(2).diagonal())
        edges = moments.mean.diagonal() + _VALUE_EDGES[:, None] * spread
        bins = 1 + (values_of(cells)[:, None] > edges).sum(axis=1)
        return np.where(has_output(cells), cell_of(0) + bins, patterns).astype(np.uint16)

    def banded(self, rows: SheetRows) -> Cells:
        return self._bands.patterns(self.patterns(rows.cells), rows.steps)

    def mix_of(self, patterns: Cells, blocks: Ints) -> Floats:
        return mix_of(patterns, len(self._classes), None, (blocks, len(self._parts)))

    def mix(self) -> Floats:
        """Of all its examples."""
        if self._table.moments:
            return reduce(np.add, (self.mix_of(cells, at) for cells, _, at in self._values()))
        tables = (totals.tables.get(self._domain, EMPTY) for totals in self._parts)
        return np.concatenate([self._mix_in(table) for table in tables])

    def column(self) -> Iterator[tuple[Cells, Ints, Ints]]:
        """The patterns, true labels and blocks of the examples that have a label in the file."""
        if self._table.moments:
            for patterns, known, blocks in self._values():
                yield patterns[known], np.zeros(known.sum(), np.int64), blocks[known]
            return
        step = 1 + self._dataset.labelled[self._domain].answered[0] // _MOST_LABELS
        for block, totals in enumerate(self._parts):
            if table := totals.labelled.get(self._domain):
                truth = labels_of(table.cells[:, 0])
                counts = np.diff((table.counts * (truth >= 0)).cumsum() // step, prepend=0)
                rows = np.repeat(np.arange(len(table)), counts)
                yield self._cells(table)[rows], truth[rows], np.full(len(rows), block)

    def _mix_in(self, table: Table) -> Floats:
        mix, scores = (
            mix_of(self._cells(table), len(self._classes), table.counts),
            table.score_counts(),
        )
        for column in self._bands.edges:
            if (outputs := scores.get(self._table.classifiers[column])) is not None:
                mix[0, column, FIRST_BIN:FIRST_CLASS] = self._bands.counts(column, outputs)
        return mix

    def _cells(self, table: Table) -> Cells:
        return aligned(table.classifiers, table.cells, self._table.classifiers, ABSENT)

    def _values(self) -> Iterator[tuple[Cells, Bools, Ints]]:
        for each in self._dataset.examples([self._domain]):
            none = np.zeros(len(each.cells), np.uint16)
            known = has_output(none if each.truth is None else each.truth)
            blocks = self.blocks(np.zeros(len(none)) if each.times is None else each.times)
            yield self.patterns(self._dataset.cells(each)), known, blocks
