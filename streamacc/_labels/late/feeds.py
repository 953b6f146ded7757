"""A domain's matched labels as evidence, for the daemon and for files.

They come in one feed, or in two: the reviews of what a classifier flags, and the labels of the
rest. Each is settled by itself, in its own time.
"""

import math
from dataclasses import replace
from datetime import UTC, datetime
from statistics import NormalDist
from typing import TypeAlias

import numpy as np
from msgspec import structs

from streamacc._config.domain import DomainSettings
from streamacc._config.monitors import TruthSettings
from streamacc._kinds import KINDS
from streamacc._labels.audited import Report
from streamacc._labels.comparing.plan import Comparison
from streamacc._labels.late.matching import Matches
from streamacc._labels.late.merging import merged
from streamacc._labels.late.queues import of_absent_flagger, of_unstated_share, without_reports
from streamacc._labels.late.settling import Settling
from streamacc._labels.late.unrest import unrest
from streamacc._labels.rates import ratio
from streamacc._labels.sample import DrawnLabels, LabelSample
from streamacc._labels.vetting.feeds import REST, REVIEWS, Vetter
from streamacc._results import Audit, Notice
from streamacc._summaries.cells import Bools, Floats
from streamacc._wire.monitors import UNANSWERED, LabelGap, Levels

_RANGE_REACH = NormalDist().inv_cdf(0.95)  # a range of shares is taken for a 90% interval
_UNSTATED_SHARE = 0.4, 0.999  # the least that it is taken to be, and the likeliest

Period: TypeAlias = tuple[float, float] | None  # None is the present
_WHOLE_FILE = -math.inf, math.inf
_FULL_PART = 0.25  # the share of its reports with which an example is weighted up in full
_KNOWN_PART = 0.05  # the weight of an example of known class, in the figure for the others


