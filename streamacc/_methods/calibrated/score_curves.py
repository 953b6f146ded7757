"""One classifier's chance of the positive class, as a smooth curve over the steps of its score.

    logit P(positive | step) = start(step) + level + Σ_k β_k · φ_k(x),    β ~ Normal(0, τ²)

x is the step's rank among the outputs, as a normal score, so the same curves suit scores that are
spread evenly, all under 0.02, or saturated. φ is a line in x and a few bumps, which let the curve
bend, and even fall. Several τ are weighted by how well each explains the labels, in Laplace's
approximation.
"""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy.special import expit, logit, ndtri, softmax

from streamacc._summaries.cells import Floats, Ints, labels_of, sums_by
from streamacc._summaries.reference import Reference
from streamacc._summaries.scores import BIN_OF_STEP, CELL_OF_STEP, LOWEST_SCORE, STEPS

SIDE = labels_of(CELL_OF_STEP).clip(0)  # the label that each step gave
CELL = CELL_OF_STEP.astype(np.int64)

_BUMPS, _BUMP_WIDTH, _BUMP_SIZE = np.arange(-2.5, 3), 0.7, 0.7
_LEVEL = 5.0  # the prior spread of a level, which is as good as free
_WARY = 0.5  # a power of the weights: the spread gives the less likely τ more than their due
_SATURATED = 1e-4  # beyond it, a score says more of the model than of the class
_TILTS = np.linspace(0, 2, 5)  # what may be added to the slope of a stated curve
_MOST_STEPS, _SETTLED, _LONGEST_STEP = 30, 0.01, 2.0
_LEVELLING_STEPS = 6
_EDGE = 1e-12


class Curve(NamedTuple):
    logits: Floats
    doubt: Floats  # how independent standard normal terms would move them: terms × steps


STATED = Curve(0.75 * logit(LOWEST_SCORE.clip(_SATURATED, 1 - _SATURATED)), np.empty((0, STEPS)))


class Prior(NamedTuple):
    sizes: tuple[float, ...]  # τ, the largest last
    chances: tuple[float, ...]


TRIED = Prior((0.05, 0.25, 1.0), (0.6, 0.3, 0.1))  # for a curve that labels have shaped before
UNTRIED = Prior((0.3, 0.8, 2.0), (0.4, 0.4, 0.2))
TILTED = Prior((0.5, 1.0, 2.0), (0.4, 0.4, 0.2))  # wider, for the doubt in the tilt


class Labelled(NamedTuple):
    """Labels by step, with their weights."""

    examples: Floats
    positives: Floats


def fitted(
    start: Floats, outputs: Floats, labels: Labelled, prior: Prior, levels: int, stray: float = 0
) -> Curve:
    """With two `levels`, each side of the threshold has its own.

    `stray` is the variance by which each β may have changed since the labels.
    """
    shapes, seen = _shapes(outputs), labels.examples > 0
    effects = np.vstack([_LEVEL * np.eye(levels)[:, SIDE % levels], shapes])
    sizes = np.array(prior.sizes)[:, None] ** (np.arange(len(effects)) >= levels)
    precisions = np.eye(len(effects)) / sizes[:, None] ** 2

    mode, own = np.zeros(len(effects)), effects[:, seen]
    examples, positives = labels.examples[seen], labels.positives[seen]
    for steps in range(_MOST_STEPS):
        chances = expit(start[seen] + mode @ own)
        information = own * (examples * chances * (1 - chances)) @ own.T
        score = own @ (positives - examples * chances) + information @ mode
        step = np.linalg.solve(information + precisions[-1], score) - mode
        if (longest := np.abs(step @ own).max(initial=0)) < _SETTLED:
            break
        mode += step * min(1, _LONGEST_STEP / (1 + steps / 5) / longest)  # so that it cannot cycle

    covariances = np.linalg.inv(information + precisions)
    means = covariances @ score
    support = (means @ score + np.linalg.slogdet(covariances)[1]) / 2
    support += np.log(prior.chances) - np.log(sizes).sum(axis=1)
    mean, wary = softmax(support) @ means, softmax(_WARY * support)
    covariance = covariances.T @ wary + ((means - mean).T * wary) @ (means - mean)
    root = np.linalg.cholesky(covariance[levels:, levels:] + stray * np.eye(len(shapes)))
    return Curve(start + mean @ effects, root.T @ shapes)


