"""Which examples of one feed count, and what their silence says.

Labels of one class often come sooner than those of another. So an example is settled only when its
`within` is over, or when it and all the younger examples before it have their labels. The same goes
for examples whose labels could not have been seen: silence says nothing of those.

Where just positives are reported, a younger example counts too, by the share of reports that come
by its age.
"""

import math
from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import pairwise

import numpy as np

from streamacc._config.monitors import Reporting
from streamacc._labels.late.delays import Delays
from streamacc._labels.late.gaps import Feed
from streamacc._labels.late.matching import Matches
from streamacc._results import Notice
from streamacc._summaries.cells import Bools, Floats
from streamacc._wire.monitors import UNANSWERED, LabelGap, Levels

_FEWEST_IN_A_ROW = 30  # a shorter run of labelled examples may be all of the quicker class
_LEAST_DUE = 0.05  # the foot of the curve is too little known to scale reports by
_MOST_DUE = 0.999  # of an example that may yet be reported


class Settling:
    """Its arrays have a row for each of the matches' examples."""

    def __init__(
        self,
        matches: Matches,
        reporting: Reporting,
        now: float,
        levels: Levels,
        known: Sequence[LabelGap],
        binary: bool = True,
    ) -> None:
        """Labels up to `now` have all been read. `known` are the feed's gaps so far."""
        self.matches, self._within, self._now = matches, reporting.within, now
        times, labelled = matches.examples.times, matches.truth != UNANSWERED
        self.truth = matches.truth.copy()
        self.of_reports = _of_reports(matches, reporting, levels.switched) & binary
        self.due = np.zeros(len(times))  # the share of its chance of a label that each has had
        self.doubt = np.zeros(len(times))  # the standard error of that

        feed = Feed(matches, reporting, now)
        silences = dict(feed.silences(known))
        self.gaps = [gap for gap in silences if silences[gap]]  # a late batch may fill the other
        rejections = list(feed.rejections(levels.rejected.values()))
        switches = (LabelGap(end - self._within, end, end, end) for end in levels.switched)
        unseen = [*rejections, *silences, *switches]
        seen = np.ones(len(times), bool)
        for gap in unseen:
            seen &= ~_inside(gap, times)

        overdue: Bools = times <= now - self._within
        # Until some report has matched, silence may only mean that the reports are not coming.
        self.due[overdue & seen & (labelled.any() | ~self.of_reports)] = 1
        if reporting.only_positives and matches.timed:
            # What a model flags is often looked into sooner, so it has a curve of its own.
            for alike in matches.suspicion > 0, matches.suspicion == 0:
                self._count_young(self.of_reports & seen & alike, overdue)
        short = dict(feed.shortfall(self.of_reports & seen))
        for gap in short:
            self.due[_inside(gap, times)] = 0
        for among in ~overdue, *(_inside(gap, times) for gap in (*unseen, *short)):
            self.due[_in_a_row(among & ~self.of_reports, matches)] = 1
        self.truth[self.of_reports] = self.truth[self.of_reports] == 1

        self.notice: Notice | None = None
        lost = np.zeros(len(times), bool)
        for gap in *rejections, *self.gaps, *filter(short.get, short):
            lacking = _inside(gap, times) & (self.due == 0) & overdue
            lost |= lacking
            if lacking.any():
                self.notice = self.notice or _notice(gap, rejected=gap in rejections)
        self.waiting = (self.due < 1) & ~lost

    def _count_young(self, among: Bools, overdue: Bools) -> None:
        times, heard = self.matches.examples.times, self.matches.heard
        reported, young = among & (self.truth == 1), among & ~overdue
        delays = Delays(times[reported], heard[reported], self._within, self._now)
        if delays.is_whole and young.any():
            ages = delays.delivered - times[young]
            due = np.minimum(delays.share_by(ages), _MOST_DUE)
            self.due[young], self.doubt[young] = due * (due >= _LEAST_DUE), delays.doubt(ages)
            self.truth[young & (heard > delays.delivered)] = UNANSWERED


def _of_reports(matches: Matches, reporting: Reporting, switched: Sequence[float]) -> Bools:
    """The examples that get a label only if they are positive."""
    times = matches.examples.times
    of_reports = np.full(len(times), reporting.only_positives)
    for start, end in pairwise([-math.inf, *switched]):
        # Either the feed changed or the config was wrong, so the labels must say what they are.
        former = (start < times) & (times <= end)
        of_reports[former] = not (matches.truth[former] == 0).any()
    return of_reports


def _inside(gap: LabelGap, times: Floats) -> Bools:
    inside: Bools = (gap.first <= times) & (times <= gap.last)
    return inside


def _in_a_row(among: Bools, matches: Matches) -> Bools:
    """Those that have a label, as all before them do."""
    times = matches.examples.times
    first: Bools = among & (times < times[among & (matches.truth < 0)].min(initial=np.inf))
    return first if first.sum() >= min(_FEWEST_IN_A_ROW, among.sum()) else np.zeros_like(first)


def _notice(gap: LabelGap, rejected: bool) -> Notice:
    lost = "stopped coming, wholly or in part, or were deleted unread"
    since = datetime.fromtimestamp(gap.first, UTC)
    message = (
        f"Late labels {'were rejected' if rejected else lost}. Examples from "
        f"{since:%Y-%m-%d %H:%M} UTC on are left out, as far as they lack their labels."
    )
    return Notice("unmatched_labels", message)
