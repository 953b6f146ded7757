"""All that the owner keeps for one domain, from one refresh to the next."""

import logging
from collections.abc import Sequence
from functools import partial

from streamacc._config.config import Config
from streamacc._config.fingerprint import Fingerprint
from streamacc._drift.blocks import beyond_agreement
from streamacc._drift.figures import FigureMonitor
from streamacc._drift.founded import Founded
from streamacc._drift.monitors import DriftMonitor, SegmentMonitor
from streamacc._drift.watch import Observation
from streamacc._estimating.assess import Assessment, DomainWindow
from streamacc._estimating.board import DomainView, Refresh
from streamacc._estimating.finish import Watching, finish
from streamacc._estimating.history import HistoryKeeper
from streamacc._estimating.last_solve import LastSolve
from streamacc._estimating.objectives.monitor import Objectives
from streamacc._estimating.window import PaneWindow, WindowView
from streamacc._labels.comparing.plan import Comparison
from streamacc._labels.store import LabelStore
from streamacc._methods.contract import FoundStructure
from streamacc._methods.evidence import Evidence
from streamacc._methods.posterior import Labeller
from streamacc._results import Estimate, Notice
from streamacc._summaries.key import TableKey
from streamacc._summaries.table import Table
from streamacc._wire.counts import Answer, DomainMessage, Part, Reset
from streamacc._wire.framing import MOST_BYTES, pattern_bytes
from streamacc._wire.state import Durable, Model, MonitorEntry, Published, State, StateKey

log = logging.getLogger(__name__)

_NO_EVIDENCE = Evidence()
_UNPUBLISHED = Published((), established=False)


