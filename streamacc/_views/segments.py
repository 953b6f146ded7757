"""A domain's errors by segment, as one table for each field."""

from typing import NamedTuple

from streamacc._estimating.headline import Evidence, basis_of
from streamacc._results import Estimate, Segment, SegmentEstimate
from streamacc._views.columns import Cell
from streamacc._views.standing import is_degraded
from streamacc._views.wording import BASES, error_name, error_text, segment_value


class SegmentRow(NamedTuple):
    value: str
    examples: int
    cells: dict[str, Cell]  # by classifier


def segment_tables(estimate: Estimate) -> dict[str, list[SegmentRow]]:
    """By field. Rows in which a classifier has degraded come first, and then all go by name."""
    tables: dict[str, list[SegmentRow]] = {}
    for segment in sorted(estimate.segments or (), key=_place):
        cells = {
            name: Cell(error, error_text(error, estimate), tone="bad" * is_degraded(figures))
            for name, figures in segment.classifiers.items()
            if (error := segment_error(figures)) is not None
        }
        row = SegmentRow(segment_value(segment), segment.examples, cells)
        tables.setdefault(segment.field, []).append(row)
    return tables


def segment_error(figures: SegmentEstimate) -> float | None:
    return figures.unshared_rmse if figures.error is None else figures.error


def segment_basis(estimate: Estimate) -> Evidence:
    return "agreement" if estimate.kind == "values" else basis_of(estimate)


def segment_measure(estimate: Estimate) -> str:
    """What the figures of segments are, such as "error by agreement"."""
    basis = segment_basis(estimate)
    return f"{error_name(estimate, basis)} {BASES[basis]}"


def _place(segment: Segment) -> tuple[str, bool, bool, bool, str]:
    calm = not any(map(is_degraded, segment.classifiers.values()))
    return segment.field, calm, segment.pooled, segment.value is None, segment.value or ""
