"""How many examples of each true class had each output.

An example whose label is known counts as what it is. Each of the others counts as its chances of
each class.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from streamacc._methods.evidence import TrueLabels
from streamacc._methods.posterior import of_outputs
from streamacc._metrics import Confusion, Metric, MetricTable, Priced, Ranking, Ratings, Scale
from streamacc._summaries.cells import Floats, Ints
from streamacc._summaries.scores import BIN_OF_STEP, BINS, LOWEST_IN_BIN


class Measured(NamedTuple):
    """What the metrics read of a domain, or of a segment."""

    expected: MetricTable
    intervals: Mapping[str, Floats] = {}  # by metric: … × 2; only fresh labels justify them
    ranking: Ranking | None = None  # the same by score, where there are scores and true labels

    def serving(self, metric: Metric) -> MetricTable | None:
        """The table that a metric reads, if there is one."""
        return next((t for t in (self.expected, self.ranking) if isinstance(t, metric.reads)), None)


def known_truths(
    counts: Ints, group: Ints, labelled: Ints, labels: TrueLabels, classes: int
) -> Floats:
    """How many of each pattern's examples have a label of each class: patterns × classes.

    The patterns of a `group` share the labels that are of it. A label whose group is -1 is of none.
    """
    slots, groups = (labelled + 1) * classes + labels.truth, len(counts) + 1
    known = np.bincount(slots, labels.count, groups * classes).reshape(groups, classes)[1:][group]
    room = np.maximum(np.bincount(group, counts)[group], known.sum(axis=1))
    truths: Floats = known * (counts / room)[:, None]
    return truths


def unlabelled(counts: Ints, known: Floats) -> Floats:
    """How many of each pattern's examples have no label."""
    rest: Floats = (counts - known.sum(axis=1)).round(9)
    return rest


def by_output(labels: Ints, amounts: Floats) -> tuple[Floats, Floats]:
    """Sums an amount of each pattern and class over each classifier's outputs of that very class,
    and over all its outputs. Both are classifiers × classes.
    """
    own = of_outputs(labels, amounts)
    return by_class(labels, own, amounts.shape[-1]), (labels >= 0).mT @ amounts


def by_class(labels: Ints, amounts: Floats, classes: int) -> Floats:
    answered, (*tables, _, width) = labels >= 0, labels.shape
    columns = np.arange(math.prod(tables) * width).reshape(*tables, 1, width)
    slots = (columns * classes + labels)[answered]
    totals = np.bincount(slots, amounts[answered], columns.size * classes)
    return totals.reshape(*tables, width, classes).astype(np.float64)


def distances(values: Floats) -> Floats:
    """How far each class is from each other, as a share of the furthest, and the square of that."""
    apart: Floats = np.abs(np.subtract.outer(values, values)) / np.ptp(values)
    return np.stack([apart, apart**2])


def by_distance(labels: Ints, amounts: Floats, apart: Floats) -> Floats:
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
    hits, support = by_output(labels, truths)
    given = by_class(labels, np.broadcast_to(counts[..., None], labels.shape), truths.shape[-1])
    outputs = given.sum(axis=-1)
    wrong = (outputs - hits.sum(axis=-1)).clip(0)
    table = Confusion(outputs, wrong, given, hits, support, truths.sum(-2), counts.sum(-1))
    if scale.values:
        values = np.array(scale.values)
        gaps = by_distance(labels, truths, distances(values))
        return rated(table, values, gaps, table.examples @ values)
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
        return rated(table, values, gaps, table.examples @ values)
    return Priced(**vars(table), costs=np.array(scale.costs)) if scale.costs else table


def rated(table: Confusion, values: Floats, gaps: Floats, total: Floats) -> Ratings:
    distance, squares = gaps[..., 0, :] * np.ptp(values), gaps[..., 1, :] * np.ptp(values) ** 2
    return Ratings(**vars(table), values=values, distance=distance, squares=squares, total=total)


def ranking_of_steps(outputs: Floats, positives: Floats) -> Ranking | None:
    """From arrays of classifiers × steps."""
    firsts = BIN_OF_STEP.searchsorted(np.arange(BINS))
    return ranking_of_bins(np.add.reduceat([outputs, positives, 0 * outputs], firsts, axis=-1))


def ranking_of_bins(sums: Floats) -> Ranking | None:
    """From its three arrays, as classifiers × every bin. It keeps the bins that hold outputs."""
    held = sums[0].any(axis=0).nonzero()[0][::-1]
    outputs, positives, variance = sums.take(held, axis=-1)
    return Ranking(outputs, positives, variance, LOWEST_IN_BIN[held]) if len(held) else None
