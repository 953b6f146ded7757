"""All that sets one kind of question apart. Other code asks a kind, and never compares names."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from streamacc._config.domain import DomainSettings
from streamacc._kinds.reader import CellReader
from streamacc._methods.contract import Method, Options, Problem
from streamacc._methods.screening import Screening
from streamacc._summaries.cells import Cells
from streamacc._summaries.table import Table
from streamacc._summaries.tally import Tally

Written: TypeAlias = Sequence[str | int | float | None]


class Kind(ABC):
    reader: Callable[[DomainSettings, str], CellReader]  # of one classifier's outputs
    cell: np.dtype[np.unsignedinteger]
    most_classifiers: float = math.inf
    right_or_wrong: bool = True  # so that outputs agree or not, and mistakes can be listed
    # What a reader must know of a figure by agreement, and a word to put before its name.
    caveat: str
    qualifier: str = ""

    @property
    def stored(self) -> np.dtype[np.unsignedinteger]:
        return self.cell.newbyteorder("<")

    @abstractmethod
    def patterns(self, classifiers: Sequence[str], cells: Cells) -> Cells:
        """The rows of a table, for decoded cells."""

    def count(self, classifiers: Sequence[str], cells: Cells) -> Table:
        return Table.of(classifiers, self.patterns(classifiers, cells))

    def tally(self, max_binned: int, most_patterns: float = math.inf) -> Tally:
        return Tally(max_binned, most_patterns, self.count)

    @abstractmethod
    def written(
        self, settings: DomainSettings, classifiers: Sequence[str], cells: Cells
    ) -> Written:
        """One example's outputs, for people."""

    @abstractmethod
    def method(self, name: str) -> Method | None: ...

    @abstractmethod
    def screen(self, problem: Problem, options: Options) -> Screening: ...
