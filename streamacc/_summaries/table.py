"""A sparse table of how many examples got each pattern of outputs."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import accumulate, chain, compress, groupby, islice
from operator import attrgetter
from typing import Any, Final, TypeVar

import numpy as np
from numpy.typing import NDArray

from streamacc._summaries.cells import (
    ABSENT,
    ALSO_RIGHT_BIN,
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
from streamacc._summaries.rows import distinct, row_keys
from streamacc._summaries.scores import BARE_STEPS, SCORED_STEPS, UNCOUNTED, ScoreCounts, has_steps
from streamacc._summaries.segments import MOST_BINNED, MOST_COUNTED, SegmentKey, largest

_IS_SCORE = bins_of(np.arange(2**16, dtype=np.uint16)) % PROSE_BIN % ALSO_RIGHT_BIN > 0  # by cell
_CLASSIFIERS = attrgetter("classifiers")
_DIGITS = 7  # past which a difference of weighted counts is rounding
NO_SEGMENTS: "Mapping[SegmentKey, Table]" = {}

K = TypeVar("K")


@dataclass(eq=False, slots=True)  # its fields are final: freezing would slow making one fivefold
class Table:
    """Distinct patterns and their counts. Tables add exactly, aligned by name.

    Build one with `of`, which gives it the canonical form that all else relies on: names sorted,
    rows distinct and in a fixed order, and none that has no output or a count of 0.
    """

    classifiers: Final[tuple[str, ...]]
    cells: Final[Cells]  # patterns × classifiers
    counts: Final[Ints]
    unbinned: Final[bool] = False  # its scores lost their bins, and so must any added to it
    moments: Final[Moments | None] = None  # of real values, whose patterns say only who answered
    # The same examples again, cut by each field that the domain names under `segments`.
    segments: Final["Mapping[SegmentKey, Table]"] = field(default_factory=lambda: NO_SEGMENTS)
    # Of a segment: at most so many more of its examples are in the pool. Of the pool: at most so
    # many of its examples have any one value that has no segment.
    missed: Final[int] = 0
    scores: Final[ScoreCounts | None] = None  # they outlast the bins

    @classmethod
    def of(cls, classifiers: Sequence[str], cells: Cells, counts: Ints | None = None) -> "Table":
        """Count rows of cells, each once or `counts` times."""
        return cls.of_runs(classifiers, cells, [len(cells)], counts)[0]

    @classmethod
    def of_runs(
        cls, classifiers: Sequence[str], cells: Cells, sizes: Sequence[int], counts: Ints | None
    ) -> list["Table"]:
        """A table for each run of so many rows."""
        names = tuple(sorted(classifiers))
        cells = aligned(classifiers, cells, names, ABSENT)
        rows = distinct(coarse(cells), counts, sizes)
        if not has_steps(cells):
            return [cls(names, *each) for each in rows]
        scores = ScoreCounts.of_runs(names, cells, sizes, counts)
        return [
            cls(names, *each, scores=own or None) for each, own in zip(rows, scores, strict=True)
        ]

    @classmethod
    def sum(cls, tables: Iterable["Table"], fill: int = ABSENT) -> "Table":
        """Add tables; where one lacks a classifier, its rows get `fill`."""
        return cls.sums({None: list(tables)}, fill)[None]

    @classmethod
    def sums(cls, addends: Mapping[K, Sequence["Table"]], fill: int = ABSENT) -> dict[K, "Table"]:
        """Many sums at once."""
        summed: dict[K, Table] = {}
        alike: dict[tuple[str, ...], dict[K, Sequence[Table]]] = {}
        for key, tables in addends.items():
            summed[key] = tables[0] if tables else EMPTY
            if len(tables) > 1:
                alike.setdefault(_all_classifiers(tables), {})[key] = tables
        for names, some in alike.items():
            summed.update(zip(some, _sums(names, list(some.values()), fill), strict=True))
        return summed

    @classmethod
    def sum_segments(
        cls, tables: Iterable["Table"], apart: Container[SegmentKey], fill: int = ABSENT
    ) -> dict[SegmentKey, "Table"]:
        """Those that are not kept `apart` go to their field's pool."""
        alike = defaultdict(list)
        for table in tables:
            for key, part in table.segments.items():
                alike[key if key in apart else key.pool].append(part)
        return cls.sums(alike, fill)

    def with_segments(self, segments: Mapping[SegmentKey, "Table"]) -> "Table":
        kept = {key: part for key, part in segments.items() if len(part.counts) or part.scores}
        if self.unbinned or self.scorers > MOST_BINNED:
            kept = dict(zip(kept, hardened(list(kept.values())), strict=True))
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
        scored = _IS_SCORE.take(self.cells)
        return int(np.count_nonzero(scored) and np.count_nonzero(scored.any(axis=0)))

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
        scored = np.array([counts[:, SCORED_STEPS[label]].sum(axis=1) for label in (0, 1)])
        bare = (rows @ np.array([labels == 0, labels == 1]) - scored).round(_DIGITS)
        if bare.min() < 0:  # a large part comes in slices, and some are still on their way
            return {}
        counts[:, BARE_STEPS] = bare.T
        scoring = scored if truth is None else self.scores.dense().T
        return dict(compress(zip(self.classifiers, counts, strict=True), scoring.sum(axis=0)))

    def hard(self) -> "Table":
        """The same examples without confidence bins."""
        return hardened([self])[0] if self.scorers else self

    def binned_up_to(self, scorers: int) -> "Table":
        """Drop the bins if more than so many classifiers score, since patterns then explode."""
        few = len(self.classifiers) <= scorers or self.scorers <= scorers
        return self if few else self.with_bins_dropped()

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


