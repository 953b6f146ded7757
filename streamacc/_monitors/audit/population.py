"""What is known of all the examples, labelled or not: the totals that labels then correct.

Each classifier's outputs form three groups: all of them, those of class 1, and the others. Their
rates of wrong outputs give its error, its precision and its recall.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streamacc._estimators.posterior import chance_wrong
from streamacc._monitors.audit.inference import ratio
from streamacc._summaries.cells import ABSENT, Bools, Cells, Floats, Ints
from streamacc._summaries.table import aligned
from streamacc._wire.monitors import Sample

GROUPS = 3
ALL, POSITIVE, OTHER = range(GROUPS)
TOTALS = 4  # of a group: its size, its expected wrong outputs, and the variance of each


def groups_of(labels: Ints) -> list[Bools]:
    return [labels >= 0, labels == 1, (labels >= 0) & (labels != 1)]


def totals_of(
    labels: Ints, posterior: Floats, counts: Floats, strata: Ints | None = None
) -> Floats:
    """Classifiers × GROUPS × TOTALS. With `strata` the rows are a sample, so totals are noisy."""
    predicted = chance_wrong(labels, posterior)
    totals = np.zeros((labels.shape[1], GROUPS, TOTALS))
    for group, member in enumerate(groups_of(labels)):
        size, wrong = counts @ member, counts @ (member * predicted)
        totals[:, group, 0], totals[:, group, 1] = size, wrong
        if strata is not None:
            deviation = member * (predicted - ratio(wrong, size))
            totals[:, group, 2] = _sampling_variance(member.astype(np.float64), counts, strata)
            totals[:, group, 3] = _sampling_variance(deviation, counts, strata)
    return totals


def _sampling_variance(values: Floats, counts: Floats, strata: Ints) -> Floats:
    kept = np.bincount(strata)[strata]
    sums = np.zeros((strata.max(initial=0) + 1, values.shape[1]))
    np.add.at(sums, strata, values)
    scale = counts * (counts - 1) * kept / np.maximum(kept - 1, 1)
    variance: Floats = scale @ (values - sums[strata] / kept[:, None]) ** 2
    return variance


@dataclass(frozen=True, eq=False)
class Candidates:
    """The examples of a pane that can be asked about, from every instance that counted it."""

    classifiers: tuple[str, ...]
    ids: list[str]
    cells: Cells
    strata: Ints
    counts: Floats  # how many examples each stands for

    @classmethod
    def of(cls, samples: Sequence[Sample]) -> "Candidates":
        """Join one or more samples, each of which keeps its own strata."""
        names = tuple(sorted({name for sample in samples for name in sample.classifiers}))
        blocks, numbers, totals = [], [], list[int]()
        for sample in samples:
            shape = len(sample.ids), len(sample.classifiers)
            cells = np.frombuffer(sample.cells, "<u2").reshape(shape)
            blocks.append(aligned(sample.classifiers, cells, names, ABSENT))
            numbers.append(np.frombuffer(sample.strata, np.uint8).astype(np.int64) + len(totals))
            totals += sample.totals
        strata = np.concatenate(numbers)
        counts = np.array(totals, np.float64)[strata] / np.bincount(strata)[strata]
        ids = [id_ for sample in samples for id_ in sample.ids]
        return cls(names, ids, np.concatenate(blocks), strata, counts)
