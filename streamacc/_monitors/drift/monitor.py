"""A domain's watch for drift: it keeps a baseline, and writes its verdict into each record."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from streamacc._config.config import Config
from streamacc._estimators.contract import Solution
from streamacc._estimators.labeller import Labeller
from streamacc._monitors.drift.baseline import Baseline, block_of
from streamacc._monitors.drift.judge import QUIET, Judge, Verdict, with_pins
from streamacc._monitors.drift.patterns import WeightedPatterns
from streamacc._monitors.entries import Entries, Store
from streamacc._monitors.monitor import Observation, Outbox
from streamacc._results import Drift, Estimate, Notice
from streamacc._summaries.cells import without_bins
from streamacc._summaries.table import Table
from streamacc._wire.counts import DomainMessage, Reset
from streamacc._wire.monitors import DriftState
from streamacc._wire.state import Kind

_FEWEST_EXAMPLES = 100  # on either side of a comparison
_SHIFTED = Notice(
    "agreement_shifted",
    "The classifiers agree differently than in the baseline, and no single one explains it. "
    "Several may have changed, or their inputs, so do not go by the estimates to say which.",
)


class DriftMonitor:
    kind: Kind = "drift"

    def __init__(self, config: Config, domain: str) -> None:
        settings = config.domain(domain)
        self.config_hash = config.decoding_hash(domain)
        self._settings = settings.drift
        self._classes = len(settings.class_names)
        self._window_seconds = settings.window.duration
        self._span = settings.drift.baseline_seconds(self._window_seconds)
        self._baseline = Baseline(self._span)
        self._stored = Entries("progress", DriftState)
        self._store = Store(self._stored, self._baseline.waiting, self._baseline.eras)
        self._judge: Judge | None = None

    def receive(self, message: DomainMessage, now: float, out: Outbox) -> None:
        if isinstance(message, Reset):
            self.reset(message.time)

    def observe(self, estimate: Estimate, window: Observation, out: Outbox) -> Estimate:
        table, solution, now = window.table, window.solution, window.now
        if not self._settings.enabled:
            return estimate
        self._expire(now)
        began = estimate.window.start
        start = now - self._window_seconds if began is None else began.timestamp()
        if self._baseline.advance(start) or self._judge is None:
            self._judge = self._new_judge(table)

        verdict, errors = QUIET, {}
        if self._judge and table.examples >= _FEWEST_EXAMPLES:
            state = self._state
            before = Verdict(
                state.culprit, shifted=state.alarmed_since is not None and not state.culprit
            )
            verdict, errors = (
                self._judge.judge(WeightedPatterns.of(table.hard()), before),
                self._judge.errors,
            )
            self._note(verdict, now)
        if all(warning.code != "incomplete_window" for warning in estimate.warnings):
            self._learn(solution, table, window.finished_panes(), (start + now) / 2, now)
        verdict = with_pins(verdict, solution, self._settings)
        return _with_drift(estimate, verdict, errors | self._settings.pinned)

    def reset(self, at: float) -> None:
        """Forget the baseline, and learn only from panes after `at`."""
        if at <= self._state.reset_at or self._baseline.began_after(at):
            return
        self._forget()
        self._stored.put(0, DriftState(learnt_until=at, reset_at=at))

    def changes(self) -> dict[str, bytes | None]:
        return self._store.changes()

    def restore(self, key: str, value: bytes) -> None:
        self._store.restore(key, value)
        self._judge = None

    def idle(self, now: float) -> bool:
        self._expire(now)
        return self._store.gone

    @property
    def _state(self) -> DriftState:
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
        state = self._state
        since = state.alarmed_since
        if not verdict.alarming:
            since = None
        elif since is None:
            since = now
            self._baseline.discard_waiting()
        if (since, verdict.culprit) != (state.alarmed_since, state.culprit):
            self._stored.put(0, replace(state, alarmed_since=since, culprit=verdict.culprit))

    def _learn(
        self,
        solution: Solution | None,
        window: Table,
        panes: Sequence[tuple[float, float, Table]],
        middle: float,
        now: float,
    ) -> None:
        """Take the new panes once the first of them has reached the older half of the window."""
        state = self._state
        new = [pane for pane in panes if pane[0] >= state.learnt_until and len(pane[2])]
        if not new or new[0][0] > middle:
            return
        since = state.alarmed_since
        held = since is not None and now - since < self._span
        if solution is None and since is None:
            return
        start, end = new[0][0], new[-1][1]
        self._stored.put(0, replace(state, learnt_until=end))
        if solution is not None and not held:
            table = Table.sum(pane for _, _, pane in new).hard()
            posterior = _hard_labeller(window, solution).posterior(table.classifiers, table.cells)
            self._baseline.waiting.add(block_of(start, end, WeightedPatterns.of(table, posterior)))

    def _expire(self, now: float) -> None:
        silence = now - self._state.learnt_until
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
