"""How many examples of each true class had each output, and how sure those numbers are.

An example whose label is known counts as what it is. Each of the others counts as its chances of
each class. So only the others bring doubt: that of the chances themselves, and their own luck.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from streamacc._methods.evidence import TrueLabels
from streamacc._metrics import Confusion, Metric, MetricTable, Priced, Ratings, Scale
from streamacc._special import expit, logit, ndtri
from streamacc._summaries.cells import NO_OUTPUT, Bools, Cells, Floats, Ints
from streamacc._summaries.table import Table

_DRAWS, _FEWEST_DRAWS = 500, 100
_MOST_DRAWN = 1_000_000  # numbers in one array of draws
_NORMALS = 1021  # columns, after which they repeat
_WIDER = 1.1  # since no model has quite the form of the truth
_UNSEEN, _UNSEEN_OF_CLASS = 0.7, 0.5  # times χ², in labels
_PRIOR_LABELS = 5
_EDGE = 1e-12


class Measured(NamedTuple):
    """What the metrics read of a domain, or of a segment. Only fresh labels justify `draws`."""

    expected: MetricTable
    draws: MetricTable | None = None
    centre: MetricTable | None = None  # if the draws are coarser: `expected`, as coarse as they
    ranking: "Measured | None" = None  # the same by score, where there are scores and true labels

    def serving(self, metric: Metric) -> "Measured | None":
        """The tables that a metric reads, if there are any."""
        if isinstance(self.expected, metric.reads):
            return self
        return self.ranking and self.ranking.serving(metric)

    def drawn(self, metric: Callable[[Any], Floats]) -> Floats:
        if self.centre is None:
            return metric(self.draws)
        moved: Floats = metric(self.draws) + metric(self.expected) - metric(self.centre)
        return moved.clip(0, 1)

    def interval(self, metric: Callable[[Any], Floats], confidence: float) -> Floats:
        """The middle of the draws in which a figure is defined, and the figure itself: … × 2."""
        values, draws = metric(self.expected), self.drawn(metric)
        draws = np.sort(np.broadcast_to(draws, (len(draws), *values.shape)), axis=0)  # NaN is last
        defined = np.isfinite(draws).sum(axis=0, keepdims=True)
        outside = np.floor(defined * (1 - confidence) / 2).astype(np.int64)
        low, high = (np.take_along_axis(draws, at, 0)[0] for at in (outside, defined - 1 - outside))
        ends = np.stack([np.fmin(low, values), np.fmax(high, values)], axis=-1)
        return np.where(np.isnan(values)[..., None], np.nan, ends)


def known_truths(table: Table, cells: Cells, labels: TrueLabels, classes: int) -> Floats:
    """How many of each pattern's examples have a label of each class: patterns × classes.

    A few examples cannot show whether a silent classifier was deployed, so that is not compared.
    """
    heard = np.maximum(table.cells, NO_OUTPUT)
    merged = Table.of(table.classifiers, heard, table.counts)
    rows, labelled = merged.rows_of(heard), merged.rows_of(np.maximum(cells, NO_OUTPUT))
    known = np.zeros((len(merged), classes))
    found = labelled >= 0
    np.add.at(known, (labelled[found], labels.truth[found]), labels.count[found])
    room = np.maximum(merged.counts, known.sum(axis=1))
    truths: Floats = known[rows] * (table.counts / room[rows])[:, None]
    return truths


def unlabelled(table: Table, known: Floats) -> Floats:
    """How many of each pattern's examples have no label."""
    counts: Floats = (table.counts - known.sum(axis=1)).round(9)
    return counts


def _by_output(labels: Ints, amounts: Floats) -> tuple[Floats, Floats]:
    """Sums an amount of each pattern and class over each classifier's outputs of that very class,
    and over all its outputs. Both are classifiers × classes.
    """
    own = np.take_along_axis(amounts, np.maximum(labels, 0), axis=-1)
    return _by_class(labels, own, amounts.shape[-1]), (labels >= 0).mT @ amounts


