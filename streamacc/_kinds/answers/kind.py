"""`kind: answers`: how free answers are read, and when they cannot be compared."""

from collections.abc import Iterable, Sequence
from decimal import Decimal
from numbers import Real
from typing import Any, cast

import numpy as np

from streamacc._config.domain import DomainSettings
from streamacc._config.spelling import SILENCE, canonical_answer
from streamacc._deferred import deferred
from streamacc._kinds.answers import truths
from streamacc._kinds.answers.habits import Habits
from streamacc._kinds.kind import CellReader, Kind, Readable
from streamacc._methods.checks import Screening, screen_gaps
from streamacc._methods.contract import Method, Options, Problem
from streamacc._methods.likeness import naming
from streamacc._records.batch import TRUTH
from streamacc._results import Notice
from streamacc._summaries.cells import (
    ALSO_RIGHT_BIN,
    NO_OUTPUT,
    PROSE_BIN,
    Bools,
    Cells,
    Floats,
    Ints,
    bins_of,
    labels_of,
    without_bins,
)
from streamacc._summaries.table import Table
from streamacc._summaries.wide import (
    ALSO_RIGHT,
    PROSE_LENGTH,
    Label,
    answer_cell,
    is_right,
    partitions,
)

_TOLERABLE_PROSE = 0.05  # of a classifier's answers
_SELDOM = 0.02  # a rate of agreement
_MOST_TEXTS, _LONGEST_TEXT = 20_000, 500  # that a reader holds for `Habits`

_PROSE = (
    f"Many answers are over {PROSE_LENGTH} characters long. Prose will never match, and so counts "
    "as wrong; send only the final answer."
)
_UNMATCHED = (
    "These almost never give the same answer as another, and so count as wrong. Check that all "
    "send only the final answer, in one form; for measurements, use `kind: values`."
)

_METHODS = {
    "auto": Method(deferred("streamacc._kinds.answers.agreement:solve")),
    "majority": Method(deferred("streamacc._methods.majority:solve")),
    "calibrated": Method(
        solve_batch=deferred("streamacc._kinds.answers.calibrated:solve"), uses_evidence=True
    ),
}


class AnswerReader(CellReader):
    """It holds an answer only until that is counted, so memory does not follow the vocabulary."""

    expected = (
        "the right answer, as one text or number or a list of them "
        "(in a spreadsheet, format its cell as text)"
    )

    def __init__(self, settings: DomainSettings, classifier: str) -> None:
        super().__init__(classifier)
        self._silence = SILENCE.union(map(canonical_answer, settings.abstain))
        self._of_truth = classifier == TRUTH
        self[None] = NO_OUTPUT

    def __missing__(self, value: Any) -> int:
        if not self._of_truth:
            return self._cell(value)
        if isinstance(value, list | tuple | np.ndarray):
            answers = list(value)
            value = str(list(map(str, answers))) if answers else ""
        elif truths.LOST.fullmatch(text := str(value).strip()):
            raise self._rejection(value, "a spreadsheet has rewritten it; type it after a '")
        else:
            answers = truths.listed(text) or list(truths.before_a_spreadsheet(text))
        also = set(map(self._cell, answers)) - {NO_OUTPUT}
        if (cell := self._cell(value)) != NO_OUTPUT and also:
            self.several[cell] = Label(cell, also)
        return cell

    def _cell(self, value: Any) -> int:
        if not isinstance(value, str | Real | Decimal | np.bool_):
            raise self._rejection(value, "an answer is one text or number")
        if (answer := canonical_answer(value)) in self._silence:
            return NO_OUTPUT
        cell = answer_cell(answer)
        if len(self.texts) < _MOST_TEXTS:
            self.texts[cell] = str(value)[-_LONGEST_TEXT:].strip().casefold()
        return cell


class Answers(Kind):
    reader = AnswerReader
    cell = np.dtype("Q")
    patterns = staticmethod(partitions)
    method = _METHODS.get
    vetted = staticmethod(truths.vetted)
    watch = Habits
    verbatim = True
    qualifier = "unshared"
    caveat = (
        "By agreement alone, this is only the error that is not shared: systems that give the same "
        "wrong answer look right. True errors may be higher, and in another order."
    )

    def accepting(self, cells: Cells, labels: Iterable[int]) -> Cells:
        """Where a system gives the label as it is written, that is the one right answer."""
        cells = cells & ~ALSO_RIGHT
        for row, label in zip(cells, labels, strict=True):
            if isinstance(label, Label) and label not in (given := row.tolist()):
                row[[cell in label.also for cell in given]] |= ALSO_RIGHT
        return cells

    def wrong(self, cells: Cells, truth: Cells) -> Bools:
        return ~is_right(cells, truth)

    def count_runs(
        self, classifiers: Sequence[str], cells: Cells, sizes: Sequence[int], weights: Floats | None
    ) -> list[Table]:
        patterns = partitions(classifiers, cells)
        if TRUTH in classifiers:
            patterns = np.where(
                cells & ALSO_RIGHT, without_bins(patterns) + ALSO_RIGHT_BIN, patterns
            )
        return Table.of_runs(classifiers, patterns, sizes, cast(Ints, weights))

    def written(self, _: DomainSettings, classifiers: Sequence[str], cells: Cells) -> Readable:
        (blocks,) = labels_of(partitions(classifiers, cells[None]))
        return [f"answer {block + 1}" if block >= 0 else None for block in blocks]

    def screen(self, problems: Sequence[Problem], options: Options) -> list[Screening]:
        return screen_gaps(problems, options, _unmatchable)


def _unmatchable(problem: Problem) -> tuple[Notice, ...]:
    """Warns of answers that cannot be expected to equal the others, even if right."""
    table, names, pairs = problem.table, problem.table.classifiers, problem.pairs
    long = table.counts @ (bins_of(table.cells) == PROSE_BIN)
    prose = long > _TOLERABLE_PROSE * table.answered
    met = (pairs.overlap > 0) & ~np.eye(len(names), dtype=bool)
    alone = met.any(axis=1) & ~(met & (pairs.rates >= _SELDOM)).any(axis=1) & ~prose
    warnings = naming("long_answers", _PROSE, names, prose)
    return warnings + naming("unmatched_answers", _UNMATCHED, names, alone)
