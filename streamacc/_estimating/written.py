"""Every metric that a slice's table serves, as fields of its record, for many slices at once."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from streamacc._methods.batches import by_shape, stacked
from streamacc._methods.confusion import Measured
from streamacc._metrics import METRICS, Metric, MetricTable, Scale
from streamacc._summaries.cells import Floats

Fields = dict[str, Any]


class Format(NamedTuple):
    """What slices must share to be written together."""

    classifiers: int
    classes: tuple[str, ...]
    scale: Scale


class Written(NamedTuple):
    whole: Fields  # of the domain or the segment
    each: list[Fields]  # of each of the table's classifiers


def written(slices: Sequence[tuple[Measured, Format]]) -> list[Written]:
    def shape(each: tuple[Measured, Format]) -> tuple[object, ...]:
        measured, form = each
        return form, type(measured.expected), not measured.ranking, not measured.intervals

    return by_shape(slices, shape, _of_one_shape)


def _of_one_shape(slices: Sequence[tuple[Measured, Format]]) -> list[Written]:
    every, form = [measured for measured, _ in slices], slices[0][1]
    whole: dict[str, list[Any]] = {}
    each: dict[str, list[Any]] = {}
    rankings: list[MetricTable] = [measured.ranking for measured in every if measured.ranking]
    for table in map(stacked, filter(None, [[measured.expected for measured in every], rankings])):
        for metric in (metric for metric in METRICS if isinstance(table, metric.reads)):
            columns = each if metric.of_classifier else whole
            columns[metric.name] = _values(metric.of(table), metric, form.classes)
            if every[0].intervals and metric.interval_field:
                ends = np.array([measured.intervals[metric.name] for measured in every])
                columns[metric.interval_field] = _intervals(ends, metric, form.classes)
    of_each, width = _rows(each, len(every) * form.classifiers), form.classifiers
    return [
        Written(own, of_each[at * width : (at + 1) * width])
        for at, own in enumerate(_rows(whole, len(every)))
    ]


def _rows(columns: dict[str, list[Any]], rows: int) -> list[Fields]:
    if not columns:
        return [{} for _ in range(rows)]
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def known(figures: Floats) -> list[Any]:
    """As plain numbers, with None where a figure is not defined."""
    plain: list[Any] = np.where(np.isnan(figures), np.array(None), figures).tolist()
    return plain


def _values(figures: Floats, metric: Metric, classes: Sequence[str]) -> list[Any]:
    if not metric.by_class:
        return known(figures.ravel())
    rows = known(figures.reshape(-1, len(classes)))
    return [dict(zip(classes, row, strict=True)) for row in rows]


def _intervals(ends: Floats, metric: Metric, classes: Sequence[str]) -> list[Any]:
    """A class with no figure has no interval."""
    pairs = [None if low is None else (low, high) for low, high in known(ends.reshape(-1, 2))]
    if not metric.by_class:
        return pairs
    rows = zip(*[iter(pairs)] * len(classes), strict=True)
    return [{name: pair for name, pair in zip(classes, row, strict=True) if pair} for row in rows]
