"""A domain's watch for drift: it keeps a baseline, and writes its verdict into each record."""

import math
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from streamacc._config.monitors import DriftSettings
from streamacc._estimators.contract import Solution
from streamacc._estimators.labeller import Labeller
from streamacc._monitors import entries
from streamacc._monitors.drift.baseline import Baseline, Block
from streamacc._monitors.drift.judge import QUIET, Judge, Verdict, with_pins
from streamacc._monitors.drift.patterns import WeightedPatterns
from streamacc._results import Drift, Estimate, Notice
from streamacc._summaries.cells import without_bins
from streamacc._summaries.table import Table
from streamacc._wire.monitors import Entry

_FEWEST_EXAMPLES = 100  # on either side of a comparison
_SHIFTED = Notice(
    "agreement_shifted",
    "The classifiers agree differently than in the baseline, and no single one explains it. "
    "Several may have changed, or their inputs, so do not go by the estimates to say which.",
)


class DriftState(Entry):
    learnt_until: float = -math.inf  # panes that start before it are learnt, or passed over
    reset_at: float = -math.inf
    alarmed_since: float | None = None
    culprit: str | None = None

    @property
    def verdict(self) -> Verdict:
        return Verdict(self.culprit, shifted=self.alarmed_since is not None and not self.culprit)


class DriftMonitor:
    def __init__(self, settings: DriftSettings, classes: int, window_seconds: float) -> None:
        self._settings = settings
        self._classes = classes
        self._window_seconds = window_seconds
        self._span = settings.baseline_seconds(window_seconds)
        self._baseline = Baseline(self._span)
        self._stored = entries.Entries("progress", DriftState)
        self._judge: Judge | None = None

    def observe(
        self,
        estimate: Estimate,
        solution: Solution | None,
        window: Table,
        panes: Sequence[tuple[float, float, Table]],
        now: float,
    ) -> Estimate:
        """The record with its drift. `panes` are the window's finished ones, oldest first."""
        if not self._settings.enabled:
            return estimate
        self._expire(now)
        began = estimate.window.start
        start = now - self._window_seconds if began is None else began.timestamp()
        if self._baseline.advance(start) or self._judge is None:
            self._judge = self._new_judge(window)

        verdict, errors = QUIET, {}
        if self._judge and window.examples >= _FEWEST_EXAMPLES:
            before = self._progress.verdict
            verdict, errors = (
                self._judge.judge(WeightedPatterns.of(window.hard()), before),
                self._judge.errors,
            )
            self._note(verdict, now)
        if all(warning.code != "incomplete_window" for warning in estimate.warnings):
            self._learn(solution, window, panes, (start + now) / 2, now)
        verdict = with_pins(verdict, solution, self._settings)
        return _with_drift(estimate, verdict, errors | self._settings.pinned)

    def reset(self, at: float) -> None:
        """Forget the baseline, and learn only from panes after `at`."""
        if at <= self._progress.reset_at or self._baseline.began_after(at):
            return
        self._forget()
        self._stored.put(0, DriftState(learnt_until=at, reset_at=at))

    def changes(self) -> dict[str, bytes | None]:
        """The entries to store since the last call; None deletes one."""
        baseline = self._baseline
        return self._stored.changes() | baseline.waiting.changes() | baseline.eras.changes()

    def restore(self, key: str, value: bytes) -> None:
        entries.restore(key, value, self._stored, self._baseline.waiting, self._baseline.eras)
        self._judge = None

    def idle(self, now: float) -> bool:
        """Whether everything has expired, and `changes` has handed over the deletions."""
        self._expire(now)
        return self._stored.gone and self._baseline.waiting.gone and self._baseline.eras.gone

    @property
    def _progress(self) -> DriftState:
        return self._stored.held.get(0) or DriftState()

    def _new_judge(self, window: Table) -> Judge | None:
        """A classifier that joined is a witness only in a baseline from after it did."""
        rows = self._baseline.rows()
        if rows is None or rows.examples < _FEWEST_EXAMPLES:
            return None
        rows = rows.with_deployed(window.classifiers, max(window.examples, _FEWEST_EXAMPLES))
        return Judge(rows, self._settings, self._classes)

    def _note(self, verdict: Verdict, now: float) -> None:
        """When an alarm begins, what led up to it is kept out of the baseline too."""
        progress = self._progress
        since = progress.alarmed_since
        if not verdict.alarming:
            since = None
        elif since is None:
            since = now
            self._baseline.discard_waiting()
        if (since, verdict.culprit) != (progress.alarmed_since, progress.culprit):
            self._stored.put(0, replace(progress, alarmed_since=since, culprit=verdict.culprit))

    def _learn(
        self,
        solution: Solution | None,
        window: Table,
        panes: Sequence[tuple[float, float, Table]],
        middle: float,
        now: float,
    ) -> None:
        """Take the new panes once the first of them has reached the older half of the window."""
        progress = self._progress
        new = [pane for pane in panes if pane[0] >= progress.learnt_until and len(pane[2])]
        if not new or new[0][0] > middle:
            return
        since = progress.alarmed_since
        held = since is not None and now - since < self._span
        if solution is None and since is None:
            return
        start, end = new[0][0], new[-1][1]
        self._stored.put(0, replace(progress, learnt_until=end))
        if solution is not None and not held:
            table = Table.sum(pane for _, _, pane in new).hard()
            posterior = _hard_labeller(window, solution).posterior(table.classifiers, table.cells)
            self._baseline.waiting.add(Block.of(start, end, WeightedPatterns.of(table, posterior)))

    def _expire(self, now: float) -> None:
        silence = now - self._progress.learnt_until
        if self._stored.held and silence > self._span + 2 * self._window_seconds:
            self._forget()
            self._stored.drop(0)

    def _forget(self) -> None:
        self._baseline.forget()
        self._judge = None


def _hard_labeller(window: Table, solution: Solution) -> Labeller:
    """Labels each hard pattern by the mean posterior of its examples."""
    hard = window.hard()
    mass = np.zeros((len(hard), solution.posterior.shape[1]))
    cells = without_bins(window.cells)
    np.add.at(mass, hard.rows_of(cells), solution.posterior * window.counts[:, None])
    return Labeller.fit(hard, mass / hard.counts[:, None])


def _with_drift(estimate: Estimate, verdict: Verdict, errors: dict[str, float]) -> Estimate:
    classifiers = dict(estimate.classifiers)
    for name in classifiers.keys() & errors.keys():
        measures = verdict.measures if name == verdict.culprit else ()
        drift = Drift(errors[name], bool(measures), measures)
        classifiers[name] = replace(classifiers[name], drift=drift)
    warnings = (*estimate.warnings, _SHIFTED) if verdict.shifted else estimate.warnings
    return replace(estimate, classifiers=classifiers, warnings=warnings)
