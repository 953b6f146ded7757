"""All that sets one kind of question apart. Other code asks a kind, and never compares names."""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

from streamacc._config.domain import DomainSettings
from streamacc._kinds.tally import Tally
from streamacc._methods.checks import Screening
from streamacc._methods.contract import Method, Options, Problem
from streamacc._methods.posterior import chance_wrong, vote_shares
from streamacc._records.batch import Column, Examples
from streamacc._records.rejection import Rejection
from streamacc._results import Notice
from streamacc._summaries.cells import ABSENT, Bools, Cells, Floats, Ints, has_output, labels_of
from streamacc._summaries.table import Table

Readable: TypeAlias = Sequence[str | int | float | None]

_VOTES_SHARE = 0.05


class CellReader(dict[Hashable, int]):
    """`reader[value]` is the quick way, since known values never leave C.

    `read` takes any value, and `read_all` a column. What is not understood raises a Rejection.
    """

    expected: str  # what a true label is
    advice: str = ""  # follows that, for those who can change the config

    def __init__(self, classifier: str) -> None:
        super().__init__()
        self.not_exclusive = 0  # outputs whose scores by class did not sum to 1
        self.texts: dict[int, str] = {}  # of free answers, by cell, until a Watch has seen them
        self.several: dict[int, int] = {}  # true labels that accept other answers too, by cell
        self._whose = f'the output of "{classifier}"' if classifier else "the true label"

    def read(self, value: Any) -> int:
        return self[value] if isinstance(value, Hashable) else self.__missing__(value)

    def read_all(self, values: Column) -> Cells:
        return np.fromiter(map(self.read, values), np.uint64, len(values))

    def __missing__(self, value: Any) -> int:
        raise NotImplementedError

    def accepts(self, value: Any) -> bool:
        try:
            self.read(value)
        except Rejection:
            return False
        return True

    def label(self, value: Any) -> int | None:
        """A true label as audits keep it; -1 if it is blank, and None if it is no label."""
        if not self.accepts(value):
            return None
        cell = self.read(value)
        return self.several.get(cell, cell) if has_output(np.array(cell)) else -1

    def _rejection(self, value: object, way_out: str) -> Rejection:
        return Rejection("invalid_output", f"{self._whose} is not understood: {way_out}", value)


class Watch:
    """Looks at examples as they are counted, for what their counts will not show."""

    def add(self, examples: Examples, texts: Mapping[int, str]) -> None:
        pass

    def warnings(self) -> Iterable[Notice]:
        return ()


class Kind:
    reader: Callable[[DomainSettings, str], CellReader]  # of one classifier's outputs
    cell: np.dtype[np.unsignedinteger]  # as it is decoded
    stored: np.dtype[np.unsignedinteger] = np.dtype("<u8")  # which leaves out a score's step
    patterns: Callable[[Sequence[str], Cells], Cells]  # the rows of a table, for decoded cells
    written: Callable[[DomainSettings, Sequence[str], Cells], Readable]  # one example, for people
    method: Callable[[str], Method | None]
    screen: Callable[[Sequence[Problem], Options], list[Screening]]
    watch: type[Watch] = Watch
    most_classifiers: float = math.inf
    verbatim: bool = False  # whether a cell stays as written, with a spreadsheet's `%` and comma
    right_or_wrong: bool = True  # so that outputs agree or not, and mistakes can be listed
    # What a reader must know of a figure by agreement, and a word to put before its name.
    caveat: str
    qualifier: str = ""

    def truths(self, labels: Sequence[int]) -> NDArray[Any]:
        """True labels as an array. A mark for no label becomes a cell with no output."""
        return np.array([max(label, ABSENT) for label in labels], self.cell)

    def accepting(self, cells: Cells, labels: Iterable[int]) -> Cells:
        """The outputs, with a mark on those that their example's label accepts beside itself."""
        return cells

    def vetted(
        self, settings: DomainSettings, truth: Cells, cells: Cells, texts: Mapping[int, str]
    ) -> tuple[Bools, Notice | None]:
        """Which true labels can be used, and why not the others. All of them come here."""
        return np.ones(len(truth), bool), None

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

    def count(
        self, classifiers: Sequence[str], cells: Cells, weights: Floats | None = None
    ) -> Table:
        """Only a reference has weights, and so counts that are not whole."""
        return self.count_runs(classifiers, cells, [len(cells)], weights)[0]

    def count_runs(
        self, classifiers: Sequence[str], cells: Cells, sizes: Sequence[int], weights: Floats | None
    ) -> list[Table]:
        """A table for each run of so many examples."""
        patterns = self.patterns(classifiers, cells)
        return Table.of_runs(classifiers, patterns, sizes, cast(Ints, weights))

    def tally(self, max_binned: int, most_patterns: float = math.inf) -> Tally:
        return Tally(max_binned, most_patterns, self.count_runs)
