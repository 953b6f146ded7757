"""A binary domain's scores, counted finely enough to rank by.

Patterns of fine scores would explode, so beside its patterns a table counts each classifier by
itself. Round edges cut the scores into *bins*, whose scores count as tied. A *step* is the part of
a bin that lies in one cell, so it also says which label was given. Steps ascend with the score,
and 0 is none. They are stored, so EDGES is part of the counts format.

A decoded cell has 32 bits, with its step above the usual 16. A bare 0 or 1 carries no step, so that
hard labels cost nothing. Its cell tells it: the lowest or the highest.
"""

import math
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import Any, Final, TypeAlias

import numpy as np
from numpy.typing import NDArray

from streamacc._summaries.cells import (
    ABSENT,
    BIN_EDGES,
    CELLS_PER_CLASS,
    Cells,
    Floats,
    Ints,
    bins_of,
    cell_of,
    coarse,
    is_fine,
    places,
)

Steps: TypeAlias = NDArray[np.uint16]
ByStep: TypeAlias = Mapping[str, NDArray[Any]]  # each scoring classifier's outputs

_STEP_SHIFT = 16
_SPARSE = 30  # places for each count, past which sorting the counts is quicker than an array
_SMALL_ARRAY, _LARGE_ARRAY = 2**15, 2**22
# The leading digits of a decade's edges: at most 2.5% apart, and at most 14%.
_FINE = [*range(100, 200, 2), *range(200, 500, 5), *range(500, 1000, 10)]
_ROUGH = [*range(10, 16), 16, 18, 20, 22, 25, 28, 30, 33, 36, *range(40, 70, 5), 70, 80, 90]


def reached_by_float32(threshold: float) -> float:
    """A score of 0.7 that was ever a float32 is a little less, however it is stored by now."""
    exact = math.ldexp(math.frexp(threshold)[0], 24).is_integer()
    beyond = 1 - 2**-24 < threshold < 1  # no float32 lies there
    return threshold if exact or beyond else threshold - abs(threshold) * 2**-23


def _round_edges() -> list[float]:
    """Fine from 0.001 up, since a model of a rare class may pile its scores under any low cap.

    They are finer still about a half, which the scores of boosted stumps hug. Towards either end
    they go evenly by the logit, and last come a few for saturated models.
    """
    fine = [digits / 10**power for power in (3, 4, 5) for digits in _FINE]
    fine += [digits / 1000 for digits in (*range(480, 520), *range(520, 600, 5))]
    rough = [digits / 10**power for power in range(3, 8) for digits in _ROUGH]
    tiny = [5e-7, 3e-7, *(1 / 10**power for power in (*range(7, 21), 25, 30, 35))]
    gaps = [gap for gap in rough if gap >= 1e-5] + [7e-6, 5e-6, 3e-6, 2e-6, 1e-6, *tiny]
    large = [round(1 - gap, 15) for gap in gaps]
    return sorted({0.0, *tiny, *(edge for edge in rough if edge < min(fine)), *fine, *large, 1.0})


_ROUND = _round_edges()
_REACHED = [reached_by_float32(edge) for edge in _ROUND]
EDGES = tuple(sorted({*_REACHED, *BIN_EDGES}))


def _layout() -> tuple[Cells, Ints]:
    """Each step's cell and bin: none, a bare 0, either label from each edge on, and a bare 1."""
    scored = [
        (cell_of(label, 1 + bisect_right(BIN_EDGES, edge)), bisect_right(_REACHED, edge) - 1)
        for edge in EDGES
        for label in (0, 1)
    ]
    steps = np.array([(ABSENT, 0), (cell_of(0), 0), *scored, (cell_of(1), len(_ROUND) - 1)])
    return steps[:, 0].astype(np.uint16), steps[:, 1]


CELL_OF_STEP, BIN_OF_STEP = _layout()
LOWEST_IN_BIN: Floats = np.array(_ROUND)
LOWEST_SCORE: Floats = LOWEST_IN_BIN[BIN_OF_STEP]  # of each step's bin
STEPS, BINS = len(CELL_OF_STEP), len(LOWEST_IN_BIN)
BARE_STEPS = [1, STEPS - 1]  # by label
SCORED_STEPS = slice(2, -1, 2), slice(3, -1, 2)  # likewise


def steps_of(cells: Cells) -> Steps:
    """With those of bare labels, which mean something only for a scorer in a binary domain."""
    steps = (cells >> _STEP_SHIFT if is_fine(cells) else np.zeros(cells.shape)).astype(np.uint16)
    for label, step in enumerate(BARE_STEPS):
        steps[cells == cell_of(label)] = step
    return steps


def with_steps(cells: Cells, steps: Steps) -> Cells:
    """The inverse of `coarse` and `steps_of`."""
    carried = (steps * (bins_of(cells) > 0)).astype(np.uint32) << _STEP_SHIFT
    return (carried | cells).astype(np.uint32) if carried.any() else cells


def stored_steps(cells: Cells) -> bytes:
    """Stored apart from their cells, which earlier releases can then read. Empty if all are 0."""
    return (cells >> _STEP_SHIFT).astype("<u2").tobytes() if has_steps(cells) else b""


def with_stored_steps(cells: Cells, stored: bytes) -> Cells:
    return with_steps(cells, np.frombuffer(stored, "<u2").reshape(cells.shape)) if stored else cells


def has_steps(cells: Cells) -> bool:
    return is_fine(cells) and bool(cells.max(initial=0) >> _STEP_SHIFT)


