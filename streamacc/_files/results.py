"""Writes estimates as CSV: a row for each classifier of each record, and of each segment."""

import csv
from collections.abc import Iterable, Iterator, Mapping
from typing import IO, Any

from streamacc._files.sheets import inert
from streamacc._results import Estimate

# Each column of a classifier's, and the path to it in the record. Later ones go at the end.
_FIGURES: dict[str, tuple[str | int, ...]] = {
    "error": ("error",),
    "stderr": ("stderr",),
    "interval_low": ("interval", 0),
    "interval_high": ("interval", 1),
    "coverage": ("coverage",),
    "positive_rate": ("positive_rate",),
    "unshared_rmse": ("unshared_rmse",),
    "rmse": ("rmse",),
    "bias": ("bias",),
    "audited_error": ("audited", "error"),
    "audited_rmse": ("audited", "rmse"),
    "audited_low": ("audited", "interval", 0),
    "audited_high": ("audited", "interval", 1),
    "difference": ("versus", "difference"),
    "verdict": ("versus", "verdict"),
}
_OF_POSITIVE = "precision", "recall", "f1"
_COLUMNS = (
    *("domain", "method", "classifier", "status", "examples"),
    *(*_FIGURES, *_OF_POSITIVE, "true_error"),
    *("segment_field", "segment_value", "segment_pooled", "start", "end", "warnings", "reason"),
)


def write_results(
    out: IO[str], results: Iterable[tuple[Estimate, Mapping[str, float] | None]]
) -> None:
    """Each estimate comes with its classifiers' true errors, if they are known."""
    writer = csv.DictWriter(out, _COLUMNS, lineterminator="\n")
    writer.writeheader()
    for estimate, truth in results:
        for row in _rows(estimate.to_dict(), truth or {}):
            writer.writerow({name: _cell(value) for name, value in row.items()})


def _rows(record: dict[str, Any], truth: Mapping[str, float]) -> Iterator[dict[str, Any]]:
    shared = {name: record.get(name) for name in ("domain", "method", "status", "reason")}
    shared |= {name: record["window"].get(name) for name in ("examples", "start", "end")}
    for name, figures in record["classifiers"].items() or [("", {})]:
        concerning = (w for w in record["warnings"] if name in w.get("classifiers", [name]))
        codes = " ".join(dict.fromkeys(warning["code"] for warning in concerning))
        own = {"classifier": name, "true_error": truth.get(name), "warnings": codes}
        by_class = {key: _at(figures, (key, record.get("positive"))) for key in _OF_POSITIVE}
        yield shared | own | by_class | _figures(figures)
    for segment in record.get("segments", ()):
        part = {"segment_field": segment["field"], "segment_value": segment["value"]}
        part["segment_pooled"] = "yes" if segment.get("pooled") else ""
        part["examples"] = segment["examples"]
        for name, figures in segment["classifiers"].items():
            yield shared | part | {"classifier": name} | _figures(figures)


def _figures(figures: dict[str, Any]) -> dict[str, Any]:
    return {column: _at(figures, path) for column, path in _FIGURES.items()}


def _at(value: Any, path: Iterable[Any]) -> Any:
    for step in path:
        value = value.get(step) if isinstance(value, dict) else value and value[step]
    return value


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return f"{value:.6g}"
    return inert(value) if isinstance(value, str) else value
