"""The records of a file or of one of its periods, with what a sheet's labels add to them."""

import dataclasses
import math
import time
from datetime import UTC, datetime
from typing import NamedTuple

from msgspec.structs import replace

from streamacc._cli.file_flags import ProgressBar
from streamacc._dataset.assess import assess_families
from streamacc._dataset.periods import CountedPeriod
from streamacc._estimating.assess import Assessment, Subject
from streamacc._estimating.board import DomainView
from streamacc._files.gold import Gold
from streamacc._labels.audited import with_audit
from streamacc._labels.champion import with_bounds
from streamacc._methods.contract import Grounds, Solution
from streamacc._results import Estimate


class Estimated(NamedTuple):
    view: DomainView
    solution: Solution | None  # the leading method's


def estimated(
    period: CountedPeriod, gold: Gold | None, progress: ProgressBar | None = None
) -> dict[str, Estimated]:
    """By domain. A whole file is a period with no start and no end."""
    totals = period.totals
    subjects = [_with_labels(subject, period, gold) for subject in totals.subjects()]
    now = datetime.now(UTC)
    results = assess_families(subjects, totals.linked, totals.config, now, time.perf_counter)
    found = dict(progress.track("estimating", results, len(subjects)) if progress else results)
    return {domain: _estimated(domain, period, found[domain], gold) for domain in totals.tables}


def _with_labels(subject: Subject, period: CountedPeriod, gold: Gold | None) -> Subject:
    if gold is None:
        return subject
    labels, end = gold.true_labels(subject.domain, period.end), period.end
    grounds = Grounds(labels=labels)
    if math.isfinite(end):
        grounds = Grounds(labels=labels, end=end, duration=end - period.start)
    return dataclasses.replace(subject, grounds=grounds)


def _estimated(
    domain: str, period: CountedPeriod, found: list[Assessment], gold: Gold | None
) -> Estimated:
    totals, solution = period.totals, found[0].solution
    leading, *others = (_dated(assessment.estimate, period) for assessment in found)
    if gold and (report := gold.report(domain, period, solution.posterior if solution else None)):
        leading = with_audit(leading, report)
    table, settings = totals.tables[domain], totals.config.domain(domain)
    leading = with_bounds(leading, table, settings, watched=False)
    view = DomainView((leading, *others), truth=totals.true_errors(domain) or None)
    return Estimated(view, solution)


def _dated(estimate: Estimate, period: CountedPeriod) -> Estimate:
    if not math.isfinite(period.end):
        return estimate
    start, end = (datetime.fromtimestamp(moment, UTC) for moment in (period.start, period.end))
    return replace(estimate, time=end, window=replace(estimate.window, start=start, end=end))
