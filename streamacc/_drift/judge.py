"""Decides whether a window has shifted from its baseline, and whether one classifier is why.

A classifier that goes bad is a bad witness, and makes the others seem to change too. So each
suspect is left out in turn, and the one to name is the one without which all is as it was.
"""

import math
from statistics import NormalDist

import numpy as np

from streamacc._config.monitors import DriftSettings
from streamacc._drift.changes import ChangeModel, Changes, by_measure
from streamacc._drift.patterns import WeightedPatterns
from streamacc._drift.verdict import LINGER, QUIET, SHIFTED, DriftVerdict
from streamacc._summaries.cells import Bools, Floats, Ints

_FALSE_DOUBTS = 0.02  # the chance, at one look, of finding a change likely that is only noise
_SUSPECTS = 4
_MARGIN = 6.0  # in z², by which the best explanation must beat the next
_PATIENCE = 1.25  # a close call may clear up, until the evidence is this many times enough
_BYSTANDER = 0.5  # of the least change that matters: smaller ones need no explaining
_COVERAGE_MOVE = 0.05  # of its coverage, past which a classifier is no witness
_MOST_TERMS = 400_000  # rows × classifiers × classes in one comparison
_MOST_CONFUSIONS = 2500  # classifiers × classes²
_EXAMPLES_PER_CONFUSION = 40  # with fewer, the model fits the baseline too well to be fair


