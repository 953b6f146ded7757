"""How many of a classifier's outputs at each score are positive, for the metrics of ranking.

Patterns hold scores in only ten bins. Their positives are shared out among the finer steps in the
shape of the reference's curve, and fresh labels then bend that curve. The positives on either side
of the threshold stay as the patterns have them, so these figures agree with precision and recall.
A draw likewise takes its two totals from the patterns' draws, and adds the doubt in the shape.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from streamacc._methods.calibrated import score_curves
from streamacc._methods.calibrated.base_logits import BaseLogits
from streamacc._methods.calibrated.fresh import Fresh
from streamacc._methods.calibrated.score_curves import (
    CELL,
    SIDE,
    Curve,
    Labelled,
    levelled,
)
from streamacc._methods.confusion import Measured, normals
from streamacc._methods.contract import Problem
from streamacc._methods.evidence import FEWEST_LABELS, TrueLabels
from streamacc._metrics import Confusion, Ranking
from streamacc._summaries.cells import Floats, bins_of, sums_by, without_bins
from streamacc._summaries.scores import BIN_OF_STEP, CELL_OF_STEP, LOWEST_SCORE, STEPS
from streamacc._summaries.segments import SegmentKey, owners
from streamacc._summaries.table import Table

_GROUPS = 16  # of scores, in a draw
_REMEMBERED = 100  # labels of the rarer class, after which older ones fade
_WALK = 0.05  # of each term of a curve's shape, for each doubling of the labels' age
_BENT, _MOST_MOVE = 0.22, 2.0  # the same for each logit by which its level has moved, up to so many
_INFORMATION = 0.1  # that one label has of such a term
_FEWEST_OF_A_CLASS = 3  # labels, for a classifier that the reference cannot rank
_FIRST_NORMAL = 600  # past those that the patterns' draws begin with
_EDGE = 1e-9
_HARD_CELL = without_bins(CELL_OF_STEP).astype(np.int64)


class _Taught(NamedTuple):
    """The fresh labels of the domain, or of one segment."""

    labels: TrueLabels
    positive: Floats  # what each would be expected to say, were its example of today
    own: TrueLabels  # those of the window's examples
    lag: float  # how far the curve may have moved since them
    start: float  # of the window, whose own labels never fade

    def known(self, column: int, outputs: Floats) -> Floats:
        """A classifier's outputs whose class is known: classes × steps."""
        known = np.zeros((2, STEPS))
        np.add.at(known, (self.own.truth, self.own.steps[:, column]), self.own.count)
        fitting: Floats = known * np.minimum(outputs / known.sum(axis=0).clip(_EDGE), 1)
        return fitting

    def by_step(self, column: int) -> Labelled:
        """Each side of the threshold is weighed by itself, since it has a level of its own."""
        labels, steps = self.labels, self.labels.steps[:, column]
        rarer = labels.count * (
            labels.truth == (2 * labels.count @ labels.truth < labels.count.sum())
        )
        newer = (rarer.cumsum() - rarer)[np.searchsorted(-labels.time, -labels.time)]
        newer *= labels.time <= self.start
        each, side = labels.weight * np.exp(-newer / _REMEMBERED) * (steps > 0), SIDE[steps]
        weight = each * labels.count
        weight *= (sums_by(side, weight) / sums_by(side, weight * each).clip(_EDGE))[side]
        sums = (sums_by(steps, weight * of, STEPS) for of in (labels.chance, self.positive))
        return Labelled._make(sums)


@dataclass(frozen=True, eq=False)
class _Scores:
    """One classifier's outputs by step."""

    outputs: Floats
    found: Floats  # those known to be positive
    rest: Floats  # those with no label
    chances: Floats
    curve: Curve

    @property
    def sums(self) -> tuple[Floats, Floats, Floats]:
        """As a Ranking has them."""
        expected = self.rest * self.chances
        return self.outputs, self.found + expected, expected * (1 - self.chances)


class Ranker(NamedTuple):
    """Of the domain, or of one segment."""

    starts: Mapping[str, Curve]
    taught: _Taught | None = None

    @classmethod
    def of(
        cls, problem: Problem, base: BaseLogits, fresh: Fresh | None, own: TrueLabels | None
    ) -> "Ranker":
        starts = {name: each.curve for name, each in base.curves.items()}
        if not (fresh and problem.table.scores and own is not None):
            return cls(starts)
        lag = max(stratum.aged.lag() for stratum in fresh.strata)
        start = problem.evidence.start
        return cls(starts, _Taught(fresh.labels, fresh.as_of_today(), own, lag, start))

    def by_segment(self, keys: Sequence[SegmentKey]) -> "list[Ranker]":
        if self.taught is None:
            return [self] * len(keys)
        labels, positive, own, lag, start = self.taught
        of_all, of_own = (owners(keys, each.segments, len(each)) for each in (labels, own))
        return [
            Ranker(
                self.starts,
                _Taught(labels[of_all == n], positive[of_all == n], own[of_own == n], lag, start),
            )
            for n in range(len(keys))
        ]

    def ranked(
        self, counted: Table, patterns: Table, truths: Floats, draws: Confusion | None
    ) -> "tuple[Measured | None, Ranker]":
        """With the ranker that has learnt its curves, for its segments to start from.

        `truths` are of the `patterns`, which may be coarser than those that were `counted`.
        """
        names, counts, each = patterns.classifiers, counted.score_counts(), dict[int, _Scores]()
        for column, name in enumerate(names):
            if name in counts and (
                scores := self._shared_out(counts[name], patterns, column, truths)
            ):
                each[column] = scores
        learnt = self._replace(starts={names[at]: scores.curve for at, scores in each.items()})
        return _measured(each, len(names), draws) if each else None, learnt

    def _shared_out(
        self, outputs: Floats, patterns: Table, column: int, truths: Floats
    ) -> _Scores | None:
        """None if nothing but the classifier's own word would tell how well it ranks."""
        taught, start = self.taught, self.starts.get(patterns.classifiers[column])
        known = taught.known(column, outputs) if taught else np.zeros((2, STEPS))
        rest = (outputs - known.sum(axis=0)).round(9).clip(0)
        labelled = taught and taught.by_step(column)
        if rest.any() and not (start or (labelled and _telling(labelled))):
            return None
        sides = sums_by(patterns.labels[:, column] + 1, truths[:, 1], 3)[1:]
        cells, curve = patterns.cells[:, column], start or score_curves.tilted(outputs, sides)
        cell = CELL if bins_of(cells).any() else _HARD_CELL
        by_cell = sums_by(cells, truths[:, 1], cell.max() + 1)
        curve = curve._replace(logits=levelled(curve.logits, outputs, cell, by_cell))
        if taught and labelled:
            prior = score_curves.TRIED if start else score_curves.TILTED
            stray = _WALK**2 * taught.lag
            if start:
                stray += _unsettled(curve.logits - start.logits, outputs, known.sum())
            bent = score_curves.fitted(curve.logits, outputs, labelled, prior, 2, stray)
            curve = Curve(bent.logits, np.vstack([bent.doubt, curve.doubt]))
        logits = levelled(curve.logits, rest, SIDE, sides - sums_by(SIDE, known[1]))
        return _Scores(outputs, known[1], rest, expit(logits), curve)


