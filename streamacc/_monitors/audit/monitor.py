"""A domain's audit at its owner: samples become requests, and answers go into the ledger."""

from collections.abc import Callable, Iterator

import numpy as np

from streamacc._config.config import Config
from streamacc._estimators.labeller import Labeller
from streamacc._monitors.audit.ledger import Ledger
from streamacc._results import SCHEMA
from streamacc._summaries.cells import labels_of
from streamacc._wire.counts import Answer, Sampled
from streamacc._wire.framing import partition_of
from streamacc._wire.monitors import Sample
from streamacc._wire.published import AuditRequest, written_classes


class AuditMonitor:
    def __init__(self, config: Config, domain: str) -> None:
        self._domain = domain
        self._settings = settings = config.domain(domain)
        seed = config.estimation.seed + partition_of(domain, 2**31)
        self.ledger = Ledger(settings.audit, len(settings.class_names), seed)
        self.classes_hash = config.classes_hash(domain)
        self._samples: dict[tuple[float, float], dict[str, Sample]] = {}  # by end, start and run

    def keep(self, sampled: Sampled, now: float) -> None:
        """Until its time is over for every run, but for no longer than a window."""
        oldest = max(self.ledger.drawn_until, now - self._settings.window.duration)
        if sampled.classes_hash == self.classes_hash:
            self._samples.setdefault((sampled.end, sampled.start), {})[sampled.run] = sampled.sample
        self._samples = {time: held for time, held in self._samples.items() if time[0] > oldest}

    def answer(self, answer: Answer, now: float) -> str:
        """What came of it."""
        if answer.classes_hash != self.classes_hash:
            return "unknown"
        return self.ledger.answer(answer.id, answer.label, now, answer.outputs)

    def requests(
        self, counted: float, labeller: Callable[[], Labeller | None], now: float
    ) -> Iterator[AuditRequest]:
        """Draw from the samples that are final, now that every run has `counted` past them."""
        classes = (*written_classes(self._settings), None)  # so that -1 is no output
        for end, start in sorted(time for time in self._samples if time[0] <= counted):
            samples = list(self._samples.pop((end, start)).values())
            for request in self.ledger.draw(start, end, samples, labeller(), now):
                labels = labels_of(np.array(request.cells, np.uint16))
                outputs = {n: classes[k] for n, k in zip(request.classifiers, labels, strict=True)}
                yield AuditRequest(SCHEMA, self._domain, request.id, request.probability, outputs)
