"""Whether one figure is higher than another, and what is lacking where that cannot yet be said."""

import math
from dataclasses import dataclass

import numpy as np

from streamacc._labels.audit.design import DISAGREEMENT_SHARE
from streamacc._labels.comparing.differences import Difference
from streamacc._labels.comparing.plan import MIXTURE_LABELS, Comparison
from streamacc._labels.rates import ratio
from streamacc._metrics import Metric, Scale
from streamacc._results import Interval, Lack, SegmentVerdict
from streamacc._summaries.cells import Floats

_MARGIN = 0.01  # of a metric's range, unless the config has one
_RARE_MARGIN = 0.1  # of the share of the rarer classes, if that is less
_FIRST_GUESS = 0.1  # of a metric's range: the difference that the first labels should tell
_BY_CHANCE = 3  # standard deviations


@dataclass
class Answer:
    """Its fields are those of a record's `versus`."""

    verdict: SegmentVerdict
    interval: Interval
    lacks: Lack | None = None
    difference: float | None = None
    labels_needed: int | None = None


@dataclass(frozen=True)
class Question:
    comparison: Comparison
    metric: Metric
    margin: float
    among: int  # how many such questions share the chance of a wrong verdict
    unlike: bool = False  # whether the two are too unlike for a small difference to mean much

    def by_labels(self, found: Difference) -> Answer:
        low, high = found.interval
        answer = self._answer(found.sure, (max(low, -self._reach), min(high, self._reach)))
        answer.difference = found.value
        if answer.lacks == "labels":
            z = self.comparison.verdict_z(found.labels, self.among)
            deviation = (found.sure[1] - found.sure[0]) / (2 * z)
            room = max(abs(found.value), self.margin - abs(found.value))  # were it to stay as it is
            growth = self._enough(room, deviation, found.labels) / found.labels
            answer.labels_needed = _rounded((growth - 1) * found.spent)
            if max(growth, 1) >= found.growth:
                answer.lacks = "traffic"
        return answer

    def by_disagreement(self, both: int, disagreed: int) -> Answer:
        """What is certain with no labels: two errors differ by at most the disagreement."""
        share = disagreed / both
        z = self.comparison.verdict_z(max(disagreed, MIXTURE_LABELS), self.among)
        most = (math.sqrt(disagreed + z * z / 4) + z / 2) ** 2 / both  # a few may agree by luck
        answer = self._answer((-most, most), (-share or 0.0, share))
        if answer.lacks == "labels" and disagreed:
            enough = self._enough(self.margin, share, 1)
            enough = enough if self.comparison.watched else min(enough, disagreed)
            answer.labels_needed = _rounded(enough / max(share, DISAGREEMENT_SHARE))
        elif answer.lacks == "labels":
            answer.lacks = "traffic"
        return answer

    def lacking(self, lacks: Lack) -> Answer:
        """Where nothing is known of the difference."""
        answer = Answer("undecided", (-self._reach, self._reach), lacks)
        if lacks == "labels":
            for_two_sides = self._enough(_FIRST_GUESS, 1, 1)
            answer.labels_needed = _rounded(for_two_sides * (self.among + 1) / 2)
        return answer

    def _answer(self, sure: Interval, shown: Interval) -> Answer:
        low, high = sure
        small = -self.margin <= low and high <= self.margin
        if small and not self.unlike:
            return Answer("equivalent", shown)
        if low > 0 or high < 0:
            return Answer("higher" if low > 0 else "lower", shown)
        return Answer("undecided", shown, "metric" if small else "labels")

    def _enough(self, room: float, deviation: float, labels: int) -> float:
        """The labels that would narrow it to `room`, where so many gave that standard deviation."""
        enough = float(labels)
        for _ in range(2):  # z depends a little on the labels
            z = self.comparison.verdict_z(enough, self.among)
            enough = labels * (z * deviation / room) ** 2
        return enough

    @property
    def _reach(self) -> float:
        """The most that two figures can differ."""
        widest = 2 if self.metric.name == "kappa" else 1
        return widest * _unit(self.metric, self.comparison.settings.scale)


def default_margin(metric: Metric, scale: Scale, given: Floats) -> float:
    """A point is no small difference in a figure that a rare class keeps under a few points.

    `given` is how many outputs of each class the two sides had.
    """
    if not given.size or metric.name not in ("error", "prevalence", "cost"):
        return _MARGIN * _unit(metric, scale)
    shares = (given + 0.5) / (given + 0.5).sum(axis=1, keepdims=True)
    if metric.name == "cost":  # of always giving the class that costs least
        margin = _MARGIN * ((1 - shares) * scale.costs).min(axis=1).max()
    else:
        margin = min(_MARGIN, _RARE_MARGIN * (1 - shares.max(axis=1)).max())
    return float(f"{margin:.1g}") or _MARGIN * _RARE_MARGIN * _unit(metric, scale)


def are_unlike(given: Floats) -> bool:
    """Whether one of two classifiers gives some class under half as often as the other does."""
    outputs = given.sum(axis=1, keepdims=True)
    shares = ratio(given, outputs)
    least, most = np.sort(shares, axis=0)
    clear = most - least > _BY_CHANCE * np.sqrt(ratio(shares, outputs).sum(axis=0))
    never = (least == 0) & (given.shape[1] == 2)
    return bool(((2 * least < most) & (clear | never)).any())


def _unit(metric: Metric, scale: Scale) -> float:
    if metric.name == "cost":
        return max(scale.costs)
    return float(np.ptp(scale.values)) if metric.name in ("mae", "mean") else 1.0


def _rounded(labels: float) -> int:
    """Up to tens, and to two figures, since it is a rough guess."""
    step = 10 ** max(1, len(str(max(1, int(labels)))) - 2)
    return int(max(1, math.ceil(labels / step)) * step)
