"""What a domain's late labels say, once waiting longer would not change it.

Labels of one class often come sooner than those of another. So an example counts only when its
`within` is over, or when it and all the younger examples before it have their labels.
The same goes for examples whose labels could not have been seen: silence says nothing of those.
"""

import math
from datetime import UTC, datetime
from itertools import pairwise

import numpy as np

from streamacc._config.config import Config
from streamacc._config.monitors import TruthSettings
from streamacc._kinds import KINDS
from streamacc._labels.champion import ChampionTest
from streamacc._labels.late.gaps import Feed
from streamacc._labels.late.matching import Matches
from streamacc._labels.late.memory import StoredMemory, TruthMemory
from streamacc._labels.sample import DrawnLabels, LabelSample
from streamacc._results import Audit, Notice
from streamacc._summaries.cells import Bools
from streamacc._wire.monitors import UNANSWERED, LabelGap

_FEWEST_IN_A_ROW = 30  # a shorter run of labelled examples may be all of the quicker class
_TOLERABLE_UNMATCHED = 0.1
_LATEST_LABELS = 200


class LateLabels:
    def __init__(
        self, config: Config, domain: str, truth: TruthSettings, stored: StoredMemory
    ) -> None:
        self.memory = TruthMemory(config, domain, truth, stored)
        self.waiting = 0
        self.classifiers: tuple[str, ...] = ()  # those of the window, which alone are judged
        self._missing: Notice | None = None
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
        self._settle(counted, now)
        matches = self.memory.matches(self.classifiers, now)
        if matches.ambiguous:
            message = (
                "Ids are used again within `truth.within`, so a late label could belong to more "
                "than one example. Those examples are left out. Give each an id of its own."
            )
            return Notice("unmatched_labels", message)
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
        if overdue.any() and not self._missing and (matches.truth == UNANSWERED).all():
            message = (
                "No late label has matched an example, though `truth.within` has passed. See that "
                "labels reach `kafka.truth_topics`; if they are rare, raise `truth.sample`."
            )
            return Notice("unmatched_labels", message)
        return self._missing

    def _settle(self, counted: float, now: float) -> tuple[DrawnLabels, DrawnLabels]:
        matches = self.memory.matches(self.classifiers, now)
        times, due = matches.examples.times, min(counted, now) - self._truth.within
        overdue = matches, int((times <= due).sum())
        if self._settled and overdue == self._overdue:
            return self._settled
        self._overdue = overdue
        settled, negative = self._settled_among(matches, min(counted, now))
        settled &= times > times[settled].max(initial=0) - self._audit.span
        rows = matches.examples[settled]
        truth = np.where(negative, np.maximum(matches.truth, 0), matches.truth)[settled]
        no_model = np.zeros((len(rows), self._classes))
        found = DrawnLabels.of(self._kind, rows, truth, matches.chances[settled], no_model)
        if self._settled is None or not _alike(found, self._settled[0]):
            self._settled = found, found[found.truth != UNANSWERED]
            self._sample = None
        return self._settled

    def _settled_among(self, matches: Matches, now: float) -> tuple[Bools, Bools]:
        """The examples that count, and those whose silence means that they are negative."""
        times, labelled = matches.examples.times, matches.truth != UNANSWERED
        within, switched = self._truth.within, self.memory.levels.switched
        overdue: Bools = times <= now - within
        negative = np.full(len(times), self._truth.only_positives)
        for start, end in pairwise([-math.inf, *switched]):
            # Either the feed changed or the config was wrong, so the labels must say what they are.
            former = (start < times) & (times <= end)
            negative[former] = self._classes == 2 and not (matches.truth[former] == 0).any()
        feed = Feed(matches, self._truth, now)
        sure, unsure = self._gaps(feed, matches)
        unseen = [*sure, *unsure, *(LabelGap(end - within, end, end, end) for end in switched)]
        seen = ~np.any([_inside(gap, matches) for gap in unseen], axis=0)
        short = list(feed.shortfall(overdue & negative & seen))
        # Until some report has matched, silence may only mean that the reports are not coming.
        settled, whole = overdue & (labelled.any() | ~negative), np.zeros(len(times), bool)
        for gap in *unseen, *short:
            settled &= ~_inside(gap, matches)
            whole |= _in_a_row(_inside(gap, matches) & ~negative, matches)
        settled |= whole | _in_a_row(~overdue & ~negative, matches)
        self.waiting = int((~settled).sum())
        self._missing = None
        for gap in *sure, *short:
            if (lacking := _inside(gap, matches) & overdue & ~settled).any():
                self._missing = self._missing or self._notice(gap)
                self.waiting -= int((lacking & ~whole).sum())
                whole |= lacking
        return settled, negative

    def _gaps(self, feed: Feed, matches: Matches) -> tuple[list[LabelGap], list[LabelGap]]:
        """Those that are sure, and the one that a late batch may yet fill."""
        levels = self.memory.levels
        found = dict(feed.silences(levels.gaps))
        sure = [gap for gap in found if found[gap]]
        if self.classifiers and len(matches.examples):
            self.memory.record(sure)
        return [*feed.rejections(levels.rejected.values()), *sure], [*found.keys() - sure]

    def _notice(self, gap: LabelGap) -> Notice:
        rejected = any(gap.until == each.last for each in self.memory.levels.rejected.values())
        lost = "stopped coming, wholly or in part, or were deleted unread"
        cause = "were rejected" if rejected else lost
        since = datetime.fromtimestamp(gap.first, UTC)
        message = (
            f"Late labels {cause}. Examples from {since:%Y-%m-%d %H:%M} UTC on are left out, "
            "as far as they lack their labels."
        )
        return Notice("unmatched_labels", message)


def _inside(gap: LabelGap, matches: Matches) -> Bools:
    inside: Bools = (gap.first <= matches.examples.times) & (matches.examples.times <= gap.last)
    return inside


def _in_a_row(among: Bools, matches: Matches) -> Bools:
    """Those that have a label, as all before them do."""
    times = matches.examples.times
    first: Bools = among & (times < times[among & (matches.truth < 0)].min(initial=np.inf))
    return first if first.sum() >= min(_FEWEST_IN_A_ROW, among.sum()) else np.zeros_like(first)


def _alike(a: DrawnLabels, b: DrawnLabels) -> bool:
    pairs = (a.time, b.time), (a.truth, b.truth), (a.probability, b.probability), (a.cells, b.cells)
    return a.classifiers == b.classifiers and all(np.array_equal(*pair) for pair in pairs)
