"""The difference between two classifiers in any metric, from labels in strata of known size.

Weighted labels fill in the table that the metric reads. Each label has an influence on the
difference, and a stratum's mean influence has a score interval, as a rate has. An end of that
interval is reached by *turning* a share of the stratum's labels to their most telling class.

The metric is then read anew, since with few positives it is far from linear: misses that no label
has shown would shrink a difference in recall, but never reverse it.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from streamacc._labels.comparing.strata import Strata
from streamacc._labels.rates import ratio
from streamacc._methods.confusion import confusion
from streamacc._methods.influence import Slopes, ranking_influence
from streamacc._metrics import Metric, Ranking, Scale
from streamacc._results import Interval
from streamacc._summaries.cells import Floats, Ints, labels_of
from streamacc._summaries.scores import BARE_STEPS, BIN_OF_STEP

_TRACE = 1e-3  # of a pattern's examples: enough to keep a metric defined, and off its bounds
# The two outputs that stand in for a stratum with no label, as `challenger_strata` orders them.
_TYPICAL_PAIRED = np.array([[1, 1], [0, 0], [1, 0], [0, 1]])
_TYPICAL_UNPAIRED = np.array([[1, 1], [0, 0], [1, 1], [0, 0]])


class _Patterns(NamedTuple):
    """The distinct outputs among each stratum's labels."""

    stratum: Ints
    outputs: Ints  # patterns × 2: classes, or else ranks of scores; -1 on a side that it is not on
    truths: Floats  # patterns × classes: shares of their stratum
    label_pattern: Ints
    label_class: Ints


class _Turn(NamedTuple):
    """What turning the labels would do, to lower the difference or to raise it."""

    sign: int
    change: Floats  # in the truths, if all were turned
    room: Floats  # patterns × classes: how far such a label could move its stratum's rate


class MetricGap:
    """The challenger's figure less the champion's. It is NaN where either is not defined."""

    def __init__(self, strata: Strata, columns: list[int], metric: Metric, scale: Scale) -> None:
        self._strata, self._metric, self._scale = strata, metric, scale
        self._patterns = patterns = _patterns(strata, columns, metric, len(scale.values) or 2)
        self._member = patterns.stratum == np.arange(len(strata.counts))[:, None]
        self.value = self._gap(patterns.truths)

        influence = self._influence()
        least = np.where(self._member, influence.min(axis=1), np.inf).min(axis=1)
        most = np.where(self._member, influence.max(axis=1), -np.inf).max(axis=1)
        self._mean, self._extreme = self._averaged(influence), np.maximum(-least, most)
        # Within a stratum, an influence is scaled to go from 0 to 1, as a rate does.
        ranges = (most - least)[patterns.stratum, None]
        self._scaled = ratio(influence - least[patterns.stratum, None], ranges)
        self._turns = self._turn(-1), self._turn(1)

    def interval(self, z: float, of_traffic: bool) -> Interval:
        strata, labelled = self._strata, (self._patterns.label_pattern, self._patterns.label_class)
        down, up = self._turns
        room = down.room[labelled], up.room[labelled]
        rates = strata.rates(self._scaled[labelled], of_traffic, room)
        variance = self._mean**2 * strata.variances(of_traffic)
        if of_traffic:  # a kind of example that has not come yet may still come about so often
            variance += (strata.shares == 0) * (z * self._extreme) ** 2
        of_sizes = z * np.sqrt((variance / strata.wholes**2).sum())

        def reach(turn: _Turn, ends: Floats) -> float:
            turned = ratio(np.abs(ends - rates.value), self._averaged(turn.room))
            turned = np.where(strata.counts > 0, turned, 1).clip(max=1 - _TRACE)
            return float(np.hypot(self._furthest(turn, turned), of_sizes))

        lows, highs = rates.interval(z)
        return self.value - reach(down, lows), self.value + reach(up, highs)

    def _furthest(self, turn: _Turn, turned: Floats) -> float:
        """That any strata move the difference together. If it is linear, that is in quadrature."""

        def moved(shares: Floats) -> float:
            truths = self._patterns.truths + turn.change * shares[self._patterns.stratum, None]
            return float(np.fmax(turn.sign * (self._gap(truths) - self.value), 0))

        alone = np.array([moved(shares) for shares in np.diag(turned)])
        subsets = product(*({0.0, each} for each in alone))
        several = (np.array(each) for each in subsets if np.count_nonzero(each) > 1)
        together = (moved(turned * each / np.linalg.norm(each)) for each in several)
        return float(max([*alone, *together]))

    def _turn(self, sign: int) -> _Turn:
        truths, telling = self._patterns.truths, sign * self._scaled
        turned = np.eye(truths.shape[1])[telling.argmax(axis=1)] * truths.sum(axis=1)[:, None]
        return _Turn(sign, turned - truths, telling.max(axis=1)[:, None] - telling)

    def _averaged(self, amounts: Floats) -> Floats:
        """Over each stratum's labels. `amounts` are patterns × classes."""
        means: Floats = self._member @ (self._patterns.truths * amounts).sum(axis=1)
        return means

    def _gap(self, truths: Floats) -> float:
        outputs, shares = self._patterns.outputs, self._of_sides(truths)
        if self._metric.reads is Ranking:
            figures = self._metric.of(_ranking(outputs, shares))
        else:
            figures = self._metric.of(confusion(outputs, shares, self._scale))
        champion, challenger = figures[:, 1] if self._metric.by_class else figures
        return float(challenger - champion)

    def _influence(self) -> Floats:
        """Of one more example on the difference: patterns × classes."""
        outputs, truths = self._patterns.outputs, self._patterns.truths
        shares = self._of_sides(truths + _TRACE * truths.mean(axis=1)[:, None])
        if self._metric.reads is Ranking:
            table = _ranking(outputs, shares)
            by_rank = (
                ranking_influence(self._metric, table.outputs[j], table.positives[j])
                for j in (0, 1)
            )
            each = [of[ranks] for of, ranks in zip(by_rank, outputs.T, strict=True)]
        else:
            slopes = Slopes(self._metric, confusion(outputs, shares, self._scale))
            each = [slopes.influence(j, said) for j, said in enumerate(outputs.T)]
        champion, challenger = each * (outputs.T >= 0)[..., None]
        influence: Floats = challenger - champion
        return influence

    def _of_sides(self, truths: Floats) -> Floats:
        """As shares of their side, and not of their stratum."""
        shares: Floats = truths * self._strata.shares[self._patterns.stratum, None]
        return shares


