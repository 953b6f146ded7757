"""The metrics, and the tables that they read.

To add one, write its function and list it in METRICS. The record then has it, with its interval
and for every segment, and every view shows it.

A table's arrays may have a leading axis, for the draws that give the intervals. So a metric counts
its axes from the end. It gives NaN where it is not defined.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamacc._summaries.cells import Floats

_NONE = 1e-6  # examples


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
class Noise:
    """What agreement shows of each predictor of real values."""

    unshared_square: Floats  # the mean squared error that the others do not share


@dataclass(frozen=True, eq=False)
class Residuals(Noise):
    """Each predictor's outputs, and the sums of its value less the true one and of its square."""

    outputs: Floats
    total: Floats
    squares: Floats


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


def prevalence(table: Confusion) -> Floats:
    """The share of the examples that are truly of a class."""
    return _share(table.examples, np.array(table.size))


def rmse(table: Residuals) -> Floats:
    """A predictor's root mean squared error."""
    return np.sqrt(_mean(table.squares, table.outputs))


def bias(table: Residuals) -> Floats:
    """The mean of a predictor's output less the truth."""
    return _mean(table.total, table.outputs)


def unshared_rmse(table: Noise) -> Floats:
    """The part of a predictor's error that the others do not share."""
    return np.sqrt(table.unshared_square)


def _mean(total: Floats, count: Floats) -> Floats:
    mean: Floats = total / np.where(count > _NONE, count, np.nan)
    return mean


def _share(part: Floats, whole: Floats) -> Floats:
    return _mean(part, whole).clip(0, 1)


@dataclass(frozen=True, eq=False)
class Metric:
    of: Callable[[Any], Floats]  # its name is the metric's, and the field's in the record
    reads: type
    title: str
    by_class: bool = False
    of_classifier: bool = True  # or else of a domain or a segment as a whole
    is_share: bool = True  # or else an amount, in the unit of the outputs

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
    Metric(error, Mistakes, "error"),
    Metric(precision, Confusion, "precision", by_class=True),
    Metric(recall, Confusion, "recall", by_class=True),
    Metric(f1, Confusion, "F1", by_class=True),
    Metric(macro_f1, Confusion, "macro F1"),
    Metric(prevalence, Confusion, "prevalence", by_class=True, of_classifier=False),
    Metric(rmse, Residuals, "RMSE", is_share=False),
    Metric(bias, Residuals, "bias", is_share=False),
    Metric(unshared_rmse, Noise, "unshared RMSE", is_share=False),
)
