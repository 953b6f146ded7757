"""Whether a reference of answers or of values still speaks for a window."""

from collections.abc import Iterator

import numpy as np

from streamacc._methods.contract import Problem
from streamacc._methods.evidence import FEWEST_LABELS
from streamacc._methods.likeness import naming
from streamacc._results import Notice
from streamacc._summaries.agreement import Gaps
from streamacc._summaries.cells import has_output

_CLEARLY = 4.0  # standard errors
_NOTABLE = 0.25  # a change in the RMS gap between two, as a share of it

_UNLIKE = (
    "These lie closer to the others, or further from them, than in the reference. The figures "
    "allow for that, but not for a change in the errors that all share; fresh labels would. If "
    "the reference was resampled, give it a `weight` column."
)
_LACKING = "There are no true labels for these, so they are judged by the others."


def reference_warnings(problem: Problem) -> Iterator[Notice]:
    window, reference, labels = problem.table, problem.evidence.reference, problem.labels
    if reference is None:
        return
    labelled = has_output(labels.cells).sum(axis=0) if labels else 0
    lacking = ~reference.knows(window) & (labelled < FEWEST_LABELS) & (window.answered > 0)
    yield from naming("incomplete_reference", _LACKING, window.classifiers, lacking)
    if labels or not len(reference.table):
        return
    now, then = Gaps.of(window), Gaps.of(reference.table).select(window.classifiers)
    met = np.minimum(now.overlap, then.overlap) >= FEWEST_LABELS
    np.fill_diagonal(met, False)
    least = np.maximum(_NOTABLE * then.rms, _CLEARLY * np.hypot(now.stderr, then.stderr))
    moved = met & (np.abs(now.rms - then.rms) > least)
    unlike = 2 * moved.sum(axis=1) > met.sum(axis=1)
    yield from naming("unlike_reference", _UNLIKE, window.classifiers, unlike)
