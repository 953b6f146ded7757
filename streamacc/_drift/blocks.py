"""What the baseline keeps of a span of time, in bounded space.

Its patterns, split by class, are what classifiers judge each other by. Where there are too few
classifiers for that, or no solution to say the classes, it keeps the shares of their outputs.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from streamacc._drift.outputs import shares_of, summed
from streamacc._drift.versions import Versions
from streamacc._methods.checks import SOURCES_NEEDED
from streamacc._methods.contract import Solution
from streamacc._methods.posterior import Labeller
from streamacc._summaries.cells import (
    ABSENT,
    NO_OUTPUT,
    Bools,
    Cells,
    Floats,
    Ints,
    cells_of,
    labels_of,
    without_bins,
)
from streamacc._summaries.reference import Reference
from streamacc._summaries.table import Table, aligned
from streamacc._wire.monitors import PatternBlock, Shares

_TRUTH = "\x00"  # no classifier has this name, and it sorts first
_NEGLIGIBLE = 1e-3  # of an example

_MOST_ROWS = 4000
BLOCK_BYTES = 300_000
_ROW_BYTES = 18  # beside its cells


@dataclass(frozen=True, eq=False)
class WeightedPatterns:
    """Hard patterns, which can be thinned at random to a bounded number without bias.

    A pattern has a row for each class that it may belong to, with that share of its count.
    """

    classifiers: tuple[str, ...]
    cells: Cells
    truth: Ints
    weight: Floats
    variance: Floats  # of the weight: as for a count, until thinning adds to it

    @classmethod
    def of(cls, table: Table, posterior: Floats | None = None) -> "WeightedPatterns":
        """A hard table's rows. Without a posterior all are put in class 0."""
        if posterior is None:
            counts = table.counts.astype(np.float64)
            return cls(table.classifiers, table.cells, np.zeros_like(table.counts), counts, counts)
        mass = posterior * table.counts[:, None]
        rows, truth = np.nonzero(mass > _NEGLIGIBLE)
        weight = mass[rows, truth]
        return cls(table.classifiers, table.cells[rows], truth, weight, weight)

    @classmethod
    def sum(cls, parts: Sequence["WeightedPatterns"]) -> "WeightedPatterns":
        names = tuple(sorted({name for part in parts for name in part.classifiers}))
        cells = np.concatenate([aligned(p.classifiers, p.cells, names, ABSENT) for p in parts])
        cells = np.column_stack([cells_of(np.concatenate([p.truth for p in parts])), cells])
        distinct = Table.of((_TRUTH, *names), cells)
        index = distinct.rows_of(cells)
        return cls(
            names,
            distinct.cells[:, 1:],
            labels_of(distinct.cells[:, 0]),
            np.bincount(index, np.concatenate([p.weight for p in parts])).astype(np.float64),
            np.bincount(index, np.concatenate([p.variance for p in parts])).astype(np.float64),
        )

    def __getitem__(self, rows: Bools) -> "WeightedPatterns":
        columns = self.cells[rows], self.truth[rows], self.weight[rows], self.variance[rows]
        return WeightedPatterns(self.classifiers, *columns)

    @cached_property
    def examples(self) -> float:
        return float(self.weight.sum())

    @cached_property
    def inflation(self) -> float:
        """How many times noisier thinning has made a count."""
        return float(self.variance.sum()) / self.examples

    def thinned(self, most: int, seed: int) -> "WeightedPatterns":
        """Keep about `most` rows: the heavy ones, and light ones weighted to stand for the rest.

        A row's luck is a hash of its pattern. With one seed, windows that overlap keep the same
        rows, so looking more often gives noise no more chances. To thin again takes a new seed.
        """
        if len(self.weight) <= most:
            return self
        lighter = np.cumsum(np.sort(self.weight))[::-1]
        chance = np.minimum(1, self.weight * ((most - np.arange(len(lighter))) / lighter).max())
        kept = self._luck(seed) < chance
        rows, chance = self[kept], chance[kept]
        weight = rows.weight / chance
        return replace(
            rows, weight=weight, variance=rows.variance / chance + weight**2 * (1 - chance)
        )

    def with_deployed(self, classifiers: Sequence[str], fewest: float) -> "WeightedPatterns":
        """The rows from when all of these were deployed, if they hold `fewest` examples."""
        kept = (aligned(self.classifiers, self.cells, classifiers, ABSENT) != ABSENT).all(axis=1)
        return self if kept.all() or self.weight[kept].sum() < fewest else self[kept]

    def inherited(self, lineup: Sequence[str], versions: Versions) -> "WeightedPatterns":
        """The rows as the lineup's own: before a version was deployed, its alternative speaks."""
        if tuple(lineup) == self.classifiers:
            return self
        stand_ins = {name: versions.alternatives(name, self.classifiers) for name in lineup}
        replaced = {other for others in stand_ins.values() for other in others} - set(lineup)
        if not replaced:
            return self
        names = tuple(sorted({*self.classifiers, *filter(stand_ins.get, lineup)} - replaced))
        cells = aligned(self.classifiers, self.cells, names, ABSENT).copy()
        for own, name in zip(cells.T, names, strict=True):
            others = stand_ins.get(name, [])
            theirs = aligned(self.classifiers, self.cells, others, ABSENT).max(axis=1, initial=0)
            # One that has retired also leaves the examples that it took during the release.
            gap = NO_OUTPUT if set(others).isdisjoint(versions.classifiers) else ABSENT
            np.maximum(own, theirs, out=own, where=own <= gap)
        return replace(self, classifiers=names, cells=cells)

    def folded(self, groups: Ints) -> "WeightedPatterns":
        """The same rows, with each class replaced by its group, if any two share one."""
        if groups.max() == len(groups) - 1:
            return self
        cells = cells_of(np.append(groups, -1)[labels_of(self.cells)])
        return WeightedPatterns.sum([replace(self, cells=cells, truth=groups[self.truth])])

    def table(self, classifiers: Sequence[str]) -> Table:
        """These classifiers' patterns, whatever their class, to the nearest example."""
        cells = aligned(self.classifiers, self.cells, classifiers, ABSENT)
        thousandths = Table.of(classifiers, cells, (1000 * self.weight).astype(np.int64))
        counts = (thousandths.counts + 500) // 1000
        return Table(thousandths.classifiers, thousandths.cells[counts > 0], counts[counts > 0])

    def labels(self, classifiers: Sequence[str]) -> Ints:
        """Class numbers, with -1 for no output: classifiers × rows."""
        return labels_of(aligned(self.classifiers, self.cells, classifiers, ABSENT).T)

    def output_counts(self, classifiers: Sequence[str], classes: int) -> Floats:
        """How often each classifier gave each class."""
        slots = self.labels(classifiers) + 1
        return np.array([np.bincount(row, self.weight, classes + 1)[1:] for row in slots], float)

    def errors(self) -> dict[str, float]:
        """The error rate of each classifier that gave any output."""
        labels = self.labels(self.classifiers)
        answered = labels >= 0
        wrong, outputs = (answered & (labels != self.truth)) @ self.weight, answered @ self.weight
        counted = zip(self.classifiers, wrong.tolist(), outputs.tolist(), strict=True)
        return {name: w / n for name, w, n in counted if n}

    def _luck(self, seed: int) -> Floats:
        rng = np.random.default_rng(seed)
        salts = rng.integers(2**64, size=len(self.classifiers) + 2, dtype="u8")
        mixed = np.einsum("rc,c->r", self.cells, salts[2:]) + self.truth.astype("u8") * salts[1]
        luck: Floats = (mixed ^ mixed >> 32) * (salts[0] | 1) / 2.0**64
        return luck


