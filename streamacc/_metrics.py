"""The metrics, and the tables that they read.

To add one, write its function and list it in METRICS. The record then has it, with its interval
and for every segment, and every view shows it.

A table's arrays may have leading axes: for many slices at once, or for the draws that give the
intervals. So a metric counts its axes from the end. It gives NaN where it is not defined.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from streamacc._summaries.cells import Floats

_ROUNDING = 1e-12
_NONE = 1e-6  # examples
_MANY_ROWS = 20  # for each column


@dataclass(frozen=True, eq=False)
class Mistakes:
    """Each classifier's outputs, and how many of them are wrong."""

    outputs: Floats
    wrong: Floats


@dataclass(frozen=True, eq=False)
class Confusion(Mistakes):
    """The same by class. The first three are classifiers × classes, over what each answered."""

    given: Floats  # outputs of the class
    hits: Floats  # those of them that are right
    support: Floats  # examples that are truly of the class
    examples: Floats  # of each true class, whoever answered
    size: float  # all the examples


@dataclass(frozen=True, eq=False)
class Priced(Confusion):
    costs: Floats  # of a wrong output of each class


@dataclass(frozen=True, eq=False)
class Ratings(Confusion):
    """Of classes that are in order."""

    values: Floats  # of the classes
    distance: Floats  # each classifier's outputs from the truth, summed
    squares: Floats  # of those distances
    total: Floats  # of the true values of all the examples


@dataclass(frozen=True, eq=False)
class Ranking:
    """Classifiers × scores, from the highest down. One that gives no scores has no outputs."""

    outputs: Floats
    positives: Floats
    variance: Floats | float = 0.0  # of the positives, by luck
    lowest: Floats = field(default_factory=lambda: np.empty(0))  # each column's least score


@dataclass(frozen=True, eq=False)
class Noise:
    """What agreement shows of each predictor of real values."""

    unshared_square: Floats  # the mean squared error that the others do not share


@dataclass(frozen=True, eq=False)
class Residuals(Noise):
    """Each predictor's outputs, and the sums of its value less the true one and of its square."""

    outputs: Floats
    total: Floats
    squares: Floats


MetricTable: TypeAlias = Mistakes | Ranking | Noise


class Scale(NamedTuple):
    """What the config says of a domain's classes, if anything."""

    values: tuple[float, ...] = ()  # if they are in order
    costs: tuple[float, ...] = ()  # of a wrong output of each


def error(table: Mistakes) -> Floats:
    """The share of a classifier's outputs that are wrong."""
    return _share(table.wrong, table.outputs)


def precision(table: Confusion) -> Floats:
    """The share of a classifier's outputs of a class that are right."""
    return _share(table.hits, table.given)


def recall(table: Confusion) -> Floats:
    """The share of a class's examples that a classifier finds."""
    return _share(table.hits, table.support)


def f1(table: Confusion) -> Floats:
    """The harmonic mean of precision and recall."""
    return _share(2 * table.hits, table.given + table.support)


def macro_f1(table: Confusion) -> Floats:
    """The mean of F1 over the classes."""
    each = f1(table)
    return _share(np.nansum(each, axis=-1), np.isfinite(each).sum(axis=-1))


def kappa(table: Confusion) -> Floats:
    """Cohen's kappa with the truth; for ordered classes, weighted by squared distance."""
    if isinstance(table, Ratings):
        apart = np.subtract.outer(table.values, table.values) ** 2
        seen, by_chance = table.squares, (table.given @ apart * table.support).sum(axis=-1)
    else:
        others = table.support.sum(axis=-1, keepdims=True) - table.support
        seen, by_chance = (table.given - table.hits).sum(-1), (table.given * others).sum(-1)
    agreement = 1 - _mean(seen, by_chance / np.maximum(table.outputs, _NONE))
    return np.where(np.abs(agreement) < _ROUNDING, 0, agreement.clip(-1, 1))


def cost(table: Priced) -> Floats:
    """What a classifier's mistakes cost, for each example."""
    return _mean((table.given - table.hits).clip(0) @ table.costs, table.outputs)


def mae(table: Ratings) -> Floats:
    """How far a classifier's rating is from the true one, on average."""
    return _mean(table.distance, table.outputs)


