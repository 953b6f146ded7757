"""Fresh labels correct the logits, by an amount that may change with time.

    logit[k] = (1 + slope)·base[k] + echo·shift[k] + offset[k] + Σ_j (vote_j if label_j = k)

With a vote for each classifier, enough labels make every error right however wrong the base.
`shift` is how far the mean logit of an example's time is from the usual one. When that moves,
either the classes have followed it (echo > 0) or only the scores have drifted (echo < 0). Once
labels have shown which, the unlabelled outputs move the correction before new labels come.

Labels are grouped by age into spans, and the terms are a Gaussian process over those. Each of the
`kernels` is such a process, weighted by how well it explains the labels, in Laplace's
approximation. All of it is a function of the labels, so there is no state to lose.
"""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.linalg import helmert
from scipy.linalg.lapack import dgesv

from streamacc._methods.calibrated import kernels
from streamacc._methods.posterior import column_softmax
from streamacc._summaries.cells import Floats, Ints

_MOST_OFFSETS = 12  # classes that get one
_MOST_ENTRIES = 4_000_000  # of an array of effects
# Powers of the kernels' weights. The estimate leans to the likeliest, as a median would. Its
# spread gives the others more than their due, since the world may follow none of them.
_BOLD, _WARY = 2.0, 0.5
_MOST_STEPS = 25
_SETTLED, _LONGEST_STEP = 0.3, 3.0  # in logits


class Patterns(NamedTuple):
    """Outputs, with what was believed of them before any correction."""

    base: Floats
    shift: Floats  # for each pattern, or one column for all
    labels: Ints  # patterns × classifiers


class TrainingSet(NamedTuple):
    """All that a correction is learnt from. The labelled examples come newest first."""

    base: Floats
    shift: Floats
    labels: Ints
    truth: Ints
    weight: Floats
    span: Ints
    places: Floats  # in time, of each span and then of the present
    offset_classes: Ints
    doubt: Floats  # how far off the base may be: as a whole, and then for each classifier

    def same_as(self, other: "TrainingSet") -> bool:
        return all(map(np.array_equal, self, other))