def beyond_agreement(solution: Solution | None) -> set[str]:
    return {each for each in solution.basis if each != "agreement"} if solution else set()


def classes_of(hard: Table, window: Table, solution: Solution) -> Floats:
    """Each pattern's posterior: the mean of the window's examples that have it, if any do."""
    cells, mass = without_bins(window.cells), np.zeros((len(hard) + 1, solution.posterior.shape[1]))
    alike = hard.classifiers == window.classifiers
    rows = 1 + (hard.rows_of(cells) if alike else np.full(len(cells), -1))  # 0: another pattern
    np.add.at(mass, rows, solution.posterior * window.counts[:, None])
    examples = np.bincount(rows, window.counts, len(mass))[1:]
    unseen = examples == 0
    posterior: Floats = mass[1:] / (examples + unseen)[:, None]
    if unseen.any():
        labeller = Labeller.pooled(window, solution.posterior, cells)
        posterior[unseen] = labeller.posterior(hard.classifiers, hard.cells[unseen])
    return posterior


def learnt_block(
    start: float, end: float, span: Table, window: Table, solution: Solution | None, classes: int
) -> PatternBlock:
    """A span of the window, with the classes that the window's solution gives its patterns."""
    hard, shares = span.hard(), []
    posterior = classes_of(hard, window, solution) if solution else np.zeros((len(hard), classes))
    if solution is None or len(Versions.of(span).lineups[0]) < SOURCES_NEEDED:
        shares = shares_of(span.classifiers, span.cells, span.counts, classes)
    all_judged = solution and {*hard.classifiers} <= {*solution.classifiers}
    basis = beyond_agreement(solution) if all_judged else set()
    return _block(start, end, WeightedPatterns.of(hard, posterior), shares, basis)


