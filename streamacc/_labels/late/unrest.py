"""How much a domain's misses may have moved, to judge by what is far commoner than their reports.

Few reports are of a remembered example. But a change in the misses mostly moves the rate of flags
too, and at once. If not, it soon moves the rate at which reports come, remembered or not. Where
both have plainly stood still, such a change is less likely. Little traffic cannot show that.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamacc._labels.late.matching import Arrivals, Matches
from streamacc._labels.late.ranking import YOUNG
from streamacc._summaries.cells import Floats

_ORDINARY_OF_FLAGS, _ORDINARY_OF_REPORTS = 0.05, 0.15  # moves, in the logarithm
_PLAIN = 1.5  # standard errors
_DOUBLINGS = 4  # of a stretch, which reach back past `within`
_LEAST = 0.25  # since the newest change may show in neither yet
_STEP = 0.25  # so that most refreshes find the same labels


class _Log(NamedTuple):
    """The logarithm of something that is known from a sample."""

    value: float
    error: float

    @classmethod
    def of_total(cls, weights: Floats, per: float = 1.0) -> "_Log":
        if not (total := weights.sum()):
            return cls(0.0, math.inf)
        return cls(math.log(total / per), math.sqrt(weights @ weights) / total)

    def less(self, other: "_Log") -> "_Log":
        return _Log(self.value - other.value, math.hypot(self.error, other.error))

    @property
    def move(self) -> float:
        """The size of a difference, less its luck. One that is smaller than that cannot be told."""
        return max(self.error, abs(self.value) - self.error)

    @property
    def plain_move(self) -> float:
        """For a sample that is too small to show that nothing has moved."""
        return abs(self.value) - _PLAIN * self.error


def unrest(matches: Matches, within: float, window: float, span: float) -> float:
    """It is 1 unless both have been steadier than is ordinary."""
    stretch = max(window, YOUNG * within)
    of_flags = max(_moves_of_flags(matches, stretch, window)) / _ORDINARY_OF_FLAGS
    of_reports = max(_moves_of_reports(matches, stretch, span)) / _ORDINARY_OF_REPORTS
    share = min(1, max(of_flags, of_reports)) ** 2
    return max(_LEAST, _STEP * round(share / _STEP))


def _moves_of_flags(matches: Matches, stretch: float, window: float) -> Iterator[float]:
    ages, flagged = matches.examples.times[-1] - matches.examples.times, matches.suspicion > 0

    def odds(youngest: float, oldest: float) -> _Log:
        rows = (youngest <= ages) & (ages < oldest)
        flags, others = (_Log.of_total(1 / matches.chances[rows & e]) for e in (flagged, ~flagged))
        return flags.less(others)

    earlier = [odds(age, 2 * age) for age in stretch * np.exp2(np.arange(_DOUBLINGS))]
    yield from (odds(0, stretch).less(each).move for each in earlier)
    yield odds(0, window).less(earlier[0]).plain_move


def _moves_of_reports(matches: Matches, stretch: float, span: float) -> Iterator[float]:
    """Those whose examples are not remembered are kept only for a span."""
    own = (matches.truth == 1) & (matches.suspicion == 0)
    remembered = Arrivals(matches.heard[own], 1 / matches.chances[own])

    def rate(reports: Arrivals, youngest: float, oldest: float) -> _Log:
        ages = matches.examples.times[-1] - reports.times
        rows = (youngest <= ages) & (ages < oldest)
        return _Log.of_total(reports.weights[rows], oldest - youngest)

    latest = rate(matches.reports, 0, stretch / 2)
    yield latest.less(rate(matches.reports, stretch, min(span, 4 * stretch))).move
    yield latest.less(rate(remembered, 3 * stretch, 10 * stretch)).plain_move
