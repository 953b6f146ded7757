"""Decides whether a window has shifted from its baseline, and whether one classifier is why."""

from dataclasses import dataclass, field
from statistics import NormalDist

import numpy as np

from streamacc._counts.cells import Bools, Floats
from streamacc._drift.rows import Rows
from streamacc._drift.settings import DriftSettings
from streamacc._drift.yardstick import Change, Changes, Yardstick

_FALSE_ALARMS = 2e-4  # of one look at a window, over all its measures
_FALSE_DOUBTS = 0.01  # of finding a shift among the others when the suspect alone changed
_SUSPECTS = 4
_LINGER = 0.7  # an alarm stands until the change is below this share of what would raise it
_COVERAGE_MOVE = 0.05
_MOST_TERMS = 2_000_000  # rows × classifiers × classes in one comparison
_FEWEST_ROWS = 300


@dataclass(frozen=True)
class Verdict:
    degraded: dict[str, tuple[str, ...]] = field(default_factory=dict)  # with what got worse
    shifted: bool = False

    @property
    def alarming(self) -> bool:
        return self.shifted or bool(self.degraded)


class Judge:
    """Compares windows with one baseline."""

    def __init__(self, baseline: Rows, settings: DriftSettings, classes: int) -> None:
        self._settings = settings
        self._classes = classes
        self._names = baseline.classifiers
        labels = baseline.labels(self._names)
        answered = (labels >= 0) @ baseline.weight
        wrong = ((labels >= 0) & (labels != baseline.truth)) @ baseline.weight
        self.examples = float(baseline.weight.sum())
        self.errors = {
            name: float(w / n) for name, w, n in zip(self._names, wrong, answered, strict=True) if n
        }
        self._coverage = answered / self.examples
        self._most_rows = max(_FEWEST_ROWS, _MOST_TERMS // (len(self._names) * classes))
        self._baseline = baseline.thinned(self._most_rows)
        self._yardstick: Yardstick | None = None
        measures = len(self._names) * (1 + 3 * classes)
        self._sure = -NormalDist().inv_cdf(_FALSE_ALARMS / measures)
        self._likely = -NormalDist().inv_cdf(_FALSE_DOUBTS / measures)

    def judge(self, window: Rows, alarmed: bool) -> Verdict:
        window = window.thinned(self._most_rows)
        witnesses = self._steady(window)
        if self._yardstick is None or (self._yardstick.witnesses != witnesses).any():
            self._yardstick = Yardstick(self._baseline, witnesses, self._classes)
        changes = self._yardstick.compare(window)
        bar = _LINGER if alarmed else 1.0
        if not self._moved(changes, self._sure * bar, bar).any():
            return Verdict()

        strength = self._moved(changes, 0, 0)
        doubts = {}
        for suspect in np.argsort(-strength)[:_SUSPECTS].tolist():
            others = np.arange(len(witnesses)) != suspect
            rest = Yardstick(self._baseline, witnesses & others, self._classes).compare(window)
            doubts[suspect] = float(self._moved(rest, 0, 0.5)[others].max(initial=0))
        best, *rivals = sorted(doubts, key=doubts.__getitem__)
        worse = self._worse(changes, best, bar)
        if doubts[best] >= self._likely:
            return Verdict(shifted=True)
        if rivals and doubts[rivals[0]] < self._likely:
            return Verdict(shifted=strength.max() > 1.5 * self._sure * bar)
        return Verdict({self._names[best]: worse} if worse else {})

    def _steady(self, window: Rows) -> Bools:
        """The classifiers that answer as often as they did. Others would skew the comparison."""
        examples = window.weight.sum()
        coverage = (window.labels(self._names) >= 0) @ window.weight / examples
        mean = (coverage + self._coverage) / 2
        noise = np.sqrt(np.abs(mean * (1 - mean)) * (1 / examples + 1 / self.examples))
        steady: Bools = np.abs(coverage - self._coverage) <= _COVERAGE_MOVE * mean + 4 * noise
        return steady

    def _measures(self, changes: Changes) -> list[tuple[Change, float]]:
        settings = self._settings
        return [
            (changes.error, settings.min_error_rise),
            (changes.recall, settings.min_recall_drop),
            (changes.precision, settings.min_precision_drop),
            (changes.rate, settings.min_positive_rate_change),
        ]

    def _moved(self, changes: Changes, z: float, bar: float) -> Floats:
        """Each classifier's strongest evidence past `z` of a move, either way, of `bar` limits."""
        evidence = np.concatenate(
            [np.abs(c.z) * (np.abs(c.size) >= bar * least) for c, least in self._measures(changes)],
            axis=1,
        ).max(axis=1)
        return np.where(evidence >= z, evidence, 0)

    def _worse(self, changes: Changes, j: int, bar: float) -> tuple[str, ...]:
        def rose(change: Change, sign: int, least: float) -> Bools:
            size = sign * change.size[j]
            return np.asarray(size >= bar * np.maximum(least, self._sure * change.stderr[j]))

        def held(change: Change, least: float) -> Bools:
            return np.asarray(2 * change.stderr[j] - change.size[j] < least)

        error, recall, precision, rate = self._measures(changes)
        # Fewer positives with the same recall, or more with the same precision, are a gain.
        fewer = rose(rate[0], -1, rate[1]) & ~held(*recall)
        more = rose(rate[0], 1, rate[1]) & ~held(*precision)
        found = {
            "error": rose(error[0], 1, error[1]),
            "recall": rose(recall[0], -1, recall[1]),
            "precision": rose(precision[0], -1, precision[1]),
            "positive_rate": fewer | more,
        }
        return tuple(measure for measure, classes in found.items() if classes.any())
