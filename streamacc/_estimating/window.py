"""A domain's sliding window: the latest value of each of its parts, summed by pane."""

import logging
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from operator import is_
from typing import NamedTuple

from streamacc._config.config import Config
from streamacc._config.fingerprint import Fingerprint
from streamacc._estimating.completeness import incomplete
from streamacc._kinds.tally import BINS_GIVEN_UP
from streamacc._methods.misreadings import seldom_meeting
from streamacc._records.shapes import NOT_EXCLUSIVE
from streamacc._results import Notice, Rejected
from streamacc._summaries.cells import NO_OUTPUT
from streamacc._summaries.key import TableKey
from streamacc._summaries.table import EMPTY, Table
from streamacc._wire.counts import Part
from streamacc._wire.framing import shared

log = logging.getLogger(__name__)

# Panes repeat each other's patterns, so more are held than are distinct; but not without limit.
_HELD_PER_DISTINCT = 20
_GROWING_PANES = 2  # the newest, which change between refreshes; the others' sum is kept
_MOST_SEALED = 4  # tables in a pane; merging each as it came would slow a restart
_NOTABLE = 0.001  # a rejected share, below which no figure can be a tenth of a point off


class _HeldPart(NamedTuple):
    run: str
    number: int
    table: Table
    sealed: bool

    def has_key_of(self, other: "_HeldPart") -> bool:
        return self.number == other.number and self.run == other.run


@dataclass(slots=True)
class _Pane:
    parts: tuple[_HeldPart, ...] = ()  # most have one, and a dict would double the pane's size
    summed: Table | None = None

    @property
    def table(self) -> Table:
        if self.summed is None:
            self.summed = Table.sum((part.table for part in self.parts), NO_OUTPUT)
        return self.summed

    def put(self, new: _HeldPart) -> None:
        if any(part.sealed and part.has_key_of(new) for part in self.parts):
            return
        others = (part for part in self.parts if not part.has_key_of(new))
        self.parts, self.summed = (*others, new), None
        if new.sealed:
            self._merge_sealed()

    def _merge_sealed(self) -> None:
        """So memory does not follow the traffic. Their keys stay, in case one is read again."""
        tables = [part.table for part in self.parts if part.sealed and part.table is not EMPTY]
        if len(tables) > _MOST_SEALED:
            *others, last = (p._replace(table=EMPTY) if p.sealed else p for p in self.parts)
            self.parts = *others, last._replace(table=Table.sum(tables, NO_OUTPUT))

    def drop_bins(self) -> None:
        self.parts = tuple(part._replace(table=part.table.hard()) for part in self.parts)
        self.summed = None


class _Sum(NamedTuple):
    panes: list[Table]
    table: Table

    def holds(self, panes: list[Table]) -> bool:
        return len(panes) == len(self.panes) and all(map(is_, panes, self.panes))


@dataclass(frozen=True, eq=False)
class WindowView:
    table: Table  # the same object for as long as the counts are the same
    start: float
    latest: float  # no example is newer
    warnings: tuple[Notice, ...]
    rejected: Rejected | None = None
    of_answers: tuple[Notice, ...] = ()  # warnings that bear on the solve