def _measured(each: Mapping[int, _Scores], classifiers: int, draws: Confusion | None) -> Measured:
    sums = np.zeros((3, classifiers, STEPS))
    for column, scores in each.items():
        sums[:, column] = scores.sums
    if draws is None:
        return Measured(by_bin(*sums))
    centre, drawn = (np.zeros((n, classifiers, _GROUPS)) for n in (3, len(draws.hits)))
    for column, scores in each.items():
        hits, given = draws.hits[:, column], draws.given[column]
        sides = np.column_stack([given[0] - hits[:, 0], hits[:, 1]])
        centre[:, column], drawn[:, column] = _drawn(scores, sides)
    return Measured(by_bin(*sums), Ranking(centre[0], drawn), Ranking(*centre))


def by_bin(outputs: Floats, positives: Floats, variance: Floats | float = 0.0) -> Ranking:
    """From arrays of classifiers × steps."""
    held = np.flatnonzero(outputs.sum(axis=0))
    (firsts,) = np.diff(BIN_OF_STEP[held], prepend=-1).nonzero()
    by_step = np.array(np.broadcast_arrays(outputs, positives, variance))[..., held]
    outputs, positives, variance = np.add.reduceat(by_step, firsts, axis=-1)[..., ::-1]
    return Ranking(outputs, positives, variance, LOWEST_SCORE[held[firsts]][::-1])


def _unsettled(moves: Floats, outputs: Floats, labels: float) -> float:
    """A curve whose level has moved may have bent as well, which only the window's labels show."""
    variance = _BENT**2 * min(np.average(moves**2, weights=outputs), _MOST_MOVE**2)
    return float(variance / (1 + _INFORMATION * labels * variance))


def _telling(labels: Labelled) -> bool:
    examples, positives = labels.examples.sum(), labels.positives.sum()
    rarer = min(positives, examples - positives)
    return bool(examples >= FEWEST_LABELS and rarer >= _FEWEST_OF_A_CLASS)


def _drawn(scores: _Scores, sides: Floats) -> tuple[Floats, Floats]:
    """Its `sums` in a few groups of scores, and draws of those groups' positives.

    `sides` are draws of the positives below the threshold and above it.
    """
    outputs, positives, luck = scores.sums
    mass = outputs / outputs.sum() + 2 * positives / max(positives.sum(), _EDGE)
    mass = sums_by(BIN_OF_STEP, mass)
    above = 1 - (mass.cumsum() - mass / 2) / mass.sum()
    group = (_GROUPS * above).astype(np.int64).clip(0, _GROUPS - 1)[BIN_OF_STEP]
    member = np.eye(2 * _GROUPS)[SIDE * _GROUPS + group]
    size, mean, variance = np.array([scores.rest, positives - scores.found, luck]) @ member
    share = (mean / size.clip(_EDGE)).clip(_EDGE, 1 - _EDGE)

    # Luck multiplies a group's odds by a lognormal factor, which keeps its count within bounds.
    own = np.log1p(variance / (size * share * (1 - share)).clip(_EDGE) ** 2).clip(max=4)
    moves = (scores.curve.doubt * luck) @ member / variance.clip(_EDGE)
    moves = np.vstack([moves, np.diag(np.sqrt(own))])
    noise = normals(len(sides), len(moves), _FIRST_NORMAL) @ moves + own * (share - 0.5)
    odds, size = np.exp(logit(share) + noise).reshape(-1, 2, _GROUPS), size.reshape(2, _GROUPS)
    wanted = sides - sums_by(SIDE, scores.found)
    wanted = wanted.clip(_EDGE) / (size.sum(axis=1) - wanted).clip(_EDGE)
    for _ in range(3):
        negatives = size / (1 + odds)
        have = (negatives * odds).sum(axis=-1).clip(_EDGE) / negatives.sum(axis=-1).clip(_EDGE)
        odds *= (wanted / have)[..., None]
    *sums, found = (sums_by(group, each, _GROUPS) for each in (*scores.sums, scores.found))
    return np.array(sums), found + (size * odds / (1 + odds)).sum(axis=1)