class OwnedDomain:
    def __init__(self, config: Config, domain: str) -> None:
        self.name = domain
        self.window = PaneWindow(config, TableKey(domain))
        self.published: Published | None = None
        self._config, self._settings = config, config.domain(domain)
        self._decoding = Fingerprint.of_decoding(config, domain)
        self._drift = DriftMonitor(config, domain)
        self._monitors = self._drift, SegmentMonitor(config, domain)
        self._history = HistoryKeeper(config, domain)
        self._figures = FigureMonitor(config, domain, self._drift)
        self._objectives = Objectives(self._settings, watched=True)
        keepers = self._figures, self._history, self._objectives
        self._durable: list[Durable] = [*self._monitors, *keepers]
        self._labels: LabelStore | None = None  # most domains never have any
        if self._settings.takes_labels:
            self._label_store()
        self._outdated: list[StateKey] = []
        self._evidence = _NO_EVIDENCE
        self._last = LastSolve()
        self._model_is_stored = True
        self._was_empty = False

    def restore(self, key: StateKey, state: State) -> None:
        if isinstance(state, Published):
            self.published = state
        elif isinstance(state, MonitorEntry):
            if self.can_use(key.kind, state):
                self._keeper(key.kind).restore(key.name, state.payload)
            else:
                self._outdated.append(key)
        elif state.decoding_hash != self._decoding.hash:
            self._outdated.append(key)

    def can_use(self, kind: str, entry: MonitorEntry) -> bool:
        """Whether the config that an entry was stored under is near enough to ours."""
        if entry.portable:
            return True
        if (ours := self._keeper(kind).config_hash) == self._decoding.hash:
            return self._decoding.accepts(entry.config_hash, entry.hash_parts)
        return entry.config_hash == ours

    def lost_labels(self) -> set[str]:
        """What our config costs the true labels that were restored."""
        return self._labels.losses() if self._labels else set()

    def receive(self, message: DomainMessage, now: float, out: Refresh) -> None:
        if isinstance(message, Part):
            self.window.add(message, now)
        elif isinstance(message, Reset):
            for monitor in self._monitors:
                monitor.reset(message.time)
        elif isinstance(message, Answer):
            out.answers[self._label_store().answer(message, now)] += 1
        else:
            self._label_store().remember(message, now)

    def gather_evidence(self, view: WindowView, counted: float, now: float) -> None:
        """New labels call for a solve, as new counts do."""
        if not self._config.has_true_labels(self.name):
            return
        if self._labels:
            self._labels.judge(view.table, view.start, now)
        window, culprit = self._settings.window, self._drift.culprit
        duration = (
            max(now - view.start, window.pane_seconds) if window.examples else window.duration
        )
        self._evidence = Evidence(
            labels=self._labels.labels(counted, now) if self._labels else None,
            start=view.start,
            end=view.latest,
            duration=duration,
            degraded=(culprit,) if culprit else (),
        )

    def needs_solving(self, view: WindowView) -> bool:
        return not self._last.stands(view.table, self._evidence)

    def to_assess(self, view: WindowView) -> DomainWindow:
        window = self.name, view.table, self._last.solutions, view.of_answers, self._evidence
        return DomainWindow(*window, structure=(self.published or _UNPUBLISHED).structure)

    def accept(self, view: WindowView, assessments: Sequence[Assessment]) -> None:
        self._last.replace(view.table, self._evidence, assessments)
        self._model_is_stored = False

    def publish(
        self, view: WindowView, incomplete: Notice | None, counted: float, now: float, out: Refresh
    ) -> None:
        """Write the latest results to `out`. The input has been `counted` up to that time."""
        if self._outdated:
            self._drop_outdated(out)
        empty = not len(view.table) and not view.warnings
        if empty and (self._was_empty or self.published is None):
            # While counting is behind, an empty window may not be a silent domain.
            if incomplete is None:
                self._withdraw(out)
        else:
            self._finish(view, incomplete, counted, now, out)
        self._was_empty = empty and incomplete is None
        for keeper in self._durable:
            for name, payload in keeper.changes().items():
                entry = None if payload is None else self._entry(keeper, payload)
                out.state[StateKey(self.name, keeper.kind, name)] = entry

    def finished(self, now: float) -> bool:
        """Whether nothing is left to publish or to remember."""
        forgotten = all(keeper.idle(now) for keeper in self._durable)
        return forgotten and self.published is None and not self.window.cells

    def _label_store(self) -> LabelStore:
        if self._labels is None:
            self._labels = LabelStore(self._config, self.name)
            self._durable.insert(self._durable.index(self._history), self._labels)
        return self._labels

    def _keeper(self, kind: str) -> Durable:
        if kind == LabelStore.kind:
            return self._label_store()
        (keeper,) = (keeper for keeper in self._durable if keeper.kind == kind)
        return keeper

    def _entry(self, keeper: Durable, payload: bytes) -> MonitorEntry:
        parts = self._decoding.parts if keeper.config_hash == self._decoding.hash else None
        return MonitorEntry(keeper.config_hash, payload, parts, portable=keeper is self._labels)

    def _finish(
        self, view: WindowView, incomplete: Notice | None, counted: float, now: float, out: Refresh
    ) -> None:
        table, settings, found = view.table, self._settings, self._last.assessments
        solution, segments, warnings = found[0].solution, found[0].segments, view.warnings
        if incomplete and all(warning.code != incomplete.code for warning in warnings):
            warnings = (incomplete, *warnings)
        report, judged = None, partial(self._objectives.judged)
        comparison = Comparison.of(settings, table, True, (self.published or _UNPUBLISHED).champion)
        if labels := self._labels:
            out.requests += labels.requests(table, solution, segments, counted, now)
            report = labels.report(comparison, counted, now)
            judged = partial(judged, unmerged=partial(labels.comparable, counted, now))
        panes = partial(self.window.finished_panes, min(counted, now), now)
        observed = Observation(table, solution, panes, now, segments)
        monitored = partial(self._monitored, observed, self._founded(table, counted, now))
        watching = Watching(
            warnings, view.rejected, comparison, monitored, judged, self._history.record
        )
        shown = finish(found, table, settings, report, (view.start, now), watching)
        self._show(shown, view, comparison.champion if comparison else None, out)

    def _monitored(
        self, window: Observation, founded: Founded | None, record: Estimate
    ) -> Estimate:
        for monitor in self._monitors:
            record = monitor.observe(record, window)
        return self._figures.observe(record, window, founded)

    def _founded(self, table: Table, counted: float, now: float) -> Founded | None:
        for found in self._last.assessments:
            if (solution := found.solution or found.of_reviews) and beyond_agreement(solution):
                labels = partial(self._labels.for_drift, counted, now) if self._labels else None
                return Founded(table, found.segments, solution, labels)
        return None

    def _show(
        self, shown: DomainView, view: WindowView, champion: str | None, out: Refresh
    ) -> None:
        estimates = shown.estimates
        out.shown[self.name] = shown
        before = self.published or _UNPUBLISHED
        for method in before.methods:
            out.estimates[self.name, method] = None
        for estimate in estimates:
            out.estimates[self.name, estimate.method] = estimate
        enough = estimates[0].window.examples >= self._config.estimation.min_examples
        methods, solutions = tuple([e.method for e in estimates]), self._last.solutions.values()
        structure = FoundStructure.of(solutions) if solutions else before.structure
        published = Published(
            methods, before.established or enough, structure, champion or before.champion
        )
        if published != self.published:
            out.state[StateKey(self.name, "listing")] = self.published = published
        if self._config.kafka.labels_topic is not None and not self._model_is_stored:
            self._model_is_stored = True
            if solution := self._last.assessments[0].solution:
                size = pattern_bytes(view.table) + 8 * solution.posterior.shape[1]
                labeller = Labeller.fit(view.table, solution.posterior, MOST_BYTES // size)
                model = Model.of(labeller, self._decoding.hash, estimates[0].method)
                out.state[StateKey(self.name, "model")] = model

    def _withdraw(self, out: Refresh) -> None:
        if self.published is not None:
            out.shown[self.name] = None
            out.estimates |= dict.fromkeys((self.name, method) for method in self.published.methods)
            out.state[StateKey(self.name, "listing")] = self.published = None
            out.state[StateKey(self.name, "model")] = None
            self._last.solutions = {}

    def _drop_outdated(self, out: Refresh) -> None:
        for kind in {key.kind for key in self._outdated} - {"model"}:
            log.warning("the config of %r has changed, so its %s starts again", self.name, kind)
        out.state |= dict.fromkeys(self._outdated)
        self._outdated = []
