"""Compares a window with a baseline, in the best way that its classifiers allow.

Three or more separate classifiers can judge each other, and one of them can be named. Of fewer,
only the outputs are watched.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache

import numpy as np

from streamacc._config.domain import DomainSettings
from streamacc._drift.blocks import (
    WeightedPatterns,
    beyond_agreement,
    classes_of,
    patterns_in,
    reference_block,
    shares_in,
)
from streamacc._drift.judge import Case, Judge
from streamacc._drift.outputs import OutputWatch, summed
from streamacc._drift.verdict import FALSE_ALARMS, FEWEST_EXAMPLES, QUIET, DriftVerdict
from streamacc._drift.versions import Versions
from streamacc._methods.checks import SOURCES_NEEDED, screen
from streamacc._methods.contract import Options, Problem, Solution
from streamacc._metrics import Confusion, precision, recall
from streamacc._results import Change
from streamacc._special import chdtri
from streamacc._summaries.reference import Reference
from streamacc._summaries.table import Table
from streamacc._wire.monitors import PatternBlock

_TINY = 1e-12
_FEW_PATTERNS = 32  # with more, a test of them all could miss what the judge would find
_CLOSER_LOOKS = 0.05  # the share of unchanged windows that go on to the judge


class Comparison:
    """It serves for as long as the baseline and the window's `versions` stay the same.

    It keeps nothing of any window, so domains and threads may share one.
    """

    def __init__(
        self,
        blocks: Sequence[PatternBlock],
        versions: Versions,
        examples: float,
        settings: DomainSettings,
        false_alarms: float,
    ) -> None:
        self.versions = versions
        self._errors: dict[str, float] = {}  # in the baseline, where its classes are known
        self._baseline = blocks
        self._settings = settings
        self._false_alarms = false_alarms
        self._panels: list[_Panel] = []
        self._basis = tuple(set.intersection(*({*block.basis} for block in blocks)))
        rows, *later = map(patterns_in, blocks)
        rows = WeightedPatterns.sum([rows, *later]) if later else rows
        if rows.examples < FEWEST_EXAMPLES:
            return
        for lineup in self.versions.lineups:
            # A classifier that joined is a witness only in a baseline from after it did.
            own = rows.inherited(lineup, self.versions)
            own = own.with_deployed(lineup, max(examples, FEWEST_EXAMPLES))
            self._errors |= own.errors()
            self._panels.append(_Panel(lineup, own, settings, false_alarms))

    def errors(self, window: Table, solution: Solution | None) -> dict[str, float]:
        """In the baseline. If it was learnt with less evidence, today's gives its classes anew."""
        if solution is None or beyond_agreement(solution).issubset(self._basis):
            return self._errors
        errors = dict(self._errors)
        for table in (panel.table for panel in self._panels if len(panel.table)):
            errors |= WeightedPatterns.of(table, classes_of(table, window, solution)).errors()
        return errors

    def verdict(self, window: Table, before: DriftVerdict) -> DriftVerdict | list[Case]:
        """Or the cases that will give it. `before` is the last verdict."""
        if self._panels and len(self._panels[0].lineup) >= SOURCES_NEEDED:  # all are as long
            hard = window.hard()
            if not before.alarming and self._panels[0].expected(hard):
                return QUIET
            if judges := [panel.judge for panel in self._panels if panel.judge]:
                rows = WeightedPatterns.of(hard)
                return [judge.case(rows, before) for judge in judges]
        return self._outputs.judge(window, before)

    def changes(
        self, verdict: DriftVerdict, window: Table, solution: Solution | None
    ) -> tuple[Change, ...]:
        """For each measure by class in which the culprit got worse, the class that moved most."""
        name, names = verdict.culprit or "", self._settings.class_names
        rows = next(panel.baseline for panel in self._panels if name in panel.lineup)
        said, column = rows.labels([name])[0], window.classifiers.index(name)
        hits, support, given = (
            np.bincount(of[among], rows.weight[among], len(names))
            for of, among in (
                (said, said == rows.truth),
                (rows.truth, said >= 0),
                (said, said >= 0),
            )
        )
        outputs = WeightedPatterns.of(window.hard()).output_counts([name], len(names))[0]
        pairs = {"positive_rate": (given / given.sum(), outputs / outputs.sum())}
        table = solution.measured.expected if solution and solution.measured else None
        if isinstance(table, Confusion):
            pairs["recall"] = hits / support.clip(_TINY), recall(table)[column]
            pairs["precision"] = hits / given.clip(_TINY), precision(table)[column]
        changes = []
        for measure in filter(pairs.__contains__, verdict.measures):
            before, now = pairs[measure]
            moves = np.nan_to_num(before - now)
            if measure == "positive_rate":
                moves = np.abs(moves) / np.maximum(before, now).clip(_TINY)
            if moves[most := int(moves.argmax())] > 0:
                changes.append(Change(measure, float(before[most]), float(now[most]), names[most]))
        return tuple(changes)

    @cached_property
    def _outputs(self) -> OutputWatch:
        classes = len(self._settings.class_names)
        usual = summed(each for block in self._baseline for each in shares_in(block, classes))
        seconds = self._baseline[-1].end - self._baseline[0].start
        return OutputWatch((usual, seconds), self.versions, self._settings, self._false_alarms)


