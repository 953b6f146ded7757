"""A sparse table of how many examples got each pattern of outputs."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamacc._summaries.cells import (
    ABSENT,
    ALSO_RIGHT_BIN,
    CELLS_PER_CLASS,
    PROSE_BIN,
    Cells,
    Ints,
    bins_of,
    coarse,
    has_output,
    labels_of,
    places,
    without_bins,
)
from streamacc._summaries.moments import Moments
from streamacc._summaries.scores import BARE_STEPS, CELL_OF_STEP, UNCOUNTED, ScoreCounts, has_steps
from streamacc._summaries.segments import MOST_BINNED, MOST_COUNTED, SegmentKey, largest

_CELLS_PER_WORD = 4
_MANY_ROWS = 2000
_DIGITS = 7  # past which a difference of weighted counts is rounding
NO_SEGMENTS: "Mapping[SegmentKey, Table]" = {}


@dataclass(frozen=True, eq=False, slots=True)
class Table:
    """Distinct patterns and their counts. Tables add exactly, aligned by name.

    Build one with `of`, which gives it the canonical form that all else relies on: names sorted,
    rows distinct and in a fixed order, and none that has no output or a count of 0.
    """

    classifiers: tuple[str, ...]
    cells: Cells  # patterns × classifiers
    counts: Ints
    unbinned: bool = False  # its scores lost their bins, and so must any that are added to it
    moments: Moments | None = None  # of real values, whose patterns say only who answered
    # The same examples again, cut by each field that the domain names under `segments`.
    segments: "Mapping[SegmentKey, Table]" = field(default_factory=lambda: NO_SEGMENTS)
    # Of a segment: at most so many more of its examples are in the pool. Of the pool: at most so
    # many of its examples have any one value that has no segment.
    missed: int = 0
    scores: ScoreCounts | None = None  # they outlast the bins

    @classmethod
    def of(cls, classifiers: Sequence[str], cells: Cells, counts: Ints | None = None) -> "Table":
        """Count rows of cells, each once or `counts` times."""
        names = tuple(sorted(classifiers))
        cells = aligned(classifiers, cells, names, ABSENT)
        scores = ScoreCounts.of(names, cells, counts) if has_steps(cells) else None
        cells = coarse(cells)
        if counts is None:
            cells, counts = _tallied(cells)
        if cells.size == 0:
            return cls(names, cells[:0], counts[:0])
        keys = row_keys(cells)
        order = np.argsort(keys)
        keys = keys[order]
        starts = np.flatnonzero(np.concatenate(([True], keys[1:] != keys[:-1])))
        cells, counts = cells[order[starts]], np.add.reduceat(counts[order], starts)
        kept = (counts != 0) & has_output(cells).any(axis=1)
        return cls(names, cells[kept], counts[kept], scores=scores)

    @classmethod
    def sum(cls, tables: Iterable["Table"], fill: int = ABSENT) -> "Table":
        """Add tables; where one lacks a classifier, its rows get `fill`."""
        tables = list(tables)
        if len(tables) <= 1:
            return tables[0] if tables else EMPTY
        names = sorted(set().union(*{table.classifiers for table in tables}))
        blocks = [
            aligned(classifiers, np.concatenate([table.cells for table in alike]), names, fill)
            for classifiers, alike in groupby(tables, attrgetter("classifiers"))
        ]
        counts = np.concatenate([table.counts for table in tables])
        summed = cls.of(names, np.concatenate(blocks), counts)
        if moments := [table.moments for table in tables if table.moments]:
            summed = replace(summed, moments=Moments.sum(moments).select(names))
        if scores := [table.scores for table in tables if table.scores is not None]:
            whole = not any(table.lacks_steps for table in tables)
            total = ScoreCounts.sum(scores, summed.classifiers) if whole else UNCOUNTED
            summed = replace(summed, scores=total)
        if any(table.segments for table in tables):
            summed = summed.with_segments(_merged_segments(tables, fill))
        return summed.with_bins_dropped() if any(table.unbinned for table in tables) else summed

    @classmethod
    def sum_segments(
        cls, tables: Iterable["Table"], apart: Container[SegmentKey], fill: int = ABSENT
    ) -> dict[SegmentKey, "Table"]:
        """Those that are not kept `apart` go to their field's pool."""
        alike = defaultdict(list)
        for table in tables:
            for key, part in table.segments.items():
                alike[key if key in apart else key.pool].append(part)
        return {key: cls.sum(parts, fill) for key, parts in alike.items()}

    def with_segments(self, segments: Mapping[SegmentKey, "Table"]) -> "Table":
        binned = not self.unbinned and self.scorers <= MOST_BINNED
        held = ((key, part) for key, part in segments.items() if len(part) or part.scores)
        kept = {key: part if binned else part.hard() for key, part in held}
        if self.scores is not None and not self.scores.complete:
            # A segment that an earlier release stored does not show that it ever had scores.
            kept = {key: replace(part, scores=UNCOUNTED) for key, part in kept.items()}
        return replace(self, segments=kept)

    def __add__(self, other: "Table") -> "Table":
        return Table.sum([self, other])

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Table)
            and self.classifiers == other.classifiers
            and np.array_equal(self.counts, other.counts)
            and np.array_equal(self.cells, other.cells)
            and self.segments == other.segments
            and self.moments == other.moments
            and (self.scores or None) == (other.scores or None)
        )

    def __len__(self) -> int:
        """The number of distinct patterns."""
        return len(self.counts)

    @property
    def examples(self) -> int:
        return int(self.counts.sum())

    @property
    def labels(self) -> Ints:
        """Each pattern's class numbers, with -1 for no output. Computed at each call."""
        return labels_of(self.cells)

    @property
    def answered(self) -> Ints:
        """How many examples each classifier gave an output for."""
        return self.counts @ has_output(self.cells)

    @property
    def scorers(self) -> int:
        """How many classifiers gave scores."""
        if not (self.cells % CELLS_PER_CLASS).any():  # quick, and usual for hard labels
            return 0
        return int((bins_of(self.cells) % PROSE_BIN % ALSO_RIGHT_BIN).any(axis=0).sum())

    @property
    def lacks_steps(self) -> bool:
        """Whether it had scores with no step: of an earlier release, or of over two classes."""
        if self.scores is None:
            return self.unbinned or self.scorers > 0
        return not self.scores.complete

    def score_counts(self, truth: int | None = None) -> dict[str, NDArray[Any]]:
        """Each scoring classifier's outputs by step; nothing if any part of the sum lacks steps.

        A table that has the true labels as its first column can give those of one true class.
        """
        if not self.scores:
            return {}
        labels, counts = self.labels, self.scores.dense(truth)
        rows = self.counts if truth is None else self.counts * (labels[:, 0] == truth)
        for label, step in enumerate(BARE_STEPS):
            scored = counts @ (labels_of(CELL_OF_STEP) == label)
            counts[:, step] = (rows @ (labels == label) - scored).round(_DIGITS)
        if (counts < 0).any():  # a large part comes in slices, and some are still on their way
            return {}
        scoring = np.flatnonzero(self.scores.dense().any(axis=1))
        return {self.classifiers[column]: counts[column] for column in scoring.tolist()}

    def hard(self) -> "Table":
        """The same examples without confidence bins."""
        if not self.scorers:
            return self
        hard = Table.of(self.classifiers, without_bins(self.cells), self.counts)
        scores = UNCOUNTED if self.scores is None else self.scores
        return replace(hard, segments=self.segments, missed=self.missed, scores=scores)

    def binned_up_to(self, scorers: int) -> "Table":
        """Drop the bins if more than so many classifiers score, since patterns then explode."""
        return self if self.scorers <= scorers else self.with_bins_dropped()

    def with_bins_dropped(self) -> "Table":
        return replace(self.hard(), unbinned=True).with_segments(self.segments)

    def select(self, classifiers: Sequence[str], fill: int = ABSENT) -> "Table":
        """The table of just these classifiers; those that it lacks get `fill`.

        Its segments stay as they are.
        """
        if tuple(classifiers) == self.classifiers:
            return self
        cells = aligned(self.classifiers, self.cells, classifiers, fill)
        table = Table.of(classifiers, cells, self.counts)
        moments = self.moments and self.moments.select(classifiers)
        scores = None if self.scores is None else self.scores.select(table.classifiers)
        return replace(
            table, unbinned=self.unbinned, moments=moments, segments=self.segments, scores=scores
        )

    def rows_of(self, cells: Cells) -> Ints:
        """Where each row of `cells`, in this table's column order, stands; -1 if nowhere."""
        if not len(self):
            return np.full(len(cells), -1, np.int64)
        known, wanted = row_keys(self.cells), row_keys(cells)
        rows = np.minimum(np.searchsorted(known, wanted), len(known) - 1)
        return np.where(known[rows] == wanted, rows, -1)