def reference_block(reference: Reference) -> PatternBlock:
    """A reference, with its true classes. It has no dates, and stands for traffic of any time."""
    table, classes = reference.table, reference.classes
    hard, truths = table.hard(), reference.truths / table.counts[:, None]
    posterior = Labeller.pooled(table, truths, without_bins(table.cells)).known
    shares = shares_of(table.classifiers, table.cells, table.counts, classes)
    rows = WeightedPatterns.of(hard, posterior)
    return _block(0, math.inf, rows, shares, {"labels", "reference"})


def merged(earlier: PatternBlock, later: PatternBlock, classes: int) -> PatternBlock:
    rows, shares = WeightedPatterns.sum([patterns_in(earlier), patterns_in(later)]), []
    if earlier.shares or later.shares:
        shares = summed([*shares_in(earlier, classes), *shares_in(later, classes)])
    return _block(earlier.start, later.end, rows, shares, {*earlier.basis} & {*later.basis})


def patterns_in(block: PatternBlock) -> WeightedPatterns:
    return WeightedPatterns(
        block.classifiers,
        np.frombuffer(block.cells, "<u2").reshape(-1, len(block.classifiers)),
        np.frombuffer(block.truth, "<u2").astype(np.int64),
        np.frombuffer(block.weight, "<f8"),
        np.frombuffer(block.variance, "<f8"),
    )


def shares_in(block: PatternBlock, classes: int) -> list[Shares]:
    rows = patterns_in(block)
    return block.shares or shares_of(rows.classifiers, rows.cells, rows.weight, classes)


def _block(
    start: float, end: float, rows: WeightedPatterns, shares: list[Shares], basis: set[str]
) -> PatternBlock:
    fitting = BLOCK_BYTES // (2 * len(rows.classifiers) + _ROW_BYTES)
    rows = rows.thinned(min(_MOST_ROWS, fitting), seed=hash((start, end, rows.examples)) % 2**64)
    cells, truth = (each.astype("<u2").tobytes() for each in (rows.cells, rows.truth))
    weight, variance = (each.astype("<f8").tobytes() for each in (rows.weight, rows.variance))
    return PatternBlock(
        start, end, rows.classifiers, cells, truth, weight, variance, shares, tuple(sorted(basis))
    )