@lru_cache(maxsize=256)  # many domains may share one
def with_reference(
    reference: Reference, versions: Versions, settings: DomainSettings
) -> Comparison:
    """All of a reference counts, whatever the size of the window."""
    return Comparison([reference_block(reference)], versions, math.inf, settings, FALSE_ALARMS)


@dataclass(eq=False)
class _Panel:
    """One lineup of classifiers, with the baseline that it is held to."""

    lineup: tuple[str, ...]
    baseline: WeightedPatterns
    settings: DomainSettings
    false_alarms: float

    @cached_property
    def table(self) -> Table:
        return self.baseline.table(self.lineup)

    def expected(self, window: Table) -> bool:
        """Whether few patterns occur, and as often as before by Pearson's test. It is cheap."""
        table = self.table
        before, counts = table.counts.tolist(), window.counts.tolist()
        few = 0 < len(before) <= _FEW_PATTERNS and len(counts) <= _FEW_PATTERNS
        if not few or window.classifiers != table.classifiers:
            return False
        rows = _rows_among(table.cells.tobytes(), window.cells.tobytes(), len(table.classifiers))
        n, m, patterns = sum(counts), sum(before), len(before) + rows.count(-1)
        before.append(0)
        squares = sum([c * c / (c + before[row]) for c, row in zip(counts, rows, strict=True)])
        return bool((n + m) / (n * m) * ((n + m) * squares - n**2) <= _most_by_luck(patterns))

    @cached_property
    def judge(self) -> Judge | None:
        """None if they are too few separate sources. Copies would outvote a healthy classifier."""
        settings, table = self.settings, self.table
        classes = len(settings.class_names)
        problem = Problem("", table, classes, settings.groups_among(table.classifiers))
        if screen([problem], Options(min_examples=FEWEST_EXAMPLES // 2))[0].refusal is not None:
            return None
        return Judge(self.baseline, settings.drift, classes, self.false_alarms)


@lru_cache(maxsize=4096)
def _rows_among(known: bytes, wanted: bytes, classifiers: int) -> list[int]:
    """Where each wanted pattern stands among the known, or -1. Most windows have the same few."""
    size = 2 * classifiers
    places = {known[at : at + size]: at // size for at in range(0, len(known), size)}
    return [places.get(wanted[at : at + size], -1) for at in range(0, len(wanted), size)]


@cache
def _most_by_luck(patterns: int) -> float:
    return float(chdtri(patterns - 1, _CLOSER_LOOKS))
