"""What `calibrated` goes by for answers and values: the reference, and the newest true labels."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import compress

import numpy as np

from streamacc._methods.contract import Problem, Refusal
from streamacc._results import Basis, Notice
from streamacc._summaries.cells import NO_OUTPUT, Bools, Cells, Floats, has_output
from streamacc._summaries.gaps import Gaps
from streamacc._summaries.table import Table, aligned

_TRUTH = ""  # which sorts before any classifier's name
_NEWEST = 300  # labels that are used however old they are
_FEWEST = 10  # labelled outputs of a classifier
_CLEARLY = 4.0  # standard errors
_NOTABLE = 0.25  # a change in the RMS gap between two, as a share of it

_UNLIKE = (
    "These lie closer to the others, or further from them, than in the reference. The figures "
    "allow for that, but not for a change in the errors that all share; fresh labels would."
)
_LACKING = "There are no true labels for these, so they are judged by the others."


@dataclass(frozen=True, eq=False)
class LabelledExamples:
    """Each has the truth as its first column, and then the window's classifiers."""

    names: tuple[str, ...]
    reference: Table | None
    labels: Cells  # wide
    weights: Floats  # of the labels
    known: Bools  # the window's classifiers that have enough true labels

    @classmethod
    def of(cls, problem: Problem) -> "LabelledExamples":
        grounds, own = problem.grounds, problem.table.classifiers
        names, seen = (_TRUTH, *own), np.zeros(len(own), np.int64)
        reference, labels, weights = None, np.empty((0, len(names)), np.uint64), np.empty(0)
        if grounds.reference is not None and len(grounds.reference.table):
            reference = grounds.reference.labelled.select(names, NO_OUTPUT)
            seen += reference.answered[1:]
        if (fresh := grounds.labels) is not None and len(fresh.truth):
            kept = fresh.time >= min(
                np.sort(fresh.time)[-_NEWEST:][0], grounds.end - grounds.duration
            )
            outputs = aligned(fresh.classifiers, fresh.cells, own, NO_OUTPUT)
            labels, weights = np.column_stack([fresh.truth, outputs])[kept], fresh.weights[kept]
            seen += has_output(outputs[kept]).sum(axis=0)
        if not (known := (seen >= _FEWEST) & (problem.table.answered > 0)).any():
            needed = f"a reference or an audit with {_FEWEST} true labels for a classifier"
            raise Refusal("insufficient_data", f"calibrated needs {needed}, under the same name")
        return cls(names, reference, labels, weights, known)

    @property
    def basis(self) -> tuple[Basis, ...]:
        reference: tuple[Basis, ...] = ("reference",) if self.reference else ()
        return (*reference, "labels") if len(self.labels) else reference

    def doubts(self, window: Table) -> Iterator[Notice]:
        if (lacking := ~self.known & (window.answered > 0)).any():
            yield Notice("incomplete_reference", _LACKING, tuple(compress(self.names[1:], lacking)))
        if self.reference is None or len(self.labels):
            return
        now, then = Gaps.of(window), Gaps.of(self.reference).select(window.classifiers)
        met = (np.minimum(now.overlap, then.overlap) >= _FEWEST) & ~np.eye(len(now.rms), dtype=bool)
        least = np.maximum(_NOTABLE * then.rms, _CLEARLY * np.hypot(now.stderr, then.stderr))
        moved = met & (np.abs(now.rms - then.rms) > least)
        if (unlike := 2 * moved.sum(axis=1) > met.sum(axis=1)).any():
            yield Notice("unlike_reference", _UNLIKE, tuple(compress(self.names[1:], unlike)))