def _by_class(labels: Ints, amounts: Floats, classes: int) -> Floats:
    answered, (*tables, _, width) = labels >= 0, labels.shape
    columns = np.arange(math.prod(tables) * width).reshape(*tables, 1, width)
    slots = (columns * classes + labels)[answered]
    totals = np.bincount(slots, amounts[answered], columns.size * classes)
    return totals.reshape(*tables, width, classes).astype(np.float64)


def distances(values: Floats) -> Floats:
    """How far each class is from each other, as a share of the furthest, and the square of that."""
    apart: Floats = np.abs(np.subtract.outer(values, values)) / np.ptp(values)
    return np.stack([apart, apart**2])


def _by_distance(labels: Ints, amounts: Floats, apart: Floats) -> Floats:
    """Sums an amount of each pattern and class, times how far each classifier is from that class.

    The last two axes of `amounts` become those of the `distances` and of the classifiers.
    """
    flat = amounts.reshape(*amounts.shape[:-2], 1, -1)
    # The last row is of no output.
    from_output = np.moveaxis(np.pad(apart, ((0, 0), (0, 1), (0, 0))), 0, -1)
    shape = *labels.shape[:-2], -1, len(apart)
    each = [flat @ from_output[said].reshape(shape) for said in np.moveaxis(labels, -1, 0)]
    return np.stack(each, axis=-1)[..., 0, :, :]


def confusion(labels: Ints, truths: Floats, scale: Scale = Scale()) -> Confusion:
    """`truths` has each pattern's examples of each true class. Both may be stacks of tables."""
    counts = truths.sum(axis=-1)
    hits, support = _by_output(labels, truths)
    given = _by_class(labels, np.broadcast_to(counts[..., None], labels.shape), truths.shape[-1])
    outputs = given.sum(axis=-1)
    wrong = (outputs - hits.sum(axis=-1)).clip(0)
    table = Confusion(outputs, wrong, given, hits, support, truths.sum(-2), counts.sum(-1))
    if scale.values:
        values = np.array(scale.values)
        gaps = _by_distance(labels, truths, distances(values))
        return _rated(table, values, gaps, table.examples @ values)
    return Priced(**vars(table), costs=np.array(scale.costs)) if scale.costs else table


def square_confusion(counts: Floats, scale: Scale) -> Confusion:
    """From classifiers × true classes × outputs. The examples are those of the first classifier."""
    given, support, hits = counts.sum(axis=1), counts.sum(axis=2), counts.diagonal(0, 1, 2)
    outputs = given.sum(axis=1)
    wrong = (outputs - hits.sum(axis=1)).clip(0)
    table = Confusion(outputs, wrong, given, hits, support, support[0], outputs[0])
    if scale.values:
        values = np.array(scale.values)
        gaps = np.tensordot(distances(values), counts, ([1, 2], [1, 2]))
        return _rated(table, values, gaps, table.examples @ values)
    return Priced(**vars(table), costs=np.array(scale.costs)) if scale.costs else table


def _rated(table: Confusion, values: Floats, gaps: Floats, total: Floats) -> Ratings:
    distance, squares = gaps[..., 0, :] * np.ptp(values), gaps[..., 1, :] * np.ptp(values) ** 2
    return Ratings(**vars(table), values=values, distance=distance, squares=squares, total=total)


class Shifts(NamedTuple):
    """How independent standard normal terms would move the expected counts: terms × the counts."""

    hits: Floats
    support: Floats
    examples: Floats
    distances: Floats  # of ordered classes, as `_by_distance` sums them
    by_class: Floats  # further terms, one for each count: rows of their spread and their labels

    @classmethod
    def joined(cls, parts: Sequence["Shifts"]) -> "Shifts":
        return cls._make(map(np.concatenate, zip(*parts, strict=True)))