class Judge:
    """Compares windows with one baseline."""

    def __init__(
        self, baseline: WeightedPatterns, settings: DriftSettings, classes: int, false_alarms: float
    ) -> None:
        self._names = baseline.classifiers
        self._groups = _class_groups(baseline, classes)
        self._classes = classes = int(self._groups.max()) + 1
        self._most_rows = _MOST_TERMS // (len(self._names) * classes)
        self._baseline = baseline.folded(self._groups).thinned(self._most_rows, seed=0)
        self._outputs = self._baseline.output_counts(self._names, classes)
        self._model: ChangeModel | None = None
        each = np.ones(classes)
        self._least = by_measure(
            np.array([settings.min_error_rise]),
            settings.min_recall_drop * each,
            settings.min_precision_drop * each,
            settings.min_positive_rate_change * each,
        )
        tests = 2 * len(self._names) * len(self._least)
        self._sure = -NormalDist().inv_cdf(false_alarms / tests)
        self._likely = -NormalDist().inv_cdf(_FALSE_DOUBTS / tests)

    def judge(self, window: WeightedPatterns, before: DriftVerdict) -> DriftVerdict:
        """`before` is the last verdict, which stands on less evidence than it took to reach."""
        window = window.folded(self._groups).thinned(self._most_rows, seed=1)
        outputs = window.output_counts(self._names, self._classes)
        witnesses = self._steady(outputs, window)
        if self._model is None or (self._model.witnesses != witnesses).any():
            self._model = ChangeModel(self._baseline, witnesses, self._classes)
        changes = self._model.compare(window)
        bar = LINGER if before.alarming else 1.0
        strength = self._evidence(changes, bar).max() / (bar * self._sure)
        if strength < 1:
            return QUIET

        output_shift = self._output_shift(outputs, window)
        suspects = np.argsort(-self._evidence(changes, _BYSTANDER))[:_SUSPECTS].tolist()
        (cost, doubt, best), *rivals = sorted(
            self._explain(j, window, witnesses, output_shift) for j in suspects
        )
        name, worse = self._names[best], self._worse(changes, best, bar)
        if (
            worse == ("positive_rate",)
            and np.delete(output_shift, best).max(initial=0) >= self._likely
        ):
            worse = ()  # the prevalence moved, and the witnesses cannot say just how far
        if doubt >= self._sure:
            return SHIFTED
        if name == before.culprit and worse:
            return DriftVerdict(name, worse)
        # Classifiers that fail together pass for a shift in prevalence that a healthy one missed.
        outvoted = output_shift[best] < self._likely and output_shift.max() >= self._sure
        contested = bool(rivals) and rivals[0][0] - cost < _MARGIN
        if outvoted or (contested and strength >= _PATIENCE):
            return SHIFTED
        if contested or not worse:
            return QUIET
        return DriftVerdict(name, worse) if doubt < self._likely else SHIFTED

    def _explain(
        self, suspect: int, window: WeightedPatterns, witnesses: Bools, output_shift: Floats
    ) -> tuple[float, float, int]:
        """How badly a change in the suspect alone fits, and the evidence that others changed.

        An explanation that needs the prevalence to have moved as well pays a fixed price.
        """
        others = np.arange(len(witnesses)) != suspect
        rest = ChangeModel(self._baseline, witnesses & others, self._classes).compare(window)
        doubt = float(self._evidence(rest, _BYSTANDER)[others].max(initial=0))
        return doubt**2 + min(output_shift[others].max(initial=0), self._sure) ** 2, doubt, suspect

    def _evidence(self, changes: Changes, bar: float) -> Floats:
        """Each classifier's largest z among its moves, either way, of at least `bar` limits."""
        large = np.abs(changes.size) >= bar * self._least
        evidence: Floats = np.abs(changes.z * large).max(axis=1)
        return evidence

    def _worse(self, changes: Changes, j: int, bar: float) -> tuple[str, ...]:
        size, stderr = changes.size[j], changes.stderr[j]
        clear = np.abs(size) >= bar * np.maximum(self._least, self._likely * stderr)
        edges = 1 + self._classes * np.arange(3)
        error, recall, precision, more = np.split(clear & (size > 0), edges)
        fewer = np.split(clear & (size < 0), edges)[3]
        _, recall_held, precision_held, _ = np.split(size + 2 * stderr < self._least, edges)
        # Fewer positives with the same recall, or more with the same precision, are a gain.
        rate = (fewer & ~recall_held) | (more & ~precision_held)
        found = {"error": error, "recall": recall, "precision": precision, "positive_rate": rate}
        return tuple(measure for measure, classes in found.items() if classes.any())

    def _steady(self, outputs: Floats, window: WeightedPatterns) -> Bools:
        """The classifiers that answer as often as they did. Others would skew the comparison."""
        now, then = outputs.sum(axis=1), self._outputs.sum(axis=1)
        z = self._contrast(now, window.examples, then, self._baseline.examples, window)
        now, then = now / window.examples, then / self._baseline.examples
        steady: Bools = (z < self._likely) | (np.abs(now - then) <= _COVERAGE_MOVE * then)
        return steady

    def _output_shift(self, outputs: Floats, window: WeightedPatterns) -> Floats:
        """The evidence that each classifier's mix of outputs moved, for whatever reason."""
        now, then = (counts.sum(axis=1, keepdims=True) for counts in (outputs, self._outputs))
        output_shift: Floats = self._contrast(outputs, now, self._outputs, then, window).max(axis=1)
        return output_shift

    def _contrast(
        self,
        now: Floats,
        of: Floats | float,
        then: Floats,
        out_of: Floats | float,
        window: WeightedPatterns,
    ) -> Floats:
        """The |z| of a share in the window against the same share in the baseline."""
        of, out_of = np.maximum(of, 1), np.maximum(out_of, 1)
        pooled = (now + then + 1) / (of + out_of + 2)
        rarity = window.inflation / of + self._baseline.inflation / out_of
        z: Floats = np.abs(now / of - then / out_of) / np.sqrt(pooled * (1 - pooled) * rarity)
        return z


def _class_groups(baseline: WeightedPatterns, classes: int) -> Ints:
    """Deal the classes into fewer groups, if there are too many for the time or the examples."""
    affordable = _MOST_CONFUSIONS / len(baseline.classifiers)
    learnable = baseline.examples / baseline.inflation / _EXAMPLES_PER_CONFUSION
    groups = max(2, math.isqrt(int(min(affordable, learnable))))
    commonest = np.argsort(-np.bincount(baseline.truth, baseline.weight, classes), kind="stable")
    return np.argsort(commonest) % groups
