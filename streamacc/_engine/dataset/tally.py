"""One domain's running count of patterns, and of mistakes where the truth is known."""

from collections import Counter

import numpy as np

from streamacc._errors import InputError
from streamacc._summaries.cells import NO_OUTPUT, Cells, has_output, labels_of, without_bins
from streamacc._summaries.table import EMPTY, Table


class Tally:
    """Rows wait to be counted many at a time, since merging tables has a fixed cost."""

    def __init__(self, name: str, max_binned: int, most_patterns: int) -> None:
        self.crowded = False  # whether the bins went to make room
        self._name = name
        self._max_binned = max_binned
        self._most_patterns = most_patterns
        self._binned = True
        self._table = EMPTY
        self._waiting: dict[tuple[str, ...], list[Cells]] = {}
        self._judged: Counter[str] = Counter()
        self._wrong: Counter[str] = Counter()

    def add(self, classifiers: tuple[str, ...], cells: Cells, truth: Cells | None = None) -> None:
        self._waiting.setdefault(classifiers, []).append(cells)
        if truth is not None:
            judged = has_output(cells) & has_output(truth)[:, None]
            wrong = judged & (labels_of(cells) != labels_of(truth)[:, None])
            self._judged.update(dict(zip(classifiers, judged.sum(axis=0).tolist(), strict=True)))
            self._wrong.update(dict(zip(classifiers, wrong.sum(axis=0).tolist(), strict=True)))

    def true_errors(self) -> dict[str, float]:
        return {name: self._wrong[name] / count for name, count in self._judged.items() if count}

    def table(self) -> Table:
        """Counts the rows that are waiting."""
        if not self._waiting:
            return self._table
        tables = [self._table]
        while self._waiting:
            classifiers, parts = self._waiting.popitem()
            cells = np.concatenate(parts)
            tables.append(Table.of(classifiers, cells if self._binned else without_bins(cells)))
        table = Table.sum(tables, NO_OUTPUT)
        if table.scorers > self._max_binned:
            table, self._binned = table.hard(), False
        if len(table) > self._most_patterns:
            table, self._binned, self.crowded = table.hard(), False, True
        if len(table) > self._most_patterns:
            raise InputError(
                f"{self._name} has more distinct patterns of outputs than limits.patterns, "
                f"{self._most_patterns:,}; raise that, or use fewer rows or classifiers"
            )
        self._table = table
        return table
