"""A domain's last solve, and whether it still stands for the window.

If the shares of the patterns move from q to p among n examples, then by the Cauchy-Schwarz
inequality no smooth function of them moves by more than d standard errors, where
d² = n Σ (p − q)² / q. A typical one moves by d over the root of the number of patterns.
"""

from collections.abc import Sequence

import numpy as np

from streamacc._estimating.assess import Assessment
from streamacc._methods.contract import Solution
from streamacc._methods.evidence import Evidence
from streamacc._summaries.table import Table

_MOST_GROWTH = 0.05  # in the number of examples, on which standard errors and statuses depend
_MOST_AGEING = 0.05  # of the labels, in windows
_AT_REST = 3  # refreshes without new counts; a shorter lull is usual in a quiet domain


class LastSolve:
    __slots__ = ("_evidence", "_seen", "_still", "_table", "assessments", "solutions")

    def __init__(self) -> None:
        self.assessments: Sequence[Assessment] = ()
        self.solutions: dict[str, Solution] = {}  # the last that each method found, to start from
        self._table: Table | None = None
        self._seen: Table | None = None
        self._still = 0
        self._evidence = Evidence()

    def replace(self, table: Table, evidence: Evidence, assessments: Sequence[Assessment]) -> None:
        self._table = self._seen = table
        self._evidence, self.assessments = evidence, assessments
        self.solutions |= {a.estimate.method: a.solution for a in assessments if a.solution}

    def stands(self, table: Table, evidence: Evidence, sparing: bool) -> bool:
        """Ask once a refresh. If `sparing`, it also stands while counts move by less than noise.

        Counts that have come to rest are always solved exactly.
        """
        self._still, self._seen = self._still + 1 if table is self._seen else 0, table
        if self._table is None or evidence.labels is not self._evidence.labels:
            return False
        if evidence.degraded != self._evidence.degraded:
            return False
        if evidence.labels and evidence.end - self._evidence.end > _MOST_AGEING * evidence.duration:
            return False
        if table is self._table:
            return True
        solved = all(assessment.solution for assessment in self.assessments)
        moving = self._still < _AT_REST
        return sparing and moving and solved and _within_noise(self._table, table)


def _within_noise(before: Table, after: Table) -> bool:
    """Whether d is at most 1, and the same rows of a posterior serve both."""
    if after.segments or after.moments or before.classifiers != after.classifiers:
        return False
    if before.cells.tobytes() != after.cells.tobytes():
        return False
    growth = after.examples / before.examples
    moved = after.counts - growth * before.counts
    d_squared = float(np.square(moved) @ (1 / before.counts)) / growth
    return d_squared <= 1 and abs(growth - 1) <= _MOST_GROWTH
