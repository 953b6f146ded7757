"""Finds the terms of corrections from their labels, for many corrections at once.

The terms are a Gaussian process over the spans of age. Each of the `kernels` is such a process,
weighted by how well it explains the labels, in Laplace's approximation.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple, TypeVar

import numpy as np

from streamacc._methods.batches import by_shape, in_batches
from streamacc._methods.calibrated import kernels
from streamacc._methods.calibrated.by_class import ByClass
from streamacc._methods.calibrated.correction import Correction, Patterns, TrainingSet, expected
from streamacc._methods.posterior import column_softmax
from streamacc._methods.ragged import Ragged
from streamacc._summaries.cells import Floats

_MOST_ENTRIES = 300_000  # of a batch's effects and priors
# Powers of the kernels' weights. The estimate leans to the likeliest, as a median would. Its
# spread gives the others more than their due, since the world may follow none of them.
_BOLD, _WARY = 2.0, 0.5
_OWN_CHANCES = 2.0  # how many other corrections it takes to outweigh the kernels' prior chances
_CLASS_SPREAD = 0.35, 0.9  # the least and the most that one class is taken to be off, in logits
_MOST_STEPS = 25
_LEAST_SILENCE = 1e-12  # a chance
_SETTLED, _LONGEST_STEP = 0.3, 3.0  # in logits

_Result = TypeVar("_Result")


class _Fit(NamedTuple):
    """Of one set, under each kernel."""

    training: TrainingSet
    support: Floats  # the log likelihood
    means: Floats  # of the terms at each place
    covariances: Floats  # at present
    sensitivities: Floats


class Memory:
    """What a solve has learnt, by name, and what the last solve had."""

    def __init__(self, last: object) -> None:
        self.last: dict[Hashable, Any] = last if isinstance(last, dict) else {}
        self.learnt: dict[Hashable, Any] = {}

    def recalled(self, name: Hashable, source: Hashable, work: Callable[[], _Result]) -> _Result:
        """The last solve's result if its `source` was the same, and is not None."""
        result: _Result
        known, result = self.last.get(name, (None, None))
        if source is None or source != known:
            result = work()
        self.learnt[name] = source, result
        return result


class Lesson(NamedTuple):
    """Sets whose corrections tell each other which kernels are likely."""

    memory: Memory
    name: Hashable
    sets: Sequence[TrainingSet]


def learn(lessons: Sequence[Lesson]) -> None:
    """Puts their corrections in their memories: the last solve's, if the sets are the same."""
    new = []
    for memory, name, sets in lessons:
        memory.learnt[name] = known = memory.last.get(name, [])
        trained = [correction.training for correction in known]
        if len(trained) != len(sets) or not all(map(TrainingSet.same_as, trained, sets)):
            new.append(Lesson(memory, name, sets))
    for lesson, found in zip(new, _fitted([each.sets for each in new]) if new else [], strict=True):
        lesson.memory.learnt[lesson.name] = found


def _fitted(groups: Sequence[Sequence[TrainingSet]]) -> list[list[Correction]]:
    fits = in_batches(list(chain.from_iterable(groups)), _shape, _load, _under_each_kernel)
    support, members = np.array([fit.support for fit in fits]).T, Ragged(list(map(len, groups)))
    own = _OWN_CHANCES * np.exp(kernels.LOG_CHANCES)[:, None]
    weights = np.zeros_like(support)
    for _ in range(_MOST_STEPS if len(fits) > len(groups) else 1):
        others = members.spread(members.sums(weights)) - weights
        weights, _ = column_softmax(support + np.log(own + np.maximum(others, 0)))
    weighed = list(zip(fits, weights.T, strict=True))
    found = by_shape(weighed, lambda each: _shape(each[0].training), _mixed)
    return [found[rows] for rows in members.slices]


def _shape(training: TrainingSet) -> Hashable:
    causes = len(training.chance) > 0
    return training.terms.key, len(training.doubt), len(training.places), causes


def _load(training: TrainingSet) -> float:
    terms = training.terms.count(len(training.doubt) - 1)
    priors = len(kernels.LOG_CHANCES) * (terms * len(training.places)) ** 2
    return (terms * training.patterns.base.size + priors) / _MOST_ENTRIES


def _mixed(weighed: Sequence[tuple[_Fit, Floats]]) -> Iterator[Correction]:
    fits, weights = [fit for fit, _ in weighed], np.array([each for _, each in weighed])
    sets, _, *each = zip(*fits, strict=True)
    means, covariances, sensitivities = map(np.array, each)
    bold, wary = (weights**p / (weights**p).sum(axis=1, keepdims=True) for p in (_BOLD, _WARY))
    mean = np.einsum("sk,skpa->spa", bold, means)
    apart = means[:, :, -1] - mean[:, -1:]
    covariance = np.einsum("sk,skab->sab", wary, covariances) + (apart.mT * wary[:, None]) @ apart
    # Unlike Cholesky's, this root is not upset by a term that has no doubt.
    variances, axes = np.linalg.eigh(covariance)
    doubt = np.zeros((len(fits), axes.shape[1] + 1, axes.shape[1] + 1))
    doubt[:, :-1, :-1] = axes * np.sqrt(np.maximum(variances, 0))[:, None] @ axes.mT
    unseen = [each.unseen * (each.patterns.labels.shape[1] > 1) for each in sets]
    doubt[:, -1, -1] = kernels.DRIFT * np.sqrt(unseen)  # a lone classifier shares no mistakes
    sensitivity = np.einsum("sk,skac->sca", bold, sensitivities)
    still = weights[:, kernels.STILL].tolist()
    own = (map(np.copy, each) for each in (mean, doubt, sensitivity))  # they outlast the batch
    return map(_with_classes, map(Correction, sets, still, *own))


