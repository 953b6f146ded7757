"""Estimates the examples at hand, with the defaults that suit a file rather than a stream."""

import math
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

import numpy as np

from streamacc._config.config import Config
from streamacc._config.domain import DomainSettings
from streamacc._config.sections import Limits
from streamacc._estimating.assess import MOST_FAMILIES, DomainWindow, assess
from streamacc._estimating.board import DomainView
from streamacc._estimating.finish import finish
from streamacc._labels.audit.sheet import SheetRows
from streamacc._labels.audited import Report, weigh
from streamacc._labels.comparing.plan import Comparison
from streamacc._labels.late.feeds import Feeds, beside_late
from streamacc._methods.contract import Solution
from streamacc._methods.evidence import TrueLabels
from streamacc._results import Audit
from streamacc._summaries.cells import has_output
from streamacc._summaries.segments import SegmentKey
from streamacc._summaries.table import Table

_MOST_CLASSIFIERS = 2000


def with_file_defaults(config: Config) -> Config:
    """The daemon's default is several methods side by side; one answer is enough here.

    And its default limit on classifiers is a guard against bad names, where a file may be a crowd.
    """
    limits = config.limits
    if limits.classifiers == Limits().classifiers:
        limits = replace(limits, classifiers=_MOST_CLASSIFIERS)
    return replace(config, most_default_methods=1, limits=limits)


def in_one_family(config: Config) -> Config:
    return config.overridden({"family": "all"})


def is_complete(rows: SheetRows, table: Table) -> bool:
    """Whether every example has its label, so that it does not matter how they were chosen."""
    return bool(has_output(rows.labels.cells).any(axis=1).sum() == table.examples)


class Estimated(NamedTuple):
    view: DomainView
    solution: Solution | None  # the leading method's
    segments: Mapping[SegmentKey, Table]  # as in its record


def estimated(
    windows: Sequence[DomainWindow],
    linked: Mapping[str, Table],
    config: Config,
    sheets: Mapping[str, SheetRows],
    late: Mapping[str, Feeds],
    clock: tuple[datetime, Callable[[], float]],
    period: tuple[float, float] | None = None,
    with_truth_column: Container[str] = (),
) -> Iterator[tuple[str, Estimated]]:
    """Each domain as it is done. A `period` may use the labels of the examples before its end."""
    start, end = period or (-math.inf, math.inf)
    after = math.nextafter(start, -math.inf)
    families: dict[str, list[DomainWindow]] = {}
    for window in windows:
        rows, feeds = sheets.get(window.domain), late.get(window.domain)
        if rows or feeds:
            origins: list[TrueLabels] = [rows[rows.time < end].labels] if rows else []
            origins += feeds.labels((start - feeds.reach, end), np.array([after])) if feeds else []
            labels = TrueLabels.joined(origins) or None if origins else None
            evidence = replace(window.evidence, labels=labels)
            if period:
                evidence = replace(evidence, start=after, end=end, duration=end - start)
            window = replace(window, evidence=evidence)
        family = config.family(window.domain)
        window = replace(window, family=family, linked=linked.get(family))
        families.setdefault(family, []).append(window)
    ordered = [*families.values()]
    for first in range(0, len(ordered), MOST_FAMILIES):
        members = {w.domain: w for each in ordered[first : first + MOST_FAMILIES] for w in each}
        for domain, found in assess([*members.values()], config, *clock).items():
            table, settings = members[domain].table, config.domain(domain)
            solution, report = found[0].solution, None
            if rows := sheets.get(domain):
                own = rows[(rows.time >= start) & (rows.time < end)]
                if is_complete(own, table):
                    own = replace(own, probability=np.ones(len(own)), weight=np.ones(len(own)))
                report = own.report(table, solution.without_labels if solution else None, settings)
            if feeds := late.get(domain):
                report = _with_late(report, feeds, (start, end), table, settings)
            elif report and settings.truth and not is_complete(own, table):
                report = beside_late(report, Audit(0, 0, settings.audit.confidence), settings)
            view = finish(
                found, table, settings, report, period, truth_column=domain in with_truth_column
            )
            yield domain, Estimated(view, solution, found[0].segments)


def _with_late(
    report: Report | None,
    feeds: Feeds,
    period: tuple[float, float],
    table: Table,
    settings: DomainSettings,
) -> Report:
    """`report` is that of an audit's sheet, which stands if there is one."""
    comparison = Comparison.of(settings, table, watched=False)
    if report is None and (sample := feeds.sample(period, comparison)):
        report = weigh([sample], settings, comparison)
    report = report or Report({}, Audit(0, 0, settings.audit.confidence))
    report = beside_late(report, feeds.audit(period), settings)
    warnings = filter(None, [feeds.refusal, feeds.notice])
    return replace(report, warnings=(*report.warnings, *warnings))
