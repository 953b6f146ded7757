"""Rows of a wide table that share an id: pieces or copies of one example, or else different ones.

Each row is first counted as an example. Only if ids repeat is the input read again, with those
rows joined, so that a file of distinct ids costs eight bytes a row.
"""

from array import array
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from streamacc._records.ids import Hashes
from streamacc._results import Notice
from streamacc._summaries.cells import Cells

_RETRIED = 0.1  # up to this share of repeated outputs, rows are pieces that fit together
_ALIKE = 0.5  # copies of an example differ less than this share of what two examples do


class SeenIds:
    def __init__(self) -> None:
        self._hashes: dict[str, array[int]] = defaultdict(lambda: array("Q"))

    def __contains__(self, domain: str) -> bool:
        return domain in self._hashes

    def add(self, domain: str, hashes: Hashes) -> None:
        self._hashes[domain].frombytes(hashes.tobytes())

    def repeated(self) -> dict[str, Hashes]:
        """Each domain's ids that came more than once, sorted. An empty id is none."""
        found = {}
        for domain in list(self._hashes):
            hashes = np.frombuffer(self._hashes.pop(domain), np.uint64)
            hashes.sort()
            again = hashes[1:][hashes[1:] == hashes[:-1]]
            if len(again := again[np.diff(again, prepend=np.uint64(0)) != 0]):
                found[domain] = again
        return found


@dataclass
class Repeats:
    """What became of the outputs that went through a domain's join."""

    outputs: int = 0
    again: int = 0  # of a classifier that had already answered for the id
    differing: int = 0  # from the first under their id
    by_chance: int = 0  # how many would differ from those under other ids

    def add(self, cells: Cells, first: Cells, again: int) -> None:
        self.outputs += len(cells)
        if again:
            self.again += again
            self.differing += int((cells != first).sum())
            self.by_chance += int((cells != first[::-1]).sum()) * again // len(cells)

    @property
    def of_different_examples(self) -> bool:
        """Whether outputs under one id are about as unlike as any two examples' are."""
        return self.again > _RETRIED * self.outputs and self.differing > _ALIKE * self.by_chance

    @property
    def warnings(self) -> tuple[Notice, ...]:
        message = f"{self.again:,} outputs repeat an id and a classifier; the first counts."
        return (Notice("repeated_ids", message),) if self.again else ()


NOT_OF_EXAMPLES = Notice(
    "repeated_ids",
    "Rows with the same id differ as much as any two, so each counts as an example. If each row "
    "is one output, name the columns that hold the classifier and the output.",
)