@dataclass(eq=False, slots=True)
class ScoreCounts:
    """How many of each classifier's outputs carried each step. Only the counts above 0 are held.

    They stand in an array of layers × classifiers × steps. Layer 0 is of examples with no true
    label, and the others are of each true class in turn.
    """

    classifiers: Final[tuple[str, ...]]  # those of its table
    places: Final[NDArray[np.unsignedinteger[Any]]]  # in the flattened array, ascending
    counts: Final[NDArray[Any]]  # in a narrow type; doubles if they are weighted
    complete: Final[bool] = True

    @classmethod
    def of_runs(
        cls,
        classifiers: tuple[str, ...],
        cells: Cells,
        sizes: Sequence[int],
        weights: NDArray[Any] | None,
    ) -> list["ScoreCounts"]:
        """Count each run of so many rows of decoded cells."""
        width = len(classifiers)
        at = np.right_shift(cells.T, _STEP_SHIFT, order="C", dtype=np.int64)  # long rows are quick
        at += np.arange(width)[:, None] * STEPS
        if _has_truth(classifiers):
            at += (coarse(cells[:, 0]) // CELLS_PER_CLASS).astype(np.int64) * (width * STEPS)
        each = None if weights is None else np.tile(weights, width)
        return cls._gathered(classifiers, at, sizes, each)

    @classmethod
    def sums(
        cls, addends: Sequence[Sequence["ScoreCounts"]], classifiers: tuple[str, ...]
    ) -> list["ScoreCounts"]:
        """Many sums at once, of just these classifiers."""
        parts = (part._among(classifiers) for each in addends for part in each)
        at, counts = zip(*parts, strict=True)
        lengths = map(len, at)
        sizes = [sum(islice(lengths, len(each))) for each in addends]
        every = np.concatenate(at, dtype=np.int64)
        return cls._gathered(classifiers, every, sizes, np.concatenate(counts))

    def select(self, classifiers: tuple[str, ...]) -> "ScoreCounts":
        return self.sums([[self]], classifiers)[0] if self.complete else self

    def dense(self, truth: int | None = None) -> NDArray[Any]:
        """Classifiers × steps, of all examples or of those of one true class."""
        size = len(self.classifiers) * STEPS
        layers, at = np.divmod(self.places.astype(np.int64), size)
        counts = self.counts if truth is None else self.counts * (layers == truth + 1)
        summed = np.bincount(at, counts, size).reshape(-1, STEPS)
        return summed if self.counts.dtype.kind == "f" else summed.astype(np.int64)

    def __len__(self) -> int:
        return len(self.counts)

    def __getitem__(self, some: slice) -> "ScoreCounts":
        return ScoreCounts(self.classifiers, self.places[some], self.counts[some], self.complete)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, ScoreCounts)
            and self.classifiers == other.classifiers
            and np.array_equal(self.places, other.places)
            and np.array_equal(self.counts, other.counts)
        )

    @property
    def nbytes(self) -> int:
        return self.places.nbytes + self.counts.nbytes

    @classmethod
    def _gathered(
        cls,
        classifiers: tuple[str, ...],
        at: Ints,
        sizes: Sequence[int],
        weights: NDArray[Any] | None,
    ) -> list["ScoreCounts"]:
        """Add up the places of each run along their last axis."""
        stride = (int(at.max(initial=0)) // STEPS + 1) * STEPS
        bounds = np.arange(len(sizes) + 1) * stride
        at += bounds[:-1].repeat(sizes)
        held, counts = _totals(at.ravel(), weights, len(sizes) * stride)
        if weights is None or weights.dtype.kind != "f":
            counts = counts.astype(np.min_scalar_type(int(counts.max(initial=0))))
        ends = held.searchsorted(bounds)
        own = (held - bounds[:-1].repeat(ends[1:] - ends[:-1])).astype(np.min_scalar_type(stride))
        runs = pairwise(ends.tolist())  # a view of one would keep all the others
        return [cls(classifiers, own[a:b].copy(), counts[a:b].copy()) for a, b in runs]

    def _among(self, wanted: tuple[str, ...]) -> tuple[NDArray[Any], NDArray[Any]]:
        """Its places and counts in the array of other classifiers."""
        if wanted == self.classifiers:
            return self.places, self.counts
        rows, steps = np.divmod(self.places.astype(np.int64), STEPS)
        layers, columns = np.divmod(rows, max(1, len(self.classifiers)))
        columns = places(wanted, self.classifiers)[columns]
        at = (layers * _has_truth(wanted) * len(wanted) + columns) * STEPS + steps
        return at[columns >= 0], self.counts[columns >= 0]


# Of a table some of whose scores were not counted by step. So is any sum that it is part of.
UNCOUNTED = ScoreCounts((), np.empty(0, np.uint8), np.empty(0, np.uint8), complete=False)


def _totals(at: Ints, weights: NDArray[Any] | None, size: int) -> tuple[Ints, NDArray[Any]]:
    """The places that have a step and a count, and their counts. Doubles hold those exactly."""
    if size > min(_SPARSE * len(at) + _SMALL_ARRAY, len(at) + _LARGE_ARRAY):
        occurring, among = np.unique(at, return_inverse=True)
        totals = np.bincount(among, weights)
        kept = (totals > 0) & (occurring % STEPS > 0)
        return occurring[kept], totals[kept]
    totals = np.bincount(at, weights)
    totals[::STEPS] = 0
    (held,) = (totals > 0).nonzero()
    return held, totals[held]


def _has_truth(classifiers: tuple[str, ...]) -> bool:
    """The column of true labels has no name, so it comes first."""
    return classifiers[:1] == ("",)
