"""A domain's audit at its owner: samples become requests, and answers go into the ledger."""

from collections.abc import Iterator

import numpy as np

from streamacc._config.config import Config
from streamacc._estimators.labeller import Labeller
from streamacc._monitors.audit.ledger import Ledger
from streamacc._monitors.audit.report import with_audit
from streamacc._monitors.monitor import Observation, Outbox
from streamacc._results import SCHEMA, Estimate
from streamacc._summaries.cells import labels_of
from streamacc._wire.counts import Answer, DomainMessage, Sampled
from streamacc._wire.framing import partition_of
from streamacc._wire.monitors import Sample
from streamacc._wire.published import AuditRequest, written_classes
from streamacc._wire.state import Kind


class AuditMonitor:
    kind: Kind = "audit"

    def __init__(self, config: Config, domain: str) -> None:
        self._domain = domain
        self._settings = settings = config.domain(domain)
        # True labels are dear, and outlast any change that leaves the classes as they are.
        self.config_hash = config.classes_hash(domain)
        seed = config.estimation.seed + partition_of(domain, 2**31)
        self._ledger = Ledger(settings.audit, len(settings.class_names), seed)
        self._samples: dict[tuple[float, float], dict[str, Sample]] = {}  # by end, start and run

    def receive(self, message: DomainMessage, now: float, out: Outbox) -> None:
        if isinstance(message, Sampled):
            self._keep(message, now)
        elif isinstance(message, Answer) and message.classes_hash == self.config_hash:
            out.answers[self._ledger.answer(message.id, message.label, now, message.outputs)] += 1
        elif isinstance(message, Answer):
            out.answers["unknown"] += 1

    def observe(self, estimate: Estimate, window: Observation, out: Outbox) -> Estimate:
        if not self._settings.audit.enabled:
            return estimate
        out.requests += self._requests(window)
        return with_audit(estimate, self._ledger.report(window.now))

    def changes(self) -> dict[str, bytes | None]:
        return self._ledger.changes()

    def restore(self, key: str, value: bytes) -> None:
        self._ledger.restore(key, value)

    def idle(self, now: float) -> bool:
        return self._ledger.idle(now)

    def _keep(self, sampled: Sampled, now: float) -> None:
        """Until its time is over for every run, but for no longer than a window."""
        oldest = max(self._ledger.drawn_until, now - self._settings.window.duration)
        if sampled.classes_hash == self.config_hash:
            self._samples.setdefault((sampled.end, sampled.start), {})[sampled.run] = sampled.sample
        self._samples = {time: held for time, held in self._samples.items() if time[0] > oldest}

    def _requests(self, window: Observation) -> Iterator[AuditRequest]:
        """Draw from the samples that are final, now that every run has counted past them."""
        classes = (*written_classes(self._settings), None)  # so that -1 is no output
        for end, start in sorted(time for time in self._samples if time[0] <= window.counted):
            samples = list(self._samples.pop((end, start)).values())
            found = window.solution
            labeller = Labeller.fit(window.table, found.posterior) if found else None
            for request in self._ledger.draw(start, end, samples, labeller, window.now):
                labels = labels_of(np.array(request.cells, np.uint16))
                outputs = {n: classes[k] for n, k in zip(request.classifiers, labels, strict=True)}
                yield AuditRequest(SCHEMA, self._domain, request.id, request.probability, outputs)
