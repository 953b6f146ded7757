"""A domain's true labels at its owner: those that its audit asks for, and those that come late."""

import logging
import math
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import compress

import numpy as np

from streamacc._config.config import Config
from streamacc._kinds import KINDS
from streamacc._labels.audit.aim import Aim
from streamacc._labels.audit.running import RunningAudit
from streamacc._labels.audited import Report
from streamacc._labels.comparing.plan import Comparison
from streamacc._labels.late.feeds import beside_late
from streamacc._labels.late.labels import LateLabels
from streamacc._labels.late.memory import StoredMemory
from streamacc._labels.reading import domain_reading, translation
from streamacc._labels.rows import Rows
from streamacc._labels.sample import DrawnLabels, counted_once
from streamacc._methods.contract import Solution
from streamacc._methods.evidence import TrueLabels
from streamacc._methods.posterior import Labeller
from streamacc._results import Notice
from streamacc._summaries.scores import with_stored_steps
from streamacc._summaries.segments import SegmentKey
from streamacc._summaries.table import Table
from streamacc._summaries.wide import Label
from streamacc._wire.counts import Answer, Remembered, Sampled
from streamacc._wire.framing import partition_of
from streamacc._wire.monitors import SKIPPED, UNANSWERED, Sample
from streamacc._wire.published import AuditRequest
from streamacc._wire.state import EntryKind

log = logging.getLogger(__name__)

_LATEST_ANSWERS = 100
_FEWEST_STRAYS = 10


