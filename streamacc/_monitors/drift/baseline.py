"""The trailing span that a window is compared with, as a few stored blocks of rows.

Finished panes are taken half a window at a time. A block waits until the window has left it
behind, so that a change is never compared with itself, and then joins an era. Eras expire whole.
"""

import numpy as np

from streamacc._monitors.drift.patterns import WeightedPatterns
from streamacc._monitors.entries import Entries
from streamacc._wire.monitors import Block

_ERAS = 4
_MOST_ROWS = 4000
_BLOCK_BYTES = 300_000
_ROW_BYTES = 18  # beside its cells


class Baseline:
    def __init__(self, span: float) -> None:
        self.waiting = Entries("waiting", Block)
        self.eras = Entries("era", Block)
        self._span = span

    def rows(self) -> WeightedPatterns | None:
        eras = [_patterns_in(era) for _, era in self.eras.in_order()]
        return WeightedPatterns.sum(eras) if eras else None

    def began_after(self, time: float) -> bool:
        blocks = [*self.eras.held.values(), *self.waiting.held.values()]
        return bool(blocks) and all(block.start >= time for block in blocks)

    def advance(self, window_start: float) -> bool:
        """Admit the blocks that the window has left behind, and say whether there were any."""
        due = [(n, block) for n, block in self.waiting.in_order() if block.end <= window_start]
        for number, block in due:
            self.waiting.drop(number)
            self._admit(block)
        return bool(due)

    def discard_waiting(self) -> None:
        self.waiting.drop(*self.waiting.held)

    def forget(self) -> None:
        self.discard_waiting()
        self.eras.drop(*self.eras.held)

    def _admit(self, block: Block) -> None:
        number = max(self.eras.held, default=0)
        era = self.eras.held.get(number)
        if era is not None and block.start - era.start < self._span / _ERAS:
            merged = WeightedPatterns.sum([_patterns_in(era), _patterns_in(block)])
            self.eras.put(number, block_of(era.start, block.end, merged))
        else:
            self.eras.add(block)
        horizon = block.end - self._span
        self.eras.drop(*[n for n, era in self.eras.held.items() if era.end <= horizon])


def block_of(start: float, end: float, rows: WeightedPatterns) -> Block:
    fitting = _BLOCK_BYTES // (2 * len(rows.classifiers) + _ROW_BYTES)
    rows = rows.thinned(min(_MOST_ROWS, fitting), seed=hash((start, end, rows.examples)) % 2**64)
    return Block(
        start,
        end,
        rows.classifiers,
        rows.cells.astype("<u2").tobytes(),
        rows.truth.astype("<u2").tobytes(),
        rows.weight.astype("<f8").tobytes(),
        rows.variance.astype("<f8").tobytes(),
    )


def _patterns_in(block: Block) -> WeightedPatterns:
    return WeightedPatterns(
        block.classifiers,
        np.frombuffer(block.cells, "<u2").reshape(-1, len(block.classifiers)),
        np.frombuffer(block.truth, "<u2").astype(np.int64),
        np.frombuffer(block.weight, "<f8"),
        np.frombuffer(block.variance, "<f8"),
    )
