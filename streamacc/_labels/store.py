"""A domain's audit at its owner: samples become requests, and true labels become figures."""

import logging
from collections.abc import Iterator
from dataclasses import replace

import msgspec
import numpy as np

from streamacc._config.config import Config
from streamacc._drift.observation import Observation, Outbox
from streamacc._kinds import KINDS
from streamacc._labels.audit.ledger import Ledger
from streamacc._labels.audit.stray_answers import StrayAnswers
from streamacc._labels.audited import Report, with_audit
from streamacc._labels.champion import Contest, with_bounds
from streamacc._labels.evidence import SKIPPED, Answers, joined
from streamacc._labels.late.labels import LateLabels
from streamacc._labels.late.memory import StoredMemory
from streamacc._methods.contract import TrueLabels
from streamacc._methods.labeller import Labeller
from streamacc._results import SCHEMA, Estimate, Notice
from streamacc._wire.counts import Answer, DomainMessage, Remembered, Sampled
from streamacc._wire.framing import partition_of
from streamacc._wire.monitors import Sample
from streamacc._wire.published import AuditRequest
from streamacc._wire.state import EntryKind

log = logging.getLogger(__name__)


class AuditMonitor:
    kind: EntryKind = "audit"

    def __init__(self, config: Config, domain: str) -> None:
        self._domain = domain
        self._settings = settings = config.domain(domain)
        # True labels are dear, and outlast any change that leaves the classes as they are.
        self.config_hash = config.classes_hash(domain)
        seed = config.estimation.seed + partition_of(domain, 2**31)
        self._ledger = Ledger(
            settings.audit, len(settings.class_names), seed, settings.champion, settings.kind
        )
        self._samples: dict[tuple[float, float], dict[str, Sample]] = {}  # by end, start and run
        self._stored = StoredMemory()
        self._late = settings.truth and LateLabels(config, domain, settings.truth, self._stored)
        self._joined: tuple[list[Answers], TrueLabels | None] = [], None
        self._strays = StrayAnswers(settings.window.duration)
        self._unmatched = False

    def receive(self, message: DomainMessage, now: float, out: Outbox) -> None:
        if isinstance(message, Sampled):
            self._keep(message, now)
        elif isinstance(message, Answer):
            outcome = self._answer(message, now)
            out.answers[outcome] += 1
            self._strays.note(outcome == "unknown", now)
        elif isinstance(message, Remembered) and self._late:
            self._late.memory.receive(message, now)

    def true_labels(self, counted: float, now: float) -> TrueLabels | None:
        """The labelled examples: the same object for as long as they are the same."""
        sources = [self._ledger.answers(now)] if self._settings.audit.enabled else []
        if self._late:
            sources.append(self._late.answers(counted, now))
        sources = [answers for answers in sources if len(answers.truth)]
        if sources != self._joined[0]:
            self._joined = sources, joined(sources) if sources else None
        return self._joined[1]

    def observe(self, estimate: Estimate, window: Observation, out: Outbox) -> Estimate:
        settings = self._settings
        if settings.audit.enabled:
            out.requests += self._requests(window)
        if settings.audit.enabled or self._late:
            estimate = with_audit(estimate, self._report(window))
        if doubt := self._doubt(window):
            estimate = msgspec.structs.replace(estimate, warnings=(*estimate.warnings, doubt))
        return with_bounds(estimate, window.table, settings, watched=True)

    def changes(self) -> dict[str, bytes | None]:
        if not self._late and self._stored.levels.held:
            log.warning(
                "%r has no `truth` any more, so its late labels are forgotten", self._domain
            )
            self._stored.forget()
        return self._ledger.changes() | self._stored.store.changes()

    def restore(self, key: str, value: bytes) -> None:
        if self._stored.store.takes(key):
            self._stored.store.restore(key, value)
        else:
            self._ledger.restore(key, value)

    def idle(self, now: float) -> bool:
        if self._late:
            self._late.memory.matches(now)
        return self._ledger.idle(now) and self._stored.store.gone

    def _report(self, window: Observation) -> Report:
        contest = Contest.of(self._settings, window.table, watched=True)
        if not self._late:
            return self._ledger.report(window.now, contest)
        late = self._late.evidence(contest, window.counted, window.now)
        report = self._ledger.report(window.now, contest, late)
        return replace(
            report, audit=msgspec.structs.replace(report.audit, waiting=self._late.waiting)
        )

    def _doubt(self, window: Observation) -> Notice | None:
        doubt = self._late.doubt(window.counted, window.now) if self._late else None
        doubt = doubt or self._strays.doubt(window.now)
        if doubt and not self._unmatched:
            log.warning("%r: %s", self._domain, doubt.message)
        self._unmatched = doubt is not None
        # The warning pages people, and a domain with no `truth` may send spare labels on purpose.
        return doubt if self._late else None

    def _answer(self, answer: Answer, now: float) -> str:
        if answer.classes_hash != self.config_hash and answer.label != SKIPPED:
            return "unknown"
        return self._ledger.answer(answer.id, answer.label, now, answer.outputs)

    def _keep(self, sampled: Sampled, now: float) -> None:
        """Until its time is over for every run, but for no longer than a window."""
        oldest = max(self._ledger.drawn_until, now - self._settings.window.duration)
        if sampled.classes_hash == self.config_hash:
            self._samples.setdefault((sampled.end, sampled.start), {})[sampled.run] = sampled.sample
        self._samples = {time: held for time, held in self._samples.items() if time[0] > oldest}

    def _requests(self, window: Observation) -> Iterator[AuditRequest]:
        """Draw from the samples that are final, now that every run has counted past them."""
        kind = KINDS[self._settings.kind]
        for end, start in sorted(time for time in self._samples if time[0] <= window.counted):
            samples = list(self._samples.pop((end, start)).values())
            found = window.solution
            labeller = Labeller.fit(window.table, found.posterior) if found else None
            for request in self._ledger.draw(start, end, samples, labeller, window.now):
                names, cells = request.classifiers, np.array(request.cells, kind.cell)
                outputs = dict(zip(names, kind.written(self._settings, names, cells), strict=True))
                id_, probability, context = request.id, request.probability, request.context or None
                yield AuditRequest(SCHEMA, self._domain, id_, probability, outputs, context)
