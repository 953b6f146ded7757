"""Reads free answers."""

from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from streamacc._config.domain import DomainSettings
from streamacc._config.spelling import SILENCE, canonical_answer
from streamacc._kinds.reader import CellReader
from streamacc._summaries.cells import NO_OUTPUT
from streamacc._summaries.wide import answer_cell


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