def _with_classes(correction: Correction) -> Correction:
    patterns, terms, truth, weight, span, places, doubt, _, chance, *_ = correction.training
    if not terms.by_class or len(chance):
        return correction
    logits = patterns.base + correction.moves_then(patterns, places[span])
    spread = float(np.clip(doubt[0] / 2, *_CLASS_SPREAD))
    return correction._replace(by_class=ByClass.fit(logits, patterns.labels, truth, weight, spread))


def _under_each_kernel(sets: Sequence[TrainingSet]) -> Iterator[_Fit]:
    """Of sets that have the same terms, and as many spans."""
    terms, labels = sets[0].terms, Ragged([len(training.truth) for training in sets])
    patterns = Patterns.joined([training.patterns for training in sets])
    places, doubt, unseen, unrest = (
        np.array([getattr(training, name) for training in sets])
        for name in ("places", "doubt", "unseen", "unrest")
    )
    voters = np.full(len(sets), float(patterns.labels.shape[1]))
    if len(patterns.labels):
        voters = labels.sums((patterns.labels >= 0).sum(axis=1)) / labels.sizes
    priors = kernels.covariances(
        places, len(terms.offsets), terms.further_votes, doubt, voters, unseen
    )
    each, size = priors.shape[:2], priors.shape[2] // places.shape[1]
    if not len(patterns.labels):
        return map(_Fit, sets, np.zeros(each), np.zeros((*each, 1, size)), priors, priors[..., :0])
    past, across = priors[..., :-size, :-size], priors[..., :-size, -size:]
    likelihood = _Likelihood(sets, patterns, labels)
    information, scores = (a[:, None] for a in likelihood.near_mode(past[:, kernels.LIVELY]))

    # With K a prior covariance, the posterior mean is K·(I + J·K)⁻¹·h.
    systems = np.eye(past.shape[-1]) + information @ past
    sides = np.concatenate([scores.repeat(each[1], axis=1), information @ across], axis=-1)
    solved = np.linalg.solve(systems, sides)
    means = priors[..., :-size] @ solved[..., :1]
    support = (scores[..., :1] * means[..., :-size, :]).sum(axis=(2, 3))
    support = (support - np.linalg.slogdet(systems)[1]) / 2 + kernels.log_odds_at(unrest)
    present = across.mT @ solved[..., 1:]
    covariances = priors[..., -size:, -size:] - present[..., -size:]
    return map(
        _Fit, sets, support, means.reshape(*each, -1, size), covariances, present[..., :-size]
    )


class _Likelihood:
    """Of each set's labels, as a function of every span's terms."""

    def __init__(self, sets: Sequence[TrainingSet], patterns: Patterns, labels: Ragged) -> None:
        self._truth, self._weight, span, self._chance, self._chance_doubt = (
            np.concatenate([getattr(training, name) for training in sets])
            for name in ("truth", "weight", "span", "chance", "chance_doubt")
        )
        self._base, self._effects = patterns.base, sets[0].terms.effects(patterns)
        self._observed = self._effects[:, self._truth, np.arange(len(span))]
        spans = len(sets[0].places) - 1
        self._sets, self._spans = labels, Ragged.of(labels.owner * spans + span, len(sets) * spans)

    def near_mode(self, priors: Floats) -> tuple[Floats, Floats]:
        """J and h of the quadratic hᵀθ − θᵀJθ/2 that touches it where the posterior peaks. Beside
        h is how each cause of doubt in q would move it. A set that has settled stays where it is.
        """
        modes, logits = np.zeros((*priors.shape[:2], 1)), self._base
        for steps in range(_MOST_STEPS):
            information, scores = self._derivatives(logits)
            scores[..., :1] += information @ modes
            systems = np.eye(priors.shape[1]) + information @ priors
            step = priors @ np.linalg.solve(systems, scores[..., :1]) - modes
            each = self._spans.spread(step.reshape(-1, len(self._effects)).T)
            moved = np.einsum("akp,ap->kp", self._effects, each)
            longest = self._sets.maxima(moved.max(axis=0) - moved.min(axis=0))
            if longest.max() < _SETTLED:
                break
            reach = _LONGEST_STEP / (1 + steps / 5)  # so that it cannot cycle
            share = (longest >= _SETTLED) * reach / np.maximum(longest, reach)
            modes = modes + share[:, None, None] * step
            logits = logits + self._sets.spread(share) * moved
        return information, scores

    def _derivatives(self, logits: Floats) -> tuple[Floats, Floats]:
        sets, size, weight = len(self._sets), len(self._effects), self._weight
        chances, _ = column_softmax(logits)
        mean = expected(self._effects, chances)
        residuals = (self._observed - mean)[None] * weight
        if len(q := self._chance):
            silent = np.maximum(1 - q * chances[1], _LEAST_SILENCE)
            heard = q * chances[0] / silent  # how much of a negative label a silence is
            pull = (mean - self._effects[:, 1]) * weight * q * chances[1] / silent
            residuals *= np.where(self._truth, 1, heard)
            residuals = np.concatenate([residuals, pull * self._chance_doubt.T[:, None]])
            weight = weight * heard
        spread = np.subtract(self._effects.swapaxes(1, 2), mean[..., None], order="C")
        spread *= np.sqrt(chances * weight).T
        spread = spread.reshape(size, -1)
        blocks = Ragged(self._spans.sizes * len(chances)).products(spread, spread)
        spans = np.arange(len(self._spans) // sets)
        information = np.zeros((sets, len(spans), size, len(spans), size))
        information[:, spans, :, spans] = blocks.reshape(sets, -1, size, size).swapaxes(0, 1)
        slopes = self._spans.sums(residuals).T.reshape(sets, -1, len(residuals))
        return information.reshape(sets, len(spans) * size, -1), slopes
