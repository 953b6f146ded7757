"""Follows the windows of a domain, or of one segment, and keeps their baseline and alarms.

The baseline is the trailing span that a window is compared with, as a few stored blocks of rows.
Finished panes are taken half a window at a time. A block waits until the window has left it behind,
so that a change is never compared with itself, and then joins an era. Eras expire whole.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple, TypeVar

from msgspec.structs import replace

from streamacc._config.domain import DomainSettings, unversioned
from streamacc._drift.blocks import beyond_agreement, learnt_block, merged
from streamacc._drift.comparison import Comparison, with_reference
from streamacc._drift.gaps import GapComparison, learnt_gaps, merged_gaps
from streamacc._drift.judge import Case
from streamacc._drift.verdict import FALSE_ALARMS, LINGER, QUIET, SHIFTED, DriftVerdict, with_pins
from streamacc._drift.versions import Versions
from streamacc._kinds import KINDS
from streamacc._methods.contract import Solution
from streamacc._results import Change, Drift, Estimate, Notice, Segment
from streamacc._summaries.reference import Reference
from streamacc._summaries.segments import SegmentKey
from streamacc._summaries.small import AnyTable, summed
from streamacc._summaries.table import NO_SEGMENTS, Table
from streamacc._wire.entries import Entries, Store
from streamacc._wire.monitors import DriftState, GapBlock, PatternBlock

Panes = Sequence[tuple[float, float, AnyTable]]  # start, end and counts

_Comparison = Comparison | GapComparison
R = TypeVar("R", Estimate, Segment)

_ERAS = 4

_UNTOUCHED = DriftState()


class Observation(NamedTuple):
    """A domain's window at one refresh."""

    table: Table
    solution: Solution | None  # the leading method's
    finished_panes: Callable[[], Panes]
    now: float
    segments: Mapping[SegmentKey, Table] = NO_SEGMENTS  # as in the record


class _Baseline:
    """Its blocks hold patterns where there are classes, and otherwise the gaps between pairs."""

    def __init__(self, span: float, classes: int) -> None:
        self._span, self._classes = span, classes
        self.waiting: Entries[Any] = Entries("waiting", PatternBlock if classes else GapBlock)
        self.eras: Entries[Any] = Entries("era", PatternBlock if classes else GapBlock)

    def learn(self, start: float, end: float, span: Table, window: Observation) -> None:
        table, solution = window.table, window.solution
        if self._classes:
            self.waiting.add(learnt_block(start, end, span, table, solution, self._classes))
        else:
            self.waiting.add(learnt_gaps(start, end, span, solution))

    def began_after(self, time: float) -> bool:
        blocks = [*self.eras.held.values(), *self.waiting.held.values()]
        return bool(blocks) and all(block.start >= time for block in blocks)

    def advance(self, window_start: float) -> bool:
        """Admit the blocks that the window has left behind, and say whether there were any."""
        due = [(n, block) for n, block in self.waiting.held.items() if block.end <= window_start]
        for number, block in sorted(due):
            self.waiting.drop(number)
            self._admit(block)
        return bool(due)

    def _admit(self, block: Any) -> None:
        number = max(self.eras.held, default=0)
        era = self.eras.held.get(number)
        if era is not None and block.start - era.start < self._span / _ERAS:
            both = merged(era, block, self._classes) if self._classes else merged_gaps(era, block)
            self.eras.put(number, both)
        else:
            self.eras.add(block)
        horizon = block.end - self._span
        self.eras.drop(*[n for n, era in self.eras.held.items() if era.end <= horizon])


class Findings(NamedTuple):
    drifts: dict[str, Drift]  # of each classifier that has a baseline
    warning: Notice | None

    def written_into(self, record: R) -> R:
        if not (drifts := self.drifts):
            return record
        figures = {n: replace(c, drift=drifts.get(n)) for n, c in record.classifiers.items()}
        return replace(record, classifiers=figures)


def _rise_from(
    baseline: float, verdict: DriftVerdict, solution: Solution | None
) -> tuple[Change, ...]:
    """Of the culprit's error, or of what stands for that in its kind."""
    measure = verdict.measures[0]
    if not solution or measure not in ("error", "unshared_rmse"):
        return ()
    errors = dict(zip(solution.classifiers, solution.error.tolist(), strict=True))
    if (error := errors.get(verdict.culprit or "", 0)) <= baseline:
        return ()
    whole = measure != "error" and beyond_agreement(solution)
    return (Change("rmse" if whole else measure, baseline, error),)


