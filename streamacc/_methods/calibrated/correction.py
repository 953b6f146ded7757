"""Fresh labels correct the logits, by an amount that may change with time.

    logit[k] = (1 + slope)·base[k] + echo·shift[k] + offset[k] + Σ_j (vote_j if label_j = k)

With a vote for each classifier, enough labels make every error right however wrong the base. Where
that leaves precision and recall open, a classifier has a further vote for each class that it gives.
`shift` is how far the mean logit of an example's time is from the usual one. When that moves,
either the classes have followed it (echo > 0) or only the scores have drifted (echo < 0). Once
labels have shown which, the unlabelled outputs move the correction before new labels come.

Where just positives are reported, each with a chance q, an example whose chance of being positive
is p has the likelihood p·q if it was reported, and 1 − p·q if not.

Labels are grouped by age into spans, and the terms are a Gaussian process over those. Each of the
`kernels` is such a process, weighted by how well it explains the labels, in Laplace's
approximation. All of it is a function of the labels, so there is no state to lose.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dgesv

from streamacc._methods.age import shared_mistakes
from streamacc._methods.calibrated import kernels
from streamacc._methods.calibrated.by_class import ByClass
from streamacc._methods.confusion import Shifts, shifted_counts
from streamacc._methods.posterior import column_softmax
from streamacc._summaries.cells import Bools, Floats, Ints

_MOST_ENTRIES = 4_000_000  # of an array of effects
# Powers of the kernels' weights. The estimate leans to the likeliest, as a median would. Its
# spread gives the others more than their due, since the world may follow none of them.
_BOLD, _WARY = 2.0, 0.5
_OWN_CHANCES = 2.0  # how many other corrections it takes to outweigh the kernels' prior chances
_IMPOSSIBLE = -100  # a logit that stands for no chance at all
_CLASS_SPREAD = 0.35, 0.9  # the least and the most that one class is taken to be off, in logits
_NEARNESS = 3.0  # a vote for the nearby classes, against a plain one, from end to end of a scale
_MOST_STEPS = 25
_LEAST_SILENCE = 1e-12  # a chance
_SETTLED, _LONGEST_STEP = 0.3, 3.0  # in logits


class Patterns(NamedTuple):
    """Outputs, with what was believed of them before any correction."""

    base: Floats
    shift: Floats  # of the same shape
    labels: Ints  # patterns × classifiers

    @classmethod
    def of(cls, base: Floats, labels: Ints, shift: Floats | float = 0.0) -> "Patterns":
        return cls(base, np.broadcast_to(shift, base.shape), labels)

    def take(self, rows: Bools | Ints | slice) -> "Patterns":
        return Patterns(self.base[:, rows], self.shift[:, rows], self.labels[rows])

    def moved(self, moves: Floats) -> "Patterns":
        return self._replace(base=self.base + moves)


class Terms(NamedTuple):
    """Those that a correction has besides the slope, the echo and the votes."""

    offsets: Floats  # ways to move some classes against the others: offsets × classes
    split: Ints  # the classes for which each classifier has a further vote
    by_class: bool = False  # whether they leave the classes to `ByClass`
    # Of ordered classes: by each of these, a classifier has a further vote for those near its own.
    distances: Floats = np.empty((0, 0, 0))

    @property
    def further_votes(self) -> int:
        return len(self.split) + len(self.distances)

    def count(self, classifiers: int) -> int:
        return 2 + len(self.offsets) + classifiers * (1 + self.further_votes)

    def effects(self, patterns: Patterns) -> Floats:
        """Of each term on each logit: terms × classes × patterns."""
        base, shift, labels = patterns
        effects = np.zeros((self.count(labels.shape[1]), *base.shape))
        effects[0], effects[1] = base * (base > _IMPOSSIBLE), shift
        effects[2 : 2 + len(self.offsets)] = self.offsets[:, :, None]
        votes, *further = np.split(effects[2 + len(self.offsets) :], 1 + self.further_votes)
        votes[:] = np.ascontiguousarray(labels.T)[:, None, :] == np.arange(len(base))[:, None]
        for own, label in zip(further, self.split, strict=False):
            own[:, label] = votes[:, label]
        for own, apart in zip(further[len(self.split) :], self.distances, strict=True):
            own[:] = -_NEARNESS * apart @ votes
        return effects


class TrainingSet(NamedTuple):
    """All that a correction is learnt from. The labelled examples come newest first."""

    patterns: Patterns
    terms: Terms
    truth: Ints
    weight: Floats
    span: Ints
    places: Floats  # in time, of each span and then of the present
    doubt: Floats  # how far off the base may be: as a whole, and then for each classifier
    unseen: float = 0.0  # doublings of age for which there are no labels
    chance: Floats = np.empty(0)  # q, unless it is always 1
    chance_doubt: Floats = np.empty((0, 0))  # of log q: examples × its causes
    unrest: float = 1.0  # below 1 where the outputs have plainly stood still

    def same_as(self, other: "TrainingSet") -> bool:
        mine, theirs = ([*s.patterns, *s.terms, *s[2:]] for s in (self, other))
        return all(
            np.array_equal(np.asarray(a), np.asarray(b)) for a, b in zip(mine, theirs, strict=True)
        )


@dataclass(frozen=True, eq=False)
class Correction:
    training: TrainingSet
    means: Floats  # of the terms in each span, and then at present
    covariance: Floats  # at present
    still: float  # the chance that the base needs no correction
    sensitivity: Floats  # of the terms at present, to each cause of doubt in q
    by_class: ByClass | None = None

    def moves(self, patterns: Patterns, places: Floats | None = None) -> Floats:
        """What it adds to the logits: at present, or at each pattern's own place in time."""
        moves = np.empty_like(patterns.base)
        for rows, effects in self._effects(patterns):
            if places is None:
                moves[:, rows] = np.tensordot(self.means[-1], effects, 1)
            else:
                spans = np.searchsorted(self.training.places[:-1], places[rows])
                moves[:, rows] = np.einsum("pa,akp->kp", self.means[spans], effects)
        return moves + self.by_class.moves(patterns.labels) if self.by_class else moves

    def with_classes(self) -> "Correction":
        patterns, terms, truth, weight, span, places, doubt, _, chance, *_ = self.training
        if not terms.by_class or len(chance):
            return self
        logits = patterns.base + self.moves(patterns, places[span])
        spread = float(np.clip(doubt[0] / 2, *_CLASS_SPREAD))
        return replace(self, by_class=ByClass.fit(logits, patterns.labels, truth, weight, spread))

    @cached_property
    def root(self) -> Floats:
        """Of the covariance. Unlike Cholesky's, it is not upset by a term that has no doubt."""
        variances, axes = np.linalg.eigh(self.covariance)
        root: Floats = axes * np.sqrt(variances.clip(0)) @ axes.T
        return root

    def shifts(
        self, patterns: Patterns, posterior: Floats, counts: Floats, moves: Floats | None = None
    ) -> Shifts:
        """What the doubt in its terms does to these examples, or else these `moves` of them."""
        parts = []
        for rows, effects in self._effects(patterns):
            chances = posterior[rows].T
            slopes = (effects - _expected(effects, chances)[:, None]) * (chances * counts[rows])
            parts.append(
                shifted_counts(patterns.labels[rows], slopes, self.training.terms.distances)
            )
        root = self.root if moves is None else moves
        counted = [np.tensordot(root, sum(each), 1) for each in zip(*parts, strict=True)]
        if moves is None and (unseen := self.training.unseen) and patterns.labels.shape[1] > 1:
            slopes = shared_mistakes(patterns.labels, posterior, counts) * kernels.DRIFT
            new = shifted_counts(
                patterns.labels, slopes * unseen**0.5, self.training.terms.distances
            )
            counted = list(map(np.concatenate, zip(counted, new, strict=True)))
        own = [(self.by_class.spread, self.by_class.labels)] if self.by_class else []
        return Shifts._make([*counted, np.reshape(own, (-1, 2))])

    def _effects(self, patterns: Patterns) -> Iterator[tuple[slice, Floats]]:
        at_once = max(1, _MOST_ENTRIES // (len(self.covariance) * len(patterns.base)))
        for first in range(0, len(patterns.labels), at_once):
            rows = slice(first, first + at_once)
            yield rows, self.training.terms.effects(patterns.take(rows))


def learn(sets: Sequence[TrainingSet]) -> list[Correction]:
    """Corrections that are learnt together tell each other which kernels are likely."""
    fits = list(map(_under_each_kernel, sets))
    support = np.array([fit[0] for fit in fits]).T
    own = _OWN_CHANCES * np.exp(kernels.LOG_CHANCES)[:, None]
    weights = np.zeros_like(support)
    for _ in range(_MOST_STEPS if len(sets) > 1 else 1):
        others = weights.sum(axis=1, keepdims=True) - weights
        weights, _ = column_softmax(support + np.log(own + others.clip(0)))
    corrections = []
    for training, (_, means, covariances, moves), each in zip(sets, fits, weights.T, strict=True):
        bold, wary = (each**power / (each**power).sum() for power in (_BOLD, _WARY))
        mean = np.tensordot(bold, means, 1)
        apart = means[:, -1] - mean[-1]
        covariance = (covariances.T @ wary) + (apart.T * wary) @ apart
        still, sensitivity = float(each[kernels.STILL]), moves.T @ bold
        corrections.append(Correction(training, mean, covariance, still, sensitivity))
    return [correction.with_classes() for correction in corrections]


def _under_each_kernel(training: TrainingSet) -> tuple[Floats, Floats, Floats, Floats]:
    """The log likelihood, the terms' means at each place, and at present their covariance and
    their sensitivity.
    """
    places, terms = training.places, training.terms
    answered = training.patterns.labels >= 0
    voters = answered.sum() / len(answered) if len(answered) else answered.shape[1]
    priors = kernels.covariances(
        places, len(terms.offsets), terms.further_votes, training.doubt, voters, training.unseen
    )
    size = priors.shape[1] // len(places)
    if not len(training.truth):
        return np.zeros(len(priors)), np.zeros((len(priors), 1, size)), priors, priors[:, :, :0]
    past, across = priors[:, :-size, :-size], priors[:, :-size, -size:]
    information, score, pulls = _Likelihood(training).near_mode(past[kernels.LIVELY])

    # With K a prior covariance, the posterior mean is K·(I + J·K)⁻¹·h.
    systems = np.eye(len(score)) + information @ past
    scores = np.tile(np.column_stack([score, pulls]), (len(past), 1, 1))
    sides = np.concatenate([scores, information @ across], axis=2)
    factors, _, answers, _ = zip(*map(dgesv, systems, sides), strict=True)
    solved, pivots = np.array(answers), np.array([factor.diagonal() for factor in factors])
    support = ((past @ score) * solved[:, :, 0]).sum(axis=1) - np.log(np.abs(pivots)).sum(axis=1)
    means = (priors[:, :, :-size] @ solved[:, :, :1]).reshape(len(priors), -1, size)
    covariances = priors[:, -size:, -size:] - across.mT @ solved[:, :, -size:]
    support = support / 2 + kernels.log_odds_at(training.unrest)
    return support, means, covariances, across.mT @ solved[:, :, 1:-size]


class _Likelihood:
    """Of the labels, as a function of every span's terms."""

    def __init__(self, training: TrainingSet) -> None:
        self._training = training
        self._effects = training.terms.effects(training.patterns)
        self._observed = self._effects[:, training.truth, np.arange(len(training.truth))]
        self._edges = np.searchsorted(training.span, np.arange(len(training.places)))

    def near_mode(self, prior: Floats) -> tuple[Floats, Floats, Floats]:
        """J and h of the quadratic hᵀθ − θᵀJθ/2 that touches it where the posterior peaks, and
        how each cause of doubt in q would move h.
        """
        mode, logits = np.zeros(len(prior)), self._training.patterns.base
        for steps in range(_MOST_STEPS):
            information, slope, pulls = self._derivatives(logits)
            score = slope + information @ mode
            step = prior @ dgesv(np.eye(len(prior)) + information @ prior, score)[2] - mode
            each = step.reshape(-1, len(self._effects)).T[:, self._training.span]
            moved = np.einsum("akp,ap->kp", self._effects, each)
            if (longest := np.ptp(moved, axis=0).max()) < _SETTLED:
                break
            share = min(1, _LONGEST_STEP / (1 + steps / 5) / longest)  # so that it cannot cycle
            mode, logits = mode + share * step, logits + share * moved
        return information, score, pulls

    def _derivatives(self, logits: Floats) -> tuple[Floats, Floats, Floats]:
        training, size = self._training, len(self._effects)
        chances, _ = column_softmax(logits)
        expected = _expected(self._effects, chances)
        residuals, weight = (self._observed - expected)[None] * training.weight, training.weight
        if len(q := training.chance):
            silent = np.maximum(1 - q * chances[1], _LEAST_SILENCE)
            heard = q * chances[0] / silent  # how much of a negative label a silence is
            pull = (expected - self._effects[:, 1]) * weight * q * chances[1] / silent
            residuals *= np.where(training.truth, 1, heard)
            residuals = np.concatenate([residuals, pull * training.chance_doubt.T[:, None]])
            weight = weight * heard
        spread = (self._effects - expected[:, None]) * np.sqrt(chances * weight)
        slopes = np.add.reduceat(residuals, self._edges[:-1], axis=2).T.reshape(-1, len(residuals))
        information = np.zeros((len(slopes), len(slopes)))
        for span in range(len(self._edges) - 1):
            part = spread[:, :, self._edges[span] : self._edges[span + 1]].reshape(size, -1)
            block = slice(span * size, (span + 1) * size)
            information[block, block] = part @ part.T
        return information, slopes[:, 0], slopes[:, 1:]


def _expected(effects: Floats, chances: Floats) -> Floats:
    expected: Floats = np.einsum("akp,kp->ap", effects, chances)
    return expected
