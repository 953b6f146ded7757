"""Decides whether a window has shifted from its baseline, and whether one classifier is why.

Each classifier's change is measured by the others, as `changes` describes. One that goes bad is a
bad witness, and makes the others seem to change too. So each suspect is left out in turn, and the
one to name is the one without which all is as it was.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from streamacc._config.monitors import DriftSettings
from streamacc._drift.blocks import WeightedPatterns
from streamacc._drift.changes import ChangeModel, Changes, Windows, by_measure
from streamacc._drift.outcomes import total
from streamacc._drift.verdict import LINGER, QUIET, SHIFTED, DriftVerdict, gravest, z_of
from streamacc._methods.batches import by_shape
from streamacc._summaries.cells import Bools, Floats, Ints

_FALSE_HINTS = 0.02  # the chance, at one look, of finding a change likely that is only noise
_SUSPECTS = 4
_MARGIN = 6.0  # in z², by which the best explanation must beat the next
_PATIENCE = 1.25  # a close call may clear up, until the evidence is this many times enough
_BYSTANDER = 0.5  # of the least change that matters: smaller ones need no explaining
_COVERAGE_MOVE = 0.05  # of its coverage, past which a classifier is no witness
_MOST_TERMS = 400_000  # rows × classifiers × classes in one comparison
_TERMS_AT_ONCE = 30_000  # in several; larger arrays leave the processor's cache
_MOST_MODELS = 4  # that are kept, for the domains that share a judge
_MOST_CONFUSIONS = 2500  # classifiers × classes²
_EXAMPLES_PER_CONFUSION = 40  # with fewer, the model fits the baseline too well to be fair

_Share = tuple[Floats, Floats | float]  # counts, and what they are out of


class Case(NamedTuple):
    """A window that waits for `verdicts`."""

    judge: "Judge"
    window: WeightedPatterns
    before: DriftVerdict  # the last verdict, which stands on less evidence than it took to reach

    @property
    def bar(self) -> float:
        return LINGER if self.before.alarming else 1.0


def verdicts(asked: Sequence[DriftVerdict | list[Case]]) -> list[DriftVerdict]:
    """Settles all the cases at once. Of those in one list, the gravest verdict stands."""
    cases = [case for each in asked if isinstance(each, list) for case in each]
    found = iter(by_shape(cases, _shape, _of_one_shape) if cases else ())
    return [
        gravest(list(islice(found, len(each))), each[0].before) if isinstance(each, list) else each
        for each in asked
    ]


def _shape(case: Case) -> tuple[int, ...]:
    return len(case.judge.names), case.judge.classes, len(case.window.weight).bit_length()


def _of_one_shape(cases: list[Case]) -> Iterator[DriftVerdict]:
    classifiers, classes, bits = _shape(cases[0])
    most = max(1, _TERMS_AT_ONCE // (classifiers * classes * 2**bits))
    for some in (cases[start : start + most] for start in range(0, len(cases), most)):
        judges = [case.judge for case in some]
        windows = Windows.of([case.window for case in some], [judge.names for judge in judges])
        answered = total((windows.labels >= 0) * windows.weight)
        expected = np.array([judge.coverage for judge in judges]) * total(windows.weight)
        # The witnesses answer as often as they did. Others would skew the comparison.
        witnesses = np.abs(answered - expected) <= _COVERAGE_MOVE * expected
        for at in np.flatnonzero(~witnesses.all(axis=1)).tolist():
            witnesses[at] |= judges[at].may_answer_as_often(answered[at], some[at].window)
        models = [judge.model(own) for judge, own in zip(judges, witnesses, strict=True)]
        changes = ChangeModel.stacked(models).compare(windows)
        least = np.array([case.bar * case.judge.least for case in some])
        for at, z in enumerate(changes.largest_z(least[:, None]).max(axis=1).tolist()):
            if (strength := z / (some[at].bar * judges[at].sure)) < 1:
                yield QUIET
            else:
                yield judges[at].blame(some[at], changes.of(at), witnesses[at], strength)


class Judge:
    """Compares windows with one baseline."""

    def __init__(
        self, baseline: WeightedPatterns, settings: DriftSettings, classes: int, false_alarms: float
    ) -> None:
        self.names = baseline.classifiers
        self._groups = _class_groups(baseline, classes)
        self.classes = classes = int(self._groups.max()) + 1
        self._most_rows = _MOST_TERMS // (len(self.names) * classes)
        self._baseline = baseline.folded(self._groups).thinned(self._most_rows, seed=0)
        self._outputs = self._baseline.output_counts(self.names, classes)
        self.coverage = self._outputs.sum(axis=1) / self._baseline.examples
        self._models: dict[bytes, ChangeModel] = {}  # by their witnesses
        each = np.ones(classes)
        self.least = by_measure(
            np.array([settings.min_error_rise]),
            settings.min_recall_drop * each,
            settings.min_precision_drop * each,
            settings.min_positive_rate_change * each,
        )
        tests = 2 * len(self.names) * len(self.least)
        self.sure, self._likely = z_of(false_alarms / tests), z_of(_FALSE_HINTS / tests)

    def case(self, window: WeightedPatterns, before: DriftVerdict) -> Case:
        folded = window.folded(self._groups) if self.classes < len(self._groups) else window
        return Case(self, folded.thinned(self._most_rows, seed=1), before)

    def model(self, witnesses: Bools) -> ChangeModel:
        if (model := self._models.get(key := witnesses.tobytes())) is None:
            model = ChangeModel.fit(self._baseline, witnesses, self.classes)
            self._models = dict([*self._models.items(), (key, model)][-_MOST_MODELS:])
        return model

    def may_answer_as_often(self, answered: Floats, window: WeightedPatterns) -> Bools:
        earlier = self._outputs.sum(axis=1), self._baseline.examples
        return self._contrast((answered, window.examples), earlier, window) < self._likely

    def blame(
        self, case: Case, changes: Changes, witnesses: Bools, strength: float
    ) -> DriftVerdict:
        """Of a window that has surely changed: `strength` times as surely as it takes."""
        window, before, bar = case.window, case.before, case.bar
        output_shift = self._output_shift(window)
        suspects = np.argsort(-changes.largest_z(_BYSTANDER * self.least))[:_SUSPECTS].tolist()
        explanations = (self._explain(j, window, witnesses, output_shift) for j in suspects)
        (cost, others_z, best, common), *rivals = sorted(explanations)
        name, worse = self.names[best], self._worse(changes, best, bar)
        others_shifted = np.delete(output_shift, best).max(initial=0) >= self._likely
        if worse == ("positive_rate",) and others_shifted:
            worse = ()  # the prevalence moved, and the witnesses cannot say just how far
        if others_z >= self.sure:
            return SHIFTED
        if name == before.culprit and worse:
            return DriftVerdict(name, worse)
        # Classifiers that fail together pass for a shift in prevalence that a healthy one missed.
        outvoted = output_shift[best] < self._likely and output_shift.max() >= self.sure
        contested = bool(rivals) and rivals[0][0] - cost < _MARGIN
        # As harder traffic comes in, one of them is by luck the first to show it.
        contested |= bool(worse) and not self._stands_out(changes, best, common)
        if outvoted or (contested and strength >= _PATIENCE):
            return SHIFTED
        if contested or not worse:
            return QUIET
        return DriftVerdict(name, worse) if others_z < self._likely else SHIFTED

    def _explain(
        self, suspect: int, window: WeightedPatterns, witnesses: Bools, output_shift: Floats
    ) -> tuple[float, float, int, Floats]:
        """How badly a change in the suspect alone fits, and the z and mean of the others' changes.

        An explanation that needs the prevalence to have moved as well pays a fixed price.
        """
        others = np.arange(len(witnesses)) != suspect
        model = ChangeModel.stacked(
            [ChangeModel.fit(self._baseline, witnesses & others, self.classes)]
        )
        rest = model.compare(Windows.of([window], [self.names])).of(0)
        others_z = float(rest.largest_z(_BYSTANDER * self.least)[others].max(initial=0))
        price = min(output_shift[others].max(initial=0), self.sure) ** 2
        common = np.where(np.isfinite(rest.stderr), rest.size, 0)[others].mean(axis=0)
        return others_z**2 + price, others_z, suspect, common

    def _stands_out(self, changes: Changes, j: int, common: Floats) -> bool:
        """Whether some large change of its own is clearly larger than the others'."""
        size, stderr = np.abs(changes.size[j]), changes.stderr[j]
        beyond = size - (common * np.sign(changes.size[j])).clip(0)
        return bool(((size >= LINGER * self.least) & (beyond >= self._likely * stderr)).any())

    def _worse(self, changes: Changes, j: int, bar: float) -> tuple[str, ...]:
        size, stderr = changes.size[j], changes.stderr[j]
        clear = np.abs(size) >= bar * np.maximum(self.least, self._likely * stderr)
        edges = 1 + self.classes * np.arange(3)
        error, recall, precision, more = np.split(clear & (size > 0), edges)
        fewer = np.split(clear & (size < 0), edges)[3]
        _, recall_held, precision_held, _ = np.split(size + 2 * stderr < self.least, edges)
        # Fewer positives with the same recall, or more with the same precision, are a gain.
        rate = (fewer & ~recall_held) | (more & ~precision_held)
        found = {"error": error, "recall": recall, "precision": precision, "positive_rate": rate}
        return tuple(measure for measure, classes in found.items() if classes.any())

    def _output_shift(self, window: WeightedPatterns) -> Floats:
        """The evidence that each classifier's mix of outputs moved, for whatever reason."""
        outputs = window.output_counts(self.names, self.classes)
        now, then = ((each, each.sum(axis=1, keepdims=True)) for each in (outputs, self._outputs))
        output_shift: Floats = self._contrast(now, then, window).max(axis=1)
        return output_shift

    def _contrast(self, later: _Share, earlier: _Share, window: WeightedPatterns) -> Floats:
        """The |z| of a share in the window against the same share in the baseline."""
        (now, of), (then, out_of) = ((hits, np.maximum(n, 1)) for hits, n in (later, earlier))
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
