"""A domain's sliding window: the latest value of each of its parts, summed by pane."""

import logging
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from streamacc._config.config import Config
from streamacc._config.fingerprint import Fingerprint
from streamacc._estimating.completeness import incomplete
from streamacc._estimating.panes import HeldPart, Pane, SlidingSum, unbinned, with_part
from streamacc._kinds.tally import BINS_GIVEN_UP
from streamacc._methods.misreadings import seldom_meeting
from streamacc._records.shapes import NOT_EXCLUSIVE
from streamacc._results import Notice, Rejected
from streamacc._summaries.key import TableKey
from streamacc._summaries.small import AnyTable
from streamacc._summaries.table import Table
from streamacc._wire.counts import Part
from streamacc._wire.framing import shared

log = logging.getLogger(__name__)

# Panes repeat each other's patterns, so more are held than are distinct; but not without limit.
_HELD_PER_DISTINCT = 20
_NOTABLE = 0.001  # a rejected share, below which no figure can be a tenth of a point off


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
        self._most_patterns = config.limits.patterns
        self._fingerprint = Fingerprint.of_panes(config, key)
        self._panes: dict[int, Pane] = {}
        self._rejected: dict[tuple[int, str, int], dict[str, tuple[int, int]]] = {}  # by pane first
        self._min_examples = config.estimation.min_examples
        self._sliding = SlidingSum(settings.max_binned)
        self._added = 0  # patterns, since the limit on them was last checked
        self._floor = -math.inf  # panes before this one were given up to the limit
        self._hard_until = -math.inf  # and so were the bins, until this one leaves
        self._foreign_until = self._closed_early_until = self._written = -math.inf
        self._closed_alone_until = self._not_exclusive_until = -math.inf
        self._of_answers: dict[tuple[str, ...], tuple[float, Notice]] = {}  # until a pane leaves

    @property
    def cells(self) -> int:
        return sum(part.held.cells.size for part in self._parts()) + len(self._rejected)

    def add(self, part: Part, now: float) -> None:
        if not self._fingerprint.accepts(part.panes_hash, part.hash_parts):
            if not part.rejected:
                self._foreign_until = max(self._foreign_until, part.end)
            return
        oldest = self._settings.oldest_pane(now)
        if part.pane < oldest or part.pane < self._floor:
            return
        if part.rejected:
            self._rejected[part.pane, shared(part.run), part.number] = part.rejected
            return
        kept = part.table.table().hard() if self._hard_until >= oldest else part.table.compact()
        held = HeldPart(shared(part.run), part.number, kept, part.sealed)
        self._panes[shared(part.pane)] = with_part(self._panes.get(part.pane), held)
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
        self._added += len(kept)
        if self._added > self._most_patterns:
            self._fit()

    def view(self, now: float, latest: float) -> WindowView:
        """The window at `now`, leaving out panes that start after `latest`."""
        oldest = self._settings.oldest_pane(now)
        self._drop_before(oldest)
        while True:
            numbers = sorted(self._panes)
            while numbers and numbers[-1] * self._size > latest:
                numbers.pop()
            numbers = self._newest(numbers)
            if len(table := self._sum(numbers)) <= self._most_patterns:
                break
            self._cut_down(numbers, len(table))
        trimmed = self._settings.examples is not None and table.examples >= self._settings.examples
        first = numbers[0] if trimmed and numbers else max(oldest, self._floor)
        start = first * self._size
        end = (numbers[-1] + 1) * self._size if numbers else now
        warnings, rejected = (
            self._warnings(table, start, oldest),
            self._rejected_since(first, table),
        )
        if rejected and rejected.share >= _NOTABLE:
            warnings = (_rejection_warning(rejected), *warnings)
        self._of_answers = {k: held for k, held in self._of_answers.items() if held[0] > start}
        of_answers = tuple(notice for _, notice in self._of_answers.values())
        return WindowView(table, min(start, now), min(end, now), warnings, rejected, of_answers)

    def finished_panes(self, until: float, now: float) -> list[tuple[float, float, AnyTable]]:
        """The start, end and counts of the panes that records have stopped arriving for."""
        size, last = self._size, self._settings.pane_at(until)
        # Records may come well after their own time, so the clock alone does not finish a pane.
        if self._panes and now - self._written < min(size, 10):
            last = min(last, max(self._panes))
        numbers = sorted(number for number in self._panes if number < last)
        return [(n * size, (n + 1) * size, self._panes[n].held) for n in numbers]

    def _newest(self, numbers: list[int]) -> list[int]:
        wanted = self._settings.examples
        if wanted is None:
            return numbers
        first, wanted = len(numbers), max(wanted, 1)
        while first and wanted > 0:
            first -= 1
            wanted -= self._panes[numbers[first]].held.examples
        return numbers[first:]

    def _sum(self, numbers: list[int]) -> Table:
        return self._sliding.of(list(map(self._panes.__getitem__, numbers)))

    def _fit(self) -> None:
        """Hold to the limit between refreshes too, as when restoring."""
        self._added = 0
        while (held := sum(len(part.held) for part in self._parts())) > self._most_patterns:
            numbers = sorted(self._panes)
            patterns = max(len(self._sum(numbers)), held / _HELD_PER_DISTINCT)
            if patterns <= self._most_patterns:
                return
            self._cut_down(numbers, patterns)

    def _cut_down(self, numbers: list[int], patterns: float) -> None:
        """Give up the bins, or else the oldest of these panes. What is left stays exact."""
        log.warning("%r is over limits.patterns, so its window is cut down", self._name)
        if any(part.table.scorers for part in self._parts()):
            self._hard_until = max(self._panes)
            self._panes = {number: unbinned(pane) for number, pane in self._panes.items()}
        else:
            self._floor = numbers[int(len(numbers) * (1 - self._most_patterns / patterns) / 2)] + 1
            self._drop_before(self._floor)

    def _parts(self) -> Iterator[HeldPart]:
        return (part for pane in self._panes.values() for part in pane.parts)

    def _drop_before(self, oldest: float) -> None:
        if min(self._panes, default=oldest) < oldest:
            self._panes = {number: pane for number, pane in self._panes.items() if number >= oldest}
        self._rejected = {key: held for key, held in self._rejected.items() if key[0] >= oldest}

    def _rejected_since(self, first: float, table: Table) -> Rejected | None:
        """The share is of outputs, of which a rejected example has as many as a counted one."""
        if not self._rejected:
            return None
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

    def _warnings(self, table: Table, start: float, oldest: int) -> tuple[Notice, ...]:
        warnings = []
        if self._foreign_until > start:
            warnings.append(incomplete("counts made under another config are left out"))
        if self._floor > oldest:
            message = "Over limits.patterns, the window gave up its oldest panes."
            warnings.append(Notice("pattern_limit", message))
        elif self._hard_until >= oldest:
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
