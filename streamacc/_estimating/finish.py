"""From a window's assessments to its records, for the daemon, for files and for the library."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from msgspec.structs import replace

from streamacc._config.domain import DomainSettings
from streamacc._estimating.assess import Assessment
from streamacc._estimating.board import DomainView
from streamacc._estimating.figures import Records
from streamacc._estimating.history import History
from streamacc._estimating.objectives.monitor import Objectives
from streamacc._estimating.thresholds import Thresholds
from streamacc._estimating.unused import unused_notice
from streamacc._labels.audited import Report, with_audit
from streamacc._labels.comparing.plan import Comparison
from streamacc._labels.comparing.review_queue import beside_reviews
from streamacc._labels.comparing.verdicts import Verdicts
from streamacc._methods.evidence import UNUSABLE_LABELS
from streamacc._results import Estimate, Notice, Rejected, Window
from streamacc._summaries.table import Table


class Watching(NamedTuple):
    """What a stream adds to a window's records, and a file does not."""

    warnings: tuple[Notice, ...]
    rejected: Rejected | None
    comparison: Comparison | None
    monitored: Callable[[Estimate], Estimate]
    judged: Callable[[Records, Sequence[Assessment]], Estimate]  # against the objectives
    history: Callable[[Records], History]


def finish(
    assessments: Sequence[Assessment],
    table: Table,
    settings: DomainSettings,
    report: Report | None,
    period: tuple[float, float] | None = None,
    watching: Watching | None = None,
    truth_column: bool = False,
) -> DomainView:
    """`report` is that of the domain's labels. A file's `truth_column` is in no record."""
    estimates = [assessment.estimate for assessment in assessments]
    watched = watching is not None
    if period:
        start, end = datetime.fromtimestamp(period[0], UTC), datetime.fromtimestamp(period[1], UTC)
        window = Window(start=start, end=end, examples=estimates[0].window.examples)
        warnings, rejected = (watching.warnings, watching.rejected) if watching else ((), None)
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
    if watching:
        leading = watching.monitored(leading)
    if report and any(warning.code == UNUSABLE_LABELS for warning in leading.warnings):
        report = Report({}, report.audit, warnings=report.warnings)
    rest = [*others, unlisted] if unlisted else others
    if report:
        leading = with_audit((leading, *rest), report)
    if comparison := watching.comparison if watching else Comparison.of(settings, table, False):
        found = report.differences if report else {}
        if comparison.beside_reviews and not found and (labels := assessments[0].evidence.labels):
            found = beside_reviews(comparison, table, labels)
        leading = Verdicts(comparison, table, found).added_to(leading)
    records = leading, *rest
    leading = (watching or Objectives(settings)).judged(records, assessments)
    if notice := unused_notice(records, assessments[-1], settings, watched, truth_column):
        leading = replace(leading, warnings=(*leading.warnings, notice))
    thresholds = Thresholds.of(assessments, table, settings)
    history = watching.history((leading, *rest)) if watching else ()
    return DomainView((leading, *others), history, unlisted=unlisted, thresholds=thresholds)
