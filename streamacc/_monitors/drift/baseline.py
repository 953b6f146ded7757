"""The trailing span that a window is compared with, as a few stored blocks of rows.

Finished panes are taken half a window at a time. A block waits until the window has left it
behind, so that a change is never compared with itself, and then joins an era. Eras expire whole.
"""

from streamacc._monitors.drift.blocks import merged
from streamacc._monitors.entries import Entries
from streamacc._wire.monitors import Block

_ERAS = 4


class Baseline:
    def __init__(self, span: float, classes: int) -> None:
        self.waiting = Entries("waiting", Block)
        self.eras = Entries("era", Block)
        self._span = span
        self._classes = classes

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
            self.eras.put(number, merged(era, block, self._classes))
        else:
            self.eras.add(block)
        horizon = block.end - self._span
        self.eras.drop(*[n for n, era in self.eras.held.items() if era.end <= horizon])