class Feeds:
    """Its arrays have a row for each of the matches' examples."""

    def __init__(
        self,
        matches: Matches,
        settings: DomainSettings,
        truth: TruthSettings,
        now: float,
        levels: Levels,
        watched: bool = True,
    ) -> None:
        self.notice = of_absent_flagger(matches, settings, truth)
        if self.notice:
            matches = matches[np.zeros(len(matches.truth), bool)]
        self._matches, self._settings, self._within = matches, settings, truth.longest
        self.reach = truth.longest + settings.audit.span  # how far back labels bear on a window
        self._times, flagged = matches.examples.times, matches.flagged
        self._truth = np.full(len(flagged), UNANSWERED)
        self._of_reports, self._waiting = np.zeros((2, len(flagged)), bool)
        self._due, self._curve_doubt = np.zeros((2, len(flagged)))
        self._feeds: list[Bools] = []  # the examples of each
        self.refusal: Notice | None = None  # of labels that are not what the config says
        self.gaps: list[LabelGap] = []
        self.flagged_gaps: list[LabelGap] = []

        if queue := truth.flagged:
            reviewed = matches[flagged]
            if truth.only_positives and not queue.only_positives:
                reviewed = without_reports(reviewed, queue.within)
            reviews = Settling(reviewed, queue, now, levels, levels.flagged_gaps)
            self._add(flagged, reviews, Vetter(REVIEWS, settings.class_names, watched))
            self.flagged_gaps = reviews.gaps
        vetter = Vetter(REST if queue else None, settings.class_names, watched)
        if truth.reported == "never":
            self.refusal = self.refusal or vetter.of_unreported(matches)
        else:
            rest = Settling(matches[~flagged], truth, now, levels, levels.gaps, settings.binary)
            self._add(~flagged, rest, vetter)
            self.gaps = rest.gaps

        least, self._share = truth.shares[0], sum(truth.shares) / 2
        self._shared = ~flagged  # the examples that `share` is of
        if not self.refusal and (queue_like := of_unstated_share(matches, truth)):
            (least, self._share), self._shared = _UNSTATED_SHARE, matches.suspicion == 0
            self.notice = self.notice or queue_like
        self._is_whole = truth.reported != "never" and least == 1  # so that `audited` can be told
        self._share_doubt = math.log(self._share / least) / _RANGE_REACH

    def labels(self, period: Period, edges: Floats) -> list[DrawnLabels]:
        """Those of a period's examples. No row stands for examples on both sides of an edge."""
        counted = self._during(period) & (self._due > 0) & (self._truth != UNANSWERED)
        suspected = self._matches.suspicion > 0
        found: list[DrawnLabels] = []
        for own in self._feeds:
            parts = []
            if (known := counted & own & ~self._of_reports).any():
                parts.append(self._drawn(self._latest(known, period)))
            reports = counted & own & self._of_reports
            # They are apart so that weights are even within each.
            each = (rows for rows in (reports & suspected, reports & ~suspected) if rows.any())
            parts += (self._merged_reports(rows, period, edges) for rows in each)
            too_young = self._too_young(own) if period == _WHOLE_FILE else 0
            found += (replace(part, too_young=np.full(len(part), too_young)) for part in parts)
        return found

    def sample(self, period: Period, comparison: Comparison | None) -> LabelSample | None:
        """The examples of the times at which every feed is settled, if they show all classes."""
        settled = self._latest(self._in_every_feed(self._due == 1, period), period) & self._is_whole
        labelled, probability = self._labelled(settled)
        if not labelled.any() or not probability[settled].all():
            return None
        examples = self._drawn(settled)
        labels = replace(examples, probability=probability[settled])[labelled[settled]]
        return LabelSample.among(examples, labels, self._audit(labelled), comparison)

    def comparable(self) -> DrawnLabels | None:
        """Of the times at which every feed tells something, weighted as one sample."""
        counted = self._in_every_feed(self._due > 0, None)
        labelled, probability = self._labelled(counted)
        if not labelled.any() or not probability[counted].all():
            return None
        labels, ordinary = self._reports(labelled, None), ~self._of_reports[labelled]
        chance, doubt = np.where(ordinary, 1, labels.chance), labels.doubt * ~ordinary[:, None]
        return replace(labels, weight=1 / probability[labelled], chance=chance, doubt=doubt)

    def reviews(self) -> DrawnLabels | None:
        """The settled ones, beside the other examples of their times as negatives: one sample."""
        flagged = self._matches.flagged
        counted = self._in_every_feed(~flagged | (self._due == 1), None)
        reviewed, probability = self._labelled(counted)
        if not reviewed.any() or not probability[counted].all():
            return None
        rows = reviewed | (counted & ~flagged)
        truth = np.where(flagged, self._truth, 0)[rows]
        return replace(self._drawn(rows), truth=truth, weight=1 / probability[rows])

    def _in_every_feed(self, due: Bools, period: Period) -> Bools:
        """Those that are due, as the other feed's examples of their time are."""
        rows = self._during(period) & due
        for own in self._feeds:
            if own.any() and not own.all():
                nearest = np.searchsorted(self._times[own], self._times[~own])
                rows[~own] &= due[own].take(nearest, mode="clip")
        return rows

    def _labelled(self, rows: Bools) -> tuple[Bools, Floats]:
        """Those of them that have a label, and each example's chance of being one."""
        labelled, probability = rows & (self._truth != UNANSWERED), self._matches.chances.copy()
        for own in self._feeds:
            if (rows & own).any():
                probability[own] *= labelled[rows & own].mean()
        return labelled, probability

    def audit(self, period: Period) -> Audit:
        """The labels that have come and that count."""
        came = (self._truth != UNANSWERED) & (~self._of_reports | (self._truth == 1))
        during = self._during(period)
        audit = self._audit(during & (self._due > 0) & came)
        return structs.replace(audit, waiting=int((during & self._waiting).sum()))

    def _add(self, own: Bools, feed: Settling, vetter: Vetter) -> None:
        refused, refusal = vetter.refused(feed)
        self._feeds.append(own)
        self._truth[own], self._of_reports[own] = feed.truth, feed.of_reports
        self._due[own], self._curve_doubt[own] = feed.due * ~refused, feed.doubt
        self._waiting[own] = feed.waiting
        self.notice, self.refusal = self.notice or feed.notice, self.refusal or refusal

    def _audit(self, labelled: Bools) -> Audit:
        times = self._times[labelled]
        audit = Audit(len(times), 0, self._settings.audit.confidence)
        if not times.any():
            return audit
        start, end = (datetime.fromtimestamp(time, UTC) for time in times[[0, -1]])
        return structs.replace(audit, start=start, end=end)

    def _during(self, period: Period) -> Bools:
        start, end = period or _WHOLE_FILE
        during: Bools = (start <= self._times) & (self._times < end)
        return during & self._matches.judged

    def _latest(self, rows: Bools, period: Period) -> Bools:
        """The present looks back for a span."""
        if period:
            return rows
        latest: Bools = self._times > self._times[rows].max(initial=0) - self._settings.audit.span
        return rows & latest

    def _drawn(self, rows: Bools) -> DrawnLabels:
        examples, chances = self._matches.examples[rows], self._matches.chances[rows]
        no_model = np.broadcast_to(0.0, (len(examples), len(self._settings.class_names)))
        kind = KINDS[self._settings.kind]
        return DrawnLabels.of(kind, examples, self._truth[rows], chances, no_model)

    def _merged_reports(self, rows: Bools, period: Period, edges: Floats) -> DrawnLabels:
        labels = merged(self._reports(rows, period), self._within, edges)
        if period or self._matches.suspicion[rows].any():
            return labels
        window, span = self._settings.window.duration, self._settings.audit.span
        found = unrest(self._matches, self._within, window, span)
        return replace(labels, unrest=np.full(len(labels), found))

    def _reports(self, rows: Bools, period: Period) -> DrawnLabels:
        """A whole file has one figure, in which its young examples must have their full part."""
        due, shared = self._due[rows], self._shared[rows]
        doubt = np.column_stack([self._share_doubt * shared, ratio(self._curve_doubt[rows], due)])
        chance = np.where(shared, self._share * due, due)
        labels = replace(self._drawn(rows), chance=chance, doubt=doubt)
        if period != _WHOLE_FILE:
            return labels
        weight = np.where(chance < 1, 1 / np.maximum(due, _FULL_PART), _KNOWN_PART)
        return replace(labels, weight=weight)

    def _too_young(self, own: Bools) -> float:
        """The share of a feed's examples of unknown class that no label stands for."""
        shown = (self._due == 1) & (self._truth != UNANSWERED)
        shown &= ~(self._of_reports & self._shared) | (self._share == 1)
        unknown = self._due[own & ~shown]
        return float(1 - np.minimum(unknown / _FULL_PART, 1).mean()) if len(unknown) else 0.0


def beside_late(report: Report, late: Audit, settings: DomainSettings) -> Report:
    """The report of a domain that has `truth`. Some `late` labels may be in no audited figure."""
    audit, truth = report.audit, settings.truth
    assert truth
    if truth.reported == "never":  # its audit leaves out what was flagged
        report = Report({}, audit)
    if not report.classifiers and truth.by_flags:
        spans = [time for each in (audit, late) for time in (each.start, each.end) if time]
        start, end = min(spans, default=None), max(spans, default=None)
        audit = structs.replace(audit, labels=audit.labels + late.labels, start=start, end=end)
    return replace(report, audit=structs.replace(audit, waiting=late.waiting))