EMPTY = Table((), np.empty((0, 0), np.uint16), np.empty(0, np.int64))


def _merged_segments(tables: Sequence[Table], fill: int) -> dict[SegmentKey, Table]:
    """The largest values stay apart, by the most examples that each may have."""
    keys = {key for table in tables for key in table.segments}
    if len(keys) <= MOST_COUNTED and not any(key.pooled for key in keys):
        return Table.sum_segments(tables, keys, fill)
    unseen, beyond, counted = Counter[str](), Counter[SegmentKey](), Counter[SegmentKey]()
    for table in tables:
        # Of a pool that states no bound, any one value may be all.
        pools = {k.field: t.missed or t.examples for k, t in table.segments.items() if k.pooled}
        unseen.update(pools)
        for key, part in table.segments.items():
            if key.value is not None:
                beyond[key] += part.missed - pools.get(key.field, 0)
                counted[key] += part.examples
    missed = {key: unseen[key.field] + more for key, more in beyond.items()}
    most = {key: counted[key] + missed.get(key, 0) for key in keys}
    apart = largest(most)
    for key in keys - apart:
        unseen[key.field] = max(unseen[key.field], most[key])
    return {
        key: replace(part, missed=unseen[key.field] if key.pooled else missed.get(key, 0))
        for key, part in Table.sum_segments(tables, apart, fill).items()
    }


