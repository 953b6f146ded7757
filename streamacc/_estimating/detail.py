"""What a report shows of a file that is too large to put in a record."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from streamacc._estimating.truth import Outcomes
from streamacc._methods.contract import Solution
from streamacc._summaries.agreement import pair_counts
from streamacc._summaries.cells import Floats, Ints
from streamacc._summaries.table import Table


@dataclass(frozen=True, eq=False)
class Detail:
    classes: Sequence[str]
    classifiers: Sequence[str]
    agreement: Floats  # of every pair; NaN for those that never met
    estimated_confusion: Mapping[str, Outcomes]

    @classmethod
    def of(cls, table: Table, classes: Sequence[str], solution: Solution | None) -> "Detail":
        hard = table.hard()
        pairs = pair_counts(hard.labels, hard.counts)
        agreement = np.where(pairs.overlap > 0, pairs.rates, np.nan)
        estimated = {}
        if solution and (solution.models_classes or solution.truths is not None):
            if (examples := solution.truths) is None:
                examples = table.counts[:, None] * solution.posterior
            columns = dict(zip(table.classifiers, table.labels.T, strict=True))
            estimated = {name: _confusion(columns[name], examples) for name in solution.classifiers}
        return cls(classes, table.classifiers, agreement, estimated)


def _confusion(outputs: Ints, examples: Floats) -> Outcomes:
    """From each pattern's output, and its examples by true class. Crumbs are left out."""
    return {
        (truth, output): count
        for output in np.unique(outputs[outputs >= 0]).tolist()
        for truth, count in enumerate(examples[outputs == output].sum(axis=0).tolist())
        if count >= 0.5
    }