class PaneWindow:
    def __init__(self, config: Config, key: TableKey) -> None:
        settings = config.settings(key)
        self._name = key.name
        self._settings = settings.window
        self._size = settings.window.pane_seconds
        self._max_binned = settings.max_binned
        self._most_patterns = config.limits.patterns
        self._fingerprint = Fingerprint.of_panes(config, key)
        self._panes: dict[int, _Pane] = {}
        self._rejected: dict[tuple[int, str, int], dict[str, tuple[int, int]]] = {}  # by pane first
        self._min_examples = config.estimation.min_examples
        self._whole = self._older = _Sum([], EMPTY)
        self._added = 0  # patterns, since the limit on them was last checked
        self._floor = -math.inf  # panes before this one were given up to the limit
        self._hard_until = -math.inf  # and so were the bins, until this one leaves
        self._foreign_until = self._closed_early_until = self._written = -math.inf
        self._closed_alone_until = self._not_exclusive_until = -math.inf
        self._of_answers: dict[tuple[str, ...], tuple[float, Notice]] = {}  # until a pane leaves

    @property
    def cells(self) -> int:
        return sum(part.cells.size for part in self._parts()) + len(self._rejected)

    def add(self, part: Part, now: float) -> None:
        if not self._fingerprint.accepts(part.panes_hash, part.hash_parts):
            if not part.rejected:
                self._foreign_until = max(self._foreign_until, part.end)
            return
        if part.pane < max(self._floor, self._settings.oldest_pane(now)):
            return
        if part.rejected:
            self._rejected[part.pane, shared(part.run), part.number] = part.rejected
            return
        table = part.table.table()
        held = table.hard() if self._unbinned(now) else table
        pane = self._panes.setdefault(shared(part.pane), _Pane())
        pane.put(_HeldPart(shared(part.run), part.number, held, part.sealed))
        self._written = now
        if part.closed_early:
            self._closed_early_until = max(self._closed_early_until, part.end)
        if part.closed_alone:
            self._closed_alone_until = max(self._closed_alone_until, part.end)
        if part.not_exclusive:
            self._not_exclusive_until = max(self._not_exclusive_until, part.end)
        for notice in part.warnings:
            until, _ = self._of_answers.get(notice.classifiers, (part.end, notice))
            self._of_answers[notice.classifiers] = max(until, part.end), notice
        self._added += len(table)
        if self._added > self._most_patterns:
            self._fit()

    def view(self, now: float, latest: float) -> WindowView:
        """The window at `now`, leaving out panes that start after `latest`."""
        oldest = self._settings.oldest_pane(now)
        self._drop_before(oldest)
        while True:
            numbers = self._newest([n for n in sorted(self._panes) if n * self._size <= latest])
            if len(table := self._sum(numbers)) <= self._most_patterns:
                break
            self._cut_down(numbers, len(table))
        trimmed = self._settings.examples is not None and table.examples >= self._settings.examples
        first = numbers[0] if trimmed and numbers else max(oldest, self._floor)
        start = first * self._size
        end = (numbers[-1] + 1) * self._size if numbers else now
        warnings, rejected = self._warnings(table, start, now), self._rejected_since(first, table)
        if rejected and rejected.share >= _NOTABLE:
            warnings = (_rejection_warning(rejected), *warnings)
        self._of_answers = {k: held for k, held in self._of_answers.items() if held[0] > start}
        of_answers = tuple(notice for _, notice in self._of_answers.values())
        return WindowView(table, min(start, now), min(end, now), warnings, rejected, of_answers)

    def finished_panes(self, until: float, now: float) -> list[tuple[float, float, Table]]:
        """The start, end and counts of the panes that records have stopped arriving for."""
        size, last = self._size, self._settings.pane_at(until)
        # Records may come well after their own time, so the clock alone does not finish a pane.
        if self._panes and now - self._written < min(size, 10):
            last = min(last, max(self._panes))
        numbers = sorted(number for number in self._panes if number < last)
        return [(n * size, (n + 1) * size, self._panes[n].table) for n in numbers]

    def _newest(self, numbers: list[int]) -> list[int]:
        wanted = self._settings.examples
        if wanted is None:
            return numbers
        first, wanted = len(numbers), max(wanted, 1)
        while first and wanted > 0:
            first -= 1
            wanted -= self._panes[numbers[first]].table.examples
        return numbers[first:]

    def _sum(self, numbers: list[int]) -> Table:
        tables = [self._panes[number].table for number in numbers]
        if not self._whole.holds(tables):
            addends = _with_silence(tables)
            if addends is tables and len(tables) > 2 * _GROWING_PANES:
                older = tables[:-_GROWING_PANES]
                if not self._older.holds(older):
                    self._older = _Sum(older, Table.sum(older))
                addends = [self._older.table, *tables[-_GROWING_PANES:]]
            self._whole = _Sum(tables, Table.sum(addends).binned_up_to(self._max_binned))
        return self._whole.table

    def _fit(self) -> None:
        """Hold to the limit between refreshes too, as when restoring."""
        self._added = 0
        while (held := sum(map(len, self._parts()))) > self._most_patterns:
            numbers = sorted(self._panes)
            patterns = max(len(self._sum(numbers)), held / _HELD_PER_DISTINCT)
            if patterns <= self._most_patterns:
                return
            self._cut_down(numbers, patterns)

    def _cut_down(self, numbers: list[int], patterns: float) -> None:
        """Give up the bins, or else the oldest of these panes. What is left stays exact."""
        log.warning("%r is over limits.patterns, so its window is cut down", self._name)
        if any(part.scorers for part in self._parts()):
            self._hard_until = max(self._panes)
            for pane in self._panes.values():
                pane.drop_bins()
        else:
            self._floor = numbers[int(len(numbers) * (1 - self._most_patterns / patterns) / 2)] + 1
            self._drop_before(self._floor)

    def _parts(self) -> Iterator[Table]:
        return (part.table for pane in self._panes.values() for part in pane.parts)

    def _drop_before(self, oldest: float) -> None:
        for number in [number for number in self._panes if number < oldest]:
            del self._panes[number]
        self._rejected = {key: held for key, held in self._rejected.items() if key[0] >= oldest}

    def _rejected_since(self, first: float, table: Table) -> Rejected | None:
        """The share is of outputs, of which a rejected example has as many as a counted one."""
        examples, outputs = Counter[str](), Counter[str]()
        for (pane, _, _), held in self._rejected.items():
            for reason, (whole, alone) in held.items() if pane >= first else ():
                examples[reason] += whole
                outputs[reason] += alone
        if not (either := examples + outputs):
            return None
        # With no counts, it alone would give the domain a record, which a stray name must not get.
        if not len(table) and either.total() - either["too_many_domains"] < self._min_examples:
            return None
        counted = int(table.answered.sum())
        lost = outputs.total() + examples.total() * (counted / table.examples if counted else 1)
        share = lost / (lost + counted)
        return Rejected(share, dict(+examples) or None, dict(+outputs) or None)

    def _unbinned(self, now: float) -> bool:
        return self._hard_until >= self._settings.oldest_pane(now)

    def _warnings(self, table: Table, start: float, now: float) -> tuple[Notice, ...]:
        warnings = []
        if self._foreign_until > start:
            warnings.append(incomplete("counts made under another config are left out"))
        if self._floor > self._settings.oldest_pane(now):
            message = "Over limits.patterns, the window gave up its oldest panes."
            warnings.append(Notice("pattern_limit", message))
        elif self._unbinned(now):
            warnings.append(BINS_GIVEN_UP)
        if self._closed_early_until > start:
            message = "Over limits.pending_joins, examples were closed before all had answered."
            warnings.append(Notice("join_limit", message))
        if self._closed_alone_until > start and (seldom := seldom_meeting(table)):
            warnings.append(seldom)
        if self._not_exclusive_until > start:
            warnings.append(NOT_EXCLUSIVE)
        return tuple(warnings)


def _rejection_warning(rejected: Rejected) -> Notice:
    why = ", ".join(
        f"{count:,} {unit}{'s' * (count != 1)} as {reason}"
        for unit, counts in (("example", rejected.examples), ("output", rejected.outputs))
        for reason, count in sorted((counts or {}).items())
    )
    message = f"{rejected.share:.1%} of the input was rejected, and is in no figure: {why}."
    return Notice("rejected_records", message)


def _with_silence(panes: list[Table]) -> list[Table]:
    """Between a classifier's first pane and its last, a pane without it means that it was silent.

    Outside that span it was not deployed, and summing marks it so.
    """
    if len({pane.classifiers for pane in panes}) <= 1:
        return panes
    last = {name: index for index, pane in enumerate(panes) for name in pane.classifiers}
    deployed: set[str] = set()
    widened = []
    for index, pane in enumerate(panes):
        deployed = {name for name in deployed if last[name] >= index}.union(pane.classifiers)
        widened.append(pane.select(sorted(deployed), NO_OUTPUT))
    return widened
