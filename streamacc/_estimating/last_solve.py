"""A domain's last solve, which stands for as long as its evidence is the same."""

from collections.abc import Sequence

from streamacc._estimating.assess import Assessment
from streamacc._methods.contract import Solution
from streamacc._methods.evidence import Evidence
from streamacc._summaries.table import Table

_MOST_AGEING = 0.05  # of the labels, in windows


class LastSolve:
    __slots__ = ("_evidence", "_table", "assessments", "solutions")

    def __init__(self) -> None:
        self.assessments: Sequence[Assessment] = ()
        self.solutions: dict[str, Solution] = {}  # the last that each method found, to start from
        self._table: Table | None = None
        self._evidence = Evidence()

    def replace(self, table: Table, evidence: Evidence, assessments: Sequence[Assessment]) -> None:
        self._table, self._evidence, self.assessments = table, evidence, assessments
        self.solutions |= {a.estimate.method: a.solution for a in assessments if a.solution}

    def stands(self, table: Table, evidence: Evidence) -> bool:
        before = self._evidence
        if table is not self._table or evidence.labels is not before.labels:
            return False
        aged = evidence.labels and evidence.end - before.end > _MOST_AGEING * evidence.duration
        return evidence.degraded == before.degraded and not aged
