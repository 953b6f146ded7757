"""What a report shows of a file that is too large to put in a record."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from streamacc._methods.confusion import confusion
from streamacc._methods.contract import Solution
from streamacc._metrics import METRICS, Scale
from streamacc._summaries.agreement import pair_counts
from streamacc._summaries.cells import Floats, Ints
from streamacc._summaries.table import Table

Outcomes: TypeAlias = Mapping[tuple[int, int], float]  # examples, by true class and by output


@dataclass(frozen=True, eq=False)
class Detail:
    classes: Sequence[str]
    classifiers: Sequence[str]
    agreement: Floats  # of every pair; NaN for those that never met
    true_confusion: Mapping[str, Outcomes]
    estimated_confusion: Mapping[str, Outcomes]
    scale: Scale = Scale()

    @cached_property
    def true_metrics(self) -> dict[str, dict[str, object]]:
        """For each classifier, by the names of a record's fields."""
        return {
            name: _metrics(each, self.classes, self.scale)
            for name, each in self.true_confusion.items()
        }

    @classmethod
    def of(
        cls,
        table: Table,
        classes: Sequence[str],
        solution: Solution | None,
        labelled: Table | None,
        scale: Scale,
    ) -> "Detail":
        """`labelled` has the true labels as its first column."""
        pairs = pair_counts(table.hard())
        agreement = np.where(pairs.overlap > 0, pairs.rates, np.nan)
        true, estimated = {}, {}
        if labelled is not None:
            true = _true_confusion(labelled, len(classes))
        elif solution and (solution.models_classes or solution.truths is not None):
            if (examples := solution.truths) is None:
                examples = table.counts[:, None] * solution.posterior
            columns = dict(zip(table.classifiers, table.labels.T, strict=True))
            estimated = {name: _confusion(columns[name], examples) for name in solution.classifiers}
        return cls(classes, table.classifiers, agreement, true, estimated, scale)


def _true_confusion(labelled: Table, classes: int) -> dict[str, Outcomes]:
    """A true label of a class that no classifier gave is numbered `classes`."""
    truth, *columns = labelled.labels.T
    found: dict[str, Outcomes] = {}
    for name, outputs in zip(labelled.classifiers[1:], columns, strict=True):
        judged = (truth >= 0) & (outputs >= 0)
        pairs = np.minimum(truth[judged], classes).astype(int) * classes + outputs[judged]
        counts = np.bincount(pairs, labelled.counts[judged])
        found[name] = {divmod(int(n), classes): float(counts[n]) for n in np.flatnonzero(counts)}
    return found


def _metrics(outcomes: Outcomes, classes: Sequence[str], scale: Scale) -> dict[str, object]:
    truth, outputs = np.array(list(outcomes), np.int64).reshape(-1, 2).T
    truths = np.zeros((len(truth), max(len(classes), truth.max(initial=0) + 1)))
    truths[np.arange(len(truth)), truth] = list(outcomes.values())
    # A class that no classifier gave has no cost, and no place in an order.
    table = confusion(
        outputs[:, None], truths, Scale() if truths[:, len(classes) :].any() else scale
    )
    values: dict[str, object] = {}
    for metric in (m for m in METRICS if m.of_classifier and isinstance(table, m.reads)):
        (found,) = metric.of(table)
        known = np.where(np.isnan(found), np.array(None), found).tolist()
        values[metric.name] = dict(zip(classes, known, strict=False)) if metric.by_class else known
    return values


def _confusion(outputs: Ints, examples: Floats) -> Outcomes:
    """From each pattern's output, and its examples by true class. Crumbs are left out."""
    return {
        (truth, output): count
        for output in np.unique(outputs[outputs >= 0]).tolist()
        for truth, count in enumerate(examples[outputs == output].sum(axis=0).tolist())
        if count >= 0.5
    }