def shifted_counts(labels: Ints, slopes: Floats, apart: Floats) -> tuple[Floats, ...]:
    """`slopes` are those of the examples of each class: terms × classes × patterns."""
    hits = np.zeros((len(slopes), labels.shape[1], slopes.shape[1]))
    for label in np.unique(labels[labels >= 0]).tolist():
        hits[..., label] = slopes[:, label] @ (labels == label).astype(np.float64)
    support = slopes @ (labels >= 0).astype(np.float64)
    gaps = _by_distance(labels, slopes.swapaxes(1, 2), apart) if len(apart) else hits[:, :0, 0]
    return hits, support.swapaxes(1, 2), slopes.sum(axis=2), gaps


def drawn(
    labels: Ints,
    known: Floats,
    counts: Floats,
    posterior: Floats,
    by: Shifts,
    taught: Floats,
    scale: Scale,
) -> Confusion:
    """Tables that may be the true one. `counts` are of the examples with no label, and `taught`
    is how many true labels each one's posterior was learnt from.
    """
    sure, rest = confusion(labels, known), confusion(labels, posterior * counts[:, None])
    luck = posterior * (1 - posterior) * counts[:, None]
    hit_luck, support_luck = _by_output(labels, luck)
    draws = _DRAWS if rest.hits.size * _DRAWS <= _MOST_DRAWN else _FEWEST_DRAWS
    draw = _Draws(draws, len(by.examples), by.by_class, rest.size)
    # A mistake that no label has shown may be of any other class, and each has only its part.
    rivals, each = posterior.shape[1] - 1, np.broadcast_to((taught * counts)[:, None], labels.shape)
    of_output = rivals * _by_class(labels, each, rivals + 1)
    of_output /= np.maximum(rest.outputs, _EDGE)[:, None]
    seen = 1 / np.average(1 / (taught + 1), weights=counts + _EDGE) - 1
    tried = seen * rivals
    hits = draw.count(rest.given, rest.hits, by.hits, hit_luck, of_output)
    missed = (rest.given - hits)[..., ::-1]  # of one class is a wrong output of the other
    if posterior.shape[1] > 2:
        others, lost = (rest.outputs[:, None] - rest.given).clip(0), rest.support - rest.hits
        lost_luck, total = (support_luck - hit_luck).clip(0), missed.sum(axis=-1, keepdims=True)
        missed = draw.count(others, lost, by.support - by.hits, lost_luck, tried)
        missed *= total / missed.sum(axis=-1, keepdims=True).clip(1)
    examples = draw.count(np.array(rest.size), rest.examples, by.examples, luck.sum(axis=0), tried)
    wrong = draw.count(rest.outputs, rest.wrong, -by.hits.sum(-1), hit_luck.sum(-1), seen, False)
    table = Confusion(
        outputs=sure.outputs + rest.outputs,
        wrong=sure.wrong + wrong,
        given=sure.given + rest.given,
        hits=sure.hits + hits,
        support=sure.support + hits + missed,
        examples=sure.examples + examples,
        size=sure.size + rest.size,
    )
    if not scale.values:
        return Priced(**vars(table), costs=np.array(scale.costs)) if scale.costs else table

    # A distance, or a rating, is drawn as a count is: as its share of the most that it could be.
    values = np.array(scale.values)
    apart, heights = distances(values), (values - values.min()) / np.ptp(values)
    each = np.take_along_axis(posterior @ apart, np.maximum(labels, 0)[None], 2) * (labels >= 0)
    gap_luck = _by_distance(labels, posterior * counts[:, None], apart**2) - counts @ each**2
    gaps = draw.amount(rest.outputs, counts @ each, by.distances, gap_luck.clip(0), tried)
    luck = counts @ (posterior @ heights**2 - (posterior @ heights) ** 2).clip(0)
    shift = by.examples @ heights
    height = draw.amount(np.array(rest.size), rest.examples @ heights, shift, luck, tried)
    total = sure.examples @ values + rest.size * values.min() + height * np.ptp(values)
    return _rated(table, values, _by_distance(labels, known, apart) + gaps, total)


