"""What a domain's late labels say, once waiting longer would not change it.

Labels of one class often come sooner than those of another. So an example counts only when its
`within` is over, or when it and all the younger examples before it have their labels.
"""

from datetime import UTC, datetime

import numpy as np

from streamacc._config.config import Config
from streamacc._config.monitors import TruthSettings
from streamacc._kinds import KINDS
from streamacc._labels.champion import ChampionTest
from streamacc._labels.late.memory import Matches, StoredMemory, TruthMemory
from streamacc._labels.sample import DrawnLabels, LabelSample
from streamacc._results import Audit, Notice
from streamacc._summaries.cells import Bools
from streamacc._wire.monitors import UNANSWERED

_FEWEST_IN_A_ROW = 30  # a shorter run of labelled examples may be all of the quicker class
_TOLERABLE_UNMATCHED = 0.1
_LATEST_LABELS = 200


class LateLabels:
    def __init__(
        self, config: Config, domain: str, truth: TruthSettings, stored: StoredMemory
    ) -> None:
        self.memory = TruthMemory(config, domain, truth, stored)
        self.waiting = 0
        self._truth = truth
        self._audit = config.domain(domain).audit
        self._kind = KINDS[config.domain(domain).kind]
        self._classes = len(config.domain(domain).class_names)
        self._settled: tuple[DrawnLabels, DrawnLabels] | None = None  # all, and those with a label
        self._overdue: tuple[Matches, int] | None = None  # what they were worked out from
        self._sample: tuple[ChampionTest | None, LabelSample] | None = None

    def labels(self, counted: float, now: float) -> DrawnLabels:
        """The same object while they are the same. Labels up to `counted` have all been read."""
        return self._settle(counted, now)[1]

    def sample(self, test: ChampionTest | None, counted: float, now: float) -> LabelSample | None:
        settled, labels = self._settle(counted, now)
        if not len(labels):
            return None
        if self._sample is None or self._sample[0] != test:
            first, last = labels.time.min(), labels.time.max()
            span = datetime.fromtimestamp(first, UTC), datetime.fromtimestamp(last, UTC)
            audit = Audit(len(labels), 0, self._audit.confidence, *span)
            champion = test.column(settled.classifiers) if test else None
            totals = settled.totals(), None if champion is None else settled.totals(champion)
            self._sample = test, LabelSample(labels, audit, len(settled) - len(labels), *totals)
        return self._sample[1]

    def warning(self, counted: float, now: float) -> Notice | None:
        """Both the span's labels and the latest must miss, so that a mended feed soon clears."""
        matches = self.memory.matches(now)
        times = matches.label_times
        missed = ~matches.label_found[(times > now - self._audit.span) & (times <= counted)]
        if (
            len(missed)
            and min(missed.mean(), missed[-_LATEST_LABELS:].mean()) > _TOLERABLE_UNMATCHED
        ):
            message = (
                f"{missed.mean():.0%} of late labels match no example. Give them the ids that "
                "their examples have, or raise `truth.within`. Labels of examples from before "
                "`truth` was set match nothing, and do no harm."
            )
            return Notice("unmatched_labels", message)
        overdue = matches.examples.times <= min(counted, now) - self._truth.within
        if overdue.any() and (matches.truth == UNANSWERED).all():
            message = (
                "No late label has matched an example, though `truth.within` has passed. See that "
                "labels reach `kafka.truth_topics`; if they are rare, raise `truth.sample`."
            )
            return Notice("unmatched_labels", message)
        return None

    def _settle(self, counted: float, now: float) -> tuple[DrawnLabels, DrawnLabels]:
        matches = self.memory.matches(now)
        due = min(counted, now) - self._truth.within
        overdue = matches, int((matches.examples.times <= due).sum())
        if self._settled and overdue == self._overdue:
            return self._settled
        self._overdue, settled = overdue, self._settled_among(matches, due)
        self.waiting = int((~settled).sum())
        times = matches.examples.times
        settled &= times > times[settled].max(initial=0) - self._audit.span
        rows, truth = matches.examples[settled], matches.truth[settled]
        truth = np.maximum(truth, 0) if self._truth.only_positives else truth
        no_model = np.zeros((len(rows), self._classes))
        found = DrawnLabels.of(self._kind, rows, truth, matches.chances[settled], no_model)
        if self._settled is None or not _alike(found, self._settled[0]):
            self._settled = found, found[found.truth != UNANSWERED]
            self._sample = None
        return self._settled

    def _settled_among(self, matches: Matches, due: float) -> Bools:
        times, labelled = matches.examples.times, matches.truth != UNANSWERED
        overdue: Bools = times <= due
        if self._truth.only_positives:
            # Until some report has matched, silence may only mean that the reports are not coming.
            return overdue if labelled.any() else labelled
        in_a_row: Bools = ~overdue & (times < times[~overdue & ~labelled].min(initial=np.inf))
        enough = in_a_row.sum() >= min(_FEWEST_IN_A_ROW, (~overdue).sum())
        return overdue | in_a_row if enough else overdue


def _alike(a: DrawnLabels, b: DrawnLabels) -> bool:
    pairs = (a.time, b.time), (a.truth, b.truth), (a.probability, b.probability), (a.cells, b.cells)
    return a.classifiers == b.classifiers and all(np.array_equal(*pair) for pair in pairs)
