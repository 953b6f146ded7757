"""`kind: answers`: how free answers are read, and when they cannot be compared."""

from collections.abc import Sequence
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from streamacc._config.domain import DomainSettings
from streamacc._config.spelling import SILENCE, canonical_answer
from streamacc._kinds.answers import agreement, calibrated
from streamacc._kinds.kind import CellReader, Kind, Readable
from streamacc._methods import majority
from streamacc._methods.checks import Screening, screen_gaps
from streamacc._methods.contract import Method, Options, Problem
from streamacc._methods.likeness import naming
from streamacc._summaries.cells import NO_OUTPUT, PROSE_BIN, Cells, bins_of, labels_of
from streamacc._summaries.wide import PROSE_LENGTH, answer_cell, partitions

_TOLERABLE_PROSE = 0.05  # of a classifier's answers
_SELDOM = 0.02  # a rate of agreement

_PROSE = (
    f"Many answers are over {PROSE_LENGTH} characters long. Prose will never match, and so counts "
    "as wrong; send only the final answer."
)
_UNMATCHED = (
    "These almost never give the same answer as another, and so count as wrong. Check that all "
    "send only the final answer, in one form; for measurements, use `kind: values`."
)

_METHODS = {
    "auto": Method(agreement.solve),
    "majority": Method(majority.solve),
    "calibrated": Method(calibrated.solve, uses_evidence=True),
}


class AnswerReader(CellReader):
    """It remembers no answer, so memory does not follow the vocabulary."""

    expected = "the right answer, as one text or number"

    def __init__(self, settings: DomainSettings, classifier: str) -> None:
        super().__init__(classifier)
        self._silence = SILENCE.union(map(canonical_answer, settings.abstain))
        self[None] = NO_OUTPUT

    def __missing__(self, value: Any) -> int:
        if not isinstance(value, str | Real | Decimal | np.bool_):
            raise self._rejection(value, "an answer is one text or number")
        answer = canonical_answer(value)
        return NO_OUTPUT if answer in self._silence else answer_cell(answer)


class Answers(Kind):
    reader = AnswerReader
    cell = np.dtype("Q")
    patterns = staticmethod(partitions)
    method = _METHODS.get
    verbatim = True
    qualifier = "unshared"
    caveat = (
        "By agreement alone, this is only the error that is not shared: systems that give the same "
        "wrong answer look right. True errors may be higher, and in another order."
    )

    def written(self, _: DomainSettings, classifiers: Sequence[str], cells: Cells) -> Readable:
        (blocks,) = labels_of(partitions(classifiers, cells[None]))
        return [f"answer {block + 1}" if block >= 0 else None for block in blocks]

    def screen(self, problem: Problem, options: Options) -> Screening:
        """Warns of answers that cannot be expected to equal the others, even if right."""
        table, names, pairs = problem.table, problem.table.classifiers, problem.pairs
        long = table.counts @ (bins_of(table.cells) == PROSE_BIN)
        prose = long > _TOLERABLE_PROSE * table.answered
        met = (pairs.overlap > 0) & ~np.eye(len(names), dtype=bool)
        alone = met.any(axis=1) & ~(met & (pairs.rates >= _SELDOM)).any(axis=1) & ~prose
        warnings = naming("long_answers", _PROSE, names, prose)
        warnings += naming("unmatched_answers", _UNMATCHED, names, alone)
        return screen_gaps(problem, options, warnings)