class _Draws:
    """Of counts that share the same terms, among `size` examples with no label."""

    def __init__(self, draws: int, terms: int, by_class: Floats, size: float) -> None:
        self._terms, self._taken = _WIDER * normals(draws, terms), terms
        self._by_class, self._size = by_class, max(size, 1)

    def count(self, among: Floats, *about: Any) -> Floats:
        """An `amount` that is whole."""
        return np.minimum(self.amount(among, *about).round(), among)

    def amount(
        self,
        among: Floats,
        mean: Floats,
        shift: Floats,
        variance: Floats,
        seen: Floats | float,
        of_class: bool = True,
    ) -> Floats:
        """How many of so many examples have something, where labels have `seen` so many.

        Their share moves on the logit scale. Near 0 and 1 that is too sure: a mistake that no label
        has shown may still come about once in as many examples, as in Jeffreys's interval.
        """
        share = (mean / np.maximum(among, _EDGE)).clip(_EDGE, 1 - _EDGE)
        spread = np.maximum(among, _EDGE) * share * (1 - share)
        logits = logit(share) + _skewed(np.tensordot(self._terms, shift, 1) / spread, share)
        for prior, labels in self._by_class if of_class else ():
            own = variance / spread / np.sqrt(prior**-2 + labels * variance / self._size)
            # The first factor keeps the mean share, lest a mean over classes be drawn towards ½.
            logits = logits * np.sqrt(1 + np.pi / 8 * own**2) + own * self._next(mean)
        doubt = np.square(shift).sum(axis=0) / np.maximum(among, _EDGE) ** 2
        rare = self._next(mean)
        unseen = rare * np.abs(rare) / (seen + _PRIOR_LABELS)
        unseen *= _of_class(rare > 0, share, doubt, seen) if of_class else _UNSEEN
        moved = (expit(logits) + unseen).clip(0, 1)
        noise = np.sqrt(among * moved * (1 - moved) * np.minimum(variance / spread, 1))
        amount: Floats = np.clip(among * moved + self._next(mean) * noise, 0, among)
        return amount

    def _next(self, like: Floats) -> Floats:
        self._taken += like.size
        return normals(len(self._terms), like.size, self._taken - like.size).reshape(
            -1, *like.shape
        )


def _skewed(moves: Floats, share: Floats) -> Floats:
    """Labels rule out a rare thing being common sooner than normal logits would.

    So away from the edge it moves as a gamma variable does, whose cube root is normal.
    """
    inwards = (moves * (1 - 2 * share) / 3).clip(_EDGE)
    skewed: Floats = moves * np.log1p(inwards) / inwards
    return skewed


def _of_class(upwards: Bools, share: Floats, doubt: Floats, seen: Floats | float) -> Floats:
    """How much of the allowance for unseen mistakes the count of a class needs.

    A class can lose only the examples that it has, however few of them have labels. And once
    labels have shown a few mistakes, the terms' `doubt`, a variance of the share, covers the rest.
    """
    side = np.where(upwards, 1 - share, share)
    room = side * (seen + _PRIOR_LABELS) / (side * seen + _PRIOR_LABELS)
    needed: Floats = _UNSEEN_OF_CLASS * room / (1 + doubt * seen**2)
    return needed


def normals(draws: int, columns: int, first: int = 0) -> Floats:
    """Always the same ones, so that an interval moves only with its evidence."""
    return _normals(draws)[:, (first + np.arange(columns)) % _NORMALS]


@cache
def _normals(draws: int) -> Floats:
    """Each column has evenly spaced quantiles, in an order of its own."""
    half = ndtri((np.arange(draws // 2) + 0.5) / draws)
    rng, shape = np.random.default_rng(0), (len(half), _NORMALS)
    shuffled = rng.permuted(np.broadcast_to(half[:, None], shape), axis=0)
    shuffled *= rng.choice([-1, 1], shape)
    return np.concatenate([shuffled, -shuffled])
