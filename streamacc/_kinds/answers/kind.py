"""`kind: answers`."""

from collections.abc import Sequence

import numpy as np

from streamacc._config.domain import DomainSettings
from streamacc._kinds.answers import agreement, calibrated
from streamacc._kinds.answers.doubts import mismatches
from streamacc._kinds.answers.reader import AnswerReader
from streamacc._kinds.kind import Kind, Written
from streamacc._methods import majority
from streamacc._methods.contract import Method, Options, Problem
from streamacc._methods.screening import Screening, screen_gaps
from streamacc._summaries.cells import Cells, labels_of
from streamacc._summaries.wide import partitions

_METHODS = {
    "auto": Method(agreement.solve),
    "majority": Method(majority.solve),
    "calibrated": Method(calibrated.solve, uses_evidence=True),
}


class Answers(Kind):
    reader = AnswerReader
    cell = np.dtype("Q")
    verbatim = True
    qualifier = "unshared"
    caveat = (
        "By agreement alone, this is only the error that is not shared: systems that give the same "
        "wrong answer look right. True errors may be higher, and in another order."
    )

    def patterns(self, classifiers: Sequence[str], cells: Cells) -> Cells:
        return partitions(classifiers, cells)

    def written(
        self, settings: DomainSettings, classifiers: Sequence[str], cells: Cells
    ) -> Written:
        (blocks,) = labels_of(partitions(classifiers, cells[None]))
        return [f"answer {block + 1}" if block >= 0 else None for block in blocks]

    def method(self, name: str) -> Method | None:
        return _METHODS.get(name)

    def screen(self, problem: Problem, options: Options) -> Screening:
        return screen_gaps(problem, options, mismatches(problem))
