"""One classifier's chance of the positive class, as a smooth curve over the steps of its score.

    logit P(positive | step) = start(step) + level + Σ_k β_k · φ_k(x),    β ~ Normal(0, τ²)

x is the step's rank among the outputs, as a normal score, so the same curves suit scores that are
spread evenly, all under 0.02, or saturated. φ is a line in x and a few bumps, which let the curve
bend, and even fall. Several τ are weighted by how well each explains the labels, in Laplace's
approximation.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, ndtri

from streamacc._methods.posterior import column_softmax
from streamacc._methods.ragged import Ragged
from streamacc._summaries.cells import CELLS_PER_CLASS, Bools, Floats, Ints, labels_of, sums_by
from streamacc._summaries.reference import Reference, once_per_reference
from streamacc._summaries.scores import BIN_OF_STEP, BINS, CELL_OF_STEP, LOWEST_SCORE, STEPS

SIDE = labels_of(CELL_OF_STEP).clip(0)  # the label that each step gave
CELL = CELL_OF_STEP.astype(np.int64)
CELLS = 3 * CELLS_PER_CLASS  # of two classes

_BUMPS, _BUMP_WIDTH, _BUMP_SIZE = np.arange(-2.5, 3), 0.7, 0.7
_SHAPES = 1 + len(_BUMPS)
_LEVEL = 5.0  # the prior spread of a level, which is as good as free
_WARY = 0.5  # a power of the weights: the spread gives the less likely τ more than their due
_SATURATED = 1e-4  # beyond it, a score says more of the model than of the class
_TILTS = np.linspace(0, 2, 5)  # what may be added to the slope of a stated curve
_MOST_STEPS, _SETTLED, _LONGEST_STEP = 30, 0.01, 2.0
_LEVELLING_STEPS = 6
_EDGE = 1e-12
_SUREST = 200  # a logit, beyond which odds might overflow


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


class Held:
    """The steps at which each of several curves is needed, end to end: its rows."""

    def __init__(self, needed: Bools) -> None:
        """`needed` is curves × steps."""
        self.places = np.flatnonzero(needed)
        self.curves = Ragged(np.count_nonzero(needed, axis=1))
        self.curve = self.curves.owner
        self.step = self.places - self.curve * STEPS
        self.side, self.bin = SIDE[self.step], BIN_OF_STEP[self.step]

    def of(self, curves: Sequence[Curve]) -> Curve:
        """Its rows of curves that have every step, and as many terms."""
        steps = [self.step[rows] for rows in self.curves.slices]
        logits, doubt = (
            np.concatenate([a.take(own, axis=-1) for a, own in zip(arrays, steps, strict=True)], -1)
            for arrays in zip(*curves, strict=True)
        )
        return Curve(logits, doubt)

    def sums(self, group: Ints, amounts: Sequence[Floats], groups: int) -> Floats:
        """Amounts × curves × groups."""
        slots, shape = self.curve * groups + group, (len(self.curves), groups)
        return np.array(
            [sums_by(slots, each, shape[0] * groups).reshape(shape) for each in amounts]
        )

    def ranks(self, amounts: Floats) -> tuple[Floats, Floats]:
        """How much of its curve's amounts lies below the middle of each row's bin, and in all."""
        (tied,), slots = self.sums(self.bin, [amounts], BINS), self.curve * BINS + self.bin
        below = tied.cumsum(axis=1)
        return below.take(slots) - tied.take(slots) / 2, self.curves.spread(below[:, -1])


_EVERY_STEP = Held(np.ones((1, STEPS), bool))


def fitted(
    held: Held,
    start: Floats,
    outputs: Floats,
    labels: Labelled,
    prior: Prior,
    levels: int,
    stray: Floats,
) -> Curve:
    """With two `levels`, each side of the threshold has its own.

    `stray` is the variance by which each curve's β may have changed since the labels.
    """
    of_levels = _LEVEL * (held.side % levels == np.arange(levels)[:, None])
    effects = np.concatenate([of_levels, _shapes(held, outputs)])
    sizes = np.array(prior.sizes)[:, None] ** (np.arange(len(effects)) >= levels)
    precisions = np.eye(len(effects)) / sizes[:, None] ** 2

    (seen,) = (labels.examples > 0).nonzero()
    curves, own = Ragged.of(held.curve[seen], len(held.curves)), effects.take(seen, axis=1)
    logits, examples, positives = start[seen], labels.examples[seen], labels.positives[seen]
    modes = np.zeros((len(curves), len(effects), 1))
    for steps in range(_MOST_STEPS):
        chances = expit(logits)
        information = curves.products(own * (examples * chances * (1 - chances)), own)
        scores = curves.sums(own * (positives - examples * chances)).T[..., None]
        scores += information @ modes
        step = np.linalg.solve(information + precisions[-1], scores) - modes
        moved = np.einsum("ar,ar->r", curves.spread(step[..., 0].T), own)
        if (longest := curves.maxima(np.abs(moved))).max() < _SETTLED:
            break
        reach = _LONGEST_STEP / (1 + steps / 5)  # so that it cannot cycle
        share = (longest >= _SETTLED) * reach / np.maximum(longest, reach)
        modes, logits = modes + share[:, None, None] * step, logits + curves.spread(share) * moved

    covariances = np.linalg.inv(information[:, None] + precisions)
    means = (covariances @ scores[:, None])[..., 0]
    support = ((means @ scores)[..., 0] + np.linalg.slogdet(covariances)[1]) / 2
    support += np.log(prior.chances) - np.log(sizes).sum(axis=1)
    likely, wary = (column_softmax(power * support.T)[0].T[:, None] for power in (1, _WARY))
    apart = means - (mean := likely @ means)
    covariance = np.einsum("ct,ctab->cab", wary[:, 0], covariances) + (apart.mT * wary) @ apart
    covariance = covariance[:, levels:, levels:] + stray[:, None, None] * np.eye(_SHAPES)
    terms = np.zeros((len(curves), 1 + _SHAPES, len(effects)))
    terms[:, :1], terms[:, 1:, levels:] = mean, np.linalg.cholesky(covariance).mT
    moves = held.curves.transformed(terms, effects)
    return Curve(start + moves[0], moves[1:])


def tilted(outputs: Floats, positives: Floats) -> Curve:
    """The stated curve, tilted until it has so many positives on each side of the threshold.

    Scores that are no chances may rank far better than they state, and few labels lie where
    that shows. How the two sides differ shows it best.
    """
    (line, *_), size = _shapes(_EVERY_STEP, outputs), sums_by(SIDE, outputs, 2)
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


def _shapes(held: Held, outputs: Floats) -> Floats:
    """φ: shapes × rows."""
    below, total = held.ranks(outputs)
    x = ndtri((below + 0.5) / (total + 1))
    bumps = _BUMP_SIZE * np.exp((x - _BUMPS[:, None]) ** 2 / (-2 * _BUMP_WIDTH**2))
    return np.concatenate([x[None], bumps])


def levelled(held: Held, logits: Floats, outputs: Floats, group: Ints, positives: Floats) -> Floats:
    """Moves each group of steps up or down, until its outputs hold so many positives.

    `positives` are curves × groups.
    """
    slots, groups = held.curve * positives.shape[1] + group, positives.size
    size = sums_by(slots, outputs, groups)
    wanted, moving = _logit_of_share(positives.ravel(), size), size > 0
    odds, moves = np.exp(logits.clip(-_SUREST, _SUREST)), np.zeros(groups)
    for _ in range(_MOST_STEPS):
        moved = odds * np.exp(moves)[slots]
        against = 1 / (1 + moved)
        expected = outputs * moved * against
        found, variance = (sums_by(slots, each, groups) for each in (expected, expected * against))
        # The logit of a group's share moves more slowly than its steps', the more they differ.
        pace = variance * size / np.maximum(found * (size - found), _EDGE)
        gaps = (wanted - _logit_of_share(found, size)) * moving
        moves = (moves + gaps / pace.clip(0.5, 1)).clip(-_SUREST, _SUREST)
        if not (moving := np.abs(gaps) >= _SETTLED**2).any():
            break
    levels: Floats = logits + moves[slots]
    return levels


def _logit_of_share(part: Floats, whole: Floats) -> Floats:
    logits: Floats = logit((part / np.maximum(whole, _EDGE)).clip(_EDGE, 1 - _EDGE))
    return logits


class ReferenceCurve:
    """It also tells how much likelier a positive is than the coarse bin of its score says."""

    def __init__(self, truths: Floats) -> None:
        """`truths` are steps × true classes."""
        outputs = truths.sum(axis=1)
        labels, still = Labelled(outputs, truths[:, 1]), np.zeros(1)
        self.curve = fitted(_EVERY_STEP, STATED.logits, outputs, labels, UNTRIED, 1, still)
        self._chances = expit(self.curve.logits)
        (self._usual,), (self._seen,) = self._by_cell(outputs[None])
        self.lift_of_step = (self.curve.logits - self._usual[CELL]) * self._seen[CELL]

    def lift_of_cell(self, outputs: Floats) -> Floats:
        """Tables × cells, from those tables' outputs by step."""
        logits, seen = self._by_cell(outputs)
        lift: Floats = (logits - self._usual) * (seen & self._seen)
        return lift

    def _by_cell(self, outputs: Floats) -> tuple[Floats, Bools]:
        slots = (np.arange(len(outputs))[:, None] * CELLS + CELL).ravel()
        size, positives = (
            sums_by(slots, each.ravel(), len(outputs) * CELLS).reshape(-1, CELLS)
            for each in (outputs, outputs * self._chances)
        )
        return _logit_of_share(positives, size), size > 0


@once_per_reference
def reference_curves(reference: Reference) -> dict[str, ReferenceCurve]:
    """Of each classifier that has scores there, for both classes."""
    counts = reference.score_counts().items() if reference.classes == 2 else ()
    return {name: ReferenceCurve(truths) for name, truths in counts if truths.any(axis=0).all()}