def aligned(names: Sequence[str], cells: Cells, wanted: Sequence[str], fill: int) -> Cells:
    """Rearrange the columns of `cells` from `names` to `wanted`."""
    if tuple(names) == tuple(wanted):
        return cells
    padded = np.column_stack([cells, np.full(len(cells), fill, np.uint16)])
    return padded[:, places(names, wanted)]


def thinned(table: Table, patterns: int) -> Table:
    """Every n-th example in the table's order, for an n that leaves at most so many patterns."""
    if len(table) <= patterns:
        return table
    ends, step = table.counts.cumsum(), -(-len(table) // patterns)
    while np.count_nonzero(picks := np.diff(ends // step, prepend=0)) > patterns:
        step *= 2
    kept = picks > 0
    return Table(table.classifiers, table.cells[kept], picks[kept])


def _tallied(cells: Cells) -> tuple[Cells, Ints]:
    """Many rows as few, where each can be sorted as one number, which is far quicker."""
    if len(cells) >= _MANY_ROWS and cells.size:
        if cells.shape[1] <= _CELLS_PER_WORD:
            words, counts = np.unique(row_keys(cells), return_counts=True)
            return words.view("<u2").reshape(-1, _CELLS_PER_WORD)[:, : cells.shape[1]], counts
        digits = np.flatnonzero(np.bincount(cells.ravel()))
        if len(digits) ** cells.shape[1] < 2**63:
            digit_of = np.zeros(digits[-1] + 1, np.int64)
            digit_of[digits] = np.arange(len(digits))
            places = len(digits) ** np.arange(cells.shape[1])
            numbers, counts = np.unique(digit_of.take(cells) @ places, return_counts=True)
            return digits[numbers[:, None] // places % len(digits)].astype(np.uint16), counts
    return cells, np.ones(len(cells), np.int64)


def row_keys(cells: Cells) -> NDArray[Any]:
    """One sortable value for each row; a machine word where it fits, which sorts much faster."""
    rows, width = cells.shape
    if width > _CELLS_PER_WORD:
        return np.ascontiguousarray(cells, "<u2").view(f"S{2 * width}").reshape(rows)
    word = np.zeros((rows, _CELLS_PER_WORD), "<u2")
    word[:, :width] = cells
    return word.view("<u8").reshape(rows)
