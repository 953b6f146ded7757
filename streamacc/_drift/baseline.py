"""The trailing span that a window is compared with, as a few stored blocks of rows.

Finished panes are taken half a window at a time. A block waits until the window has left it
behind, so that a change is never compared with itself, and then joins an era. Eras expire whole.
"""

from typing import Generic

from streamacc._drift.schemes import B, Scheme
from streamacc._wire.entries import Entries

_ERAS = 4


class Baseline(Generic[B]):
    def __init__(self, span: float, scheme: Scheme[B]) -> None:
        self.waiting: Entries[B] = Entries("waiting", scheme.block)
        self.eras: Entries[B] = Entries("era", scheme.block)
        self._span = span
        self._scheme: Scheme[B] = scheme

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

    def _admit(self, block: B) -> None:
        number = max(self.eras.held, default=0)
        era = self.eras.held.get(number)
        if era is not None and block.start - era.start < self._span / _ERAS:
            self.eras.put(number, self._scheme.merged(era, block))
        else:
            self.eras.add(block)
        horizon = block.end - self._span
        self.eras.drop(*[n for n, era in self.eras.held.items() if era.end <= horizon])