class LabelStore:
    """Its input has been read, by every instance, up to the time that is given as `counted`."""

    kind: EntryKind = "audit"

    def __init__(self, config: Config, domain: str) -> None:
        self._domain = domain
        self._settings = settings = config.domain(domain)
        self._reading, self._kind = domain_reading(config, domain), KINDS[settings.kind]
        self.config_hash = config.classes_hash(domain)
        seed = config.estimation.seed + partition_of(domain, 2**31)
        self._audit = RunningAudit(settings, seed, domain, self._reading)
        self._samples: dict[tuple[float, float], dict[str, Sample]] = {}  # by end, start and run
        self._stored = StoredMemory()
        self._late = settings.truth and LateLabels(config, domain, settings.truth, self._stored)
        self._joined: tuple[list[DrawnLabels], TrueLabels | None] = [], None
        # Which answers matched no request. It is not stored: a new owner reads them again.
        self._strays: deque[bool] = deque(maxlen=_LATEST_ANSWERS)
        self._last_stray = -math.inf
        self._unmatched = False

    def remember(self, message: Sampled | Remembered, now: float) -> None:
        """A sample stays until its time is over for every run, but for no longer than a window."""
        if isinstance(message, Remembered):
            if self._late:
                self._late.memory.receive(message, now)
            return
        oldest = max(self._audit.drawn_until, now - self._settings.window.duration)
        if self._reads_alike(message):
            self._samples.setdefault((message.end, message.start), {})[message.run] = message.sample
        self._samples = {time: held for time, held in self._samples.items() if time[0] > oldest}

    def answer(self, answer: Answer, now: float) -> str:
        """What came of it. A skip holds under any classes."""
        change, outcome = translation(answer.reading, self._reading), "unknown"
        label = Label(answer.label, answer.also) if answer.also else answer.label
        outputs = answer.outputs
        if label == SKIPPED or self._can_read(answer):
            if label >= 0 and change.classes:
                label = change.classes[label]
            if outputs:
                cells = with_stored_steps(np.array([outputs[1]], self._kind.cell), answer.steps)
                outputs = outputs[0], tuple(change.cells(outputs[0], cells)[0].tolist())
            label = UNANSWERED if answer.reopen else label
            about = outputs, answer.segments, answer.time, answer.number
            outcome = self._audit.answer(answer.id, label, now, *about)
        self._strays.append(outcome == "unknown")
        if self._strays[-1]:
            self._last_stray = now
        return outcome

    def judge(self, window: Table, start: float, now: float) -> None:
        """Only the window's classifiers are judged, however many versions the span has seen."""
        self._audit.classifiers = window.classifiers
        self._audit.see(window, start, now)
        if self._late:
            self._late.classifiers = window.classifiers

    def labels(self, counted: float, now: float) -> TrueLabels | None:
        """The same object for as long as they are the same. An example has one label at most."""
        origins = list(self._late.labels(counted, now)) if self._late else []
        origins += [self._audit.labels(now)] if self._settings.audit.enabled else []
        if (origins := list(filter(len, origins))) != self._joined[0]:
            self._joined = origins, counted_once(origins) if origins else None
        return self._joined[1]

    def comparable(self, counted: float, now: float) -> TrueLabels | None:
        """Labels whose weights make the examples of each time a fair sample of its traffic."""
        truth = self._settings.truth
        if self._late and truth and truth.by_flags:
            return None if truth.reported == "never" else self._late.comparable(counted, now)
        if not (labels := self.labels(counted, now)):
            return None
        return labels[self._kind.vetted(self._settings, labels.truth, labels.cells, {})[0]]

    def for_drift(self, counted: float, now: float) -> TrueLabels | None:
        """The same, but that under `never` an example that was not flagged counts as negative."""
        if self._late and self._settings.truth and self._settings.truth.reported == "never":
            return self._late.reviews(counted, now)
        return self.comparable(counted, now)

    def requests(
        self,
        window: Table,
        solution: Solution | None,
        segments: Mapping[SegmentKey, Table],
        counted: float,
        now: float,
    ) -> Iterator[AuditRequest]:
        """Draw from the samples that are final, now that every run has counted past them."""
        final = sorted(time for time in self._samples if time[0] <= counted)
        for end, start in final if self._settings.audit.enabled else ():
            samples = list(self._samples.pop((end, start)).values())
            labeller = Labeller.fit(window, solution.posterior) if solution else None
            aim = Aim.of(window, solution, self._settings)
            yield from self._audit.draw(start, end, samples, labeller, segments, now, aim)

    def report(self, comparison: Comparison | None, counted: float, now: float) -> Report | None:
        self._expire(now)
        warning = self._warning(counted, now)
        if not self._late:
            # The warning pages people, and this domain may send spare labels on purpose.
            return self._audit.report(now, comparison) if self._settings.audit.enabled else None
        report = self._audit.report(now, comparison, self._late.sample(comparison, counted, now))
        report = beside_late(report, self._late.audit(counted, now), self._settings)
        warnings = filter(None, [self._late.refusal(counted, now), warning])
        return replace(report, warnings=(*report.warnings, *warnings))

    def losses(self) -> set[str]:
        """What this config costs the labels that were restored."""
        losses, stored = self._audit.losses(), self._stored
        if not stored.labels.held or not stored.examples.held:
            return losses
        pages = [(page.reading, Rows.read(page.rows)) for page in stored.examples.held.values()]
        reading, rows = max(pages, key=lambda page: page[1].times.max())
        change = translation(reading, self._reading)
        if not self._late or not change.holds:
            return losses | {"late labels"}
        outdated = compress(rows.classifiers, change.outdated(rows.classifiers, rows.cells))
        losses |= {f"late labels of {name}" for name in outdated}
        memory, reported = self._late.memory, self._late.memory.levels.only_positives
        examples, _ = memory.update(stored.latest)
        if len(examples) < sum(len(rows) for _, rows in pages):
            losses.add("part of the sample for late labels")
        if memory.levels.only_positives != reported:
            losses.add("late labels that are not yet due")
        return losses

    def changes(self) -> dict[str, bytes | None]:
        return self._audit.changes() | self._stored.changes()

    def restore(self, key: str, value: bytes) -> None:
        (self._stored if self._stored.takes(key) else self._audit).restore(key, value)

    def idle(self, now: float) -> bool:
        self._expire(now)
        return self._audit.idle(now) and self._stored.gone

    def _expire(self, now: float) -> None:
        """Late labels outlast `truth` by a span, in case it comes back."""
        if self._late:
            self._late.memory.update(now)
        elif self._stored.latest < now - self._settings.audit.span:
            self._stored.forget()

    def _can_read(self, message: Sampled | Answer) -> bool:
        if not message.reading:
            return message.classes_hash == self.config_hash
        return translation(message.reading, self._reading).holds

    def _reads_alike(self, message: Sampled) -> bool:
        change, sample = translation(message.reading, self._reading), message.sample
        if not self._can_read(message) or change.renumbers:
            return False
        shape = len(sample.ids), len(sample.classifiers)
        cells = np.frombuffer(sample.cells, self._kind.stored).reshape(shape)
        return not change.outdated(sample.classifiers, cells).any()

    def _warning(self, counted: float, now: float) -> Notice | None:
        warning = self._late.warning(counted, now) if self._late else None
        warning = warning or self._of_strays(now)
        if warning and not self._unmatched:
            log.warning("%r: %s", self._domain, warning.message)
        self._unmatched = warning is not None
        return warning

    def _of_strays(self, now: float) -> Notice | None:
        """Answers to requests that were never made are mostly late labels sent astray."""
        strays, answers = sum(self._strays), len(self._strays)
        recent = now - self._last_stray <= self._settings.window.duration
        if not recent or strays < max(_FEWEST_STRAYS, answers / 2):
            return None
        message = (
            f"{strays} of the last {answers} audit answers match no request, and were ignored. "
            "Labels that nobody asked for need `truth` and `kafka.truth_topics`."
        )
        return Notice("unmatched_labels", message)