@dataclass(frozen=True, eq=False)
class Correction:
    """What is believed of the terms at present."""

    training: TrainingSet
    mean: Floats
    covariance: Floats
    still: float  # the chance that the base needs no correction

    def apply(self, patterns: Patterns, counts: Ints) -> tuple[Floats, Floats]:
        """The corrected posterior, and the variance of each classifier's expected mistakes."""
        base, shift, labels = patterns
        posterior, width = np.empty_like(base), labels.shape[1]
        slopes = np.zeros((width, len(self.mean)))
        at_once = max(1, _MOST_ENTRIES // (len(self.mean) * len(base)))
        for first in range(0, len(labels), at_once):
            rows = slice(first, first + at_once)
            part = Patterns(base[:, rows], shift, labels[rows])
            effects = _effects(part, self.training.offset_classes)
            flat = effects.reshape(len(effects), -1)
            chances, _ = column_softmax(part.base + (self.mean @ flat).reshape(len(base), -1))
            posterior[:, rows] = chances
            expected = _expected(effects, chances)
            slopes += (flat[-width:] * (chances * counts[rows]).ravel()) @ flat.T
            slopes -= (expected[-width:] * counts[rows]) @ expected.T
        return posterior, ((slopes @ self.covariance) * slopes).sum(axis=1)


def offset_classes(truth: Ints, classes: int) -> Ints:
    commonest = np.argsort(-np.bincount(truth, minlength=classes), kind="stable")
    return np.sort(commonest[:_MOST_OFFSETS])


def learn(training: TrainingSet) -> Correction:
    likelihood = _Likelihood(training)
    priors = kernels.covariances(training.places, len(training.offset_classes) - 1, training.doubt)
    size = priors.shape[1] // len(training.places)
    past, across = priors[:, :-size, :-size], priors[:, :-size, -size:]
    information, score = likelihood.near_mode(past[kernels.LIVELY])

    # With K a prior covariance, the posterior mean is K·(I + J·K)⁻¹·h.
    systems = np.eye(len(score)) + information @ past
    sides = np.empty((len(past), len(score), 1 + size))
    sides[:, :, 0], sides[:, :, 1:] = score, information @ across
    factors, _, answers, _ = zip(*map(dgesv, systems, sides), strict=True)
    solved, pivots = np.array(answers), np.array([factor.diagonal() for factor in factors])
    support = ((past @ score) * solved[:, :, 0]).sum(axis=1) - np.log(np.abs(pivots)).sum(axis=1)
    weights, _ = column_softmax(support / 2 + kernels.LOG_CHANCES)

    told = across.transpose(0, 2, 1) @ solved
    means, covariances = told[:, :, 0], priors[:, -size:, -size:] - told[:, :, 1:]
    bold, wary = (weights**power / (weights**power).sum() for power in (_BOLD, _WARY))
    mean = bold @ means
    apart = means - mean
    covariance = (covariances.T @ wary) + (apart.T * wary) @ apart
    return Correction(training, mean, covariance, float(weights[kernels.STILL]))


class _Likelihood:
    """Of the labels, as a function of every span's terms."""

    def __init__(self, training: TrainingSet) -> None:
        patterns = Patterns(training.base, training.shift, training.labels)
        self._training = training
        self._effects = _effects(patterns, training.offset_classes)
        self._observed = self._effects[:, training.truth, np.arange(len(training.truth))]
        self._edges = np.searchsorted(training.span, np.arange(len(training.places)))

    def near_mode(self, prior: Floats) -> tuple[Floats, Floats]:
        """J and h of the quadratic hᵀθ − θᵀJθ/2 that touches it where the posterior peaks."""
        mode, logits = np.zeros(len(prior)), self._training.base
        for steps in range(_MOST_STEPS):
            information, slope = self._derivatives(logits)
            score = slope + information @ mode
            step = prior @ dgesv(np.eye(len(prior)) + information @ prior, score)[2] - mode
            each = step.reshape(-1, len(self._effects)).T[:, self._training.span]
            moved = np.einsum("akp,ap->kp", self._effects, each)
            if (longest := np.ptp(moved, axis=0).max()) < _SETTLED:
                break
            share = min(1, _LONGEST_STEP / (1 + steps / 5) / longest)  # so that it cannot cycle
            mode, logits = mode + share * step, logits + share * moved
        return information, score

    def _derivatives(self, logits: Floats) -> tuple[Floats, Floats]:
        size, weight = len(self._effects), self._training.weight
        chances, _ = column_softmax(logits)
        expected = _expected(self._effects, chances)
        spread = (self._effects - expected[:, None]) * np.sqrt(chances * weight)
        slope = np.add.reduceat((self._observed - expected) * weight, self._edges[:-1], axis=1)
        information = np.zeros((slope.size, slope.size))
        for span in range(slope.shape[1]):
            part = spread[:, :, self._edges[span] : self._edges[span + 1]].reshape(size, -1)
            block = slice(span * size, (span + 1) * size)
            information[block, block] = part @ part.T
        return information, slope.T.ravel()


def _effects(patterns: Patterns, offset_classes: Ints) -> Floats:
    """Of the slope, echo, offsets and votes on each logit: terms × classes × patterns."""
    base, shift, labels = patterns
    votes = 1 + len(offset_classes)
    effects = np.zeros((votes + labels.shape[1], *base.shape))
    effects[0], effects[1] = base, shift
    effects[2:votes, offset_classes] = _contrasts(len(offset_classes))[:, :, None]
    effects[votes:] = np.ascontiguousarray(labels.T)[:, None, :] == np.arange(len(base))[:, None]
    return effects


def _expected(effects: Floats, chances: Floats) -> Floats:
    expected: Floats = np.einsum("akp,kp->ap", effects, chances)
    return expected


@cache
def _contrasts(classes: int) -> Floats:
    """Orthonormal ways to move some classes against the others."""
    contrasts: Floats = helmert(classes)
    return contrasts
