"""Writes estimates as CSV: a row for each classifier of each record, and of each segment."""

import csv
from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import IO, Any

import msgspec

from streamacc._estimating.board import DomainView
from streamacc._estimating.figures import estimated, of_metric
from streamacc._files.sheets import inert
from streamacc._metrics import METRICS, Metric
from streamacc._results import Estimate, Segment, SegmentVersus, Threshold, Versus

# Programs may read these by position, so every other column comes after them.
_FIRST_COLUMNS = (
    *("domain", "method", "classifier", "status", "examples", "error", "stderr", "interval_low"),
    *("interval_high", "coverage", "positive_rate", "unshared_rmse", "rmse", "bias"),
    *("audited_error", "audited_rmse", "audited_low", "audited_high", "difference", "verdict"),
    *("precision", "recall", "f1", "true_error", "segment_field", "segment_value"),
    *("segment_pooled", "start", "end", "warnings", "reason", "basis", "labels"),
)
_OF_VERSUS = "champion", "baseline", "paired", "lacks", "labels_needed"
_LAST_COLUMNS = "metric", "versus_metric", "difference_low", "difference_high", *_OF_VERSUS


def write_results(out: IO[str], views: Iterable[DomainView]) -> None:
    """Where listed methods leave out the best-founded figures, those come after theirs."""
    columns = (*_FIRST_COLUMNS, *(column for metric in METRICS for column in _columns(metric)))
    true = (f"true_{metric.name}" for metric in METRICS if metric.interval_field)
    names = dict.fromkeys((*columns, "examples_upper", *_LAST_COLUMNS, *true))
    _write(out, names, (row for v in views for record in v.cited for row in _rows(record, v)))


def write_thresholds(out: IO[str], thresholds: Iterable[Threshold]) -> None:
    """A threshold keeps all its digits."""
    rows = (
        msgspec.structs.asdict(row) | {"threshold": Decimal(repr(row.threshold))}
        for row in thresholds
    )
    _write(out, Threshold.__struct_fields__, rows)


def _write(out: IO[str], names: Iterable[str], rows: Iterable[dict[str, Any]]) -> None:
    writer = csv.DictWriter(out, list(names), lineterminator="\n")
    writer.writeheader()
    writer.writerows({name: _cell(value) for name, value in row.items()} for row in rows)


def _columns(metric: Metric) -> list[str]:
    return [metric.name, *(f"{metric.name}_{e}" for e in ("low", "high") if metric.interval_field)]


def _rows(record: Estimate, view: DomainView) -> Iterator[dict[str, Any]]:
    shared = {n: getattr(record, n) for n in ("domain", "method", "status", "reason", "metric")}
    shared |= msgspec.to_builtins(record.window)
    for name in record.classifiers or [""]:
        concerning = (w for w in record.warnings if not w.classifiers or name in w.classifiers)
        codes = " ".join(dict.fromkeys(warning.code for warning in concerning))
        yield shared | _figures(record, name) | _true(view, name) | {"warnings": codes}
    for segment in record.segments or ():
        part: dict[str, Any] = {"segment_field": segment.field, "segment_value": segment.value}
        part["examples_upper"] = segment.examples_upper
        part["segment_pooled"] = "yes" if segment.pooled else ""
        part["examples"] = segment.examples
        for name in segment.classifiers:
            yield shared | part | _figures(record, name, segment) | _true(view, name, segment)


def _true(view: DomainView, name: str, segment: Segment | None = None) -> dict[str, float]:
    own, classes = view.true_figures(name, segment), (None, view.leading.positive)
    figures = *own, *view.true_figures(None, segment)
    row = {f"true_{f.metric.name}": f.value for f in figures if f.class_name in classes}
    return row | {"true_error": own[0].value} if own else row  # or a true RMSE


def _figures(record: Estimate, name: str, segment: Segment | None = None) -> dict[str, Any]:
    """A classifier's, beside those of its domain or segment as a whole."""
    part = segment or record
    found = part.classifiers.get(name)
    row = {field: getattr(found, field, None) for field in ("stderr", "coverage", "positive_rate")}
    row |= {"classifier": name, "basis": " ".join(part.basis or ())}
    if audited := getattr(found, "audited", None):
        row |= {"audited_error": audited.error, "audited_rmse": audited.rmse}
        row["audited_low"], row["audited_high"] = audited.interval
    if versus := segment.versus if segment else getattr(found, "versus", None):
        row |= _compared(versus)
    own = estimated(record, name, segment)
    for figure in (*own, *estimated(record, None, segment)):
        row |= zip(_columns(figure.metric), (figure.value, *(figure.interval or ())), strict=False)
    if error := of_metric(own, None):
        row |= zip(("interval_low", "interval_high"), error.interval or (), strict=False)
    if own:
        row["labels"] = own[0].labels
    return row


def _compared(versus: Versus | SegmentVersus) -> dict[str, Any]:
    row = {name: getattr(versus, name, None) for name in (*_OF_VERSUS, "difference", "verdict")}
    row["difference_low"], row["difference_high"] = versus.interval
    return row | {"versus_metric": versus.metric}


def _cell(value: Any) -> Any:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.6g}"
    return inert(value) if isinstance(value, str) else value
