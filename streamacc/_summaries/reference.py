"""A domain's labelled validation set, as counts."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import cached_property, wraps
from typing import Any, Concatenate, ParamSpec, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from streamacc._summaries.agreement import PairCounts, pair_counts
from streamacc._summaries.cells import Bools, Floats, Ints, labels_of
from streamacc._summaries.table import Table

_MOSTLY, _HARDLY = 0.5, 0.1  # of the outputs of whichever of two gives fewer
_TELLING = 30  # outputs
FEWEST_OUTPUTS = 20  # for a classifier to be judged, by the reference or by the others
_MOST_KEPT = 256  # results of one function, for one reference

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

UNMET = (
    "The reference has these on other examples than the rest, so it cannot show which mistakes "
    "they share, and the errors may be far off. Give it every classifier's output for each example."
)


@dataclass(frozen=True, eq=False)
class Reference:
    # Its first column is the true class, which every example has. Its segments keep all their bins.
    # With weights its counts are not whole, but still add up to its examples.
    labelled: Table
    classes: int
    warnings: tuple[tuple[str, str, tuple[str, ...]], ...] = ()  # from reading: a Notice's fields

    @cached_property
    def table(self) -> Table:
        """The outputs alone."""
        return replace(self.labelled.select(self.labelled.classifiers[1:]), segments={})

    @cached_property
    def examples(self) -> int:
        """Those that have outputs."""
        return self.table.examples

    @cached_property
    def truths(self) -> Ints:
        """How many examples of each true class got each of the table's patterns."""
        truths = np.zeros((len(self.table), self.classes), self.labelled.counts.dtype)
        if len(self.table):
            cells = self.labelled.cells
            rows = self.table.rows_of(cells[:, 1:])
            kept = rows >= 0
            truths[rows[kept], labels_of(cells[kept, 0])] = self.labelled.counts[kept]
        return truths

    @cached_property
    def class_counts(self) -> Ints:
        counts: Ints = self.truths.sum(axis=0)
        return counts

    @cached_property
    def answered(self) -> dict[str, int]:
        """How many examples each classifier gave an output for."""
        return dict(zip(self.table.classifiers, self.table.answered.tolist(), strict=True))

    @cached_property
    def pairs(self) -> PairCounts:
        return pair_counts(self.table.labels, self.table.counts)

    def score_counts(self) -> dict[str, NDArray[Any]]:
        """Each scoring classifier's outputs, as steps × true classes."""
        negative, positive = map(self.labelled.score_counts, (0, 1))
        return {name: np.column_stack([negative[name], positive[name]]) for name in positive}

    def knows(self, window: Table) -> Bools:
        """The window's classifiers that it has enough of."""
        here = np.array([self.answered.get(name, 0) for name in window.classifiers])
        return (here >= FEWEST_OUTPUTS) & (window.answered > 0)


def once_per_reference(
    work: Callable[Concatenate[Reference, _Arguments], _Result],
) -> Callable[Concatenate[Reference, _Arguments], _Result]:
    """Keeps a function's results while their reference lives, which they must not refer to."""
    kept: WeakKeyDictionary[Reference, dict[Hashable, _Result]] = WeakKeyDictionary()

    @wraps(work)
    def recalled(
        reference: Reference, /, *args: _Arguments.args, **named: _Arguments.kwargs
    ) -> _Result:
        results, key = kept.setdefault(reference, {}), (*args, *named.items())
        if (result := results.get(key)) is None:
            if len(results) >= _MOST_KEPT:
                results.clear()
            result = results[key] = work(reference, *args, **named)
        return result

    return recalled


def unmet(reference: Floats, window: Floats) -> Bools:
    """The pairs that mostly answer together in a window, and hardly ever do in a reference.

    It takes the overlaps of the same pairs in each, or stacks of those.
    """
    outputs = (overlap.diagonal(0, -2, -1)[..., None] for overlap in (reference, window))
    fewer_before, fewer_now = (np.minimum(each, each.mT) for each in outputs)
    together = (window > _MOSTLY * fewer_now) & (fewer_now >= _TELLING)
    apart: Bools = (reference < _HARDLY * fewer_before) & (fewer_before >= _TELLING)
    return together & apart
