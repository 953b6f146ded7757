"""How far one more example would move a metric, as each class that it may be: its *influence*.

It is found by nudging the table that the metric reads, so a new metric needs nothing here. It is 0
where the metric is not defined, and a table whose figure is at a bound should be eased off it.
"""

from dataclasses import replace

import numpy as np

from streamacc._metrics import Confusion, Metric, Ranking, Ratings
from streamacc._summaries.cells import Floats, Ints

_NUDGE = 1e-7  # of the examples


class Slopes:
    """Of a metric of each classifier, as each count in a table of classes grows.

    A metric that is by class is taken for the class `label`, by default the positive one.
    """

    def __init__(self, metric: Metric, table: Confusion, label: int = 1) -> None:
        self._metric, self._table, self._label = metric, table, label
        self._figures = self._read(table)
        self._given, self._hit, self._support, self._example = (
            np.array([self._along(count, one) for one in np.eye(len(table.examples))]).T
            for count in ("given", "hits", "support", "examples")
        )
        self._output, self._wrong = self._along("outputs"), self._along("wrong")
        self._example += self._along("size")[:, None]
        if isinstance(table, Ratings):
            self._distance, self._square, total = map(self._along, ("distance", "squares", "total"))
            self._example += np.outer(total, table.values)

    def influence(self, column: int, said: Ints) -> Floats:
        """Of a classifier's outputs, which may be -1 for none: outputs × classes."""
        right = said[:, None] == np.arange(len(self._table.examples))
        answered = np.where(right, self._hit[column], self._wrong[column]) + self._support[column]
        answered += self._output[column] + self._given[column, said, None]
        if isinstance(self._table, Ratings):
            gap = self._table.values[said, None] - self._table.values
            answered += self._distance[column] * np.abs(gap) + self._square[column] * gap**2
        influence: Floats = self._example[column] + answered * (said >= 0)[:, None]
        return influence

    def _along(self, count: str, direction: Floats | float = 1.0) -> Floats:
        nudge = _NUDGE * self._table.size
        nudged = {count: getattr(self._table, count) + nudge * direction}
        return np.nan_to_num(self._read(replace(self._table, **nudged)) - self._figures) / nudge

    def _read(self, table: Confusion) -> Floats:
        figures = self._metric.of(table)
        judged = figures[..., self._label] if self._metric.by_class else figures
        return np.broadcast_to(judged, table.outputs.shape)


def ranking_influence(metric: Metric, outputs: Floats, positives: Floats) -> Floats:
    """Of one classifier's scores, from the highest down: scores × classes."""
    nudge = _NUDGE * outputs.sum()
    each = nudge * np.eye(len(outputs))
    nudged = [metric.of(Ranking(outputs + each, positives + each * truth)) for truth in (0, 1)]
    moves = np.column_stack(nudged) - metric.of(Ranking(outputs, positives))
    influence: Floats = np.nan_to_num(moves) / nudge
    return influence
