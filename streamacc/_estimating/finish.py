"""From a window's assessments to its records, for the daemon, for files and for the library."""

from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime

from msgspec.structs import replace

from streamacc._config.domain import DomainSettings
from streamacc._estimating.assess import Assessment
from streamacc._estimating.board import DomainView
from streamacc._estimating.thresholds import Thresholds
from streamacc._labels.audited import Report, with_audit
from streamacc._labels.champion import with_bounds
from streamacc._results import Estimate, Notice, Rejected, Window
from streamacc._summaries.table import Table


def finish(
    assessments: Sequence[Assessment],
    table: Table,
    settings: DomainSettings,
    report: Report | None,
    period: tuple[float, float] | None = None,
    warnings: tuple[Notice, ...] = (),
    monitors: Iterable[Callable[[Estimate], Estimate]] | None = None,
    rejected: Rejected | None = None,
) -> DomainView:
    """`report` is that of the domain's labels. Only a window that is watched has `monitors`."""
    estimates = [assessment.estimate for assessment in assessments]
    if period:
        start, end = (datetime.fromtimestamp(moment, UTC) for moment in period)
        window = Window(start=start, end=end, examples=table.examples)
        estimates = [
            replace(
                e,
                time=end,
                window=window,
                rejected=rejected,
                warnings=tuple(dict.fromkeys(warnings + e.warnings)),
            )
            for e in estimates
        ]
    unlisted = None if assessments[-1].listed else estimates.pop()
    leading, *others = estimates
    for monitor in monitors or ():
        leading = monitor(leading)
    if report:
        leading = with_audit(leading, report)
    leading = with_bounds(leading, table, settings, watched=monitors is not None)
    thresholds = Thresholds.of(assessments, table, settings)
    return DomainView((leading, *others), unlisted=unlisted, thresholds=thresholds)