def roc_auc(table: Ranking) -> Floats:
    """The chance that a positive example scores above a negative one."""
    # Mann and Whitney's count: the outputs below each positive, less the pairs of two positives.
    size, found = table.outputs.sum(axis=-1), table.positives.sum(axis=-1)
    below = size[..., None] - table.outputs.cumsum(axis=-1) + table.outputs / 2
    pairs = np.einsum("...s,...s->...", table.positives, below) - found**2 / 2
    return _share(_mean(pairs, size - found), found)


def average_precision(table: Ranking) -> Floats:
    """The mean, over the positive examples, of the precision at each one's score."""
    # Where a score has a positive, it has more of them than was expected before that was known.
    found, flagged = table.positives, np.maximum(table.outputs.cumsum(axis=-1), _NONE)
    surplus = table.variance / np.maximum(found, _NONE) if np.any(table.variance) else 0.0
    hits = _running(found)
    shares = found / np.maximum(hits[..., -1:] + surplus, _NONE)
    hits += surplus
    return _share(np.einsum("...s,...s,...s->...", shares, hits, 1 / flagged), shares.sum(axis=-1))


def prevalence(table: Confusion) -> Floats:
    """The share of the examples that are truly of a class."""
    return _share(table.examples, np.array(table.size)[..., None])


def mean(table: Ratings) -> Floats:
    """The true mean rating."""
    return _mean(table.total, np.array(table.size))


def rmse(table: Residuals) -> Floats:
    """A predictor's root mean squared error."""
    return np.sqrt(_mean(table.squares, table.outputs))


def bias(table: Residuals) -> Floats:
    """The mean of a predictor's output less the truth."""
    return _mean(table.total, table.outputs)


def unshared_rmse(table: Noise) -> Floats:
    """The part of a predictor's error that the others do not share."""
    return np.sqrt(table.unshared_square)


def _running(amounts: Floats) -> Floats:
    """Their `cumsum` along the last axis, which numpy is ten times slower at across draws."""
    if amounts.size < _MANY_ROWS * amounts.shape[-1] ** 2:
        return amounts.cumsum(axis=-1)
    sums = amounts.copy(order="K")
    for column in range(1, amounts.shape[-1]):
        sums[..., column] += sums[..., column - 1]
    return sums


def _mean(total: Floats, count: Floats) -> Floats:
    each: Floats = total / np.where(count > _NONE, count, np.nan)
    return each


def _share(part: Floats, whole: Floats) -> Floats:
    return _mean(part, whole).clip(0, 1)


@dataclass(frozen=True, eq=False)
class Metric:
    of: Callable[[Any], Floats]  # its name is the metric's, and the field's in the record
    reads: type
    title: str
    by_class: bool = False
    of_classifier: bool = True  # or else of a domain or a segment as a whole
    is_share: bool = True  # or else a plain number
    better: int = 1  # if higher is better; -1 if lower is, and 0 if neither

    @property
    def name(self) -> str:
        return self.of.__name__

    @property
    def meaning(self) -> str:
        return self.of.__doc__ or self.title

    @property
    def interval_field(self) -> str | None:
        """None for what only agreement can give."""
        if self.reads is Noise:
            return None
        return "interval" if self.of is error else f"{self.name}_interval"


METRICS = (
    Metric(error, Mistakes, "error", better=-1),
    Metric(precision, Confusion, "precision", by_class=True),
    Metric(recall, Confusion, "recall", by_class=True),
    Metric(f1, Confusion, "F1", by_class=True),
    Metric(macro_f1, Confusion, "macro F1"),
    Metric(kappa, Confusion, "kappa", is_share=False),
    Metric(roc_auc, Ranking, "ROC AUC", is_share=False),
    Metric(average_precision, Ranking, "average precision", is_share=False),
    Metric(cost, Priced, "cost", is_share=False, better=-1),
    Metric(mae, Ratings, "MAE", is_share=False, better=-1),
    Metric(prevalence, Confusion, "prevalence", by_class=True, of_classifier=False, better=0),
    Metric(mean, Ratings, "mean rating", of_classifier=False, is_share=False, better=0),
    Metric(rmse, Residuals, "RMSE", is_share=False, better=-1),
    Metric(bias, Residuals, "bias", is_share=False, better=0),
    Metric(unshared_rmse, Noise, "unshared RMSE", is_share=False, better=-1),
)
METRIC_NAMED = {metric.name: metric for metric in METRICS}
