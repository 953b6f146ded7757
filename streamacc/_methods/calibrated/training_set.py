"""Arranges true labels for a correction to be learnt from them: by age, with their weights."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.ndimage import uniform_filter1d

from streamacc._methods.age import have_come, unseen, unseen_by_part
from streamacc._methods.calibrated.base_logits import BaseLogits
from streamacc._methods.calibrated.correction import Patterns, Terms, TrainingSet
from streamacc._methods.evidence import Evidence, TrueLabels
from streamacc._methods.posterior import column_softmax
from streamacc._methods.ragged import Ragged
from streamacc._summaries.cells import Floats, Ints, labels_of

_SPAN_ENDS = np.array([1, 2, 4, 10, 30])  # ages, in windows
_SPANS = len(_SPAN_ENDS) + 1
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
        span, current = ends.searchsorted(behind / unit, "right"), behind + gap < 1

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

    @cached_property
    def lag(self) -> float:
        """Doublings of age for which there are no labels."""
        if too_young := self.labels.too_young.max(initial=0):
            return _FILES_END * float(too_young) ** 2
        return unseen(self.ages[have_come(self.labels)])

    def of_domain(self, patterns: Patterns, terms: Terms, doubt: Floats) -> TrainingSet:
        """`patterns` have what is believed of the labels' examples."""
        (training,) = self._sets(patterns, terms, doubt, np.zeros_like(self.span), [self.lag])
        unrest = float(self.labels.unrest.min(initial=1))
        return training._replace(unseen=self.lag * unrest**2, unrest=unrest)

    def of_segments(
        self, patterns: Patterns, terms: Terms, doubt: Floats, owner: Ints, segments: int
    ) -> list[TrainingSet]:
        """They have no unrest, since the domain's outputs would hide a move in one segment."""
        come = have_come(self.labels)
        lags = unseen_by_part(self.ages[come], owner[come], segments)
        return self._sets(patterns, terms, doubt, owner, lags.tolist())

    def _sets(
        self, patterns: Patterns, terms: Terms, doubt: Floats, owner: Ints, lags: list[float]
    ) -> list[TrainingSet]:
        labels, rows = self.labels, self._thinned(owner, len(lags), terms.count(len(doubt) - 1))
        owner, patterns = owner[rows], patterns.take(rows)
        truth, count, chance = labels.truth[rows], labels.count[rows], labels.chance[rows]
        block = owner * _SPANS + self.span[rows]
        sizes = np.bincount(block, minlength=len(lags) * _SPANS)
        held = sizes.reshape(-1, _SPANS) > 0
        span = held.cumsum(axis=1).ravel()[block] - 1

        # The square of each label's residual, and its part of a mistake that none has shown.
        believed = column_softmax(patterns.base)[0][truth, np.arange(len(rows))]
        surprises = (1 - believed) ** 2 + _UNSEEN_MISTAKES / sizes[block]
        if labels.has_silences:
            surprises[np.isin(owner, owner[(count > 1) | (chance < 1)])] = 1
        weight = _worth(labels.weight[rows], count, block, surprises)

        places, sets = np.array([*range(_SPANS), self.present]), []
        has_place = np.concatenate([held, np.ones((len(held), 1), bool)], axis=1)
        reported = set(owner[chance < 1].tolist())
        for at, own in enumerate(Ragged.of(owner, len(lags)).slices):
            about = truth[own], weight[own], span[own], places[has_place[at]], doubt, lags[at]
            reports = (chance[own], labels.doubt[rows[own]]) if at in reported else ()
            sets.append(TrainingSet(patterns.take(own), terms, *about, *reports))
        return sets

    def _thinned(self, owner: Ints, parts: int, terms: int) -> Ints:
        """The rows that each part learns from, in the order of the parts."""
        rows = owner.argsort(kind="stable")[np.count_nonzero(owner < 0) :]
        # With silences there are few rows already, and reports are rare.
        if len(rows) <= _MOST_IN_SPAN or self.labels.has_silences:
            return rows
        owner, span = owner[rows], self.span[rows]
        newest = max(_MOST_IN_SPAN, _MOST_ENTRIES // (terms * len(self.patterns.base)))
        block = owner * _SPANS + span
        strides = -(-np.bincount(block)[block] // np.where(span, _MOST_IN_SPAN, newest))
        place = np.arange(len(rows)) - Ragged.of(owner, parts).starts[owner]
        kept: Ints = rows[place % strides == 0]
        return kept


def _unit(labels: TrueLabels, behind: Floats) -> float:
    """The length of the newest span, in windows. Of reports, only the positives tell a pace."""
    if not labels.has_silences:
        return float(behind[:_FEWEST_IN_SPAN].max(initial=1))
    enough = np.searchsorted(np.cumsum(labels.count * labels.truth), _FEWEST_IN_SPAN)
    ripe = np.argmax(labels.chance >= _RIPE * labels.chance.max())
    return float(max(1, behind.take(enough, mode="clip"), behind[ripe]))


def _worth(weight: Floats, count: Floats, span: Ints, surprise: Floats | float = 1.0) -> Floats:
    """Each row's weight, scaled within each span to add up to the labels that they are worth.

    Uneven weights cost less where the surprises fall on the light ones, as an audit intends.
    """
    total = weight * count
    worth, noise = (np.bincount(span, total * surprise * each) for each in (1, weight))
    scaled: Floats = total * (worth / np.maximum(noise, 1e-300))[span]
    return scaled


def _centred(logits: Floats) -> Floats:
    centred: Floats = logits - logits.mean(axis=0)
    return centred


def _rounded(values: Floats, step: float) -> Floats:
    return np.rint(values / step) * step
