"""Tables of classes by outputs that may be the true one, and the intervals that they give.

An example whose label is known counts as what it is. So only the others bring doubt: that of their
chances of each class, and their own luck.

Arrays are stacks, with a first axis of domains or segments. While they are made, draws lie along
the last axis, where numpy is quick. Metrics see them along a new first axis, and that is a view.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logit, ndtri

from streamacc._methods.confusion import (
    by_class,
    by_distance,
    by_output,
    confusion,
    distances,
    rated,
)
from streamacc._metrics import METRICS, Confusion, MetricTable, Priced, Scale
from streamacc._summaries.cells import Floats, Ints

DRAWS, _FEWEST_DRAWS = 500, 100
_MOST_DRAWN = 1_000_000  # numbers in one table's array of draws
_NORMALS = 1021  # rows, after which they repeat
_WIDER = 1.1  # since no model has quite the form of the truth
_UNSEEN, _UNSEEN_OF_CLASS = 0.7, 0.5  # times χ², in labels
_PRIOR_LABELS = 5
_EDGE = 1e-12
_LEAST_LOGIT = -700  # below which its exponential overflows


def intervals(
    expected: MetricTable, draws: MetricTable, confidence: float, centre: MetricTable | None = None
) -> dict[str, Floats]:
    """For each metric that reads them, the middle of the draws in which it is defined, and its own
    figure: … × 2. If the draws are coarser than `expected`, then `centre` is that, as coarse.
    """
    found = {}
    for metric in METRICS:
        if not (metric.interval_field and isinstance(expected, metric.reads)):
            continue
        values, each = metric.of(expected), metric.of(draws)
        each = np.sort(each.reshape(len(each), -1).T)  # NaN is last
        defined = each.shape[1] - np.count_nonzero(np.isnan(each), axis=1)
        outside, rows = (defined * (1 - confidence) / 2).astype(np.int64), np.arange(len(each))
        low, high = each[rows, [outside, defined - 1 - outside]].reshape(2, *values.shape)
        if centre is not None:
            low, high = np.add([low, high], values - metric.of(centre)).clip(0, 1)
        ends = np.stack([np.fmin(low, values), np.fmax(high, values)], axis=-1)
        found[metric.name] = np.where(np.isnan(values)[..., None], np.nan, ends)
    return found


class Shifts(NamedTuple):
    """How independent standard normal terms would move the expected counts."""

    counts: Floats  # terms × classes × the `tallies`
    by_class: Floats  # further terms, one for each count: rows of their precision and their labels

    @classmethod
    def joined(cls, *parts: "Shifts") -> "Shifts":
        """Of stacks."""
        return cls._make(np.concatenate(each, axis=1) for each in zip(*parts, strict=True))


def tallies(labels: Ints, classes: int, apart: Floats) -> Floats:
    """What one example adds to the counts: its class × counts × its pattern.

    The counts are the examples, and then each classifier's hits, its support and its `distances`.
    """
    width, said = labels.shape[1], labels.T
    each = np.ones((classes, 1 + width * (2 + len(apart)), len(labels)))
    each[:, 1 : 1 + width] = said == np.arange(classes)[:, None, None]
    each[:, 1 + width : 1 + 2 * width] = said >= 0
    for first, distance in zip(range(1 + 2 * width, each.shape[1], width), apart, strict=True):
        each[:, first : first + width] = distance[:, said] * (said >= 0)
    return each


def drawn(
    labels: Ints,
    known: Floats,
    counts: Floats,
    posterior: Floats,
    by: Shifts,
    taught: Floats,
    scale: Scale,
) -> Confusion:
    """`counts` are of the examples with no label, and `taught` is how many true labels each one's
    posterior was learnt from.
    """
    width, rivals = labels.shape[2], posterior.shape[2] - 1
    unknown = posterior * counts[..., None]
    sure, rest = confusion(labels, known), confusion(labels, unknown)
    luck = unknown * (1 - posterior)
    hit_luck, support_luck = by_output(labels, luck)
    shifts = by.counts.transpose(0, 3, 2, 1)
    by_examples, by_hits = shifts[:, 0], shifts[:, 1 : 1 + width]
    draws = DRAWS if rest.hits[0].size * DRAWS <= _MOST_DRAWN else _FEWEST_DRAWS
    draw, size = _Draws(draws, by, np.asarray(rest.size)), np.asarray(rest.size)[:, None]

    # A mistake that no label has shown may be of any other class, and each has only its part.
    each = np.broadcast_to((taught * counts)[..., None], labels.shape)
    of_output = rivals * by_class(labels, each, rivals + 1)
    of_output /= np.maximum(rest.outputs, _EDGE)[..., None]
    weights = counts + _EDGE * (labels >= 0).any(axis=2)
    seen = weights.sum(1, keepdims=True) / (weights / (taught + 1)).sum(1, keepdims=True) - 1
    tried = seen * rivals
    hits = draw.count(rest.given, rest.hits, by_hits, hit_luck, of_output)
    missed = (rest.given[..., None] - hits)[:, :, ::-1]  # is a wrong output of the other class
    if rivals > 1:
        others, lost = (rest.outputs[..., None] - rest.given).clip(0), rest.support - rest.hits
        lost_luck, total = (support_luck - hit_luck).clip(0), missed.sum(axis=2, keepdims=True)
        by_lost = shifts[:, 1 + width : 1 + 2 * width] - by_hits
        missed = draw.count(others, lost, by_lost, lost_luck, tried[..., None])
        missed *= total / missed.sum(axis=2, keepdims=True).clip(1)
    examples = draw.count(size, rest.examples, by_examples, luck.sum(axis=1), tried)
    wrong = draw.count(rest.outputs, rest.wrong, -by_hits.sum(2), hit_luck.sum(2), seen, False)
    table = Confusion(
        outputs=sure.outputs + rest.outputs,
        wrong=sure.wrong + draws_first(wrong),
        given=sure.given + rest.given,
        hits=sure.hits + draws_first(hits),
        support=sure.support + draws_first(hits + missed),
        examples=sure.examples + draws_first(examples),
        size=sure.size + rest.size,
    )
    if not scale.values:
        return Priced(**vars(table), costs=np.array(scale.costs)) if scale.costs else table

    # A distance, or a rating, is drawn as a count is: as its share of the most that it could be.
    values = np.array(scale.values)
    apart, heights = distances(values), (values - values.min()) / np.ptp(values)
    said = labels[:, None]
    each = np.take_along_axis(posterior[:, None] @ apart, np.maximum(said, 0), 3) * (said >= 0)
    mean, square = (np.einsum("sp,sdpj->sdj", counts, power) for power in (each, each**2))
    gap_luck = (by_distance(labels, unknown, apart**2) - square).clip(0)
    by_gaps = shifts[:, 1 + 2 * width :].sum(axis=2).reshape(*mean.shape, -1)
    gaps = draw.amount(rest.outputs[:, None], mean, by_gaps, gap_luck, tried[..., None])
    luck = np.vecdot(counts, (posterior @ heights**2 - (posterior @ heights) ** 2).clip(0))
    about = rest.examples @ heights, heights @ by_examples, luck, tried[:, 0]
    height = draws_first(draw.amount(size[:, 0], *about))
    total = sure.examples @ values + rest.size * values.min() + height * np.ptp(values)
    return rated(table, values, by_distance(labels, known, apart) + draws_first(gaps), total)


def draws_first(draws: Floats) -> Floats:
    return draws.transpose(-1, *range(draws.ndim - 1))


class _Draws:
    """Of counts that share the same terms, among `size` examples with no label."""

    def __init__(self, draws: int, by: Shifts, size: Floats) -> None:
        self._taken = by.counts.shape[1]
        self._terms = _WIDER * normals(self._taken, draws)
        self._by_class, self._size = by.by_class.transpose(1, 2, 0), np.maximum(size, 1)

    def count(self, among: Floats, *about: Any) -> Floats:
        """An `amount` that is whole."""
        return np.minimum(np.rint(self.amount(among, *about)), among[..., None])

    def amount(
        self,
        among: Floats,
        mean: Floats,
        shift: Floats,
        variance: Floats,
        seen: Floats,
        of_class: bool = True,
    ) -> Floats:
        """How many of so many examples have something, where labels have `seen` so many.

        Their share moves on the logit scale. Near 0 and 1 that is too sure: a mistake that no label
        has shown may still come about once in as many examples, as in Jeffreys's interval.
        """
        among, mean, variance, seen = (each[..., None] for each in (among, mean, variance, seen))
        some = np.maximum(among, _EDGE)
        share = (mean / some).clip(_EDGE, 1 - _EDGE)
        spread = some * share * (1 - share)
        moves = (shift / spread).reshape(share.size, -1) @ self._terms
        logits = logit(share) + _skewed(moves.reshape(*share.shape[:-1], -1), share)
        for precision, labels in self._by_class if of_class else ():
            own = variance / spread / np.sqrt(precision + labels * variance.T / self._size).T
            # The first factor keeps the mean share, lest a mean over classes be drawn towards ½.
            logits = logits * np.sqrt(1 + np.pi / 8 * own**2) + own * self._next(mean)
        up = down = _UNSEEN / (seen + _PRIOR_LABELS)
        if of_class:
            doubt = np.square(shift / some).sum(axis=-1, keepdims=True)
            up, down = (_unseen_of_class(side, doubt, seen) for side in (1 - share, share))
        rare = self._next(mean)
        moved = 1 / (1 + np.exp(-np.maximum(logits, _LEAST_LOGIT)))
        moved += up * np.maximum(rare, 0) ** 2
        moved -= down * np.minimum(rare, 0) ** 2
        moved.clip(0, 1, out=moved)
        amount: Floats = among * moved
        luck = np.sqrt(amount * (1 - moved) * np.minimum(variance / spread, 1))
        amount += luck * self._next(mean)
        return np.minimum(np.maximum(amount, 0), among)

    def _next(self, like: Floats) -> Floats:
        """Each table of the stack gets the same ones."""
        first, self._taken = self._taken, self._taken + like[0].size
        return normals(like[0].size, self._terms.shape[1], first).reshape(*like.shape[1:-1], -1)


def _skewed(moves: Floats, share: Floats) -> Floats:
    """Labels rule out a rare thing being common sooner than normal logits would.

    So away from the edge it moves as a gamma variable does, whose cube root is normal.
    """
    inwards = np.maximum(moves * ((1 - 2 * share) / 3), _EDGE)
    skewed: Floats = moves * np.log1p(inwards) / inwards
    return skewed


def _unseen_of_class(side: Floats, doubt: Floats, seen: Floats) -> Floats:
    """The allowance for unseen mistakes, towards a `side` that has this share of the examples.

    A class can lose only the examples that it has, however few of them have labels. And once
    labels have shown a few mistakes, the terms' `doubt`, a variance of the share, covers the rest.
    """
    needed: Floats = _UNSEEN_OF_CLASS * side / (side * seen + _PRIOR_LABELS) / (1 + doubt * seen**2)
    return needed


def normals(terms: int, draws: int, first: int = 0) -> Floats:
    """Always the same ones, so that an interval moves only with its evidence: terms × draws."""
    return _normals(draws).take(np.arange(first, first + terms), axis=0, mode="wrap")


@cache
def _normals(draws: int) -> Floats:
    """Each row has evenly spaced quantiles, in an order of its own."""
    half = ndtri((np.arange(draws // 2) + 0.5) / draws)
    rng, shape = np.random.default_rng(0), (len(half), _NORMALS)
    shuffled = rng.permuted(np.broadcast_to(half[:, None], shape), axis=0)
    shuffled *= rng.choice([-1, 1], shape)
    return np.concatenate([shuffled, -shuffled]).T.copy()