def hardened(tables: Sequence[Table]) -> list[Table]:
    """Each table without confidence bins, all at once."""
    hard: list[Table] = []
    for names, neighbours in groupby(tables, _CLASSIFIERS):
        alike = list(neighbours)
        cells, counts = np.concatenate([t.cells for t in alike]), [t.counts for t in alike]
        scored = np.flatnonzero(_IS_SCORE.take(cells).any(axis=1))
        if not len(scored):
            hard += alike
            continue
        sizes = list(map(len, counts))
        with_bins = np.diff(scored.searchsorted([0, *accumulate(sizes)])).tolist()
        rows = distinct(without_bins(cells), np.concatenate(counts), sizes)
        for table, changed, each in zip(alike, with_bins, rows, strict=True):
            scores = UNCOUNTED if table.scores is None else table.scores
            plain = Table(names, *each, segments=table.segments, missed=table.missed, scores=scores)
            hard.append(plain if changed else table)
    return hard


def _all_classifiers(tables: Sequence[Table]) -> tuple[str, ...]:
    return _union(frozenset(map(_CLASSIFIERS, tables)))


@lru_cache(maxsize=2**10)
def _union(names: frozenset[tuple[str, ...]]) -> tuple[str, ...]:
    return tuple(sorted(set().union(*names)))


def _sums(names: tuple[str, ...], addends: Sequence[Sequence[Table]], fill: int) -> list[Table]:
    """Sums that have the same classifiers."""
    tables = list(chain.from_iterable(addends))
    blocks = [
        aligned(classifiers, np.concatenate([table.cells for table in alike]), names, fill)
        for classifiers, alike in groupby(tables, _CLASSIFIERS)
    ]
    cells = blocks[0] if len(blocks) == 1 else np.concatenate(blocks)
    counts = [table.counts for table in tables]
    lengths = map(len, counts)
    sizes = [sum(islice(lengths, len(each))) for each in addends]
    rows = distinct(cells, np.concatenate(counts), sizes)
    found = zip(rows, _summed_scores(names, addends), strict=True)
    summed = [Table(names, *each, scores=scores) for each, scores in found]
    if any(table.moments or table.segments or table.unbinned for table in tables):
        return [_completed(table, each, fill) for table, each in zip(summed, addends, strict=True)]
    return summed


def _summed_scores(
    names: tuple[str, ...], addends: Sequence[Sequence[Table]]
) -> list[ScoreCounts | None]:
    held = [[t.scores for t in tables if t.scores is not None] for tables in addends]
    if not any(held):
        return [None] * len(held)
    return [
        None if not scores else UNCOUNTED if any(t.lacks_steps for t in tables) else total
        for tables, scores, total in zip(addends, held, ScoreCounts.sums(held, names), strict=True)
    ]


def _completed(summed: Table, tables: Sequence[Table], fill: int) -> Table:
    """With what only some tables have."""
    if moments := [table.moments for table in tables if table.moments]:
        summed = replace(summed, moments=Moments.sum(moments).select(summed.classifiers))
    if any(table.segments for table in tables):
        summed = summed.with_segments(_merged_segments(tables, fill))
    return summed.with_bins_dropped() if any(table.unbinned for table in tables) else summed


def _merged_segments(tables: Sequence[Table], fill: int) -> dict[SegmentKey, Table]:
    """The largest values stay apart, by the most examples that each may have."""
    keys = set().union(*(table.segments for table in tables))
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
