"""Arranges true labels for a correction to be learnt from them: by age, with their weights."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import uniform_filter1d

from streamacc._methods.age import have_come, unseen
from streamacc._methods.calibrated.base_logits import BaseLogits
from streamacc._methods.calibrated.correction import Correction, Patterns, Terms, TrainingSet, learn
from streamacc._methods.evidence import Evidence, TrueLabels
from streamacc._methods.posterior import column_softmax
from streamacc._summaries.cells import Bools, Floats, Ints, labels_of

_SPAN_ENDS = np.array([1, 2, 4, 10, 30])  # ages, in windows
_FEWEST_IN_SPAN = 10  # where a window has fewer labels, ages are in the time that these take
_RIPE = 0.25  # the newest span of reports reaches an age by which this share of them has come
_FILES_END = 10  # doublings of age, by whose drift mistakes may double at a file's unlabelled end
_MOST_IN_SPAN = 1000  # of any but the newest
_MOST_ENTRIES = 10_000_000  # of the newest span's effects
_MOST_UNKNOWNS = 500  # spans × terms
_UNSEEN_MISTAKES = 0.1  # in a span
_NEIGHBOURS = 25  # the labels that stand for the outputs of an earlier time
# What moves with every refresh is rounded, so that most refreshes find the same set.
_AGE_STEP, _SHIFT_STEP = 0.25, 0.05


@dataclass(frozen=True, eq=False)
class AgedLabels:
    """Labels, newest first, with what was believed of their examples."""

    labels: TrueLabels
    patterns: Patterns
    span: Ints
    present: float  # its place in time, as the spans' numbers are theirs
    ages: Floats

    @classmethod
    def of(
        cls, labels: TrueLabels, evidence: Evidence, base: BaseLogits, mean: Floats, terms: int
    ) -> "tuple[AgedLabels, Floats]":
        """With the shift of a window whose mean logits are `mean`."""
        behind = (labels.time[:1] - labels.time) / evidence.duration
        ages = evidence.ages(labels)
        gap = _rounded(ages[:1], _AGE_STEP)
        unit = _unit(labels, behind)
        ends = _SPAN_ENDS[: max(1, _MOST_UNKNOWNS // terms - 1)]
        span, current = np.searchsorted(ends, behind / unit, "right"), behind + gap < 1

        logits = base.of_labels(labels, current)
        shift = shifts = np.zeros((len(logits), 1))
        stratified = evidence.flaggers is not None or evidence.favoured
        if base.echoes and not stratified:  # a stratum's outputs are not the domain's
            weight = _worth(labels.weight, labels.count, span)
            usual = logits @ weight / weight.sum() if base.usual is None else base.usual
            shift = _rounded(_centred(mean - usual)[:, None], _SHIFT_STEP)
            nearby = uniform_filter1d(logits * weight, _NEIGHBOURS)
            nearby /= uniform_filter1d(weight, _NEIGHBOURS)
            shifts = np.where(current, shift, _centred(nearby - usual[:, None]))
        patterns = Patterns.of(logits, labels_of(labels.cells), shifts)
        # Only that share of the window is newer than the labels, and a variance goes by its square.
        ahead = (gap * np.minimum(1, gap)).sum()
        return cls(labels, patterns, span, float(-np.log2(1 + ahead / unit)), ages), shift

    def believing(self, patterns: Patterns) -> "AgedLabels":
        return replace(self, patterns=patterns)

    def lag(self, among: Bools | None = None) -> float:
        """Doublings of age for which there are no labels, or none of these."""
        if among is None and (too_young := self.labels.too_young.max(initial=0)):
            return _FILES_END * float(too_young) ** 2
        come = have_come(self.labels)
        return unseen(self.ages[come], slice(None) if among is None else among[come])

    def training_set(self, terms: Terms, doubt: Floats, among: Bools | None = None) -> TrainingSet:
        rows = np.arange(len(self.span)) if among is None else np.flatnonzero(among)
        sizes, lag = np.bincount(self.span[rows], minlength=1), self.lag(among)
        entries = terms.count(len(doubt) - 1) * len(self.patterns.base)
        strides = -(-sizes // _MOST_IN_SPAN)
        strides[0] = -(-sizes[0] // max(_MOST_IN_SPAN, _MOST_ENTRIES // entries))
        if not self.labels.has_silences:  # those are few rows already, and reports are rare
            rows = rows[np.arange(len(rows)) % strides[self.span[rows]] == 0]
        spans, span = np.unique(self.span[rows], return_inverse=True)
        labels, places = self.labels[rows], np.append(spans, self.present).astype(np.float64)
        patterns = self.patterns.take(rows)
        weight = _worth(labels.weight, labels.count, span, _surprises(labels, patterns, span))
        training = TrainingSet(patterns, terms, labels.truth, weight, span, places, doubt, lag)
        if among is None:  # the domain's outputs would hide a move in one segment
            unrest = float(labels.unrest.min(initial=1))
            training = training._replace(unseen=lag * unrest**2, unrest=unrest)
        if (labels.chance < 1).any():
            return training._replace(chance=labels.chance, chance_doubt=labels.doubt)
        return training


class Learner:
    """A solve's corrections, each of which is the last solve's if it is of the same labels."""

    def __init__(self, last: object) -> None:
        self._last = last if isinstance(last, dict) else {}
        self.learnt: dict[Hashable, list[Correction]] = {}

    def __call__(self, name: Hashable, sets: Sequence[TrainingSet]) -> list[Correction]:
        known = self._last.get(name, [])
        trained = [correction.training for correction in known]
        same = len(trained) == len(sets) and all(map(TrainingSet.same_as, trained, sets))
        self.learnt[name] = known if same else learn(sets)
        return self.learnt[name]


def _unit(labels: TrueLabels, behind: Floats) -> float:
    """The length of the newest span, in windows. Of reports, only the positives tell a pace."""
    if not labels.has_silences:
        return float(behind[:_FEWEST_IN_SPAN].max(initial=1))
    enough = np.searchsorted(np.cumsum(labels.count * labels.truth), _FEWEST_IN_SPAN)
    ripe = np.argmax(labels.chance >= _RIPE * labels.chance.max())
    return float(max(1, behind.take(enough, mode="clip"), behind[ripe]))


def _surprises(labels: TrueLabels, patterns: Patterns, span: Ints) -> Floats | float:
    """The square of each label's residual, and its part of a mistake that none has shown."""
    if labels.has_silences:
        return 1.0
    expected = column_softmax(patterns.base)[0][labels.truth, np.arange(len(labels))]
    surprises: Floats = (1 - expected) ** 2 + _UNSEEN_MISTAKES / np.bincount(span)[span]
    return surprises


def _worth(weight: Floats, count: Floats, span: Ints, surprise: Floats | float = 1.0) -> Floats:
    """Each row's weight, scaled within each span to add up to the labels that they are worth.

    Uneven weights cost less where the surprises fall on the light ones, as an audit intends.
    """
    total = weight * count
    worth, noise = (np.bincount(span, total * surprise * each) for each in (1, weight))
    scaled: Floats = total * (worth / noise.clip(1e-300))[span]
    return scaled


def _centred(logits: Floats) -> Floats:
    centred: Floats = logits - logits.mean(axis=0)
    return centred


def _rounded(values: Floats, step: float) -> Floats:
    return np.round(values / step) * step