def tilted(outputs: Floats, positives: Floats) -> Curve:
    """The stated curve, tilted until it has so many positives on each side of the threshold.

    Scores that are no chances may rank far better than they state, and few labels lie where
    that shows. How the two sides differ shows it best.
    """
    (line, *_), size = _shapes(outputs), sums_by(SIDE, outputs, 2)
    if not size.all():
        return STATED
    curves = STATED.logits + _TILTS[:, None] * line
    level = _logit_of_share(positives.sum(), size.sum())
    for _ in range(_LEVELLING_STEPS):
        curves += (level - _logit_of_share(expit(curves) @ outputs, size.sum()))[:, None]
    found = expit(curves) * outputs
    recalls = found @ SIDE / found.sum(axis=1)
    tilt = np.interp(positives[1] / positives.sum().clip(_EDGE), recalls, _TILTS)
    return STATED._replace(logits=STATED.logits + tilt * line)


def _shapes(outputs: Floats) -> Floats:
    """φ: shapes × steps."""
    tied = np.bincount(BIN_OF_STEP, outputs)
    x = ndtri((tied.cumsum() - tied / 2 + 0.5) / (tied.sum() + 1))
    bumps = _BUMP_SIZE * np.exp(-(((x - _BUMPS[:, None]) / _BUMP_WIDTH) ** 2) / 2)
    return np.vstack([x, bumps])[:, BIN_OF_STEP]


def levelled(logits: Floats, outputs: Floats, group: Ints, positives: Floats) -> Floats:
    """Moves each group of steps up or down, until its outputs hold so many positives."""
    size = sums_by(group, outputs)
    wanted = _logit_of_share(positives, size)
    for _ in range(_MOST_STEPS):
        chances = expit(logits)
        found = sums_by(group, outputs * chances)
        variance = sums_by(group, outputs * chances * (1 - chances))
        # The logit of a group's share moves more slowly than its steps', the more they differ.
        pace = variance * size / (found * (size - found)).clip(_EDGE)
        gaps = (wanted - _logit_of_share(found, size)) * (size > 0)
        logits = logits + (gaps / pace.clip(0.5, 1))[group]
        if np.abs(gaps).max() < _SETTLED**2:
            break
    return logits


def _logit_of_share(part: Floats, whole: Floats) -> Floats:
    logits: Floats = logit((part / whole.clip(_EDGE)).clip(_EDGE, 1 - _EDGE))
    return logits


class ReferenceCurve:
    """It also tells how much likelier a positive is than the coarse bin of its score says."""

    def __init__(self, truths: Floats) -> None:
        """`truths` are steps × true classes."""
        outputs = truths.sum(axis=1)
        fit = fitted(STATED.logits, outputs, Labelled(outputs, truths[:, 1]), UNTRIED, levels=1)
        self.curve = fit
        self._usual, self._seen = self._by_cell(outputs), sums_by(CELL, outputs) > 0
        self.lift_of_step = (fit.logits - self._usual[CELL]) * self._seen[CELL]

    def lift_of_cell(self, outputs: Floats) -> Floats:
        """For a window that has these outputs by step."""
        both = self._seen & (sums_by(CELL, outputs) > 0)
        lift: Floats = (self._by_cell(outputs) - self._usual) * both
        return lift

    def _by_cell(self, outputs: Floats) -> Floats:
        positives = sums_by(CELL, outputs * expit(self.curve.logits))
        return _logit_of_share(positives, sums_by(CELL, outputs))


_of_references: WeakKeyDictionary[Reference, dict[str, ReferenceCurve]] = WeakKeyDictionary()


def reference_curves(reference: Reference) -> dict[str, ReferenceCurve]:
    """Of each classifier that has scores there, for both classes."""
    if reference not in _of_references:
        counts = reference.score_counts().items() if reference.classes == 2 else ()
        _of_references[reference] = {
            name: ReferenceCurve(truths) for name, truths in counts if truths.any(axis=0).all()
        }
    return _of_references[reference]
