"""What the baseline keeps of a span of time, in bounded space.

Its patterns, split by class, are what classifiers judge each other by. Where there are too few
classifiers for that, or no solution to say the classes, it keeps the shares of their outputs.
"""

import math
from functools import lru_cache

import numpy as np

from streamacc._drift.observation import Observation
from streamacc._drift.outputs import shares_of, summed
from streamacc._drift.patterns import WeightedPatterns
from streamacc._drift.versions import Versions
from streamacc._methods.labeller import Labeller
from streamacc._methods.screening import SOURCES_NEEDED
from streamacc._summaries.cells import without_bins
from streamacc._summaries.reference import Reference
from streamacc._summaries.table import Table
from streamacc._wire.monitors import Block, Shares

_MOST_ROWS = 4000
BLOCK_BYTES = 300_000
_ROW_BYTES = 18  # beside its cells


def learnt_block(start: float, end: float, span: Table, window: Observation, classes: int) -> Block:
    """A span of the window, with the classes that the window's solution gives its patterns."""
    hard, shares = span.hard(), []
    if window.solution is None:
        posterior = np.zeros((len(hard), classes))
    else:
        table, known = window.table, window.solution.posterior
        labeller = Labeller.pooled(table, known, without_bins(table.cells))
        posterior = labeller.posterior(hard.classifiers, hard.cells)
    if window.solution is None or len(Versions.of(span).lineups()[0]) < SOURCES_NEEDED:
        shares = shares_of(span.classifiers, span.cells, span.counts, classes)
    return _block(start, end, WeightedPatterns.of(hard, posterior), shares)


@lru_cache(maxsize=256)  # many domains may share one
def reference_block(reference: Reference) -> Block | None:
    """A reference, with its true classes. It has no dates, and stands for traffic of any time."""
    table, classes = reference.table, reference.classes
    if not len(table):
        return None
    hard, truths = table.hard(), reference.truths / table.counts[:, None]
    posterior = Labeller.pooled(table, truths, without_bins(table.cells)).known
    shares = shares_of(table.classifiers, table.cells, table.counts, classes)
    return _block(0, math.inf, WeightedPatterns.of(hard, posterior), shares)


def merged(earlier: Block, later: Block, classes: int) -> Block:
    rows, shares = WeightedPatterns.sum([patterns_in(earlier), patterns_in(later)]), []
    if earlier.shares or later.shares:
        shares = summed([*shares_in(earlier, classes), *shares_in(later, classes)])
    return _block(earlier.start, later.end, rows, shares)


def patterns_in(block: Block) -> WeightedPatterns:
    return WeightedPatterns(
        block.classifiers,
        np.frombuffer(block.cells, "<u2").reshape(-1, len(block.classifiers)),
        np.frombuffer(block.truth, "<u2").astype(np.int64),
        np.frombuffer(block.weight, "<f8"),
        np.frombuffer(block.variance, "<f8"),
    )


def shares_in(block: Block, classes: int) -> list[Shares]:
    rows = patterns_in(block)
    return block.shares or shares_of(rows.classifiers, rows.cells, rows.weight, classes)


def _block(start: float, end: float, rows: WeightedPatterns, shares: list[Shares]) -> Block:
    fitting = BLOCK_BYTES // (2 * len(rows.classifiers) + _ROW_BYTES)
    rows = rows.thinned(min(_MOST_ROWS, fitting), seed=hash((start, end, rows.examples)) % 2**64)
    return Block(
        start,
        end,
        rows.classifiers,
        rows.cells.astype("<u2").tobytes(),
        rows.truth.astype("<u2").tobytes(),
        rows.weight.astype("<f8").tobytes(),
        rows.variance.astype("<f8").tobytes(),
        shares,
    )
