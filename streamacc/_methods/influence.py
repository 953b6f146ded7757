"""How far one more example would move a metric, as each class that it may be: its *influence*.

It is found by nudging the table that the metric reads, so a new metric needs nothing here. It is 0
where the metric is not defined, and a table whose figure is at a bound should be eased off it.
"""

from dataclasses import replace

import numpy as np

from streamacc._metrics import Confusion, Metric, Ranking, Ratings
from streamacc._summaries.cells import Floats, Ints

_NUDGE = 1e-7  # of the examples
_MOST_NUDGED = 100_000  # counts of one kind at once
_BY_CLASS = "given", "hits", "support", "examples"


class Slopes:
    """Of a metric of each classifier, as each count in a table of classes grows.

    A metric that is by class is taken for the class `label`, by default the positive one. Each
    classifier may have its own.
    """

    def __init__(self, metric: Metric, table: Confusion, label: int | Ints = 1) -> None:
        self._metric, self._table, self._label = metric, table, label
        totals = ["outputs", "wrong", "size"]
        totals += ["distance", "squares", "total"] if isinstance(table, Ratings) else []
        by_class = len(_BY_CLASS) * len(table.examples)
        nudge, counts = _NUDGE * (table.size or 1), by_class + len(totals)
        step = max(1, _MOST_NUDGED // table.hits.size)
        # The first table is not nudged, and each of the others in one count.
        nudges = (
            nudge * np.eye(min(step, counts + 1 - first), counts, first - 1)
            for first in range(0, counts + 1, step)
        )
        figures = np.concatenate([self._read(some, totals) for some in nudges])
        moves = figures[1:] - figures[0]
        slopes = np.where(np.isnan(moves), 0, moves) / nudge
        each = slopes[:by_class].reshape(len(_BY_CLASS), len(table.examples), -1).mT
        self._given, self._hit, self._support, example = each
        self._output, self._wrong, size, *rated = slopes[by_class:, :, None]
        self._example = example + size
        if isinstance(table, Ratings):
            self._distance, self._square, total = rated
            self._example += total * table.values

    def influence(self, column: int | Ints, said: Ints) -> Floats:
        """Of a classifier's outputs, which may be -1 for none: outputs × classes.

        Several columns are broadcast against the outputs.
        """
        right = said[:, None] == np.arange(len(self._table.examples))
        answered = np.where(right, self._hit[column], self._wrong[column]) + self._support[column]
        answered += self._output[column] + self._given[column, said, None]
        if isinstance(self._table, Ratings):
            gap = self._table.values[said, None] - self._table.values
            answered += self._distance[column] * np.abs(gap) + self._square[column] * gap**2
        influence: Floats = self._example[column] + answered * (said >= 0)[:, None]
        return influence

    def _read(self, nudges: Floats, totals: list[str]) -> Floats:
        """Nudged tables × classifiers. `nudges` has the counts by class, and then the totals."""
        table, classes, nudged = self._table, len(self._table.examples), {}
        for at, name in enumerate(_BY_CLASS):
            own, count = nudges[:, at * classes : (at + 1) * classes], getattr(table, name)
            nudged[name] = count + (own[:, None] if count.ndim > 1 else own)
        for name, own in zip(totals, nudges.T[-len(totals) :], strict=True):
            count = getattr(table, name)
            nudged[name] = count + (own[:, None] if np.ndim(count) else own)
        figures = self._metric.of(replace(table, **nudged))
        if not self._metric.of_classifier:
            figures = figures[:, None].repeat(len(table.outputs), axis=1)
        by_class = self._metric.by_class
        return figures[:, np.arange(len(table.outputs)), self._label] if by_class else figures


def ranking_influence(metric: Metric, outputs: Floats, positives: Floats) -> Floats:
    """Of one classifier's scores, from the highest down: scores × classes."""
    nudge = _NUDGE * (outputs.sum() or 1)
    each = nudge * np.eye(len(outputs))
    nudged = [metric.of(Ranking(outputs + each, positives + each * truth)) for truth in (0, 1)]
    moves = np.column_stack(nudged) - metric.of(Ranking(outputs, positives))
    influence: Floats = np.nan_to_num(moves) / nudge
    return influence