def _patterns(strata: Strata, columns: list[int], metric: Metric, classes: int) -> _Patterns:
    """A stratum with no label is made up: in half of it each classifier is right.

    Of the classes, the first so many are kept, and any other that the labels or outputs show.
    """
    labels, bare = strata.labels, np.flatnonzero(strata.counts == 0)
    typical = (_TYPICAL_PAIRED if strata.sides.all() else _TYPICAL_UNPAIRED)[bare % 4]
    said = typical.repeat(2, axis=0)
    stratum = np.append(strata.stratum, bare.repeat(2))
    weight = np.append(strata.weight, np.full(len(said), 0.5))
    truth = np.append(labels.truth, typical)
    if metric.reads is Ranking:
        steps = np.vstack([labels.steps[:, columns], np.take(BARE_STEPS, said)])
        outputs = np.searchsorted(np.unique(-BIN_OF_STEP[steps]), -BIN_OF_STEP[steps])
    else:
        outputs = np.vstack([labels_of(labels.cells[:, columns]).clip(0), said])
        kept = np.union1d(np.append(outputs, truth), range(classes))
        outputs, truth = np.searchsorted(kept, outputs), np.searchsorted(kept, truth)
        classes = len(kept)
    outputs = np.where(strata.sides.T[stratum], outputs, -1)
    keys = np.column_stack([stratum, outputs]) @ (outputs.max() + 2) ** np.array([2, 1, 0])
    _, first, pattern = np.unique(keys, return_index=True, return_inverse=True)
    truths, real = np.zeros((len(first), classes)), len(labels)
    np.add.at(truths, (pattern, truth), weight)
    return _Patterns(stratum[first], outputs[first], truths, pattern[:real], truth[:real])


def _ranking(ranks: Ints, truths: Floats) -> Ranking:
    by_rank = np.zeros((2, ranks.max() + 1, 2))
    pattern, side = np.nonzero(ranks >= 0)
    np.add.at(by_rank, (side, ranks[pattern, side]), truths[pattern])
    return Ranking(by_rank.sum(axis=2), by_rank[..., 1])
