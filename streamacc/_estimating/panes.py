"""What a window holds of each pane, and their sum.

An owner may hold a million panes, nearly all of one part, and sums each window at each refresh.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import is_
from typing import NamedTuple, TypeAlias

import msgspec
from msgspec.structs import replace

from streamacc._summaries.cells import NO_OUTPUT
from streamacc._summaries.small import AnyTable, in_full, summed
from streamacc._summaries.table import EMPTY, Table

_MOST_SEALED = 4  # tables in a pane; merging each as it came would slow a restart
_GROWING = 2  # the newest panes, which change between refreshes
_LEAVING = 8  # the oldest panes, which can go before the rest must be summed again


class HeldPart(msgspec.Struct, frozen=True, eq=False, gc=False):
    """The latest value of a part. It stands for its pane, if that has no other."""

    run: str
    number: int
    held: AnyTable
    sealed: bool

    @property
    def table(self) -> Table:
        return in_full(self.held)

    @property
    def parts(self) -> "tuple[HeldPart]":
        return (self,)


@dataclass(frozen=True, eq=False)
class _SeveralParts:
    parts: Sequence[HeldPart]

    @cached_property
    def held(self) -> Table:
        return Table.sum((part.table for part in self.parts), NO_OUTPUT)

    @property
    def table(self) -> Table:
        return self.held


Pane: TypeAlias = HeldPart | _SeveralParts


def with_part(pane: Pane | None, new: HeldPart) -> Pane:
    """A part takes the place of its earlier value, unless that was sealed."""
    if pane is None:
        return new
    others = []
    for part in pane.parts:
        if part.number != new.number or part.run != new.run:
            others.append(part)
        elif part.sealed:
            return pane
    return _pane_of(_merged([*others, new]) if new.sealed else [*others, new])


def unbinned(pane: Pane) -> Pane:
    return _pane_of([replace(part, held=part.table.hard()) for part in pane.parts])


def _pane_of(parts: Sequence[HeldPart]) -> Pane:
    return parts[0] if len(parts) == 1 else _SeveralParts(parts)


def _merged(parts: list[HeldPart]) -> list[HeldPart]:
    """So memory does not follow the traffic. Their keys stay, in case one is read again."""
    tables = [part.table for part in parts if part.sealed and part.held is not EMPTY]
    if len(tables) <= _MOST_SEALED:
        return parts
    *others, last = (replace(part, held=EMPTY) if part.sealed else part for part in parts)
    return [*others, replace(last, held=Table.sum(tables, NO_OUTPUT))]


class _Sum(NamedTuple):
    panes: list[Pane]
    table: Table

    def holds(self, panes: list[Pane]) -> bool:
        return len(panes) == len(self.panes) and all(map(is_, panes, self.panes))


_NOTHING = _Sum([], EMPTY)


class SlidingSum:
    """Sums a window's panes again and again, and keeps the sums that change least.

    Those are of all but the growing panes, and within that of the middle, which outlasts a slide.
    """

    __slots__ = ("_max_binned", "_middle", "_older", "_whole")

    def __init__(self, max_binned: int) -> None:
        self._max_binned = max_binned
        self._whole = self._older = self._middle = _NOTHING

    def of(self, panes: list[Pane]) -> Table:
        """Of panes in order. It is the same object for as long as they are the same."""
        if not self._whole.holds(panes):
            self._whole = _Sum(panes, self._sum_of_all(panes).binned_up_to(self._max_binned))
        return self._whole.table

    def _sum_of_all(self, panes: list[Pane]) -> Table:
        older, growing = panes[:-_GROWING], [pane.held for pane in panes[-_GROWING:]]
        if not self._older.holds(older):
            self._older = self._sum_of_older(older)
        if self._older.panes and _are_alike(addends := [self._older.table, *growing]):
            return summed(addends)
        return Table.sum(_with_silence([pane.table for pane in panes]))

    def _sum_of_older(self, panes: list[Pane]) -> _Sum:
        """Only panes with the same classifiers can be summed apart from the rest."""
        held, middle = [pane.held for pane in panes], self._middle
        if len(panes) <= _GROWING or not _are_alike(held):
            self._middle = _NOTHING
            return _NOTHING
        if self._older is _NOTHING:  # as at a restart, which the middle would only slow
            return _Sum(panes, summed(held))
        start = panes.index(middle.panes[0]) if middle.panes and middle.panes[0] in panes else 0
        end = start + len(middle.panes)
        if not (middle.panes and middle.holds(panes[start:end]) and len(panes) - end <= _LEAVING):
            start, end = min(_LEAVING, len(panes) - 1), len(panes)
            self._middle = middle = _Sum(panes[start:], summed(held[start:]))
        return _Sum(panes, summed([*held[:start], middle.table, *held[end:]]))


def _are_alike(tables: Iterable[AnyTable]) -> bool:
    return len({table.classifiers for table in tables}) <= 1


def _with_silence(panes: list[Table]) -> list[Table]:
    """Between a classifier's first pane and its last, a pane without it means that it was silent.

    Outside that span it was not deployed, and summing marks it so.
    """
    if _are_alike(panes):
        return panes
    last = {name: index for index, pane in enumerate(panes) for name in pane.classifiers}
    deployed: set[str] = set()
    widened = []
    for index, pane in enumerate(panes):
        deployed = {name for name in deployed if last[name] >= index}.union(pane.classifiers)
        widened.append(pane.select(sorted(deployed), NO_OUTPUT))
    return widened
