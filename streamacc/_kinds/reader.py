"""What reads one classifier's outputs into cells, whatever the kind of question."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from streamacc._records.batch import Column
from streamacc._records.rejection import Rejection
from streamacc._summaries.cells import Cells, has_output


class CellReader(dict[Hashable, int]):
    """`reader[value]` is the quick way, since known values never leave C.

    `read` takes any value, and `read_all` a column. What is not understood raises a Rejection.
    """

    expected: str  # what a true label is

    def __init__(self, classifier: str) -> None:
        super().__init__()
        self.not_exclusive = 0  # outputs whose scores by class did not sum to 1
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
        return cell if has_output(np.array(cell := self.read(value))) else -1

    def _rejection(self, value: object, way_out: str) -> Rejection:
        return Rejection("invalid_output", f"{self._whose} is not understood: {way_out}", value)
