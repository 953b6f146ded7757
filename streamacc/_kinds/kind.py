"""All that sets one kind of question apart. Other code asks a kind, and never compares names."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from streamacc._config.domain import DomainSettings
from streamacc._kinds.reader import CellReader
from streamacc._kinds.tally import Tally
from streamacc._methods.contract import Method, Options, Problem
from streamacc._methods.posterior import chance_wrong, vote_shares
from streamacc._methods.screening import Screening
from streamacc._summaries.cells import ABSENT, Bools, Cells, Floats, labels_of
from streamacc._summaries.table import Table

Written: TypeAlias = Sequence[str | int | float | None]

_VOTES_SHARE = 0.05


class Kind(ABC):
    reader: Callable[[DomainSettings, str], CellReader]  # of one classifier's outputs
    cell: np.dtype[np.unsignedinteger]
    most_classifiers: float = math.inf
    verbatim: bool = False  # whether a cell stays as written, with a spreadsheet's `%` and comma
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

    def truths(self, labels: Sequence[int]) -> NDArray[Any]:
        """True labels as an array. A mark for no label becomes a cell with no output."""
        return np.array([max(label, ABSENT) for label in labels], self.cell)

    def wrong(self, cells: Cells, truth: NDArray[Any]) -> Bools:
        wrong: Bools = cells != truth[:, None]
        return wrong

    def uncertainty(
        self, classifiers: Sequence[str], cells: Cells, counts: Floats, posterior: Floats
    ) -> Floats:
        """How much a label of each row could say. Errors vary least when chances follow it.

        Votes temper the posterior, which is too sure of itself when classifiers are dependent.
        """
        labels = labels_of(self.patterns(classifiers, cells))
        influence = (labels >= 0) / np.maximum(counts @ (labels >= 0), 1)
        tempered = posterior + _VOTES_SHARE * (vote_shares(labels, posterior.shape[1]) - posterior)
        wrong = np.clip(chance_wrong(labels, tempered), 0, 1)
        spread: Floats = np.sqrt((wrong * (1 - wrong) * influence).sum(axis=1))
        return spread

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
