"""The kinds of question: how each one's outputs are decoded, and what they are counted into."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from streamacc._config.domain import DomainSettings
from streamacc._examples.open_outputs import AnswerReader, ValueReader
from streamacc._examples.outputs import OutputReader
from streamacc._examples.reader import CellReader
from streamacc._summaries import wide
from streamacc._summaries.cells import Cells, labels_of
from streamacc._summaries.moments import MOST_PREDICTORS
from streamacc._summaries.table import Table
from streamacc._summaries.tally import Count, Tally
from streamacc._wire.published import written_classes

_Written: TypeAlias = Sequence[str | int | float | None]


@dataclass(frozen=True)
class Kind:
    reader: Callable[[DomainSettings, str], CellReader]  # of one classifier's outputs
    cell: np.dtype[np.unsignedinteger]
    patterns: Callable[[Sequence[str], Cells], Cells]  # the rows of a table, for decoded cells
    count: Count
    written: Callable[[DomainSettings, Sequence[str], Cells], _Written]  # one example, for people
    most_classifiers: float = math.inf

    @property
    def stored(self) -> np.dtype[np.unsignedinteger]:
        return self.cell.newbyteorder("<")


def _class_names(settings: DomainSettings, _: Sequence[str], cells: Cells) -> _Written:
    names = (*written_classes(settings), None)  # so that -1 is no output
    return [names[label] for label in labels_of(cells)]


def _block_names(_: DomainSettings, classifiers: Sequence[str], cells: Cells) -> _Written:
    (blocks,) = labels_of(wide.partitions(classifiers, cells[None]))
    return [f"answer {block + 1}" if block >= 0 else None for block in blocks]


def _numbers(_: DomainSettings, classifiers: Sequence[str], cells: Cells) -> _Written:
    return [None if math.isnan(value) else value for value in wide.values_of(cells).tolist()]


KINDS = {
    "classes": Kind(OutputReader, np.dtype("H"), lambda _, cells: cells, Table.of, _class_names),
    "answers": Kind(AnswerReader, np.dtype("Q"), wide.partitions, wide.count_answers, _block_names),
    "values": Kind(
        ValueReader, np.dtype("Q"), wide.who_answered, wide.count_values, _numbers, MOST_PREDICTORS
    ),
}


def tally_for(settings: DomainSettings, most_patterns: float = math.inf) -> Tally:
    return Tally(settings.max_binned, most_patterns, KINDS[settings.kind].count)