class Extent(NamedTuple):
    """What a domain's record says of its window, and so of those of its segments."""

    start: float
    whole: bool

    @classmethod
    def of(cls, estimate: Estimate, now: float, duration: float) -> "Extent":
        began, codes = estimate.window.start, [warning.code for warning in estimate.warnings]
        start = now - duration if began is None else began.timestamp()
        return cls(start, "incomplete_window" not in codes)


class Watch(Store):
    """`first` is the baseline until one has been learnt, or an operator resets it."""

    def __init__(self, settings: DomainSettings, first: Reference | None = None) -> None:
        self._settings = settings
        self._first = first
        self._span = settings.drift.baseline_seconds(settings.window.duration)
        self._longest_silence = settings.drift.longest_silence(settings.window.duration)
        self._baseline = _Baseline(self._span, len(settings.class_names))
        self._stored = Entries("progress", DriftState)
        super().__init__(self._stored, self._baseline.waiting, self._baseline.eras)
        self._comparison: _Comparison | None = None
        self._false_alarms = FALSE_ALARMS  # that the comparison allows

    @property
    def culprit(self) -> str | None:
        """The classifier that the others found degraded at the last look."""
        return self._state.culprit if self._settings.drift.enabled else None

    @property
    def reset_at(self) -> float:
        return self._state.reset_at

    @property
    def on_first_baseline(self) -> bool:
        return not self._baseline.eras.held and self.reset_at == -math.inf

    def ask(
        self, window: Observation, extent: Extent, enough: bool, false_alarms: float
    ) -> DriftVerdict | list[Case]:
        """Begin a look at the window, which is compared if it has `enough` examples."""
        self._expire(window.now)
        if self._baseline.advance(extent.start) or false_alarms != self._false_alarms:
            self._comparison, self._false_alarms = None, false_alarms
        comparison = self._comparison_for(window.table) if enough else None
        return comparison.verdict(window.table, self._last_verdict) if comparison else QUIET

    def conclude(
        self,
        verdict: DriftVerdict,
        window: Observation,
        extent: Extent,
        enough: bool,
        pins: dict[str, float],
    ) -> Findings:
        """End the look with the verdict on what was asked, and learn from the window."""
        table, now, errors = window.table, window.now, {}
        if comparison := self._comparison if enough else None:
            errors = comparison.errors(table, window.solution)
            verdict = self._with_standing_culprit(verdict, window, errors)
            if verdict is not QUIET or self._state.alarmed_since is not None:
                self._hold_baseline(verdict, now)
        if enough and extent.whole:
            self._learn(window, (extent.start + now) / 2)

        named = verdict.culprit
        verdict = with_pins(verdict, window.solution, pins, self._settings.drift)
        since = self._date_alarms(verdict, now) if enough or verdict.alarming else {}
        errors = errors | pins
        drifts = {name: Drift(error, False) for name, error in errors.items()}
        if culprit := verdict.culprit:
            baseline, solution = errors[culprit], window.solution
            changes = _rise_from(baseline, verdict, solution)
            if named and isinstance(comparison, Comparison):
                changes += comparison.changes(verdict, table, solution)
            basis = solution.basis[-1] if solution and not named else "agreement"
            drifts[culprit] = Drift(
                baseline, True, verdict.measures, since[culprit], basis, changes
            )
        warning = verdict.warning
        return Findings(drifts, warning and replace(warning, since=since[warning.code]))

    def reset(self, at: float) -> None:
        """Forget the baseline, and learn only from panes after `at`."""
        if at <= self._state.reset_at or self._baseline.began_after(at):
            return
        self.forget()
        self._stored.put(0, DriftState(learnt_until=at, reset_at=at))

    def restore(self, key: str, value: bytes) -> None:
        super().restore(key, value)
        self._comparison = None

    def forget(self) -> None:
        super().forget()
        self._comparison = None

    def idle(self, now: float) -> bool:
        self._expire(now)
        return not self._stored.held and self.gone

    @property
    def _state(self) -> DriftState:
        return self._stored.held.get(0, _UNTOUCHED)

    @property
    def _last_verdict(self) -> DriftVerdict:
        state = self._state
        if state.alarmed_since is None:
            return QUIET
        return DriftVerdict(state.culprit) if state.culprit else SHIFTED

    def _comparison_for(self, window: Table) -> _Comparison | None:
        first = self._first if self._first and self.on_first_baseline else None
        if not (first or self._baseline.eras.held):
            return None
        versions, settings = Versions.of(window), self._settings
        if self._comparison is None or self._comparison.versions != versions:
            blocks = [era for _, era in self._baseline.eras.in_order()]
            if first:
                self._comparison = with_reference(first, versions, settings)
            elif settings.class_names:
                about = versions, window.examples, settings, self._false_alarms
                self._comparison = Comparison(blocks, *about)
            else:
                self._comparison = GapComparison(blocks, window, settings, self._false_alarms)
        return self._comparison

    def _with_standing_culprit(
        self, verdict: DriftVerdict, window: Observation, usual: Mapping[str, float]
    ) -> DriftVerdict:
        """It has not recovered because a witness has left, or failed later. Its figure decides."""
        name, present, drift = self._state.culprit, window.table.classifiers, self._settings.drift
        if verdict.culprit or name not in present or name not in usual:
            return verdict
        stood = window.now - self._state.raised.get(name, window.now)
        failed = verdict == SHIFTED and stood >= self._settings.window.duration
        if not (failed or set(map(unversioned, usual)) - set(map(unversioned, present))):
            return verdict
        is_rate, stands = KINDS[self._settings.kind].right_or_wrong, verdict.alarming
        if (solution := window.solution) and name in solution.classifiers:
            least = drift.min_error_rise if is_rate else drift.min_gap_rise * usual[name]
            rise = solution.error[solution.classifiers.index(name)] - usual[name]
            stands = rise >= LINGER * least
        if not stands:
            return verdict
        measure = "error" if is_rate else "unshared_rmse"
        return DriftVerdict(name, (measure,), verdict.warning if failed else None)

    def _hold_baseline(self, verdict: DriftVerdict, now: float) -> None:
        """When an alarm begins, what led up to it is kept out of the baseline too."""
        state = self._state
        since = state.alarmed_since
        if not verdict.alarming:
            since = None
        elif since is None:
            since = now
            self._baseline.waiting.replace_all([])
        if (since, verdict.culprit) != (state.alarmed_since, state.culprit):
            self._stored.put(0, replace(state, alarmed_since=since, culprit=verdict.culprit))

    def _date_alarms(self, verdict: DriftVerdict, now: float) -> dict[str, datetime]:
        """Each keeps its date until all is quiet, so wavering between two does not renew it."""
        state, raised = self._state, {}
        if not (verdict.alarming or state.raised):
            return {}
        if verdict.alarming:
            first = now if state.raised or state.alarmed_since is None else state.alarmed_since
            raised = dict.fromkeys(verdict.alarms, first) | state.raised
        if raised != state.raised:
            self._stored.put(0, replace(state, raised=raised))
        return {alarm: datetime.fromtimestamp(time, UTC) for alarm, time in raised.items()}

    def _learn(self, window: Observation, middle: float) -> None:
        """Take the new panes once the first of them has reached the older half of the window."""
        state = self._state
        if state.learnt_until > middle:
            return
        new = [p for p in window.finished_panes() if p[0] >= state.learnt_until and len(p[2])]
        if not new or new[0][0] > middle:
            return
        start, end = new[0][0], new[-1][1]
        self._stored.put(0, replace(state, learnt_until=end))
        # A lasting shift becomes the new normal, but not one that a classifier was named for.
        shifted_for = math.inf if state.alarmed_since is None else window.now - state.alarmed_since
        if shifted_for >= self._span and not state.culprit:
            self._baseline.learn(start, end, summed([p[2] for p in new]), window)

    def _expire(self, now: float) -> None:
        state = self._state
        oldest = now - self._longest_silence
        if state.learnt_until >= oldest or not self._stored.held:
            return
        if max(state.raised.values(), default=-math.inf) >= oldest:
            return
        retired = DriftState(learnt_until=state.reset_at, reset_at=state.reset_at)
        if self._first is None or state.reset_at == -math.inf:
            self.forget()
        elif state != retired:  # or the baseline that an operator retired would come back
            self.forget()
            self._stored.put(0, retired)
