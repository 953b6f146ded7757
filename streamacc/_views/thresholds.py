"""A classifier's thresholds in words and in a short table, for the terminal and the pages."""

import numpy as np

from streamacc._estimating.board import DomainView
from streamacc._estimating.figures import basis_of
from streamacc._estimating.thresholds import Choice, Thresholds
from streamacc._metrics import METRIC_NAMED, Metric
from streamacc._results import Threshold
from streamacc._summaries.cells import Floats
from streamacc._views import wording
from streamacc._views.conditions import Note
from streamacc._views.grids import Grid, GridCell, GridColumn

_ROWS = 10  # besides the best and the current one
_METRICS = [METRIC_NAMED[name] for name in ("precision", "recall", "f1", "cost")]

CAVEATS = {
    "reference": "By the reference: this holds while the data is like the reference.",
    "labels": "With labels for only some examples, a threshold near the best may be as good.",
}


def doubts(view: DomainView) -> list[Note]:
    """The warnings on the estimate that the thresholds come from."""
    if view.thresholds and view.thresholds.basis == "truth":
        return []
    records = (record for record in view.records if basis_of(record) != "agreement")
    return [Note(notice, False, ()) for record in records for notice in record.warnings]


def written(threshold: Threshold) -> str:
    """With all its digits, since somebody will copy it."""
    return repr(threshold.threshold).removesuffix(".0")


def basis_text(thresholds: Thresholds) -> str:
    of = f" of {wording.counted(thresholds.labels, 'example')}" if thresholds.labels else ""
    return wording.BASES[thresholds.basis] + of


def advice(choice: Choice, criterion: Metric) -> str:
    """It follows the classifier's name."""
    best, now = choice.best, choice.now
    there, here = (wording.number(criterion, getattr(row, criterion.name)) for row in (best, now))
    if best == now:
        return f"does best at its present threshold, {written(now)}: {criterion.title} {there}."
    nothing = "" if best.flagged else ", which flags nothing"
    present = f"against {here} at the present {written(now)}"
    place = f"a threshold of {written(best)}{nothing}"
    return f"does best at {place}: {criterion.title} {there}, {present}."


def places(rows: list[Threshold]) -> Floats:
    """From 0 to 1, by the examples and above all the positives that each threshold leaves out.

    So the thresholds that matter are spread out, whatever the scale of the scores.
    """
    kept = np.array([row.flagged + 2 * row.recall for row in rows])
    spread: Floats = (kept[0] - kept) / (np.ptp(kept) or 1)
    return spread


def every(choice: Choice) -> list[Threshold]:
    """With the present one, though it may flag nothing."""
    return sorted({*choice.rows, choice.now}, key=lambda row: row.threshold)


def spread_out(rows: list[Threshold], most: int) -> list[int]:
    """The places in the list of a few evenly spaced ones: of each stretch, the roundest."""
    stretches = (places(rows) * most).astype(int).clip(max=most - 1)
    middles = np.abs(places(rows) * most - stretches - 0.5)

    def roundness(at: int) -> tuple[bool, int, float]:
        return middles[at] > 0.3, len(written(rows[at])), middles[at]

    each = (np.flatnonzero(stretches == stretch).tolist() for stretch in np.unique(stretches))
    return [min(members, key=roundness) for members in each]


def grid(choice: Choice) -> Grid:
    rows = every(choice)
    wanted = {choice.best, choice.now, *(rows[at] for at in spread_out(rows, _ROWS))}
    rows = [row for row in rows if row in wanted or len(rows) <= len(wanted) + 2]

    def cell(metric: Metric, row: Threshold) -> GridCell | None:
        value = getattr(row, metric.name)
        return None if value is None else GridCell(wording.number(metric, value), value)

    def mark(row: Threshold) -> GridCell:
        marks = ["best"] * row.best + ["now"] * (row == choice.now)
        return GridCell(", ".join(marks), tone="good" * row.best)

    flagged = [GridCell(wording.percent(row.flagged), row.flagged) for row in rows]
    columns = [
        GridColumn("flagged", "", flagged),
        *(GridColumn(m.title, "", [cell(m, row) for row in rows]) for m in _METRICS),
        GridColumn("", "", [mark(row) for row in rows]),
    ]
    return Grid("threshold", list(map(written, rows)), [c for c in columns if any(c.cells)])
